"""Validates attached images, and converts them to a format that every model accepts."""

import io
from collections.abc import Sequence

lazy from PIL import Image, ImageOps

from app.protocol.errors import InvalidInputError, SizeLimitError
from app.protocol.limits import MAX_IMAGES_PER_MESSAGE, validate_image_size

MAX_SIDE_PIXELS = 2048
SUPPORTED_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")


def normalize_images(images: Sequence[bytes]) -> tuple[bytes, ...]:
    """Return PNGs and JPEGs that are EXIF-oriented, downscaled and free of metadata such as location."""
    if len(images) > MAX_IMAGES_PER_MESSAGE:
        raise SizeLimitError(
            f"A message can have {MAX_IMAGES_PER_MESSAGE} images; this one has {len(images)}."
        )
    return tuple(
        _normalize_image(data, f"Image {image_number}") for image_number, data in enumerate(images, 1)
    )


def _normalize_image(data: bytes, name: str) -> bytes:
    validate_image_size(len(data), name)
    try:
        with Image.open(io.BytesIO(data), formats=SUPPORTED_FORMATS) as image:
            is_jpeg = image.format in ("JPEG", "MPO")
            image.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
            oriented_image = ImageOps.exif_transpose(image).convert("RGBA")
    except Image.DecompressionBombError as error:
        raise SizeLimitError(f"{name} has too many pixels.") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InvalidInputError(
            f"{name} is damaged, or not in one of these formats: {', '.join(SUPPORTED_FORMATS)}."
        ) from error
    # Models render transparency as black, which hides dark text.
    opaque_image = Image.new("RGB", oriented_image.size, "white")
    opaque_image.paste(oriented_image, mask=oriented_image)
    buffer = io.BytesIO()
    opaque_image.save(buffer, "JPEG" if is_jpeg else "PNG", quality=90, compress_level=3)
    return buffer.getvalue()
