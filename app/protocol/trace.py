"""Screen context that is recorded with each step, so that a task can later be compiled to a routine."""

from pydantic import BaseModel, ConfigDict

from app.protocol.desktop_trace import DesktopTrace


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True)


class ElementFingerprint(_FrozenModel):
    """An element and its surrounding text, from which a locator is built."""

    role: str
    name: str
    place: str
    named: bool = True  # False if `name` was derived from the page's markup
    label: str = ""
    area: str = ""
    section: str = ""
    within: str = ""
    row: tuple[str, ...] = ()
    common: tuple[str, ...] = ()  # the texts and words of `row` that also occur in other rows
    reach: tuple[int, ...] = ()  # for each text of `row`, its distance in ancestor levels
    columns: tuple[str, ...] = ()  # for each text of `row`, its column header
    in_row: bool = False  # it was in a row or list item, or shared its role and name with others
    listed: bool = False  # it had nearby elements of the same role
    beside: tuple[str, ...] = ()
    near: tuple[str, ...] = ()
    field_name: str = ""  # the `name` attribute of a form field
    is_placeholder: bool = False  # `name` is the field's placeholder text
    is_one_time_code: bool = False  # the page declares it as a field for a one-time code


class CandidateSet(_FrozenModel):
    """The other elements of a snapshot that a locator for one element could match."""

    others: tuple[ElementFingerprint, ...] = ()  # in reading order
    index: int = 0  # the number of `others` that precede the element
    is_complete: bool = True  # False if it omits an element with a similar name


# A line of text, or an element's role, name, tracked states and value.
RecordedLine = str | tuple[str, str, str, str]


class RecordedScreen(_FrozenModel):
    lines: tuple[RecordedLine, ...] = ()
    is_complete: bool = True  # False if `lines` is a part of the screen


class SnapshotRecord(_FrozenModel):
    """The parts of the snapshots around a step on which its locators and postcondition are validated."""

    # None if it equals the last screen that the task recorded, except for the values that the task typed.
    before: RecordedScreen | None = None
    after: RecordedScreen | None = None
    # None if the driver could not describe the other elements.
    on: CandidateSet | None = None
    to: CandidateSet | None = None
    # For a URL that contains the id of a listed item: that item's link. `on` holds its candidates.
    link: ElementFingerprint | None = None


class ActionEffect(_FrozenModel):
    value: str | None = None
    state: str | None = None
    address: str = ""  # the URL or program after the step, if it changed
    texts: tuple[str, ...] = ()  # lines that appeared
    controls: tuple[str, ...] = ()
    gone: bool = False
    change: bool = False
    download: bool = False


class ValueSource(_FrozenModel):
    """A line of an earlier screen that contains a value that the step used."""

    value: str
    moment: int  # the action count when the line was visible
    line: str
    above: str = ""
    below: str = ""
    header: str = ""  # of its table
    alike: bool = False  # other lines had the same prefix as `line`


class ListTrace(_FrozenModel):
    """The list that extract_table saved, with the fields of a ListLocator."""

    columns: tuple[str, ...] = ()
    section: str | None = None
    partial: bool = False


class Trace(_FrozenModel):
    moment: int = 0  # the action count after this step
    address: str = ""  # the URL or program before this step
    title: str = ""  # the window title after this step
    on: ElementFingerprint | None = None
    to: ElementFingerprint | None = None
    effect: ActionEffect = ActionEffect()  # the last action's effect, as observed by the end of this step
    sources: tuple[ValueSource, ...] = ()  # sources of the text that the step typed or answered
    naming: tuple[ValueSource, ...] = ()  # sources of the numbers in the element's name and row
    computed: bool = False  # the typed value can be computed from numbers on the screen
    card_entry: bool = False  # it typed a card number or security code
    asks: tuple[str, ...] = ()  # the kinds of approval that it needed
    unfinished_reads: tuple[str, ...] = ()  # the endpoints of the reads that were pending or had failed
    snapshots: SnapshotRecord | None = None  # None for a replayed step, and in a task of an older version
    desktop: DesktopTrace | None = None
    table: ListTrace | None = None
