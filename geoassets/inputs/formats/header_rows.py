"""Judge from a file's first rows which of them can be its header, so that a data row is never taken for it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_DATA_CELL_PATTERN = re.compile(r"(?!0$|(19|20)\d\d$)[+-]?\d[\d\s.,:/TZ+-]*")
"""Matches a number, date or time. Years and 0 are common as headers too."""
_CONCLUSIVE_MATCH_COUNT = 3


class RowEvidence(NamedTuple):
    """What a row's cells and the rows above it show about its role."""

    row_index: int
    cell_count: int
    """The number of non-empty cells."""
    resembles_data: bool
    """Whether it has a number or a date, or a row above it has as many cells. A title has fewer."""
    first_data_index: int
    """The index of the first row with as many fields and a number or date, or else of this row."""
    follows_header: bool
    """Whether a row above it has the same width, is mostly filled, and has no number or date."""

    def can_be_header(self, matched_cell_count: int) -> bool:
        """Return whether the row can be the header, given how many of its cells are known column names.

        A data row can contain one or two such names by chance, as in "attraction" or "shop".
        """
        is_conclusive = matched_cell_count >= _CONCLUSIVE_MATCH_COUNT or 2 * matched_cell_count > self.cell_count
        return is_conclusive or not self.resembles_data


def collect_row_evidence(rows: Sequence[Sequence[str]]) -> Iterator[RowEvidence]:
    """Yield the evidence on each non-blank row among the first `rows` of a file."""
    max_cell_count = 0
    text_row_widths = set()
    first_data_index_by_width: dict[int, int] = {}
    for row_index, row in enumerate(rows):
        if not (cells := [text for cell in row if (text := cell.strip())]):
            continue
        has_data_cell = any(map(_DATA_CELL_PATTERN.fullmatch, cells))
        resembles_data = has_data_cell or len(cells) <= max_cell_count
        if has_data_cell:
            first_data_index_by_width.setdefault(len(row), row_index)
        first_data_index = first_data_index_by_width.get(len(row), row_index)
        yield RowEvidence(row_index, len(cells), resembles_data, first_data_index, len(row) in text_row_widths)
        max_cell_count = max(max_cell_count, len(cells))
        if not has_data_cell and 2 * len(cells) > len(row):
            text_row_widths.add(len(row))
