"""Erasing the stored data of cities and pictures that the user has removed."""

from collections.abc import Collection
from contextlib import suppress

from geoassets.storage.data_directory import DataDirectory, list_subdirectories
from geoassets.storage.store import CityStore

FIRST_HISTORY_STEP = "photo_pois"
"""The first step that reads `CityStore.history_directory`. Rename detection for a new city runs just before it."""
_PICTURE_CACHE_NAMES = ("faces", "features")


def is_rename_check_pending(store: CityStore) -> bool:
    """Return whether the city is so new that rename detection has not yet run for it."""
    return not store.read_records("manifest") and FIRST_HISTORY_STEP not in store.read_records("built")


def erase_removed_cities(
    data_directory: DataDirectory, removed_cities: Collection[str], confirmed_removals: Collection[str]
) -> list[str]:
    """Erase `removed_cities` after a publication without them, and return a notice if any is deferred.

    Erasure is deferred while a new city may be a removed city under a new name, except for `confirmed_removals`,
    which the user has confirmed.
    """
    input_cities = data_directory.list_cities()
    absent_cities = sorted(set(removed_cities) - set(input_cities))
    new_cities = (
        [city for city in input_cities if is_rename_check_pending(CityStore(data_directory, city))]
        if absent_cities
        else []
    )
    deferred_cities = [city for city in absent_cities if new_cities and city not in confirmed_removals]
    for store in (CityStore(data_directory, city) for city in absent_cities if city not in deferred_cities):
        with suppress(TimeoutError), store.create_lock().acquire(blocking=False):
            erase_cached_pictures(store, store.read_content_hashes())
            store.delete()
    if not deferred_cities:
        return []
    return [
        f"The stored data of {', '.join(deferred_cities)} is no longer published. "
        f"It is erased once {', '.join(new_cities)} can be read, which may be the same city under a new name."
    ]


def erase_cached_pictures(store: CityStore, content_hashes: set[str]) -> None:
    """Delete the cached face detections and embeddings for `content_hashes`, unless another city has the picture."""
    data_directory = store.data_directory
    if not content_hashes:
        return
    cache_directories = [
        directory for name in _PICTURE_CACHE_NAMES for directory in (data_directory.cache / name).glob("**/")
    ]
    if not cache_directories:
        return
    for city in list_subdirectories(data_directory.store_directory / "cities"):
        if city != store.city:
            content_hashes = content_hashes - CityStore(data_directory, city).read_content_hashes()
    for path in (
        path for directory in cache_directories for path in directory.iterdir() if path.stem in content_hashes
    ):
        path.unlink(missing_ok=True)
