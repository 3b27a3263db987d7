"""The Python interface: `geoassets.open("data").city("osaka")`."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from geoassets.common.errors import UserError
from geoassets.itineraries.plans.request import Request
from geoassets.mining.catalogue import PlaceCatalogue
from geoassets.options.fields import get_option_fields
from geoassets.options.plan import DEFAULT_SPEED_KMH, PlanOptions, RouteOptions
from geoassets.options.recommendation import RecommendationOptions
from geoassets.options.signatures import accept_options, accept_route_count_and_options, document_options
from geoassets.options.types import DayHours, PlaceOrCoordinates
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.published import PublishedCity, list_published_cities, read_published_with_retry
from geoassets.storage.store import CityStore
from geoassets.streets.travel import TravelModel, TravelRoute

if TYPE_CHECKING:
    import numpy as np
    from geopandas import GeoDataFrame

    from geoassets.itineraries.method import Planner
    from geoassets.itineraries.plans.itinerary import Itineraries, Itinerary
    from geoassets.itineraries.plans.service import ItineraryService
    from geoassets.recommend.service import RecommendationService

_CACHED_PROPERTY_NAMES = ("_catalogue", "_travel_model", "_recommender", "_planner")


class Project:
    """The published results of a data directory."""

    def __init__(self, data_directory: DataDirectory) -> None:
        self.data_directory = data_directory

    def cities(self) -> list[str]:
        """Return the names of the published cities."""
        return list_published_cities(self.data_directory)

    def city(self, name: str) -> "City":
        """Return the published city `name`."""
        return City(CityStore(self.data_directory, name))

    def sql(self, query: str, parameters: Sequence[object] = ()) -> pl.DataFrame:
        """Return the result of the read-only `query`. Each `?` in it takes one of `parameters`."""
        from geoassets.storage.query import connect_read_only

        with connect_read_only(self.data_directory) as connection:
            return connection.sql(query, params=list(parameters)).pl()

    def table(self, name: str) -> pl.DataFrame:
        """Return the table or view `name`, for all cities."""
        return self.sql("FROM query_table(?)", [name])


class City:
    """One published city. Models are loaded on first use and cached; open it again to see a later refresh."""

    def __init__(self, store: CityStore, is_public: bool = False) -> None:
        """With `is_public`, results are for third parties, and places withheld for privacy are treated as absent."""
        self.name, self._is_public = store.city, is_public
        self._published = PublishedCity(store)

    def table(self, name: str) -> pl.DataFrame:
        """Return the city's rows of the table `name`."""
        return self._read_published(lambda city: city.read_table(name))

    def places(self) -> "GeoDataFrame":
        """Return the rows of `pois` and `new_pois` as points, with their outlines and user counts."""
        from geoassets.exchange.geo_frames import build_places_frame

        return self._read_published(lambda city: build_places_frame(city.read_table))

    def trajectories(self) -> "GeoDataFrame":
        """Return each trajectory as a line through its stops, or a point if it has only one."""
        from geoassets.exchange.geo_frames import build_trajectories_frame

        return self._read_published(
            lambda city: build_trajectories_frame(*map(city.read_table, ("trajectories", "trajectory_stops", "pois")))
        )

    @accept_options(RecommendationOptions)
    def recommend(self, *args: Any, **options: Any) -> pl.DataFrame:
        """Return the top places for an existing user, a new user with `visited` places, or an anonymous user.

        The column `because` names the visited places that raised each place's rank. With `at`, closed places are left
        out, and `note` is "check hours" for those that are only assumed to be open. A `NoEffectWarning` is issued if
        `at` or `sky` changes nothing.
        """
        from geoassets.recommend.request import RecommendationRequest

        request = RecommendationRequest.from_options(
            RecommendationOptions(*args, **options), lambda: self._recommender.hours.calendar.get_local_time()
        )
        return self._recommender.recommend(request)

    @accept_options(RouteOptions)
    def plan(self, *args: Any, **options: Any) -> "Itinerary":
        """Return the best route. A position is `(lat, lon)`. A `method` such as "my.py:Mine" runs that file."""
        request = Request.from_options(RouteOptions(*args, **options), self._get_local_time)
        return self._planner.plan_itineraries(request)[0]

    @accept_route_count_and_options(PlanOptions)
    def plans(self, k: int, *args: Any, **options: Any) -> "Itineraries":
        """Return the `k` best routes that differ in their places or, with `days`, the result of `plan_days`."""
        request = Request.from_options(PlanOptions(*args, k=k, **options), self._get_local_time)
        return self._planner.plan_itineraries(request)

    @document_options(PlanOptions, exclude=("end", "stops", "round_trip", "method", "k"))
    def plan_days(
        self,
        start: PlaceOrCoordinates,
        days: int,
        first_day: date | str | None = None,
        *,
        day_hours: DayHours | None = None,
        **options: Any,
    ) -> "Itineraries":
        """Return an itinerary for each day, each a round trip from `start`, with no place visited twice."""
        return self.plans(1, start, days=days, first_day=first_day, day_hours=day_hours, **options)

    def travel(
        self, start: PlaceOrCoordinates, end: PlaceOrCoordinates, speed_kmh: float = DEFAULT_SPEED_KMH
    ) -> TravelRoute:
        """Return the path from `start` to `end`, each a place's id or name or `(lat, lon)`, at `speed_kmh` on foot."""
        get_option_fields(PlanOptions)["speed_kmh"].check_value(speed_kmh)
        route = self._travel_model.find_route(
            self._catalogue.resolve_waypoint(start), self._catalogue.resolve_waypoint(end), speed_kmh
        )
        if route.line.is_empty and route.source != "travel_times":
            raise UserError(f"start={start!r} or end={end!r} has no position. Add a pois file with positions.")
        return route

    def credit(self, poi_ids: Sequence[str]) -> str | None:
        """Return the attribution to show with `poi_ids`, or None if none uses OpenStreetMap or Nominatim data."""
        return self._catalogue.get_credit(poi_ids)

    def load(self) -> "City":
        """Preload all models from one published version and return `self`. Later calls do not reload them."""
        while unloaded_names := [name for name in _CACHED_PROPERTY_NAMES if name not in vars(self)]:
            getattr(self, unloaded_names[0])
        return self

    def _get_local_time(self) -> datetime:
        return self._planner.city.hours.calendar.get_local_time()

    @cached_property
    def _catalogue(self) -> PlaceCatalogue:
        return self._read_published(
            lambda city: PlaceCatalogue(city.read_table("pois"), city.read_table("new_pois"), self._is_public)
        )

    @cached_property
    def _travel_model(self) -> TravelModel:
        return self._read_published(
            lambda city: TravelModel(city.read_table("travel_times"), city.read_output("streets").arrays)
        )

    @cached_property
    def _recommender(self) -> "RecommendationService":
        from geoassets.recommend.service import RecommendationService

        return self._read_published(lambda city: RecommendationService.from_tables(city, self._is_public))

    @cached_property
    def _planner(self) -> "ItineraryService":
        from geoassets.itineraries.plans.service import ItineraryService

        def compute_preference_lifts(request: Request) -> "np.ndarray":
            return self._recommender.compute_preference_lifts(request.user_id, request.visited)

        return self._read_published(
            lambda city: ItineraryService.from_tables(
                city, self._travel_model, compute_preference_lifts, _load_custom_planner, self._is_public
            )
        )

    def _read_published[T](self, read: Callable[[PublishedCity], T]) -> T:
        """Return `read` of one published version of the city, and clear the cached models if it is a newer one."""

        def read_one_version(city: PublishedCity) -> T:
            if city is not self._published:  # The version was replaced, so the cached models are stale.
                self._published = city
                for name in _CACHED_PROPERTY_NAMES:
                    vars(self).pop(name, None)
            return read(city)

        return read_published_with_retry(self._published, read_one_version)


def _load_custom_planner(name: str) -> "type[Planner] | None":
    """Return the planner class for a `name` such as "my.py:Mine", or None if `name` is not of that form."""
    if ":" not in name:
        return None
    from geoassets.evaluation.plugins import load_planner

    return load_planner(name)
