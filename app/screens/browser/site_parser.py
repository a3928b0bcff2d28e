"""Converts a site, as a user types it, to the origin that the browser reports."""

import contextlib
import re

from app.loop.tool import ToolError
from app.screens.browser.url_policy import normalize_url
from app.store.redaction import get_url_origin

_ORIGIN_PATTERN = re.compile(r"https?://([\w-]+(\.[\w-]+)*\.?|\[[0-9a-f:.]+\])(:\d+)?")


def parse_site(text: str) -> str:
    """Return the origin that the browser opens for `text`, a host or a URL, or "" if it is neither."""
    with contextlib.suppress(ToolError, UnicodeError):
        scheme, separator, authority = get_url_origin(normalize_url(text)).partition("://")
        host, port = re.split(r"(?=:\d+$)|$", authority, maxsplit=1)
        origin = f"{scheme}{separator}{host.encode('idna').decode()}{port}"
        if _ORIGIN_PATTERN.fullmatch(origin):
            return origin
    return ""
