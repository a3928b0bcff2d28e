"""Finding an option by name, including in a virtual list that renders only its visible rows."""

import contextlib
import re
from collections.abc import Hashable, Sequence
from typing import Protocol, runtime_checkable

from app.loop.tool import ToolError
from app.protocol.limits import truncate_text
from app.screens.screen import Screen, Target
from app.screens.snapshot import Element, quote_text

MAX_LIST_PAGES = 500  # a list that loads more rows on scroll may have no end
_LETTER = r"[\w\u0300-\u036f\u0900-\u0eff]"  # `\w` lacks accents, and the vowel signs of Indic and Thai


@runtime_checkable
class ListDriver(Protocol):
    """A screen that can identify and scroll the list of a combobox."""

    async def get_popup_keys(self, combobox: Target) -> set[Hashable]:
        """The keys of the elements in the popup that `combobox` declares. Empty if it declares none."""

    async def scroll_list(self, combobox: Target, option: Element, *, to_start: bool) -> bool:
        """Scrolls the list with `option` to its start, or down one page. Returns whether it moved."""

    async def close_list(self, combobox: Target) -> None: ...


class Dropdown:
    """A custom drop-down, which has to be opened before its options exist."""

    def __init__(self, screen: Screen, combobox: Target) -> None:
        self._screen = screen
        self._combobox = combobox
        self._initial_keys: set[Hashable] = set()
        self._options: list[Element] = []  # the rendered ones

    async def find_option(self, name: str) -> Element:
        """Opens the list and returns the rendered option that `match_option` selects for `name`."""
        await self._open_list(name)
        names = await self._scan_list(name)
        if not self._is_rendered(name) and await self._search_in_popup(name):
            names = self._get_names()
        try:
            matched_name = names[match_option(name, names)]
        except ToolError:
            await self._close_list()
            raise
        if matched_name not in self._get_names():  # a partial match, on an earlier page
            await self._scan_list(matched_name)
        option = self._options[match_option(matched_name, self._get_names())]
        if sum(other.label == option.label for other in self._options) > 1:
            raise ToolError(f"Several options are called {quote_text(option.name)}. The list is open.")
        return option

    async def _open_list(self, name: str) -> None:
        screen, combobox = self._screen, self._combobox
        self._initial_keys = {
            element.key for element in (await screen.take_snapshot(full_page=True)).elements
        }
        is_searchable = combobox.editable and "readonly" not in combobox.element.states
        if is_searchable:
            await screen.type_text(combobox, name, secret=False)
        elif "expanded" not in combobox.element.states:
            await screen.click_element(combobox, "left")
        await self._read_options()
        if is_searchable and not self._options and isinstance(screen, ListDriver):
            # The filter may compare the options' values instead of their labels.
            await screen.type_text(combobox, "", secret=False)
            await self._read_options()

    async def _search_in_popup(self, name: str) -> bool:
        """Types `name` into a search field that opened with the list. Returns whether it is rendered."""
        if not isinstance(self._screen, ListDriver):
            return False
        field = await self._screen.inspect_focus()
        if (
            not field.editable
            or "readonly" in field.element.states
            or field.element.key in self._initial_keys
        ):
            return False
        if field.element.role not in ("combobox", "searchbox"):
            return False
        for query in (name, ""):  # the empty query restores the list
            await self._screen.type_text(field, query, secret=False)
            await self._read_options()
            if self._is_rendered(name):
                return True
        return False

    async def _close_list(self) -> None:
        """A routine omits failed steps, so a later step must not depend on a list that this one opened."""
        if isinstance(self._screen, ListDriver) and "expanded" not in self._combobox.element.states:
            with contextlib.suppress(ToolError):  # the combobox is stale or covered
                combobox = await self._screen.inspect_element(self._combobox.element.key)
                if "expanded" in combobox.element.states:
                    await self._screen.close_list(combobox)

    async def _read_options(self) -> None:
        screen = self._screen
        elements = (await screen.take_snapshot(full_page=True)).elements
        popup_keys = await screen.get_popup_keys(self._combobox) if isinstance(screen, ListDriver) else set()
        self._options = (
            [element for element in elements if element.key in popup_keys]
            or [element for element in elements if element.key not in self._initial_keys]
            or [element for element in elements if element.role == "option"]
        )

    async def _scan_list(self, name: str) -> list[str]:
        """Scrolls until an option called `name` is rendered or the list ends. Returns the names seen."""
        names = self._get_names()
        for page_index in range(MAX_LIST_PAGES):
            if self._is_rendered(name):
                return self._get_names()
            has_rewound = page_index == 0 and await self._scroll_list(to_start=True)
            if not has_rewound and not await self._scroll_list(to_start=False):
                return names
            await self._read_options()
            known_names = set(names)
            names += [rendered for rendered in self._get_names() if rendered not in known_names]
        raise ToolError(
            f"No option is called {quote_text(name)} in the first {MAX_LIST_PAGES} pages of the list."
        )

    async def _scroll_list(self, *, to_start: bool) -> bool:
        if not self._options or not isinstance(self._screen, ListDriver):
            return False
        middle_option = self._options[len(self._options) // 2]  # a search field or a footer may be at an end
        return await self._screen.scroll_list(self._combobox, middle_option, to_start=to_start)

    def _is_rendered(self, name: str) -> bool:
        return _normalize_name(name) in map(_normalize_name, self._get_names())

    def _get_names(self) -> list[str]:
        return [option.name for option in self._options]


def match_option(name: str, options: Sequence[str]) -> int:
    """The index of the option called `name`, or of the only one that has it as whole words."""
    if name in options:
        return options.index(name)
    query, normalized = _normalize_name(name), list(map(_normalize_name, options))
    if query in normalized:
        return normalized.index(query)
    partial_matches = list_word_matches(name, options)
    if len(partial_matches) == 1:
        return partial_matches[0]
    option_list = ", ".join(quote_text(options[index]) for index in partial_matches or range(len(options)))
    cause = "Several options match" if partial_matches else "No option is called"
    detail = f"There are: {truncate_text(option_list, 2000)}." if options else "No list opened."
    raise ToolError(f"{cause} {quote_text(name)}. {detail}")


def list_word_matches(name: str, options: Sequence[str]) -> list[int]:
    """The indices of the options that have `name` as whole words.

    A joined word or number is one word: "Active" is not in "Non-active", nor "5" in "2.5" or "-5".
    """
    if not (query := _normalize_name(name)):
        return []
    start = rf"(?<!{_LETTER})(?<!{_LETTER}[-'’.])" if re.match(_LETTER, query[0]) else ""
    end = rf"(?!{_LETTER})(?![-'’.]{_LETTER})(?![+#])" if re.match(_LETTER, query[-1]) else ""
    start += r"(?<!\d[,:])(?<![-−])" * query[0].isdecimal()
    end += r"(?![,:]\d)" * query[-1].isdecimal()
    # An option such as `Create "Ana"` or `No results for "Ana"` only quotes what was typed.
    pattern = re.compile(rf"""(?<!["“„«'‘]){start}{re.escape(query)}{end}""")
    return [index for index, option in enumerate(options) if pattern.search(_normalize_name(option))]


def _normalize_name(name: str) -> str:
    return " ".join(name.casefold().split())
