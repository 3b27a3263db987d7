"""Suppression of small counts, so that no published statistic describes one or two people."""

import polars as pl

MIN_USER_COUNT = 3
"""The number of distinct users that each published statistic, place, tag and route must be based on."""


def count_users_per_group(rows: pl.DataFrame, *keys: str | pl.Expr) -> pl.DataFrame:
    """Return each group's distinct user count as `people`, sorted by `keys`, without groups under `MIN_USER_COUNT`."""
    counts = rows.lazy().group_by(*keys).agg(people=pl.col("user_id").n_unique())
    return counts.filter(pl.col("people") >= MIN_USER_COUNT).sort(pl.exclude("people")).collect()


def build_user_kind_aggregations() -> dict[str, pl.Expr]:
    """Return aggregations for `people`, `visitors` and `residents`, over rows with one distinct user each.

    Two of the counts determine the third, so `visitors` and `residents` are both null if either is nonzero and under
    `MIN_USER_COUNT`. If fewer than `MIN_USER_COUNT` users have no dates, they count as visitors, because treating them
    as a third small group would suppress too many counts.
    """
    resident_count, undated_count = ((pl.col("user_kind") == kind).sum() for kind in ("resident", "unknown"))
    visitor_count = pl.len() - resident_count - undated_count * (undated_count >= MIN_USER_COUNT)
    meets_min_user_count = pl.all_horizontal(
        (count == 0) | (count >= MIN_USER_COUNT) for count in (visitor_count, resident_count)
    )
    when_publishable = pl.when(meets_min_user_count, undated_count < pl.len())
    return {
        "people": pl.len(),
        "visitors": when_publishable.then(visitor_count),
        "residents": when_publishable.then(resident_count),
    }
