"""Which places are withheld from everyone but the owner of the data directory."""

import polars as pl

from geoassets.common.geo import compute_median_position
from geoassets.privacy.counts import MIN_USER_COUNT

IS_WITHHELD = pl.col("withheld_reason").is_not_null()
"""Selects the withheld rows of `pois` or `new_pois`."""


def add_withheld_reasons(places: pl.DataFrame, visits: pl.LazyFrame | None = None) -> pl.DataFrame:
    """Return `places` with the column `withheld_reason`: `hidden`, `home`, `few_people`, or null for a public place.

    `places` are rows of `pois`, with `visits` holding a `poi_id` and a `user_id` per visit, check-in or photo; or rows
    of `new_pois`, without `visits`.
    """
    has_osm_id = pl.col("osm_id").is_not_null() if "osm_id" in places else pl.lit(False)
    has_few_users = pl.lit(False)
    if visits is not None:
        user_counts = visits.group_by("poi_id").agg(pl.col("user_id").n_unique())
        rarely_visited_ids = user_counts.filter(pl.col("user_id") < MIN_USER_COUNT).collect()["poi_id"]
        has_few_users = pl.col("poi_id").is_in(rarely_visited_ids.implode()) & ~_is_named_by_owner()
    return places.with_columns(
        withheld_reason=pl.coalesce(
            pl.when("hidden").then(pl.lit("hidden")),
            pl.when(pl.col("kind") == "home", ~has_osm_id).then(pl.lit("home")),
            pl.when(has_few_users, ~has_osm_id).then(pl.lit("few_people")),
        )
    )


def _is_named_by_owner() -> pl.Expr:
    """Return whether `name` comes from the `pois` or `place_edits` input, not from one user's check-in.

    A `pois` file without ids uses its names as ids. A name consists of words, whereas an id has digits and no spaces.
    """
    name, source = pl.col("name"), pl.col("source")
    is_textual_name = name.str.contains(r"\p{L}") & name.str.contains(r"\s|^\D*$")
    differs_from_id = name != pl.col("poi_id")
    return ((source == "listed") & is_textual_name) | (source.is_in(["listed", "check_ins"]) & differs_from_id)


def list_withheld_ids(*place_tables: pl.DataFrame) -> pl.Series:
    """Return the ids of the withheld places in `place_tables`, and of the places merged into them."""
    ids = []
    for places in place_tables:
        withheld = places.filter(IS_WITHHELD)
        ids.append(withheld["poi_id"])
        if "merged_ids" in withheld:
            ids.append(withheld["merged_ids"].explode().drop_nulls())
    return pl.concat(ids)


def is_place_column(name: str) -> bool:
    """Return whether a column of this name holds a place id, or a list of them."""
    return name.endswith(("poi_id", "poi_ids")) or name in ("from_id", "to_id", "resembles")


def remove_withheld_rows(rows: pl.LazyFrame, withheld_ids: pl.Series) -> pl.LazyFrame:
    """Return the `rows` that have none of `withheld_ids` in any column of place ids."""
    schema, ids = rows.collect_schema(), withheld_ids.implode()
    for name in filter(is_place_column, schema):
        column = pl.col(name)
        is_list = schema[name] == pl.List
        rows = rows.remove(column.list.eval(pl.element().is_in(ids)).list.any() if is_list else column.is_in(ids))
    return rows


def locate_public_centre(pois: pl.DataFrame) -> tuple[float, float] | tuple[None, None]:
    """Return the median `(lat, lon)` of the public `pois`.

    The median of all places could equal the position of a withheld place.
    """
    public_pois = pois.remove(IS_WITHHELD)
    return compute_median_position(public_pois["lat"].to_numpy(), public_pois["lon"].to_numpy()) or (None, None)
