"""A request that the browser has paused, with its body parsed into fields."""

import base64
import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from app.store.secrets import get_url_origin

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
SOCKET_METHOD = "WEBSOCKET"
MAX_FIELDS = 2000
_MULTIPART_FIELD = re.compile(
    r'^Content-Disposition: form-data; name="([^"]*)"(?:; filename="([^"]*)")?.*?\r\n\r\n(.*?)(?=\r\n--|\Z)',
    re.I | re.M | re.S,
)
_URL_ENCODED = re.compile(r"[^\s=&]+=\S*")

type Field = tuple[str, str]


@dataclass(frozen=True)
class PausedRequest:
    method: str
    url: str
    body: str = ""
    resource_type: str = "Fetch"  # as CDP names it

    @classmethod
    def from_event(cls, event: dict[str, Any]) -> Self:
        """Build it from a Fetch.requestPaused event. The body lacks the content of files and streams."""
        request = event["request"]
        entries = (base64.b64decode(entry.get("bytes", "")) for entry in request.get("postDataEntries", ()))
        body = b"".join(entries).decode(errors="replace")
        return cls(request["method"].upper(), request["url"], body, event["resourceType"])

    @property
    def is_document(self) -> bool:
        return self.resource_type == "Document"

    @property
    def origin(self) -> str:
        return get_url_origin(re.sub("^ws", "http", self.url))

    @cached_property
    def path_segments(self) -> list[str]:
        return [segment for segment in unquote(urlsplit(self.url).path).split("/") if segment]

    @cached_property
    def named_segments(self) -> list[str]:
        """The path's segments without numeric ids."""
        return [segment for segment in self.path_segments if not segment.isdecimal()]

    @cached_property
    def effective_method(self) -> str:
        """The method that the server routes by. Rails, Laravel and others let `_method` override POST."""
        override = dict(self.fields).get("_method") if self.method == "POST" else None
        return (override or self.method).upper()

    @cached_property
    def json_body(self) -> Any:
        with contextlib.suppress(ValueError, RecursionError):
            # Socket.IO puts a packet type before its JSON.
            return json.loads(self.body.lstrip("0123456789") if self.method == SOCKET_METHOD else self.body)
        return None

    @cached_property
    def body_fields(self) -> list[Field]:
        if isinstance(self.json_body, dict | list):
            return list(islice(flatten_json(self.json_body), MAX_FIELDS))
        if self.body.startswith("--"):
            return [(name, file or value) for name, file, value in _MULTIPART_FIELD.findall(self.body)]
        return parse_qsl(self.body, keep_blank_values=True) if _URL_ENCODED.fullmatch(self.body) else []

    @cached_property
    def fields(self) -> list[Field]:
        """The fields of the body, and then those of the query string."""
        return [*self.body_fields, *parse_qsl(urlsplit(self.url).query)][:MAX_FIELDS]

    @cached_property
    def signature(self) -> tuple[str, str, str]:
        """Equal for the repeats of a periodic request, whose counters and timestamps differ."""
        return self.method, re.sub(r"\d+", "", self.url), re.sub(r"\d+", "", str(self.fields or self.body))

    def contains_text(self, text: str) -> bool:
        return text in self.body or any(text in value for _, value in self.fields)


def flatten_json(value: Any, path: str = "") -> Iterator[Field]:
    """Yield each scalar in `value` with its dotted path. List items share the path of their list."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from flatten_json(item, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for item in value:
            yield from flatten_json(item, path)
    elif value is not None:
        yield path, value if isinstance(value, str) else json.dumps(value)
