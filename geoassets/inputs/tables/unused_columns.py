"""Name the columns of the input files that were not used."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from geoassets.common.output import StepOutput
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.tables.files import format_file_names, group_files

_MAX_LISTED_HEADERS = 100
_MAX_HEADER_LENGTH = 60
_MIN_COLLAPSED_FIELD_COUNT = 4


def list_unused_headers(rows: FileRows) -> list[str]:
    """Return the headers that no column was read from. The fields of an unused nested record become `name.*`."""
    used_headers = {header for headers in rows.source_headers.values() for header in headers}
    used_lists = {re.sub(r"\.\d$", "", header) for header in used_headers}
    # The elements of a short list also have headers of their own, such as point.0.
    all_headers = set(rows.header_names)
    unused_headers = [
        name
        for name in rows.header_names
        if (list_name := re.sub(r"\.\d$", "", name)) not in used_lists
        and (list_name == name or list_name not in all_headers)
    ]
    field_counts = Counter(name.partition(".")[0] for name in unused_headers)
    used_prefixes = {header.partition(".")[0] for header in used_headers}
    labels = []
    for name in unused_headers:
        prefix = name.partition(".")[0]
        is_collapsed = field_counts[prefix] >= _MIN_COLLAPSED_FIELD_COUNT and prefix not in used_prefixes
        labels.append(f"{prefix}.*" if is_collapsed else " ".join(name.split())[:_MAX_HEADER_LENGTH])
    return list(dict.fromkeys(labels))


def format_headers(headers: Sequence[str]) -> str:
    """Return `headers` as a comma-separated list of at most `_MAX_LISTED_HEADERS`, with a count of the rest."""
    overflow_count = len(headers) - _MAX_LISTED_HEADERS
    return ", ".join(headers[:_MAX_LISTED_HEADERS]) + (f" and {overflow_count:,} more" if overflow_count > 0 else "")


def add_unused_columns(output: StepOutput, files: Sequence[FileRows], key_columns: Sequence[str] = ()) -> StepOutput:
    """Return `output` with a message that names the unused columns of `files`.

    The message is a note, which needs attention, if the files lack any of `key_columns` and the settings do not mark it
    as absent: an unused column may hold it under an unknown header. Otherwise it is in `details`.
    """

    def list_missing_columns(rows: FileRows) -> tuple[str, ...]:
        return tuple(column for column in key_columns if column not in {*rows.source_headers, *rows.settings.columns})

    notes, details = [], []
    for group in group_files(files, list_missing_columns):
        unused_headers = list(dict.fromkeys(header for rows in group for header in list_unused_headers(rows)))
        if not unused_headers:
            continue
        message = f"Columns not used in {format_file_names(group)}: {format_headers(unused_headers)}."
        if missing_columns := list_missing_columns(group[0]):
            notes.append(
                f"{message} No column gives {' or '.join(missing_columns)}. If one of them does, map it under "
                f'[{group[0].section}.columns] in city.toml: {missing_columns[0]} = "its header", or "" if none does.'
            )
        else:
            details.append(message)
    return replace(output, notes=(*output.notes, *notes), details=(*output.details, *details))
