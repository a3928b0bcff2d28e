"""Collects the steps of a desktop recording, and traces them as a model's steps are traced."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, cast

from app.protocol.actions import get_action
from app.protocol.desktop_trace import FileChanges
from app.protocol.task import RiskKind
from app.routines.recorder.recorded_step import RecordedStep, select_copied_sources
from app.screens.desktop.cell_range import CellGrid
from app.screens.desktop.observer import DesktopObserver, Observation
from app.screens.desktop.snapshot import DesktopSnapshot
from app.screens.desktop.tracing.recorder import DesktopTraceRecorder, SheetScreen
from app.screens.screen import Target


class _CachedSheet:
    """Supplies the cells as they were before the action, which has happened by the time it is traced."""

    def __init__(self) -> None:
        self.grid = CellGrid(0, 0, ())

    async def read_cells(self, cell_range: str | None = None) -> CellGrid:
        return self.grid


class DesktopStepList:
    def __init__(self, observer: DesktopObserver, on_step: Callable[[RecordedStep], None]) -> None:
        self.steps: list[RecordedStep] = []
        self.current_step: RecordedStep | None = None  # the step whose effect is being recorded
        self.observation: Observation | None = None  # the last one that was traced
        self._observer = observer
        self._on_step = on_step
        self._sheet = _CachedSheet()
        self._sheet_key: Hashable = None  # identifies the cached sheet; None if it is outdated
        self._trace_recorder = DesktopTraceRecorder(cast(SheetScreen, self._sheet), is_observer=True)
        self._static_texts: set[str] = set()
        self._carried_files: FileChanges | None = None  # set after a step that only typed

    async def record_idle_observation(self, observation: Observation) -> None:
        """Record an observation during and after which the user did nothing."""
        if self.current_step:
            await self.record_observation(observation)
        await self._cache_sheet(observation)

    async def record_observation(self, observation: Observation, **changes: Any) -> None:
        """`changes` correct fields of its snapshot."""
        snapshot: DesktopSnapshot = replace(observation.snapshot, **changes)
        self.observation = observation
        self._static_texts |= {
            line for line in snapshot.lines if isinstance(line, str)
        } - snapshot.status_texts
        await self._trace_recorder.record_snapshot(snapshot)

    async def enter_window(self, observation: Observation, time: float) -> None:
        """Prepare for an action in the window of `observation`. If the user switched to it, add that step."""
        window, snapshot = observation.state.front_window, observation.snapshot
        assert window
        previous = self.observation
        previous_window = previous and previous.state.front_window
        is_same_window = previous and previous.snapshot.identity == snapshot.identity
        # The last step's effect may have been a dialog, or its closing, that was not read in time.
        if not is_same_window and self.current_step and previous_window and previous_window.pid == window.pid:
            return await self.record_observation(observation)
        if is_same_window:
            return None
        if snapshot.document:
            tool, arguments = "open_file", {"path": snapshot.document}
        elif name := await self._observer.find_application_name(window):
            tool, arguments = "open_app", {"name": name}
        else:
            tool, arguments = "window", {"name": window.program}
        await self.begin_step(tool, arguments, time)
        await self._cache_sheet(observation)
        return await self.record_observation(observation)

    async def begin_step(
        self,
        tool: str,
        arguments: dict[str, Any],
        time: float,
        targets: Sequence[Target] = (),
        risk_kind: RiskKind | None = None,
    ) -> None:
        """`targets` end with the step's element. A drag's destination precedes it."""
        self.finish_step()
        self._trace_recorder.begin_call()
        for target in targets:
            self._trace_recorder.record_target(target)
        await self._trace_recorder.prepare_trace(tool, arguments)
        target_or_none = targets[-1] if targets else None
        self.current_step = RecordedStep(
            tool, arguments, target_or_none, risk_kind, channel="computer_use", time=time
        )
        # The trace recorder follows cell entries and clicks itself. Any other step may change the cells.
        if tool not in ("write", "scroll") and not (target_or_none and target_or_none.element.role == "cell"):
            self._sheet_key = None

    def finish_step(self) -> None:
        step, self.current_step = self.current_step, None
        if not step:
            return
        trace, text = self._trace_recorder.build_trace(), str(step.arguments.get("text", ""))
        assert trace.desktop
        carried_files = self._carried_files
        files, self._carried_files = (carried_files or FileChanges()) | trace.desktop.files, None
        earlier_files = trace.desktop.earlier_files if carried_files is None else FileChanges()
        if get_action(step.tool).types_text and not step.arguments.get("enter"):
            # Typing is traced only when the next input ends it, and that input may have saved a file.
            files, self._carried_files = FileChanges(), files
        # A value in a document or a field is what the user searched for or typed, not what they copied.
        sources = (source for source in trace.sources if source.line in self._static_texts)
        step.trace = trace.model_copy(
            update={
                "asks": (*filter(None, [step.risk_kind]), *trace.asks),
                "sources": select_copied_sources(sources, text),
                "naming": (),
                "computed": False,
                "card_entry": step.is_card_entry,
                "desktop": trace.desktop.model_copy(update={"files": files, "earlier_files": earlier_files}),
            }
        )
        self.steps.append(step)
        if step.tool == "click_at" and not trace.effect.change:
            step.tool = "wait"
        elif step.tool != "wait":
            self._on_step(step)

    async def finish_recording(self) -> None:
        """End with a read-only step, whose trace has the files that the last action saved late."""
        if self.current_step:
            await self.begin_step("wait", {}, self.current_step.time)
            self.finish_step()

    def list_trailing_steps(self, predicate: Callable[[RecordedStep], object]) -> list[RecordedStep]:
        """Return the consecutive last steps that satisfy `predicate`, newest first."""
        steps = []
        for step in reversed([*self.steps, *filter(None, [self.current_step])]):
            if step.tool != "wait":
                if not predicate(step):
                    break
                steps.append(step)
        return steps

    async def _cache_sheet(self, observation: Observation) -> None:
        snapshot = observation.snapshot
        if snapshot.sheet and self._sheet_key != (key := (snapshot.identity, snapshot.sheet)):
            self._sheet.grid, self._sheet_key = await self._observer.read_used_range(observation), key


def discard_steps(steps: Sequence[RecordedStep]) -> None:
    """Make `steps` read-only, which the compiler omits. Later traces still refer to their snapshots."""
    for step in steps:
        step.tool, step.arguments = "wait", {}
