"""Hold a file's rows and rejections while they are converted from text to a typed table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.reason_codes import ReasonCode
from geoassets.config.inputs import FileSettings
from geoassets.schemas.sources import Rejected

Reject = tuple[str, int | None, ReasonCode, str]
"""The file name, line number, reason code and reason of a rejection."""


@dataclass
class FileRows:
    """The rows of one file. `frame` has `line` and the input's columns, which are text until they are converted."""

    file: str
    frame: pl.DataFrame
    section: str = ""
    """The name of the table in `city.toml` that holds the file's settings."""
    settings: FileSettings = field(default_factory=FileSettings)
    units: dict[str, str] = field(default_factory=dict)
    """The declared unit, time zone or hemisphere of each column."""
    header_names: Sequence[str] = ()
    """All headers of the file."""
    source_headers: dict[str, list[str]] = field(default_factory=dict)
    """The headers that each column was read from."""
    export_format: object = None
    """The export format that the file was recognised as."""
    date_orders: set[str] = field(default_factory=lambda: {"dmy", "mdy", "ymd"})
    """The field orders that fit all dates that were parsed so far. A copy shares this set."""
    rejects: list[pl.DataFrame] = field(default_factory=list)
    excluded_frames: list[pl.DataFrame] = field(default_factory=list)
    """The dropped rows of the users in `excluded_users`. If there are any, an empty `frame` is not an error."""

    def copy(self) -> "FileRows":
        """Return a copy that can be converted without changing these rows."""
        return replace(
            self,
            units=dict(self.units),
            source_headers=dict(self.source_headers),
            rejects=list(self.rejects),
            excluded_frames=list(self.excluded_frames),
        )

    def reject_rows(self, condition: pl.Expr | pl.Series, code: ReasonCode, reason: str | pl.Expr) -> None:
        """Move the rows that satisfy `condition` from `frame` to `rejects`, with `code` and `reason`."""
        if (mask := self._record_rejects(condition, code, reason)).any():
            self.frame = self.frame.filter(~mask)

    def exclude_rows(self, condition: pl.Expr | pl.Series) -> None:
        """Move the rows that satisfy `condition` to `excluded_frames`, not to `rejects`, which may quote values."""
        if (excluded := self.frame.filter(condition)).height:
            self.excluded_frames.append(excluded)
            self.frame = self.frame.remove(condition)

    def drop_values(self, condition: pl.Expr | pl.Series, column: str, problem: str) -> None:
        """Set the optional `column` to null where `condition` holds, and add each value and `problem` to `rejects`."""
        value = pl.col(column).cast(pl.String).str.head(60)
        reason = pl.format(f"{column} '{{}}' {problem}", value)
        if (mask := self._record_rejects(condition, ReasonCode.VALUE_DROPPED, reason)).any():
            self.set_columns(**{column: pl.when(~mask).then(column)})

    def _record_rejects(self, condition: pl.Expr | pl.Series, code: ReasonCode, reason: str | pl.Expr) -> pl.Series:
        """Append the rows that satisfy `condition` to `rejects`, and return their boolean mask."""
        mask = self.frame.with_columns(is_match=condition)["is_match"].fill_null(False)
        if mask.any():
            reason = pl.lit(reason) if isinstance(reason, str) else reason
            rows = self.frame.filter(mask)
            self.rejects.append(
                rows.select(file=pl.lit(self.file), line="line", reason=reason, reason_code=pl.lit(code.value))
            )
        return mask

    def set_columns(self, **columns: pl.Expr | pl.Series) -> None:
        """Add or replace `columns` in `frame`."""
        self.frame = self.frame.with_columns(**columns)

    def has_values(self, column: str) -> bool:
        """Return whether `column` exists and has a non-null value."""
        return column in self.frame.columns and self.frame[column].null_count() < self.frame.height

    def raise_if_any_row(self, condition: pl.Expr | pl.Series, column: str, problem: str) -> None:
        """Raise `UserError` for the first row that satisfies `condition`, quoting its `column` before `problem`."""
        invalid_rows = self.frame.filter(condition).select("line", column)
        if invalid_rows.height:
            line, value = invalid_rows.row(0)
            raise UserError(f"{self.file}, line {line}: {str(value)[:60]!r} {problem}")

    def raise_on_rejects(self) -> None:
        """Raise `UserError` if any row or value was rejected, for inputs that must be read completely."""
        if (rejects := collect_rejects([self])).height:
            raise UserError(f"{self.file}, line {rejects['line'][0]}: {rejects['reason'][0]}. Fix that row.")

    def format_unit_hint(self, column: str, example: str) -> str:
        """Return a hint on declaring the unit of `column` in `city.toml`, with the unit `example`."""
        return f'Declare it in city.toml, such as {column} = "{example}" under [{self.section}.units].'


def build_rejects(entries: Iterable[Reject]) -> pl.DataFrame:
    """Return `entries` as a table with the `Rejected` schema."""
    rows = [(file, line, reason, str(code)) for file, line, code, reason in entries]
    return pl.DataFrame(rows, schema=Rejected.get_polars_schema(), orient="row")


def collect_rejects(files: Iterable[FileRows], *extra_rejects: pl.DataFrame) -> pl.DataFrame:
    """Return the rejects of `files` and `extra_rejects` as one table, sorted by file and line."""
    frames = [Rejected.create_empty_frame(), *(frame for rows in files for frame in rows.rejects), *extra_rejects]
    return pl.concat(frames, how="vertical_relaxed").sort("file", "line", maintain_order=True)


def describe_file_without_rows(rows: FileRows) -> str:
    """Return a sentence on a file that has no valid rows, which quotes its first rejection."""
    if (rejects := collect_rejects([rows])).is_empty():
        return f"{rows.file} has no rows."
    file, line, reason = rejects.select("file", "line", "reason").row(0)
    return f"{rows.file} has no valid rows, {rejects.height:,} rejected ({f'line {line}' if line else file}: {reason})."


def require_valid_rows(files: Sequence[FileRows], hint: str = "Fix or remove the file.") -> None:
    """Raise `UserError` with `hint` if there are `files`, but no row of any remains or was excluded."""
    if files and not any(rows.frame.height or rows.excluded_frames for rows in files):
        raise UserError(f"{describe_file_without_rows(max(files, key=lambda rows: bool(rows.rejects)))} {hint}")
