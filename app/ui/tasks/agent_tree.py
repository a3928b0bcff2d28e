"""The tree of a task's orchestrator and delegations, with the usage of each."""

from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from app.protocol.limits import format_single_line
from app.protocol.task import AgentRun, Task
from app.ui.formatting import STATUS_LABELS, format_cost
from app.ui.theme import NUMBER_ALIGNMENT
from app.ui.translation import tr

COLUMNS = (tr("Agent"), tr("Work"), tr("Status"), tr("Model"), tr("Tokens"), tr("Cost"))


class AgentTree(QTreeWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName(tr("Agents"))
        self.setHeaderLabels(COLUMNS)
        self.setUniformRowHeights(True)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        self.rows: dict[str, QTreeWidgetItem] = {}
        self._displayed_runs: dict[str, AgentRun] = {}

    def show_task(self, task: Task) -> None:
        self.setVisible(bool(task.agents))
        for run in task.agents:
            if self._displayed_runs.get(run.id) == run:
                continue
            self._displayed_runs[run.id] = run
            if run.id not in self.rows:
                parent_item = self.rows.get(run.parent or "")
                self.rows[run.id] = QTreeWidgetItem(parent_item) if parent_item else QTreeWidgetItem(self)
                self.rows[run.id].setExpanded(True)
            row = self.rows[run.id]
            cost = format_cost(run.usage) if run.usage.requests else ""
            texts = (
                run.profile,
                format_single_line(run.query),
                STATUS_LABELS[run.status],
                f"{run.model} ({run.tier})",
            )
            for column, text in enumerate((*texts, f"{run.usage.total_tokens:,}", cost)):
                row.setText(column, text)
            for column in (4, 5):
                row.setTextAlignment(column, NUMBER_ALIGNMENT)
