"""Test `geoassets serve` as a subprocess on loopback."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import gpxpy
import icalendar
import pytest
import requests

import geoassets
from geoassets_tests.helpers import add_small_city, append_text, run_cli, run_refresh, run_server
from geoassets_tests.report.pages import open_page, search_place, wait_for_map

MULTI_DAY_ARGUMENTS = {"start": [54.2, -4.6], "days": 2, "first_day": "2026-05-15"}


@pytest.fixture(scope="module")
def base_url(published, tmp_path_factory):
    with run_server(published, tmp_path_factory.mktemp("server") / "log") as base_url:
        yield base_url


@pytest.fixture(scope="module")
def city(published):
    return geoassets.open(published).city("harbour")


def send_request(base_url, endpoint, **arguments):
    url = f"{base_url}/cities/harbour/{endpoint}"
    return requests.post(url, json=arguments) if endpoint.startswith("plans") else requests.get(url, arguments)


def test_lists_cities_places_and_openapi_schema(base_url, published):
    assert [row["city"] for row in requests.get(f"{base_url}/cities").json()] == ["harbour", "hills"]
    user_counts = {row["poi_id"]: row["people"] for row in send_request(base_url, "places").json()}
    expected_counts = dict(geoassets.open(published).sql("SELECT poi_id, users FROM top_places('harbour')").rows())
    assert {poi_id: count for poi_id, count in user_counts.items() if count} == expected_counts
    assert user_counts["new-1"] is None
    schema = requests.get(f"{base_url}/openapi.json").json()
    assert {"start", "days"} <= schema["components"]["schemas"]["PlanArguments"]["properties"].keys()
    assert (
        send_request(base_url, "recommendations").json()[0].keys()
        == schema["components"]["schemas"]["RecommendationRow"]["properties"].keys()
    )
    assert "https://" not in requests.get(f"{base_url}/docs").text


@pytest.mark.parametrize(
    "arguments",
    [{}, {"user_id": "u001", "n": 3}, {"visited": [2, 8], "avoid": ["park"]}, {"near": "4", "within_km": 1}],
)
def test_recommendations_match_python_api(base_url, city, arguments):
    assert (
        send_request(base_url, "recommendations", **arguments).json()
        == json.loads(city.recommend(**arguments).write_json())
        != []
    )


@pytest.mark.parametrize(
    "arguments",
    [MULTI_DAY_ARGUMENTS, {"start": 1, "end": "2", "stops": 4, "k": 2}, {"start": "1", "hours": 3, "like": "park"}],
)
def test_plans_match_python_api(base_url, city, arguments):
    expected = [itinerary.to_dict() | {"ways": itinerary.ways} for itinerary in city.plans(**{"k": 1} | arguments)]
    assert send_request(base_url, "plans", **arguments).json() == json.loads(
        json.dumps(expected, default=datetime.isoformat)
    )


@pytest.mark.parametrize(
    ("endpoint", "arguments"),
    [
        ("recommendations", {"user_id": "nobody"}),
        ("recommendations", {"visited": "Atlantis"}),
        ("recommendations", {"n": 0}),
        ("plans", {"start": "1"}),
        ("plans", MULTI_DAY_ARGUMENTS | {"days": 99}),
        ("plans", MULTI_DAY_ARGUMENTS | {"first_day": "9999-12-31", "day_hours": "24:00-8:00"}),
        ("plans", {"start": "1", "hours": 3, "at": "0001-01-01 00:00"}),
        ("recommendations", {"at": "9999-12-31"}),
    ],
)
def test_http_error_detail_matches_python_api_message(base_url, city, endpoint, arguments):
    get_result = partial(city.plans, 1) if endpoint == "plans" else city.recommend
    with pytest.raises(geoassets.UserError) as error:
        get_result(**arguments)
    response = send_request(base_url, endpoint, **arguments)
    assert (response.status_code, response.json()) == (400, {"detail": str(error.value)})


def test_malformed_unknown_or_oversized_request_is_rejected(base_url, tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    cases = [
        (requests.get(f"{base_url}/cities/Harbor/places"), 404, "Did you mean 'harbour'"),
        (send_request(base_url, "recommendations", visted=2), 422, "Did you mean 'visited'"),
        (send_request(base_url, "recommendations", n=10**6), 422, "n: "),
        (send_request(base_url, "recommendations", visited=["1,2,3"] * 70), 422, "at most 200"),
        (send_request(base_url, "plans", start=[1], days=1), 422, "latitude, longitude"),
        (send_request(base_url, "plans", start="1", stops=3, method=f"{tmp_path}/own.py:Own"), 422, "only from Python"),
        (send_request(base_url, "plans", start="1", stops=3, time_limit=3600), 422, "time_limit: "),
        (send_request(base_url, "plans", start="x" * 100_000), 413, "Too Large"),
        (requests.get(f"{base_url}/cities", headers={"Host": "rebound.example"}), 400, "localhost"),
    ]
    for response, status, message in cases:
        assert (response.status_code, message in response.text) == (status, True), response.text
    assert not (tmp_path / "ran").exists()


def test_non_loopback_host_requires_token(published, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("the server opened a socket"))
    assert "GEOASSETS_TOKEN" in run_cli("serve", "--host", "0.0.0.0", "--data", published).err


def test_requires_token_and_serves_during_refresh(tmp_path):
    data_directory, token = tmp_path / "data", "a-token-of-20-letters"
    directory = add_small_city(data_directory, "town")
    add_small_city(data_directory, "village", seed=1)
    run_refresh(data_directory)
    with run_server(data_directory, tmp_path / "log", GEOASSETS_TOKEN=token) as base_url, ThreadPoolExecutor(2) as pool:
        for path in ("", "cities", "openapi.json", "cities/town/recommendations"):
            assert requests.get(f"{base_url}/{path}", headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert requests.get(f"{base_url}/cities", auth=("anyone", token), headers={"Host": "trips.example"}).ok

        def get_status(path, **options):
            method, headers = "POST" if "json" in options else "GET", {"Authorization": f"Bearer {token}"}
            return requests.request(method, f"{base_url}/cities/{path}", headers=headers, **options).status_code

        def poll_statuses(path, options):
            statuses = {get_status(path, **options)}
            while not (tmp_path / "done").exists():
                statuses.add(get_status(path, **options))
            return statuses

        new_user_request = {"json": {"start": "1", "hours": 2, "user_id": "newcomer"}}
        assert (
            get_status("town/recommendations?user_id=newcomer") == get_status("town/plans", **new_user_request) == 400
        )
        assert get_status("village/recommendations") == 200
        futures = [
            pool.submit(poll_statuses, "town/recommendations?visited=2", {}),
            pool.submit(poll_statuses, "town/plans", {"json": {"start": "1", "stops": 3}}),
        ]
        try:
            append_text(directory / "visits.csv", "newcomer,3,1600000000\n")
            shutil.rmtree(data_directory / "cities/village")
            run_refresh(data_directory)
            assert (
                get_status("town/recommendations?user_id=newcomer")
                == get_status("town/plans", **new_user_request)
                == 200
            )
            assert get_status("village/recommendations") == 404
        finally:
            (tmp_path / "done").touch()
        assert [future.result() for future in futures] == [{200}, {200}]


def test_planner_page_creates_edits_shares_and_downloads_trip(base_url, city, browser):
    def get_stop_names(page):
        page.wait_for_selector("#days[aria-busy=false] .day")
        return wait_for_map(page).locator(".day li:has(.stop) .name").all_inner_texts()

    page = open_page(browser, base_url, timezone_id="Asia/Tokyo")
    page.clock.set_fixed_time(datetime(2027, 3, 27, 22, tzinfo=UTC))  # It is already 28 March in Tokyo.
    assert page.evaluate("getTomorrowInCity()") == "2027-03-28"
    page.locator("[name=first_day]").fill("9999-12-31")
    assert "The first day is invalid" in page.locator("#plan-note").inner_text()
    page.locator("[name=first_day]").fill("2026-05-14")
    page.get_by_label("Days").select_option("2")
    page.locator("[name=first_day]").fill("2026-05-15")
    page.get_by_label("Parks").check()
    page.locator("#map").click(position={"x": 300, "y": 250})
    planned_names = get_stop_names(page)
    days = city.plan_days(page.evaluate("trip.start"), 2, "2026-05-15", like="park")
    assert planned_names == [name for day in days for name in day.stops.filter(kind="place")["name"]]
    assert page.locator(".day time").first.inner_text() == "09:00"
    assert page.locator("#map .stop").count() == len(planned_names)

    page.get_by_role("button", name=f"Drop {planned_names[0]}", exact=True).click()
    assert planned_names[0] not in get_stop_names(page)
    search_place(page, "Lantern")
    page.get_by_role("button", name="Pin to my trip").click()
    edited_names = get_stop_names(page)
    assert "Lantern Garden" in edited_names
    assert planned_names[0] not in edited_names
    text_by_button = {}
    for button in ("GPX", "Calendar"):
        with page.expect_download() as download:
            page.get_by_role("button", name=button).click()
        text_by_button[button] = Path(download.value.path()).read_text()
    assert len(gpxpy.parse(text_by_button["GPX"]).routes) == 2
    assert set(edited_names) <= {
        event["summary"] for event in icalendar.Calendar.from_ical(text_by_button["Calendar"]).events
    }

    reopened_page = open_page(browser, page.url)
    assert get_stop_names(reopened_page) == edited_names
    assert reopened_page.locator("#map .stop").count() == len(edited_names)
    assert page.errors == reopened_page.errors == []
    assert all(url.startswith(base_url) for url in page.requests)
