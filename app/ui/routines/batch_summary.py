"""Formats row statuses and batch totals as display text."""

from PySide6.QtCore import QLocale

from app.protocol.automation import Batch
from app.ui.translation import tr


def format_batch_summary(batch: Batch) -> str:
    counts = batch.counts
    total = sum(counts.values()) - counts["skipped"]
    count_labels = {
        "failed": tr("%n failed", "", counts["failed"]),
        "unsure": tr("%n to check", "", counts["unsure"]),
        "skipped": tr("%n skipped", "", counts["skipped"]),
    }
    done = tr("{done} of %n row(s) done", "", total).format(done=QLocale().toString(counts["done"]))
    return " · ".join(
        [done, *(count_labels[kind] for kind, count in counts.items() if count and kind in count_labels)]
    )
