"""Resolve method names to built-in classes, or load plug-in classes from Python files."""

import importlib.util
import inspect
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from geoassets.common.errors import UserError, format_suggestions
from geoassets.itineraries.method import Planner
from geoassets.itineraries.registry import PLANNERS
from geoassets.recommend.method import Recommender
from geoassets.recommend.registry import RECOMMENDERS


def is_built_in_method(name: str) -> bool:
    """Return whether `name` is a registered recommender or planner."""
    return name in RECOMMENDERS or name in PLANNERS


def find_methods(names: Iterable[str]) -> list[Any]:
    """Return the classes for `names`: a built-in name's recommender and planner, or the class of `my.py:Class`."""
    methods: list[Any] = []
    for name in names:
        if is_built_in_method(name):
            methods += [registry[name] for registry in (RECOMMENDERS, PLANNERS) if name in registry]
        elif ":" in name:
            methods.append(_load_class(*name.rsplit(":", 1)))
        else:
            hint = format_suggestions(name, [*RECOMMENDERS, *PLANNERS])
            raise UserError(f"Unknown method {name!r}.{hint} Specify a custom method as my.py:Class.")
    return methods


def load_planner(name: str) -> type[Planner]:
    """Load the plug-in `name`, written as `my.py:Class`. Raise `UserError` unless it is a `Planner`."""
    method = _load_class(*name.rsplit(":", 1))
    if not issubclass(method, Planner):
        raise UserError(f"{name} is a recommender. Planning requires a subclass of {Planner.__module__}.Planner.")
    return method


def _load_class(file: str, class_name: str) -> Any:
    """Import `file` and return its validated class `class_name`, whose `name` defaults to that in snake case."""
    path = Path(file)
    module_spec = importlib.util.spec_from_file_location(f"own_method_{path.stem}", path)
    if not path.is_file() or not module_spec or not module_spec.loader:
        raise UserError(f"{file} is not a Python file. Specify a custom method as my.py:Class.")
    module = sys.modules[module_spec.name] = importlib.util.module_from_spec(module_spec)
    sys.path.append(str(path.resolve().parent))
    module_spec.loader.exec_module(module)
    method = getattr(module, class_name, None)
    if not isinstance(method, type):
        raise UserError(f"{file} has no class {class_name}.{format_suggestions(class_name, vars(module))}")
    if not issubclass(method, Recommender | Planner):
        raise UserError(
            f"{class_name} must subclass {Recommender.__module__}.Recommender or {Planner.__module__}.Planner."
        )
    if inspect.isabstract(method):
        raise UserError(f"{class_name} must implement {' and '.join(sorted(method.__abstractmethods__))}.")
    if "name" not in vars(method):
        method.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", class_name).lower()
    if is_built_in_method(method.name):
        raise UserError(f'{class_name} has the name of a built-in method. Rename it: name = "my_{method.name}".')
    return method
