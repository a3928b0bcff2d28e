"""Decides which pending or failed read requests leave a page with data that a step must not rely on."""

import re
from collections.abc import Collection, Hashable
from urllib.parse import unquote, urlsplit

from app.protocol.limits import truncate_text
from app.routines.replay.errors import StepMismatchError
from app.routines.schema import Routine
from app.screens.browser import write_policy, write_values
from app.screens.browser.write_report import mask_secrets
from app.screens.browser.write_request import PausedRequest
from app.screens.matching import templates
from app.screens.snapshot import Snapshot, UnfinishedRead


class ReadCheck:
    def __init__(self, routine: Routine, values: templates.Values) -> None:
        self._ignored_patterns = [pattern for step in routine.all_steps for pattern in step.ignores]
        self._values = values
        self._dismissed_keys: set[Hashable] = set()

    @property
    def ignored_url_pattern(self) -> str:
        """The steps' `ignores` as a regular expression for the page's script."""
        literal_lists = (
            templates.render_template(pattern, {}).split("…") for pattern in self._ignored_patterns
        )
        return "|".join(f"^{'[^?]*'.join(map(re.escape, literals))}/?(\\?|$)" for literals in literal_lists)

    def dismiss_reads(self, snapshot: Snapshot) -> None:
        self._dismissed_keys |= {read.key for read in snapshot.unfinished_reads}

    def describe_pending_read(
        self, snapshot: Snapshot, used_names: Collection[str], *, allows_client_error: bool
    ) -> str:
        """Return a message about a read that must be awaited, or "". Raise StepMismatchError if one failed.

        With `allows_client_error`, a 4xx status counts only for a request about this run's values. A page
        that has just opened often asks for things that are absent, or that need a sign-in.
        """
        message = ""
        for read in snapshot.unfinished_reads:
            if read.key in self._dismissed_keys or self._is_ignored(read):
                continue
            values = [self._values.get(name, "") for name in used_names]
            is_specific = _is_about(read, values, snapshot.url)
            if not (is_specific or _is_same_site(read.url, snapshot.url)):
                continue
            request = f"{read.method} {urlsplit(read.endpoint).path}"
            if read.status is None:
                if is_specific or not read.is_page_load:  # a page may open a long poll as it loads
                    message = message or f"{request} should have loaded the page's data, but has no reply."
                continue
            self._dismissed_keys.add(read.key)
            is_tolerant = (allows_client_error or read.is_page_load) and not (
                is_specific and read.status != 401
            )
            if failure := _describe_failure(read, is_tolerant=is_tolerant):
                raise StepMismatchError(
                    f"{request} should have loaded the page's data, but {failure}.", is_repairable=False
                )
        return message

    def _is_ignored(self, read: UnfinishedRead) -> bool:
        return write_policy.is_telemetry_url(read.url) or any(
            templates.matches_template(pattern.rstrip("/"), unquote(read.endpoint).rstrip("/"), self._values)
            for pattern in self._ignored_patterns
        )


def _describe_failure(read: UnfinishedRead, *, is_tolerant: bool) -> str:
    if not read.status:
        return "the connection failed"
    if read.status >= 500 or (read.status >= 400 and not is_tolerant):
        return f"failed with status {read.status}"
    if is_tolerant:
        return ""
    if read.message:
        return f"the site reported: {truncate_text(mask_secrets(read.message), 200).rstrip('.')}"
    return "the site asked to sign in again" * write_policy.is_sign_in_url(read.redirect_url)


def _is_about(read: UnfinishedRead, values: Collection[str], page_url: str) -> bool:
    """Return True if the URL of `read` has one of `values`, or an id from `page_url`."""
    request = PausedRequest("GET", read.url)
    page_ids = filter(
        write_values.is_id_value, PausedRequest("GET", page_url.replace("#/", "/")).path_segments
    )
    # Analytics put the page's whole URL in a field.
    texts = [text for _, text in write_values.list_parts(request) if "://" not in text]
    return not set(page_ids).isdisjoint(texts) or any(
        write_values.contains_value(text, value)
        for value in values
        if write_values.is_distinctive(value)
        for text in texts
    )


def _is_same_site(url: str, other_url: str) -> bool:
    first, second = ((urlsplit(item).hostname or "").split(".")[-2:] for item in (url, other_url))
    return first == second
