"""Score recommenders on a train/test split."""

import numpy as np
import polars as pl

from geoassets.common.arrays import lists_to_matrix, matrix_to_lists
from geoassets.config.recommend import ServingSettings
from geoassets.config.section import Settings
from geoassets.evaluation.statistics import compute_standard_error
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import Recommender
from geoassets.recommend.methods.cnnmf import Cnnmf
from geoassets.recommend.methods.item_knn import ItemKnn
from geoassets.recommend.methods.near_popular import NearPopular
from geoassets.recommend.methods.popularity import Popularity
from geoassets.recommend.methods.two_stage import TwoStageRecommender
from geoassets.recommend.methods.wmf import Wmf
from geoassets.recommend.validation.metrics import RANK_CUTOFFS, RANKING_METRICS
from geoassets.recommend.validation.splits import Split, split_warm_start
from geoassets.recommend.validation.tuning import REFRESH_TUNING_LIMITS, tune_parameters
from geoassets.schemas.recommend import RecommendationMetrics

_MIN_TEST_USERS, _MAX_TEST_USERS = 1000, 10_000
_MAX_SCORED_USER_POI_PAIRS = 50_000_000


def sample_test_users(split: Split, max_users: int = _MAX_TEST_USERS) -> np.ndarray:
    """Return the indices of the test users of `split`, or an evenly spaced sample of at most `max_users`."""
    return split.users[:: 1 + len(split.users) // (max_users + 1)]


def score_rankings(split: Split, user_indices: np.ndarray, rankings: np.ndarray) -> pl.DataFrame:
    """Return a row per user, with each metric as a list over `CUTOFFS`. `rankings` has POI indices, a row per user."""
    hits, relevant_counts = split.compute_hits(user_indices, rankings)
    columns = {
        name: matrix_to_lists(np.stack([metric(hits, relevant_counts, cutoff) for cutoff in RANK_CUTOFFS], axis=1))
        for name, metric in RANKING_METRICS.items()
    }
    return pl.DataFrame({"user_id": split.train.user_ids.gather(user_indices), **columns})


def score_model(model: Recommender, split: Split, user_indices: np.ndarray | None = None) -> pl.DataFrame:
    """Return the metrics of a fitted `model` for each of `user_indices`, by default the sampled test users."""
    user_indices = sample_test_users(split) if user_indices is None else user_indices
    return score_rankings(split, user_indices, split.rank_places(model, user_indices, max(RANK_CUTOFFS)))


def compute_warm_metrics(dataset: Dataset, settings: Settings) -> pl.DataFrame:
    """Return the `recommendation_metrics` table on the warm-start split: `Serving.method`, then fast baselines."""
    split = split_warm_start(dataset)
    max_users = int(np.clip(_MAX_SCORED_USER_POI_PAIRS // max(dataset.shape[1], 1), _MIN_TEST_USERS, _MAX_TEST_USERS))
    user_indices = sample_test_users(split, max_users)
    served_method = {method.name: method for method in (TwoStageRecommender, Cnnmf, Popularity)}[
        settings[ServingSettings].method
    ]
    rows = []
    for method in dict.fromkeys((served_method, Popularity, NearPopular, ItemKnn, Wmf, TwoStageRecommender)):
        if not len(user_indices) or method.find_missing_requirement(split.train):
            continue
        parameters = tune_parameters(method, split.train, settings, sample=REFRESH_TUNING_LIMITS)
        model = method(parameters, 0, settings).fit(split.train)
        scores = score_model(model, split, user_indices)
        for metric in RANKING_METRICS:
            for cutoff, values in zip(RANK_CUTOFFS, lists_to_matrix(scores[metric]).astype(np.float64).T, strict=True):
                rows.append(
                    ("warm", method.name, metric, cutoff, values.mean(), compute_standard_error(values), len(values))
                )
    return pl.DataFrame(rows, RecommendationMetrics.get_polars_schema(), orient="row")
