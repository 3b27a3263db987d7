"""Flows (user counts for pairs of places) and frequent routes, each of at least three users."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import polars as pl

from geoassets.charts.visit_statistics import VisitStatistics, is_not_midnight
from geoassets.privacy.counts import count_users_per_group
from geoassets.streets.rides import DEFAULT_MAX_WALK_MINUTES
from geoassets.streets.travel import TravelModel, Waypoint

_ENDPOINT_COLUMNS = ["from_id", "to_id"]
_MAX_ROUTES = 6
_ROUTE_STOP_COUNTS = range(3, 7)
_MAX_UNDIRECTED_FLOW_PLACES = 300
"""Undirected flows cover only this many most visited places, since the pair count is quadratic per user."""
_WALKING_SPEED_KMH = 4


@dataclass
class FlowStatistics:
    """Aggregated movements of users between the places of `visit_statistics`."""

    visit_statistics: VisitStatistics

    @cached_property
    def flow_basis(self) -> Literal["next_stop", "same_day", "same_person"]:
        """The relation that defines a flow: consecutive stops, or else visits on the same day or by the same user.

        Only `next_stop` is directed.
        """
        if self._transitions.height:
            return "next_stop"
        return "same_day" if self.visit_statistics.dated_visits.height else "same_person"

    @cached_property
    def flows(self) -> pl.DataFrame:
        """The user count `people` by `from_id` and `to_id`, descending. An undirected flow has a row per direction."""
        if self.flow_basis == "next_stop":
            pairs = self._transitions.drop_nulls("to_id")
        else:
            visits = (
                self.visit_statistics.dated_visits if self.flow_basis == "same_day" else self.visit_statistics.visits
            )
            is_top_place = pl.col("poi_id").is_in(
                self.visit_statistics.places["poi_id"].head(_MAX_UNDIRECTED_FLOW_PLACES).implode()
            )
            day = pl.col("visited_at").dt.date() if self.flow_basis == "same_day" else pl.lit(0)
            visits = visits.filter(is_top_place).select("user_id", day=day, from_id="poi_id").unique()
            pairs = visits.join(visits.rename({"from_id": "to_id"}), on=["user_id", "day"])
        public_ids = self.visit_statistics.places["poi_id"].implode()
        flows = count_users_per_group(pairs, *_ENDPOINT_COLUMNS).filter(
            pl.col(_ENDPOINT_COLUMNS).is_in(public_ids), pl.col("from_id") != pl.col("to_id")
        )
        return flows.sort("people", descending=True, maintain_order=True)

    def get_top_flows(self, max_flow_count: int | None = None) -> pl.DataFrame:
        """Return the `max_flow_count` largest flows, or all of them, listing each undirected flow once."""
        is_canonical_direction = (pl.col("from_id") < pl.col("to_id")) | (self.flow_basis == "next_stop")
        return self.flows.filter(is_canonical_direction).slice(0, max_flow_count)

    def find_frequent_routes(self) -> list[tuple[list[str], int]]:
        """Return `(poi_ids, user_count)` for frequent sequences of consecutive stops.

        A route is skipped if at least half of its edges are in the routes already selected.
        """
        if self.flow_basis != "next_stop":
            return []
        transitions = self._transitions.with_row_index("row").join(self.flows, on=_ENDPOINT_COLUMNS, how="semi")
        sequences = transitions.select("row", "user_id", poi_ids=pl.concat_list(_ENDPOINT_COLUMNS))
        route_counts = []
        for stop_count in _ROUTE_STOP_COUNTS:
            next_stops = transitions.select("to_id", row=pl.col("row").cast(pl.Int64) - (stop_count - 2))
            sequences = sequences.join(next_stops, on="row").select(
                "row", "user_id", pl.concat_list("poi_ids", "to_id")
            )
            route_counts += count_users_per_group(sequences, "poi_ids").rows()
        routes: list[tuple[list[str], int]] = []
        covered_edges: set[frozenset[str]] = set()
        # Weight by the squared edge count: a longer route has fewer users, but is more informative.
        for poi_ids, user_count in sorted(route_counts, key=lambda route: -route[1] * (len(route[0]) - 1) ** 2):
            edges = set(map(frozenset, pairwise(poi_ids)))
            if len(routes) < _MAX_ROUTES and 2 * len(edges & covered_edges) < len(edges):
                routes.append((poi_ids, user_count))
                covered_edges |= edges
        return routes

    def build_routes(self, travel: TravelModel) -> list[dict[str, Any]]:
        """Return the routes to display, each with `poi_ids`, `people` (user count), `km` and `ways` (leg paths).

        The days of the precomputed two-day plan come first, with `people` None; the observed routes follow.
        """
        places = self.visit_statistics.places.drop_nulls("lat")
        waypoints = {
            poi_id: Waypoint(lat, lon, poi_id) for poi_id, lat, lon in places.select("poi_id", "lat", "lon").rows()
        }
        plans = self.visit_statistics.scan("day_plans").collect()
        plan_days = (
            plans.filter(pl.col("poi_id").is_in(list(waypoints)), days=2).partition_by("day") if plans.height else []
        )
        routes = []
        for poi_ids, user_count in [
            *((day["poi_id"].to_list(), None) for day in plan_days),
            *self.find_frequent_routes(),
        ]:
            if len(poi_ids) >= _ROUTE_STOP_COUNTS.start and waypoints.keys() >= set(poi_ids):
                legs = [
                    travel.find_route(
                        waypoints[from_id], waypoints[to_id], _WALKING_SPEED_KMH, DEFAULT_MAX_WALK_MINUTES
                    )
                    for from_id, to_id in pairwise(poi_ids)
                ]
                leg_dicts = [leg.to_dict() for leg in legs]
                routes.append(
                    {
                        "poi_ids": poi_ids,
                        "people": user_count,
                        "km": round(sum(leg.km for leg in legs), 1),
                        "ways": leg_dicts,
                    }
                )
        return routes

    @cached_property
    def _transitions(self) -> pl.DataFrame:
        """Each stop with the next stop of its trajectory; `to_id` is null unless both have a known time of day."""
        has_time_of_day = is_not_midnight("arrived_at")
        has_next = (pl.col("position").shift(-1) > 1) & has_time_of_day & has_time_of_day.shift(-1)
        stops = self.visit_statistics.scan("trajectory_stops")
        return stops.select(
            "user_id", from_id="poi_id", to_id=pl.when(has_next).then(pl.col("poi_id").shift(-1))
        ).collect()
