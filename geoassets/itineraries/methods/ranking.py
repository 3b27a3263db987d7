"""Chen, Ong and Xie's ranking support vector machine (RankSVM) over POIs, alone and with their Markov chain."""

from functools import cached_property

import numpy as np

from geoassets.common.jit import jit_compile
from geoassets.itineraries.method import Planner
from geoassets.itineraries.methods.markov import MarkovPath, RepeatingWalkPlanner
from geoassets.itineraries.trips import Query, Trips

_LOSS_WEIGHT = 10
"""The constant C in the objective of `fit_rank_svm`."""
_MAX_NEWTON_STEPS = 30
_MAX_TRAINING_QUERIES = 1500


def compute_rank_features(trips: Trips, queries: np.ndarray) -> np.ndarray:
    """Return features with shape (queries, POIs, features). Each row of `queries` is (start, end, length)."""
    atlas = trips.atlas
    shape = (len(queries), trips.place_count)
    statistics = np.stack([trips.visitors, trips.stop_counts, trips.mean_stays])
    columns = [
        *np.where(np.eye(atlas.categories.max() + 1)[:, atlas.categories], 1, -1),
        *np.where(np.eye(trips.clusters.max() + 1)[:, trips.clusters], 1, -1),
        *np.where(statistics < 1, -10, np.log10(np.maximum(statistics, 1))),
        queries[:, 2:],
    ]
    for endpoints in queries[:, :2].T:
        columns.append(atlas.km[endpoints])
        columns += [np.where(labels == labels[endpoints, None], 1, -1) for labels in (atlas.categories, trips.clusters)]
        columns += [statistic - statistic[endpoints, None] for statistic in statistics]
    return np.stack([np.broadcast_to(column, shape) for column in columns], axis=2, dtype=np.float64)


def fit_rank_svm(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return RankSVM weights for `features` (queries, POIs, features) and `labels` (queries, POIs).

    Newton's method minimises ½‖w‖² + C Σ max(0, 1 − w·(xᵢ − xⱼ))² over each query's pairs with labelᵢ > labelⱼ.
    """
    feature_count = features.shape[2]
    flat_features = features.reshape(-1, feature_count)
    weights = np.zeros(feature_count)

    def evaluate_objective(weights: np.ndarray, with_hessian: bool) -> tuple[float, np.ndarray, np.ndarray]:
        loss, score_gradients, hessian_product = _compute_pairwise_loss(
            features, (flat_features @ weights).reshape(labels.shape), labels, with_hessian
        )
        return weights @ weights / 2 + _LOSS_WEIGHT * loss, score_gradients, hessian_product

    for _ in range(_MAX_NEWTON_STEPS):
        objective_value, score_gradients, hessian_product = evaluate_objective(weights, True)
        gradient = weights + _LOSS_WEIGHT * score_gradients.ravel() @ flat_features
        newton_step = np.linalg.solve(
            np.eye(feature_count) + _LOSS_WEIGHT * flat_features.T @ hessian_product.reshape(-1, feature_count),
            gradient,
        )
        if newton_step @ gradient < 1e-6 * objective_value:
            break
        while evaluate_objective(weights - newton_step, False)[0] > objective_value:
            newton_step /= 2
        weights = weights - newton_step
    return weights


@jit_compile(fastmath=True)
def _compute_pairwise_loss(
    features: np.ndarray, scores: np.ndarray, labels: np.ndarray, with_hessian: bool
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the squared hinge loss, its gradient in `scores`, and its Hessian in `scores` times `features`.

    The Hessian is twice the Laplacian of the violated pairs. The product is empty unless `with_hessian`.
    """
    loss = 0.0
    score_gradients = np.zeros(scores.shape)
    hessian_product = np.zeros(features.shape if with_hessian else (0, 0, 0))
    feature_count = features.shape[2] if with_hessian else 0
    for query in range(len(labels)):
        for preferred_poi in range(labels.shape[1]):
            if labels[query, preferred_poi] <= 0:
                continue
            for other_poi in range(labels.shape[1]):
                margin_violation = 1 - scores[query, preferred_poi] + scores[query, other_poi]
                if labels[query, preferred_poi] > labels[query, other_poi] and margin_violation > 0:
                    loss += margin_violation**2
                    score_gradients[query, preferred_poi] -= 2 * margin_violation
                    score_gradients[query, other_poi] += 2 * margin_violation
                    for feature in range(feature_count):
                        difference = 2 * (features[query, preferred_poi, feature] - features[query, other_poi, feature])
                        hessian_product[query, preferred_poi, feature] += difference
                        hessian_product[query, other_poi, feature] -= difference
    return loss, score_gradients, hessian_product


class PoiRank(Planner):
    """Visits the POIs that rank highest for the query, in descending order."""

    name = "poi_rank"
    orders_by_score = True

    @cached_property
    def _rank_weights(self) -> np.ndarray:
        """Weights for the raw features. They are fitted on features scaled to [-1, 1]."""
        trips = self.trips
        poi_count = self.trips.place_count
        training_trips = np.flatnonzero(trips.lengths > 2)
        trip_queries = np.stack(
            [
                trips.places[trips.starts[training_trips]],
                trips.places[trips.starts[training_trips + 1] - 1],
                trips.lengths[training_trips],
            ],
            1,
        )
        queries, query_index_by_trip = np.unique(trip_queries, axis=0, return_inverse=True)
        labels = np.zeros((len(queries), poi_count))
        for trip_index, query_index in zip(training_trips.tolist(), query_index_by_trip.ravel().tolist(), strict=True):
            labels[query_index, trips.route(trip_index)[1:-1]] += 1
        stride = 1 + len(queries) * max(poi_count, 100) // (_MAX_TRAINING_QUERIES * 100)
        features = np.ascontiguousarray(compute_rank_features(trips, queries[::stride])[:, self.is_candidate])
        if not features.size:
            return np.zeros(features.shape[2])
        half_range = np.ptp(features, axis=(0, 1)) / 2
        scale = np.divide(1, half_range, out=np.zeros_like(half_range), where=half_range > 0)
        return fit_rank_svm(features * scale, np.ascontiguousarray(labels[::stride, self.is_candidate])) * scale

    def compute_rank_scores(self, query: Query) -> np.ndarray:
        """Return the RankSVM score of each POI for `query`."""
        return compute_rank_features(self.trips, np.array([query[:3]]))[0] @ self._rank_weights

    def compute_log_probabilities(self, query: Query) -> np.ndarray:
        """Return the log softmax of the rank scores for `query`."""
        from scipy.special import log_softmax

        return log_softmax(self.compute_rank_scores(query))

    def gains(self, query: Query) -> np.ndarray:
        return np.exp(self.compute_log_probabilities(query))


class RankMarkovPath(PoiRank, MarkovPath):
    """Scores a step as α × the log softmax of the rank score + (1 − α) × the log transition probability."""

    name = "rank_markov_path"
    orders_by_score = False
    variants = (0.1, 0.3, 0.5, 0.7, 0.9)

    def gains(self, query: Query) -> np.ndarray:
        return self.variant * self.compute_log_probabilities(query) + (1 - self.variant) * self.log_transitions


class RankMarkov(RepeatingWalkPlanner, RankMarkovPath):
    """Predicts the best walk under the scores of `RankMarkovPath`, so it may repeat POIs."""

    name = "rank_markov"
