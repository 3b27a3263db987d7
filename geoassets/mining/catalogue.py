"""Look up places by id, name or interest."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache
from math import nan

import numpy as np
import polars as pl

from geoassets.common.credit import list_place_credits, merge_credits
from geoassets.common.errors import UserError, format_suggestions
from geoassets.common.geo import to_cartesian_km
from geoassets.common.text_normalisation import normalise_name
from geoassets.mining.interests import match_interests
from geoassets.options.types import Interests, PlaceIdsOrNames, PlaceOrCoordinates
from geoassets.privacy.places import IS_WITHHELD
from geoassets.streets.travel import Waypoint

_MAX_MATCHES_IN_ERROR = 8


class PlaceCatalogue:
    """The places of `pois` followed by those of `new_pois`, indexed from 0."""

    def __init__(self, pois: pl.DataFrame, new_pois: pl.DataFrame, is_public: bool = False) -> None:
        """Index the places. With `is_public`, lookups and errors treat those with a `withheld_reason` as absent."""
        self.table = pl.concat([pois.select(new_pois.columns), new_pois])
        self.size = self.table.height
        self.ids: list[str] = self.table["poi_id"].to_list()
        self.names: list[str] = self.table["name"].to_list()
        self.is_hidden = self.table["hidden"].to_numpy()
        self.is_withheld = self.table.select(IS_WITHHELD).to_series().to_numpy()
        self.is_visible = ~self.is_withheld if is_public else np.ones(self.size, dtype=np.bool_)
        """Per place, whether its existence may be revealed to the caller."""
        self._match_interests_cached = lru_cache(64)(self._match_interests)
        credits = pl.concat(map(list_place_credits, (pois, new_pois)))
        self._credits = dict(self.table.select("poi_id", credits).drop_nulls().iter_rows())
        self.index_by_id = {poi_id: index for index, poi_id in enumerate(self.ids)}
        """Includes withheld and merged places, so use it only for stored ids, never for a caller's input."""
        self.index_by_id |= {
            merged_id: index
            for index, merged_ids in enumerate(pois["merged_ids"].to_list())
            for merged_id in merged_ids
        }

    @cached_property
    def waypoints(self) -> list[Waypoint]:
        """Each place's position and id."""
        return list(map(Waypoint._make, self.table.select(pl.col("lat", "lon").fill_null(nan), "poi_id").iter_rows()))

    @cached_property
    def categories(self) -> list[str | None]:
        """Each place's category, or None."""
        return self.table["category"].to_list()

    @cached_property
    def cartesian_km(self) -> np.ndarray:
        """Each place's Cartesian coordinates in km."""
        return to_cartesian_km(self.table["lat"].to_numpy(), self.table["lon"].to_numpy())

    def match_interests(self, interests: Interests) -> np.ndarray:
        """Return a mask of the visible places that have one of `interests` as their kind, their category or a tag."""
        return self._match_interests_cached((interests,) if isinstance(interests, str) else tuple(interests))

    def _match_interests(self, interests: Interests) -> np.ndarray:
        is_match = np.zeros(self.size, dtype=np.bool_)
        is_match[self.is_visible] = match_interests(self.table.filter(self.is_visible), interests)
        return is_match

    def get_credit(self, poi_ids: Iterable[str]) -> str | None:
        """Return the attribution if any of `poi_ids` has data from OpenStreetMap or Nominatim, else None."""
        return merge_credits(map(self._credits.get, poi_ids))

    def list_withheld_names(self, poi_ids: Iterable[str]) -> list[str]:
        """Return the names of the withheld places among `poi_ids`."""
        indices = (self.index_by_id[poi_id] for poi_id in poi_ids)
        return [self.names[index] for index in indices if self.is_withheld[index]]

    def resolve_waypoint(self, point: PlaceOrCoordinates) -> Waypoint:
        """Return the waypoint of `point`: a place's id or name, or (latitude, longitude) in degrees."""
        if isinstance(point, str | int):
            return self.waypoints[self.find_index(point)]
        try:
            lat, lon = map(float, point)
        except (TypeError, ValueError):
            lat = lon = nan
        if not (abs(lat) <= 90 and abs(lon) <= 180):
            raise UserError(
                f"Invalid point {point!r}: expected a place's id or name, or (latitude, longitude) in degrees."
            )
        return Waypoint(lat, lon)

    @cached_property
    def _indices_by_key(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index in np.flatnonzero(self.is_visible).tolist():
            for key in {_make_lookup_key(self.ids[index]), _make_lookup_key(self.names[index])}:
                indices.setdefault(key, []).append(index)
        return indices

    @cached_property
    def _name_keys(self) -> pl.Series:
        """Each name's lookup key; null for a place that is not visible."""
        keys = [
            _make_lookup_key(name) if is_visible else None
            for name, is_visible in zip(self.names, self.is_visible, strict=True)
        ]
        return pl.Series(keys, dtype=pl.String)

    def find_indices(self, places: PlaceIdsOrNames) -> list[int]:
        """Return the indices of `places`, each item of which may be a comma-separated list of ids or names."""
        indices: list[int] = []
        for item in map(str, [places] if isinstance(places, str | int) else places):
            parts = [part for part in item.split(",") if part.strip()]
            indices += map(self.find_index, [item] if self._find_exact(item) else parts)
        return indices

    def find_index(self, place: str | int) -> int:
        """Return the index of the place with the id or name `place`, else of the one whose name contains its words.

        Raise `UserError` if no place or several places match.
        """
        text = str(place)
        matches = self._find_exact(text) or self._find_by_words(text)
        if len(matches) > 1:
            match_descriptions = "; ".join(
                f"{self.ids[index]} ({self.names[index]})" for index in matches[:_MAX_MATCHES_IN_ERROR]
            )
            suffix = " and more" if len(matches) > _MAX_MATCHES_IN_ERROR else ""
            raise UserError(f"Several places are called {text!r}. Give one of their ids: {match_descriptions}{suffix}.")
        if not matches:
            hint = self._suggest_names(text) or " The table pois lists their ids and names."
            raise UserError(f"The city has no place {text!r}.{hint}")
        return matches[0]

    def _suggest_names(self, text: str) -> str:
        names = self.table["name"]
        substring_matches = names.filter(self._name_keys.str.contains(_make_lookup_key(text), literal=True)).head(3)
        if len(text) > 2 and len(substring_matches):
            return f" Did you mean {' or '.join(map(repr, substring_matches))}?"
        return format_suggestions(text, names.filter(self.is_visible))

    def _find_exact(self, text: str) -> list[int]:
        if (index := self.index_by_id.get(text)) is not None and self.is_visible[index]:
            return [index]
        matches = self._indices_by_key.get(_make_lookup_key(text), [])
        return [index for index in matches if self.names[index] == text] or matches

    def _find_by_words(self, text: str) -> list[int]:
        """Return the indices of the places, other than hidden ones, whose names contain the words of `text`.

        Names that only append a qualifier such as the town, as Wikipedia titles do, take precedence. Text without
        letters is an id, and matches nothing.
        """
        if not any(map(str.isalpha, text)):
            return []
        phrase = _normalise_words(text)
        key = _make_lookup_key(text)
        candidates = self._name_keys.str.contains(key, literal=True).arg_true()
        matches = [index for index in candidates if phrase in _normalise_words(self.names[index])]
        matches = [index for index in matches if not self.is_hidden[index]]
        return [
            index for index in matches if _make_lookup_key(re.sub(r"[,(#].*", "", self.names[index])) == key
        ] or matches


def _make_lookup_key(text: str) -> str:
    """Return a key that is equal for all spellings of a name. Numbers stay separate, so "1,2" differs from "12"."""
    return "|".join(map(normalise_name, re.split(r"(?<=\d)[\W_]+(?=\d)|^\s*[-.](?=\d)", text)))


def _normalise_words(text: str) -> str:
    """Return the normalised words of `text`, each between spaces, so that a substring test matches whole words."""
    return " ".join(["", *map(normalise_name, re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text))), ""])
