"""The card that summarizes and controls one task."""

import heapq
from collections.abc import Callable, Iterable
from functools import partial

import shiboken6
from PySide6.QtCore import QTimer
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QHBoxLayout, QLineEdit, QProgressBar

from app.protocol.automation import is_confirmation
from app.protocol.channels import CORRECTABLE_CHANNELS
from app.protocol.commands import Answer
from app.protocol.errors import DeskhandError
from app.protocol.limits import truncate_text
from app.protocol.task import Task
from app.ui.formatting import CHANNEL_TEXTS, STATUS_LABELS, format_elapsed_time, isolate_bidi
from app.ui.runtime_client import RuntimeClient
from app.ui.tasks.request_box import RequestBox
from app.ui.tasks.routine_button import RoutineButton
from app.ui.tasks.stop_screenshot import StopScreenshot
from app.ui.theme import ACCENT, mute_color
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.panel import Panel
from app.ui.widgets.rich_text import RichText
from app.ui.widgets.selectable import SelectableText

BRIEF_CHARS = 240
COMPACT_CHARS = 100
FULL_CHARS = 3000
DARK_FIELD_COLOR = QColor(
    128, 128, 128, 28
)  # in a dark theme, a field otherwise has the card's color and no border
_STATUS_PRIORITY = {"waiting": 0, "paused": 1, "running": 2, "queued": 4}
_ENDED_PRIORITY = 3


def select_by_priority(tasks: Iterable[Task], count: int) -> list[Task]:
    return heapq.nsmallest(count, tasks, key=lambda task: _STATUS_PRIORITY.get(task.status, _ENDED_PRIORITY))


class TaskCard(Panel):
    def __init__(
        self,
        client: RuntimeClient,
        task: Task,
        open_task: Callable[[str], None] | None,
        *,
        compact: bool = False,
    ) -> None:
        """If `open_task` is None, the card is the header of the task window and displays longer text.

        A `compact` card is for the HUD, which cannot receive keyboard input.
        """
        super().__init__()
        self._client = client
        self._max_chars = COMPACT_CHARS if compact else BRIEF_CHARS if open_task else FULL_CHARS
        self._open_task_window = partial(open_task, task.id) if compact and open_task else None
        self._is_compact, self._is_brief = compact, open_task is not None
        self.task = task
        self.request_box: RequestBox | None = None
        self.status = PlainTextLabel(bold=True)
        self.elapsed_label = PlainTextLabel(muted=True)
        self.elapsed_label.setWordWrap(False)
        self.detail = RichText(tr("Current step or result"))
        self.outputs_label = PlainTextLabel()
        self.screenshot: StopScreenshot | None = None
        self.progress = QProgressBar()
        self.progress.setAccessibleName(tr("Progress"))
        self.progress.setTextVisible(False)
        self.progress.setFixedHeight(6)
        self.progress.setAutoFillBackground(True)  # otherwise each animation frame repaints the card
        self.pause_button = create_button(tr("Pause"), self._pause_or_resume)
        self.cancel_button = create_button(
            tr("Cancel"), lambda: client.run_command(self, client.runtime.agent.cancel_task(task.id))
        )
        self.correction = QLineEdit(placeholderText=tr("Correct it, such as “the other account”"))
        self.correction.setAccessibleName(tr("Correction"))
        self.correction.setTextMargins(4, 3, 4, 3)
        if self.palette().base().color().lightnessF() < 0.5:
            (palette := QPalette()).setColor(QPalette.ColorRole.Base, DARK_FIELD_COLOR)
            self.correction.setPalette(palette)
        self.correction.returnPressed.connect(lambda: client.run_command(self, self._send_correction()))
        self.run_again_button = create_button(tr("Run again"), partial(client.run_again, task.id))
        self.routine = RoutineButton(client)
        self._timer = QTimer(self, interval=1000)
        self._timer.timeout.connect(self._update_elapsed_time)

        heading, buttons = QHBoxLayout(), QHBoxLayout()
        heading.addWidget(self.status, 1)
        heading.addWidget(self.elapsed_label)
        if open_task:
            self.details_button = create_button(tr("Details"), partial(open_task, task.id))
            buttons.addWidget(self.details_button)
            buttons.addStretch(1)
        buttons.addWidget(self.pause_button)
        buttons.addWidget(self.cancel_button)
        buttons.addWidget(self.routine)
        buttons.addWidget(self.run_again_button)
        self.column.addLayout(heading)
        self.instruction = SelectableText("", tr("Instruction"))
        self.column.addWidget(self.instruction)
        self.column.addWidget(self.progress)
        self._detail_row = QHBoxLayout()
        self._detail_row.addWidget(self.detail, 1)
        self.column.addLayout(self._detail_row)
        self.column.addWidget(self.outputs_label)
        self.column.addWidget(self.correction)
        # In the task window, above a long result.
        (self.column if open_task else heading).addLayout(buttons)
        if self._is_brief:
            mute_color(self.detail, QPalette.ColorRole.Text)
        self._show_status(task)
        self.show_task(task)

    def show_task(self, task: Task) -> None:
        before, self.task = self.task, task
        if (task.status, task.request, task.handed_to) != (before.status, before.request, before.handed_to):
            self._show_status(task)
        # The instruction changes when a password in it is redacted.
        self.instruction.show_text(truncate_text(task.instruction, self._max_chars))
        self._show_detail(task)
        outputs = "\n".join(f"{name}: {value}" for name, value in task.outputs.items())
        self.outputs_label.show_text(truncate_text(outputs, self._max_chars))
        self.progress.setRange(0, 0 if task.progress is None and task.status == "running" else 100)
        self.progress.setValue(round((task.progress or 0) * 100))
        self._update_elapsed_time()

    def _show_status(self, task: Task) -> None:
        self.tint = ACCENT if task.status == "running" else None
        self.status.setText(f"{CHANNEL_TEXTS[task.channel]} · {STATUS_LABELS[task.status]}")
        self.setAccessibleName(f"{self.status.text()}: {truncate_text(task.instruction, 80)}")
        (palette := QPalette()).setColor(QPalette.ColorRole.Window, self.get_background_color())
        self.progress.setPalette(palette)
        self.progress.setVisible(task.status == "running")
        self.pause_button.setText(tr("Resume") if task.status == "paused" else tr("Pause"))
        self.pause_button.setVisible(
            not (task.ended or task.request or task.handed_to or is_confirmation(task))
        )
        self.cancel_button.setVisible(not task.ended)
        self.run_again_button.setVisible(task.ended and not (self._is_compact or is_confirmation(task)))
        if not self._is_compact:
            self.routine.show_task(task)
        is_correctable = task.channel in CORRECTABLE_CHANNELS and not (
            task.routine or task.ended or is_confirmation(task)
        )
        # RequestBox has its own input for a question.
        has_question = task.request is not None and task.request.kind == "question"
        self.correction.setVisible(is_correctable and not has_question and not self._is_compact)
        self._show_request(task)
        # The task window displays a larger screenshot itself.
        if (
            task.routine
            and task.status == "failed"
            and self._is_brief
            and not (self._is_compact or self.screenshot)
        ):
            self.screenshot = StopScreenshot(self._client)
            self._detail_row.addWidget(self.screenshot)
            self.screenshot.show_task(task.id)
        if task.ended:
            self._timer.stop()
        elif not self._timer.isActive():
            self._timer.start()
        self.update()

    def _show_detail(self, task: Task) -> None:
        if task.status != "completed" or not task.result:
            self.detail.show_text(truncate_text(self._format_detail(task), self._max_chars))
            return
        first_paragraph, separator, _ = (
            task.result.partition("\n\n") if self._is_brief else (task.result, "", "")
        )
        self.detail.show_markdown(truncate_text(first_paragraph, self._max_chars) + " …" * bool(separator))
        self.detail.show()

    def _format_detail(self, task: Task) -> str:
        if task.ended or task.request:
            return task.result or task.error or ""
        # An action lasts milliseconds, so keep displaying the last step while the model generates the next.
        if task.activity == "Thinking":
            thinking = tr("Thinking…") if task.status == "running" else ""
            return " · ".join(
                filter(None, [isolate_bidi(self._client.last_steps.get(task.id, "")), thinking])
            )
        return task.activity

    def _update_elapsed_time(self) -> None:
        count = self.task.step_count
        steps = tr("%n step(s)", "", count) if count else ""
        self.elapsed_label.setText(" · ".join(filter(None, [steps, format_elapsed_time(self.task)])))

    def _show_request(self, task: Task) -> None:
        if self.request_box and self.request_box.request != task.request:
            self.request_box.hide()
            self.request_box.deleteLater()
            self.request_box = None
        if task.request and not self.request_box:
            self.request_box = RequestBox(task.request, self._send_answer, self._open_task_window)
            self.column.insertWidget(self.column.indexOf(self.correction), self.request_box)

    def _send_answer(self, answer: Answer) -> None:
        self._client.run_command(self, self._client.runtime.agent.answer_request(self.task.id, answer))

    async def _send_correction(self) -> None:
        if not (text := self.correction.text()).strip():
            return
        self.correction.clear()
        try:
            await self._client.runtime.agent.correct_task(self.task.id, text)
        except DeskhandError:
            if shiboken6.isValid(self):
                self.correction.setText(text)
            raise

    def _pause_or_resume(self) -> None:
        agent = self._client.runtime.agent
        self._client.run_command(
            self,
            agent.resume_task(self.task.id)
            if self.task.status == "paused"
            else agent.pause_task(self.task.id),
        )
