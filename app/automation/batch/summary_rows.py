"""Finds the totals and footers among a table's rows, from their formulas, sums and missing cells."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise

from app.automation.batch.sheet import Cell
from app.automation.batch.value_formats import parse_amounts

MAX_ROWS_AFTER_TOTAL = 3  # tax, shipping or an average; more rows than this are another group of data
MIN_SENTENCE_WORDS = 4
MAX_COINCIDENTAL_SUM = 99  # small integers often add up by chance
REQUIRED_COLUMN_RATIO = 0.5  # a cell is missing if its column is filled in more than this share of rows
# Corroborates the structure. A label alone never causes a row to be skipped.
_TOTAL_LABEL = re.compile(
    r"((grand |sub-? ?)?totals?|sum|summe|gesamt(summe)?|totaal|totale|somme|итого|合计|合計|总计|합계)"
    r"( ?\(.*\))?:?",
    re.I,
)

type Series = tuple[int, str]  # a column index, and the decimal mark that its cells are parsed with


@dataclass(frozen=True)
class Classification:
    """Why a row is not data or, with `is_ambiguous`, why it may not be."""

    reason: str
    is_ambiguous: bool = False


_POSSIBLE_SUM = Classification("It holds the sum of the rows above it.", is_ambiguous=True)


@dataclass(frozen=True)
class _RowFeatures:
    number: int
    texts: dict[int, str]  # the non-empty cells, by column index
    labels: dict[int, str]  # those of `texts` that are not numbers or dates
    new_labels: list[str]  # those of `labels` that differ from the row above
    amounts: dict[Series, Decimal]
    missing_count: int
    has_sum_formula: bool
    follows_blank_row: bool
    extends_label: bool  # "Acme Total" below "Acme"

    @property
    def has_total_label(self) -> bool:
        return len(self.labels) == 1 < len(self.texts) and bool(_TOTAL_LABEL.fullmatch(self.first_text))

    @property
    def has_label_hint(self) -> bool:
        return self.extends_label or any(map(_TOTAL_LABEL.search, self.labels.values()))

    @property
    def is_full_record(self) -> bool:
        """True if the row has every required cell, and more text of its own than a total's label."""
        return not self.missing_count and len(self.new_labels) > 1

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.texts)

    @property
    def first_text(self) -> str:
        return next(iter(self.texts.values()), "")


@dataclass
class _RunningSums:
    sums: dict[Series, Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    counts: Counter[Series] = field(default_factory=Counter)

    def add_row(self, row: _RowFeatures) -> None:
        for series, amount in row.amounts.items():
            self.sums[series] += amount
            self.counts[series] += bool(amount)

    def matches_row(self, row: _RowFeatures) -> bool:
        return any(self.count_addends(series, amount) for series, amount in row.amounts.items())

    def count_addends(self, series: Series, amount: Decimal) -> int:
        """Return how many non-zero values add up to `amount`, or 0 if their sum differs from it."""
        count, exponent = self.counts[series], int(amount.as_tuple().exponent)
        # An export rounds each addend and the total separately.
        tolerance = Decimal(min(count // 2, 10)).scaleb(exponent) if exponent <= -2 else 0
        return count if amount and abs(self.sums[series] - amount) <= tolerance else 0


def classify_rows(cells_by_row: Mapping[int, list[Cell]], blank_rows: set[int]) -> dict[int, Classification]:
    """Return a Classification for each row number that is, or may be, a total or a footer."""
    rows = list(_extract_features(cells_by_row, blank_rows))
    if not rows:
        return {}
    last_index = max((index for index, row in enumerate(rows) if len(row.texts) > 1), default=len(rows) - 1)
    totals = _find_totals(rows, last_index, assume_subtotals=False)
    if rows[last_index].number not in totals:
        subtotals = _find_totals(rows, last_index, assume_subtotals=True)
        totals = subtotals if _confirms_subtotals(rows[: last_index + 1], subtotals) else totals
    # Missing cells are weak evidence if data rows lack the same cells, or if the table ends in data.
    data_shapes = {row.shape for row in rows if row.number not in totals}
    ends_in_total = any(row.number in totals for row in rows[last_index:])
    for row in rows:
        is_inferred = row.number in totals and not (row.has_sum_formula or row.has_total_label)
        if is_inferred and (row.shape in data_shapes or not ends_in_total):
            totals[row.number] = _POSSIBLE_SUM
    return dict(_find_footers(rows, last_index, totals)) | totals


def _confirms_subtotals(rows: list[_RowFeatures], subtotals: Mapping[int, Classification]) -> bool:
    """Return True if the last row is the grand total without `subtotals`, or repeats the label of one."""
    *earlier_rows, last_row = rows
    data_sums = _RunningSums()
    for row in earlier_rows:
        if row.number not in subtotals:
            data_sums.add_row(row)
    return last_row.number in subtotals and (
        data_sums.matches_row(last_row)
        or any(row.number in subtotals and row.labels == last_row.labels for row in earlier_rows)
    )


def _extract_features(cells_by_row: Mapping[int, list[Cell]], blank_rows: set[int]) -> Iterator[_RowFeatures]:
    texts_by_row = {
        row_number: {index: cell.text for index, cell in enumerate(cells) if cell.text or cell.error_message}
        for row_number, cells in cells_by_row.items()
    }
    records = [texts for texts in texts_by_row.values() if len(texts) > 1] or list(texts_by_row.values())
    fill_counts = Counter(index for texts in records for index in texts)
    previous: dict[int, str] = {}
    for row_number, texts in texts_by_row.items():
        other_count = len(records) - (len(texts) > 1)
        amounts = {
            (index, mark): amount
            for index in texts
            for mark, amount in parse_amounts(cells_by_row[row_number][index]).items()
        }
        numeric_columns = {index for index, _ in amounts}
        labels = {
            index: text
            for index, text in texts.items()
            if index not in numeric_columns and any(map(str.isalpha, text))
        }
        yield _RowFeatures(
            row_number,
            texts,
            labels,
            new_labels=[text for index, text in labels.items() if text != previous.get(index)],
            amounts=amounts,
            missing_count=sum(
                index not in texts and count > other_count * REQUIRED_COLUMN_RATIO
                for index, count in fill_counts.items()
            ),
            has_sum_formula=any(cell.is_column_sum for cell in cells_by_row[row_number]),
            follows_blank_row=bool(previous) and row_number - 1 in blank_rows,
            extends_label=any(
                index in previous and f" {previous[index]} " in f" {text} " and text != previous[index]
                for index, text in labels.items()
            ),
        )
        previous = texts


def _find_totals(
    rows: list[_RowFeatures], last_index: int, *, assume_subtotals: bool
) -> dict[int, Classification]:
    totals: dict[int, Classification] = {}
    counters = _find_counter_series(rows[: last_index + 1])
    table_sums, group_sums, block_sums = _RunningSums(), _RunningSums(), _RunningSums()
    for index, row in enumerate(rows):
        addend_count = max(
            (
                min(sums.count_addends(series, amount), 1 if series in counters else len(rows))
                for series, amount in row.amounts.items()
                for sums in (table_sums, group_sums, block_sums)
            ),
            default=0,
        )
        ends_block = index >= last_index or rows[index + 1].follows_blank_row
        is_boundary = ends_block or row.follows_blank_row or assume_subtotals
        if classification := _classify_total(row, addend_count, is_boundary=is_boundary):
            totals[row.number] = classification
            group_sums, block_sums = _RunningSums(), _RunningSums()
            continue
        if row.follows_blank_row:
            block_sums = _RunningSums()
        for sums in (table_sums, group_sums, block_sums):
            sums.add_row(row)
    return totals


def _find_counter_series(rows: list[_RowFeatures]) -> set[Series]:
    """Return the series that increase by 1 in each row: the ID 3 is not the total of the IDs 1 and 2."""
    values: dict[Series, list[Decimal]] = defaultdict(list)
    for row in rows:
        for series, amount in row.amounts.items():
            values[series].append(amount)
    return {
        series
        for series, amounts in values.items()
        if all(second - first == 1 for first, second in pairwise(amounts))
    }


def _classify_total(row: _RowFeatures, addend_count: int, *, is_boundary: bool) -> Classification | None:
    """`addend_count` is the number of values above that add up to one of the row's cells."""
    if row.has_sum_formula:
        if row.is_full_record and not row.has_label_hint:
            return Classification("It has a formula that sums its column.", is_ambiguous=True)
        return Classification("It is a total: it has a formula that sums its column.")
    if addend_count and row.has_total_label:
        return Classification("It is a total: it holds the sum of the rows above it.")
    is_distinctive = any(
        amount != int(amount) or abs(amount) > MAX_COINCIDENTAL_SUM for amount in row.amounts.values()
    )
    if addend_count > 1 and (row.missing_count > 1 and is_distinctive if row.labels else row.missing_count):
        return Classification("It is a total: it holds the sum of the rows above it, and lacks their cells.")
    if row.has_total_label:
        return Classification("It is labelled as a total, but is not the sum of the rows above it.", True)
    if not addend_count:
        return None
    is_sparse = row.missing_count > 0
    if addend_count == 1:  # equal values in consecutive rows are common
        is_suspect = (row.has_label_hint and not row.is_full_record) or (is_sparse and not row.labels)
    else:
        is_suspect = is_sparse or row.has_label_hint or (is_boundary and not row.is_full_record)
    return _POSSIBLE_SUM if is_suspect else None


def _find_footers(
    rows: list[_RowFeatures], last_index: int, totals: Mapping[int, Classification]
) -> Iterator[tuple[int, Classification]]:
    """Classify the rows at the end of the table, and the single cells within it."""
    data_rows = [row for row in rows if row.number not in totals]
    records = [row for row in data_rows if len(row.texts) > 1] or data_rows[:-1]
    max_word_counts: dict[int, int] = defaultdict(int)
    for row in records:
        for column_index, text in row.texts.items():
            max_word_counts[column_index] = max(max_word_counts[column_index], len(text.split()))
    complete_indices = [
        index for index, row in enumerate(rows) if row.number not in totals and not row.missing_count
    ]
    tail_index = max(complete_indices, default=len(rows)) + 1  # no row from here on is complete
    data_shapes: set[tuple[int, ...]] = set()
    follows_total = is_separated = False
    for index, row in enumerate(rows):
        is_tail = index >= tail_index
        is_separated = row.follows_blank_row or (is_tail and is_separated)
        is_unusual = row.missing_count > 0 and (is_separated or (is_tail and row.shape not in data_shapes))
        if row.number in totals:
            follows_total, is_separated = index >= last_index - MAX_ROWS_AFTER_TOTAL, True
        elif len(row.texts) == 1 and (row.missing_count or row is rows[-1]):
            is_sentence = _is_sentence(row.first_text, max_word_counts[min(row.texts)])
            if is_tail and is_sentence and (is_separated or row.first_text.endswith((".", "!"))):
                yield row.number, Classification("It is a note below the table.")
            elif (is_sentence and index) or (is_unusual and (index > 1 or is_separated)):
                yield row.number, Classification("It has one cell, which may be a note.", is_ambiguous=True)
            else:
                data_shapes.add(row.shape)
        elif (
            is_tail
            and is_unusual
            and (is_separated or row.missing_count > 1 or row.has_label_hint or not row.labels)
        ):
            yield row.number, Classification("It lacks cells that the rows above it have.", is_ambiguous=True)
        elif follows_total and not row.is_full_record and not _is_subtotaled(index, rows, totals):
            yield row.number, Classification("It follows a total.", is_ambiguous=True)
        else:
            data_shapes.add(row.shape)


def _is_subtotaled(index: int, rows: list[_RowFeatures], totals: Mapping[int, Classification]) -> bool:
    """Return True if the group of `rows[index]` ends in a total of that group alone."""
    group_sums = _RunningSums()
    start = max(earlier for earlier in range(index) if rows[earlier].number in totals) + 1
    for row in rows[start:]:
        if row.number in totals:
            is_uncomputed = row.has_sum_formula and not row.amounts
            return is_uncomputed or group_sums.matches_row(row)
        group_sums.add_row(row)
    return False


def _is_sentence(text: str, max_word_count: int) -> bool:
    """Return True if `text` is longer than its column's values, and is not capitalized like a name."""
    words = text.split()
    capitalized_count = sum(word[0].isupper() for word in words[1:])
    return (
        len(words) >= max(MIN_SENTENCE_WORDS, max_word_count + 2) and capitalized_count < len(words) / 2 - 1
    )
