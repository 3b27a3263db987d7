"""Describe what the page omits. The texts are fixed, because a rejection reason or warning may quote personal data."""

from collections.abc import Iterator

import polars as pl

from geoassets.charts.scores import MIN_EVALUATED_USER_COUNT
from geoassets.charts.visit_statistics import VisitStatistics, is_not_midnight
from geoassets.common.reason_codes import ReasonCode
from geoassets.report.base_map import compute_region_span_degrees
from geoassets.storage.published import PublishedCity

_REJECTION_REASON_LABELS = {
    ReasonCode.FILE_NOT_READ: "whole files",
    ReasonCode.VALUE_DROPPED: "single values",
    ReasonCode.SELFIE: "selfies",
    ReasonCode.COARSE_POSITION: "too coarse a position",
    ReasonCode.DUPLICATE: "duplicates",
    ReasonCode.MISSING_POSITION: "no usable position",
    ReasonCode.INVALID_POSITION: "no usable position",
    ReasonCode.INVALID_TIME: "no usable time",
    ReasonCode.MISSING_USER: "no user",
    ReasonCode.UNKNOWN_PLACE: "no known place",
    ReasonCode.UNUSABLE_PICTURE: "unusable pictures",
    ReasonCode.DELETED: "deleted",
    ReasonCode.NOT_A_VISIT: "other events than visits",
    ReasonCode.LOW_RATING: "low ratings",
}
_WARNING_TEXT_BY_CHECK = {
    "photos_match": "Very few of the photos are at a place, so check the positions in the input.",
    "no_outlier": "Some places lie far from the rest, and may have wrong positions. The map opens without them.",
    "daytime": "Many visits fall at night, so the input's clock may be wrong, and the charts of hours with it.",
    "map_covers": "The map extract holds nothing around these places.",
}


def list_omission_notes(city: PublishedCity, visit_statistics: VisitStatistics, has_scores: bool) -> list[str]:
    """Return the page's notes on rejected rows, omitted data, failed checks and missing scores."""
    failed_checks = {check for record in city.records.values() for check, text in record.warnings.items() if text}
    warnings = [text for check, text in _WARNING_TEXT_BY_CHECK.items() if check in failed_checks]
    notes = [
        *_describe_rejected_rows(city.read_table("rejected_rows")),
        *_describe_omitted_data(city, visit_statistics),
        *warnings,
    ]
    if not has_scores:
        notes.append(
            f"Methods are not compared, which takes at least {MIN_EVALUATED_USER_COUNT} people to score them on."
        )
    return notes


def _describe_rejected_rows(rows: pl.DataFrame) -> Iterator[str]:
    labels = {code.value: label for code, label in _REJECTION_REASON_LABELS.items()}
    reason = pl.col("reason_code").replace_strict(labels, default="other faults")
    counts = (
        rows.group_by("input", reason.alias("reason"))
        .len()
        .sort("input", "len", "reason", descending=[False, True, False])
    )
    for (input_name,), input_counts in counts.partition_by("input", as_dict=True).items():
        reasons = ", ".join(f"{text} ({count:,})" for _, text, count in input_counts.iter_rows())
        yield f"Rejected from the {str(input_name).replace('_', ' ')} input: {reasons}."
    if rows.is_empty():
        yield "No row of the input was rejected."


def _describe_omitted_data(city: PublishedCity, visit_statistics: VisitStatistics) -> Iterator[str]:
    row_counts = {name: record.rows for name, record in city.records.items()}
    visits, places = visit_statistics.visits, visit_statistics.places
    unmatched_share = 1 - row_counts["photo_pois"] / row_counts["photos"] if row_counts["photos"] else 0
    undated_share = (~visits["has_valid_date"]).mean()
    is_date_only = pl.col("has_valid_date") & ~(pl.col("has_time") & is_not_midnight("arrived_at"))
    date_only_share = visits.select(is_date_only.mean()).item()
    share_by_description = {
        "of the photos are at no place. They count towards the density, and towards who is a resident": unmatched_share,
        "of the visits have no date, or an impossible one, and are in no chart of time": undated_share,
        "of the visits have a date alone, or are at exactly midnight, and are in no chart of hours": date_only_share,
    }
    if omitted_place_count := row_counts["pois"] - places.height:
        reasons = "having fewer than three people, being a home, or being hidden or closed"
        yield f"Not shown: {omitted_place_count:,} of the {row_counts['pois']:,} places, for {reasons}."
    if unlocated_count := places["lat"].null_count():
        yield f"Not on the map: {unlocated_count:,} of the places shown, for having no position."
    if not row_counts.get("map_layers") and not compute_region_span_degrees(places.drop_nulls("lat")):
        yield "No streets are drawn, because the city has no OpenStreetMap extract that covers its places."
    if visit_statistics.total_user_counts:
        yield from (
            f"{'All' if share == 1 else f'{share:.1%}'} {text}."
            for text, share in share_by_description.items()
            if (share or 0) >= 0.005
        )
