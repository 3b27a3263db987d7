"""Estimated stay durations by kind of POI."""

import numpy as np
import polars as pl

STAY_MINUTES_BY_KIND: dict[str | None, tuple[int, int]] = {
    "museum": (75, 120),
    "castle": (40, 110),
    "zoo": (100, 150),
    "amusement": (45, 90),
    "ruin": (15, 100),
    "church": (20, 50),
    "mosque": (20, 50),
    "synagogue": (20, 50),
    "temple": (25, 60),
    "tower": (20, 60),
    "theatre": (20, 35),
    "sport": (20, 35),
    "shopping": (30, 60),
    "food": (40, 60),
    "park": (35, 70),
    "beach": (60, 120),
    "viewpoint": (20, 40),
    "square": (20, 35),
    "monument": (15, 30),
    "bridge": (15, 20),
    # These kinds are viewed from outside or from the lobby.
    "campus": (15, 20),
    "building": (15, 15),
    "station": (15, 15),
    "hotel": (10, 10),
    "office": (10, 10),
    "home": (10, 10),
    "parking": (5, 5),
    None: (25, 50),
}
"""The stays at a rarely visited POI and at the city's most visited POI. The values are this project's own estimates."""
MAX_STAY_MINUTES = 240
_RECORDED_FRACTION = 0.25
"""The fraction of a stay that lies between its first and last photo. Photos miss the time spent indoors."""
_MAX_ADDED_MINUTES = 20
"""Caps the increase over the default, since visitors who return hours later inflate the median."""
_PRIOR_STAY_COUNT = 10
"""The number of recorded stays at which their median gets half of its full weight."""
_LONG_VISIT_MINUTES = 90


def estimate_stay_minutes(pois: pl.DataFrame, statistics: pl.DataFrame) -> np.ndarray:
    """Return the planned stay at each POI in minutes: its `stay_minutes` if set, otherwise an estimate.

    The estimate is the default for the POI's kind and popularity, adjusted by the median stay in `statistics`.
    """
    min_minutes, max_minutes = (
        np.array([STAY_MINUTES_BY_KIND[kind] for kind in pois["kind"]], dtype=np.float64).reshape(-1, 2).T
    )
    visitor_counts, stay_counts, median_minutes, lower_quartile = (
        statistics.select("visitors", "stays", "median_stay", "short_stay").to_numpy().T
    )
    default_minutes = min_minutes + (max_minutes - min_minutes) * visitor_counts / visitor_counts.max(initial=1)
    confidence = stay_counts / (stay_counts + _PRIOR_STAY_COUNT)
    adjusted_minutes = default_minutes * (
        ((median_minutes + 5) / (_RECORDED_FRACTION * default_minutes + 5)) ** (0.4 * confidence)
    ).clip(0.75, 1.5)
    # If 75% of visitors stay for hours, as at a theme park, use `lower_quartile`. This requires
    # `max_minutes >= _LONG_VISIT_MINUTES`: a long stay at a stadium indicates a sports event, not sightseeing.
    adjusted_minutes = np.maximum(
        np.minimum(adjusted_minutes, default_minutes + _MAX_ADDED_MINUTES),
        lower_quartile * (confidence >= 0.5) * (max_minutes >= _LONG_VISIT_MINUTES),
    )
    estimated_minutes = 5 * np.round(adjusted_minutes.clip(5, MAX_STAY_MINUTES) / 5)
    return pois["stay_minutes"].fill_null(pl.Series(estimated_minutes)).to_numpy().copy()
