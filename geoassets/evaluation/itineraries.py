"""The leave-one-out protocol of Chen, Ong and Xie (CIKM 2016).

A query is a trajectory of three or more stops, to be predicted from its endpoints and length.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from itertools import permutations, product
from math import comb

import numpy as np
import polars as pl

from geoassets.evaluation.statistics import compute_paired_p_value, compute_standard_error
from geoassets.itineraries.method import Planner
from geoassets.itineraries.methods.default import AnonymousDefaultPlanner, DefaultPlanner
from geoassets.itineraries.methods.markov import MarkovPath
from geoassets.itineraries.methods.simple import Popularity
from geoassets.itineraries.trips import Trips
from geoassets.schemas.itineraries import ItineraryMetrics, ItineraryPredictions

MIN_QUERIES_FOR_COMPARISON = 30
_MAX_QUERIES, _LARGE_CITY_POI_COUNT = 1000, 200
_MAX_SINGLE_FOLD_SHARE = 0.05
"""A sample of at most this share of a city's queries is held out as a single fold."""
_MIN_SAMPLE_SIZE = 100
_DEFAULT_METHODS = ("default", "default_anonymous")
_TRUE_DURATION_METHOD = "perstour"
_Predictions = list[list[tuple[list[int], bool]]]
"""For each query and each of `Planner.variants`, a route of POI indices and whether it is proven optimal."""


def compute_f1(actual: Sequence[object], predicted: Sequence[object]) -> float:
    """Return the F1 score over stops. A repeated stop is credited once, and lowers precision."""
    return 2 * len(set(actual) & set(predicted)) / (len(actual) + len(predicted))


def compute_pairs_f1(actual: Sequence[object], predicted: Sequence[object]) -> float:
    """Return the F1 score over ordered pairs of stops, each credited once."""
    shared_stops = list(set(actual) & set(predicted))

    def compute_precedence_matrix(route: Sequence[object]) -> np.ndarray:
        last_positions = {stop: position for position, stop in enumerate(route)}
        first_positions = {stop: position for position, stop in reversed(list(enumerate(route)))}
        return np.less.outer(
            [first_positions[stop] for stop in shared_stops], [last_positions[stop] for stop in shared_stops]
        )

    shared_pair_count = int((compute_precedence_matrix(actual) & compute_precedence_matrix(predicted)).sum())
    return 2 * shared_pair_count / (comb(len(actual), 2) + comb(len(predicted), 2))


def select_query_trip_indices(trips: Trips, seed: int = 0) -> np.ndarray:
    """Return the sorted indices of the trips to hold out: all with three or more stops, or a sample in a large city."""
    query_trip_indices = np.flatnonzero(trips.lengths >= 3)
    sample_scale = min(1, _LARGE_CITY_POI_COUNT / max(trips.place_count, 1)) ** 2
    sample_size = max(_MIN_SAMPLE_SIZE, int(_MAX_QUERIES * sample_scale))
    return np.sort(np.random.default_rng(seed).permutation(query_trip_indices)[:sample_size])


def predict_held_out(
    method: type[Planner],
    trips: Trips,
    query_trip_indices: np.ndarray,
    seed: int = 0,
    *planner_subclasses: type[Planner],
) -> pl.DataFrame:
    """Return the `itinerary_predictions` rows of `method` for `query_trip_indices`, by cross-validation.

    No model is fitted on any part of the trips that it predicts. The rows of `planner_subclasses` come first. They
    share the fitted models of `method`, so they may differ from `method` only in how they predict.
    """
    if not len(query_trip_indices):
        return ItineraryPredictions.create_empty_frame()
    shuffled_indices = np.random.default_rng(seed).permutation(len(query_trip_indices))
    fold_count = method.folds or (len(query_trip_indices) if trips.place_count <= _LARGE_CITY_POI_COUNT else 10)
    if len(query_trip_indices) <= _MAX_SINGLE_FOLD_SHARE * (trips.lengths >= 3).sum():
        fold_count = 1
    predictions_by_class: dict[type[Planner], _Predictions] = {
        planner_class: [[] for _ in query_trip_indices] for planner_class in (*planner_subclasses, method)
    }
    for fold_indices in np.array_split(shuffled_indices, min(fold_count, len(query_trip_indices))):
        is_train = np.ones(len(trips.lengths), dtype=bool)
        is_train[query_trip_indices[fold_indices]] = False
        train_trips = trips.filter_stops(np.repeat(is_train, trips.lengths))
        poi_indices = np.arange(trips.place_count)
        fold_queries = {index: trips.build_query(query_trip_indices[index]) for index in fold_indices.tolist()}
        if not method.is_sparse:
            train_trips, poi_indices = train_trips.restrict_to_most_visited(
                endpoint for query in fold_queries.values() for endpoint in query[:2]
            )
        fitted_planner = method(seed).fit(train_trips)
        for planner_class, predictions in predictions_by_class.items():
            model = copy(fitted_planner)
            model.__class__ = planner_class
            for index, model.variant in product(fold_queries, method.variants):
                route, is_proven = model.predict(fold_queries[index].reindex_endpoints(poi_indices))
                predictions[index].append((poi_indices[route].tolist(), is_proven))
    return pl.concat(
        _select_best_variants(planner_class.name, trips, query_trip_indices, predictions)
        for planner_class, predictions in predictions_by_class.items()
    )


def _select_best_variants(
    method: str, trips: Trips, query_trip_indices: np.ndarray, predictions: _Predictions
) -> pl.DataFrame:
    """Return prediction rows. Each half of the queries uses the variant with the best pairs-F1 on the other half."""
    variant_indices = np.zeros(len(query_trip_indices), dtype=int)
    for half, other_half in permutations(np.array_split(np.arange(len(query_trip_indices)), 2)):
        if len(predictions[0]) > 1 and len(other_half):
            scores = [
                [compute_pairs_f1(trips.route(query_trip_indices[i]).tolist(), route) for route, _ in predictions[i]]
                for i in other_half
            ]
            variant_indices[half] = np.mean(scores, axis=0).argmax()
    poi_ids = trips.atlas.pois["poi_id"].to_list()
    routes, proven_flags = zip(
        *(predictions[index][variant] for index, variant in enumerate(variant_indices)), strict=True
    )
    return build_prediction_rows(
        method, trips, query_trip_indices, [[poi_ids[stop] for stop in route] for route in routes], proven_flags
    )


def build_prediction_rows(
    method: str,
    trips: Trips,
    query_trip_indices: np.ndarray,
    predicted_routes: Iterable[list[str]],
    proven_flags: Iterable[bool | None],
) -> pl.DataFrame:
    """Return `itinerary_predictions` rows that score `predicted_routes` (lists of POI ids) against the actual trips."""
    poi_ids = trips.atlas.pois["poi_id"].to_list()
    rows = []
    for trip_index, route, is_proven in zip(query_trip_indices.tolist(), predicted_routes, proven_flags, strict=True):
        actual = [poi_ids[stop] for stop in trips.route(trip_index)]
        trajectory_id = trips.trajectory_ids[trip_index]
        rows.append(
            (
                method,
                trajectory_id,
                actual,
                route,
                compute_f1(actual, route),
                compute_pairs_f1(actual, route),
                is_proven,
            )
        )
    return pl.DataFrame(rows, ItineraryPredictions.get_polars_schema(), orient="row")


def compute_itinerary_predictions(trips: Trips) -> pl.DataFrame:
    """Return the `itinerary_predictions` table for the default planners and two fast baselines."""
    query_trip_indices = select_query_trip_indices(trips)
    baselines = [predict_held_out(method, trips, query_trip_indices) for method in (Popularity, MarkovPath)]
    return pl.concat(
        [*baselines, predict_held_out(DefaultPlanner, trips, query_trip_indices, 0, AnonymousDefaultPlanner)]
    )


def summarise_predictions(predictions: pl.DataFrame, city_query_count: int) -> pl.DataFrame:
    """Return the `itinerary_metrics` table, comparing each method with the best other baseline by mean F1.

    `city_query_count` is the number of queries before sampling. The planner `perstour` is given each trip's true
    duration, so it is excluded from the comparisons.
    """
    query_scores = predictions.group_by("method", "trajectory_id", maintain_order=True).agg(
        pl.col("f1", "pairs_f1").mean()
    )
    scores_by_method = {
        str(method): scores for (method,), scores in query_scores.partition_by("method", as_dict=True).items()
    }
    mean_f1 = {method: scores["f1"].to_numpy().mean() for method, scores in scores_by_method.items()}
    rows = []
    for method, scores in scores_by_method.items():
        row = {"method": method, "queries": scores.height, "queries_in_city": city_query_count}
        baselines = [
            other for other in scores_by_method if other not in (method, *_DEFAULT_METHODS, _TRUE_DURATION_METHOD)
        ]
        baseline = max(baselines, key=mean_f1.__getitem__, default=None) if method != _TRUE_DURATION_METHOD else None
        for metric in ("f1", "pairs_f1"):
            values = scores[metric].to_numpy()
            row |= {metric: values.mean(), f"{metric}_error": compute_standard_error(values)}
            if baseline:
                paired_scores = scores.join(scores_by_method[baseline], on="trajectory_id", maintain_order="left")
                differences = (paired_scores[metric] - paired_scores[f"{metric}_right"]).to_numpy()
                row |= {f"{metric}_lead": differences.mean(), f"{metric}_p_value": compute_paired_p_value(differences)}
        rows.append(row | {"compared_with": baseline, "too_small": scores.height < MIN_QUERIES_FOR_COMPARISON})
    return pl.DataFrame(rows, ItineraryMetrics.get_polars_schema())
