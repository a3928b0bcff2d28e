"""The placeholder that is displayed in an empty conversation."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QVBoxLayout, QWidget

from app.ui.formatting import format_chord
from app.ui.runtime_client import RuntimeClient
from app.ui.theme import load_icon
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.labels import PlainTextLabel

EXAMPLES = tr("“What is the newest version on python.org?”\n“Put these figures in a new spreadsheet.”")


class EmptyState(QWidget):
    def __init__(self, client: RuntimeClient, run_demo: Callable[[], None]) -> None:
        super().__init__()
        self._client = client
        self.demo_button = create_button(tr("Try it"), run_demo)
        self.hotkey_label = PlainTextLabel(muted=True)
        logo = QLabel(textFormat=Qt.TextFormat.PlainText)
        logo.setPixmap(load_icon("idle").pixmap(48, 48))
        demo = PlainTextLabel(
            tr("Watch a recorded routine replay in the browser. It needs no model."), muted=True
        )
        column = QVBoxLayout(self)
        column.setContentsMargins(24, 48, 24, 0)
        column.setSpacing(10)
        for widget in (
            logo,
            PlainTextLabel(tr("What shall I do?"), bold=True),
            PlainTextLabel(EXAMPLES, muted=True),
            self.hotkey_label,
            demo,
        ):
            widget.setAlignment(Qt.AlignmentFlag.AlignCenter)
            column.addWidget(widget)
        column.insertSpacing(column.indexOf(demo), 24)
        column.addWidget(self.demo_button, 0, Qt.AlignmentFlag.AlignHCenter)
        client.state_changed.connect(self._show_hotkey)

    def _show_hotkey(self) -> None:
        key = format_chord(self._client.hotkey)
        self.hotkey_label.show_text(tr("{key} asks from any program.").format(key=key) if key else "")
