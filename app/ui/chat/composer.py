"""The message editor and its image attachments."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, QSize, Qt, Signal
from PySide6.QtGui import QIcon, QImage, QKeyEvent, QPixmap
from PySide6.QtWidgets import QHBoxLayout, QPlainTextEdit, QToolButton, QVBoxLayout, QWidget

from app.protocol.errors import InvalidInputError
from app.protocol.limits import MAX_IMAGES_PER_MESSAGE
from app.ui.formatting import format_tooltip
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.file_dialogs import choose_files
from app.ui.widgets.images import IMAGE_SUFFIXES, Attachment, decode_image

CHIP_SIZE = 36


class MessageEdit(QPlainTextEdit):
    enter_pressed = Signal()
    attachments_added = Signal(object)  # list[Attachment]

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_enter = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        if is_enter and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.enter_pressed.emit()
        else:
            super().keyPressEvent(event)

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        return source.hasImage() or source.hasUrls() or source.hasText()

    def insertFromMimeData(self, source: QMimeData) -> None:
        """Attach images. Insert the paths of other files as text, for a task to use."""
        if files := [Path(url.toLocalFile()) for url in source.urls() if url.isLocalFile()]:
            self.attachments_added.emit(
                [Attachment(file) for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
            )
            self.insertPlainText(
                "\n".join(str(file) for file in files if file.suffix.lower() not in IMAGE_SUFFIXES)
            )
        # Spreadsheets copy an image of the cells with their text; browsers copy an image with its URL.
        elif source.hasImage() and (not source.text().strip() or source.hasUrls() or _is_url(source.text())):
            self.attachments_added.emit([Attachment(QImage(source.imageData()))])
        else:
            self.insertPlainText(source.text())


def _is_url(text: str) -> bool:
    return text.startswith(("http://", "https://", "data:")) and len(text.split()) == 1


class Composer(QWidget):
    submitted = Signal(str, object)

    def __init__(self, client: RuntimeClient) -> None:
        super().__init__()
        self._client = client
        self.chips: dict[Attachment, QToolButton] = {}
        self.editor = MessageEdit()
        self.editor.setAccessibleName(tr("Message"))
        self.editor.setPlaceholderText(tr("Ask for something. Enter sends; Shift+Enter starts a new line."))
        self.editor.setTabChangesFocus(True)
        self.editor.setFixedHeight(self.fontMetrics().lineSpacing() * 3 + 16)
        self.editor.enter_pressed.connect(self._submit_message)
        self.editor.attachments_added.connect(self.attach_images)
        self.send_button = create_button(tr("Send"), self._submit_message)
        self._chip_layout = QHBoxLayout()
        self._chip_layout.setSpacing(2)
        self._chip_layout.addStretch(1)
        row = QHBoxLayout()
        row.addWidget(create_button(tr("Attach images…"), self._choose_images))
        row.addStretch(1)
        row.addWidget(self.send_button)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(self._chip_layout)
        column.addWidget(self.editor)
        column.addLayout(row)
        self.setFocusProxy(self.editor)

    def attach_images(self, attachments: Sequence[Attachment]) -> None:
        if len(self.chips) + len(attachments) > MAX_IMAGES_PER_MESSAGE:
            self._client.failed.emit(tr("A message can have %n image(s).", "", MAX_IMAGES_PER_MESSAGE))
        else:
            self._add_chips(attachments)

    def take_draft(self) -> tuple[str, list[Attachment]]:
        text, attachments = self.editor.toPlainText(), list(self.chips)
        self.editor.clear()
        for attachment in attachments:
            self._remove_chip(attachment)
        return text, attachments

    def restore_draft(self, text: str, attachments: Sequence[Attachment]) -> None:
        """Restore a draft or a rejected message, before any text that is already in the editor."""
        self.editor.setPlainText("\n".join(filter(None, [text, self.editor.toPlainText()])))
        self.editor.moveCursor(self.editor.textCursor().MoveOperation.End)
        self._add_chips(attachments)

    def _add_chips(self, attachments: Sequence[Attachment]) -> None:
        for attachment in attachments:
            chip = self.chips[attachment] = QToolButton(autoRaise=True)
            chip.setText("?")
            chip.setIconSize(QSize(CHIP_SIZE, CHIP_SIZE))
            chip.setAccessibleName(tr("Remove {name}").format(name=attachment.name))
            chip.setToolTip(format_tooltip(chip.accessibleName()))
            chip.clicked.connect(partial(self._remove_chip, attachment))
            self._chip_layout.insertWidget(len(self.chips) - 1, chip)
            self._client.run_command(chip, _load_preview_icon(attachment), chip.setIcon)

    def _remove_chip(self, attachment: Attachment) -> None:
        (chip := self.chips.pop(attachment)).hide()
        self._chip_layout.removeWidget(chip)
        chip.deleteLater()

    def _choose_images(self) -> None:
        name_filter = tr("Images") + f" ({' '.join(f'*{suffix}' for suffix in IMAGE_SUFFIXES)})"
        choose_files(
            self,
            tr("Attach images"),
            lambda files: self.attach_images([*map(Attachment, files)]),
            name_filter,
        )

    def _submit_message(self) -> None:
        if self.send_button.isEnabled() and (self.editor.toPlainText().strip() or self.chips):
            self.submitted.emit(*self.take_draft())


async def _load_preview_icon(attachment: Attachment) -> QIcon:
    try:
        image = await decode_image(await asyncio.to_thread(attachment.read_bytes), 3 * CHIP_SIZE)
    except InvalidInputError:  # the error is reported when the message is sent
        return QIcon()
    return QIcon(QPixmap.fromImage(image))
