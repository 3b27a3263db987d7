"""Schema of the table of cities."""

import dataframely as dy

from geoassets.schemas.table import Table


class Cities(Table):
    """One row per published city."""

    name = dy.String(description="The name in city.toml, or else the city's folder name.")
    lat = dy.Float64(nullable=True, description="Latitude of the centre of its public places.")
    lon = dy.Float64(nullable=True, description="Longitude of the centre of its public places.")
    timezone = dy.String(nullable=True, description="Its time zone, if city.toml sets one.")
    region = dy.String(nullable=True, description="The region of its public holidays, if city.toml sets one.")
