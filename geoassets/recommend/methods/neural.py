"""The base class of the baselines that are trained by gradient descent."""

from abc import abstractmethod
from typing import Self

import numpy as np
import torch

from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import Recommender

_BATCHES_PER_EPOCH = 8


class GradientModel(Recommender):
    """A model trained with Adam on the visited pairs, with negative sampling.

    `parameters` must hold `epochs`. Initial weights are drawn from `self.generator`, so that a seed is reproducible.
    """

    negative_sample_count: int
    learning_rate: float
    weights: dict[str, torch.Tensor]

    @abstractmethod
    def initialise_weights(self, dataset: Dataset) -> dict[str, torch.Tensor]:
        """Return the initial weights by name."""

    @abstractmethod
    def compute_loss(self, users: torch.Tensor, positives: torch.Tensor, negatives: torch.Tensor) -> torch.Tensor:
        """Return the loss summed over a batch. `positives` has one place per user, and `negatives` one row."""

    @abstractmethod
    def predict_scores(self, users: torch.Tensor) -> torch.Tensor:
        """Return the scores of `users`, as users × places."""

    def sample_normal(self, *shape: int, std: float = 0.01) -> torch.Tensor:
        """Return a tensor of `shape` with normal values of mean 0 and standard deviation `std`."""
        return torch.randn(shape, generator=self.generator) * std

    def fit(self, data: Dataset) -> Self:
        torch.set_num_threads(1)  # These tensors are too small to parallelise, and one thread is deterministic.
        rng = np.random.default_rng(self.seed)
        self.generator = torch.Generator().manual_seed(self.seed)
        self.weights = {name: tensor.requires_grad_() for name, tensor in self.initialise_weights(data).items()}
        users, places = (indices.astype(np.int64) for indices in data.visited.nonzero())
        optimiser = torch.optim.Adam(self.weights.values(), lr=self.learning_rate, fused=True)
        if not len(users):
            return self
        for _ in range(int(self.parameters["epochs"])):
            negatives = _sample_negatives(data, users, self.negative_sample_count, rng)
            for batch in np.array_split(rng.permutation(len(users)), min(_BATCHES_PER_EPOCH, len(users))):
                optimiser.zero_grad()
                tensors = (torch.from_numpy(column[batch]) for column in (users, places, negatives))
                (self.compute_loss(*tensors) / len(batch)).backward()
                optimiser.step()
        return self

    def scores(self, users: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            batches = torch.from_numpy(users.astype(np.int64)).split(512)
            return torch.cat([self.predict_scores(batch) for batch in batches]).numpy()


def _sample_negatives(dataset: Dataset, users: np.ndarray, sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `sample_count` places per entry of `users`, resampling the user's visited places up to five times.

    Only places with visitors are sampled, because a new place's lack of visits is not negative evidence.
    """
    visited_places = np.flatnonzero(dataset.visitors)
    sample_users = np.repeat(users, sample_count)
    negatives = rng.choice(visited_places, len(sample_users))
    resample_indices = np.arange(len(sample_users))
    for _ in range(5):
        resample_indices = resample_indices[
            np.asarray(dataset.visited[sample_users[resample_indices], negatives[resample_indices]]).ravel() > 0
        ]
        if not len(resample_indices):
            break
        negatives[resample_indices] = rng.choice(visited_places, len(resample_indices))
    return negatives.reshape(len(users), sample_count)
