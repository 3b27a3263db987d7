"""Random cities for leak tests, and a scanner for their markers.

A marker is a unique random string used as a user id, a secret or a field of a private place.
"""

import base64
import random
import re
import string
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import duckdb
import geopandas
import polars as pl

CENTRE_LAT_LON = -33.45, -70.65
"""Negative, so that no distance, duration or count can be mistaken for a coordinate."""
PUBLIC_POI_IDS = [f"p{index}" for index in range(7)]
_TOLERANCE_DEGREES = 5e-4


@dataclass
class MarkedCity:
    name: str
    rng: random.Random
    private_places: list = field(default_factory=list)
    user_ids: list = field(default_factory=list)
    secrets: list = field(default_factory=list)
    markers: list = field(default_factory=list)

    def create_marker(self):
        self.markers.append("".join(self.rng.choices(string.ascii_lowercase, k=12)))
        return self.markers[-1]

    def find_markers(self, text):
        """Return the marker strings and the private coordinates that are in `text`, or in its embedded SVG."""
        for encoded in re.findall(r"svg\+xml;base64,((?:[\w+/]{4})+)", text):
            text += base64.b64decode(encoded).decode("latin-1")
        lowercase_text, numbers = text.lower(), set(map(float, re.findall(r"-\d\d\.\d{3,}", text)))
        private_coordinates = [place[axis] for place in self.private_places for axis in ("lat", "lon")]
        return [marker for marker in self.markers if marker in lowercase_text] + [
            number
            for number in numbers
            if any(abs(number - degrees) < _TOLERANCE_DEGREES for degrees in private_coordinates)
        ]


def write_marked_city(directory, seed, service_url):
    """Write, by `seed % 3`: check-ins with venue names, named POIs with photos, or unnamed POIs with check-ins."""
    city, input_variant = MarkedCity(directory.name, random.Random(seed)), seed % 3
    city.user_ids = [city.create_marker() for _ in range(24)]
    lat, lon = CENTRE_LAT_LON
    public_places = [
        {"poi_id": poi_id, "name": f"Sight {poi_id}", "category": "Square", "tags": "art,"}
        | {"lat": lat + 0.004 * index, "lon": lon + 0.004 * (3 * index % 7)}
        for index, poi_id in enumerate(PUBLIC_POI_IDS)
    ]

    def add_private_place(category=None, extra_offset_degrees=0.0):
        """Add a place between the public places, near their median position and at least 150 m from each."""
        offset_degrees = extra_offset_degrees + 0.002 + 0.004 * len(city.private_places)
        place = {"poi_id": f"{city.create_marker()}1", "name": f"Flat {city.create_marker()}"}
        place |= {"category": category or city.create_marker(), "tags": f"{city.create_marker()},"}
        city.private_places.append(place | {"lat": lat + offset_degrees, "lon": lon + offset_degrees})
        return city.private_places[-1]

    hidden_place, merged_place, home_place, hidden_new_place = (
        add_private_place(),
        add_private_place(),
        add_private_place("Home (private)"),
        add_private_place(),
    )
    visitor_counts = [
        (hidden_place, 20),
        (merged_place, 5),
        (home_place, city.rng.randint(3, 22)),
        (add_private_place("Home (private)", 3), 1),
    ]
    if input_variant != 1:  # A place with a name in pois.csv is public, regardless of its visitor count.
        visitor_counts += [(add_private_place(), 1), (add_private_place(), 2)]
    visits = _generate_visits(city, public_places, visitor_counts)

    pois = pl.DataFrame([place for place, _ in visitor_counts] + public_places)
    if input_variant == 0:
        visits.rename({"name": "place_name"}).drop("tags").write_csv(directory / "visits.csv")
    elif input_variant == 1:
        pois.write_csv(directory / "pois.csv")
        visits.select("user_id", "lat", "lon", "time", "tags").write_csv(directory / "photos.csv")
    else:
        pois.drop("name").write_csv(directory / "pois.csv")
        visits.select("user_id", "poi_id", "time").write_csv(directory / "visits.csv")
    pl.DataFrame([hidden_new_place, public_places[0] | {"poi_id": "new", "name": "New"}]).write_csv(
        directory / "new_pois.csv"
    )
    (directory / "place_edits.csv").write_text(
        f"poi_id,hidden,merge_into\n{hidden_place['poi_id']},true,\n{hidden_new_place['poi_id']},true,\n"
        f"{merged_place['poi_id']},,{hidden_place['poi_id']}\n"
    )
    (directory / "travel_times.csv").write_text(f"from_id,to_id,travel_time\n{home_place['poi_id']},p0,3\np0,p1,9\n")
    _write_secrets(city, directory, service_url)
    return city


def _generate_visits(city, public_places, visitor_counts):
    rows = []
    for index, user_id in enumerate(city.user_ids):
        private_places = [place for place, visitor_count in visitor_counts if index < visitor_count]
        for day in range(3):
            route = city.rng.sample(public_places, 3) + city.rng.sample(
                private_places, len(private_places) if day else 0
            )
            city.rng.shuffle(route)
            start = datetime(2024, 5, 1 + index + 2 * day, 9)
            rows += [
                {"user_id": user_id, **place, "time": start + timedelta(minutes=50 * position)}
                for position, place in enumerate(route)
            ]
    return pl.DataFrame(rows)


def _write_secrets(city, directory, service_url):
    city.secrets = [city.create_marker() for _ in range(6)]
    password, path_key, query_key, map_key, tile_key, geocoder_key = city.secrets
    weather_url = f"{service_url.replace('//', f'//me:{password}@')}/{path_key}?apikey={query_key}"
    (directory / "city.toml").write_text(
        f'weather = {{ source = "open-meteo", url = "{weather_url}" }}\n'
        f'map = {{ url = "{service_url}/{map_key}/interpreter" }}\n'
        f'tiles = {{ url = "{service_url}/{{z}}/{{x}}/{{y}}.png?key={tile_key}", credit = "Tiles" }}\n'
        f'geocoder = {{ domain = "me:{geocoder_key}@localhost" }}\n'
        f'visits = {{ user = "{city.user_ids[0]}" }}\n'
    )


def read_as_text(path):
    """Return a file's bytes as text, followed by its decoded rows if it is a binary table."""
    file_bytes, frames = path.read_bytes(), []
    if file_bytes.startswith(b"PAR1"):
        is_geoparquet = "geo" in pl.read_parquet_metadata(path)
        frames = [geopandas.read_parquet(path).to_wkt() if is_geoparquet else pl.read_parquet(path).to_pandas()]
    elif path.suffix == ".gpkg":
        frames = [geopandas.read_file(path, layer=name).to_wkt() for name in geopandas.list_layers(path)["name"]]
    elif file_bytes[8:12] == b"DUCK":
        with duckdb.connect(path, read_only=True) as connection:
            frames = [connection.table(name).df() for (name,) in connection.sql("SHOW TABLES").fetchall()]
    return file_bytes.decode("latin-1") + "".join(frame.to_csv() for frame in frames)
