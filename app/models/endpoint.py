"""Endpoint classification and error mapping, shared by both adapters."""

import ipaddress
import re
from urllib.parse import urlsplit

from app.models.model import ContextOverflowError, ModelError, RateLimitError
from app.protocol.limits import format_single_line

_CONTEXT_OVERFLOW = re.compile(
    r"context.(length|size|window)|prompt is too long|maximum number of tokens|>= n_ctx", re.I
)
_PRIVATE_SUFFIXES = (".localhost", ".local", ".lan", ".internal", ".home.arpa", ".ts.net", ".fritz.box")
_OVERLOAD_STATUSES = (503, 529)


def is_cloud(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith(_PRIVATE_SUFFIXES)


def has_cloud_tag(model: str) -> bool:
    """Return True if Ollama forwards `model` to ollama.com. Other models can have a `remote_host` too."""
    return model.lower().endswith((":cloud", "-cloud"))


def build_response_error(
    server: str, model: str, status: int, detail: str, retry_after_seconds: float = 0
) -> ModelError:
    """Map an error response to a ModelError. `status` is negative for an error in the middle of a stream."""
    if status != 429 and _CONTEXT_OVERFLOW.search(detail):
        return ContextOverflowError(model)
    detail = format_single_line(detail, 300)
    if status == 429:
        return RateLimitError(
            f"{server} is limiting requests (429): {detail}. Try again later.", retry_after_seconds
        )
    if status in _OVERLOAD_STATUSES:
        return RateLimitError(f"{server} is unavailable ({status}): {detail}", retry_after_seconds)
    code = f" ({status})" if status > 0 else ""
    return ModelError(f"{server} answered with an error{code}: {detail}", is_retryable=not 0 < status < 500)
