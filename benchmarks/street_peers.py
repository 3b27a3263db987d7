"""Time OSRM or OSMnx on an OpenStreetMap extract.

The script runs in a separate environment, because OSRM's wheels need Python 3.12 and OSMnx is not a dependency.
Usage: street_peers.py PEER EXTRACT POINTS.npy. It prints the seconds of preprocessing and of all-pairs routing.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

_SAMPLED_SOURCE_COUNT = 40


def measure_osrm(extract_path: Path, points: np.ndarray, directory: Path) -> tuple[float, float]:
    """Return OSRM's seconds of preprocessing and of all-pairs routing among `points`.

    Multi-level Dijkstra is its faster algorithm here: contracting a walking network takes minutes.
    """
    import osrm

    package_directory, start_time = Path(osrm.__file__).parent, time.perf_counter()
    extract_copy, osrm_path = shutil.copyfile(extract_path, directory / "map.osm.pbf"), str(directory / "map.osrm")
    extract_arguments = ("extract", "-p", package_directory / "share/profiles/foot.lua", extract_copy)
    for tool, *arguments in (extract_arguments, ("partition", osrm_path), ("customize", osrm_path)):
        subprocess.run([sys.executable, "-m", "osrm", tool, *arguments], capture_output=True, check=True)
    engine, preprocessing_end_time = (
        osrm.OSRM(storage_config=osrm_path, algorithm="MLD", use_shared_memory=False),
        time.perf_counter(),
    )
    engine.Table(osrm.TableParameters(coordinates=list(map(tuple, points.tolist())), annotations=["distance"]))
    return preprocessing_end_time - start_time, time.perf_counter() - preprocessing_end_time


def measure_osmnx(extract_path: Path, points: np.ndarray, directory: Path) -> tuple[float, float]:
    """Return OSMnx's seconds of preprocessing and of all-pairs routing, extrapolated from a sample of `points`.

    OSMnx reads only XML; the conversion is not timed.
    """
    import networkx
    import osmium
    import osmnx

    with osmium.BackReferenceWriter(directory / "map.osm", ref_src=extract_path) as writer:
        for way in osmium.FileProcessor(extract_path, osmium.osm.WAY).with_filter(osmium.filter.KeyFilter("highway")):
            writer.add(way)
    start_time = time.perf_counter()
    graph = osmnx.graph_from_xml(directory / "map.osm", bidirectional=True)
    nodes, preprocessing_end_time = osmnx.nearest_nodes(graph, *points.T), time.perf_counter()
    for node in nodes[:_SAMPLED_SOURCE_COUNT]:
        networkx.single_source_dijkstra_path_length(graph, node, weight="length")
    return preprocessing_end_time - start_time, (time.perf_counter() - preprocessing_end_time) * len(
        points
    ) / _SAMPLED_SOURCE_COUNT


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        measure_peer = {"OSRM": measure_osrm, "OSMnx": measure_osmnx}[sys.argv[1]]
        print(*measure_peer(Path(sys.argv[2]), np.load(sys.argv[3]), Path(temporary_directory)))
