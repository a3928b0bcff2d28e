"""The dialog that records a routine from the user's actions in the agent's browser or on the desktop."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from app.protocol.task import Task
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.form import ChoiceBox, SubmitDialog, add_form_row

DESCRIPTION = tr(
    "Do the chore once yourself. Your clicks and typing become a routine, with no model. "
    "A web site's password goes to the system's keyring, and a program's is not recorded."
)
SCOPE_LABELS = {
    "browser": tr("Deskhand's browser"),
    "desktop": tr("My programs"),
    "both": tr("Both"),
}


class RecordDialog(SubmitDialog):
    def __init__(self, client: RuntimeClient, parent: QWidget, select_routine: Callable[[str], None]) -> None:
        super().__init__(client, parent, tr("Teach a routine"), DESCRIPTION, tr("Start recording"))
        self._agent = client.runtime.agent
        self._select_routine = select_routine
        self.task_id: str | None = None
        self.name = self.add_line_edit(tr("Name"))
        self.scope = ChoiceBox(SCOPE_LABELS)
        add_form_row(self.fields, tr("Record in"), self.scope)
        self.url = self.add_line_edit(tr("Start at"))
        self.url.setPlaceholderText("https://example.com")
        self.scope.currentIndexChanged.connect(lambda: self._set_recording_task(None))
        self.ok_button.clicked.connect(self._start_or_finish)
        client.task_changed.connect(self._show_task)

    def reject(self) -> None:
        # A recording is starting, and must not continue without its dialog.
        if not self.ok_button.isEnabled() and not self.task_id:
            return
        if self.task_id:
            self.client.run_command(self, self._agent.cancel_task(self.task_id))
        super().reject()

    def _start_or_finish(self) -> None:
        routines = self.client.runtime.routines
        if self.task_id:
            self.client.run_command(
                self.status_message, routines.finish_recording(self.task_id), disable=self.ok_button
            )
        elif (scope := self.scope.get_value()) == "both" and not self.url.text().strip():
            self.status_message.show_warning(tr("Give the address at which the browser starts."))
            self.url.setFocus()
        else:
            url = "" if scope == "desktop" else self.url.text().strip()
            command = routines.start_recording(self.name.text(), url, desktop=scope != "browser")
            self.client.run_command(self.status_message, command, self._on_started, disable=self.ok_button)

    def _on_started(self, task: Task) -> None:
        self._set_recording_task(task.id)
        # The task may have ended already.
        self.client.run_command(self.status_message, self._agent.get_task(task.id), self._show_task)

    def _set_recording_task(self, task_id: str | None) -> None:
        self.task_id = task_id
        recording_text = tr("Recording. Do the chore, then come back and choose Finish.")
        self.description_label.setText(recording_text if task_id else DESCRIPTION)
        self.ok_button.setText(tr("Finish") if task_id else tr("Start recording"))
        for field in (self.name, self.scope):
            field.setEnabled(not task_id)
        self.url.setEnabled(not task_id and self.scope.get_value() != "desktop")

    def _show_task(self, task: Task) -> None:
        """Handle the end of the recording task, which its card can also finish or cancel."""
        if task.id != self.task_id or not task.ended:
            return
        self._set_recording_task(None)
        if task.status == "completed":
            self.accept()
            self._select_routine(" ".join(self.name.text().split()))
        else:
            self.status_message.show_warning(task.error or tr("The recording was cancelled."))
