"""The part of a step's trace that only the desktop records: its document, cells and files."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

# "start" and "end" are those of the document's text. "new_line" is its end, on a line of its own.
CursorPosition = Literal["start", "end", "new_line"]


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True)


class WindowTrace(_FrozenModel):
    title: str = ""
    document: str = ""  # the path of its file or directory; a dialog has its owner's
    is_directory: bool = False
    has_content: bool = False  # it shows a document's text or a sheet, saved or not
    dialog: str | None = None  # identifies it, if it is a dialog
    is_tip: bool = False  # a tip of the day


class CellTrace(_FrozenModel):
    """A cell and its surroundings before the step."""

    address: str
    text: str = ""  # what the step entered
    kind: Literal["auto", "text", "formula"] = "auto"
    previous: str = ""
    document: str = ""
    sheet: str = ""
    headers: tuple[str, ...] = ()  # of its table; empty if it is not under a header
    row: tuple[str, ...] = ()  # the values of its row, aligned with `headers`
    column_index: int = 0  # in `row`
    unique: tuple[int, ...] = ()  # the indices in `row` of values that no other row has in that column
    is_first_empty: bool = False  # it is the first empty cell of its column in the table
    moment: int = 0  # for a source: the action count when it was visible


class TextTrace(_FrozenModel):
    """The document's text before the step, and where the step changed it. The text itself is not stored."""

    digest: str = ""
    length: int = 0
    paragraph: str = ""  # the beginning of the paragraph that was clicked
    is_changed: bool = False
    cursor: CursorPosition | None = None  # where text was inserted, if at either end
    preceding: str = ""  # the last line before the inserted text


class FileChanges(_FrozenModel):
    saved: tuple[str, ...] = ()  # created or modified
    removed: tuple[str, ...] = ()

    def __or__(self, other: FileChanges) -> FileChanges:
        return FileChanges(
            saved=tuple(dict.fromkeys(self.saved + other.saved)),
            removed=tuple(dict.fromkeys(self.removed + other.removed)),
        )


class DesktopTrace(_FrozenModel):
    before: WindowTrace = WindowTrace()
    after: WindowTrace = WindowTrace()
    label: str = ""  # names a parameter that the step enters; set by the compiler
    cells: tuple[CellTrace, ...] = ()  # that the step filled or clicked
    source_cells: tuple[CellTrace, ...] = ()  # that are among the trace's `sources`
    text: TextTrace | None = None  # set if the step acted in the document's text
    shown_values: tuple[str, ...] = ()  # texts typed into fields earlier that the document contained
    files: FileChanges = FileChanges()  # since the last action began
    earlier_files: FileChanges = FileChanges()  # of the previous action, up to the start of this one
    status_texts: tuple[str, ...] = ()  # the lines that were in a status bar after the step
