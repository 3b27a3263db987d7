"""Running the benchmark on a published city, and storing its tables. The caller holds the city's lock."""

from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from geoassets.common.errors import UserError, format_suggestions
from geoassets.common.output import StepOutput
from geoassets.config.load import load_settings
from geoassets.evaluation import protocols
from geoassets.evaluation.archive import append_to_archive
from geoassets.evaluation.benchmark import (
    Benchmark,
    build_itinerary_table,
    build_recommendation_table,
    load_benchmark_data,
)
from geoassets.evaluation.days import DAY_METHODS, DayProtocol, build_day_table
from geoassets.evaluation.plugins import find_methods, is_built_in_method
from geoassets.exchange.predictions import format_withheld_warning, score_predictions
from geoassets.itineraries.method import Planner
from geoassets.itineraries.registry import PLANNERS
from geoassets.itineraries.trips import Trips
from geoassets.pipeline.benchmark_staleness import (
    SPLIT_TABLES,
    compute_benchmark_fingerprint,
    describe_benchmark_staleness,
)
from geoassets.pipeline.repair import repair_store
from geoassets.privacy.pseudonyms import Pseudonyms
from geoassets.recommend.method import Recommender
from geoassets.recommend.registry import RECOMMENDERS
from geoassets.schemas.benchmark import BENCHMARK_SCHEMAS, BenchmarkSkips
from geoassets.storage.published import PublishedCity
from geoassets.storage.records import MaterializationRecord
from geoassets.storage.store import CityStore

BENCHMARK_PARTS = ("recommendations", "studies", "itineraries")
PROTOCOLS = (*protocols.PROTOCOLS, "day")


def run_benchmark(
    store: CityStore,
    method_names: Sequence[str] = (),
    parts: Sequence[str] = BENCHMARK_PARTS,
    protocol_names: Sequence[str] = PROTOCOLS,
    seed_count: int = protocols.SEED_COUNT,
    repeat_count: int = protocols.REPEAT_COUNT,
    report_progress: Callable[[str], object] = str,
) -> dict[str, MaterializationRecord]:
    """Run the selected `parts` and protocols, store the tables, and return their records by name.

    New scores replace the earlier rows of the same method and protocol. Other rows are kept if the city has not
    changed. Without `method_names`, all built-in methods run. `report_progress` receives status messages.
    """
    for kind, selected_names, valid_names in (
        ("part", parts, BENCHMARK_PARTS),
        ("protocol", protocol_names, PROTOCOLS),
    ):
        if unknown_names := set(selected_names) - set(valid_names):
            name = min(unknown_names)
            raise UserError(
                f"Unknown {kind} {name!r}.{format_suggestions(name, valid_names)} Choose from {', '.join(valid_names)}."
            )
    tables = _load_comparable_tables(store)
    city = PublishedCity(store)
    split_protocol_names = [name for name in protocol_names if name != "day"]
    benchmark = Benchmark(
        *load_benchmark_data(city),
        load_settings(store.input_directory),
        split_protocol_names,
        seed_count,
        repeat_count,
        report_progress,
    )
    methods = find_methods(method_names)

    def select_methods(base_class: type, built_in_methods: Sequence[type], scores_table: str) -> list:
        requested_methods = [method for method in methods if issubclass(method, base_class)]
        if not method_names:
            return list(built_in_methods)
        # A custom method needs the built-in methods as baselines.
        has_baselines = any(map(is_built_in_method, [*method_names, *tables[scores_table]["method"].unique()]))
        needs_baselines = requested_methods and not has_baselines
        return [*built_in_methods, *requested_methods] if needs_baselines else requested_methods

    if "recommendations" in parts and split_protocol_names:
        scores = benchmark.compute_user_scores(
            select_methods(Recommender, list(RECOMMENDERS.values()), "benchmark_user_scores")
        )
        _replace_rows(tables, "benchmark_user_scores", scores, ["protocol", "method"])
    if "studies" in parts and split_protocol_names and not method_names:
        _replace_rows(tables, "benchmark_ablations", benchmark.run_ablations(), ["protocol"])
        _replace_rows(tables, "benchmark_topics", benchmark.run_topic_sweep(), ["protocol"])
    if "itineraries" in parts and split_protocol_names:
        scores = benchmark.compute_query_scores(
            select_methods(Planner, list(PLANNERS.values()), "benchmark_query_scores")
        )
        _replace_rows(tables, "benchmark_query_scores", scores, ["method"])
    if "itineraries" in parts and "day" in protocol_names:
        planners = {
            method.name: method for method in methods if issubclass(method, Planner) and _supports_day_protocol(method)
        }
        # The few baselines of this protocol are fast, so they always run.
        day_method_names = dict.fromkeys([*DAY_METHODS, *planners]) if planners or not method_names else {}
        _replace_rows(
            tables,
            "benchmark_day_scores",
            benchmark.compute_day_scores(DayProtocol.from_city(city), day_method_names, planners),
            ["method"],
        )
    skips = pl.DataFrame(benchmark.skips, BenchmarkSkips.get_polars_schema(), orient="row")
    _replace_rows(tables, "benchmark_skips", skips, ["kind", "name"])
    return _store_tables(store, tables, benchmark.trips)


def _supports_day_protocol(method: type[Planner]) -> bool:
    return method.supports_requests and not method.has_custom_predict()


def add_predictions(store: CityStore, path: Path, method: str) -> str | None:
    """Validate and score the external predictions at `path`, store them as `method`, and return any caveat."""
    if is_built_in_method(method):
        raise UserError(f"{method!r} is a built-in method. Choose another name with --method.")
    tables = _load_comparable_tables(store)
    dataset, trips = load_benchmark_data(PublishedCity(store))
    scores = score_predictions(path, method, dataset, trips, Pseudonyms(store.data_directory.get_secret(), store.city))
    if "protocol" in scores.columns:
        _replace_rows(tables, "benchmark_user_scores", scores, ["protocol", "method"])
    else:
        _replace_rows(tables, "benchmark_query_scores", scores, ["method"])
    _store_tables(store, tables, trips)
    return format_withheld_warning(scores, dataset, trips)


def _load_comparable_tables(store: CityStore) -> dict[str, pl.DataFrame]:
    """Return the stored benchmark tables, with only the rows that are comparable with new scores.

    Outdated scores of built-in methods are dropped, since they can be recomputed. Scores of custom methods are kept
    while the splits are unchanged. When the splits change, their summaries move to `benchmark_archive`.
    """
    store.data_directory.create_store()
    repair_store(store)
    records, manifest = store.read_records("benchmark"), store.read_records("manifest")
    tables = {schema.get_table_name(): schema.create_empty_frame() for schema in BENCHMARK_SCHEMAS}
    stored_tables = tables | {name: store.read_asset(record) for name, record in records.items()}
    if not describe_benchmark_staleness(store, load_settings(store.input_directory)):
        return stored_tables
    is_custom = ~pl.col("method").is_in([*RECOMMENDERS, *PLANNERS, *DAY_METHODS])
    fingerprint = next(iter(records.values())).fingerprint
    if all(fingerprint.get(name) == manifest[name].parts["table"] for name in SPLIT_TABLES):
        custom_scores = {name: stored_tables[name].filter(is_custom) for name in tables if name.endswith("_scores")}
        return tables | custom_scores | {"benchmark_archive": stored_tables["benchmark_archive"]}
    summaries = (
        stored_tables[f"benchmark_{name}"].filter(is_custom) for name in ("recommendations", "itineraries", "days")
    )
    return tables | {"benchmark_archive": append_to_archive(stored_tables["benchmark_archive"], *summaries)}


def _replace_rows(tables: dict[str, pl.DataFrame], name: str, rows: pl.DataFrame, key_columns: list[str]) -> None:
    retained_rows = tables[name].join(
        rows.select(key_columns).unique(), on=key_columns, how="anti", maintain_order="left"
    )
    tables[name] = pl.concat([retained_rows, rows], how="vertical_relaxed")


def _store_tables(store: CityStore, tables: dict[str, pl.DataFrame], trips: Trips) -> dict[str, MaterializationRecord]:
    tables["benchmark_recommendations"] = build_recommendation_table(tables["benchmark_user_scores"])
    tables["benchmark_itineraries"] = build_itinerary_table(tables["benchmark_query_scores"], trips)
    tables["benchmark_days"] = build_day_table(tables["benchmark_day_scores"])
    fingerprint = compute_benchmark_fingerprint(store.read_records("manifest"), load_settings(store.input_directory))
    records = {
        schema.get_table_name(): store.save_output(schema, StepOutput(tables[schema.get_table_name()]), fingerprint)
        for schema in BENCHMARK_SCHEMAS
    }
    store.commit_records("benchmark", records)
    return records
