"""The list of cards for active and recently ended tasks, newest first."""

from collections.abc import Callable

from PySide6.QtCore import QTimer, Signal

from app.protocol.task import Task
from app.ui.runtime_client import RuntimeClient
from app.ui.tasks.task_card import TaskCard, select_by_priority
from app.ui.translation import tr
from app.ui.widgets.scroll_column import ScrollColumn

MAX_ACTIVE_CARDS = 10
MAX_ENDED_CARDS = 10


class TaskList(ScrollColumn):
    overflow_changed = Signal(int)  # number of active tasks without a card

    def __init__(self, client: RuntimeClient, open_task: Callable[[str], None]) -> None:
        super().__init__(tr("Tasks"), tr("No tasks yet.\nWhat you ask for appears here, step by step."))
        self._client = client
        self._open_task = open_task
        self._ended: dict[str, Task] = {}
        self.cards: dict[str, TaskCard] = {}
        self._layout_timer = QTimer(self, singleShot=True)
        self._layout_timer.timeout.connect(self._update_layout)
        client.task_changed.connect(self._show_task)
        client.task_loaded.connect(self._show_task)
        client.task_deleted.connect(self._on_task_deleted)

    def _show_task(self, task: Task) -> None:
        if task.ended:
            self._ended[task.id] = task
            if len(self._ended) > MAX_ENDED_CARDS:
                del self._ended[min(self._ended.values(), key=lambda other: other.ended_at or 0).id]
        if card := self.cards.get(task.id):
            card.show_task(task)
        if task.ended or not card:
            self._client.start_layout_timer(self._layout_timer, 1)

    def _on_task_deleted(self, task_id: str) -> None:
        self._ended.pop(task_id, None)
        self._update_layout()

    def _update_layout(self) -> None:
        """Create one card per event loop iteration, so that 1,000 new tasks do not block the Qt thread."""
        if self._client.has_pending_events:
            self._layout_timer.start(1)
            return
        active = select_by_priority(self._client.active_tasks.values(), MAX_ACTIVE_CARDS)
        visible_tasks = {task.id: task for task in active} | self._ended
        self.overflow_changed.emit(len(self._client.active_tasks) - len(active))
        for task_id in self.cards.keys() - visible_tasks.keys():
            self.remove_item(self.cards.pop(task_id))
        if task := next((task for task in visible_tasks.values() if task.id not in self.cards), None):
            newer = sum(other.task.created_at > task.created_at for other in self.cards.values())
            self.cards[task.id] = TaskCard(self._client, task, self._open_task)
            self.insert_item(newer, self.cards[task.id])
            self._client.start_layout_timer(self._layout_timer, 1)
