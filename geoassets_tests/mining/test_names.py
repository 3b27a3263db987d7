import numpy as np
import polars as pl
import pytest
import shapely

from geoassets.common.geo import compute_distance_km
from geoassets.common.text_normalisation import normalise_tag
from geoassets.config.mining import DiscoverySettings
from geoassets.mining.discovery.clusters import cluster_photos
from geoassets.mining.discovery.word_segmentation import format_name, split_words
from geoassets.mining.tags import is_place_tag
from geoassets_tests.helpers import build_assets
from geoassets_tests.osm import build_osm_xml, make_square_way, make_way, metres_to_lon_lat


def discover_pois(directory, sites, *osm_objects):
    """Discover POIs at `sites`, pairs of `(point, {tag: user_count})`, each with 20 distinct photographers."""
    rng, rows = np.random.default_rng(0), ["user_id,lat,lon,tags"]
    for index, (point, user_count_by_tag) in enumerate(sites):
        for user_index, (lon, lat) in enumerate(metres_to_lon_lat(*rng.normal(point, 12, (20, 2)))):
            user_tags = ";".join(
                tag for tag, user_count in {"town": 20, **user_count_by_tag}.items() if user_index < user_count
            )
            rows.append(f"user{index}x{user_index},{lat},{lon},{user_tags};")
    (directory / "photos.csv").write_text("\n".join(rows))
    if osm_objects:
        (directory / "map.osm").write_text(build_osm_xml(*osm_objects))
    return build_assets(directory, "pois").pois.sort("lon")


def find_nearest_poi(city, lat, lon):
    return city.pois.row(int(compute_distance_km(city.pois["lat"], city.pois["lon"], lat, lon).argmin()), named=True)


def test_name_requires_several_users_and_excludes_generic_tags(tmp_path):
    tags_by_site = [
        {"mysecretgarden": 2},
        {"user1x0": 20, "blue": 20, "europe": 20},
        {"red fort": 8, "red": 20},
        {"pier 39": 9},
    ]
    pois = discover_pois(tmp_path, [((1000 * index, 0), site_tags) for index, site_tags in enumerate(tags_by_site)])
    assert pois["name"].str.replace(r"^Place \d$", "").to_list() == ["", "", "Red Fort", "Pier 39"]
    assert pois["tags"].to_list() == [[], [], ["red fort"], ["pier 39"]]


def test_poi_matches_relevant_osm_object_or_none(tmp_path):
    tags_by_site = [{"mint": 15, "museum": 6}, {"operahouse": 15}, {}, {}, {"oldmarket": 15}]
    pois = discover_pois(
        tmp_path,
        [((1000 * index, 0), tags) for index, tags in enumerate(tags_by_site)],
        make_way((0, 0), tourism="artwork", name="Bust of a King"),
        make_square_way(70, 0, 20, tourism="museum", name="Royal Mint", wikidata="Q1", opening_hours="Mo off"),
        make_way((1000, 0), historic="monument", name="King on a Horse", wikidata="Q2"),
        make_square_way(2000, 0, 30, building="church", name="St Anne"),
        make_way((3000, 0), amenity="cafe", name="Corner Café"),
        make_way((4000, 0), railway="station", name="Old Market", wikidata="Q3"),
    )
    assert pois["name"].str.replace(r"^Place \d$", "").to_list() == [
        "Royal Mint",
        "Operahouse",
        "St Anne",
        "",
        "Oldmarket",
    ]
    assert pois.select("category", "opening_hours").row(0) == ("museum", "Mo off")
    assert pois["osm_id"].is_not_null().to_list() == [True, False, True, False, False]


def test_park_clusters_merge_by_tags_or_map(tmp_path):
    sites = [((0, 0), {"hydepark": 12}), ((500, 0), {"hydepark": 8, "swans": 9}), ((3000, 0), {"tower": 9})]
    assert discover_pois(tmp_path, sites)["name"].to_list() == ["Hydepark", "Tower"]
    untagged = [(point, {}) for point, _ in sites]
    assert discover_pois(tmp_path, untagged, make_square_way(250, 0, 400, leisure="park", name="Hyde Park")).height == 2


@pytest.mark.parametrize(
    ("tag", "word_user_counts", "expected"),
    [
        (
            "passerelledupalaisdejustice",
            {"passerelle": 3, "palais": 2, "justice": 2},
            "Passerelle du Palais de Justice",
        ),
        ("pontdeluniversite", {"pont": 9, "de": 2, "universite": 3}, "Pont de l'Universite"),
        ("goldengate", {"golden": 9, "gate": 9}, "Golden Gate"),
        ("semperoper", {"semper": 3, "oper": 9}, "Semperoper"),
        ("lanterne", {}, "Lanterne"),
    ],
)
def test_tag_is_split_only_into_observed_words(tag, word_user_counts, expected):
    users_by_word = {
        normalise_tag(word): set(range(user_count)) for word, user_count in (word_user_counts | {tag: 20}).items()
    }
    assert format_name(split_words(tag, users_by_word)) == expected


def test_camera_tag_filter_keeps_place_names():
    place_tags = [
        "canongate",
        "sony center",
        "sonycenter",
        "pier 39",
        "pier39",
        "mount olympus",
        "kodak theatre",
        "fuji",
    ]
    camera_tags = [
        "canon",
        "canon eos 5d",
        "canonef50mmf14usm",
        "nikond90",
        "sony a7",
        "sonyalpha",
        "d90",
        "iphoneography",
    ]
    filtered = pl.select(tag=pl.Series(place_tags + camera_tags)).filter(is_place_tag(pl.col("tag")))
    assert filtered["tag"].to_list() == place_tags


@pytest.mark.parametrize("has_map", [False, True])
def test_dresden_sights_are_separate_unfragmented_and_named(shared, tmp_path, has_map):
    paths = list((shared / "cities/dresden").iterdir())
    if has_map:
        paths.append(shared / "maps/dresden.osm.pbf")
    for path in paths:
        (tmp_path / path.name).symlink_to(path)
    city = build_assets(tmp_path, "pois")
    expected = {"Frauenkirche": (51.0519, 13.7415), "Zwinger": (51.0530, 13.7339), "Semperoper": (51.0545, 13.7351)}
    expected |= {"Fürstenzug": (51.0527, 13.7392)}
    if has_map:
        expected |= {"Goldener Reiter": (51.0582, 13.7414), "Schloss Pillnitz": (51.0087, 13.8700)}
        expected |= {"Hofkirche": (51.0538, 13.7383), "Residenzschloss Dresden": (51.0526, 13.7369)}
    for name, (lat, lon) in expected.items():
        poi = find_nearest_poi(city, lat, lon)
        assert poi["name"] == name
        assert shapely.contains_xy(shapely.from_wkt(poi["outline"]), lon, lat)
    assert find_nearest_poi(city, 51.0535, 13.8110) == find_nearest_poi(city, 51.0527, 13.8085), (
        "both ends of the Blaues Wunder must be one POI"
    )
    assert city.photo_pois["poi_id"].value_counts(normalize=True)["proportion"].max() < 0.25
    cluster_sizes = np.bincount(cluster_photos(city.photos.lazy(), DiscoverySettings(**DiscoverySettings.paper)) + 1)[
        1:
    ]
    assert (len(cluster_sizes), round(cluster_sizes.max() / cluster_sizes.sum(), 2)) == (4, 0.83), (
        "the published method merges the city centre"
    )


def test_lyon_sights_are_unfragmented_and_named_despite_rounded_latitudes(shared):
    city = build_assets(shared / "cities/lyon", "pois")
    names = city.pois["name"]
    assert {"Fourvière", "Place des Terreaux", "Cathédrale Saint Jean", "Vieux Lyon"} <= set(names.head(10))
    for substring, expected_count in {"Bellecour": 1, "Perrache": 1, "Tête d'Or": 1, "Girafe": 0, "Voxx": 0}.items():
        assert names.str.contains(substring).sum() == expected_count
    assert (compute_distance_km(city.pois["lat"], city.pois["lon"], 45.778, 4.853) < 0.6).sum() == 1, (
        "the park must be one POI"
    )
    matched_photos = city.photos.join(city.photo_pois, on="photo_id")
    assert matched_photos.filter(lat=45.75, lon=4.85).is_empty()
    assert matched_photos.group_by("poi_id").agg(pl.col("lat").n_unique())["lat"].median() >= 3
