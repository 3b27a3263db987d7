"""The geographic area of a city, for extracting it from a worldwide dump."""

from dataclasses import dataclass
from math import cos, floor, radians
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from geoassets.common.errors import UserError
from geoassets.mining.checks import compute_outlier_distances_km

Box = tuple[float, float, float, float]
"""West, south, east and north, in degrees. West is greater than east if the box crosses the antimeridian."""
_MARGIN_DEGREES = 0.01


@dataclass(frozen=True)
class Area:
    """A union of bounding boxes, optionally restricted to a polygon."""

    boxes: list[Box]
    polygon: Any = None
    """A shapely geometry inside the boxes, if the area is smaller than their union."""

    @classmethod
    def parse_box(cls, text: str) -> "Area":
        """Parse `text` as `west,south,east,north` in degrees, or raise `UserError`."""
        try:
            west, south, east, north = map(float, text.split(","))
        except ValueError:
            raise UserError(f"Invalid box {text!r}: expected west,south,east,north in degrees.") from None
        is_in_range = -90 <= south < north <= 90 and abs(west) <= 180 and abs(east) <= 180
        is_reversed = west > east and not west > 0 > east
        if not is_in_range or is_reversed:
            raise UserError(f"Invalid box {text}: out of range, or not in the order west,south,east,north.")
        return cls([(west, south, east, north)])

    @classmethod
    def from_boundary(cls, path: Path) -> "Area":
        """Return the union of the polygons in the geospatial file at `path`."""
        from geoassets.inputs.formats.geo_files import read_geo_features

        geometry = read_geo_features(path, path.name).geometry.make_valid().union_all()
        if not geometry.area:
            raise UserError(f"{path.name} contains no polygon. Give a file with the city's boundary.")
        return cls([part.bounds for part in getattr(geometry, "geoms", [geometry])], geometry)

    @classmethod
    def from_pois(cls, pois: pl.DataFrame) -> "Area":
        """Return the extent of `pois` with a margin of about 1 km. Each outlier gets a separate box."""
        is_outlier = compute_outlier_distances_km(pois).is_not_null()
        boxes = []
        for poi_group in (pois.filter(~is_outlier), *pois.filter(is_outlier).iter_slices(1)):
            lat, lon = poi_group["lat"].to_numpy(), poi_group["lon"].to_numpy()
            lon = lon % 360 if np.ptp(lon) > 180 else lon
            lon_margin = _MARGIN_DEGREES / max(cos(radians(lat.mean())), 0.1)
            west, east = ((edge + 180) % 360 - 180 for edge in (lon.min() - lon_margin, lon.max() + lon_margin))
            boxes.append((west, lat.min() - _MARGIN_DEGREES, east, lat.max() + _MARGIN_DEGREES))
        return cls(boxes)

    def compute_degree_cells(self) -> set[int]:
        """Return the one-degree cells that the boxes intersect, each encoded as 1000 × latitude + longitude."""
        return {
            1000 * lat + lon
            for west, south, east, north in self.boxes
            for lat in range(floor(south), floor(north) + 1)
            for lon in range(-180, 181)
            if (floor(west) <= lon <= floor(east) if west <= east else not floor(east) < lon < floor(west))
        }

    def contains(self, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        """Return a boolean mask of the points that are inside the area or on its boundary."""
        is_inside = np.zeros(len(lat), dtype=bool)
        for west, south, east, north in self.boxes:
            is_in_lon_range = (lon >= west) & (lon <= east) if west <= east else (lon >= west) | (lon <= east)
            is_inside |= is_in_lon_range & (lat >= south) & (lat <= north)
        if self.polygon is not None:
            import shapely

            is_inside[is_inside] = shapely.intersects_xy(self.polygon, lon[is_inside], lat[is_inside])
        return is_inside
