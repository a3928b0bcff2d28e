"""Moves through a list on a web page: by its next control, or by scrolling an endless or virtual list."""

import contextlib
import re
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Request, Response

from app.loop.tool import ElementNotReadyError
from app.screens import risk
from app.screens.browser import script
from app.screens.browser.frames import DomNode, Json, parse_target
from app.screens.browser.list_search import FoundList, find_list
from app.screens.browser.list_table import ListTable
from app.screens.browser.list_total import find_total
from app.screens.browser.screen import BrowserScreen
from app.screens.browser.task_session import PromptOpenError, TaskBrowserSession
from app.screens.browser.write_policy import KINDS_BY_SEVERITY, Interaction
from app.screens.lists import ListLocator, ListRow, PagingError
from app.screens.matching.resolver import NotPresentError
from app.screens.screen import Target

MAX_COMMAND_ATTEMPTS = 8  # for a page that keeps loading
MAX_CLICK_ATTEMPTS = 3
MAX_REWIND_PAGES = 1000
MAX_EMPTY_SCROLLS = 50
_PAGE_WORD = re.compile(
    r"\b(page|p[aá]gina|seite|sida|strona|страница)\b|ページ|[页頁]|\d\s?[-–/]\s?\d", re.I
)


class _PageLabel(NamedTuple):
    path: str
    title: str

    def is_other_record(self, previous: _PageLabel) -> bool:
        """On an invoice, "Next" leads to the next invoice, whose table has the same columns."""
        return (
            self.path != previous.path and self.title != previous.title and not _PAGE_WORD.search(self.title)
        )


class BrowserPager:
    """Implements Pager. The page script holds no state, because a next link replaces the document."""

    def __init__(
        self,
        session: TaskBrowserSession,
        screen: BrowserScreen,
        anchor: Hashable | None,
        next_key: Hashable | None,
        locator: ListLocator | None,
    ) -> None:
        self.total: int | None = None
        self.page_count = 1
        self.untried_control = ""  # the label of a button below the list that nothing identified as its pager
        self._session = session
        self._screen = screen
        self._anchor = anchor if isinstance(anchor, DomNode) else None
        self._next_node = next_key if isinstance(next_key, DomNode) else None
        self._locator = locator
        self._list: FoundList | None = None
        self._control_identity: Json | None = None
        self._is_control_given = False
        self._cursor: Json | None = None  # the last row that was read
        self._page = _PageLabel("", "")
        self._row_count = 0
        self._page_rows: list[object] = []
        self._page_hashes: set[int] = set()
        self._load_failure = ""
        self._is_scrolling = False  # scrolling brought the last rows

    async def locate_list(self) -> FoundList:
        """Return the list, which is searched for again if its frame is gone."""
        tab = self._session.tab
        if self._list and not self._list.frame.is_detached() and self._list.frame.page is tab.page:
            return self._list
        anchor, locator = (None, self._list.locator) if self._list else (self._anchor, self._locator)
        with _translate_prompt():
            self._list = await self._session.run_with_timeout(find_list(tab, anchor, locator))
        await self._session.login_guard.inspect_frames([tab.page.main_frame, self._list.frame])
        if node := self._next_node:
            self._next_node, self._is_control_given = None, True
            self._control_identity = await self._run_command(
                "identifyPageControl", id=node.id, document=node.document
            )
        return self._list

    async def read_rows(self) -> list[ListRow]:
        return await self._build_rows(await self.read_batch())

    async def advance(self) -> list[ListRow] | None:
        batch = await self.load_next_batch()
        return None if batch is None else await self._build_rows(batch)

    async def rewind(self) -> bool:
        has_moved = False
        for _ in range(MAX_REWIND_PAGES):
            await self._session.context.wait_if_paused()
            control = await self._run_command("findPageControl", toStart=True)
            if (
                not control
                or "target" not in control
                or not (target := await self._parse_safe_target(control))
            ):
                break
            if not has_moved:
                await self._read_list()  # for the cursor, from which a change is recognized
            batch = await self._click_control(target, control)
            if not batch:
                raise PagingError(f"{target.element.label} did not lead to an earlier page of the list.")
            if not batch["rows"]:
                break
            has_moved = True
        has_moved |= bool(await self._run_command("scrollListRows", toStart=True))
        self._cursor, self._page_rows, self.page_count = None, [], 1
        return has_moved

    async def read_batch(self) -> Json:
        """Return all rendered rows, in the format that ListTable takes."""
        batch = await self._read_list()
        self._row_count = len(batch["rows"])
        if (rows := _list_cells(batch)) != self._page_rows:
            self._page_rows, self._page_hashes = rows, {hash(repr(rows))}
        if self.total is None:
            evidence = await self._run_command("describeListTotal")
            self.total = find_total(evidence["captions"], self._row_count, evidence["title"])
            # Many grids declare only the rows of the current page.
            if (
                self.total is None
                and (evidence["declaredCount"] or 0) > self._row_count + evidence["headerCount"]
            ):
                self.total = evidence["declaredCount"] - evidence["headerCount"]
        return batch

    async def load_next_batch(self) -> Json | None:
        """Like `read_batch`, but load and return the rows after those already read, or None at the end."""
        if self._cursor is None and not (await self.read_batch())["rows"]:
            return None
        url = (await self.locate_list()).frame.url
        if await self._session.context.wait_if_paused() and (await self.locate_list()).frame.url != url:
            raise PagingError("Another page was opened while the task was paused.")
        control = {} if self._is_scrolling else await self._find_next_control()
        if "target" not in control or control["hasUnrenderedRows"] or control["evidence"] == "guess":
            batch = await self._scroll_to_new_rows()
            self._is_scrolling = bool(batch)
            if batch:
                self._row_count += len(batch["rows"])
                return batch
            control = await self._find_next_control()
        if "target" not in control or not (target := await self._parse_safe_target(control)):
            return None
        if batch := await self._load_next_page(target, control):
            self._row_count += len(batch["rows"])
            self.page_count += 1
        return batch

    async def _find_next_control(self) -> Json:
        control: Json | None = await self._run_command(
            "findPageControl", control=self._control_identity, pageNumber=self.page_count
        )
        if control is None:
            raise NotPresentError("The page no longer shows the list.")
        return control

    async def _parse_safe_target(self, control: Json) -> Target | None:
        """Return the control's target, unless it may do something other than paging."""
        target = parse_target(dict(control["target"]), (await self.locate_list()).frame)
        evidence = control["evidence"]
        if evidence in ("known", "number", "relation"):
            return target
        has_more_rows = self.total is not None and self._row_count < self.total
        if evidence == "guess" and not has_more_rows:
            if self.total is None and not target.navigates and not risk.classify_click(target):
                self.untried_control = target.element.label
            return None
        # "Next" also continues a checkout, whose form the button submits.
        is_submitter = target.submits and target.posts and not control["pageNumber"] and not has_more_rows
        return None if is_submitter or Interaction("", target).command_kind else target

    async def _load_next_page(self, target: Target, control: Json) -> Json | None:
        page_number, label, previous_page = control["pageNumber"], target.element.label, self._page
        batch = await self._click_control(target, control)
        is_promised = control["evidence"] in ("number", "relation")
        if not batch:
            # A site whose next link never ends answers it with a page that has no list.
            if is_promised or (await self.locate_list()).frame.url != control["url"]:
                raise PagingError(f"{label} led to a page without the list.")
            return None
        if not page_number and self._page.is_other_record(previous_page):
            return None
        if batch["isReplaced"] or not batch["rows"]:
            new_number = page_number and (await self._find_next_control())["pageNumber"]
            if new_number and new_number > page_number + 1:
                raise PagingError(f"{label} led from page {page_number} to page {new_number}.")
            is_next_page = bool(new_number) and new_number == page_number + 1
            has_more_rows = is_next_page or is_promised or self._row_count < (self.total or 0)
            if not batch["isReplaced"]:
                # Only a page of identical rows can equal the previous one. Any other has failed to load.
                is_uniform = len(self._page_rows) > 1 and len(set(map(repr, self._page_rows))) == 1
                is_new_document = batch["identity"]["document"] != control["target"]["document"]
                if not has_more_rows:
                    return None
                if not (is_uniform or (is_next_page and is_new_document)):
                    if is_next_page or is_promised:
                        raise PagingError(f"{label} loaded no rows.")
                    return None
                batch = await self._read_list()
            elif not is_next_page and (new_number or hash(repr(_list_cells(batch))) in self._page_hashes):
                return None  # the site repeats its last page, or starts again
            self._page_rows = _list_cells(batch)
            self._page_hashes.add(hash(repr(self._page_rows)))
            if batch["hasRowsAbove"] and await self._run_command("scrollListRows", toStart=True):
                batch = await self._read_list()
        if batch["rows"] and control["identity"] and not self._is_control_given:
            self._control_identity = control["identity"]
        return batch if batch["rows"] else None

    async def _click_control(self, target: Target, control: Json) -> Json | None:
        """Click as the click tool does, so that the write guard asks about whatever the click sends."""
        node, form_kind = target.element.key, risk.classify_click(target)
        assert isinstance(node, DomNode)
        interaction = Interaction(
            f"Click {target.element.label} to load more rows",
            target,
            form_kind=form_kind if form_kind in KINDS_BY_SEVERITY else None,
        )
        with self._watch_requests():
            async with self._session.write_guard.track_interaction(interaction):
                for _ in range(MAX_CLICK_ATTEMPTS):
                    try:
                        if control["url"]:
                            await self._screen.run_action(node.run_command("followPageLink"))
                        else:
                            await self._run_command("startPaging", press=True)
                            await self._screen.click_element(target, "left")
                    except ElementNotReadyError as error:
                        raise PagingError(f"Could not click {target.element.label}. {error}") from error
                    batch = await self._read_new_rows("click")
                    if not batch or batch["rows"] or not batch["isClickMissing"]:
                        return batch
        raise PagingError(f"{MAX_CLICK_ATTEMPTS} clicks did not reach {target.element.label}.")

    async def _scroll_to_new_rows(self) -> Json | None:
        with self._watch_requests():
            for _ in range(MAX_EMPTY_SCROLLS):
                await self._session.context.wait_if_paused()
                has_moved = await self._run_command("scrollListRows")
                if not (batch := await self._read_new_rows("scroll")):
                    raise PagingError("The list disappeared while it was scrolled.")
                if batch["rows"]:
                    return batch
                if not has_moved:
                    break
        return None

    async def _read_list(self) -> Json:
        if not (batch := await self._read_after(None, "")):
            raise NotPresentError("The page no longer shows the list.")
        return batch

    async def _read_new_rows(self, movement: str) -> Json | None:
        batch = await self._read_after(self._cursor, movement)
        if batch and batch["isLoading"] and not batch["rows"]:
            raise PagingError("The page did not finish loading more rows.")
        if self._load_failure and not (batch and batch["rows"]) and self._row_count != self.total:
            raise PagingError(f"The request for more rows {self._load_failure}.")
        return batch

    async def _read_after(self, cursor: Json | None, movement: str) -> Json | None:
        batch: Json | None = await self._run_command("readList", cursor=cursor, movement=movement)
        if batch:
            (await self.locate_list()).identity, self._cursor = batch["identity"], batch["cursor"]
            self._page = _PageLabel(batch["path"], batch["title"])
        return batch

    async def _build_rows(self, batch: Json) -> list[ListRow]:
        (table := ListTable()).add_batch(batch)
        headings, rows = table.build_rows()
        node = (await self.locate_list()).node
        return [
            ListRow(node._replace(id=row["id"]), dict(zip(headings, values, strict=True)))
            for row, values in zip(batch["rows"], rows, strict=True)
        ]

    async def _run_command(self, command: str, **request: object) -> Any:
        """Run `command` on the list once no document is loading, and again if one replaces it meanwhile."""
        pending_requests = self._session.pending_requests

        async def run_when_loaded(is_last_attempt: bool) -> tuple[Any] | None:
            await pending_requests.wait_until_idle()
            found, finished_count = await self.locate_list(), pending_requests.finished_count
            try:
                reply = await script.run_command(found.frame, command, list=found.identity, **request)
            except PlaywrightError:
                if is_last_attempt:
                    raise
                return None
            is_stale = pending_requests.is_busy or pending_requests.finished_count != finished_count
            has_rows = reply and command == "readList" and reply["rows"]
            return (
                None if command == "readList" and is_stale and not (has_rows or is_last_attempt) else (reply,)
            )

        with _translate_prompt():
            attempt = 1
            while not (
                result := await self._session.run_with_timeout(
                    run_when_loaded(attempt == MAX_COMMAND_ATTEMPTS)
                )
            ):
                attempt += 1
        return result[0]

    @contextlib.contextmanager
    def _watch_requests(self) -> Iterator[None]:
        """Record a failed request, which tells a broken list from one that has ended."""
        page = self._session.tab.page
        self._load_failure = ""

        def may_load_rows(request: Request) -> bool:
            # A third party's failure, such as a blocked tracker's, says nothing about the list.
            is_own_site = _get_domain(request.url) in {_get_domain(frame.url) for frame in page.frames}
            return request.resource_type == "document" or (
                request.resource_type in ("xhr", "fetch") and is_own_site
            )

        def record_response(response: Response) -> None:
            # Some sites answer 404 for the page after the last one.
            is_end = response.status == 404 and self.total is None
            if response.status >= 400 and not is_end and may_load_rows(response.request):
                self._load_failure = f"was answered with status {response.status}"

        def record_failure(request: Request) -> None:
            if may_load_rows(request) and request.failure != "net::ERR_ABORTED":
                self._load_failure = f"failed: {request.failure}"

        page.on("response", record_response)
        page.on("requestfailed", record_failure)
        try:
            yield
        finally:
            page.remove_listener("response", record_response)
            page.remove_listener("requestfailed", record_failure)


def _get_domain(url: str) -> str:
    return ".".join((urlsplit(url).hostname or "").split(".")[-2:])


def _list_cells(batch: Json) -> list[object]:
    return [row["cells"] for row in batch["rows"]]


@contextlib.contextmanager
def _translate_prompt() -> Iterator[None]:
    try:
        yield
    except PromptOpenError as error:
        raise PagingError("Answer the page's prompt first.") from error
