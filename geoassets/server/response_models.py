"""The response models, which define the OpenAPI schema."""

from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field


class ResponseBody(NamedTuple):
    """A rendered response body, with the notice for its `Geoassets-Credit` header."""

    content: bytes
    credit: str | None = None


class Problem(BaseModel):
    """An error response."""

    detail: str = Field(description="A one-line message with the cause and the fix.")


class CityRow(BaseModel):
    """A published city."""

    city: str = Field(description="The city's identifier in URLs.")
    name: str
    lat: float | None
    lon: float | None


class PlaceRow(BaseModel):
    """A public place."""

    poi_id: str
    name: str
    category: str | None
    kind: str | None
    lat: float | None
    lon: float | None
    opening_hours: str | None
    is_new: bool
    people: int | None = Field(description="The number of people who visited the place; null if below three.")
    credit: str | None = Field(description="The attribution to show, if OpenStreetMap or Nominatim data is used.")


class RecommendationRow(BaseModel):
    """A recommended place, with its rank and score."""

    rank: int
    poi_id: str
    name: str
    score: float = Field(description="The probability that this is the user's next new place.")
    is_new: bool
    because: list[str] = Field(description="The visited places that raised its rank.")
    category: str | None
    distance_km: float | None = Field(description="The distance from `near`.")
    note: str | None = Field(description="With `at`, 'check hours' if the place is only assumed to be open.")


class Stop(BaseModel):
    """One stop of an itinerary."""

    position: int
    poi_id: str | None
    name: str
    lat: float | None
    lon: float | None
    arrives_at: datetime | None = Field(description="The arrival in local time, if the plan has a start time.")
    walk_km: float = Field(description="The length of the leg to this stop, whether walked or ridden.")
    walk_minutes: float
    wait_minutes: float
    arrival_minutes: float = Field(description="The minutes from the plan's start to the arrival.")
    stay_minutes: float
    travel_source: str | None
    kind: Literal["place", "base", "lunch"]
    by: Literal["walk", "ride"] | None
    note: str | None


class Way(BaseModel):
    """The path and travel mode between two consecutive stops."""

    by: Literal["walk", "ride"]
    points: list[tuple[float, float]] = Field(description="The path as (longitude, latitude) pairs.")


class Itinerary(BaseModel):
    """A planned route, with its stops and totals."""

    poi_ids: list[str] = Field(description="The places in order, without a base or lunch.")
    method: str
    score: float
    is_optimal: bool
    distance_km: float
    walked_km: float
    duration_minutes: float
    credit: str | None = Field(description="The attribution to show, if OpenStreetMap data is used.")
    stops: list[Stop]
    ways: list[Way] = Field(description="The paths between consecutive stops.")
