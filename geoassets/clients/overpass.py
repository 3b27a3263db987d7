"""Download the result of a query from the Overpass API.

The public server requires one request at a time, an identifying User-Agent, a pause after a rejected request, and
under 1 GB a day. It reports an error in mid-response as a trailing `<remark>` element, with status 200.
"""

import hashlib
import re
from pathlib import Path

import requests
from filelock import FileLock

from geoassets.clients.http import TIMEOUT_SECONDS, HttpClient
from geoassets.clients.rate_limit import RateLimiter
from geoassets.common.files import write_atomically

QUERY_TIMEOUT_SECONDS = 180
_MAX_BYTES_BY_WINDOW_SECONDS = {86_400: 1_000_000_000}
_MAX_FAILURES_BY_WINDOW_SECONDS = {60: 1}
_BYTE_LIMIT_MESSAGE = "Overpass's daily limit on downloads is reached"


class OverpassUnavailableError(Exception):
    """No extract can be downloaded at present. The message gives the cause."""


class OverpassClient:
    """The API at `url`, and the extracts downloaded from it. Hold `lock` while calling its methods.

    The sizes and modification times of the files in `directory` are the call log that all processes share.
    """

    def __init__(self, url: str, cache_directory: Path) -> None:
        self._url = url
        self.directory = cache_directory / "overpass" / hashlib.sha256(url.encode()).hexdigest()[:16]
        self.lock = FileLock(self.directory / "lock")

    def list_extracts(self) -> list[Path]:
        """Return the paths of the downloaded extracts, sorted."""
        return sorted(self.directory.glob("[!.]*.osm"))

    def download_extract(self, query: str, stem: str) -> Path:
        """Save the result of `query` as `{stem}.osm` and return its path, or raise `OverpassUnavailableError`."""
        failure_path, path = self.directory / "failed", self.directory / f"{stem}.osm"
        failures = [(failure_path.stat().st_mtime, 1)] if failure_path.exists() else []
        if RateLimiter(_MAX_FAILURES_BY_WINDOW_SECONDS, previous_calls=failures).get_remaining_weight() <= 0:
            raise OverpassUnavailableError(failure_path.read_text())
        downloads = [(stat.st_mtime, stat.st_size) for stat in map(Path.stat, self.list_extracts())]
        try:
            self._send_query(
                query, path, RateLimiter(_MAX_BYTES_BY_WINDOW_SECONDS, previous_calls=downloads).get_remaining_weight()
            )
        except OverpassUnavailableError as error:
            failure_path.write_text(str(error))
            raise
        return path

    def _send_query(self, query: str, path: Path, max_bytes: float) -> None:
        if max_bytes <= 0:
            raise OverpassUnavailableError(_BYTE_LIMIT_MESSAGE)
        try:
            with HttpClient() as http:
                http.send(
                    "POST",
                    self._url,
                    lambda response: _save_response(response, path, max_bytes),
                    data={"data": query},
                    timeout=(TIMEOUT_SECONDS, QUERY_TIMEOUT_SECONDS + TIMEOUT_SECONDS),
                    stream=True,
                )
        except requests.RequestException as error:
            raise OverpassUnavailableError(f"Overpass did not respond ({type(error).__name__})") from None


def _save_response(response: requests.Response, path: Path, max_bytes: float) -> None:
    """Write the body to `path`, unless it is an error, truncated or larger than `max_bytes`."""
    body_tail = b""
    with response, write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        if not response.ok:
            raise OverpassUnavailableError(f"Overpass returned HTTP status {response.status_code}")
        for chunk in response.iter_content(1 << 20):
            file.write(chunk)
            body_tail = (body_tail + chunk)[-2000:]
            if file.tell() > max_bytes:
                raise OverpassUnavailableError(_BYTE_LIMIT_MESSAGE)
        if remark := re.search(rb"<remark>([^<]*error[^<]*)", body_tail):
            raise OverpassUnavailableError(f"Overpass aborted the query ({remark[1].decode(errors='replace').strip()})")
        if not body_tail.rstrip().endswith(b"</osm>"):
            raise OverpassUnavailableError("Overpass returned an incomplete extract")
