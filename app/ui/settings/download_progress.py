"""A download progress bar with a Cancel button."""

from collections.abc import Callable

from PySide6.QtCore import QLocale, Signal
from PySide6.QtWidgets import QProgressBar

from app.protocol.errors import DeskhandError
from app.ui.runtime_client import Command, RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import Form, create_row_widget
from app.ui.widgets.status_message import StatusMessage

ProgressCallback = Callable[[int, int], object]
PROGRESS_STEPS = 1000  # QProgressBar uses 32-bit integers, which a model's byte count overflows


def format_size(size: float) -> str:
    return QLocale().formattedDataSize(int(size), 1, QLocale.DataSizeFormat.DataSizeSIFormat)


class DownloadProgress(Form):
    changed = Signal()
    _progress_reported = Signal(object, object)

    def __init__(self, client: RuntimeClient) -> None:
        super().__init__()
        self._client = client
        self.column.setSpacing(4)
        self.name = ""  # name of the active download, or empty
        self.status_message = StatusMessage()
        self.progress_bar = QProgressBar(textVisible=False)
        self.progress_bar.setAccessibleName(tr("Download"))
        self.cancel_button = create_button(tr("Cancel"), self.cancel_download)
        self._progress = create_row_widget(self.progress_bar, self.cancel_button, grow=self.progress_bar)
        self.add_widgets(self._progress, self.status_message)
        self._progress_reported.connect(self._show_progress)
        self.hide()

    def start_download(
        self,
        name: str,
        operation: Callable[[ProgressCallback], Command[object]],
        on_success: Callable[[], object],
    ) -> None:
        def on_result(_: object) -> None:
            self._reset_progress()
            self.hide()
            on_success()

        def on_error(error: DeskhandError) -> None:
            self.status_message.show_warning(str(error))
            self._reset_progress()

        self.name = name
        self.progress_bar.setRange(0, 0)
        self._progress.show()
        self.show()
        self.cancel_button.setFocus()
        progress_text = tr("Downloading {name}…").format(name=name)
        self._client.run_command(
            self.status_message,
            operation(self._progress_reported.emit),
            on_result,
            on_error,
            supersede=True,
            progress_text=progress_text,
        )
        self.changed.emit()

    def cancel_download(self) -> None:
        if self.name:
            self._client.cancel_command(self.status_message)
            self.status_message.show_status(tr("The download was cancelled."))
            self._reset_progress()

    def _show_progress(self, done: int, total: int) -> None:
        if self.name and total:
            self.progress_bar.setRange(0, PROGRESS_STEPS)
            self.progress_bar.setValue(done * PROGRESS_STEPS // total)
            template = tr("Downloading {name}: {done} of {total}")
            self.status_message.show_status(
                template.format(name=self.name, done=format_size(done), total=format_size(total))
            )
            self.changed.emit()

    def _reset_progress(self) -> None:
        self.name = ""
        self._progress.hide()
        self.changed.emit()
