"""The pydantic models of requests, built from the dataclasses of `geoassets.options`.

The request models check types, and the limits that bound one request's computation (status 422). The limits that all
interfaces share are checked by `City` (status 400).
"""

import inspect
import operator
from datetime import date, datetime
from functools import reduce
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    create_model,
    field_validator,
)

from geoassets.common.points import parse_point
from geoassets.options.fields import get_option_fields
from geoassets.options.plan import PlanOptions
from geoassets.options.recommendation import RecommendationOptions
from geoassets.options.types import DayHours, Interests, PlaceIdsOrNames, PlaceOrCoordinates

MAX_BODY_BYTES = 64 << 10
_MAX_PLACES_PER_OPTION, _MAX_INTERESTS = 200, 20

_Text = Annotated[str, StringConstraints(max_length=300)]
_PointText = Annotated[_Text, AfterValidator(parse_point)]


def _build_list_type(max_count: int) -> Any:
    """Return the type of a list of at most `max_count` comma-separated items. A scalar is a list of one."""

    def wrap_scalar(value: object) -> object:
        return [value] if isinstance(value, str | int) else value

    def check_item_count(items: list[str]) -> list[str]:
        if (item_count := sum(1 + item.count(",") for item in items)) > max_count:
            raise ValueError(f"expected at most {max_count} items, got {item_count}")
        return items

    return Annotated[list[_Text], BeforeValidator(wrap_scalar), AfterValidator(check_item_count)]


_QUERY_TYPE_BY_OPTION_TYPE: dict[Any, Any] = {
    str: _Text,
    date: _Text,
    datetime: _Text,
    PlaceOrCoordinates: _PointText,
    PlaceIdsOrNames: _build_list_type(_MAX_PLACES_PER_OPTION),
    Interests: _build_list_type(_MAX_INTERESTS),
}
"""The pydantic type that parses each option type from a query string. Other option types are used unchanged."""
_JSON_TYPE_BY_OPTION_TYPE = _QUERY_TYPE_BY_OPTION_TYPE | {
    PlaceOrCoordinates: _PointText | tuple[float, float],
    DayHours: _Text | tuple[float | _Text, float | _Text],
}


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    def get_given_options(self) -> dict[str, Any]:
        """Return the options that the request sets, by name."""
        return {name: getattr(self, name) for name in self.model_fields_set}


def _build_model(options_class: type, http_types: dict[Any, Any]) -> type[_Arguments]:
    """Return a pydantic model with the fields of `options_class`, their types mapped through `http_types`."""
    field_definitions: dict[str, Any] = {}
    for name, field in get_option_fields(options_class).items():
        value_type = reduce(operator.or_, [http_types.get(member_type, member_type) for member_type in field.types])
        default = ... if field.default is inspect.Parameter.empty else field.default
        description = field.format_help(is_http=True)
        field_definitions[name] = value_type, Field(default, le=field.option.http_maximum, description=description)
    return create_model(options_class.__name__, __base__=_Arguments, **field_definitions)


class RecommendationArguments(_build_model(RecommendationOptions, _QUERY_TYPE_BY_OPTION_TYPE)):  # type: ignore[misc]
    """The query parameters of a recommendation."""


class PlanArguments(_build_model(PlanOptions, _JSON_TYPE_BY_OPTION_TYPE)):  # type: ignore[misc]
    """Give `days` for a multi-day plan from a base, or `hours`, `stops` or both for a single trip.

    A position is `[latitude, longitude]`, or the text `LAT,LON`.
    """

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"start": [55.953, -3.188], "days": 2, "like": ["museum"]}]}
    )

    @field_validator("method")
    @classmethod
    def _reject_method_file(cls, method: str) -> str:
        if ":" in method:
            raise ValueError("a method in a file runs only from Python or the command line")
        return method
