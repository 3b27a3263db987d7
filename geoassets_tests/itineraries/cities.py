"""Build in-memory itinerary services without running a refresh."""

from datetime import datetime, timedelta

import polars as pl

from geoassets.itineraries.plans.methods import PlannerCache
from geoassets.itineraries.plans.places import CityPlaces
from geoassets.itineraries.plans.service import ItineraryService
from geoassets.itineraries.trips import Trips
from geoassets.privacy.places import add_withheld_reasons
from geoassets.schemas.mining import Pois, TrajectoryStops
from geoassets.schemas.sources import NewPois
from geoassets.streets.travel import TravelModel
from geoassets_tests.osm import metres_to_lon_lat

EMPTY_TRAVEL_MODEL = TravelModel(pl.DataFrame(), {})


def build_service(pois, visits, travel=EMPTY_TRAVEL_MODEL, region=None):
    city = CityPlaces(pois, NewPois.create_empty_frame(), visits, travel, region=region)
    return ItineraryService(city, PlannerCache(lambda: Trips.from_tables(TrajectoryStops.create_empty_frame(), pois)))


def make_poi(x, y, visitor_count=10, kind="square", photos_per_visit=1, visit_minutes=0, **columns):
    """Return a POI `x` metres east and `y` metres north of `osm.ORIGIN`, with parameters to generate its visits."""
    [(lon, lat)] = metres_to_lon_lat((x, y))
    return {
        "lat": lat,
        "lon": lon,
        "kind": kind,
        "visitor_count": visitor_count,
        "photos_per_visit": photos_per_visit,
        "visit_minutes": visit_minutes,
        **columns,
    }


def build_service_for_pois(*pois, **service_options):
    """Return an itinerary service for `pois`, with sequential ids starting at 0."""
    rows = [
        {"poi_id": str(index), "name": f"Place {index}", "tags": [], "hidden": False, "source": "listed"}
        | {"merged_ids": [], **poi}
        for index, poi in enumerate(pois)
    ]
    noon = datetime(2020, 5, 1, 12)
    visits = pl.DataFrame(
        [
            (
                f"u{user_index}",
                row["poi_id"],
                noon,
                noon,
                noon + timedelta(minutes=row["visit_minutes"]),
                row["photos_per_visit"],
                True,
                True,
            )
            for row in rows
            for user_index in range(row["visitor_count"])
        ],
        "user_id poi_id arrived_at visited_at left_at photo_count has_time has_valid_date".split(),
        orient="row",
    )
    return build_service(
        add_withheld_reasons(pl.DataFrame(rows, Pois.get_polars_schema()), visits.lazy()), visits, **service_options
    )
