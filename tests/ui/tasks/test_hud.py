import time

import pytest
import shiboken6
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from app.protocol.events import TaskUpdate
from app.protocol.task import AgentRun, Task, UserRequest
from app.ui.tasks import hud, task_list
from app.ui.tasks.task_card import TaskCard
from tests.support.app import wait_until
from tests.support.model import HANG, call, finish
from tests.support.window import open_ui


@pytest.fixture(autouse=True)
def quick_fade(monkeypatch):
    monkeypatch.setattr(hud, "HIDE_DELAY_MS", 50)
    monkeypatch.setattr(hud, "FADE_MS", 10)


def wait_for_hud_card(ui, task_id, status):
    return ui.wait_until(
        lambda: isinstance(card := ui.hud.rows.get(task_id), TaskCard) and card.task.status == status and card
    )


def test_hud_shows_queue_pauses_cancels_stops_and_fades(ui, agent, model):
    model.step = lambda request: HANG if request.reply_count else [call("add", amount=2)]
    assert ui.hud.isHidden()
    first, second, third = map(agent.submit_task, ("One", "<b>Two</b>", "Three"))
    card = wait_for_hud_card(ui, first, "running")
    ui.wait_until(
        lambda: card.detail.toPlainText() == "Add 2 · Thinking…" and {second, third} <= set(ui.hud.rows)
    )
    assert ui.hud.isVisible() and not card.correction.isVisible()
    assert ui.hud.rows[second].text.text() == "Browser · Queued: <b>Two</b>"

    ui.click_button(card.pause_button)
    ui.click_button(wait_for_hud_card(ui, first, "paused").pause_button)
    ui.click_button(ui.hud.rows[second].cancel)
    ui.wait_until(lambda: second not in ui.hud.rows)
    assert agent.get_task(second)["status"] == "cancelled"
    ui.click_button(wait_for_hud_card(ui, first, "running").cancel_button)
    wait_for_hud_card(ui, third, "running")
    ui.click_button(ui.hud.stop_all)
    ui.wait_until(lambda: ui.hud.isHidden() and not ui.hud.rows)
    assert agent.get_task(third)["status"] == "cancelled"
    wait_for_hud_card(ui, agent.submit_task("Four"), "running")
    assert (ui.hud.isVisible(), ui.hud.windowOpacity()) == (True, 1)


def test_card_created_after_step_shows_that_step(ui, agent, model):
    model.step = lambda request: HANG if request.reply_count else [call("add", amount=2)]
    task_updates = []
    agent.runtime.chat.add_subscriber(
        lambda event: isinstance(event, TaskUpdate) and task_updates.append(event.task)
    )
    task_id = agent.submit_task("One")
    wait_until(
        lambda: task_updates and task_updates[-1].step_count and task_updates[-1].activity == "Thinking"
    )  # no Qt events processed yet
    cards = wait_for_hud_card(ui, task_id, "running"), ui.wait_for_card(task_id, "running")
    late = TaskCard(
        ui.client,
        ui.wait_until(lambda: ui.client.active_tasks[task_id].step_count and task_updates[-1]),
        None,
    )
    assert late.detail.toPlainText() == "Add 2 · Thinking…"
    shiboken6.delete(late)
    ui.wait_until(lambda: all(card.detail.toPlainText() == "Add 2 · Thinking…" for card in cards))


def emit_task_update(ui, task):
    ui.client.runtime.chat.emit_event(TaskUpdate(task=task))
    ui.wait_until(lambda: not ui.client.has_pending_events)


def emit_short_task(ui):
    emit_task_update(ui, task := Task(channel="browser_use", instruction="Row", status="running"))
    emit_task_update(ui, task.copy_with(status="completed", ended_at=task.created_at))


def test_task_burst_creates_few_cards(ui, monkeypatch):
    created_cards, original_init = [], TaskCard.__init__
    monkeypatch.setattr(
        TaskCard, "__init__", lambda *args, **kwargs: created_cards.append(original_init(*args, **kwargs))
    )
    monkeypatch.setattr("app.ui.runtime_client.BURST_WINDOW_MS", 60_000)
    for _ in range(30):
        emit_short_task(ui)
    assert len(created_cards) < 15


def test_user_request_is_shown_during_task_burst(ui):
    for _ in range(5):
        emit_short_task(ui)
    request = UserRequest(kind="handover", text="Sign in")
    emit_task_update(
        ui, waiting_task := Task(channel="swarm", instruction="Pay", status="waiting", request=request)
    )
    deadline = time.monotonic() + 30
    while not (waiting_task.id in ui.hud.rows and waiting_task.id in ui.window.tasks.cards):
        assert time.monotonic() < deadline
        emit_short_task(ui)


def test_hud_accepts_approval_and_opens_task_window_for_question(ui, agent, model):
    script = [[call("pay")], [call("ask_user", question="Colour?")]]
    model.step = lambda request: script[request.reply_count] if request.reply_count < 2 else finish()
    card = wait_for_hud_card(ui, task_id := agent.submit_task("Shop"), "waiting")
    ui.click_button(card.request_box.accept_button)
    ui.wait_until(lambda: card.request_box and card.request_box.request.kind == "question")
    assert agent.counter.value == 1 and not card.request_box.text.isVisible()
    ui.click_button(card.request_box.accept_button)
    assert ui.wait_until(
        lambda: ui.window_manager.task_windows.get(task_id)
    ).card.request_box.text.isVisible()


def test_hud_limits_rows_and_is_draggable(ui, agent, model):
    model.step = lambda request: HANG
    for number in range(task_list.MAX_ACTIVE_CARDS + 2):
        agent.submit_task(f"Job {number}")
    ui.wait_until(
        lambda: (
            ui.window.overflow_label.text() == "2 more under way"
            and ui.hud.overflow_label.text() == "and 5 more"
        )
    )
    ui.wait_until(lambda: len(ui.window.tasks.cards) == task_list.MAX_ACTIVE_CARDS)
    ui.wait_until(lambda: len(ui.hud.rows) == 7)
    assert ui.hud.screen().availableGeometry().contains(ui.hud.geometry())
    before = ui.hud.pos()
    QTest.mousePress(ui.hud, Qt.MouseButton.LeftButton, pos=QPoint(50, 5))
    QTest.mouseMove(ui.hud, QPoint(10, 25))
    QTest.mouseRelease(ui.hud, Qt.MouseButton.LeftButton)
    assert ui.hud.pos() - before == QPoint(-40, 20)


def test_hud_shows_stop_key_and_moves_for_desktop_actions(qapp, api):
    desktop = api.runtime.agent.channels["computer_use"]
    with open_ui(api.runtime) as ui:
        ui.client.task_changed.emit(
            Task(channel="computer_use", instruction="Type", status="running", activity="In 5 s")
        )
        ui.wait_until(lambda: ui.hud.hint.text() == "Shift+Escape stops" and ui.hud.isVisible())
        assert [card.detail.toPlainText() for card in ui.hud.rows.values()] == ["In 5 s"]
        covered = ui.hud.geometry()
        desktop.request_hud_move()
        ui.wait_until(lambda: not ui.hud.geometry().intersects(covered))


def test_hud_shows_stop_key_while_swarm_uses_desktop(qapp, api):
    run = AgentRun(profile="desktop", query="Type", tier="local", model="m")
    task = Task(channel="swarm", instruction="Type", status="running")
    with open_ui(api.runtime) as ui:
        ui.client.task_changed.emit(task)
        assert ui.wait_until(ui.hud.isVisible) and not ui.hud.hint.text()
        ui.client.task_changed.emit(task.copy_with(agents=(run,)))
        ui.wait_until(lambda: ui.hud.hint.text() == "Shift+Escape stops")


def test_card_fits_a_change_question_and_follows_a_redacted_instruction(qapp, api):
    request = UserRequest(kind="approval", text="Save?", scopes=("once", "task", "always"), risk="change")
    task = Task(channel="browser_use", instruction="Sign in with hunter22", status="waiting", request=request)
    with open_ui(api.runtime) as ui:
        ui.client.task_changed.emit(task)
        card = ui.wait_until(lambda: ui.hud.isVisible() and ui.hud.findChild(TaskCard))
        ui.client.task_changed.emit(task.copy_with(instruction="Sign in with ••••••"))
        ui.wait_until(lambda: card.instruction.toPlainText() == "Sign in with ••••••")
        ui.wait_until(lambda: card.mapTo(ui.hud, card.rect().topRight()).x() < ui.hud.width())
