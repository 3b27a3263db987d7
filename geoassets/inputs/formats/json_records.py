"""Read JSON Lines and JSON documents."""

import io
import json
from collections.abc import Iterator
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import polars as pl

from geoassets.common.errors import UserError
from geoassets.inputs.exports.flickr import strip_jsonp_callback
from geoassets.inputs.exports.known_exports import convert_response_to_records
from geoassets.inputs.file_groups import get_format_suffix
from geoassets.inputs.formats.header import HEADER_SEARCH_ROW_COUNT, MAX_COLUMNS, Header, HeaderDetector, TextBatch
from geoassets.inputs.formats.nested_records import FlatRecord, flatten_record
from geoassets.inputs.formats.streams import open_text, read_line

_RECORD_BATCH_SIZE = 50_000


def read_json_records(path: Path, detector: HeaderDetector) -> Iterator[TextBatch]:
    """Yield the records in batches. `line` is the line number in JSON Lines, and the record number in a document."""
    seen_keys: dict[str, None] = {}
    with open_text(detector.file_name, path, detector.settings.encoding, detector.layout.section) as text:
        try:
            numbered_records = (
                _read_document(detector, text)
                if get_format_suffix(detector.file_name) in (".json", ".geojson")
                else _read_json_lines(detector, text)
            )
            while (batch := list(islice(numbered_records, _RECORD_BATCH_SIZE))) or not seen_keys:
                seen_keys |= dict.fromkeys(chain.from_iterable(record or () for _, record in batch))
                yield _build_text_batch(detector.match_column_names(list(seen_keys)[:MAX_COLUMNS]), batch)
        except RecursionError:
            raise UserError(f"{detector.file_name} is nested too deeply to be a table. Save it again.") from None


def _build_text_batch(header: Header, batch: list[tuple[int, FlatRecord | None]]) -> TextBatch:
    """Return `batch` as text cells: the matched columns, and the first records' keys, for `detect_time_columns`."""
    records = [record or {} for _, record in batch]
    selected_keys = {header.names[index] for indices in header.column_indices.values() for index in indices}
    selected_keys.update(*records[:HEADER_SEARCH_ROW_COUNT])
    error_messages = [None if record else "is not a JSON object" for record in records]
    lines = pl.DataFrame(
        {"error_message": error_messages, "line": [line for line, _ in batch]},
        {"error_message": pl.String, "line": pl.Int64},
    )
    cells = {
        str(index): pl.Series([record.get(name) for record in records], dtype=pl.String)
        if name in selected_keys
        else pl.lit(None, pl.String)
        for index, name in enumerate(header.names)
    }
    return TextBatch.from_cells(header, lines.with_columns(**cells))


def _read_document(detector: HeaderDetector, text: io.TextIOWrapper) -> Iterator[tuple[int, FlatRecord | None]]:
    json_text = strip_jsonp_callback(text.read().strip())
    try:
        return enumerate(_extract_records(detector, json.loads(json_text)), 1)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return _read_json_lines(detector, io.StringIO(json_text))
        raise UserError(
            f"{detector.file_name}, line {error.lineno}: not valid JSON ({error.msg}). Save it again."
        ) from None


def _read_json_lines(detector: HeaderDetector, text: io.TextIOBase) -> Iterator[tuple[int, FlatRecord | None]]:
    """Yield each record with its line number.

    A line may hold a whole API response. After the first line that is a single record, each line is read as one record.
    """
    has_one_record_per_line = False
    for line_number in count(1):
        if not (line := read_line(detector.file_name, text)):
            return
        if line.strip():
            try:
                value = json.loads(line)
            except json.JSONDecodeError:
                value = None
            has_one_record_per_line = has_one_record_per_line or detector.has_required_columns(
                list(flatten_record(value) or ())
            )
            records = [flatten_record(value)] if has_one_record_per_line else _extract_records(detector, value)
            yield from ((line_number, record) for record in records)


def _extract_records(detector: HeaderDetector, value: Any) -> list[FlatRecord | None]:
    """Return the flattened items of `value`, or those of the longest list nested in each API response."""
    items = value if isinstance(value, list) else [value]
    if any(detector.has_required_columns(list(flatten_record(item) or ())) for item in items[:HEADER_SEARCH_ROW_COUNT]):
        return list(map(flatten_record, items))
    records: list[FlatRecord | None] = []
    for item in items:
        nested_items = convert_response_to_records(detector.file_name, item)
        if nested_items is None:
            nested_items = max(_find_record_lists(item), key=len, default=None)
        records += [flatten_record(item)] if nested_items is None else _extract_records(detector, nested_items)
    return records


def _find_record_lists(value: Any) -> Iterator[list[Any]]:
    if isinstance(value, dict):
        yield from chain.from_iterable(map(_find_record_lists, value.values()))
    elif isinstance(value, list) and all(isinstance(item, dict | list) for item in value[:1]):
        yield value
