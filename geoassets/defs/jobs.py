"""The refresh and benchmark jobs. Each run processes one city in one process, whatever the deployment's executor."""

from typing import Any

import dagster as dg

from geoassets.defs.namespace import Namespace


def define_refresh_job(namespace: Namespace, assets: list[dg.AssetsDefinition]) -> Any:
    """Return the job that materializes `assets` in one process."""
    description = "Brings one city up to date and publishes it. Fresh assets compute nothing."
    return dg.define_asset_job(
        namespace.qualify_name("refresh"), assets, description=description, executor_def=dg.in_process_executor
    )


def define_benchmark_job(namespace: Namespace, assets: dg.AssetsDefinition) -> Any:
    """Return the job that materializes the benchmark `assets` in one process."""
    description = "Compares all methods on one city. Too slow for each refresh."
    return dg.define_asset_job(
        namespace.qualify_name("benchmark"), [assets], description=description, executor_def=dg.in_process_executor
    )
