"""Decode the nodes, ways and relations of a PBF file that Osmium has written in the format `PBF_FORMAT`.

Osmium's Python objects cost microseconds each, and GDAL hides the ids of a way's nodes. The field numbers are those of
OpenStreetMap's `fileformat.proto` and `osmformat.proto`.
"""

import json
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from geoassets.maps.protobuf import Fields

PBF_FORMAT = "pbf,pbf_compression=none,pbf_dense_nodes=true,add_metadata=version,history=true"
_BATCH_BYTES = 8 << 20
_UNITS_PER_DEGREE = 1e7
_JSON_ESCAPES = {text: json.dumps(text)[1:-1] for text in ('"', "\\", *map(chr, range(32)))}
_WAY_MEMBER_TYPE = 1
_GEOMETRY_ROLES = ("", "outer", "inner", "forward", "backward", "route", "main")
"""The roles of the ways that form an area or a route, unlike a route's platforms."""


class _Field(IntEnum):
    BLOB_SIZE, BLOB_RAW = 3, 1
    STRING_TABLE, STRING, GROUP = 1, 1, 2
    DENSE_NODES, WAY, RELATION = 2, 3, 4
    ID, KEYS, VALUES, INFO = 1, 2, 3, 4
    DENSE_INFO, LATITUDES, LONGITUDES, DENSE_TAGS = 5, 8, 9, 10
    VERSION, VISIBLE = 1, 6
    NODE_IDS, ROLES, MEMBER_IDS, MEMBER_TYPES = 8, 8, 9, 10


def read_pbf_batches(path: Path) -> Iterator[tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]]:
    """Yield at least one batch of the nodes, ways and relations in `path`, with the columns of `Elements`."""
    with path.open("rb") as file:
        blobs, byte_count = [], 0
        while header_size := int.from_bytes(file.read(4)):
            header = _wrap_messages([file.read(header_size)])
            blob = file.read(header.select(_Field.BLOB_SIZE).decode_integers()[0][0])
            if b"OSMData" in header.buffer.tobytes():
                blobs.append(blob)
                byte_count += len(blob)
            if byte_count > _BATCH_BYTES:
                yield _Blocks(blobs).decode_elements()
                blobs, byte_count = [], 0
        yield _Blocks(blobs).decode_elements()


def _wrap_messages(messages: list[bytes]) -> Fields:
    offsets = np.cumsum([0, *map(len, messages)])
    return Fields(np.frombuffer(b"".join(messages), np.uint8), np.arange(len(messages)), offsets[:-1], offsets[1:])


def _group_values(values: pl.Series | np.ndarray, offsets: np.ndarray) -> pl.Series:
    """Return the lists `values[offsets[i]:offsets[i + 1]]`."""
    return pl.Series(pa.LargeListArray.from_arrays(offsets, pl.Series(values).to_arrow()))


class _Blocks:
    """The data blocks in `blobs`. Osmium writes one group of elements per block."""

    def __init__(self, blobs: list[bytes]) -> None:
        blocks = _wrap_messages(blobs).select(_Field.BLOB_RAW)
        self._groups = blocks.select(_Field.GROUP)
        strings = blocks.select(_Field.STRING_TABLE).select(_Field.STRING, is_repeated=True)
        self._string_offsets = np.searchsorted(strings.parents, np.arange(len(blocks)))
        self._strings = strings.decode_strings().str.replace_many(_JSON_ESCAPES)

    def decode_elements(self) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        """Return the tables of nodes, ways and relations."""
        ways, relations = (self._groups.select(number, is_repeated=True) for number in (_Field.WAY, _Field.RELATION))
        node_ids = _group_values(*ways.select(_Field.NODE_IDS).decode_integers(is_delta_coded=True))
        return (
            self._decode_nodes(self._groups.select(_Field.DENSE_NODES)),
            self._decode_common_columns(ways).with_columns(node_ids=node_ids),
            self._decode_common_columns(relations).with_columns(way_ids=self._decode_way_members(relations)),
        )

    def _decode_nodes(self, nodes: Fields) -> pl.DataFrame:
        ids, lon, lat = (
            nodes.select(number).decode_integers(is_delta_coded=True)[0]
            for number in (_Field.ID, _Field.LONGITUDES, _Field.LATITUDES)
        )
        # The keys and values of each node are followed by a 0.
        tags = nodes.select(_Field.DENSE_TAGS)
        is_string = tags.decode_integers()[0] != 0
        keys, values = self._decode_string_indices(tags, nodes)[0][is_string].reshape(-1, 2).T
        offsets = np.append(0, np.flatnonzero(~is_string) - np.arange(len(ids))) // 2
        table = self._build_table(ids, nodes.select(_Field.DENSE_INFO), keys, values, offsets)
        return table.with_columns(lon=lon / _UNITS_PER_DEGREE, lat=lat / _UNITS_PER_DEGREE)

    def _decode_common_columns(self, elements: Fields) -> pl.DataFrame:
        keys, offsets = self._decode_string_indices(elements.select(_Field.KEYS), elements)
        values, _ = self._decode_string_indices(elements.select(_Field.VALUES), elements)
        ids, _ = elements.select(_Field.ID).decode_integers()
        return self._build_table(ids, elements.select(_Field.INFO), keys, values, offsets)

    def _decode_way_members(self, relations: Fields) -> pl.Series:
        roles, offsets = self._decode_string_indices(relations.select(_Field.ROLES), relations)
        is_way = relations.select(_Field.MEMBER_TYPES).decode_integers()[0] == _WAY_MEMBER_TYPE
        is_kept = is_way & self._strings.gather(roles).is_in(_GEOMETRY_ROLES).to_numpy()
        member_ids, _ = relations.select(_Field.MEMBER_IDS).decode_integers(is_delta_coded=True)
        return _group_values(member_ids[is_kept], np.append(0, np.cumsum(is_kept))[offsets])

    def _decode_string_indices(self, field: Fields, elements: Fields) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices into the strings of all blocks in `field` of `elements`, and each element's offset."""
        indices, offsets = field.decode_integers()
        return indices + self._string_offsets[elements.parents].repeat(np.diff(offsets)), offsets

    def _build_table(
        self, ids: np.ndarray, info: Fields, keys: np.ndarray, values: np.ndarray, tag_offsets: np.ndarray
    ) -> pl.DataFrame:
        tags = pl.select(pl.format('"{}":"{}"', self._strings.gather(keys), self._strings.gather(values))).to_series()
        return pl.DataFrame(
            {
                "id": ids,
                "version": info.select(_Field.VERSION).decode_integers()[0].astype(np.int32),
                "is_deleted": info.select(_Field.VISIBLE).decode_integers()[0] == 0,
                "osm_tags": _group_values(tags, tag_offsets).list.join(","),
            }
        )
