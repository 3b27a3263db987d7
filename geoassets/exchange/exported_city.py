"""A city's tables with pseudonyms and without places withheld for privacy, for exports of individual trips."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from geoassets.common.output import CityTables
from geoassets.exchange.numbering import map_ids_to_integers, replace_ids
from geoassets.mining.trajectories import compute_stop_positions, summarise_trajectories
from geoassets.privacy.places import IS_WITHHELD, list_withheld_ids, remove_withheld_rows
from geoassets.privacy.pseudonyms import Pseudonyms


@dataclass
class ExportedCity:
    """A view of `source` with user and trajectory ids replaced, and no withheld places unless `include_withheld`."""

    source: CityTables
    pseudonyms: Pseudonyms | None
    """None keeps the real user and photo ids."""
    include_withheld: bool

    @cached_property
    def omitted_ids(self) -> pl.Series:
        """Return the ids of the places that the export omits."""
        if self.include_withheld:
            return pl.Series(dtype=pl.String)
        return list_withheld_ids(self.source.read_table("pois"), self.source.read_table("new_pois"))

    def read_table(self, name: str) -> pl.DataFrame:
        """Return a table without the rows of omitted places, and with its ids replaced."""
        if name == "trajectory_stops":
            return self._stops
        if name == "trajectories":
            return summarise_trajectories(self._stops)
        return self.replace_user_ids(self.remove_omitted_rows(self.source.read_table(name)))

    def remove_omitted_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the `rows` that refer to no omitted place."""
        return remove_withheld_rows(rows.lazy(), self.omitted_ids).collect()

    def replace_user_ids(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return `rows` in the same order, with pseudonyms for any `user_id` and null for any `photo_id`."""
        if self.pseudonyms is None or "user_id" not in rows:
            return rows
        rows = rows.with_columns(replace_ids("user_id", self.pseudonyms.pseudonymize_user_ids(rows["user_id"])))
        return rows.with_columns(photo_id=pl.lit(None, pl.String)) if "photo_id" in rows else rows

    def pseudonymise_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return `rows` with user and trajectory ids replaced, sorted by pseudonym.

        Stored rows are sorted by the real user ids, and that order would let a reader link pseudonyms to real ids.
        """
        if "trajectory_id" in rows:
            rows = rows.with_columns(replace_ids("trajectory_id", self._trajectory_numbers))
        return self.replace_user_ids(rows).sort("user_id", maintain_order=True) if self.pseudonyms else rows

    def count_withheld(self) -> dict[str, int]:
        """Return the numbers of withheld `places` and of `stops` at them, whether or not they are omitted."""
        withheld_tables = [self.source.read_table(name).filter(IS_WITHHELD) for name in ("pois", "new_pois")]
        stops = self.source.read_table("trajectory_stops").join(withheld_tables[0], on="poi_id", how="semi")
        return {"places": sum(places.height for places in withheld_tables), "stops": stops.height}

    @cached_property
    def _trajectory_numbers(self) -> dict[str, str]:
        """Return an integer for each trajectory id, even without `pseudonyms`, since the id may contain a user id."""
        ids = self.source.read_table("trajectories")["trajectory_id"]
        return self.pseudonyms.pseudonymize_trajectory_ids(ids) if self.pseudonyms else map_ids_to_integers(ids)

    @cached_property
    def _stops(self) -> pl.DataFrame:
        stops = self.pseudonymise_rows(self.remove_omitted_rows(self.source.read_table("trajectory_stops")))
        return stops.with_columns(compute_stop_positions("trajectory_id"))
