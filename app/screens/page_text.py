"""Text search and paginated reading over a full-page snapshot."""

import bisect
import itertools
import textwrap
from collections.abc import Sequence

from app.loop.tool import ToolError
from app.protocol.limits import truncate_text
from app.screens.snapshot import Line, quote_text
from app.screens.snapshot_renderer import SnapshotRenderer

PART_LENGTH = 6000
MAX_LINE_LENGTH = 1000
MAX_MATCHES = 12


class PageText:
    def __init__(self, lines: Sequence[Line], renderer: SnapshotRenderer) -> None:
        self._renderer = renderer
        self._lines = [segment for line in lines for segment in _wrap_line(line)]
        sizes = (len(_get_text(line)) + (1 if isinstance(line, str) else 15) for line in self._lines)
        self._part_numbers = [offset // PART_LENGTH + 1 for offset in itertools.accumulate(sizes, initial=0)][
            :-1
        ]

    def read_part(self, part: int) -> str:
        part_count = self._part_numbers[-1] if self._part_numbers else 1
        if not 1 <= part <= part_count:
            raise ToolError(f"There are parts 1 to {part_count}.")
        lines = self._lines[
            bisect.bisect_left(self._part_numbers, part) : bisect.bisect_right(self._part_numbers, part)
        ]
        return "\n".join([f"Part {part} of {part_count}:", *map(self._renderer.emit_line, lines)])

    def find_text(self, text: str) -> str:
        # Links split a sentence into lines, so the search runs over all lines joined, without spaces.
        if not (query := _normalize_for_search(text)):
            raise ToolError("Give some text to find.")
        normalized_lines = [_normalize_for_search(_get_text(line)) for line in self._lines]
        end_offsets = list(itertools.accumulate(map(len, normalized_lines)))
        joined = "".join(normalized_lines)
        spans: dict[int, int] = {}
        offset = joined.find(query)
        while offset >= 0:
            spans.setdefault(
                bisect.bisect_right(end_offsets, offset), bisect.bisect_left(end_offsets, offset + len(query))
            )
            offset = joined.find(query, offset + len(query))
        if not spans:
            return f"{quote_text(text)} is nowhere on this page."
        # With more than MAX_MATCHES, prefer the lines that start with the query.
        best_indices = sorted(
            sorted(spans, key=lambda first_index: not normalized_lines[first_index].startswith(query))[
                :MAX_MATCHES
            ]
        )
        limit_note = f"; {len(best_indices)} are shown" if len(best_indices) < len(spans) else ""
        output_lines, output_end = [f"Matches: {len(spans)}{limit_note}."], -1
        for first_index in best_indices:
            start, end = (
                max(first_index - 1, output_end, 0),
                spans[first_index] + (6 if len(best_indices) <= 3 else 3),
            )
            if start > output_end:
                output_lines.append(f"(in part {self._part_numbers[first_index]}, for read)")
            for index, line in enumerate(self._lines[start:end], start):
                output_lines.append(
                    truncate_text(
                        self._renderer.emit_line(line), MAX_LINE_LENGTH * 2 if index in spans else 300
                    )
                )
            output_end = max(output_end, end)
        return "\n".join(output_lines)


def _wrap_line(line: Line) -> Sequence[Line]:
    return (
        textwrap.wrap(line, MAX_LINE_LENGTH)
        if isinstance(line, str) and len(line) > MAX_LINE_LENGTH
        else [line]
    )


def _get_text(line: Line) -> str:
    return line if isinstance(line, str) else f"{line.name} {line.value or ''}"


def _normalize_for_search(text: str) -> str:
    return "".join(text.casefold().split())
