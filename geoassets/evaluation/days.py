"""The `day` protocol: the recall of a visitor's POIs in an eight-hour plan that starts at their first POI."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.output import CityTables
from geoassets.evaluation.statistics import compute_paired_p_value, compute_standard_error
from geoassets.itineraries.method import Planner
from geoassets.itineraries.plans.constraints import Constraints
from geoassets.itineraries.plans.formulation import Formulation, formulate_by_utility
from geoassets.itineraries.plans.methods import PlannerCache
from geoassets.itineraries.plans.places import CityPlaces
from geoassets.itineraries.plans.request import Request
from geoassets.itineraries.plans.service import ItineraryService
from geoassets.itineraries.solver.day_search import search_days
from geoassets.itineraries.trips import Trips
from geoassets.mining.residents import add_user_kinds
from geoassets.privacy.places import add_withheld_reasons
from geoassets.schemas.benchmark import BenchmarkDays, BenchmarkDayScores
from geoassets.schemas.sources import NewPois
from geoassets.streets.travel import TravelModel

DAY_HOURS = 8
_MIN_VISITED_POIS = 4
_MAX_VISITORS = 200
_FOLD_COUNT = 5
_TOP_SIGHT_COUNT = 5
DAY_BASELINES = ("greedy", "most_visitors")
DAY_METHODS = (*DAY_BASELINES, "default_anonymous", "default")
"""Under a time budget, `default_anonymous` uses the objective that `default` uses for a fixed number of stops."""


@dataclass
class DayProtocol:
    """The tables needed to cross-validate day plans over a city's visitors."""

    pois: pl.DataFrame
    visits: pl.DataFrame
    stops: pl.DataFrame
    travel: TravelModel
    photo_months: pl.DataFrame

    @classmethod
    def from_city(cls, city: CityTables) -> "DayProtocol":
        """Return the protocol for the tables and street network of `city`."""
        travel = TravelModel(city.read_table("travel_times"), city.read_output("streets").arrays)
        return cls(
            city.read_table("pois"),
            city.read_table("visits"),
            city.read_table("trajectory_stops"),
            travel,
            city.read_table("photo_months"),
        )

    @cached_property
    def visitors(self) -> pl.DataFrame:
        """Return a fixed sample of non-residents with `_MIN_VISITED_POIS` or more POIs, in visit order in `places`."""
        located_poi_ids = pl.lit(self.pois.drop_nulls("lat")["poi_id"]).implode()
        eligible_visitors = (
            add_user_kinds(self.visits.lazy(), self.photo_months)
            .remove(user_kind="resident")
            .collect()
            .sort("user_id", "arrived_at", "visit_id", nulls_last=True)
            .group_by("user_id", maintain_order=True)
            .agg(places=pl.col("poi_id").unique(maintain_order=True))
            .filter(
                pl.col("places").list.len() >= _MIN_VISITED_POIS, pl.col("places").list.first().is_in(located_poi_ids)
            )
        )
        return eligible_visitors[np.random.default_rng(0).permutation(eligible_visitors.height)[:_MAX_VISITORS]]

    def find_missing_input(self, method: str) -> str | None:
        """Return a description of the input that `method` needs and the city lacks, or None."""
        if self.visitors.is_empty():
            return "visitors who saw four places with positions"
        return None if self.stops.height or method in (*DAY_BASELINES, "default") else "trajectories"

    def compute_scores(self, methods: Sequence[str], plugin_planners: Mapping[str, type[Planner]]) -> pl.DataFrame:
        """Return the `benchmark_day_scores` table for `methods`. `plugin_planners` maps plug-in names to classes."""
        city_places = self._build_city_places(self.visits)
        people_counts = city_places.visitor_statistics["people"].to_numpy() * (
            city_places.is_sight & city_places.is_in_city & ~city_places.catalogue.is_hidden
        )
        top_indices = np.argsort(-people_counts.astype(int), kind="stable")[:_TOP_SIGHT_COUNT]
        top_sight_ids = {city_places.catalogue.ids[poi_index] for poi_index in top_indices}
        rows = []
        for service, held_out_visitors in self._generate_folds(plugin_planners):
            plan_day = cache(partial(_plan_day, service))
            for method in methods:
                for user_id, (start_id, *other_ids) in held_out_visitors.iter_rows():
                    planned_ids = plan_day(method, start_id)
                    recall = np.isin(other_ids, planned_ids).mean()
                    rows.append((method, user_id, planned_ids, recall, len(top_sight_ids & set(planned_ids))))
        return pl.DataFrame(rows, BenchmarkDayScores.get_polars_schema(), orient="row")

    def _generate_folds(
        self, plugin_planners: Mapping[str, type[Planner]]
    ) -> Iterator[tuple[ItineraryService, pl.DataFrame]]:
        """Yield each fold's service and held-out visitors. Utilities, stay durations and models exclude those users."""
        for fold in range(min(_FOLD_COUNT, self.visitors.height)):
            held_out_visitors = self.visitors.gather_every(_FOLD_COUNT, fold)
            visits, stops = (
                rows.join(held_out_visitors, on="user_id", how="anti", maintain_order="left")
                for rows in (self.visits, self.stops)
            )
            planner_cache = PlannerCache(partial(Trips.from_tables, stops, self.pois), find=plugin_planners.get)
            yield ItineraryService(self._build_city_places(visits), planner_cache), held_out_visitors

    def _build_city_places(self, visits: pl.DataFrame) -> CityPlaces:
        """Return the places with statistics from `visits`.

        The places to withhold for privacy are recomputed too, so that held-out visitors do not affect the candidates.
        """
        pois = add_withheld_reasons(self.pois, visits.lazy())
        return CityPlaces(pois, NewPois.create_empty_frame(), visits, self.travel, photo_months=self.photo_months)


def _plan_day(service: ItineraryService, method: str, start_id: str) -> list[str]:
    """Return the POI ids of the plan from `start_id`, or only `start_id` if `method` finds no plan."""
    try:
        if method not in DAY_BASELINES:
            return service.plan_itineraries(Request(start_id, hours=DAY_HOURS, method=method))[0].poi_ids
        city_places = service.city
        request = Request(start_id, hours=DAY_HOURS)
        constraints = Constraints.from_request(request, city_places.catalogue)
        visitor_counts = city_places.visitor_statistics["visitors"].to_numpy()
        is_candidate = ~city_places.catalogue.is_hidden
        is_candidate[constraints.start.poi_index] = False
        formulation = formulate_by_utility(request, constraints, city_places, visitor_counts, is_candidate)
        route = _build_greedy_route(formulation, visitor_counts) if method == "greedy" else _search_route(formulation)
        return [city_places.catalogue.ids[poi_index] for poi_index in formulation.nodes.poi_indices[route]]
    except UserError:
        return [start_id]


def _build_greedy_route(formulation: Formulation, visitor_counts: np.ndarray) -> list[int]:
    """Repeatedly append the node with most visitors per minute of travel and stay that fits in the time budget."""
    problem = formulation.problem
    utilities = visitor_counts[formulation.nodes.poi_indices]
    route = [0]
    remaining_minutes = problem.budget_minutes - problem.stay_minutes[0]
    while True:
        utilities[[*route, problem.end]] = 0
        added_minutes = problem.travel_minutes[route[-1]] + problem.stay_minutes
        utilities_per_minute = utilities / (added_minutes + 1e-9) * (added_minutes <= remaining_minutes)
        if not utilities_per_minute.any():
            return route
        route.append(int(utilities_per_minute.argmax()))
        remaining_minutes -= added_minutes[route[-1]]


def _search_route(formulation: Formulation) -> list[int]:
    """Return the node indices of the solver's first route, without its end node."""
    assert formulation.day_parameters
    return next(iter(search_days(formulation.problem, formulation.day_parameters).routes), [0, 0])[:-1]


def build_day_table(scores: pl.DataFrame) -> pl.DataFrame:
    """Return the `benchmark_days` table, comparing each method with the best other method except `default`."""
    scores_by_method = {
        str(method): method_scores for (method,), method_scores in scores.partition_by("method", as_dict=True).items()
    }
    mean_recalls = {
        method: method_scores["share_seen"].to_numpy().mean() for method, method_scores in scores_by_method.items()
    }
    rows = []
    for method, method_scores in scores_by_method.items():
        row = {"method": method, "visitors": method_scores.height, "share_seen": mean_recalls[method]}
        row["standard_error"] = compute_standard_error(method_scores["share_seen"].to_numpy())
        row |= method_scores.select(pl.col("top_sights").mean(), places=pl.col("planned").list.len().mean()).row(
            0, named=True
        )
        if baseline := max(
            (other for other in mean_recalls if other not in (method, "default")),
            key=mean_recalls.__getitem__,
            default=None,
        ):
            paired_scores = method_scores.join(scores_by_method[baseline], on="user_id", maintain_order="left")
            differences = (paired_scores["share_seen"] - paired_scores["share_seen_right"]).to_numpy()
            row |= {
                "compared_with": baseline,
                "lead": differences.mean(),
                "p_value": compute_paired_p_value(differences),
            }
        rows.append(row)
    return pl.DataFrame(rows, BenchmarkDays.get_polars_schema())
