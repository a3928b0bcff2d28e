"""Parsing, validation and serialization of routine files."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.protocol.errors import InvalidInputError
from app.routines import serialization
from app.routines.compiler.parameters import ParameterExtractor
from app.screens.matching import templates
from tests.support.routines import get_routine_path

STORED_ROUTINE = (Path(__file__).parent / "stored" / "routine-1.toml").read_text(encoding="utf-8")
CUSTOMER_PAGE = """<h1>Desk</h1><section><h2>Customers</h2><table><tr><th>Customer<th>Owes<th>
    <tr><td>Acme<td>5<td><button>Choose</button>
    <tr><td>Globex<td>7.50<td><button ondblclick="chosen.textContent = 'Chosen: Globex'">Choose</button>
    </table></section><p id=chosen></p>
    <div>Boxes <input id=boxes> <select id=size aria-label=Size><option>Small<option>Large</select>
    <label><input type=checkbox id=rush> Rush</label></div>
    <button onclick="code.textContent = `B-${boxes.value}${size.value}${+rush.checked}`">Note it</button>
    <p>Booking<p id=code><p>End"""


def test_file_of_the_first_version_still_runs(app, site, import_routine):
    site.add_page("/desk", CUSTOMER_PAGE)
    task_id = import_routine(STORED_ROUTINE).start_replay(site=site.url, count=12)
    assert app.answer_request(task_id, text="Kim")["text"] == "Who signs for {these}?"
    app.answer_request(task_id, approve=True)
    assert (
        app.wait_for_status(task_id, "completed")["result"]
        == "Globex owes 7.50; booking B-1Large1, signed Kim."
    )


def test_newer_file_version_is_rejected_and_unchanged(app, import_routine):
    newer = STORED_ROUTINE.replace("version = 1", "version = 3\nwarp = 9")
    assert "newer Deskhand" in app.post_expecting_error("agent/routines/import", 400, text=newer)
    routine = import_routine(STORED_ROUTINE)
    get_routine_path(app, routine.name).write_text(newer)
    assert "newer Deskhand" in app.post_expecting_error(f"agent/routines/{routine.name}/run", 400)
    assert routine.text == newer


def test_approval_is_revoked_by_an_edit_and_survives_a_rename(app, import_routine):
    def list_approved_steps():
        return [
            step_number for step_number, step in enumerate(app.get(route)["steps"], 1) if step["approved"]
        ]

    routine = import_routine(STORED_ROUTINE)
    route = f"agent/routines/{routine.name}"
    app.post(f"{route}/steps/11/approval", approved=True)
    app.post(f"{route}/parameters/customer/rename", name="client")
    assert (
        list_approved_steps() == [11] and "{customer}" not in routine.text and "{client} owes" in routine.text
    )
    get_routine_path(app, routine.name).write_text(
        routine.text.replace('option = "Large"', 'option = "Small"')
    )
    assert list_approved_steps() == []


@pytest.mark.parametrize(
    "old, new, expected_error",
    [
        ("version = 1", "", "needs the line"),
        ('do = "scroll"', 'do = "jump"', 'step 10: do cannot be "jump"'),
        ('text = "{count}"', 'text = "{cuont}"', "step 5: {cuont} is neither"),
        ('text = "{count}"', 'text = "{count"', "stray brace"),
        ('text = "{count}"', 'text = "{code}"', "step 5: {code} is neither"),
        ('text = "{count}"', 'txet = "3"', "txet"),
        ('keys = "Backspace"', "", "step 6: press needs keys"),
        ('option = "Large"', "option = “Large”", "line 62"),
    ],
)
def test_invalid_edit_is_reported(old, new, expected_error):
    with pytest.raises(InvalidInputError) as raised:
        serialization.parse_routine(STORED_ROUTINE.replace(old, new))
    assert expected_error in str(raised.value)


@given(st.text(min_size=1))
def test_any_text_round_trips_through_serialization(text):
    step = {"do": "type", "text": templates.escape_template(text), "on": {"role": "textbox"}}
    routine = serialization.validate_routine({"name": "A", "channel": "browser_use", "steps": [step]})
    assert (
        templates.render_template(
            serialization.parse_routine(serialization.serialize_routine(routine)).steps[0].text, {}
        )
        == text
    )


@given(st.lists(st.text("aB1 {}.,*#", max_size=6), max_size=4), st.text("aB1 {}.,*#", max_size=20))
def test_template_renders_the_original_text_for_the_original_values(values, text):
    extractor = ParameterExtractor(" ".join(values))
    for value in filter(None, map(str.strip, values)):
        extractor.add_parameter("value", value)
    assert (
        templates.render_template(extractor.generalize_text(text), extractor.values).split() == text.split()
    )
