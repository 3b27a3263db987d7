"""Finding a city's stale assets and the reasons, for the command line, the schedule and the sensors."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from geoassets.common.hashes import hash_file, hash_values
from geoassets.common.output import ColumnSelection, StepOutput, UpstreamRejects
from geoassets.common.versions import CODE_HASH_KEY
from geoassets.config.load import load_settings
from geoassets.config.section import Section, Settings
from geoassets.pipeline.repair import needs_repair
from geoassets.pipeline.step import Step
from geoassets.storage.inputs import CityFiles
from geoassets.storage.records import MaterializationRecord
from geoassets.storage.store import CityStore

FILES_FINGERPRINT_KEY = "its files"
"""The fingerprint key for a step's input files. Users see it in the message "its files changed"."""


class StaleCause(Enum):
    """The category of the reason why an asset is stale."""

    NEVER_BUILT = auto()
    DAMAGED = auto()
    CHANGED = auto()
    INCOMPLETE = auto()
    """The result is usable, but a service was unavailable or its response has expired."""
    UPSTREAM_STALE = auto()


@dataclass(frozen=True)
class Staleness:
    """The reason why an asset must be computed. `description` is only for display; branch on `cause`."""

    cause: StaleCause
    description: str

    def __str__(self) -> str:
        return self.description


_NEVER_BUILT = Staleness(StaleCause.NEVER_BUILT, "never built")


def hash_settings(sections: Iterable[type[Section]], settings: Settings) -> dict[str, str]:
    """Return a hash of the values of each of `sections`, keyed by its description for users."""
    return {
        f"the {section.key} setting": hash_values(settings[section].model_dump(mode="json")) for section in sections
    }


def hash_upstream_assets(upstream: Mapping[str, Any], records: Mapping[str, MaterializationRecord]) -> dict[str, str]:
    """Return, by asset name, a hash of the parts or columns that its annotation in `upstream` selects."""
    hashes = {}
    for name, annotation in upstream.items():
        if annotation == UpstreamRejects:
            parts = ["rejects"]
        elif annotation is StepOutput:
            parts = ["table", "arrays"]
        else:
            parts = ["table"]
        if columns := ColumnSelection.from_annotation(annotation):
            hashes[name] = hash_values([records[name].columns.get(column) for column in columns])
        else:
            hashes[name] = "+".join(records[name].parts.get(part, "") for part in parts)
    return hashes


def describe_changed_inputs(record: MaterializationRecord, fingerprint: Mapping[str, str]) -> str | None:
    """Return a description of the inputs that changed between `record` and `fingerprint`, or None if none did."""
    changed_inputs = [
        input_name for input_name, input_hash in fingerprint.items() if record.fingerprint.get(input_name) != input_hash
    ]
    changed_inputs += [
        path
        for path, recorded_hash in record.watched.items()
        if Path(path).exists() and hash_file(Path(path)) != recorded_hash
    ]
    if (
        CODE_HASH_KEY in changed_inputs
    ):  # Changed code may have different inputs, so listing changed inputs would mislead.
        return "its code changed"
    return f"{', '.join(changed_inputs)} changed" if changed_inputs else None


class CityState:
    """The current settings, input files and records of a city. `steps` must be in topological order."""

    def __init__(self, store: CityStore, steps: Sequence[Step], previous_files: CityFiles | None = None) -> None:
        """Files that have not changed since the listing `previous_files` are not hashed again."""
        self.store = store
        self.steps = steps
        self.files = (
            CityFiles(store.input_directory, previous_files.to_hash_cache()) if previous_files else store.scan_inputs()
        )
        self.settings = load_settings(store.input_directory)
        built_records = store.read_records("built") or store.read_records("manifest")
        self.records = {step.name: built_records[step.name] for step in steps if step.name in built_records}

    def compute_fingerprint(self, step: Step) -> dict[str, str]:
        """Return a hash of each input of `step`. Its upstream assets must have been built."""
        return {
            **step.versions,
            **hash_settings(step.sections, self.settings),
            **(
                {FILES_FINGERPRINT_KEY: hash_values(self.files.compute_content_hashes(step.files.matches))}
                if step.files
                else {}
            ),
            **hash_upstream_assets(step.upstream, self.records),
        }

    def get_staleness(self, step: Step, retry_incomplete: bool = True) -> Staleness | None:
        """Return why the record of `step` cannot be reused with its current inputs, or None if it can."""
        record = self.records.get(step.name)
        if record is None:
            return _NEVER_BUILT
        if not self.store.verify_checksums(record):
            return Staleness(StaleCause.DAMAGED, "its stored file is missing or damaged")
        if change := describe_changed_inputs(record, self.compute_fingerprint(step)):
            return Staleness(StaleCause.CHANGED, change)
        is_expired = record.expires_at is not None and record.expires_at <= time.time()
        retry_reason = record.retry or ("its result has expired" if is_expired else None)
        return Staleness(StaleCause.INCOMPLETE, retry_reason) if retry_incomplete and retry_reason else None

    def find_stale_assets(self, retry_incomplete: bool = True) -> dict[str, Staleness]:
        """Return the reason for each stale asset and each of its descendants, in topological order.

        If `retry_incomplete` is false, an asset whose only `StaleCause` is `INCOMPLETE` counts as fresh.
        """
        stale: dict[str, Staleness] = {}
        for step in self.steps:
            stale_upstream = next((name for name in step.upstream if name in stale), None)
            if stale_upstream:
                upstream_reason = Staleness(StaleCause.UPSTREAM_STALE, f"follows {stale_upstream}")
                stale[step.name] = upstream_reason if step.name in self.records else _NEVER_BUILT
            elif reason := self.get_staleness(step, retry_incomplete):
                stale[step.name] = reason
        return stale

    def is_committed(self) -> bool:
        """Return whether the built records equal the manifest, and no stored data needs repair."""
        return self.records == self.store.read_records("manifest") and not needs_repair(self.store)

    def needs_run(self, retry_incomplete: bool = True) -> bool:
        """Return whether any asset is stale or uncommitted. `retry_incomplete` is as in `find_stale_assets`."""
        return bool(self.find_stale_assets(retry_incomplete)) or not self.is_committed()
