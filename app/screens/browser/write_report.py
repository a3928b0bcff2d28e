"""Describes a write request: the question for the user, the stored record and the text for the model."""

import contextlib
import json
import re
from collections.abc import Collection, Sequence
from itertools import zip_longest
from urllib.parse import urljoin, urlsplit

from app.protocol.limits import truncate_text
from app.protocol.task import RiskKind, WriteOutcome, WriteRecord
from app.screens.browser.write_policy import (
    Interaction,
    get_leaf_name,
    get_operation,
    has_word,
    is_access_field,
    is_sign_in_url,
)
from app.screens.browser.write_request import SOCKET_METHOD, Field, PausedRequest, flatten_json
from app.screens.snapshot import PageEvent, PageEventKind

MAX_SHOWN_FIELDS = 6
MAX_RECORDED_FIELDS = 50
MAX_MESSAGES = 5
_VERBS: dict[RiskKind, str] = {
    "pay": "Pay",
    "access": "Change access",
    "delete": "Delete",
    "send": "Send",
    "change": "Save",
}
EXPIRED_SESSION_MESSAGE = "The site asked to sign in again"
_ERROR_KEYS = ("errors", "error", "userErrors", "validationErrors", "fieldErrors")
_FAILURE_STATUSES = ("error", "fail", "failed", "failure", "invalid")
_CARD_NUMBER = re.compile(r"(?<![A-Z\d] )(?<![A-Z\d])(?:\d[ -]?){12,18}\d(?!\d)")
_OPAQUE_TOKEN = re.compile(r"(?=[\w+=-]*\d)(?=[\w+=-]*[A-Za-z])[\w+=-]{24,}")


def mask_secrets(text: str) -> str:
    return _OPAQUE_TOKEN.sub("…", _CARD_NUMBER.sub("…", text))


def format_endpoint(request: PausedRequest) -> str:
    """Return the URL without its query, its credentials and the tokens in its path."""
    return request.origin + mask_secrets(urlsplit(request.url).path)


def format_question(
    kind: RiskKind,
    site: str,
    requests: Sequence[PausedRequest],
    interaction: Interaction | None,
    typed_texts: Collection[str],
) -> str:
    """Return, for example, `Save on crm.example.com: customer Initech, credit limit 900`, and its cause."""
    target = interaction.target if interaction else None
    has_secrets = is_sensitive(interaction)
    fields = [
        (get_leaf_name(name).lower(), value)
        for request in requests
        for name, value in list_public_fields(request, interaction, typed_texts)
    ]
    fields.sort(
        key=lambda field: (not any(text in field[1] for text in typed_texts), not is_access_field(field[0]))
    )
    shown = [
        *dict.fromkeys(f"{name} {truncate_text(mask_secrets(value), 80)}".strip() for name, value in fields)
    ]
    record = ", ".join(shown[:MAX_SHOWN_FIELDS]) + ", …" * (len(shown) > MAX_SHOWN_FIELDS)
    if not record and target and not has_secrets:
        context = target.element.row or (interaction and interaction.surrounding_text) or ""
        record = truncate_text(mask_secrets(" ".join(context.split())), 120)
    endpoints = dict.fromkeys(
        "a WebSocket message"
        if request.method == SOCKET_METHOD
        else f"{request.method} {format_endpoint(request).removeprefix(site)}"
        for request in requests
    )
    record = record.rstrip(".")
    effect = f"{_VERBS[kind]} on {urlsplit(site).netloc or site}" + (f": {record}" if record else "")
    cause = f"{interaction.summary} sends" if interaction else "The page sends"
    return f"{effect}? {cause} {truncate_text(', '.join(endpoints), 200)}."


def list_public_fields(
    request: PausedRequest, interaction: Interaction | None, typed_texts: Collection[str]
) -> list[Field]:
    """Return the fields of `request` that have a value and may be shown to the user."""
    fields = [
        (name, " ".join(value.split()))
        for name, value in _list_effective_fields(request)
        if value.strip() and not name.startswith("_") and not has_word("secret_fields", name)
    ]
    if not is_sensitive(interaction):
        return fields
    return [
        (name, value)
        for name, value in fields
        if value in typed_texts or "@" in value or is_access_field(name)
    ]


def is_sensitive(interaction: Interaction | None) -> bool:
    """In a form with a password or a card number, a field's name does not tell whether it is secret."""
    return bool(interaction and ((target := interaction.target).login or target.card or target.password))


def _list_effective_fields(request: PausedRequest) -> list[Field]:
    """Omit the hidden "0" that precedes a checked checkbox of the same name."""
    pairs = zip_longest(request.fields, request.fields[1:])
    return [field for field, following in pairs if (field[1], following) != ("0", (field[0], "1"))]


def create_record(request: PausedRequest, kind: RiskKind) -> WriteRecord:
    names = dict.fromkeys(truncate_text(mask_secrets(name), 80) for name, _ in request.fields)
    return WriteRecord(
        method=request.method,
        url=format_endpoint(request),
        fields=tuple(names)[:MAX_RECORDED_FIELDS],
        kind=kind,
        outcome="unknown",
        operation=mask_secrets(get_operation(request)),
    )


def parse_response(status: int, body: str) -> tuple[WriteOutcome, tuple[str, ...]]:
    """Return the outcome and the server's messages. `body` is JSON or plain text, and may be empty."""
    payload = None
    with contextlib.suppress(ValueError, RecursionError):
        payload = json.loads(body)
    results = payload if isinstance(payload, list) else [payload]  # a batch has one result per operation
    failure_count = sum(map(_reports_failure, results))
    if status < 400 and not failure_count:
        return "accepted", ()
    messages = [
        value
        for path, value in (flatten_json(payload) if payload is not None else [("", body)])
        if re.search(r"[^\W\d] ", value) and not has_word("secret_fields", path.rpartition(".")[2])
    ]
    is_partial = status < 400 and (failure_count < len(results) or any(map(_has_partial_data, results)))
    return "unknown" if status >= 500 or is_partial else "rejected", clean_messages(messages)


def _reports_failure(result: object) -> bool:
    if not isinstance(result, dict):
        return False
    if any(result.get(name) for name in _ERROR_KEYS) or False in (result.get("success"), result.get("ok")):
        return True
    if "id" in result:  # the saved record, whose own `status` can be "failed"
        return False
    if any(str(result.get(name)).lower() in _FAILURE_STATUSES for name in ("status", "result")):
        return True
    # A GraphQL mutation reports validation errors in its own payload.
    data = result.get("data")
    payloads = [data, *data.values()] if isinstance(data, dict) else []
    return any(isinstance(item, dict) and "id" not in item and _reports_failure(item) for item in payloads)


def _has_partial_data(result: object) -> bool:
    """GraphQL returns `errors` beside `data` if the mutation ran and a field of its result failed."""
    data = result.get("data") if isinstance(result, dict) and result.get("errors") else None
    return isinstance(data, dict) and any(isinstance(item, dict) and "id" in item for item in data.values())


def is_expired_session(request: PausedRequest, redirect_url: str) -> bool:
    """Return True if the site answered a write with a redirect to its sign-in page."""
    names = " ".join(
        [*request.named_segments, *(name for name, _ in request.fields if "pass" in name.lower())]
    )
    return (
        is_sign_in_url(urljoin(request.url, redirect_url))
        and not is_sign_in_url(request.url)
        # Signing out, registering and changing a password end at that page when they succeed.
        and not has_word("sign_out", names)
        and not has_word("secret_fields", names)
    )


def clean_messages(messages: Sequence[str]) -> tuple[str, ...]:
    cleaned = (truncate_text(mask_secrets(" ".join(message.split())), 200) for message in messages)
    # A form's summary repeats the message of each field.
    texts = list(dict.fromkeys(filter(None, cleaned)))[:MAX_RECORDED_FIELDS]
    return tuple(text for text in texts if not any(text in other and text != other for other in texts))[
        :MAX_MESSAGES
    ]


def summarize_records(records: Sequence[WriteRecord]) -> PageEvent | None:
    """Return the failure to report for the writes of one step, or None if the server accepted them all."""
    if not (failed := [record for record in records if record.outcome != "accepted"]):
        return None
    text = " ".join(dict.fromkeys(map(describe_failure, failed)))
    if all(record.outcome == "denied" for record in records):
        return PageEvent(text, PageEventKind.DENIED)
    is_recovered = records[-1].outcome == "accepted" and all(
        r.outcome not in ("denied", "blocked") for r in records
    )
    return PageEvent(text, PageEventKind.NOTICE if is_recovered else PageEventKind.ERROR)


def describe_failure(record: WriteRecord) -> str:
    request = f"{record.method} {urlsplit(record.url).path}"
    details = ", ".join([str(record.status), *record.messages]).rstrip(".")
    match record.outcome:
        case "denied":
            return (
                "The user did not allow this, so it was not sent, whatever the page shows. "
                "Do not try to reach the same end another way."
            )
        case "blocked":
            return " ".join(record.messages)
        case "not_sent":
            return f"The page cancelled {request} before it was sent."
        case "rejected":
            return f"{request} was rejected: {details}."
    reply = f"failed: {details}" if record.status else "was sent, and has no reply"
    if record.status and record.status < 500:
        reply = f"had an unexpected reply: {details}"
    return f"{request} {reply}. Check whether it took effect before you repeat it."
