"""The random and popularity baselines, which ignore transitions."""

import numpy as np

from geoassets.itineraries.method import Planner
from geoassets.itineraries.trips import Query


class Random(Planner):
    """Baseline that chooses intermediate POIs at random."""

    name = "random"
    is_random = True
    orders_by_score = True

    def gains(self, query: Query) -> np.ndarray:
        return np.random.default_rng([self.seed, *query[:3], query.user + 1]).random(self.trips.place_count)


class Popularity(Planner):
    """Baseline that visits the POIs with the most distinct users, in descending order."""

    name = "popularity"
    orders_by_score = True

    def gains(self, query: Query) -> np.ndarray:
        return self.trips.visitors / max(1, self.trips.visitors.max())
