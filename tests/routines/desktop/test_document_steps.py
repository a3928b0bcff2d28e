"""Opening, typing and saving are compiled so that they do not depend on the recorded state."""

import pytest

from app.protocol.desktop_trace import TextTrace, WindowTrace
from app.routines.desktop.file_checks import list_saved_paths
from app.screens.desktop.tracing.text import find_cursor_position, get_preceding_line
from tests.routines.desktop.recordings import DOCUMENT, Recording

BOOK = WindowTrace(document=DOCUMENT, has_content=True)


def summarize_steps(routine):
    return [(step.do, step.path or step.text or step.keys or step.on.name) for step in routine.steps]


def test_open_dialog_and_tip_become_one_open_file_step():
    recording = Recording("Save book.ods", document="", has_content=False)
    recording.add_action("open_app", name="Calc", window=WindowTrace(dialog="Tip", is_tip=True))
    recording.add_action("click", ("button", "OK"), window=WindowTrace(has_content=True))
    recording.add_action("click", ("menuitem", "File"))
    recording.add_action("click", ("menuitem", "Open..."), window=WindowTrace(dialog="Open"))
    recording.add_action("click", ("cell", "book.ods"))
    recording.add_action("click", ("button", "Open"), window=BOOK)
    routine = recording.add_action("press", ("table", "Sheet1"), keys="ctrl+s").compile_routine()
    assert summarize_steps(routine) == [("open_file", "/data/Work/{file}"), ("press", "ctrl+s")]
    assert routine.steps[1].document.saves == ("/data/Work/{file}",)
    assert routine.steps[1].on is None


def test_closing_a_document_is_not_taken_for_opening_the_one_behind_it():
    recording = Recording("Close it", document="/data/other.ods")
    recording.add_action("press", keys="ctrl+w", window=WindowTrace(dialog="Save changes?"))
    routine = recording.add_action("click", ("button", "Discard"), window=BOOK).compile_routine()
    assert summarize_steps(routine) == [
        ("open_file", "/data/other.ods"),
        ("press", "ctrl+w"),
        ("click", "Discard"),
    ]


def test_bare_file_name_gets_its_directory_and_the_confirmation_is_optional():
    recording = Recording("Export it as March")
    recording.add_action("click", ("button", "Export"), window=WindowTrace(dialog="Export"))
    recording.add_action("click", ("cell", "Reports"), how="double")
    recording.add_action(
        "type", ("textbox", "Name"), text="March", enter=True, window=WindowTrace(dialog="Replace?")
    )
    recording.add_action(
        "click", ("button", "Yes"), asks=("overwrite",), saved=("/data/Reports/March.pdf",), window=BOOK
    )
    *_, name_step, confirmation = (routine := recording.compile_routine()).steps
    assert len(routine.steps) == 4
    assert name_step.text == "/data/Reports/{output_file}"
    assert confirmation.optional
    assert list_saved_paths(confirmation.document, {"output_file": "May"}) == ["/data/Reports/May.pdf"]


def test_default_export_name_follows_the_document():
    recording = Recording(f"Export {DOCUMENT}")
    recording.add_action("click", ("button", "PDF"), window=WindowTrace(dialog="Export", document=DOCUMENT))
    recording.add_action("click", ("button", "Export"), saved=("/data/Work/book.pdf",), window=BOOK)
    check = recording.compile_routine().steps[-1].document
    assert list_saved_paths(check, {"file": "/data/May/plan.ods"}) == ["/data/May/plan.pdf"]


@pytest.mark.parametrize(("tool", "text"), [("write", "Buy milk\n"), ("type", "Old\nBuy milk\n")])
def test_appended_line_is_appended_again_and_its_newline_is_not_in_the_parameter(tool, text):
    recording = Recording("Add Buy milk to my list", document="/data/list.txt")
    recording.add_action("click", ("textbox", ""), fields={"text": TextTrace(length=4)})
    trace = TextTrace(length=4, is_changed=True, cursor="new_line")
    routine = recording.add_action(tool, ("textbox", ""), text=text, fields={"text": trace}).compile_routine()
    assert summarize_steps(routine)[-1] == ("write", "{text}\n")
    assert routine.parameters["text"].default == "Buy milk"
    assert routine.steps[-1].document.cursor == "new_line"


@pytest.mark.parametrize(("length", "field"), [(0, "empty"), (4, "digest")])
def test_replacing_the_whole_text_requires_the_recorded_text(length, field):
    trace = TextTrace(digest="abc", length=length, is_changed=True)
    recording = Recording("Write Hello", document="/data/list.txt")
    routine = recording.add_action(
        "type", ("textbox", ""), text="Hello", fields={"text": trace}
    ).compile_routine()
    assert getattr(routine.steps[-1].document, field)


@pytest.mark.parametrize(
    ("before", "after", "typed", "expected"),
    [
        ("a\n", "a\nb\n", "b\n", "new_line"),
        ("a", "a\nB", "\nb", "end"),
        ("a\n", "b\na\n", "b\n", "start"),
        ("a\n", "a\nb\n", "\nb", None),
        ("a\nc", "a\nb\nc", "b\n", None),
    ],
)
def test_cursor_position_is_derived_from_the_text(before, after, typed, expected):
    assert find_cursor_position(before, after, typed) == expected


def test_preceding_line_is_found_if_the_typed_text_begins_like_the_next_line():
    assert get_preceding_line("Todo\n- a\n", "Todo\n- b\n- a\n", "- b\n") == "Todo"


def test_save_that_was_seen_too_early_belongs_to_the_key_that_caused_it():
    recording = Recording("Add milk", document="/data/list.txt")
    trace = TextTrace(length=4, is_changed=True, cursor="end")
    recording.add_action(
        "write", ("textbox", ""), text="milk", fields={"text": trace}, saved=("/data/list.txt",)
    )
    routine = recording.add_action("click", ("button", "Save")).compile_routine()
    assert [step.document.saves for step in routine.steps] == [(), (), ("/data/list.txt",)]


def test_directory_of_a_typed_path_has_no_parameters_of_its_own():
    recording = Recording(f"Save {DOCUMENT} beside it as copy.ods")
    recording.add_action("press", keys="ctrl+shift+s", window=WindowTrace(dialog="Save"))
    path = "/data/Work/copy.ods"
    routine = recording.add_action(
        "type", ("textbox", "Name"), text=path, enter=True, saved=(path,)
    ).compile_routine()
    assert set(routine.parameters) == {"file", "output_file"}
    assert routine.steps[-1].document.saves == ("/data/Work/{output_file}",)


def test_dialog_that_was_open_at_the_start_is_not_optional():
    recording = Recording("Confirm it", dialog="Options")
    assert (
        not recording.add_action("click", ("button", "OK"), window=BOOK).compile_routine().steps[-1].optional
    )


def test_document_without_a_known_path_is_identified_by_its_title():
    recording = Recording("Add milk", document="", title="*Shopping 2 - Notes")
    recording.add_action("write", ("textbox", ""), text="milk", fields={"text": TextTrace(length=4)})
    assert recording.compile_routine().steps[-1].document.title == "{*}Shopping {#} - Notes{*}"
