import json
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from opening_hours import OpeningHours

import geoassets
from geoassets import UserError
from geoassets.catalog.place_hours import PlaceHours
from geoassets.common.geo import compute_distance_km
from geoassets.recommend.ranker.candidates import CandidatePool
from geoassets.recommend.retrieval import CandidateRetriever
from geoassets.recommend.scorer import apply_score_multipliers
from geoassets_tests.helpers import create_city_directory, run_cli, run_refresh


@pytest.fixture(scope="module")
def city(published):
    return geoassets.open(published).city("harbour")


def test_every_user_gets_ranked_unvisited_pois(city):
    recommendations, visits = city.table("recommendations"), city.table("visits")
    assert recommendations.join(visits, on=["user_id", "poi_id"]).is_empty()
    visited_counts = dict(visits.group_by("user_id").agg(pl.col("poi_id").n_unique()).iter_rows())
    for (user,), user_rows in recommendations.group_by("user_id"):
        assert user_rows["rank"].to_list() == list(range(1, 16 - visited_counts.pop(user) + 1))
        assert user_rows["score"].is_sorted(descending=True)
        assert user_rows.filter(~pl.col("is_new"))["score"].sum() == pytest.approx(1, abs=1e-4) or user_rows.height == 1
    assert not visited_counts


def test_single_user_result_matches_published_recommendations(city):
    for user in ("u001", "u020", "u100"):
        expected = city.table("recommendations").filter(user_id=user).head(8)
        assert city.recommend(user_id=user, n=8)["poi_id"].to_list() == expected["poi_id"].to_list()


def test_new_and_existing_poi_scores_have_same_scale(city):
    mean_scores = dict(city.table("recommendations").group_by("is_new").agg(pl.col("score").mean()).iter_rows())
    assert 0.3 < mean_scores[True] / mean_scores[False] < 3


def test_cold_start_user_gets_similar_pois_with_explanations(city):
    gardens = city.table("pois").filter(category="garden")
    recommendations = city.recommend(visited=gardens["name"].head(2).to_list(), n=20)
    anonymous_ranking = city.recommend(n=20)
    is_other_garden = pl.col("poi_id").is_in([*gardens["poi_id"][2:], "new-1"])
    assert (
        recommendations.filter(is_other_garden)["rank"].mean()
        < anonymous_ranking.filter(is_other_garden)["rank"].mean() - 2
    )
    assert not set(recommendations["poi_id"]) & set(gardens["poi_id"].head(2))
    assert set() < set(recommendations["because"].explode().drop_nulls()) <= set(gardens["name"].head(2))
    assert anonymous_ranking["because"].list.len().sum() == 0


def test_context_boosts_outdoor_pois_in_summer_and_demotes_them_in_rain(city):
    outdoor_ids = city.table("pois").filter(pl.col("category").is_in(["garden", "quay"]))["poi_id"].implode()

    def compute_outdoor_share(**context):
        recommendations = city.recommend(n=20, **context)
        return (
            recommendations.filter(pl.col("poi_id").is_in(outdoor_ids))["score"].sum() / recommendations["score"].sum()
        )

    assert (
        compute_outdoor_share(at="2026-07-04 10:00", sky="sunny")
        > compute_outdoor_share()
        > compute_outdoor_share(at="2026-01-06", sky="Rainy")
    )


def test_explanation_cites_only_visits_that_raise_score(city):
    pois, explanation_count = city.table("pois"), 0
    name_by_poi_id = dict(pois.select("poi_id", "name").iter_rows())
    for visited_ids in (pois["poi_id"].gather_every(5, offset).to_list() for offset in range(5)):
        recommendations = city.recommend(visited=visited_ids, n=20).filter(~pl.col("is_new"))
        for poi_id in visited_ids:
            ablated = city.recommend(visited=[other_id for other_id in visited_ids if other_id != poi_id], n=20)
            ablated = ablated.filter(pl.col("poi_id") != poi_id)
            joined = recommendations.join(ablated.with_columns(rank=pl.int_range(1, pl.len() + 1)), on="poi_id")
            for row in joined.filter(pl.col("because").list.contains(name_by_poi_id[poi_id])).iter_rows(named=True):
                assert row["score_right"] < row["score"]
                explanation_count += 1
            assert (
                joined.filter(pl.col("rank_right") < pl.col("rank") - 1)["because"]
                .explode()
                .ne_missing(name_by_poi_id[poi_id])
                .all()
            )
    assert explanation_count > 10


def test_like_avoid_and_near_options_apply(city):
    pois = city.table("pois")
    last_category = city.recommend("u001", 20).filter(~pl.col("is_new"))["category"][-1]
    assert city.recommend("u001", 1, like=last_category)["category"].item() == last_category
    assert last_category not in city.recommend("u001", 20, avoid=[last_category])["category"]
    point = pois.select("lat", "lon").row(3)
    distances_km = pl.Series(compute_distance_km(*point, pois["lat"], pois["lon"]))
    within_radius = city.recommend(n=20, near=point, within_km=distances_km.median()).filter(~pl.col("is_new"))
    assert set(within_radius["poi_id"]) == set(pois.filter(distances_km <= distances_km.median())["poi_id"])
    assert within_radius["distance_km"].sort().to_list() == pytest.approx(
        distances_km.sort().head(within_radius.height).to_list(), abs=1e-6
    )
    wide_radius = city.recommend(n=20, near=point, within_km=100)
    assert city.recommend(n=20, near=point)["distance_km"][:5].mean() < wide_radius["distance_km"][:5].mean()


def test_near_excludes_named_place_but_not_place_at_coordinates(city):
    poi_id, name, *point = city.table("pois").select("poi_id", "name", "lat", "lon").row(3)
    near_point_ids = set(city.recommend(n=20, near=tuple(point))["poi_id"])
    assert near_point_ids - set(city.recommend(n=20, near=name)["poi_id"]) == {poi_id}


@pytest.mark.filterwarnings("ignore::geoassets.NoEffectWarning")
@pytest.mark.parametrize("history", [{}, {"user_id": "u001"}])
def test_at_excludes_closed_places_and_fills_list_with_open_ones(city, history):
    hours_by_id = dict(city.table("pois").select("poi_id", "opening_hours").drop_nulls().rows())
    eligible_ids = set(city.recommend(n=20, **history)["poi_id"]) & hours_by_id.keys()
    closed_count = 0
    for at in (datetime(2027, 5, 10, 11), datetime(2027, 5, 11, 11), datetime(2027, 5, 15, 22)):
        open_ids = {poi_id for poi_id in eligible_ids if OpeningHours(hours_by_id[poi_id]).is_open(at)}
        recommendations = city.recommend(n=20, at=at, **history)
        assert set(recommendations["poi_id"]) & hours_by_id.keys() == open_ids
        assert recommendations.filter(pl.col("poi_id").is_in(open_ids))["note"].is_null().all()
        assert city.recommend(n=2, at=at, **history)["poi_id"].equals(recommendations["poi_id"].head(2))
        closed_count += len(eligible_ids - open_ids)
    assert closed_count > 0


def test_rare_open_places_are_retrieved_beyond_candidate_limit():
    place_count, open_indices = 3000, [5, 900, 2999]
    expressions = [f"Mo 00:00-{index // 60 % 20:02}:{index % 60:02} open" for index in range(1, place_count + 1)]
    places = pl.DataFrame({"opening_hours": pl.Series(expressions).scatter(open_indices, "24/7")})
    hours = PlaceHours(places.with_columns(kind=pl.lit("museum"), lat=0.0, lon=0.0))
    weights = np.ones(place_count)
    pool = CandidatePool.from_shares(1 / np.arange(1, place_count + 1), weights)
    retriever = CandidateRetriever(PopularityScorer(), SimpleNamespace(places=[]), [], weights, pool)
    open_retriever = retriever.exclude_closed_places(10, hours, datetime(2027, 5, 12, 22))
    assert open_retriever.retrieve_candidates(10).places.tolist() == open_indices


class PopularityScorer:
    """Retrieves the most popular places of a pool."""

    def build_pool(self, place_weights, max_size, shares):
        return CandidatePool.from_shares(shares, place_weights, max_size)

    def retrieve_candidates(self, history, pool, cold_start_groups, place_weights, candidate_count):
        return SimpleNamespace(places=pool.popularity_order[:candidate_count])


def test_weather_option_warns_without_weather_data(published):
    hills = geoassets.open(published).city("hills")
    with pytest.warns(geoassets.NoEffectWarning, match="when it is sunny"):
        assert hills.recommend(sky="sunny").equals(hills.recommend())
    result = run_cli("recommend", "hills", "--sky=sunny", "--json", "--data", published)
    assert "show no significant pattern when it is sunny" in result.err
    assert json.loads(result.out)


def test_anonymous_ranking_favours_visitors_and_excludes_distant_pois(tmp_path):
    city_directory, names = create_city_directory(tmp_path, "town"), ("Gym", "Tower", "Pier", "Zoo", "Stray")
    rows = (f"{name},{59 if name == 'Stray' else 50},{8 + index / 1000}\n" for index, name in enumerate(names))
    (city_directory / "pois.csv").write_text("name,lat,lon\n" + "".join(rows))
    resident_rows = [f"r{user},Gym,2024-0{month}-01\n" for user in range(20) for month in (1, 2, 3)]
    visitor_rows = [
        f"v{user},{name},2024-01-01\n"
        for name, visitor_count in (("Tower", 6), ("Stray", 9))
        for user in range(visitor_count)
    ]
    (city_directory / "visits.csv").write_text(
        "user_id,poi_id,time\n" + "".join([*resident_rows, *visitor_rows, "r1,Pier,2024-01-01\n"])
    )
    run_refresh(tmp_path)
    assert geoassets.open(tmp_path).city("town").recommend()["name"].to_list() == ["Tower", "Gym", "Pier", "Zoo"]


def test_new_poi_score_depends_on_metadata_and_demotes_car_parks(data_directory):
    city = geoassets.open(data_directory).city("harbour")
    top_poi = city.table("pois").filter(poi_id=city.recommend(n=1)["poi_id"].item()).row(0, named=True)
    rows = [("a", "Annex", top_poi["category"]), ("b", "Somewhere", None), ("c", "Car park Harbour", None)]
    new_pois = pl.DataFrame(rows, ["poi_id", "name", "category"], orient="row")
    new_pois.with_columns(lat=top_poi["lat"], lon=top_poi["lon"]).write_csv(
        data_directory / "cities/harbour/new_pois.csv"
    )
    run_refresh(data_directory)
    recommendations = geoassets.open(data_directory).city("harbour").table("recommendations")
    mean_scores = dict(recommendations.group_by("poi_id").agg(pl.col("score").mean()).iter_rows())
    assert mean_scores[top_poi["poi_id"]] > mean_scores["a"] > 3 * mean_scores["b"] > 9 * mean_scores["c"]
    assert (recommendations.group_by("user_id").last()["poi_id"] == "c").mean() > 0.9


def test_score_multiplier_above_one_increases_negative_score():
    assert apply_score_multipliers(np.array([-1.0, -1.0, 1.0]), np.array([2, 0.5, 2])).tolist() == [-0.5, -2, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"user_id": "u01x"}, "no user 'u01x'. For a new user"),
        ({"like": "musem"}, "Did you mean 'museum'"),
        ({"within_km": 1}, "within_km requires near"),
        ({"near": "1", "within_km": 0}, "within_km must be > 0, got 0"),
        ({"near": (95, 0)}, "Invalid point"),
        ({"visited": ["Lantern Gardn"]}, "Did you mean 'Lantern Garden'"),
        ({"visited": "1,99"}, "no place '99'"),
        ({"sky": "green"}, "one of sunny"),
        ({"at": "soon"}, "Invalid date or time 'soon': expected a value such as"),
        ({"at": 2027}, "Invalid date or time 2027"),
        ({"at": "9999-12-31 23:59"}, "The year of at must be 1901 to 2999, got 9999"),
        ({"n": 0}, "n must be >= 1, got 0"),
    ],
)
def test_invalid_argument_raises_descriptive_error(city, arguments, message):
    with pytest.raises(UserError, match=message):
        city.recommend(**arguments)
