"""Finds the items of a loop across the pages of a list, and brings each of them back into view."""

import contextlib
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from functools import partial
from typing import cast

from app.channels.channel import ScreenTools
from app.loop.tool import ToolError
from app.protocol.limits import truncate_text
from app.routines.replay.step_executor import StepExecutor
from app.routines.schema import MAX_LOOP_ITEMS, RoutineStep
from app.screens.element_context import ElementContext
from app.screens.lists import Pager
from app.screens.matching import resolver, templates
from app.screens.matching.locator import Locator, ValueLocator
from app.screens.snapshot import Element, Snapshot, quote_text
lazy from app.screens.browser.tools import BrowserTools

type RowsByKey = dict[str, set[str]]  # the text of the rows in which each key occurs


def build_navigate_step(url: str) -> RoutineStep:
    """`url` comes from a page, so it must not be able to hold a placeholder."""
    return RoutineStep(do="navigate", url=url.replace("{", "%7B").replace("}", "%7D"))


class ItemList:
    """Methods raise ToolError, or an error of StepExecutor, if the list cannot be shown."""

    def __init__(
        self,
        step: RoutineStep,
        executor: StepExecutor,
        tools: ScreenTools,
        timeout_seconds: float,
        replay_opening_steps: Callable[[], Awaitable[None]] | None,
    ) -> None:
        """`replay_opening_steps` shows a list whose state, such as a filter, is not in its URL."""
        self.ambiguous_keys: set[str] = set()  # each belongs to several rows
        self.page_count = 0
        self.is_stale = False  # a failed item may have left a dialog or a partly filled form
        self._step = step
        self._name = step.into or ""
        self._executor = executor
        self._tools = tools
        self._timeout = timeout_seconds
        self._replay_opening_steps = replay_opening_steps
        self._needs_opening_steps = False
        self._start_url = ""  # empty on the desktop
        self._page_urls: set[str] = set()
        self._page_url = self._last_item_url = ""
        self._known_keys: set[str] = set()
        self._key_heading: str | None = None
        self._anchor: Element | None = None
        self._has_seen_known_key = False

    async def collect_keys(self, example_key: str = "") -> list[str]:
        """Return the keys of all matching items, in list order, starting at the page that is shown.

        `example_key` is the key of a known item, which tells the column of the keys.
        """
        snapshot = await self._executor.take_final_snapshot()
        self._start_url = self._last_item_url = self._start_url or snapshot.url
        limit = self._step.limit or MAX_LOOP_ITEMS
        rows_by_key: RowsByKey = {}
        previous_rows: set[str] = set()
        self.page_count = 0
        async for page in self._iterate_pages(await self._wait_for_first_page()):
            self.page_count += 1
            page = await self._drop_secondary_keys(page, example_key)
            page_rows = set().union(*page.values())
            # In a list that grows or scrolls, a row is seen again, and a relative time in it may differ.
            is_new_page = page_rows.isdisjoint(previous_rows)
            for key, rows in page.items():
                if len(rows) > 1 or (is_new_page and rows_by_key.get(key, rows) != rows):
                    self.ambiguous_keys.add(key)
            rows_by_key |= page
            previous_rows = page_rows
            if len(rows_by_key) > limit:
                raise ToolError(f"The list has more than {limit:,} matching items, which is the limit.")
        self._known_keys.update(rows_by_key)
        return list(rows_by_key)

    async def recollect_keys(self) -> list[str]:
        """Return the keys on the list's first page as it is now."""
        if not await self._is_list_shown():
            await self.reopen_list(with_state=True)
        page = await self._read_page(await self._executor.take_final_snapshot())
        keys = list(await self._drop_secondary_keys(page))
        self._known_keys.update(keys)
        return keys

    async def show_item(self, key: str) -> bool:
        """Return False if the list has other known items, but no longer has `key`."""
        self._has_seen_known_key = False
        is_stale, self.is_stale = self.is_stale, False
        if not is_stale and await self._is_list_shown() and await self._search_pages(key):
            return True
        # Items keep their order, so the next one is rarely before the page of the last one.
        if self._last_item_url != self._start_url and not self._needs_opening_steps:
            await self._open_url(self._last_item_url)
            if await self._search_pages(key):
                return True
        await self.reopen_list()
        if await self._search_pages(key):
            return True
        if self._replay_opening_steps and not self._needs_opening_steps:
            await self._replay_opening_steps()
            if await self._search_pages(key):
                self._needs_opening_steps = True
                return True
        if not self._has_seen_known_key:
            raise ToolError("The list shows neither this item nor any other of its items.")
        return False

    async def reopen_list(self, *, with_state: bool = False) -> None:
        """`with_state` also restores what the URL may not hold."""
        if self._replay_opening_steps and (self._needs_opening_steps or with_state):
            await self._replay_opening_steps()
        elif self._start_url:
            await self._open_url(self._start_url)
            # Opening the URL that is already shown does not reload a page whose URL has a fragment.
            if "#" in self._start_url:
                with contextlib.suppress(resolver.NotPresentError):
                    await self._open_pager().rewind()
                self._executor.invalidate_snapshot()

    async def return_to_list(self) -> None:
        if not await self._is_list_shown():
            await self.reopen_list(with_state=True)

    async def _is_list_shown(self) -> bool:
        return (await self._executor.poller.take_snapshot()).url in self._page_urls

    async def _open_url(self, url: str) -> None:
        await self._executor.execute_step(build_navigate_step(url), (), is_approved=False)

    async def _search_pages(self, key: str) -> bool:
        first_page = await self._read_page(await self._executor.poller.take_snapshot())
        if key not in first_page:
            first_page = await self._read_page(await self._executor.take_final_snapshot())
        async with contextlib.aclosing(self._iterate_pages(first_page)) as pages:
            async for page in pages:
                self._has_seen_known_key |= not self._known_keys.isdisjoint(page)
                if key in page:
                    self._last_item_url = self._page_url
                    return True
        return False

    async def _wait_for_first_page(self) -> RowsByKey:
        async def read_page(snapshot: Snapshot) -> RowsByKey:
            page = await self._read_page(snapshot)
            if self._executor.poller.is_update_pending(snapshot, self._timeout, maybe_placeholder=not page):
                raise resolver.NoMatchError("The list is still loading.")
            return page

        return await self._executor.poller.poll_until(read_page, self._timeout)

    async def _iterate_pages(self, first_page: RowsByKey) -> AsyncGenerator[RowsByKey]:
        yield first_page
        if not self._start_url:
            return
        pager = self._open_pager(await self._find_next_element())
        with contextlib.suppress(resolver.NotPresentError):  # the items are not in a list
            while await pager.advance() is not None:
                self._executor.invalidate_snapshot()
                yield await self._read_page(await self._executor.poller.take_snapshot())
        self._executor.invalidate_snapshot()

    def _open_pager(self, next_element: Element | None = None) -> Pager:
        return cast("BrowserTools", self._tools).open_pager(
            anchor=self._anchor and self._anchor.key,
            next_key=next_element and next_element.key,
            locator=self._step.table,
        )

    async def _find_next_element(self) -> Element | None:
        if not self._step.next:
            return None
        snapshot, screen = await self._executor.poller.take_snapshot(), self._tools.observation_tools.screen
        matches = await resolver.find_elements(screen, snapshot, self._step.next, self._executor.values)
        return next(iter(matches), None)  # a pager may be shown above and below the list

    async def _read_page(self, snapshot: Snapshot) -> RowsByKey:
        self._page_url, self._anchor = snapshot.url, None
        self._page_urls.add(snapshot.url)
        if self._step.on:
            entries = await self._match_elements(snapshot, self._step.on)
        elif self._step.at and self._step.at.column and snapshot.url:
            entries = await self._match_rows(self._step.at)
        else:
            assert self._step.at
            keys = resolver.list_values(snapshot, self._step.at, self._name, self._executor.values)
            entries = [(key, str(index) if self._step.at.column else "") for index, key in enumerate(keys)]
        rows_by_key = defaultdict(set)
        for key, row in entries:
            if key := key.strip():
                rows_by_key[key].add(row)
        return dict(rows_by_key)

    async def _drop_secondary_keys(self, page: RowsByKey, example_key: str = "") -> RowsByKey:
        """A row is one item, although a name such as "{title}" also matches its author and its counters."""
        pattern, rows = self._step.on and self._step.on.name, []
        if not (
            page and self._start_url and pattern and self._name in templates.list_variable_names(pattern)
        ):
            return page
        with contextlib.suppress(resolver.NotPresentError):
            rows = await self._open_pager().read_rows()
        capture_key = partial(templates.capture_value, pattern, values=self._executor.values, name=self._name)
        keys_by_row = [{heading: capture_key(text) for heading, text in row.values.items()} for row in rows]

        def rank_heading(heading: str) -> tuple[bool, int, int]:
            keys = {row[heading] for row in keys_by_row}
            return example_key in keys, len(keys & page.keys()), len(keys)

        if self._key_heading not in (headings := list(keys_by_row[0]) if keys_by_row else []):
            self._key_heading = max(headings, key=rank_heading, default=None)
        primary_keys = {row[self._key_heading or ""] for row in keys_by_row}
        other_keys = {key for row in keys_by_row for key in row.values()} - primary_keys
        return {key: row_texts for key, row_texts in page.items() if key not in other_keys}

    async def _match_elements(self, snapshot: Snapshot, locator: Locator) -> list[tuple[str, str]]:
        values = self._executor.values
        name_pattern = templates.rename_variable(locator.name or "{*}", self._name, "*")
        any_item = Locator(role=locator.role, name=name_pattern)
        elements = [
            element for element in snapshot.elements if resolver.matches_name(any_item, element, values)
        ]
        contexts = await resolver.get_contexts(self._tools.observation_tools.screen, snapshot, elements)
        entries = []
        for element, entry in zip(elements, contexts, strict=True):
            for key in self._capture_keys(locator, element, entry[1]) if entry else ():
                item_values = {**values, self._name: key}
                if (
                    entry
                    and resolver.matches_name(locator, element, item_values)
                    and resolver.matches_context(locator, *entry, item_values)
                ):
                    entries.append((key, element.row))
                    self._anchor = self._anchor or element
                    break
        return entries

    def _capture_keys(self, locator: Locator, element: Element, context: ElementContext) -> list[str]:
        """Return the candidates for the key of `element`, the most likely first."""
        sources: list[tuple[str | None, Sequence[str]]] = [
            (locator.name, [element.name]),
            (locator.label, [context.label]),
            *((pattern, context.get_row_texts(locator.reach)) for pattern in locator.row),
        ]
        pattern, texts = next(
            (pattern, texts)
            for pattern, texts in sources
            if pattern and self._name in templates.list_variable_names(pattern)
        )
        keys = (templates.capture_value(pattern, text, self._executor.values, self._name) for text in texts)
        return [key for key in keys if key]

    async def _match_rows(self, locator: ValueLocator) -> list[tuple[str, str]]:
        values, entries = self._executor.values, []
        try:
            rows = await self._open_pager().read_rows()
        except resolver.NotPresentError:  # many sites show no table for an empty list
            return []
        all_headings = dict.fromkeys(heading for row in rows for heading in row.values)
        headings = [
            heading
            for heading in all_headings
            if templates.matches_template(locator.column or "", heading, values)
        ]
        if rows and len(headings) != 1:
            raise ToolError(
                f"{len(headings)} columns match {quote_text(locator.column or '')}. The list has the columns "
                f"{truncate_text(', '.join(map(quote_text, all_headings)), 300)}."
            )
        for row in rows:
            cell = row.values.get(headings[0], "")
            key = templates.capture_value(locator.line, cell, values, self._name) if locator.line else cell
            if key and all(
                any(
                    templates.matches_template(pattern, text, {**values, self._name: key})
                    for text in row.values.values()
                )
                for pattern in locator.row
            ):
                entries.append((key, row.text))
        return entries
