"""Match places to OpenStreetMap objects, favouring precision over recall.

A notable object is tagged as a tourist attraction or has a Wikidata id. A tag key is the result of `normalise_tag`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import shapely
from numpy.typing import ArrayLike

from geoassets.common.geo import LocalProjection
from geoassets.common.text_normalisation import normalise_tag
from geoassets.maps.kinds import infer_kind, infer_kind_from_affix
from geoassets.mining.discovery.naming import MIN_NAME_SHARE
from geoassets.mining.discovery.place_tags import PlaceTags
from geoassets.privacy.counts import MIN_USER_COUNT

_SEARCH_RADIUS_M = 200
_PHOTO_RADIUS_M = 40
"""A photo within this distance of an object may show it."""
_UBIQUITOUS_KINDS = {None, "parking", "hotel", "food", "shopping", "office", "campus", "building"}
"""Kinds that occur almost everywhere. Unless such an object is notable, only a tag can match it."""
_DERIVED_NAME_KINDS = {"station", "parking", "hotel", "food", "shopping", "office"}
"""Kinds often named after another place. "bellecour" matches the metro station only if station tags are common too."""
_MIN_KIND_SCORE_RATIO = 0.15
_MIN_USER_FRACTION = 0.6
_MAX_SAMPLED_USERS = 200

Sight = dict[str, Any]
"""A row of `sights`."""
_Candidate = tuple[shapely.Geometry, Sight, float]
"""An object's projected geometry, its row, and its distance in metres."""


class SightIndex:
    """A spatial index of the `sights` table."""

    def __init__(self, sights: pl.DataFrame, projection: LocalProjection) -> None:
        self._table = sights
        self._projection = projection
        self._shapes = shapely.transform(shapely.from_wkt(sights["shape"].to_numpy()), self._project, interleaved=False)
        self._tree = shapely.STRtree(self._shapes)

    @classmethod
    def from_table(cls, sights: pl.DataFrame | None, projection: LocalProjection) -> "SightIndex | None":
        """Return an index of `sights` in the plane of `projection`, or None if there are no sights."""
        return None if sights is None or sights.is_empty() else cls(sights, projection)

    def find_centroid(self, key: str, position: complex, citywide_keys: set[str]) -> complex | None:
        """Return the centroid of a notable object named `key` near `position`, or None.

        The centroid and `position` are in planar metres.
        """
        for shape, sight, _ in self._find_nearby(shapely.Point(position.real, position.imag)):
            if sight["is_notable"] and any(
                key == name_key
                for name in _list_names(sight)
                for name_key, _ in _generate_name_keys(name, citywide_keys, False)
            ):
                return complex(shape.centroid.x, shape.centroid.y)
        return None

    def match_listed_place(self, name: str, lat: float, lon: float) -> Sight | None:
        """Return the object called `name` near (`lat`, `lon`), or None. Prefer a notable one, then the nearest."""
        key = _make_listed_name_key(name)
        sights_by_rank = {
            (not sight["is_notable"], distance_m, sight["osm_id"]): sight
            for _, sight, distance_m in self._find_nearby(shapely.Point(self._project(lon, lat)))
            if (sight["is_notable"] or distance_m <= _SEARCH_RADIUS_M / 2)
            and key in map(_make_listed_name_key, _list_names(sight))
        }
        return sights_by_rank[min(sights_by_rank)] if sights_by_rank else None

    def match_discovered_places(self, clustered_photos: pl.DataFrame, tags: PlaceTags) -> dict[int, Sight]:
        """Return the object of each place that has a match.

        `clustered_photos` has each photo's `place`, `user_id`, `lat` and `lon`.
        """
        counts_by_place = tags.counts.filter("is_distinctive", pl.col("users") > 1).partition_by("place", as_dict=True)
        matches = {}
        user_positions = (
            clustered_photos.group_by("place", "user_id").agg(pl.col("lat", "lon").median()).sort("place", "user_id")
        )
        for place_users in user_positions.partition_by("place"):
            place = place_users["place"][0]
            sample = place_users.gather_every(1 + place_users.height // _MAX_SAMPLED_USERS)
            points = shapely.points(*self._project(sample["lon"].to_numpy(), sample["lat"].to_numpy()))
            candidates = list(self._find_nearby(shapely.Point(np.median(shapely.get_coordinates(points), axis=0))))
            place_tags = counts_by_place.get((place,), tags.counts.clear())
            best_tag_score = max(
                place_tags.filter(pl.col("share") >= MIN_NAME_SHARE, pl.col("users") >= MIN_USER_COUNT)["score"],
                default=0,
            )
            sight = _match_by_tags(
                candidates, dict(place_tags.select("key", "score").iter_rows()), best_tag_score, tags.citywide_keys
            )
            if not sight and not best_tag_score:
                sight = _match_by_position(candidates, points)
            if sight:
                matches[place] = sight
        return matches

    def _project(self, lon: ArrayLike, lat: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        positions = self._projection.project_positions(lat, lon)
        return positions.real, positions.imag

    def _find_nearby(self, point: shapely.Point) -> Iterator[_Candidate]:
        rows = np.sort(self._tree.query(point, "dwithin", _SEARCH_RADIUS_M))
        shapes = self._shapes[rows]
        return zip(shapes, self._table[rows].iter_rows(named=True), shapely.distance(shapes, point), strict=True)


def _match_by_tags(
    candidates: list[_Candidate], score_by_tag_key: dict[str, float], best_tag_score: float, citywide_keys: set[str]
) -> Sight | None:
    """Return the candidate whose names best match `score_by_tag_key`, with `name` set to the one that users tag.

    Return None if no name has half of `best_tag_score`, since the map may lack the object that users tagged most.
    """
    best_score, best_sight = 0.0, None
    scores_by_kind: dict[str | None, float] = defaultdict(float)
    for key, score in score_by_tag_key.items():
        scores_by_kind[infer_kind(key) or infer_kind_from_affix(key)] += score
    for _, sight, distance_m in candidates:
        is_kind_tagged = sight["kind"] is not None and sight["kind"] in scores_by_kind
        if (
            sight["kind"] in _DERIVED_NAME_KINDS
            and scores_by_kind.get(sight["kind"], 0) <= _MIN_KIND_SCORE_RATIO * best_tag_score
        ):
            continue
        include_suffixes = sight["is_notable"] and is_kind_tagged
        name_scores = [
            max(
                weight * score_by_tag_key.get(key, 0)
                for key, weight in _generate_name_keys(name, citywide_keys, include_suffixes)
            )
            for name in _list_names(sight)
        ]
        best_name_score = max(name_scores)
        match_score = (
            best_name_score
            * (1 + sight["is_notable"] + (sight["kind"] not in _UBIQUITOUS_KINDS))
            / (1 + distance_m / 100)
        )
        if best_name_score >= best_tag_score / 2 and match_score > best_score:
            name_index = 0 if name_scores[0] >= best_name_score / 3 else name_scores.index(best_name_score)
            best_score, best_sight = match_score, sight | {"name": _list_names(sight)[name_index]}
    return best_sight


def _match_by_position(candidates: list[_Candidate], points: np.ndarray) -> Sight | None:
    """Return the candidate within `_PHOTO_RADIUS_M` of at least `_MIN_USER_FRACTION` of the users' `points`, or None.

    A building takes precedence over the statue beside it and the park around it.
    """
    sights_by_rank = {}
    for shape, sight, distance_m in candidates:
        is_eligible = sight["is_notable"] or sight["kind"] not in (*_UBIQUITOUS_KINDS, "monument", "tower", "viewpoint")
        if (
            is_eligible
            and distance_m <= _PHOTO_RADIUS_M
            and (user_fraction := shapely.dwithin(shape, points, _PHOTO_RADIUS_M).mean()) >= _MIN_USER_FRACTION
        ):
            sights_by_rank[user_fraction * (1 + sight["is_notable"]) * (1 + (shape.area > 0)), -shape.area] = sight
    return sights_by_rank[max(sights_by_rank)] if sights_by_rank else None


def _list_names(sight: Sight) -> list[str]:
    return [sight["name"], *sight["other_names"]]


def _make_listed_name_key(name: str) -> str:
    """Return the tag key of `name`, without a leading article or the qualifier that Wikipedia appends to titles."""
    return normalise_tag(re.sub(r"(?i)^the\s|,.*|\s\(.*\)$", "", name))


def _generate_name_keys(name: str, citywide_keys: set[str], include_suffixes: bool) -> Iterator[tuple[str, float]]:
    """Yield the tag keys that refer to `name`, each with a weight.

    With `include_suffixes`, the keys include the last words of `name`, such as "pillnitz" for Schloss Pillnitz.
    """
    words = [
        key for key in map(normalise_tag, re.split(r"[\s-]+", re.sub(r"\(.*\)", "", name))) if key not in citywide_keys
    ]
    yield from ((normalise_tag(name), 1), (normalise_tag("".join(words)), 1))
    if include_suffixes:
        for start in range(1, len(words)):
            yield normalise_tag("".join(words[start:])), 0.7
