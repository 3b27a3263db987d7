"""Filter OpenStreetMap objects, and decode their tags and geometries."""

from collections.abc import Iterable

import numpy as np
import polars as pl
import shapely

SIGHT_KEYS = (
    "tourism historic amenity leisure building man_made railway public_transport aeroway place natural shop office "
    "landuse bridge wikidata opening_hours"
).split()
"""A named object with one of these keys may be a sight."""
WATER_TAGS = {"natural": "water", "waterway": "riverbank|dock", "landuse": "reservoir|basin"}
RIVER_TAGS = {"waterway": "river|canal"}
PARK_TAGS = {"leisure": "park|garden|nature_reserve", "landuse": "forest|cemetery|recreation_ground", "natural": "wood"}
COASTLINE_TAGS = {"natural": "coastline"}
ROUTABLE_WAY_TAGS = {"highway": ".+", "route": "ferry", "man_made": "pier"}
UNNAMED_TAG_GROUPS = (WATER_TAGS, RIVER_TAGS, PARK_TAGS, COASTLINE_TAGS, ROUTABLE_WAY_TAGS)
"""Objects that are kept even without a name. Each group maps a key to a regular expression of values."""
ENTRANCE_RESTRICTION_KEY_PATTERN = "(access|foot|locked)(:conditional)?"


def contains_tag(*tag_groups: dict[str, str]) -> pl.Expr:
    """Return an expression for whether the JSON text `osm_tags` has any tag of `tag_groups`, without parsing it."""
    tags = (
        f'"{key}":' if values == ".+" else f'"{key}":"(?:{values})"'
        for group in tag_groups
        for key, values in group.items()
    )
    return pl.col("osm_tags").str.contains("|".join(tags))


IS_RELEVANT = contains_tag(*UNNAMED_TAG_GROUPS) | (
    contains_tag({"name": ".+"}) & contains_tag(dict.fromkeys(SIGHT_KEYS, ".+"))
)
"""Whether an object is in `UNNAMED_TAG_GROUPS`, or has a name and one of `SIGHT_KEYS`."""
IS_BARRIER = contains_tag({"barrier": ".+"}) | (
    contains_tag({"entrance": ".+"}) & contains_tag({ENTRANCE_RESTRICTION_KEY_PATTERN: ".+"})
)
"""Whether a node may restrict passage along its ways."""


def add_tag_columns(objects: pl.DataFrame, keys: Iterable[str]) -> pl.DataFrame:
    """Return `objects` with a string column for each tag in `keys`."""
    fields = pl.Struct(dict.fromkeys(keys, pl.String))
    return objects.with_columns(pl.col("osm_tags").str.json_decode(fields).struct.unnest())


def has_any_tag(tag_patterns: dict[str, str]) -> pl.Expr:
    """Return an expression for whether any tag column fully matches its regular expression in `tag_patterns`."""
    matches = (pl.col(key).str.contains(f"^(?:{values})$") for key, values in tag_patterns.items())
    return pl.any_horizontal(matches).fill_null(False)


def decode_shapes(objects: pl.DataFrame) -> np.ndarray:
    """Return the geometries of `objects`, closing and repairing polygons that the extract's boundary cuts."""
    shapes = shapely.from_wkb(objects["geometry"].to_numpy(), on_invalid="fix")
    shapes[shapely.is_missing(shapes)] = shapely.Polygon()
    is_invalid = ~shapely.is_valid(shapes)
    shapes[is_invalid] = shapely.make_valid(shapes[is_invalid], method="structure", keep_collapsed=False)
    return shapes


def to_simplified_wkt(shapes: np.ndarray) -> pl.Series:
    """Return `shapes` as WKT, simplified with a tolerance of about one metre."""
    return pl.Series(shapely.to_wkt(shapely.simplify(shapes, 1e-5), rounding_precision=6), dtype=pl.String)
