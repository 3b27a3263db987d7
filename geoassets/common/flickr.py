"""Flickr's id and URL formats."""

import re
from urllib.parse import quote

USER_ID_PATTERN = r"^\d+@N\d+$"


def is_flickr_user_id(user_id: str | None) -> bool:
    """Return whether `user_id` has Flickr's format, such as `12345678@N00`."""
    return bool(user_id and re.match(USER_ID_PATTERN, user_id))


def build_flickr_page_url(user_id: str, photo_id: str) -> str:
    """Return the URL of a photo's page, or of its owner's page if `photo_id` is not a Flickr id."""
    photo_path = f"{photo_id}/" if re.fullmatch(r"\d{1,12}", photo_id) else ""
    return f"https://www.flickr.com/photos/{quote(user_id, safe='@')}/{photo_path}"
