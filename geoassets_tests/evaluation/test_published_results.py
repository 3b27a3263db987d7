"""Reproduce the itinerary scores published with Chen's data sets, and check the recommenders on the same cities."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from geoassets.config.section import DEFAULT_SETTINGS
from geoassets.evaluation.itineraries import compute_f1, compute_pairs_f1, predict_held_out, select_query_trip_indices
from geoassets.evaluation.recommendations import compute_warm_metrics
from geoassets.itineraries.registry import PLANNERS
from geoassets.itineraries.trips import Trips
from geoassets.recommend.dataset import Dataset
from geoassets_tests.helpers import build_assets

QUERY_COUNTS = {"edinburgh": 634, "glasgow": 112, "melbourne": 442, "osaka": 47, "toronto": 335}
PUBLISHED_SCORES = {  # (F1, pairs-F1) for each city, in the order of QUERY_COUNTS
    "popularity": [(0.701, 0.436), (0.744, 0.505), (0.607, 0.303), (0.663, 0.365), (0.678, 0.384)],
    "markov_path": [(0.678, 0.400), (0.731, 0.483), (0.582, 0.282), (0.706, 0.442), (0.688, 0.405)],
    "markov": [(0.645, 0.371), (0.725, 0.480), (0.559, 0.266), (0.697, 0.429), (0.669, 0.388)],
    "poi_rank": [(0.700, 0.432), (0.767, 0.547), (0.625, 0.328), (0.745, 0.511), (0.754, 0.518)],
    "rank_markov": [(0.659, 0.393), (0.753, 0.527), (0.595, 0.309), (0.715, 0.466), (0.723, 0.488)],
    "rank_markov_path": [(0.698, 0.428), (0.761, 0.531), (0.628, 0.334), (0.732, 0.489), (0.751, 0.514)],
}
PUBLISHED_METHOD_NAMES = ["PoiPopularity", "MarkovPath", "Markov", "PoiRank", "Rank+Markov", "Rank+MarkovPath"]


@cache
def build_cached_assets(city_directory):
    return build_assets(city_directory, "trajectory_stops", "visit_contexts")


def predict_routes(shared, city, method):
    tables = build_cached_assets(shared / "cities" / city)
    trips = Trips.from_tables(tables.trajectory_stops, tables.pois)
    predictions = predict_held_out(PLANNERS[method], trips, select_query_trip_indices(trips))
    assert predictions.height == QUERY_COUNTS[city]
    return predictions


def compute_mean_scores(predictions):
    return predictions.select("f1", "pairs_f1").mean().row(0)


def get_published_scores(method, city):
    return PUBLISHED_SCORES[method][list(QUERY_COUNTS).index(city)]


@pytest.mark.parametrize("city", QUERY_COUNTS)
def test_metrics_reproduce_published_scores_from_published_routes(shared, city):
    routes = pl.read_csv(shared / f"expected/published-itineraries/{city}.csv", infer_schema=False).select(
        pl.all().str.split(" ")
    )
    for method, column in zip(PUBLISHED_SCORES, PUBLISHED_METHOD_NAMES, strict=True):
        scores = [
            (compute_f1(*route_pair), compute_pairs_f1(*route_pair))
            for route_pair in routes.select("actual", column).iter_rows()
        ]
        assert np.mean(scores, axis=0) == pytest.approx(get_published_scores(method, city), abs=0.00051)


@pytest.mark.parametrize("city", QUERY_COUNTS)
@pytest.mark.parametrize(("method", "tolerance"), [("popularity", 0.005), ("markov_path", 0.015)])
def test_leave_one_out_reproduces_published_scores(shared, city, method, tolerance):
    predictions = predict_routes(shared, city, method)
    assert compute_mean_scores(predictions) == pytest.approx(get_published_scores(method, city), abs=tolerance)
    assert predictions["is_optimal"].all()


@pytest.mark.parametrize("city", ["osaka", "glasgow"])
@pytest.mark.parametrize("method", list(PUBLISHED_SCORES)[2:])
def test_other_published_methods_reproduce_f1_within_tolerance(shared, city, method):
    assert compute_mean_scores(predict_routes(shared, city, method))[0] == pytest.approx(
        get_published_scores(method, city)[0], abs=0.02
    )


def test_default_planner_outperforms_published_methods(shared):
    predictions_by_city = {city: predict_routes(shared, city, "default") for city in QUERY_COUNTS}
    assert (
        np.mean([compute_mean_scores(predictions) for predictions in predictions_by_city.values()], axis=0)
        > (0.735, 0.510)
    ).all()
    for city in set(QUERY_COUNTS) - {"osaka"}:
        assert (
            np.array(compute_mean_scores(predictions_by_city[city]))
            > np.max([get_published_scores(method, city) for method in PUBLISHED_SCORES], axis=0)
        ).all()
        assert (
            predictions_by_city[city]["predicted"]
            .list.n_unique()
            .equals(predictions_by_city[city]["actual"].list.len(), check_names=False)
        )


def test_wmf_matches_popularity_and_default_outperforms_both(shared):
    cities = [build_cached_assets(shared / "cities" / city) for city in QUERY_COUNTS]
    scores = pl.concat(
        compute_warm_metrics(Dataset.from_tables(city.visits, city.pois, city.visit_contexts), DEFAULT_SETTINGS)
        for city in cities
    )
    scores = scores.filter(metric="ndcg", n=10)
    mean_ndcg = dict(scores.group_by("method").agg(pl.col("value").mean()).iter_rows())
    assert scores.filter(method="popularity")["users"].sum() == 892
    assert mean_ndcg["popularity"] == pytest.approx(0.417, abs=0.002)
    assert mean_ndcg["default"] > 1.08 * mean_ndcg["wmf"] >= 1.08 * mean_ndcg["popularity"]
