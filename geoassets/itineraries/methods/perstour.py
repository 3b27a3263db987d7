"""PersTour (Lim et al., 2015), which maximises user interest and POI popularity within a time budget."""

import numpy as np

from geoassets.itineraries.method import Planner
from geoassets.itineraries.solver.problem import build_route_problem
from geoassets.itineraries.solver.solve import SearchBudget, solve_route_problem
from geoassets.itineraries.trips import Query

_INTEREST_WEIGHT = 0.5
"""The paper's η: the weight of user interest. Popularity has the weight 1 − η."""
_WALKING_KMH = 4


class PersTour(Planner):
    """PersTour. It gets the true trip's duration instead of its stop count, so its scores are not comparable."""

    name = "perstour"
    orders_by_score = True
    search_budget = SearchBudget(max_evaluations=6_000_000)

    @classmethod
    def has_custom_predict(cls) -> bool:
        return False

    def _sum_relative_stays(self, user: int) -> tuple[np.ndarray, np.ndarray]:
        """Return, per category, the sum of the user's stays relative to each POI's mean stay, and their count."""
        trips = self.trips
        categories = self.trips.atlas.categories
        poi_indices = trips.places[trips.users == user]
        stays = trips.stays[trips.users == user]
        stay_ratios = stays / np.maximum(trips.mean_stays[poi_indices], 1)
        category_count = categories.max() + 1
        return np.bincount(categories[poi_indices], stay_ratios, category_count), np.bincount(
            categories[poi_indices], minlength=category_count
        )

    def gains(self, query: Query) -> np.ndarray:
        interest = self._sum_relative_stays(query.user)[0][self.trips.atlas.categories]
        popularity = self.trips.stop_counts
        return _INTEREST_WEIGHT * interest / max(interest.max(), 1e-12) + (1 - _INTEREST_WEIGHT) * popularity / max(
            popularity.max(), 1
        )

    def predict(self, query: Query) -> tuple[list[int], bool]:
        trips = self.trips
        ratio_sums, stay_counts = self._sum_relative_stays(query.user)
        stay_factors = np.where(stay_counts > 0, ratio_sums / np.maximum(stay_counts, 1), 1)[trips.atlas.categories]
        stay_minutes = stay_factors * trips.mean_stays / 60
        stay_minutes[query.start] = 0
        gains = self.mask_gains(np.tile(self.gains(query), (trips.place_count, 1)), query)
        travel_minutes = trips.atlas.km / _WALKING_KMH * 60
        problem = build_route_problem(
            gains, *query[:2], None, None, travel_minutes, stay_minutes, np.nan_to_num(query.minutes), is_exact=False
        )
        solution = solve_route_problem(problem, 1, self.search_budget)
        return solution.routes[0] if solution.routes else [query.start, query.end], solution.is_proven
