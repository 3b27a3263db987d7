"""The service that turns plan requests into itineraries."""

import time
from copy import copy
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import numpy as np

from geoassets.common.errors import UserError
from geoassets.common.output import CityTables
from geoassets.itineraries.plans.constraints import BASE_INDEX, Constraints
from geoassets.itineraries.plans.formulation import Formulation, formulate_by_gains, formulate_by_utility
from geoassets.itineraries.plans.infeasibility import explain_infeasibility
from geoassets.itineraries.plans.itinerary import Itineraries, Itinerary
from geoassets.itineraries.plans.methods import PlannerCache, PlannerClassFinder
from geoassets.itineraries.plans.places import CityPlaces
from geoassets.itineraries.plans.request import Request
from geoassets.itineraries.plans.timetable import build_timetable
from geoassets.itineraries.plans.utility import PreferenceLift, compute_request_utility
from geoassets.itineraries.solver.day_search import search_days
from geoassets.itineraries.solver.solve import DEFAULT_MAX_EVALUATIONS, SearchBudget, Solution, solve_route_problem
from geoassets.itineraries.trips import Trips
from geoassets.streets.travel import TravelModel


@dataclass
class ItineraryService:
    """Plans itineraries in one city. `preference_lift` personalises the utility of its POIs."""

    city: CityPlaces
    planners: PlannerCache
    preference_lift: PreferenceLift | None = None

    @classmethod
    def from_tables(
        cls,
        city_tables: CityTables,
        travel: TravelModel,
        preference_lift: PreferenceLift,
        find_method: PlannerClassFinder,
        is_public: bool = False,
    ) -> "ItineraryService":
        """Return the service for the tables of `city_tables`. `find_method` resolves the names of plug-in methods.

        If `is_public`, the places that are withheld for privacy cannot be named in a request.
        """
        pois = city_tables.read_table("pois")
        stops = city_tables.read_table("trajectory_stops")
        model_arrays = city_tables.read_output("itinerary_models").arrays
        timezone, region = city_tables.read_table("cities").select("timezone", "region").row(0)
        new_pois, visits, photo_months = map(city_tables.read_table, ("new_pois", "visits", "photo_months"))
        city_places = CityPlaces(pois, new_pois, visits, travel, timezone, region, photo_months, is_public)
        return cls(
            city_places,
            PlannerCache(partial(Trips.from_tables, stops, pois), model_arrays, find_method),
            preference_lift,
        )

    def plan_itineraries(self, request: Request) -> Itineraries:
        """Return the best routes with distinct POI sets, best first, or with `request.days` the days of the best plan.

        Raise `UserError` if no feasible route is found.
        """
        started_at = time.monotonic()
        formulation = self.formulate_problem(request)
        timeout_seconds = request.time_limit and request.time_limit - (time.monotonic() - started_at)
        solution = self._solve(formulation, request.k, timeout_seconds)
        is_proven = solution.is_proven and formulation.has_all_candidates
        if not solution.routes:
            raise UserError(explain_infeasibility(formulation, is_proven))
        if request.days:
            day_routes = np.split(solution.routes[0], np.flatnonzero(np.array(solution.routes[0]) == 0)[1:])
            day_gains = (formulation.problem.gains[route[:-1], route[1:]].sum().clip(min=0) for route in day_routes)
            return Itineraries(
                self._build_itinerary(formulation, route.tolist(), gain, is_proven, day)
                for day, (route, gain) in enumerate(zip(day_routes, day_gains, strict=True))
            )
        return Itineraries(
            self._build_itinerary(formulation, *route_and_gain, is_proven)
            for route_and_gain in zip(solution.routes, solution.gains, strict=True)
        )

    def formulate_problem(self, request: Request) -> Formulation:
        """Return the route problem for `request`.

        The default method maximises POI utility if `request.stops` is None or an endpoint is a base (a point that is
        not visited). In all other cases, the objective is the method's step gains.
        """
        city = self.city
        constraints = Constraints.from_request(request, self.city.catalogue)
        uses_utility = request.method == "default" and (
            request.stops is None or BASE_INDEX in constraints.named_indices
        )
        is_available = ~city.catalogue.is_withheld
        is_available[city.known_poi_count :] &= request.new_places
        if request.avoid:
            is_available &= ~city.catalogue.match_interests(request.avoid)
        visited_indices = city.catalogue.find_indices(request.visited)
        if uses_utility and request.user_id is not None:
            visited_indices += city.list_visited_indices(request.user_id)
        named_indices = [poi_index for poi_index in constraints.named_indices if poi_index != BASE_INDEX]
        is_available[named_indices + constraints.excluded_indices] = False
        if not request.revisit:
            is_available[visited_indices] = False
        if uses_utility:
            return formulate_by_utility(
                request, constraints, city, compute_request_utility(request, city, self.preference_lift), is_available
            )
        if not np.isnan(constraints.start.waypoint.lat):
            is_available &= ~np.isnan(city.atlas.positions[:, 0])
        step_gains = self.planners.compute_gains(request, constraints, city, self.preference_lift, is_available)
        return formulate_by_gains(request, constraints, city, step_gains)

    def _solve(self, formulation: Formulation, route_count: int, timeout_seconds: float | None) -> Solution:
        request = formulation.nodes.request
        planner_class = self.planners.get_planner_class(formulation.nodes.request.method)
        if planner_class.has_custom_predict():
            return self._predict_route(formulation, route_count)
        if formulation.day_parameters:
            return search_days(formulation.problem, formulation.day_parameters, route_count, timeout_seconds)
        default_budget = planner_class.search_budget._replace(
            max_evaluations=max(planner_class.search_budget.max_evaluations, DEFAULT_MAX_EVALUATIONS)
        )
        solution = solve_route_problem(
            formulation.problem,
            route_count,
            default_budget
            if timeout_seconds is None
            else SearchBudget(max_evaluations=1 << 50, timeout_seconds=timeout_seconds),
        )
        if planner_class.orders_by_score and not request.is_timed:
            for route in solution.routes:
                route[1:-1] = sorted(route[1:-1], key=lambda node: (-formulation.problem.gains[0, node], node))
        return solution

    def _predict_route(self, formulation: Formulation, route_count: int) -> Solution:
        """Return the route of a plug-in method that overrides `predict`, which the benchmark also calls."""
        request = formulation.nodes.request
        constraints = formulation.nodes.constraints
        node_by_poi = {poi_index: node for node, poi_index in enumerate(formulation.nodes.poi_indices.tolist())}
        if request.is_timed or route_count > 1 or constraints.required_indices or not constraints.has_distinct_end:
            raise UserError(
                f"method={request.method!r} overrides predict, so it accepts only the options start, end and stops, "
                "and end must differ from start."
            )
        planner, fitted_indices = self.planners.get_fitted_planner(request.method, constraints.named_indices)
        # The fitted planner is shared between requests, and each request has its own candidates.
        planner = copy(planner)
        planner.is_candidate = planner.is_candidate & np.isin(fitted_indices, formulation.nodes.poi_indices)
        predicted_route, is_proven = planner.predict(
            self.planners.build_query(request, constraints).reindex_endpoints(fitted_indices)
        )
        poi_indices = fitted_indices[predicted_route].tolist()
        if unavailable_indices := set(poi_indices) - set(node_by_poi):
            poi_index = next(iter(unavailable_indices))
            raise UserError(
                f"method={request.method!r} returned {self.city.catalogue.names[poi_index]}, "
                "which is not a candidate for this request."
            )
        route = [node_by_poi[poi_index] for poi_index in poi_indices]
        return Solution([route], [formulation.problem.gains[route[:-1], route[1:]].sum()], is_proven)

    def _build_itinerary(
        self, formulation: Formulation, route: list[int], gain: float, is_proven: bool, day: int = 0
    ) -> Itinerary:
        request = formulation.nodes.request
        route = route[:-1] if formulation.nodes.constraints.end is None else route
        poi_ids = [
            self.city.catalogue.ids[poi_index]
            for poi_index in formulation.nodes.poi_indices[route].tolist()
            if poi_index != BASE_INDEX
        ]
        starts_at = request.at and request.at + timedelta(days=day)
        # A base given by a POI id is not in `poi_ids`, but its waypoint has that id.
        waypoint_ids = dict.fromkeys(filter(None, (formulation.nodes.get_waypoint(node).poi_id for node in route)))
        withheld_names = self.city.catalogue.list_withheld_names(waypoint_ids)
        timetable_builder = partial(build_timetable, formulation, route, day)
        return Itinerary(
            poi_ids, request.method, float(gain), is_proven, starts_at, withheld_names, self.city, timetable_builder
        )
