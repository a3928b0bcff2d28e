"""Models for a task, its steps and its token usage."""

import secrets
import time
from collections.abc import Iterable
from enum import IntEnum, StrEnum, auto
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from app.protocol.channels import ChannelName
from app.protocol.trace import Trace

Status = Literal["queued", "running", "waiting", "paused", "completed", "failed", "cancelled"]
FINAL_STATUSES: frozenset[Status] = frozenset({"completed", "failed", "cancelled"})
ApprovalScope = Literal["once", "task", "always"]
RiskKind = Literal[
    "pay",
    "send",
    "delete",
    "access",
    "change",
    "upload",
    "confirm",
    "address",
    "certificate",
    "site",
    "flagged",
    "overwrite",
    "open",
    "script",
    "terminal",
    "tool",
    "remote",
]


def generate_id() -> str:
    return secrets.token_hex(6)


class Priority(IntEnum):
    CRITICAL = 0  # recovery after an error or crash
    HIGH = 1  # user requests and directives
    NORMAL = 2  # scheduled work
    LOW = 3  # housekeeping


class CallStatus(StrEnum):
    """How a tool call ended."""

    OK = auto()
    FAILED = auto()
    DENIED = auto()  # the user did not approve it, so it was not performed
    PAUSED = auto()  # the user paused or corrected the task after it was planned, so it was not performed
    NOT_READY = auto()  # its element was not ready; a retry repeats no side effect

    @classmethod
    def from_success(cls, success: bool) -> CallStatus:
        return cls.OK if success else cls.FAILED


class Record(BaseModel):
    """Immutable, so that instances can be shared between threads."""

    model_config = ConfigDict(frozen=True)


class Usage(Record):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    model_ms: float = 0
    cost: float = 0  # US dollars, for the tokens whose price is known
    unpriced_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def formatted_cost(self) -> str:
        known_cost = f"${self.cost:,.4f}" if self.cost < 1 else f"${self.cost:,.2f}"
        if self.unpriced_tokens:
            return f"{known_cost} + unknown" if self.cost else "unknown"
        return known_cost if self.cost else "free"

    def __add__(self, other: Usage) -> Usage:
        return Usage(**{name: value + getattr(other, name) for name, value in self})


class InitialPrompt(Record):
    """The prompt that a model received before its first step. With the steps, it forms a trajectory."""

    tier: str
    model: str
    system: str
    tools: tuple[dict[str, Any], ...] = ()
    messages: tuple[str, ...]


# "unknown": it was sent, and the server failed or did not reply. "blocked": a replay's check withheld it.
WriteOutcome = Literal["accepted", "rejected", "unknown", "denied", "blocked", "not_sent"]


class CarriedText(Record):
    """Text that the task entered or clicked, and the fields of a write request that contained it."""

    text: str
    fields: tuple[str, ...]


class WriteRecord(Record):
    """A write request of a task. Of its values, it holds only text that the task's steps already contain."""

    method: str
    url: str
    fields: tuple[str, ...] = ()
    kind: RiskKind
    outcome: WriteOutcome
    status: int | None = None
    messages: tuple[str, ...] = ()  # the validation messages that followed
    operation: str = ""  # the GraphQL mutation, RPC method or overriding HTTP method
    carried: tuple[CarriedText, ...] = ()
    record_digest: str = ""  # of all that the task did not enter; empty if none of that can be an id
    id_digests: tuple[str, ...] = ()  # of each record id in its path and fields
    loaded_ids: tuple[str, ...] = ()  # the fields whose id was that of a record which the task had loaded
    delayed: bool = False  # it was sent after its action's step had ended
    from_earlier_action: bool = False  # the step that reports it has begun another action since


class RunOutcomeKind(StrEnum):
    NOTHING_SENT = auto()  # so the run can be repeated
    REJECTED = auto()  # the site rejected a write, and accepted none
    ACCEPTED = auto()  # at least one write. If the task did not complete, the run is partial
    NO_REPLY = auto()  # a write was sent, and it is unknown whether it took effect


class RunOutcome(Record):
    """What became of the write requests of a routine's run. Signing in is not a write."""

    kind: RunOutcomeKind = RunOutcomeKind.NOTHING_SENT
    message: str = ""  # the site's message, or why the result is unknown

    @classmethod
    def combine(cls, outcomes: Iterable[RunOutcome]) -> RunOutcome:
        """Return the outcome of a run that consists of `outcomes`: the least safe one to repeat."""
        outcomes, kinds = list(outcomes), list(RunOutcomeKind)
        return cls(
            kind=max((outcome.kind for outcome in outcomes), key=kinds.index, default=kinds[0]),
            message=" ".join(dict.fromkeys(outcome.message for outcome in outcomes if outcome.message)),
        )


class Step(Record):
    """One tool call. `usage` is that of the model reply, and is set only on the reply's first call."""

    number: int = 0
    tool: str
    arguments: dict[str, Any] = {}
    summary: str
    ok: bool
    status: CallStatus = Field(default_factory=lambda fields: CallStatus.from_success(fields["ok"]))
    output: str
    user_answer: str = ""  # the answer to an ask_user call
    usage: Usage = Usage()
    action_ms: float = 0
    agent: str = ""  # the id of one of the task's agents, if it has any
    reply: int = 0  # the number of the agent's reply that requested it
    said: str = ""  # the text of the reply, on its first call
    planned: bool = True  # False if the call was rejected during planning; `arguments` is not stored
    trace: Trace | None = None
    writes: tuple[WriteRecord, ...] = ()
    opening: InitialPrompt | None = Field(None, exclude=True)  # set on a first step, and stored separately


class AgentRun(Record):
    """The orchestrator's run, or one delegation, within a task. `usage` excludes child agents."""

    id: str = Field(default_factory=generate_id)
    parent: str | None = None
    profile: str
    query: str
    tier: str
    model: str
    status: Status = "running"
    usage: Usage = Usage()
    follows: str | None = None  # the id of the delegation whose history it continues


class UserRequest(Record):
    """The input that a waiting task needs: an approval, a text answer or a manual action."""

    id: str = Field(default_factory=generate_id)
    kind: Literal["approval", "question", "handover"]
    text: str
    scopes: tuple[ApprovalScope, ...] = ()
    risk: RiskKind | None = None  # the kind of an approval


ItemStatus = Literal["waiting", "done", "skipped", "failed", "unsure"]


class ItemResult(Record):
    """The result of one item of a routine's loop."""

    step: int  # the number of the loop's step
    key: str
    status: ItemStatus = "waiting"
    message: str = ""


class Task(Record):
    id: str = Field(default_factory=generate_id)
    channel: ChannelName
    instruction: str
    status: Status = "queued"
    result: str | None = None
    error: str | None = None
    activity: str = ""
    progress: float | None = None
    request: UserRequest | None = None
    steps: tuple[Step, ...] = ()
    step_count: int = 0
    usage: Usage = Usage()
    files: tuple[str, ...] = ()
    conversation: str | None = None
    turn: int | None = None
    run: str | None = None  # the id of the unattended run that contains it
    routine: str | None = None  # the routine that it replays
    params: dict[str, str] = {}  # the routine's parameter values
    outputs: dict[str, str] = {}  # the routine's named outputs
    items: tuple[ItemResult, ...] = ()
    # Of a replay in the browser or in a document; stored at each change. None if there is no evidence.
    run_outcome: RunOutcome | None = None
    dry_run: bool = False  # the replay stops before its first write request
    mended: bool = False  # a model completed the replay, and a repaired routine is available
    handed_to: str | None = None  # the external program that now runs the task; it cannot be paused
    quiet: bool = False  # it ends with no notification and no chat message
    agents: tuple[AgentRun, ...] = ()
    read_local_data: bool = False  # if so, `result` may contain local data
    login_sites: tuple[str, ...] = ()  # the logged-in sites whose text `result` may contain
    created_at: float = Field(default_factory=time.time)
    started_at: float | None = None
    ended_at: float | None = None

    @property
    def ended(self) -> bool:
        return self.status in FINAL_STATUSES

    @property
    def outcome(self) -> str:
        """The final message of the task, as shown in the chat and on the command line."""
        if self.status == "completed":
            return self.result or "Done."
        return f"The task failed. {self.error}" if self.status == "failed" else self.error or "Cancelled."

    def with_agents(self, runs: Iterable[AgentRun]) -> Self:
        """Return a copy in which each of `runs` is appended, or replaces the run with the same id."""
        return self.copy_with(agents=tuple({run.id: run for run in (*self.agents, *runs)}.values()))

    def copy_with(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)
