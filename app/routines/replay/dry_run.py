"""Describes the write request at which a dry run stops."""

from app.protocol.limits import truncate_text
from app.screens.browser.write_report import format_endpoint, is_sensitive, list_public_fields, mask_secrets
from app.screens.browser.write_request import SOCKET_METHOD, PausedRequest
lazy from app.screens.browser.write_guard import WriteGuard

MAX_LISTED_FIELDS = 40
MAX_VALUE_CHARS = 200


def format_report(request: PausedRequest, guard: WriteGuard) -> str:
    """Return the endpoint and the fields of `request`, entered values first, without secrets."""
    fields = list_public_fields(request, guard.interaction, guard.typed_texts)
    fields.sort(key=lambda field: not any(text in field[1] for text in guard.typed_texts))
    lines = [f"{name}: {value}" for name, value in fields[:MAX_LISTED_FIELDS]]
    if len(fields) > MAX_LISTED_FIELDS:
        lines.append(f"and {len(fields) - MAX_LISTED_FIELDS} more fields")
    if not request.body_fields and request.body.isprintable() and not is_sensitive(guard.interaction):
        lines += filter(None, [request.body])
    action = "a WebSocket message to" if request.method == SOCKET_METHOD else request.method
    return "\n".join(
        [
            f"It would send {action} {format_endpoint(request)}",
            *(f"  {truncate_text(mask_secrets(line), MAX_VALUE_CHARS)}" for line in lines),
        ]
    )
