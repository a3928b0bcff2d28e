"""The widget that displays and answers a waiting task's request."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QComboBox, QHBoxLayout, QLineEdit

from app.protocol.commands import Answer
from app.protocol.limits import MAX_TEXT_CHARS
from app.protocol.task import ApprovalScope, UserRequest
from app.ui.theme import WARNING
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.panel import Panel
from app.ui.widgets.selectable import SelectableText

MIN_SCOPE_WIDTH = 80  # lets a long label shrink, instead of widening the card beyond the HUD
_SCOPE_LABELS: dict[ApprovalScope, str] = {
    "once": tr("Once"),
    "task": tr("For this task"),
    "always": tr("Always here"),
}
# Every approval of `change` lasts for the task, so "once" is not offered.
_CHANGE_SCOPE_LABELS: dict[ApprovalScope, str] = {
    "task": _SCOPE_LABELS["task"],
    "always": tr("Always on this site"),
}


class RequestBox(Panel):
    """Created for each request, so that a click can never answer a newer request."""

    def __init__(
        self,
        request: UserRequest,
        send_answer: Callable[[Answer], None],
        open_task_window: Callable[[], None] | None = None,
    ) -> None:
        super().__init__(WARNING)
        self.request = request
        self._send_answer = send_answer
        # One over the limit, so that excess text is rejected, not truncated.
        self.text = QLineEdit(self, maxLength=MAX_TEXT_CHARS + 1)
        self.text.setAccessibleName(tr("Your answer"))
        self.text.setPlaceholderText(tr("Your answer"))
        self.text.returnPressed.connect(self._accept_request)
        self.text.setVisible(request.kind == "question" and not open_task_window)
        self.scope = QComboBox(self)
        self.scope.setAccessibleName(tr("How long the approval lasts"))
        labels = _CHANGE_SCOPE_LABELS if request.risk == "change" else _SCOPE_LABELS
        self._scopes = [scope for scope in request.scopes if scope in labels]
        self.scope.addItems([labels[scope] for scope in self._scopes])
        self.scope.setMinimumWidth(MIN_SCOPE_WIDTH)
        self.scope.setVisible(len(self._scopes) > 1)
        yes, no = {
            "approval": (tr("Approve"), tr("Deny")),
            "question": (tr("Answer"), tr("Skip")),
            "handover": (tr("Resume"), tr("Skip")),
        }[request.kind]
        if open_task_window and request.kind == "question":
            self.accept_button = create_button(f"{yes}…", open_task_window)
        else:
            self.accept_button = create_button(yes, self._accept_request)
        self.decline_button = create_button(
            no, partial(send_answer, Answer(request_id=request.id, approve=False))
        )
        row = QHBoxLayout()
        row.addWidget(self.scope)
        row.addStretch(1)
        row.addWidget(self.decline_button)
        row.addWidget(self.accept_button)
        self.column.addWidget(SelectableText(request.text, tr("Request")))
        self.column.addWidget(self.text)
        self.column.addLayout(row)

    def _accept_request(self) -> None:
        request = self.request
        if request.kind == "question":
            self._send_answer(Answer(request_id=request.id, text=self.text.text()))
        else:
            scope = self._scopes[self.scope.currentIndex()] if self._scopes else "once"
            self._send_answer(Answer(request_id=request.id, approve=True, scope=scope))
