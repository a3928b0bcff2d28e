"""The task context in which a routine's steps run."""

from collections.abc import Callable

from app.loop.context import TaskContext, TaskContextProxy
from app.loop.tool import Risk
from app.protocol.task import Step
from app.routines.replay.site_trust import SiteTrust
from app.routines.replay.write_history import WriteHistory
from app.routines.replay.write_ledger import WriteLedger


class StepContext(TaskContextProxy):
    """Applies the current step's stored approval to its action and to later dialogs and requests."""

    def __init__(self, task: TaskContext, site_trust: SiteTrust, history: WriteHistory | None = None) -> None:
        super().__init__(task)
        self.history = history or WriteHistory()
        self.ledger = WriteLedger(task.set_run_outcome)
        self._site_trust = site_trust
        self.is_model_acting = False
        self.steps: list[Step] = []
        self.is_denied = False
        self._is_preapproved: Callable[[Risk], bool] = lambda _: False
        self._retry_approvals: set[Risk] = set()
        self._user_approvals: set[Risk] = set()

    @property
    def is_routine_trusted(self) -> bool:
        return self._site_trust.is_trusted

    def begin_step(self, is_preapproved: Callable[[Risk], bool]) -> None:
        """Begin a recorded step. `is_preapproved` applies until the next one, as a write can be delayed."""
        if is_preapproved is self._is_preapproved:  # a retry keeps its approvals
            return
        self._is_preapproved, self.is_model_acting = is_preapproved, False
        self._retry_approvals, self._user_approvals = set(), set()

    def begin_model_step(self) -> None:
        """Suspend the routine's approvals and its site trust, which do not apply to a model."""
        self.begin_step(lambda _: False)
        self.is_model_acting = True

    async def request_approval(self, risk: Risk) -> bool:
        if self._is_preapproved(risk) or risk in self._retry_approvals:
            return True
        if self.is_model_acting:  # the model is told of a denial, and decides how to continue
            return await self._parent.request_approval(risk)
        if is_approved := await self._site_trust.request_approval(risk, self._parent):
            self._user_approvals.add(risk)
        self.is_denied |= not is_approved
        return is_approved

    def reuse_approvals(self) -> None:
        """Reuse the user's approvals for a retry of an action that was approved but not performed."""
        self._retry_approvals |= self._user_approvals

    def record_step(self, step: Step) -> None:
        self.steps.append(step)
        self._parent.record_step(step)
