"""Detect the date and time-of-day columns from their values when no header identifies them."""

import re

from geoassets.common.errors import InputFileError
from geoassets.inputs.formats.header import TextBatch
from geoassets.inputs.parsing.columns import InputLayout

_SAMPLE_ROW_COUNT = 200
_COLUMNS_WITH_GENERIC_HEADERS = ("day", "is_visit")
"""A header such as "day" or "visited" may also stand above dates."""
_DATE_PATTERN = (
    r"(?i)^(?:\w{3,9},? )?(?:\d{4}\s*[-/.:年]\s*\d\d?\s*[-/.:月]\s*\d|\d\d?[-/.] ?\d\d?[-/.] ?\d\d(?:\d\d)?\b|"
    r"\d\d?(?:st|nd|rd|th)?[-. ]+\p{L}{3,9}\.?[-, ]+\d\d(?:\d\d)?\b|\p{L}{3,9}\.? \d\d?\w*,? .*\d{4}|(?:19|20)\d{6}T\d)"
)
_TIME_OF_DAY_PATTERN = r"(?i)^\d\d?[:h]\d\d(?::\d\d(?:\.\d+)?)?\s*(?:[ap]\.?m\.?)?$"
_HAS_TIME_PATTERN = r"[ T]0?[1-9]\d?:\d\d|[ T]00:(?:0[1-9]|[1-5])|\d{9}"
_EPOCH_PATTERN = r"^(?:1\d{9}|[3-9]\d{8})(?:\d{3}){0,3}(?:\.\d+)?$|^(?:19|20)\d\d[01]\d[0-3]\d(?:\d\d){0,3}$"
_TIME_HEADER_PATTERN = re.compile(
    r"(?i)time|date|unix|epoch|when|taken|stamp|creat|zeit|datum|fecha|(\b|_)(ts|at|on|dt|t)$"
)
_UNRELATED_TIME_HEADER_PATTERN = re.compile(
    r"(?i)upload|publish|posted|modif|updat|birth|join|sign|regist|export|scrap|crawl|dur|stay|sun"
)
"""Matches the headers of times other than the time of the visit."""
_CREATED_HEADER_PATTERN = re.compile(r"(?i)created")
"""If the file has another time column, a column that matches may hold only the time when the row was stored."""


def detect_time_columns(text_batch: TextBatch, layout: InputLayout) -> dict[str, list[int]]:
    """Return the indices of the date and time-of-day columns that are detected from their values, by column name.

    Raise `InputFileError` if the choice is ambiguous.
    """
    header = text_batch.header
    detected_indices = dict[str, list[int]]()
    used_indices = {
        index
        for column, indices in header.column_indices.items()
        if column not in _COLUMNS_WITH_GENERIC_HEADERS
        for index in indices
    }
    if (
        not layout.time_column
        or len(used_indices) == len(header.names)
        or header.column_indices.get(layout.time_column) == []
    ):
        return detected_indices
    sample = text_batch.cells.select(map(str, range(len(header.names)))).head(_SAMPLE_ROW_COUNT).collect()

    def has_matching_values(index: int, pattern: str) -> bool:
        values = sample[str(index)].str.strip_chars().str.extract(r"^(.*\d.*)$").drop_nulls()
        return bool(len(values)) and values.str.contains(pattern).sum() >= 0.9 * len(values)

    def find_candidates(pattern: str, pattern_if_time_header: str = "$^") -> tuple[list[int], list[int]]:
        """Return the indices of the unused columns that match, and the subset that may hold the time of the visit."""
        candidates = [
            index
            for index, name in enumerate(header.names)
            if index not in used_indices
            and (
                has_matching_values(index, pattern)
                or (_TIME_HEADER_PATTERN.search(name) and has_matching_values(index, pattern_if_time_header))
            )
        ]
        return candidates, [
            index for index in candidates if not _UNRELATED_TIME_HEADER_PATTERN.search(header.names[index])
        ]

    def build_ambiguity_error(column: str, indices: list[int]) -> InputFileError:
        names = [header.names[index] for index in indices]
        problem = f"has times in {' and '.join(map(repr, names))}, so the column for {column} is ambiguous"
        hint = f'Map it in city.toml under [{layout.section}.columns]: {column} = "{names[0]}", or "" for none.'
        return InputFileError(header.file, problem, setting_hint=hint)

    def assign_column(column: str, pattern: str, pattern_if_time_header: str = "$^") -> None:
        candidates, likely_indices = find_candidates(pattern, pattern_if_time_header)
        if len(likely_indices) == 1:
            detected_indices[column] = [*header.column_indices.get(column, ()), *likely_indices]
        elif likely_indices or (candidates and column == layout.time_column and column not in header.column_indices):
            raise build_ambiguity_error(column, likely_indices or candidates)

    header_matched_indices = [
        index for index in header.column_indices.get(layout.time_column, ()) if has_matching_values(index, r"\d")
    ]
    if not header_matched_indices and not {"year", "month"} <= header.column_indices.keys():
        assign_column(layout.time_column, _DATE_PATTERN, _EPOCH_PATTERN)
    elif (
        header_matched_indices
        and layout.time_column not in header.settings.columns
        and _CREATED_HEADER_PATTERN.match(header.names[header_matched_indices[0]])
    ):
        other_indices = [
            index
            for index in find_candidates(_DATE_PATTERN)[1]
            if not _CREATED_HEADER_PATTERN.search(header.names[index])
        ]
        if other_indices:
            raise build_ambiguity_error(layout.time_column, other_indices + header_matched_indices)
    date_indices = detected_indices.get(layout.time_column) or header.column_indices.get(layout.time_column)
    if (
        date_indices
        and not {"time_of_day", "hour"} & header.column_indices.keys()
        and not has_matching_values(date_indices[-1], _HAS_TIME_PATTERN)
    ):
        assign_column("time_of_day", _TIME_OF_DAY_PATTERN)
    return detected_indices
