"""Dialogs that edit a routine's TOML and compare a routine with its repaired version."""

from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QDialogButtonBox, QPlainTextEdit, QWidget

from app.automation.step_listing import list_diff_lines
from app.protocol.errors import ConflictError
from app.routines.repository import StoredRoutine
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.form import SubmitDialog
from app.ui.widgets.windows import resize_within_screen


def _create_text_box(text: str, name: str) -> QPlainTextEdit:
    box = QPlainTextEdit(text)
    box.setAccessibleName(name)
    box.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    box.setTabChangesFocus(True)
    return box


class RoutineEditorDialog(SubmitDialog):
    def __init__(self, client: RuntimeClient, parent: QWidget, name: str, text: str) -> None:
        description = tr("A step loses its approval when it, or a step before it, is changed.")
        super().__init__(
            client, parent.window(), tr("Edit {name}").format(name=name), description, tr("Save")
        )
        resize_within_screen(self, 760, 620)
        self._warned_text = ""
        self.text = _create_text_box(text, tr("The routine's file"))
        self.column.insertWidget(1, self.text, 1)
        self.text.setFocus()
        routines = client.runtime.routines

        async def save_text(edited: str) -> None:
            nonlocal text
            before, text = text, await routines.export_routine(name)
            if text != before:
                raise ConflictError(
                    tr("The file was changed elsewhere meanwhile. Save again to overwrite that.")
                )
            await routines.save_routine(name, edited)

        # toPlainText would turn a no-break space in an element's name into an ordinary one.
        self.open_with_command(lambda: save_text(self.text.document().toRawText().replace("\u2029", "\n")))

    def reject(self) -> None:
        if self.text.document().isModified() and self._warned_text != self.text.toPlainText():
            self._warned_text = self.text.toPlainText()
            self.status_message.show_warning(tr("Your changes are not saved. Cancel again to discard them."))
        else:
            super().reject()


class RepairReviewDialog(SubmitDialog):
    def __init__(self, client: RuntimeClient, parent: QWidget, stored_routine: StoredRoutine) -> None:
        description = tr("Steps with − are dropped, and steps with + take their place.")
        super().__init__(
            client, parent.window(), tr("Mended routine"), description, tr("Use the mended routine")
        )
        resize_within_screen(self, 720, 480)
        routine = stored_routine.require_routine()
        diff_lines = list_diff_lines(routine, stored_routine.repaired or routine)
        self.changes = _create_text_box("\n".join(diff_lines), tr("Changes"))
        self.changes.setReadOnly(True)
        self.column.insertWidget(1, self.changes, 1)
        routines = client.runtime.routines
        self.discard_button = self.buttons.addButton(
            tr("Discard it"), QDialogButtonBox.ButtonRole.DestructiveRole
        )
        self.discard_button.clicked.connect(
            lambda: self.submit_command(lambda: routines.discard_repair(stored_routine.name))
        )
        self.open_with_command(lambda: routines.accept_repair(stored_routine.name))
