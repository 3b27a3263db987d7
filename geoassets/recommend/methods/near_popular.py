"""Popularity over distance from the user's last place: visitors / (km / `scale_km` + `reach`)^`power`."""

from typing import Self

import numpy as np

from geoassets.common.geo import compute_chord_distances_km
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import Parameters, Recommender, grid
from geoassets.recommend.ranker.distances import compute_city_scale_km


class NearPopular(Recommender):
    """Distance-decayed popularity. An unknown distance counts as `scale_km`, the city's distance scale."""

    name = "near_popular"
    is_thread_safe = True

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        return grid(reach=(0.1, 0.02, 0.5), power=(1, 0.25, 0.5, 2))

    @classmethod
    def find_missing_requirement(cls, dataset: Dataset) -> str | None:
        return None if dataset.pois["lat"].count() else "positions"

    def fit(self, data: Dataset) -> Self:
        self.points = data.content.points
        self.visitors = data.visitors.astype(np.float32)
        self.scale_km = compute_city_scale_km(data)
        is_last_visit = np.diff(data.users, append=-1) != 0
        self.last_points = np.full((data.shape[0], 3), np.nan)
        self.last_points[data.users[is_last_visit]] = self.points[data.places[is_last_visit]]
        return self

    def scores(self, users: np.ndarray) -> np.ndarray:
        scaled_distances = compute_chord_distances_km(self.last_points[users], self.points).astype(
            np.float32
        ) / np.float32(self.scale_km)
        scaled_distances[np.isnan(scaled_distances)] = 1
        return self.visitors / (scaled_distances + self.parameters["reach"]) ** self.parameters["power"]
