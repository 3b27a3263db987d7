import io
import shutil
from itertools import combinations
from types import SimpleNamespace

import pytest
from PIL import Image

import geoassets
from geoassets.config.load import parse_settings
from geoassets.demo.town import Town
from geoassets.demo.town_map import write_map
from geoassets_tests.helpers import append_text, create_city_directory, run_cli, run_refresh
from geoassets_tests.report.pages import open_page, search_place, wait_for_map


def write_report(data_directory, city, output_directory):
    result = run_cli("report", city, "--out", output_directory / "report.html", "--data", data_directory)
    assert result.code == 0, result.err
    return (output_directory / "report.html").as_uri()


@pytest.fixture(scope="module")
def harbour_report(published, tmp_path_factory):
    """The data directory of a city with a map, and the URL of its report."""
    data_directory = shutil.copytree(published, tmp_path_factory.mktemp("report") / "data", symlinks=True)
    write_map(Town(1, 16, 160), data_directory / "cities/harbour/map.osm")
    run_refresh(data_directory, "harbour")
    return SimpleNamespace(
        data_directory=data_directory, url=write_report(data_directory, "harbour", data_directory.parent)
    )


def test_offline_report_renders_map_labels_flows_and_routes(harbour_report, browser):
    page, project = open_page(browser, harbour_report.url, offline=True), geoassets.open(harbour_report.data_directory)
    top_places = project.sql("SELECT name, users FROM top_places('harbour')")
    assert f"{top_places['name'][0]} draws the most people" in page.locator(".findings").inner_text()
    layers = set(page.evaluate("cityMap.queryRenderedFeatures().map(found => found.layer.id)"))
    assert layers >= {"minor", "parks", "places", "flows", "arrows"}
    assert "OpenStreetMap" in page.locator("#map .credit").inner_text()
    box_by_label = {label.inner_text(): label.bounding_box() for label in page.locator(".label").all()}
    assert set(top_places["name"][:5]) <= box_by_label.keys()
    for first_box, second_box in combinations(box_by_label.values(), 2):
        assert any(
            a[axis] + a[size] <= b[axis] + 1
            for axis, size in (("x", "width"), ("y", "height"))
            for a, b in ((first_box, second_box), (second_box, first_box))
        )

    initial_centre = page.evaluate("cityMap.getCenter()")
    page.locator("#map").click(position=page.evaluate("cityMap.project(getPosition(pageData.places[1]))"))
    assert f"{top_places['users'][1]} people" in wait_for_map(page).locator("#card").inner_text()
    flows = project.sql("FROM flows('harbour') WHERE from_name = ? ORDER BY users DESC", [top_places["name"][1]])
    assert page.locator("#card h3:text('They go next to') + .rows .bar").first.inner_text() == str(flows["users"][0])
    for search_text, name in (("alert", "<script>alert(1)</script>"), ("BRIE", "O'Brien"), ("=1+1", "=1+1")):
        assert search_place(page, search_text) == page.locator(".label.chosen").inner_text() == name
        position = project.sql("SELECT lon AS lng, lat FROM pois WHERE name = ?", [name]).row(0, named=True)
        assert page.evaluate("cityMap.getCenter()") == pytest.approx(position, abs=1e-5)

    page.get_by_role("button", name="A suggestion for day 1").click()
    stops = wait_for_map(page).locator("#map .stop").all_inner_texts()
    assert stops == [str(number) for number in range(1, len(stops) + 1)]
    assert page.evaluate("pageData.routes[0].ways.flatMap(way => way.points).length") > 3 * len(stops) > 0
    page.get_by_role("button", name="Reset").click()
    assert wait_for_map(page).locator("#map .stop, .label.chosen").count() == 0
    assert page.evaluate("cityMap.getCenter()") == pytest.approx(initial_centre)
    assert "Lantern Garden (new)" in page.locator("#new-places").inner_text()
    assert "Rejected from the photos input" in page.locator("#omissions").inner_text()
    assert page.errors == page.requests == []


def test_report_supports_pinch_zoom_and_printing(harbour_report, browser):
    page = open_page(
        browser, harbour_report.url, viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.locator("#map").scroll_into_view_if_needed()
    zoom, box, cdp_session = (
        page.evaluate("cityMap.getZoom()"),
        page.locator("#map").bounding_box(),
        page.context.new_cdp_session(page),
    )
    for event_type, offset_pixels in (
        ("touchStart", 20),
        ("touchMove", 30),
        ("touchMove", 60),
        ("touchMove", 90),
        ("touchEnd", 0),
    ):
        touch_points = [
            {"x": 195 + side * offset_pixels, "y": box["y"] + box["height"] - 60} for side in (-1, 1) if offset_pixels
        ]
        cdp_session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points})
    page.wait_for_function(f"cityMap.getZoom() > {zoom + 1}")

    assert b"/Subtype /Image" in wait_for_map(page).pdf(format="A4")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})
    assert page.evaluate(
        "[...document.querySelectorAll('.panel')].every(panel => panel.scrollHeight <= panel.clientHeight + 1)"
    )
    assert page.errors == []


def test_report_degrades_without_webgl(harbour_report, browser):
    browser_without_webgl = browser.browser_type.launch(
        executable_path=shutil.which("chromium"), args=["--disable-3d-apis", "--disable-background-networking"]
    )
    page = open_page(browser_without_webgl, harbour_report.url)
    assert "needs WebGL" in page.locator("#map-note").inner_text()
    assert search_place(page, "brien") == "O'Brien"
    assert page.get_by_text("Most visited places").is_visible()
    assert page.errors == []


def test_tiles_use_configured_url_and_credit_and_tolerate_errors(data_directory, tmp_path, browser, server):
    Image.new("RGB", (256, 256), "pink").save(tile_buffer := io.BytesIO(), "PNG")
    append_text(
        data_directory / "cities/hills/city.toml",
        f'\n[tiles]\nurl = "{server.url}/{{z}}/{{x}}/{{y}}.png"\ncredit = "© <b>Pink</b>"\n',
    )
    server.get_response = lambda *_: (200, tile_buffer.getvalue())
    page = open_page(browser, write_report(data_directory, "hills", tmp_path))
    assert "© <b>Pink</b>" in page.locator("#map .credit").inner_text()
    assert 0 < len(server.requests) < 40
    assert page.errors == []

    server.get_response = lambda *_: (503, "")
    page = open_page(browser, page.url)
    page.get_by_text("could not be loaded").wait_for()
    assert "Pink" not in page.locator("#map .credit").inner_text()
    assert page.locator(".label").count() > 3
    assert all("503" in error_text for error_text in page.errors), (
        "expected only the browser's console errors for failed requests"
    )


@pytest.mark.parametrize(
    ("tiles", "message"),
    [("https://a.example/{z}/{x}/{y}.png", "credit"), ("javascript:1", r"url must be an HTTP\(S\) template")],
)
def test_tiles_require_url_and_credit(tiles, message):
    with pytest.raises(geoassets.UserError, match=message):
        parse_settings({"tiles": tiles})


def test_weather_service_is_credited(data_directory, tmp_path):
    append_text(data_directory / "cities/hills/city.toml", 'weather = "open-meteo"\n')
    write_report(data_directory, "hills", tmp_path)
    footer = (tmp_path / "report.html").read_text().partition("<footer>")[2].partition("</footer>")[0]
    assert "Weather data by Open-Meteo.com" in footer


def test_regional_map_renders_coastlines(tmp_path, browser):
    towns = {"Madrid": (40.4, -3.7), "Paris": (48.9, 2.4), "Vienna": (48.2, 16.4), "Rome": (41.9, 12.5)}
    rows = "".join(f"u{user},{town},{lat},{lon}\n" for user in range(4) for town, (lat, lon) in towns.items())
    (create_city_directory(tmp_path, "europe") / "visits.csv").write_text(f"user_id,poi_id,lat,lon\n{rows}")
    run_refresh(tmp_path)
    page = open_page(browser, write_report(tmp_path, "europe", tmp_path))
    is_land_js = "spot => cityMap.queryRenderedFeatures(cityMap.project(spot), {layers: ['land']}).length > 0"
    assert [page.evaluate(is_land_js, position) for position in ([3, 46], [6, 41])] == [True, False]
    assert sorted(page.locator(".label").all_inner_texts()) == sorted(towns)
    assert page.errors == []
