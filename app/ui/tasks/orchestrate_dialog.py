"""The dialog that previews a handoff file, runs its entries unattended and displays their outcomes."""

import asyncio
from collections import Counter
from pathlib import Path

from PySide6.QtWidgets import (
    QDialog,
    QHBoxLayout,
    QHeaderView,
    QPlainTextEdit,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from app.automation.handoff import parser as handoff
from app.protocol.errors import DeskhandError
from app.protocol.limits import format_single_line
from app.protocol.task import FINAL_STATUSES, Status, Task
from app.ui.formatting import STATUS_LABELS
from app.ui.runtime_client import Command, RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.file_dialogs import choose_file
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.windows import resize_within_screen

HINT = tr(
    "Choose a Markdown file with a “Computed Golden Path” section. The swarm does its entries in order."
)


class OrchestrateDialog(QDialog):
    def __init__(self, client: RuntimeClient, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("Run a handoff file"))
        resize_within_screen(self, 720, 480)
        self._client = client
        self._text = ""
        self._instructions: list[str] = []
        self._outcomes: dict[int, tuple[Status, str]] = {}
        self._counts: Counter[Status] = Counter()
        self._row_by_task_id: dict[str, int] = {}
        self.file = PlainTextLabel(tr("No file is chosen."))
        self.choose_button = create_button(tr("Choose a file…"), self._choose_file)
        self.entries = QTreeWidget()
        self.entries.setAccessibleName(tr("Entries"))
        self.entries.setHeaderLabels((tr("Entry"), tr("Status")))
        self.entries.setRootIsDecorated(False)
        self.entries.header().setStretchLastSection(False)
        self.entries.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.entries.currentItemChanged.connect(self._show_details)
        self.details = QPlainTextEdit(readOnly=True)
        self.details.setAccessibleName(tr("The entry and its outcome"))
        self.details.setPlaceholderText(tr("Select an entry to see it in full, with its outcome."))
        self.note = PlainTextLabel(HINT)
        self.start_button = create_button(tr("Run"), lambda: self._run_operation(self._start_run()))
        self.stop_button = create_button(tr("Stop"), lambda: self._run_operation(self._stop_run()))

        top, bottom = QHBoxLayout(), QHBoxLayout()
        top.addWidget(self.file, 1)
        top.addWidget(self.choose_button)
        bottom.addWidget(self.note, 1)
        for control in (self.start_button, self.stop_button, create_button(tr("Close"), self.reject)):
            bottom.addWidget(control)
        column = QVBoxLayout(self)
        column.addLayout(top)
        column.addWidget(self.entries, 2)
        column.addWidget(self.details, 1)
        column.addLayout(bottom)
        client.task_changed.connect(self._on_task_changed)
        self._update_enabled_state()

    def open_file(self, path: str) -> None:
        self._run_operation(self._load_entries(Path(path)))

    def _choose_file(self) -> None:
        name_filter = tr("Markdown (*.md *.markdown *.txt)")
        choose_file(self, tr("Handoff file"), lambda file: self.open_file(str(file)), name_filter)

    def _run_operation(self, operation: Command[None]) -> None:
        def show_error(error: DeskhandError) -> None:
            self.note.setText(str(error))
            self._update_enabled_state()

        for control in (self.choose_button, self.start_button):
            control.setEnabled(False)
        self._client.run_command(self, operation, lambda _: self._update_enabled_state(), show_error)

    async def _load_entries(self, path: Path) -> None:
        self.file.setText(str(path))
        self._instructions, self._outcomes, self._row_by_task_id = [], {}, {}
        self.entries.clear()
        self._text = await asyncio.to_thread(handoff.read_handoff, path)
        self._instructions = await asyncio.to_thread(handoff.parse_entries, self._text)
        self.entries.addTopLevelItems(
            [QTreeWidgetItem([format_single_line(entry)]) for entry in self._instructions]
        )
        ready_text = tr("Nothing runs until you choose Run.")
        self.note.setText(ready_text if self._instructions else tr("The section has no numbered entries."))

    async def _start_run(self) -> None:
        agent = self._client.runtime.agent
        entries = await self._client.runtime.handoff.start_run(self._text)
        self._outcomes = dict.fromkeys(range(len(entries)), ("queued", ""))
        self._counts = Counter({"queued": len(entries)})
        self._row_by_task_id = {entry.task_id: row for row, entry in enumerate(entries) if entry.task_id}
        for row, entry in enumerate(entries):
            # A task may have progressed or ended before its ID was known here.
            task = await agent.get_task(entry.task_id) if entry.task_id else None
            if not task:
                self._show_outcome(row, "failed", entry.error or "")
            elif self._outcomes[row][0] == "queued":
                self._on_task_changed(task)

    async def _stop_run(self) -> None:
        # In forward order, each cancellation would start the next task.
        for task_id in reversed(self._row_by_task_id):
            await self._client.runtime.agent.cancel_task(task_id)

    def _on_task_changed(self, task: Task) -> None:
        if (row := self._row_by_task_id.get(task.id)) is not None:
            request_text = task.request.text + "\n" + tr("Answer in the main window.") if task.request else ""
            self._show_outcome(row, task.status, task.outcome if task.ended else request_text)

    def _show_outcome(self, row: int, status: Status, outcome: str) -> None:
        self._counts[self._outcomes[row][0]] -= 1
        self._counts[status] += 1
        self._outcomes[row] = status, outcome
        if item := self.entries.topLevelItem(row):
            item.setText(1, STATUS_LABELS[status])
        progress_template = tr("{done} of {all} succeeded so far. The run goes on if you close this window.")
        note = progress_template if self._is_running else tr("{done} of {all} succeeded.")
        self.note.setText(note.format(done=self._counts["completed"], all=len(self._outcomes)))
        self._show_details()
        self._update_enabled_state()

    @property
    def _is_running(self) -> bool:
        return any(count and status not in FINAL_STATUSES for status, count in self._counts.items())

    def _show_details(self) -> None:
        row, text = self.entries.currentIndex().row(), ""
        if 0 <= row < len(self._instructions):
            text = f"{self._instructions[row]}\n\n{self._outcomes.get(row, ('', ''))[1]}".strip()
        if text != self.details.toPlainText():
            self.details.setPlainText(text)

    def _update_enabled_state(self) -> None:
        self.choose_button.setEnabled(not self._is_running)
        self.start_button.setEnabled(bool(self._instructions) and not self._is_running)
        self.stop_button.setEnabled(self._is_running)
