"""Generate a command's Typer options from a dataclass of `geoassets.options`."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any

import typer

from geoassets.common.points import parse_point
from geoassets.options.fields import OptionField, get_option_fields
from geoassets.options.types import Interests, PlaceIdsOrNames, PlaceOrCoordinates

type Command = Callable[..., None]
_REPEATABLE_OPTION_TYPES = (PlaceIdsOrNames, Interests, Sequence[str])
"""An option of one of these types is a flag that can be repeated."""


def add_dataclass_options(
    options_class: type, *option_names: str, use_panels: bool = False
) -> Callable[[Command], Command]:
    """Return a decorator that adds the fields of `options_class` as options, passed to the command as `**options`.

    `option_names` selects a subset; the default is all. `use_panels` divides the options into sections in `--help`.
    """
    fields = [
        field for field in get_option_fields(options_class).values() if not option_names or field.name in option_names
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run_command(**arguments: Any) -> None:
            options = {field.name: _parse_value(field, arguments[field.name]) for field in fields}
            command(**arguments | options)

        *declared_parameters, _ = inspect.signature(command).parameters.values()
        declared_parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in declared_parameters]
        required_parameters = [parameter for parameter in declared_parameters if parameter.default is parameter.empty]
        optional_parameters = [
            parameter for parameter in declared_parameters if parameter.default is not parameter.empty
        ]
        option_parameters = [_build_parameter(field, use_panels) for field in fields]
        run_command.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [*required_parameters, *option_parameters, *optional_parameters]
        )
        return run_command

    return decorate


def _build_parameter(field: OptionField, use_panels: bool) -> inspect.Parameter:
    value_type: Any = str
    default = field.default
    if any(member_type in _REPEATABLE_OPTION_TYPES for member_type in field.types):
        value_type, default = list[str], None
    elif field.types[0] in (bool, int, float):
        value_type = field.types[0]
    flags = field.option.flags or (f"--{field.name.replace('_', '-')}",)
    option = typer.Option(*flags, help=field.format_help(), rich_help_panel=field.option.panel if use_panels else None)
    annotation = Annotated[value_type, option]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _parse_value(field: OptionField, value: Any) -> Any:
    if value is None:
        return field.default
    return parse_point(value) if PlaceOrCoordinates in field.types else value
