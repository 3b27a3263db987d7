"""The ranker's training examples: a user's history up to a cutoff, and as labels the places first visited next."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geoassets.common.encoding import hash_integer_rows
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.ranker.distances import compute_city_scale_km
from geoassets.recommend.ranker.histories import Histories, Timeline

_EXAMPLES_PER_USER, _EXAMPLE_LIMIT_RANGE = 2, (40_000, 200_000)
"""Limits on the example count. Further examples are early prefixes of long histories, and did not improve ranking."""
_LABEL_WINDOW_FRACTION = 0.25
"""The length of a label window, as a fraction of the history or of the city's visits before the cutoff date."""
_CUTOFF_QUANTILES = np.arange(0.2, 0.95, 0.1)
"""The cutoff dates, as quantiles of the visit times."""
_GRID_CELL_SIZE = 0.8
"""The cell width in `from_grid_cells`, in units of `compute_city_scale_km`."""


@dataclass(frozen=True)
class TrainingExamples:
    """Training examples as ranges of the visits in `timeline`.

    Example i has `start_indices[i]:end_indices[i]` as history, and `end_indices[i]:label_end_indices[i]` as label
    window. A new place is one that is not in the example's history.
    """

    timeline: Timeline
    users: np.ndarray
    start_indices: np.ndarray
    end_indices: np.ndarray
    label_end_indices: np.ndarray
    next_visit_indices: np.ndarray
    """The index of the first visit to a new place in each label window."""
    label_counts: np.ndarray
    """The number of new places in each label window."""
    weights: np.ndarray
    """The weight of each of an example's labels."""

    @classmethod
    def from_visit_cutoffs(cls, dataset: Dataset, timeline: Timeline, seed: int) -> "TrainingExamples":
        """Return examples made by shortening each history by a fifth at a time, so each new place is a label once."""
        user_starts = dataset.user_starts
        users = np.random.default_rng(seed).permutation(dataset.shape[0])
        cutoffs = []
        label_ends = np.diff(user_starts)[users]
        while len(users := users[label_ends > 1]):
            label_ends = label_ends[label_ends > 1]
            history_ends = (label_ends / (1 + _LABEL_WINDOW_FRACTION)).astype(np.int64)
            cutoffs.append(
                [users, user_starts[users], user_starts[users] + history_ends, user_starts[users] + label_ends]
            )
            label_ends = history_ends
        return cls._from_cutoffs(dataset, timeline, cutoffs, 0.25)

    @classmethod
    def from_date_cutoffs(cls, dataset: Dataset, timeline: Timeline, seed: int) -> "TrainingExamples":
        """Return examples made by cutting all histories at common dates, which mostly fall between a user's trips."""
        days = timeline.days
        users = np.random.default_rng(seed).permutation(dataset.shape[0])
        history_starts = dataset.user_starts[users]
        cutoffs = []
        for quantile in _CUTOFF_QUANTILES[::-1]:
            dates = np.nanquantile(days, [quantile, min(quantile * (1 + _LABEL_WINDOW_FRACTION), 1)])
            visit_counts = (np.bincount(dataset.users[~(days > date)], minlength=len(users))[users] for date in dates)
            cutoffs.append([users, history_starts, *(history_starts + count for count in visit_counts)])
        return cls._from_cutoffs(dataset, timeline, cutoffs, 0)

    @classmethod
    def from_grid_cells(cls, dataset: Dataset, timeline: Timeline, seed: int) -> "TrainingExamples":
        """Return examples for undated visits, ordering each user's visits by the cells of a randomly shifted grid.

        The cells approximate trips. With a random order, the model would learn that users continue near any place that
        they have visited.
        """
        shifts = np.random.default_rng(seed).random((dataset.shape[0], 3))[dataset.users]
        cells = np.floor(
            np.nan_to_num(dataset.content.points)[dataset.places] / (_GRID_CELL_SIZE * compute_city_scale_km(dataset))
            + shifts
        )
        order = np.lexsort((hash_integer_rows(dataset.users, *cells.astype(np.int64).T), dataset.users))
        return cls.from_visit_cutoffs(
            replace(dataset, visits=dataset.select_core_columns().visits[order]), timeline.select_visits(order), seed
        )

    @classmethod
    def _from_cutoffs(
        cls, dataset: Dataset, timeline: Timeline, cutoffs: list[list[np.ndarray]], damping_exponent: float
    ) -> "TrainingExamples":
        """Return the examples of the `cutoffs` that have a label, up to `_EXAMPLES_PER_USER` times the user count.

        That limit is clipped to `_EXAMPLE_LIMIT_RANGE`. The latest cutoffs come first, so truncation keeps all users.
        Each of `cutoffs` is [users, history starts, history ends, label window ends]. Label weights are divided by the
        user's example count to the power `damping_exponent`.
        """
        _, history_starts, history_ends, label_ends = columns = np.hstack([np.zeros((4, 0), dtype=np.int64), *cutoffs])
        first_visit_counts = np.cumsum(np.append(0, dataset.is_first_visit))
        has_label = (history_ends > history_starts) & (
            first_visit_counts[label_ends] > first_visit_counts[history_ends]
        )
        max_examples = np.clip(_EXAMPLES_PER_USER * dataset.shape[0], *_EXAMPLE_LIMIT_RANGE)
        users, history_starts, history_ends, label_ends = columns[:, has_label][:, :max_examples]
        next_visits = np.flatnonzero(dataset.is_first_visit)[first_visit_counts[history_ends]]
        label_counts = first_visit_counts[label_ends] - first_visit_counts[history_ends]
        weights = np.bincount(users, minlength=1)[users] ** -float(damping_exponent) / np.sqrt(label_counts)
        return cls(timeline, users, history_starts, history_ends, label_ends, next_visits, label_counts, weights)

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: np.ndarray | slice) -> "TrainingExamples":
        columns = (
            self.users,
            self.start_indices,
            self.end_indices,
            self.label_end_indices,
            self.next_visit_indices,
            self.label_counts,
            self.weights,
        )
        return TrainingExamples(self.timeline, *(column[rows] for column in columns))

    @cached_property
    def histories(self) -> Histories:
        """The history of each example."""
        return Histories.from_ranges(self.timeline, self.start_indices, self.end_indices)

    def compute_labels(self, candidates: np.ndarray) -> np.ndarray:
        """Return the label weight of each of `candidates` that is in the label window, even as a revisit; else 0."""
        is_in_window = Histories.from_ranges(
            self.timeline, self.end_indices, self.label_end_indices
        ).contains_candidates(candidates)
        return (is_in_window * self.weights[:, None]).astype(np.float32)
