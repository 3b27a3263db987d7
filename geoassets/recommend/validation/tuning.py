"""Hyperparameter tuning on a validation split, with the same trial budget for every method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from geoassets.common.parallelism import map_in_threads
from geoassets.config.section import DEFAULT_SETTINGS, Settings
from geoassets.recommend.caching import cache_per_dataset
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import Parameters, Recommender
from geoassets.recommend.validation.metrics import compute_ndcg
from geoassets.recommend.validation.splits import Split, split_warm_start

MAX_TUNING_TRIALS = 12
"""The maximum number of parameter sets tried per method."""
_MAX_USERS_RANGE = (300, 3000)
_SCORE_BUDGET = 15_000_000
"""The users × places scores per validation. The user count that follows is clipped to `_MAX_USERS_RANGE`."""


class TuningLimits(NamedTuple):
    """Size limits of the tuning data. Penalties scale with `Dataset.spectral_scale`, so they suit the full data."""

    max_users: int
    max_pairs: int
    """The number of visited (user, place) pairs."""


BENCHMARK_TUNING_LIMITS, REFRESH_TUNING_LIMITS = TuningLimits(30_000, 400_000), TuningLimits(4000, 40_000)
"""The limits for `geoassets benchmark` and for `geoassets refresh`, respectively."""


def compute_validation_score(model: Recommender, split: Split) -> float:
    """Return the mean nDCG@10 of `model` on `split`, subsampling its users to fit `_SCORE_BUDGET`."""
    max_users = np.clip(_SCORE_BUDGET // split.train.shape[1], *_MAX_USERS_RANGE)
    users = split.users[:: 1 + len(split.users) // max_users]
    return float(compute_ndcg(*split.compute_hits(users, split.rank_places(model, users, 10)), 10).mean())


def tune_parameters(
    method: type[Recommender],
    dataset: Dataset,
    settings: Settings = DEFAULT_SETTINGS,
    make_split: Callable[[Dataset], Split] = split_warm_start,
    sample: TuningLimits = BENCHMARK_TUNING_LIMITS,
) -> Parameters:
    """Return the best of the parameter sets of `method`, validated on `make_split` of a `sample` of `dataset`."""
    user_stride = max(1, -(-dataset.shape[0] // sample.max_users), -(-dataset.counts.nnz // sample.max_pairs))
    return _select_best_parameters(dataset, method, settings, make_split, user_stride)


@cache_per_dataset
def _select_best_parameters(
    dataset: Dataset,
    method: type[Recommender],
    settings: Settings,
    make_split: Callable[[Dataset], Split],
    user_stride: int,
) -> Parameters:
    parameter_sets = method.get_candidates_for_settings(dataset, settings)[:MAX_TUNING_TRIALS]
    if len(parameter_sets) == 1:
        return parameter_sets[0]
    split = _build_validation_split(dataset, make_split, user_stride)
    if not len(split.users) or method.find_missing_requirement(split.train):
        return parameter_sets[0]

    def score_parameters(parameters: Parameters) -> float:
        return compute_validation_score(method(parameters, 0, settings).fit(split.train), split)

    # The first trial runs alone, because it fills the caches that the others share.
    first_score = score_parameters(parameter_sets[0])
    scores = [first_score, *map_in_threads(score_parameters, parameter_sets[1:], None if method.is_thread_safe else 1)]
    return parameter_sets[scores.index(max(scores))]


@cache_per_dataset
def _build_validation_split(dataset: Dataset, make_split: Callable[[Dataset], Split], user_stride: int) -> Split:
    return make_split(dataset.subsample_users(user_stride) if user_stride > 1 else dataset)
