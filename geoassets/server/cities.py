"""A cache of the served cities, each at its last published version."""

import asyncio
import hashlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fastapi import HTTPException

from geoassets.api import City
from geoassets.common.errors import UserError, capture_no_effect_warnings
from geoassets.privacy.places import locate_public_centre
from geoassets.server.response_models import ResponseBody
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.published import PublishedCity, list_published_cities, read_published_with_retry
from geoassets.storage.store import CityStore


@dataclass
class ServedCity:
    """A loaded city and its cached responses."""

    store: CityStore
    manifest_bytes: bytes
    """The content of the manifest file when the city was loaded."""
    city: City
    response_cache: dict[str, tuple[object, ResponseBody]] = field(default_factory=dict)
    """The cached large responses by media type, each as `(cache_key, body)`."""

    @property
    def publication_hash(self) -> str:
        """The SHA-256 of `manifest_bytes`, which changes whenever the city is published again."""
        return hashlib.sha256(self.manifest_bytes).hexdigest()


class ServedCityCache:
    """The loaded cities. Each request rereads the manifest, so no response predates a completed refresh."""

    def __init__(self, data_directory: DataDirectory) -> None:
        self.data_directory = data_directory
        self._loaded_cities: dict[str, ServedCity] = {}
        self._load_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def list_city_names(self) -> list[str]:
        """Return the names of the published cities, and evict any other city from the cache."""
        names = list_published_cities(self.data_directory)
        for removed_name in self._loaded_cities.keys() - names:
            del self._loaded_cities[removed_name]
        return names

    def get_store(self, name: str) -> CityStore:
        """Return the store of the city `name`, or raise a 404 error if it is not published."""
        if name not in self.list_city_names():
            try:
                PublishedCity(CityStore(self.data_directory, name))
            except UserError as error:
                raise HTTPException(404, str(error).replace(str(self.data_directory.root), "This server")) from None
        return CityStore(self.data_directory, name)

    async def get_current_city(self, name: str) -> ServedCity:
        """Return the city `name`, and load it first if it is not cached or its manifest has changed."""
        with suppress(KeyError, FileNotFoundError):  # Fast path, which avoids listing all cities.
            served_city = self._loaded_cities[name]
            if (
                served_city.store.input_directory.is_dir()
                and _read_manifest(served_city.store) == served_city.manifest_bytes
            ):
                return served_city
        store = self.get_store(name)
        async with self._load_locks[name]:
            if name not in self._loaded_cities or self._loaded_cities[name].manifest_bytes != _read_manifest(store):
                try:
                    self._loaded_cities[name] = await asyncio.to_thread(_load_city, store)
                except UserError as error:  # The stored files are corrupt, which is not a client error.
                    raise HTTPException(503, str(error)) from None
            return self._loaded_cities[name]


def _read_manifest(store: CityStore) -> bytes:
    return (store.root / "manifest.json").read_bytes()


def _load_city(store: CityStore) -> ServedCity:
    served_city = ServedCity(store, _read_manifest(store), City(store, is_public=True).load())
    # Warm up: the first recommendations load compiled code and fill caches, which would block the event loop.
    # `at` also loads the time zone and the public holidays.
    with suppress(UserError), capture_no_effect_warnings():
        served_city.city.recommend(visited=served_city.city.recommend(n=1)["poi_id"].to_list(), at="now")
    return served_city


def list_city_rows(data_directory: DataDirectory) -> list[dict[str, Any]]:
    """Return the fields of `CityRow` for each published city."""

    def build_row(city: PublishedCity) -> dict[str, Any]:
        # An earlier release stored in the `cities` table a centre that included withheld places.
        lat, lon = locate_public_centre(city.read_table("pois"))
        return {"city": city.store.city, "name": city.read_table("cities")["name"].item(), "lat": lat, "lon": lon}

    return [
        read_published_with_retry(PublishedCity(CityStore(data_directory, name)), build_row)
        for name in list_published_cities(data_directory)
    ]
