"""The stored state of a schedule, and its trigger."""

import itertools
import math
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache

from pydantic import BaseModel

from app.automation.schedules.recurrence import Recurrence, parse_recurrence
from app.automation.schedules.watch import Watch, parse_watch
from app.protocol.automation import RowStatus, Schedule, ScheduleRequest
from app.protocol.channels import ChannelName
from app.protocol.limits import format_single_line

LISTED_RUN_COUNT = 3


@lru_cache(256)
def parse_trigger(text: str) -> Recurrence | Watch:
    return parse_watch(text) or parse_recurrence(text)


class PendingRun(BaseModel):
    """Saved before a run's task is submitted. After a crash, the run counts only if that task was stored."""

    task_id: str
    since: float
    offset: float
    submitted_at: float
    file_keys: set[str] = set()  # of the watched file that the run is for


class ScheduleRecord(BaseModel):
    """Either `routine` is set, or `task` and `channels`, which are a plain task that a model does."""

    id: str
    routine: str | None = None
    task: str | None = None
    channels: list[ChannelName] = []
    order: ScheduleRequest
    conversation: str | None = None  # receives the results
    since: float = 0  # the next run is the first occurrence after this timestamp
    offset: float = 0  # the local UTC offset at `since`, in seconds
    last_at: float | None = None
    last_task: str | None = None
    last_status: RowStatus | None = None
    is_evaluated: bool = False  # `last_task` has ended, and its effects are applied to this record
    last_end: str = ""  # a digest of the answer, or of the error
    keepable_task: str | None = None  # the newest run of `task` that can be kept as a routine
    pending_run: PendingRun | None = None
    last_file_keys: set[str] = set()  # moved to the repository when `last_task` is evaluated
    # Of the files that appeared during a run that does not report its output, so that they may be its output.
    suspect_file_keys: set[str] = set()

    @property
    def trigger(self) -> Recurrence | Watch:
        return parse_trigger(self.order.when)

    @property
    def title(self) -> str:
        return self.routine or format_single_line(self.task or "", 80)

    @property
    def identity(self) -> object:
        """Equal for two schedules that would do the same work at the same times."""
        return self.routine, self.task, self.trigger, self.order.params, self.order.file_parameter

    def get_due_time(self, zone: tzinfo) -> float:
        if isinstance(recurrence := self.trigger, Watch):
            return math.inf
        # After a time zone change to the west, 09:00 occurs a second time on the same day.
        zone_shift = max(self.offset - get_utc_offset(self.since, zone), 0) if self.last_at else 0
        return recurrence.get_next_time(self.since + zone_shift * recurrence.has_fixed_hours, zone)

    def set_reference_time(self, timestamp: float, zone: tzinfo) -> None:
        self.since, self.offset = timestamp, get_utc_offset(timestamp, zone)

    def commit_run(self, run: PendingRun) -> None:
        self.since, self.offset = run.since, run.offset
        self.last_at, self.last_task, self.last_status = run.submitted_at, run.task_id, None
        self.is_evaluated, self.last_file_keys = False, run.file_keys
        self.suspect_file_keys -= run.file_keys
        self.pending_run = None

    def build_view(self, now: float, zone: tzinfo, problem: str | None) -> Schedule:
        run_times = tuple(itertools.islice(self._iter_run_times(now, zone), LISTED_RUN_COUNT))
        return Schedule(
            **self.model_dump(include=set(Schedule.model_fields)),
            **self.order.model_dump(),
            words=self.trigger.description,
            watch=str(self.trigger.directory) if isinstance(self.trigger, Watch) else None,
            next_at=next(iter(run_times), None),
            next_runs=run_times,
            problem=problem,
        )

    def _iter_run_times(self, now: float, zone: tzinfo) -> Iterator[float]:
        run_time = self.get_due_time(zone)
        while run_time < math.inf and isinstance(recurrence := self.trigger, Recurrence):
            yield run_time
            run_time = recurrence.get_next_time(max(run_time, now), zone)


def get_utc_offset(timestamp: float, zone: tzinfo) -> float:
    return (datetime.fromtimestamp(timestamp, zone).utcoffset() or timedelta()).total_seconds()
