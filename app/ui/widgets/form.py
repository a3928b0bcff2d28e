"""Form controls, form layouts, and dialogs that submit a form."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from PySide6.QtCore import QLocale, QSize, Qt, Signal
from PySide6.QtGui import QFocusEvent, QWheelEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLineEdit,
    QPlainTextEdit,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from app.protocol.errors import InvalidInputError
from app.ui.runtime_client import Command, RuntimeClient
from app.ui.theme import SPACING
from app.ui.translation import tr
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.status_message import StatusMessage
from app.ui.widgets.windows import resize_within_screen

LABEL_CHARACTERS = 23
MAX_VISIBLE_FIELDS = 5


class ChoiceBox(QComboBox):
    def __init__(self, options: Mapping[Any, str] | None = None) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(12)
        self._values: list[Any] = []
        self.set_options(options or {})

    def set_options(self, options: Mapping[Any, str]) -> None:
        self._values = list(options)
        self.clear()
        self.addItems(list(options.values()))

    def get_value(self) -> Any:
        return self._values[self.currentIndex()] if self.currentIndex() >= 0 else None

    def select_value(self, value: object) -> None:
        self.setCurrentIndex(self._values.index(value) if value in self._values else -1)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling past a setting must not change it


class MultilineEdit(QPlainTextEdit):
    focus_lost = Signal()

    def __init__(self, text: str, height: int) -> None:
        super().__init__()
        self.setPlainText(text)
        self.setTabChangesFocus(True)
        self.setFixedHeight(self.fontMetrics().lineSpacing() * height + 12)

    def get_lines(self) -> list[str]:
        return [line.strip() for line in self.toPlainText().split("\n") if line.strip()]

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self.focus_lost.emit()


def create_password_edit(hint: str = "") -> QLineEdit:
    return QLineEdit(echoMode=QLineEdit.EchoMode.Password, placeholderText=hint)


def format_number(number: float | None) -> str:
    if number is None:
        return ""
    return QLocale().toString(float(number), "f", QLocale.FloatingPointPrecisionOption.FloatingPointShortest)


def parse_number(text: str) -> float | None:
    """Parse `text` in the user's locale. Return None if it is blank."""
    if not text.strip():
        return None
    number, is_valid = QLocale().toDouble(text.strip())
    if not is_valid:
        raise InvalidInputError(
            tr("“{text}” is not a number, such as {it}.").format(text=text, it=format_number(1500))
        )
    return int(number) if number.is_integer() else number


def create_row_widget(*widgets: QWidget, grow: QWidget | None = None) -> QWidget:
    """Lay out `widgets` horizontally. Extra space goes to `grow`, or otherwise after the last widget."""
    widget = QWidget()
    layout = create_row_layout(*widgets) if grow else create_row_layout(*widgets, None)
    layout.setContentsMargins(0, 0, 0, 0)
    if grow:
        layout.setStretchFactor(grow, 1)
    widget.setLayout(layout)
    return widget


def insert_break_points(text: str) -> str:
    """Insert zero-width spaces into words of 40 or more characters, because Qt wraps only between words."""
    return re.sub(r"[0-9A-Za-z_]{40,}", lambda word: "\u200b".join(word[0]), text)


def create_title_label(text: str) -> PlainTextLabel:
    widget = PlainTextLabel(text, bold=True)
    font = widget.font()
    font.setPointSizeF(font.pointSizeF() * 1.4)
    widget.setFont(font)
    return widget


class Form(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.setSpacing(SPACING + 2)

    def add_widgets(self, *widgets: QWidget) -> None:
        for widget in widgets:
            self.column.addWidget(widget)

    def add_section(self, heading: str, description: str = "") -> None:
        self.column.addSpacing(SPACING)
        self.add_widgets(
            PlainTextLabel(heading, bold=True),
            *([PlainTextLabel(description, muted=True)] if description else []),
        )

    def add_row(
        self,
        label: str,
        control: QWidget,
        note: str = "",
        *,
        trailing_widgets: Iterable[QWidget] = (),
        extra_widgets: Iterable[QWidget] = (),
    ) -> QWidget:
        """Add a labeled `control`, and return the row's widget so that the caller can hide or disable it."""
        control.setAccessibleName(control.text() if isinstance(control, QCheckBox) else label)
        control.setAccessibleDescription(note)
        name = PlainTextLabel(label)
        name.setFixedWidth(self.fontMetrics().averageCharWidth() * LABEL_CHARACTERS)
        name.setAlignment(Qt.AlignmentFlag.AlignLeading | Qt.AlignmentFlag.AlignTop)
        name.setContentsMargins(0, 2 if isinstance(control, QCheckBox) else 4, 0, 0)
        cell = QVBoxLayout()
        cell.setSpacing(SPACING // 2)
        is_narrow = control.maximumWidth() < self.maximumWidth()
        cell.addWidget(create_row_widget(control, *trailing_widgets, grow=None if is_narrow else control))
        for widget in (*([PlainTextLabel(note, muted=True)] if note else []), *extra_widgets):
            cell.addWidget(widget)
        cell.addStretch(1)
        row_widget = QWidget()
        line = QHBoxLayout(row_widget)
        line.setContentsMargins(0, 0, 0, 0)
        line.addWidget(name)
        line.addLayout(cell, 1)
        self.add_widgets(row_widget)
        return row_widget


def create_scroll_area(content: QWidget, margin: int = 0) -> QScrollArea:
    container = QWidget()
    column = QVBoxLayout(container)
    column.setContentsMargins(margin, margin, margin, margin)
    column.addWidget(content)
    column.addStretch(1)
    area = QScrollArea(widgetResizable=True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(container)
    return area


class CommandDialog(QDialog):
    """A dialog that stays open, and keeps its input, until its command has succeeded."""

    ok_button: QPushButton

    def __init__(self, client: RuntimeClient, parent: QWidget, window_title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(window_title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.client = client
        self.status_message = StatusMessage()

    def submit_command[T](
        self, create_command: Callable[[], Command[T]], on_result: Callable[[T], object] | None = None
    ) -> None:
        def accept_result(result: T) -> None:
            self.accept()
            if on_result:
                on_result(result)

        try:
            command = create_command()
        except InvalidInputError as error:
            self.status_message.show_warning(str(error))
        else:
            self.client.run_command(self.status_message, command, accept_result, disable=self.ok_button)


class FormDialog(CommandDialog):
    """A scrollable `Form` with Save and Cancel buttons."""

    def __init__(self, client: RuntimeClient, parent: QWidget, heading: str, height: int) -> None:
        super().__init__(client, parent, heading)
        resize_within_screen(self, 660, height)
        self.preferences = client.runtime.preferences
        self.form = Form()
        standard_button = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(standard_button.Save | standard_button.Cancel)
        buttons.accepted.connect(lambda: self.submit_command(self.create_command))
        buttons.rejected.connect(self.reject)
        self.ok_button = buttons.button(standard_button.Save)
        self.ok_button.setDefault(True)
        buttons.button(standard_button.Cancel).setAutoDefault(False)
        self._footer = footer = QVBoxLayout()
        footer.setContentsMargins(16, 0, 16, 16)
        footer.addWidget(self.status_message)
        footer.addWidget(buttons)

    def open(self) -> None:
        # The layout is built after the form is filled, so that the buttons are last in the tab order.
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(create_scroll_area(self.form, 16), 1)
        column.addLayout(self._footer)
        super().open()

    def create_command(self) -> Command[object]:
        """Return the command that saves the widgets' values. Raise InvalidInputError if one is invalid."""
        raise NotImplementedError


class SubmitDialog(CommandDialog):
    """A description and a few fields, with a submit button that is labeled `submit_label`."""

    def __init__(
        self, client: RuntimeClient, parent: QWidget, title: str, description: str, submit_label: str
    ) -> None:
        super().__init__(client, parent, title)
        self.setMinimumWidth(460)
        self.description_label = PlainTextLabel(description)
        self.fields = create_form_layout()
        self.buttons = buttons = QDialogButtonBox()
        self.ok_button = buttons.addButton(submit_label, QDialogButtonBox.ButtonRole.AcceptRole)
        self.cancel_button = buttons.addButton(tr("Cancel"), QDialogButtonBox.ButtonRole.RejectRole)
        self.ok_button.setDefault(True)
        buttons.rejected.connect(self.reject)
        self.column = QVBoxLayout(self)
        self.column.setSpacing(12)
        self.column.addWidget(self.description_label)
        self.column.addLayout(self.fields)
        self.column.addWidget(self.status_message)
        self.column.addWidget(buttons)

    def add_line_edit(self, label: str, text: str = "") -> QLineEdit:
        field = QLineEdit(text)
        field.selectAll()
        add_form_row(self.fields, label, field)
        if self.fields.rowCount() == 1:
            field.setFocus()
        return field

    def open_with_command[T](
        self, create_command: Callable[[], Command[T]], on_success: Callable[[T], object] | None = None
    ) -> None:
        self.ok_button.clicked.connect(lambda: self.submit_command(create_command, on_success))
        self.open()


class ScrollingForm(QScrollArea):
    """A form that fits its rows, and scrolls if there are more than MAX_VISIBLE_FIELDS."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self._visible_fraction = min(rows, MAX_VISIBLE_FIELDS + 0.5) / max(
            rows, 1
        )  # half a row shows that there are more
        self.form = create_form_layout()
        self.form.setContentsMargins(0, 0, 0, 0)
        container = QWidget()
        container.setLayout(self.form)
        self.setWidget(container)
        container.setAutoFillBackground(False)
        self.viewport().setAutoFillBackground(False)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        full_size = self.form.sizeHint()
        return QSize(full_size.width(), round(full_size.height() * self._visible_fraction))

    def minimumSizeHint(self) -> QSize:
        return QSize(0, self.sizeHint().height())


def create_form_layout() -> QFormLayout:
    form = QFormLayout()
    form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    return form


def add_form_row(form: QFormLayout, text: str, field: QWidget, *trailing_widgets: QWidget) -> None:
    label = PlainTextLabel(text)
    label.setWordWrap(False)
    label.setMinimumWidth(0)
    field.setAccessibleName(text)
    line = create_row_layout(field, *trailing_widgets)
    line.setStretch(0, 1)
    form.addRow(label, line)


def create_row_layout(*widgets: QWidget | None) -> QHBoxLayout:
    """Return a horizontal layout of `widgets`, in which None adds a stretch."""
    layout = QHBoxLayout()
    layout.setSpacing(SPACING)
    for widget in widgets:
        if widget:
            layout.addWidget(widget)
        else:
            layout.addStretch(1)
    return layout


def set_tab_order(*parts: QWidget) -> None:
    """Set the tab order explicitly, because Qt defaults to creation order regardless of position."""
    widgets = [
        widget
        for container in parts
        for widget in ([container] if _accepts_focus(container) else container.findChildren(QWidget))
        if _accepts_focus(widget) and widget.window() is container.window()
    ]
    for before, after in itertools.pairwise(widgets):
        QWidget.setTabOrder(before, after)


def _accepts_focus(widget: QWidget) -> bool:
    return widget.focusPolicy() != Qt.FocusPolicy.NoFocus
