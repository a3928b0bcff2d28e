"""Converts the user's browser events to task steps with traces."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from app.loop.tool import ToolError
from app.protocol.task import RiskKind
from app.protocol.trace import ActionEffect, ValueSource
from app.routines.recorder.recorded_step import FILE_PATH_PLACEHOLDER, RecordedStep, select_copied_sources
from app.screens import risk
from app.screens.keys import parse_chord
from app.screens.screen import Target
from app.screens.snapshot import ScrollExtent, Snapshot
from app.screens.tracing.recorder import TraceRecorder
lazy from app.screens.browser.user_events import PageEventPayload


class EventConverter:
    def __init__(self, on_step: Callable[[RecordedStep], None]) -> None:
        self.steps: list[RecordedStep] = []
        self._on_step = on_step
        self._trace_recorder = TraceRecorder()
        self._current_step: RecordedStep | None = None  # the step whose effect is being recorded
        self._has_snapshot = True

    async def record_snapshot(self, snapshot: Snapshot) -> None:
        await self._trace_recorder.record_snapshot(replace(snapshot, extent=ScrollExtent()))
        self._has_snapshot = True
        if step := self._current_step:
            trace = self._trace_recorder.build_trace()
            has_message_disappeared = (
                step.trace and step.trace.effect.texts and not (trace.effect.texts or trace.effect.address)
            )
            step.trace = step.trace if has_message_disappeared else trace

    async def record_navigation(self, tool: str, **arguments: Any) -> None:
        await self._begin_step(RecordedStep(tool, arguments), [])

    async def record_event(
        self, payload: PageEventPayload, target: Target, drop_target: Target | None
    ) -> None:
        previous_step = self._current_step
        same_target_step = (
            previous_step
            if previous_step
            and previous_step.target
            and previous_step.target.element.key == target.element.key
            else None
        )
        if same_target_step and payload.kind == same_target_step.tool and payload.kind in ("type", "select"):
            same_target_step.arguments = _build_arguments(payload)
            same_target_step.target = replace(
                same_target_step.target or target,
                password=target.password
                or bool(same_target_step.target and same_target_step.target.password),
            )
            return
        if same_target_step and payload.how == "double" and same_target_step.tool == "click":
            earlier_target = self.steps[-1].target if self.steps and self.steps[-1].tool == "click" else None
            if earlier_target and earlier_target.element.key == target.element.key:
                self.steps.pop()
            same_target_step.arguments, same_target_step.is_overlapping = {"how": "double"}, False
            return
        if (
            same_target_step
            and payload.kind == "type"
            and (same_target_step.tool == "click" or payload.new_line)
        ):
            self._current_step = None  # the click only focused the field, or Enter only added a line
            earlier_target = self.steps[-1].target if payload.new_line and self.steps else None
            if (
                earlier_target
                and earlier_target.element.key == target.element.key
                and self.steps[-1].tool == "type"
            ):
                self.steps.pop()
        elif (
            previous_step and payload.kind == "upload" and previous_step.tool == "click"
        ):  # it opened the file picker
            self._current_step, target = (
                None,
                previous_step.target or target if target.element.role != "file" else target,
            )
        try:
            risk_kind = _classify_risk(payload, target)
        except ToolError:  # the press tool does not support this key
            return
        await self._begin_step(
            RecordedStep(payload.kind, _build_arguments(payload), target, risk_kind, payload.state),
            [*filter(None, [drop_target]), target],
        )

    def finish_step(self) -> None:
        """Finalize the trace of the current step, and append the step unless it only focused a field."""
        step, self._current_step = self._current_step, None
        if not step:
            return
        trace = step.trace or self._trace_recorder.build_trace().model_copy(update={"effect": ActionEffect()})
        effect, text = trace.effect, step.arguments.get("text", step.arguments.get("option"))
        if step.is_overlapping:
            effect = ActionEffect(value=effect.value, state=effect.state)
        if step.state:
            effect = ActionEffect(state=step.state)
        if text is not None and not step.is_secret and not effect.address:
            effect = effect.model_copy(update={"value": text})
        risk_kinds = (*filter(None, [step.risk_kind]), *trace.asks)
        copied_sources = (
            self.find_copied_sources(str(text), trace.moment)
            if step.tool == "type" and not step.is_secret
            else ()
        )
        step.trace = trace.model_copy(
            update={
                "effect": effect,
                "asks": risk_kinds,
                "sources": copied_sources,
                "naming": (),
                "card_entry": step.is_card_entry,
            }
        )
        is_focus_only = step.tool == "click" and step.target and step.target.editable and not effect.change
        if not is_focus_only:
            self.steps.append(step)
            self._on_step(step)

    async def _begin_step(self, step: RecordedStep, targets: list[Target]) -> None:
        previous_step = self._current_step
        step.is_overlapping = not self._has_snapshot and bool(
            previous_step and previous_step.tool not in ("type", "select") and not previous_step.state
        )
        self.finish_step()
        self._trace_recorder.begin_call()
        for target in targets:
            self._trace_recorder.record_target(target)
        await self._trace_recorder.prepare_trace(step.tool, {})
        self._current_step, self._has_snapshot = step, False

    def find_copied_sources(self, text: str, moment: int) -> tuple[ValueSource, ...]:
        return select_copied_sources(self._trace_recorder.find_sources(text, before_moment=moment), text)


def _build_arguments(payload: PageEventPayload) -> dict[str, Any]:
    if payload.kind == "upload":
        return {"path": FILE_PATH_PLACEHOLDER}
    if key := {"type": "text", "select": "option", "press": "keys"}.get(payload.kind):
        return {key: payload.text}
    return {"how": payload.how, "dx": payload.dx, "dy": payload.dy}


def _classify_risk(payload: PageEventPayload, target: Target) -> RiskKind | None:
    if payload.kind == "press":
        return risk.classify_key_press(target, parse_chord(payload.text))
    if payload.kind == "type":
        return risk.classify_typing(target, enter=False)
    if payload.kind == "select":
        return risk.classify_label(payload.text, link=True)
    return (
        "upload"
        if payload.kind == "upload"
        else risk.classify_click(target)
        if payload.how != "right"
        else None
    )
