"""Declaration of options as fields of an options dataclass, and validation of their limits."""

import inspect
from functools import cache
from numbers import Real
from types import UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

from geoassets.common.errors import UserError


class Option(NamedTuple):
    """The metadata of an option, declared as `name: Annotated[type, Option(...)] = default`."""

    help: str
    """The help text of the Python, command-line and HTTP interfaces.

    `--help` reads square brackets as markup, so avoid them.
    """
    minimum: float | None = None
    exclusive_minimum: float | None = None
    maximum: float | None = None
    choices: tuple[str, ...] = ()
    """The valid values, in lower case. The comparison ignores case."""
    http_maximum: float | None = None
    """Replaces `maximum` in the HTTP interface, to bound the computation of one request."""
    flags: tuple[str, ...] = ()
    """The command-line flags, if they are not just the name with hyphens."""
    panel: str | None = None
    """The title of the section of `--help` that lists the option."""


class OptionField(NamedTuple):
    """A field of an options dataclass: its name, types, default and `Option` metadata."""

    name: str
    types: tuple[Any, ...]
    """The members of the field's union type, or its only type. Aliases such as `DayHours` are not expanded."""
    default: Any
    """`inspect.Parameter.empty` if the option is required."""
    option: Option

    def format_help(self, is_http: bool = False) -> str:
        """Return the help text, followed by the choices or the maximum. With `is_http`, `http_maximum` applies."""
        option = self.option
        if option.choices:
            return f"{option.help} One of {', '.join(option.choices)}."
        maximum = option.http_maximum if is_http and option.http_maximum is not None else option.maximum
        return option.help if maximum is None else f"{option.help} At most {maximum}."

    def check_value(self, value: Any) -> None:
        """Raise `UserError` if `value` is outside the option's limits or choices."""
        option = self.option
        if value is None and type(None) in self.types:
            return
        if option.choices and str(value).lower() not in option.choices:
            raise UserError(f"{self.name} must be one of {', '.join(option.choices)}, got {value!r}.")
        if int in self.types or float in self.types:
            if not isinstance(value, (int, float, Real)):
                raise UserError(f"{self.name} must be a number, got {value!r}.")
            self._check_number(value)

    def _check_number(self, number: Any) -> None:
        option = self.option
        # The negated comparisons also reject NaN.
        if option.minimum is not None and not number >= option.minimum:
            requirement = f">= {option.minimum}"
        elif option.exclusive_minimum is not None and not number > option.exclusive_minimum:
            requirement = f"> {option.exclusive_minimum}"
        elif option.maximum is not None and not number <= option.maximum:
            requirement = f"<= {option.maximum}"
        elif float not in self.types and number % 1 != 0:
            requirement = "an integer"
        else:
            return
        raise UserError(f"{self.name} must be {requirement}, got {str(number).removesuffix('.0')}.")


@cache
def get_option_fields(options_class: type) -> dict[str, OptionField]:
    """Return the options of the dataclass `options_class` by name, in the order of its constructor's parameters."""
    fields = {}
    for name, parameter in inspect.signature(options_class).parameters.items():
        value_type, option = get_args(parameter.annotation)
        types = get_args(value_type) if get_origin(value_type) in (Union, UnionType) else (value_type,)
        fields[name] = OptionField(name, types, parameter.default, option)
    return fields


def check_option_limits(options_class: type, options: object) -> None:
    """Raise `UserError` if an attribute of `options` is outside the limits that `options_class` declares for it."""
    for field in _list_fields_with_limits(options_class):
        field.check_value(getattr(options, field.name))


@cache
def _list_fields_with_limits(options_class: type) -> list[OptionField]:
    fields = get_option_fields(options_class).values()
    return [field for field in fields if field.option.choices or int in field.types or float in field.types]
