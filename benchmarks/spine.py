"""Measures the latency from a turn's end to its task's start, and from Cancel to the repainted card.

    uv run python -m benchmarks.spine

It uses the real window, bridge, database and browser, and a scripted model. Without a display, set
QT_QPA_PLATFORM=offscreen or use xvfb-run.
"""

import statistics
import tempfile
import time
from pathlib import Path

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QApplication

from tests.support.app import launch_runtime
from tests.support.model import HANG, ScriptedModel, assess_by_keyword
from tests.support.window import open_ui

ROUND_COUNT = 50


class PaintRecorder(QObject):
    """Records when a card is first painted in its cancelled state."""

    paint_time = None

    def eventFilter(self, card, event):
        if event.type() == QEvent.Type.Paint and card.task.status == "cancelled":
            self.paint_time = self.paint_time or time.perf_counter()
        return False


def measure_round(ui, model, timestamps, number):
    timestamps.clear()
    model.hanging.clear()
    ui.window.chat.composer.editor.setPlainText(f"Please do job {number}")
    ui.perform_action(ui.window.chat.composer.send_button.click)
    ui.wait_until(model.hanging.is_set)
    card = ui.wait_for_card(timestamps["task"], "running")
    ui.wait_until(lambda: card.task.activity == "Thinking")
    card.installEventFilter(recorder := PaintRecorder())
    click_time = time.perf_counter()
    ui.perform_action(card.cancel_button.click)
    ui.wait_until(lambda: recorder.paint_time)
    ui.wait_until(lambda: ui.list_bubbles()[-1][0] == "result")
    model_time = timestamps["answered"] - model.list_requests("assessment")[-1].arrival_time
    return timestamps["running"] - timestamps["turn ended"] - model_time, recorder.paint_time - click_time


def main():
    application, timestamps = QApplication([]), {}

    def reply_to_assessment(request):
        reply = assess_by_keyword(request)
        timestamps["answered"] = time.perf_counter()
        return reply

    def record_event(event):
        if event.type == "chat_message" and event.message.role == "assistant":
            timestamps["turn ended"] = time.perf_counter()
        elif event.type == "task_update" and event.task.status == "running":
            timestamps.setdefault("running", time.perf_counter())
            timestamps["task"] = event.task.id

    with (
        ScriptedModel() as model,
        tempfile.TemporaryDirectory() as data_directory,
        launch_runtime(Path(data_directory), model) as api,
    ):
        model.assessment, model.step = reply_to_assessment, lambda request: HANG
        api.enable_browser()
        api.runtime.chat.add_subscriber(record_event)
        api.runtime.agent.add_subscriber(record_event)
        with open_ui(api.runtime) as ui:
            rounds = [measure_round(ui, model, timestamps, number) for number in range(ROUND_COUNT)]
    application.quit()
    print(f"| {ROUND_COUNT} rounds | Median | Slowest | Target | Median / target |\n|---|--:|--:|--:|--:|")
    targets = {
        "End of turn to task started": 20,
        "Cancel to final state on screen, during a model request": 50,
    }
    for (name, target), seconds in zip(targets.items(), zip(*rounds, strict=True), strict=True):
        median, slowest = statistics.median(seconds) * 1000, max(seconds) * 1000
        print(f"| {name} | {median:.1f} ms | {slowest:.1f} ms | {target} ms | {median / target:.2f} |")


if __name__ == "__main__":
    main()
