"""Archive a release's data directory. Run this script in a checkout of that release, with the output path.

format-1.tar.xz is from commit 2fdee61, and format-2.tar.xz from commit b84df4e.

The archive holds a data directory of two generated cities, the plug-ins of that version's manual, and command outputs.
"""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from geoassets.demo.cities import write_city_with_pois, write_photo_only_city
from geoassets.demo.town import Town

COMMANDS = [
    ["sql", "SELECT city, poi_id, lat, lon FROM pois ORDER BY ALL", "--format", "json"],
    ["sql", "FROM leaderboard WHERE method IN ('co_visits', 'near_and_popular') ORDER BY ALL", "--format", "json"],
    ["recommend", "harbour", "--user", "u001", "--json"],
    ["recommend", "hills", "--visited", "2", "--at", "2026-05-16 09:30", "--json"],
    ["plan", "harbour", "--start", "1", "--end", "2", "--stops", "5", "--user", "u001", "--json"],
    ["plan", "hills", "--start", "1", "--hours", "4", "--json"],
]


def main(archive_directory):
    def run_geoassets(*arguments):
        command = [sys.executable, "-m", "geoassets", *arguments, "--data", archive_directory / "data"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    for city in ("harbour", "hills"):
        (archive_directory / "data/cities" / city).mkdir(parents=True)
    write_city_with_pois(archive_directory / "data/cities/harbour", Town(1, 12, 90), with_pictures=False)
    write_photo_only_city(archive_directory / "data/cities/hills", Town(2, 8, 60, centre=(-42.1, 146.4)))
    # Discover POIs from a subset of the photos first, so that their ids differ from those of a clean build.
    photos_path = archive_directory / "data/cities/hills/photos.csv"
    lines = photos_path.read_text().splitlines(keepends=True)
    photos_path.write_text("".join(lines[: len(lines) // 4]))
    run_geoassets("refresh")
    photos_path.write_text("".join(lines))
    (archive_directory / "my.py").write_text(
        re.search(r"```python\n(.*?)```", Path("docs/benchmark.md").read_text(), re.DOTALL)[1]
    )
    methods = ["popularity", f"{archive_directory}/my.py:CoVisits", f"{archive_directory}/my.py:NearAndPopular"]
    run_geoassets("benchmark", *(f"--method={method}" for method in methods), "--protocol=warm", "--seeds=1")
    (archive_directory / "answers.json").write_text(
        json.dumps(
            [(command_arguments, json.loads(run_geoassets(*command_arguments))) for command_arguments in COMMANDS]
        )
    )
    for excluded_path in ("data/.geoassets/dagster", "data/benchmarks", "__pycache__"):  # These contain local paths.
        shutil.rmtree(archive_directory / excluded_path, ignore_errors=True)
    with tarfile.open(sys.argv[1], "w:xz", preset=9) as archive:
        archive.add(archive_directory, ".")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
