"""The tab that lists a routine's schedules, and the dialog that lists all schedules."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QVBoxLayout, QWidget

from app.protocol.automation import Schedule
from app.protocol.limits import truncate_text
from app.routines.repository import StoredRoutine
from app.ui.formatting import ROW_STATUS_LABELS, format_timestamp
from app.ui.routines.controller import RoutinesController
from app.ui.routines.schedule_dialog import ScheduleDialog, format_run_times
from app.ui.runtime_client import RuntimeClient
from app.ui.theme import SPACING, WARNING
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import create_row_layout
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.panel import Panel
from app.ui.widgets.scroll_column import ScrollColumn
from app.ui.widgets.status_message import StatusMessage
from app.ui.widgets.windows import resize_within_screen


class SchedulesTab(QWidget):
    def __init__(self, client: RuntimeClient, stored_routine: StoredRoutine | None) -> None:
        """With no `stored_routine`, it lists every schedule, and adds those of plain tasks."""
        super().__init__()
        self._client = client
        self._schedules = client.runtime.schedules
        self._stored_routine = stored_routine
        self.displayed_schedules: list[Schedule] = []
        self.list = ScrollColumn(tr("Schedules"), tr("No schedule yet. Add one, and it runs by itself."))
        self.error_message = StatusMessage()
        self.add_button = create_button(
            tr("Add a schedule…"), lambda: ScheduleDialog(client, self, self._stored_routine)
        )
        note = PlainTextLabel(
            tr("Schedules run while Deskhand does. A run that was missed happens once."), muted=True
        )
        bottom = create_row_layout(note, self.add_button)
        bottom.setStretch(0, 1)
        column = QVBoxLayout(self)
        column.setSpacing(SPACING)
        column.addWidget(self.list, 1)
        column.addWidget(self.error_message)
        column.addLayout(bottom)

    def show_routine(self, stored_routine: StoredRoutine) -> None:
        self._stored_routine = stored_routine
        self.reload_schedules()

    def reload_schedules(self) -> None:
        name = self._stored_routine.name if self._stored_routine else None
        self._client.run_command(
            self.error_message, self._schedules.list_schedules(name), self._show_schedules
        )

    def _show_schedules(self, schedules: list[Schedule]) -> None:
        if schedules != self.displayed_schedules:
            self.displayed_schedules = schedules
            for card in list(self.list.items):
                self.list.remove_item(card)
            for index, schedule in enumerate(schedules):
                self.list.insert_item(index, self._build_card(schedule))

    def _build_card(self, schedule: Schedule) -> Panel:
        card = Panel(WARNING if schedule.problem else None)
        remove = create_button(
            tr("Remove"),
            lambda: self._client.run_command(
                self.error_message, self._schedules.remove_schedule(schedule.id)
            ),
        )
        remove.setAccessibleName(tr("Remove {name}").format(name=schedule.words))
        heading = create_row_layout(PlainTextLabel(schedule.words, bold=True), remove)
        heading.setStretch(0, 1)
        card.column.addLayout(heading)
        if not self._stored_routine:
            card.column.addWidget(PlainTextLabel(truncate_text(schedule.routine or schedule.task or "", 300)))
        if values := ", ".join(
            f"{name}: {truncate_text(value, 60)}" for name, value in schedule.params.items()
        ):
            card.column.addWidget(PlainTextLabel(values))
        notes = [
            schedule.problem and tr("Due, but waiting: {why}").format(why=schedule.problem),
            not schedule.problem
            and schedule.next_at
            and tr("Next: {when}").format(when=format_run_times(schedule)),
            schedule.last_at and tr("Last: {when}").format(when=format_timestamp(schedule.last_at)),
            schedule.last_status and ROW_STATUS_LABELS[schedule.last_status],
            not schedule.heal and tr("No repairs"),
            schedule.only_changes and tr("Notifies only of changes"),
        ]
        card.column.addWidget(PlainTextLabel(" · ".join(str(note) for note in notes if note), muted=True))
        if last_task := schedule.last_task:
            open_task = partial(self._client.navigation.task_requested.emit, last_task)
            heading.insertWidget(1, create_button(tr("Last run"), open_task))
        if keepable_task := schedule.keepable_task:
            heading.insertWidget(
                1, create_button(tr("Keep as routine…"), partial(self._keep_task, keepable_task))
            )
        return card

    def _keep_task(self, task_id: str) -> None:
        self._client.run_command(
            self.error_message,
            self._client.runtime.agent.get_task(task_id),
            lambda task: self._client.navigation.keep_routine_requested.emit(task, self.window()),
        )


class SchedulesDialog(QDialog):
    """Lists every schedule, including those of plain tasks, which have no routine page."""

    def __init__(self, controller: RoutinesController, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("All schedules"))
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        resize_within_screen(self, 640, 480)
        self.tab = SchedulesTab(controller.client, None)
        QVBoxLayout(self).addWidget(self.tab)
        controller.changed.connect(self.tab.reload_schedules)
        self.tab.reload_schedules()
        self.open()
