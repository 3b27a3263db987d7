"""Train/test splits of the visits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from geoassets.common.arrays import find_top_column_indices
from geoassets.common.encoding import hash_strings
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import InvalidScoresError, Recommender

_TRAINING_SHARE = 0.8
_MAX_SCORES_PER_BATCH = 2_000_000


@dataclass(frozen=True)
class Split:
    """A training dataset and the test places of each user."""

    train: Dataset
    relevant: sparse.csr_matrix
    """Users × places, nonzero for the test places. Users without any are not scored."""
    excludes_visited: bool = True
    candidate_mask: np.ndarray | None = None
    """A mask of the places to rank, or None for all."""

    @property
    def users(self) -> np.ndarray:
        """The indices of the users who have a relevant place."""
        return np.flatnonzero(self.relevant.getnnz(axis=1))

    def rank_places(self, model: Recommender, users: np.ndarray, list_length: int) -> np.ndarray:
        """Return the `list_length` best places of each of `users`, padded with -1.

        Raise `InvalidScoresError` if the scores of `model` have the wrong shape or contain NaN.
        """
        ranked_places = np.full((len(users), list_length), -1, dtype=np.int32)
        batch_size = max(1, _MAX_SCORES_PER_BATCH // max(self.train.shape[1], 1))
        tie_order = self._tie_order
        # Some methods give all places in `candidate_mask` the same score, and a fixed order could favour those methods.
        if self.candidate_mask is not None:
            tie_order = np.random.default_rng(model.seed).permutation(tie_order)
            tie_order = tie_order[self.candidate_mask[tie_order]]
        for start in range(0, len(users), batch_size):
            user_batch = users[start : start + batch_size]
            scores = np.maximum(np.asarray(model.scores(user_batch), dtype=np.float32), np.finfo(np.float32).min)
            if scores.shape != (len(user_batch), self.train.shape[1]) or np.isnan(scores.max()):
                raise InvalidScoresError(
                    f"{model.name}.scores must return shape {(len(user_batch), self.train.shape[1])} (users, places) "
                    f"without NaN, got shape {scores.shape} with {np.isnan(scores).sum()} NaN values"
                )
            if self.excludes_visited:
                scores[self.train.visited[user_batch].nonzero()] = -np.inf
            top_indices = find_top_column_indices(scores, list_length, tie_order)
            is_ranked = np.take_along_axis(scores, top_indices, 1) > -np.inf
            ranked_places[start : start + batch_size, : top_indices.shape[1]] = np.where(is_ranked, top_indices, -1)
        return ranked_places

    @cached_property
    def _tie_order(self) -> np.ndarray:
        """A pseudo-random order for breaking ties, because the input order of places often follows popularity."""
        return np.argsort(hash_strings(self.train.pois["poi_id"]))

    def compute_hits(self, users: np.ndarray, ranked_places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return whether each of `ranked_places` is relevant, and the number of relevant places of each of `users`."""
        rows, columns = self.relevant[users].nonzero()
        key_stride = self.train.shape[1] + 1
        ranked_keys = np.arange(len(users))[:, None] * key_stride + ranked_places + 1
        relevant_keys = rows.astype(np.int64) * key_stride + columns + 1
        return np.isin(ranked_keys, relevant_keys), self.relevant.getnnz(axis=1)[users]


def split_warm_start(dataset: Dataset) -> Split:
    """Return a split that trains on each user's first 80% of visits, and tests on the places first visited later."""
    position, visit_count = (
        dataset.visits.select(position=pl.int_range(pl.len()).over("user"), count=pl.len().over("user")).to_numpy().T
    )
    is_training = position < np.ceil(_TRAINING_SHARE * visit_count - 1e-9)
    train = dataset.filter_visits(is_training)
    return Split(train, _exclude_training_pairs(dataset.filter_visits(~is_training).visited, train))


def split_by_date(dataset: Dataset) -> Split:
    """Return a temporal split at the 80th percentile of all visit times.

    Every place visited later is relevant, revisits included, for the users who have training visits.
    """
    times = dataset.visits["time"]
    cutoff = times.quantile(_TRAINING_SHARE, "lower") if times.count() else None
    is_later = (times > cutoff).fill_null(False).to_numpy() if cutoff else np.zeros(len(times), dtype=bool)
    train = dataset.filter_visits(~is_later)
    return Split(train, _keep_training_users(dataset.filter_visits(is_later).visited, train), excludes_visited=False)


def split_by_date_without_revisits(dataset: Dataset) -> Split:
    """Return the temporal split of `split_by_date` without revisits among the relevant places, as in serving."""
    split = split_by_date(dataset)
    return Split(split.train, _exclude_training_pairs(split.relevant, split.train))


def remove_training_places(split: Split, places: np.ndarray) -> Split:
    """Return `split` with all training visits to `places` removed, and the same relevant places."""
    train = split.train.filter_visits(~np.isin(split.train.places, places))
    return Split(train, split.relevant, split.excludes_visited)


def split_cold_start(dataset: Dataset, places: np.ndarray) -> Split:
    """Return a cold-start split that holds out all visits to `places`, and ranks only those places.

    Only users with both training and held-out visits are scored.
    """
    is_held_out = np.isin(np.arange(dataset.shape[1]), places)
    train = dataset.filter_visits(~is_held_out[dataset.places])
    return Split(
        train,
        _keep_training_users(dataset.filter_visits(is_held_out[dataset.places]).visited, train),
        candidate_mask=is_held_out,
    )


def _exclude_training_pairs(visited: sparse.csr_matrix, train: Dataset) -> sparse.csr_matrix:
    return _drop_zeros(visited - visited.multiply(train.visited))


def _keep_training_users(visited: sparse.csr_matrix, train: Dataset) -> sparse.csr_matrix:
    return _drop_zeros(visited.multiply((train.visited.getnnz(axis=1) > 0)[:, None]))


def _drop_zeros(matrix: sparse.spmatrix) -> sparse.csr_matrix:
    matrix = sparse.csr_matrix(matrix)
    matrix.eliminate_zeros()
    return matrix
