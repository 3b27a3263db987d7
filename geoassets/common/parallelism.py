"""CPU counts and thread-based parallelism."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_MEMORY_BYTES_PER_CITY = 4 << 30


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use."""
    return os.process_cpu_count() or 1


def get_max_concurrent_cities() -> int:
    """Return how many cities can be refreshed concurrently, given the CPU count and the available memory."""
    import psutil

    return max(1, min(get_cpu_count(), psutil.virtual_memory().available // _MEMORY_BYTES_PER_CITY))


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int | None = None
) -> list[Result]:
    """Return `function(item)` for each of `items`, in order, computed in a thread pool.

    `thread_count` defaults to the CPU count. There is a speedup only if `function` releases the GIL.
    """
    if (thread_count := thread_count or get_cpu_count()) == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(function, items))


def prefetch_items[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, producing the next one in a background thread. `items` must not contain None."""
    with ThreadPoolExecutor(1) as pool:
        next_item = pool.submit(next, items, None)
        while (item := next_item.result()) is not None:
            next_item = pool.submit(next, items, None)
            yield item
