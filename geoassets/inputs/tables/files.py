"""Treat all files of one input as one table: select and read them, and make the decisions that concern them all."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import PurePosixPath

import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.reason_codes import ReasonCode
from geoassets.inputs.exports.file_names import select_preferred_exports
from geoassets.inputs.file_groups import get_format_suffix
from geoassets.inputs.formats.header import EmptyFileError, SchemaMismatchError
from geoassets.inputs.parsing.dates import DateOrderError
from geoassets.inputs.parsing.rows import FileRows, build_rejects, describe_file_without_rows
from geoassets.inputs.parsing.values import split_tags, split_url_encoded_tags

_BACKUP_NAME_PATTERN = re.compile(
    r"(?i)(?<![a-z])(old|bak|backup|orig|original|copy|kopie|copie|copia|conflicted)(?![a-z]|[ _-]?(town|city))"
)
_MAX_LISTED_FILES = 3
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl", ".geojson")


def read_files(
    stem: str, file_names: Iterable[str], read_file: Callable[[str], FileRows], has_other_sources: bool = False
) -> tuple[list[FileRows], pl.DataFrame]:
    """Return the rows of each file of the input `stem`, and a table of rejects for the files that were skipped.

    A file whose stem equals `stem` must match the schema, unless it is empty. Any other file with a schema mismatch is
    skipped, as it may be a note, a backup or a raw export. But a skipped table whose name starts with `stem` raises its
    `SchemaMismatchError` if no file was read and `has_other_sources` is false.
    """
    file_names = sorted(file_names, key=lambda name: not _has_exact_stem(stem, name))
    prefixed_names = [name for name in file_names if name.lower().startswith(stem)]
    # Files named after the input take precedence over public datasets under their published names.
    selected_names = prefixed_names or select_preferred_exports(file_names)
    skip_reasons = {
        name: f"{selected_names[0]} is read in its place" for name in file_names if name not in selected_names
    }
    if non_backup_names := [
        name for name in selected_names if not _BACKUP_NAME_PATTERN.search(PurePosixPath(name).name)
    ]:
        skip_reasons |= {
            name: "its name marks it as a backup or a copy" for name in selected_names if name not in non_backup_names
        }
    files = []
    schema_errors = []
    for name in (name for name in file_names if name not in skip_reasons):
        try:
            files.append(read_file(name))
        except SchemaMismatchError as error:
            if _has_exact_stem(stem, name) and not isinstance(error, EmptyFileError):
                raise
            if _has_exact_stem(stem, name) or (get_format_suffix(name) in _TABLE_SUFFIXES and name in prefixed_names):
                schema_errors.append(error)
            skip_reasons[name] = f"it {error.problem}"
    if schema_errors and not files and not has_other_sources:
        raise schema_errors[0]
    return files, build_rejects((name, None, ReasonCode.FILE_NOT_READ, reason) for name, reason in skip_reasons.items())


def _has_exact_stem(stem: str, name: str) -> bool:
    return name.lower().partition(get_format_suffix(name) or ".")[0] == stem


def group_files(files: Iterable[FileRows], get_key: Callable[[FileRows], Hashable]) -> list[list[FileRows]]:
    """Return `files` grouped by the result of `get_key`, in order of first occurrence."""
    groups: dict[Hashable, list[FileRows]] = {}
    for rows in files:
        groups.setdefault(get_key(rows), []).append(rows)
    return list(groups.values())


def format_file_names(files: Sequence[FileRows]) -> str:
    """Return the first few names of `files`. A name in a subdirectory may be a user id, so it is masked."""
    names = list(dict.fromkeys(re.sub("/.*", "/", rows.file) for rows in files))
    overflow_count = len(names) - _MAX_LISTED_FILES
    return ", ".join(names[:_MAX_LISTED_FILES]) + (f" and {overflow_count:,} more" if overflow_count > 0 else "")


def convert_dated_files(files: list[FileRows], convert_rows: Callable[[FileRows], None]) -> None:
    """Apply `convert_rows` to `files` in place. A file whose dates fit several orders takes that of the others."""
    if len(files) == 1:  # A copy would keep the text of a large file in memory.
        convert_rows(files[0])
        return
    errors_by_index = {}
    for index in range(len(files)):
        try:
            convert_rows(rows := files[index].copy())
            files[index] = rows
        except DateOrderError as error:
            errors_by_index[index] = error
    common_orders = set.intersection(*(rows.date_orders for rows in files)) if errors_by_index else set()
    for index, date_order_error in errors_by_index.items():
        if len(common_orders) != 1:
            raise date_order_error
        files[index].date_orders = set(common_orders)
        convert_rows(files[index])


def split_tag_columns(files: Iterable[FileRows]) -> None:
    """Convert the column `tags` of `files` to lists. All files of one export format share the same separators."""
    for group in group_files(files, lambda rows: (rows.export_format, rows.units.get("tags"))):
        split_texts = split_url_encoded_tags if group[0].units.get("tags") == "url-encoded" else split_tags
        tags = split_texts(pl.concat(rows.frame["tags"] for rows in group))
        for rows in group:
            rows.set_columns(tags=tags[: rows.frame.height])
            tags = tags[rows.frame.height :]


def describe_unusable_files(files: Iterable[FileRows]) -> tuple[str, ...]:
    """Return a note if all rows of some of `files` were rejected, and otherwise an empty tuple."""
    unusable_files = [rows for rows in files if rows.frame.is_empty() and rows.rejects and not rows.excluded_frames]
    if not unusable_files:
        return ()
    overflow_text = f" rejected_rows lists {len(unusable_files) - 1:,} more such files." if unusable_files[1:] else ""
    return (describe_file_without_rows(unusable_files[0]) + overflow_text,)


def check_duplicate_stems(files: Sequence[FileRows]) -> None:
    """Raise `UserError` if two `files` differ only in format, because either may be outdated."""
    file_name_by_stem: dict[str, str] = {}
    for name in (rows.file for rows in files):
        stem = name.lower().rpartition(get_format_suffix(name) or ".")[0] or name
        if file_name_by_stem.setdefault(stem, name) != name:
            raise UserError(
                f"{file_name_by_stem[stem]} and {name} may be the same table. Keep one, or rename the other."
            )


def find_cross_file_duplicates(files: Sequence[FileRows], *key: str | pl.Expr) -> list[pl.Series]:
    """Return a boolean mask per file of the rows whose `key` occurs in an earlier file.

    Occurrences are counted: the second row with a key is a duplicate only if an earlier file has that key twice.
    """
    if len(files) < 2:
        return [pl.repeat(False, rows.frame.height, eager=True) for rows in files]
    keys = (
        rows.frame.select(key=pl.struct(key)).with_columns(occurrence_index=pl.int_range(pl.len()).over("key"))
        for rows in files
    )
    is_duplicate = ~pl.concat(keys).select(pl.struct(pl.all()).is_first_distinct()).to_series()
    end_offsets = pl.Series([rows.frame.height for rows in files]).cum_sum()
    return [is_duplicate[end - rows.frame.height : end] for rows, end in zip(files, end_offsets, strict=True)]
