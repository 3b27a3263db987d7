"""Settings for mining places, visits and trajectories."""

from typing import Literal

from pydantic import Field

from geoassets.config.section import Section


class MatchingSettings(Section):
    """Matching photos to listed places."""

    key = "matching"

    radius_m: float = Field(200, gt=0, description="A photo is matched to the nearest place within this distance.")


class DiscoverySettings(Section):
    """Discovering places by clustering photos."""

    key = "discovery"
    paper = {"method": "p_dbscan", "eps_m": 100, "min_users": 50}

    method: Literal["peaks", "p_dbscan"] = Field(
        "peaks", description="The clustering algorithm. peaks splits clusters at density minima."
    )
    eps_m: float = Field(
        50,
        ge=5,
        description="The neighbourhood radius. A photo's density is the number of users with a photo within it.",
    )
    min_users: int | None = Field(
        None,
        ge=1,
        description="The minimum density of a place. By default it is derived from the city's number of users.",
    )
    omega: float = Field(
        0.5, ge=0, le=1, description="P-DBSCAN stops expanding a cluster where the density ratio falls below this."
    )


class VisitMergingSettings(Section):
    """Merging photos into visits."""

    key = "visit_merging"

    gap_hours: float = Field(6, ge=0, description="A longer gap between photos at a place starts a new visit.")


class TrajectorySettings(Section):
    """Splitting a user's photos into trajectories."""

    key = "trajectories"

    gap_hours: float = Field(8, ge=0, description="A longer gap between photos starts a new trajectory.")
