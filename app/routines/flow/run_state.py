"""The state that all steps of one task share, also across the routines that it runs."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field

from app.channels.channel import Channel
from app.channels.dependencies import Dependencies
from app.loop.context import TaskFailed
from app.loop.tool import Risk
from app.protocol.channels import ChannelName
from app.protocol.task import RunOutcomeKind
from app.routines.flow.journal import ItemJournal, ItemPath
from app.routines.flow.screens import ScreenPool
from app.routines.replay.site_trust import SiteTrust
from app.routines.replay.step_context import StepContext
from app.routines.repository import StoredRoutine
from app.routines.schema import Routine


class StepFailedError(TaskFailed):
    """Its message names the step. Unless `is_fatal`, a loop continues with its next item."""

    def __init__(self, message: str, *, is_fatal: bool = False) -> None:
        super().__init__(message)
        self.is_fatal = is_fatal


class SkipSignal(Exception):
    """A `skip` step ends the current item, or the routine if it is outside a loop."""


class RunContext(StepContext):
    @contextlib.contextmanager
    def apply_site_trust(self, site_trust: SiteTrust) -> Iterator[None]:
        """Within the block, only `site_trust` applies. No step's approval carries over its start or end."""
        outer_trust, self._site_trust = self._site_trust, site_trust
        self.begin_step(lambda _: False)
        try:
            yield
        finally:
            self._site_trust = outer_trust
            self.begin_step(lambda _: False)

    async def ask_for_approval(self, risk: Risk) -> bool:
        """Ask a question about the run itself, which no step's approval covers."""
        return await self._parent.request_approval(risk)


@dataclass(frozen=True)
class RunOptions:
    allow_repair: bool = True
    step_delay_seconds: float = 0  # before each step
    restart: bool = False  # start a new run instead of continuing an unfinished one


@dataclass(frozen=True)
class RoutineGrant:
    """What the user has allowed one routine to do."""

    approved_steps: frozenset[int]  # step numbers, from 1
    site_trust: SiteTrust
    # Stores a repaired routine, and returns True if it is on offer.
    offer_repair: Callable[[Routine], Awaitable[bool]] | None = None


@dataclass
class EffectScope:
    """The steps of one item, or those outside all loops. It excludes the items of a nested loop."""

    path: ItemPath
    ledger_mark: int
    has_effect: bool = False


@dataclass
class RunState:
    task: RunContext
    channels: Mapping[ChannelName, Channel]
    dependencies: Dependencies
    screens: ScreenPool
    journal: ItemJournal
    options: RunOptions
    callees: Mapping[str, StoredRoutine] = field(default_factory=dict)
    build_grant: Callable[[StoredRoutine, Mapping[str, str]], RoutineGrant] | None = None  # for a callee
    # Given a loop's path and keys, returns those to process.
    select_items: Callable[[ItemPath, list[str]], Awaitable[list[str]]] | None = None
    example_key: str = ""  # of the item that a model has done
    takeover_count: int = 0
    scope: EffectScope = field(init=False)

    def __post_init__(self) -> None:
        self.scope = EffectScope((), self.task.ledger.begin_item())

    @property
    def has_waiting_items(self) -> bool:
        return any(result.status == "waiting" for result in self.journal.results.values())

    def has_scope_effect(self) -> bool:
        """Return whether repeating the steps of `scope` could repeat a change."""
        outcome = self.task.ledger.get_outcome(self.scope.ledger_mark)
        self.scope.has_effect |= outcome.kind in (RunOutcomeKind.ACCEPTED, RunOutcomeKind.NO_REPLY)
        return self.scope.has_effect
