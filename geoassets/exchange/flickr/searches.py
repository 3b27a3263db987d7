"""Retrieve every photo of a Flickr search by splitting it.

Flickr returns only the first 4,000 results, and its later pages repeat some photos and skip others. So only first pages
are used: a search continues from the last upload time of its first page, and the uploads of a single second are
split by area and then by time taken. Only a search that cannot be split is paginated.
"""

from datetime import datetime
from typing import Any, NamedTuple

from geoassets.clients.flickr import MAX_RESULTS_PER_SEARCH, PAGE_SIZE, FlickrClient, Photo, SearchBounds, SearchPage

_RESOLUTION_DEGREES = 1e-6
_SORT_ORDERS = ("date-posted-asc", "date-posted-desc", "date-taken-asc", "date-taken-desc")


class SearchResult(NamedTuple):
    """The photos from one call of `advance_search`, and the searches that remain."""

    photos: list[Photo]
    remaining_searches: list[SearchBounds]
    """Searches that together cover the results missing from `photos`."""
    total_count: int
    """The number of results that Flickr reports for the search."""
    unreachable_count: int = 0
    """The number of those results that no page or split can retrieve."""


def advance_search(client: FlickrClient, search: SearchBounds) -> SearchResult:
    """Fetch the first page of `search` and split the remainder, or fetch all pages if it cannot be split."""
    first_page = client.search_photos(search)
    if first_page.page_count <= 1:
        return SearchResult(first_page.photos, [], first_page.total_photo_count)
    if remaining_searches := _split_by_upload_time(search, first_page.photos) or _split_by_position_or_taken_time(
        search, first_page.photos
    ):
        return SearchResult(first_page.photos, remaining_searches, first_page.total_photo_count)
    photos = _fetch_all_pages(client, search, first_page)
    remaining_searches = (
        _split_by_position_or_taken_time(search, photos) if len(photos) < first_page.total_photo_count else []
    )
    return SearchResult(
        photos,
        remaining_searches,
        first_page.total_photo_count,
        0 if remaining_searches else max(0, first_page.total_photo_count - len(photos)),
    )


def _split_by_upload_time(search: SearchBounds, photos: list[Photo]) -> list[SearchBounds]:
    if search.first_upload == search.last_upload:
        return []
    upload_times = [int(photo["dateupload"]) for photo in photos]
    is_sorted = upload_times == sorted(upload_times) and all(
        search.first_upload <= upload_time <= search.last_upload for upload_time in upload_times
    )
    if upload_times and is_sorted and upload_times[0] < upload_times[-1]:
        return [search._replace(first_upload=upload_times[-1])]
    # The page's uploads all fall in one second, or are not in the requested order.
    pivot = (
        sorted(upload_times)[len(upload_times) // 2]
        if upload_times
        else (search.first_upload + search.last_upload) // 2
    )
    pivot = min(max(pivot, search.first_upload), search.last_upload)
    time_ranges = (search.first_upload, pivot - 1), (pivot, pivot), (pivot + 1, search.last_upload)
    return [search._replace(first_upload=start, last_upload=end) for start, end in time_ranges if start <= end]


def _split_by_position_or_taken_time(search: SearchBounds, photos: list[Photo]) -> list[SearchBounds]:
    """Split `search` in two so that each half has fewer of `photos`; return an empty list if that is impossible."""
    for axis, min_field, max_field in (("latitude", "south", "north"), ("longitude", "west", "east")):
        coordinates = [
            coordinate
            for photo in photos
            if getattr(search, min_field) <= (coordinate := float(photo[axis])) <= getattr(search, max_field)
        ]
        if coordinates and max(coordinates) - min(coordinates) > 6 * _RESOLUTION_DEGREES:
            pivot = (min(coordinates) + max(coordinates)) / 2
            lower_half: dict[str, Any] = {max_field: pivot + _RESOLUTION_DEGREES}
            upper_half: dict[str, Any] = {min_field: pivot - _RESOLUTION_DEGREES}
            return [search._replace(**lower_half), search._replace(**upper_half)]
    valid_times = [taken_time for taken_time in map(_parse_taken_time, photos) if taken_time is not None]
    taken_times = [
        taken_time
        for taken_time in valid_times
        if (search.first_taken or taken_time) <= taken_time <= (search.last_taken or taken_time)
    ]
    if taken_times and min(taken_times) < max(taken_times):
        pivot_time = (min(taken_times) + max(taken_times)) // 2
        return [search._replace(last_taken=pivot_time), search._replace(first_taken=pivot_time + 1)]
    return []


def _parse_taken_time(photo: Photo) -> int | None:
    try:
        return int((datetime.fromisoformat(photo["datetaken"]) - datetime(1970, 1, 1)).total_seconds())
    except (KeyError, ValueError):
        return None


def _fetch_all_pages(client: FlickrClient, search: SearchBounds, first_page: SearchPage) -> list[Photo]:
    """Return the distinct photos of `search`, paginating in each sort order until the reported total is reached."""
    photos_by_id = {photo["id"]: photo for photo in first_page.photos}
    page_size = min(len(first_page.photos) or PAGE_SIZE, PAGE_SIZE)
    page_count = min(first_page.page_count + 1, MAX_RESULTS_PER_SEARCH // page_size)
    for sort_order in _SORT_ORDERS:
        for page_number in range(1, 1 + page_count):
            if len(photos_by_id) < first_page.total_photo_count:
                photos_by_id |= {
                    photo["id"]: photo for photo in client.search_photos(search, page_number, sort_order).photos
                }
    return list(photos_by_id.values())
