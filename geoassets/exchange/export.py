"""Export a published city as files for other tools."""

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import polars as pl

from geoassets.common.credit import OSM_LICENCE_URL, get_place_credit
from geoassets.common.errors import UserError, convert_file_errors, format_suggestions
from geoassets.common.files import create_writable_directory, read_json
from geoassets.common.output import CityTables
from geoassets.common.spreadsheets import write_frame_csv
from geoassets.config.load import load_settings
from geoassets.exchange.benchmark_formats import BenchmarkFormatWriter
from geoassets.exchange.exported_city import ExportedCity
from geoassets.privacy.pseudonyms import Pseudonyms
from geoassets.privacy.settings import redact_settings

EXPORT_FORMATS = ("lim", "chen", "geojson", "geoparquet", "geopackage", "splits")
_MANIFEST_NAME = "manifest.json"


@dataclass(frozen=True)
class ExportOptions:
    """The formats of an export, its privacy options, and the time zone for Unix timestamps."""

    formats: Sequence[str]
    pseudonyms: Pseudonyms | None
    """None keeps the real user and photo ids."""
    include_withheld: bool
    epoch_zone: str


def export_city(city_tables: CityTables, inputs: Path, target: Path, options: ExportOptions) -> list[str]:
    """Write a subdirectory per format and a manifest to the directory `target`, and return the notes for the user.

    `inputs` is the city's input directory.
    """
    if unknown_formats := sorted(set(options.formats) - set(EXPORT_FORMATS)):
        hint = format_suggestions(unknown_formats[0], EXPORT_FORMATS)
        raise UserError(f"Unknown format {unknown_formats[0]!r}.{hint} Choose from {', '.join(EXPORT_FORMATS)}.")
    previous_files = _list_replaceable_files(target, inputs.parent)
    city = ExportedCity(city_tables, options.pseudonyms, options.include_withheld)
    credit = get_place_credit(city.read_table("pois"), city.read_table("new_pois"))
    withheld_counts = city.count_withheld()
    with tempfile.TemporaryDirectory() as temporary_directory:
        staging_directory = Path(temporary_directory)
        notes = _write_formats(city, inputs.name, staging_directory, options, credit)
        if withheld_counts["places"] and not options.include_withheld:
            notes.append(
                f"Omitted {withheld_counts['places']:,} withheld places and their {withheld_counts['stops']:,} stops. "
                "For the full counts, add --include-withheld."
            )
        manifest = {
            "geoassets": version("geoassets"),
            "city": inputs.name,
            "ids_replaced": options.pseudonyms is not None,
            "withheld": withheld_counts | {"included": options.include_withheld},
            "epoch_zone": options.epoch_zone,
            "notes": notes,
            **({"attribution": credit} if credit else {}),
            "settings": redact_settings(load_settings(inputs)),
            "sha256": _compute_checksums(staging_directory),
        }
        (staging_directory / _MANIFEST_NAME).write_text(json.dumps(manifest, indent=2))
        _replace_export(staging_directory, target, previous_files)
    return notes


def _replace_export(staging_directory: Path, target: Path, previous_files: Sequence[str]) -> None:
    """Copy the files of `staging_directory` to `target`, in place of its `previous_files`."""
    with convert_file_errors(target):
        target.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds individuals' trips.
        create_writable_directory(target)
        for name in previous_files:  # Otherwise a previous export's files with real ids could remain.
            (target / name).unlink()
        # `shutil.copytree` would reduce each error to its text.
        for path in sorted(staging_directory.rglob("*")):
            target_path = target / path.relative_to(staging_directory)
            if path.is_dir():
                target_path.mkdir(exist_ok=True)
            else:
                shutil.copyfile(path, target_path)


def _write_formats(
    city: ExportedCity, city_name: str, staging_directory: Path, options: ExportOptions, credit: str | None
) -> list[str]:
    """Write each format to its subdirectory of `staging_directory`, and return the notes for the user."""
    notes = _write_benchmark_formats(city, city_name, staging_directory, options)
    _write_geo_formats(city, staging_directory, options.formats, credit)
    if "geopackage" in options.formats:
        from geoassets.exchange.geopackage import write_geopackage

        write_geopackage(city.source, _ensure_directory(staging_directory / "geopackage") / f"{city_name}.gpkg")
    if "splits" in options.formats:
        from geoassets.exchange.splits import write_splits

        write_splits(_ensure_directory(staging_directory / "splits"), city)
    if credit:  # A format's directory may be redistributed without the manifest.
        for directory in list(staging_directory.iterdir()):
            (directory / "ATTRIBUTION.txt").write_text(f"{credit}\n{OSM_LICENCE_URL}\n", encoding="utf-8")
    return notes


def _ensure_directory(directory: Path) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def _compute_checksums(directory: Path) -> dict[str, str]:
    files = sorted(path for path in directory.rglob("*") if path.is_file() and path != directory / _MANIFEST_NAME)
    return {path.relative_to(directory).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def _list_replaceable_files(output_directory: Path, cities_directory: Path) -> list[str]:
    """Return the unmodified files of a previous export. Raise `UserError` if any other file would be replaced."""
    if output_directory.resolve().is_relative_to(cities_directory):
        raise UserError(f"{output_directory} is inside the input directory. Choose another directory with --out.")
    manifest_path = output_directory / _MANIFEST_NAME
    manifest = read_json(manifest_path) if manifest_path.exists() else {"sha256": {}}
    expected_checksums = manifest.get("sha256") if isinstance(manifest, dict) else None
    actual_checksums = {
        f"{name}/{file}": checksum
        for name in EXPORT_FORMATS
        for file, checksum in _compute_checksums(output_directory / name).items()
    }
    if expected_checksums is None or not actual_checksums.items() <= expected_checksums.items():
        raise UserError(
            f"{output_directory} has files that this export would overwrite. Choose another directory with --out."
        )
    return list(actual_checksums)


def _write_benchmark_formats(
    city: ExportedCity, city_name: str, staging_directory: Path, options: ExportOptions
) -> list[str]:
    write_functions = {"lim": BenchmarkFormatWriter.write_lim, "chen": BenchmarkFormatWriter.write_chen}
    if not (formats := [name for name in write_functions if name in options.formats]):
        return []
    writer = BenchmarkFormatWriter(city.read_table, options.epoch_zone)
    if writer.stops.is_empty():
        cause = (
            "all its stops are withheld" if city.source.read_table("trajectory_stops")["arrived_at"].count() else None
        )
        reason = (
            f"Lim's and Chen's formats need trajectories, and {cause or 'the city has no visit with a time of day'}."
        )
        if len(formats) == len(options.formats):
            raise UserError(reason)
        return [reason]
    for name in formats:
        write_functions[name](writer, _ensure_directory(staging_directory / name), re.sub(r"[^\w-]", "_", city_name))
        if any(poi_id != number for poi_id, number in writer.integer_poi_ids.items()):
            id_mapping = pl.DataFrame(
                {"poiID": writer.integer_poi_ids.values(), "poi_id": writer.integer_poi_ids.keys()}
            )
            write_frame_csv(id_mapping, staging_directory / name / "poi_ids.csv")
    if gap_stop_count := writer.count_dst_gap_stops():
        return [f"{gap_stop_count} stops fall in an hour that {writer.zone} skips, and were moved to just before it."]
    return []


def _write_geo_formats(city: ExportedCity, staging_directory: Path, formats: Sequence[str], credit: str | None) -> None:
    if not {"geojson", "geoparquet"} & set(formats):
        return
    from geoassets.common.geojson import format_feature_collection
    from geoassets.exchange.geo_frames import build_places_frame, build_trajectories_frame

    places = build_places_frame(city.read_table)
    attribution = {"attribution": credit} if credit else {}
    frames = {
        "places": places.drop(columns="outline"),
        "outlines": places[["poi_id", "name", "outline"]].dropna().set_geometry("outline"),
        "trajectories": build_trajectories_frame(*map(city.read_table, ("trajectories", "trajectory_stops", "pois"))),
    }
    for name, frame in frames.items():
        if len(frame) and "geojson" in formats:
            properties = frame.drop(columns=frame.geometry.name).astype(object)
            records = properties.where(properties.notna(), None).to_dict("records")
            text = format_feature_collection(frame.geometry.to_numpy(), records, credit)
            (_ensure_directory(staging_directory / "geojson") / f"{name}.geojson").write_text(text, encoding="utf-8")
        if len(frame) and "geoparquet" in formats:
            frame.attrs = attribution
            frame.to_parquet(_ensure_directory(staging_directory / "geoparquet") / f"{name}.parquet")
