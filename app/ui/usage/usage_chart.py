"""A bar chart of daily usage, stacked by tier."""

import math
from collections.abc import Callable, Mapping
from datetime import date

from PySide6.QtCore import QDate, QEvent, QLocale, QRectF, Qt
from PySide6.QtGui import QColor, QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from app.ui.formatting import format_tooltip
from app.ui.theme import ACCENT, SPACING
from app.ui.translation import tr

TIER_STYLES = {"local": (tr("Local tier"), QColor("#94a3b8")), "frontier": (tr("Frontier tier"), ACCENT)}
DailyUsage = Mapping[date, Mapping[str, float]]
_MIDDLE = Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignAbsolute | _MIDDLE


def round_up(value: float) -> float:
    """Round `value` up to an axis maximum whose half is also a round number."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10) if step * power >= value)


def _format_day(day: date) -> str:
    return QLocale().toString(QDate(day.year, day.month, day.day), tr("d MMM", "a day under a chart"))


class UsageChart(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName(tr("Use by day and tier"))
        self.setMinimumHeight(200)
        self.days: DailyUsage = {}
        self._format_value: Callable[[float], str] = str
        self._plot = QRectF()

    def show_days(self, days: DailyUsage, format_value: Callable[[float], str]) -> None:
        self.days, self._format_value = days, format_value
        self.setAccessibleDescription(
            "; ".join(self._describe_day(day) for day in days if any(days[day].values()))
        )
        self.update()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and self._plot.contains(event.pos()):
            index = int((event.x() - self._plot.left()) / self._plot.width() * len(self.days))
            day = list(self.days)[min(index, len(self.days) - 1)]
            QToolTip.showText(event.globalPos(), format_tooltip(self._describe_day(day)), self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.days:
            return
        max_total = max(sum(tiers.values()) for tiers in self.days.values())
        axis_max, line_height = round_up(max_total) if max_total else 0, self.fontMetrics().height()
        tick_labels = {
            share: self._format_value(axis_max * share) for share in ((0, 0.5, 1) if axis_max else (0,))
        }
        left = max(map(self.fontMetrics().horizontalAdvance, tick_labels.values())) + SPACING
        self._plot = plot = QRectF(self.rect()).adjusted(
            left, 2.2 * line_height, -SPACING, -line_height - SPACING
        )
        text_color, grid_color = self.palette().placeholderText().color(), self.palette().text().color()
        grid_color.setAlpha(36)
        with QPainter(self) as painter:
            painter.setPen(text_color)
            for share, text in tick_labels.items():
                y = round(plot.bottom() - plot.height() * share)
                painter.fillRect(QRectF(plot.left(), y, plot.width(), 1), grid_color)
                painter.drawText(QRectF(0, y - line_height / 2, left - SPACING, line_height), _RIGHT, text)
            self._paint_bars(painter, axis_max, line_height)
            if not axis_max:
                painter.drawText(plot, Qt.AlignmentFlag.AlignCenter, tr("None in these days."))
            painter.setPen(self.palette().text().color())
            self._paint_legend(painter, line_height)

    def _paint_bars(self, painter: QPainter, axis_max: float, line_height: int) -> None:
        plot = self._plot
        pitch, label = plot.width() / len(self.days), self.fontMetrics().horizontalAdvance("00 MMM") + SPACING
        for index, (day, tiers) in enumerate(self.days.items()):
            x, y = plot.left() + index * pitch, plot.bottom()
            for tier, (_, color) in TIER_STYLES.items():
                if value := tiers.get(tier):
                    height = max(plot.height() * value / axis_max, 1)
                    painter.fillRect(QRectF(x + pitch * 0.15, y := y - height, pitch * 0.7, height), color)
            if (len(self.days) - 1 - index) % math.ceil(1.5 * label / pitch) == 0:
                start = min(x + (pitch - label) / 2, self.width() - label)
                box = QRectF(start, plot.bottom() + SPACING / 2, label, line_height)
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, _format_day(day))

    def _paint_legend(self, painter: QPainter, line_height: int) -> None:
        x = self._plot.left()
        for name, color in TIER_STYLES.values():
            width = self.fontMetrics().horizontalAdvance(name) + 2
            painter.fillRect(QRectF(x, line_height / 2 - 5, 10, 10), color)
            painter.drawText(QRectF(x + 16, 0, width, line_height), _MIDDLE, name)
            x += width + 36

    def _describe_day(self, day: date) -> str:
        tiers = (
            f"{name} {self._format_value(self.days[day].get(tier, 0))}"
            for tier, (name, _) in TIER_STYLES.items()
        )
        return f"{_format_day(day)}: {', '.join(tiers)}"
