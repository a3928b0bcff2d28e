"""Derives what protection it can for steps without a `document`, as in a routine of format 1."""

import contextlib
import mimetypes
import re
from collections.abc import Iterable
from pathlib import Path

from app.loop.tool import ToolError
from app.protocol.limits import truncate_text
from app.routines.desktop.document_checks import describe_dialog, is_same_path
from app.routines.desktop.errors import DocumentMismatchError
from app.routines.schema import Routine, RoutineStep
from app.screens.desktop.cell_range import format_cell, match_cell
from app.screens.desktop.snapshot import DesktopSnapshot
from app.screens.desktop.tracing.recorder import SheetScreen
from app.screens.desktop.tracing.sheet import Sheet, split_entry
from app.screens.keys import parse_chord
from app.screens.matching import templates
from app.screens.snapshot import quote_text
from app.system.filesystem import expand_path

SAVE_CHORDS = ("Control+s", "Meta+s")
_FILE_NAME = re.compile(r"""[^\s"'“”‘’(),;]+\.[A-Za-z]\w{1,4}\b""")


class DerivedChecks:
    """Such a routine names its document only in its request, or in the text that it types into a dialog."""

    def __init__(self, routine: Routine, values: templates.Values) -> None:
        self._request = templates.render_template(routine.request, values)
        steps = routine.all_steps
        patterns = [
            *(step.text for step in steps if step.text),
            *(step.on.name for step in steps if step.on and step.on.name and step.on.area == "dialog"),
        ]
        self._typed_names = [templates.render_template(pattern, values).strip() for pattern in patterns]
        self._edits_document = not any(step.document for step in steps) and any(
            _is_save_key(step, values) or (step.on and step.on.role in ("cell", "paragraph"))
            for step in steps
        )
        typed_stems = {_get_stem(name) for name in self._typed_names}
        self._requested_names = [
            name
            for name in _FILE_NAME.findall(self._request)
            if _is_document_name(name) and _get_stem(name) not in typed_stems
        ]

    @property
    def requested_path(self) -> str | None:
        """The document, if the request names exactly one, by its full path."""
        paths = [str(expand_path(name)) for name in self._requested_names]
        return paths[0] if self._edits_document and len(paths) == 1 and Path(paths[0]).is_absolute() else None

    def require_precondition(self, snapshot: DesktopSnapshot, step: RoutineStep) -> None:
        if snapshot.is_dialog and step.on and step.on.area == "":
            raise DocumentMismatchError(describe_dialog(snapshot))
        document = snapshot.document
        if not (document and self._requested_names) or Path(document).is_dir():
            return
        if not _is_named(document, [*self._requested_names, *self._typed_names], self._request):
            raise DocumentMismatchError(
                f"The request names {quote_text(self._requested_names[0])}, but "
                f"{quote_text(document)} is in front."
            )

    def list_saved_paths(
        self, snapshot: DesktopSnapshot, step: RoutineStep, values: templates.Values
    ) -> list[str]:
        """Return the files that must be saved once the dialogs that follow `step` are closed."""
        if _is_save_key(step, values):
            return [snapshot.document] * Path(snapshot.document).is_file()
        path = str(expand_path(templates.render_template(step.text or "", values).strip()))
        is_new_file = Path(path).is_absolute() and _is_document_name(path) and not Path(path).exists()
        return [path] * (snapshot.is_dialog and is_new_file)


async def build_overwrite_question(
    step: RoutineStep, values: templates.Values, screen: SheetScreen, snapshot: DesktopSnapshot
) -> str | None:
    """Return a question if `step` would replace the value of a cell with another."""
    is_on_cell = step.on and step.on.role == "cell"
    address = templates.render_template(step.on.name or "", values) if step.on and is_on_cell else ""
    start = match_cell(snapshot.active_cell if step.do == "write" else address)
    if not (
        snapshot.sheet
        and start
        and (entries := split_entry(start, templates.render_template(step.text or "", values)))
    ):
        return None
    end = format_cell(entries[-1][0], max(column for _, column, _ in entries))
    sheet = Sheet.from_grid(snapshot.sheet, await screen.read_cells(f"{format_cell(*start)}:{end}"))
    for row, column, text in entries:
        if (value := sheet.get_value(row, column)) not in ("", text):
            return (
                f"Cell {format_cell(row, column)} holds {quote_text(truncate_text(value, 80))}. "
                "Overwrite it? This routine knows the cell only by its address. Recorded again, it would "
                "find the row by its key, or use the first empty row."
            )
    return None


def _is_save_key(step: RoutineStep, values: templates.Values) -> bool:
    with contextlib.suppress(ToolError):  # the step itself reports keys that are not valid
        return (
            bool(step.keys)
            and str(parse_chord(templates.render_template(step.keys or "", values))) in SAVE_CHORDS
        )
    return False


def _is_document_name(name: str) -> bool:
    """Exclude e-mail addresses, URLs and host names."""
    suffix = Path(name).suffix.lower()
    return not re.search(r"@|://", name) and suffix in mimetypes.types_map.keys() - {".com", ".org"}


def _get_stem(name: str) -> str:
    return Path(name).stem.casefold()


def _is_named(document: str, names: Iterable[str], request: str) -> bool:
    """A name in `names` is cut at a space, so the request is searched for the whole name too."""
    for name in map(str, map(expand_path, names)):
        if Path(name).is_absolute():
            if any(is_same_path(name, path) for path in (document, str(Path(document).with_suffix("")))):
                return True
        elif _get_stem(name) == _get_stem(document):
            return True
    return " " in Path(document).name and Path(document).name in request
