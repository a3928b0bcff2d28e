"""Colors, spacing and icons."""

from functools import cache
from typing import cast

from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QColor, QGuiApplication, QIcon, QPalette
from PySide6.QtWidgets import (
    QWidget,
)

import resources

ACCENT = QColor("#2f6fed")
WARNING = QColor("#d97706")
SPACING = 8
MUTED_ALPHA = 165
NUMBER_ALIGNMENT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


@cache
def load_icon(name: str) -> QIcon:
    return QIcon(str(resources.DIRECTORY / "icons" / f"{name}.svg"))


class _MutedPalette(QObject):
    """Applies a muted text color. The system's placeholder color has too little contrast for sentences."""

    def __init__(self, widget: QWidget, role: QPalette.ColorRole) -> None:
        super().__init__(widget)
        self._role = role
        # The palette is updated after this signal.
        changed = QGuiApplication.styleHints().colorSchemeChanged
        changed.connect(self._apply_palette, Qt.ConnectionType.QueuedConnection)
        self._apply_palette()

    def _apply_palette(self) -> None:
        palette, color = QPalette(), QGuiApplication.palette().text().color()
        color.setAlpha(MUTED_ALPHA)
        for group in (QPalette.ColorGroup.Active, QPalette.ColorGroup.Inactive):
            palette.setColor(group, self._role, color)
        cast(QWidget, self.parent()).setPalette(palette)


def mute_color(widget: QWidget, role: QPalette.ColorRole) -> None:
    _MutedPalette(widget, role)
