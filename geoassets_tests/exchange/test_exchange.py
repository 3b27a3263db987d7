import bz2
import gzip
import hashlib
import json
import shutil

import geopandas
import polars as pl
import pytest
import shapely
from polars.testing import assert_frame_equal

import geoassets
from geoassets.exchange.datasets import load_public_cities
from geoassets_tests.helpers import build_assets, create_city_directory, run_cli, run_query, run_refresh

CUSTOM_METHODS_SOURCE = """
import numpy as np
from geoassets.itineraries.method import Planner
from geoassets.recommend.method import Recommender

class MyPopular(Recommender):
    def fit(self, data):
        self.visitors = data.visitors
        return self
    def scores(self, users):
        return np.tile(self.visitors, (len(users), 1))

class Busiest(Planner):
    def gains(self, query):
        return self.trips.visitors
"""


def build_from_export(export_directory, export_format, city_directory):
    return build_assets(shutil.copytree(export_directory / export_format, city_directory), "trajectory_stops", "pois")


@pytest.mark.parametrize("export_format", ["lim", "chen"])
def test_export_round_trip_preserves_stops_and_pois(published, tmp_path, export_format):
    assert run_cli("export", "-f", export_format, "--keep-ids", "--out", tmp_path, "--data", published).code == 0
    for name in ("harbour", "hills"):
        city = geoassets.open(published).city(name)
        reimported = build_from_export(tmp_path / name, export_format, tmp_path / f"again-{name}")
        sort_columns = "user_id", "arrived_at", "position"
        assert_frame_equal(
            reimported.trajectory_stops.sort(sort_columns), city.table("trajectory_stops").sort(sort_columns)
        )
        assert_frame_equal(
            reimported.pois.select("poi_id", "lat", "lon"), city.table("pois").select("poi_id", "lat", "lon")
        )


def test_geopackage_has_places_outlines_flows_and_routes(published, tmp_path):
    assert run_cli("export", "hills", "-f", "geopackage", "--out", tmp_path, "--data", published).code == 0
    path, project = tmp_path / "hills/geopackage/hills.gpkg", geoassets.open(published)
    layers = {name: geopandas.read_file(path, layer=name) for name in geopandas.list_layers(path)["name"]}
    assert layers.keys() == {"places", "outlines", "flows", "routes"}
    user_counts = dict(project.sql("SELECT poi_id, users FROM top_places('hills')").rows())
    assert dict(layers["places"][["poi_id", "people"]].to_numpy()) == user_counts
    assert layers["outlines"].contains(layers["places"].geometry).all()
    flows = project.sql("SELECT from_poi_id, to_poi_id, users FROM flows('hills') WHERE users >= 3")
    assert set(map(tuple, layers["flows"][["from_poi_id", "to_poi_id", "people"]].to_numpy())) == set(flows.rows())
    assert layers["routes"]["is_suggestion"].tolist() == layers["routes"]["people"].isna().tolist() != []
    assert (layers["routes"]["people"].dropna() >= 3).all()


def test_lim_and_chen_format_exports_match_original_files(shared, tmp_path):
    city_directory, reference_directory = create_city_directory(tmp_path, "Osak"), shared / "formats/ijcai15"
    shutil.copy(reference_directory / "userVisits-Osak.csv", city_directory / "visits.csv")
    shutil.copy(reference_directory / "POI-Osak.csv", city_directory / "pois.csv")
    run_refresh(tmp_path)
    run_cli("export", "--keep-ids", "--data", tmp_path)

    def read_actual_and_expected(file_name, *sort_columns):
        return (
            pl.read_csv(directory / file_name, separator=";").sort(sort_columns)
            for directory in (tmp_path / "exports/Osak/lim", reference_directory)
        )

    assert_frame_equal(*read_actual_and_expected("userVisits-Osak.csv", "photoID"))
    assert_frame_equal(*read_actual_and_expected("costProfCat-OsakPOI-all.csv", "from", "to"), rel_tol=0.2, abs_tol=60)
    actual, expected = (
        pl.read_csv(path).sort("trajID", "poiID")
        for path in (tmp_path / "exports/Osak/chen/traj-Osak.csv", shared / "cities/osaka/visits.csv")
    )
    assert_frame_equal(actual, expected)


def test_export_pseudonymises_ids_by_default_and_writes_checksums(published, tmp_path):
    run_cli("export", "harbour", "--keep-ids", "--splits", "--out", tmp_path, "--data", published)
    assert run_cli("export", "harbour", "--out", tmp_path, "--data", published).code == 0
    bytes_by_path = {
        path.relative_to(tmp_path / "harbour").as_posix(): path.read_bytes() for path in tmp_path.rglob("*/*/*.*")
    }
    manifest = json.loads((tmp_path / "harbour/manifest.json").read_text())
    assert manifest["sha256"] == {name: hashlib.sha256(content).hexdigest() for name, content in bytes_by_path.items()}
    assert manifest["settings"]["trajectories"] == {"gap_hours": 8}
    assert not [name for name, content in bytes_by_path.items() if b"u001" in content]
    for frame in (
        geopandas.read_file(tmp_path / "harbour/geojson/trajectories.geojson"),
        geopandas.read_parquet(tmp_path / "harbour/geoparquet/trajectories.parquet"),
    ):
        assert shapely.get_num_coordinates(frame.geometry).tolist() == frame["stop_count"].tolist()
        assert frame["user_id"].str.fullmatch(r"user\d+").all()
    (tmp_path / "harbour/lim/mine.txt").touch()
    assert "export would overwrite" in run_cli("export", "harbour", "--out", tmp_path, "--data", published).err


@pytest.mark.parametrize("compress", [lambda text: text, gzip.compress, bz2.compress], ids=["tsv", "gz", "bz2"])
def test_extract_filters_by_box_boundary_and_pois(shared, tmp_path, request, compress):
    dump_path = tmp_path / f"world.{request.node.callspec.id}"
    dump_path.write_bytes(compress((shared / "cities/kumamoto/photos.tsv").read_bytes() + b"torn\tline\n"))
    full_city = build_assets(shared / "cities/kumamoto", "photo_pois")
    shutil.copy(shared / "cities/kumamoto/pois.csv", create_city_directory(tmp_path, "listed"))
    triangle = shapely.Polygon([(130.7, 32.79), (130.72, 32.79), (130.7, 32.82)])
    geopandas.GeoSeries([triangle], crs=4326).to_crs(3857).to_file(tmp_path / "area.gpkg")
    area_options = [
        "--box",
        "boxed=130.7,32.8,130.71,32.81",
        "--boundary",
        f"drawn={tmp_path}/area.gpkg",
        "--city",
        "listed",
    ]
    assert (
        "1 malformed lines of the dump were skipped"
        in run_cli("extract", dump_path, *area_options, "--data", tmp_path).err
    )
    box_city, boundary_city, poi_city = (
        build_assets(tmp_path / "cities" / name, "photo_pois") for name in ("boxed", "drawn", "listed")
    )
    assert_frame_equal(
        box_city.photos,
        full_city.photos.filter(pl.col("lon").is_between(130.7, 130.71), pl.col("lat").is_between(32.8, 32.81)),
    )
    assert_frame_equal(
        boundary_city.photos,
        full_city.photos.filter(shapely.contains_xy(triangle, full_city.photos.select("lon", "lat").to_numpy())),
    )
    assert_frame_equal(poi_city.photo_pois.drop("photo_index"), full_city.photo_pois.drop("photo_index"))
    assert "input files are never overwritten" in run_cli("extract", dump_path, *area_options, "--data", tmp_path).err


def test_extract_reads_dumps_with_headers_and_crosses_the_antimeridian(tmp_path):
    photos = pl.DataFrame(
        {"photoid": ["01", "02", "03"], "uid": "a", "latitude": -16.5, "longitude": [179.9, -179.9, 170]}
    )
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(photos.write_ndjson().encode()))
    photos.with_columns(pl.col("photoid") + "b").write_csv(tmp_path / "b.csv", separator=";")
    run_cli(
        "extract", tmp_path / "a.jsonl.gz", tmp_path / "b.csv", "--box", "fiji=179,-17,-179,-16", "--data", tmp_path
    )
    assert build_assets(tmp_path / "cities/fiji", "photos").photos["photo_id"].to_list() == ["01", "02", "01b", "02b"]


def test_datasets_are_installed_from_a_mirror_and_verified_by_checksum(shared, tmp_path, server):
    mirror_directory = shutil.copytree(shared / "formats", tmp_path / "mirror", ignore=shutil.ignore_patterns("exif"))
    mirror_directory.chmod(0o755)
    for city in ("edinburgh", "glasgow", "melbourne", "osaka", "toronto"):
        shutil.copy(shared / "cities" / city / "visits.csv", mirror_directory / f"traj-{city[:4].title()}.csv")
    result = run_cli("datasets", "chen", "otaki", "--mirror", mirror_directory, "--data", tmp_path)
    assert "Learning Points and Routes" in result.out
    assert {path.name for path in (tmp_path / "cities").iterdir()} == set(load_public_cities())
    assert len(load_public_cities()) == 17

    server.get_response = lambda path, _: (200, (mirror_directory / "japan-pois/POI-naha.csv").read_bytes())
    assert run_cli("datasets", "japan-naha", "--mirror", server.url, "--data", tmp_path / "other").code == 0
    assert (
        server.requests[0][0]
        == "/cocomoff/RecTour2023-reproduce/ccfe92b1639d5a7eeec0c2db5a68aa338ad899c5/extended-data/POI/POI-naha.csv"
    )
    assert "pinned checksum" in run_cli("datasets", "osaka", "--mirror", server.url, "--data", tmp_path / "other").err
    (tmp_path / "cities/osaka/pois.csv").write_text("mine")
    assert (
        "differs from the public file"
        in run_cli("datasets", "osaka", "--mirror", mirror_directory, "--data", tmp_path).err
    )


def test_custom_methods_and_external_predictions_score_like_built_in_equivalents(data_directory, tmp_path):
    (tmp_path / "my.py").write_text(CUSTOM_METHODS_SOURCE)
    methods = ["popularity", "vbpr", f"{tmp_path}/my.py:MyPopular", f"{tmp_path}/my.py:Busiest"]
    result = run_cli(
        "benchmark",
        "harbour",
        *(f"--method={name}" for name in methods),
        "--protocol",
        "warm",
        "--data",
        data_directory,
    )
    assert "needs pictures" in result.out

    run_cli("export", "harbour", "--splits", "--data", data_directory)
    splits_directory = data_directory / "exports/harbour/splits"
    train, users, queries = (
        pl.read_csv(splits_directory / name) for name in ("warm-0-0/train.csv", "warm-0-0/users.csv", "queries.csv")
    )
    popular_pois = (
        train.group_by("poi_id")
        .agg(pl.col("user_id").n_unique())
        .sort("user_id", "poi_id", descending=True)
        .select("poi_id")
    )
    rankings = users.join(popular_pois.with_row_index("rank", 1), how="cross")
    rankings.write_csv(tmp_path / "outside.csv")
    assert run_cli("score", "harbour", tmp_path / "outside.csv", "--data", data_directory).code == 0
    routes = pl.read_csv(splits_directory / "trajectories.csv").join(queries, on="trajectory_id", how="semi")
    routes.write_csv(tmp_path / "oracle.csv")
    assert run_cli("score", "harbour", tmp_path / "oracle.csv", "--data", data_directory).code == 0

    ndcg_by_method = dict(
        run_query(
            data_directory, "SELECT method, value FROM benchmark_recommendations WHERE metric = 'ndcg' AND n = 10"
        )
    )
    assert (
        ndcg_by_method["my_popular"]
        == ndcg_by_method["popularity"]
        == pytest.approx(ndcg_by_method["outside"], abs=0.02)
    )
    f1_by_method = dict(run_query(data_directory, "SELECT method, f1 FROM benchmark_itineraries"))
    assert (f1_by_method["busiest"], f1_by_method["oracle"]) == (f1_by_method["popularity"], 1)
    assert r"my\_popular" in (data_directory / "benchmarks/harbour/tables.tex").read_text()

    for invalid_predictions, message in (
        (rankings.filter(pl.col("user_id") != users["user_id"][0]), "All users are required"),
        (rankings.with_columns(poi_id=99), "is not a place in this city"),
        (rankings.with_columns(rank=1), "same rank twice"),
        (routes.filter(pl.col("position") != 2), "must go from"),
    ):
        invalid_predictions.write_csv(tmp_path / "broken.csv")
        assert message in run_cli("score", "harbour", tmp_path / "broken.csv", "--data", data_directory).err
