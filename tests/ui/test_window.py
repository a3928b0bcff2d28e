from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractButton, QLabel, QWidget

from app.protocol.events import TaskUpdate
from app.protocol.task import Step, Task
from app.ui.main_window import GEOMETRY_FILENAME
from app.ui.widgets.images import Attachment
from tests.support.model import HANG, call, finish
from tests.support.window import open_ui

MARKUP = "<b>bold</b> & <img src=x>"


def test_result_is_shown_as_plain_text(ui, agent, model):
    model.step = lambda request: finish(MARKUP)
    ui.send_message(f"Please {MARKUP}")
    expected = [("user", f"Please {MARKUP}"), ("assistant", "On it."), ("result", MARKUP)]
    ui.wait_until(lambda: ui.list_bubbles() == expected)
    card = ui.wait_for_card(agent.get("agent/tasks")["tasks"][0]["id"], "completed")
    assert (card.status.text(), card.detail.toPlainText()) == ("Browser · Done", MARKUP)
    assert all(label.textFormat() == Qt.TextFormat.PlainText for label in ui.window.findChildren(QLabel))


def test_last_conversation_and_tasks_are_restored(qtbot, agent):
    [task_id] = agent.send_message("Please count", "window-1")["task_ids"]
    agent.send_message("From a script", "other")
    with open_ui(agent.runtime) as ui:
        ui.wait_for_card(task_id, "completed")
        ui.wait_until(lambda: [text for _, text in ui.list_bubbles()] == ["Please count", "On it.", "Done."])
        ui.perform_action(ui.window.sidebar.new_conversation.click)
        ui.wait_until(lambda: agent.channels["browser_use"].released_conversations == ["window-1"])
        assert ui.list_bubbles() == []


def test_rejected_message_is_restored_to_composer(ui, tmp_path):
    composer = ui.window.chat.composer
    (tmp_path / "bad.png").write_text("no image")
    ui.perform_action(lambda: composer.attach_images([Attachment(tmp_path / "bad.png")]))
    ui.send_message("Look")
    ui.wait_until(ui.window.banner.isVisible)
    assert "Image 1 is damaged" in ui.window.banner.text.text()
    assert composer.editor.toPlainText() == "Look"
    Image.new("RGB", (9, 9)).save(tmp_path / "bad.png")
    ui.click_button(composer.send_button)
    ui.wait_until(lambda: ("assistant", "On it.") in ui.list_bubbles())


def test_switches_reflect_server_state_and_unready_reason(ui, agent):
    boxes = ui.window.switches.boxes
    assert ui.tray.icon_state == "idle"
    agent.set_master_switch(False)
    ui.wait_until(lambda: not boxes["Agent"].isChecked())
    assert (ui.tray.icon_state, ui.get_menu_actions()["Agent"].isChecked()) == ("off", False)
    agent.channels["browser_use"].probe_error = "Plug it in & retry."
    ui.perform_action(ui.get_menu_actions()["Agent"].trigger)
    ui.wait_until(lambda: "Plug it in && retry." in ui.get_menu_actions())
    assert ui.window.switches.hint.text() == "Browser: Plug it in & retry."
    ui.perform_action(boxes["Browser"].click)
    ui.wait_until(lambda: not boxes["Browser"].isChecked())
    assert not agent.get("agent/state")["flags"]["browser_use_enabled"]


def test_pause_resume_cancel_and_stop_all(ui, agent, model):
    model.step = lambda request: HANG
    first, second = agent.submit_task("One & two"), agent.submit_task("Three")
    card = ui.wait_for_card(first, "running")
    ui.wait_until(lambda: ui.tray.icon_state == "working" and "Working: One && two" in ui.get_menu_actions())
    ui.click_button(card.pause_button)
    assert ui.wait_for_card(first, "paused").pause_button.text() == "Resume"
    ui.click_button(card.pause_button)
    ui.click_button(ui.wait_for_card(first, "running").cancel_button)
    assert not ui.wait_for_card(first, "cancelled").cancel_button.isVisible()
    ui.wait_for_card(second, "running")
    ui.perform_action(ui.get_menu_actions()["Stop all"].trigger)
    ui.wait_for_card(second, "cancelled")
    ui.wait_until(lambda: ui.tray.icon_state == "idle")


def test_progress_updates_are_coalesced_and_final_update_is_immediate(ui, agent):
    updates, task = [], Task(channel="browser_use", instruction="Count", status="running")
    ui.client.task_changed.connect(lambda task: updates.append((task.status, [s.number for s in task.steps])))

    def emit_updates(*changes):
        for change in changes:
            agent.runtime.chat.emit_event(TaskUpdate(task=task.copy_with(**change)))

    def build_step_updates(numbers):
        return [{"steps": (Step(number=n, tool="add", summary="Add", ok=True, output=""),)} for n in numbers]

    emit_updates({}, *build_step_updates(range(50)))
    ui.wait_until(lambda: [number for _, numbers in updates for number in numbers] == list(range(50)))
    assert len(updates) < 10
    updates.clear()
    emit_updates(*build_step_updates([50]), {"status": "cancelled"})
    ui.wait_until(lambda: updates and updates[-1][0] == "cancelled")
    assert [number for _, numbers in updates for number in numbers] == [50] and not ui.client.active_tasks


def test_remote_task_hides_pause_and_notifies_stop_failure(ui, agent):
    def emit_updates(**change):
        agent.runtime.chat.emit_event(TaskUpdate(task=task.copy_with(**change)))

    task = Task(channel="openclaw", instruction="Go", status="running")
    emit_updates()
    card = ui.wait_for_card(task.id, "running")
    assert card.pause_button.isVisible()
    task = task.copy_with(handed_to="OpenClaw")
    emit_updates()
    ui.wait_until(card.pause_button.isHidden)
    emit_updates(status="cancelled")
    emit_updates(status="cancelled", error="It may still be working.")
    assert ui.wait_until(lambda: ui.notifications) == [("OpenClaw", "It may still be working.")]


def test_long_answer_is_not_truncated(ui, agent, model):
    model.step = lambda request: finish() if request.reply_count else [call("ask_user", question="Which?")]
    box = ui.wait_for_card(agent.submit_task("Ask"), "waiting").request_box
    box.text.insert(answer := "word " * 8000 + "end")
    assert box.text.text() == answer


def test_window_size_is_restored(qapp, agent):
    with open_ui(agent.runtime) as ui:
        ui.window.resize(1000, 531)
    with open_ui(agent.runtime) as ui:
        assert ui.window.height() == 531
    (agent.home.data_directory / GEOMETRY_FILENAME).write_text("damaged")
    with open_ui(agent.runtime) as ui:
        assert ui.window.height() == 680


def test_requests_are_answered_on_the_card_and_steps_fill_the_timeline(ui, agent, model):
    script = [[call("pay")], [call("pay")], [call("pay")], [call("ask_user", question="Colour?")]]
    model.step = lambda request: (
        script[request.reply_count] if request.reply_count < 4 else finish(request.new_text)
    )
    card = ui.wait_for_card(task_id := agent.submit_task("Shop"), "waiting")
    ui.wait_until(lambda: ui.tray.icon_state == "needs-you")
    ui.click_button(card.details_button)
    window = ui.wait_until(lambda: ui.window.task_windows.get(task_id))

    def wait_for_next_request_box(last):
        return ui.wait_until(lambda: card.request_box is not last and card.request_box)

    ui.click_button((box := card.request_box).decline_button)
    (box := wait_for_next_request_box(box)).scope.setCurrentText("For this task")
    ui.click_button(box.accept_button)
    (box := wait_for_next_request_box(box)).text.setText("Green")
    ui.click_button(box.accept_button)
    assert "Green" in ui.wait_for_card(task_id, "completed").task.result
    assert agent.counter.value == 2
    assert [text for _, text in ui.notifications[:3]] == ["Pay?", "Pay?", "Colour?"]
    rows = [window.timeline.topLevelItem(n) for n in range(window.timeline.topLevelItemCount())]
    assert [row.text(1) for row in rows] == ["Failed: Add 1", "Add 1", "Add 1", "Ask: Colour?", "Finish"]
    assert all(row.text(2).endswith("s") and row.text(3).endswith("s") for row in rows)
    window.timeline.setCurrentItem(rows[0])
    assert "did not allow" in window.output.toPlainText()
    for widget in ui.window.findChildren(QWidget):
        if widget.isVisible() and widget.focusPolicy() & Qt.FocusPolicy.TabFocus:
            assert widget.accessibleName() or (isinstance(widget, QAbstractButton) and widget.text()), widget
    ui.perform_action(window.close)
    assert not ui.window.task_windows
