"""Builds the locator of a value that a replay reads from the screen."""

import re
from collections.abc import Sequence

from app.protocol.trace import ValueSource
from app.routines.compiler.item_selection import has_known_value
from app.routines.compiler.locator_builder import build_cell_pattern
from app.routines.compiler.parameters import ParameterExtractor, has_letters
from app.screens.matching import templates
from app.screens.matching.locator import MAX_WILDCARDS, ValueLocator
from app.screens.matching.resolver import split_cells
from app.screens.tracing.provenance import compile_whole_value_pattern, find_numbers

_REMARK = re.compile(r" \([^()]*\)$")  # after a value, such as "(3 days late)"


def get_value_label(source: ValueSource) -> str:
    """Return the column heading or adjacent text that labels the value."""
    row = zip(split_cells(source.header), split_cells(source.line), strict=False)
    if len(split_cells(source.header)) > 2:
        return next(
            (heading for heading, cell in row if compile_whole_value_pattern(source.value).search(cell)), ""
        )
    label = compile_whole_value_pattern(source.value).sub(" ", re.sub(r'^\w+ (?=")', "", source.line))
    label = _REMARK.sub("", label)
    return label if any(map(str.isalpha, label)) else re.sub(r'^\w+ ".*', "", source.above)


def build_value_locator(
    source: ValueSource, name: str, extractor: ParameterExtractor, variable_values: Sequence[str] = ()
) -> ValueLocator | None:
    """Return None if no screen text anchors the value. `variable_values` are its line's other values."""
    is_number = bool(find_numbers(source.value))

    def build_line_pattern(text: str) -> str | None:
        match = compile_whole_value_pattern(source.value).search(text)
        if not match:
            return None
        wildcards = {value: "#" if find_numbers(value) == [value] else "*" for value in variable_values}
        before, after = (
            extractor.generalize_text(part, mask_numbers=not source.alike, extra_placeholders=wildcards)
            for part in (text[: match.start()], text[match.end() :])
        )
        is_remark = _REMARK.fullmatch(after) and not templates.list_variable_names(after)
        pattern = f"{before}{{{name}}}{' ({*})' if is_remark else after}"
        return pattern if templates.list_placeholders(pattern).count("*") <= MAX_WILDCARDS else None

    row, headings = split_cells(source.line), split_cells(source.header)
    index = next(
        (index for index, cell in enumerate(row) if compile_whole_value_pattern(source.value).search(cell)),
        None,
    )
    if len(headings) > 2 and index is not None and headings[index]:
        other_cells = [
            cell for cell in (*row[:index], *row[index + 1 :]) if cell and cell not in variable_values
        ]
        key_cells = [
            cell for cell in other_cells if has_known_value([cell], extractor) or extractor.is_mentioned(cell)
        ]
        key_cells = key_cells or [cell for cell in other_cells if not find_numbers(cell)][:1]
        line = build_line_pattern(row[index])
        cell_fields = {
            "row": tuple(build_cell_pattern(cell, extractor) for cell in key_cells),
            "column": templates.escape_template(headings[index]),
        }
        return (
            ValueLocator(line=None if line == f"{{{name}}}" else line, number=is_number, **cell_fields)
            if key_cells
            else None
        )
    if not (line := build_line_pattern(source.line)):
        return None
    if len(templates.list_variable_names(line)) > 1 or (has_letters(line) and not source.alike):
        return ValueLocator(line=line, number=is_number)
    for side, text in (("after", source.above), ("before", source.below)):
        anchor = extractor.generalize_text(text, mask_numbers=not source.alike)
        if has_letters(anchor) or templates.list_variable_names(anchor):
            return ValueLocator.model_validate({"line": line, "number": is_number, side: anchor})
    return None if source.alike else ValueLocator(line=line, number=is_number)
