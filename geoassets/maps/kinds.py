"""The kinds of place: one taxonomy for OpenStreetMap tags and user-supplied categories."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple


class KindPatterns(NamedTuple):
    """The patterns that identify a kind of place."""

    osm_tag_patterns: dict[str, str]
    """A regular expression of values for each OpenStreetMap key."""
    word_patterns: str
    """Space-separated, unaccented patterns for a category or name. A leading hyphen also matches a word's suffix."""


KINDS = {
    "parking": KindPatterns({"amenity": "parking"}, "car.?park parking parkplatz parkhaus"),
    "zoo": KindPatterns({"tourism": "zoo|aquarium"}, "zoo aquarium aquaria tierpark"),
    "amusement": KindPatterns(
        {"tourism": "theme_park", "leisure": "water_park|amusement_arcade", "amenity": "casino"},
        "amusement theme.?park water.?park arcade casino",
    ),
    "museum": KindPatterns(
        {"tourism": "museum|gallery", "amenity": "planetarium"},
        "-museum musee museo museu gallery galleries planetarium cultural",
    ),
    "mosque": KindPatterns({"religion": "muslim", "building": "mosque"}, "mosque mosquee -moschee masjid"),
    "synagogue": KindPatterns({"religion": "jewish", "building": "synagogue"}, "synagogue synagoge sinagoga"),
    "temple": KindPatterns(
        {"religion": "buddhist|hindu|shinto|sikh|taoist", "building": "temple|shrine"}, "temple shrine"
    ),
    "church": KindPatterns(
        {"amenity": "place_of_worship|monastery", "building": "church|cathedral|chapel"},
        "church cathedrale? kathedrale? catedral basilica basilique chapel chapelle abbey abbaye monastery minster "
        "-kirche -kerk dom duomo eglise chiesa iglesia igreja religion religious worship",
    ),
    "castle": KindPatterns(
        {"historic": "castle|palace|fort|manor", "building": "castle|palace"},
        "castle palace fort fortress citadel chateau -schloss? palazzo palacio castello castillo",
    ),
    "ruin": KindPatterns(
        {"historic": "ruins|archaeological_site"}, "ruine? archaeological amphitheat(re|er) theatre.antique"
    ),
    "theatre": KindPatterns(
        {"amenity": "theatre|cinema|concert_hall|arts_centre|music_venue"},
        "theatre -theater teatro opera -oper cinema concert performing music.venue entertainment",
    ),
    "station": KindPatterns(
        {"railway": "station|halt", "building": "train_station", "amenity": "bus_station|ferry_terminal"}
        | {"aeroway": "aerodrome|terminal", "public_transport": "station"},
        "(?<!gas )(?<!fire )(?<!police )(?<!power )(?<!radio )station -bahnhof gare stazione estacion airport subway "
        "metro transport ferry",
    ),
    "hotel": KindPatterns(
        {"tourism": "hotel|hostel|guest_house|motel"}, "hotel(?!.de.ville|.dieu) hostel motel resort"
    ),
    "food": KindPatterns(
        {"amenity": "restaurant|cafe|bar|pub|fast_food|biergarten|ice_cream|nightclub"},
        "restaurant cafe coffee bar pub bakery diner food pizza joint deli brewery nightclub nightlife",
    ),
    "shopping": KindPatterns(
        {"shop": ".+", "amenity": "marketplace"}, "shop shopping store mall market marche mercato mercado halles"
    ),
    "home": KindPatterns({}, "^home(?=.{2}private|$) residential apartment housing"),
    "sport": KindPatterns(
        {"leisure": "stadium|sports_centre|golf_course|ice_rink|fitness_centre", "building": "stadium"},
        "sport stadium -stadion stade arena gym fitness golf",
    ),
    "bridge": KindPatterns(
        {"man_made": "bridge", "bridge": "yes|viaduct|movable"},
        "bridge footbridge -brucke pont ponte puente passerelle viaduct",
    ),
    "beach": KindPatterns({"natural": "beach"}, "beach beaches plage playa -strand"),
    "park": KindPatterns(
        {"leisure": "park|garden|nature_reserve", "landuse": "cemetery|forest"},
        "-park parc parco parque garden -garten jardin giardino cemetery -friedhof forest trail",
    ),
    "square": KindPatterns(
        {"place": "square", "highway": "pedestrian"}, "square -platz -markt piazza plaza praca ^place(?= [a-z])"
    ),
    "viewpoint": KindPatterns({"tourism": "viewpoint", "natural": "peak"}, "viewpoint lookout belvedere scenic"),
    "tower": KindPatterns(
        {"historic": "tower", "man_made": "tower|lighthouse"}, "tower -turm torre lighthouse skyscraper"
    ),
    "monument": KindPatterns(
        {"historic": "monument|memorial|city_gate", "tourism": "artwork", "amenity": "fountain", "man_made": "obelisk"},
        "monument memorial statue sculpture fountain fontaine fontana -brunnen -denkmal obelisk historic historical",
    ),
    "campus": KindPatterns(
        {"amenity": "university|college|school|library"}, "university college school library education campus"
    ),
    "office": KindPatterns({"office": ".+"}, "(?<!post )office government coworking"),
    "building": KindPatterns(
        {"amenity": "townhall|courthouse|conference_centre", "building": ".+"},
        "building structure parliament post.office -rathaus town.?hall city.?hall hotel.de.ville",
    ),
}
"""In order of precedence: a church that is now a museum is a museum, and a car park is not a park."""


_BROAD_CATEGORY_PATTERN = re.compile(
    r"(?i)\W*(cultural|historic(al)?|structures?|buildings?|entertainment|amusement|religio(n|us)|education|transport)\W*"
)
_NON_TRANSIT_STATION_PATTERN = re.compile(
    r"(manife|prote|conte|degu|deva|play|work|gas|fire|police|power|radio)stations?$"
)
NON_SIGHT_KINDS = ("hotel", "home", "office", "parking")
_OUTDOOR_KINDS = {"park", "beach", "square"}
_BUSINESS_KINDS = {"food", "shopping", "hotel", "office", "parking"}


@cache
def _compile_kind_pattern() -> re.Pattern[str]:
    """Return a regular expression with a named group for each kind."""

    def build_alternation(words: str) -> str:
        return "|".join(word[1:] if word[0] == "-" else rf"\b{word}" for word in re.split(r" (?![)\[])", words))

    return re.compile(
        "|".join(rf"(?P<{name}>(?:{build_alternation(kind.word_patterns)})s?\b)" for name, kind in KINDS.items())
    )


@lru_cache(100_000)
def _find_kinds(text: str | None) -> list[str]:
    if not text or text.isdigit():
        return []
    normalised_text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold()).replace("_", " ")
    matched_kinds = {match.lastgroup for match in _compile_kind_pattern().finditer(normalised_text)}
    return [kind_name for kind_name in KINDS if kind_name in matched_kinds]


def infer_kind(text: str | None) -> str | None:
    """Return the first kind in `KINDS` that the category or name `text` mentions, or None."""
    return next(iter(_find_kinds(text)), None)


def resolve_place_kind(category: str | None, name: str, map_kind: str | None = None) -> str | None:
    """Return the kind of `category`, unless it is so broad that `map_kind` or `name` is more specific.

    `map_kind` is the kind of the matching OpenStreetMap object. For example, input files give a hotel the category
    Structure, and a castle with its grounds the category Park.
    """
    category_kind = infer_kind(category)
    name_kinds = _find_kinds(name)
    if category_kind is None or _BROAD_CATEGORY_PATTERN.fullmatch(category or ""):
        return next(
            (kind for kind in (map_kind, *name_kinds) if kind not in (None, "building")),
            category_kind or map_kind or infer_kind(name),
        )
    if category_kind in _OUTDOOR_KINDS and category_kind not in (map_kind, *name_kinds):
        return next((kind for kind in name_kinds if kind not in _BUSINESS_KINDS), category_kind)
    return category_kind


@lru_cache(100_000)
def infer_kind_from_affix(tag_key: str) -> str | None:
    """Return the kind whose word is a proper prefix or suffix of `tag_key`, a tag without spaces, or None."""
    if _compile_kind_pattern().fullmatch(tag_key) or _NON_TRANSIT_STATION_PATTERN.search(tag_key):
        return None
    affixes = (
        affix for length in range(min(len(tag_key) - 3, 12), 3, -1) for affix in (tag_key[-length:], tag_key[:length])
    )
    return next((match.lastgroup for match in map(_compile_kind_pattern().fullmatch, affixes) if match), None)
