"""The page for one routine in the Routines window."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QTabWidget, QVBoxLayout, QWidget

from app.protocol.limits import truncate_text
from app.protocol.task import Task
from app.routines.repository import StoredRoutine
from app.routines.schema import StepWarning
from app.system.file_reading import translate_os_errors
from app.ui.formatting import CHANNEL_TEXTS
from app.ui.routines.editor import RepairReviewDialog, RoutineEditorDialog
from app.ui.routines.rows_tab import RowsTab
from app.ui.routines.run_tab import RunTab
from app.ui.routines.schedules_tab import SchedulesTab
from app.ui.runtime_client import RuntimeClient
from app.ui.tasks.task_card import TaskCard
from app.ui.theme import ACCENT, SPACING
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.file_dialogs import choose_new_path
from app.ui.widgets.form import SubmitDialog, create_row_layout
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.panel import Panel
from app.ui.widgets.status_message import StatusMessage

MAX_LISTED_WARNINGS = 5


class RoutinePage(QWidget):
    def __init__(
        self, client: RuntimeClient, stored_routine: StoredRoutine, select_routine: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._client = client
        self._routines = client.runtime.routines
        self._automation = client.runtime.automation
        self._select_routine = select_routine
        self._name = stored_routine.name
        self.stored_routine = stored_routine
        self.card: TaskCard | None = None
        self.description_label = PlainTextLabel(muted=True)
        self.parse_error_message = StatusMessage()
        self.warnings_message = StatusMessage()
        self.error_message = StatusMessage()
        self.edit_button = create_button(tr("Edit…"), self._open_editor)
        self.rename_button = create_button(tr("Rename…"), self._open_rename_dialog)
        self.export_button = create_button(tr("Export…"), self._choose_file)
        self.delete_button = create_button(tr("Delete…"), self._confirm_deletion)
        self.review_button = create_button(
            tr("Review…"), lambda: RepairReviewDialog(client, self, self.stored_routine)
        )
        self.repair_panel = Panel(ACCENT)
        repair_row = create_row_layout(
            PlainTextLabel(tr("A step no longer fitted, and a model found another way.")), self.review_button
        )
        repair_row.setStretch(0, 1)
        self.repair_panel.column.addLayout(repair_row)
        self.run_tab, self.rows_tab = RunTab(client, stored_routine), RowsTab(client, stored_routine)
        self.schedules_tab = SchedulesTab(client, stored_routine)
        self.tabs = QTabWidget()
        self.tabs.setAccessibleName(tr("Ways to run it"))
        self.tabs.addTab(self.run_tab, tr("Run"))
        self.tabs.addTab(self.rows_tab, tr("Many rows"))
        self.tabs.addTab(self.schedules_tab, tr("Schedules"))

        heading = create_row_layout(
            PlainTextLabel(stored_routine.name, bold=True),
            self.edit_button,
            self.rename_button,
            self.export_button,
            self.delete_button,
        )
        heading.setStretch(0, 1)
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.setSpacing(SPACING)
        self._column.addLayout(heading)
        for widget in (
            self.description_label,
            self.parse_error_message,
            self.warnings_message,
            self.error_message,
            self.repair_panel,
        ):
            self._column.addWidget(widget)
        self._column.addWidget(self.tabs, 100)
        self._column.addStretch(1)  # fills the page when an invalid routine has no tabs
        self.tabs.currentChanged.connect(self._update_card_visibility)
        client.task_changed.connect(self._show_task)
        for task in client.active_tasks.values():
            self._show_task(task)

    def show_routine(self, stored_routine: StoredRoutine) -> None:
        self.stored_routine, routine = stored_routine, stored_routine.routine
        self.parse_error_message.show_warning(stored_routine.error_message)
        self.warnings_message.show_warning(_format_warnings(routine.warnings if routine else []))
        self.repair_panel.setVisible(bool(stored_routine.repaired))
        self.tabs.setVisible(bool(routine))
        about = [CHANNEL_TEXTS[routine.channel], truncate_text(routine.request, 300)] if routine else []
        self.description_label.show_text(" · ".join(filter(None, about)))
        if routine:
            for tab in (self.run_tab, self.rows_tab, self.schedules_tab):
                tab.show_routine(stored_routine)

    def focus_input(self) -> None:
        """Select the Run tab and focus its first input."""
        self.tabs.setCurrentWidget(self.run_tab)
        self.run_tab.focus_input()

    def export_to(self, path: Path) -> None:
        async def write_file() -> None:
            text = await self._routines.export_routine(self._name)
            with translate_os_errors(f"write {path}"):
                await asyncio.to_thread(path.write_text, text, encoding="utf-8")

        self._client.run_command(self.error_message, write_file())

    def _show_task(self, task: Task) -> None:
        """Show the routine's newest run.

        A quiet task, such as a batch row, is shown only during a request.
        """
        if task.routine != self._name:
            return
        should_show, card = bool(task.request or not task.quiet), self.card
        if card and card.task.id == task.id and should_show:
            card.show_task(task)
            return
        if card and (card.task.id == task.id or (should_show and not task.ended and not card.task.request)):
            card.hide()
            card.deleteLater()
            self.card = None
        if should_show and not task.ended and not self.card:
            self.card = TaskCard(self._client, task, self._client.navigation.task_requested.emit)
            self._column.addWidget(self.card)

    def _update_card_visibility(self) -> None:
        if self.card:
            self.card.setVisible(not self.card.task.ended or self.tabs.currentWidget() is self.run_tab)

    def _open_editor(self) -> None:
        def show_editor(text: str) -> None:
            RoutineEditorDialog(self._client, self, self._name, text)

        self._client.run_command(
            self.error_message,
            self._routines.export_routine(self._name),
            show_editor,
            disable=self.edit_button,
        )

    def _open_rename_dialog(self) -> None:
        description = tr(
            "Its approvals and schedules go with it. Scripts that use the old name must be changed."
        )
        form = SubmitDialog(self._client, self.window(), tr("Rename the routine"), description, tr("Rename"))
        name_field = form.add_line_edit(tr("Name"), self._name)
        # The command removes this page, so the callbacks use none of its attributes.
        old_name, select_routine, automation = self._name, self._select_routine, self._automation
        form.open_with_command(
            lambda: automation.rename_routine(old_name, name_field.text()),
            lambda stored_routine: select_routine(stored_routine.name),
        )

    def _confirm_deletion(self) -> None:
        description = tr("Delete “{name}”, with its approvals and schedules? This cannot be undone.")
        name, automation = self._name, self._automation
        form = SubmitDialog(
            self._client, self.window(), tr("Delete the routine"), description.format(name=name), tr("Delete")
        )
        form.cancel_button.setDefault(True)
        form.cancel_button.setFocus()
        form.open_with_command(lambda: automation.delete_routine(name))

    def _choose_file(self) -> None:
        choose_new_path(
            self, tr("Export the routine"), self.export_to, f"{self._name}.toml", tr("Routines (*.toml)")
        )


def _format_warnings(warnings: list[StepWarning]) -> str:
    lines = [
        tr("Step {number}: {message}").format(
            number=warning.step, message=truncate_text(warning.message, 300)
        )
        for warning in warnings[:MAX_LISTED_WARNINGS]
    ]
    if omitted_count := len(warnings) - len(lines):
        lines.append(tr("%n more, which Edit shows", "", omitted_count))
    return "\n".join(lines)
