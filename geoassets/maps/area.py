"""Compute the bounding box of a city."""

from typing import NamedTuple

import numpy as np
import polars as pl

from geoassets.common.geo import (
    KM_PER_DEGREE,
    compute_distance_km,
    compute_median_position,
    compute_metres_per_degree,
    compute_outlier_threshold_km,
)
from geoassets.schemas.maps import MapAreas

_MARGIN_M = 3000
"""The margin around the positions, needed because a walking route may leave the bounding box of its endpoints."""
_GRID_DEGREES = 0.05
"""The box is aligned to this grid, so that it rarely changes as photos are added and reveals no user's position."""


class BoundingBox(NamedTuple):
    """A bounding box in degrees."""

    south: float
    west: float
    north: float
    east: float

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The edges in the order that shapely and GDAL use: west, south, east, north."""
        return self.west, self.south, self.east, self.north

    @property
    def area_km2(self) -> float:
        """The approximate area in km²."""
        longitude_scale = np.cos(np.radians((self.south + self.north) / 2))
        return float((self.north - self.south) * (self.east - self.west) * longitude_scale * KM_PER_DEGREE**2)

    def covers(self, other: "BoundingBox") -> bool:
        """Return whether `other` lies entirely within this box."""
        edge_pairs = zip((self.south, self.west, other.north, other.east), (*other[:2], *self[2:]), strict=True)
        return all(low <= high for low, high in edge_pairs)


def compute_map_area(listed_pois: pl.DataFrame, check_ins: pl.DataFrame, photos: pl.LazyFrame) -> pl.DataFrame:
    """Return the `map_areas` table: the box around `listed_pois` or, if it is empty, `check_ins` and `photos`.

    Outliers are excluded, and the box does not cross the antimeridian.
    """
    tables = [listed_pois.lazy()] if listed_pois.height else [check_ins.lazy(), photos]
    positions = pl.concat(table.select("lat", "lon") for table in tables).drop_nulls().collect()
    lat, lon = (column.to_numpy() for column in positions)
    median_position = compute_median_position(lat, lon)
    if median_position is None:
        return MapAreas.create_empty_frame()
    distances_km = compute_distance_km(lat, lon, *median_position)
    is_inlier = (distances_km <= compute_outlier_threshold_km(distances_km)) & (np.abs(lon - median_position[1]) < 180)
    inliers = np.stack([lat, lon])[:, is_inlier]
    margin_degrees = _MARGIN_M / compute_metres_per_degree(median_position[0])[::-1]
    south_west = np.floor((inliers.min(axis=1) - margin_degrees) / _GRID_DEGREES) * _GRID_DEGREES
    north_east = np.ceil((inliers.max(axis=1) + margin_degrees) / _GRID_DEGREES) * _GRID_DEGREES
    box = np.clip([south_west, north_east], [-90, -180], [90, 180]).round(2).ravel()
    return pl.DataFrame([box.tolist()], MapAreas.get_polars_schema(), orient="row")
