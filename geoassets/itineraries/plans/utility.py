"""The utility of each POI under a time budget. Distance consumes time, but does not reduce utility."""

from collections.abc import Callable

import numpy as np

from geoassets.itineraries.plans.places import CityPlaces
from geoassets.itineraries.plans.request import Request

PreferenceLift = Callable[[Request], np.ndarray]
"""Returns each POI's score for the request's user, relative to its score for an anonymous user.

For a new POI, the lift is relative to the average POI of the `pois` table.
"""
LIKED_POI_FACTOR = 3.0
"""Multiplies the utility or the odds of a POI that matches `request.like`."""
_SHORT_STAY_MINUTES = 30
_MAX_PREFERENCE_LIFT = 2.0


def compute_base_utility(city: CityPlaces) -> np.ndarray:
    """Return each POI's utility to an anonymous user: its visitor count relative to the most visited sight's.

    A new POI gets the mean of the first `city.known_poi_count` POIs. The utility of a popular POI also grows with its
    stay; otherwise a major sight with a long stay would lose to several minor ones that fit in the same time.
    If no sight has visitors, all POIs have the same utility.
    """
    visitor_counts = city.visitor_statistics["visitors"].to_numpy()
    max_visitor_count = visitor_counts[city.is_sight & city.is_in_city].max(initial=0)
    if max_visitor_count == 0:
        return np.ones(len(visitor_counts))
    popularity = (visitor_counts / max_visitor_count).clip(max=1)
    popularity[city.known_poi_count :] = popularity[: city.known_poi_count].sum() / max(city.known_poi_count, 1)
    return popularity * _compute_relative_stays(city) ** (popularity**2 / 2)


def compute_request_utility(request: Request, city: CityPlaces, preference_lift: PreferenceLift | None) -> np.ndarray:
    """Return each POI's utility for `request`, personalised by `preference_lift`; zero for ineligible POIs.

    A POI is eligible if it is a sight or matches `request.like`, and is not withheld for privacy.
    """
    is_liked = city.catalogue.match_interests(request.like)
    utility = compute_base_utility(city) * (city.is_sight | is_liked) * ~city.catalogue.is_withheld
    if preference_lift and (request.user_id is not None or request.visited or request.new_places):
        utility *= preference_lift(request).clip(1 / _MAX_PREFERENCE_LIFT, _MAX_PREFERENCE_LIFT)
    # The utility of a liked POI scales with its stay, so that it is chosen even if it has few visitors.
    return np.where(is_liked, LIKED_POI_FACTOR * np.sqrt(utility) * _compute_relative_stays(city), utility)


def _compute_relative_stays(city: CityPlaces) -> np.ndarray:
    """Return each POI's stay as a multiple of `_SHORT_STAY_MINUTES`, clipped to [1, 6]."""
    return (city.stay_minutes / _SHORT_STAY_MINUTES).clip(1, 6)
