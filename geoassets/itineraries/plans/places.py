"""The POIs that a plan can visit, with the attributes that planning needs."""

from functools import cached_property

import numpy as np
import polars as pl

from geoassets.catalog.place_hours import PlaceHours
from geoassets.itineraries.plans.stays import estimate_stay_minutes
from geoassets.itineraries.trips import Atlas
from geoassets.maps.kinds import NON_SIGHT_KINDS
from geoassets.mining.catalogue import PlaceCatalogue
from geoassets.mining.checks import compute_outlier_distances_km
from geoassets.mining.popularity import compute_visitor_statistics
from geoassets.streets.travel import TravelModel

_SIGHT_THRESHOLDS: dict[str | None, tuple[float, float]] = {
    **dict.fromkeys(NON_SIGHT_KINDS, (2, 1)),
    "station": (1 / 3, 0.4),
    **dict.fromkeys(("building", "campus", "sport"), (0.2, 0)),
}
"""Thresholds (popularity, multi-photo share) above which a POI of a kind that is not normally a sight counts as one.

Popularity is relative to the most visited POI, so a hotel never reaches its threshold of 2. The share of visitors who
take several photos, the column `lingering`, is relative to the mean share.
"""
_MIN_MULTI_PHOTO_VISITORS = 5


class CityPlaces:
    """A city's POIs, with their travel times, stays and opening hours.

    The first `known_poi_count` indices are the rows of `pois`; those of `new_pois` follow.
    """

    def __init__(
        self,
        pois: pl.DataFrame,
        new_pois: pl.DataFrame,
        visits: pl.DataFrame,
        travel: TravelModel,
        timezone: str | None = None,
        region: str | None = None,
        photo_months: pl.DataFrame | None = None,
        is_public: bool = False,
    ) -> None:
        """Build the catalogue. With `is_public`, it treats the places withheld for privacy as absent.

        `timezone` and `region` default to those at the city's centre.
        """
        self.catalogue = PlaceCatalogue(pois, new_pois, is_public)
        self.travel = travel
        self.known_poi_count = pois.height
        self._visits = visits
        self.hours = PlaceHours(self.catalogue.table, timezone, region)
        self.atlas = Atlas(self.catalogue.table)
        self._photo_months = photo_months

    @cached_property
    def visitor_statistics(self) -> pl.DataFrame:
        """The visitor statistics, with one row per POI."""
        return compute_visitor_statistics(self.catalogue.table, self._visits, self._photo_months)

    @cached_property
    def stay_minutes(self) -> np.ndarray:
        """The planned stay at each POI, in minutes."""
        return estimate_stay_minutes(self.catalogue.table, self.visitor_statistics)

    @cached_property
    def kinds(self) -> list[str | None]:
        return self.catalogue.table["kind"].to_list()

    @cached_property
    def is_in_city(self) -> np.ndarray:
        """A mask of the POIs that have a position and are not flagged as spatial outliers."""
        return (
            self.catalogue.table["lat"].is_not_null() & compute_outlier_distances_km(self.catalogue.table).is_null()
        ).to_numpy()

    @cached_property
    def is_sight(self) -> np.ndarray:
        """A mask of the sights. Kinds in `_SIGHT_THRESHOLDS` need a high popularity or multi-photo share."""
        visitor_counts, multi_photo_share = self.visitor_statistics.select("visitors", "lingering").to_numpy().T
        min_popularity, min_relative_share = (
            np.array([_SIGHT_THRESHOLDS.get(kind, (0, 0)) for kind in self.kinds]).reshape(-1, 2).T
        )
        is_sight_kind = min_popularity == 0
        mean_share = (visitor_counts * multi_photo_share)[is_sight_kind].sum() / max(
            visitor_counts[is_sight_kind].sum(), 1e-9
        )
        meets_thresholds = (visitor_counts >= min_popularity * visitor_counts.max(initial=1)) & (
            multi_photo_share >= min_relative_share * mean_share
        )
        has_multi_photo_visitors = visitor_counts * multi_photo_share >= _MIN_MULTI_PHOTO_VISITORS
        return (meets_thresholds & (has_multi_photo_visitors | (min_relative_share == 0))) | (
            (multi_photo_share > mean_share + 1e-9) & has_multi_photo_visitors
        )

    def list_visited_indices(self, user_id: str) -> list[int]:
        """Return the indices of the POIs that `user_id` has visited."""
        return [
            self.catalogue.index_by_id[poi_id] for poi_id in self._visits.filter(user_id=user_id)["poi_id"].unique()
        ]
