"""Caches toolbar controls, half of a large program's tree, until the toolbar's pixels change."""

import contextlib
import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from PIL import Image

from app.loop.tool import ToolError
from app.screens.desktop import capture
from app.screens.geometry import get_size, intersect_boxes
from app.screens.snapshot import Box


class _WindowImage:
    """A screenshot of a window, captured on the first call of `compute_checksum`."""

    def __init__(self, window_box: Box, covering_boxes: Sequence[Box]) -> None:
        self._window_box = window_box
        self._covering_boxes = covering_boxes
        self._image: Image.Image | None = None

    def compute_checksum(self, box: Box) -> int | None:
        """Return the CRC-32 of the pixels in `box`, or None if `box` is not fully visible."""
        try:
            if not self._image:
                self._window_box = capture.clip_to_monitors(self._window_box)
                self._image = capture.capture_region(self._window_box, ())
        except ToolError:
            return None
        if intersect_boxes(box, self._window_box) != box or any(
            intersect_boxes(box, other) for other in self._covering_boxes
        ):
            return None
        scale = self._image.width / get_size(self._window_box)[0]
        left, top, right, bottom = ((edge - self._window_box[i % 2]) * scale for i, edge in enumerate(box))
        return zlib.crc32(self._image.crop((left, top, right, bottom)).tobytes())


class ToolbarCache:
    def __init__(self) -> None:
        self._previous_entries: dict[Hashable, tuple[Box, int, Sequence[Any]]] = {}
        self._current_entries = dict(self._previous_entries)
        self._window_image: _WindowImage | None = None

    @contextlib.contextmanager
    def track_walk(self, window_box: Box, covering_boxes: Sequence[Box]) -> Iterator[None]:
        self._previous_entries, self._current_entries, self._window_image = (
            self._current_entries,
            {},
            _WindowImage(window_box, covering_boxes),
        )
        yield
        image_after = _WindowImage(window_box, covering_boxes)
        for key, entry in list(self._current_entries.items()):
            if (
                entry is not self._previous_entries.get(key)
                and image_after.compute_checksum(entry[0]) != entry[1]
            ):
                del self._current_entries[key]  # its pixels changed during the walk

    def get_controls(
        self, key: Hashable, box: Box, read_controls: Callable[[], Sequence[Any]]
    ) -> Sequence[Any]:
        if not self._window_image or (checksum := self._window_image.compute_checksum(box)) is None:
            return read_controls()
        if (entry := self._previous_entries.get(key)) and entry[:2] == (box, checksum):
            self._current_entries[key] = entry
            return entry[2]
        controls = read_controls()
        # The focus and a field's text can change without changing any pixel.
        if not any(control.editable or control.focused for control in controls):
            self._current_entries[key] = (box, checksum, controls)
        return controls
