from dataclasses import dataclass, field

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.event_api import PartitionKeyFilter
from dagster._core.execution.api import execute_run
from dagster._core.loader import LoadingContextForTest
from dagster._core.storage.partition_status_cache import AssetPartitionStatus

from geoassets_tests.helpers import ALL_ASSET_NAMES

QUIET_RUN_CONFIG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
REFRESHED_ASSETS = [*ALL_ASSET_NAMES, "publication"]


@dataclass
class Deployment:
    """Definitions on an instance, with the daemon's operations and the UI's queries."""

    defs: dg.Definitions
    instance: dg.DagsterInstance
    prefix: tuple = ()
    cursors: dict = field(default_factory=dict)

    def qualify_name(self, base_name):
        return "_".join([*self.prefix, base_name])

    def get_asset_key(self, asset):
        return dg.AssetKey([*self.prefix, *asset.split("/")])

    def evaluate_sensor(self, sensor="changed_cities"):
        context = dg.build_sensor_context(
            cursor=self.cursors.get(sensor), definitions=self.defs, instance_ref=self.instance.get_ref()
        )
        result = self.defs.resolve_sensor_def(self.qualify_name(sensor)).evaluate_tick(context)
        self.cursors[sensor] = result.cursor
        return result

    def evaluate_schedule(self):
        context = dg.build_schedule_context(self.instance, repository_def=self.defs.get_repository_def())
        return self.defs.resolve_schedule_def(self.qualify_name("daily_refresh")).evaluate_tick(context).run_requests

    def execute_request(self, request, job="refresh"):
        return self.defs.resolve_job_def(self.qualify_name(job)).execute_in_process(
            QUIET_RUN_CONFIG,
            self.instance,
            request.partition_key,
            raise_on_error=False,
            asset_selection=request.asset_selection,
            tags=request.tags,
        )

    def materialize(self, city, *assets):
        return self.execute_request(
            dg.RunRequest(partition_key=city, asset_selection=[*map(self.get_asset_key, assets)] or None)
        )

    def execute_sensor_runs(self):
        """Evaluate `changed_cities` once, execute the requested runs and return their results."""
        return [self.execute_request(request) for request in self.evaluate_sensor().run_requests]

    def create_run(self, city, **options):
        """Return a run of `refresh` that is planned and has not started, as a queued one is."""
        job = self.defs.resolve_job_def(self.qualify_name("refresh"))
        tags = {"dagster/partition": city}
        return self.instance.create_run_for_job(job, run_config=QUIET_RUN_CONFIG, tags=tags, **options)

    def execute_run(self, run):
        return execute_run(InMemoryJob(self.defs.resolve_job_def(run.job_name)), run, self.instance)

    def get_check_statuses(self, city, assets=REFRESHED_ASSETS):
        """Return the status of `up_to_date` by asset, as the UI resolves it. "Not evaluated" is None."""
        partitions = self.defs.resolve_assets_def(self.get_asset_key("visits")).partitions_def
        keys = [(dg.AssetCheckKey(self.get_asset_key(name), "up_to_date"), partitions) for name in assets]
        with dg.partition_loading_context(dynamic_partitions_store=self.instance):
            return {
                key.asset_key.path[-1]: next(
                    (status.name for status, subset in state.subsets.items() if city in subset.subset_value), None
                )
                for key, state in self.instance.event_log_storage.get_asset_check_state(keys).items()
            }

    def get_run_messages(self, result):
        """Return the log messages and step errors of a run as one string."""
        entries = self.instance.all_logs(result.run_id)
        errors = [event.step_failure_data.error.message for event in result.get_step_failure_events()]
        return " ".join([*(entry.user_message for entry in entries if not entry.is_dagster_event), *errors])

    def get_latest_materialization(self, asset, city):
        records = self.instance.fetch_materializations(
            dg.AssetRecordsFilter(self.get_asset_key(asset), [city]), 1
        ).records
        return records[0].asset_materialization

    def find_unmaterialized_assets(self, city):
        partitions = self.defs.resolve_assets_def(self.get_asset_key("visits")).partitions_def
        statuses = {
            name: self.instance.get_status_by_partition(self.get_asset_key(name), [city], partitions)
            for name in REFRESHED_ASSETS
        }
        return {name for name, status in statuses.items() if status[city] != AssetPartitionStatus.MATERIALIZED}

    def find_unsynced_assets(self, city, assets=REFRESHED_ASSETS):
        graph, context = self.defs.resolve_asset_graph(), LoadingContextForTest(self.instance)
        resolver = CachingStaleStatusResolver(self.instance, graph, context)
        return {name for name in assets if resolver.get_status(self.get_asset_key(name), city) == StaleStatus.STALE}

    def find_failed_checks(self, check, city, assets=REFRESHED_ASSETS):
        keys = [dg.AssetCheckKey(self.get_asset_key(name), check) for name in assets]
        latest = self.instance.event_log_storage.get_latest_asset_check_execution_by_key(
            keys, PartitionKeyFilter(key=city)
        )
        results = {key.asset_key.path[-1]: record.evaluation for key, record in latest.items()}
        return {name: result.description for name, result in results.items() if not getattr(result, "passed", True)}
