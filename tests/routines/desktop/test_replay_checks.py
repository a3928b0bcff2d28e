"""The checks that stop a desktop replay."""

import pytest

from app.routines.desktop.derived_checks import DerivedChecks
from app.routines.desktop.document_checks import require_precondition, require_typed_text
from app.routines.desktop.errors import DocumentMismatchError
from app.routines.desktop.file_checks import FileVerifier
from app.routines.schema import Routine, RoutineStep
from app.screens.desktop.snapshot import DesktopSnapshot
from app.screens.desktop.tracing.files import FileWatcher
from app.screens.document_locator import DocumentCheck
from app.screens.snapshot import WindowSummary


def build_snapshot(document="/a/letter.odt", **fields):
    return DesktopSnapshot(1, "", windows=(WindowSummary(1, "Title", "app"),), document=document, **fields)


@pytest.mark.parametrize(
    ("check", "snapshot", "message"),
    [
        ({"path": "/b/letter.odt"}, {}, 'should be "/b/letter.odt", but "/a/letter.odt" is in front'),
        ({"path": "/a/letter.odt"}, {"document": ""}, 'but "Title" is in front'),
        ({"title": "{*}Draft{*}"}, {}, 'but is "Title"'),
        ({"path": ""}, {}, "should be a new one"),
        ({}, {"is_dialog": True, "dialog_text": "Disk full"}, 'unexpected dialog is open: "Disk full"'),
        ({"dialog": "Keep format?"}, {"is_dialog": True, "dialog_text": "Replace?"}, "unexpected dialog"),
        ({"empty": True}, {"text": "Draft"}, 'holds "Draft"'),
        ({"digest": "0"}, {"text": "Draft"}, "has changed"),
        ({"contains": ["{name}"]}, {"text": "Dear Bo"}, 'should contain "Ana"'),
    ],
)
def test_step_does_not_start_in_another_state(check, snapshot, message):
    with pytest.raises(DocumentMismatchError, match=message):
        require_precondition(build_snapshot(**snapshot), DocumentCheck(**check), {"name": "Ana"})


@pytest.mark.parametrize(
    ("check", "text"),
    [
        ({}, "Todo\nmilk\n"),
        ({"cursor": "end"}, "milk\nTodo\nmilk\nx"),
        ({"after": "Done"}, "Todo\nmilk\nmilk\n"),
    ],
)
def test_lost_or_misplaced_text_is_noticed(check, text):
    with pytest.raises(DocumentMismatchError):
        require_typed_text(build_snapshot(text=text), "Todo\nmilk\n", "milk\n", DocumentCheck(**check), {})


def test_save_needs_a_file_that_exists_has_changed_and_is_complete(tmp_path):
    verifier, paths = FileVerifier(), [str(file := tmp_path / "report.pdf")]
    verifier.record_versions(paths)
    with pytest.raises(DocumentMismatchError, match="does not exist"):
        verifier.require_changes(paths, [])
    file.write_text("pages")
    with pytest.raises(DocumentMismatchError, match="still being written"):
        verifier.require_changes(paths, [])
    verifier.require_changes(paths, [])
    verifier.record_versions(paths)
    with pytest.raises(DocumentMismatchError, match="has not changed"):
        verifier.require_changes(paths, [])
    with pytest.raises(DocumentMismatchError, match="still exists"):
        verifier.require_changes([], paths)


def test_recording_sees_only_the_files_that_a_dialog_names(tmp_path):
    watcher = FileWatcher()
    watcher.watch_names(["march"], [str(tmp_path)])
    for name in ("march.pdf", "download.zip", ".~lock.march.pdf#"):
        (tmp_path / name).touch()
    assert watcher.collect_changes() == ([str(tmp_path / "march.pdf")], [])


@pytest.mark.parametrize(
    ("request_text", "is_allowed"),
    [
        ("Sign letter.odt", True),
        ("Sign /a/letter.odt.", True),
        ("Sign it for ana@example.com at example.org, and save it as out.odt", True),
        ("Sign /b/letter.odt", False),
        ("Sign contract.odt, and save it as out.odt", False),
    ],
)
def test_format_1_routine_acts_only_on_the_file_that_its_request_names(request_text, is_allowed):
    step = RoutineStep(do="type", text="/a/out.odt", on={"role": "textbox", "area": "dialog"})
    checks = DerivedChecks(
        Routine(name="Old", channel="computer_use", request=request_text, steps=[step]), {}
    )
    if is_allowed:
        checks.require_precondition(build_snapshot(), step)
    else:
        with pytest.raises(DocumentMismatchError, match="The request names"):
            checks.require_precondition(build_snapshot(), step)
