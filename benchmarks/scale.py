"""Scalability: many cities, large cities, a world dump and adding a POI.

Only `measure_five_real_cities` uses real data.
"""

import shutil
import time
from pathlib import Path

import duckdb
import polars as pl

from benchmarks.measurement import (
    create_city_directory,
    create_temporary_directory,
    measure_command,
    measure_seconds,
    print_table,
    run_in_new_process,
)
from benchmarks.solver import CHEN_CITIES
from benchmarks.stages import build_steps, measure_step_durations, print_growth_table
from geoassets.demo.cities import write_city_with_pois, write_photo_only_city
from geoassets.demo.drawings import draw_place
from geoassets.demo.town import Town
from geoassets.inputs.exports.known_exports import YFCC_FIELDS

LYON_TAGGED_SHARE, MELBOURNE_STOPS_PER_TRIP = 0.8, 1.42


def create_large_town(scale: float, user_count: float = 50_000) -> Town:
    """Return a generated town that has a million photos, 50,000 users and 2,000 POIs at `scale` 1."""
    trip_parameters = {"trips_per_user": 4.3, "stops_per_trip": MELBOURNE_STOPS_PER_TRIP, "photos_per_stop": 3.3}
    return Town(
        11, min(2000, round(2000 * scale)), round(user_count * scale), tagged_share=LYON_TAGGED_SHARE, **trip_parameters
    )


def _append_check_in(city_directory: Path) -> None:
    with (city_directory / "visits.csv").open("a") as file:
        file.write(f"late,1,{int(time.time())}\n")


def measure_five_real_cities(real_data_directory: Path) -> None:
    """Print the cost of a full refresh of `CHEN_CITIES`, with only the picture features cached."""
    if not all((real_data_directory / ".geoassets/cities" / name).is_dir() for name in CHEN_CITIES):
        print(f"Skipped: {real_data_directory} does not hold Chen's five cities, refreshed.")
        return
    with create_temporary_directory() as data_directory:
        for name in CHEN_CITIES:
            shutil.copytree(real_data_directory / "cities" / name, data_directory / "cities" / name)
        if (real_data_directory / ".geoassets/cache").exists():
            shutil.copytree(real_data_directory / ".geoassets/cache", data_directory / ".geoassets/cache")
        print_table(["full refresh, s", "peak MB"], [measure_command("refresh", "--data", data_directory)])


def measure_hundred_cities(_: Path) -> None:
    """Print refresh times for 100 cities of Glasgow's size: 27 POIs, 600 users and about 2,750 check-ins."""
    town = Town(3, 27, 600, trips_per_user=3.7, stops_per_trip=1.23)
    with create_temporary_directory() as data_directory:
        first_city_directory = create_city_directory(data_directory, "city-000")
        town.places.select("poi_id", "name", "category", "lat", "lon").write_csv(first_city_directory / "pois.csv")
        town.stops.select(
            user_id="user", poi_id=pl.col("place") + 1, time=1_600_000_000 + 60 * pl.col("minute")
        ).write_csv(first_city_directory / "visits.csv")
        (first_city_directory / "city.toml").write_text('name = "Town"')
        measure_command("refresh", "--data", data_directory)
        _append_check_in(first_city_directory)
        single_city_seconds, _ = measure_command("refresh", "--data", data_directory)
        # Copying the built city, whose name is set in city.toml, replaces 99 more initial refreshes.
        for index in range(1, 100):
            for parent_directory in (data_directory / "cities", data_directory / ".geoassets/cities"):
                shutil.copytree(parent_directory / first_city_directory.name, parent_directory / f"city-{index:03}")
        time.sleep(2)
        measure_command("refresh", "--data", data_directory)
        no_change_seconds = sorted(measure_command("refresh", "--data", data_directory)[0] for _ in range(3))[1]
        (data_directory / "sql").mkdir()
        (data_directory / "sql/new.sql").write_text("CREATE VIEW new AS SELECT 1")
        publication_seconds = measure_command("refresh", "--data", data_directory)[0] - no_change_seconds
        _append_check_in(first_city_directory)
        one_change_seconds, _ = measure_command("refresh", "--data", data_directory)
    seconds_by_case = {
        "nothing changed": no_change_seconds,
        "one city changed": one_change_seconds,
        "the same change alone": single_city_seconds,
        "one publication": publication_seconds,
    }
    print_table(["100 cities", "seconds"], seconds_by_case.items())


def measure_million_photos(_: Path) -> None:
    """Print the refresh and per-step times for 100,000 and a million photos."""
    step_durations, rows = [], []
    for scale in (0.1, 1):
        with create_temporary_directory() as data_directory:
            write_photo_only_city(create_city_directory(data_directory, "town"), town := create_large_town(scale))
            duration, peak_megabytes = measure_command("refresh", "--data", data_directory)
            [(poi_count,)] = (
                duckdb.connect(data_directory / "geoassets.duckdb", read_only=True)
                .sql("SELECT count(*) FROM pois")
                .fetchall()
            )
            rows.append((town.photos.height, town.user_count, poi_count, duration, peak_megabytes))
            step_durations.append(measure_step_durations(data_directory, "town"))
    print_table(["photos", "users", "places", "refresh, s", "peak MB"], rows)
    print_growth_table(*step_durations)


def measure_ten_million_photos(_: Path) -> None:
    """Print the time from input file to trajectories for one and ten million photos."""
    rows = []
    for scale in (1, 10):
        with create_temporary_directory() as data_directory:
            write_photo_only_city(create_city_directory(data_directory, "town"), town := create_large_town(scale))
            step_durations, peak_megabytes = run_in_new_process(
                build_steps, data_directory, "town", "pois", "visits", "trajectories"
            )
            rows.append((town.photos.height, sum(step_durations.values()), peak_megabytes))
    print_table(["photos", "from file to trajectories, s", "peak MB"], rows)


def _measure_raw_scan(dump: Path) -> float:
    used_columns = "photo_id, user_id, taken_at, tags, lon, lat, accuracy, url, media"
    types = dict.fromkeys(YFCC_FIELDS, "VARCHAR") | {"lat": "DOUBLE", "lon": "DOUBLE"}
    duckdb.execute("SET enable_progress_bar = false")
    source = duckdb.read_csv(str(dump), sep="\t", quotechar="", header=False, auto_detect=False, columns=types)
    return measure_seconds(lambda: source.select(used_columns).aggregate("count(COLUMNS(*))").fetchall())


def measure_world_dump(_: Path) -> None:
    """Print the duration of `extract` on a generated dump, compared with a raw DuckDB scan.

    Lines have about 400 bytes. Half have coordinates, and 1% of those are in one of ten cities.
    """
    fields = dict.fromkeys(YFCC_FIELDS, "md5(i::VARCHAR)[:14]") | {
        "photo_id": "i",
        "taken_at": "TIMESTAMP '2010-01-01' + to_seconds(i)",
        "tags": "'old+town,caf%C3%A9,' || md5(i::VARCHAR)",
        "lon": "CASE WHEN i % 200 = 0 THEN i // 200 % 10 + random() / 10 WHEN i % 2 = 0 THEN random() * 360 - 180 END",
        "lat": "CASE WHEN i % 200 = 0 THEN 45 + random() / 10 WHEN i % 2 = 0 THEN random() * 140 - 70 END",
        "url": "'http://example.org/photos/' || md5(i::VARCHAR) || '.jpg'",
        "accuracy": "16",
        "media": "0",
    }
    duckdb.execute("SET enable_progress_bar = false")
    box_arguments, rows = [f"--box=city{index}={index},45,{index}.1,45.1" for index in range(10)], []
    for line_count in (1_000_000, 10_000_000):
        with create_temporary_directory() as data_directory:
            generated_rows = duckdb.sql(
                f"SELECT {', '.join(f'{sql} AS {name}' for name, sql in fields.items())} FROM range({line_count}) t(i)"
            )
            generated_rows.write_csv(str(dump := data_directory / "dump.tsv"), sep="\t", header=False)
            scan_seconds = min(run_in_new_process(_measure_raw_scan, dump) for _ in range(2))
            duration, peak_megabytes = measure_command("extract", dump, *box_arguments, "--data", data_directory)
            rows.append(
                (line_count, dump.stat().st_size / 1e9, duration, peak_megabytes, scan_seconds, duration / scan_seconds)
            )
    print_table(["lines", "GB", "extract, s", "peak MB", "bare DuckDB scan, s", "ratio"], rows)


def measure_new_place(_: Path) -> None:
    """Print the refresh time after adding one POI to a city of 60 POIs with four pictures each."""
    town = Town(5, 61, 2000)
    with create_temporary_directory() as data_directory:
        write_city_with_pois(city_directory := create_city_directory(data_directory, "town"), town, with_pictures=False)

        def add_pictures(poi_id: str, category: str) -> None:
            (city_directory / "pictures" / poi_id).mkdir(parents=True)
            for index in range(4):
                draw_place(category, f"{poi_id} {index}").save(city_directory / "pictures" / poi_id / f"{index}.jpg")

        for poi_id, category in town.places.head(-1).select("poi_id", "category").iter_rows():
            add_pictures(poi_id, category)
        initial_seconds, _ = measure_command("refresh", "--data", data_directory)
        with (city_directory / "new_pois.csv").open("a") as file:
            file.write("new-2,Pier,quay,54.2,-4.6,\n")
        add_pictures("new-2", "quay")
        incremental_seconds, _ = measure_command("refresh", "--data", data_directory)
    print_table(
        ["first refresh, s", "adding a place, s", "share"],
        [(initial_seconds, incremental_seconds, f"{incremental_seconds / initial_seconds:.0%}")],
    )


BENCHMARK_FUNCTIONS = (
    measure_five_real_cities,
    measure_hundred_cities,
    measure_million_photos,
    measure_ten_million_photos,
    measure_world_dump,
    measure_new_place,
)
