"""The HUD: a small window that stays on top while tasks run, and never takes focus."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QPoint, QPropertyAnimation, Qt, QTimer
from PySide6.QtGui import QGuiApplication, QMouseEvent, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from app.protocol.limits import format_single_line, truncate_text
from app.protocol.task import FINAL_STATUSES, Task
from app.ui.formatting import CHANNEL_TEXTS, STATUS_LABELS, format_chord, isolate_bidi
from app.ui.runtime_client import RuntimeClient
from app.ui.tasks.task_card import TaskCard, select_by_priority
from app.ui.theme import SPACING
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.scroll_column import ScrollColumn
from app.ui.widgets.windows import paint_border

WIDTH = 360
MARGIN = 16
MAX_CARDS = 3
MAX_LINES = 4
MAX_ENDED_TASKS = 2
HIDE_DELAY_MS = 4000
FADE_MS = 600
LAYOUT_DELAY_MS = 10


def _uses_desktop(task: Task) -> bool:
    agents = (run.profile for run in task.agents if run.status not in FINAL_STATUSES)
    return task.channel == "computer_use" or "desktop" in agents


class TaskLine(QWidget):
    """A one-line row for a task that is queued or exceeds MAX_CARDS."""

    def __init__(self, client: RuntimeClient, task: Task) -> None:
        super().__init__()
        self.text = PlainTextLabel(muted=True)
        self.text.setWordWrap(False)
        self.cancel = create_button(
            tr("Cancel"), lambda: client.run_command(self, client.runtime.agent.cancel_task(task.id))
        )
        self.cancel.setAccessibleName(tr("Cancel {task}").format(task=truncate_text(task.instruction, 80)))
        row = QHBoxLayout(self)
        row.setContentsMargins(12, 0, 12, 0)
        row.addWidget(self.text, 1)
        row.addWidget(self.cancel)
        self.show_task(task)

    def show_task(self, task: Task) -> None:
        metrics, head = self.fontMetrics(), f"{CHANNEL_TEXTS[task.channel]} · {STATUS_LABELS[task.status]}: "
        available_width = (
            WIDTH - 2 * (SPACING + 16) - self.cancel.sizeHint().width() - metrics.horizontalAdvance(head)
        )
        elided_text = metrics.elidedText(
            format_single_line(task.instruction[:200]), Qt.TextElideMode.ElideRight, available_width
        )
        self.text.setText(head + isolate_bidi(elided_text))
        self.cancel.setVisible(not task.ended)


class Hud(QWidget):
    def __init__(self, client: RuntimeClient, open_task: Callable[[str], None]) -> None:
        window_type = Qt.WindowType
        super().__init__(
            None,
            window_type.Tool
            | window_type.FramelessWindowHint
            | window_type.WindowStaysOnTopHint
            | window_type.WindowDoesNotAcceptFocus,
        )
        # An X11 window manager would reposition the HUD, and focus it when another of our windows closes.
        self.setWindowFlag(window_type.X11BypassWindowManagerHint, QGuiApplication.platformName() == "xcb")
        self.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)
        self.setAttribute(Qt.WidgetAttribute.WA_MacAlwaysShowToolWindow)
        self.setWindowTitle(tr("Deskhand tasks"))
        self._client = client
        self._open_task = open_task
        self._tasks: dict[str, Task] = {}
        self._ended: list[str] = []
        self._drag_offset: QPoint | None = None
        self._is_positioned = False
        self.rows: dict[str, TaskCard | TaskLine] = {}
        self.hint = PlainTextLabel(muted=True)
        self.stop_all = create_button(tr("Stop all"), client.stop_all)
        self._list = ScrollColumn(tr("Tasks under way"), "", max_height=1)
        self._list.setFixedWidth(WIDTH - 2 * SPACING)
        self.overflow_label = PlainTextLabel(muted=True)
        for line in (self.hint, self.overflow_label):
            line.setWordWrap(False)
        self._fade = QPropertyAnimation(self, b"windowOpacity", self)
        self._fade.setDuration(FADE_MS)
        self._fade.setEndValue(0.0)
        self._fade.finished.connect(self._on_fade_finished)
        self._hide_timer = QTimer(self, singleShot=True, interval=HIDE_DELAY_MS)
        self._hide_timer.timeout.connect(self._drop_ended)
        self._layout_timer = QTimer(self, singleShot=True)
        self._layout_timer.timeout.connect(self._update_layout)

        title = PlainTextLabel("Deskhand", bold=True)
        title.setWordWrap(False)
        title.setMinimumWidth(title.sizeHint().width())
        heading = QHBoxLayout()
        heading.addWidget(title)
        heading.addWidget(self.hint, 1)
        heading.addWidget(self.stop_all)
        column = QVBoxLayout(self)
        column.setContentsMargins(SPACING, SPACING, SPACING, SPACING)
        column.addLayout(heading)
        column.addWidget(self._list, 1)
        column.addWidget(self.overflow_label)
        column.setSizeConstraint(QVBoxLayout.SizeConstraint.SetFixedSize)
        client.hud_move_requested.connect(self._move_to_opposite_side)
        client.task_changed.connect(self._on_task_changed)

    def _on_task_changed(self, task: Task) -> None:
        if task.id not in self._tasks:
            self._fade.stop()
            self.setWindowOpacity(1)
        self._tasks[task.id] = task
        if task.ended:
            self._hide_timer.start()
            self._ended = [*(other for other in self._ended if other != task.id), task.id]
            # A batch ends tasks continuously, so the hide timer never fires; cap the ended tasks here.
            if len(self._ended) > MAX_ENDED_TASKS:
                self._tasks.pop(self._ended.pop(0), None)
        if row := self.rows.get(task.id):
            row.show_task(task)
        self._client.start_layout_timer(self._layout_timer, LAYOUT_DELAY_MS)

    def _update_layout(self) -> None:
        if self._client.has_pending_events:
            self._layout_timer.start(LAYOUT_DELAY_MS)
            return
        tasks = list(self._tasks.values())
        urgent = select_by_priority(tasks, MAX_CARDS + MAX_LINES)
        card_task_ids = {task.id for task in urgent[:MAX_CARDS] if task.status != "queued"}
        # Rows keep their order, so that a button does not move from under the pointer.
        shown = sorted(urgent, key=lambda task: (task.id not in card_task_ids, task.created_at))
        uses_card = {task.id: task.id in card_task_ids for task in shown}
        for task_id, row in list(self.rows.items()):
            if uses_card.get(task_id) != isinstance(row, TaskCard):
                self._list.remove_item(self.rows.pop(task_id))
        # One new row per event loop iteration.
        if new := next((task for task in urgent if task.id not in self.rows), None):
            card = partial(TaskCard, open_task=self._open_task, compact=True)
            self.rows[new.id] = (card if uses_card[new.id] else TaskLine)(self._client, new)
            self._list.insert_item(
                [row_id for row_id in uses_card if row_id in self.rows].index(new.id), self.rows[new.id]
            )
            self._client.start_layout_timer(self._layout_timer, LAYOUT_DELAY_MS)
        overflow_count = len(tasks) - len(shown)
        self.overflow_label.show_text(tr("and %n more", "", overflow_count) if overflow_count else "")
        on_desktop = any(_uses_desktop(task) for task in tasks if not task.ended)
        key = self._client.runtime.preferences.get_stop_key() if on_desktop else None
        self.hint.setText(tr("{key} stops").format(key=format_chord(key)) if key else "")
        self.stop_all.setEnabled(not all(task.ended for task in tasks))
        self._list.max_height = self.screen().availableGeometry().height() * 2 // 3
        if tasks and not self.isVisible():
            self._show_window()

    def _show_window(self) -> None:
        # The monitor that the HUD was dragged to may have been disconnected.
        if not (self._is_positioned and QGuiApplication.screenAt(self.geometry().center())):
            available_rect = QGuiApplication.primaryScreen().availableGeometry()
            self.move(available_rect.right() - WIDTH - MARGIN, available_rect.top() + 3 * MARGIN)
            self._is_positioned = True
        self._list.fit_to_content()
        self.show()

    def _drop_ended(self) -> None:
        if active := {task.id: task for task in self._tasks.values() if not task.ended}:
            self._tasks = active
            self._update_layout()
        else:
            self._fade.start()

    def _on_fade_finished(self) -> None:
        self.hide()
        self._tasks.clear()
        self._update_layout()

    def _move_to_opposite_side(self) -> None:
        """Move to the other side of the screen, because the agent needs the area under the HUD."""
        available_rect = self.screen().availableGeometry()
        on_the_right = self.geometry().center().x() > available_rect.center().x()
        self.move(
            available_rect.left() + MARGIN if on_the_right else available_rect.right() - WIDTH - MARGIN,
            self.y(),
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        available_rect = self.screen().availableGeometry()
        if self.isVisible() and self.geometry().bottom() > available_rect.bottom():
            self.move(self.x(), available_rect.bottom() - self.height())

    def paintEvent(self, event: QPaintEvent) -> None:
        paint_border(self)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._drag_offset = event.globalPosition().toPoint() - self.pos()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._drag_offset is not None:
            self.move(event.globalPosition().toPoint() - self._drag_offset)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._drag_offset = None
