"""Select the map's walkable ways and its barriers, with their routing attributes."""

import json
from collections.abc import Callable

import numpy as np
import polars as pl
import shapely

from geoassets.maps.tags import IS_BARRIER, contains_tag, decode_shapes
from geoassets.streets.access import (
    ACCESS_KEY_PATTERN,
    MAIN_ROAD_PATTERN,
    Access,
    Tags,
    get_barrier_access,
    get_way_access,
)

_IS_NODE = pl.col("osm_id").str.starts_with("node")
_TAG_PATTERN = rf'"(?:{ACCESS_KEY_PATTERN}|area|place|type|tunnel|bridge|indoor)":"(?:[^"\\]|\\.)*"'
_WAY_ATTRIBUTES = {
    "is_private": pl.col("access") != Access.PUBLIC,
    "is_path": contains_tag({"highway": "footway|path|cycleway|pedestrian"}),
    "has_own_pavement": contains_tag({"foot": "use_sidepath"}),
    "is_main_road": contains_tag({"highway": MAIN_ROAD_PATTERN}),
    "is_off_ground": contains_tag({"tunnel": "yes", "bridge": "yes|viaduct", "indoor": "yes", "highway": "corridor"}),
    # A path round a park may have the park's tags, and is then a polygon but has no walkable interior.
    "is_surface": contains_tag({"area": "yes", "man_made": "pier", "place": "square", "type": "multipolygon"}),
}


def select_walkable_ways(objects: pl.DataFrame) -> pl.DataFrame:
    """Return the streets, paths and squares among `objects` that are not forbidden to pedestrians."""
    ways = objects.filter(~_IS_NODE, contains_tag({"highway": ".+", "man_made": "pier"}))
    ways = _add_attributes(ways, get_way_access, _WAY_ATTRIBUTES).filter(pl.col("access") != Access.FORBIDDEN)
    return ways.select("osm_id", "geometry", "cut_ends", *_WAY_ATTRIBUTES)


def find_barriers(objects: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the longitude and latitude (n, 2) of the nodes that are not public, and whether each is forbidden."""
    nodes = objects.filter(_IS_NODE).filter(IS_BARRIER)
    barriers = _add_attributes(nodes, get_barrier_access, {}).filter(pl.col("access") != Access.PUBLIC)
    return shapely.get_coordinates(decode_shapes(barriers)), barriers["access"].to_numpy() == Access.FORBIDDEN


def _add_attributes(
    objects: pl.DataFrame, get_access: Callable[[Tags], Access], attributes: dict[str, pl.Expr]
) -> pl.DataFrame:
    """Return `objects` with `access` and `attributes`, which are computed once per distinct set of relevant tags."""
    objects = objects.with_columns(pl.col("osm_tags").str.extract_all(_TAG_PATTERN).list.join(","))
    tag_sets = objects.select("osm_tags").unique()
    levels = pl.Series([get_access(json.loads(f"{{{text}}}")).value for text in tag_sets["osm_tags"]], dtype=pl.Int8)
    tag_sets = tag_sets.with_columns(access=levels).with_columns(**attributes)
    return objects.join(tag_sets, on="osm_tags", maintain_order="left")
