"""A generator of synthetic towns and their users' photos, at any scale."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
import polars as pl

from geoassets.common.geo import compute_pairwise_km

TAGS_BY_CATEGORY = {
    "castle": ("castle", "tower", "history", "walls"),
    "garden": ("garden", "flowers", "trees", "picnic"),
    "museum": ("museum", "art", "exhibition", "sculpture"),
    "quay": ("harbour", "boats", "sea", "sunset"),
}
_IS_OUTDOOR_BY_CATEGORY_INDEX = np.array([0, 1, 0, 1])
_NAME_SYLLABLES = (
    "al bren cor dun el fen gar hol ives kel lin mor nor oak pen quil ros sel tam ul ver wick yar zen".split()
)
PLACE_SPACING_DEGREES = 0.0042
"""The distance between adjacent cells of the grid of places, in degrees of latitude."""
_NEXT_PLACE_CANDIDATE_COUNT = 16
_FIRST_DAY = datetime(2021, 1, 1)
_DAY_COUNT = 1095


@dataclass(frozen=True)
class Town:
    """A synthetic town, determined by `seed`.

    Each user has a favourite category of place, walks to nearby places, and prefers outdoor ones on warm, dry days.
    """

    seed: int
    place_count: int = 24
    user_count: int = 400
    photos_per_stop: float = 2.5
    stops_per_trip: float = 2.8
    trips_per_user: float = 2.2
    tagged_share: float = 0.85
    centre: tuple[float, float] = (54.2, -4.6)

    def _create_rng(self, stream_id: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream_id])

    @property
    def grid_size(self) -> int:
        """The number of rows, and of columns, of the grid on which the places lie."""
        return int(np.ceil((1.5 * self.place_count) ** 0.5))

    @cached_property
    def places(self) -> pl.DataFrame:
        """The places, with their category index `kind` and `fame`, their base utility in the logit of `stops`."""
        rng = self._create_rng(0)
        place_count = self.place_count
        grid_size = self.grid_size
        grid_positions = (
            np.stack(np.divmod(rng.permutation(grid_size * grid_size)[:place_count], grid_size)) - grid_size / 2
        )
        north_degrees, east_degrees = (
            grid_positions + rng.uniform(-0.2, 0.2, grid_positions.shape)
        ) * PLACE_SPACING_DEGREES
        category_indices = np.arange(place_count) % len(TAGS_BY_CATEGORY)
        syllable_indices = np.stack(
            np.unravel_index(rng.permutation(len(_NAME_SYLLABLES) ** 3)[:place_count], [len(_NAME_SYLLABLES)] * 3), 1
        )
        name_stems = [
            "".join(_NAME_SYLLABLES[index] for index in row[: 2 if place_count <= 50 else 3])
            for row in syllable_indices
        ]
        return pl.DataFrame(
            {
                "poi_id": [str(number) for number in range(1, place_count + 1)],
                "name": [
                    f"{name_stem} {list(TAGS_BY_CATEGORY)[category_index]}".title()
                    for name_stem, category_index in zip(name_stems, category_indices, strict=True)
                ],
                "category": [list(TAGS_BY_CATEGORY)[category_index] for category_index in category_indices],
                "lat": np.round(self.centre[0] + north_degrees, 6),
                "lon": np.round(self.centre[1] + east_degrees / np.cos(np.radians(self.centre[0])), 6),
                "kind": category_indices,
                "fame": rng.normal(0, 0.6, place_count),
            }
        )

    @cached_property
    def weather(self) -> pl.DataFrame:
        """The daily temperature and sky condition."""
        rng = self._create_rng(1)
        days = np.arange(_DAY_COUNT)
        celsius = np.round(13 - 11 * np.cos((days - 20) / 365 * 2 * np.pi) + rng.normal(0, 3, _DAY_COUNT), 1)
        sky = rng.choice(["sunny", "cloudy", "rainy", "foggy"], _DAY_COUNT, p=[0.4, 0.3, 0.25, 0.05])
        return pl.DataFrame(
            {
                "date": np.datetime64(_FIRST_DAY, "D") + days,
                "temperature_c": celsius,
                "sky": np.where((sky == "rainy") & (celsius < 2), "snowy", sky),
            }
        )

    @cached_property
    def stops(self) -> pl.DataFrame:
        """The stops of all trips: `user` and `place` indices, and the `minute` since `_FIRST_DAY`.

        Each next stop is sampled from a multinomial logit over the unvisited nearby places.
        """
        rng = self._create_rng(2)
        places = self.places
        category_indices, base_utility = places["kind"].to_numpy(), places["fame"].to_numpy()
        user_of_trip = np.repeat(np.arange(self.user_count), rng.geometric(1 / self.trips_per_user, self.user_count))
        is_resident = np.bincount(user_of_trip)[user_of_trip] > 3
        trip_number = np.arange(len(user_of_trip)) - np.searchsorted(user_of_trip, user_of_trip)
        day_of_trip = (
            rng.integers(_DAY_COUNT, size=self.user_count)[user_of_trip] + trip_number * np.where(is_resident, 47, 1)
        ) % _DAY_COUNT
        favourite_category = rng.integers(len(TAGS_BY_CATEGORY), size=self.user_count)[user_of_trip]
        is_good_weather = (
            self.weather.select((pl.col("temperature_c") > 12) & (pl.col("sky") != "rainy"))
            .to_series()
            .to_numpy()[day_of_trip]
        )
        distances_km = compute_pairwise_km(places["lat"].to_numpy(), places["lon"].to_numpy())
        neighbours = np.argsort(distances_km, axis=1)[:, :_NEXT_PLACE_CANDIDATE_COUNT]
        candidates = rng.integers(self.place_count, size=(len(user_of_trip), neighbours.shape[1]))
        trip_lengths = np.minimum(
            rng.geometric(1 / self.stops_per_trip, len(user_of_trip)), min(9, neighbours.shape[1])
        )
        routes = np.full((len(user_of_trip), trip_lengths.max()), -1)
        walk_km = np.zeros(candidates.shape)
        for stop_index in range(trip_lengths.max()):
            utility = (
                base_utility[candidates]
                + 1.6 * (category_indices[candidates] == favourite_category[:, None])
                - 3.5 * walk_km
            )
            utility += 0.8 * (
                _IS_OUTDOOR_BY_CATEGORY_INDEX[category_indices[candidates]] == is_good_weather[:, None]
            ) + rng.gumbel(size=candidates.shape)
            utility[(candidates[:, :, None] == routes[:, None, :stop_index]).any(axis=2)] = -np.inf
            current_places = routes[:, stop_index] = candidates[np.arange(len(user_of_trip)), utility.argmax(axis=1)]
            candidates = neighbours[current_places]
            walk_km = distances_km[current_places[:, None], neighbours[current_places]]
        trip_indices, stop_indices = np.nonzero(np.arange(trip_lengths.max()) < trip_lengths[:, None])
        minutes = (
            day_of_trip[trip_indices] * 1440
            + rng.integers(510, 800, len(user_of_trip))[trip_indices]
            + 65 * stop_indices
        )
        return pl.DataFrame(
            {"user": user_of_trip[trip_indices], "place": routes[trip_indices, stop_indices], "minute": minutes}
        )

    @cached_property
    def photos(self) -> pl.DataFrame:
        """The photos taken at the stops, with the columns of the `photos` input."""
        rng = self._create_rng(3)
        places = self.places
        stop_photo_counts = rng.geometric(1 / self.photos_per_stop, self.stops.height)
        photo_stops = self.stops[np.repeat(np.arange(self.stops.height), stop_photo_counts)]
        photo_count = photo_stops.height
        poi_indices = photo_stops["place"].to_numpy()
        is_outlier = rng.random(photo_count) < 0.03
        north_degrees, east_degrees = rng.normal(0, 0.00022, (2, photo_count)) * np.where(is_outlier, 14, 1)
        category_tags = pl.Series([word for words in TAGS_BY_CATEGORY.values() for word in words])
        tags = [
            places["name"].str.to_lowercase().gather(poi_indices).set(pl.Series(rng.random(photo_count) < 0.3), None),
            *(
                category_tags.gather(4 * places["kind"].to_numpy()[poi_indices] + rng.integers(4, size=photo_count))
                for _ in range(2)
            ),
            pl.Series(["canon", "iphone", "travel", "holiday", "friends"]).gather(rng.integers(5, size=photo_count)),
        ]
        seconds = 60 * photo_stops["minute"].to_numpy() + rng.integers(2700, size=photo_count)
        return pl.select(
            photo_id=pl.int_range(1, photo_count + 1),
            user_id="u" + pl.lit(photo_stops["user"]).cast(pl.String).str.zfill(3),
            taken_at=pl.Series(np.datetime64(_FIRST_DAY, "us") + seconds.astype("timedelta64[s]")).dt.to_string(
                "%F %T"
            ),
            lat=pl.Series(np.round(places["lat"].to_numpy()[poi_indices] + north_degrees, 6)),
            lon=pl.Series(
                np.round(places["lon"].to_numpy()[poi_indices] + east_degrees / np.cos(np.radians(self.centre[0])), 6)
            ),
            tags=pl.when(pl.Series(rng.random(photo_count) < self.tagged_share)).then(
                pl.concat_str(map(pl.lit, tags), separator=",", ignore_nulls=True)
            ),
        )
