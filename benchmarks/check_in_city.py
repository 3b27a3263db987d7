"""Generator of a check-in city of any size with long-tailed POI popularity."""

from pathlib import Path

import numpy as np
import polars as pl

_CATEGORIES = ("cafe", "restaurant", "bar", "park", "museum", "shop", "gym", "station", "church", "theatre")
_POIS_PER_DISTRICT, _CHECK_INS_PER_USER = 200, 40
_DISTRICT_SIZE_DEGREES = 0.01


def write_check_in_city(city_directory: Path, poi_count: int, check_in_count: int, seed: int = 0) -> None:
    """Write `pois.csv` and `visits.csv` to `city_directory`.

    Users choose POIs by popularity, near their home district or city-wide. A third of check-ins are revisits.
    """
    rng = np.random.default_rng(seed)
    grid_size = max(1, round((poi_count / _POIS_PER_DISTRICT) ** 0.5))
    poi_districts = np.sort(np.arange(poi_count) % grid_size**2)
    lat, lon = (_DISTRICT_SIZE_DEGREES * (axis + rng.random(poi_count)) for axis in np.divmod(poi_districts, grid_size))
    category_indices = rng.integers(len(_CATEGORIES), size=poi_count)
    poi_columns = {"poi_id": np.arange(poi_count), "category": pl.Series(_CATEGORIES).gather(category_indices)}
    pl.select(
        **{name: pl.Series(values) for name, values in poi_columns.items()}, lat=48 + lat, lon=11 + lon
    ).write_csv(city_directory / "pois.csv")

    cumulative_popularity = np.append(0, np.cumsum(rng.permutation(np.arange(1, poi_count + 1) ** -0.8)))
    district_bounds = cumulative_popularity[np.searchsorted(poi_districts, np.arange(grid_size**2 + 1))]
    user_activity = rng.lognormal(0, 1.3, check_in_count // _CHECK_INS_PER_USER)
    user_indices = np.sort(rng.choice(len(user_activity), check_in_count, p=user_activity / user_activity.sum()))
    home_district = rng.integers(grid_size, size=(2, len(user_activity)))[:, user_indices]
    grid_row, grid_column = (home_district + rng.normal(0, 0.7, home_district.shape).round().astype(int)).clip(
        0, grid_size - 1
    )
    is_near = rng.random(check_in_count) < 0.75
    nearby_district = grid_row * grid_size + grid_column
    popularity_draw = rng.uniform(
        np.where(is_near, district_bounds[nearby_district], 0),
        np.where(is_near, district_bounds[nearby_district + 1], cumulative_popularity[-1]),
    )
    poi_indices = np.searchsorted(cumulative_popularity, popularity_draw, "right").clip(1, poi_count) - 1
    user_first_row = np.searchsorted(user_indices, user_indices)
    earlier_row = user_first_row + (rng.random(check_in_count) * (np.arange(check_in_count) - user_first_row)).astype(
        int
    )
    poi_indices = np.where(rng.random(check_in_count) < 1 / 3, poi_indices[earlier_row], poi_indices)

    is_new_trip = (rng.random(check_in_count) < 0.6) | (user_first_row == np.arange(check_in_count))
    trip_indices = np.cumsum(is_new_trip) - 1
    stop_indices = np.arange(check_in_count) - np.flatnonzero(is_new_trip)[trip_indices]
    arrival_hours = (
        24 * rng.integers(1000, size=trip_indices[-1] + 1)[trip_indices]
        + 8
        + (category_indices[poi_indices] % 4)
        + stop_indices
    )
    arrival_times = np.datetime64("2022-01-01T00", "ms") + (3_600_000 * arrival_hours).astype("timedelta64[ms]")
    visits = pl.DataFrame({"user_id": user_indices, "poi_id": poi_indices, "arrived_at": arrival_times})
    visits.write_csv(city_directory / "visits.csv", datetime_format="%Y-%m-%d %H:%M:%S")
