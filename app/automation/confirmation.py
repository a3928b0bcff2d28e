"""Confirmation tasks, which ask the user about a schedule or a batch and then apply the answer.

The question is an ordinary approval request, so the window, the command line and HTTP all show it, and only
the user can answer it.
"""

from app.agent.registry import TaskOperation, TaskRegistry
from app.loop.context import TaskContext, TaskInput
from app.loop.tool import Risk
from app.protocol.automation import CONFIRMATION_RUN_PREFIX
from app.protocol.task import ApprovalScope, Task


class _OneTimeRisk(Risk):
    @property
    def scopes(self) -> tuple[ApprovalScope, ...]:
        return ("once",)


async def submit_confirmation(
    registry: TaskRegistry, task: Task, operation: TaskOperation, batch_id: str = ""
) -> Task:
    """`batch_id` is that of the batch that the question is about, so that its clients can find the task."""
    return await registry.submit_task(
        task.copy_with(run=CONFIRMATION_RUN_PREFIX + batch_id + task.id), TaskInput(), operation=operation
    )


async def request_confirmation(context: TaskContext, question: str) -> bool:
    """No stored grant can answer `question`, because the grant target is this task's id."""
    return await context.request_approval(_OneTimeRisk("confirm", context.task.id, question))
