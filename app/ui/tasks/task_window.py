"""The window that displays a task's steps, screenshots, agents, files and cost."""

import asyncio
from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QDialog, QHBoxLayout, QPlainTextEdit, QSplitter, QVBoxLayout, QWidget

from app.protocol.limits import format_single_line
from app.protocol.task import Task
from app.ui.formatting import format_cost, format_duration, format_timestamp
from app.ui.runtime_client import RuntimeClient
from app.ui.tasks.agent_tree import AgentTree
from app.ui.tasks.backups import BackupList
from app.ui.tasks.item_list import ItemList
from app.ui.tasks.rating_buttons import RatingButtons
from app.ui.tasks.task_card import FULL_CHARS, TaskCard
from app.ui.tasks.task_files import TaskFiles
from app.ui.tasks.timeline import Timeline
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.images import ImageView, decode_image
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.panel import Banner
from app.ui.widgets.scroll_column import ScrollColumn
from app.ui.widgets.windows import confirm_action, resize_within_screen

MAX_SCREENSHOT_SIZE = 1280
THUMBNAIL_POLL_SECONDS = 0.7
MAX_CARD_HEIGHT = 260


def confirm_task_deletion(parent: QWidget, count: int, delete: Callable[[], object]) -> None:
    detail = tr("Steps and pictures are deleted for good. Saved files, and messages in the chat, stay.")
    confirm_action(parent, tr("Delete %n task(s) from the history?", "", count), detail, tr("Delete"), delete)


class TaskWindow(QDialog):
    def __init__(self, client: RuntimeClient, task: Task) -> None:
        super().__init__()
        self.setWindowTitle(tr("Task: {text}").format(text=format_single_line(task.instruction[:200], 60)))
        resize_within_screen(self, 920, 680)
        self._client = client
        self._id = task.id
        self._history = client.runtime.history
        self._is_open = True
        self._output = ""
        self.banner = Banner()
        self.card = TaskCard(client, task, None)
        self.timeline = Timeline()
        self.timeline.itemSelectionChanged.connect(self._show_step)
        self.screenshot_view = ImageView(tr("What the task saw"))
        self.caption = PlainTextLabel(muted=True)
        self.output = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.output.setAccessibleName(tr("What the step gave"))
        self.output.setPlaceholderText(tr("Select a step to see what it gave."))
        self.totals = PlainTextLabel(muted=True)
        self.agents = AgentTree()
        self.items = ItemList()
        self.files = TaskFiles(client)
        self.backups = BackupList(client)
        self.rating_buttons = RatingButtons(client, task.id)
        self.delete_button = create_button(tr("Delete…"), self._confirm_deletion)
        self._top = ScrollColumn(tr("Task"), "", max_height=MAX_CARD_HEIGHT)
        self._top.insert_item(0, self.card)
        self._build_layout()
        client.task_changed.connect(self._show_task)
        client.task_deleted.connect(self._on_task_deleted)
        self.finished.connect(self._on_closed)
        self._show_task(task)
        client.run_command(self, self._monitor_task())

    def _build_layout(self) -> None:
        left = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        left.addWidget(self.agents)
        left.addWidget(self.timeline)
        left.addWidget(self.items)
        left.setSizes([120, 280, 200])
        right = QWidget()
        column = QVBoxLayout(right)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.caption)
        column.addWidget(self.screenshot_view, 5)
        column.addWidget(self.output, 2)
        self.caption.hide()
        self.screenshot_view.hide()
        split = QSplitter(childrenCollapsible=False, handleWidth=12)
        split.addWidget(left)
        split.addWidget(right)
        split.setSizes([500, 400])
        bottom = QHBoxLayout()
        bottom.addWidget(self.totals, 1)
        bottom.addWidget(self.rating_buttons)
        bottom.addWidget(self.delete_button)
        column = QVBoxLayout(self)
        column.addWidget(self.banner)
        column.addWidget(self._top)
        column.addWidget(split, 1)
        column.addWidget(self.files)
        column.addWidget(self.backups)
        column.addLayout(bottom)
        self.timeline.setFocus()

    def _on_closed(self) -> None:
        self._is_open = False
        self._client.task_changed.disconnect(self._show_task)
        self.deleteLater()

    def _confirm_deletion(self) -> None:
        confirm_task_deletion(
            self, 1, lambda: self._client.run_command(self, self._client.runtime.agent.delete_task(self._id))
        )

    def _on_task_deleted(self, task_id: str) -> None:
        if task_id == self._id:
            self.close()

    async def _monitor_task(self) -> None:
        agent = self._client.runtime.agent
        # Steps may have been added while this window was being created.
        latest = await agent.get_task(self._id)
        if self._is_open:
            self.timeline.show_task(latest)
            # An event may be newer than `latest`.
            self._show_task(
                self.card.task if self.card.task.ended else self._client.active_tasks.get(self._id, latest)
            )
            await self._load_screenshot(None)
        while self._is_open and not self.card.task.ended:
            if not self.timeline.selected_step and (jpeg := await agent.get_thumbnail(self._id)):
                self._show_screenshot(
                    None, tr("What the task sees now"), await decode_image(jpeg, MAX_SCREENSHOT_SIZE)
                )
            await asyncio.sleep(THUMBNAIL_POLL_SECONDS)
        if self._is_open:
            await self._load_screenshot(None)

    def _show_task(self, task: Task) -> None:
        if task.id != self._id:
            return
        for widget in (self.card, self.agents, self.timeline, self.items, self.files, self.backups):
            widget.show_task(task)
        self._show_output()
        self.rating_buttons.setVisible(task.ended)
        self.delete_button.setVisible(task.ended)
        totals = [
            format_timestamp(task.created_at),
            tr("Model {time}").format(time=format_duration(task.usage.model_ms)),
            tr("Actions {time}").format(time=format_duration(self.timeline.action_ms)),
            tr("%n token(s)", "", task.usage.total_tokens),
            tr("Cost: {money}").format(money=format_cost(task.usage)),
        ]
        self.totals.setText(" · ".join(totals))

    def _show_step(self) -> None:
        step = self.timeline.selected_step
        self._show_output()
        self._client.run_command(self, self._load_screenshot(step.number if step else None))

    def _show_output(self) -> None:
        """Display the selected step's output or, with no selection, the text that the card truncated."""
        step, task = self.timeline.selected_step, self.card.task
        truncated_texts = [
            text for text in (task.instruction, task.result or task.error or "") if len(text) > FULL_CHARS
        ]
        if (text := "\n\n".join([step.summary, step.output] if step else truncated_texts)) != self._output:
            self._output = text
            self.output.setPlainText(text)

    async def _load_screenshot(self, number: int | None) -> None:
        """Load the screenshot for step `number`, or the last screenshot if `number` is None.

        Consecutive fast steps share the screenshot taken after the last of them.
        """
        screenshot_steps = await self._history.list_screenshot_steps(self._id)
        later = [step for step in screenshot_steps if number and step >= number]
        if not number and self.card.task.routine and self.card.task.status == "failed":
            later = list(filter(None, [await self._history.find_final_screenshot_step(self._id)]))
        if screenshot_step := next(iter(later or screenshot_steps[-1:]), None):
            jpeg = await self._history.get_screenshot(self._id, screenshot_step)
            caption = tr("The screen after step {number}").format(number=screenshot_step)
            self._show_screenshot(number, caption, await decode_image(jpeg or b"", MAX_SCREENSHOT_SIZE))

    def _show_screenshot(self, number: int | None, caption: str, image: QImage) -> None:
        if self._is_open and number == (
            selected_step.number if (selected_step := self.timeline.selected_step) else None
        ):
            self.caption.show_text(caption)
            self.screenshot_view.show_image(image)
            self.screenshot_view.show()
