import json
import time

import numpy as np
import osmium
import shapely

from geoassets.assets.graph import STEPS
from geoassets.maps import pbf
from geoassets.maps.extract import read_map_objects
from geoassets.pipeline.build import CityBuild
from geoassets.pipeline.step import select_with_ancestors
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.store import CityStore
from geoassets_tests.maps.test_maps import MUSEUM, write_city
from geoassets_tests.osm import WORLD_BOX, build_osm_xml


def test_shuffled_file_is_read_exactly_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(pbf, "_BATCH_BYTES", 500)
    rng = np.random.default_rng(0)
    positions, node_ids = rng.uniform(-80, 80, (60, 2)).round(7), rng.integers(-(10**11), 10**11, 60).tolist()
    tags = [{"highway": "path", "name": f'"{index}\\\n\t熊本,=😀'} for index in range(20)]
    with osmium.SimpleWriter(tmp_path / "map.osm.pbf") as writer:
        for index in rng.permutation(60).tolist():
            writer.add_node(osmium.osm.mutable.Node(id=node_ids[index], location=tuple(positions[index].tolist())))
            if index < 20:
                writer.add_way(osmium.osm.mutable.Way(id=100 + index, nodes=node_ids[index::20], tags=tags[index]))
    objects = read_map_objects({"": tmp_path / "map.osm.pbf"}, WORLD_BOX)
    assert list(map(json.loads, objects["osm_tags"])) == tags
    points = shapely.get_coordinates(shapely.from_wkb(objects["geometry"].to_numpy()))
    assert np.allclose(points.reshape(20, 3, 2), positions.reshape(3, 20, 2).swapaxes(0, 1), rtol=0, atol=1e-9)


def test_deleted_and_superseded_elements_are_omitted(tmp_path):
    attributes = ["id='1' action='delete' visible='true'", 'id="2" visible="false"', 'id="3" action="modify"']
    attributes += ['id="4" version="2" visible="false"', 'id="4" version="1"']
    ways = "".join(f'<way {text}><nd ref="1"/><nd ref="2"/><tag k="highway" v="path"/></way>' for text in attributes)
    nodes = '<node id="1" lat="1" lon="1"/><node id="2" version="2" lat="2" lon="2"/><node id="2" lat="3" lon="3"/>'
    (tmp_path / "map.osm").write_text(f'<osm version="0.6">{nodes}{ways}</osm>')
    objects = read_map_objects({"": tmp_path / "map.osm"}, WORLD_BOX)
    assert objects["osm_id"].to_list() == ["way/3"]
    assert shapely.from_wkb(objects["geometry"][0]).wkt == "LINESTRING (1 1, 2 2)"


def test_overpass_response_expires_and_outlasts_outage(tmp_path, server, monkeypatch):
    (city_directory := tmp_path / "cities/town").mkdir(parents=True)
    write_city(city_directory, ("Mint", (0, 0), ","))
    (city_directory / "city.toml").write_text(f'[map]\nsource = "overpass"\nurl = "{server.url}"')
    start_time = time.time()

    def build_map(hours, status, body):
        """Build `hours` after the start; return the object count, the request count and whether a retry is due."""
        server.get_response = lambda *_: (status, body)
        monkeypatch.setattr(time, "time", lambda: start_time + 3600 * hours)
        build = CityBuild(CityStore(DataDirectory.from_path(tmp_path), "town"), STEPS)
        *_, record = map(build.compute_step_if_stale, select_with_ancestors(STEPS, ["map_objects"]))
        return record.rows, len(server.requests), bool(record.retry)

    assert build_map(0, 200, build_osm_xml()) == (0, 1, False)
    assert build_map(0.5, 200, build_osm_xml(MUSEUM)) == (0, 1, False)
    assert build_map(2, 200, build_osm_xml(MUSEUM)) == (1, 2, False)
    assert build_map(29 * 24, 429, "") == (1, 2, False)
    assert build_map(31 * 24, 429, "") == (1, 3, True)
