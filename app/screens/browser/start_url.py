"""Finds the URL that a task can open before its first model request."""

import re
from collections.abc import Iterable

_URL = re.compile(r"(?<![a-z0-9@/.-])(?:https?://|www\.)[^\s<>\"“”«»`\u3000-\u303f\uff00-\uffef]+", re.I)


def find_start_url(instruction: str, user_messages: Iterable[str]) -> str | None:
    """Return the only URL of `instruction`, if the user wrote it. Of several, any could be data to enter."""
    urls = _list_urls(instruction)
    user_urls = {url.rstrip("/") for message in user_messages for url in _list_urls(message)}
    return next((url for url in urls if len(urls) == 1 and url.rstrip("/") in user_urls), None)


def _list_urls(text: str) -> set[str]:
    return {_strip_punctuation(url) for url in _URL.findall(text)}


def _strip_punctuation(url: str) -> str:
    while url[-1] in ".,;:!?'’*" or any(
        url[-1] == closing and url.count(closing) > url.count(opening) for opening, closing in ("()", "[]")
    ):
        url = url[:-1]
    return url
