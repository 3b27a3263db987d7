"""Licence filtering and attribution of downloaded pictures in the report."""

import io
import json
import re
import zlib

import numpy as np
import pytest
from PIL import Image

from geoassets.common.credit import FLICKR_NOTICE
from geoassets.inputs.exports.known_exports import YFCC_FIELDS
from geoassets.inputs.file_groups import get_download_path
from geoassets.privacy.pictures import (
    MAX_FLICKR_PICTURES,
    find_republication_licence,
    limit_credited_pictures,
    parse_licence,
)
from geoassets_tests.helpers import (
    append_text,
    build_assets,
    create_city_directory,
    run_cli,
    run_mock_server,
    run_query,
    run_refresh,
    skip_embedding,
)
from geoassets_tests.report.pages import open_page

PLACE_COUNT = 35
CREATIVE_COMMONS_URL = "https://creativecommons.org"
LICENCES_BY_FLICKR_ID = {4: "CC BY 2.0", 5: "CC BY-SA 2.0", 7: "No known copyright restrictions", 9: "CC0 1.0"}
LICENCES_BY_FLICKR_ID |= {8: "United States Government Work", 10: "Public domain", 11: "CC BY 4.0", 12: "CC BY-SA 4.0"}
NON_COMMERCIAL_BY_FLICKR_ID = {1: "CC BY-NC-SA 2.0", 2: "CC BY-NC 2.0", 14: "CC BY-NC 4.0", 15: "CC BY-NC-SA 4.0"}


def encode_picture(seed, file_format="JPEG"):
    pixels = np.random.default_rng(seed).integers(0, 255, (4, 4, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize((64, 64)).save(buffer := io.BytesIO(), file_format)
    return buffer.getvalue()


def handle_flickr_request(path, _):
    if path.startswith("/deleted"):
        return 302, "", ("Location", "/images/en-us/photo_unavailable_z.png")
    is_placeholder = path.startswith("/private")
    return 200, encode_picture(zlib.crc32(path.encode()), "PNG" if is_placeholder else "JPEG")


@pytest.fixture(scope="module")
def flickr_city(tmp_path_factory):
    """A city whose POI 0 has one photo per Flickr licence and two unavailable photos; other POIs have 3 CC BY each.

    Return the data directory, the stdout of `geoassets pictures`, and the URL paths that it requested.
    """
    data_directory = tmp_path_factory.mktemp("licences")
    directory = create_city_directory(data_directory, "paris")
    places = "".join(f"{poi_index},Sight {poi_index},{48 + poi_index / 100},2\n" for poi_index in range(PLACE_COUNT))
    (directory / "pois.csv").write_text(f"poi_id,name,lat,lon\n{places}")
    (directory / "city.toml").write_text("[pictures]\nmax_per_place = 30\nmax_face_share = 1\n")
    (directory / "excluded_users.csv").write_text("user_id\n")
    with run_mock_server() as flickr_server, pytest.MonkeyPatch.context() as patch:
        patch.setattr("geoassets.pictures.features.embed_pictures", skip_embedding)
        flickr_server.get_response = handle_flickr_request
        photos = [(0, licence_id, "public") for licence_id in range(17)] + [(0, 4, "deleted"), (0, 4, "private")]
        photos += [(poi_index, 4, "public") for poi_index in range(1, PLACE_COUNT) for _ in range(3)]
        rows = [
            {
                "id": str(100 + photo_index),
                "owner": f"{photo_index}@N01",
                "ownername": f"<b>Owner {photo_index}</b>",
                "license": str(licence_id),
            }
            | {
                "latitude": 48 + poi_index / 100,
                "longitude": 2,
                "url_z": f"{flickr_server.url}/{availability}/{photo_index}.jpg",
            }
            for photo_index, (poi_index, licence_id, availability) in enumerate(photos)
        ]
        (directory / "photos.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        run_refresh(data_directory)
        append_text(directory / "excluded_users.csv", "16@N01\n")
        output = run_cli("pictures", "paris", "--data", data_directory).out
        (directory / get_download_path(rows[18]["url_z"])).write_bytes(
            encode_picture(0, "PNG")
        )  # From an earlier download.
        run_refresh(data_directory)
    return data_directory, output, [path for path, _ in flickr_server.requests]


def write_report(data_directory, output_directory):
    """Write report.html to `output_directory`, and return its HTML and its embedded JSON data."""
    assert run_cli("report", "paris", "--out", output_directory / "report.html", "--data", data_directory).code == 0
    html = (output_directory / "report.html").read_text()
    return html, json.loads(re.search(r'id="content">(.*?)</script>', html, re.DOTALL)[1])


def test_placeholders_and_excluded_users_yield_no_picture(flickr_city):
    data_directory, output, requested_paths = flickr_city
    assert "2 unavailable on Flickr" in output
    assert "/public/16.jpg" not in requested_paths
    assert run_query(data_directory, "SELECT count(*) FROM pictures WHERE poi_id = '0'") == [(16,)]
    assert run_query(data_directory, "SELECT reason FROM rejected_rows") == [
        ("Flickr's placeholder for an unavailable photo",)
    ]


def test_report_credits_pictures_and_follows_flickr_terms(flickr_city, tmp_path):
    html, page_data = write_report(flickr_city[0], tmp_path)
    pictures = [picture for place in page_data["places"] for picture in place.get("pictures", [])]
    assert len(pictures) == MAX_FLICKR_PICTURES == html.count("data:image/jpeg")
    assert pictures[0]["credit"] == [
        ["<b>Owner 4</b>", "https://www.flickr.com/photos/4@N01/104/"],
        ["CC BY 2.0", f"{CREATIVE_COMMONS_URL}/licenses/by/2.0/"],
    ]
    assert {picture["credit"][1][0] for picture in pictures} == {"CC BY 2.0"}
    assert FLICKR_NOTICE.removesuffix(".") in html


def test_credited_pictures_are_limited_to_one_per_photographer():
    licence = parse_licence("CC BY 4.0", is_flickr=False)
    pictures_by_place = [[({"user_id": user_id, "poi_id": poi_id}, licence) for user_id in "abc"] for poi_id in "12"]
    selected = [(picture["poi_id"], picture["user_id"]) for picture, _ in limit_credited_pictures(pictures_by_place, 3)]
    assert selected == [("1", "a"), ("2", "b"), ("1", "c")]


def test_card_and_credit_list_link_to_photo_page(flickr_city, tmp_path, browser):
    write_report(flickr_city[0], tmp_path)
    page = open_page(browser, (tmp_path / "report.html").as_uri())
    assert page.locator("#card figcaption").inner_text() == "<b>Owner 4</b>, CC BY 2.0"
    assert page.locator("#card figcaption a").first.get_attribute("href") == "https://www.flickr.com/photos/4@N01/104/"
    assert page.locator("#picture-credits li").count() == MAX_FLICKR_PICTURES
    assert page.locator("#picture-credits li").first.inner_text() == "Sight 0: <b>Owner 4</b>, CC BY 2.0"
    assert page.errors == []


@pytest.mark.parametrize("non_commercial", [False, True])
def test_only_permissive_flickr_licences_allow_republication(non_commercial):
    allowed_licences = {}
    for licence_id in (*range(20), None):
        picture = {
            "user_id": "1@N01",
            "licence": licence_id if licence_id is None else str(licence_id),
            "owner_name": "Ann",
        }
        if licence := find_republication_licence(picture, False, non_commercial):
            allowed_licences[licence_id] = licence.name
    assert allowed_licences == LICENCES_BY_FLICKR_ID | (NON_COMMERCIAL_BY_FLICKR_ID if non_commercial else {})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("http://creativecommons.org/licenses/by-sa/2.0/", "CC BY-SA 2.0"),
        ("http://creativecommons.org/licenses/by-nc-nd/2.0/", None),
        ("Attribution-NonCommercial License", "CC BY-NC"),
        ("Attribution-NoDerivs License", None),
        ("cc_by_4.0", "CC BY 4.0"),
        ("CC0", "CC0 1.0"),
        ("All rights reserved, attribution required", None),
        ("not public domain", None),
        ("4", None),
    ],
)
def test_parse_licence_accepts_url_or_name(text, expected):
    assert getattr(parse_licence(text, is_flickr=False), "name", None) == expected


@pytest.mark.parametrize(
    ("is_downloaded", "licence", "owner_name", "is_shown"),
    [
        (False, None, None, True),
        (False, "All rights reserved", "Ann", False),
        (True, None, "Ann", False),
        (True, "own", None, True),
        (True, "CC BY 4.0", None, False),
        (True, "CC BY 4.0", "Ann", True),
    ],
)
def test_non_flickr_picture_needs_licence_unless_local_or_marked_own(is_downloaded, licence, owner_name, is_shown):
    picture = {"user_id": "ann", "licence": licence, "owner_name": owner_name}
    assert bool(find_republication_licence(picture, is_downloaded)) == is_shown


def test_extract_preserves_yfcc_licence_and_owner(tmp_path):
    row = {"photo_id": "7", "user_id": "1@N01", "owner_name": "Ann+L%C3%A9e", "lat": "48.5", "lon": "2.5"}
    row |= {"licence_title": "Attribution License", "licence": f"{CREATIVE_COMMONS_URL}/licenses/by/2.0/"}
    (tmp_path / "dump.tsv").write_text("\t".join(row.get(name, "") for name in YFCC_FIELDS) + "\n")
    run_cli("extract", tmp_path / "dump.tsv", "--box", "paris=2,48,3,49", "--data", tmp_path)
    photos = build_assets(tmp_path / "cities/paris", "photos").photos
    assert photos.select("owner_name", "licence").rows() == [("Ann Lée", row["licence"])]
