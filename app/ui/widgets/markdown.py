"""Renders untrusted Markdown as HTML that loads no resources and hides no text."""

import re
from collections.abc import Sequence
from functools import cache
from html import escape
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

_URL_PATTERN = re.compile(r"""https?://[!#-&(-;=?-~]*[\w/=#%+-]""", re.ASCII)
_TAGS = {
    "h1": "h3",  # h1 and h2 are too large for a chat bubble
    "h2": "h3",
    **dict.fromkeys(("h3", "h5", "h6"), "h4"),
}
STYLE = """
    p, ul, ol, table, pre, blockquote { margin-top: 4px; margin-bottom: 4px }
    h3, h4 { margin-top: 8px; margin-bottom: 2px }
    blockquote { margin-left: 16px; margin-right: 16px; font-style: italic }
    pre { white-space: pre-wrap }
    pre, code { background-color: rgba(128, 128, 128, 16%) }
    table { border-collapse: collapse }
    th, td { border: 1px solid rgba(128, 128, 128, 45%); padding: 3px 8px }
"""


def is_openable(url: str) -> bool:
    return bool(re.match(r"https?://[^/\\]|mailto:", url, re.IGNORECASE))


@cache
def _get_parser() -> MarkdownIt:
    # Disabling escapes and entities preserves backslashes in Windows paths and "&copy" in URLs.
    options = {"html": False, "breaks": True}
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"])
    # A link reference definition, such as "[1]: result.csv", would vanish from the text.
    parser.disable(["escape", "entity", "reference", "lheading"])
    parser.validateLink = is_openable  # type: ignore[method-assign]
    parser.block.ruler.before("table", "end_of_table", _ends_table, {"alt": ["blockquote"]})
    return parser


def _ends_table(state: StateBlock, line: int, _: int, silent: bool) -> bool:
    """End a table at a line with no cells or too many, which it would otherwise absorb or truncate."""

    def count_cells(number: int) -> int:
        text = state.getLines(number, number + 1, 0, False).replace("\\|", "").strip()
        return "|" in text and text.removeprefix("|").removesuffix("|").count("|") + 1

    return silent and state.parentType == "table" and not 0 < count_cells(line) <= count_cells(line - 1)


def render_html(text: str) -> str:
    return "".join(map(_render_block, _get_parser().parse(text)))


def _render_block(token: Token) -> str:
    if token.type == "inline":
        return _render_inline(token.children or ())
    if token.type in ("fence", "code_block"):
        return f"<pre>{escape(token.content.rstrip())}</pre>"
    if token.hidden:
        return ""
    tag = _TAGS.get(token.tag, token.tag)
    if token.nesting < 0:
        return f"</{tag}>"
    start = f' start="{token.attrs["start"]}"' if "start" in token.attrs else ""
    align = f' align="{str(token.attrs["style"]).split(":")[1]}"' if "style" in token.attrs else ""
    return f"<{tag}{start}{align}>"


def _render_inline(tokens: Sequence[Token]) -> str:
    pieces: list[str] = []
    closing_tags: list[str] = []
    in_link = False
    for index, token in enumerate(tokens):
        if token.type == "link_open":
            in_link, url = True, str(token.attrs["href"])
            pieces.append(f'<a href="{escape(url)}">')
            closing_tags.append("</a>" + ("" if token.markup == "autolink" else _format_link_target(url)))
        elif token.nesting > 0:
            # The markers in 2*3*4 and __init__.py are literal text, not emphasis.
            is_inside_word = index > 0 and re.search(r"[0-9A-Za-z)/\\.]$", tokens[index - 1].content)
            is_literal = token.markup.startswith("_") or is_inside_word
            pieces.append(token.markup if is_literal else f"<{token.tag}>")
            closing_tags.append(token.markup if is_literal else f"</{token.tag}>")
        elif token.nesting < 0:
            in_link &= token.type != "link_close"
            pieces.append(closing_tags.pop())
        elif token.type == "image":
            url = str(token.attrs["src"])
            label = escape(token.content or url)
            pieces.append(
                label if in_link else f'<a href="{escape(url)}">{label}</a>{_format_link_target(url)}'
            )
        elif token.type == "code_inline":
            pieces.append(f"<code>{escape(token.content)}</code>")
        elif token.type.endswith("break"):
            pieces.append("<br>")
        else:
            pieces.append(escape(token.content) if in_link else _linkify_text(token.content))
    return "".join(pieces)


def _format_link_target(url: str) -> str:
    """Return the host of `url` for display after a link, because link text can be misleading."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return f" ({escape(url)})"
    return f" ({escape(parts.hostname or parts.path)})"


def _linkify_text(text: str) -> str:
    pieces, position = [], 0
    for match in _URL_PATTERN.finditer(text):
        start, end = match.span()
        if match[0].count("(") > match[0].count(")") and text[end : end + 1] == ")":
            end += 1
        url = escape(text[start:end])
        pieces += [escape(text[position:start]), f'<a href="{url}">{url}</a>']
        position = end
    return "".join([*pieces, escape(text[position:])])
