"""The Dagster assets: external assets for files and settings, and one op per table and for the publication."""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import dagster as dg

from geoassets.assets.graph import SCHEMAS, STEPS
from geoassets.common.errors import UserError
from geoassets.defs.city_run import format_stale_message, get_city_run
from geoassets.defs.lineage import (
    ASSET_DEPENDENCIES,
    PUBLICATION_ASSET,
    SOURCE_DESCRIPTIONS,
    UP_TO_DATE_CHECK,
    compute_code_versions,
)
from geoassets.defs.metadata import build_column_metadata
from geoassets.defs.namespace import Namespace
from geoassets.defs.reports import MaterializationReport, build_publication_report, build_step_report
from geoassets.pipeline.build import CityBuild
from geoassets.pipeline.step import Step
from geoassets.pipeline.timing import Timing
from geoassets.schemas.table import Table
from geoassets.storage.publish import publish_snapshot

type _ComputeFunction = Callable[[dg.AssetExecutionContext, CityBuild], tuple[MaterializationReport, Timing | None]]


def build_source_specs(namespace: Namespace) -> list[dg.AssetSpec]:
    """Return an external asset for each kind of input file and each section of the settings."""
    return [
        dg.AssetSpec(
            namespace.get_asset_key(name),
            description=description,
            group_name=namespace.qualify_name(name.partition("/")[0]),
            partitions_def=namespace.city_partitions,
        )
        for name, description in SOURCE_DESCRIPTIONS.items()
    ]


def build_table_spec(namespace: Namespace, schema: type[Table], group: str) -> dg.AssetSpec:
    """Return the spec of the table `schema`, with its columns as metadata."""
    spec = _build_spec(namespace, schema.get_table_name(), schema.get_table_description(), group)
    return spec.merge_attributes(metadata=build_column_metadata(schema))


def build_check_specs(namespace: Namespace, asset: str, checks: Mapping[str, str]) -> list[dg.AssetCheckSpec]:
    """Return the specs of the check `up_to_date` and of `checks`, which maps check names to descriptions."""
    checks = {**checks, UP_TO_DATE_CHECK: "No input has changed since the asset was computed."}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)  # Checks by partition are a preview in Dagster 1.13.
        return [
            dg.AssetCheckSpec(
                name,
                asset=namespace.get_asset_key(asset),
                description=description,
                partitions_def=namespace.city_partitions,
            )
            for name, description in checks.items()
        ]


def define_city_assets(namespace: Namespace) -> list[dg.AssetsDefinition]:
    """Return one definition for each step of the pipeline, and one for the publication."""
    table_assets = [
        _define_asset(
            namespace,
            build_table_spec(namespace, step.schema, step.group),
            step.checks,
            partial(_build_step_if_stale, step),
        )
        for step in STEPS
    ]
    description = "The city's manifest, and a new snapshot of `geoassets.duckdb` that contains it."
    spec = _build_spec(namespace, PUBLICATION_ASSET, description, PUBLICATION_ASSET).replace_attributes(
        kinds={"duckdb"}
    )
    return [*table_assets, _define_asset(namespace, spec, {}, partial(_publish_city, namespace))]


def _define_asset(
    namespace: Namespace, spec: dg.AssetSpec, checks: Mapping[str, str], compute: _ComputeFunction
) -> dg.AssetsDefinition:
    asset = namespace.asset_names_by_key[spec.key]

    # Unlike `dg.asset`, this lets the UI execute a check without its asset.
    @dg.multi_asset(
        name=namespace.qualify_name(asset),
        specs=[spec],
        check_specs=build_check_specs(namespace, asset, checks),
        can_subset=True,
        required_resource_keys={namespace.city_run_key},
    )
    def materialize_asset(context: dg.AssetExecutionContext) -> Iterator[Any]:
        city_run = get_city_run(context, namespace)
        with city_run.open_build(context) as build:
            if context.selected_asset_keys:
                city_run.check_ancestors_fresh(asset)
                yield city_run.build_result(context, *compute(context, build))
            else:
                yield from city_run.evaluate_standalone_checks(context)

    return materialize_asset


def _build_spec(namespace: Namespace, asset: str, description: str, group: str) -> dg.AssetSpec:
    return dg.AssetSpec(
        namespace.get_asset_key(asset),
        deps=[namespace.get_asset_key(name) for name in ASSET_DEPENDENCIES[asset]],
        description=description,
        code_version=compute_code_versions()[asset],
        group_name=namespace.qualify_name(group),
        partitions_def=namespace.city_partitions,
    ).with_io_manager_key(namespace.io_manager_key)


def _build_step_if_stale(
    step: Step, context: dg.AssetExecutionContext, build: CityBuild
) -> tuple[MaterializationReport, Timing | None]:
    if staleness := build.state.get_staleness(step):
        context.log.info(f"Computing {step.name}: {staleness}.")
        record = build.compute_step_if_stale(step)
        context.log.info(f"Computed {record.rows:,} rows.")
    else:
        context.log.info(f"Reused {build.state.records[step.name].rows:,} rows, since no input changed.")
    timing = build.timings.get(step.name)
    return build_step_report(build.state, step, timing is not None), timing


def _publish_city(
    namespace: Namespace, context: dg.AssetExecutionContext, build: CityBuild
) -> tuple[MaterializationReport, Timing]:
    started_at = time.time()
    if stale_assets := build.commit_unless_stale():
        hint = format_stale_message(stale_assets, namespace)
        raise UserError(f"{hint} Nothing was published, because the city's files changed during the run.")
    publication = publish_snapshot(build.store.data_directory, SCHEMAS)
    for notice in publication.notices:
        context.log.warning(notice)
    if publication.sql_errors:
        raise UserError(f"{' '.join(publication.sql_errors)} Everything else was published.")
    context.log.info("Published a new snapshot." if publication.is_new else "The snapshot is up to date.")
    return build_publication_report(build.state), Timing.measure_since(started_at)
