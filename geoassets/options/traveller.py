"""The options that a plan and a recommendation share."""

from dataclasses import dataclass
from typing import Annotated

from geoassets.options.fields import Option
from geoassets.options.types import Interests, PlaceIdsOrNames

TRAVELLER_PANEL = "The traveller"
UserId = Annotated[
    str | None, Option("The id of a user whose visit history personalises the result.", flags=("--user", "--user-id"))
]
"""Each subclass declares `user_id` itself, because it is positional in a recommendation and keyword-only in a plan."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TravellerOptions:
    """A traveller's history and interests."""

    visited: Annotated[
        PlaceIdsOrNames, Option("Places already visited, by id or name, oldest first, such as 1,2.")
    ] = ()
    like: Annotated[
        Interests, Option("Kinds, categories or tags to favour, such as museum,park.", panel=TRAVELLER_PANEL)
    ] = ()
    avoid: Annotated[Interests, Option("Kinds, categories or tags to exclude.", panel=TRAVELLER_PANEL)] = ()
