"""The window that displays token usage and cost, by day and by model."""

from collections import defaultdict
from datetime import date, timedelta

from PySide6.QtCore import QLocale, QSize, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QHBoxLayout,
    QHeaderView,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
)

from app.protocol.task import Task, Usage
from app.store.usage import UsageRow
from app.ui.formatting import format_cost
from app.ui.runtime_client import RuntimeClient
from app.ui.theme import NUMBER_ALIGNMENT
from app.ui.translation import tr
from app.ui.usage.usage_chart import TIER_STYLES, UsageChart
from app.ui.widgets.buttons import create_button
from app.ui.widgets.labels import HintLabel, PlainTextLabel
from app.ui.widgets.windows import resize_within_screen

COLUMNS = (tr("Model"), tr("Tier"), tr("Runs"), tr("Requests"), tr("Tokens"), tr("Cost"))


def _format_count(value: float) -> str:
    return QLocale().toString(round(value))


def _format_dollars(value: float) -> str:
    return f"${value:,.4f}" if 0 < value < 0.01 else f"${value:,.2f}"


class UsageWindow(QDialog):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__()
        self.setWindowTitle(tr("Usage"))
        resize_within_screen(self, 720, 520)
        self._client = client
        self.total = PlainTextLabel(bold=True)
        self.measure = QComboBox()
        self.measure.setAccessibleName(tr("What the chart shows"))
        self.measure.addItems([tr("Tokens"), tr("Cost")])
        self.period = QComboBox()
        self.period.setAccessibleName(tr("Period"))
        for days in (7, 30, 90):
            self.period.addItem(tr("Last %n day(s)", "", days), days)
        self.period.setCurrentIndex(1)
        self.chart = UsageChart()
        self.models = QTreeWidget()
        self.models.setRootIsDecorated(False)
        self.models.setAccessibleName(tr("Use by model"))
        self.models.setHeaderLabels(COLUMNS)
        header = self.models.header()
        header.setStretchLastSection(False)
        header.setMinimumSectionSize(80)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        _align_number_columns(self.models.headerItem())
        self.hint = HintLabel(tr("Ask for something, and the models that did it are listed here."))
        QVBoxLayout(self.models.viewport()).addWidget(self.hint)

        top = QHBoxLayout()
        top.addWidget(self.total, 1)
        top.addWidget(self.measure)
        top.addWidget(self.period)
        column = QVBoxLayout(self)
        column.setSpacing(12)
        column.addLayout(top)
        column.addWidget(self.chart, 2)
        column.addWidget(self.models, 1)
        column.addWidget(create_button(tr("Close"), self.close), 0, Qt.AlignmentFlag.AlignRight)
        self.measure.currentIndexChanged.connect(self._load_usage)
        self.period.currentIndexChanged.connect(self._load_usage)
        client.task_changed.connect(self._on_task_changed)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._load_usage()

    def _on_task_changed(self, task: Task) -> None:
        if task.ended and task.usage.requests and self.isVisible():
            self._load_usage()

    def _load_usage(self) -> None:
        usage = self._client.runtime.history.get_usage(self.period.currentData())
        self._client.run_command(self, usage, self._show_usage, supersede=True)

    def _show_usage(self, usage_rows: list[UsageRow]) -> None:
        shows_cost, today = self.measure.currentIndex() == 1, date.today()
        days: dict[date, dict[str, float]] = {
            today - timedelta(ago): defaultdict(float) for ago in reversed(range(self.period.currentData()))
        }
        models: dict[tuple[str, str, bool], Usage] = defaultdict(Usage)
        for row in usage_rows:
            if (tiers := days.get(date.fromisoformat(row.day))) is not None:
                tiers[row.tier] += row.usage.cost if shows_cost else row.usage.total_tokens
                models[row.model, row.tier, row.cloud] += row.usage
        self.chart.show_days(days, _format_dollars if shows_cost else _format_count)
        total = sum(models.values(), Usage())
        self.total.setText(
            tr("{tokens} tokens · Cost: {money}").format(
                tokens=_format_count(total.total_tokens), money=format_cost(total)
            )
        )
        self.models.clear()
        for (model, tier, cloud), usage in sorted(models.items(), key=lambda pair: -pair[1].total_tokens):
            location = tr("In the cloud") if cloud else tr("Locally")
            texts = [
                model,
                TIER_STYLES[tier][0],
                location,
                _format_count(usage.requests),
                _format_count(usage.total_tokens),
                format_cost(usage),
            ]
            _align_number_columns(item := QTreeWidgetItem(self.models, texts))
            item.setSizeHint(0, QSize(0, self.fontMetrics().height() + 8))
        self.hint.setVisible(not models)


def _align_number_columns(row: QTreeWidgetItem) -> None:
    for column in (3, 4, 5):
        row.setTextAlignment(column, NUMBER_ALIGNMENT)
