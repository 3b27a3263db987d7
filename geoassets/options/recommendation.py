"""The options of a recommendation."""

from dataclasses import KW_ONLY, dataclass
from datetime import date, datetime
from typing import Annotated

from geoassets.options.fields import Option
from geoassets.options.traveller import TravellerOptions, UserId
from geoassets.options.types import SKY_VALUES, PlaceOrCoordinates


@dataclass(frozen=True, eq=False, repr=False)
class RecommendationOptions(TravellerOptions):
    """The options of `City.recommend`, `geoassets recommend` and `GET /cities/{city}/recommendations`."""

    user_id: UserId = None
    n: Annotated[int, Option("The number of places.", minimum=1, http_maximum=1000, flags=("-n", "--n"))] = 10
    _: KW_ONLY
    at: Annotated[
        datetime | date | str | None,
        Option(
            'A date or time in the city, such as "2026-05-16 09:30", tomorrow or now. '
            "Closed places are left out, and those that suit it are favoured."
        ),
    ] = None
    sky: Annotated[str | None, Option("Favour places that suit this weather.", choices=SKY_VALUES)] = None
    near: Annotated[
        PlaceOrCoordinates | None,
        Option("Favour places near this point: LAT,LON, or the id or name of a place, which is left out."),
    ] = None
    within_km: Annotated[float | None, Option("The maximum distance from near, in km.", exclusive_minimum=0)] = None
