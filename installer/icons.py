"""Renders the app icon in each platform's format."""

from pathlib import Path

from PIL import Image
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

from installer.product import BUILD, ROOT

SOURCE = ROOT / "resources" / "icons" / "idle.svg"


def render_icon(size: int) -> Image.Image:
    canvas = QImage(size, size, QImage.Format.Format_RGBA8888)
    canvas.fill(0)
    with QPainter(canvas) as painter:
        QSvgRenderer(str(SOURCE)).render(painter)
    return Image.frombytes("RGBA", (size, size), bytes(canvas.constBits()))


def create_windows_icon() -> Path:
    *smaller, largest = images = [render_icon(size) for size in (16, 20, 24, 32, 40, 48, 64, 256)]
    path = BUILD / "deskhand.ico"
    largest.save(path, sizes=[image.size for image in images], append_images=smaller)
    return path


def create_macos_icon() -> Path:
    canvas, path = Image.new("RGBA", (1024, 1024)), BUILD / "deskhand.icns"
    # A macOS icon's shape is 824 of 1024 px wide; SOURCE includes a margin.
    canvas.paste(render_icon(908), (58, 58))
    canvas.save(path)
    return path
