"""All Dagster definitions of one data directory."""

import os
from collections.abc import Sequence

import dagster as dg

from geoassets.defs.assets import build_source_specs, define_city_assets
from geoassets.defs.automation import define_daily_schedule, define_observation_sensor, define_refresh_sensor
from geoassets.defs.benchmark import define_benchmark_assets
from geoassets.defs.city_run import define_city_run_resource
from geoassets.defs.io_manager import TableLoader
from geoassets.defs.jobs import define_benchmark_job, define_refresh_job
from geoassets.defs.namespace import Namespace


def build(data: str | os.PathLike[str] | None = None, key_prefix: str | Sequence[str] | None = None) -> dg.Definitions:
    """Return definitions that can be merged with any others.

    `data` is the data directory; the default is `GEOASSETS_DATA` or `./data`, resolved in each run. `key_prefix` is
    prepended to every asset key, and to the names of the groups, jobs, sensors, schedule and partitions.
    """
    namespace = Namespace.from_arguments(data, key_prefix)
    city_assets = define_city_assets(namespace)
    benchmark_assets = define_benchmark_assets(namespace)
    refresh_job = define_refresh_job(namespace, city_assets)
    return dg.Definitions(
        assets=[*build_source_specs(namespace), *city_assets, benchmark_assets],
        jobs=[refresh_job, define_benchmark_job(namespace, benchmark_assets)],
        sensors=[define_refresh_sensor(namespace, refresh_job), define_observation_sensor(namespace)],
        schedules=[define_daily_schedule(namespace, refresh_job)],
        resources={
            namespace.io_manager_key: TableLoader(namespace),
            namespace.city_run_key: define_city_run_resource(namespace),
        },
    )
