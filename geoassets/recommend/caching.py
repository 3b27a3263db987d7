"""Per-dataset memoisation of results that several methods and settings share."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, cast
from weakref import WeakKeyDictionary

from geoassets.recommend.dataset import Dataset


def cache_per_dataset[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` memoised like `functools.cache`.

    The first argument of `function` is a `Dataset`, whose cached results are freed when it is garbage-collected.
    """
    results: WeakKeyDictionary[Dataset, dict[Hashable, Any]] = WeakKeyDictionary()

    @wraps(function)
    def call_cached(dataset: Dataset, *arguments: Hashable) -> Any:
        dataset_results = results.setdefault(dataset, {})
        if arguments not in dataset_results:
            dataset_results[arguments] = function(dataset, *arguments)
        return dataset_results[arguments]

    return cast(Function, call_cached)
