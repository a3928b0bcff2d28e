"""The tab that displays a routine's parameters, steps and approvals."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtWidgets import QCheckBox, QHeaderView, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from app.automation.step_listing import format_step_line
from app.routines.repository import StoredRoutine
from app.routines.schema import RoutineStep, number_steps
from app.ui.routines.parameter_form import ParameterForm
from app.ui.runtime_client import RuntimeClient
from app.ui.theme import SPACING
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import SubmitDialog, create_row_layout, set_tab_order
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.status_message import StatusMessage


class RunTab(QWidget):
    def __init__(self, client: RuntimeClient, stored_routine: StoredRoutine) -> None:
        super().__init__()
        self._client = client
        self._runtime = client.runtime
        self._name = stored_routine.name
        self._stored_routine: StoredRoutine | None = None
        self._parameters: Mapping[str, object] = {}
        self.parameter_form = ParameterForm({})
        self.error_message = StatusMessage()
        self.run_button = create_button(tr("Run"), self._run_routine)
        self.dry_run_button = create_button(tr("Dry run"), partial(self._run_routine, dry_run=True))
        self.dry_run_button.setToolTip(tr("Shows what would be sent, and sends nothing"))
        self.restart_button = create_button(tr("Start over"), partial(self._run_routine, restart=True))
        self.restart_button.setToolTip(tr("Run continues a loop that stopped. This does every item again"))
        self.heal = QCheckBox(tr("Let a model take over if a step no longer fits"))
        self.heal.setChecked(True)
        self._run_controls = (self.run_button, self.dry_run_button, self.restart_button, self.heal)
        self.outputs_label = PlainTextLabel(muted=True)
        self.approve_button = create_button("", self._toggle_approval)
        self.steps = QTreeWidget()
        self.steps.setAccessibleName(tr("Steps"))
        self.steps.setHeaderLabels(["", tr("Step"), tr("Approval")])
        self.steps.setRootIsDecorated(False)
        self.steps.setWordWrap(True)
        header = self.steps.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        self.steps.currentItemChanged.connect(self._update_approve_button)
        self._column = QVBoxLayout(self)
        self._column.setSpacing(SPACING)
        self._column.addWidget(self.parameter_form)
        self._column.addLayout(create_row_layout(*self._run_controls, None))
        self._column.addWidget(self.error_message)
        self._column.addWidget(self.steps, 1)
        self._column.addWidget(self.outputs_label)
        self._column.addLayout(create_row_layout(None, self.approve_button))

    def show_routine(self, stored_routine: StoredRoutine) -> None:
        if stored_routine == self._stored_routine:
            return
        self._stored_routine, routine = stored_routine, stored_routine.require_routine()
        if routine.parameters != self._parameters:
            previous, self._parameters = self.parameter_form, routine.parameters
            self.parameter_form = ParameterForm(routine.parameters, self._rename_parameter)
            self._column.replaceWidget(previous, self.parameter_form)
            previous.hide()
            previous.deleteLater()
            set_tab_order(self.parameter_form, *self._run_controls, self.steps, self.approve_button)
            for name, field in self.parameter_form.fields.items():
                field.setText(previous.get_changed_values().get(name, field.text()))
                field.returnPressed.connect(self.run_button.click)
        index = self._step_index
        self.steps.clear()
        for entry in number_steps(routine.steps):
            approval = _format_approval(entry.step, entry.number in stored_routine.approved)
            QTreeWidgetItem(self.steps, [str(entry.number), format_step_line(entry), approval])
        self.restart_button.setVisible(any(step.do in ("for_each", "run") for step in routine.all_steps))
        output_names = ", ".join(routine.outputs)
        self.outputs_label.show_text(output_names and tr("Outputs: {names}").format(names=output_names))
        if index >= 0 and (item := self.steps.topLevelItem(index)):
            self.steps.setCurrentItem(item)
        self._update_approve_button()

    def focus_input(self) -> None:
        for field in self.parameter_form.fields.values():
            field.setFocus()
            field.selectAll()
            return
        self.run_button.setFocus()

    @property
    def _step_index(self) -> int:
        return self.steps.currentIndex().row()

    def _run_routine(self, *, dry_run: bool = False, restart: bool = False) -> None:
        self._client.run_command(
            self.error_message,
            self._runtime.routines.run_routine(
                self._name,
                self.parameter_form.get_changed_values(),
                allow_repair=self.heal.isChecked(),
                dry_run=dry_run,
                restart=restart,
            ),
            disable=self.dry_run_button if dry_run else self.restart_button if restart else self.run_button,
        )

    def _update_approve_button(self) -> None:
        stored_routine, index = self._stored_routine, self._step_index
        steps = stored_routine.require_routine().all_steps if stored_routine else ()
        approved = bool(stored_routine and index + 1 in stored_routine.approved)
        self.approve_button.setText(
            tr("Have this step ask again") if approved else tr("Approve this step in advance")
        )
        self.approve_button.setEnabled(0 <= index < len(steps) and steps[index].is_approvable)

    def _toggle_approval(self) -> None:
        number = self._step_index + 1
        approved = bool(self._stored_routine and number in self._stored_routine.approved)
        self._client.run_command(
            self.error_message, self._runtime.routines.set_step_approval(self._name, number, not approved)
        )

    def _rename_parameter(self, previous: str) -> None:
        description = tr("Use letters, digits and _. A file's column of this name fills the value.")
        form = SubmitDialog(self._client, self.window(), tr("Rename the value"), description, tr("Rename"))
        new = form.add_line_edit(tr("Name"), previous)
        form.open_with_command(
            lambda: self._runtime.automation.rename_parameter(self._name, previous, new.text().strip())
        )


def needs_approval(stored_routine: StoredRoutine) -> bool:
    return any(
        step.asks and n not in stored_routine.approved
        for n, step in enumerate(stored_routine.require_routine().all_steps, 1)
    )


def _format_approval(step: RoutineStep, approved: bool) -> str:
    if not step.is_approvable and step.asks:
        return tr("Always asks")
    return tr("Approved") if approved else tr("Asks first") if step.asks else ""
