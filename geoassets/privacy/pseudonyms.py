"""Replacements for user and trajectory ids that cannot be recomputed without the data directory's secret."""

import hmac
from dataclasses import dataclass

import numpy as np
import polars as pl

_MIN_TRAJECTORY_PSEUDONYM = 1_000_000_001
"""Greater than real trajectory ids, so that `geoassets score` can recognise a pseudonym. It fits in 32 bits."""


@dataclass(frozen=True)
class Pseudonyms:
    """One city's pseudonyms. They differ between cities, so two exports cannot be joined by user."""

    secret: bytes
    city: str

    def pseudonymize_user_ids(self, user_ids: pl.Series) -> dict[str, str]:
        """Return the pseudonym of each distinct user. It stays the same when other users are added or removed."""
        return {user_id: f"user{self._compute_hmac(user_id) % 10**18:018}" for user_id in user_ids.unique()}

    def pseudonymize_trajectory_ids(self, trajectory_ids: pl.Series) -> dict[str, str]:
        """Map `trajectory_ids` to a keyed permutation of integers, because their original order reveals the user."""
        ids = trajectory_ids.unique().sort()
        numbers = _MIN_TRAJECTORY_PSEUDONYM + np.random.default_rng(self._compute_hmac("")).permutation(len(ids))
        return dict(zip(ids, map(str, numbers.tolist()), strict=True))

    def _compute_hmac(self, text: str) -> int:
        return int.from_bytes(hmac.digest(self.secret, f"{self.city}/{text}".encode(), "sha256"))
