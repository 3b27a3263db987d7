"""The interface of every recommendation method."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import product
from typing import ClassVar, Self

import numpy as np

from geoassets.config.recommend import FactorSettings
from geoassets.config.section import DEFAULT_SETTINGS, Settings
from geoassets.recommend.dataset import Dataset

Parameters = Mapping[str, float]


def grid(**values: Sequence[float]) -> list[Parameters]:
    """Return the Cartesian product of `values`, as one parameter mapping per combination."""
    return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]


class InvalidScoresError(ArithmeticError):
    """A model's scores contain NaN or have the wrong shape."""


class Recommender(ABC):
    """Base class of recommendation methods; a subclass implements `fit` and `scores`.

    For hyperparameter tuning, override `candidates`. The selected set is available as `self.parameters`.
    """

    name: ClassVar[str]
    needs_pictures: ClassVar[bool] = False
    scores_new_places: ClassVar[bool] = True
    """False if all places without visits get the same score. The method is then not tuned for cold start."""
    is_thread_safe: ClassVar[bool] = False
    """Whether several parameter sets may be fitted concurrently."""

    def __init__(
        self, parameters: Parameters | None = None, seed: int = 0, settings: Settings = DEFAULT_SETTINGS
    ) -> None:
        self.parameters = dict(parameters or {})
        self.seed = seed
        self.settings = settings

    @property
    def dimensions(self) -> int:
        """The number of latent dimensions, which is the same for every method."""
        return self.settings[FactorSettings].dimensions

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        """Return the parameter sets to try. Every method has the same trial budget, and the first set wins a tie."""
        return [{}]

    @classmethod
    def get_candidates_for_settings(cls, dataset: Dataset, settings: Settings) -> list[Parameters]:
        """Return the parameter sets to try. Override this if `settings` can fix a parameter that is otherwise tuned."""
        return cls.candidates(dataset)

    @classmethod
    def find_missing_requirement(cls, dataset: Dataset) -> str | None:
        """Return a description of the input that the method needs and `dataset` lacks, or None."""
        has_enough_pictures = (dataset.content.has_pictures & (dataset.visitors > 0)).sum() >= 2
        return "pictures of at least two visited places" if cls.needs_pictures and not has_enough_pictures else None

    @abstractmethod
    def fit(self, data: Dataset) -> Self:
        """Fit the model to `data`, and return it."""

    @abstractmethod
    def scores(self, users: np.ndarray) -> np.ndarray:
        """Return the scores for the user indices `users`, as users × places. Higher is better."""


class FactorModel(Recommender):
    """A model whose score is the dot product of a user's and a place's factors."""

    user_factors: np.ndarray
    place_factors: np.ndarray

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.user_factors[users] @ self.place_factors.T
