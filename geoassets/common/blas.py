"""Limiting BLAS to one thread, because its floating-point sums depend on the thread count."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache

from threadpoolctl import ThreadpoolController


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit every loaded BLAS library to one thread within the block."""
    blas = _find_blas_libraries("scipy.linalg" in sys.modules)
    is_limited = all(library["num_threads"] == 1 for library in blas.info())
    with nullcontext() if is_limited else blas.limit(limits=1):
        yield


@lru_cache(maxsize=1)
def _find_blas_libraries(has_scipy: bool) -> ThreadpoolController:
    """Return a controller of the loaded BLAS libraries.

    The search is slow, so it is cached. `has_scipy` is the cache key, because scipy loads a BLAS of its own.
    """
    return ThreadpoolController().select(user_api="blas")
