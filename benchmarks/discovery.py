"""POI discovery on 300,000 photos with the spatial density of Lyon."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import DBSCAN

from benchmarks.measurement import (
    create_temporary_directory,
    get_peak_megabytes,
    measure_seconds,
    print_table,
    run_in_new_process,
)
from benchmarks.stages import build_tables
from geoassets.common.geo import EARTH_RADIUS_KM
from geoassets.config.mining import DiscoverySettings
from geoassets.mining.discovery.clusters import cluster_photos

_SETTINGS_BY_METHOD = {"default": DiscoverySettings(), "P-DBSCAN": DiscoverySettings(**DiscoverySettings.paper)}


def _measure_clustering(file: Path, method: str) -> tuple[float, float]:
    """Return the seconds and peak megabytes of clustering the photos in `file`, after a warm-up."""
    photos = pl.read_parquet(file)

    def cluster_subset(subset: pl.DataFrame) -> object:
        if method in _SETTINGS_BY_METHOD:
            return cluster_photos(subset.lazy(), _SETTINGS_BY_METHOD[method])
        # Project to planar metres: scikit-learn's Euclidean metric is faster than its haversine metric.
        positions_metres = (
            np.radians(subset.select("lat", pl.col("lon") * pl.col("lat").mean().radians().cos()))
            * EARTH_RADIUS_KM
            * 1000
        )
        return DBSCAN(eps=100, min_samples=50, n_jobs=-1).fit(positions_metres)

    cluster_subset(photos.head(100))
    return measure_seconds(lambda: cluster_subset(photos)), get_peak_megabytes()


def _resample_photos(photos: pl.DataFrame, photo_count: int, jitter_degrees: float) -> pl.DataFrame:
    """Return `photo_count` resampled photos with Gaussian noise of `jitter_degrees`, and 10 users per original user."""
    rng = np.random.default_rng(0)
    return photos.sample(photo_count, with_replacement=True, seed=0).select(
        "tags",
        photo_id=pl.int_range(photo_count).cast(pl.String),
        user_id=pl.col("user_id") + pl.Series(rng.integers(10, size=photo_count)).cast(pl.String),
        lat=pl.col("lat") + rng.normal(0, jitter_degrees, photo_count),
        lon=pl.col("lon") + rng.normal(0, jitter_degrees, photo_count),
    )


def compare_with_dbscan(data_directory: Path) -> None:
    """Print the duration and peak memory of each clustering method on three photo distributions."""
    photos = build_tables(data_directory, "lyon", "photos").photos
    cases = {
        "300,000 as in Lyon": (
            _resample_photos(photos, 300_000, 0.0003),
            [*_SETTINGS_BY_METHOD, "scikit-learn DBSCAN"],
        ),
        "50,000 spread out": (_resample_photos(photos, 50_000, 0.01), _SETTINGS_BY_METHOD),
        "50,000 on one spot": (
            _resample_photos(photos.with_columns(lat=45.76051, lon=4.83051), 50_000, 0.00002),
            _SETTINGS_BY_METHOD,
        ),
    }
    rows = []
    with create_temporary_directory() as directory:
        for case, (sample, methods) in cases.items():
            sample.write_parquet(directory / "photos")
            rows += [
                (case, method, *run_in_new_process(_measure_clustering, directory / "photos", method))
                for method in methods
            ]
    print_table(["photos", "method", "seconds", "peak MB of the process"], rows)


BENCHMARK_FUNCTIONS = (compare_with_dbscan,)
