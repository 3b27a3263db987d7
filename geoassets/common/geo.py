"""Geographic distances and projections. Latitudes and longitudes are in degrees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

EARTH_RADIUS_KM = 6371.0088
KM_PER_DEGREE = EARTH_RADIUS_KM * np.pi / 180


def compute_distance_km(lat: ArrayLike, lon: ArrayLike, other_lat: ArrayLike, other_lon: ArrayLike) -> np.ndarray:
    """Return the great-circle distance by the haversine formula. Arguments broadcast, and NaN propagates."""
    lat_rad, lon_rad, other_lat_rad, other_lon_rad = (
        np.radians(np.asarray(degrees)) for degrees in (lat, lon, other_lat, other_lon)
    )
    delta_lon_rad = other_lon_rad - lon_rad
    haversine = (
        np.sin((other_lat_rad - lat_rad) / 2) ** 2
        + np.cos(lat_rad) * np.cos(other_lat_rad) * np.sin(delta_lon_rad / 2) ** 2
    )
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.minimum(haversine, 1)))


def compute_pairwise_km(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Return the (n, n) matrix of great-circle distances between n positions."""
    return compute_distance_km(lat[:, None], lon[:, None], lat, lon)


def to_unit_vectors(lat: ArrayLike, lon: ArrayLike) -> np.ndarray:
    """Return positions as (..., 3) unit vectors, which have no discontinuity at the antimeridian or the poles."""
    lat_rad, lon_rad = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(lat_rad) * np.cos(lon_rad), np.cos(lat_rad) * np.sin(lon_rad), np.sin(lat_rad)], axis=-1)


def to_cartesian_km(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Return positions as (n, 3) Cartesian coordinates in km.

    The Euclidean distance between them approximates the great-circle distance, and is much faster to compute.
    """
    return EARTH_RADIUS_KM * to_unit_vectors(lat, lon)


def compute_chord_distances_km(points: np.ndarray, other_points: np.ndarray) -> np.ndarray:
    """Return the (n, m) Euclidean distances from `points` (n, 3) to `other_points` (m, 3). NaN propagates."""
    from scipy.spatial.distance import cdist

    return cdist(points, other_points)


def find_nearest_neighbours(points: np.ndarray, candidates: np.ndarray, neighbour_count: int) -> np.ndarray:
    """Return the indices of the `neighbour_count` nearest `candidates` to each of `points`, nearest first.

    Both are Cartesian coordinates. Candidates with NaN coordinates are skipped, so there may be fewer than
    `neighbour_count` columns. The row of a point with NaN coordinates is -1.
    """
    from scipy.spatial import KDTree

    valid_point_indices, valid_candidate_indices = (
        np.flatnonzero(np.isfinite(coordinates[:, 0])) for coordinates in (points, candidates)
    )
    neighbours = np.full((len(points), min(neighbour_count, len(valid_candidate_indices))), -1, dtype=np.int32)
    if neighbours.size:
        tree = KDTree(candidates[valid_candidate_indices])
        ranks = np.arange(1, neighbours.shape[1] + 1)
        for batch_indices in np.array_split(valid_point_indices, 1 + len(valid_point_indices) // 20_000):
            neighbours[batch_indices] = valid_candidate_indices[tree.query(points[batch_indices], ranks, workers=-1)[1]]
    return neighbours


def compute_median_position(lat: np.ndarray, lon: np.ndarray) -> tuple[float, float] | None:
    """Return the median `(lat, lon)` of the finite positions, or None if there are none. It is robust to outliers."""
    is_finite = np.isfinite(lat) & np.isfinite(lon)
    if not is_finite.any():
        return None
    lat, lon = lat[is_finite], lon[is_finite]
    if np.median(np.abs(lon)) > 90:  # The city may straddle the antimeridian.
        lon = lon % 360
    return float(np.median(lat)), float((np.median(lon) + 180) % 360 - 180)


def unwrap_longitudes(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Return `lon` shifted to within 180 degrees of the median position, so that 180 does not split a city."""
    median_lon = LocalProjection.from_positions(lat, lon).lon
    return lon - 360 * np.round((lon - median_lon) / 360)


def compute_outlier_threshold_km(distances_km: np.ndarray) -> float:
    """Return the distance beyond which a position is an outlier, given all `distances_km` from the city centre."""
    return max(50, 10 * float(np.nanquantile(distances_km, 0.75, method="lower")))


def compute_metres_per_degree(lat: float) -> np.ndarray:
    """Return metres per degree at latitude `lat`, as `[longitude, latitude]`."""
    return 1000 * KM_PER_DEGREE * np.array([max(np.cos(np.radians(lat)), 0.01), 1])


@dataclass(frozen=True)
class LocalProjection:
    """An equirectangular projection centred on `lat`, `lon`, accurate enough for distances within a city."""

    lat: float
    lon: float

    @classmethod
    def from_positions(cls, lat: np.ndarray, lon: np.ndarray) -> "LocalProjection":
        """Return the projection centred on the median of the positions, or on (0, 0) if none is finite."""
        return cls(*compute_median_position(lat, lon) or (0, 0))

    def project_positions(self, lat: ArrayLike, lon: ArrayLike) -> np.ndarray:
        """Return the offsets from the centre in metres, as complex numbers `east + 1j * north`."""
        metres_per_lon, metres_per_lat = compute_metres_per_degree(self.lat)
        return (np.add(lon, 180 - self.lon) % 360 - 180) * metres_per_lon + 1j * np.subtract(
            lat, self.lat
        ) * metres_per_lat
