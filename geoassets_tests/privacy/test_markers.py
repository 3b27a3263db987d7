"""No external interface exposes a marker: a unique random string that `write_marked_city` uses as private data.

Routes, arguments and formats are discovered by introspection.
"""

import json
import re
from itertools import product
from urllib.parse import quote

import pytest
import requests

import geoassets
from geoassets.exchange.export import EXPORT_FORMATS
from geoassets.itineraries.plans.export import ITINERARY_FILE_FORMATS
from geoassets.itineraries.registry import PLANNERS
from geoassets.server.app import create_app
from geoassets.storage.data_directory import DataDirectory
from geoassets_tests.helpers import create_city_directory, run_cli, run_mock_server, run_server
from geoassets_tests.privacy.marked_city import CENTRE_LAT_LON, PUBLIC_POI_IDS, read_as_text, write_marked_city

SEEDS = range(3)
VALID_BODIES = [
    {"start": "p0", "end": "p1", "stops": 6, "at": "2026-05-16 09:00"},
    {"start": CENTRE_LAT_LON, "days": 2, "first_day": "2026-05-16", "new_places": True},
    {"start": "p2", "hours": 9, "revisit": True},
]
"""Each body is sent to every route that accepts its arguments, to check successful responses as well as errors."""


@pytest.fixture(scope="module")
def marked_project(tmp_path_factory):
    """The data directory, its cities, and the output of its refresh, which is recorded in Dagster."""
    data_directory = tmp_path_factory.mktemp("markers")
    with run_mock_server() as weather_server:
        weather_server.get_response = lambda *_: (403, "")
        cities = [
            write_marked_city(create_city_directory(data_directory, f"city{seed}"), seed, weather_server.url)
            for seed in SEEDS
        ]
        result = run_cli("refresh", "--data", data_directory)
    assert result.code == 0, result.err
    assert weather_server.requests[0][1]["apikey"] in cities[0].secrets
    return data_directory, cities, result.out + result.err


@pytest.fixture(scope="module")
def base_url(marked_project, tmp_path_factory):
    with run_server(marked_project[0], tmp_path_factory.mktemp("server") / "log") as base_url:
        yield base_url


@pytest.fixture(params=SEEDS)
def city(marked_project, request):
    return marked_project[1][request.param]


class ApiOperation:
    """One method of one path of the OpenAPI schema."""

    def __init__(self, base_url, path, method, operation_schema, schemas):
        self.url, self.method = base_url + path, method
        self.parameters = {parameter["name"]: parameter for parameter in operation_schema.get("parameters", [])}
        body_schema = (
            operation_schema.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        )
        self.is_list_body = body_schema.get("type") == "array"
        body_schema = schemas.get(body_schema.get("items", body_schema).get("$ref", "").rpartition("/")[2], {})
        self.body_fields = body_schema.get("properties", {})
        self.argument_schemas = self.body_fields | {
            name: parameter["schema"] for name, parameter in self.parameters.items()
        }
        self.required_names = [
            *body_schema.get("required", []),
            *(name for name, parameter in self.parameters.items() if parameter["required"]),
        ]

    def list_base_requests(self, city):
        required_arguments = dict.fromkeys(self.required_names, PUBLIC_POI_IDS[0]) | {"city": city.name}
        return [required_arguments | body for body in VALID_BODIES if body.keys() <= self.body_fields.keys()] or [
            required_arguments
        ]

    def list_text_arguments(self):
        """Return the names of the arguments that accept an arbitrary string or list of strings."""
        schemas = {name: json.dumps(schema) for name, schema in self.argument_schemas.items() if name != "city"}
        return [name for name, schema in schemas.items() if '"string"' in schema and '"enum"' not in schema]

    def list_argument_overrides(self, city):
        """Return an argument override for each enum value, each planner, and two users who visit private places."""
        values = {name: schema.get("enum", []) for name, schema in self.argument_schemas.items()}
        values |= {"method": list(PLANNERS), "user_id": city.user_ids[:2], "n": [1000]}
        return [{}, *({name: value} for name in self.argument_schemas for value in values[name])]

    def send_request(self, session, arguments):
        body = {name: value for name, value in arguments.items() if name in self.body_fields}
        query = {
            name: arguments[name]
            for name, parameter in self.parameters.items()
            if parameter["in"] == "query" and name in arguments
        }
        url = self.url.format(**{name: quote(str(value), safe="") for name, value in arguments.items()})
        body = [body] if self.is_list_body else body
        response = session.request(self.method, url, params=query, json=body if self.body_fields else None)
        assert response.status_code < 500, (arguments, response.text)
        header_values = [
            value for name, value in response.headers.items() if name.lower() not in ("date", "content-length")
        ]
        return response.status_code, " ".join([response.text, *header_values])


@pytest.fixture(scope="module")
def operations(base_url):
    schema = requests.get(f"{base_url}/openapi.json").json()
    return [
        ApiOperation(base_url, path, method, operation_schema, schema["components"]["schemas"])
        for path, methods in schema["paths"].items()
        for method, operation_schema in methods.items()
    ]


def test_routes_expose_no_marker(marked_project, base_url, operations, city):
    with requests.Session() as session:
        for operation in operations:
            statuses = set()
            for base_request, override in product(
                operation.list_base_requests(city), operation.list_argument_overrides(city)
            ):
                status, text = operation.send_request(session, base_request | override)
                statuses.add(status)
                assert city.find_markers(text) == [], (operation.url, base_request | override)
            assert min(statuses) < 300, f"no request to {operation.url} succeeded"
        page_routes = [
            route
            for route in create_app(DataDirectory.from_path(marked_project[0])).routes
            if not is_route_in_schema(route)
        ]
        assert "/" in [route.path for route in page_routes]
        for route in page_routes:
            response = session.get(base_url + route.path.format(city=city.name), params={"city": city.name})
            assert city.find_markers(response.text) == [], route.path


def is_route_in_schema(route):
    return getattr(route, "include_in_schema", True)


def test_withheld_place_is_indistinguishable_from_nonexistent_place(operations, city):
    probes = [place[column] for place in city.private_places for column in ("poi_id", "name", "category", "tags")]
    probes = [probe.rstrip(",") for probe in probes if city.find_markers(probe)]
    probes += [probe[:-3] for probe in probes[:4]] + [probe.upper() for probe in probes[:4]]
    with requests.Session() as session:
        for operation in operations:
            base_request = operation.list_base_requests(city)[0]
            for name, probe in product(operation.list_text_arguments(), probes):
                # The control value has each marker reversed, so it matches nothing in the city.
                control = re.sub(r"[A-Za-z]{9,}", lambda match: match[0][::-1], probe)
                (status, text), (control_status, control_text) = (
                    operation.send_request(session, base_request | {name: value}) for value in (probe, control)
                )
                assert (status, text.lower().replace(probe.lower(), control.lower())) == (
                    control_status,
                    control_text.lower(),
                )


def test_error_omits_distance_to_withheld_place(base_url, city):
    distant_place = next(place for place in city.private_places if place["lat"] > CENTRE_LAT_LON[0] + 2)
    body = {"start": [distant_place["lat"] + 1, distant_place["lon"]], "hours": 1, "avoid": "square"}
    detail = requests.post(f"{base_url}/cities/{city.name}/plans", json=body).json()["detail"]
    assert int(re.search(r"nearest place is (\d+) km|$", detail)[1] or 0) > 400, detail


def export_as_text(data_directory, city, directory, *options):
    """Return the text of each file of an export in every format."""
    formats = [f"--format={name}" for name in EXPORT_FORMATS]
    result = run_cli("export", city.name, *formats, *options, "--out", directory, "--data", data_directory)
    assert result.code == 0, result.err
    assert {path.name for path in (directory / city.name).iterdir()} == {*EXPORT_FORMATS, "manifest.json"}
    files = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory / city.name): read_as_text(path) for path in files}


def test_exports_expose_no_marker(marked_project, city, tmp_path):
    texts = export_as_text(marked_project[0], city, tmp_path)
    assert {path: found_markers for path, text in texts.items() if (found_markers := city.find_markers(text))} == {}


def test_unfiltered_export_contains_markers_but_no_secret(marked_project, city, tmp_path):
    texts = export_as_text(marked_project[0], city, tmp_path, "--include-withheld", "--keep-ids")
    for name in set(EXPORT_FORMATS) - {"geopackage"}:
        found_markers = city.find_markers("".join(text for path, text in texts.items() if path.parts[0] == name))
        assert set(city.user_ids) <= set(found_markers), name
        assert city.private_places[0]["lat"] == pytest.approx(
            min(n for n in found_markers if isinstance(n, float) and n > -40)
        )
        assert not set(city.secrets) & set(found_markers)


def test_report_exposes_no_marker(marked_project, city, tmp_path):
    result = run_cli("report", city.name, "--out", tmp_path / "report.html", "--data", marked_project[0])
    assert "is_key_public" in result.err
    text = (tmp_path / "report.html").read_text()
    assert PUBLIC_POI_IDS[0] in text
    assert city.find_markers(text) == []


@pytest.mark.parametrize("file_format", ITINERARY_FILE_FORMATS)
def test_saved_plan_requires_include_withheld(marked_project, city, tmp_path, file_format):
    published_city, plan_path = geoassets.open(marked_project[0]).city(city.name), tmp_path / f"plan.{file_format}"
    published_city.plan("p0", "p1", 6, at="2026-05-16 09:00", method="popularity").save(plan_path)
    assert city.find_markers(plan_path.read_text()) == []
    home_id = city.private_places[2]["poi_id"]
    plan_path.unlink()
    for plan in (published_city.plan_days(home_id, 1), published_city.plan(home_id, hours=4, at="2026-05-16 09:00")):
        with pytest.raises(geoassets.UserError, match="include_withheld"):
            plan.save(plan_path)
        assert not plan_path.exists()
    plan.save(plan_path, include_withheld=True)
    assert city.find_markers(plan_path.read_text())


def test_dagster_history_has_no_marker_and_secrets_are_never_stored_or_printed(marked_project, city):
    data_directory, _, output = marked_project
    history = "".join(map(read_as_text, data_directory.glob(".geoassets/dagster/history/*.db*")))
    assert "Sight p0" in history
    assert city.find_markers(history) == []
    stored_texts = [
        path.read_bytes().decode("latin-1") for path in (data_directory / ".geoassets").rglob("*") if path.is_file()
    ]
    combined_text = "".join([*stored_texts, output, run_cli("status", "--json", "--data", data_directory).out])
    assert [secret for secret in city.secrets if secret in combined_text] == []


def test_local_sql_and_python_api_can_query_withheld_places(marked_project, city):
    project = geoassets.open(marked_project[0])
    reasons = dict(project.sql("SELECT poi_id, withheld_reason FROM places WHERE city = ?", [city.name]).rows())
    expected = ["hidden", None, "home", "hidden", "home", "few_people", "few_people"]
    assert [reasons.get(place["poi_id"]) for place in city.private_places] == expected[: len(city.private_places)]
    assert {reasons[poi_id] for poi_id in PUBLIC_POI_IDS} == {None}
    assert project.city(city.name).recommend(near=city.private_places[2]["poi_id"]).height
