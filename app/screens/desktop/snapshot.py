"""DesktopSnapshot: a Snapshot with the facts that only a desktop window has."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from app.screens.snapshot import Snapshot


@dataclass(frozen=True)
class DesktopSnapshot(Snapshot):
    # The absolute path of the window's file, or of a file manager's directory. A dialog has that of its
    # owner. Empty if the document is unsaved, or if the evidence is missing or ambiguous.
    document: str = field(default="", compare=False)
    is_dialog: bool = False
    dialog_text: str = ""  # the dialog's title and static texts
    status_texts: frozenset[str] = frozenset()  # the lines that belong to a status bar
    sheet: str = ""  # the accessible name of the visible sheet, such as "Sheet Budget"
    active_cell: str = field(default="", compare=False)  # such as "A5", while a sheet has the focus
    text: str | None = None  # of the document's body. A word processor exposes only the visible paragraphs
    body_keys: frozenset[Hashable] = frozenset()  # the elements that contain `text`
    popup_keys: frozenset[Hashable] = frozenset()  # the elements in an open menu or completion list
