"""The buttons with which the user rates a finished task."""

from PySide6.QtWidgets import QHBoxLayout, QPushButton, QWidget

from app.store.ratings import Thumb
from app.ui.runtime_client import RuntimeClient
from app.ui.theme import load_icon
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button


class RatingButtons(QWidget):
    def __init__(self, client: RuntimeClient, task_id: str) -> None:
        super().__init__()
        self._client = client
        self._task_id = task_id
        self._history = client.runtime.history
        self.up = self._create_button(tr("Good"), "up")
        self.down = self._create_button(tr("Bad"), "down")
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.up)
        row.addWidget(self.down)
        self._load_rating()

    def _create_button(self, text: str, thumb: Thumb) -> QPushButton:
        widget: QPushButton = create_button(
            text,
            lambda: self._client.run_command(self, self._save_rating(thumb if widget.isChecked() else None)),
        )
        widget.setCheckable(True)
        widget.setIcon(load_icon(f"thumb-{thumb}"))
        widget.setToolTip(
            tr("Kept on this computer, for exporting training data. Click again to take it back.")
        )
        return widget

    async def _save_rating(self, thumb: Thumb | None) -> None:
        try:
            await self._history.set_rating(self._task_id, thumb)
        finally:
            self._load_rating()

    def _load_rating(self) -> None:
        self._client.run_command(
            self, self._history.get_rating(self._task_id), self._show_rating, supersede=True
        )

    def _show_rating(self, thumb: Thumb | None) -> None:
        self.up.setChecked(thumb == "up")
        self.down.setChecked(thumb == "down")
