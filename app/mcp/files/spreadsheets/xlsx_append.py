"""Appends a row to a table in an XLSX file by editing its XML, because openpyxl drops what it cannot read."""

import contextlib
import io
import re
import zipfile
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from lxml import etree
from openpyxl.formula.translate import Translator
from openpyxl.styles.numbers import is_date_format
from openpyxl.utils import range_boundaries
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900, to_excel

from app.mcp.files.spreadsheets.formulas import is_column_sum
from app.mcp.files.spreadsheets.headings import find_header_row, map_columns, rate_header
from app.mcp.files.spreadsheets.xlsx_package import (
    Node,
    WorkbookPackage,
    Worksheet,
    create_child,
    format_reference,
    map_cells,
    remove_node,
)
from app.mcp.files.spreadsheets.xlsx_references import AddedRow, update_workbook_references
from app.mcp.files.spreadsheets.xlsx_writer import escape_cell_text
from app.protocol.errors import DeskhandError, InvalidInputError, SizeLimitError

MAX_XML_BYTES = 30 * 1024 * 1024  # a parsed tree takes about ten times as much memory
MAX_UNPACKED_BYTES = 100 * 1024 * 1024
MAX_ROW_NUMBER = 1_048_576
# At most 15 digits, a spreadsheet's precision. A lone "1,200" is ambiguous, and "007" is a code.
_NUMBER = re.compile(r"-?(?=(?:\D?\d){1,15}$)(?:(?:0|[1-9]\d*)(?:\.\d+)?|[1-9]\d{0,2}(?:,\d{3})+\.\d+)", re.A)
_TOTAL_LABEL = re.compile(r"(?:(?:grand )?totals?|totale|totaal|sum|summe|gesamt|итого|合計|合计):?", re.I)


def append_workbook_row(content: bytes, cells: Mapping[str, str], path: Path, sheet_name: str) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size(archive, path)
            package = WorkbookPackage(archive)
            _SheetAppender(package, _select_sheet(package, cells, path, sheet_name), cells, path).append_row()
            return package.serialize_package()
    except DeskhandError:
        raise
    except Exception as error:  # zipfile, zlib and lxml each have their own errors
        raise InvalidInputError(
            f"{path.name} is damaged, needs a password, or is not an XLSX file."
        ) from error


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    for suffixes, limit in (((".xml", ".rels"), MAX_XML_BYTES), ("", MAX_UNPACKED_BYTES)):
        size = sum(entry.file_size for entry in archive.infolist() if entry.filename.endswith(suffixes))
        if size > limit:
            raise SizeLimitError(
                f"{path.name} unpacks to {size:,} bytes; the limit for adding a row is {limit:,}."
            )


def _find_header(
    package: WorkbookPackage, sheet: Worksheet, cells: Mapping[str, str]
) -> tuple[int, list[str]]:
    return find_header_row(
        ((number, package.read_row_texts(row)) for number, row in package.iterate_rows(sheet)), cells
    )


def _select_sheet(package: WorkbookPackage, cells: Mapping[str, str], path: Path, name: str) -> Worksheet:
    def list_names(sheets: list[Worksheet]) -> str:
        return ", ".join(f'"{sheet.name}"' for sheet in sheets)

    sheets = [
        sheet
        for sheet in package.worksheets
        if (sheet.name.casefold() == name.casefold() if name else sheet.is_visible)
    ]
    if not sheets:
        raise InvalidInputError(
            f'{path.name} has no sheet "{name}". Its sheets are: {list_names(package.worksheets)}.'
        )
    ratings = {sheet: rate_header(_find_header(package, sheet, cells)[1], cells) for sheet in sheets}
    if len(matches := [sheet for sheet in sheets if ratings[sheet][0] == len(cells)]) > 1:
        raise InvalidInputError(
            f"More than one sheet of {path.name} has these columns: {list_names(matches)}. Give `sheet`."
        )
    return max(sheets, key=ratings.__getitem__)


class _SheetAppender:
    def __init__(
        self, package: WorkbookPackage, sheet: Worksheet, cells: Mapping[str, str], path: Path
    ) -> None:
        self._package, self._sheet, self._cells, self._path = package, sheet, cells, path
        self._tree = package.load_part(sheet.part_name)
        self._rows = dict(package.iterate_rows(sheet))

    def append_row(self) -> None:
        protection = self._tree.find("{*}sheetProtection")
        if protection is not None and protection.get("sheet") in ("1", "true"):
            raise InvalidInputError(f'The sheet "{self._sheet.name}" of {self._path.name} is protected.')
        header_number, headings = _find_header(self._package, self._sheet, self._cells)
        if not headings:
            header_number, headings = 1, list(self._cells)
            self._fill_row(header_number, dict(enumerate(headings)), None, range(len(headings)))
        names = map_columns(headings, self._cells, self._path.name)
        column_indices = _find_table_columns(headings, min(names), max(names))
        last_number = self._find_last_data_row(header_number, column_indices)
        if (row_number := last_number + 1) > MAX_ROW_NUMBER:
            raise SizeLimitError(f'The sheet "{self._sheet.name}" of {self._path.name} is full.')
        is_inserted = self._has_content(row_number, column_indices) or self._is_total_row(
            row_number, column_indices
        )
        is_inserted |= any(
            top <= row_number <= bottom for _, top, _, bottom in self._list_ranges("mergeCells/{*}mergeCell")
        )
        if is_inserted:
            self._expand_shared_formulas()
        update_workbook_references(
            self._package, AddedRow(self._sheet, row_number, header_number + 1, column_indices, is_inserted)
        )
        if is_inserted:
            self._move_rows_down(row_number)
        values = {index: self._cells[name] for index, name in names.items()}
        self._fill_row(
            row_number, values, last_number if last_number > header_number else None, column_indices
        )
        for dimension in self._tree.iterfind("{*}dimension"):
            right = max(
                max(map_cells(row), default=0) for row in (self._rows[header_number], self._rows[row_number])
            )
            right = max(right, (range_boundaries(dimension.get("ref", "A1"))[2] or 1) - 1)
            dimension.set("ref", f"A1:{format_reference(right, max(self._rows))}")
        self._package.request_recalculation()

    def _list_ranges(self, path: str) -> list[tuple[int, ...]]:
        nodes = self._tree.iterfind(f"{{*}}{path}")
        return [tuple(edge or 0 for edge in range_boundaries(node.get("ref", ""))) for node in nodes]

    def _find_last_data_row(self, header_number: int, column_indices: range) -> int:
        """The table ends at the end of its declared range, or else above its last total."""
        numbers = [number for number in self._rows if number > header_number]
        for part_name in self._package.list_related_parts(self._sheet.part_name, "table").values():
            table = self._package.load_part(part_name)
            left, top, _, bottom = (edge or 0 for edge in range_boundaries(table.get("ref", "")))
            if top == header_number and left - 1 in column_indices:
                end = bottom - int(table.get("totalsRowCount", 0))
                while (
                    end >= bottom
                    and self._has_content(end + 1, column_indices)
                    and not self._is_total_row(end + 1, column_indices)
                ):
                    end += 1  # rows that another program added without extending the range
                numbers = [number for number in numbers if number <= end]
        filled_numbers = [
            number
            for number in numbers
            if self._has_content(number, column_indices) or self._is_total_row(number, column_indices)
        ]
        total_numbers = [
            number for number in filled_numbers[-6:] if self._is_total_row(number, column_indices)
        ]
        return max(
            (number for number in filled_numbers if not total_numbers or number < total_numbers[0]),
            default=header_number,
        )

    def _list_cells(self, row_number: int, column_indices: range) -> dict[int, Node]:
        cells = map_cells(self._rows[row_number]) if row_number in self._rows else {}
        return {index: cell for index, cell in cells.items() if index in column_indices}

    def _has_content(self, row_number: int, column_indices: range) -> bool:
        """A row with only formats and formulas has been prepared for data, and has none yet."""
        cells = self._list_cells(row_number, column_indices).values()
        return any(cell.find("{*}f") is None and self._package.read_text(cell) for cell in cells)

    def _is_total_row(self, row_number: int, column_indices: range) -> bool:
        cells = self._list_cells(row_number, column_indices).items()
        if any(is_column_sum(cell.findtext("{*}f") or "", row_number, index) for index, cell in cells):
            return True
        # A typed total has its label and numbers, and leaves the other columns empty.
        texts = [text for _, cell in cells if (text := self._package.read_text(cell))]
        labels = [text for text in texts if not _NUMBER.fullmatch(text)]
        return len(labels) == 1 < len(texts) < len(column_indices) and bool(_TOTAL_LABEL.fullmatch(labels[0]))

    def _read_formula(self, cell: Node, reference: str, destination: str) -> str | None:
        """Return the formula of `cell`, which is at `reference`, as if it were copied to `destination`."""
        if (formula := cell.find("{*}f")) is None or formula.get("t") in ("array", "dataTable"):
            return None
        if not formula.text:
            formula = self._tree.find(f".//{{*}}f[@si='{int(formula.get('si', -1))}'][@ref]")
            if formula is None or (owner := formula.getparent()) is None:
                return None
            reference = owner.get("r", "")
        return str(Translator(f"={formula.text}", reference).translate_formula(destination))[1:]

    def _expand_shared_formulas(self) -> None:
        """Give each cell its own formula, because a shared one is relative to another cell."""
        formulas = self._tree.findall(".//{*}c/{*}f[@t='shared']")
        translators = {
            formula.get("si"): Translator(f"={formula.text}", cell.get("r", ""))
            for formula in formulas
            if formula.text and (cell := formula.getparent()) is not None
        }
        for formula in formulas:
            if (cell := formula.getparent()) is not None:
                formula.text = translators[formula.get("si")].translate_formula(cell.get("r"))[1:]
                formula.attrib.clear()

    def _move_rows_down(self, first_number: int) -> None:
        self._rows = {number + (number >= first_number): row for number, row in self._rows.items()}
        for number, row in self._rows.items():
            if number > first_number:
                row.set("r", str(number))
                for index, cell in map_cells(row).items():
                    cell.set("r", format_reference(index, number))

    def _fill_row(
        self, number: int, values: dict[int, str], model_number: int | None, column_indices: range
    ) -> None:
        """Write `values`. The row `model_number` supplies formats, and the formulas of the other columns."""
        if number not in self._rows:
            [sheet_data] = self._tree.findall("{*}sheetData")
            self._rows[number] = create_child(sheet_data, "row")
            sheet_data.insert(sum(other < number for other in self._rows), self._rows[number])
        row = self._rows[number]
        row.set("r", str(number))
        etree.strip_attributes(row, "spans", "hidden")
        cells, model_cells = map_cells(row), self._list_cells(model_number or 0, column_indices)
        for index in values.keys() | model_cells.keys():
            cell = cells[index] if index in cells else cells.setdefault(index, create_child(row, "c"))
            model, reference = model_cells.get(index), format_reference(index, number)
            if model is not None and "s" not in cell.attrib and "s" in model.attrib:
                cell.set("s", model.get("s", "0"))
            if index in values:
                if cell.find("{*}f[@t='shared'][@ref]") is not None:
                    self._expand_shared_formulas()
                self._write_value(cell, values[index], model)
            elif cell.find("{*}f") is not None:
                for stale_result in cell.findall("{*}v"):
                    remove_node(stale_result)
            elif model is not None and (
                formula := self._read_formula(model, format_reference(index, number - 1), reference)
            ):
                cell.attrib.pop("t", "")
                cell[:] = [create_child(cell, "f", formula)]
        for index, cell in cells.items():
            cell.set("r", format_reference(index, number))
        row[: len(row)] = [*(cells[index] for index in sorted(cells)), *row.findall("{*}extLst")]

    def _write_value(self, cell: Node, text: str, model: Node | None) -> None:
        """Write `text` as text, unless the column holds numbers or dates and `text` is one."""
        cell[:] = []
        cell.attrib.pop("t", "")
        number_format = self._package.get_number_format(cell)
        if model is None:
            is_numeric = number_format not in ("General", "@")
        else:
            is_numeric = (
                model.get("t", "n") == "n"
                and number_format != "@"
                and (len(model) > 0 or number_format != "General")
            )
        if is_numeric and is_date_format(number_format):
            with contextlib.suppress(ValueError):
                if re.fullmatch(r"(19|2\d)\d\d-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?", text):
                    settings = self._package.workbook.find("{*}workbookPr")
                    is_1904 = settings is not None and settings.get("date1904") in ("1", "true")
                    epoch = CALENDAR_MAC_1904 if is_1904 else CALENDAR_WINDOWS_1900
                    serial = to_excel(datetime.fromisoformat(text), epoch)  # type: ignore[no-untyped-call]
                    create_child(cell, "v", f"{serial:.15g}")
        elif is_numeric and _NUMBER.fullmatch(text):
            create_child(cell, "v", text.replace(",", ""))
        if text and not len(cell):
            cell.set("t", "inlineStr")
            node = create_child(create_child(cell, "is"), "t", escape_cell_text(text))
            node.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")


def _find_table_columns(headings: list[str], first_index: int, last_index: int) -> range:
    """Extend the range over adjacent headings. An empty one separates the table from notes beside it."""
    while first_index and headings[first_index - 1]:
        first_index -= 1
    while last_index + 1 < len(headings) and headings[last_index + 1]:
        last_index += 1
    return range(first_index, last_index + 1)
