"""Python, the command line and HTTP take their options from the models in `geoassets.options`."""

import inspect
import pydoc
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import nan
from typing import Annotated
from unittest import mock

import pytest
import typer

from geoassets import UserError
from geoassets.api import City
from geoassets.cli import app
from geoassets.cli.options import add_dataclass_options
from geoassets.itineraries.plans.request import Request
from geoassets.options.fields import Option, check_option_limits, get_option_fields
from geoassets.options.plan import PlanOptions
from geoassets.options.recommendation import RecommendationOptions
from geoassets.server.app import create_app
from geoassets.storage.data_directory import DataDirectory
from geoassets_tests.helpers import run_cli

CLI_ONLY_PARAMETERS = {"city", "data", "as_json", "save", "include_withheld"}
NO_DEFAULT = inspect.Parameter.empty


@pytest.fixture(scope="module")
def http_schemas(tmp_path_factory):
    """Return the JSON schema of each HTTP option, by command and option name."""
    openapi = create_app(DataDirectory.from_path(tmp_path_factory.mktemp("data"))).openapi()
    parameters = openapi["paths"]["/cities/{city}/recommendations"]["get"]["parameters"]
    return {
        "plan": openapi["components"]["schemas"]["PlanArguments"]["properties"],
        "recommend": {parameter["name"]: parameter["schema"] for parameter in parameters if parameter["in"] == "query"},
    }


def get_command_options(command):
    parameters = typer.main.get_command(app).commands[command].params
    return {parameter.name: parameter for parameter in parameters if parameter.name not in CLI_ONLY_PARAMETERS}


def get_method_parameters(method):
    return {name: parameter for name, parameter in inspect.signature(method).parameters.items() if name != "self"}


@pytest.mark.parametrize(
    ("command", "method", "model"),
    [("plan", City.plans, PlanOptions), ("recommend", City.recommend, RecommendationOptions)],
)
def test_interfaces_have_same_options_defaults_and_help(http_schemas, command, method, model):
    fields, schemas = get_option_fields(model), http_schemas[command]
    python_parameters, command_options = get_method_parameters(method), get_command_options(command)
    assert python_parameters.keys() == command_options.keys() == schemas.keys() == fields.keys()
    python_help = pydoc.plain(pydoc.render_doc(method))
    for name, field in fields.items():
        assert f"{name}: {field.option.help}" in python_help
        assert command_options[name].help.startswith(field.option.help)
        assert schemas[name]["description"].startswith(field.option.help)
        assert python_parameters[name].default == (NO_DEFAULT if name == "k" else field.default)
        assert command_options[name].required == (field.default is NO_DEFAULT)
        if field.default == ():
            assert schemas[name]["default"] == []
        elif field.default is not NO_DEFAULT:
            assert command_options[name].default == schemas[name].get("default") == field.default


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (City.recommend, ["user_id", "n"]),
        (City.plan, ["start", "end", "stops"]),
        (City.plans, ["k", "start", "end", "stops"]),
        (City.plan_days, ["start", "days", "first_day"]),
    ],
)
def test_positional_parameters_keep_their_order(method, expected):
    parameters = get_method_parameters(method).values()
    assert [parameter.name for parameter in parameters if parameter.kind != parameter.KEYWORD_ONLY] == expected


def test_flags_are_option_names_or_documented_aliases():
    aliases = {
        "user_id": {"--user", "--user-id"},
        "speed_kmh": {"--speed", "--speed-kmh"},
        "k": {"-k", "--routes"},
        "n": {"-n", "--n"},
    }
    for command in ("plan", "recommend"):
        for name, option in get_command_options(command).items():
            assert {*option.opts, *option.secondary_opts} == aliases.get(name, {f"--{name.replace('_', '-')}"})


@pytest.mark.parametrize("command", ["plan", "recommend", "travel"])
def test_command_help_lists_every_flag(command, monkeypatch):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 200)
    result = run_cli(command, "--help")
    flags = {flag for option in get_command_options(command).values() for flag in option.opts}
    assert result.code == 0
    assert flags <= set(re.findall(r"[\w-]+", result.out))


def test_command_line_passes_parsed_values_to_python():
    with mock.patch("geoassets.open") as open_project:
        flags = "--start 54.2,-4.6 --end 7 --stops 4 --speed 5.5 --like park --like zoo --revisit -k 2 --user 8 --json"
        assert run_cli("plan", "town", *flags.split()).code == 0
    defaults = {name: field.default for name, field in get_option_fields(PlanOptions).items()}
    expected = {"start": (54.2, -4.6), "end": "7", "stops": 4, "speed_kmh": 5.5, "like": ["park", "zoo"]}
    expected |= {"revisit": True, "k": 2, "user_id": "8"}
    open_project().city().plans.assert_called_once_with(**defaults | expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_walk_minutes": -1}, "max_walk_minutes must be >= 0, got -1."),
        ({"max_walk_minutes": nan}, "max_walk_minutes must be >= 0, got nan."),
        ({"time_limit": 0}, "time_limit must be > 0, got 0."),
        ({"stops": 61}, "stops must be <= 60, got 61."),
        ({"stops": 2.5}, "stops must be an integer, got 2.5."),
        ({"stops": "3"}, "stops must be a number, got '3'."),
        ({"stops": 10**400}, "stops must be <= 60, got 1000"),
        ({"k": 51}, "k must be <= 50, got 51."),
        ({"speed_kmh": None}, "speed_kmh must be a number, got None."),
        ({"days": 0}, "days must be >= 1, got 0."),
        ({"days": 2, "k": 2}, "days cannot be combined with end, stops or k"),
        ({"days": 2, "method": "markov_path"}, "days requires method='default', got 'markov_path'."),
        ({"days": 2, "hours": None, "day_hours": "1-23"}, "hours must be <= 18, got 22. Shorten day_hours."),
        ({"first_day": "2026-05-16"}, "first_day and day_hours require days."),
    ],
)
def test_invalid_plan_option_raises_user_error(options, message):
    with pytest.raises(UserError, match=re.escape(message)):
        Request.from_options(PlanOptions("1", **{"hours": 4} | options), datetime.now)


def test_limits_are_inclusive():
    assert Request("1", stops=2, hours=18, max_walk_minutes=0, speed_kmh=0.1, k=50).walk_limit_minutes == 0


def test_new_fields_reach_command_line_and_limit_check():
    @dataclass(frozen=True, kw_only=True)
    class ExtendedOptions(PlanOptions):
        colour: Annotated[str, Option("The colour.", choices=("red", "blue"))] = "red"
        labels: Annotated[Sequence[str], Option("The labels.")] = ()

    extended_app, received_options = typer.Typer(), {}

    @extended_app.command()
    @add_dataclass_options(ExtendedOptions)
    def record_options(**options):
        received_options.update(options)

    extended_app(["--start=1", "--colour=Blue", "--labels=a", "--labels=b"], standalone_mode=False)
    assert (received_options["colour"], received_options["labels"]) == ("Blue", ["a", "b"])
    check_option_limits(ExtendedOptions, ExtendedOptions(**received_options))
    with pytest.raises(UserError, match="colour must be one of red, blue, got 'green'"):
        check_option_limits(ExtendedOptions, ExtendedOptions("1", colour="green"))
