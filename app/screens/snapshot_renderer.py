"""Renders snapshots as text for a model: the first in full, then only the changes."""

import difflib
import re
from collections.abc import Hashable, Sequence

from app.loop.tool import ToolError
from app.protocol.limits import truncate_text
from app.screens.line_condensing import condense_lines
from app.screens.snapshot import Element, Line, Snapshot, quote_text

REVISITED_NOTE = "(as you last saw it, but for any changes below)"
_REF_PREFIX = re.compile(r"\[\d+\]")


class SnapshotRenderer:
    """Assigns refs to elements, and tracks what the model has been sent and has read."""

    def __init__(self, cached_screen_count: int = 1) -> None:
        """On a return to one of the last `cached_screen_count` screens, only its changes are rendered."""
        self._cached_screen_count = cached_screen_count
        self._snapshots: dict[Hashable, Snapshot] = {}  # the newest last
        self._read_snapshots: dict[Hashable, Snapshot] = {}
        self._refs: dict[Hashable, int] = {}
        self._read_elements: dict[int, Element] = {}
        self._unread_elements: dict[int, Element] = {}
        self.previous_snapshot: Snapshot | None = None  # the one before `last_snapshot`
        self.shown_elements: dict[int, Element] = {}  # by ref: sent to the model, and not gone since

    @property
    def last_snapshot(self) -> Snapshot | None:
        return next(reversed(self._snapshots.values()), None)

    def get_read_snapshot(self, identity: Hashable) -> Snapshot | None:
        """Return the snapshot of `identity` that the model had read when it planned its calls."""
        return self._read_snapshots.get(identity)

    def mark_results_read(self) -> None:
        self._read_snapshots = dict(self._snapshots)
        self._read_elements.update(self._unread_elements)
        self._unread_elements.clear()

    def find_read_element(self, ref: int) -> Element | None:
        return self._read_elements.get(ref)

    def get_element(self, ref: int) -> Element:
        """Return the element `ref` as the model last read it."""
        if ref not in self._read_elements:
            raise ToolError(f"There is no element [{ref}]. Use a ref that you have been shown.")
        return self._read_elements[ref]

    def get_ref(self, element: Element) -> int:
        return self._refs.setdefault(element.key, len(self._refs) + 1)

    def emit_line(self, line: Line) -> str:
        """Format `line`, and record that it is sent to the model."""
        if isinstance(line, Element):
            self._unread_elements[self.get_ref(line)] = self.shown_elements[self.get_ref(line)] = line
        return self.format_line(line)

    def format_line(self, line: Line) -> str:
        if isinstance(line, str):
            return f"\\{line}" if _REF_PREFIX.match(line) else line
        value = [f"value={quote_text(line.value)}"] if line.value else []
        return " ".join([f"[{self.get_ref(line)}] {line.label}", *value, *line.states]) + _get_options_suffix(
            line
        )

    def render_initial(self, snapshot: Snapshot) -> str:
        """Render `snapshot` in full and reset the cache, for a model with no prior context."""
        self._snapshots = {snapshot.identity: snapshot}
        return self._render_full(snapshot)

    def render_changes(self, snapshot: Snapshot) -> str:
        """Return the difference from the previous snapshot of the same screen, or "" if there is none."""
        last, before = self.last_snapshot, self._snapshots.pop(snapshot.identity, None)
        self._snapshots = dict(
            [*self._snapshots.items(), (snapshot.identity, snapshot)][-self._cached_screen_count :]
        )
        self.previous_snapshot = last
        if before is not last:
            self.shown_elements = {self.get_ref(e): e for e in snapshot.elements} if before else {}
        if before is None:
            return self._render_full(snapshot)
        for key in {e.key for e in before.elements} - {e.key for e in snapshot.elements}:
            self.shown_elements.pop(self._refs.get(key, 0), None)
        hunks = self._render_hunks(condense_lines(before.lines), condense_lines(snapshot.lines))
        if sum(map(len, hunks)) > 200 + sum(len(self.format_line(line)) for line in snapshot.lines):
            return self._render_full(snapshot)
        heading = [snapshot.heading] if snapshot.heading != before.heading else []
        if before is not last:
            heading = [snapshot.heading, REVISITED_NOTE]
        footer = self._render_footer(snapshot)
        if footer == self._render_footer(before):
            footer = []
        elif not footer:
            footer = ["(the last notes in brackets no longer apply)"]
        return "\n".join([*snapshot.event_texts, *heading, *hunks, *footer])

    def _render_full(self, snapshot: Snapshot) -> str:
        lines = [self.emit_line(line) for line in condense_lines(snapshot.lines)]
        if not lines and snapshot.url:
            lines = ["(nothing to see; it may still be loading)"]
        return "\n".join([*snapshot.event_texts, snapshot.heading, *lines, *self._render_footer(snapshot)])

    def _render_footer(self, snapshot: Snapshot) -> list[str]:
        covered = _format_ref_ranges(
            [self.get_ref(element) for element in snapshot.elements if element.covered]
        )
        notes = [str(snapshot.extent), covered and f"covered by something on top: {covered}", *snapshot.notes]
        return [f"({note})" for note in notes if note]

    def _render_hunks(self, old: Sequence[Line], new: Sequence[Line]) -> list[str]:
        new_keys = {line.key for line in new if isinstance(line, Element)}
        old_elements = {line.key: line for line in old if isinstance(line, Element)}
        output_lines = []
        for kind, old_start, old_end, start, end in difflib.SequenceMatcher(None, old, new).get_opcodes():
            if kind == "equal":
                continue
            removed, added = old[old_start:old_end], new[start:end]
            missing_lines = [line for line in removed if isinstance(line, str) or line.key not in new_keys]
            is_update = len(removed) == len(added) and all(
                isinstance(added_line, Element) and added_line.key in old_elements for added_line in added
            )
            annotations = []
            if missing_lines:
                annotations.append(f"no longer shown: {self._summarize_lines(missing_lines)}")
            if added and not is_update:
                annotations.append(
                    f"new after {self._summarize_lines([new[start - 1]])}" if start else "new at the top"
                )
            if annotations:
                output_lines.append(f"({'; '.join(annotations)})")
            for line in added:
                old_element = old_elements.get(line.key) if isinstance(line, Element) else None
                output_lines.append(self.emit_line(line).removesuffix(_get_options_suffix(old_element)))
        return output_lines

    def _summarize_lines(self, lines: Sequence[Line]) -> str:
        def summarize_line(line: Line) -> str:
            return quote_text(truncate_text(line, 40)) if isinstance(line, str) else f"[{self.get_ref(line)}]"

        if len(lines) <= 3:
            return ", ".join(map(summarize_line, lines))
        return f"{len(lines)} lines from {summarize_line(lines[0])} to {summarize_line(lines[-1])}"


def _get_options_suffix(element: Element | None) -> str:
    """Return the option list that ends a drop-down's line, so that an update can omit it."""
    return f" options: {element.options}" if element and element.options is not None else ""


def _format_ref_ranges(refs: Sequence[int]) -> str:
    """Format `refs` as ranges: 1, 2, 3, 7 becomes "[1]-[3], [7]"."""
    ref_set = set(refs)
    starts = sorted(ref for ref in ref_set if ref - 1 not in ref_set)
    ends = sorted(ref for ref in ref_set if ref + 1 not in ref_set)
    return ", ".join(
        f"[{start}]" if start == end else f"[{start}]-[{end}]"
        for start, end in zip(starts, ends, strict=True)
    )
