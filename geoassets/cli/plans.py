"""The commands `plan` and `travel`."""

import json
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import geoassets
from geoassets.cli.options import add_dataclass_options
from geoassets.cli.terminal import (
    CityArgument,
    DataDirectoryOption,
    IncludeWithheldOption,
    JsonOption,
    print_message,
    print_table,
)
from geoassets.common.points import parse_point
from geoassets.options.plan import PlanOptions

if TYPE_CHECKING:
    from geoassets.itineraries.plans.itinerary import Itinerary

_TRAVEL_TIME_SOURCE_LABELS = {
    "travel_times": "your travel_times",
    "streets": "the streets",
    "map_edge_estimate": "an estimate of the streets beyond the map's edge",
    "straight_line": "1.3 times the straight line",
}


@add_dataclass_options(PlanOptions, use_panels=True)
def plan(
    city: CityArgument,
    save: Annotated[Path | None, typer.Option(help="A .geojson, .gpx or .ics file to write.")] = None,
    include_withheld: IncludeWithheldOption = False,
    data: DataDirectoryOption = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Plan an itinerary, for some hours or several days."""
    itineraries = geoassets.open(data).city(city).plans(**options)
    if save:
        itineraries.save(save, include_withheld=include_withheld)
    if as_json:
        print(json.dumps([itinerary.to_dict() for itinerary in itineraries], default=str))
    elif options["days"]:
        print_itineraries(
            {
                f"Day {day}: {itinerary.starts_at:%A %-d %B %Y}": itinerary
                for day, itinerary in enumerate(itineraries, 1)
            }
        )
    elif options["k"] > 1:
        print_itineraries({f"Route {number}": itinerary for number, itinerary in enumerate(itineraries, 1)})
    else:
        print_itineraries({"": itineraries[0]})


def print_itineraries(itineraries: "dict[str, Itinerary]") -> None:
    """Print each of `itineraries` as a table titled with its key, and then the notes that apply to all."""
    from geoassets.streets.rides import RIDE_WAIT_MINUTES, URBAN_RIDE_KMH

    for title, itinerary in itineraries.items():
        rows = map(_format_stop, itinerary.stops.to_dicts())
        print_table(["arrive", "place", "id", "stay", "getting there", "note"], rows, title)
        print_message(_format_summary(itinerary))
    legs = [leg for itinerary in itineraries.values() for leg in itinerary.legs]
    used_sources = {leg.inbound_route.source for leg in legs if leg.inbound_route}
    print_message()
    if source_labels := [text for source, text in _TRAVEL_TIME_SOURCE_LABELS.items() if source in used_sources]:
        print_message(f"Travel times are from {' and '.join(source_labels)}.")
    if "ride_estimate" in used_sources:
        print_message(
            f"A ride is estimated at {RIDE_WAIT_MINUTES} minutes to reach and await it, "
            f"and then {URBAN_RIDE_KMH} km/h in town."
        )
    if any(leg.needs_hours_check for leg in legs):
        print_message("Stops marked 'check hours' are only assumed to be open: their hours are unknown or conditional.")
    if credit := next(filter(None, (itinerary.credit for itinerary in itineraries.values())), None):
        print_message(credit)


def _format_summary(itinerary: "Itinerary") -> str:
    place_count, ride_count = len(set(itinerary.poi_ids)), itinerary.stops["by"].to_list().count("ride")
    if not place_count:
        return "A free day."
    places_text, duration_text = _format_count(place_count, "place"), _format_duration(itinerary.duration_minutes)
    rides_text = f" and {_format_count(ride_count, 'ride')}" if ride_count else ""
    return f"{places_text} in {duration_text}, with {itinerary.walked_km:.1f} km on foot{rides_text}."


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _format_stop(stop: dict[str, Any]) -> tuple[str | None, ...]:
    """Return the table cells for one row of `Itinerary.stops`."""
    if stop["arrives_at"]:
        arrival = f"{stop['arrives_at'] + timedelta(seconds=30):%H:%M}"
    else:
        hours, minutes = divmod(round(stop["arrival_minutes"]), 60)
        arrival = f"+{hours}:{minutes:02}"
    stay = _format_duration(stop["stay_minutes"]) if stop["stay_minutes"] else ""
    travel_text = ""
    if stop["walk_minutes"]:
        travel_text = f"{stop['by']} {_format_duration(stop['walk_minutes'])}, {stop['walk_km']:.1f} km"
    notes = [stop["note"]] if stop["note"] else []
    if stop["wait_minutes"] >= 5:
        notes.append(f"{_format_duration(stop['wait_minutes'])} free before")
    return arrival, stop["name"], stop["poi_id"], stay, travel_text, "; ".join(notes)


def _format_duration(total_minutes: float) -> str:
    """Return text such as "1 h 30 min", rounded to whole minutes and at least "1 min"."""
    hours, minutes = divmod(max(round(total_minutes), 1), 60)
    return " ".join(f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count)


@add_dataclass_options(PlanOptions, "speed_kmh")
def travel(
    city: CityArgument,
    start: Annotated[str, typer.Argument(help="The origin: a place's id or name, or LAT,LON.")],
    end: Annotated[str, typer.Argument(help="The destination: a place's id or name, or LAT,LON.")],
    data: DataDirectoryOption = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Print the distance and travel time between two points."""
    travel_result = geoassets.open(data).city(city).travel(parse_point(start), parse_point(end), **options)
    if as_json:
        from geoassets.common.antimeridian import cut_at_antimeridian

        print(
            json.dumps(
                {
                    "km": travel_result.km,
                    "minutes": travel_result.minutes,
                    "source": travel_result.source,
                    "line": cut_at_antimeridian([travel_result.line])[0].wkt,
                    "credit": travel_result.credit,
                }
            )
        )
    else:
        source_label = _TRAVEL_TIME_SOURCE_LABELS[travel_result.source]
        print_message(
            f"{travel_result.km:.1f} km in {travel_result.minutes:.0f} minutes, from {source_label}. "
            f"{travel_result.credit or ''}".strip()
        )
