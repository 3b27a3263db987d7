"""Extract the named OpenStreetMap objects to which places can be matched."""

import json

import polars as pl
import shapely

from geoassets.inputs.parsing.opening_hours import correct_opening_hours, list_invalid_hours
from geoassets.maps.kinds import KINDS, infer_kind
from geoassets.maps.tags import add_tag_columns, decode_shapes, has_any_tag, to_simplified_wkt
from geoassets.schemas.maps import Sights

_NAME_KEYS = ("name", "alt_name", "short_name", "loc_name", "official_name", "old_name", "int_name", "bridge:name")
_STREET_FURNITURE_TAGS = {
    "tourism": "information",
    "highway": "bus_stop|platform",
    "railway": "tram_stop|platform|stop|subway_entrance",
} | {
    "public_transport": "platform|stop_position",
    "amenity": "bicycle_rental|taxi|parking_entrance|car_sharing",
}
"""Signs, stops and entrances, which are named after a nearby object."""


def extract_sights(objects: pl.DataFrame) -> pl.DataFrame:
    """Return the `sights` table."""
    tag_keys = {
        "name",
        "wikidata",
        "opening_hours",
        *_STREET_FURNITURE_TAGS,
        *(key for kind in KINDS.values() for key in kind.osm_tag_patterns),
    }
    named_objects = add_tag_columns(objects.filter(pl.col("osm_tags").str.contains('"name":', literal=True)), tag_keys)
    # A street or railway keeps its own name on a bridge, so that name does not identify the bridge.
    is_street = pl.col("highway").is_not_null() & ~has_any_tag({"highway": "pedestrian|footway", "place": "square"})
    is_street_or_railway = is_street | has_any_tag(
        {"railway": "rail|tram|subway|light_rail|monorail|funicular|narrow_gauge"}
    )
    sights = named_objects.drop_nulls("name").with_columns(
        kind=pl.coalesce(
            pl.when(has_any_tag(kind.osm_tag_patterns)).then(pl.lit(name))
            for name, kind in KINDS.items()
            if kind.osm_tag_patterns
        ),
        is_attraction=has_any_tag({"tourism": "attraction"}),
    )
    is_relevant = pl.col("is_attraction") | pl.any_horizontal(pl.col("kind", "opening_hours", "historic").is_not_null())
    sights = sights.filter(
        is_relevant, ~has_any_tag(_STREET_FURNITURE_TAGS), ~is_street_or_railway | pl.col("is_attraction")
    )
    shapes = decode_shapes(sights)
    sights = sights.with_columns(correct_opening_hours(pl.col("opening_hours")))
    invalid_hours = list_invalid_hours(sights["opening_hours"])
    is_pedestrian_street = has_any_tag({"highway": "pedestrian"}) & (
        pl.lit(pl.Series(shapely.get_dimensions(shapes))) == 1
    )
    table = sights.with_columns(
        other_names=pl.Series(
            [_list_other_names(json.loads(tags)) for tags in sights["osm_tags"]], dtype=pl.List(pl.String)
        ),
        kind=pl.when((pl.col("kind") != "square") | ~is_pedestrian_street | (pl.col("place") == "square")).then("kind"),
        opening_hours=pl.when(~pl.col("opening_hours").is_in(invalid_hours)).then("opening_hours"),
        is_notable=pl.col("is_attraction") | pl.col("wikidata").is_not_null(),
        shape=to_simplified_wkt(shapes),
    )
    # A palace is often tagged only as a building, so infer the kind from the name.
    generic_sights = table.filter("is_notable", pl.col("kind").fill_null("building") == "building")
    inferred_kind_by_osm_id = {
        osm_id: kind
        for osm_id, name in generic_sights.select("osm_id", "name").iter_rows()
        if (kind := infer_kind(name))
    }
    table = table.with_columns(
        kind=pl.col("osm_id").replace_strict(inferred_kind_by_osm_id, default=pl.col("kind"), return_dtype=pl.String)
    )
    return table.filter(~shapely.is_empty(shapes)).select(Sights.column_names())


def _list_other_names(tags: dict[str, str]) -> list[str]:
    values = [value for key, value in tags.items() if key in _NAME_KEYS or key.rpartition(":")[0] in _NAME_KEYS]
    values += tags.get("wikipedia", "").split(":", 1)[1:]
    return sorted({name.strip() for value in values for name in value.split(";")} - {tags["name"], ""})
