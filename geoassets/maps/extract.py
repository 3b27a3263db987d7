"""Read the part of a city's OpenStreetMap extracts that lies in a bounding box."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import osmium
import polars as pl
import shapely

from geoassets.common.errors import UserError
from geoassets.maps.area import BoundingBox
from geoassets.maps.elements import Elements, collect_current_versions, convert_extract, is_among
from geoassets.maps.geometry import WayGeometries
from geoassets.maps.tags import IS_BARRIER, IS_RELEVANT, contains_tag
from geoassets.schemas.maps import MapObjects

MAX_OBJECTS = 3_000_000
_NODE_MARGIN_DEGREES = 0.01
"""Ways are found by their nodes within this margin of the box, since a way can cross a corner between two nodes."""
_IS_AREA_RELATION = contains_tag({"type": "multipolygon|boundary"}) & IS_RELEVANT
_IS_FERRY_ROUTE = contains_tag({"type": "route"}) & contains_tag({"route": "ferry"})
_IGNORED_TAG_PATTERN = r',"(?:created_by|source|note|fixme|phone|email|(?:addr|contact):[^"]*)":"(?:[^"\\]|\\.)*"'


def read_map_objects(paths_by_name: Mapping[str, Path], box: BoundingBox) -> pl.DataFrame:
    """Return the `map_objects` table for `box` from the extracts in `paths_by_name`, whose keys appear in errors."""
    with tempfile.TemporaryDirectory() as directory:
        parts = []
        for file_index, (name, path) in enumerate(paths_by_name.items()):
            try:
                parts.append(convert_extract(path, Path(directory, str(file_index)), file_index))
            except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
                cause = str(error).splitlines()[0].partition(";")[0]
                raise UserError(
                    f"{name} cannot be read as an OpenStreetMap extract ({cause}). Download it again."
                ) from None
        nodes, ways, relations = _select_elements(Elements.concat(parts), box, ", ".join(paths_by_name))
    return _build_objects(nodes, ways, relations, shapely.box(*box.bounds))


def _select_elements(elements: Elements, box: BoundingBox, names: str) -> tuple[pl.DataFrame, ...]:
    """Return the current versions of the relevant nodes, ways and relations near `box`, and of their members."""
    nearby_nodes = (
        elements.nodes.filter(
            pl.col("lon").is_between(box.west - _NODE_MARGIN_DEGREES, box.east + _NODE_MARGIN_DEGREES),
            pl.col("lat").is_between(box.south - _NODE_MARGIN_DEGREES, box.north + _NODE_MARGIN_DEGREES),
        )
        .select("id", is_relevant=IS_RELEVANT | IS_BARRIER)
        .collect()
    )
    matching_ways = _filter_by_members(elements.ways, "node_ids", nearby_nodes["id"])
    nearby_ways = matching_ways.select("id", is_relevant=IS_RELEVANT).collect()
    node_ids, way_ids = (table.filter("is_relevant")["id"] for table in (nearby_nodes, nearby_ways))
    if len(node_ids) + len(way_ids) > MAX_OBJECTS:
        raise UserError(
            f"{names} has over {MAX_OBJECTS:,} streets and named objects around the city's places, which is the "
            "limit. Give a smaller extract, or split the city."
        )
    is_relevant = _IS_AREA_RELATION | _IS_FERRY_ROUTE
    nearby_relations = _filter_by_members(elements.relations.filter(is_relevant), "way_ids", nearby_ways["id"])
    relations = collect_current_versions(elements.relations, nearby_relations.collect()["id"]).filter(is_relevant)
    ways = collect_current_versions(elements.ways, pl.concat([way_ids, relations["way_ids"].explode()]))
    nodes = collect_current_versions(elements.nodes, pl.concat([node_ids, ways["node_ids"].explode()]))
    return nodes.filter(pl.col("lat").abs() <= 90), ways, relations


def _filter_by_members(elements: pl.LazyFrame, member_column: str, member_ids: pl.Series) -> pl.LazyFrame:
    """Return the `elements` whose list `member_column` has any of `member_ids`."""
    return elements.filter(pl.col(member_column).list.eval(is_among(pl.element(), member_ids)).list.any())


def _build_objects(
    nodes: pl.DataFrame, ways: pl.DataFrame, relations: pl.DataFrame, extent: shapely.Geometry
) -> pl.DataFrame:
    """Return the relevant elements that intersect `extent`, and all ways of the ferry routes."""
    geometries = WayGeometries(ways, nodes)
    nodes = nodes.filter(IS_RELEVANT | IS_BARRIER)
    relation_shapes, relation_cut_ends = geometries.build_relation_shapes(relations)
    ferry_way_ids = relations.filter(_IS_FERRY_ROUTE)["way_ids"].explode()
    member_ids = pl.col("way_ids").list.eval("way/" + pl.element().cast(pl.String))
    osm_id = pl.col("id").cast(pl.String)
    objects = pl.concat(
        [
            nodes.select("osm_tags", osm_id="node/" + osm_id, is_relevant=True),
            ways.select(
                "osm_tags",
                osm_id="way/" + osm_id,
                is_relevant=IS_RELEVANT,
                is_ferry_member=pl.col("id").is_in(ferry_way_ids.implode()),
            ),
            relations.select(
                "osm_tags",
                osm_id="relation/" + osm_id,
                is_relevant=True,
                way_ids=pl.when(_IS_FERRY_ROUTE).then(member_ids),
            ),
        ],
        how="diagonal",
    )
    points = shapely.points(nodes.select("lon", "lat").to_numpy())
    shapes = np.concatenate([points, geometries.build_way_shapes(), relation_shapes])
    cut_ends = np.concatenate([np.full(len(points), None), geometries.cut_ends, relation_cut_ends])
    shapely.prepare(extent)
    is_kept = shapely.intersects(extent, shapes)
    # A way with isolated nodes in the extract has no geometry, but shows where a street leaves the extract.
    is_stub = ~is_kept & shapely.intersects(extent, cut_ends)
    shapes[is_stub] = shapely.LineString()
    is_kept = objects["is_relevant"].to_numpy() & (is_kept | is_stub)
    is_kept |= objects["is_ferry_member"].fill_null(False).to_numpy() & shapely.is_geometry(shapes)
    objects = objects.filter(is_kept)
    return (
        objects.with_columns(
            osm_tags="{" + ("," + pl.col("osm_tags")).str.replace_all(_IGNORED_TAG_PATTERN, "").str.slice(1) + "}",
            geometry=pl.Series(shapely.to_wkb(shapes[is_kept]).tolist(), dtype=pl.Binary),
            cut_ends=pl.Series(shapely.to_wkb(cut_ends[is_kept]).tolist(), dtype=pl.Binary),
        )
        .select(MapObjects.column_names())
        .sort("osm_id")
    )
