"""Reading the entries of a Markdown handoff file."""

import re
from pathlib import Path

lazy from markdown_it import MarkdownIt

from app.protocol.errors import InvalidInputError, SizeLimitError
from app.system.file_reading import read_text, translate_os_errors

HEADING = "Computed Golden Path"
MAX_ENTRIES = 500
MAX_FILE_BYTES = 2_000_000

_NUMBERED = re.compile(r"( *)\d{1,9}(?:[.)](?:\s+|$|(?=[^\d\s])))(.*)")
_BULLET = re.compile(r"[-*+•]\s+")
_SCORE = re.compile(r"[:\s–—-]*\bScore:?\s+-?\d+(?:[.,]\d+)?\s*(?:\([^()]*\))?$")
_EMPHASIS = re.compile(r"(\*{1,3}|_)(\S(?:.*\S)?)\1")


def read_handoff(path: Path) -> str:
    with translate_os_errors(f"read {path}"):
        return read_text(path, MAX_FILE_BYTES)


def parse_entries(text: str) -> list[str]:
    """The instruction of each numbered entry, in order.

    Lines are grouped by indentation and not by Markdown's rules, under which a bullet that is indented by
    two spaces does not belong to the "1." above it.
    """
    if len(text) > MAX_FILE_BYTES:
        raise SizeLimitError(f"The handoff file has more than {MAX_FILE_BYTES:,} characters.")
    entries: list[list[str]] = []
    entry: list[str] | None = None
    margin, follows_blank_line = 3, False
    for line, is_code in _extract_section(text):
        indent, content = len(line) - len(line.lstrip()), line.strip()
        if not content:
            follows_blank_line = True
            continue
        numbered = None if is_code else _NUMBERED.fullmatch(line)
        if numbered and indent <= margin:
            entries.append(entry := [numbered[2]])
            margin = indent + 1  # numbers may be right-aligned
        elif entry is not None and (
            indent >= margin or not (follows_blank_line or is_code or content[0] in ">-*+•")
        ):
            entry.append(line[min(indent, margin + 2) :] if is_code else content)
        else:
            entry = None
            if indent < margin:  # a numbered item under a bullet belongs to that bullet
                margin = indent + 1 if _BULLET.match(content) else 3
        follows_blank_line = False
    if len(entries) > MAX_ENTRIES:
        raise SizeLimitError(f"The section has {len(entries):,} entries; the limit is {MAX_ENTRIES}.")
    return [_build_instruction(lines) for lines in entries]


def _extract_section(text: str) -> list[tuple[str, bool]]:
    """The lines between the heading and the next one, without comments, and whether each is code."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).replace("\xa0", " ").expandtabs(4)
    tokens = MarkdownIt().disable("inline").parse(text)
    lines = text.split("\n")
    headings = [
        (token.map, " ".join(tokens[index + 1].content.split()))
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map and not token.level
    ]
    matching_indices = [
        index for index, (_, title) in enumerate(headings) if re.match(rf"[\W_]*{HEADING}", title, re.I)
    ]
    if not matching_indices:
        raise InvalidInputError(f'The file has no "## {HEADING}" section.')
    if len(matching_indices) > 1:
        line_numbers = " and ".join(str(headings[index][0][0] + 1) for index in matching_indices[:2])
        raise InvalidInputError(
            f'The file has a "{HEADING}" section twice, at lines {line_numbers}. Keep one.'
        )
    start = headings[matching_indices[0]][0][1]
    end = next((span[0] for span, _ in headings[matching_indices[0] + 1 :]), len(lines))
    code_lines = {
        line_index
        for token in tokens
        if token.type == "fence" and token.map
        for line_index in range(*token.map)
    }
    comments = (
        token.map
        for token in tokens
        if token.type == "html_block" and token.content.lstrip().startswith("<!--")
    )
    comment_lines = {line_index for span in comments if span for line_index in range(*span)}
    return [
        (lines[line_index].rstrip(), line_index in code_lines)
        for line_index in range(start, end)
        if line_index not in comment_lines
    ]


def _build_instruction(lines: list[str]) -> str:
    first_line = lines[0]
    # Remove the score, which only ranks the entry. It ends the line, so search only the last 200 characters.
    if score_match := _SCORE.search(first_line, max(len(first_line) - 200, 0)):
        first_line = first_line[: score_match.start()]
    details = [
        _strip_emphasis(line[bullet.end() :]) if (bullet := _BULLET.match(line)) else line
        for line in lines[1:]
    ]
    if score_match and details:
        return "\n".join([f"{_strip_emphasis(first_line)}: {details[0]}", *details[1:]])
    return "\n".join([_strip_emphasis(first_line), *details]).strip()


def _strip_emphasis(text: str) -> str:
    """Remove emphasis around all of `text` or its first words. Other markers may be literal."""
    if (match := _EMPHASIS.fullmatch(text)) and match[1] * 2 not in match[2] and "**" not in match[2]:
        return match[2]
    return re.sub(r"^\*\*([^*]+)\*\*", r"\1", text)
