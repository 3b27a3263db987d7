"""The `itineraries` table: a plan for each of the most frequent queries."""

import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.output import StepOutput
from geoassets.itineraries.plans.methods import PlannerCache
from geoassets.itineraries.plans.places import CityPlaces
from geoassets.itineraries.plans.request import Request
from geoassets.itineraries.plans.service import ItineraryService
from geoassets.itineraries.trips import Trips
from geoassets.options.plan import MAX_STOPS
from geoassets.privacy.places import list_withheld_ids
from geoassets.schemas.itineraries import Itineraries

_MAX_QUERIES = 20


def build_frequent_itineraries(
    stops: pl.DataFrame, pois: pl.DataFrame, city_places: CityPlaces, planner_model: StepOutput
) -> pl.DataFrame:
    """Return the `itineraries` table for the most frequent (start, end, stop count) queries in `stops`."""
    withheld_ids = list_withheld_ids(pois).implode()
    max_stops = min(MAX_STOPS, stops.remove(pl.col("poi_id").is_in(withheld_ids))["poi_id"].n_unique())
    frequent_queries = (
        stops.group_by("trajectory_id", maintain_order=True)
        .agg(start=pl.col("poi_id").first(), end=pl.col("poi_id").last(), stops=pl.len())
        .filter(pl.col("stops").is_between(3, max_stops))
        .remove(pl.any_horizontal(pl.col("start", "end").is_in(withheld_ids)))
        .group_by("start", "end", "stops")
        .len()
        .sort("len", "stops", "start", "end", descending=[True, True, False, False])
        .head(_MAX_QUERIES)
    )
    service = ItineraryService(city_places, PlannerCache(lambda: Trips.from_tables(stops, pois), planner_model.arrays))
    rows: list[tuple] = []
    for start, end, stop_count, trip_count in frequent_queries.iter_rows():
        try:
            [plan] = service.plan_itineraries(Request(start, end, stop_count))
        except UserError:  # Too few POIs are available.
            continue
        plan_columns = (plan.method, plan.poi_ids, plan.distance_km, plan.duration_minutes, plan.is_optimal)
        rows.append((len(rows) + 1, start, end, stop_count, trip_count, *plan_columns))
    return pl.DataFrame(rows, Itineraries.get_polars_schema(), orient="row")
