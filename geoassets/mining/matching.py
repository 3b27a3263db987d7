"""Match photos to listed places."""

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from geoassets.common.geo import EARTH_RADIUS_KM, to_unit_vectors

_PHOTO_BATCH_SIZE = 1_000_000


def match_photos(lat: np.ndarray, lon: np.ndarray, pois: pl.DataFrame, radius_m: float) -> np.ndarray:
    """Return each photo's row index in `pois`, or -1.

    A photo belongs to the smallest outline that contains it, else to the nearest place within `radius_m` metres.
    """
    # Of several places with the same coordinates, the first listed gets the photos.
    distinct_pois = (
        pois.with_row_index("row").drop_nulls("lat").unique(["lat", "lon"], keep="first", maintain_order=True)
    )
    tree = KDTree(to_unit_vectors(distinct_pois["lat"].to_numpy(), distinct_pois["lon"].to_numpy()))
    poi_index_by_point = np.append(distinct_pois["row"].to_numpy().astype(np.int32), np.int32(-1))
    max_chord_length = 2 * np.sin(min(radius_m / 1000 / EARTH_RADIUS_KM, np.pi) / 2)
    poi_indices = np.empty(len(lat), dtype=np.int32)
    for start in range(0, len(lat), _PHOTO_BATCH_SIZE):
        batch = slice(start, start + _PHOTO_BATCH_SIZE)
        _, nearest_point_indices = tree.query(
            to_unit_vectors(lat[batch], lon[batch]), distance_upper_bound=max_chord_length, workers=-1
        )
        poi_indices[batch] = poi_index_by_point[nearest_point_indices]
    if pois["outline"].count():
        _assign_by_outline(lat, lon, pois["outline"], poi_indices)
    return poi_indices


def _assign_by_outline(lat: np.ndarray, lon: np.ndarray, outlines: pl.Series, poi_indices: np.ndarray) -> None:
    import shapely

    shapes = shapely.from_wkt(outlines.to_numpy())
    lat_order = np.argsort(lat)
    sorted_lat = lat[lat_order]
    rows = outlines.is_not_null().arg_true().to_list()
    for row in sorted(rows, key=lambda row: (shapes[row].area, row), reverse=True):
        west, south, east, north = shapes[row].bounds
        photos_in_lat_range = lat_order[
            np.searchsorted(sorted_lat, south) : np.searchsorted(sorted_lat, north, side="right")
        ]
        photos_in_bounds = photos_in_lat_range[(lon[photos_in_lat_range] >= west) & (lon[photos_in_lat_range] <= east)]
        poi_indices[
            photos_in_bounds[shapely.intersects_xy(shapes[row], lon[photos_in_bounds], lat[photos_in_bounds])]
        ] = row
