"""Install the public benchmark datasets from their authors' repositories."""

import shutil
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pooch
import requests

from geoassets.clients.http import USER_AGENT
from geoassets.common.errors import UserError
from geoassets.common.files import write_atomically
from geoassets.common.urls import redact_urls

_DEFAULT_ORIGIN = "https://raw.githubusercontent.com"
_CHECKSUM_MISMATCH_MESSAGE = "does not match its pinned checksum"


@dataclass(frozen=True)
class PublicCity:
    """A city of a public dataset, pinned to a commit."""

    name: str
    source: str
    repository: str
    commit: str
    holds: str
    """A description of the files' contents, such as "trajectories and places"."""
    citations: list[str]
    files: dict[str, list[str]]
    """`[path in the repository, checksum]` by the stem of the city's input file."""


def load_public_cities() -> dict[str, PublicCity]:
    """Return the cities of `datasets.toml` by name."""
    catalogue = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    cities = {}
    for name, files in catalogue["cities"].items():
        source = files.pop("source")
        cities[name] = PublicCity(name, source, **catalogue["sources"][source], files=files)
    return cities


def install_city(city: PublicCity, cities_directory: Path, mirror: str | None = None) -> bool:
    """Fetch the missing files of `city`, and return whether any was missing. No existing file is replaced."""
    city_directory = cities_directory / city.name
    with tempfile.TemporaryDirectory() as download_directory:
        fetched_files = {}
        for stem, (file_path, checksum) in city.files.items():
            local_files = sorted(city_directory.glob(f"{stem}.*"))
            if differing_files := [file for file in local_files if pooch.file_hash(str(file)) != checksum]:
                raise UserError(
                    f"{differing_files[0]} differs from the public file. Move that city, or use another --data."
                )
            if not local_files:
                fetched_files[city_directory / f"{stem}.csv"] = _fetch_file(
                    city, file_path, checksum, mirror or _DEFAULT_ORIGIN, download_directory
                )
        for target_path, fetched_path in fetched_files.items():
            with write_atomically(target_path) as temporary_path:
                shutil.copyfile(fetched_path, temporary_path)
    return bool(fetched_files)


def _fetch_file(city: PublicCity, file_path: str, checksum: str, origin: str, download_directory: str) -> Path:
    """Return a local copy of `file_path` in the repository that matches `checksum`, or raise `UserError`.

    `origin` is a base URL, or a directory to search recursively. A mirror URL may serve the file under its full path
    with repository and commit, under `file_path`, or under its base name.
    """
    file_name = PurePosixPath(file_path).name
    full_path = f"{city.repository}/{city.commit}/{file_path}"
    problem = "was not found"
    if not origin.startswith(("http://", "https://")):
        for file in sorted(Path(origin).rglob(file_name)):
            if pooch.file_hash(str(file)) == checksum:
                return file
            problem = _CHECKSUM_MISMATCH_MESSAGE
    else:
        pooch.get_logger().setLevel("WARNING")
        for url_path in (full_path,) if origin == _DEFAULT_ORIGIN else (full_path, file_path, file_name):
            urls = {file_name: f"{origin.rstrip('/')}/{url_path}"}
            fetcher = pooch.create(download_directory, "", registry={file_name: checksum}, urls=urls, retry_if_failed=1)
            try:
                return Path(
                    fetcher.fetch(file_name, downloader=pooch.HTTPDownloader(headers={"User-Agent": USER_AGENT}))
                )
            except requests.HTTPError as error:
                if error.response is not None and error.response.status_code != requests.codes.not_found:
                    problem = f"could not be fetched (HTTP {error.response.status_code})"
            except requests.RequestException as error:
                raise UserError(
                    f"{redact_urls(origin)} cannot be reached ({type(error).__name__}). Try later, or give a --mirror."
                ) from None
            except ValueError:
                problem = _CHECKSUM_MISMATCH_MESSAGE
    raise UserError(
        f"{file_path} of {city.repository} {problem} at {redact_urls(origin)}. Check the URL, or give a --mirror."
    )
