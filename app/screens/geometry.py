"""Box operations, and coordinate transforms between programs, screenshots and the screen."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from app.loop.tool import ToolError
from app.screens.snapshot import Box, Point

BORDER_TOLERANCE = 40


def contains_point(box: Box, point: Point) -> bool:
    return box[0] <= point[0] < box[2] and box[1] <= point[1] < box[3]


def intersect_boxes(first: Box, second: Box) -> Box | None:
    box = (
        max(first[0], second[0]),
        max(first[1], second[1]),
        min(first[2], second[2]),
        min(first[3], second[3]),
    )
    return box if box[0] < box[2] and box[1] < box[3] else None


def get_bounding_box(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def get_centre(box: Box) -> Point:
    return (box[0] + box[2]) // 2, (box[1] + box[3]) // 2


def get_size(box: Box) -> Point:
    return box[2] - box[0], box[3] - box[1]


def get_area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


@dataclass(frozen=True)
class CoordinateTransform:
    """Converts the coordinates that a program reports for its controls to screen coordinates."""

    scale: float = 1
    offset: Point = (0, 0)

    @classmethod
    def from_window_bounds(
        cls, reported_bounds: tuple[int, int, int, int], actual_box: Box
    ) -> CoordinateTransform:
        """Derive the transform from a window's `reported_bounds` (x, y, width, height) and `actual_box`.

        GTK and Qt use their own scaled units: GTK 4 relative to the window, Qt relative to its monitor.
        """
        x, y, width, height = reported_bounds
        ratio = get_size(actual_box)[0] / max(width, 1)
        integer_scale = max(round(ratio), 1)
        # Shadows and borders cause small differences between the widths.
        scale = (
            integer_scale
            if ratio < 1 or abs(ratio - integer_scale) * width <= BORDER_TOLERANCE
            else round(ratio * 4) / 4
        )
        border = max(get_size(actual_box)[0] - width * scale, 0) / 2
        scaled_centre = (x + width / 2) * scale, (y + height / 2) * scale
        if (x, y) != (0, 0) and math.dist(scaled_centre, get_centre(actual_box)) <= BORDER_TOLERANCE * scale:
            return cls(scale)
        top = max(actual_box[3] - border - height * scale, actual_box[1])
        return cls(scale, (actual_box[0] + border - x * scale, top - y * scale))

    def transform_box(self, x: float, y: float, width: float, height: float) -> Box:
        left, top = x * self.scale + self.offset[0], y * self.scale + self.offset[1]
        return left, top, left + width * self.scale, top + height * self.scale

    def shift_down(self, distance: float) -> CoordinateTransform:
        return (
            CoordinateTransform(self.scale, (self.offset[0], self.offset[1] + distance)) if distance else self
        )

    def invert_point(self, point: Point) -> tuple[int, int]:
        return round((point[0] - self.offset[0]) / self.scale), round(
            (point[1] - self.offset[1]) / self.scale
        )


@dataclass(frozen=True)
class Frame:
    """The screen region `box` that a screenshot shows, and its size in the model's coordinate `units`."""

    box: Box
    units: Point

    def to_screen_point(self, x: float, y: float) -> Point:
        if not (0 <= x <= self.units[0] and 0 <= y <= self.units[1]):
            raise ToolError(
                f"That is outside the screenshot: x goes from 0 to {self.units[0]:g}, y to {self.units[1]:g}."
            )
        (left, top, right, bottom), (width, height) = self.box, get_size(self.box)
        return (
            min(round(left + x * width / self.units[0]), right - 1),
            min(round(top + y * height / self.units[1]), bottom - 1),
        )
