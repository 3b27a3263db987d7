"""The six recommendation protocols, each a series of train/test splits.

`cold` and `paper_cold` are `warm` and `paper` with `_COLD_POI_SHARE` of the visited POIs removed from training.
`new_only` cross-validates over the POIs with pictures.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from geoassets.recommend.dataset import Dataset
from geoassets.recommend.validation.splits import (
    Split,
    remove_training_places,
    split_by_date,
    split_by_date_without_revisits,
    split_cold_start,
    split_warm_start,
)

_SPLIT_FUNCTIONS = {
    "warm": split_warm_start,
    "future": split_by_date_without_revisits,
    "cold": split_warm_start,
    "paper": split_by_date,
    "paper_cold": split_by_date,
}
PROTOCOLS = (*_SPLIT_FUNCTIONS, "new_only")
SEED_COUNT, REPEAT_COUNT = 3, 10
_COLD_POI_SHARE = 0.05
_FOLD_COUNT = 5
_MIN_POIS_WITH_PICTURES = 10


@dataclass(frozen=True)
class Trial:
    """One split of a protocol, identified by its seed and fold."""

    protocol: str
    seed: int
    fold: int
    split: Split
    split_for_validation: Callable[[Dataset], Split]
    """Splits the training set again, for hyperparameter tuning."""


def find_missing_input(protocol: str, dataset: Dataset) -> str | None:
    """Return a description of the input that `protocol` needs and `dataset` lacks, or None."""
    if protocol == "new_only":
        return (
            None
            if len(_find_pois_with_pictures(dataset)) >= _MIN_POIS_WITH_PICTURES
            else "pictures of at least ten visited places"
        )
    if protocol == "future" or protocol.startswith("paper"):
        return (
            None
            if len(_SPLIT_FUNCTIONS[protocol](dataset).users)
            else "users with dated visits on both sides of the cut"
        )
    return None if len(split_warm_start(dataset).users) else "users with five or more visits"


def generate_trials(
    protocol: str, dataset: Dataset, seed_count: int = SEED_COUNT, repeats: int = REPEAT_COUNT
) -> Iterator[Trial]:
    """Yield the trials of `protocol`: `repeats` cross-validations for `new_only`, otherwise one trial per seed."""
    if protocol == "new_only":
        for seed in range(repeats):
            yield from generate_new_place_trials(dataset, seed)
        return
    split_dataset = _SPLIT_FUNCTIONS[protocol]
    split = split_dataset(dataset)
    visited_poi_indices = np.flatnonzero(split.train.visitors)
    cold_poi_count = int(np.ceil(_COLD_POI_SHARE * len(visited_poi_indices)))
    for seed in range(seed_count):
        cold_poi_indices = np.random.default_rng(seed).permutation(visited_poi_indices)[:cold_poi_count]
        yield Trial(
            protocol,
            seed,
            0,
            remove_training_places(split, cold_poi_indices) if "cold" in protocol else split,
            split_dataset,
        )


def generate_new_place_trials(dataset: Dataset, seed: int) -> Iterator[Trial]:
    """Yield a trial for each fold of the visited POIs with pictures, except folds without test users."""
    shuffled_poi_indices = np.random.default_rng(seed).permutation(_find_pois_with_pictures(dataset))
    for fold, poi_indices in enumerate(np.array_split(shuffled_poi_indices, _FOLD_COUNT)):
        if len((split := split_cold_start(dataset, poi_indices)).users):
            yield Trial("new_only", seed, fold, split, _hold_out_quarter_of_pois)


def _find_pois_with_pictures(dataset: Dataset) -> np.ndarray:
    return np.flatnonzero(dataset.content.has_pictures & (dataset.visitors > 0))


def _hold_out_quarter_of_pois(dataset: Dataset) -> Split:
    return split_cold_start(dataset, np.random.default_rng(0).permutation(_find_pois_with_pictures(dataset))[::4])
