"""Code versions for fingerprints: the modules that a step imports transitively, and the libraries that they use."""

import importlib.metadata
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import grimp

from geoassets.common.hashes import hash_values
from geoassets.common.syntax import hash_statements

CODE_HASH_KEY = "its code"
"""The key of the code's hash in a fingerprint."""
_IMPORT_ROOT = Path(__file__).parents[2]
_UNVERSIONED_MODULES = (
    "geoassets.common.blas",
    "geoassets.common.parallelism",
    "geoassets.common.errors",
    "geoassets.common.files",
    "geoassets.common.hashes",
    "geoassets.common.output",
    "geoassets.common.syntax",
    "geoassets.common.urls",
    "geoassets.common.versions",
    "geoassets.common.workspace",
    "geoassets.clients.http",
    "geoassets.clients.rate_limit",
    "geoassets.clients.retries",
    "geoassets.pipeline.step",
)
"""Modules that only format errors or transfer data, so that changing them cannot change a result."""
_UNVERSIONED_LIBRARIES = {"filelock", "huggingface_hub", "pydantic", "requests", "urllib3"}
_DISTRIBUTIONS_BY_IMPORT_NAME = {
    "PIL": ["pillow"],
    "dateutil": ["python-dateutil"],
    "geopandas": ["geopandas", "pyogrio"],
    "numba": ["numba", "llvmlite"],
    "opening_hours": ["opening-hours-py"],
    "pulp": ["pulp", "highspy"],
    "skimage": ["scikit-image"],
    "timm": ["timm", "torchvision"],
    **(
        {"backports": [], "gensim": [], "sklearn": ["scikit-learn"]}
        if sys.version_info >= (3, 14)
        else {"backports": ["backports.zstd"], "compression": [], "sklearn": []}
    ),
}
"""The distributions to version for an import, if not just the one of that name. Empty if unused on this Python."""


def get_code_versions(modules: Iterable[str]) -> dict[str, str]:
    """Return a hash of the code that `modules` import transitively, and the version of each library it uses.

    The keys are user-facing labels.
    """
    imported_modules = {name for module in modules for name in _find_transitive_imports(module)}
    internal_modules = sorted(name for name in imported_modules if name.startswith("geoassets."))
    libraries = imported_modules - {*internal_modules, *sys.stdlib_module_names, *_UNVERSIONED_LIBRARIES}
    distributions = sorted(
        {name for library in libraries for name in _DISTRIBUTIONS_BY_IMPORT_NAME.get(library, [library])}
    )
    return {
        CODE_HASH_KEY: hash_values([_hash_module(name) for name in internal_modules]),
        **{f"the version of {name}": _get_library_version(name) for name in distributions},
    }


def list_imports_on_lines(module: str, lines: range) -> list[str]:
    """Return the modules that `module` imports on the source line numbers `lines`."""
    return [name for name, line in _list_direct_imports(module) if line in lines]


@cache
def _build_import_graph() -> grimp.ImportGraph:
    """Return the import graph, built once per process. Grimp's disk cache would save only 20 ms."""
    return grimp.build_graph(
        "geoassets", include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )


@cache
def _list_direct_imports(module: str) -> list[tuple[str, int]]:
    return [
        (name, details["line_number"])
        for name in _build_import_graph().find_modules_directly_imported_by(module)
        for details in _build_import_graph().get_import_details(importer=module, imported=name)
    ]


@cache
def _find_transitive_imports(module: str) -> frozenset[str]:
    """Return `module` and its transitive imports. The recursion ends because import cycles are forbidden."""
    if module in _UNVERSIONED_MODULES:
        return frozenset()
    return frozenset([module]).union(
        *map(_find_transitive_imports, _build_import_graph().find_modules_directly_imported_by(module))
    )


@cache
def _hash_module(module: str) -> str:
    stem = _IMPORT_ROOT.joinpath(*module.split("."))
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    return hash_values([statement_hash for _, statement_hash in hash_statements(path)])


@cache
def _get_library_version(distribution: str) -> str:
    return importlib.metadata.version(distribution)
