"""The local time zone, and times as prompts and confirmations state them."""

import contextlib
from datetime import datetime, tzinfo

import tzlocal

from app.protocol.errors import DeskhandError


def load_local_zone() -> tzinfo:
    """Reload the time zone, which may have changed. Blocking; call from a worker thread."""
    try:
        return tzlocal.reload_localzone()
    except (LookupError, ValueError, OSError) as error:
        raise DeskhandError(f"The computer's time zone cannot be read ({error}). Set it again.") from error


def format_local_time(moment: datetime) -> str:
    return f"{moment:%A %Y-%m-%d %H:%M}"


def format_current_time() -> str:
    """Return the date, time and time zone for a prompt. Blocking; call from a worker thread."""
    now = datetime.now().astimezone()
    with contextlib.suppress(DeskhandError):  # the UTC offset is still known
        now = datetime.now(load_local_zone())
    return f"{format_local_time(now)}, time zone {now.tzinfo} (UTC{now:%:z})"
