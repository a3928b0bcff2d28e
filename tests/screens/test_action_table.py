"""The table of actions agrees with the tools on offer and with the routine schema."""

import pytest

from app.protocol.actions import ACTIONS, get_action, list_step_actions
from app.routines.schema import RoutineStep
from app.screens.browser.tools import build_browser_specs
from app.screens.desktop.tools import build_desktop_specs

SPECS_BY_CHANNEL = {
    "browser_use": build_browser_specs(vision=True),
    "computer_use": build_desktop_specs(vision=True, thousandths=False, has_input=True),
}


@pytest.mark.parametrize("channel", SPECS_BY_CHANNEL)
def test_every_tool_has_a_row_that_names_its_arguments(channel):
    for spec in SPECS_BY_CHANNEL[channel]:
        action = ACTIONS[spec.name]
        assert {action.text_argument, action.traced_argument} <= {"", *spec.parameters["properties"]}


@pytest.mark.parametrize("channel", SPECS_BY_CHANNEL)
def test_every_step_action_has_a_tool_unless_replay_performs_it(channel):
    tool_names = {spec.name for spec in SPECS_BY_CHANNEL[channel]}
    assert set(list_step_actions(channel)) - tool_names <= {"ask", "hand_over", "model", "set_cell"}


@pytest.mark.parametrize("name", [name for name, action in ACTIONS.items() if action.channels])
def test_step_action_fits_the_routine_schema(name):
    assert set(ACTIONS[name].required_fields) <= RoutineStep.model_fields.keys()
    assert RoutineStep(do=name).format_summary()


def test_desktop_without_input_events_offers_no_tool_that_needs_them():
    specs = build_desktop_specs(vision=False, thousandths=False, has_input=False)
    expected = [
        "open_app",
        "open_file",
        "window",
        "click",
        "type",
        "select",
        "read_cells",
        "find",
        "read",
        "wait",
    ]
    assert [spec.name for spec in specs] == expected


def test_unknown_tool_is_assumed_to_have_effects():
    action = get_action("mail.send")
    assert not action.read_only
    assert not action.idempotent
