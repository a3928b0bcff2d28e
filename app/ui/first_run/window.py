"""The first-run window, with steps for the model, the switches, the system checks and the demo."""

import asyncio

from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QDialog, QHBoxLayout, QStackedWidget, QVBoxLayout, QWidget

from app.system.file_reading import translate_os_errors
from app.ui.first_run.pages import ComputerStep, DemoStep, ModelStep, SwitchesStep
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import create_scroll_area, create_title_label
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.status_message import StatusMessage
from app.ui.widgets.windows import resize_within_screen


class FirstRunWindow(QDialog):
    """Finish and Skip write the setup marker. If the window is only closed, it reopens at the next start."""

    def __init__(self, client: RuntimeClient, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("Set up Deskhand"))
        resize_within_screen(self, 720, 620)
        self.setMinimumSize(620, 420)
        self._client = client
        self._paths = client.runtime.paths
        self.model, self.switches = ModelStep(client), SwitchesStep(client)
        self.computer, self.demo = ComputerStep(client), DemoStep(client)
        self._steps = [self.model, self.switches, self.computer, self.demo]
        headings = [
            tr("Choose a model"),
            tr("Choose what it may do"),
            tr("Check this computer"),
            tr("Try it"),
        ]
        self._stack = QStackedWidget()
        for step, heading in zip(self._steps, headings, strict=True):
            step.column.insertWidget(0, create_title_label(heading))
            self._stack.addWidget(create_scroll_area(step, 24))
        self._downloads = {
            0: self.model.picker.ollama.download_progress,
            2: self.computer.browser.download_progress,
        }
        self.status_message = StatusMessage()
        self.download_status_label = PlainTextLabel(muted=True)
        self.step_label = PlainTextLabel(muted=True)
        self.step_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.skip_button = create_button(tr("Skip setup"), self._finish_setup)
        self.back_button = create_button(tr("Back"), lambda: self._show_step(self.step_index - 1))
        self.next_button = create_button("", self._advance_step)
        row = QHBoxLayout()
        for widget in (self.skip_button, self.step_label, self.back_button, self.next_button):
            row.addWidget(widget, widget is self.step_label)
        footer = QVBoxLayout()
        footer.setContentsMargins(24, 0, 24, 16)
        footer.addWidget(self.download_status_label)
        footer.addWidget(self.status_message)
        footer.addLayout(row)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self._stack, 1)
        column.addLayout(footer)
        self.model.picker.changed.connect(self._refresh_view)
        for download in self._downloads.values():
            download.changed.connect(self._refresh_view)
            self.finished.connect(download.cancel_download)
        self.finished.connect(self.model.picker.cancel_test)
        self._refresh_view()

    @property
    def step_index(self) -> int:
        return self._stack.currentIndex()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self.computer.refresh_page()  # a permission may have been granted meanwhile
        super().changeEvent(event)

    def _show_step(self, index: int) -> None:
        self._stack.setCurrentIndex(index)
        self.status_message.show_status()
        self._refresh_view()

    def _advance_step(self) -> None:
        if self.step_index == 0:
            self.model.save_model(lambda: self._show_step(1))
        elif self.step_index < len(self._steps) - 1:
            self._show_step(self.step_index + 1)
        else:
            self._finish_setup()

    def _refresh_view(self) -> None:
        running = {index: download for index, download in self._downloads.items() if download.name}
        button_text = tr("Finish") if self.step_index == len(self._steps) - 1 else tr("Next")
        if self.step_index == 0 and self.model.picker.get_values() is None and 0 not in running:
            button_text = tr("Choose later")
        self.next_button.setText(button_text)
        self.back_button.setEnabled(self.step_index > 0)
        self.step_label.setText(
            tr("Step {at} of {steps}").format(at=self.step_index + 1, steps=len(self._steps))
        )
        status_texts = [
            download.status_message.get_text()
            for index, download in self._downloads.items()
            if index != self.step_index and (download.name or download.status_message.warning_text)
        ]
        self.download_status_label.show_text("\n".join(status_texts))
        if not running:
            self.status_message.show_status()

    def _finish_setup(self) -> None:
        def write_setup_marker() -> None:
            with translate_os_errors(f"write {self._paths.first_run_marker}"):
                self._paths.first_run_marker.touch()

        for index, download in self._downloads.items():
            if download.name:
                self._show_step(index)
                self.status_message.show_warning(
                    tr("A download is still running. Wait for it, or cancel it.")
                )
                return
        self._client.run_command(
            self.status_message, asyncio.to_thread(write_setup_marker), lambda _: self.accept()
        )
