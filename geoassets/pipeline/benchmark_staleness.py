"""Detecting whether a city's benchmark tables match its current data, settings and code."""

from collections.abc import Mapping

import polars as pl

from geoassets.common.output import StepOutput
from geoassets.common.versions import get_code_versions
from geoassets.config.features import SimilaritySettings, TopicModelSettings
from geoassets.config.mining import TrajectorySettings
from geoassets.config.recommend import CnnmfWeights, ColdStartSettings, FactorSettings
from geoassets.config.section import Settings
from geoassets.pipeline.staleness import describe_changed_inputs, hash_settings, hash_upstream_assets
from geoassets.storage.records import MaterializationRecord
from geoassets.storage.store import CityStore

SPLIT_TABLES = ("visits", "trajectory_stops")
"""The tables that determine the train/test splits and the queries. Scores are comparable while they are unchanged."""
UPSTREAM_ANNOTATIONS = dict.fromkeys(
    (*SPLIT_TABLES, "pois", "visit_contexts", "travel_times", "photo_months"), pl.DataFrame
) | dict.fromkeys(("picture_features", "streets"), StepOutput)
"""The annotation with which the benchmark reads each upstream asset, by name, as in `Step.upstream`."""
SETTINGS_SECTIONS = (
    FactorSettings,
    CnnmfWeights,
    ColdStartSettings,
    TopicModelSettings,
    SimilaritySettings,
    TrajectorySettings,
)


def compute_benchmark_versions() -> dict[str, str]:
    """Return the code hash and the library versions of all methods and protocols."""
    return get_code_versions(["geoassets.evaluation.benchmark", "geoassets.evaluation.plugins"])


def compute_benchmark_fingerprint(records: Mapping[str, MaterializationRecord], settings: Settings) -> dict[str, str]:
    """Return a hash of each input of the benchmark: code, `settings` and the upstream assets in `records`."""
    built_upstream = {name: annotation for name, annotation in UPSTREAM_ANNOTATIONS.items() if name in records}
    return (
        compute_benchmark_versions()
        | hash_settings(SETTINGS_SECTIONS, settings)
        | hash_upstream_assets(built_upstream, records)
    )


def describe_benchmark_staleness(store: CityStore, settings: Settings) -> str | None:
    """Return why the benchmark tables are stale, or None if they are up to date or do not exist."""
    benchmark_records, manifest = store.read_records("benchmark"), store.read_records("manifest")
    if not benchmark_records or not manifest:
        return None
    return describe_changed_inputs(
        next(iter(benchmark_records.values())), compute_benchmark_fingerprint(manifest, settings)
    )
