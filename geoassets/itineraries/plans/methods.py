"""A city's itinerary methods, fitted on first use, and the step gains that they give a request."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from geoassets.common.errors import UserError, format_suggestions
from geoassets.common.geo import find_nearest_neighbours
from geoassets.itineraries.method import Planner
from geoassets.itineraries.methods.default import DefaultPlanner
from geoassets.itineraries.plans.constraints import BASE_INDEX, Constraints
from geoassets.itineraries.plans.formulation import StepGains
from geoassets.itineraries.plans.places import CityPlaces
from geoassets.itineraries.plans.request import Request
from geoassets.itineraries.plans.utility import LIKED_POI_FACTOR, PreferenceLift
from geoassets.itineraries.registry import PLANNERS
from geoassets.itineraries.trips import MAX_DENSE_POIS, Query, Trips

PlannerClassFinder = Callable[[str], type[Planner] | None]
"""Returns the class of the plug-in method with the given name, or None."""


class PlannerCache:
    """A cache of the fitted itinerary methods of one city."""

    def __init__(
        self,
        load_trips: Callable[[], Trips],
        model_arrays: Mapping[str, np.ndarray] | None = None,
        find: PlannerClassFinder | None = None,
    ) -> None:
        """Create an empty cache. `find` resolves the names of plug-in methods.

        The default planner is restored from `model_arrays` or, without them, fitted on first use.
        """
        self._load_trips = load_trips
        self._model_arrays = model_arrays
        self._find_method = find
        self._planner_classes: dict[str, type[Planner]] = {}
        # By method name: the indices of the POIs added to the most visited ones, the planner, and all its POI indices.
        self._fitted_by_method: dict[str, tuple[tuple[int, ...], Planner, np.ndarray]] = {}

    @cached_property
    def trips(self) -> Trips:
        return self._load_trips()

    @cached_property
    def _user_index_by_id(self) -> dict[str, int]:
        return {user_id: user_index for user_index, user_id in enumerate(self.trips.user_ids)}

    def get_planner_class(self, method: str) -> type[Planner]:
        """Return the planner class named `method`. Raise `UserError` if it is unknown or lacks `supports_requests`."""
        if method not in self._planner_classes:
            planner_class = PLANNERS.get(method) or (self._find_method and self._find_method(method))
            if not planner_class or not planner_class.supports_requests:
                supported_names = [name for name, planner in PLANNERS.items() if planner.supports_requests]
                hint = (
                    format_suggestions(method, supported_names)
                    or f" Choose from {', '.join(supported_names)}, or give my.py:Class."
                )
                reason = "it may repeat places, so it is only benchmarked" if planner_class else "no such method"
                raise UserError(f"Invalid method={method!r}: {reason}.{hint}")
            self._planner_classes[method] = planner_class
        return self._planner_classes[method]

    def get_fitted_planner(self, method: str, named_indices: list[int]) -> tuple[Planner, np.ndarray]:
        """Return the fitted planner named `method`, and the city's POI index for each of the planner's own indices.

        The planner's POIs include those in `named_indices`, the request's endpoints and required POIs, unless they are
        new POIs, which are not in the training trips' `pois` table.
        """
        planner_class = self.get_planner_class(method)
        if not len(self.trips.places):
            raise UserError(
                "The city has no trajectories to train on: they require times of day in the input files. "
                "To plan without them, give hours and use method='default'."
            )
        covers_all_pois = planner_class.is_sparse or self.trips.place_count <= MAX_DENSE_POIS
        known_indices = (poi_index for poi_index in named_indices if 0 <= poi_index < self.trips.place_count)
        extra_indices = (
            ()
            if covers_all_pois
            else tuple(
                sorted(poi_index for poi_index in known_indices if poi_index not in self.trips.most_visited_indices)
            )
        )
        if (cache_entry := self._fitted_by_method.get(method)) is None or cache_entry[0] != extra_indices:
            trips, poi_indices = (
                (self.trips, np.arange(self.trips.place_count))
                if covers_all_pois
                else self.trips.restrict_to_most_visited(extra_indices)
            )
            planner = planner_class()
            if isinstance(planner, DefaultPlanner) and method in PLANNERS and self._model_arrays:
                cache_entry = extra_indices, planner.restore(trips, self._model_arrays), poi_indices
            else:
                cache_entry = extra_indices, planner.fit(trips), poi_indices
            self._fitted_by_method[method] = cache_entry
        return cache_entry[1:]

    def build_query(self, request: Request, constraints: Constraints) -> Query:
        """Return the `Query` for `request`. Without `request.stops`, the length is estimated from `request.hours`."""
        if BASE_INDEX in constraints.named_indices:
            raise UserError(
                f"method={request.method!r} requires places as start and end. Coordinates require method='default'."
            )
        user_index = -1 if request.user_id is None else self._user_index_by_id.get(request.user_id)
        if user_index is None:
            raise UserError(
                f"The city has no trips by user {request.user_id!r}. For a new user, give visited instead of user_id."
            )
        stop_count = int(request.stops or np.clip(2 + (request.hours or 0), 3, 12))
        return Query(constraints.start.poi_index, constraints.endpoints[-1].poi_index, stop_count, user_index)

    def compute_gains(
        self,
        request: Request,
        constraints: Constraints,
        city: CityPlaces,
        preference_lift: PreferenceLift | None,
        is_available: np.ndarray,
    ) -> StepGains:
        """Return the step gains between the method's candidates, `constraints.named_indices` and available new POIs.

        `is_available` is the mask of the POIs that may be suggested.
        """
        planner, poi_indices = self.get_fitted_planner(request.method, constraints.named_indices)
        query = self.build_query(request, constraints)
        is_available = is_available.copy()
        is_available[poi_indices] &= planner.is_candidate
        needs_preference_lift = (
            max(constraints.named_indices) >= city.known_poi_count
            or is_available[city.known_poi_count :].any()
            or request.visited
            or request.like
        )
        if needs_preference_lift and not (isinstance(planner, DefaultPlanner) and preference_lift):
            raise UserError("New places, like and visited require method='default'.")
        covers_all_pois = len(poi_indices) == city.known_poi_count
        if isinstance(planner, DefaultPlanner):
            applied_lift = preference_lift if needs_preference_lift else None
            poi_indices, gains = _compute_default_gains(
                planner, query, request, constraints, city, is_available, applied_lift
            )
        else:
            gains = planner.gains(query.reindex_endpoints(poi_indices))
            gains = np.tile(gains, (len(poi_indices), 1)) if gains.ndim == 1 else gains
        return StepGains(
            poi_indices,
            gains if request.stops else planner.add_stop_reward(gains),
            is_available[poi_indices],
            covers_all_pois,
        )


def _compute_default_gains(
    planner: DefaultPlanner,
    query: Query,
    request: Request,
    constraints: Constraints,
    city: CityPlaces,
    is_available: np.ndarray,
    preference_lift: PreferenceLift | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the candidate POI indices of the default `planner`, including new POIs, and the gains between them."""
    known_poi_count = city.known_poi_count
    points = city.atlas.cartesian_km
    named_indices = np.array(constraints.named_indices)
    new_indices = np.union1d(
        known_poi_count + np.flatnonzero(is_available[known_poi_count:]),
        named_indices[named_indices >= known_poi_count],
    )
    # A new POI takes its position features from its proxy: the nearest POI with an index below `known_poi_count`.
    proxy_indices = (
        find_nearest_neighbours(points[new_indices], points[:known_poi_count], 1).max(axis=1, initial=0)
        if len(new_indices)
        else new_indices
    )
    proxy_by_poi = dict(zip(new_indices.tolist(), proxy_indices.tolist(), strict=True))
    proxy_query = query._replace(
        start=proxy_by_poi.get(query.start, query.start), end=proxy_by_poi.get(query.end, query.end)
    )
    like_factors = (
        np.where(city.catalogue.match_interests(request.like), LIKED_POI_FACTOR, 1)
        if request.like
        else np.ones(len(is_available), bool)
    )
    candidate_indices = planner.retrieve_candidates(
        proxy_query,
        (is_available * like_factors)[:known_poi_count],
        [*named_indices[named_indices < known_poi_count], *proxy_indices],
    )
    poi_indices = np.append(candidate_indices, new_indices)
    odds = planner.compute_odds(proxy_query, candidate_indices, proxy_indices if len(new_indices) else None)
    if preference_lift:  # A user's own visits are already among the method's features.
        odds *= (
            np.where((poi_indices >= known_poi_count) | bool(request.visited), preference_lift(request)[poi_indices], 1)
            * like_factors[poi_indices]
        )
        odds[np.isin(poi_indices, query[:2])] = 0
    return poi_indices, planner.compute_step_gains(odds, points[poi_indices], query.length)
