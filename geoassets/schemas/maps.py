"""Schemas of the tables read from a city's OpenStreetMap extract."""

import dataframely as dy

from geoassets.schemas.table import Table


class MapAreas(Table):
    """The bounding box to which the city's map is clipped."""

    south = dy.Float64(description="Its lowest latitude.")
    west = dy.Float64(description="Its lowest longitude.")
    north = dy.Float64(description="Its highest latitude.")
    east = dy.Float64(description="Its highest longitude.")


class MapObjects(Table):
    """The map objects that the pipeline uses. © OpenStreetMap contributors, ODbL."""

    osm_id = dy.String(description="Such as node/12, way/34 or relation/56.")
    osm_tags = dy.String(description="Its tags, as a JSON object.")
    geometry = dy.Binary(description="A point, line or area of longitudes and latitudes, as WKB.")
    cut_ends = dy.Binary(
        nullable=True, description="The points where the extract cuts it off, as WKB; null if it is complete."
    )
    way_ids = dy.List(dy.String(), nullable=True, description="For the relation of a ferry route, its ways.")


class Streets(Table):
    """The walking network: one row per segment between two junctions. © OpenStreetMap contributors, ODbL."""

    osm_id = dy.String(nullable=True, description="Its way or square; null for a link that is not on the map.")
    from_node = dy.Int32(description="The junction at one end, numbered within the city.")
    to_node = dy.Int32(description="The junction at the other end. Every segment is bidirectional.")
    metres = dy.Float64(min=0, description="Its length.")
    access = dy.String(description="public, private, ferry, or estimate beyond the edge of the extract.")


class Sights(Table):
    """The named map objects that a place can be matched to. © OpenStreetMap contributors, ODbL."""

    osm_id = dy.String(description="Such as node/12, way/34 or relation/56.")
    name = dy.String(description="Its local name.")
    other_names = dy.List(dy.String(), description="Its short, official and former names, and translations.")
    kind = dy.String(nullable=True, description="Its kind, such as museum or park, if its tags determine one.")
    opening_hours = dy.String(nullable=True, description="Its opening hours, if the map has them in valid syntax.")
    is_notable = dy.Bool(description="Whether it is marked as an attraction, or has an entry in Wikidata.")
    shape = dy.String(description="A point, line or area of longitudes and latitudes, as WKT.")


class MapLayers(Table):
    """The shapes of a base map. © OpenStreetMap contributors, ODbL."""

    layer = dy.String(description="sea, water, parks, streets or districts.")
    level = dy.String(nullable=True, description="For a street: main, minor or path.")
    name = dy.String(nullable=True, description="Its local name.")
    shape = dy.String(description="A point, line or area of longitudes and latitudes, as WKT.")
