"""Decorators that expose the fields of an options dataclass as a method's parameters to `help()` and type checkers."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, Concatenate, Protocol, cast, get_args, overload

from geoassets.options.fields import get_option_fields


def document_options[F: Callable[..., Any]](options_class: type, exclude: Collection[str] = ()) -> Callable[[F], F]:
    """Return a decorator that adds the fields of `options_class` to a method's signature and docstring.

    They replace its `*args` and `**options`, and follow its explicit parameters. Names in `exclude` are omitted.
    """

    def decorate(method: F) -> F:
        signature = inspect.signature(method)
        parameters = {
            name: parameter
            for name, parameter in signature.parameters.items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        for name, parameter in inspect.signature(options_class).parameters.items():
            if name not in exclude:
                parameters.setdefault(name, parameter.replace(annotation=get_args(parameter.annotation)[0]))
        fields = get_option_fields(options_class)
        help_lines = [f"    {name}: {fields[name].format_help()}" for name in parameters if name in fields]
        method.__doc__ = "\n".join([inspect.getdoc(method) or "", "", "Args:", *help_lines])
        method.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
        return method

    return decorate


def accept_options[**P, R](
    options_class: Callable[P, object],
) -> Callable[[Callable[..., R]], Callable[Concatenate[Any, P], R]]:
    """Return `document_options(options_class)`, typed so that the method has the constructor's parameters."""
    return document_options(cast(type, options_class))


class _MethodWithRouteCount[**P, R](Protocol):
    """A bound method whose option `k` may also be the first positional argument."""

    @overload
    def __call__(self, k: int, /, *args: P.args, **options: P.kwargs) -> R: ...
    @overload
    def __call__(self, *args: P.args, **options: P.kwargs) -> R: ...


def accept_route_count_and_options[**P, R](
    options_class: Callable[P, object],
) -> Callable[[Callable[..., R]], _MethodWithRouteCount[P, R]]:
    """Return `accept_options(options_class)` for a method whose first parameter is `k`, the number of routes."""
    return cast(Any, accept_options(options_class))
