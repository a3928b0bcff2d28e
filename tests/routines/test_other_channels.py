"""Routines of plugins and of the desktop."""

import json
import sys
import tomllib
from pathlib import Path

from tests.support import plugins, routines
from tests.support.app import launch_runtime, wait_until
from tests.support.computer import DesktopApp, require_programs, wait_for_text
from tests.support.desktop import needs_desktop
from tests.support.model import call, finish


def test_plugin_routine_has_typed_parameters_approval_and_repair(tmp_path, model):
    def save_routine(name, entry, **arguments):
        task_id = api.submit_task(f"trial.{entry} {json.dumps(arguments)}", "user_plugin")
        if entry == "write":
            api.answer_request(task_id, approve=True)
        api.post("agent/routines", task_id=api.wait_for_status(task_id, "completed")["id"], name=name)

    plugins.remove_bundled_plugins(home := tmp_path / "home")
    plugins.write_plugin(home / "plugins", name="Trial")
    with launch_runtime(home, model) as api:
        plugins.enable_plugins(api)
        save_routine("Sum", "add", a=2, b=2)
        assert routines.replay_routine(api, "Sum", b="40")["result"] == "42"
        assert "takes a number" in api.post_expecting_error(
            "agent/routines/Sum/run", 400, params={"a": "many"}
        )

        save_routine("Note", "write", path=str(note := tmp_path / "note.txt"), text='A {brace} and a "quote"')
        api.answer_request(task_id := routines.start_replay(api, "Note", text="No"), approve=False)
        api.wait_for_status(task_id, "failed")
        api.post("agent/routines/Note/steps/1/approval", approved=True)
        assert routines.replay_routine(api, "Note", text="{path}")["result"] == "Written."
        assert note.read_text() == "{path}" and not model.requests

        routines.get_routine_path(api, "Sum").write_text(
            routines.read_routine_text(api, "Sum")
            .replace("trial.add", "trial.plus")
            .replace("trial.plus {", "Add {")
        )
        model.assessment = lambda request: [call("trial__add", a=5, b=6)]
        task = routines.replay_routine(api, "Sum", a=5, b=6)
        assert task["mended"] and task["result"].startswith("11\n")
        api.post("agent/routines/Sum/mended")
        assert routines.replay_routine(api, "Sum", a=1)["result"] == "3" and len(model.requests) == 1


@needs_desktop
@require_programs("galculator")
def test_desktop_routine_handles_a_moved_window_repair_and_current_values(tmp_path):
    def fill_form(driver):
        driver.act_on("Name", "type", text="Ada")
        driver.act_on("Small", "select", option="Large")
        driver.act_on("Keep")

    def multiply_numbers(driver):
        wait_for_text(driver, '"7"', driver.call_tool("open_app", name="galculator"))
        for key in "7*8=":
            output = driver.act_on(key)
        wait_for_text(driver, "56", output)
        return "It is 56."

    with DesktopApp(tmp_path, "serve") as computer, (log := tmp_path / "form.log").open("w") as log_file:
        api, model = computer.api, computer.model
        api.home = computer.home
        computer.start_process(
            sys.executable,
            "-u",
            Path(__file__).parents[1] / "screens/desktop/sample_form.py",
            stdout=log_file,
        )
        computer.run_xdotool("windowactivate", "--sync", window := computer.wait_for_window("^Sample form$"))
        wait_until(lambda: "ready" in log.read_text())
        print(
            routines.record_routine(api, model, "Keep a Large one for Ada", fill_form, "Form", "computer_use")
        )
        text = routines.record_routine(
            api, model, "What is 7 times 8?", multiply_numbers, "Times", "computer_use"
        )
        print(text)
        computer.run_xdotool("windowmove", "--sync", window, 500, 400)
        task = routines.replay_routine(api, "Form", name="Grüße", choice="Medium")
        assert task["status"] == "completed", task["error"]
        wait_until(lambda: log.read_text().splitlines()[1:] == ["Keep Ada  Large", "Keep Grüße  Medium"])

        form = routines.get_routine_path(api, "Form")
        form.write_text(form.read_text().replace('name = "Keep"', 'name = "Hold"'))
        routines.set_step_timeout(api, "Form", 3)
        model.step = lambda request: (
            finish() if request.reply_count else [call("click", ref=request.find_ref("Keep"))]
        )
        task = routines.replay_routine(api, "Form", name="Bo", choice="Small")
        assert task["mended"], task
        api.post("agent/routines/Form/mended")
        routines.set_step_timeout(api, "Form", 15)
        model.reset()
        assert routines.replay_routine(api, "Form", name="Cy", choice="Large")["status"] == "completed"
        wait_until(lambda: log.read_text().splitlines()[3:] == ["Keep Bo  Small", "Keep Cy  Large"])
        assert not model.requests

        computer.reset_desktop()
        first, second = tomllib.loads(text)["parameters"]
        task = routines.replay_routine(api, "Times", **{first: 9, second: 6})
        assert task["result"] == "It is 54.", task["error"]
        assert not model.requests
