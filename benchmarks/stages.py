"""Helpers that build a city's assets step by step, without Dagster."""

import shutil
import time
from pathlib import Path
from types import SimpleNamespace

from benchmarks.measurement import create_temporary_directory, get_peak_megabytes, print_table, run_in_new_process
from geoassets.assets.graph import STEPS
from geoassets.pipeline.build import CityBuild
from geoassets.pipeline.step import select_with_ancestors
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.store import CityStore


def build_steps(data_directory: Path, city: str, *assets: str) -> tuple[dict[str, float], float]:
    """Build `assets` (all if none is given); return the seconds per step and the peak megabytes of the process."""
    build, durations = CityBuild(CityStore(DataDirectory.from_path(data_directory), city), STEPS), {}
    for step in select_with_ancestors(STEPS, assets) if assets else STEPS:
        start_time = time.perf_counter()
        build.compute_step_if_stale(step)
        durations[step.name] = time.perf_counter() - start_time
    return durations, get_peak_megabytes()


def measure_step_durations(data_directory: Path, city: str) -> dict[str, float]:
    """Delete the store in `data_directory`, rebuild `city` sequentially, and return the seconds per step."""
    shutil.rmtree(data_directory / ".geoassets")
    return run_in_new_process(build_steps, data_directory, city)[0]


def print_growth_table(tenth_size_seconds: dict[str, float], full_size_seconds: dict[str, float]) -> None:
    """Print the duration at both sizes, and the ratio, of each step that takes over 0.3 s at full size."""
    print()
    slow_steps = [
        (name, tenth_size_seconds[name], duration, duration / tenth_size_seconds[name])
        for name, duration in full_size_seconds.items()
        if duration > 0.3
    ]
    print_table(["step", "a tenth, s", "full size, s", "growth"], sorted(slow_steps, key=lambda row: -row[3]))


def build_tables(data_directory: Path, city: str, *assets: str) -> SimpleNamespace:
    """Return `assets` and their dependencies, built in a temporary store that leaves `data_directory` unchanged."""
    with create_temporary_directory() as temporary_directory:
        (temporary_directory / "cities").mkdir()
        (temporary_directory / "cities" / city).symlink_to(data_directory / "cities" / city)
        build_steps(temporary_directory, city, *assets)
        store = CityStore(DataDirectory.from_path(temporary_directory), city)
        return SimpleNamespace(
            **{name: store.read_asset(record) for name, record in store.read_records("built").items()}
        )
