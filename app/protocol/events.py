"""Events that are sent over the bridge or delivered to subscribers."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from app.protocol.automation import Batch
from app.protocol.chat import ChatMessage
from app.protocol.commands import AgentState
from app.protocol.task import Record, Task, generate_id


class ConversationOpened(Record):
    type: Literal["conversation_opened"] = "conversation_opened"
    conversation: str


class ConversationEnded(Record):
    type: Literal["conversation_ended"] = "conversation_ended"
    conversation: str


class AnalyzeRequest(Record):
    type: Literal["analyze_request"] = "analyze_request"
    event_id: str = Field(default_factory=generate_id)
    turn: ChatMessage  # the newest user message, with its images
    messages: tuple[ChatMessage, ...]  # recent messages, oldest first, without images


class AnalyzeAck(Record):
    type: Literal["analyze_ack"] = "analyze_ack"
    event_id: str


class AnalyzeResult(Record):
    type: Literal["analyze_result"] = "analyze_result"
    event_id: str
    conversation: str
    task_ids: tuple[str, ...] = ()
    problem: str | None = None
    needs_reply: bool = False  # the turn was not assessed; send it again with the chat's reply


class TaskUpdate(Record):
    """`task.steps` holds only a new step. Until the task ends, `task.agents` holds only changed agents."""

    type: Literal["task_update"] = "task_update"
    task: Task


class TaskResult(Record):
    type: Literal["task_result"] = "task_result"
    task: Task


class TaskDeleted(Record):
    type: Literal["task_deleted"] = "task_deleted"
    task_id: str


class ResultAck(Record):
    type: Literal["result_ack"] = "result_ack"
    task_id: str


class AgentStatusUpdate(Record):
    type: Literal["agent_status_update"] = "agent_status_update"
    state: AgentState


class RoutinesChanged(Record):
    type: Literal["routines_changed"] = "routines_changed"


class BatchUpdate(Record):
    """A batch started, advanced or was asked to stop. `batch.rows` is empty."""

    type: Literal["batch_update"] = "batch_update"
    batch: Batch


class BatchResult(Record):
    """A batch ended. `batch.rows` is empty."""

    type: Literal["batch_result"] = "batch_result"
    batch: Batch


class SchedulesChanged(Record):
    type: Literal["schedules_changed"] = "schedules_changed"
    routine: str  # or the start of a plain task's instruction


class ScheduleSummaries(Record):
    """One line for each schedule, for the chat model's prompt. Only the Main Server receives it."""

    type: Literal["schedule_summaries"] = "schedule_summaries"
    summaries: tuple[str, ...]


class ScheduleBlocked(Record):
    """A scheduled run is due and cannot start. Emitted once for each new `problem`."""

    type: Literal["schedule_blocked"] = "schedule_blocked"
    routine: str
    problem: str


class ScheduleCountdown(Record):
    """A scheduled run is about to take the mouse and keyboard."""

    type: Literal["schedule_countdown"] = "schedule_countdown"
    routine: str


class HudMoveRequested(Record):
    """A Deskhand window covers the point that a desktop task is about to click. Only the UI receives it."""

    type: Literal["hud_move_requested"] = "hud_move_requested"


class ChatDelta(Record):
    type: Literal["chat_delta"] = "chat_delta"
    conversation: str
    text: str


class ChatPosted(Record):
    type: Literal["chat_message"] = "chat_message"
    message: ChatMessage


Event = Annotated[
    ConversationOpened
    | ConversationEnded
    | AnalyzeRequest
    | AnalyzeAck
    | AnalyzeResult
    | TaskUpdate
    | TaskResult
    | TaskDeleted
    | ResultAck
    | AgentStatusUpdate
    | RoutinesChanged
    | BatchUpdate
    | BatchResult
    | SchedulesChanged
    | ScheduleSummaries
    | ScheduleBlocked
    | ScheduleCountdown
    | HudMoveRequested
    | ChatDelta
    | ChatPosted,
    Field(discriminator="type"),
]

type EventSink = Callable[[Event], None]
