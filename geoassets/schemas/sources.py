"""Schemas of the tables read from the user's input files."""

import dataframely as dy

from geoassets.common.reason_codes import ReasonCode
from geoassets.schemas.table import Table

_DST_FOLD_DESCRIPTION = (
    "Whether the time is known to be in the second pass of the hour that repeats when clocks go back."
)


class Photos(Table):
    """The usable photos, in input order."""

    photo_id = dy.String(description="The photo's id, as given or else derived from its content.")
    user_id = dy.String(description="The user who took the photo.")
    taken_at = dy.Datetime(nullable=True, description="The city's local time; midnight if only the date is known.")
    has_time = dy.Bool(description="Whether taken_at has a time of day.")
    lat = dy.Float64(min=-90, max=90, description="Latitude in degrees (WGS 84).")
    lon = dy.Float64(min=-180, max=180, description="Longitude in degrees (WGS 84).")
    tags = dy.List(dy.String(), description="Its tags, in lower case; empty if it has none.")
    accuracy = dy.Int8(nullable=True, description="Flickr's accuracy level, from 1 (world) to 16 (street).")
    is_video = dy.Bool(description="Whether it is a video, which counts as a photo but is never used as a picture.")
    picture = dy.String(nullable=True, description="Its picture file, relative to the city's folder.")
    url = dy.String(nullable=True, description="The download URL of its picture.")
    licence = dy.String(nullable=True, description="Its picture's licence as given: a name, a URL or Flickr's id.")
    owner_name = dy.String(nullable=True, description="The name with which its picture is credited.")
    page_url = dy.String(nullable=True, description="The web page to which the credit links.")
    dst_fold = dy.Bool(description=_DST_FOLD_DESCRIPTION)


class ExcludedUsers(Table):
    """The users of the city's `excluded_users` file, whose rows are dropped from every input."""

    user_hash = dy.Int64(primary_key=True, description="A hash of the user's id, so that the id is stored nowhere.")


class Place(Table):
    """The columns that all lists of places share."""

    poi_id = dy.String(primary_key=True, description="The place's id.")
    name = dy.String(description="Its name, or its id if it has none.")
    category = dy.String(nullable=True, description="Such as museum or park.")
    lat = dy.Float64(nullable=True, min=-90, max=90, description="Latitude of its centre in degrees (WGS 84).")
    lon = dy.Float64(nullable=True, min=-180, max=180, description="Longitude of its centre in degrees (WGS 84).")
    tags = dy.List(dy.String(), description="Words that describe it, in lower case.")
    stay_minutes = dy.Float64(nullable=True, min=0, description="The visit duration, if the list gives one.")
    opening_hours = dy.String(nullable=True, description="Its opening hours, in OpenStreetMap's syntax.")
    outline = dy.String(nullable=True, description="Its area as a WKT polygon of longitudes and latitudes.")
    geocoder = dy.String(nullable=True, description="The service that gave its position, if the list gave none.")


class ListedPois(Place):
    """The places of the city's `pois` file, in input order. One without a position is in `pois` if it has visits."""

    hidden = dy.Bool(description="Whether the file marks the place as closed.")


class EditedPlace(Place):
    """A place with `place_edits` applied."""

    kind = dy.String(
        nullable=True, description="One of a fixed set of kinds, derived from its category, the map or its name."
    )
    hidden = dy.Bool(description="Whether an edit hides it or its list marks it as closed. It keeps its visits.")
    withheld_reason = dy.String(
        nullable=True, description="Why shared outputs omit it: hidden, home or few_people. Null if public."
    )


class NewPois(EditedPlace):
    """The places that nobody has visited yet, in input order."""


class PlaceEdits(Table):
    """The user's corrections, a row per place."""

    poi_id = dy.String(primary_key=True, description="The place.")
    name = dy.String(nullable=True, description="Its new name.")
    category = dy.String(nullable=True, description="Its new category.")
    stay_minutes = dy.Float64(nullable=True, min=0, description="How long a visit takes.")
    opening_hours = dy.String(nullable=True, description="Its opening hours, in OpenStreetMap's syntax.")
    hidden = dy.Bool(nullable=True, description="Whether to hide the place from all users.")
    merge_into = dy.String(nullable=True, description="The id of the place to merge it into.")
    file = dy.String(description="The file of the edit.")
    file_line = dy.Int64(description="The edit's first line number in that file.")


class TravelTimes(Table):
    """The user's own travel times between places."""

    from_id = dy.String(primary_key=True, description="The origin place.")
    to_id = dy.String(primary_key=True, description="The destination place.")
    travel_time = dy.Float64(nullable=True, min=0, description="In minutes; null where the file gives none.")


class CheckIns(Table):
    """The usable rows of the city's `visits` file, in input order."""

    user_id = dy.String(description="The user.")
    poi_id = dy.String(description="The place.")
    arrived_at = dy.Datetime(nullable=True, description="The city's local time; midnight if only the date is known.")
    left_at = dy.Datetime(nullable=True, description="The end of the visit; null for a row with a single time.")
    has_time = dy.Bool(description="Whether arrived_at has a time of day.")
    photo_count = dy.Int32(min=0, description="The number of photos that the row represents; 1 if not given.")
    photo_id = dy.String(nullable=True, description="The photo's id, in files with a row per photo.")
    trajectory_id = dy.String(nullable=True, description="The trajectory's id, if the file gives one.")
    place_name = dy.String(nullable=True, description="The place's name, if the row gives one.")
    category = dy.String(nullable=True, description="The place's category, if the row gives one.")
    lat = dy.Float64(nullable=True, min=-90, max=90, description="The place's latitude, if the row gives one.")
    lon = dy.Float64(nullable=True, min=-180, max=180, description="The place's longitude, if the row gives one.")
    dst_fold = dy.Bool(description=_DST_FOLD_DESCRIPTION)


class Weather(Table):
    """The city's weather, by day or by hour."""

    time = dy.Datetime(description="The start of the day or hour, in the city's local time.")
    is_hourly = dy.Bool(description="Whether the row describes an hour rather than a day.")
    temperature_c = dy.Float64(nullable=True, description="Mean temperature in degrees Celsius.")
    sky = dy.String(nullable=True, description="sunny, cloudy, rainy, snowy or foggy, as given or derived.")
    precipitation_mm = dy.Float64(nullable=True, description="Rain and melted snow in millimetres.")
    snowfall_cm = dy.Float64(nullable=True, description="Snowfall in centimetres.")
    cloud_cover_pct = dy.Float64(nullable=True, description="Cloud cover in per cent.")


class Rejected(Table):
    """The files, rows and values that one reader rejected."""

    file = dy.String(description="The file, relative to the city's folder.")
    line = dy.Int64(nullable=True, description="The line on which the row starts; null for a whole file.")
    reason = dy.String(description="The reason for rejection, as text whose wording may change.")
    reason_code = dy.String(description=f"The machine-readable reason: {', '.join(ReasonCode)}.")


class UnusedEdits(Rejected):
    """The edits that name a place which the city does not have."""


class RejectedRows(Rejected):
    """Every input file, row or single value that could not be used, and why."""

    input = dy.String(description="The input, such as photos, visits or place_edits.")
