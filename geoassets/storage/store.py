"""One city's stored assets: immutable content-addressed files, and the manifests that refer to them."""

import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import polars as pl
import safetensors.numpy

from geoassets.common.files import fsync_path, read_json, reserve_temporary_path, write_text_atomically
from geoassets.common.hashes import format_stat_signature, hash_file, hash_values
from geoassets.common.output import ColumnSelection, StepOutput, UpstreamRejects
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.inputs import CityFiles
from geoassets.storage.records import (
    ManifestKind,
    MaterializationRecord,
    RefreshAttempt,
    parse_records,
    serialize_records,
)

if TYPE_CHECKING:
    from filelock import FileLock

    from geoassets.schemas.table import Table


class CityStore:
    """The stored assets, manifests and caches of `city`."""

    def __init__(self, data_directory: DataDirectory, city: str) -> None:
        self.data_directory = data_directory
        self.city = city
        self.input_directory = data_directory.cities_directory / city
        self.history_directory = data_directory.store_directory / "history" / city
        self.root = data_directory.store_directory / "cities" / city
        self.object_directory = self.root / "objects"
        self._lock_name = f"locks/{city}"

    def create_lock(self) -> "FileLock":
        """Return the lock that must be held while writing this city's assets."""
        return self.data_directory.create_lock(self._lock_name)

    def is_locked(self) -> bool:
        """Return whether the city's lock is held."""
        return self.data_directory.is_locked(self._lock_name)

    def read_records(self, manifest_kind: ManifestKind) -> dict[str, MaterializationRecord]:
        """Return the records of a manifest by asset name. A missing or corrupt manifest has no records."""
        return self._read_manifest(manifest_kind) or {}

    def is_corrupt(self, manifest_kind: ManifestKind) -> bool:
        """Return whether a manifest cannot be parsed, or refers to a file that is missing or corrupt."""
        records = self._read_manifest(manifest_kind)
        return records is None or not all(map(self.verify_checksums, records.values()))

    def read_published_records(self) -> dict[str, MaterializationRecord]:
        """Return the records of the committed assets and of the benchmark tables, by name."""
        return self.read_records("manifest") | self.read_records("benchmark")

    def write_records(self, manifest_kind: ManifestKind, records: Mapping[str, MaterializationRecord]) -> None:
        """Atomically replace a manifest with `records`."""
        write_text_atomically(self.root / f"{manifest_kind}.json", serialize_records(records))

    def commit_records(self, manifest_kind: ManifestKind, records: Mapping[str, MaterializationRecord]) -> None:
        """Write `records` for the next publication, and delete the files that no manifest refers to."""
        with self.data_directory.create_lock("publication"):
            self.write_records(manifest_kind, records)
            referenced_files = {
                file_name
                for name in get_args(ManifestKind)
                for record in self.read_records(name).values()
                for file_name in record.parts.values()
            }
            for path in [
                *self.object_directory.glob("*"),
                *self.root.glob(".draft-*"),
                *self.history_directory.glob(".draft-*"),
            ]:
                if path.name not in referenced_files:
                    path.unlink()

    def delete(self) -> None:
        """Delete the city's stored assets and history. Its input files are not affected."""
        (self.root / "manifest.json").unlink(missing_ok=True)
        for directory in (self.history_directory, self.root):
            if directory.exists():
                shutil.rmtree(directory)

    def read_attempt(self) -> RefreshAttempt | None:
        """Return the latest refresh attempt, or None if it succeeded or there was none."""
        fields = read_json(self.root / "attempt.json")
        return RefreshAttempt(**fields) if fields else None

    def write_attempt(self, attempt: RefreshAttempt | None) -> None:
        """Record `attempt`, or clear the record if it is None."""
        if attempt:
            write_text_atomically(self.root / "attempt.json", json.dumps(vars(attempt)))
        else:
            (self.root / "attempt.json").unlink(missing_ok=True)

    def read_erased_at(self) -> float:
        """Return the Unix start time of the latest refresh that found a deleted user or a newly withheld place, or 0.

        Copies made before that time may contain the data of that user or place.
        """
        return float(read_json(self.root / "erased_at.json") or 0)

    def write_erased_at(self, timestamp: float) -> None:
        """Record the Unix `timestamp` of the start of a refresh that found a deleted user or a newly withheld place."""
        write_text_atomically(self.root / "erased_at.json", json.dumps(timestamp))

    def scan_inputs(self) -> CityFiles:
        """Return a listing of the city's input files, with the content hashes that the last refresh cached."""
        return CityFiles(self.input_directory, read_json(self.root / "digests.json"))

    def read_hashes_by_file(self) -> dict[str, str]:
        """Return the content hash of each input file by name, as of the last refresh."""
        return {name: content_hash for name, (_, content_hash) in (read_json(self.root / "digests.json") or {}).items()}

    def read_content_hashes(self) -> set[str]:
        """Return the set of the input files' content hashes, as of the last refresh."""
        return set(self.read_hashes_by_file().values())

    def write_hash_caches(self, files: CityFiles) -> None:
        """Cache the hashes of the input `files` and the stat signatures of verified files, to avoid rehashing."""
        verified_signatures = {
            file_name: stat_signature
            for file_name, stat_signature in self._verified_signatures.items()
            if (self.object_directory / file_name).exists()
        }
        for name, cache in (("digests.json", files.to_hash_cache()), ("intact.json", verified_signatures)):
            if cache != (read_json(self.root / name) or {}):
                write_text_atomically(self.root / name, json.dumps(cache))

    def save_output(
        self, schema: "type[Table]", output: StepOutput, fingerprint: dict[str, str]
    ) -> MaterializationRecord:
        """Validate `output` against `schema`, write its files, and return their record."""
        from geoassets.schemas.sources import Rejected

        parts = {"table": self._save_table(schema, output.table)}
        if output.rejects is not None:
            parts["rejects"] = self._save_table(Rejected, output.rejects)
        if output.arrays:
            arrays = {name: np.asarray(array, order="C") for name, array in output.arrays.items()}
            parts["arrays"] = self._save_object(
                ".safetensors", lambda path: path.write_bytes(safetensors.numpy.save(arrays))
            )
        if output.markdown_metadata:
            parts["display"] = self._save_object(
                ".json", lambda path: path.write_text(json.dumps(dict(output.markdown_metadata)))
            )
        watched_hashes = {str(path): hash_file(path) for path in output.watched_paths}
        column_hashes = {
            column.name: hash_values(column.to_list()) for column in output.table if schema.has_column_hashes()
        }
        return MaterializationRecord(
            fingerprint,
            parts,
            output.table.height,
            dict(output.warnings),
            list(output.notes),
            output.retry_reason,
            watched_hashes,
            column_hashes,
            output.expires_at,
            list(output.details),
        )

    def verify_checksums(self, record: MaterializationRecord, parts: Iterable[str] | None = None) -> bool:
        """Return whether the files of `parts` (by default, all) exist and have the hashes in their names."""
        return all(self._verify_checksum(record.parts[part]) for part in parts or record.parts if part in record.parts)

    def scan_table(self, record: MaterializationRecord, part: str = "table") -> pl.LazyFrame:
        """Return a lazy scan of the Parquet file of `part` of `record`."""
        return pl.scan_parquet(self.object_directory / record.parts[part], glob=False, hive_partitioning=False)

    def read_display(self, record: MaterializationRecord) -> dict[str, str]:
        """Return the stored `Output.display` of `record`, or an empty dict."""
        return (
            json.loads((self.object_directory / record.parts["display"]).read_bytes())
            if "display" in record.parts
            else {}
        )

    def read_asset(self, record: MaterializationRecord, annotation: Any = pl.DataFrame) -> Any:
        """Return the asset as `annotation`: `pl.DataFrame`, `pl.LazyFrame`, `Columns`, `Rejects` or `Output`."""
        if annotation == UpstreamRejects:
            from geoassets.schemas.sources import Rejected

            return (
                self.scan_table(record, "rejects").collect()
                if "rejects" in record.parts
                else Rejected.create_empty_frame()
            )
        if annotation is StepOutput:
            file_name = record.parts.get("arrays")
            arrays = safetensors.numpy.load_file(self.object_directory / file_name) if file_name else {}
            return StepOutput(self.read_asset(record), arrays=arrays)
        if columns := ColumnSelection.from_annotation(annotation):
            return self.scan_table(record).select(*columns).collect()
        return self.scan_table(record) if annotation is pl.LazyFrame else self.scan_table(record).collect()

    @cached_property
    def _verified_signatures(self) -> dict[str, str]:
        """The stat signature of each stored file when its checksum was last verified."""
        return read_json(self.root / "intact.json") or {}

    def _verify_checksum(self, file_name: str) -> bool:
        path = self.object_directory / file_name
        try:
            stat_signature = format_stat_signature(path.stat())
            if self._verified_signatures.get(file_name) != stat_signature and hash_file(path) != path.stem:
                return False
        except FileNotFoundError:
            return False
        self._verified_signatures[file_name] = stat_signature
        return True

    def _save_table(self, schema: "type[Table]", table: pl.DataFrame) -> str:
        # Equal tables must give equal bytes, however they were chunked.
        validated = schema.validate(table, cast=True).rechunk()
        return self._save_object(
            ".parquet", lambda path: validated.write_parquet(path, row_group_size=250_000, statistics=False)
        )

    def _save_object(self, suffix: str, write: Callable[[Path], object]) -> str:
        with reserve_temporary_path(self.object_directory) as temporary_path:
            write(temporary_path)
            fsync_path(temporary_path)
            path = temporary_path.replace(self.object_directory / (hash_file(temporary_path) + suffix))
        self._verified_signatures[path.name] = format_stat_signature(path.stat())
        return path.name

    def _read_manifest(self, manifest_kind: ManifestKind) -> dict[str, MaterializationRecord] | None:
        """Return a manifest's records: empty if its file is missing, and None if it is corrupt."""
        try:
            return parse_records((self.root / f"{manifest_kind}.json").read_bytes())
        except FileNotFoundError:
            return {}
