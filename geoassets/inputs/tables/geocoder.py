"""Geocode names and addresses with the configured service, and cache the results."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from geoassets.common.files import read_json, write_text_atomically
from geoassets.config.inputs import GeocoderSettings
from geoassets.inputs.tables.places import GeocodingService


def build_cached_geocoder(settings: GeocoderSettings, city_name: str, cache_directory: Path) -> GeocodingService | None:
    """Return a geocoder that requests each query only once and caches it on disk; None if no service is set."""
    if settings.service is None:
        return None

    def locate_queries(queries: Sequence[str]) -> tuple[dict[str, tuple[float, float]], str | None]:
        from geopy.exc import GeopyError

        from geoassets.clients.geocoding import geocode_queries

        service_hash = hashlib.sha256(f"{settings.service} {settings.domain}".encode()).hexdigest()[:16]
        cache_path = cache_directory / "geocoder" / f"{service_hash}.json"
        area = settings.area or city_name
        full_queries = {
            query: query if area.casefold() in query.casefold() else f"{query}, {area}" for query in queries
        }
        retry_reason = None
        # The lock makes cities that refresh in parallel share the service's rate limit.
        with FileLock(cache_path.with_suffix(".lock")):
            cached_positions = read_json(cache_path) or {}
            last_request_time = cache_path.stat().st_mtime if cache_path.exists() else 0
            uncached_queries = [query for query in full_queries.values() if query not in cached_positions]
            try:
                for query, position in geocode_queries(settings, uncached_queries, last_request_time):
                    cached_positions[query] = position
                    write_text_atomically(cache_path, json.dumps(cached_positions))
            except GeopyError as error:
                # The modification time tells the next run when the last request was made.
                write_text_atomically(cache_path, json.dumps(cached_positions))
                retry_reason = f"A geocoder request failed ({type(error).__name__}), so some places have no position."
        return {
            query: tuple(cached_positions[full_query])
            for query, full_query in full_queries.items()
            if cached_positions.get(full_query)
        }, retry_reason

    return GeocodingService(settings.service.lower(), locate_queries)
