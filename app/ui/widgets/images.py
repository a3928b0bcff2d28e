"""Reads, decodes and displays images."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QBuffer, QByteArray, QIODevice, QRect, QSize, Qt
from PySide6.QtGui import QImage, QImageReader, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.protocol.errors import InvalidInputError
from app.protocol.limits import MAX_IMAGE_BYTES
from app.ui.translation import tr

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif")
MAX_PASTED_SIZE = 2048
_FIT = Qt.AspectRatioMode.KeepAspectRatio
_SMOOTH = Qt.TransformationMode.SmoothTransformation


@dataclass(frozen=True, eq=False)
class Attachment:
    source: Path | QImage

    @property
    def name(self) -> str:
        return self.source.name if isinstance(self.source, Path) else tr("Pasted image")

    def read_bytes(self) -> bytes:
        """Return the encoded image. Blocking; call from a worker thread."""
        if isinstance(self.source, QImage):
            buffer = QBuffer()
            buffer.open(QIODevice.OpenModeFlag.WriteOnly)
            _scale_down(self.source, MAX_PASTED_SIZE).save(buffer, "PNG")  # type: ignore[call-overload]
            return bytes(buffer.data().data())
        try:
            with self.source.open("rb") as file:
                # One byte over the limit, so that the chat rejects it.
                return file.read(MAX_IMAGE_BYTES + 1)
        except OSError as error:
            template = tr("Cannot read {file}: {reason}.")
            raise InvalidInputError(template.format(file=self.source, reason=error.strerror)) from error


async def decode_image(data: bytes, max_size: int) -> QImage:
    """Decode `data`, scaled to at most `max_size` pixels per side. Invalid data gives a null image."""

    def decode_and_scale() -> QImage:
        buffer = QBuffer()
        buffer.setData(QByteArray(data))
        reader = QImageReader(buffer)
        reader.setAutoTransform(True)
        return _scale_down(reader.read(), max_size)

    return await asyncio.to_thread(decode_and_scale)


def _scale_down(image: QImage, max_size: int) -> QImage:
    return (
        image.scaled(max_size, max_size, _FIT, _SMOOTH)
        if max(image.width(), image.height()) > max_size
        else image
    )


class ImageView(QWidget):
    """Displays an image, scaled to the available space."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.image = QImage()

    def show_image(self, image: QImage) -> None:
        self.image = image
        self.update()

    def show_thumbnail(self, image: QImage, side: int) -> None:
        """Display `image`, with the widget fixed to its aspect ratio within `side` pixels."""
        self.setFixedSize(image.size().scaled(side, side, _FIT).expandedTo(QSize(8, 8)))
        self.show_image(image)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.image.isNull():
            return
        size, scale = self.image.size().scaled(self.size(), _FIT), self.devicePixelRatioF()
        box = QRect((self.width() - size.width()) // 2, 0, size.width(), size.height())
        border_color = self.palette().text().color()
        border_color.setAlpha(50)
        with QPainter(self) as painter:
            painter.drawImage(box, self.image.scaled(size * scale, _FIT, _SMOOTH))
            painter.setPen(border_color)
            painter.drawRect(box.adjusted(0, 0, -1, -1))
