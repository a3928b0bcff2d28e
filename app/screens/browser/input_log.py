"""What a task has entered on its pages and which records it has loaded, to compare with its writes."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from app.protocol.task import CarriedText
from app.screens.browser import write_values
from app.screens.browser.write_policy import Interaction
from app.screens.browser.write_report import mask_secrets
from app.screens.browser.write_request import PausedRequest
from app.screens.browser.write_values import RecordId

MAX_ENTRIES = 200  # each write is searched for every entry
MAX_LOADS = 500
MAX_CARRIED_TEXTS = 50


@dataclass(frozen=True)
class Entry:
    text: str
    action_number: int
    is_input: bool  # typed or selected. Otherwise, it is the text of a clicked element, its row or its URL
    option_value: str | None = None  # of a native drop-down

    @property
    def aliases(self) -> tuple[str, ...]:
        return (self.option_value,) if self.option_value else ()


@dataclass(frozen=True)
class Load:
    """A read request."""

    action_number: int
    request: PausedRequest

    @property
    def shape(self) -> tuple[str, ...]:
        return tuple("#" if write_values.is_id_value(part) else part for part in self.request.path_segments)

    def list_ids(self) -> Iterator[tuple[str, str]]:
        """Yield the noun and the value of each id. A filter can hold several, as in `ids=[3,4]`."""
        segments = self.request.path_segments
        for name, value in (*zip(["", *segments], segments, strict=False), *self.request.fields):
            if write_values.is_id_value(value := value.removesuffix(".json")):
                yield write_values.get_noun(name), value


class InputLog:
    def __init__(self) -> None:
        self.action_number = 0
        self.entries: deque[Entry] = deque(maxlen=MAX_ENTRIES)
        self._loads: deque[Load] = deque(maxlen=MAX_LOADS)
        self._document_start = 0  # the first action in the current document, or route of a single page
        self._page_path: list[str] = []

    def begin_action(self) -> None:
        self.action_number += 1

    def begin_document(self) -> None:
        self._document_start = self.action_number + 1

    def add_interaction(self, interaction: Interaction, typed_text: str, page_url: str) -> None:
        target, page = interaction.target, PausedRequest("GET", page_url.replace("#/", "/"))
        if page.path_segments != self._page_path:
            self._page_path, self._document_start = page.path_segments, self.action_number
        texts = [*page.path_segments, *(value for _, value in page.fields)]
        if not (target.password or target.card_field):
            texts += [target.element.name, *(target.around.get_row_texts(2) if target.around else ())]
        known_texts = {entry.text for entry in self.entries if not entry.is_input}
        self.entries += (
            Entry(text, self.action_number, is_input=False)
            for text in dict.fromkeys(texts)
            if text not in known_texts and write_values.is_distinctive(text) and mask_secrets(text) == text
        )
        if text := typed_text or interaction.option:
            self.entries.append(Entry(text, self.action_number, is_input=True))

    def set_option_value(self, value: str) -> None:
        """Record the value of the option that the current action selects."""
        if self.entries and self.entries[-1].is_input:
            self.entries[-1] = replace(self.entries[-1], option_value=value)

    def add_load(self, request: PausedRequest) -> None:
        self._loads.append(Load(self.action_number, request))

    def list_inputs(self, since: int = 0) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_input and entry.action_number >= since]

    def list_loads(self, since: int = 0) -> list[Load]:
        return [load for load in self._loads if load.action_number >= since]

    def list_entered_values(self) -> set[str]:
        inputs = self.list_inputs(self._document_start)
        return {text for entry in inputs for text in (entry.text, *entry.aliases)}

    def list_current_ids(self) -> set[tuple[str, str]]:
        """Return the ids that each endpoint was asked for by the last action that used it."""
        last_actions = {load.shape: load.action_number for load in self._loads}
        loads = (load for load in self._loads if load.action_number == last_actions[load.shape])
        return {pair for load in loads for pair in load.list_ids()}

    def list_loaded_fields(self, ids: list[RecordId]) -> tuple[str, ...]:
        """Return the fields whose ids are all of loaded records. A single digit may match by coincidence."""
        current_ids = self.list_current_ids()
        values = {value for _, value in current_ids if len(value) > 1}
        unloaded_fields = {
            record_id.field
            for record_id in ids
            if (record_id.noun, record_id.value) not in current_ids
            and not (record_id.is_primary and record_id.value in values)
        }
        return tuple({record_id.field: 0 for record_id in ids if record_id.field not in unloaded_fields})

    def list_carried_texts(self, request: PausedRequest) -> tuple[CarriedText, ...]:
        fields_by_text: dict[str, dict[str, None]] = {}
        for entry in reversed(self.entries):
            is_recent = entry.action_number >= self._document_start
            aliases = [alias for alias in entry.aliases if is_recent or write_values.is_distinctive(alias)]
            text = entry.text if is_recent or write_values.is_distinctive(entry.text) else ""
            if fields := write_values.find_carrying_fields(request, text, aliases):
                fields_by_text.setdefault(entry.text, {}).update(dict.fromkeys(map(mask_secrets, fields)))
        carried = [CarriedText(text=text, fields=tuple(fields)) for text, fields in fields_by_text.items()]
        return tuple(carried[:MAX_CARRIED_TEXTS])
