"""Export of itineraries as GeoJSON, GPX and iCalendar files."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from uuid import NAMESPACE_OID, uuid5
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from geoassets.common.control_characters import sanitise_label
from geoassets.common.credit import OSM_CREDIT, OSM_LICENCE_URL, merge_credits
from geoassets.common.errors import UserError, convert_file_errors


class ExportableItinerary(Protocol):
    """The attributes of an `Itinerary` that the export reads."""

    @property
    def method(self) -> str: ...
    @property
    def is_optimal(self) -> bool: ...
    @property
    def stops(self) -> pl.DataFrame: ...
    @property
    def points(self) -> np.ndarray: ...
    @property
    def credit(self) -> str | None: ...
    @property
    def timezone(self) -> str | None: ...
    @property
    def withheld_names(self) -> list[str]: ...


def save_itineraries(itineraries: Sequence[ExportableItinerary], path: Path, include_withheld: bool = False) -> None:
    """Write `itineraries` to `path` in the format of its suffix.

    Raise `UserError` if they contain a place that is withheld for privacy, unless `include_withheld` is set.
    """
    file_format = path.suffix.lower().replace(".json", ".geojson")[1:]
    if file_format not in ITINERARY_FILE_FORMATS:
        raise UserError(f"{path.name}: unsupported file extension; expected .geojson, .gpx or .ics.")
    withheld_names = [name for itinerary in itineraries for name in itinerary.withheld_names]
    if withheld_names and not include_withheld:
        raise UserError(
            f"{path.name} would show the withheld place {withheld_names[0]!r} to anyone who gets the file. "
            "To save it anyway, add --include-withheld, or include_withheld=True in Python."
        )
    text = serialize_itineraries(itineraries, file_format)
    with convert_file_errors(path):
        path.write_text(text, encoding="utf-8", newline="")


def serialize_itineraries(itineraries: Sequence[ExportableItinerary], file_format: str) -> str:
    """Return `itineraries` serialised in `file_format`, a key of `ITINERARY_FILE_FORMATS`."""
    if any(itinerary.stops["lat"].has_nulls() for itinerary in itineraries):
        raise UserError("Cannot save the itinerary: a stop has no coordinates. Add them in a pois file.")
    return ITINERARY_FILE_FORMATS[file_format].serialize(itineraries)


def _format_geojson(itineraries: Sequence[ExportableItinerary]) -> str:
    import shapely

    from geoassets.common.geojson import format_feature_collection

    geometries, properties = [], []
    for route_number, itinerary in enumerate(itineraries, 1):
        # A line needs two positions, even if the route stays in one place.
        points = itinerary.points if len(itinerary.points) > 1 else itinerary.points.repeat(2, axis=0)
        geometries.append(shapely.LineString(points))
        properties.append({"route": route_number, "method": itinerary.method, "is_optimal": itinerary.is_optimal})
        for stop in itinerary.stops.iter_rows(named=True):
            geometries.append(shapely.Point(stop.pop("lon"), stop.pop("lat")))
            properties.append({"route": route_number, **stop})
    credit = merge_credits(itinerary.credit for itinerary in itineraries)
    return format_feature_collection(geometries, properties, credit, indent=1)


def _format_gpx(itineraries: Sequence[ExportableItinerary]) -> str:
    from gpxpy import gpx

    document = gpx.GPX()
    document.creator = "geoassets"
    for itinerary in itineraries:
        day_prefix = f"{first_arrival:%a %d %b}: " if (first_arrival := itinerary.stops["arrives_at"][0]) else ""
        route = gpx.GPXRoute(name=sanitise_label(day_prefix + " to ".join(itinerary.stops["name"].gather([0, -1]))))
        for stop in itinerary.stops.iter_rows(named=True):
            # GPX times are UTC, so the local time goes in the description.
            description = _describe_stop(stop, f"Arrive at {stop['arrives_at']:%H:%M}." if stop["arrives_at"] else None)
            route.points.append(
                gpx.GPXRoutePoint(
                    stop["lat"],
                    _to_gpx_longitude(stop["lon"]),
                    name=sanitise_label(stop["name"]),
                    description=description,
                )
            )
        document.routes.append(route)
        if len(itinerary.points) > itinerary.stops.height:  # A GPX route has the stops; a track has the path.
            document.tracks.append(track := gpx.GPXTrack(route.name))
            track_points = [gpx.GPXTrackPoint(lat, _to_gpx_longitude(lon)) for lon, lat in itinerary.points.tolist()]
            track.segments.append(gpx.GPXTrackSegment(track_points))
        if itinerary.credit:
            document.copyright_author = OSM_CREDIT.removeprefix("© ")
            document.copyright_license = OSM_LICENCE_URL
    return document.to_xml()


def _to_gpx_longitude(lon: float) -> float:
    """Return `lon` in the range of the GPX schema, which includes -180 and excludes 180."""
    return lon - 360 if lon >= 180 else lon


def _format_icalendar(itineraries: Sequence[ExportableItinerary]) -> str:
    """Return one event per stay, in the city's time zone, so that it is correct in a calendar of any time zone."""
    from icalendar import Calendar, Event

    start_times = [itinerary.stops["arrives_at"][0] for itinerary in itineraries]
    if None in start_times:
        raise UserError("An .ics calendar requires a start time. Set at='2026-05-16 09:30', for example.")
    if len({start_time.date() for start_time in start_times}) < len(start_times):
        raise UserError("An .ics calendar cannot contain alternative routes for the same day. Save only one route.")
    calendar = Calendar({"prodid": "-//geoassets//plan//EN", "version": "2.0"})
    for itinerary in itineraries:
        zone = ZoneInfo(itinerary.timezone) if itinerary.timezone else None
        for stop in itinerary.stops.filter(pl.col("stay_minutes") > 0).iter_rows(named=True):
            arrival = stop["arrives_at"].replace(tzinfo=zone)
            event = Event()
            # The uid is deterministic, so importing a plan twice creates no duplicates.
            event.add("uid", str(uuid5(NAMESPACE_OID, f"{arrival} {stop['name']} {stop['lat']} {stop['lon']}")))
            event.add("dtstamp", datetime.now(UTC))
            event.add("dtstart", arrival)
            event.add("dtend", arrival + timedelta(minutes=stop["stay_minutes"]))
            event.add("summary", sanitise_label(stop["name"]))
            event.add("geo", (stop["lat"], stop["lon"]))
            event.add("location", f"{stop['lat']:.5f}, {stop['lon']:.5f}")
            event.add("description", " ".join(filter(None, [_describe_stop(stop), itinerary.credit])))
            calendar.add_component(event)
    calendar.add_missing_timezones(
        start_times[0].date() - timedelta(days=366), start_times[-1].date() + timedelta(days=366)
    )
    return str(calendar.to_ical().decode())


def _describe_stop(stop: dict[str, Any], arrival_sentence: str | None = None) -> str:
    sentences = [
        stop["by"] and f"A {stop['by']} of {stop['walk_minutes']:.0f} minutes.",
        arrival_sentence,
        stop["stay_minutes"] and f"Stay {stop['stay_minutes']:.0f} minutes.",
        stop["note"] and f"{stop['note'].capitalize()}.",
    ]
    return " ".join(filter(None, sentences))


class FileFormat(NamedTuple):
    """The serialiser and the media type of an export format."""

    serialize: Callable[[Sequence[ExportableItinerary]], str]
    media_type: str


ITINERARY_FILE_FORMATS = {
    "geojson": FileFormat(_format_geojson, "application/geo+json"),
    "gpx": FileFormat(_format_gpx, "application/gpx+xml"),
    "ics": FileFormat(_format_icalendar, "text/calendar"),
}
