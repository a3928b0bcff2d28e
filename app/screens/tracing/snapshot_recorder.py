"""Records the bounded parts of each snapshot on which the compiler validates a routine."""

import contextlib
import itertools
import re
from collections.abc import Container, Hashable, Sequence
from dataclasses import replace

from app.loop.redaction import map_text
from app.loop.tool import ToolError
from app.protocol.trace import CandidateSet, ElementFingerprint, RecordedLine, RecordedScreen, SnapshotRecord
from app.screens.element_context import ElementContext
from app.screens.matching.resolver import TRACKED_STATES, ContextProvider, format_line, get_target_context
from app.screens.screen import Screen, Target
from app.screens.snapshot import Element, Line, ScrollExtent, Snapshot
from app.screens.tracing.provenance import find_numbers, generalize_numbers
from app.store.redaction import MASK

MAX_SCREEN_LINES = 400
MAX_SCREEN_CHARS = 16_000
MAX_RECORDED_LINE_LENGTH = 400  # a longer line is omitted: a truncated secret would escape redaction
MAX_CANDIDATES = 40
MAX_CANDIDATE_NEIGHBOURS = 24
OMITTED_LINE = "…"
_CARD_NUMBER = re.compile(r"(?<!\d)\d(?:[ -]?\d){12,18}(?!\d)")


class SnapshotRecorder:
    def __init__(self, screen: Screen | None, typed_keys: Container[Hashable]) -> None:
        """`typed_keys` are the fields that the task has set. A change of their values is no new screen."""
        self._screen = screen
        self._typed_keys = typed_keys
        self._before: Sequence[Line] | None = None  # of the current call
        self._stored: Sequence[Line] | None = None  # the last lines in a finished record

    async def begin_record(self, snapshot: Snapshot, targets: Sequence[Target], url: str) -> SnapshotRecord:
        """`targets` are the call's element and its drop target, and `url` is the URL that it opens."""
        self._before = snapshot.lines
        candidates = [await self._record_candidates(snapshot, target) for target in targets]
        link = None
        if link_target := await self._find_link(snapshot, url):
            link = _mask_fingerprint(
                get_target_context(link_target, snapshot).build_fingerprint(
                    link_target.element, link_target.place
                )
            )
            candidates = [await self._record_candidates(snapshot, link_target)]
        on, to, *_ = *candidates, None, None
        return SnapshotRecord(before=self._record_screen(snapshot, self._stored), on=on, to=to, link=link)

    def end_record(self, record: SnapshotRecord, snapshot: Snapshot) -> SnapshotRecord:
        self._stored = snapshot.lines
        return record.model_copy(update={"after": self._record_screen(snapshot, self._before)})

    def _record_screen(self, snapshot: Snapshot, previous: Sequence[Line] | None) -> RecordedScreen | None:
        if previous is not None and self._list_texts(previous) == self._list_texts(snapshot.lines):
            return None
        lines = snapshot.lines
        # On a long screen, start shortly before the first line that changed.
        previous_texts = set(map(format_line, previous or ()))
        first_new = next((i for i, line in enumerate(lines) if format_line(line) not in previous_texts), 0)
        start = max(0, min(first_new - MAX_SCREEN_LINES // 4, len(lines) - MAX_SCREEN_LINES))
        window = [_record_line(line) for line in lines[start : start + MAX_SCREEN_LINES]]
        sizes = itertools.accumulate(len("".join(line)) for line in window)
        window = window[: sum(size <= MAX_SCREEN_CHARS for size in sizes)]
        return RecordedScreen(
            lines=tuple(window), is_complete=len(window) == len(lines) and snapshot.extent == ScrollExtent()
        )

    def _list_texts(self, lines: Sequence[Line]) -> list[str]:
        return [
            line.label if isinstance(line, Element) and line.key in self._typed_keys else format_line(line)
            for line in lines
        ]

    async def _find_link(self, snapshot: Snapshot, url: str) -> Target | None:
        """Return the one link whose name has a number that is also a path segment or query value of `url`."""
        url_values = set(re.split(r"[/?&=#]", url)[3:])
        links = [
            element
            for element in (snapshot.elements if url_values else ())
            if element.role == "link" and not url_values.isdisjoint(find_numbers(element.name))
        ]
        if self._screen and links:
            with contextlib.suppress(ToolError):  # the page has changed
                return await self._screen.inspect_element(min(links, key=lambda link: len(link.name)).key)
        return None

    async def _record_candidates(self, snapshot: Snapshot, target: Target) -> CandidateSet | None:
        element, context = target.element, get_target_context(target, snapshot)
        peers = [other for other in snapshot.elements if other.role == element.role]
        name_pattern, row_words = generalize_numbers(element.name), set(element.row.split())
        is_name_unreliable = not (context.named and element.name) or element.role == "combobox"

        def has_similar_name(other: Element) -> bool:
            return is_name_unreliable or generalize_numbers(other.name).casefold() == name_pattern.casefold()

        # The other links of the content may be the items of a loop.
        is_content_link = element.role == "link" and context.area not in ("nav", "header", "footer")
        similar = [
            other
            for other in peers
            if other.key != element.key and (is_content_link or has_similar_name(other))
        ]
        similar.sort(
            key=lambda other: (
                not has_similar_name(other),
                bool(other.row) != bool(element.row),
                -len(row_words & set(other.row.split())),
            )
        )
        keys = {other.key for other in similar[:MAX_CANDIDATES]}
        others = [other for other in peers if other.key in keys]
        contexts = await self._get_contexts(snapshot, target, others)
        if contexts is None:
            return None
        fingerprints = {
            other.key: _build_candidate(other, *entry, has_neighbours=has_similar_name(other))
            for other, entry in zip(others, contexts, strict=True)
            if entry
        }
        preceding = itertools.takewhile(lambda other: other.key != element.key, peers)
        return CandidateSet(
            others=tuple(fingerprints.values()),
            index=sum(other.key in fingerprints for other in preceding),
            is_complete=not any(map(has_similar_name, similar[MAX_CANDIDATES:])),
        )

    async def _get_contexts(
        self, snapshot: Snapshot, target: Target, elements: Sequence[Element]
    ) -> Sequence[tuple[str, ElementContext] | None] | None:
        if not (elements and target.around):
            plain_target = replace(target, around=None)
            return [(target.place, get_target_context(plain_target, snapshot, other)) for other in elements]
        if isinstance(self._screen, ContextProvider):
            with contextlib.suppress(ToolError):  # the page has changed
                return await self._screen.get_element_contexts(elements)
        return None


def _build_candidate(
    element: Element, place: str, context: ElementContext, *, has_neighbours: bool
) -> ElementFingerprint:
    neighbours = [fragment.text for fragment in context.neighbours] if has_neighbours else []
    fields = {"beside": tuple(dict.fromkeys(neighbours))[:MAX_CANDIDATE_NEIGHBOURS], "near": ()}
    return _mask_fingerprint(context.build_fingerprint(element, place).model_copy(update=fields))


def _mask_fingerprint(element: ElementFingerprint) -> ElementFingerprint:
    """`common` is omitted: it has single words, which redaction would not recognise as parts of a secret."""
    return ElementFingerprint.model_validate(
        map_text(element.model_dump(exclude={"common"}), _mask_card_numbers, keys=False)
    )


def _record_line(line: Line) -> RecordedLine:
    def record_text(text: str) -> str:
        return _mask_card_numbers(text) if len(text) <= MAX_RECORDED_LINE_LENGTH else OMITTED_LINE

    if isinstance(line, str):
        return record_text(line)
    states = " ".join(state for state in line.states if state in TRACKED_STATES)
    return line.role, record_text(line.name), states, record_text(line.value or "")


def _mask_card_numbers(text: str) -> str:
    """Mask the card numbers that a page shows. The task's redactor knows only those that the task typed."""

    def mask_if_valid(match: re.Match[str]) -> str:
        digits = [int(digit) for digit in reversed(match[0]) if digit.isdigit()]
        luhn_sum = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
        return MASK if luhn_sum % 10 == 0 else match[0]

    return _CARD_NUMBER.sub(mask_if_valid, text)
