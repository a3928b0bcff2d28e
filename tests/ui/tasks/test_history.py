import asyncio
import io
import logging
import time

from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QDesktopServices, QGuiApplication
from PySide6.QtWidgets import QPushButton

from app.protocol.task import Step, Task, Usage
from app.store.tasks import TaskRepository
from app.store.usage import UsageRepository
from app.ui.tasks.history_window import PAGE_SIZE
from tests.support.app import ScriptedTaskDriver, wait_until
from tests.support.model import HANG, call
from tests.support.window import open_ui


def store_task(agent, instruction, **fields):
    history = TaskRepository(agent.runtime.dependencies.database)
    fields = {"status": "completed", "ended_at": time.time(), **fields}
    history.save_task(task := Task(channel="browser_use", instruction=instruction, **fields))
    history.mark_delivered(task.id)
    return history, task.id


def open_task_window(ui, task_id):
    ui.perform_action(lambda: ui.window_manager.open_task(task_id))
    return ui.wait_until(lambda: ui.window_manager.task_windows.get(task_id))


def test_history_paginates_searches_updates_repeats_and_deletes(ui, agent, model):
    def list_instructions():
        return [entry.instruction for entry in window.search_model.rows]

    store_task(agent, "订票 <b>Café</b>", status="failed")
    for number in range(2 * PAGE_SIZE):
        store_task(agent, f"Job {number}")
    ui.perform_action(ui.get_menu_actions()["History"].trigger)
    window = ui.window_manager.windows["history"]
    assert len(ui.wait_until(list_instructions)) == PAGE_SIZE
    ui.wait_until(lambda: window.table.scrollToBottom() or len(list_instructions()) == 2 * PAGE_SIZE + 1)
    assert len(set(list_instructions())) == 2 * PAGE_SIZE + 1

    window.query.setText("nothing like it")
    ui.wait_until(lambda: not list_instructions() and "No task matches" in window.hint.text())
    window.query.setText("cafe 订")
    ui.wait_until(lambda: list_instructions() == ["订票 <b>Café</b>"])
    model.step = lambda request: HANG
    window.table.selectRow(0)
    ui.click_button(window.run_again_button)
    ui.wait_until(lambda: [entry.status for entry in window.search_model.rows] == ["running", "failed"])

    window.table.selectAll()
    ui.click_button(window.delete_button)
    ui.click_message_box_button("Delete")
    ui.wait_until(lambda: "Cancel it first" in window.banner.text.text())
    ui.wait_until(lambda: [entry.status for entry in window.search_model.rows] == ["running"])
    agent.post("agent/stop")
    ui.wait_until(lambda: window.search_model.index(0, 2).data() == "Cancelled")
    window.query.clear()
    window.status.setCurrentText("Cancelled")
    ui.wait_until(lambda: len(list_instructions()) == 1)


def test_stale_history_row_is_refreshed(ui, agent):
    history, task_id = store_task(agent, "Job", status="running")
    ui.perform_action(ui.window_manager.open_history)
    entry = ui.window_manager.windows["history"].search_model
    ui.wait_until(lambda: entry.rows)
    history.save_task(ended := Task(id=task_id, channel="browser_use", instruction="Job", status="completed"))
    ui.client.task_changed.emit(ended.copy_with(id="as if it came before the row"))
    ui.wait_until(lambda: entry.rows[0].status == "completed")


def test_task_window_shows_screenshots_files_and_cost_and_deletes_task(ui, agent, tmp_path, monkeypatch):
    (report := tmp_path / "report.pdf").touch()
    files = (str(report), str(tmp_path / "setup.exe"), str(tmp_path / "gone.csv"))
    usage = Usage(requests=1, input_tokens=5, cost=0.25)
    history, task_id = store_task(
        agent, "Look", files=files, usage=usage, step_count=3, result="long " * 1000
    )
    for number, width in ((1, 0), (2, 20), (3, 30)):
        history.add_step(
            task_id, Step(number=number, tool="click", summary="Click", ok=True, output=f"Gave {number}")
        )
        if width:
            Image.new("RGB", (width, 10)).save(jpeg := io.BytesIO(), "JPEG")
            history.add_screenshot(task_id, number, jpeg.getvalue())
    window = open_task_window(ui, task_id)
    ui.wait_until(lambda: window.screenshot_view.image.width() == 30)
    assert window.totals.text().endswith("5 tokens · Cost: $0.2500")
    assert window.output.toPlainText() == "long " * 1000
    window.timeline.setCurrentItem(window.timeline.topLevelItem(0))
    ui.wait_until(
        lambda: (
            (window.screenshot_view.image.width(), window.caption.text()) == (20, "The screen after step 2")
        )
    )
    assert window.output.toPlainText().endswith("Gave 1")

    opened_paths = []
    monkeypatch.setattr(
        QDesktopServices, "openUrl", lambda url: opened_paths.append(url.toLocalFile()) or True
    )
    document, program, missing_file = (row.findChildren(QPushButton) for row in window.files.rows.items)
    assert [button.text() for button in program] == ["Show folder"]
    ui.wait_until(lambda: window.activateWindow() or window.isActiveWindow())
    for button in (document[0], program[0], missing_file[0]):
        ui.click_button(button)
    assert opened_paths == [str(report), str(tmp_path)]
    assert "gone.csv has been moved or deleted" in window.banner.text.text()

    ui.click_button(window.delete_button)
    ui.click_message_box_button("Delete")
    ui.wait_until(lambda: not ui.window_manager.task_windows)
    assert agent.get("agent/tasks")["tasks"] == []


def test_task_window_shows_request_received_while_opening(ui, agent, model, monkeypatch):
    async def get_stale_task(task_id):
        task = await read(task_id)
        if opening := ui.window_manager.task_windows.get(task_id):
            driver.send_calls(call("pay"))
            while not opening.card.task.request:
                await asyncio.sleep(0.002)
            replied.append(task)
        return task

    driver, read, replied = ScriptedTaskDriver(agent, model, "Shop"), agent.runtime.agent.get_task, []
    monkeypatch.setattr(agent.runtime.agent, "get_task", get_stale_task)
    window = open_task_window(ui, driver.id)
    ui.wait_until(lambda: replied)
    assert window.card.task.status == "waiting" and window.card.request_box


def test_card_submits_correction_and_restores_rejected_text(ui, agent, model):
    driver = ScriptedTaskDriver(agent, model, "Count")
    card = ui.wait_for_card(driver.id, "running")
    card.correction.setText("x" * 1001)
    ui.press_key(card.correction, Qt.Key.Key_Return)
    ui.wait_until(lambda: "limit is 1,000" in ui.window.banner.text.text() and card.correction.text())
    card.correction.setText("the other account")
    ui.press_key(card.correction, Qt.Key.Key_Return)
    ui.wait_until(lambda: card.task.step_count)
    assert driver.call_tool("add", amount=1).endswith("the other account")
    driver.finish_task()
    assert not ui.wait_for_card(driver.id, "completed").correction.isVisible()


def test_usage_is_charted_by_day_and_tier(ui, agent):
    database = agent.runtime.dependencies.database
    UsageRepository(database).add_usage(
        "frontier", "large", True, Usage(requests=1, input_tokens=700, cost=2)
    )
    database.queue_write("UPDATE usage SET day = date(day, '-10 days')")
    for tier, tokens in (("local", 30), ("local", 10), ("frontier", 5)):
        UsageRepository(database).add_usage(tier, "small", False, Usage(requests=1, input_tokens=tokens))
    ui.click_button(ui.window.sidebar.navigation_buttons["usage"])
    window = ui.window_manager.windows["usage"]
    days = list(ui.wait_until(lambda: window.chart.days).values())
    assert (len(days), days[-1], days[-11]) == (30, {"local": 40, "frontier": 5}, {"frontier": 700})
    assert window.total.text() == "745 tokens · Cost: $2.00"
    window.measure.setCurrentText("Cost")
    ui.wait_until(lambda: "Frontier tier $2.00" in window.chart.accessibleDescription())
    window.period.setCurrentIndex(0)
    ui.wait_until(lambda: window.total.text() == "45 tokens · Cost: free")
    window.chart.grab()  # paints with a maximum value of zero


def test_diagnostics_exclude_secrets_and_user_content(qapp, launch):
    config = (
        '[browser]\nexecutable = "/home/alice/chrome"\n[tiers.frontier]\nprovider = "openai"\nname = "big"\n'
    )
    agent = launch(config + 'url = "http://127.0.0.1:9/v1/hunter2"')
    agent.send_message("Please pay my dentist")
    try:
        raise ValueError("password=hunter2\nhunter2: more")
    except ValueError:
        logging.getLogger("app.sample").warning("A server said hunter2", exc_info=True)
    with open_ui(agent.runtime) as ui:
        ui.perform_action(
            next(a for a in ui.window.sidebar.more_menu.actions() if a.text() == "Copy diagnostics").trigger
        )
        ui.wait_until(ui.window.banner.isVisible)
    report = QGuiApplication.clipboard().text()
    for fact in (
        "deskhand 0.",
        "openai, big",
        "Browser: on",
        "WARNING app.sample",
        "test_history.py:",
        "ValueError",
    ):
        assert fact in report
    for private in (
        "hunter2",
        "alice",
        "dentist",
        agent.runtime.dependencies.runtime_info.token,
        str(agent.home.data_directory),
    ):
        assert private not in report


def test_expired_history_is_deleted(launch):
    store_task(agent := launch(), "Old", ended_at=time.time() - 3 * 86_400)
    store_task(agent, "New")
    launch.quit()
    agent = launch("[history]\ndays = 2")
    wait_until(lambda: [task["instruction"] for task in agent.get("agent/tasks")["tasks"]] == ["New"])
