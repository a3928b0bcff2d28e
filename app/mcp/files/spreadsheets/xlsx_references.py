"""Updates the cell references of a workbook for a row that is added to one of its tables."""

import re
from dataclasses import dataclass

from openpyxl.utils import column_index_from_string

from app.mcp.files.spreadsheets.xlsx_package import WorkbookPackage, Worksheet

_REFERENCE = re.compile(
    r'"[^"]*"|\[[^\]]*\](?:[^!,()]*![\w$:]+)?'  # a string, a table's column or another workbook
    r"|(?<![\w.$])(?P<sheet>(?:'(?:[^']|'')+'|[\w.]+)!)?"
    r"(?P<left>\$?[A-Z]{1,3}\$?)(?P<top>\d+)(?::(?P<right>\$?[A-Z]{1,3}\$?)(?P<bottom>\d+))?(?![\w(!])"
)
_FORMULA_TAGS = ("{*}f", "{*}formula", "{*}formula1", "{*}formula2", "{*}definedName", "{*}sqref")


@dataclass(frozen=True)
class AddedRow:
    sheet: Worksheet
    number: int
    first_data_number: int
    column_indices: range
    is_inserted: bool  # the rows from `number` move down

    def update_references(self, text: str, *, is_own_sheet: bool, can_extend: bool = True) -> str:
        """Move the references to later rows, and extend each range that covered all the table's rows."""

        def update_reference(match: re.Match[str]) -> str:
            sheet_name = (match["sheet"] or "").removesuffix("!").strip("'").replace("''", "'")
            if not match["top"] or not (sheet_name == self.sheet.name if sheet_name else is_own_sheet):
                return match[0]
            top, bottom = int(match["top"]), int(match["bottom"] or 0)
            is_in_table = column_index_from_string(match["left"].strip("$")) - 1 in self.column_indices
            covers_table = top <= self.first_data_number and bottom == self.number - 1 and is_in_table
            top += self.is_inserted and top >= self.number
            bottom += (self.is_inserted and bottom >= self.number) or (covers_table and can_extend)
            end = f":{match['right']}{bottom}" if match["right"] else ""
            return f"{match['sheet'] or ''}{match['left']}{top}{end}"

        return _REFERENCE.sub(update_reference, text)


def update_workbook_references(package: WorkbookPackage, row: AddedRow) -> None:
    """Update formulas, names, tables, filters, merged cells, validations, notes, charts and pivot sources."""
    own_parts = [
        row.sheet.part_name,
        *(
            name
            for kind in ("table", "comments")
            for name in package.list_related_parts(row.sheet.part_name, kind).values()
        ),
    ]
    sheet_parts = [sheet.part_name for sheet in package.worksheets]
    chart_parts = [
        chart_part
        for sheet_part in sheet_parts
        for drawing_part in package.list_related_parts(sheet_part, "drawing").values()
        for chart_part in package.list_related_parts(drawing_part, "chart").values()
    ]
    for part_name in dict.fromkeys([*own_parts, *sheet_parts, *chart_parts, package.workbook_part]):
        tree, is_own_sheet = package.load_part(part_name), part_name in own_parts
        for node in tree.iter(*_FORMULA_TAGS):
            if node.text:
                # The running total of the last row ends at that row, and must not grow.
                cell = node.getparent()
                is_last_row = cell is not None and re.fullmatch(rf"[A-Z]+{row.number - 1}", cell.get("r", ""))
                can_extend = not (is_own_sheet and is_last_row)
                text = row.update_references(node.text, is_own_sheet=is_own_sheet, can_extend=can_extend)
                if text != node.text and ":" in text and cell is not None:
                    for stale_result in cell.findall("{*}v"):  # some programs recalculate only empty cells
                        cell.remove(stale_result)
                node.text = text
        for node in tree.xpath("//*[@ref or @sqref]") if is_own_sheet else ():
            can_extend = not node.tag.endswith(("}mergeCell", "}f", "}hyperlink"))
            for name in {"ref", "sqref"}.intersection(node.attrib):
                node.set(
                    name, row.update_references(node.get(name), is_own_sheet=True, can_extend=can_extend)
                )
    for part_name in package.list_related_parts(package.workbook_part, "pivotCacheDefinition").values():
        for source in package.load_part(part_name).iterfind(".//{*}worksheetSource[@ref]"):
            is_own_sheet = source.get("sheet") == row.sheet.name
            source.set("ref", row.update_references(source.get("ref", ""), is_own_sheet=is_own_sheet))
