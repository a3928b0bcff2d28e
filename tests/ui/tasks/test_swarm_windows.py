import threading

import pytest
from PySide6.QtWidgets import QPushButton

from app.ui.tasks.orchestrate_dialog import OrchestrateDialog
from tests.support.model import HANG, call, finish
from tests.support.swarm import build_delegation, launch_swarm
from tests.support.window import open_ui


@pytest.fixture
def swarm(tmp_path, model):
    with launch_swarm(tmp_path, model, "[model]\nprice = { input = 0, output = 10000 }") as swarm:
        yield swarm


@pytest.fixture
def ui(qapp, swarm):
    with open_ui(swarm.api.runtime) as ui:
        yield ui


def test_task_window_shows_agent_tree_saves_rating_and_restores_file(swarm, ui):
    task = swarm.submit_task(
        "Work", [build_delegation("librarian", "<b>a</b>")], [call("write_file", path="plan.md", content="x")]
    )
    swarm.api.wait_for_status(task, "waiting")
    ui.perform_action(lambda: ui.window.open_task(task))
    window = ui.wait_until(lambda: ui.window.task_windows.get(task))
    assert window.rating_buttons.isHidden()
    swarm.api.answer_request(task, approve=True)
    ui.wait_until(window.rating_buttons.isVisible)
    top = window.agents.topLevelItem(0)
    assert [top.child(0).text(column) for column in (0, 1, 2, 5)] == [
        "librarian",
        "<b>a</b>",
        "Done",
        "$0.0700",
    ]
    assert (top.text(5), window.totals.text().endswith("$0.2800")) == ("$0.2100", True)

    for pressed, thumb in (
        (window.rating_buttons.up, "up"),
        (window.rating_buttons.down, "down"),
        (window.rating_buttons.down, None),
    ):
        ui.perform_action(pressed.click)
        ui.wait_until(lambda thumb=thumb: swarm.api.get(f"agent/tasks/{task}/rating")["thumb"] == thumb)
        ui.wait_until(lambda thumb=thumb: window.rating_buttons.up.isChecked() == (thumb == "up"))

    ui.perform_action(ui.wait_until(lambda: window.backups.findChild(QPushButton)).click)
    ui.wait_until(lambda: "marmalade" in (swarm.directory / "plan.md").read_text())
    ui.perform_action(window.close)


def test_window_merges_incremental_agent_updates(swarm, ui):
    events = []
    swarm.api.runtime.agent.add_subscriber(events.append)
    asking = [call("ask_user", question="More?")]
    task = swarm.submit_task(
        "Work", [build_delegation("librarian", "a")], [build_delegation("librarian", "b")], asking
    )
    shown = ui.wait_for_card(task, "waiting").task
    assert [(run.query, run.status) for run in shown.agents] == [
        ("Work", "running"),
        ("a", "completed"),
        ("b", "completed"),
    ]
    assert [event.task.agents for event in events if event.type == "task_update"][-1] == ()
    swarm.api.answer_request(task, text="No")
    assert len(ui.wait_for_card(task, "completed").task.agents) == 3


def test_a_handoff_file_is_previewed_run_and_stopped(swarm, ui, tmp_path):
    dialog = OrchestrateDialog(ui.client, ui.window)
    ui.perform_action(lambda: dialog.open_file(str(swarm.directory / "plan.md")))
    ui.wait_until(lambda: "has no" in dialog.note.text())
    assert not dialog.start_button.isEnabled()

    queued = threading.Event()
    swarm.scripts["One"] = lambda request: queued.wait() and finish()
    swarm.scripts["Two"] = lambda request: finish("No luck.", success=False)
    swarm.scripts["Three"] = lambda request: HANG
    (file := tmp_path / "handoff.md").write_text("## Computed Golden Path\n1. One\n2. Two\n3. Three\n4. Four")
    ui.perform_action(lambda: dialog.open_file(str(file)))
    ui.wait_until(dialog.start_button.isEnabled)
    assert not swarm.model.requests

    def list_statuses():
        return [dialog.entries.topLevelItem(row).text(1) for row in range(4)]

    ui.perform_action(dialog.start_button.click)
    ui.wait_until(lambda: len(ui.client.active_tasks) == 4)
    queued.set()
    ui.wait_until(lambda: list_statuses() == ["Done", "Failed", "Working", "Queued"])
    assert ui.wait_until(lambda: ui.notifications) == [("Task failed", "No luck.")]
    dialog.entries.setCurrentItem(dialog.entries.topLevelItem(1))
    assert "No luck." in dialog.details.toPlainText()
    ui.perform_action(dialog.stop_button.click)
    ui.wait_until(lambda: list_statuses()[2:] == ["Cancelled"] * 2)
    assert dialog.note.text() == "1 of 4 succeeded."
