"""Collect the lines of the pedestrian network: ways, ferries, and the outlines and crossings of squares."""

import numpy as np
import polars as pl
import shapely

from geoassets.maps.tags import decode_shapes
from geoassets.streets.graph import encode_points
from geoassets.streets.squares import add_outline_points, build_crossings


def collect_lines(ways: pl.DataFrame, ferries: pl.DataFrame) -> tuple[np.ndarray, np.ndarray, pl.DataFrame]:
    """Return the points (n, 2) of all routable lines, the line index of each point, and each line's attributes."""
    ways = pl.concat(
        [
            ways.with_columns(is_entry=~pl.col("is_off_ground")),
            ferries.drop("route_ids").with_columns(is_ferry=True, is_surface=False),
        ],
        how="diagonal",
    ).with_columns(is_mapped=True)
    shapes = decode_shapes(ways)
    is_compound = shapely.get_type_id(shapes) > shapely.GeometryType.POLYGON
    parts, part_indices = shapely.get_parts(shapes[is_compound], return_index=True)
    way_indices = np.concatenate([np.flatnonzero(~is_compound), np.flatnonzero(is_compound)[part_indices]])
    shapes = np.concatenate([shapes[~is_compound], parts])
    is_polygon = (shapely.get_dimensions(shapes) == 2) & ~shapely.is_empty(shapes)
    is_square = is_polygon & ways["is_surface"].to_numpy()[way_indices]
    shapes[is_square] = add_outline_points(shapes[is_square])
    rings, ring_indices = shapely.get_rings(shapes[is_polygon], return_index=True)
    is_line = shapely.get_num_points(shapes) > 1
    points, line_of_point = shapely.get_coordinates(np.concatenate([shapes[is_line], rings]), return_index=True)
    attributes = ways.drop("geometry", "cut_ends", "is_off_ground", "is_surface")
    segments, square_indices = build_crossings(shapes[is_square], _find_junction_keys(points, line_of_point))
    is_interior_node = pl.Series((segments[:, 0] == segments[:, 1]).all(axis=1))
    line_attributes = attributes[np.concatenate([way_indices[is_line], way_indices[is_polygon][ring_indices]])]
    crossing_attributes = attributes[way_indices[is_square][square_indices]].with_columns(
        is_mapped=False, is_entry=pl.col("is_entry") & is_interior_node
    )
    return (
        np.concatenate([points, segments.reshape(-1, 2)]),
        np.append(line_of_point, line_attributes.height + np.arange(len(segments)).repeat(2)),
        pl.concat([line_attributes, crossing_attributes]),
    )


def _find_junction_keys(points: np.ndarray, line_of_point: np.ndarray) -> pl.Series:
    """Return the keys that occur more than once among `points`, not counting the last point of a closed line."""
    keys = encode_points(points).to_numpy()
    starts = np.flatnonzero(np.diff(line_of_point, prepend=-1))
    last_indices = np.flatnonzero(np.diff(line_of_point, append=-1))
    keys = np.sort(np.delete(keys, last_indices[keys[starts] == keys[last_indices]]))
    return pl.Series(keys[1:][keys[1:] == keys[:-1]])
