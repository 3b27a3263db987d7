"""Convert OpenStreetMap files to tables of nodes, ways and relations on disk.

The elements are later joined by id, so their order in a file is irrelevant.
"""

import mmap
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import osmium
import polars as pl

from geoassets.maps.pbf import PBF_FORMAT, read_pbf_batches

_START_TAG = re.compile(rb"""<(node|way|relation)((?:\s+[\w:]+\s*=\s*(?:"[^"]*"|'[^']*'))*)""")
_DELETE_ACTION = re.compile(rb"""\saction\s*=\s*["']delete["']""")
_VISIBLE_ATTRIBUTE = re.compile(rb"""\svisible\s*=\s*["']\w+["']""")
_NEGATIVE_ID_RANGE = 1 << 48
"""An editor's new elements have negative ids that are unique only within a file, so each file gets its own range."""


class Elements(NamedTuple):
    """All versions of the elements of some files. Each table has `id`, `version`, `is_deleted` and `osm_tags`.

    `osm_tags` is the text of a JSON object without its braces.
    """

    nodes: pl.LazyFrame
    """With `lon` and `lat`."""
    ways: pl.LazyFrame
    """With the list `node_ids`."""
    relations: pl.LazyFrame
    """With the list `way_ids`, which omits a route's stops and platforms."""

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Return the elements of all `parts`."""
        return cls(*(pl.concat(tables) for tables in zip(*parts, strict=True)))


def convert_extract(path: Path, directory: Path, file_index: int) -> Elements:
    """Return the elements of the extract at `path`, stored in the new `directory`. `file_index` is unique per file."""
    directory.mkdir()
    pbf_path = directory / "uncompressed.osm.pbf"
    with osmium.SimpleWriter(osmium.io.File(pbf_path, PBF_FORMAT)) as writer:
        osmium.apply(_prepare_source(path, directory), writer)
    batch_paths: dict[str, list[Path]] = {name: [] for name in Elements._fields}
    for batch_index, tables in enumerate(read_pbf_batches(pbf_path)):
        for name, table in zip(Elements._fields, tables, strict=True):
            batch_paths[name].append(directory / f"{name}-{batch_index}.arrow")
            _offset_negative_ids(table, file_index * _NEGATIVE_ID_RANGE).write_ipc(batch_paths[name][-1])
    pbf_path.unlink()
    return Elements(*(pl.scan_ipc(paths, glob=False) for paths in batch_paths.values()))


def _offset_negative_ids(table: pl.DataFrame, offset: int) -> pl.DataFrame:
    def shift_ids(ids: pl.Expr) -> pl.Expr:
        return pl.when(ids < 0).then(ids - offset).otherwise(ids)

    if not offset:
        return table
    return table.with_columns(shift_ids(pl.col("id")), pl.col("^.*_ids$").list.eval(shift_ids(pl.element())))


def _prepare_source(path: Path, directory: Path) -> Path:
    """Return a path in `directory` from which Osmium can read the extract at `path`.

    Osmium derives the format from the file's name. It reads `visible="false"`, but not JOSM's `action="delete"`.
    """
    is_xml = path.suffix.lower() == ".osm"
    source_path = directory / ("source.osm" if is_xml else "source.osm.pbf")
    if is_xml and path.stat().st_size:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as xml:
            if xml.find(b"action") >= 0 and _DELETE_ACTION.search(xml):
                source_path.write_bytes(_START_TAG.sub(_mark_invisible_if_deleted, xml))
                return source_path
    source_path.symlink_to(path.resolve())
    return source_path


def _mark_invisible_if_deleted(start_tag: re.Match[bytes]) -> bytes:
    if not _DELETE_ACTION.search(start_tag[0]):
        return start_tag[0]
    return _VISIBLE_ATTRIBUTE.sub(b"", start_tag[0]) + b' visible="false"'


def is_among(values: pl.Expr, ids: pl.Series) -> pl.Expr:
    """Return an expression for whether each of `values` is in `ids`. For mostly ascending ids, this beats hashing."""
    sorted_ids = np.append(np.sort(ids.drop_nulls().to_numpy()), np.iinfo(np.int64).max)
    return values.map_batches(
        lambda batch: pl.Series(sorted_ids[np.searchsorted(sorted_ids, batch)] == batch.to_numpy()),
        pl.Boolean,
        is_elementwise=True,
    )


def collect_current_versions(elements: pl.LazyFrame, ids: pl.Series) -> pl.DataFrame:
    """Return the latest version of each of `elements` that is in `ids` and not deleted, sorted by id."""
    versions = elements.filter(is_among(pl.col("id"), ids)).collect()
    if not (versions["id"].diff() > 0).all():
        versions = versions.sort("id", "version", "is_deleted", maintain_order=True).filter(
            pl.col("id").is_last_distinct()
        )
    return versions.remove("is_deleted").drop("version", "is_deleted")
