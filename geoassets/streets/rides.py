"""Classify legs as walks or vehicle rides, and estimate the ride times that the `travel_times` table lacks."""

import numpy as np

DETOUR_FACTOR = 1.3
"""The ratio of walking distance to straight-line distance: the median in four of five cities."""
DEFAULT_MAX_WALK_MINUTES = 30
MAX_WALK_KMH = 7
"""A travel speed above this implies a vehicle, so no leg is replaced by a ride."""
RIDE_WAIT_MINUTES, URBAN_RIDE_KMH = 20, 24
"""`RIDE_WAIT_MINUTES` includes the walks to and from the transit stops."""
_URBAN_DISTANCE_KM, _INTERCITY_KMH = 10, 60
_MIN_WALK_TIME_RATIO = 2 / 3
"""A time in the `travel_times` table below this fraction of the walking time implies a ride."""


def estimate_ride_minutes(road_km: np.ndarray) -> np.ndarray:
    """Return the estimated door-to-door minutes of rides over `road_km` kilometres of road."""
    urban_km = np.minimum(road_km, _URBAN_DISTANCE_KM)
    return RIDE_WAIT_MINUTES + 60 * (urban_km / URBAN_RIDE_KMH + (road_km - urban_km) / _INTERCITY_KMH)


def is_ride(
    walk_minutes: np.ndarray, ferry_minutes: np.ndarray, table_minutes: np.ndarray, max_walk_minutes: float
) -> np.ndarray:
    """Return whether each leg is a ride: too long to walk, by ferry, or much faster than walking.

    `table_minutes` comes from the `travel_times` table, and is NaN for legs that it lacks.
    """
    return (
        (np.fmax(walk_minutes, table_minutes) > max_walk_minutes)
        | (ferry_minutes > 0)
        | (table_minutes < _MIN_WALK_TIME_RATIO * walk_minutes)
    )
