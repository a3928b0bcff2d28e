"""Derives a row's status and outcome text from its task."""

from collections.abc import Mapping

from app.protocol.actions import get_action
from app.protocol.automation import RowState, RowStatus
from app.protocol.task import CallStatus, RunOutcomeKind, Task
from app.routines.schema import Routine
from app.store.tasks import TaskRepository

TASK_DELETED_MESSAGE = "Its task is no longer in history."
UNCERTAIN_MESSAGE = "It may have been done in part or in full."
_EVIDENCE_MESSAGES: dict[RunOutcomeKind | None, str] = {
    RunOutcomeKind.NOTHING_SENT: "Nothing was sent.",
    RunOutcomeKind.REJECTED: "The site rejected it.",
    RunOutcomeKind.ACCEPTED: "A change was saved before it stopped, so it is not run again.",
    RunOutcomeKind.NO_REPLY: f"It was sent, and no reply confirmed it. {UNCERTAIN_MESSAGE}",
}
_UNSAFE_KINDS = (RunOutcomeKind.ACCEPTED, RunOutcomeKind.NO_REPLY)


def get_evidence(task: Task) -> RunOutcomeKind | None:
    """A run with an accepted write and an unanswered one counts as accepted, so that it is never retried."""
    kind = task.run_outcome.kind if task.run_outcome else None
    if kind is RunOutcomeKind.NO_REPLY and any(
        write.outcome == "accepted" for step in task.steps for write in step.writes
    ):
        return RunOutcomeKind.ACCEPTED
    return kind


def classify_task(task: Task, routine: Routine | None = None) -> RowStatus:
    """Return "failed" or "waiting", which are retried automatically, only if `task` had no side effect."""
    if task.status == "completed":
        return "done"
    kind = get_evidence(task)
    if kind in _UNSAFE_KINDS if kind else _may_have_effect(task, routine):
        return "unsure"
    return "failed" if task.status == "failed" or kind is RunOutcomeKind.REJECTED else "waiting"


def apply_attempt(row: RowState, task: Task, routine: Routine) -> RowState:
    """Return `row` after `task`, which has ended and includes its steps."""
    status, evidence = classify_task(task, routine), get_evidence(task)
    if row.status == "unsure" and status not in ("done", "unsure"):
        status, evidence = "unsure", row.evidence  # the earlier attempt may have taken effect
    return _add_task_fields(row.model_copy(update={"status": status, "evidence": evidence}), task)


def _may_have_effect(task: Task, routine: Routine | None) -> bool:
    """Judge a task that has no evidence about its writes, such as a plugin call, by its actions."""
    steps = routine.all_steps if routine else []
    may_have_effect = any(
        (not get_action(step.tool).idempotent or step.arguments.get("enter"))
        and step.planned
        and step.status is not CallStatus.DENIED
        for step in task.steps
    )
    # A cancellation or timeout may have interrupted a step, which is then not recorded.
    if not task.steps or task.steps[-1].ok or task.status == "cancelled":
        max_step_count = sum(step.ok for step in task.steps) + sum(step.optional for step in steps) + 1
        max_step_count += sum(step.do in ("read", "ask", "hand_over") for step in steps[:max_step_count])
        if any(get_action(step.do).is_control or step.channel for step in steps):
            max_step_count = len(steps)  # the recorded steps do not tell how far it got
        may_have_effect |= any(
            not get_action(step.do).idempotent or step.enter for step in steps[:max_step_count]
        )
        may_have_effect |= task.usage.requests > 0
    return may_have_effect


def _format_outcome(row: RowState, task: Task | None) -> str:
    if row.status == "waiting":
        return ""
    if row.status == "done":
        return (task.result or "") if task else TASK_DELETED_MESSAGE
    message = (task.error or "It was stopped.") if task else TASK_DELETED_MESSAGE
    note = _EVIDENCE_MESSAGES.get(row.evidence, UNCERTAIN_MESSAGE if row.status == "unsure" else "")
    if row.evidence is RunOutcomeKind.REJECTED and task and task.run_outcome and task.run_outcome.message:
        return f"The site rejected it: {task.run_outcome.message}"
    return f"{note} {message}".strip()


def _add_task_fields(row: RowState, task: Task | None) -> RowState:
    # After a crash, only the task has the evidence. It may lack the last write, so it never clears a row.
    if task and row.status == "unsure" and not row.evidence and get_evidence(task) in _UNSAFE_KINDS:
        row = row.model_copy(update={"evidence": get_evidence(task)})
    return row.model_copy(
        update={
            "outcome": _format_outcome(row, task),
            "outputs": task.outputs if task else {},
            "task_id": task and task.id,
        }
    )


async def load_outcomes(rows: Mapping[int, RowState], history: TaskRepository) -> dict[int, RowState]:
    """Return `rows` with outcomes from `history`. A row whose task was deleted loses its `task_id`."""
    tasks = await history.list_by_ids([row.task_id for row in rows.values() if row.task_id])
    tasks_by_id = {task.id: task for task in tasks}
    for (
        row
    ) in rows.values():  # after a crash, only the steps show a write that was accepted earlier in the row
        task = tasks_by_id.get(row.task_id or "")
        if task and not row.evidence and get_evidence(task) is RunOutcomeKind.NO_REPLY:
            tasks_by_id[task.id] = await history.get_task(task.id) or task
    return {
        row_number: row
        if row.status == "skipped"
        else _add_task_fields(row, tasks_by_id.get(row.task_id or ""))
        for row_number, row in rows.items()
    }
