"""The tab that runs a routine for each row of a file, with preview, start, stop and resume."""

from pathlib import Path
from typing import Literal

import shiboken6
from PySide6.QtCore import QTimer, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QCheckBox, QComboBox, QProgressBar, QTableView, QVBoxLayout, QWidget

from app.protocol.automation import AmbiguousRowsError, Batch, BatchRequest, DuplicateRowsError, TableInfo
from app.protocol.errors import ConflictError, DeskhandError
from app.routines.repository import StoredRoutine
from app.routines.schema import Routine
from app.ui.routines.batch_summary import format_batch_summary
from app.ui.routines.column_mapping import ColumnMappingForm
from app.ui.routines.rows_table import RowsModel
from app.ui.routines.run_tab import needs_approval
from app.ui.runtime_client import RuntimeClient
from app.ui.tasks.stop_screenshot import StopScreenshot
from app.ui.theme import SPACING
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.file_dialogs import choose_file
from app.ui.widgets.form import SubmitDialog, create_row_layout, set_tab_order
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.status_message import StatusMessage

DEBOUNCE_MS = 250
MAX_COLUMN_WIDTH = 220


class RowsTab(QWidget):
    def __init__(self, client: RuntimeClient, stored_routine: StoredRoutine) -> None:
        super().__init__()
        self._client = client
        self._batches = client.runtime.batches
        self._name = stored_routine.name
        self._routine: Routine | None = None
        self._latest_batch_state: tuple[str, str] | None = None  # ID and status of the newest batch
        self._results_path: str | None = None
        self._questioned_row: int | None = None  # the row that `run_row` and `skip_row` apply to
        self.request: BatchRequest | None = None
        self.batch: Batch | None = None
        self.columns: ColumnMappingForm | None = None
        self.file = PlainTextLabel(muted=True)
        self.choose_button = create_button(tr("Choose a file…"), self._choose_file)
        self.reload_button = create_button(tr("Read again"), self._reload_table)
        self.sheet = QComboBox()
        self.sheet.setAccessibleName(tr("Sheet"))
        self.sheet.textActivated.connect(self._choose_sheet)
        self.as_written = QCheckBox(tr("Use dates and numbers exactly as they are written"))
        self.as_written.clicked.connect(self._on_mapping_changed)
        self.heal = QCheckBox(tr("Let a model take over if a step no longer fits"))
        self.heal.clicked.connect(self._on_mapping_changed)
        self.approval_hint = PlainTextLabel(
            tr("A step asks first, for each row, unless you approve it under Run."), muted=True
        )
        self.error_message = StatusMessage()
        self.model = RowsModel(self)
        self.table = QTableView()
        self.table.setAccessibleName(tr("Rows"))
        self.table.setModel(self.model)
        self.table.setTabKeyNavigation(False)
        self.table.setWordWrap(False)
        self.table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.table.horizontalHeader().setStretchLastSection(True)
        self.table.selectionModel().currentRowChanged.connect(self._show_outcome)
        self.model.modelReset.connect(self._fit_columns)
        self.outcome = PlainTextLabel()
        self.screenshot = StopScreenshot(client)
        self.details_button = create_button(tr("Details"), self._open_row_task)
        self._row_task_id: str | None = None
        outcome_panel = QWidget()
        outcome_panel.setLayout(
            outcome_row := create_row_layout(self.screenshot, self.outcome, self.details_button)
        )
        outcome_row.setContentsMargins(0, 0, 0, 0)
        outcome_row.setStretch(1, 1)
        self.progress = QProgressBar(textVisible=False)
        self.progress.setAccessibleName(tr("Progress"))
        self.progress.setFixedHeight(6)
        self.summary = PlainTextLabel()
        self.start_button = create_button("", lambda: self._start_batch(self.start_button))
        self.stop_button = create_button(
            tr("Stop after this row"),
            lambda: self._client.run_command(
                self.error_message, self._batches.stop_batch(stored_routine.name)
            ),
        )
        self.retry_button = create_button(tr("Run the rows to check…"), self._confirm_retry)
        self.resume_button = create_button(tr("Leave out those rows"), self._resume_batch)
        self.run_row = create_button("", lambda: self._decide_row("run_rows"))
        self.skip_row = create_button("", lambda: self._decide_row("skip_rows"))
        self.restart_button = create_button(tr("Start over…"), self._confirm_restart)
        self.results_button = create_button(tr("Open results"), self._open_results)
        self._debounce_timer = QTimer(self, singleShot=True, interval=DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._load_preview)

        self._options_panel = QWidget()
        top = create_row_layout(self.file, self.sheet, self.reload_button, self.choose_button)
        top.setStretch(0, 1)
        self._options_layout = QVBoxLayout(self._options_panel)
        self._options_layout.setContentsMargins(0, 0, 0, 0)
        self._options_layout.addLayout(top)
        self._options_layout.addWidget(self.as_written)
        self._options_layout.addWidget(self.heal)
        self._options_layout.addWidget(self.approval_hint)
        column = QVBoxLayout(self)
        column.setSpacing(SPACING)
        for widget in (
            self._options_panel,
            self.error_message,
            self.table,
            outcome_panel,
            self.progress,
            self.summary,
        ):
            column.addWidget(widget, int(widget is self.table))
        row_buttons = (self.skip_row, self.run_row)
        column.addLayout(
            create_row_layout(
                self.start_button,
                self.stop_button,
                *row_buttons,
                None,
                self.retry_button,
                self.resume_button,
                self.restart_button,
                self.results_button,
            )
        )
        self.sheet.hide()
        self._show_batch(None)

    def show_routine(self, stored_routine: StoredRoutine) -> None:
        before, self._routine = self._routine, stored_routine.require_routine()
        self.choose_button.setEnabled(bool(self._routine.parameters))
        self.approval_hint.setVisible(needs_approval(stored_routine))
        if not self.request:
            self._show_batch(None)
        self._client.run_command(
            self, self._load_latest_batch(before is None, before not in (None, self._routine))
        )

    def use_file(self, path: Path) -> None:
        self._apply_request(BatchRequest(path=str(path)))

    async def _load_latest_batch(self, is_first_load: bool, is_edited: bool) -> None:
        """Display the latest batch, which may also have been started from the CLI."""
        batch = await self._batches.get_latest_batch(self._name)
        last = await self._batches.get_last_request(self._name) if is_first_load and not batch else None
        if not shiboken6.isValid(self):
            return
        previous_state, self._latest_batch_state = (
            self._latest_batch_state,
            (batch.id, batch.status) if batch else None,
        )
        if batch and (batch.status != "idle" or previous_state != self._latest_batch_state):
            if not previous_state or previous_state[0] != batch.id:
                option_resets = {"again": False, "resume": False, "retry": False, "results": None}
                self._apply_request(batch.order.model_copy(update=option_resets), batch)
            self._show_batch(batch)
            self.error_message.show_warning(batch.problem or "")
        elif last and not self.request:  # the user may have chosen a file meanwhile
            self._apply_request(last)
        elif is_edited and self.request:
            self._reload_table()

    def _show_error(self, error: DeskhandError) -> None:
        self.error_message.show_warning(str(error))
        self.restart_button.setVisible(isinstance(error, ConflictError))  # a completed row has changed
        self.resume_button.setVisible(isinstance(error, DuplicateRowsError))
        if isinstance(error, AmbiguousRowsError):
            self._show_row_buttons(error.row_numbers[0], can_skip=True)

    def _choose_file(self) -> None:
        name_filter = tr("Tables (*.csv *.tsv *.txt *.xlsx *.xlsm)")
        choose_file(self, tr("Choose a file with a row for each run"), self.use_file, name_filter)

    def _choose_sheet(self, sheet: str) -> None:
        if self.request:
            self._apply_request(
                self.request.model_copy(update={"sheet": sheet, "run_rows": [], "skip_rows": []})
            )

    def _reload_table(self) -> None:
        if self.request:  # editing the file may have renumbered the rows
            self._apply_request(self.request.model_copy(update={"run_rows": [], "skip_rows": []}))

    def _apply_request(self, request: BatchRequest, run: Batch | None = None) -> None:
        def show_table_info(table_info: TableInfo) -> None:
            self.sheet.clear()
            self.sheet.addItems(table_info.sheets)
            self.sheet.setCurrentText(request.sheet or "")
            self.sheet.setVisible(len(table_info.sheets) > 1)
            assert self._routine
            self.columns = ColumnMappingForm(self._routine, table_info, request, self._on_mapping_changed)
            self._options_layout.insertWidget(1, self.columns)
            buttons = (
                self.details_button,
                self.start_button,
                self.stop_button,
                self.skip_row,
                self.run_row,
                self.retry_button,
                self.resume_button,
                self.restart_button,
                self.results_button,
            )
            set_tab_order(self.columns, self.as_written, self.heal, self.table, *buttons)
            if not run:
                self._load_preview()

        self.request = request
        self._debounce_timer.stop()
        if self.columns:
            self.columns.hide()
            self.columns.deleteLater()
            self.columns = None
        self.sheet.hide()
        self.as_written.setChecked(request.as_written)
        self.heal.setChecked(request.heal)
        self.error_message.show_warning("")
        self._show_batch(run)
        table_info = self._batches.get_table_info(self._name, request.path, request.sheet)
        self._client.run_command(self, table_info, show_table_info, self._show_error, supersede=True)

    def _on_mapping_changed(self) -> None:
        """Clear the preview, so that a batch cannot start before its new values are displayed."""
        self._client.cancel_command(self)
        self._show_batch(None)
        self._debounce_timer.start()

    def _load_preview(self) -> None:
        if not (self.request and self.columns):
            return
        sheet = self.sheet.currentText() or None
        self.request = self.request.model_copy(
            update={
                **self.columns.get_mapping(),
                "sheet": sheet,
                "as_written": self.as_written.isChecked(),
                "heal": self.heal.isChecked(),
            }
        )
        if unmapped := self.columns.unmapped_parameters:
            self.error_message.show_warning(
                tr("Choose where these come from: {names}.").format(names=", ".join(unmapped))
            )
        else:
            self.error_message.show_warning("")
            preview = self._batches.preview_batch(self._name, self.request)
            self._client.run_command(self, preview, self._show_batch, self._show_error, supersede=True)

    def _show_batch(self, batch: Batch | None) -> None:
        self.batch, request = batch, self.request
        is_running = bool(batch and batch.status != "idle")
        counts = batch.counts if batch else {}
        has_started = any(counts.get(kind) for kind in ("done", "failed", "unsure"))
        if request:
            self.file.setText(Path(request.path).name)
        elif self.choose_button.isEnabled():
            self.file.setText(tr("Run the routine once for each row of a CSV or Excel file."))
        else:
            self.file.setText(tr("This routine has no values that a row could fill."))
        self._options_panel.setEnabled(not is_running)
        self.model.show_batch(batch)
        self._show_outcome()
        self.summary.show_text(format_batch_summary(batch) if batch else "")
        total = sum(counts.values()) - counts.get("skipped", 0)
        self.progress.setRange(0, total or 1)
        self.progress.setValue(total - batch.to_do if batch else 0)
        to_do = batch.to_do if batch else 0
        self.start_button.setText(
            tr("Go on with %n row(s)", "", to_do) if has_started else tr("Run %n row(s)", "", to_do)
        )
        self.stop_button.setEnabled(bool(batch and batch.status == "running"))
        self._results_path = batch.results if batch and has_started else None
        for widget, is_visible in (
            (self.reload_button, request),
            (self.as_written, request),
            (self.heal, request),
            (self.progress, is_running),
            (self.start_button, to_do and not is_running),
            (self.stop_button, is_running),
            (self.retry_button, batch and not is_running and any(row.is_retryable for row in batch.rows)),
            (self.resume_button, False),
            (self.restart_button, has_started and not is_running),
            (self.results_button, self._results_path),
        ):
            widget.setVisible(bool(is_visible))

    def _show_outcome(self) -> None:
        index, rows = self.table.currentIndex().row(), self.batch.rows if self.batch else ()
        row = rows[index] if 0 <= index < len(rows) else None
        self._row_task_id = row.task_id if row else None
        self.outcome.show_text(row.outcome[:600] if row else "")
        self.details_button.setVisible(bool(self._row_task_id))
        self.screenshot.show_task(row.task_id if row and row.status in ("failed", "unsure") else None)
        is_idle = self.batch and self.batch.status == "idle"
        self._show_row_buttons(
            row.number if is_idle and row and row.status == "skipped" else None, can_skip=False
        )

    def _open_row_task(self) -> None:
        self._client.navigation.task_requested.emit(self._row_task_id)

    def _show_row_buttons(self, row_number: int | None, *, can_skip: bool) -> None:
        self._questioned_row = row_number
        self.run_row.setText(tr("Include row {number}").format(number=row_number))
        self.skip_row.setText(tr("Skip row {number}").format(number=row_number))
        self.run_row.setVisible(row_number is not None)
        self.skip_row.setVisible(can_skip)

    def _decide_row(self, option: Literal["run_rows", "skip_rows"]) -> None:
        if self.request and (row_number := self._questioned_row):
            decisions = {
                "run_rows": [number for number in self.request.run_rows if number != row_number],
                "skip_rows": [number for number in self.request.skip_rows if number != row_number],
            }
            decisions[option].append(row_number)
            self._apply_request(self.request.model_copy(update=decisions))

    def _fit_columns(self) -> None:
        for index in range(self.model.columnCount() - 1):
            self.table.resizeColumnToContents(index)
            self.table.setColumnWidth(
                index, min(max(self.table.columnWidth(index) + SPACING, 84), MAX_COLUMN_WIDTH)
            )

    def _start_batch(self, trigger_button: QWidget) -> None:
        if self.request:
            self._client.run_command(
                self.error_message,
                self._batches.start_batch(self._name, self.request),
                disable=trigger_button,
            )

    def _confirm_retry(self) -> None:
        description = tr(
            "The rows to check may have been done, in part or in full. Look first: "
            "a row that did count would be done twice. A row with a saved change is not run."
        )
        self._confirm_start(tr("Run the rows to check"), description, "retry")

    def _resume_batch(self) -> None:
        if self.request:
            self._apply_request(self.request.model_copy(update={"resume": True}))

    def _confirm_restart(self) -> None:
        description = tr("Every row is run, also those that are done. The results go to a new file.")
        self._confirm_start(tr("Start over"), description, "again")

    def _confirm_start(self, verb: str, description: str, option: str) -> None:
        if request := self.request:
            form = SubmitDialog(self._client, self.window(), verb, description, verb)
            form.cancel_button.setDefault(True)
            form.cancel_button.setFocus()
            form.open_with_command(
                lambda: self._batches.start_batch(self._name, request.model_copy(update={option: True}))
            )

    def _open_results(self) -> None:
        if self._results_path:
            QDesktopServices.openUrl(QUrl.fromLocalFile(self._results_path))
