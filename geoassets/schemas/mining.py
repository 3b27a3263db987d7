"""Schemas of places, visits and trajectories."""

import dataframely as dy

from geoassets.schemas.sources import EditedPlace
from geoassets.schemas.table import Table

_OSM_ID_DESCRIPTION = "The matching map object, such as way/34. © OpenStreetMap contributors, ODbL."


class Pois(EditedPlace):
    """The city's places: listed, named by its check-ins, or discovered from its photos."""

    source = dy.String(description="listed, discovered, check_ins, or venues if the check-ins also give its name.")
    osm_id = dy.String(nullable=True, description=_OSM_ID_DESCRIPTION)
    merged_ids = dy.List(dy.String(), description="The places that place_edits merges into it.")

    @classmethod
    def has_column_hashes(cls) -> bool:
        return True


class PhotoPois(Table):
    """The place at which each matched photo was taken."""

    photo_id = dy.String(description="The photo.")
    poi_id = dy.String(description="Its place.")
    unmerged_poi_id = dy.String(nullable=True, description="The photo's place before a merge in place_edits.")
    photo_index = dy.Int32(description="The photo's row number within the city, from 0.")


class UnlistedPlaces(Table):
    """The places discovered among the photos that match no listed place."""

    poi_id = dy.String(primary_key=True, description="An id that stays the same when more photos arrive.")
    name = dy.String(description="A name from the map, or else from its distinctive tags.")
    category = dy.String(nullable=True, description="Its kind, if the map or its name determines one.")
    lat = dy.Float64(description="Latitude of its centre.")
    lon = dy.Float64(description="Longitude of its centre.")
    tags = dy.List(dy.String(), description="Its distinctive tags, best first.")
    outline = dy.String(description="Its area as a WKT polygon of longitudes and latitudes.")
    users = dy.Int32(description="The number of distinct users with a photo there.")
    photos = dy.Int32(description="The number of photos taken there.")
    opening_hours = dy.String(nullable=True, description="Its opening hours, if the map has them.")
    osm_id = dy.String(nullable=True, description=_OSM_ID_DESCRIPTION)


class Visits(Table):
    """One stay of a user at a place."""

    visit_id = dy.Int64(description="The visit's row number within the city, from 0.")
    user_id = dy.String(description="The user.")
    poi_id = dy.String(description="The place.")
    arrived_at = dy.Datetime(nullable=True, description="The first photo's time, in the city's local time.")
    left_at = dy.Datetime(nullable=True, description="The last photo's time.")
    visited_at = dy.Datetime(nullable=True, description="The mean time of its photos.")
    photo_count = dy.Int32(min=0, description="Photos taken during the visit.")
    has_time = dy.Bool(description="Whether the times have a time of day.")
    has_valid_date = dy.Bool(description="False if the visit is undated or its date is impossible.")


class PhotoMonths(Table):
    """The calendar months in which each user took photos, at a place or not."""

    user_id = dy.String(description="The user.")
    month = dy.Date(description="The month's first day.")


class Trajectories(Table):
    """One trip of a user: a sequence of stops."""

    trajectory_id = dy.String(primary_key=True, description="The trajectory's id, kept if the input gave one.")
    user_id = dy.String(description="The user.")
    started_at = dy.Datetime(nullable=True, description="Arrival at the first stop.")
    ended_at = dy.Datetime(nullable=True, description="The last departure.")
    stop_count = dy.Int32(min=1, description="The number of stops.")
    has_valid_date = dy.Bool(description="False if it is undated or its date is impossible.")


class TrajectoryStops(Table):
    """The stops of each trajectory, in order of arrival. A place is a stop at most once per trajectory."""

    trajectory_id = dy.String(description="The trajectory.")
    user_id = dy.String(description="The user.")
    position = dy.Int32(min=1, description="The stop's position in the trajectory, from 1.")
    poi_id = dy.String(description="The place.")
    arrived_at = dy.Datetime(nullable=True, description="The time of the first photo there.")
    left_at = dy.Datetime(nullable=True, description="The time of the last photo there.")
    photo_count = dy.Int32(min=0, description="Photos taken at the stop.")
