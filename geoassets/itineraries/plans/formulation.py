"""Formulation of a plan request as a route problem."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from geoassets.common.errors import UserError
from geoassets.itineraries.plans.constraints import Constraints
from geoassets.itineraries.plans.nodes import ProblemNodes, compute_daily_openings, compute_min_detour_minutes
from geoassets.itineraries.plans.places import CityPlaces
from geoassets.itineraries.plans.request import Request
from geoassets.itineraries.solver.problem import FORBIDDEN_GAIN, RouteProblem, build_route_problem
from geoassets.itineraries.solver.schedule import DayParameters
from geoassets.options.plan import MAX_STOPS

_MIN_CANDIDATE_LIMIT = 135
"""A request with time constraints or a base keeps this many top candidates, plus `_CANDIDATES_PER_DAY` per day."""
_CANDIDATES_PER_DAY = 15
_MAX_EXACT_CANDIDATES = 30
"""With more candidates and a free stop count, the exact solver rarely finishes and `search_days` does better."""
_TYPICAL_TRAVEL_MINUTES = 10
_TRAVEL_COST_FRACTION = 0.15
"""The cost of a travel minute, as a fraction of the plan's marginal utility per minute. It only breaks near ties."""
_MIN_UTILITY_RATE = 0.001
"""Floor on the marginal utility per minute, relative to the highest utility.

Even if all POIs fit in the time budget, a rarely visited POI does not justify a long ride.
"""


class Formulation(NamedTuple):
    """A route problem, and the nodes that map it back to the request."""

    nodes: ProblemNodes
    problem: RouteProblem
    day_parameters: DayParameters | None
    """Parameters of the heuristic `search_days`; None if the exact solver is to be used."""
    has_all_candidates: bool
    """False if the candidates were truncated, so that an optimum of `problem` may not be optimal for the request."""


class StepGains(NamedTuple):
    """A method's objective for one request."""

    poi_indices: np.ndarray
    """Sorted POI indices."""
    gains: np.ndarray
    """The gain of each step between `poi_indices`."""
    is_available: np.ndarray
    """A mask over `poi_indices` of the POIs that may be suggested."""
    covers_all_pois: bool
    """False if the method was fitted on a subset of the city's POIs."""


def formulate_by_utility(
    request: Request, constraints: Constraints, city: CityPlaces, utility: np.ndarray, is_available: np.ndarray
) -> Formulation:
    """Return the problem that maximises total `utility` minus a small travel cost.

    `utility` and the candidate mask `is_available` have one entry per POI.
    """
    detour_minutes = compute_min_detour_minutes(request, constraints, city)
    utility_per_minute = utility / (city.stay_minutes + _TYPICAL_TRAVEL_MINUTES + detour_minutes / 10)
    is_available = (
        is_available
        & (utility > 0)
        & city.is_in_city
        & (detour_minutes + city.stay_minutes / 2 <= request.budget_minutes)
    )
    nodes, has_all_candidates = _select_nodes(
        request, constraints, city, np.flatnonzero(is_available), utility_per_minute[is_available]
    )
    node_utility = np.where(np.arange(len(nodes.poi_indices)) == nodes.end_node, 0, utility[nodes.poi_indices])
    ranked_indices = nodes.candidate_indices[np.argsort(-utility_per_minute[nodes.candidate_indices], kind="stable")]
    fits_budget = np.cumsum(city.stay_minutes[ranked_indices] + _TYPICAL_TRAVEL_MINUTES) <= request.budget_minutes * (
        request.days or 1
    )
    marginal_utility_per_minute = utility_per_minute[ranked_indices[: request.stops or 1 + fits_budget.sum()]].min(
        initial=1
    )
    minute_cost = _TRAVEL_COST_FRACTION * max(
        marginal_utility_per_minute, _MIN_UTILITY_RATE * utility[ranked_indices].max(initial=0)
    )
    return _build_formulation(nodes, node_utility - minute_cost * nodes.travel_minutes, minute_cost, has_all_candidates)


def formulate_by_gains(
    request: Request, constraints: Constraints, city: CityPlaces, step_gains: StepGains
) -> Formulation:
    """Return the problem that maximises a method's `step_gains`. The endpoints must be POIs, not coordinates."""
    poi_indices, gains, is_available, covers_all_pois = step_gains
    start, end = (
        endpoint and np.searchsorted(poi_indices, endpoint.poi_index)
        for endpoint in (constraints.start, constraints.end)
    )
    if request.hours is not None:
        min_minutes = compute_min_detour_minutes(request, constraints, city) + city.stay_minutes / 2
        is_available = is_available & (city.is_in_city & (min_minutes <= request.budget_minutes))[poi_indices]
    retrieval_scores = gains[start] + (0 if end is None else gains[:, end])
    nodes, has_all_candidates = _select_nodes(
        request, constraints, city, poi_indices[is_available], retrieval_scores[is_available]
    )
    rows = np.searchsorted(poi_indices, nodes.poi_indices)
    gains = gains.take(rows, 0).take(rows, 1)
    if end is None:
        gains[:, nodes.end_node] = 0
    is_too_large_for_exact = request.stops is None and len(nodes.candidate_indices) > _MAX_EXACT_CANDIDATES
    minute_cost = (
        1e-4 * float(np.ptp(gains[gains > -100])) if is_too_large_for_exact or request.resolve_lunch() else None
    )
    return _build_formulation(nodes, gains, minute_cost, has_all_candidates and covers_all_pois)


def _select_nodes(
    request: Request,
    constraints: Constraints,
    city: CityPlaces,
    available_indices: np.ndarray,
    retrieval_scores: np.ndarray,
) -> tuple[ProblemNodes, bool]:
    """Return the nodes with the top open candidates by `retrieval_scores`, and whether all open POIs were kept."""
    if not request.is_timed and min(constraints.named_indices) >= 0:
        return ProblemNodes(request, constraints, city, available_indices), True
    max_candidates = _MIN_CANDIDATE_LIMIT + _CANDIDATES_PER_DAY * (request.days or 1)
    ranked_indices = iter(available_indices[np.argsort(-retrieval_scores, kind="stable")].tolist())
    open_indices = (
        poi_index
        for poi_index in ranked_indices
        if not request.at or any(day.windows for day in compute_daily_openings(request, city, poi_index))
    )
    top_indices = list(islice(open_indices, max_candidates + 1))
    candidates = np.sort(top_indices[:max_candidates]).astype(np.int64)
    return ProblemNodes(request, constraints, city, candidates), len(top_indices) <= max_candidates


def _build_formulation(
    nodes: ProblemNodes, gains: np.ndarray, minute_cost: float | None, has_all_candidates: bool
) -> Formulation:
    request = nodes.request
    constraints = nodes.constraints
    is_free_end = constraints.end is None
    if request.stops is not None and request.stops > (max_stops := len(nodes.poi_indices) - is_free_end):
        budget_note = f" within {request.hours:g} hours" if request.hours else ""
        time_note = " at that time" if request.at else ""
        raise UserError(f"At most {max_stops} stops are possible{budget_note}{time_note}, got stops={request.stops}.")
    if not constraints.has_distinct_end:
        gains[0, nodes.end_node] = FORBIDDEN_GAIN
    step_count = request.stops and int(request.stops) - 1 + is_free_end
    if minute_cost is None and not request.is_timed:
        problem = build_route_problem(gains, 0, nodes.end_node, step_count, nodes.is_required)
    else:
        windows = [
            node_opening.windows for day_openings in zip(*nodes.openings, strict=True) for node_opening in day_openings
        ]
        time_arguments = nodes.travel_minutes, nodes.stay_minutes, request.budget_minutes, windows
        problem = build_route_problem(
            gains, 0, nodes.end_node, step_count, nodes.is_required, *time_arguments, is_exact=minute_cost is None
        )
    if not step_count:
        problem = problem._replace(max_steps=min(problem.max_steps, MAX_STOPS - 1 + is_free_end))
    if minute_cost is None:
        return Formulation(nodes, problem, None, has_all_candidates)
    earliest_lunch_start, latest_lunch_start, lunch_minutes = map(float, request.resolve_lunch() or (0, 0, 0))
    day_parameters = DayParameters(
        int(request.days or 1), earliest_lunch_start, latest_lunch_start, lunch_minutes, float(minute_cost)
    )
    return Formulation(nodes, problem, day_parameters, has_all_candidates)
