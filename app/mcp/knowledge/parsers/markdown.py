"""Parses Markdown and plain text documents."""

import re
from collections import Counter

from markdown_it import MarkdownIt
from markdown_it.token import Token

from app.mcp.knowledge.parsers.document import ParsedDocument
from app.system.file_reading import read_text

_MARKDOWN = MarkdownIt("commonmark").enable("table")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)---[ \t]*$", re.S | re.M)
_WIKI_LINK = re.compile(r"\[\[([^\[\]|#\n]+)(?:#([^\[\]|\n]*))?(?:\|[^\[\]\n]*)?\]\]")
_UNDERLINE = re.compile(r"""([=\-~^*#+"'])\1{2,}\s*""")


def parse_markdown(document: ParsedDocument) -> None:
    text = read_text(document.path)
    if front_matter := _FRONT_MATTER.match(text):  # CommonMark would parse it as a heading
        document.add_text(front_matter[1], "line 2")
        text = "\n" * front_matter[0].count("\n") + text[front_matter.end() :]
    lines = text.split("\n")
    slug_counts: Counter[str] = Counter()
    for block, inline_tokens in _group_blocks(_MARKDOWN.parse(text)):
        start_line, end_line = block.map or (0, 0)
        source, location = "\n".join(lines[start_line:end_line]), start_line + 1
        for token in inline_tokens:
            if token.type == "link_open":
                document.add_link(str(token.attrs["href"]))
            elif token.type == "text":
                for name, heading in _WIKI_LINK.findall(token.content):
                    document.next_chunk.edges.append(("wiki", _get_wiki_name(name), _build_slug(heading)))
        if block.type == "heading_open":
            title = "".join(token.content or " " * (token.type == "softbreak") for token in inline_tokens)
            document.add_heading(int(block.tag[1]), title, location)
            slug = _build_slug(title)
            document.next_chunk.anchors.append(f"{slug}-{slug_counts[slug]}" if slug_counts[slug] else slug)
            slug_counts[slug] += 1
        else:
            document.add_text(source, location)


def parse_plain_text(document: ParsedDocument) -> None:
    """An underlined line is a heading, as in reStructuredText."""
    lines = read_text(document.path).split("\n")
    levels: dict[tuple[str, bool], int] = {}
    start = 0
    for index, line in enumerate(lines):
        title = lines[index - 1] if index > start else ""
        if not (title[:1].strip() and _UNDERLINE.fullmatch(line)) or _UNDERLINE.fullmatch(title):
            continue
        previous_line = lines[index - 2].strip() if index - 2 >= start else ""
        if (is_overlined := previous_line == line.strip()) or not previous_line:
            document.add_text("\n".join(lines[start : index - 1 - is_overlined]), start + 1)
            document.add_heading(levels.setdefault((line[0], is_overlined), len(levels) + 1), title, index)
            start = index + 1
    document.add_text("\n".join(lines[start:]), start + 1)


def _group_blocks(tokens: list[Token]) -> list[tuple[Token, list[Token]]]:
    """Return each top-level block or top-level list item, with all of its inline tokens."""
    blocks: list[tuple[Token, list[Token]]] = []
    for token in tokens:
        is_outermost = token.level == (token.type == "list_item_open")
        if is_outermost and token.map and not token.type.endswith("list_open"):
            blocks.append((token, []))
        elif token.children:
            blocks[-1][1].extend(token.children)
    return blocks


def _build_slug(title: str) -> str:
    return re.sub(r"[^\w\- ]", "", title.strip().lower()).replace(" ", "-")


def _get_wiki_name(target: str) -> str:
    return target.rpartition("/")[2].strip().casefold().removesuffix(".md")
