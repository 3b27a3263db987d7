"""The benchmark's tables as assets. One computation yields them all, so they share an op."""

import time
from collections.abc import Iterator
from typing import Any

import dagster as dg

from geoassets.assets.graph import SCHEMAS
from geoassets.defs.assets import build_check_specs, build_table_spec
from geoassets.defs.city_run import CityRun, get_city_run
from geoassets.defs.lineage import BENCHMARK_TABLES
from geoassets.defs.namespace import Namespace
from geoassets.defs.reports import build_table_report
from geoassets.pipeline.timing import Timing
from geoassets.schemas.benchmark import BENCHMARK_SCHEMAS
from geoassets.storage.publish import publish_snapshot
from geoassets.storage.store import CityStore


def define_benchmark_assets(namespace: Namespace) -> dg.AssetsDefinition:
    """Return the definition of all benchmark tables."""

    @dg.multi_asset(
        name=namespace.qualify_name("score_all_methods"),
        specs=[build_table_spec(namespace, schema, "benchmark") for schema in BENCHMARK_SCHEMAS],
        check_specs=[spec for table in BENCHMARK_TABLES for spec in build_check_specs(namespace, table, {})],
        can_subset=True,
        required_resource_keys={namespace.city_run_key},
    )
    def score_all_methods(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """Run every method, ablation and sweep on the city's published tables."""
        city_run = get_city_run(context, namespace)
        with city_run.open_build(context) as build:
            if context.selected_asset_keys:
                yield from _run_benchmark(context, namespace, city_run, build.store)
            yield from city_run.evaluate_standalone_checks(context)

    return score_all_methods


def _run_benchmark(
    context: dg.AssetExecutionContext, namespace: Namespace, city_run: CityRun, store: CityStore
) -> Iterator[Any]:
    from geoassets.pipeline.benchmark import run_benchmark

    city_run.check_ancestors_fresh(BENCHMARK_TABLES[0])
    started_at = time.time()
    records = run_benchmark(store, report_progress=context.log.info)
    timing = Timing.measure_since(started_at)
    publish_snapshot(store.data_directory, SCHEMAS)
    for schema in BENCHMARK_SCHEMAS:
        if namespace.get_asset_key(schema.get_table_name()) in context.selected_asset_keys:
            yield city_run.build_result(
                context, build_table_report(store, schema, records[schema.get_table_name()]), timing
            )
