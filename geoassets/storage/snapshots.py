"""Snapshots of the published database: the current one, and earlier ones that a user has modified."""

import errno
import fcntl
import json
import shutil
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from geoassets.common.errors import UserError
from geoassets.common.files import fsync_path, read_json, reserve_temporary_path, write_text_atomically
from geoassets.common.hashes import hash_file
from geoassets.storage.data_directory import DATABASE_NAME, DataDirectory, list_subdirectories

UNFINISHED_PREFIX = "unfinished-"
_UNSUPPORTED_OPERATION_ERRNOS = errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS


@dataclass(frozen=True)
class SnapshotMetadata:
    """The inputs of a snapshot, and the checksums that detect later changes to it."""

    sources: str
    """A hash of the schemas, table files and SQL scripts."""
    content: str
    """The content hash of the database file."""
    stamp: int
    """The database file's ctime in nanoseconds. While it is unchanged, the file need not be hashed."""
    problems: list[str]
    """One error message for each user script that failed."""
    patterns: list[str] = field(default_factory=list)
    """Globs for the files that the user's scripts read."""
    files: dict[str, str] = field(default_factory=dict)
    """The stat signature of each file that matches `patterns`, by name."""


@dataclass(frozen=True)
class Snapshot:
    """A directory with one published database and its metadata."""

    directory: Path

    @classmethod
    def find_current(cls, data_directory: DataDirectory) -> "Snapshot | None":
        """Return the snapshot that `geoassets.duckdb` links to, or None if nothing is published."""
        return cls(data_directory.database.resolve().parent) if data_directory.database.exists() else None

    @property
    def database(self) -> Path:
        """The path of the database file."""
        return self.directory / DATABASE_NAME

    @property
    def metadata(self) -> SnapshotMetadata | None:
        """The metadata that was written with the snapshot, or None if it is missing or corrupt."""
        fields = read_json(self.directory / "receipt.json")
        return SnapshotMetadata(**fields) if fields else None

    def write_metadata(
        self, source_hash: str, sql_errors: list[str], file_patterns: list[str], stat_signatures: dict[str, str]
    ) -> None:
        """Flush the database to disk, and write its `SnapshotMetadata` with the given fields."""
        fsync_path(self.database)
        metadata = SnapshotMetadata(
            source_hash, hash_file(self.database), self._read_ctime_ns(), sql_errors, file_patterns, stat_signatures
        )
        write_text_atomically(self.directory / "receipt.json", json.dumps(vars(metadata)))

    def is_unmodified(self) -> bool:
        """Return whether the database is unchanged since its publication, and has no write-ahead log."""
        metadata = self.metadata
        if metadata is None or (self.directory / f"{DATABASE_NAME}.wal").exists():
            return False
        return self._read_ctime_ns() == metadata.stamp or hash_file(self.database) == metadata.content

    def is_open_for_writing(self) -> bool:
        """Return whether another process holds DuckDB's exclusive POSIX lock on `database`. Read locks are shared."""
        with self.database.open("rb") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except OSError:
                return True
        return False

    def is_corrupt(self) -> bool:
        """Return whether the database is corrupt. A database that is open for writing is assumed to be intact."""
        if self.is_unmodified() or self.is_open_for_writing():
            return False
        from geoassets.storage.snapshot_recovery import is_readable

        return not is_readable(self.database)

    def _read_ctime_ns(self) -> int:
        return self.database.stat().st_ctime_ns


def check_no_write_ahead_log(data_directory: DataDirectory) -> None:
    """Raise `UserError` if a write-ahead log exists next to the link, since DuckDB would replay it."""
    wal_path = data_directory.root / f"{DATABASE_NAME}.wal"
    if wal_path.exists():
        raise UserError(
            f"{wal_path} has a DuckDB client's uncheckpointed changes, which would be replayed into a new publication. "
            "Close that client (or open and close the database with it), then refresh again."
        )


def swap_database_link(data_directory: DataDirectory, snapshot: Snapshot) -> None:
    """Atomically point the link `geoassets.duckdb` to `snapshot`."""
    check_no_write_ahead_log(data_directory)
    with reserve_temporary_path(data_directory.root) as link:
        try:
            link.symlink_to(snapshot.database.relative_to(data_directory.root))
        except OSError as error:
            if error.errno not in _UNSUPPORTED_OPERATION_ERRNOS:
                raise
            link.touch()  # An immutable directory also gives EPERM. In that case, this raises the true cause.
            raise UserError(
                f"{data_directory.root} does not support symbolic links ({error.strerror}). Move it to a file "
                "system that does."
            ) from None
        if data_directory.database.is_file() and not data_directory.database.is_symlink():
            _preserve_database_copy(data_directory)
        link.replace(data_directory.database)
    fsync_path(data_directory.root)


def prune_snapshots(data_directory: DataDirectory) -> list[str]:
    """Delete the earlier snapshots, except those that a user has modified, and return a notice for each one kept.

    A process that has a deleted snapshot open can continue to read it.
    """
    notices = []
    for snapshot in list_earlier_snapshots(data_directory):
        if snapshot.directory.name.startswith(UNFINISHED_PREFIX) or not snapshot.database.exists():
            shutil.rmtree(snapshot.directory)
        elif snapshot.is_open_for_writing():
            notices.append(
                f"{snapshot.database} was kept, because a program has it open for writing. Close that program."
            )
        elif snapshot.is_unmodified() or not _purge_if_user_modified(snapshot, data_directory):
            shutil.rmtree(snapshot.directory)
        else:
            notices.append(
                f"{snapshot.database} was kept, because it was modified. To have your own tables in every "
                f"publication, put their SQL in {data_directory.user_sql}; then delete that snapshot's folder."
            )
    return notices


def list_earlier_snapshots(data_directory: DataDirectory) -> list[Snapshot]:
    """Return all snapshots except the current one."""
    snapshots = (
        Snapshot(data_directory.snapshots_directory / name)
        for name in list_subdirectories(data_directory.snapshots_directory)
    )
    return [snapshot for snapshot in snapshots if snapshot != Snapshot.find_current(data_directory)]


def _purge_if_user_modified(snapshot: Snapshot, data_directory: DataDirectory) -> bool:
    """Return whether `snapshot` may hold a user's changes. If so, purge deleted users and cities from it."""
    from geoassets.storage.snapshot_recovery import has_user_objects, purge_deleted_users

    current = Snapshot.find_current(data_directory)
    if current is None or current.is_open_for_writing():
        return True
    marker_path = snapshot.directory / "checked_against.json"
    if read_json(marker_path) != current.directory.name:
        # If the metadata is missing or the file is corrupt, only the catalog shows whether a user added objects.
        is_unverifiable = snapshot.metadata is None or snapshot.is_corrupt()
        if is_unverifiable and not has_user_objects(snapshot.database, data_directory.database):
            return False
        purge_deleted_users(snapshot.database, current.database)
        write_text_atomically(marker_path, json.dumps(current.directory.name))
    return True


def _preserve_database_copy(data_directory: DataDirectory) -> None:
    """Keep `geoassets.duckdb` as a snapshot, unless it equals the database of an earlier snapshot.

    Copying a data directory can replace the link with a regular file, which the user may then modify.
    """
    snapshot_hashes = {
        metadata.content for snapshot in list_earlier_snapshots(data_directory) if (metadata := snapshot.metadata)
    }
    if hash_file(data_directory.database) not in snapshot_hashes:
        copy = Snapshot(data_directory.snapshots_directory / f"copy-{uuid.uuid4().hex[:12]}")
        copy.directory.mkdir()
        copy.database.hardlink_to(data_directory.database)
        write_text_atomically(copy.directory / "receipt.json", json.dumps(vars(SnapshotMetadata("", "", 0, []))))
