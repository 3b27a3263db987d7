"""Reject the rows of the `visits` input that record no visit, or a visit that the user rated badly."""

from collections.abc import Sequence

import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.reason_codes import ReasonCode
from geoassets.config.inputs import VisitFileSettings
from geoassets.inputs.parsing.flags import build_word_parser, normalize_word, parse_boolean, parse_flag_column
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.parsing.values import parse_number

_VISIT_WORDS = {
    *"visit visits visited checkin checkedin checkout checkedout arrival arrive arrived enter entered entry".split(),
    *"exit stay photo review attended completed done been".split(),
}
_NON_VISIT_WORDS = {
    *"impression view viewed pageview click clicked tap search share shared save saved unsave bookmark".split(),
    *"bookmarked like liked dislike favorite favourite wishlist wanttogo todo planned dismiss dismissed skip".split(),
    *"skipped hide cancelled canceled noshow refunded deleted".split(),
}
_QUESTION = "whether the row is a visit"
_RATING = parse_number(pl.col("rating").str.extract(r"^([+-]?[\d.,]+)"))
"""The number in a rating such as 4, 4.5 or 4/5."""


def reject_non_visits(rows: FileRows, settings: VisitFileSettings) -> None:
    """Reject the rows that their event type or a flag marks as no visit; raise `UserError` for an unknown type."""
    visit_types = set(map(normalize_word, settings.visit_types))
    hint = 'List the values that are visits under [visits] in city.toml, such as visit_types = ["visit"].'
    parse_type = build_word_parser(_VISIT_WORDS, _NON_VISIT_WORDS)
    is_visit_type = parse_flag_column(
        rows,
        "event_type",
        (lambda text: normalize_word(text) in visit_types) if visit_types else parse_type,
        _QUESTION,
        hint,
    )
    reason = pl.format("the event type '{}' is not a visit", pl.col("event_type").str.head(40))
    rows.reject_rows(~is_visit_type, ReasonCode.NOT_A_VISIT, reason)
    is_visit = parse_flag_column(rows, "is_visit", parse_boolean, _QUESTION)
    rows.reject_rows(~is_visit, ReasonCode.NOT_A_VISIT, "is marked as not visited")


def reject_low_ratings(files: Sequence[FileRows]) -> None:
    """Reject the rows whose rating is below `min_rating`.

    Scales differ, so raise `UserError` if ratings vary and neither the settings nor the export format give a minimum.
    """
    rated_files = [rows for rows in files if rows.has_values("rating")]
    distinct_ratings = {rating for rows in rated_files for rating in rows.frame["rating"].drop_nulls().unique()}
    ignore_hint = 'To count every row as a visit, set rating = "" under [visits.columns].'
    for rows in rated_files:
        min_rating = getattr(rows.settings, "min_rating", None)
        if min_rating is None and len(distinct_ratings) == 1:
            del rows.source_headers["rating"]
            continue
        is_unparsable = _RATING.is_null() & pl.col("rating").is_not_null()
        rows.raise_if_any_row(is_unparsable, "rating", f"is a rating, but not a number. {ignore_hint}")
        if min_rating is None:
            raise UserError(
                f"{rows.file} has ratings in the column {rows.source_headers['rating'][0]}, and each visit counts as "
                "interest in its place. From which rating does a row count? Set it under [visits] in city.toml, such "
                f"as min_rating = 3. {ignore_hint}"
            )
        reason = pl.format("rating {} is under min_rating", pl.col("rating").str.head(40))
        rows.reject_rows(_RATING.lt(min_rating), ReasonCode.LOW_RATING, reason)
