"""A push button that is bound to a callback."""

from collections.abc import Callable

from PySide6.QtWidgets import (
    QPushButton,
)


def create_button(text: str, action: Callable[[], object]) -> QPushButton:
    push_button = QPushButton(text)
    push_button.setAutoDefault(False)
    push_button.clicked.connect(lambda: action())
    return push_button
