"""The base class of all itinerary methods."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from geoassets.itineraries.solver.insertion import build_route_by_insertion
from geoassets.itineraries.solver.problem import FORBIDDEN_GAIN, build_route_problem
from geoassets.itineraries.solver.solve import SearchBudget, solve_route_problem
from geoassets.itineraries.trips import Query, Trips

MAX_PREDICTED_STOPS = 200
"""Maximum stops in a predicted route. A longer trip is still scored."""
_INSERTION_MIN_STEPS = 25
"""A route with at least this many steps is built by greedy insertion instead of the exact solver."""
_MAX_SMALL_CITY_POIS = 500
"""In a city with more POIs (points of interest), `_LARGE_CITY_MAX_EVALUATIONS` replaces a method's `search_budget`."""
_LARGE_CITY_MAX_EVALUATIONS = 6_000_000


class Planner(ABC):
    """Base class of itinerary methods.

    A subclass implements `fit` and `gains`, and the shared solver finds the route. It may also override `predict`.
    """

    name: ClassVar[str]
    folds: ClassVar[int | None] = None
    """Number of cross-validation folds. With None, evaluation is leave-one-out and refits for each trip."""
    variants: ClassVar[tuple[float, ...]] = (0.0,)
    """Values of the hyperparameter `self.variant`.

    The queries are split in two halves, and each half uses the value that scores best on the other half.
    """
    search_budget: ClassVar[SearchBudget] = SearchBudget(use_integer_program=True)
    is_random: ClassVar[bool] = False
    """Whether results depend on the seed, through folds or otherwise. If so, the benchmark repeats the method."""
    supports_requests: ClassVar[bool] = True
    """Whether users can plan with this method. False if it may repeat POIs: it is then only benchmarked."""
    orders_by_score: ClassVar[bool] = False
    """Whether `gains` returns one value per POI. Such a method visits its POIs in descending order of value."""

    is_sparse: ClassVar[bool] = False
    """Whether the method scales to any number of POIs. If not, it gets only the `trips.MAX_DENSE_POIS` most visited."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self.variant = self.variants[len(self.variants) // 2]

    def fit(self, trips: Trips) -> Self:
        """Store `trips`, mark the POIs seen in them as candidates, and return self. A subclass calls this first."""
        self.trips = trips
        self.is_candidate = trips.stop_counts > 0
        return self

    @abstractmethod
    def gains(self, query: Query) -> np.ndarray:
        """Return the gain of each step for `query`, with shape (from POI, to POI), or one gain per POI reached.

        A step is the move between two consecutive stops. The solver maximises the sum of the steps' gains.
        """

    def predict(self, query: Query) -> tuple[list[int], bool]:
        """Return the route as POI indices, and whether it is proven optimal for the method's objective."""
        poi_indices, gains = self.select_candidates(query)
        if gains.ndim == 1:
            return self.build_top_score_route(gains, query), True
        candidate_count = int(self.get_intermediate_mask(query)[poi_indices].sum())
        step_count = min(query.length - 1, candidate_count + 1, MAX_PREDICTED_STOPS - 1)
        problem = build_route_problem(
            self.mask_gains(gains, query, poi_indices), *query.reindex_endpoints(poi_indices)[:2], step_count
        )
        if step_count >= _INSERTION_MIN_STEPS:
            return poi_indices[build_route_by_insertion(problem)].tolist(), False
        is_large_city = self.trips.place_count > _MAX_SMALL_CITY_POIS
        solution = solve_route_problem(
            problem,
            1,
            SearchBudget(max_evaluations=_LARGE_CITY_MAX_EVALUATIONS) if is_large_city else self.search_budget,
        )
        route = poi_indices[solution.routes[0]].tolist() if solution.routes else [query.start, query.end]
        return route, solution.is_proven

    def select_candidates(self, query: Query) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted indices of the candidate POIs, including both endpoints, and the gains between them."""
        return np.arange(self.trips.place_count), self.gains(query)

    @classmethod
    def has_custom_predict(cls) -> bool:
        """Return whether the class overrides `predict`, so that `gains` may not describe its routes.

        Such a method supports only the query of Chen, Ong and Xie: a start, an end and a number of stops.
        """
        return cls.predict is not Planner.predict

    def add_stop_reward(self, gains: np.ndarray) -> np.ndarray:
        """Return `gains` shifted for a time budget, under which an additional stop must not lower the objective."""
        return gains - min(0, gains[gains > -100].min(initial=0))

    def get_intermediate_mask(self, query: Query) -> np.ndarray:
        """Return a mask of the POIs that can be intermediate stops for `query`."""
        is_allowed = self.is_candidate.copy()
        is_allowed[[query.start, query.end]] = False
        return is_allowed

    def mask_gains(self, gains: np.ndarray, query: Query, poi_indices: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return `gains` over `poi_indices`, with FORBIDDEN_GAIN for steps to non-candidates other than the end."""
        is_allowed = self.is_candidate.copy()
        is_allowed[query.end] = True
        return np.where(is_allowed[poi_indices], gains, FORBIDDEN_GAIN)

    def build_top_score_route(self, scores: np.ndarray, query: Query) -> list[int]:
        """Return the route for `query` whose intermediate stops have the highest `scores`, in descending order."""
        order = np.argsort(-scores, kind="stable")
        ranked_candidates = order[self.get_intermediate_mask(query)[order]]
        return [query.start, *ranked_candidates[: query.length - 2].tolist(), query.end]
