"""Labels screenshots for models, and creates thumbnails for the user."""

import io
from collections.abc import Collection, Iterator, Mapping

from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageStat

from app.screens.geometry import contains_point, get_centre, intersect_boxes
from app.screens.screen import Screenshot
from app.screens.snapshot import Box

MAX_SIDE_LENGTH = 1280
THUMBNAIL_SIDE_LENGTH = 640
LABEL_COLOUR = "#d6006e"
LABEL_HEIGHT = 11
LABEL_INSET = 2  # pixels, to avoid the element's own border
EDGE_THRESHOLD = 90  # a stronger edge may be part of a letter
MAX_EDGE_DENSITY = 0.01  # a decimal point already exceeds this


def get_scale(screenshot: Screenshot) -> float:
    """Return the pixels of the labelled image per screen unit."""
    return min(1.0, MAX_SIDE_LENGTH / max(screenshot.size))


def draw_element_labels(
    screenshot: Screenshot, boxes: Mapping[int, Box], scale: float, named_refs: Collection[int] = ()
) -> bytes:
    """Outline each of `boxes` in `screenshot`, and draw its ref where the label covers the least.

    An element in `named_refs` is identifiable from the text, so its label is omitted if it would cover any.
    """
    image = Image.open(io.BytesIO(screenshot.image)).convert("RGB")
    image = image.resize((round(screenshot.size[0] * scale), round(screenshot.size[1] * scale)))
    edge_mask = (
        image.convert("L").filter(ImageFilter.FIND_EDGES).point(lambda edge: 255 * (edge > EDGE_THRESHOLD))
    )
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(12)
    outlines: dict[int, Box] = {}
    for ref, box in boxes.items():
        left, top, right, bottom = (
            round((edge - screenshot.origin[index % 2]) * scale) for index, edge in enumerate(box)
        )
        if bottom > 0 and top < image.height and right > 0 and left < image.width:
            outlines[ref] = left, top, right, bottom
            draw.rectangle(outlines[ref], outline=LABEL_COLOUR)

    def get_edge_density(label: Box) -> float:
        return ImageStat.Stat(edge_mask.crop(label)).mean[0] / 255

    for ref, outline in outlines.items():
        candidates = list(
            _generate_label_boxes(outline, round(font.getlength(str(ref))) + 2, outlines.values(), image.size)
        )
        label = next(
            (candidate for candidate in candidates if get_edge_density(candidate) < MAX_EDGE_DENSITY), None
        )
        if label := label or (None if ref in named_refs else min(candidates, key=get_edge_density)):
            ImageDraw.Draw(edge_mask).rectangle(label, fill=255)
            draw.rectangle((*label[:2], label[2] - 1, label[3] - 1), fill=LABEL_COLOUR)
            draw.text((label[0] + 1, label[1] + 1), str(ref), fill="white", font=font, anchor="lt")
    return encode_jpeg(image)


def _generate_label_boxes(
    box: Box, width: int, other_boxes: Collection[Box], image_size: tuple[int, int]
) -> Iterator[Box]:
    """Yield label positions in the corners of `box`, then outside it where none of `other_boxes` is."""
    left, top, right, bottom = box

    def build_label_box(x: float, y: float) -> Box:
        x, y = max(min(x, image_size[0] - width), 0), max(min(y, image_size[1] - LABEL_HEIGHT), 0)
        return x, y, x + width, y + LABEL_HEIGHT

    for y in (top + LABEL_INSET, bottom - LABEL_INSET - LABEL_HEIGHT):
        yield from (build_label_box(x, y) for x in (left + LABEL_INSET, right - LABEL_INSET - width))
    obstacles = [other for other in other_boxes if not contains_point(other, get_centre(box))]
    above, before = top - LABEL_HEIGHT - LABEL_INSET, left - width - LABEL_INSET
    for candidate in (
        build_label_box(left, above),
        build_label_box(left, bottom + LABEL_INSET),
        build_label_box(before, top),
        build_label_box(right + LABEL_INSET, top),
    ):
        if not any(intersect_boxes(candidate, other) for other in obstacles):
            yield candidate


def create_thumbnail(screenshot: bytes) -> bytes:
    image = Image.open(io.BytesIO(screenshot))
    image.thumbnail((THUMBNAIL_SIDE_LENGTH, THUMBNAIL_SIDE_LENGTH))
    return encode_jpeg(image)


def encode_jpeg(image: Image.Image, quality: int = 85) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
