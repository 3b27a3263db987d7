"""Time the commands of this checkout and of the last release, alternating between them."""

import io
import shutil
import statistics
import subprocess
import sys
import tarfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.measurement import create_temporary_directory, measure_seconds, print_table

_RELEASE_COMMIT = "b84df4e"
_ROUND_COUNT = 3
_CHECKOUT_DIRECTORY = Path(__file__).parents[1]
_NEW_POI_CSV = "poi_id,name,category,lat,lon\nnew-1,Harbour Museum,Cultural,43.64,-79.38\n"
_COMMANDS = {
    "A refresh after adding a place": ["refresh"],
    "A refresh with nothing changed": ["refresh"],
    "`status`": ["status"],
    "`sql`": ["sql", "FROM city_overview"],
    "`recommend`": ["recommend", "toronto", "--visited=1", "--visited=7"],
    "`plan`, five stops": ["plan", "toronto", "--start=1", "--end=7", "--stops=5"],
    "`plan`, three days": ["plan", "toronto", "--start=1", "--days=3"],
    "`report`": ["report", "toronto"],
    "`export`": ["export", "toronto"],
}


def _install_release(directory: Path) -> Path:
    """Extract the release into `directory`, install its own dependencies, and return its interpreter."""
    archive = subprocess.run(
        ["git", "archive", _RELEASE_COMMIT], cwd=_CHECKOUT_DIRECTORY, capture_output=True, check=True
    ).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar_file:
        tar_file.extractall(directory, filter="data")
    subprocess.run(["uv", "sync", "--quiet", "--all-extras"], cwd=directory, check=True)
    return directory / ".venv/bin/python"


def _time_round(python: Path, checkout: Path, city_directory: Path) -> dict[str, float]:
    """Return the seconds of a first refresh and of each of `_COMMANDS`, on a copy of the city without pictures."""
    with create_temporary_directory() as data_directory:

        def time_command(arguments: list[str]) -> float:
            command = [python, "-m", "geoassets", *arguments, "--data", data_directory]
            return measure_seconds(partial(subprocess.run, command, cwd=checkout, capture_output=True, check=True))

        city_copy = data_directory / "cities/toronto"
        shutil.copytree(city_directory, city_copy, ignore=shutil.ignore_patterns("pictures"))
        city_copy.chmod(0o755)
        durations = {"A first refresh": time_command(["refresh"])}
        (city_copy / "new_pois.csv").write_text(_NEW_POI_CSV)
        return durations | {task: time_command(arguments) for task, arguments in _COMMANDS.items()}


def compare_commands(data_directory: Path) -> None:
    """Print each command's median duration in both versions. The first round is a warm-up, and is not counted."""
    rounds_by_checkout = defaultdict(list)
    with create_temporary_directory() as release_directory:
        python_by_checkout = {
            release_directory: _install_release(release_directory),
            _CHECKOUT_DIRECTORY: Path(sys.executable),
        }
        for checkout, python in python_by_checkout.items():
            subprocess.run([python, "-m", "compileall", "-q", checkout / "geoassets"], check=True)
        for _ in range(1 + _ROUND_COUNT):
            for checkout, python in python_by_checkout.items():
                rounds_by_checkout[checkout].append(_time_round(python, checkout, data_directory / "cities/toronto"))
    rows = []
    for task in rounds_by_checkout[_CHECKOUT_DIRECTORY][0]:
        release_seconds, checkout_seconds = (
            statistics.median(durations[task] for durations in runs[1:]) for runs in rounds_by_checkout.values()
        )
        rows.append((task, release_seconds, checkout_seconds, checkout_seconds - release_seconds))
    print_table(["task", "released, s", "this checkout, s", "difference, s"], rows)


BENCHMARK_FUNCTIONS = (compare_commands,)
