"""Pedestrian routing on the OpenStreetMap extracts in `maps/` of the data directory."""

import shutil
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
import osmium
import polars as pl

import geoassets
from benchmarks.measurement import (
    create_city_directory,
    create_temporary_directory,
    get_peak_megabytes,
    measure_command,
    measure_seconds,
    print_table,
    run_in_new_process,
)
from geoassets.demo.cities import write_city_with_pois
from geoassets.demo.town import Town
from geoassets.maps.area import BoundingBox
from geoassets.maps.extract import read_map_objects
from geoassets.streets.network import build_walking_network
from geoassets.streets.router import Router

_WORLD_BOX = BoundingBox(-90, -180, 90, 180)
_PACKAGES_BY_LIBRARY = {"OSRM": ["osrm-bindings", "numpy"], "OSMnx": ["osmnx[neighbors]", "osmium"]}


def _build_network(extract_path: Path) -> dict[str, np.ndarray]:
    return dict(build_walking_network(read_map_objects({extract_path.name: extract_path}, _WORLD_BOX)).arrays)


def _sample_points(extract_path: Path, point_count: int) -> np.ndarray:
    """Return `point_count` random points of the street network, as rows of longitude and latitude."""
    return np.random.default_rng(0).choice(_build_network(extract_path)["points"], point_count) / 1e7


def compare_with_osrm_and_osmnx(data_directory: Path) -> None:
    """Print the time from Milan's extract to all-pairs routes among 2,000 points, excluding imports and compilation."""
    extract_path = data_directory / "maps/milan.osm.pbf"
    points = _sample_points(extract_path, 2000)
    Router(_build_network(data_directory / "maps/monaco.osm.pbf")).compute_walk_matrices(
        _sample_points(data_directory / "maps/monaco.osm.pbf", 2)
    )
    start_time = time.perf_counter()
    router = Router(_build_network(extract_path))
    durations = {
        "geoassets": (time.perf_counter() - start_time, measure_seconds(lambda: router.compute_walk_matrices(points)))
    }
    with create_temporary_directory() as directory:
        np.save(directory / "points.npy", points)
        for library, packages in _PACKAGES_BY_LIBRARY.items():
            uv_command = [
                "uv",
                "run",
                "--quiet",
                "--no-project",
                "--python=>=3.12",
                *(f"--with={name}" for name in packages),
            ]
            script_arguments = [
                Path(__file__).with_name("street_peers.py"),
                library,
                extract_path,
                directory / "points.npy",
            ]
            output = subprocess.run(
                [*uv_command, *script_arguments], stdout=subprocess.PIPE, text=True, check=True
            ).stdout
            durations[library] = tuple(map(float, output.split()[-2:]))
    rows = [
        (name, *phase_seconds, sum(phase_seconds), sum(phase_seconds) / sum(durations["geoassets"]))
        for name, phase_seconds in durations.items()
    ]
    print_table(["", "reading and preparing, s", "all walks, s", "together, s", "ratio"], rows)


def measure_city_routing(data_directory: Path) -> None:
    """Print refresh, plan and travel times for 300 generated POIs on Milan's streets."""
    extract_path = data_directory / "maps/milan.osm.pbf"
    with create_temporary_directory() as temporary_directory:
        write_city_with_pois(
            city_directory := create_city_directory(temporary_directory, "milan"),
            Town(1, 300, 2500, centre=(45.464, 9.19)),
            False,
        )
        measure_command("refresh", "--data", temporary_directory)
        shutil.copyfile(extract_path, city_directory / "map.osm.pbf")
        plan_arguments = ("plan", "milan", "--start=1", "--hours=4", "--data", temporary_directory)
        rows = [("plan command without the map", 1000 * min(measure_command(*plan_arguments)[0] for _ in range(3)))]
        rows += [("refresh after adding the map", 1000 * measure_command("refresh", "--data", temporary_directory)[0])]
        rows += [("plan command", 1000 * min(measure_command(*plan_arguments)[0] for _ in range(3)))]
        rows += [
            (
                "travel command",
                1000
                * min(measure_command("travel", "milan", 1, 2, "--data", temporary_directory)[0] for _ in range(3)),
            )
        ]
        city, endpoint_pairs = (
            geoassets.open(temporary_directory).city("milan"),
            _sample_points(extract_path, 1000)[:, ::-1].reshape(-1, 2, 2).tolist(),
        )
        travel_durations = [measure_seconds(lambda pair=pair: city.travel(*pair)) for pair in endpoint_pairs]
        rows += [("city.travel", 1000 * statistics.median(travel_durations))]
        rows += [("city.plan, four hours", 1000 * measure_seconds(lambda: city.plan("1", hours=4).stops, 5))]
    print_table(["", "ms"], rows)


def _measure_read(extract_path: Path, box: BoundingBox) -> tuple[int, float, float]:
    start_time = time.perf_counter()
    return read_map_objects({"": extract_path}, box).height, time.perf_counter() - start_time, get_peak_megabytes()


def measure_country_extract(_: Path) -> None:
    """Print the cost of reading a small bounding box from a large generated grid of streets."""
    rows = []
    for grid_size in (1000, 2500):
        with create_temporary_directory() as directory:
            with osmium.SimpleWriter(directory / "map.osm.pbf") as writer:
                for node in range(grid_size * grid_size):
                    writer.add_node(
                        osmium.osm.mutable.Node(id=node + 1, location=(node % grid_size / 1e3, node // grid_size / 1e3))
                    )
                for way in range(grid_size * grid_size // 10):
                    nodes = range(10 * way + 1, 10 * way + 11)
                    writer.add_way(osmium.osm.mutable.Way(id=way + 1, nodes=nodes, tags={"highway": "residential"}))
            rows.append(
                (
                    grid_size * grid_size,
                    *run_in_new_process(_measure_read, directory / "map.osm.pbf", BoundingBox(0, 0, 0.3, 0.3)),
                )
            )
    print_table(["nodes", "objects kept", "seconds", "peak MB"], rows)


def compare_with_osrm_distances(data_directory: Path) -> None:
    """Print quantiles of the relative difference from OSRM's walking distances in Helsinki."""
    osm_objects = read_map_objects({"": data_directory / "maps/helsinki.osm.pbf"}, _WORLD_BOX)
    walks = pl.read_csv(data_directory / "expected/helsinki-walks.csv")
    endpoint_pairs = walks.select("from_lon", "from_lat", "to_lon", "to_lat").to_numpy().reshape(-1, 2, 2)
    expected_metres = walks["metres"].to_numpy()

    def compute_percent_errors(osm_objects: pl.DataFrame) -> np.ndarray:
        router = Router(build_walking_network(osm_objects).arrays)
        return 100 * np.abs(
            np.array([router.find_walk(pair).metres_on_foot for pair in endpoint_pairs]) / expected_metres - 1
        )

    # OSRM snaps two of the points to a service tunnel four levels underground.
    is_on_the_surface = ~np.isin(endpoint_pairs[:, :, 1], (60.168669, 60.169506)).any(axis=1)
    tags_without_tunnels = pl.col("osm_tags").str.replace('"tunnel":"yes"', '"tunnel":"no"')
    cases = {"all, crossing squares": compute_percent_errors(osm_objects)}
    # OSRM follows the outline of a square, so the other cases rename the tags that make a square crossable.
    osm_objects = osm_objects.with_columns(
        pl.col("osm_tags").str.replace_all('"(area|man_made|place|type)":', '"former_$1":')
    )
    cases |= {
        "all": (default_errors := compute_percent_errors(osm_objects)),
        "on the surface": default_errors[is_on_the_surface],
    }
    cases["all, if they may start in tunnels"] = compute_percent_errors(osm_objects.with_columns(tags_without_tunnels))
    rows = [(name, len(errors), *np.quantile(errors, [0.5, 0.9])) for name, errors in cases.items()]
    print_table(["walks", "count", "median, %", "nine in ten, %"], rows)


BENCHMARK_FUNCTIONS = (
    compare_with_osrm_and_osmnx,
    measure_city_routing,
    measure_country_extract,
    compare_with_osrm_distances,
)
