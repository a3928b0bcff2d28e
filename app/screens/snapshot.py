"""Snapshot: a driver-independent description of a screen as lines of text and elements."""

import json
import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto

from app.protocol.task import WriteRecord

Point = tuple[float, float]
Box = tuple[float, float, float, float]  # left, top, right, bottom
OMISSION_MARKER = "… (use read for the rest) …"  # replaces the middle of a long value


def quote_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


@dataclass(frozen=True)
class ScrollExtent:
    """The off-screen content in each direction, in viewports."""

    above: float = 0
    below: float = 0
    sideways: float = 0

    @property
    def total(self) -> float:
        return self.above + self.below + self.sideways

    def __str__(self) -> str:
        sides = [f"{max(amount, 0.1):.1f} {side}" for side, amount in vars(self).items() if amount]
        return f"more to scroll, in screens: {', '.join(sides)}" if sides else ""


@dataclass(frozen=True, slots=True)
class Element:
    key: Hashable  # the driver's identifier, stable for the element's lifetime
    role: str
    name: str
    value: str | None = None
    states: tuple[str, ...] = ()
    row: str = ""  # the text of its row or list item: pages reuse a row's elements for other data
    covered: bool = field(default=False, compare=False)
    box: Box | None = field(default=None, compare=False)
    extent: ScrollExtent = field(default=ScrollExtent(), compare=False)  # of its own scrollable content
    options: str | None = None  # the first options of a native drop-down, formatted

    @property
    def label(self) -> str:
        return f"{self.role} {quote_text(self.name)}"


Line = str | Element


class PageEventKind(Enum):
    NOTICE = auto()
    ALERT = auto()  # a dialog of the page that only shows a message
    CONFIRMATION = auto()  # a dialog of the page that needs an answer
    DOWNLOAD = auto()  # a completed download
    ERROR = auto()
    DENIED = auto()  # the user denied a write request
    MISSED_CLICK = auto()  # the element moved, so no click was delivered


@dataclass(frozen=True)
class PageEvent:
    """Something that happened between two snapshots. Code reads `kind`; `text` is for the model."""

    text: str
    kind: PageEventKind = PageEventKind.NOTICE


@dataclass(frozen=True)
class UnfinishedRead:
    """A read request that an action caused, and that is pending or has failed."""

    key: Hashable
    method: str
    url: str
    endpoint: str  # `url` without its query and tokens, which may be stored
    is_page_load: bool = False  # the page sent it as it loaded
    status: int | None = None  # None while it is pending, and 0 after a network error
    message: str = ""  # the error in the body of a response with a success status
    redirect_url: str = ""

    @property
    def needs_sign_in(self) -> bool:
        return self.status in (401, 403) or bool(self.redirect_url and (self.status or 400) < 400)


@dataclass(frozen=True)
class WindowSummary:
    number: int  # the argument of the window tool
    title: str
    program: str

    def __str__(self) -> str:
        return f"Window {self.number}: {quote_text(self.title)} ({self.program})"


@dataclass(frozen=True)
class Snapshot:
    identity: Hashable  # differs for each page, window or dialog
    heading: str
    lines: tuple[Line, ...] = ()
    extent: ScrollExtent = field(default_factory=ScrollExtent)
    notes: tuple[str, ...] = ()  # current state, such as the other tabs
    events: tuple[PageEvent, ...] = ()  # since the previous snapshot, such as a download
    failure: PageEvent | None = None  # why the last action failed
    needs_screenshot: bool = False  # mostly canvas, so `lines` is incomplete
    url: str = field(default="", compare=False)  # of a web page
    seconds_until_update: float = field(default=math.inf, compare=False)  # until the next timer or request
    # Desktop only; foreground first.
    windows: tuple[WindowSummary, ...] = field(default=(), compare=False)
    download_pending: bool = field(default=False, compare=False)
    writes: tuple[WriteRecord, ...] = ()  # that ended since the previous snapshot
    unfinished_reads: tuple[UnfinishedRead, ...] = field(default=(), compare=False)

    @property
    def event_texts(self) -> list[str]:
        return [event.text for event in self.events]

    @property
    def window_title(self) -> str:
        return self.windows[0].title if self.windows else ""

    @property
    def elements(self) -> list[Element]:
        return [line for line in self.lines if isinstance(line, Element)]
