"""Cutting of geometries at the antimeridian, as section 3.1.9 of RFC 7946 (GeoJSON) describes."""

from itertools import groupby, pairwise

import numpy as np
import shapely
import shapely.affinity
from numpy.typing import ArrayLike


def cut_at_antimeridian(geometries: ArrayLike) -> np.ndarray:
    """Return the array `geometries` with each line or polygon that crosses longitude 180 split into several parts.

    A geometry crosses it if a longitude is beyond ±180, or if consecutive longitudes differ by over 180 degrees.
    All other geometries and None are returned unchanged.
    """
    cut_geometries = np.array(geometries, dtype=object)
    west, _, east, _ = shapely.bounds(cut_geometries).T
    for index in np.flatnonzero((east - west > 180) | (west < -180) | (east > 180)):
        cut_geometries[index] = _cut_geometry(cut_geometries[index])
    return cut_geometries


def _cut_geometry(geometry: shapely.Geometry) -> shapely.Geometry:
    if isinstance(geometry, shapely.GeometryCollection):
        return shapely.GeometryCollection(list(cut_at_antimeridian(shapely.get_parts(geometry))))
    dimension_count = shapely.get_dimensions(geometry)
    if dimension_count == 0:
        return geometry
    cut_part, combine_parts = (
        (_cut_line, shapely.MultiLineString) if dimension_count == 1 else (_cut_polygon, shapely.MultiPolygon)
    )
    parts = [piece for part in shapely.get_parts(geometry) for piece in cut_part(part)]
    return parts[0] if len(parts) == 1 else combine_parts(parts)


def _count_wraps(lon: np.ndarray) -> np.ndarray:
    """Return the multiple of 360 to add to each of `lon`, so that consecutive values differ by at most 180."""
    return -np.round(np.diff(lon, prepend=lon[0]) / 360).cumsum()


def _cut_line(line: shapely.LineString) -> list[shapely.LineString]:
    """Return the parts of `line` in their order and direction."""
    lon, lat = shapely.get_coordinates(line).T
    # A vertex is (longitude, latitude, wrap count), so that the longitudes of the result have no rounding error.
    vertices = list(zip(lon, lat, _count_wraps(lon), strict=True))
    segments = []
    for start, end in pairwise(vertices):
        start_x, end_x = start[0] + 360 * start[2], end[0] + 360 * end[2]
        west_wrap_count = np.floor((min(start_x, end_x) + 180) / 360)
        meridian_x = 180 + 360 * west_wrap_count
        if max(start_x, end_x) > meridian_x:
            crossing_lat = start[1] + (end[1] - start[1]) * (meridian_x - start_x) / (end_x - start_x)
            crossing = 180.0, crossing_lat, west_wrap_count
            start_wrap_count = west_wrap_count + (start_x > end_x)
            end_wrap_count = west_wrap_count + (start_x < end_x)
            segments += [(start_wrap_count, start, crossing), (end_wrap_count, crossing, end)]
        elif start_x == end_x and segments:  # A segment on the antimeridian stays on the side of its predecessor.
            segments.append((segments[-1][0], start, end))
        else:
            segments.append((west_wrap_count, start, end))
    parts = []
    for part_wrap_count, segment_group in groupby(segments, key=lambda segment: segment[0]):
        _, starts, ends = zip(*segment_group, strict=True)
        points = [(x + 360 * (wrap_count - part_wrap_count), y) for x, y, wrap_count in (starts[0], *ends)]
        parts.append(shapely.LineString(points))
    return [part for part in parts if part.length] or parts[:1]


def _cut_polygon(polygon: shapely.Polygon) -> list[shapely.Polygon]:
    """Return the parts of `polygon`. One that spans all longitudes, as around a pole, is returned unchanged."""
    shell, *holes = rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(polygon)]
    if _count_wraps(shell[:, 0])[-1] or np.ptp(shell[:, 0]) == 360 == np.abs(np.diff(shell[:, 0])).max():
        return [polygon]
    for ring in rings:
        ring[:, 0] += 360 * _count_wraps(ring[:, 0])
    west, east = shell[:, 0].min(), shell[:, 0].max()
    if np.array_equal(shell, polygon.exterior.coords) and west >= -180 and east <= 180:
        return [polygon]
    for hole in holes:
        hole[:, 0] += 360 * np.round(((west + east) / 2 - hole[0, 0]) / 360)
    unwrapped_polygon = shapely.make_valid(shapely.Polygon(shell, holes))
    parts = []
    for wrap_count in range(round(west / 360), round(east / 360) + 1):
        shifted_polygon = shapely.affinity.translate(unwrapped_polygon, -360 * wrap_count)
        parts += list(shapely.get_parts(shifted_polygon & shapely.box(-180, -90, 180, 90)))
    return [part for part in parts if part.area]
