"""Which pictures may be republished, and with what credit."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from geoassets.common.flickr import is_flickr_user_id

MAX_FLICKR_PICTURES = 30
"""The maximum number of Flickr pictures per web page, from Flickr's API terms."""
_CREATIVE_COMMONS_URL = "https://creativecommons.org"


class Licence(NamedTuple):
    """A licence that permits showing a scaled and cropped copy."""

    name: str
    url: str | None
    requires_credit: bool = False
    is_non_commercial: bool = False


LicensedPicture = tuple[Mapping[str, Any], Licence]
"""A row of `pictures`, and the licence under which it may be shown."""
OWNER_LICENCE = Licence("own", None)
"""The licence of pictures whose copyright belongs to the owner of the data directory."""
_PUBLIC_DOMAIN_LICENCES_BY_PATTERN = {
    r"publicdomain/zero|\bcc[ -]?0\b": Licence("CC0 1.0", f"{_CREATIVE_COMMONS_URL}/publicdomain/zero/1.0/"),
    r"publicdomain/mark|^public domain": Licence("Public domain", f"{_CREATIVE_COMMONS_URL}/publicdomain/mark/1.0/"),
    r"no known copyright|commons/usage": Licence(
        "No known copyright restrictions", "https://www.flickr.com/commons/usage/"
    ),
    r"^united states government work": Licence("United States Government Work", None),
}
_FLICKR_LICENCE_NAMES = (
    *("All rights reserved", "CC BY-NC-SA 2.0", "CC BY-NC 2.0", "CC BY-NC-ND 2.0", "CC BY 2.0", "CC BY-SA 2.0"),
    *("CC BY-ND 2.0", "No known copyright restrictions", "United States Government Work", "CC0", "Public domain"),
    *("CC BY 4.0", "CC BY-SA 4.0", "CC BY-ND 4.0", "CC BY-NC 4.0", "CC BY-NC-SA 4.0", "CC BY-NC-ND 4.0"),
)
"""In the order of their ids in `flickr.photos.licenses.getInfo`."""
_CC_BY_PATTERN = re.compile(r"^(cc[ _-]?by\b|(creative commons )?attribution\b)|creativecommons\.org/licenses/by\b")


@lru_cache(1024)
def parse_licence(text: str | None, is_flickr: bool) -> Licence | None:
    """Return the licence that `text` names by URL, name or Flickr's id; None if it is unknown or does not permit reuse.

    NoDerivatives licences count as not permitting it, because the web pages crop their pictures.
    """
    if is_flickr:
        text = next((name for code, name in enumerate(_FLICKR_LICENCE_NAMES) if str(code) == text), text)
    text = (text or "").lower().replace("_", "-")
    if text == OWNER_LICENCE.name:
        return OWNER_LICENCE
    if not _CC_BY_PATTERN.search(text):
        return next(
            (licence for pattern, licence in _PUBLIC_DOMAIN_LICENCES_BY_PATTERN.items() if re.search(pattern, text)),
            None,
        )
    if re.search(r"\bnd\b|no[ -]?deriv", text):
        return None
    terms = ["by"]
    for term, pattern in (("nc", r"\bnc\b|non[ -]?commercial"), ("sa", r"\bsa\b|share[ -]?alike")):
        if re.search(pattern, text):
            terms.append(term)
    code, version = "-".join(terms), re.search(r"\d\.\d", text)
    if version is None:
        return Licence(f"CC {code.upper()}", f"{_CREATIVE_COMMONS_URL}/licenses/", True, "nc" in terms)
    url = f"{_CREATIVE_COMMONS_URL}/licenses/{code}/{version[0]}/"
    return Licence(f"CC {code.upper()} {version[0]}", url, True, "nc" in terms)


def find_republication_licence(
    picture: Mapping[str, Any], is_downloaded: bool, non_commercial: bool = False
) -> Licence | None:
    """Return the licence under which a row of `pictures` may be shown, or None if it may not.

    A picture gets `OWNER_LICENCE` unless it `is_downloaded`, or its row has a `licence` or a Flickr `user_id`.
    `non_commercial` declares that the web page's use is non-commercial.
    """
    is_flickr = is_flickr_user_id(picture["user_id"])
    if not (is_downloaded or is_flickr or picture["licence"]):
        return OWNER_LICENCE
    licence = parse_licence(picture["licence"], is_flickr)
    if licence is None or (licence.is_non_commercial and not non_commercial):
        return None
    return None if licence.requires_credit and not picture["owner_name"] else licence


def limit_credited_pictures(
    pictures_by_place: Iterable[Sequence[LicensedPicture]], max_per_place: int
) -> Iterator[LicensedPicture]:
    """Yield each place's first picture, then each place's second, and so on, within the limits of one page.

    The limits are `MAX_FLICKR_PICTURES` and one credit per photographer, because several credits would reveal which
    places a photographer visited.
    """
    credited_users: set[str] = set()
    flickr_users: set[str] = set()

    def select_pictures(pictures: Sequence[LicensedPicture]) -> Iterator[LicensedPicture]:
        for picture, licence in pictures:
            if licence is not OWNER_LICENCE:
                user_id = picture["user_id"]
                if user_id in credited_users or (
                    is_flickr_user_id(user_id) and len(flickr_users) == MAX_FLICKR_PICTURES
                ):
                    continue
                credited_users.add(user_id)
                if is_flickr_user_id(user_id):
                    flickr_users.add(user_id)
            yield picture, licence

    for pictures_at_rank in islice(zip_longest(*map(select_pictures, pictures_by_place)), max_per_place):
        yield from filter(None, pictures_at_rank)
