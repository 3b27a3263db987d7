"""Resolve the place that each check-in refers to, by id or by name."""

import polars as pl

from geoassets.common.reason_codes import ReasonCode
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.tables.places import ID_SUFFIX_PATTERN


def resolve_poi_ids(rows: FileRows, listed_pois: pl.DataFrame) -> None:
    """Replace each `poi_id` with the id of a listed POI, and reject the rows that cannot be resolved.

    A value may be an id or a name, in any letter case. If several POIs match, the nearest to the check-in is chosen.
    """
    poi_id = pl.col("poi_id")
    pois = listed_pois.select(resolved_id="poi_id", poi_lat="lat", poi_lon="lon")
    pois_by_base_id = pois.with_columns(key=pl.col("resolved_id").str.replace(ID_SUFFIX_PATTERN, ""))
    input_ids = rows.frame.select(poi_id.unique())
    candidates = pl.concat(
        [
            input_ids.join(lookup, left_on="poi_id", right_on="key")
            for lookup in (pois_by_base_id, pois_by_base_id.with_columns(key="resolved_id"))
        ]
    ).unique()
    pois_by_lowercase_key = pl.concat(
        pois.with_columns(key=listed_pois[column].str.to_lowercase()) for column in ("poi_id", "name")
    )
    case_insensitive_matches = input_ids.join(candidates, on="poi_id", how="anti").join(
        pois_by_lowercase_key, left_on=poi_id.str.to_lowercase(), right_on="key"
    )
    candidates = pl.concat([candidates, case_insensitive_matches.select(candidates.columns).unique()])
    rows.reject_rows(
        ~poi_id.is_in(candidates["poi_id"].implode()),
        ReasonCode.UNKNOWN_PLACE,
        pl.format("place '{}' is not in the pois file", "poi_id"),
    )
    unique_matches = candidates.filter(poi_id.is_unique())
    ambiguous_matches = candidates.filter(poi_id.is_duplicated())
    squared_distance = (pl.col("poi_lat") - pl.col("lat")) ** 2 + (
        (pl.col("poi_lon") - pl.col("lon")) * pl.col("lat").radians().cos()
    ) ** 2
    nearest_matches = (
        rows.frame.select("poi_id", "lat", "lon")
        .join(ambiguous_matches, on="poi_id", how="semi")
        .unique()
        .join(ambiguous_matches, on="poi_id")
        .filter(squared_distance.is_not_null())
        .group_by("poi_id", "lat", "lon")
        .agg(pl.col("resolved_id").sort_by(squared_distance, "resolved_id").first())
    )
    rows.frame = rows.frame.join(nearest_matches, on=["poi_id", "lat", "lon"], how="left", maintain_order="left")
    rows.set_columns(
        resolved_id=pl.coalesce(
            "resolved_id", poi_id.replace_strict(unique_matches["poi_id"], unique_matches["resolved_id"], default=None)
        )
    )
    rows.reject_rows(
        pl.col("resolved_id").is_null(),
        ReasonCode.UNKNOWN_PLACE,
        pl.format("several places are called '{}', and no position tells which", "poi_id"),
    )
    rows.set_columns(poi_id=pl.col("resolved_id"))
