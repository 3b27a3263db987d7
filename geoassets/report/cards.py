"""Build the cards: the data of the page's detail panel for each place."""

from typing import Any

import polars as pl
import shapely

from geoassets.charts.flow_statistics import FlowStatistics
from geoassets.charts.visit_statistics import VisitStatistics
from geoassets.config.pictures import LicenceSettings
from geoassets.mining.tags import is_place_tag
from geoassets.privacy.counts import count_users_per_group
from geoassets.privacy.places import IS_WITHHELD
from geoassets.report.base_map import to_rounded_geojson
from geoassets.report.thumbnails import build_thumbnails
from geoassets.storage.published import PublishedCity

_CARD_COLUMNS = "name", "category", "kind", "lat", "lon", "people", "visitors", "residents", "opening_hours", "is_stray"
_MAX_TAGS = 6
_MAX_FLOWS_PER_DIRECTION = 5
_MAX_SIMILAR_PLACES = 3


def build_place_cards(
    city: PublishedCity, visit_statistics: VisitStatistics, flow_statistics: FlowStatistics, licences: LicenceSettings
) -> list[dict[str, Any]]:
    """Return a card for each visited place, most visited first, then for each new place. Null fields are omitted."""
    places = visit_statistics.places
    new_pois = city.read_table("new_pois").remove(IS_WITHHELD)
    poi_ids = [*new_pois["poi_id"], *places["poi_id"]]
    new_place_similarities = (
        city.read_table("new_poi_factors").select("poi_id", similar_poi_id="resembles").explode("similar_poi_id")
    )
    similarities = pl.concat(
        [city.read_table("poi_similarities").select(new_place_similarities.columns), new_place_similarities]
    )
    flows = flow_statistics.flows
    values_by_field = {
        "alike": _group_first_rows(
            similarities.filter(pl.col("similar_poi_id").is_in(poi_ids)),
            "poi_id",
            _MAX_SIMILAR_PLACES,
            "similar_poi_id",
        ),
        "from": _group_first_rows(flows, "to_id", _MAX_FLOWS_PER_DIRECTION, "from_id", "people")
        if flow_statistics.flow_basis == "next_stop"
        else {},
        "to": _group_first_rows(flows, "from_id", _MAX_FLOWS_PER_DIRECTION, "to_id", "people"),
        "tags": _group_first_rows(_find_distinctive_tags(city, visit_statistics), "poi_id", _MAX_TAGS, "tag"),
        "pictures": build_thumbnails(city, poi_ids, licences.non_commercial),
        **{
            name: _group_first_rows(table, "poi_id", 24, "slot", "people")
            for name, table in visit_statistics.count_users_by_time_slot("poi_id").items()
        },
    }

    def build_card(row: dict[str, Any]) -> dict[str, Any]:
        card = {name: row.get(name) for name in _CARD_COLUMNS}
        card |= {name: values_by_poi.get(row["poi_id"]) for name, values_by_poi in values_by_field.items()}
        card |= {"id": row["poi_id"], "is_new": "people" not in row, "tags": row["tags"][:_MAX_TAGS] or card["tags"]}
        card["outline"] = row["outline"] and to_rounded_geojson(shapely.from_wkt(row["outline"]), 5)
        return {name: value for name, value in card.items() if value is not None and value is not False}

    return [
        build_card(row)
        for table in (places, new_pois)
        for row in table.with_columns(pl.col("lat", "lon").round(6)).iter_rows(named=True)
    ]


def _group_first_rows(rows: pl.DataFrame, key: str, max_rows: int, *columns: str) -> dict[str, list]:
    """Return the first `max_rows` rows for each value of `key`: scalars for one column, or lists for several."""
    first_rows = rows.filter(pl.int_range(pl.len()).over(key) < max_rows).select(key, *columns)
    groups: dict[str, list] = {}
    for group_key, *values in first_rows.iter_rows():
        groups.setdefault(group_key, []).append(values if len(values) > 1 else values[0])
    return groups


def _find_distinctive_tags(city: PublishedCity, visit_statistics: VisitStatistics) -> pl.DataFrame:
    """Return each place's tags with at least 3 users there and over 25% of the tag's users at all places.

    The rows are in descending order of user count times that share.
    """
    tag_uses = (
        city.scan_table("visit_contexts")
        .select("user_id", "poi_id", tag="tags")
        .explode("tag")
        .drop_nulls("tag")
        .collect()
    )
    counts = count_users_per_group(tag_uses, "poi_id", "tag").with_columns(
        share=pl.col("people") / pl.col("people").sum().over("tag")
    )
    is_user_id = pl.col("tag").is_in(visit_statistics.visits["user_id"].unique().str.to_lowercase().implode())
    distinctive_tags = counts.filter(pl.col("share") > 0.25, is_place_tag(pl.col("tag")), ~is_user_id)
    return distinctive_tags.sort(pl.col("people") * pl.col("share"), descending=True, maintain_order=True)
