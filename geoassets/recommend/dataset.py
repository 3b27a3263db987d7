"""The training data of a recommender."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from geoassets.common.encoding import encode_strings, find_string_indices, hash_integer_rows, hash_strings
from geoassets.common.output import StepOutput
from geoassets.recommend.content import PlaceContent


@dataclass(frozen=True, eq=False)
class Dataset:
    """All of a city's users and places, with some or all of their visits, as a table and as matrices."""

    visits: pl.DataFrame
    """Sorted by user and time. `user` and `place` index `user_ids` and `pois`; `time` is null if unknown."""
    user_ids: pl.Series
    pois: pl.DataFrame
    content: PlaceContent

    @classmethod
    def from_visits(cls, visits: pl.DataFrame, pois: pl.DataFrame) -> "Dataset":
        """Return a dataset without categories, tags or pictures, for methods that use only the visits."""
        return cls.from_tables(
            visits, pois.with_columns(category=pl.lit(None, pl.String), tags=pl.lit([], pl.List(pl.String)))
        )

    @classmethod
    def from_tables(
        cls,
        visits: pl.DataFrame,
        pois: pl.DataFrame,
        contexts: pl.DataFrame | None = None,
        picture_features: StepOutput | None = None,
        seed: int = 0,
    ) -> "Dataset":
        """Return the dataset of the given pipeline tables. `seed` orders tied or undated visits."""
        user_indices, user_ids = encode_strings(visits["user_id"])
        place_indices = find_string_indices(visits["poi_id"], pois["poi_id"])
        pair_keys = user_indices.astype(np.int64) * pois.height + place_indices
        pair_order = np.argsort(pair_keys, kind="stable")
        index_within_pair = np.empty(len(pair_keys), dtype=np.int64)
        index_within_pair[pair_order] = np.arange(len(pair_keys)) - np.searchsorted(
            pair_keys[pair_order], pair_keys[pair_order]
        )
        tie_breaker = hash_integer_rows(
            hash_strings(user_ids)[user_indices],
            hash_strings(pois["poi_id"])[place_indices],
            index_within_pair,
            index_within_pair * 0 + seed,
        )
        indexed_visits = visits.select(
            "visit_id",
            "user_id",
            "poi_id",
            "arrived_at",
            "has_time",
            "photo_count",
            time=pl.when("has_valid_date").then("arrived_at"),
            user=user_indices,
            place=place_indices,
            shuffle=tie_breaker,
        )
        if contexts is not None:
            indexed_visits = indexed_visits.hstack(contexts.drop("visit_id", "user_id", "poi_id"))
        sorted_visits = indexed_visits.sort("user", "arrived_at", "shuffle").drop("shuffle")
        return cls(sorted_visits, user_ids, pois, PlaceContent.from_tables(pois, picture_features))

    def filter_visits(self, mask: np.ndarray) -> "Dataset":
        """Return a dataset with the same users and places, and only the visits where `mask` is true."""
        return replace(self, visits=self.visits.filter(mask))

    def select_core_columns(self) -> "Dataset":
        """Return a dataset whose visits have only the user, place and time columns, so that copies are small."""
        return replace(self, visits=self.visits.select("user", "place", "time", "has_time"))

    def subsample_users(self, stride: int) -> "Dataset":
        """Return a dataset of every `stride`-th user and only the places that those users visited."""
        visits = self.visits.filter(pl.col("user") % stride == 0)
        places, new_indices = np.unique(visits["place"].to_numpy(), return_inverse=True)
        visits = visits.with_columns(pl.col("user") // stride, place=new_indices.astype(np.int32))
        return Dataset(
            visits, self.user_ids.gather_every(stride), self.pois[places], self.content.select_places(places)
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of places."""
        return len(self.user_ids), self.pois.height

    @cached_property
    def users(self) -> np.ndarray:
        """The user index of each visit."""
        return self.visits["user"].to_numpy()

    @cached_property
    def places(self) -> np.ndarray:
        """The place index of each visit."""
        return self.visits["place"].to_numpy()

    @cached_property
    def user_starts(self) -> np.ndarray:
        """Row offsets: user u has the visits `user_starts[u]:user_starts[u + 1]`."""
        return np.append(0, np.cumsum(np.bincount(self.users, minlength=self.shape[0])))

    @cached_property
    def is_first_visit(self) -> np.ndarray:
        """Whether each visit is its user's first to that place."""
        return pl.Series(self.users.astype(np.int64) * self.shape[1] + self.places).is_first_distinct().to_numpy()

    @cached_property
    def counts(self) -> sparse.csr_matrix:
        """The visit counts, as users × places."""
        ones = np.ones(len(self.users), dtype=np.float32)
        return sparse.csr_matrix((ones, (self.users, self.places)), shape=self.shape)

    @cached_property
    def visited(self) -> sparse.csr_matrix:
        """Users × places, with 1 where the user has visited the place."""
        return self.counts.sign()

    @cached_property
    def visitors(self) -> np.ndarray:
        """The number of distinct visitors of each place."""
        return self.counts.getnnz(axis=0)

    @cached_property
    def spectral_scale(self) -> float:
        """An estimate of the largest singular value of `visited`, by which regularization weights are scaled."""
        direction = self.visitors / max(float(np.linalg.norm(self.visitors)), 1)
        return max(1.0, float(np.linalg.norm(self.visited @ direction)))
