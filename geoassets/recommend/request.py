"""A validated request for recommendations, and the weight that it gives each place."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np

from geoassets.catalog.datetimes import Clock, parse_datetime
from geoassets.common.errors import UserError
from geoassets.common.geo import compute_chord_distances_km, to_cartesian_km
from geoassets.mining.catalogue import PlaceCatalogue
from geoassets.options.fields import check_option_limits
from geoassets.options.recommendation import RecommendationOptions

_LIKE_MULTIPLIER_RANGE = (3, 1000)
"""The minimum and maximum score multiplier of a place that matches `like`."""
_DISTANCE_DECAY_KM = 0.5
"""Without `within_km`, a place at this distance from `near` keeps a quarter of its score."""


@dataclass(frozen=True, kw_only=True)
class RecommendationRequest(RecommendationOptions):
    """Validated `RecommendationOptions`, with `at` parsed and `user_id` as a string."""

    at: date | None = None
    """A date, or a `datetime` in the city's local time."""
    includes_closed: bool = False
    """Whether `at` only selects the ranking's context. Evaluation needs that: people photograph closed places."""

    @classmethod
    def from_options(cls, options: RecommendationOptions, clock: Clock) -> Self:
        """Return the request for `options`, with `at` relative to `clock`. Raise `UserError` if it is invalid."""
        user_id = None if options.user_id is None else str(options.user_id)
        values: dict[str, Any] = vars(options) | {"user_id": user_id, "at": parse_datetime(options.at, clock)}
        return cls(**values)

    def __post_init__(self) -> None:
        check_option_limits(RecommendationOptions, self)
        if self.within_km is not None and self.near is None:
            raise UserError("within_km requires near, the point that it is measured from.")

    def compute_distances_km(self, catalogue: PlaceCatalogue) -> np.ndarray | None:
        """Return the distance from `near` of each place in `catalogue`, or None without `near`."""
        if self.near is None:
            return None
        origin = catalogue.resolve_waypoint(self.near)
        if np.isnan(origin.lat):
            raise UserError(f"near={self.near!r} has no coordinates. Give another place, or (latitude, longitude).")
        return compute_chord_distances_km(
            to_cartesian_km(np.array([origin.lat]), np.array([origin.lon])), catalogue.cartesian_km
        )[0]

    def compute_place_weights(
        self, catalogue: PlaceCatalogue, popularity_shares: np.ndarray, distances_km: np.ndarray | None
    ) -> np.ndarray | None:
        """Return each place's score multiplier, 0 if it is excluded; None without `like`, `avoid` and `near`.

        `popularity_shares` has one value per row of `pois`, and `distances_km` is the result of `compute_distances_km`.
        The place that `near` names is excluded.
        Places that match `like` are scaled to two thirds of the weighted popularity, within `_LIKE_MULTIPLIER_RANGE`.
        """
        if not (self.like or self.avoid or distances_km is not None):
            return None
        weights = (~catalogue.match_interests(self.avoid)).astype(np.float32)
        if distances_km is not None:
            if self.within_km is None:
                weights *= np.fmax((1 + distances_km / _DISTANCE_DECAY_KM) ** -2, 0)
            else:
                weights *= distances_km <= self.within_km
        if isinstance(self.near, str | int):
            weights[catalogue.find_index(self.near)] = 0
        if self.like:
            known_poi_count = len(popularity_shares)
            is_liked = catalogue.match_interests(self.like)
            weighted_shares = weights[:known_poi_count] * popularity_shares
            liked_share = weighted_shares[is_liked[:known_poi_count]].sum()
            other_share = weighted_shares.sum() - liked_share
            weights[is_liked] *= np.clip(2 * other_share / max(liked_share, 1e-30), *_LIKE_MULTIPLIER_RANGE)
        return weights
