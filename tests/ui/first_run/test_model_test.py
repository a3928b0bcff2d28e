"""The Test button runs a real task on the practice site."""

import pytest

from tests.support.model import call, finish
from tests.support.settings import open_first_run
from tests.support.window import open_ui


def fill_in_form(request, day):
    if request.results:
        return finish(request.text.split("Best room: ")[1].split(",")[0])
    return [
        call("type", ref=request.find_ref("Meeting"), text="Budget review"),
        call("type", ref=request.find_ref("People"), text="12"),
        call("select", ref=request.find_ref("Day"), option=day),
        call("click", ref=request.find_ref("With a projector")),
        call("click", ref=request.find_ref("Find a room")),
    ]


@pytest.mark.usefixtures("enable_start_url")
def test_result_says_whether_the_model_did_the_task(qapp, api, model):
    model.assessment = lambda request: [call("ready")]
    with open_ui(api.runtime) as ui:
        picker = open_first_run(ui).model.picker
        ui.wait_until(picker.test_button.isEnabled)
        ui.perform_action(picker.test_button.click)
        ui.wait_until(picker.practice_button.isVisible)
        assert not model.list_requests("step") and not api.get("agent/tasks")["tasks"]

        model.step = lambda request: fill_in_form(request, "Wednesday")
        ui.perform_action(picker.practice_button.click)
        ui.wait_until(
            lambda: "did a task on the practice site. Model requests: 2" in picker.test_result.get_text()
        )

        model.step = lambda request: fill_in_form(request, "Monday")
        ui.perform_action(picker.test_button.click)
        ui.wait_until(lambda: "did not get the task" in picker.test_result.get_text())
