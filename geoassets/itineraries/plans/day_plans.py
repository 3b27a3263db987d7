"""Precomputed plans of one, two and three days for an anonymous user."""

from datetime import datetime

import numpy as np
import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.geo import compute_pairwise_km
from geoassets.itineraries.plans.methods import PlannerCache
from geoassets.itineraries.plans.places import CityPlaces
from geoassets.itineraries.plans.request import Request
from geoassets.itineraries.plans.service import ItineraryService
from geoassets.itineraries.plans.utility import compute_base_utility
from geoassets.itineraries.trips import Trips
from geoassets.schemas.itineraries import DayPlans
from geoassets.schemas.mining import TrajectoryStops

_FIRST_DAY_START = datetime(2026, 5, 20, 9)
"""A Wednesday in a week with few holidays. It is fixed, since a table based on today's date would always be stale."""
_TOP_SIGHT_COUNT = 30
"""The number of top sights whose medoid is the base, where each day starts and ends."""


def build_day_plans(city: CityPlaces) -> pl.DataFrame:
    """Return the `day_plans` table, with the base at the utility-weighted medoid of the top sights of `city`."""
    service = ItineraryService(
        city, PlannerCache(lambda: Trips.from_tables(TrajectoryStops.create_empty_frame(), city.atlas.pois))
    )
    utility = compute_base_utility(city) * (city.is_sight & city.is_in_city & ~city.catalogue.is_withheld)
    top_indices = np.argsort(-utility, kind="stable")[: min(_TOP_SIGHT_COUNT, np.count_nonzero(utility))]
    if not len(top_indices):
        return DayPlans.create_empty_frame()
    lon, lat = city.atlas.positions[top_indices].T
    base_lat_lon = city.catalogue.waypoints[
        top_indices[(compute_pairwise_km(lat, lon) @ utility[top_indices]).argmin()]
    ][:2]
    day_frames = [DayPlans.create_empty_frame()]
    for day_count in (1, 2, 3):
        try:
            plan = service.plan_itineraries(
                Request(base_lat_lon, base_lat_lon, hours=9, at=_FIRST_DAY_START, days=day_count)
            )
        except UserError:  # Nothing is open on those days.
            continue
        for day, itinerary in enumerate(plan, 1):
            stops = itinerary.stops.rename({"walk_km": "travel_km", "walk_minutes": "travel_minutes"})
            stops = stops.with_columns(
                days=day_count, day=day, arrives_at=pl.col("arrives_at").dt.round("1m").dt.time()
            )
            day_frames.append(stops.select(DayPlans.column_names()))
    return pl.concat(day_frames, how="vertical_relaxed")
