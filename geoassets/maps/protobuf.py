"""Decode the same field of many Protocol Buffers messages at once. The input must be well formed."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from geoassets.common.jit import jit_compile

_LENGTH_DELIMITED = 2
"""The wire type of messages, strings and packed numbers. OpenStreetMap's other fields are all varints."""


@dataclass(frozen=True)
class Fields:
    """The encoded values `buffer[starts[i]:stops[i]]`. Value i is a field of the message `parents[i]`."""

    buffer: np.ndarray
    parents: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def select(self, number: int, is_repeated: bool = False) -> "Fields":
        """Return the field `number` of these messages. Unless `is_repeated`, each has one, which is empty if absent."""
        return Fields(self.buffer, *_find_fields(self.buffer, self.starts, self.stops, number, is_repeated))

    def decode_integers(self, is_delta_coded: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return the concatenated varints of all values, and the offsets (n + 1) of the values in them.

        If `is_delta_coded`, each value is a sequence of signed differences.
        """
        return _decode_varints(self.buffer, self.starts, self.stops, is_delta_coded)

    def decode_strings(self) -> pl.Series:
        """Return the values as UTF-8 strings. They must be in ascending order of position."""
        offsets = np.append(0, np.stack([self.starts, self.stops], axis=1))
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.buffer)]
        gaps_and_values = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
        return pl.Series(gaps_and_values).gather_every(2, offset=1).cast(pl.String, strict=False).fill_null("")


@jit_compile(inline="always")
def _read_varint(buffer: np.ndarray, position: int) -> tuple[int, int]:
    """Return the varint at `position`, and the position after it."""
    value, shift = 0, 0
    while True:
        value |= (buffer[position] & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if buffer[position - 1] < 0x80:
            return value, position


@jit_compile()
def _find_fields(
    buffer: np.ndarray, starts: np.ndarray, stops: np.ndarray, number: int, is_repeated: bool
) -> np.ndarray:
    """Return the message index, start and stop (3, n) of each occurrence of the field `number`."""
    capacity = len(starts)
    if is_repeated:
        for message in range(len(starts)):
            capacity += (stops[message] - starts[message]) // 2
    fields, count = np.empty((3, capacity), np.int64), 0
    for message in range(len(starts)):
        position = starts[message]
        if not is_repeated:
            fields[0, count], fields[1, count], fields[2, count] = message, 0, 0
        while position < stops[message]:
            key, start = _read_varint(buffer, position)
            value, position = _read_varint(buffer, start)
            if key & 7 == _LENGTH_DELIMITED:
                start, position = position, position + value
            if key >> 3 == number:
                fields[0, count], fields[1, count], fields[2, count] = message, start, position
                if not is_repeated:
                    break
                count += 1
        count += not is_repeated
    return fields[:, :count].copy()


@jit_compile()
def _decode_varints(
    buffer: np.ndarray, starts: np.ndarray, stops: np.ndarray, is_delta_coded: bool
) -> tuple[np.ndarray, np.ndarray]:
    capacity = 0
    for field in range(len(starts)):
        capacity += stops[field] - starts[field]
    values, offsets, count = np.empty(capacity, np.int64), np.empty(len(starts) + 1, np.int64), 0
    for field in range(len(starts)):
        offsets[field], position, total = count, starts[field], 0
        while position < stops[field]:
            value, position = _read_varint(buffer, position)
            total += (value >> 1) ^ -(value & 1)
            values[count] = total if is_delta_coded else value
            count += 1
    offsets[-1] = count
    return values[:count], offsets
