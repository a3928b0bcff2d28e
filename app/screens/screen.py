"""The Screen protocol, which a driver implements to support the screen tools."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from app.screens.element_context import ElementContext
from app.screens.keys import Chord
from app.screens.snapshot import Element, Point, Snapshot

ClickType = Literal["left", "double", "right", "hover"]


@dataclass(frozen=True)
class Target:
    """The current state of an element, with the properties that the risk rules need."""

    element: Element
    place: str  # the site or program, from the driver and never from the page's script
    point: Point | None = None  # set if the model chose a position
    text: str = ""  # its visible text, which may differ from its name
    native: bool = False  # in a desktop program, where any key may activate a button
    unreadable: bool = False  # in a native dialog, and absent from its accessibility tree
    file_manager: bool = False  # in a file manager, where items and dialogs quote file names
    editable: bool = False
    password: bool = False
    terminal: bool = False  # typed text is run as a command
    navigates: bool = False  # a link to another page
    submits: bool = False  # it, or Enter in it, submits a form
    posts: bool = False
    enter_buttons: tuple[str, ...] = ()  # the buttons that Enter in it may activate
    # Properties of its form or container:
    card_field: bool = False
    card: bool = False  # a card's number has been entered
    login: bool = False
    search: bool = False
    message_box: bool = False
    drafted: bool = False
    dialog: str = ""
    around: ElementContext | None = None  # None if the driver has no ancestor data

    def after_typing(self) -> Target:
        return replace(self, drafted=self.drafted or self.message_box, card=self.card or self.card_field)


@dataclass(frozen=True)
class Screenshot:
    image: bytes
    size: Point  # of the captured region, in screen coordinates
    origin: Point = (0, 0)


class Screen(Protocol):
    """An action raises ToolError if it cannot be performed, and never falls back to another element."""

    async def take_snapshot(self, *, full_page: bool = False) -> Snapshot:
        """Wait for the last action's effects, then describe the viewport, or everything if `full_page`."""

    async def inspect_element(self, key: Hashable) -> Target: ...

    async def inspect_at(self, point: Point) -> Target: ...

    async def inspect_focus(self) -> Target: ...

    async def click_element(self, target: Target, press: ClickType) -> None: ...

    async def drag_element(self, source: Target, destination: Target | None, offset: Point) -> None: ...

    async def type_text(self, target: Target, text: str, *, secret: bool) -> None: ...

    async def list_options(self, target: Target) -> list[str] | None:
        """Return the options of a list that `select_option` can set, or None if it must be clicked open."""

    async def select_option(self, target: Target, index: int) -> None: ...

    async def press_keys(self, target: Target, chord: Chord) -> None: ...

    async def scroll_view(self, direction: str, key: Hashable | None) -> None: ...

    async def take_screenshot(self) -> Screenshot: ...
