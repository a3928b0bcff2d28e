"""A cell is compiled to its meaning, and found again in a sheet that has changed."""

import pytest

from app.routines.desktop.cell_resolver import CellResolver, render_entry, require_overwritable
from app.routines.desktop.errors import DocumentMismatchError
from app.screens.desktop.cell_range import format_cell
from app.screens.document_locator import CellLocator
from tests.routines.desktop.recordings import DOCUMENT, Recording, build_sheet

STOCK = [["Item", "Count"], ["Tea", "3"], ["Milk", "4"]]


def resolve_entries(routine, rows, **arguments):
    """Returns the text that a run would enter at each address."""
    values, resolver, sheet, entries = (
        routine.resolve_values(arguments),
        CellResolver(),
        build_sheet(rows),
        {},
    )
    for step in routine.steps[1:]:
        position = resolver.find_cell(sheet, step.cell, values, DOCUMENT)
        text, _ = render_entry(step.text, step.cell, values, position[0])
        require_overwritable(sheet, step.cell, position, text)
        sheet.set_value(*position, text)
        entries[format_cell(*position)] = text
    return entries


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([*STOCK, ["Cocoa", "7"]], {"A5": "Rice", "B5": "9"}),
        ([["Item", "Count"]], {"A2": "Rice", "B2": "9"}),
        ([["Count", "Note", "Item"], ["3", "", "Tea"]], {"C3": "Rice", "A3": "9"}),
        ([["Stock"], [], *STOCK], {"A6": "Rice", "B6": "9"}),
        ([*STOCK, ["", "1"]], {"A5": "Rice", "B5": "9"}),
    ],
)
def test_appended_row_is_the_first_empty_one_under_the_same_headers(rows, expected):
    routine = Recording("Add 7 of Cocoa", rows=STOCK).fill_cells(A4="Cocoa", B4="7").compile_routine()
    assert resolve_entries(routine, rows, item="Rice", count="9") == expected


def test_several_rows_that_are_filled_by_column_stay_adjacent():
    recording = Recording("Add 7 of Cocoa and 8 of Rice", rows=STOCK)
    routine = recording.fill_cells(A4="Cocoa", A5="Rice", B4="7", B5="8").compile_routine()
    assert resolve_entries(routine, [*STOCK, ["Salt", "1"]]) == {
        "A5": "Cocoa",
        "A6": "Rice",
        "B5": "7",
        "B6": "8",
    }
    with pytest.raises(DocumentMismatchError, match=r'A5 was empty .* holds "Total"'):
        resolve_entries(routine, [*STOCK, [], ["Total", "7"]])


def test_list_without_headers_grows_too():
    rows = STOCK[1:]
    routine = Recording("Add 7 of Cocoa", rows=rows).fill_cells(A3="Cocoa", B3="7").compile_routine()
    assert resolve_entries(routine, [*rows, ["Cocoa", "7"]]) == {"A4": "Cocoa", "B4": "7"}


def test_prepared_formulas_do_not_make_a_row_occupied():
    rows = [["Item", "Total"], ["Tea", "3"], ["", "0.00"], ["", "0.00"]]
    routine = Recording("Add Cocoa", rows=rows).fill_cells(A3="Cocoa").compile_routine()
    assert resolve_entries(routine, [*rows[:2], ["Cocoa", "1"], *rows[2:]], item="Rice") == {"A4": "Rice"}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("=B4*2", "=B6*2"),
        ("=C3+B4", "=C5+B6"),
        ("=SUM(B2:B4)*$B$4", "=SUM(B2:B6)*$B$4"),
        ('="B4"&B4', '="B4"&B6'),
    ],
)
def test_formula_moves_with_its_row(formula, expected):
    rows = [["Item", "Count", "Sum"], ["Tea", "3", "3"], ["Milk", "4", "7"]]
    routine = (
        Recording("Add 17 of Cocoa", rows=rows).fill_cells(A4="Cocoa", B4="17", C4=formula).compile_routine()
    )
    assert list(routine.parameters) == ["item", "count"]
    assert resolve_entries(routine, [*rows, *rows[1:]])["C6"] == expected


def test_row_is_found_by_its_whole_and_unique_key():
    routine = Recording("Set the count of Milk to 12", rows=STOCK).fill_cells(B3="12").compile_routine()
    rows = [["Supplier", "Item", "Count"], ["Tea", "Green tea", "1"], ["Acme", "Tea", "2"]]
    assert resolve_entries(routine, rows, item="Tea", count="5") == {"C3": "5"}
    for changed_rows, message in [
        (rows[:2], 'No row has "Tea"'),
        ([*rows, rows[2]], 'Several rows have "Tea": B3, B4'),
        ([["Item", "Price"], ["Tea", "2"]], 'no column with the header "Count"'),
    ]:
        with pytest.raises(DocumentMismatchError, match=message):
            resolve_entries(routine, changed_rows, item="Tea", count="5")


def test_gap_in_a_named_row_is_not_a_new_row_and_is_never_overwritten():
    rows = [*STOCK, ["Rice"], ["Salt"]]
    routine = Recording("Enter 12 for Rice", rows=rows).fill_cells(B4="12").compile_routine()
    assert resolve_entries(routine, rows, item="Salt") == {"B5": "12"}
    with pytest.raises(DocumentMismatchError, match="not overwritten"):
        resolve_entries(routine, rows, item="Tea")


def test_form_cells_follow_their_labels():
    rows = [["Customer", "Acme"], ["Amount", "10"]]
    routine = Recording("Bill Globex 250", rows=rows).fill_cells(B1="Globex", B2="250").compile_routine()
    assert resolve_entries(routine, [["Invoice"], *rows], customer="Initech", amount="7") == {
        "B2": "Initech",
        "B3": "7",
    }


@pytest.mark.parametrize(
    ("value", "is_parsed"),
    [
        ("12.5", True),
        ("-3", True),
        ("2027-03-05", True),
        ("=1+1", False),
        ("-A1", False),
        ("007", False),
        ("+49 30", False),
    ],
)
def test_value_never_becomes_a_formula_or_loses_digits(value, is_parsed):
    assert render_entry("{x}", CellLocator(address="A1"), {"x": value}, 0) == (value, is_parsed)


def test_value_cannot_extend_a_formula():
    with pytest.raises(DocumentMismatchError, match="cannot be part of a formula"):
        render_entry("=B2*{x}", CellLocator(address="C2", kind="formula"), {"x": "1+A1"}, 1)


def test_calculated_number_is_not_replayed_as_a_constant():
    routine = Recording("Add 15 to the count of Milk", rows=STOCK).fill_cells(B3="19").compile_routine()
    assert routine.steps[-1].do == "model"


def test_number_keeps_the_spelling_of_the_request():
    routine = Recording("Set Milk to 2.50", rows=STOCK).fill_cells(B3="2.5").compile_routine()
    assert routine.request == "Set {item} to {count}"
