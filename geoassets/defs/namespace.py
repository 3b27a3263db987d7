"""The Dagster names of one data directory's definitions, and the ownership of runs."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import dagster as dg

from geoassets.defs.lineage import ASSET_DEPENDENCIES, SOURCE_DESCRIPTIONS
from geoassets.storage.data_directory import DataDirectory

CITY_TAG = "dagster/partition"


@dataclass(frozen=True)
class Namespace:
    """A data directory (`root`; None for the default) and the `prefix` of its asset keys and names."""

    root: Path | None = None
    prefix: tuple[str, ...] = ()

    @classmethod
    def from_arguments(
        cls, data_directory: str | os.PathLike[str] | None, prefix: str | Sequence[str] | None
    ) -> "Namespace":
        """Return the namespace for the arguments of `code_location.build`. A string `prefix` is split at slashes."""
        root = None if data_directory is None else Path(data_directory).expanduser().resolve()
        return cls(root, tuple(prefix.split("/") if prefix and isinstance(prefix, str) else prefix or ()))

    def get_data_directory(self) -> DataDirectory:
        return DataDirectory.from_path(self.root)

    def get_asset_key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, *asset.split("/")])

    def qualify_name(self, base_name: str) -> str:
        """Return `base_name` with the prefix, as a valid name for a job, sensor, group or other definition."""
        return re.sub(r"\W", "_", "_".join([*self.prefix, base_name]), flags=re.ASCII)

    @cached_property
    def asset_names_by_key(self) -> dict[dg.AssetKey, str]:
        """Return the unprefixed name of each asset, by key."""
        return {self.get_asset_key(asset): asset for asset in (*SOURCE_DESCRIPTIONS, *ASSET_DEPENDENCIES)}

    @cached_property
    def city_partitions(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=self.qualify_name("city"))

    @property
    def io_manager_key(self) -> str:
        return self.qualify_name("geoassets_tables")

    @property
    def city_run_key(self) -> str:
        """Return the resource key of `CityRun`."""
        return self.qualify_name("geoassets_city_run")

    def owns_job(self, run: dg.DagsterRun, code_location: str | None) -> bool:
        """Return whether `run` is of this namespace's jobs in `code_location`. Others may reuse the job names."""
        origin = run.remote_job_origin
        is_same_location = origin is None or code_location is None or origin.location_name == code_location
        return is_same_location and run.job_name in (self.qualify_name("refresh"), self.qualify_name("benchmark"))

    def owns_run(self, run: dg.DagsterRun, code_location: str | None) -> bool:
        """Return whether `run` has a city partition and selects only assets of this namespace."""
        if run.asset_selection:
            return CITY_TAG in run.tags and run.asset_selection <= self.asset_names_by_key.keys()
        return CITY_TAG in run.tags and self.owns_job(run, code_location)
