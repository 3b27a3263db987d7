"""Integer encodings and hashes of strings, for code in which arrays are faster than data frames."""

import hashlib

import numpy as np
import polars as pl


def encode_strings(strings: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Return the index of each of `strings` among the sorted distinct values, and those values."""
    categories = strings.unique().sort()
    return find_string_indices(strings, categories), categories


def find_string_indices(strings: pl.Series, categories: pl.Series) -> np.ndarray:
    """Return the index of each of `strings` in `categories`, or -1 if it is absent."""
    return (
        strings.cast(pl.Enum(categories.cast(pl.String)), strict=False)
        .to_physical()
        .cast(pl.Int32)
        .fill_null(-1)
        .to_numpy()
    )


def hash_strings(strings: pl.Series) -> np.ndarray:
    """Return a 60-bit hash of each of `strings`. Unlike polars' hashes, these are stable across versions."""
    return np.array([int(hashlib.sha256(text.encode()).hexdigest()[:15], 16) for text in strings], dtype=np.int64)


def hash_integer_rows(*columns: np.ndarray) -> np.ndarray:
    """Return one 64-bit hash per row of the integer `columns`, using the SplitMix64 finaliser."""
    state = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        state += column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(multiplier)
    return state


def gather_ids(ids: pl.Series, indices: np.ndarray) -> pl.Series:
    """Return the `ids` at `indices`, with null for index -1. Inverts `find_indices`."""
    return ids.extend_constant(None, 1).gather(indices)
