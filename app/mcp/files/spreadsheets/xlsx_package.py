"""The XML parts of an existing XLSX file. A part that is not edited keeps its bytes."""

import posixpath
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

from lxml import etree
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.utils.escape import unescape

from app.mcp.files.spreadsheets.xlsx_writer import replace_parts

type Node = etree._Element


@dataclass(frozen=True)
class Worksheet:
    name: str
    part_name: str
    is_visible: bool


class WorkbookPackage:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._trees: dict[str, Node] = {}
        self._original_xml: dict[str, bytes] = {}
        self._removed_parts: set[str] = set()
        [self.workbook_part] = self.list_related_parts("", "officeDocument").values()
        self.workbook = self.load_part(self.workbook_part)

    def load_part(self, name: str) -> Node:
        if name not in self._trees:
            parser = etree.XMLParser(resolve_entities=False)
            self._trees[name] = etree.fromstring(self._archive.read(name), parser)
            self._original_xml[name] = _serialize(self._trees[name])
        return self._trees[name]

    def list_related_parts(self, part_name: str, kind: str) -> dict[str, str]:
        """Return the names of the parts of `kind` that `part_name` refers to, by relationship id."""
        directory = posixpath.dirname(part_name)
        return {
            relationship.get("Id", ""): posixpath.normpath(
                posixpath.join("/", directory, unquote(relationship.get("Target", "")))
            ).lstrip("/")
            for relationship in self._list_relationships(part_name, kind)
        }

    @cached_property
    def worksheets(self) -> list[Worksheet]:
        part_names = self.list_related_parts(self.workbook_part, "worksheet")
        return [
            Worksheet(sheet.get("name", ""), part_names[value], sheet.get("state", "visible") == "visible")
            for sheet in self.workbook.iterfind("{*}sheets/{*}sheet")
            for name, value in sheet.items()
            if str(name).endswith("}id") and value in part_names
        ]

    def iterate_rows(self, sheet: Worksheet) -> Iterator[tuple[int, Node]]:
        row_number = 0
        for row in self.load_part(sheet.part_name).iterfind("{*}sheetData/{*}row"):
            yield (row_number := int(row.get("r") or row_number + 1)), row

    def read_row_texts(self, row: Node) -> list[str]:
        cells = map_cells(row)
        return [
            self.read_text(cells[index]) if index in cells else ""
            for index in range(max(cells, default=-1) + 1)
        ]

    def read_text(self, cell: Node) -> str:
        value = cell.findtext("{*}v") or ""
        if cell.get("t") == "s" and value:
            return self._shared_strings[int(value)]
        return _read_string(inline) if (inline := cell.find("{*}is")) is not None else value

    def get_number_format(self, cell: Node) -> str:
        formats, index = self._number_formats, int(cell.get("s", 0))
        return formats[index] if index < len(formats) else "General"

    def request_recalculation(self) -> None:
        """Have a spreadsheet compute every formula when it opens the file."""
        if (settings := self.workbook.find("{*}calcPr")) is not None:
            settings.set("fullCalcOnLoad", "1")
        # The calculation chain is a cache of the formulas' positions, and a stale one counts as damage.
        for part_name in self.list_related_parts(self.workbook_part, "calcChain").values():
            self._removed_parts.add(part_name)
            overrides = [
                node
                for node in self.load_part("[Content_Types].xml")
                if node.get("PartName") == f"/{part_name}"
            ]
            for node in (*overrides, *self._list_relationships(self.workbook_part, "calcChain")):
                remove_node(node)

    def serialize_package(self) -> bytes:
        parts = {name: _serialize(tree) for name, tree in self._trees.items()}
        edited_parts = {name: xml for name, xml in parts.items() if xml != self._original_xml[name]}
        return replace_parts(self._archive, {**edited_parts, **dict.fromkeys(self._removed_parts)})

    def _list_relationships(self, part_name: str, kind: str) -> list[Node]:
        directory, name = posixpath.split(part_name)
        if (path := posixpath.join(directory, "_rels", f"{name}.rels")) not in self._archive.namelist():
            return []
        return [node for node in self.load_part(path) if node.get("Type", "").endswith(f"/{kind}")]

    @cached_property
    def _shared_strings(self) -> list[str]:
        parts = self.list_related_parts(self.workbook_part, "sharedStrings").values()
        return [_read_string(item) for name in parts for item in self.load_part(name).iterfind("{*}si")]

    @cached_property
    def _number_formats(self) -> list[str]:
        formats = []
        for name in self.list_related_parts(self.workbook_part, "styles").values():
            styles = self.load_part(name)
            codes = BUILTIN_FORMATS | {
                int(node.get("numFmtId", 0)): node.get("formatCode", "")
                for node in styles.iterfind("{*}numFmts/{*}numFmt")
            }
            formats += [
                codes.get(int(style.get("numFmtId", 0)), "General")
                for style in styles.iterfind("{*}cellXfs/{*}xf")
            ]
        return formats


def map_cells(row: Node) -> dict[int, Node]:
    """Return the cells of `row` by column index."""
    cells, index = {}, -1
    for cell in row.iterfind("{*}c"):
        letters = cell.get("r", "").rstrip("0123456789")
        cells[index := column_index_from_string(letters) - 1 if letters else index + 1] = cell
    return cells


def format_reference(column_index: int, row_number: int) -> str:
    return f"{get_column_letter(column_index + 1)}{row_number}"


def create_child(parent: Node, name: str, text: str | None = None) -> Node:
    child = etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, name))
    child.text = text
    return child


def remove_node(node: Node) -> None:
    if (parent := node.getparent()) is not None:
        parent.remove(node)


def _read_string(item: Node) -> str:
    texts = (*item.iterfind("{*}t"), *item.iterfind("{*}r/{*}t"))
    return str(unescape("".join(node.text or "" for node in texts))).strip()


def _serialize(tree: Node) -> bytes:
    return etree.tostring(tree, xml_declaration=True, encoding="UTF-8", standalone=True)
