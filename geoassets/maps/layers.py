"""Build the layers of a base map."""

import numpy as np
import polars as pl
import shapely

from geoassets.maps.area import BoundingBox
from geoassets.maps.tags import (
    COASTLINE_TAGS,
    PARK_TAGS,
    RIVER_TAGS,
    WATER_TAGS,
    add_tag_columns,
    decode_shapes,
    has_any_tag,
    to_simplified_wkt,
)
from geoassets.schemas.maps import MapLayers

_HIGHWAY_PATTERN_BY_LEVEL = {
    "main": "(motorway|trunk|primary|secondary|tertiary)(_link)?",
    "minor": "residential|unclassified|living_street|pedestrian|road",
    "path": "footway|path|steps|cycleway|track|service",
}
_DISTRICT_TAGS = {"place": "borough|suburb|quarter|neighbourhood|town|village"}


def build_base_map(objects: pl.DataFrame, box: BoundingBox) -> pl.DataFrame:
    """Return the `map_layers` table, clipped to `box` and in drawing order."""
    tag_keys = {"name", "highway", "tunnel", "footway", *WATER_TAGS, *RIVER_TAGS, *PARK_TAGS, *_DISTRICT_TAGS}
    objects = add_tag_columns(objects, tag_keys).with_columns(
        level=pl.coalesce(
            pl.when(has_any_tag({"highway": highway_pattern})).then(pl.lit(level))
            for level, highway_pattern in _HIGHWAY_PATTERN_BY_LEVEL.items()
        )
    )
    shapes = decode_shapes(objects)
    is_drawn = ~has_any_tag({"tunnel": "yes|culvert", "footway": "sidewalk|crossing"})
    dimensions = pl.lit(pl.Series(shapely.get_dimensions(shapes)))
    layer_filters = {
        "parks": has_any_tag(PARK_TAGS) & (dimensions == 2),
        "water": (has_any_tag(WATER_TAGS) & (dimensions == 2)) | (has_any_tag(RIVER_TAGS) & is_drawn),
        "streets": pl.col("level").is_not_null() & is_drawn & (dimensions > 0),
        "districts": has_any_tag(_DISTRICT_TAGS) & pl.col("name").is_not_null(),
    }
    is_coast = objects.select(has_any_tag(COASTLINE_TAGS)).to_series().to_numpy()
    parts = [
        pl.DataFrame(
            {"shape": to_simplified_wkt(_build_sea_polygons(shapes[is_coast], shapely.box(*box.bounds)))}
        ).with_columns(layer=pl.lit("sea"))
    ]
    for layer, condition in layer_filters.items():
        row_indices = objects.select(condition.arg_true()).to_series().to_numpy()
        layer_shapes = shapely.point_on_surface(shapes[row_indices]) if layer == "districts" else shapes[row_indices]
        clipped = shapely.clip_by_rect(layer_shapes, *box.bounds)
        table = objects[row_indices].select("name", "level", layer=pl.lit(layer), shape=to_simplified_wkt(clipped))
        parts.append(table.filter(~shapely.is_empty(clipped)))
    return pl.concat([MapLayers.create_empty_frame(), *parts], how="diagonal_relaxed")


def _build_sea_polygons(coastlines: np.ndarray, extent: shapely.Geometry) -> np.ndarray:
    """Return the polygons of sea within `extent`.

    OpenStreetMap maps the sea only by coastlines, which have the land on their left. The lines in `coastlines` split
    `extent` into faces.
    """
    parts = shapely.get_parts(coastlines[shapely.get_dimensions(coastlines) == 1])  # A way with gaps has several.
    unmerged_lines = shapely.multilinestrings([*parts[~shapely.is_empty(parts)], None])
    lines = shapely.get_parts(shapely.line_merge(unmerged_lines, directed=True))
    if not len(lines):
        return lines
    # If the extract ends inside the extent, so does the coastline, and the sea beyond it is unknown.
    open_lines = [line for line in lines if not line.is_closed and shapely.intersects(line.boundary, extent)]
    if open_lines:
        extent = extent & shapely.envelope(shapely.multilinestrings(lines))
    closing_lines = [shapely.shortest_line(end, extent.boundary) for line in open_lines for end in line.boundary.geoms]
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all([*lines, *closing_lines, extent.boundary])]))
    faces = faces[shapely.within(shapely.point_on_surface(faces), extent)]
    points, line_of_point = shapely.get_coordinates(lines, return_index=True)
    is_segment = line_of_point[1:] == line_of_point[:-1]
    directions = np.diff(points, axis=0)[is_segment]
    midpoints = ((points[1:] + points[:-1]) / 2)[is_segment]
    right_offsets = 1e-3 * directions[:, ::-1] * [1, -1]
    right_counts, left_counts = (
        np.array([shapely.contains_xy(face, *(midpoints + offsets).T).sum() for face in faces])
        for offsets in (right_offsets, -right_offsets)
    )
    return faces[right_counts > left_counts]
