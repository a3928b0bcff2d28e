"""Draws a red frame and a label on an X11 screen. It needs no toolkit, so `deskhand serve` shows it too."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from Xlib import X, Xatom, error
from Xlib.display import Display
from Xlib.ext import shape

FRAME_WIDTH = 4
LABEL_PADDING = 8
RAISE_INTERVAL_SECONDS = 0.5
_FRAME_COLOR = (0xC500, 0x2200, 0x1F00)


@contextlib.contextmanager
def show_screen_frame(label: str) -> Iterator[None]:
    """`label` must be Latin-1. The frame's windows receive no input."""
    with contextlib.suppress(error.ConnectionClosedError), contextlib.closing(Display()) as display:
        screen = display.screen()
        width, height = screen.width_in_pixels, screen.height_in_pixels
        color = screen.default_colormap.alloc_color(*_FRAME_COLOR).pixel
        edges = (
            *((0, y, width, FRAME_WIDTH) for y in (0, height - FRAME_WIDTH)),
            *((x, 0, FRAME_WIDTH, height) for x in (0, width - FRAME_WIDTH)),
        )
        windows = [_create_overlay(display, edge, background_pixel=color) for edge in edges]
        pixmap, label_width, label_height = _render_label(display, label, color)
        label_geometry = (width - label_width) // 2, 0, label_width, label_height
        windows.append(_create_overlay(display, label_geometry, background_pixmap=pixmap))
        windows[-1].set_wm_name(label)
        display.sync()
        stop_event = threading.Event()

        def keep_on_top() -> None:
            with contextlib.suppress(error.ConnectionClosedError):
                while not stop_event.wait(RAISE_INTERVAL_SECONDS):
                    for window in windows:
                        window.configure(stack_mode=X.Above)
                    display.sync()

        thread = threading.Thread(target=keep_on_top, name="recording-indicator", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()


def _render_label(display: Display, label: str, color: int) -> tuple[Any, int, int]:
    screen, font, text = display.screen(), display.open_font("fixed"), label.encode("latin-1", "replace")
    extents = font.query_text_extents(text)
    width = extents.overall_width + 2 * LABEL_PADDING
    height = extents.font_ascent + extents.font_descent + LABEL_PADDING
    pixmap = screen.root.create_pixmap(width, height, screen.root_depth)
    pixmap.fill_rectangle(pixmap.create_gc(foreground=color), 0, 0, width, height)
    text_context = pixmap.create_gc(foreground=screen.white_pixel, font=font)
    pixmap.draw_text(text_context, LABEL_PADDING, LABEL_PADDING // 2 + extents.font_ascent, text)
    return pixmap, width, height


def _create_overlay(display: Display, geometry: tuple[int, int, int, int], **background: Any) -> Any:
    window = display.screen().root.create_window(
        *geometry, 0, X.CopyFromParent, override_redirect=True, **background
    )
    # The window list omits tooltips, so the overlay never counts as covering another window.
    window_type = display.get_atom("_NET_WM_WINDOW_TYPE_TOOLTIP")
    window.change_property(display.get_atom("_NET_WM_WINDOW_TYPE"), Xatom.ATOM, 32, [window_type])
    window.shape_rectangles(shape.SO.Set, shape.SK.Input, X.Unsorted, 0, 0, [])
    window.map()
    return window
