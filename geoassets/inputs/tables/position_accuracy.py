"""Find the rows whose position is obscured, or too coarse to lie at a place."""

from collections.abc import Sequence

import polars as pl

from geoassets.common.reason_codes import ReasonCode
from geoassets.inputs.exports.flickr import has_accuracy_levels
from geoassets.inputs.parsing.flags import FALSE_WORDS, TRUE_WORDS, build_word_parser, parse_flag_column
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.parsing.values import convert_measurement, get_declared_conversion, parse_number
from geoassets.inputs.tables.files import group_files

IS_POSITION_UNCERTAIN = pl.col("uncertainty_m") >= 500
"""Selects the positions with a radius that makes them a kilometre wide, so that they cover many places."""
_parse_is_obscured = build_word_parser(
    TRUE_WORDS | {"obscured", "private", "obscuredprivate", "generalised", "generalized", "approximate"},
    FALSE_WORDS | {"open", "public", "exact", "precise"},
)


def find_obscured_positions(rows: FileRows) -> pl.Expr:
    """Return whether the source has moved each row's position on purpose; raise `UserError` if a value does not say."""
    return parse_flag_column(rows, "is_obscured", _parse_is_obscured, "whether the position is obscured")


def convert_uncertainty(rows: FileRows) -> None:
    """Convert `uncertainty_m` to metres. The text of `lat` tells the decimal separator from that of thousands."""
    if rows.has_values("uncertainty_m"):
        has_decimal_comma = rows.frame["lat"].str.contains(",").any()
        separators = r"[.\s']" if has_decimal_comma else r"[,\s']"
        rows.set_columns(uncertainty_m=pl.col("uncertainty_m").str.replace_all(rf"{separators}(\d{{3}})\b", "$1"))
    convert_measurement(rows, "uncertainty_m")


def split_accuracy_columns(files: Sequence[FileRows]) -> None:
    """Keep Flickr's levels in `accuracy`, and move lengths to `uncertainty_m`. Files with equal headers agree."""
    for group in group_files(files, lambda rows: (*rows.header_names, rows.units.get("accuracy"))):
        if not any(rows.has_values("accuracy") for rows in group):
            continue
        has_levels = has_accuracy_levels(group)
        for rows in group:
            is_length = not has_levels and get_declared_conversion(rows, "accuracy")[0]
            if is_length and not rows.has_values("uncertainty_m"):
                rows.set_columns(uncertainty_m=pl.when(pl.col("accuracy").str.contains(r"^\d")).then("accuracy"))
                rows.units["uncertainty_m"] = rows.units.get("accuracy", "")
            level = parse_number("accuracy")
            rows.set_columns(accuracy=pl.when(has_levels, level > 0).then(level))


def reject_coarse_positions(rows: FileRows, min_accuracy: int) -> None:
    """Reject the photos whose position is obscured, too uncertain, or of a Flickr level below `min_accuracy`."""
    rows.reject_rows(find_obscured_positions(rows), ReasonCode.COARSE_POSITION, "position is obscured")
    reason = pl.format("position is uncertain by {} m", pl.col("uncertainty_m").cast(pl.Int64, strict=False))
    rows.reject_rows(IS_POSITION_UNCERTAIN, ReasonCode.COARSE_POSITION, reason)
    rows.set_columns(accuracy=pl.col("accuracy").cast(pl.Int8))
    reason = pl.format("accuracy {} is under min_accuracy", "accuracy")
    rows.reject_rows(pl.col("accuracy") < min_accuracy, ReasonCode.COARSE_POSITION, reason)
