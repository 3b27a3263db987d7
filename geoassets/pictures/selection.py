"""Selection of the pictures that represent each place."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import chain
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from geoassets.common.files import read_json, write_text_atomically
from geoassets.common.flickr import build_flickr_page_url, is_flickr_user_id
from geoassets.common.hashes import hash_values
from geoassets.common.output import StepOutput
from geoassets.common.parallelism import map_in_threads
from geoassets.common.reason_codes import ReasonCode
from geoassets.common.urls import has_credentials
from geoassets.common.versions import get_code_versions
from geoassets.common.workspace import Workspace
from geoassets.config.pictures import PictureSelectionSettings
from geoassets.inputs.file_groups import get_download_path, is_download, is_place_picture
from geoassets.inputs.formats.images import InvalidPictureError
from geoassets.inputs.parsing.rows import Reject, build_rejects
from geoassets.mining.edits import list_all_poi_ids
from geoassets.pictures.faces import measure_largest_face
from geoassets.pictures.placeholders import PLACEHOLDER_REASON, is_placeholder
from geoassets.privacy.pictures import parse_licence
from geoassets.schemas.pictures import Pictures


class PictureCandidate(NamedTuple):
    """A picture file that may be selected for a place, with its attribution."""

    file: str
    user_id: str | None = None
    licence: str | None = None
    owner_name: str | None = None
    page_url: str | None = None
    url: str | None = None
    """The URL from which the file was downloaded, if any."""


def order_photos_round_robin(
    photos: pl.LazyFrame, photo_pois: pl.LazyFrame, predicate: pl.Expr
) -> dict[str, pl.DataFrame]:
    """Return the photos that match `predicate` by `poi_id`, ordered round-robin over users.

    Within each round, photos whose licence allows commercial use, and so display in the report, come first.
    """
    matched_photos = (
        photos.with_columns(photo_index=pl.int_range(pl.len(), dtype=pl.Int32))
        .filter(predicate & ~pl.col("is_video"))
        .select("photo_index", "photo_id", "user_id", "picture", "url", "licence", "owner_name", "page_url")
        .join(photo_pois.select("photo_index", "poi_id"), on="photo_index", maintain_order="left")
        .collect()
    )
    licences = {text: parse_licence(text, is_flickr=True) for text in matched_photos["licence"].drop_nulls().unique()}
    commercial_use_licences = [text for text, licence in licences.items() if licence and not licence.is_non_commercial]
    is_restricted = ~pl.col("licence").is_in(commercial_use_licences).fill_null(False)
    ordered_photos = matched_photos.sort(pl.int_range(pl.len()).over("poi_id", "user_id"), is_restricted, "photo_index")
    return {
        str(poi_id): place_photos
        for (poi_id,), place_photos in ordered_photos.partition_by("poi_id", as_dict=True).items()
    }


def _build_candidate(file: str, photo: Mapping[str, Any]) -> PictureCandidate:
    """Return the candidate for `file`. Missing attribution of a Flickr `photo` is derived from its ids."""
    user_id, owner_name, page_url = photo["user_id"], photo["owner_name"], photo["page_url"]
    if page_url and (not page_url.startswith(("https://", "http://")) or has_credentials(page_url)):
        page_url = None
    if is_flickr_user_id(user_id):
        owner_name = owner_name or user_id
        page_url = page_url or build_flickr_page_url(user_id, photo["photo_id"])
    return PictureCandidate(
        file, user_id, photo["licence"], owner_name, page_url, photo["url"] if is_download(file) else None
    )


def select_pictures(
    workspace: Workspace,
    pois: pl.DataFrame,
    settings: PictureSelectionSettings,
    photos: pl.LazyFrame,
    photo_pois: pl.LazyFrame,
) -> StepOutput:
    """Return the `pictures` table and its rejects. Files under `pictures/` take precedence over users' photos."""
    predicate = pl.col("picture").is_not_null()
    if any(map(is_download, workspace.file_hashes)):
        predicate |= pl.col("url").is_not_null()
    photos_by_poi = order_photos_round_robin(photos, photo_pois, predicate)
    files_by_poi = _group_files_by_poi(workspace)

    def iter_photo_candidates(poi_id: str) -> Iterator[PictureCandidate]:
        if poi_id not in photos_by_poi:
            return
        for photo in photos_by_poi[poi_id].iter_rows(named=True):
            path, url = photo["picture"], photo["url"]
            possible_paths = [path, f"photos/{path}"] if path else []
            if url:
                possible_paths.append(get_download_path(url))
            existing_paths = [name for name in possible_paths if name in workspace.file_hashes]
            if existing_paths or path:
                yield _build_candidate(existing_paths[0] if existing_paths else path, photo)

    candidates_by_poi: dict[str, Iterable[PictureCandidate]] = {
        poi_id: chain(
            *(files_by_poi.get(_normalise_id(alias_id), []) for alias_id in (poi_id, *merged_ids)),
            iter_photo_candidates(poi_id),
        )
        for poi_id, merged_ids in pois.select("poi_id", "merged_ids").iter_rows()
        if poi_id in photos_by_poi
        or (files_by_poi and any(_normalise_id(alias_id) in files_by_poi for alias_id in (poi_id, *merged_ids)))
    }
    return _select_candidates(workspace, candidates_by_poi, settings)


def select_new_place_pictures(
    workspace: Workspace, pois: pl.DataFrame, new_pois: pl.DataFrame, settings: PictureSelectionSettings
) -> StepOutput:
    """Return the `new_poi_pictures` table and its rejects, which include files that match no place id."""
    files_by_poi = _group_files_by_poi(workspace)
    selection_output = _select_candidates(
        workspace, {poi_id: files_by_poi.get(_normalise_id(poi_id), []) for poi_id in new_pois["poi_id"]}, settings
    )
    existing_ids = {
        _normalise_id(poi_id) for poi_id in chain(list_all_poi_ids(pois), new_pois["poi_id"]) if files_by_poi
    }
    unmatched_files = build_rejects(
        (candidate.file, None, ReasonCode.UNKNOWN_PLACE, "its folder is named after no place's id")
        for directory_id, candidates in files_by_poi.items()
        if directory_id not in existing_ids
        for candidate in candidates
    )
    assert selection_output.rejects is not None
    return StepOutput(selection_output.table, rejects=pl.concat([selection_output.rejects, unmatched_files]))


def _normalise_id(poi_id: str) -> str:
    """Return `poi_id` percent-decoded and in NFC, because macOS decomposes accents in file names."""
    return unicodedata.normalize("NFC", unquote(poi_id))


def _group_files_by_poi(workspace: Workspace) -> dict[str, list[PictureCandidate]]:
    """Return the files under `pictures/` by the normalised id in their path.

    Ids are only compared with the names of existing files, and never joined to a path, which rules out path traversal.
    """
    files_by_poi: dict[str, list[PictureCandidate]] = {}
    for name in filter(is_place_picture, workspace.file_hashes):
        path = PurePosixPath(name)
        files_by_poi.setdefault(_normalise_id(path.parts[1] if len(path.parts) > 2 else path.stem), []).append(
            PictureCandidate(name)
        )
    return files_by_poi


def _select_candidates(
    workspace: Workspace, candidates_by_poi: dict[str, Iterable[PictureCandidate]], settings: PictureSelectionSettings
) -> StepOutput:
    """Return up to `settings.max_per_place` usable, distinct candidates per place, with the rejects."""
    rejects: list[Reject] = []

    def select_for_place(poi_id: str) -> list[dict[str, Any]]:
        selected_by_hash: dict[str, PictureCandidate] = {}
        for candidate in candidates_by_poi[poi_id]:
            if rejection := _find_rejection_reason(workspace, candidate, settings):
                rejects.append((candidate.file, None, *rejection))
            else:
                selected_by_hash.setdefault(workspace.file_hashes[candidate.file], candidate)
            if len(selected_by_hash) == settings.max_per_place:
                break
        return [
            {"poi_id": poi_id, "content_hash": content_hash, **candidate._asdict()}
            for content_hash, candidate in selected_by_hash.items()
        ]

    table = pl.DataFrame(
        list(chain(*map_in_threads(select_for_place, candidates_by_poi))), Pictures.get_polars_schema()
    )
    return StepOutput(table, rejects=build_rejects(sorted(rejects)))


@cache
def _get_detector_version() -> str:
    return hash_values(get_code_versions([measure_largest_face.__module__]))


def _find_rejection_reason(
    workspace: Workspace, candidate: PictureCandidate, settings: PictureSelectionSettings
) -> tuple[ReasonCode, str] | None:
    """Return the code and the reason for rejecting `candidate`, or None if it is usable."""
    if (name := candidate.file) not in workspace.file_hashes:
        return ReasonCode.UNUSABLE_PICTURE, "no such picture inside the city's folder"
    if candidate.url and is_placeholder(workspace.input_directory / name, candidate.url, candidate.user_id):
        return ReasonCode.UNUSABLE_PICTURE, PLACEHOLDER_REASON
    cache_path = workspace.cache_directory / "faces" / _get_detector_version() / f"{workspace.file_hashes[name]}.json"
    if (face_fraction := read_json(cache_path)) is None:
        try:
            face_fraction = measure_largest_face(workspace.input_directory / name)
            write_text_atomically(cache_path, json.dumps(face_fraction))
        except InvalidPictureError as error:
            return ReasonCode.UNUSABLE_PICTURE, str(error)
    if face_fraction > settings.max_face_share:
        return ReasonCode.SELFIE, f"selfie: a face covers {face_fraction:.0%} of the frame"
    return None
