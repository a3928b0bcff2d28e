"""Merges the page script's descriptions of a page's frames into the lines of one snapshot."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Frame

from app.loop.tool import ToolError
from app.screens.browser import script
from app.screens.browser.evaluation import RETRY_INTERVAL_SECONDS
from app.screens.element_context import AncestorLevel, ElementContext, TextFragment
from app.screens.screen import Target
from app.screens.snapshot import Box, Element, Line, Point, ScrollExtent
from app.store.secrets import get_url_origin

FRAME_TIMEOUT_SECONDS = 6  # slightly above the page script's idle timeout
MAX_SNAPSHOT_RETRIES = 4
Json = dict[str, Any]


class DomNode(NamedTuple):
    """The key of an element."""

    frame: Frame
    document: str
    id: int

    async def run_command(self, command: str, **request: object) -> Any:
        if self.frame.is_detached():
            raise ToolError("The element is stale: it is no longer on the page.")
        return await script.run_command(self.frame, command, id=self.id, document=self.document, **request)


class Matrix(NamedTuple):
    """The affine transform from a frame's viewport to its parent's, as in CSS `matrix()`."""

    a: float
    b: float
    c: float
    d: float
    e: float
    f: float

    def transform_point(self, x: float, y: float) -> Point:
        return self.a * x + self.c * y + self.e, self.b * x + self.d * y + self.f


def transform_box(box: Box, matrices: Sequence[Matrix]) -> Box:
    """The bounding box of `box` after each of `matrices`, in order."""
    for matrix in matrices:
        xs, ys = zip(*(matrix.transform_point(x, y) for x in box[::2] for y in box[1::2]), strict=True)
        box = min(xs), min(ys), max(xs), max(ys)
    return box


def parse_element(line: Json, frame: Frame, document: str, matrices: Sequence[Matrix] = ()) -> Element:
    box = line.get("box")
    extent = ScrollExtent(**line.get("extent", {}))
    return Element(
        DomNode(frame, document, line["id"]),
        line["role"],
        line["name"],
        line.get("value"),
        (*line["states"], *([str(extent)] if "extent" in line else ())),
        line.get("row", ""),
        line.get("covered", False),
        transform_box(tuple(box), matrices) if box else None,
        extent,
        line.get("options"),
    )


def get_frame_site(frame: Frame) -> str:
    # An about: frame inherits the site of its parent.
    while not get_url_origin(frame.url) and frame.url.startswith("about:") and frame.parent_frame:
        frame = frame.parent_frame
    return get_url_origin(frame.url) or "this page"


def parse_element_context(payload: Json, role: str) -> ElementContext:
    ancestors = (
        AncestorLevel(tuple(TextFragment(*fragment) for fragment in ancestor["pieces"]), ancestor["at"])
        for ancestor in payload["rings"]
    )
    return ElementContext(role, **{**payload, "rings": tuple(ancestors)})


def parse_target(payload: Json, frame: Frame) -> Target:
    element = parse_element(payload.pop("element"), frame, payload.pop("document"))
    converted_fields = {
        "enter_buttons": tuple(payload["enter_buttons"]),
        "around": parse_element_context(payload["around"], element.role),
    }
    return Target(element, get_frame_site(frame), **{**payload, **converted_fields})


async def _take_frame_snapshot(frame: Frame, **request: object) -> Any:
    """Retry while `frame` is between two documents or processes."""
    for _ in range(MAX_SNAPSHOT_RETRIES):
        with contextlib.suppress(PlaywrightError):
            return await script.run_command(frame, "takeSnapshot", **request)
        if frame.is_detached():
            break
        await asyncio.sleep(RETRY_INTERVAL_SECONDS)
    return await script.run_command(frame, "takeSnapshot", **request)


@dataclass
class FrameSnapshotBuilder:
    """Builds snapshot lines across frames, and caches the content frame of each iframe element."""

    _frames_by_iframe: dict[DomNode, Frame] = field(default_factory=dict)
    _iframes_by_frame: dict[Frame, DomNode] = field(default_factory=dict)
    _unresponsive_frames: set[Frame] = field(default_factory=set)

    def get_iframe_node(self, frame: Frame) -> DomNode | None:
        return self._iframes_by_frame.get(frame)

    def get_cached_frame(self, node: DomNode) -> Frame | None:
        return self._frames_by_iframe.get(node)

    def remove_frame(self, frame: Frame) -> None:
        self._unresponsive_frames.discard(frame)
        if iframe_node := self._iframes_by_frame.pop(frame, None):
            self._frames_by_iframe.pop(iframe_node, None)

    async def resolve_content_frame(self, iframe_node: DomNode) -> Frame:
        if iframe_node not in self._frames_by_iframe:
            element = await script.get_element_handle(iframe_node.frame, iframe_node.id, iframe_node.document)
            frame = await element.content_frame()
            await element.dispose()
            if frame is None:
                raise ToolError("That frame has nothing in it yet.")
            self._frames_by_iframe[iframe_node], self._iframes_by_frame[frame] = frame, iframe_node
        return self._frames_by_iframe[iframe_node]

    def list_read_frames(self, main_frame: Frame) -> list[Frame]:
        """Return `main_frame`, and then each attached frame that a snapshot has included."""
        return [main_frame, *(frame for frame in self._iframes_by_frame if not frame.is_detached())]

    async def build_lines(
        self, frame: Frame, view: Json, full_page: bool, matrices: Sequence[Matrix] = ()
    ) -> list[Line]:
        """Return the lines of `view`, with each iframe replaced by the lines of its content frame."""
        iframe_lines = [line for line in view["lines"] if not isinstance(line, str) and "frame" in line]
        child_lines = iter(
            await asyncio.gather(
                *(self._build_child_lines(frame, view, line, full_page, matrices) for line in iframe_lines)
            )
        )
        lines: list[Line] = []
        for line in view["lines"]:
            if isinstance(line, str):
                lines.append(line)
            elif "frame" in line:
                lines += next(child_lines)
            else:
                lines.append(parse_element(line, frame, view["document"], matrices))
        return lines

    async def _build_child_lines(
        self, parent: Frame, parent_view: Json, line: Json, full_page: bool, matrices: Sequence[Matrix]
    ) -> list[Line]:
        frame_geometry, frame = line["frame"], None
        try:
            frame = await self.resolve_content_frame(DomNode(parent, parent_view["document"], line["id"]))
            # An unresponsive frame, such as a broken advertisement, gets the full timeout only once.
            async with asyncio.timeout(0.05 if frame in self._unresponsive_frames else FRAME_TIMEOUT_SECONDS):
                view = await _take_frame_snapshot(
                    frame, whole=full_page, part=frame_geometry["part"], backdrop=line["backdrop"]
                )
        except (PlaywrightError, ToolError, TimeoutError) as error:
            if frame and isinstance(error, TimeoutError):
                self._unresponsive_frames.add(frame)
            return ["(a frame that has not loaded)"]
        self._unresponsive_frames.discard(frame)
        parent_view["expected"] += view["expected"]
        lines = await self.build_lines(frame, view, full_page, (Matrix(*frame_geometry["matrix"]), *matrices))
        parent_view["due"] = min(parent_view["due"], view["due"])
        if full_page or not any(view["extent"].values()):
            return lines
        return [
            parse_element(
                {**line, "role": "scrollarea", "extent": view["extent"]}, parent, parent_view["document"]
            ),
            *lines,
        ]
