"""Restores the state that a step needs, and that an earlier run or the user may have changed."""

import asyncio
import sys
from pathlib import Path

from app.routines.desktop.controls import ReplayControls
from app.routines.desktop.document_checks import find_text_element, is_same_path, render_path
from app.routines.desktop.errors import DocumentMismatchError
from app.routines.schema import RoutineStep
from app.screens.desktop.snapshot import DesktopSnapshot
from app.screens.document_locator import DocumentCheck
from app.screens.matching import resolver, templates
from app.screens.snapshot import quote_text
from app.system.text import normalize_text

MAX_SCROLL_PAGES = 200
_START_KEYS, _END_KEYS = ("cmd+up", "cmd+down") if sys.platform == "darwin" else ("ctrl+Home", "ctrl+End")


async def has_text_focus(controls: ReplayControls, snapshot: DesktopSnapshot) -> bool:
    return (await controls.screen.inspect_focus()).element.key in snapshot.body_keys


async def place_cursor(controls: ReplayControls, step: RoutineStep, check: DocumentCheck) -> None:
    """Move the focus into the document's text, and the cursor to `check.cursor`."""
    snapshot = await controls.wait_for_precondition(step)
    if not await has_text_focus(controls, snapshot):
        await controls.click_element(find_text_element(snapshot, None, controls.values))
    if check.cursor:
        await controls.call_tool("press", {"keys": _START_KEYS if check.cursor == "start" else _END_KEYS})
    if check.cursor == "new_line" and ((await controls.wait_for_precondition(step)).text or "\n")[-1] != "\n":
        await controls.call_tool("write", {"text": "\n"}, changes_data=True)


async def scroll_to_file(controls: ReplayControls, step: RoutineStep, check: DocumentCheck) -> None:
    """A file manager exposes only the visible part of a directory's listing."""
    assert step.on
    name = templates.render_template(step.on.name or "", controls.values)
    if not await asyncio.to_thread(Path(render_path(check.path or "", controls.values), name).exists):
        return
    snapshot = await controls.wait_for_precondition(step)
    for direction in ("top", *["down"] * MAX_SCROLL_PAGES):
        if any(resolver.matches_name(step.on, element, controls.values) for element in snapshot.elements):
            return
        await controls.call_tool("scroll", {"direction": direction})
        previous_lines, snapshot = snapshot.lines, await controls.wait_for_precondition(step)
        if direction == "down" and snapshot.lines == previous_lines:
            return


async def select_sheet(controls: ReplayControls, step: RoutineStep) -> DesktopSnapshot:
    """Return a snapshot of the sheet that `step.cell` names, after clicking its tab if necessary."""
    assert step.cell
    snapshot = await controls.wait_for_precondition(step)
    expected = templates.render_template(step.cell.sheet or "", controls.values)
    if expected and snapshot.sheet != expected:
        # A sheet's accessible name may have a prefix, as in "Sheet Budget".
        names = {normalize_text(name) for name in (expected, expected.partition(" ")[2])}
        for tab in snapshot.elements:
            if tab.role == "tab" and normalize_text(tab.name) in names:
                await controls.click_element(tab)
                snapshot = await controls.wait_for_precondition(step)
                break
    if not snapshot.sheet or (expected and snapshot.sheet != expected):
        found = quote_text(snapshot.sheet) if snapshot.sheet else "no sheet"
        raise DocumentMismatchError(
            f"{quote_text(expected or 'A sheet')} should be in front, but {found} is."
        )
    return snapshot


async def focus_sheet(controls: ReplayControls, snapshot: DesktopSnapshot) -> None:
    """Move the focus from a toolbar into the sheet. A paragraph is a cell's editor, which keeps it."""
    if snapshot.active_cell or (await controls.screen.inspect_focus()).element.role == "paragraph":
        return
    if cell := next((element for element in snapshot.elements if element.role == "cell"), None):
        await controls.click_element(cell)


async def select_document_tab(controls: ReplayControls, step: RoutineStep) -> None:
    """Select the tab that has the file of `step`, of which some editors would open a read-only copy."""
    path, snapshot = render_path(str(step.path), controls.values), await controls.wait_for_precondition(step)
    program = templates.render_template(step.name or "", controls.values)
    windows = [window for window in snapshot.windows if window.program == program]
    if not windows or snapshot.is_dialog or is_same_path(snapshot.document, path):
        return
    if windows[0] is not snapshot.windows[0]:
        if len(windows) > 1:
            return
        await controls.call_tool("window", {"number": windows[0].number})
        snapshot = await controls.wait_for_precondition(step)
    for tab in snapshot.elements:
        if (
            tab.role == "tab"
            and tab.name.strip("* ") == Path(path).name
            and not is_same_path(snapshot.document, path)
        ):
            await controls.click_element(tab)
            snapshot = await controls.wait_for_precondition(step)
