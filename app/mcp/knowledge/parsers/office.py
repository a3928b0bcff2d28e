"""Parses PDF and DOCX documents."""

import contextlib
import ctypes
import io
import re
import zipfile
from math import inf
from pathlib import Path

import pypdfium2
from lxml import etree

from app.mcp.knowledge.parsers.document import ParsedDocument
from app.protocol.errors import InvalidInputError, SizeLimitError
from app.system.file_reading import read_bytes

MAX_UNPACKED_BYTES = 100 * 1024 * 1024
_HEADING_STYLE = re.compile(r"heading (\d)|title", re.I)
_SPACING = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_DELETED_CHARACTERS = dict.fromkeys([0x02, 0xFFFE, 0x0D])  # PDFium's end-of-line hyphen markers, and CR


def parse_pdf(document: ParsedDocument) -> None:
    try:
        pdf = pypdfium2.PdfDocument(read_bytes(document.path))
    except pypdfium2.PdfiumError as error:
        cause = "needs a password" if "password" in str(error).lower() else "is damaged, or is not a PDF"
        raise InvalidInputError(f"{document.path} {cause}.") from error
    with contextlib.closing(pdf):
        bookmarks: dict[int, list[tuple[int, str]]] = {}
        for bookmark in pdf.get_toc():
            if target := bookmark.get_dest():
                bookmarks.setdefault(target.get_index(), []).append(
                    (bookmark.level + 1, bookmark.get_title())
                )
        has_text = False
        for page_index in range(len(pdf)):
            with contextlib.closing(pdf[page_index]) as page:
                text = _extract_page_text(page).translate(_DELETED_CHARACTERS)
            has_text = has_text or bool(text.strip())
            location = f"page {page_index + 1}"
            document.split_chunk()
            document.next_chunk.anchors.append(f"page={page_index + 1}")
            for level, title in bookmarks.get(page_index, []):
                title_index = max(text.find(title), 0)
                document.add_text(text[:title_index], location)
                document.add_heading(level, title, location)
                text = text[title_index:]
            document.add_text(text, location)
    if not has_text:
        raise InvalidInputError(f"{document.path} has no text. A scan needs text recognition (OCR) first.")


def _extract_page_text(page: pypdfium2.PdfPage) -> str:
    """Return all text of `page`, including characters above U+FFFF.

    pypdfium2's get_text_range() drops those. Its get_text_bounded() sizes the buffer in code points, not
    UTF-16 units, and so truncates the page by one character for each.
    """
    text_page = page.get_textpage()
    buffer = (ctypes.c_ushort * (2 * text_page.count_chars() + 1))()
    pypdfium2.raw.FPDFText_GetBoundedText(text_page, -inf, inf, inf, -inf, buffer, len(buffer))
    return bytes(buffer).decode("utf-16-le", errors="ignore").replace("\0", "")


def parse_docx(document: ParsedDocument) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(read_bytes(document.path))) as archive:
            parts = {
                name: _read_part(document.path, archive, name)
                for name in ("document", "styles", "footnotes", "endnotes")
            }
    except (zipfile.BadZipFile, etree.XMLSyntaxError) as error:
        raise InvalidInputError(
            f"{document.path} is damaged, needs a password, or is not a DOCX file."
        ) from error
    if not len(parts["document"]):
        raise InvalidInputError(f"{document.path} is not a DOCX file.")
    # A style's id is localized, but its name is always English.
    levels = {
        _get_attribute(style, "styleId"): int(match[1] or 0)
        for style in parts["styles"].iter("{*}style")
        if (match := _HEADING_STYLE.fullmatch(_get_attribute(style.find("{*}name"))))
    }
    _read_blocks(document, parts["document"], levels)
    for name in ("footnotes", "endnotes"):
        if _extract_text(parts[name]).strip():
            document.add_heading(0, name.title())
            _read_blocks(document, parts[name], {})


def _read_part(path: Path, archive: zipfile.ZipFile, name: str) -> etree._Element:
    pattern = re.compile(rf"word/{name}\d*\.xml")  # Word on the web writes document2.xml
    if not (
        entry := next((member for member in archive.infolist() if pattern.fullmatch(member.filename)), None)
    ):
        return etree.Element("absent")
    if entry.file_size > MAX_UNPACKED_BYTES:
        raise SizeLimitError(
            f"{path} unpacks to {entry.file_size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}."
        )
    root = etree.fromstring(archive.read(entry), etree.XMLParser(resolve_entities=False))
    etree.strip_elements(root, "{*}Fallback", "{*}moveFrom", "{*}tabs")  # duplicate text and tab stops
    return root


def _read_blocks(document: ParsedDocument, parent: etree._Element, levels: dict[str, int]) -> None:
    for element in parent.iterchildren("{*}*"):
        tag = etree.QName(element).localname
        if tag == "tr":
            document.add_text(
                " | ".join(_extract_text(cell).strip() for cell in element.iterchildren("{*}tc", "{*}sdt"))
            )
        elif tag != "p":
            _read_blocks(document, element, levels)
        elif (level := levels.get(_get_attribute(element.find("{*}pPr/{*}pStyle")))) is not None:
            document.add_heading(level, _extract_text(element))
        else:
            document.add_text(_extract_text(element))


def _extract_text(element: etree._Element) -> str:
    replacements = {**_SPACING, "p": " "}
    nodes = element.iter("{*}t", *(f"{{*}}{tag}" for tag in replacements))
    return "".join(replacements.get(etree.QName(node).localname, node.text or "") for node in nodes).strip(
        " "
    )


def _get_attribute(element: etree._Element | None, name: str = "val") -> str:
    return "" if element is None else element.get(f"{{{etree.QName(element).namespace}}}{name}", "")
