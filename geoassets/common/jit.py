"""Just-in-time compilation with numba, cached on disk so that each function compiles once per installation."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba


def jit_compile[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Return a decorator that applies `numba.njit` with `options`, releases the GIL and caches on disk."""

    def decorate(function: Function) -> Function:
        original_cache_directory = numba.config.CACHE_DIR
        source_directory = Path(function.__code__.co_filename).parent
        numba.config.CACHE_DIR = str(
            Path(original_cache_directory or source_directory / "__pycache__")
            / _hash_compiled_sources(source_directory)
        )
        try:
            return cast(Function, numba.njit(nogil=True, cache=True, **options)(function))
        finally:
            numba.config.CACHE_DIR = original_cache_directory

    return decorate


@cache
def _hash_compiled_sources(source_directory: Path) -> str:
    """Return a hash of the modules in `source_directory` that define numba functions or named tuples.

    Numba invalidates its cache when the file that defines a function changes, but not when the file of a callee or of
    a named tuple does.
    """
    sources = (path.read_bytes() for path in sorted(source_directory.glob("*.py")))
    return hashlib.sha256(
        b"".join(source for source in sources if b"@jit_compile" in source or b"NamedTuple" in source)
    ).hexdigest()[:12]
