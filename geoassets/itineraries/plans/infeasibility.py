"""Error messages that explain why a request has no feasible plan."""

import numpy as np

from geoassets.common.geo import compute_distance_km
from geoassets.itineraries.plans.constraints import BASE_INDEX
from geoassets.itineraries.plans.formulation import Formulation
from geoassets.itineraries.solver.local_search import compute_stay_start

_MAX_BASE_DISTANCE_KM = 50


def explain_infeasibility(formulation: Formulation, is_proven: bool) -> str:
    """Return the message for a `formulation` without a route. `is_proven` is whether infeasibility is proven."""
    nodes = formulation.nodes
    problem = formulation.problem
    request = formulation.nodes.request
    city = formulation.nodes.city
    if not len(nodes.candidate_indices):
        for node in {0, problem.end}:
            lon, lat = city.atlas.positions[city.catalogue.is_visible].T
            nearest_km = np.nanmin(compute_distance_km(*nodes.get_waypoint(node)[:2], lat, lon), initial=np.inf)
            if nodes.poi_indices[node] == BASE_INDEX and _MAX_BASE_DISTANCE_KM < nearest_km < np.inf:
                return (
                    f"The nearest place is {nearest_km:,.0f} km from {nodes.get_waypoint(node)[:2]}. "
                    "Check that the order is (latitude, longitude)."
                )
    if request.is_timed:
        for node in (0, problem.end, *np.flatnonzero(problem.is_required).tolist()):
            direct_route = list(dict.fromkeys([0, node, problem.end]))
            min_minutes = (
                problem.shortest_travel_minutes[direct_route[:-1], direct_route[1:]].sum()
                + problem.stay_minutes[direct_route].sum()
            )
            if min_minutes > problem.budget_minutes:
                via_note = f" via {nodes.get_name(node)}" if len(direct_route) > 2 else ""
                return (
                    f"The direct route{via_note} takes {min_minutes / 60:.1f} hours with its stays, "
                    f"at {request.speed_kmh:g} km/h. That exceeds the budget of {request.hours:g} hours."
                )
            arrival_minutes = problem.shortest_travel_minutes[0, node] + problem.stay_minutes[0] * (node > 0)
            if all(
                compute_stay_start(problem, node, arrival_minutes, day) == np.inf for day in range(request.days or 1)
            ):
                opening_hours = city.hours.get_expression(nodes.poi_indices[node])
                hours_note = (
                    f"its hours: {opening_hours}"
                    if opening_hours
                    else "its hours are unknown, so the usual ones are assumed"
                )
                name = nodes.get_name(node)
                return f"{name} is closed at the planned time, or closes too soon for a stay ({hours_note})."
    if not is_proven and not formulation.day_parameters:
        return "No route was found within the search budget. Increase time_limit, or relax the constraints."
    if not len(nodes.candidate_indices) and not problem.is_required.any():
        return "No candidate place remains: all are closed, unreachable, visited or avoided."
    limit_descriptions = [f"{request.hours:g} hours"] if request.hours else []
    if len(problem.windows):
        limit_descriptions.append("the opening hours")
    lunch_note = ", with lunch" if request.resolve_lunch() else ""
    route_description = (
        f"of {request.stops} stops" if request.stops else "with these places" if request.include else "from start"
    )
    hint = "Allow more time, or relax the constraints."
    return f"No route {route_description} fits within {' and '.join(limit_descriptions)}{lunch_note}. {hint}"
