"""Compiles recorded steps to a routine, with the compiler that a model's task goes through."""

import asyncio
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from app.loop.context import TaskContext
from app.loop.tool_executor import redact_trace
from app.protocol.actions import RoutineChannel
from app.protocol.errors import DeskhandError
from app.protocol.task import Step
from app.protocol.trace import Trace, ValueSource
from app.routines.compiler.parameters import ParameterExtractor, is_short, slugify
from app.routines.compiler.step_builder import StepBuilder
from app.routines.recorder.recorded_step import FILE_PATH_PLACEHOLDER, RecordedStep
from app.routines.schema import BLOCK_FIELDS, Parameter, Routine, RoutineStep
from app.routines.serialization import validate_routine
from app.screens.action_tools import MASKED_TEXT
from app.screens.snapshot import quote_text
from app.store.secrets import SecretStore, format_secret_placeholder

# Returns the places on the pages before a moment from which the user may have copied a text.
type SourceFinder = Callable[[str, int], tuple[ValueSource, ...]]


@dataclass
class _Segment:
    """Consecutive steps of one channel. The compiler takes one segment at a time."""

    channel: RoutineChannel
    steps: list[Step]

    def drop_earlier_sources(self) -> None:
        """A step cannot read from a screen that an earlier segment has left."""
        first_moment = min(step.trace.moment for step in self.steps if step.trace) - 1
        for index, step in enumerate(self.steps):
            if trace := step.trace:
                sources = tuple(source for source in trace.sources if source.moment >= first_moment)
                self.steps[index] = step.model_copy(
                    update={"trace": trace.model_copy(update={"sources": sources})}
                )


class RoutineBuilder:
    def __init__(self, secrets: SecretStore, context: TaskContext, find_page_sources: SourceFinder) -> None:
        self.messages: list[str] = []  # for the user
        self._secrets = secrets
        self._context = context
        self._find_page_sources = find_page_sources

    async def build_routine(self, name: str, recorded_steps: Sequence[RecordedStep]) -> Routine:
        steps = await self._redact_steps(recorded_steps)
        segments = [
            _Segment(channel, [step for _, step in pairs])
            for channel, pairs in itertools.groupby(
                zip(recorded_steps, steps, strict=True), lambda pair: pair[0].channel
            )
        ]
        for segment in segments:
            segment.drop_earlier_sources()
        steps = [step for segment in segments for step in segment.steps]
        copied_values = self._link_segments(segments)
        values: list[str] = []
        for recorded_step, step in zip(recorded_steps, steps, strict=True):
            for value in () if recorded_step.is_secret else _list_values(step):
                is_repeatable = is_short(value) or value == FILE_PATH_PLACEHOLDER
                values += [value] * (value not in copied_values and (is_repeatable or value not in values))
        # There is no request, so every value that the user entered or selected becomes a parameter.
        extractor = ParameterExtractor(
            "".join(f"\n{value}\n;" for value in values), is_natural_language=False
        )
        routine_steps = await asyncio.to_thread(_compile_segments, segments, extractor)
        parameters = {
            key: Parameter() if parameter.default == FILE_PATH_PLACEHOLDER else parameter
            for key, parameter in extractor.parameters.items()
        }
        fields = {"request": extractor.format_summary(name), "parameters": parameters, "steps": routine_steps}
        return validate_routine({"name": name, "channel": segments[0].channel, **fields})

    def _link_segments(self, segments: Sequence[_Segment]) -> set[str]:
        """Make each browser segment read the codes that later segments type, and return those codes."""
        copied_values: set[str] = set()
        for index, segment in reversed(list(enumerate(segments))):
            if segment.channel != "browser_use":
                continue
            moments = [step.trace.moment for step in segment.steps if step.trace]
            later_values = (
                value
                for later in segments[index + 1 :]
                for step in later.steps
                for value in _list_values(step)
            )
            sources = [
                source
                for value in dict.fromkeys(later_values)
                if value not in copied_values and self._context.redactor.redact_all(value) == value
                for source in self._find_page_sources(value, moments[-1] + 1)
                if source.moment >= moments[0]
            ]
            if values := [*dict.fromkeys(source.value for source in sources)]:
                copied_values.update(values)
                trace = self._redact_trace(Trace(moment=moments[-1], sources=tuple(sources)))
                last_trace = segment.steps[-1].trace
                assert last_trace
                segment.steps.append(
                    RecordedStep("finish", {}).build_task_step(
                        {"success": True, "answer": ", ".join(values)},
                        trace.model_copy(update={"effect": last_trace.effect}),
                    )
                )
        return copied_values

    async def _redact_steps(self, recorded_steps: Sequence[RecordedStep]) -> list[Step]:
        placeholders = await self._store_secrets(recorded_steps)
        for origin, value in placeholders:
            await self._context.redactor.add_typed_value(value, frozenset([origin]))
        steps = []
        for recorded_step in recorded_steps:
            assert recorded_step.trace
            arguments = {
                key: self._redact_saved(argument) if isinstance(argument, str) else argument
                for key, argument in recorded_step.arguments.items()
            }
            if recorded_step.is_secret and recorded_step.target and arguments["text"] != MASKED_TEXT:
                key = recorded_step.target.place, recorded_step.arguments["text"]
                arguments["text"] = placeholders.get(key, "")
            step = recorded_step.build_task_step(arguments, self._redact_trace(recorded_step.trace))
            steps.append(self._context.redactor.record_redactor.redact_step(step))
        return steps

    def _redact_saved(self, text: str) -> str:
        return self._secrets.redact_saved(text, ())

    def _redact_trace(self, trace: Trace) -> Trace:
        return redact_trace(trace, None, self._redact_saved)

    async def _store_secrets(self, recorded_steps: Sequence[RecordedStep]) -> dict[tuple[str, str], str]:
        """Return the replacement text for each (origin, secret) pair. Only a site's secrets are saved."""
        placeholders: dict[tuple[str, str], str] = {}
        for step in recorded_steps:
            if (
                not (step.is_secret and step.target and (value := step.arguments["text"]))
                or value == MASKED_TEXT
            ):
                continue
            origin, label = step.target.place, step.target.element.name
            placeholders[origin, value] = MASKED_TEXT
            if step.channel != "browser_use":
                continue
            try:
                name = await self._get_or_create_secret(origin, slugify(label, "password"), value)
            except DeskhandError as error:
                self.messages.append(
                    f"A secret could not be saved, so each run will ask you to type it. {error}"
                )
            else:
                placeholders[origin, value] = format_secret_placeholder(name)
                self.messages.append(
                    f'What you typed into {quote_text(label)} is in the keyring as "{name}".'
                )
        return placeholders

    async def _get_or_create_secret(self, origin: str, field: str, value: str) -> str:
        secrets = self._secrets
        origins = await secrets.get_secret_sites()
        for name in (name for name in origins if origins[name] == origin):
            if await secrets.get_site_secret(name) == value:
                return name
        stem = re.sub(r"[^\w.-]", "", f"{urlsplit(origin).hostname}-{field}")
        names = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
        await secrets.add_site_secret(
            name := next(name for name in names if name not in origins), origin, value
        )
        return name


def _list_values(step: Step) -> Iterator[str]:
    """Yield what the user entered in `step`, or else what identifies the row or file that it acts on."""
    arguments, trace = step.arguments, step.trace
    if not trace or trace.sources or step.tool in ("wait", "finish") or MASKED_TEXT in arguments.values():
        return
    if step.tool == "write":
        is_sheet = bool(trace.desktop and trace.desktop.cells)
        parts = map(str.strip, re.split(r"[\t\n]" if is_sheet else r"\n", arguments["text"]))
        yield from (part for part in parts if part and not (is_sheet and part.startswith("=")))
    elif entered_values := [arguments[key] for key in ("text", "option", "path") if key in arguments]:
        yield from entered_values
    elif trace.desktop:
        elements = filter(None, (trace.on, trace.to)) if trace.desktop.before.is_directory else ()
        yield from (element.name for element in elements if element.role in ("cell", "option"))
    elif trace.on and trace.on.in_row:
        yield from [text for text in trace.on.row if text not in trace.on.common][:1]


def _compile_segments(segments: Sequence[_Segment], extractor: ParameterExtractor) -> list[RoutineStep]:
    routine_steps: list[RoutineStep] = []
    for index, segment in enumerate(segments):
        is_browser = segment.channel == "browser_use"
        # A later browser segment continues on the page that the previous one left.
        is_continued = is_browser and any(other.channel == segment.channel for other in segments[:index])
        builder = StepBuilder(segment.steps, extractor, is_browser=is_browser)
        channel = None if segment.channel == segments[0].channel else segment.channel
        routine_steps += (
            _set_channel(step, channel) for step in builder.build_steps(from_start=not is_continued)
        )
    return routine_steps


def _set_channel(step: RoutineStep, channel: RoutineChannel | None) -> RoutineStep:
    blocks = {
        name: tuple(_set_channel(child, channel) for child in getattr(step, name)) for name in BLOCK_FIELDS
    }
    return step.model_copy(update={"channel": channel, **blocks}) if channel else step
