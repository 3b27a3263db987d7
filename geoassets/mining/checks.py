"""Data quality checks for a city. Each returns a warning message, or None if it passes."""

import numpy as np
import polars as pl

from geoassets.common.geo import compute_distance_km, compute_median_position, compute_outlier_threshold_km
from geoassets.privacy.places import IS_WITHHELD

_MIN_SAMPLE_SIZE = 20


def compute_outlier_distances_km(pois: pl.DataFrame) -> pl.Series:
    """Return each outlier's distance in km from the median position of `pois`; null for the other places."""
    lat, lon = pois["lat"].to_numpy(), pois["lon"].to_numpy()
    median_position = compute_median_position(lat, lon)
    if median_position is None or pois["lat"].count() < 4:
        return pl.repeat(None, pois.height, dtype=pl.Float64, eager=True)
    distances_km = compute_distance_km(lat, lon, *median_position)
    return pl.Series(
        np.where(distances_km > compute_outlier_threshold_km(distances_km), distances_km, np.nan), nan_to_null=True
    )


def check_outlying_places(pois: pl.DataFrame) -> str | None:
    """Return a warning if any of `pois` is an outlier by its distance from their median position.

    The warning is shown in the Dagster UI, so withheld places are counted but not named.
    """
    outliers = pois.with_columns(km=compute_outlier_distances_km(pois)).drop_nulls("km")
    public_outliers = outliers.remove(IS_WITHHELD)
    descriptions = [
        f"{row['name']} (id {row['poi_id']}, {row['km']:,.0f} km)"
        for row in public_outliers.head(5).iter_rows(named=True)
    ]
    if withheld_count := outliers.height - public_outliers.height:
        descriptions.append(f"{withheld_count:,} of the withheld places")
    return f"Far from the other places: {'; '.join(descriptions)}. Check the position." if descriptions else None


def check_match_rate(photos: pl.LazyFrame, photo_pois: pl.DataFrame, listed_pois: pl.DataFrame) -> str | None:
    """Return a warning if fewer than 5% of `photos` are matched to a place."""
    photo_count = photos.select(pl.len()).collect().item()
    if photo_pois.height >= 0.05 * photo_count:
        return None
    hint = "Are latitude and longitude swapped in one file?" if listed_pois.height else "Are there too few users?"
    return f"Only {photo_pois.height:,} of {photo_count:,} photos match a place. {hint}"


def check_night_visits(visits: pl.DataFrame) -> str | None:
    """Return a warning if so many `visits` are at night that the time zone is probably wrong."""
    visit_hours = visits.filter("has_time", "has_valid_date")["visited_at"].dt.hour().to_numpy()
    night_fraction = (
        float(np.mean((visit_hours < 8) | (visit_hours >= 21))) if len(visit_hours) >= _MIN_SAMPLE_SIZE else 0
    )
    hint = "Check the timestamps and the timezone and epoch_zone settings."
    if night_fraction > 0.5:
        return f"{night_fraction:.0%} of the visits fall between 21:00 and 08:00. {hint}"
    early_morning_count, evening_count = (
        np.count_nonzero((visit_hours >= start_hour) & (visit_hours < start_hour + 5)) for start_hour in (1, 16)
    )
    if early_morning_count > max(1.5 * evening_count, _MIN_SAMPLE_SIZE):
        return f"More visits fall between 01:00 and 06:00 than between 16:00 and 21:00. {hint}"
    return None


def check_dominant_user(photos: pl.LazyFrame, check_ins: pl.DataFrame) -> str | None:
    """Return a warning if one user took more than half of the photos."""
    photo_count_tables = [
        photos.select("user_id", photo_count=pl.lit(1, pl.Int32)),
        check_ins.lazy().select("user_id", "photo_count"),
    ]
    photo_counts = pl.concat(photo_count_tables).group_by("user_id").sum().collect()["photo_count"].to_numpy()
    if photo_counts.sum() < _MIN_SAMPLE_SIZE or (top_user_fraction := photo_counts.max() / photo_counts.sum()) <= 0.5:
        return None
    return f"One user took {top_user_fraction:.0%} of the photos, so the results mostly describe that person."
