"""Parses HTML documents."""

import re
from pathlib import Path

from lxml import etree
from w3lib.encoding import html_encoding

from app.mcp.knowledge.parsers.document import ParsedDocument
from app.protocol.errors import InvalidInputError
from app.system.file_reading import read_bytes

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCK_TAGS = """p div section article main aside header footer blockquote pre ul ol li dl dt dd table tr
caption figure figcaption details summary form fieldset address hr br body"""
_BLOCKS = frozenset([*_BLOCK_TAGS.split(), *_HEADINGS])
_IGNORED_TAGS = frozenset({"head", "script", "style", "template", "svg", "nav", "select"})
_IGNORED_ROLES = frozenset({"navigation", "search"})
_DOCUMENT_END_TAGS = re.compile(r"</(?:body|html)\s*>", re.I)  # libxml2 stops at these; browsers do not
MIN_CHUNK_CHARS = 300


def parse_html(document: ParsedDocument) -> None:
    text = _DOCUMENT_END_TAGS.sub("", _read_html(document.path))
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    if text.strip() and (root := etree.fromstring(text.encode(), parser)) is not None:
        if fatal_errors := parser.error_log.filter_from_fatals():
            raise InvalidInputError(
                f"{document.path} cannot be read to its end: {fatal_errors[0].message.strip()}."
            )
        main_elements = root.xpath("//main[not(@hidden)] | //*[@role='main']")
        if root.find(".//h1") is None:
            document.add_heading(0, root.findtext("head/title") or "")
        _HtmlReader(document).read_tree(main_elements[0] if len(main_elements) == 1 else root)


class _HtmlReader:
    def __init__(self, document: ParsedDocument) -> None:
        self._document = document
        self._text_parts: list[str] = []
        self._link_char_count = 0
        self._location = ""
        self._preformatted_depth = 0
        self._heading_depth = 0

    def read_tree(self, root: etree._Element) -> None:
        walker = etree.iterwalk(root, events=("start", "end"))
        skipped = None
        for event, element in walker:
            if event == "end":
                if element is not skipped:
                    self._leave_element(str(element.tag))
                if element is not root:
                    self._text_parts.append(element.tail or "")
            elif _is_ignored(element):
                skipped = element
                walker.skip_subtree()
            else:
                self._enter_element(element)
        self._flush_text()

    def _enter_element(self, element: etree._Element) -> None:
        tag = element.tag
        if tag in _BLOCKS:
            self._flush_text()
            self._preformatted_depth += tag == "pre"
            self._heading_depth += tag in _HEADINGS
        if anchor := element.get("id") or (tag == "a" and element.get("name")):
            self._document.next_chunk.anchors.append(anchor)
            if tag in _BLOCKS or tag == "a":
                self._location = f"#{anchor}"
            if tag == "dt":  # an entry of a glossary or a reference
                self._document.split_chunk(min_length=MIN_CHUNK_CHARS)
        if tag == "a" and (url := element.get("href")):
            self._document.add_link(url)
            self._link_char_count += sum(map(len, element.itertext()))
        self._text_parts.append(element.text or "")

    def _leave_element(self, tag: str) -> None:
        if tag in _HEADINGS:
            self._document.add_heading(_HEADINGS[tag], "".join(self._text_parts), self._location)
            self._text_parts, self._link_char_count = [], 0
            self._heading_depth -= 1
        elif tag in _BLOCKS:
            self._flush_text()
            self._preformatted_depth -= tag == "pre"
        elif tag in ("td", "th"):
            self._text_parts.append(" ")

    def _flush_text(self) -> None:
        if self._heading_depth:
            return self._text_parts.append(" ")
        text = "".join(self._text_parts)
        if text := text if self._preformatted_depth else " ".join(text.split()):
            self._document.add_text(text, self._location, self._link_char_count)
        self._text_parts, self._link_char_count = [], 0
        return None


def _read_html(path: Path) -> str:
    data = read_bytes(path)
    try:
        return data.decode(encoding := html_encoding(None, data)).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InvalidInputError(f"{path} is not {encoding.upper()} text. Save it again as UTF-8.") from error


def _is_ignored(element: etree._Element) -> bool:
    if element.tag == "a":
        return element.text in ("¶", "#") and element.get("href", "").startswith("#")
    return element.tag in _IGNORED_TAGS or element.get("role") in _IGNORED_ROLES
