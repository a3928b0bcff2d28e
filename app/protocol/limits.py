"""Fixed limits on input. Limits that the user can change are in the settings."""

from app.protocol.errors import InvalidInputError, SizeLimitError

MAX_TEXT_CHARS = 100_000
MAX_CORRECTION_CHARS = 1_000
MAX_IMAGES_PER_MESSAGE = 8
MAX_IMAGE_BYTES = 20 * 1024 * 1024
MAX_REQUEST_BYTES = 64 * 1024 * 1024
MAX_ACTIVE_TASKS = 1_000
MAX_TOOL_RESULT_CHARS = 30_000


def validate_text(text: str, label: str, max_length: int = MAX_TEXT_CHARS) -> str:
    if not text.strip():
        raise InvalidInputError(f"The {label} is empty.")
    if len(text) > max_length:
        raise SizeLimitError(f"The {label} has {len(text):,} characters; the limit is {max_length:,}.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InvalidInputError(f"The {label} has a broken character at position {error.start}.") from error
    return text.strip()


def validate_image_size(byte_count: int, name: str) -> None:
    if byte_count > MAX_IMAGE_BYTES:
        raise SizeLimitError(f"{name} is larger than the limit of {MAX_IMAGE_BYTES >> 20} MB.")


def truncate_with_notice(text: str, max_length: int) -> str:
    """Truncate `text` to `max_length`, and append the number of omitted characters."""
    return (
        text
        if len(text) <= max_length
        else f"{text[:max_length]}\n(cut here: {len(text) - max_length:,} more characters)"
    )


def replace_lone_surrogates(text: str) -> str:
    """Join surrogate pairs and replace lone surrogates, which JSON allows but UTF-8 cannot encode."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def format_single_line(text: str, max_length: int = MAX_TEXT_CHARS) -> str:
    return truncate_text(" ".join(text.split()), max_length)


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
