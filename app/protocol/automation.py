"""Request and response models for a routine's batches and schedules."""

from dataclasses import dataclass
from typing import Literal, get_args

from pydantic import Field

from app.protocol.actions import RoutineChannel
from app.protocol.channels import ChannelName
from app.protocol.commands import RequestBody
from app.protocol.errors import ConflictError, InvalidInputError
from app.protocol.limits import format_single_line, truncate_text
from app.protocol.task import Record, RunOutcomeKind, Task

# The prefixes of `Task.run`, each followed by an id.
BATCH_RUN_PREFIX = "rows-"  # a row, and the id of its batch
SCHEDULE_RUN_PREFIX = "schedule-"  # a run of a plain task, and the id of its schedule
CONFIRMATION_RUN_PREFIX = "confirm-"  # a confirmation task, the id of its batch if any, and its own id

# A "failed" row had no side effect, so it is retried. An "unsure" row may have taken effect.
RowStatus = Literal["waiting", "done", "failed", "unsure", "skipped"]


def is_confirmation(task: Task) -> bool:
    """A confirmation task asks about a schedule or a batch. It does not act on its channel."""
    return (task.run or "").startswith(CONFIRMATION_RUN_PREFIX)


def is_keepable(task: Task) -> bool:
    """Return whether `task` is a completed plain task that can be compiled into a routine."""
    is_plain_task = task.channel in get_args(RoutineChannel) and not task.routine
    return is_plain_task and task.status == "completed" and task.step_count > 0


def suggest_routine_name(instruction: str) -> str:
    """Return the first words of `instruction`, restricted to characters valid in a file name."""
    name_words = [word for word in format_single_line(instruction).split(" ")[:6] if "/" not in word]
    plain = "".join(letter for letter in " ".join(name_words) if letter.isalnum() or letter in " -")
    return format_single_line(truncate_text(plain, 40).removesuffix("…"))


class DuplicateRowsError(ConflictError):
    """Some rows were already run from another file. The request must set `resume` or `again`."""


class AmbiguousRowsError(InvalidInputError):
    """The request must list each of `row_numbers` in `run_rows` or `skip_rows`."""

    def __init__(self, message: str, row_numbers: list[int]) -> None:
        super().__init__(message)
        self.row_numbers = row_numbers


class BatchRequest(RequestBody):
    path: str
    sheet: str | None = None
    columns: dict[str, str] = Field(default_factory=dict)  # heading by parameter name, where they differ
    params: dict[str, str] = Field(default_factory=dict)  # the same for every row
    as_written: bool = False
    run_rows: list[int] = Field(default_factory=list)  # row numbers that are data, whatever they resemble
    skip_rows: list[int] = Field(default_factory=list)
    results: str | None = None
    retry: bool = False  # also run the "unsure" rows that have no accepted write
    resume: bool = False  # treat rows that were run from another file as already run
    again: bool = False  # run every row, ignoring previous results
    heal: bool = True  # a model may take over from a step that no longer matches


class TableInfo(Record):
    """The sheets and column headings of a table file."""

    sheets: list[str]  # the most likely data sheet first
    headings: list[str]
    matched: dict[str, str]  # heading by parameter name, where the names match


class RowState(Record):
    number: int
    values: dict[str, str]
    status: RowStatus
    evidence: RunOutcomeKind | None = None  # what became of the row's write requests
    outcome: str = ""
    outputs: dict[str, str] = Field(default_factory=dict)
    task_id: str | None = None

    @property
    def is_retryable(self) -> bool:
        """True for a row to check that `BatchRequest.retry` would run."""
        return self.status == "unsure" and self.evidence is not RunOutcomeKind.ACCEPTED


class Batch(Record):
    """The run of one routine over the rows of one file."""

    id: str
    routine: str
    order: BatchRequest
    status: Literal["running", "stopping", "idle"] = "idle"
    counts: dict[RowStatus, int]
    to_do: int = 0  # the number of rows that a start would run, or that remain while running
    columns: dict[str, str] = Field(default_factory=dict)
    outputs: tuple[str, ...] = ()  # the names of the routine's outputs
    results: str | None = None
    row: int | None = None  # the number of the running row; `task_id` is its task
    task_id: str | None = None
    problem: str | None = None  # why it stopped early, or why the results are not written
    rows: tuple[RowState, ...] = ()

    @property
    def is_complete(self) -> bool:
        return not (self.problem or self.counts["waiting"] or self.counts["failed"] or self.counts["unsure"])

    @property
    def summary(self) -> str:
        status_labels = {"waiting": "not run yet", "unsure": "to check"}
        total = sum(self.counts.values()) - self.counts["skipped"]
        other_counts = [
            f"{count:,} {status_labels.get(status, status)}"
            for status, count in self.counts.items()
            if count and status != "done"
        ]
        return ", ".join([f"{self.counts['done']:,} of {total:,} rows done", *other_counts]) + "."


class ScheduleRequest(RequestBody):
    when: str
    params: dict[str, str] = Field(default_factory=dict)
    only_changes: bool = False
    heal: bool = True
    file_parameter: str | None = None  # receives the path of each new file of a watched directory


class TaskScheduleRequest(RequestBody):
    """Schedules a plain task, which a model does on the first of `channels` that is ready."""

    when: str
    task: str
    channels: list[ChannelName] = Field(min_length=1)
    only_changes: bool = False


class Schedule(Record):
    """Either `routine` is set, or `task` and `channels`."""

    id: str
    routine: str | None
    task: str | None = None
    channels: tuple[ChannelName, ...] = ()
    when: str
    words: str
    params: dict[str, str]
    only_changes: bool
    heal: bool = True
    watch: str | None = None  # the watched directory
    file_parameter: str | None = None
    next_at: float | None = None
    next_runs: tuple[float, ...] = ()
    last_at: float | None = None
    last_task: str | None = None
    last_status: RowStatus | None = None
    keepable_task: str | None = None  # a run of `task`; if it is kept, the schedule uses that routine
    problem: str | None = None  # why a run that is due has not started


@dataclass(frozen=True)
class PracticeResult:
    """How a model did the task on the practice site."""

    is_correct: bool
    request_count: int
    model_ms: float
    error_message: str
