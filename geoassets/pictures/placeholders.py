"""Detection of the placeholder image that Flickr serves for a deleted or private photo."""

from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from geoassets.common.flickr import is_flickr_user_id
from geoassets.inputs.formats.images import InvalidPictureError, open_picture

PLACEHOLDER_REASON = "Flickr's placeholder for an unavailable photo"


def is_placeholder_url(url: str) -> bool:
    """Return whether `url` is Flickr's redirect target for unavailable photos, like `.../photo_unavailable_z.png`."""
    return "photo_unavailable" in urlsplit(url).path


def is_placeholder(picture_file: Path | IO[bytes], url: str, user_id: str | None) -> bool:
    """Return whether `picture_file` is the placeholder: a PNG or GIF although `url` names a JPEG on Flickr."""
    is_flickr = is_flickr_user_id(user_id) or "staticflickr.com/" in url or "static.flickr.com/" in url
    if not is_flickr or not url.partition("?")[0].lower().endswith(".jpg"):
        return False
    try:
        with open_picture(picture_file) as picture:
            return picture.format in ("PNG", "GIF")
    except InvalidPictureError:
        return False
