"""Polls screen snapshots until a step's condition holds."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from app.loop.context import TaskContext
from app.loop.tool import ToolError
from app.screens.matching.resolver import NoMatchError, get_location
from app.screens.observation_tools import ObservationTools
from app.screens.snapshot import Snapshot

INITIAL_POLL_SECONDS = 0.02
MAX_POLL_SECONDS = 0.3
MAX_CACHED_PAGES = 8  # least recently seen pages are evicted
SETTLE_SECONDS = 3  # after an action; a page that is still busy then is treated as final


class SnapshotPoller:
    def __init__(
        self, observation_tools: ObservationTools, context: TaskContext, *, is_browser: bool
    ) -> None:
        self.pages: dict[str, Snapshot] = {}  # the last snapshot of each page, newest last
        self._observation_tools = observation_tools
        self._context = context
        self._is_browser = is_browser
        self._last_action_time = self.get_active_time()
        # An action's own snapshot, and the corresponding full-page snapshot.
        self._cached_snapshots: tuple[Snapshot | None, Snapshot] | None = None

    def get_active_time(self) -> float:
        """Return a monotonic time that excludes pauses and waits for the user."""
        return time.perf_counter() - self._context.user_wait_seconds

    def mark_action(self) -> None:
        self._last_action_time = self.get_active_time()

    def is_update_pending(
        self, snapshot: Snapshot, timeout_seconds: float, *, maybe_placeholder: bool = False
    ) -> bool:
        """Return True if `snapshot` may still change within `timeout` seconds of the last action.

        With `maybe_placeholder` (a value such as "0.00"), always wait for SETTLE_SECONDS.
        """
        elapsed = self.get_active_time() - self._last_action_time
        settle_remaining = min(SETTLE_SECONDS, timeout_seconds) - elapsed
        return (maybe_placeholder and settle_remaining > 0) or snapshot.seconds_until_update < (
            timeout_seconds - elapsed if maybe_placeholder else settle_remaining
        )

    async def poll_until[T](
        self,
        attempt: Callable[[Snapshot], Awaitable[T]],
        timeout_seconds: float,
        *,
        reuse_snapshot: bool = False,
    ) -> T:
        """Return the first result of `attempt` that does not raise ToolError, polling for `timeout` seconds.

        With `reuse_snapshot`, the first attempt uses the snapshot that the last action took.
        """
        deadline, interval = self.get_active_time() + timeout_seconds, INITIAL_POLL_SECONDS
        while True:
            reuse_snapshot &= not await self._context.wait_if_paused()
            is_expired = self.get_active_time() >= deadline
            snapshot = await self.take_snapshot(reuse_snapshot=reuse_snapshot)
            try:
                return await attempt(snapshot)
            except ToolError:  # NoMatchError, or the page was replaced meanwhile
                if is_expired and not snapshot.download_pending:
                    raise
            await asyncio.sleep(interval)
            reuse_snapshot, interval = False, min(interval * 1.5, MAX_POLL_SECONDS)

    async def take_snapshot(self, *, reuse_snapshot: bool = False) -> Snapshot:
        """Return a full-page snapshot in a browser, or the visible content of a desktop window."""
        observation_tools = self._observation_tools
        snapshot = action_snapshot = observation_tools.renderer.last_snapshot if reuse_snapshot else None
        if action_snapshot and self._cached_snapshots and self._cached_snapshots[0] is action_snapshot:
            return self._cached_snapshots[1]
        if not snapshot:
            await observation_tools.trace_recorder.record_snapshot(
                snapshot := await observation_tools.screen.take_snapshot()
            )
            if snapshot.failure:
                raise ToolError(snapshot.failure.text)
        if self._is_browser:
            snapshot = (
                observation_tools.trace_recorder.full_snapshot
                or await observation_tools.screen.take_snapshot(full_page=True)
            )
        page_key = f"{get_location(snapshot)} {snapshot.heading}"
        self.pages.pop(page_key, None)
        self.pages = dict([*self.pages.items(), (page_key, snapshot)][-MAX_CACHED_PAGES:])
        self._cached_snapshots = action_snapshot, snapshot
        return snapshot

    async def try_with_full_snapshot[T](
        self, snapshot: Snapshot, attempt: Callable[[Snapshot], Awaitable[T]]
    ) -> T:
        """Call `attempt`. On the desktop, retry with a full snapshot only if `snapshot` has no match."""
        try:
            return await attempt(snapshot)
        except NoMatchError:
            if self._is_browser:
                raise
        return await attempt(await self._observation_tools.screen.take_snapshot(full_page=True))
