"""The desktop's part of compiling: rewrites the recorded steps, and adds checks to the built steps."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from app.protocol.actions import get_action
from app.protocol.desktop_trace import CellTrace, DesktopTrace, WindowTrace
from app.protocol.task import Step
from app.protocol.trace import Trace, ValueSource
from app.routines.desktop.cell_steps import CellCompiler
from app.routines.desktop.derived_checks import SAVE_CHORDS
from app.routines.desktop.opening_steps import build_reading_entry, list_dialog_runs, rewrite_opening_actions
from app.routines.desktop.parameters import ParameterSource
from app.routines.desktop.path_patterns import PathPatterns
from app.routines.desktop.recorded_actions import ITEM_ROLES, RecordedAction, group_actions
from app.routines.desktop.text_steps import remove_search_term_sources, rewrite_text_actions
from app.routines.schema import RoutineStep
from app.screens.document_locator import DocumentCheck, parse_source_address
from app.screens.matching import templates
from app.screens.matching.locator import MAX_WILDCARDS, Expectation, Locator
from app.screens.tracing.provenance import generalize_numbers

MAX_CHECKED_FILES = 50  # of one step


class DesktopCompiler:
    """Call `rewrite_steps` first, and then `complete_step` for each step in order."""

    def __init__(self, parameters: ParameterSource, slugify: Callable[[str, str], str]) -> None:
        self._parameters = parameters
        self._paths = PathPatterns(parameters)
        self._cells = CellCompiler(parameters, slugify)
        self._actions: dict[int, RecordedAction] = {}  # by moment
        self._source_traces: list[DesktopTrace] = []
        self._output_directories: dict[int, Path] = {}  # by the moment at which a file's name was typed
        self._optional_moments: set[int] = set()
        self._field_patterns: dict[str, str] = {}  # by typed text, until a step checks it in the document

    def rewrite_steps(self, steps: Sequence[Step], *, is_repair: bool) -> list[Step]:
        """Return `steps` without what depends on the state of the desktop when they were recorded."""
        traces = [step.trace for step in steps if step.trace and step.trace.desktop]
        if not traces:
            return list(steps)
        self._source_traces = [trace.desktop for trace in traces if trace.desktop]
        leading_steps, actions = group_actions(steps)
        sources = (source for trace in traces for source in trace.sources)
        source_moments = {
            source.moment for source in sources if not self._parameters.is_mentioned(source.value)
        }
        if actions:
            rewritten = rewrite_opening_actions(actions, source_moments)
        else:
            rewritten = build_reading_entry(self._source_traces[0].before, traces[0].address)
        actions = actions if is_repair else rewritten
        self._rewrite_dialog_actions(actions)
        self._add_path_parameters(actions)
        remove_search_term_sources(actions)
        rewrite_text_actions(actions, self._parameters)
        actions = self._cells.rewrite_actions(actions)
        self._actions = {action.trace.moment: action for action in actions if not action.is_dropped}
        return [*leading_steps, *(step for action in actions for step in action.list_steps())]

    def complete_step(self, step: RoutineStep, trace: Trace) -> RoutineStep:
        desktop, action = trace.desktop, self._actions.get(trace.moment)
        if not (desktop and action) or step.do in ("ask", "hand_over", "model"):
            return step
        if step.do == "open_file":
            return self._complete_open_step(step, action)
        if get_action(step.do).is_entry_point:
            opens_dialog = desktop.after.dialog is not None
            return step.model_copy(update={"document": DocumentCheck(opens_dialog=opens_dialog)})
        changes: dict[str, Any] = {
            "on": _simplify_locator(step, action),
            "expect": _remove_incidental_effects(step.expect, desktop, self._parameters.values),
            "optional": step.optional or trace.moment in self._optional_moments,
        }
        checks = self._build_window_fields(desktop.before) | self._build_text_fields(step, desktop)
        if cell := next(iter(desktop.cells), None):
            build_locator = (
                self._cells.build_entry_locator if step.do == "set_cell" else self._cells.build_locator
            )
            changes |= {
                "cell": build_locator(cell),
                "warnings": tuple(self._cells.list_warnings(cell, is_constant=not trace.sources)),
            }
            if cell.kind == "formula":
                changes["text"] = self._parameters.generalize_text(cell.text)
        elif desktop.text:
            changes["warnings"] = ()  # those of a locator that is not used
        elif step.text:
            changes["text"] = self._register_field_text(step.text, action)
            if changes["text"] != step.text:
                changes["expect"] = Expectation()
        checks |= self._build_file_fields(action)
        checks["reveals"] = self._reveals_next_element(action)
        checks["opens_dialog"] = desktop.after.dialog not in (None, desktop.before.dialog)
        return step.model_copy(update={**changes, "document": DocumentCheck(**checks)})

    def find_source_cell(self, source: ValueSource) -> CellTrace | None:
        """Return the cell whose whole value `source` is, if any."""
        expected = parse_source_address(source.line), source.moment, source.value
        cells = (cell for trace in self._source_traces for cell in trace.source_cells)
        return next((cell for cell in cells if (cell.address, cell.moment, cell.previous) == expected), None)

    def get_cell_label(self, cell: CellTrace) -> str:
        self._cells.add_source(cell)
        return self._cells.get_label(cell)

    def build_read_step(self, cell: CellTrace, name: str) -> RoutineStep:
        """Identify `cell` by its meaning, instead of its address."""
        self._cells.add_source(cell)
        return RoutineStep(
            do="read",
            into=name,
            cell=self._cells.build_locator(cell),
            document=DocumentCheck(path=self._paths.build_pattern(cell.document) if cell.document else None),
            warnings=tuple(self._cells.list_warnings(cell)),
        )

    def _rewrite_dialog_actions(self, actions: Sequence[RecordedAction]) -> None:
        for index, run in list_dialog_runs(actions):
            opener = next((action for action in reversed(actions[:index]) if not action.is_dropped), None)
            is_opening = opener and opener.tool == "open_file" and opener.trace.moment > 0
            is_opening = is_opening and not any(action.changes_files for action in run)
            for action in run:
                # An open document is not imported again, and a new file needs no confirmation.
                if is_opening or "overwrite" in action.trace.asks:
                    self._optional_moments.add(action.trace.moment)
            if not run[0].desktop.before.is_directory:
                self._rewrite_save_dialog(run)
                continue
            new_names = {Path(path).name for action in run for path in action.desktop.files.saved}
            for action in run:
                if action.text.strip() in new_names:
                    action.update_desktop_trace(label="new_name")
        for action in actions:  # a replay scrolls to the file that it needs
            action.is_dropped |= action.tool == "scroll" and action.desktop.before.is_directory

    def _rewrite_save_dialog(self, run: Sequence[RecordedAction]) -> None:
        """Type the full path, because the dialog's initial directory and its listing vary between runs."""
        for path in (path for action in run for path in action.desktop.files.saved):
            file = Path(path)
            for action in run:
                text = action.text.strip()
                if Path(text).name not in (file.name, file.stem):
                    continue
                action.update_desktop_trace(label="output_file")
                if sys.platform == "darwin":  # its dialog takes no path in the name field
                    continue
                if text == Path(text).name:
                    self._output_directories[action.trace.moment] = file.parent
                for other in run:
                    other.is_dropped |= _is_browsing_to(file.parent, other, action.desktop.before)

    def _add_path_parameters(self, actions: Sequence[RecordedAction]) -> None:
        hints: dict[str, str] = {}
        typing_actions = []
        for action in (action for action in actions if not action.is_dropped):
            text, window = action.text.strip(), action.desktop.before
            if action.tool == "open_file":
                hints[action.step.arguments["path"]] = (
                    "directory" if action.desktop.after.is_directory else "file"
                )
            elif Path(text).is_absolute() and not (action.desktop.text or action.desktop.cells):
                is_location = window.is_directory and window.dialog is None
                hints[text.rstrip(os.sep)] = "directory" if is_location else action.desktop.label or "path"
                hints.setdefault(str(Path(text).parent), "directory")
                typing_actions.append(action)
        self._paths.add_parameters(hints)
        for action in typing_actions:
            # Only the name is compiled as text: the words of its directory are not values.
            if not self._parameters.find_name(text := action.text.strip()) and (path := Path(text)).name:
                self._output_directories[action.trace.moment] = path.parent
                action.update_arguments(text=action.text.replace(text, path.name))
        for action in actions:
            is_file = action.desktop.before.is_directory and action.role in ITEM_ROLES
            if is_file and not action.is_dropped and not self._parameters.find_name(action.name):
                for element in filter(None, (action.trace.on, action.trace.to)):
                    if self._parameters.is_unused(element.name):
                        self._parameters.selector_names.add(
                            self._parameters.add_parameter("file", element.name) or ""
                        )

    def _complete_open_step(self, step: RoutineStep, action: RecordedAction) -> RoutineStep:
        path, window = action.step.arguments["path"], action.desktop.after
        pattern = self._paths.build_pattern(path)
        if window.document and window.dialog is None:  # `path` may be a link, or begin with ~
            self._paths.register_pattern(window.document, pattern)
        changes = {
            "path": pattern,
            "name": templates.escape_template(action.trace.effect.address or action.trace.address) or None,
            "expect": Expectation(),
            "document": DocumentCheck(opens_dialog=window.dialog is not None and not window.is_tip),
            "warnings": (),
        }
        return step.model_copy(update=changes)

    def _register_field_text(self, pattern: str, action: RecordedAction) -> str:
        """Return `pattern`, with a directory before a bare file name."""
        text = action.text.strip()
        if directory := self._output_directories.get(action.trace.moment):
            text = str(directory / text)
            pattern = self._paths.join_pattern(directory, pattern)
        if Path(text).is_absolute():
            self._paths.register_pattern(text, pattern.strip().rstrip(os.sep))
        elif action.desktop.label != "output_file":
            self._field_patterns[text] = pattern.strip()
        return pattern

    def _reveals_next_element(self, action: RecordedAction) -> bool:
        """Return True for a key or button that shows a panel, which stays open for the next run."""
        following = next(
            (other for moment, other in self._actions.items() if moment > action.trace.moment), None
        )
        if not following or action.tool not in ("press", "click") or following.tool != "type":
            return False
        windows, line = action.desktop, f'{following.role} "{following.name}"'
        is_command = action.role == "button" or (action.chord and action.chord.modifiers)
        return bool(
            is_command
            and windows.before.document
            and windows.before == windows.after
            and not action.changes_files
            and any(control.startswith(line) for control in action.trace.effect.controls)
        )

    def _build_window_fields(self, window: WindowTrace) -> dict[str, Any]:
        if window.dialog is None:
            path = self._paths.build_pattern(window.document) if window.document else None
            if path or not window.has_content:
                return {"path": path}
            if any(get_action(action.tool).is_entry_point for action in self._actions.values()):
                return {"path": ""}
            # The document was in front when the task began, and only its title identifies it.
            first_title = next(iter(self._actions.values())).desktop.before.title
            title = generalize_numbers(templates.escape_template(window.title.strip("* ")))
            return {
                "path": "",
                "title": f"{{*}}{title}{{*}}" if window.title == first_title and title else None,
            }
        dialog = self._parameters.generalize_text(window.dialog, mask_numbers=True)
        for name in templates.list_variable_names(dialog):  # a value may be in the text by chance
            dialog = dialog.replace(f"{{{name}}}", "{*}")
        if templates.list_placeholders(dialog).count("*") > MAX_WILDCARDS:
            dialog = generalize_numbers(templates.escape_template(window.dialog))
        return {"dialog": dialog, "path": self._paths.find_known_pattern(window.document)}

    def _build_text_fields(self, step: RoutineStep, desktop: DesktopTrace) -> dict[str, Any]:
        # A value that was typed into a field and is then in the document was searched for or inserted.
        shown_values = desktop.shown_values if desktop.before.dialog is None else ()
        patterns = [self._field_patterns.pop(value, "") for value in shown_values]
        fields: dict[str, Any] = {"contains": tuple(filter(None, patterns))}
        if not (text := desktop.text):
            return fields
        is_replaced, is_new = step.do == "type", not desktop.before.document
        return fields | {
            "in_text": True,
            "paragraph": self._parameters.generalize_text(text.paragraph, mask_numbers=True) or None,
            "cursor": text.cursor,
            "empty": text.is_changed and not text.length and (is_replaced or is_new),
            "digest": text.digest if is_replaced and text.length else None,
            "after": self._parameters.generalize_text(text.preceding, mask_numbers=True) or None,
        }

    def _build_file_fields(self, action: RecordedAction) -> dict[str, Any]:
        files, window = action.desktop.files, action.desktop.before
        saved = list(files.saved)
        is_save_key = str(action.chord) in SAVE_CHORDS and action.desktop.after.dialog is None
        if is_save_key and window.document and not window.is_directory:
            saved.append(window.document)
        if len(saved) + len(files.removed) > MAX_CHECKED_FILES:
            return {}
        # Files that the task neither typed nor clicked, as after Select All, differ between runs.
        saves = [
            self._paths.build_output_pattern(path, window.document)
            for path in saved
            if self._is_named(path, window)
        ]
        removes = [self._paths.build_pattern(path) for path in files.removed if self._is_named(path, window)]
        return {"saves": tuple(dict.fromkeys(saves)), "removes": tuple(removes)}

    def _is_named(self, path: str, window: WindowTrace) -> bool:
        name = Path(path).name
        return not window.is_directory or any(
            name in (action.name, action.text.strip()) or Path(name).stem == action.text.strip()
            for action in self._actions.values()
        )


def _is_browsing_to(directory: Path, action: RecordedAction, dialog: WindowTrace) -> bool:
    stays_in_dialog = action.desktop.before.dialog == action.desktop.after.dialog == dialog.dialog
    is_directory_click = action.tool == "click" and action.name in directory.parts[1:]
    return stays_in_dialog and not action.changes_files and (action.tool == "scroll" or is_directory_click)


def _simplify_locator(step: RoutineStep, action: RecordedAction) -> Locator | None:
    on, desktop, chord = step.on, action.desktop, action.chord
    if not on:
        return None
    is_document = desktop.before.dialog is None and (desktop.before.document or desktop.before.has_content)
    is_shortcut = chord and {"Control", "Alt", "Meta"} & set(chord.modifiers) and on.role != "textbox"
    is_shortcut = is_shortcut or str(chord) in SAVE_CHORDS
    if get_action(step.do).targets_focus and (desktop.text or (is_document and is_shortcut)):
        return None  # the initial focus varies between runs
    if desktop.text or desktop.cells:
        return Locator(role=on.role, place=on.place)
    if on.role in ITEM_ROLES and desktop.before.is_directory:  # its neighbours are other files
        return Locator(role=on.role, name=on.name, place=on.place)
    return on


def _remove_incidental_effects(
    expect: Expectation, desktop: DesktopTrace, values: templates.Values
) -> Expectation:
    """In a document, the evidence is the value read back and the file. Other text only accompanies it."""
    before, after = desktop.before, desktop.after
    if desktop.text or desktop.cells:
        return Expectation()
    if before.dialog is not None and before.dialog == after.dialog:
        return Expectation(value=expect.value, state=expect.state, shows=expect.shows)
    if any(window.document or window.has_content for window in (before, after)):
        return Expectation(value=expect.value, state=expect.state)

    def remove_status_texts(patterns: Sequence[str]) -> tuple[str, ...]:
        return tuple(
            pattern
            for pattern in patterns
            if not any(templates.matches_template(pattern, text, values) for text in desktop.status_texts)
        )

    changes = {name: remove_status_texts(getattr(expect, name)) for name in ("shows", "one_of", "contains")}
    return expect.model_copy(update=changes)
