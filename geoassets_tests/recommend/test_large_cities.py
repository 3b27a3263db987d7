"""Tests on a city of 30,000 POIs, where a dense POI-by-POI matrix would take gigabytes."""

import tracemalloc

import numpy as np
import polars as pl
import pytest

import geoassets
from benchmarks.check_in_city import write_check_in_city
from geoassets_tests.helpers import append_text, build_assets, create_city_directory, run_cli, run_refresh

POI_COUNT = 30_000
CUSTOM_PLANNER_SOURCE = """
import numpy as np
from geoassets.itineraries.method import Planner

class NearAndPopular(Planner):
    def gains(self, query):
        return np.log1p(self.trips.visitors) - self.trips.atlas.km
"""


@pytest.fixture(scope="module")
def large_data_directory(tmp_path_factory):
    """Build a city that includes two POIs without coordinates: one with 100 visitors and one with none."""
    data_directory = tmp_path_factory.mktemp("large")
    city_directory = create_city_directory(data_directory, "town")
    write_check_in_city(city_directory, POI_COUNT, 12_000)
    append_text(city_directory / "pois.csv", "ferry,pier,,\nlost,cafe,,\n")
    append_text(
        city_directory / "visits.csv", "".join(f"{user},ferry,2022-06-01 12:00:00\n" for user in range(0, 300, 3))
    )
    (data_directory / "my.py").write_text(CUSTOM_PLANNER_SOURCE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("geoassets.recommend.validation.tuning.MAX_TUNING_TRIALS", 1)
        patch.setattr("geoassets.defs.recorder.OutcomeRecorder.finish", lambda _: None)
        run_refresh(data_directory)
    return data_directory


@pytest.fixture(scope="module")
def city(large_data_directory):
    return geoassets.open(large_data_directory).city("town")


def test_planning_and_recommendation_use_bounded_memory(large_data_directory, city):
    visits = city.table("visits")
    start, end = visits.filter(pl.len().over("poi_id") == 1)["poi_id"][:2]
    tracemalloc.start()
    for method in ("default", "markov_path", "popularity", f"{large_data_directory}/my.py:NearAndPopular"):
        route = city.plan(start, end, 5, method=method).poi_ids
        assert (route[0], route[-1], len(set(route))) == (start, end, 5)
        assert "ferry" not in route
    assert len(city.plan(start, hours=4, user_id="1").poi_ids) > 2
    assert city.recommend("1", 400, like="museum")["poi_id"].n_unique() == 400
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The loaded ranker keeps 320 links per POI, each five 4-byte values (target, strength, three counts): 192 MB.
    # The rest must take less than two bits per pair of POIs, 225 MB, which rules out a dense POI-by-POI matrix.
    assert peak_bytes < POI_COUNT * 320 * 5 * 4 + POI_COUNT**2 / 4
    assert run_cli("export", "town", "--format=lim", "--data", large_data_directory).code == 0


def test_visited_poi_without_coordinates_is_kept_and_recommended(city):
    assert city.table("pois").filter(pl.col("lat").is_null()).select("poi_id", "category").rows() == [("ferry", "pier")]
    assert city.table("rejected_rows")["reason"].to_list() == ["place 'lost' has no position and no visit"]
    assert city.table("visits").filter(poi_id="ferry").height == 100
    assert city.table("recommendations").filter(poi_id="ferry").height > 100


def test_unnamed_poi_with_under_three_visitors_is_withheld(city):
    visitor_counts = city.table("visits").group_by("poi_id").agg(people=pl.col("user_id").n_unique())
    withheld_ids = set(visitor_counts.filter(pl.col("people") < 3)["poi_id"])
    assert len(withheld_ids) > 1000
    assert not withheld_ids & set(city.table("recommendations")["poi_id"])
    assert not withheld_ids & set(city.recommend(n=POI_COUNT)["poi_id"])
    assert not withheld_ids & set(city.table("itineraries")["poi_ids"].explode())


def test_single_user_result_matches_published_recommendations(city):
    for user in ("1", "20", "100"):
        assert city.recommend(user, 20)["poi_id"].equals(city.table("recommendations").filter(user_id=user)["poi_id"])


def test_very_long_trajectories_are_all_scored(shared):
    predictions = build_assets(shared / "cases/long-trajectories", "itinerary_predictions").itinerary_predictions
    lengths_by_column = [predictions[name].list.n_unique().to_numpy() for name in ("actual", "predicted")]
    assert predictions["method"].value_counts()["count"].to_list() == [100] * 4
    assert lengths_by_column[0].max() == 1000
    assert np.array_equal(*(route_lengths.clip(max=200) for route_lengths in lengths_by_column))
