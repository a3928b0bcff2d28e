"""Redaction for one task: which sites it is on, and which secret values it has typed."""

import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from app.protocol.task import InitialPrompt, Step, Task, WriteRecord
from app.protocol.trace import Trace
from app.store.redaction import MASK, RedactionRule, get_url_origin, redact_values
from app.store.secrets import SecretStore

MIN_TYPED_LENGTH = 3  # a card's security code
CARD_NUMBER_LENGTHS = range(13, 20)
_PROSE_TOOLS = ("ask_user", "finish", "hand_over")  # their text does not come from the screen


def map_text(value: Any, transform: Callable[[str], str], *, keys: bool = True) -> Any:
    """Return the JSON `value` with `transform` applied to every string, and to dict keys if `keys`."""
    if isinstance(value, dict):
        return {
            transform(name) if keys else name: map_text(item, transform, keys=keys)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [map_text(item, transform, keys=keys) for item in value]
    return transform(value) if isinstance(value, str) else value


def drop_secret_fragments(original: Trace, redacted: Trace) -> Trace:
    """Remove the single words of `redacted` that were taken from a value which its lines no longer show."""
    changes: dict[str, Any] = {}
    for name in ("sources", "naming"):
        changes[name] = tuple(
            new
            for old, new in zip(getattr(original, name), getattr(redacted, name), strict=True)
            if MASK not in new.value and (new.line == old.line or new.value.casefold() in new.line.casefold())
        )
    for name in ("on", "to"):
        if (fingerprint := getattr(redacted, name)) and fingerprint.row != getattr(original, name).row:
            row_text = " ".join(fingerprint.row).casefold()
            common = tuple(word for word in fingerprint.common if word.casefold() in row_text)
            changes[name] = fingerprint.model_copy(update={"common": common})
    return redacted.model_copy(update=changes)


@dataclass(frozen=True)
class RecordRedactor:
    """Masks typed values in the records that are stored. A model's own context is never changed."""

    rules: Sequence[RedactionRule]

    def redact_text(self, text: str, sites: Collection[str] | None = None) -> str:
        """With `sites` None, `text` is the user's or a model's, and may be about any site of the rules."""
        if sites is None:
            sites = {site for rule in self.rules for site in rule.sites or ()}
        return redact_values(text, self.rules, sites)

    def redact_task(self, task: Task) -> Task:
        if not self.rules:
            return task
        mask = self.redact_text
        # The outcome describes the last screen, and was redacted for that screen's site when it was set.
        mask_outcome = partial(mask, sites=())
        return task.copy_with(
            instruction=mask(task.instruction),
            params={name: mask(value) for name, value in task.params.items()},
            activity=mask(task.activity),
            result=task.result and mask_outcome(task.result),
            error=task.error and mask_outcome(task.error),
            request=task.request and task.request.model_copy(update={"text": mask(task.request.text)}),
            agents=tuple(
                run if (query := mask(run.query)) == run.query else run.model_copy(update={"query": query})
                for run in task.agents
            ),
            steps=tuple(map(self.redact_step, task.steps)),
        )

    def redact_step(self, step: Step) -> Step:
        if not self.rules:
            return step
        mask_screen = mask_argument = self.redact_text
        if trace := step.trace:
            url = trace.effect.address or trace.address
            sites = {get_url_origin(url) or url}
            trace = self._redact_trace(trace, sites)
            if step.tool not in _PROSE_TOOLS:
                mask_screen = partial(self.redact_text, sites=sites)
                # A quantity that equals the security code must still be typed by a routine.
                mask_argument = partial(self.redact_text, sites=())
        return step.model_copy(
            update={
                "arguments": map_text(step.arguments, mask_argument),
                "summary": mask_screen(step.summary),
                "output": mask_screen(step.output),
                "user_answer": self.redact_text(step.user_answer),
                "said": self.redact_text(step.said),
                "trace": trace,
                "writes": tuple(map(self._redact_write, step.writes)),
                "opening": step.opening and self.redact_initial_prompt(step.opening),
            }
        )

    def redact_initial_prompt(self, initial_prompt: InitialPrompt) -> InitialPrompt:
        messages = tuple(map(self.redact_text, initial_prompt.messages))
        return initial_prompt.model_copy(
            update={"system": self.redact_text(initial_prompt.system, ()), "messages": messages}
        )

    def _redact_write(self, write: WriteRecord) -> WriteRecord:
        carried = (entry.model_copy(update={"text": self.redact_text(entry.text)}) for entry in write.carried)
        return write.model_copy(update={"carried": tuple(carried)})

    def _redact_trace(self, trace: Trace, sites: Collection[str]) -> Trace:
        fields = {
            # `on` and `to` become locators, which must still match an element that shares a common value.
            name: map_text(
                value, partial(self.redact_text, sites=() if name in ("on", "to") else sites), keys=False
            )
            for name, value in trace.model_dump(exclude_defaults=True, exclude={"asks"}).items()
        }
        # The effect becomes a routine's postcondition, and no page will show a mask.
        effect = fields.get("effect", {})
        for name in ("texts", "controls"):
            effect[name] = [line for line in effect.get(name, ()) if MASK not in line]
        if MASK in effect.get("address", "").partition("?")[0]:
            effect["address"] = ""
        return drop_secret_fragments(trace, Trace.model_validate({**fields, "asks": trace.asks}))


class TaskRedactor:
    def __init__(self, secrets: SecretStore, on_typed: Callable[[], Awaitable[None]]) -> None:
        """`on_typed` removes the values of `typed_rules` from the records that are already stored."""
        self.typed_rules: list[RedactionRule] = []
        self._secrets = secrets
        self._on_typed = on_typed
        self._sites_by_screen: dict[int, frozenset[str]] = {}
        self._digit_groups: list[str] = []

    @property
    def current_sites(self) -> frozenset[str]:
        return frozenset().union(*self._sites_by_screen.values())

    @property
    def record_redactor(self) -> RecordRedactor:
        return RecordRedactor([*self.typed_rules, *self._secrets.typed_rules])

    def set_sites(self, screen_id: int, sites: frozenset[str]) -> None:
        self._sites_by_screen[screen_id] = sites

    def redact_saved(self, text: str) -> str:
        """Replace saved secrets by their placeholders. The result may be sent to a model."""
        return self._secrets.redact_saved(text, self.current_sites)

    def redact_all(self, text: str) -> str:
        """Also mask typed values. The result is for storage."""
        return self.record_redactor.redact_text(self.redact_saved(text), self.current_sites)

    async def add_typed_value(self, value: str, sites: frozenset[str]) -> None:
        """Record that `value` is entered into a password or card field on `sites`."""
        values = [value]
        if re.fullmatch(r"[0-9]{4,6}", value):  # a form may have one field for each group of a card number
            self._digit_groups.append(value)
            numbers = ("".join(self._digit_groups[-count:]) for count in (3, 4))
            values += [number for number in numbers if len(number) in CARD_NUMBER_LENGTHS]
        rules = [
            RedactionRule(candidate, MASK, sites)
            for candidate in values
            if len(candidate) >= MIN_TYPED_LENGTH
        ]
        if new_rules := [rule for rule in rules if rule not in self.typed_rules]:
            self.typed_rules += new_rules
            for rule in new_rules:
                self._secrets.add_typed_rule(replace(rule, sites=frozenset()))
            await self._on_typed()
