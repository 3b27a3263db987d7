"""Benchmark scores after a user is deleted, and after that user returns."""

import polars as pl

from geoassets.assets.graph import STEPS
from geoassets.common.output import StepOutput
from geoassets.config.load import load_settings
from geoassets.pipeline.benchmark_staleness import compute_benchmark_fingerprint, describe_benchmark_staleness
from geoassets.pipeline.refresh import refresh_city
from geoassets.pipeline.step import select_with_ancestors
from geoassets.schemas.benchmark import BENCHMARK_SCHEMAS, BenchmarkDayScores
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.store import CityStore
from geoassets_tests.helpers import add_small_city


def test_purge_deletes_day_scores_and_benchmark_stays_stale_when_user_returns(tmp_path):
    visits = pl.read_csv(visits_path := add_small_city(tmp_path, "town") / "visits.csv", infer_schema=False)
    deleted_id, retained_id = visits["user_id"].unique(maintain_order=True)[:2]
    store = CityStore(DataDirectory.from_path(tmp_path), "town")
    settings = load_settings(store.input_directory)
    steps = select_with_ancestors(STEPS, ["trajectory_stops"])

    def refresh_visits(rows):
        rows.write_csv(visits_path)
        assert refresh_city(store.data_directory, "town", steps).error is None

    refresh_visits(visits)
    tables = {schema: schema.create_empty_frame() for schema in BENCHMARK_SCHEMAS}
    score_rows = [("mine", user_id, ["1"], 0.5, 1) for user_id in (deleted_id, retained_id)]
    tables[BenchmarkDayScores] = pl.DataFrame(score_rows, BenchmarkDayScores.get_polars_schema(), orient="row")
    fingerprint = compute_benchmark_fingerprint(store.read_records("manifest"), settings)
    records = {
        schema.get_table_name(): store.save_output(schema, StepOutput(rows), fingerprint)
        for schema, rows in tables.items()
    }
    store.commit_records("benchmark", records)
    assert describe_benchmark_staleness(store, settings) is None
    refresh_visits(visits.remove(user_id=deleted_id))
    refresh_visits(visits)
    day_scores = store.read_asset(store.read_records("benchmark")["benchmark_day_scores"])
    assert day_scores["user_id"].to_list() == [retained_id]
    assert describe_benchmark_staleness(store, settings)
