"""The table of a task's steps, in order."""

import bisect

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QVBoxLayout

from app.protocol.limits import format_single_line
from app.protocol.task import Step, Task
from app.ui.formatting import format_duration, isolate_bidi
from app.ui.theme import NUMBER_ALIGNMENT
from app.ui.translation import tr
from app.ui.widgets.labels import HintLabel

COLUMNS = ("#", tr("Step"), tr("Model"), tr("Action"), tr("Tokens"))
_WIDTH_SAMPLES = {0: "000", 2: "000 ms", 3: "000 ms", 4: "000,000"}


class Timeline(QTreeWidget):
    def __init__(self) -> None:
        super().__init__()
        self.steps: dict[int, Step] = {}
        self.action_ms = 0.0
        self._numbers: list[int] = []
        self.setAccessibleName(tr("Steps"))
        self.setHeaderLabels(COLUMNS)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setAlternatingRowColors(True)
        self._hint = HintLabel(tr("This task has taken no step."))
        QVBoxLayout(self.viewport()).addWidget(self._hint)
        header, text_width = self.header(), self.fontMetrics().horizontalAdvance
        header.setStretchLastSection(False)
        header.setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        # ResizeToContents would measure every row on each change.
        for column, sample in _WIDTH_SAMPLES.items():
            header.resizeSection(column, max(text_width(sample), text_width(COLUMNS[column])) + 16)
            self.headerItem().setTextAlignment(column, NUMBER_ALIGNMENT)

    @property
    def selected_step(self) -> Step | None:
        return next((self.steps[int(item.text(0))] for item in self.selectedItems()), None)

    def show_task(self, task: Task) -> None:
        specialists = {run.id: f"{run.profile}: " for run in task.agents if run.parent}
        new = [step for step in task.steps if step.number not in self.steps]
        for step in new:
            self._add_step(step, specialists.get(step.agent, ""))
        self._hint.setVisible(not self.steps)
        if new and not self.selectedItems():
            self.scrollToBottom()

    def _add_step(self, step: Step, agent_prefix: str) -> None:
        has_model_request, summary = step.usage.requests > 0, agent_prefix + format_single_line(step.summary)
        item = QTreeWidgetItem(
            [
                str(step.number),
                isolate_bidi(summary) if step.ok else tr("Failed: {step}").format(step=isolate_bidi(summary)),
                format_duration(step.usage.model_ms) if has_model_request else "",
                format_duration(step.action_ms),
                f"{step.usage.total_tokens:,}" if has_model_request else "",
            ]
        )
        item.setSizeHint(0, QSize(0, self.fontMetrics().height() + 8))
        for column in _WIDTH_SAMPLES:
            item.setTextAlignment(column, NUMBER_ALIGNMENT)
        self._numbers.insert(index := bisect.bisect(self._numbers, step.number), step.number)
        self.insertTopLevelItem(index, item)
        self.steps[step.number] = step
        self.action_ms += step.action_ms if step.tool != "delegate_task" else 0
