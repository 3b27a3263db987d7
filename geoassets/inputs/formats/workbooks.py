"""Read Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import fastexcel
import polars as pl

from geoassets.common.errors import InputFileError, UserError
from geoassets.inputs.formats.header import HEADER_SEARCH_ROW_COUNT, HeaderDetector, TextBatch
from geoassets.inputs.formats.streams import check_decompressed_size, open_bytes

# fastexcel allocates about 100 bytes for every cell up to the last used one, and aborts the process if that fails.
_SPARSITY_CHECK_MIN_CELLS = 5_000_000
_MAX_CELLS_PER_VALUE = 20
_XLSX_FILLED_CELL_PATTERN = re.compile(rb"""[<:]c\s[^>]*?\br=["']([A-Z]+)(\d+)["'][^>/]*>""")
_ODS_TAG_PATTERN = re.compile(rb"<table:(?:covered-)?table(-row|-cell|)(?=[\s/>])([^>]*)>")


def read_workbook(path: Path, detector: HeaderDetector) -> Iterator[TextBatch]:
    """Yield the rows of the sheet whose header matches best; raise `InputFileError` if several sheets match."""
    sheets = _load_sheets(detector.file_name, path, detector.settings.sheet)
    first_rows_by_sheet = {
        title: cells.head(HEADER_SEARCH_ROW_COUNT).fill_null("").rows() for title, cells in sheets.items()
    }
    matching_sheets = [title for title, first_rows in first_rows_by_sheet.items() if detector.has_header(first_rows)]
    if len(matching_sheets) > 1:
        raise InputFileError(
            detector.file_name,
            f"has several matching sheets: {', '.join(matching_sheets)}",
            setting_hint=f'Choose one in city.toml: sheet = "{matching_sheets[0]}" under [{detector.layout.section}].',
        )
    title, header = detector.detect_header(first_rows_by_sheet)
    cells = sheets[title].select(pl.nth(index).alias(str(index)) for index in range(len(header.names)))
    cells = cells.with_columns(error_message=pl.lit(None, pl.String), line=pl.int_range(1, pl.len() + 1))
    yield TextBatch.from_cells(header, cells.slice(header.data_start_index))


def _load_sheets(file_name: str, path: Path, sheet_name: str | None) -> dict[str, pl.DataFrame]:
    """Return the text cells of each sheet by title, or only those of `sheet_name` if it is given."""
    with open_bytes(file_name, path) as stream:
        workbook_bytes = stream.read()
        if zipfile.is_zipfile(io.BytesIO(workbook_bytes)):
            archive = zipfile.ZipFile(io.BytesIO(workbook_bytes))
            check_decompressed_size(file_name, path, sum(member.file_size for member in archive.infolist()))
            _check_sheet_extents(file_name, archive)
    try:
        workbook = fastexcel.read_excel(workbook_bytes)
        if sheet_name and sheet_name not in workbook.sheet_names:
            raise UserError(f"{file_name} has no sheet {sheet_name!r}. It has: {', '.join(workbook.sheet_names)}.")
        return {
            title: workbook.load_sheet(title, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for title in ([sheet_name] if sheet_name else workbook.sheet_names)
        }
    except fastexcel.FastExcelError as error:
        raise UserError(
            f"{file_name} cannot be read as a workbook ({str(error).splitlines()[0]}). Save it again."
        ) from None


def _check_sheet_extents(file_name: str, archive: zipfile.ZipFile) -> None:
    """Raise `UserError` if a sheet is too sparse to load. Scan its cells, as its declared size may be wrong."""
    for member in filter(re.compile(r"worksheets/[^/]+\.xml$|^content\.xml$").search, archive.namelist()):
        with archive.open(member) as sheet:
            row_count, column_count, value_count = (
                _measure_ods_extent(sheet) if member == "content.xml" else _measure_xlsx_extent(sheet)
            )
        if column_count * row_count > max(_SPARSITY_CHECK_MIN_CELLS, _MAX_CELLS_PER_VALUE * value_count):
            raise UserError(
                f"{file_name} has sparse cells up to row {row_count:,} and column {column_count:,}, "
                "which exceeds the sheet size limit. Delete the cells outside the table, or save the table as CSV."
            )


def _read_xml_blocks(sheet: IO[bytes]) -> Iterator[bytes]:
    """Yield the XML of `sheet` in blocks that end at the end of a tag."""
    remainder = b""
    while block := sheet.read(1 << 22):
        complete_tags, closing_bracket, remainder = (remainder[-1000:] + block).rpartition(b">")
        yield complete_tags + closing_bracket


def _measure_xlsx_extent(sheet: IO[bytes]) -> tuple[int, int, int]:
    """Return the last row number and column number that hold a value, and the number of values."""
    column_labels = set[bytes]()
    row_count = value_count = 0
    for cells in filter(None, map(_XLSX_FILLED_CELL_PATTERN.findall, _read_xml_blocks(sheet))):
        columns, rows = zip(*cells, strict=True)
        column_labels = column_labels.union(columns)
        row_count = max(row_count, *map(int, set(rows)))
        value_count += len(cells)
    last_label = max(column_labels, key=lambda label: (len(label), label), default=b"A")
    return row_count, sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last_label))), value_count


def _measure_ods_extent(sheets: IO[bytes]) -> tuple[int, int, int]:
    """Return the last row number and column number with a value in any sheet, and the number of value cells."""
    row_count = column_count = value_count = row = column = 0
    for tag_suffix, attributes in chain.from_iterable(map(_ODS_TAG_PATTERN.findall, _read_xml_blocks(sheets))):
        repeat_match = re.search(rb'-repeated="(\d+)"', attributes)
        repeat_count = int(repeat_match[1]) if repeat_match else 1
        if tag_suffix == b"-cell":
            column += repeat_count
        elif tag_suffix == b"-row":
            row += repeat_count
            column = 0
        else:  # A new sheet begins.
            row = column = 0
        if b"value-type=" in attributes:
            row_count = max(row_count, row)
            column_count = max(column_count, column)
            value_count += 1
    return row_count, column_count, value_count
