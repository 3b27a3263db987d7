"""Detect photos that share the exact coordinate that a geocoder returns for a town or district."""

import numpy as np
import polars as pl

from geoassets.common.geo import EARTH_RADIUS_KM, to_unit_vectors

_MIN_FLAGGED_USER_COUNT = 3
_NEIGHBOURHOOD_RADIUS_KM = 0.05
_MAX_FLAGGED_FRACTION = 0.05


def flag_duplicate_coordinates(lat: np.ndarray, lon: np.ndarray, user_codes: np.ndarray, min_users: int) -> np.ndarray:
    """Return a mask of the photos at a coordinate that has more users than all nearby coordinates combined.

    If over `_MAX_FLAGGED_FRACTION` of the coordinates qualify, the dataset gives each photo its venue's position, and
    no photo is flagged.
    """
    photos = pl.DataFrame({"lat": lat, "lon": lon, "user": user_codes})
    coordinates = photos.lazy().unique().group_by("lat", "lon").len("users").collect(engine="streaming")
    user_counts = coordinates["users"].to_numpy()
    candidate_rows = np.flatnonzero(user_counts >= max(_MIN_FLAGGED_USER_COUNT, min_users // 2))
    if len(candidate_rows):
        from scipy.spatial import KDTree

        vectors = to_unit_vectors(coordinates["lat"].to_numpy(), coordinates["lon"].to_numpy())
        tree = KDTree(vectors, balanced_tree=False)
        neighbourhoods = tree.query_ball_point(vectors[candidate_rows], _NEIGHBOURHOOD_RADIUS_KM / EARTH_RADIUS_KM)
        candidate_rows = candidate_rows[
            2 * user_counts[candidate_rows] > np.array([user_counts[neighbours].sum() for neighbours in neighbourhoods])
        ]
    if not 0 < len(candidate_rows) <= _MAX_FLAGGED_FRACTION * coordinates.height:
        return np.zeros(len(lat), dtype=bool)
    flagged = photos.join(coordinates[candidate_rows], on=["lat", "lon"], how="left", maintain_order="left")
    return flagged["users"].is_not_null().to_numpy()
