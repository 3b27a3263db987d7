"""Steps: the function that computes an asset, together with its declared inputs."""

import inspect
import linecache
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import polars as pl

from geoassets.common.hashes import hash_values
from geoassets.common.output import StepOutput
from geoassets.common.syntax import hash_statements
from geoassets.common.versions import CODE_HASH_KEY, get_code_versions, list_imports_on_lines
from geoassets.common.workspace import Workspace
from geoassets.config.section import Section
from geoassets.inputs.file_groups import FileGroup
from geoassets.schemas.table import Table


@dataclass(frozen=True, eq=False)
class Step:
    """The function that computes an asset. Its parameters declare its inputs.

    A parameter annotated with a `Section` receives that section, `Annotated[Settings, A, B]` receives several, and
    `Workspace` receives the declared files. Any other parameter is named after an upstream step, and receives its
    output as a `pl.DataFrame`, `pl.LazyFrame`, `Columns`, `Rejects` or `Output`.
    """

    function: Callable[..., pl.DataFrame | StepOutput]
    schema: type[Table]
    files: FileGroup | None = None
    required_input: str | None = None
    """The input that would fill the table if it is empty."""
    checks: Mapping[str, str] = field(default_factory=dict)
    """The description of each key of `Output.warnings`."""
    evaluated_step: str | None = None
    """The name of the step whose model is evaluated. This step runs after it, and refits on a training split."""
    extract_metrics: Callable[[pl.DataFrame], Mapping[str, float]] | None = None
    """A function that extracts from the table the metrics to plot over time."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the step by reference to the module that declares it."""
        return pkgutil.resolve_name, (f"{self.function.__module__}:{self.name}",)

    @property
    def name(self) -> str:
        """The name of the asset, which is that of the function."""
        return self.function.__name__

    @property
    def group(self) -> str:
        """The asset group, which is the last part of the name of the function's module."""
        return self.function.__module__.rpartition(".")[2]

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The annotation of each parameter of the function, by name."""
        return {name: parameter.annotation for name, parameter in inspect.signature(self.function).parameters.items()}

    @cached_property
    def sections(self) -> list[type[Section]]:
        """The settings sections that the function reads."""
        return [section for annotation in self.parameters.values() for section in extract_sections(annotation)]

    @cached_property
    def upstream(self) -> dict[str, Any]:
        """The annotation with which each upstream asset is read, by asset name."""
        upstream = {
            name: annotation
            for name, annotation in self.parameters.items()
            if not extract_sections(annotation) and annotation is not Workspace
        }
        return upstream | ({self.evaluated_step: StepOutput} if self.evaluated_step else {})

    @cached_property
    def imports(self) -> list[str]:
        """The modules that the function imports."""
        return list_imports_on_lines(self.function.__module__, self._lines)

    @cached_property
    def versions(self) -> dict[str, str]:
        """Each library's version, and a hash of the function, the code above the first `@step`, and their imports."""
        source = linecache.getlines(self.function.__code__.co_filename)
        header_lines = range(
            1, next(line_number for line_number, line in enumerate(source, 1) if line.startswith("@step"))
        )
        versions = get_code_versions([*list_imports_on_lines(self.function.__module__, header_lines), *self.imports])
        statements = hash_statements(Path(self.function.__code__.co_filename))
        hashes = [statement_hash for line, statement_hash in statements if line in header_lines or line in self._lines]
        return versions | {CODE_HASH_KEY: hash_values(versions[CODE_HASH_KEY], hashes)}

    @cached_property
    def _lines(self) -> range:
        code = self.function.__code__
        return range(code.co_firstlineno, max(end or 0 for _, end, _, _ in code.co_positions()) + 1)


def extract_sections(annotation: Any) -> list[type[Section]]:
    """Return the `Section` classes in a parameter's `annotation`."""
    return [
        member
        for member in get_args(annotation) or [annotation]
        if isinstance(member, type) and issubclass(member, Section)
    ]


def step(schema: type[Table], **options: Any) -> Callable[[Callable[..., pl.DataFrame | StepOutput]], Step]:
    """Return a decorator that turns a function into a `Step` with `schema` and the fields in `options`."""
    return lambda function: Step(function, schema, **options)


def sort_topologically(steps: Sequence[Step]) -> tuple[Step, ...]:
    """Return `steps` in topological order, keeping the given order where the dependencies allow."""
    pending, ordered = list(steps), dict[str, Step]()
    while pending:
        step = next(step for step in pending if step.upstream.keys() <= ordered.keys())
        ordered[step.name] = step
        pending.remove(step)
    return tuple(ordered.values())


def select_with_ancestors(steps: Sequence[Step], names: Iterable[str]) -> list[Step]:
    """Return the steps in `names` and their ancestors. `steps` must be in topological order, as is the result."""
    required_names = set(names)
    for step in reversed(steps):
        if step.name in required_names:
            required_names.update(step.upstream)
    return [step for step in steps if step.name in required_names]
