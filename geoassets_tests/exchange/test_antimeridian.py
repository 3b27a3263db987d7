"""Outputs of a city that straddles longitude 180."""

import json
import re

import geopandas
import numpy as np
import polars as pl
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from geoassets.charts.svg import render_dot_map
from geoassets.common.antimeridian import cut_at_antimeridian
from geoassets.common.geojson import format_feature_collection
from geoassets.exchange.geo_frames import build_trajectories_frame
from geoassets.exchange.geopackage import write_geopackage
from geoassets.report.base_map import compute_region_span_degrees
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.published import PublishedCity
from geoassets.storage.store import CityStore

POSITIONS = st.tuples(st.integers(176, 184), st.integers(-20, -14))


def wrap_longitudes(geometry):
    return shapely.transform(geometry, lambda x, y: (np.where(x > 180, x - 360, x), y), interleaved=False)


def unwrap_parts(geometry):
    """Return the parts of `geometry` between longitudes 0 and 360, and assert that none crosses 180."""
    parts = shapely.get_parts(geometry)
    west, _, east, _ = shapely.bounds(parts).T
    assert ((west >= -180) & (east <= 180) & (east - west < 90)).all()
    return [shapely.affinity.translate(part, 360 * (part.bounds[0] < 0)) for part in parts]


@pytest.mark.parametrize(
    ("wkt", "expected"),
    [
        pytest.param(
            "LINESTRING (170 45, -170 45)", "MULTILINESTRING ((170 45, 180 45), (-180 45, -170 45))", id="RFC"
        ),
        pytest.param(
            "POLYGON ((170 40, -170 40, -170 50, 170 50, 170 40))",
            "MULTIPOLYGON (((180 40, 180 50, 170 50, 170 40, 180 40)), "
            "((-170 40, -170 50, -180 50, -180 40, -170 40)))",
            id="RFC polygon",
        ),
        pytest.param("LINESTRING (-180 0, 179 1)", "LINESTRING (180 0, 179 1)", id="start on the antimeridian"),
        pytest.param("LINESTRING (-100 0, 0 0, 100 0)", None, id="wide line"),
        pytest.param("POLYGON ((-180 -85, 180 -85, 180 85, -180 85, -180 -85))", None, id="world"),
        pytest.param("POLYGON ((0 80, 120 80, -120 81, 0 80))", None, id="pole"),
    ],
)
def test_cut_matches_known_results(wkt, expected):
    [actual] = cut_at_antimeridian([shapely.from_wkt(wkt)])
    assert actual.normalize() == shapely.from_wkt(expected or wkt).normalize()


@given(st.lists(POSITIONS, min_size=2, max_size=8))
def test_cut_line_keeps_its_length_and_direction(points):
    line = shapely.LineString(points)
    parts = unwrap_parts(cut_at_antimeridian([wrap_longitudes(line)])[0])
    rejoined_line = shapely.LineString(shapely.get_coordinates(parts))
    distances = np.linspace(0, line.length, 20)
    assert sum(part.length for part in parts) == pytest.approx(line.length)
    assert shapely.distance(rejoined_line.interpolate(distances), line.interpolate(distances)).max() < 1e-9


@given(st.lists(POSITIONS, min_size=1, max_size=6), st.booleans())
def test_cut_polygon_keeps_its_area_and_holes(points, is_wrapped):
    hull = shapely.MultiPoint(points).convex_hull
    polygon = hull.buffer(0.7, quad_segs=2) - hull.buffer(0.2, quad_segs=2)
    text = format_feature_collection([wrap_longitudes(polygon) if is_wrapped else polygon], [{}], None)
    parts = unwrap_parts(shapely.geometry.shape(json.loads(text)["features"][0]["geometry"]))
    assert shapely.union_all(parts).symmetric_difference(polygon).area < 1e-9
    assert all(part.exterior.is_ccw for part in parts)


def test_trajectories_are_cut():
    pois = pl.DataFrame({"poi_id": ["a", "b"], "lat": [-16.0, -17.0], "lon": [179.5, -179.5]})
    stops = pl.DataFrame({"trajectory_id": ["1", "1", "2"], "poi_id": ["a", "b", "b"], "position": [1, 2, 1]})
    frame = build_trajectories_frame(pl.DataFrame({"stop_count": [2, 1]}), stops, pois)
    assert frame.geometry.to_wkt().tolist() == [
        "MULTILINESTRING ((179.5 -16, 180 -16.5), (-180 -16.5, -179.5 -17))",
        "POINT (-179.5 -17)",
    ]


def test_geopackage_layers_are_cut_and_keep_whole_names(published, tmp_path):
    class MovedCity(PublishedCity):
        def scan_table(self, name):
            if name != "pois":
                return super().scan_table(name)
            return (
                super()
                .scan_table(name)
                .with_columns(
                    lon=(pl.col("lon") - pl.col("lon").mean()) % 360 - 180,
                    name=pl.lit("a\0b"),
                    outline=pl.lit("POLYGON ((179 0, 181 0, 181 1, 179 0))"),
                )
            )

    write_geopackage(MovedCity(CityStore(DataDirectory(published), "hills")), file := tmp_path / "hills.gpkg")
    for layer in ("outlines", "flows", "routes"):
        geometries = geopandas.read_file(file, layer=layer).geometry
        assert max(len(unwrap_parts(geometry)) for geometry in geometries) > 1
    assert set(geopandas.read_file(file, layer="places")["name"]) == {"a\N{SYMBOL FOR NULL}b"}


def test_charts_and_region_span_do_not_depend_on_longitude():
    lat, offsets = np.linspace(-19, -16, 9), np.linspace(-3, 3, 9)
    results = [
        (
            re.findall(r'cx="\d+" cy="\d+"', render_dot_map(lat, lon, np.ones(9), [], [])),
            round(compute_region_span_degrees(pl.DataFrame({"lat": lat, "lon": lon})), 6),
        )
        for lon in (offsets + 20, offsets % 360 - 180)
    ]
    assert results[0] == results[1]
