"""Formats statuses, durations, timestamps and costs as display text."""

import html
import time

from PySide6.QtCore import QDateTime, QLocale
from PySide6.QtGui import QGuiApplication

from app.protocol.channels import CHANNEL_LABELS, ChannelName
from app.ui.translation import tr

# The tray icon is shown before pydantic is imported.
lazy from app.protocol.automation import RowStatus
lazy from app.protocol.task import Status, Task, Usage

STATUS_LABELS: dict[Status, str] = {
    "queued": tr("Queued"),
    "running": tr("Working"),
    "waiting": tr("Needs you"),
    "paused": tr("Paused"),
    "completed": tr("Done"),
    "failed": tr("Failed"),
    "cancelled": tr("Cancelled"),
}
ROW_STATUS_LABELS: dict[RowStatus, str] = {
    "waiting": tr("To do"),
    "done": tr("Done"),
    "failed": tr("Failed"),
    "unsure": tr("To check"),
    "skipped": tr("Skipped"),
}
CHANNEL_TEXTS: dict[ChannelName, str] = {
    **CHANNEL_LABELS,
    "browser_use": tr("Browser"),
    "computer_use": tr("Desktop"),
    "user_plugin": tr("Plugins"),
    "swarm": tr("Swarm"),
}


def isolate_bidi(text: str) -> str:
    """Wrap `text` in Unicode bidi isolates, so that right-to-left text does not reorder its surroundings."""
    is_plain = text.isascii() and not QGuiApplication.isRightToLeft()
    return text if is_plain or not text else f"\u2068{text}\u2069"


def format_tooltip(text: str) -> str:
    """Return `text` as escaped HTML, because Qt otherwise guesses whether a tooltip is markup."""
    return f"<p>{html.escape(text)}</p>"


def format_elapsed_time(task: Task) -> str:
    if task.started_at is None:
        return ""
    minutes, seconds = divmod(max(int((task.ended_at or time.time()) - task.started_at), 0), 60)
    return f"{minutes}:{seconds:02}"


def format_duration(milliseconds: float) -> str:
    if milliseconds < 1000:
        return tr("{count} ms").format(count=round(milliseconds))
    return tr("{count} s").format(count=QLocale().toString(milliseconds / 1000, "f", 1))


def format_timestamp(seconds: float) -> str:
    return QLocale().toString(QDateTime.fromSecsSinceEpoch(int(seconds)), QLocale.FormatType.ShortFormat)


def format_chord(chord: str) -> str:
    return "+".join(key.strip().capitalize() for key in chord.split("+"))


def format_cost(usage: Usage) -> str:
    return usage.formatted_cost.replace("unknown", tr("unknown", "cost")).replace("free", tr("free", "cost"))
