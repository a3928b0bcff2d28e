"""Captures screen regions, and masks parts of them such as Deskhand's own windows."""

from collections.abc import Sequence

import mss
from mss.exception import ScreenShotError
from PIL import Image, ImageDraw

from app.loop.tool import ToolError
from app.screens.geometry import get_bounding_box, get_size, intersect_boxes
from app.screens.snapshot import Box

MASK_COLOR = "#808080"


def list_monitors() -> list[Box]:
    with mss.MSS() as screen:
        return [
            (
                monitor["left"],
                monitor["top"],
                monitor["left"] + monitor["width"],
                monitor["top"] + monitor["height"],
            )
            for monitor in screen.monitors[1:] or screen.monitors
        ]


def clip_to_monitors(box: Box) -> Box:
    if not (parts := [part for monitor in list_monitors() if (part := intersect_boxes(box, monitor))]):
        raise ToolError("The window is not on any screen.")
    return get_bounding_box(parts)


def capture_region(box: Box, masked_boxes: Sequence[Box]) -> Image.Image:
    width, height = map(round, get_size(box))
    try:
        with mss.MSS() as screen:
            screenshot = screen.grab(
                {"left": round(box[0]), "top": round(box[1]), "width": width, "height": height}
            )
    except ScreenShotError as error:
        raise ToolError(f"The screen could not be captured: {error}") from error
    return mask_regions(
        Image.frombytes("RGB", screenshot.size, screenshot.bgra, "raw", "BGRX"), box, masked_boxes
    )


def mask_regions(image: Image.Image, box: Box, masked_boxes: Sequence[Box]) -> Image.Image:
    """Fill `masked_boxes` in `image`, a capture of `box` that may have several pixels per unit (Retina)."""
    scale = image.width / get_size(box)[0]
    for part in filter(None, (intersect_boxes(masked_box, box) for masked_box in masked_boxes)):
        ImageDraw.Draw(image).rectangle(
            [(edge - box[i % 2]) * scale for i, edge in enumerate(part)], MASK_COLOR
        )
    return image
