"""Scheduling of a solved route into timetable entries with arrival times."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

from geoassets.itineraries.plans.constraints import BASE_INDEX
from geoassets.itineraries.plans.formulation import Formulation
from geoassets.itineraries.plans.itinerary import TimetableEntry
from geoassets.itineraries.plans.nodes import ALWAYS_OPEN_WINDOWS
from geoassets.itineraries.plans.times import Lunch
from geoassets.itineraries.solver.schedule import LONG_STAY_MINUTES

_TOLERANCE_MINUTES = 1e-6
_ENDPOINT_LUNCH_PENALTY_MINUTES = 30
"""The penalty for a lunch before the first stop or after the last."""


def build_timetable(formulation: Formulation, route: list[int], day: int) -> list[TimetableEntry]:
    """Return the timetable of `route`, a list of node indices, on the 0-based `day`, with the best lunch position."""
    entries = list(_build_unscheduled_entries(formulation, route))
    node_openings = formulation.nodes.openings
    openings = [node_openings[node][day] if node_openings else ALWAYS_OPEN_WINDOWS for node in route]
    # Reuse the solver's travel times, so that rounding cannot violate a time window of the solved route.
    travel_minutes = (
        formulation.problem.travel_minutes[route[:-1], route[1:]].tolist()
        if len(formulation.problem.travel_minutes)
        else [entry.inbound_route.minutes for entry in entries if entry.inbound_route]
    )

    def schedule_entries(lunch: Lunch | None = None, lunch_position: int = -1) -> list[TimetableEntry]:
        """Return the scheduled entries with `lunch` before `lunch_position`; empty if that is infeasible."""
        timetable = []
        departure = 0.0
        for position in range(len(entries) + 1):
            if lunch and position == lunch_position:
                start_minutes = max(departure, lunch.earliest_start)
                waypoint = entries[max(position - 1, 0)].waypoint._replace(poi_id=None)
                timetable.append(
                    TimetableEntry(
                        "lunch",
                        "Lunch",
                        waypoint,
                        None,
                        start_minutes - departure,
                        start_minutes,
                        lunch.duration_minutes,
                    )
                )
                departure = (
                    start_minutes + lunch.duration_minutes
                    if start_minutes <= lunch.latest_start + _TOLERANCE_MINUTES
                    else inf
                )
            if position < len(entries):
                arrival = departure + (travel_minutes[position - 1] if position else 0)
                stay = entries[position].stay_minutes
                feasible_starts = (
                    max(arrival, opens)
                    for opens, closes in openings[position].windows
                    if max(arrival, opens) + stay <= closes + _TOLERANCE_MINUTES
                )
                start_minutes = next(feasible_starts, inf)
                timetable.append(
                    replace(
                        entries[position],
                        wait_minutes=start_minutes - arrival,
                        arrival_minutes=start_minutes,
                        needs_hours_check=openings[position].is_uncertain(start_minutes, stay),
                    )
                )
                departure = start_minutes + stay
        return timetable if departure <= min(formulation.problem.budget_minutes, 1e9) + _TOLERANCE_MINUTES else []

    request = formulation.nodes.request
    lunch, timetable_without_lunch = request.resolve_lunch(), schedule_entries()
    if lunch is None:
        return timetable_without_lunch
    last_entry = timetable_without_lunch[-1]
    if request.has_default_lunch and last_entry.arrival_minutes + last_entry.stay_minutes <= lunch.earliest_start:
        return timetable_without_lunch  # The day is over before lunch.

    def compute_lunch_cost(lunch_position: int, timetable: list[TimetableEntry]) -> float:
        midpoint_offset = abs(
            timetable[lunch_position].arrival_minutes - (lunch.earliest_start + lunch.latest_start) / 2
        )
        is_at_endpoint = lunch_position == 0 or (
            lunch_position == len(entries) and formulation.nodes.constraints.end is not None
        )
        return (
            timetable[-1].arrival_minutes
            + timetable[-1].stay_minutes
            + midpoint_offset / 4
            + _ENDPOINT_LUNCH_PENALTY_MINUTES * is_at_endpoint
        )

    feasible_timetables = [
        (lunch_position, timetable)
        for lunch_position in range(len(entries) + 1)
        if (timetable := schedule_entries(lunch, lunch_position))
    ]
    if not feasible_timetables:
        return [_mark_lunch(entry, lunch) for entry in timetable_without_lunch]
    return min(feasible_timetables, key=lambda candidate: compute_lunch_cost(*candidate))[1]


def _mark_lunch(entry: TimetableEntry, lunch: Lunch) -> TimetableEntry:
    """Return `entry` with `includes_lunch` set if its stay exceeds `LONG_STAY_MINUTES` and contains `lunch`."""
    lunch_start = max(entry.arrival_minutes, lunch.earliest_start)
    latest_start = min(lunch.latest_start, entry.arrival_minutes + entry.stay_minutes - lunch.duration_minutes)
    includes_lunch = entry.stay_minutes > LONG_STAY_MINUTES and lunch_start <= latest_start
    return replace(entry, includes_lunch=includes_lunch)


def _build_unscheduled_entries(formulation: Formulation, route: list[int]) -> Iterator[TimetableEntry]:
    nodes = formulation.nodes
    request = formulation.nodes.request
    city = formulation.nodes.city
    for position, node in enumerate(route):
        waypoint = nodes.get_waypoint(node)
        poi_index = nodes.poi_indices[node]
        inbound_route = (
            city.travel.find_route(
                nodes.get_waypoint(route[position - 1]), waypoint, request.speed_kmh, request.walk_limit_minutes
            )
            if position
            else None
        )
        kind, waypoint = ("base", waypoint._replace(poi_id=None)) if poi_index == BASE_INDEX else ("place", waypoint)
        yield TimetableEntry(kind, nodes.get_name(node), waypoint, inbound_route, 0, 0, float(nodes.stay_minutes[node]))
