"""Persist the numeric ids of a city's discovered places."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from geoassets.common.files import write_atomically

DISCOVERED_REGISTRY_KIND, UNLISTED_REGISTRY_KIND = "places", "unlisted"
"""The registry kinds, which are file stems: for a city without listed places, and for the `unlisted_places` table."""
_SCHEMA = pl.Schema({"photo_id": pl.String, "place": pl.Int32, "lat": pl.Float64, "lon": pl.Float64})


@dataclass(frozen=True)
class PlaceIdRegistry:
    """A Parquet file of place numbers, the numeric parts of place ids.

    A row with a `photo_id` gives that photo's latest place. A row without one gives a place's centre, or the highest
    number ever assigned.
    """

    history_directory: Path
    kind: str

    @property
    def path(self) -> Path:
        """The path of the Parquet file."""
        return self.history_directory / f"{self.kind}.parquet"

    def read(self) -> pl.DataFrame:
        """Return the stored rows, or an empty table if the file does not exist."""
        stored_tables = [pl.read_parquet(self.path, glob=False)] if self.path.exists() else []
        return pl.concat([pl.DataFrame(schema=_SCHEMA), *stored_tables], how="diagonal")

    def write(self, *parts: pl.DataFrame) -> None:
        """Replace the file atomically with the concatenation of `parts`, whose missing columns become null."""
        with write_atomically(self.path) as temporary_path:
            pl.concat([pl.DataFrame(schema=_SCHEMA), *parts], how="diagonal_relaxed").cast(_SCHEMA).write_parquet(
                temporary_path
            )

    def is_corrupt(self) -> bool:
        """Return whether the file exists but is not readable as Parquet."""
        try:
            return self.path.exists() and not pl.read_parquet_schema(self.path.read_bytes())
        except (pl.exceptions.PolarsError, OSError):
            return True

    def prune_photos(self, photos: pl.LazyFrame) -> None:
        """Delete the rows of photos that are no longer in `photos`."""
        rows = self.read()
        if rows.height:
            retained_rows = (
                rows.lazy().join(photos.select("photo_id"), on="photo_id", how="semi", maintain_order="left").collect()
            )
            if retained_rows.height < rows["photo_id"].count():
                self.write(retained_rows, rows.filter(pl.col("photo_id").is_null()))

    def restore(self, places: pl.DataFrame | None, photo_pois: pl.DataFrame | None) -> None:
        """Rebuild the file from the published `places` and `photo_pois`, or delete it if there are no places."""
        if places is None or places.is_empty():
            self.path.unlink(missing_ok=True)
            return
        place_number = pl.col("poi_id").str.extract(r"(\d+)$")
        photo_tables = []
        if photo_pois is not None:
            unmerged_photo_pois = photo_pois.select("photo_id", poi_id=pl.coalesce("^unmerged_poi_id$", "poi_id"))
            photo_tables.append(unmerged_photo_pois.select("photo_id", place=place_number))
        self.write(
            *(
                part.cast({"place": pl.Int32})
                for part in (*photo_tables, places.select("lat", "lon", place=place_number))
            )
        )
