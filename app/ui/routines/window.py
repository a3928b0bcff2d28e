"""The Routines window: the list of routines, and the page of the selected one."""

import asyncio
from pathlib import Path

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QHBoxLayout, QListWidget, QStackedWidget, QVBoxLayout, QWidget

from app.routines.repository import StoredRoutine
from app.system.file_reading import read_text, translate_os_errors
from app.ui.routines.controller import RoutinesController
from app.ui.routines.page import RoutinePage
from app.ui.routines.record_dialog import RecordDialog
from app.ui.routines.schedules_tab import SchedulesDialog
from app.ui.theme import SPACING
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.file_dialogs import choose_file
from app.ui.widgets.form import SubmitDialog, create_row_layout
from app.ui.widgets.labels import HintLabel
from app.ui.widgets.status_message import StatusMessage
from app.ui.widgets.windows import resize_within_screen


class RoutinesWindow(QWidget):
    def __init__(self, controller: RoutinesController) -> None:
        super().__init__()
        self.setWindowTitle(tr("Routines"))
        resize_within_screen(self, 940, 660)
        self._controller = controller
        self._client = client = controller.client
        self._names: list[str] = []
        self._requested_name: str | None = None  # selected as soon as the listing contains it
        self.pages: dict[str, RoutinePage] = {}  # cached, to preserve their input
        self.list = QListWidget()
        self.list.setAccessibleName(tr("Routines"))
        self.list.setWordWrap(True)
        self.list.setSpacing(SPACING // 2)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.currentRowChanged.connect(self._show_page)
        self.record_button = create_button(
            tr("Teach…"), lambda: RecordDialog(client, self, self.select_routine).open()
        )
        self.import_file = create_button(tr("Import…"), self._choose_file)
        self.schedules_button = create_button(tr("All schedules…"), lambda: SchedulesDialog(controller, self))
        self.demo_button = create_button(tr("Try a sample"), lambda: controller.run_demo(self))
        self.error_message = StatusMessage()
        self._stack = QStackedWidget()
        self._stack.addWidget(self._build_empty_state())

        left = QWidget()
        left.setFixedWidth(230)
        column = QVBoxLayout(left)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.list)
        column.addLayout(create_row_layout(self.record_button, self.import_file))
        column.addWidget(self.schedules_button)
        right = QVBoxLayout()
        right.addWidget(self.error_message)
        right.addWidget(self._stack, 1)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(16, 16, 16, 16)
        layout.setSpacing(16)
        layout.addWidget(left)
        layout.addLayout(right, 1)
        QShortcut(QKeySequence.StandardKey.Close, self).activated.connect(self.close)
        controller.changed.connect(self._refresh_view)
        client.failed.connect(self._show_error)

    @property
    def page(self) -> RoutinePage | None:
        shown = self._stack.currentWidget()
        return shown if isinstance(shown, RoutinePage) else None

    def select_routine(self, name: str | None) -> None:
        self._requested_name = name
        self._refresh_view()
        self._controller.request_reload()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self._controller.request_reload()  # a file may have been edited in another program

    def import_path(self, path: Path) -> None:
        async def read_file() -> str:
            with translate_os_errors(f"read {path}"):
                return await asyncio.to_thread(read_text, path)

        def prompt_for_name(text: str) -> None:
            description = tr(
                "It will act in your name, so read its steps before you run it. None is approved."
            )
            form = SubmitDialog(self._client, self, tr("Import a routine"), description, tr("Import"))
            name, automation = form.add_line_edit(tr("Name"), path.stem), self._client.runtime.automation
            form.open_with_command(
                lambda: automation.import_routine(text, name.text()),
                lambda stored_routine: self.select_routine(stored_routine.name),
            )

        self._client.run_command(self.error_message, read_file(), prompt_for_name)

    def _show_error(self, error_message: str) -> None:
        """Display an error from a task card or the demo, if this window is active."""
        if self.isActiveWindow():
            self.error_message.show_warning(error_message)

    def _choose_file(self) -> None:
        choose_file(self, tr("Import a routine"), self.import_path, tr("Routines (*.toml)"))

    def _build_empty_state(self) -> QWidget:
        empty = QWidget()
        hint = tr(
            "A routine does a task again with no model.\n\n"
            "Choose “Keep as routine” on a task that is done, or teach one by doing it yourself."
        )
        column = QVBoxLayout(empty)
        column.addStretch(1)
        column.addWidget(HintLabel(hint))
        column.addLayout(create_row_layout(None, self.demo_button, None))
        column.addStretch(1)
        return empty

    def _refresh_view(self) -> None:
        if not self.isVisible():
            return
        stored_routines, index = self._controller.stored_routines, max(self.list.currentRow(), 0)
        shown = self._names[index] if self._names else None
        names = [stored_routine.name for stored_routine in stored_routines]
        for name in self.pages.keys() - set(names):
            self._stack.removeWidget(page := self.pages.pop(name))
            page.deleteLater()
        self.list.blockSignals(True)
        if names != self._names:
            self._names = names
            self.list.clear()
            self.list.addItems(names)
        for number, stored_routine in enumerate(stored_routines):
            self.list.item(number).setText(_format_list_label(stored_routine))
        is_requested = self._requested_name in names
        if is_requested:
            shown, self._requested_name = self._requested_name, None
        self.list.setCurrentRow(names.index(shown) if shown in names else min(index, len(names) - 1))
        self.list.blockSignals(False)
        self._show_page(self.list.currentRow())
        if is_requested and self.page:
            self.page.focus_input()

    def _show_page(self, index: int) -> None:
        if index < 0:
            self._stack.setCurrentIndex(0)
            return
        stored_routine = self._controller.stored_routines[index]
        if stored_routine.name not in self.pages:
            self.pages[stored_routine.name] = RoutinePage(self._client, stored_routine, self.select_routine)
            self._stack.addWidget(self.pages[stored_routine.name])
        if self.page is not self.pages[stored_routine.name]:
            self.error_message.show_warning("")
        self._stack.setCurrentWidget(self.pages[stored_routine.name])
        self.pages[stored_routine.name].show_routine(stored_routine)


def _format_list_label(stored_routine: StoredRoutine) -> str:
    if stored_routine.error_message:
        return tr("{name} (broken)").format(name=stored_routine.name)
    return (
        tr("{name} (mended version on offer)").format(name=stored_routine.name)
        if stored_routine.repaired
        else stored_routine.name
    )
