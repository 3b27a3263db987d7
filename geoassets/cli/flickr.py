"""The command `flickr`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geoassets.cli.exchange import check_city_name, compute_places_extent, load_user_filter
from geoassets.cli.terminal import CityArgument, DataDirectoryOption, create_progress_display, print_message
from geoassets.common.errors import UserError
from geoassets.storage.data_directory import DataDirectory

if TYPE_CHECKING:
    from geoassets.clients.flickr import FlickrClient
    from geoassets.exchange.areas import Area
    from geoassets.exchange.flickr.collection import PhotoCollector

_PHOTOS_PER_LOG_LINE = 10_000
"""The number of photos between progress messages when standard error is not a terminal."""


def flickr(
    city: CityArgument,
    box: Annotated[
        str | None,
        typer.Option(help="WEST,SOUTH,EAST,NORTH. Default: the last run's box, or the extent of the pois file."),
    ] = None,
    boundary: Annotated[Path | None, typer.Option(help="A geo file of polygons, instead of --box.")] = None,
    recheck: Annotated[
        bool | None,
        typer.Option(
            help="Drop photos that were deleted or made private. By default an update checks as many as the hourly "
            "rate limit allows; --recheck waits until all are checked.",
            show_default=False,
        ),
    ] = None,
    api_url: Annotated[str | None, typer.Option(help="An alternative API URL, such as a proxy.")] = None,
    data: DataDirectoryOption = None,
) -> None:
    """Collect a city's geotagged photo metadata, with your key in FLICKR_API_KEY. Run it again to resume or update."""
    from geoassets.clients.flickr import API_KEY_ENV_VARIABLE, API_URL, MAX_CALLS_PER_HOUR, RETRY_POLICY, FlickrClient
    from geoassets.clients.http import HttpClient
    from geoassets.common.credit import FLICKR_NOTICE, FLICKR_TERMS_URL
    from geoassets.exchange.areas import Area
    from geoassets.exchange.flickr.collection import PhotoCollector

    check_city_name(city)
    if not (api_key := os.environ.get(API_KEY_ENV_VARIABLE, "").strip()):
        raise UserError(
            f"Set {API_KEY_ENV_VARIABLE} to your own key, from https://www.flickr.com/services/apps/create/."
        )
    if box and boundary:
        raise UserError("Give a --box or a --boundary, not both.")
    data_directory = DataDirectory.from_path(data)
    data_directory.create_store()
    try:
        lock = data_directory.create_lock(f"locks/.flickr-{city}").acquire(blocking=False)
    except TimeoutError:
        raise UserError(f"Another `geoassets flickr {city}` is running. Wait for it, or stop it.") from None

    def print_rate_limit_wait(seconds: float) -> None:
        if seconds > 60:
            print_message(
                f"Rate limit: {MAX_CALLS_PER_HOUR:,} calls per hour. Waiting for {seconds / 60:.0f} minutes.",
                stderr=True,
            )

    with lock, HttpClient(RETRY_POLICY) as http_client:
        collection = PhotoCollector(data_directory.cities_directory / city, load_user_filter(data_directory, city))
        requested_area = (
            Area.parse_box(box.removeprefix(f"{city}=")) if box else boundary and Area.from_boundary(boundary)
        )
        area = requested_area or collection.area or compute_places_extent(data_directory, city)
        print_message(
            f"What you collect is under Flickr's terms, and each photo under its owner's licence: {FLICKR_TERMS_URL}"
        )
        print_message(FLICKR_NOTICE)
        client = FlickrClient(http_client, api_url or API_URL, api_key, data_directory.cache, print_rate_limit_wait)
        is_update = collection.is_complete(area)
        _collect_photos(collection, client, area)
        if recheck or (recheck is None and is_update):
            _recheck_photos(collection, client, area, wait_on_rate_limit=bool(recheck))
    _print_summary(city, collection)


def _collect_photos(collection: "PhotoCollector", client: "FlickrClient", area: "Area") -> None:
    with create_progress_display() as progress_display:
        task = progress_display.add_task("Querying Flickr")
        logged_line_count = 0

        def show_progress(expected_count: int) -> None:
            nonlocal logged_line_count
            text = f"{collection.added_count:,} new photos, of about {expected_count:,}"
            progress_display.update(task, description=text)
            if progress_display.disable and collection.added_count // _PHOTOS_PER_LOG_LINE > logged_line_count:
                logged_line_count += 1
                print_message(text, stderr=True)

        collection.collect_photos(client, area, show_progress)


def _recheck_photos(
    collection: "PhotoCollector", client: "FlickrClient", area: "Area", wait_on_rate_limit: bool
) -> None:
    """Drop the photos of `collection` that are no longer public in `area`, and print the counts."""
    from geoassets.clients.rate_limit import RateLimitError

    batch_sizes: list[int] = []
    with create_progress_display() as progress_display:
        task = progress_display.add_task("Rechecking")

        def show_progress(batch_size: int) -> None:
            batch_sizes.append(batch_size)
            progress_display.update(task, description=f"Rechecked {sum(batch_sizes):,} photos")

        try:
            collection.recheck_photos(
                client if wait_on_rate_limit else replace(client, on_wait=None), area, show_progress
            )
        except RateLimitError:
            print_message(
                "Hourly rate limit reached. The next run resumes the recheck; --recheck waits.", "yellow", True
            )
    print_message(
        f"Rechecked {sum(batch_sizes):,} photos, "
        f"and dropped {collection.dropped_count:,} that are no longer public there."
    )


def _print_summary(city: str, collection: "PhotoCollector") -> None:
    if collection.excluded_count:
        print_message(f"Dropped {collection.excluded_count:,} photos of excluded users.")
    count_summary = f"{collection.added_count:,} new photos, and {len(collection.files.photos):,} in all"
    print_message(f"{city}: {count_summary}, in {collection.files.directory}. Refresh to use them.")
    if collection.unreachable_count:
        print_message(
            f"Flickr counts but does not return {collection.unreachable_count:,} more photos "
            "with the same position and timestamp.",
            "yellow",
            stderr=True,
        )
