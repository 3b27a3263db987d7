"""Download a city's extract from the Overpass API, and cache it."""

import hashlib
import re
import time
from pathlib import Path
from typing import NamedTuple

from geoassets.clients.overpass import QUERY_TIMEOUT_SECONDS, OverpassClient, OverpassUnavailableError
from geoassets.common.errors import UserError
from geoassets.maps.area import BoundingBox
from geoassets.maps.tags import ENTRANCE_RESTRICTION_KEY_PATTERN, SIGHT_KEYS, UNNAMED_TAG_GROUPS

MAX_AREA_KM2 = 2500
_LIFETIME_SECONDS, _EMPTY_LIFETIME_SECONDS = 30 * 86_400, 3600
"""An empty response expires soon, since a server also sends one while it lacks the region's data."""
_HEADER_BYTES = 4096


class CachedExtract(NamedTuple):
    """A downloaded extract, and the Unix time at which it expires."""

    path: Path
    expires_at: float
    outage: str | None = None
    """Why the extract could not be replaced, if it has expired."""


def fetch_extract(box: BoundingBox, url: str, cache_directory: Path) -> CachedExtract:
    """Return a cached or new extract that covers `box`.

    While the service is unavailable, return an expired extract if there is one; else raise `OverpassUnavailableError`.
    """
    if box.area_km2 > MAX_AREA_KM2:
        raise UserError(
            f"The city spans {box.area_km2:,.0f} km², over the {MAX_AREA_KM2:,} km² limit for Overpass. Put an "
            "extract in its directory as map.osm.pbf, and remove the map setting."
        )
    client = OverpassClient(url, cache_directory)
    with client.lock:
        paths = [path for path in client.list_extracts() if _parse_box(path).covers(box)]
        if paths and _get_expiry(newest_path := max(paths, key=_get_expiry)) > time.time():
            return CachedExtract(newest_path, _get_expiry(newest_path))
        try:
            path = client.download_extract(_build_query(box), _format_stem(box))
        except OverpassUnavailableError as error:
            if not (usable_paths := [path for path in paths if not _is_empty(path)]):
                raise
            path = max(usable_paths, key=lambda path: path.stat().st_mtime)
            return CachedExtract(path, _get_expiry(path), str(error))
        return CachedExtract(path, _get_expiry(path))


def _format_stem(box: BoundingBox) -> str:
    """Return the file name, without suffix, of the response for `box`: its edges and a hash of the query."""
    box = BoundingBox(*map(float, box))
    query_hash = hashlib.sha256(_build_query(box).encode()).hexdigest()
    return "_".join([*map(str, box), query_hash[:8]])


def _parse_box(path: Path) -> BoundingBox:
    return BoundingBox(*map(float, path.stem.split("_")[:4]))


def _get_expiry(path: Path) -> float:
    """Return the Unix time at which the response in `path` expires. That of a different query has expired."""
    if path.stem != _format_stem(_parse_box(path)):
        return 0
    return path.stat().st_mtime + (_EMPTY_LIFETIME_SECONDS if _is_empty(path) else _LIFETIME_SECONDS)


def _is_empty(path: Path) -> bool:
    with path.open("rb") as file:
        return not re.search(rb"<(?:node|way|relation)\s", file.read(_HEADER_BYTES))


def _build_query(box: BoundingBox) -> str:
    statements = [f'nwr["name"]["{key}"];' for key in SIGHT_KEYS]
    statements += [f'nwr["{key}"~"^({values})$"];' for group in UNNAMED_TAG_GROUPS for key, values in group.items()]
    statements += ['node["barrier"];', f'node["entrance"][~"^{ENTRANCE_RESTRICTION_KEY_PATTERN}$"~"."];']
    # Boundaries and other routes than ferries' extend far beyond the city.
    relations = 'rel.found["type"="multipolygon"];rel.found["route"="ferry"];'
    output_statements = f"(node.found;way.found;{relations});(._;>;);out;"
    options = f"[out:xml][timeout:{QUERY_TIMEOUT_SECONDS}][bbox:{','.join(map(str, box))}]"
    return f"{options};({''.join(statements)})->.found;{output_statements}"
