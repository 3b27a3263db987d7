"""The layout of the data directory. Every command imports this module, so it must import quickly."""

import fcntl
import json
import os
import secrets
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from geoassets.common.errors import UserError, convert_file_errors, format_suggestions
from geoassets.common.files import create_writable_directory, read_json, write_atomically, write_text_atomically
from geoassets.storage.migrations import upgrade_manifests

if TYPE_CHECKING:
    from filelock import FileLock

FORMAT_VERSION = 2
DATABASE_NAME = "geoassets.duckdb"
DATA_DIRECTORY_VARIABLE = "GEOASSETS_DATA"
_SECRET_BYTES = 32


@dataclass(frozen=True)
class DataDirectory:
    """The paths of the inputs, the store and the published database under the data directory `root`."""

    root: Path

    @classmethod
    def from_path(cls, path: str | os.PathLike[str] | None = None) -> "DataDirectory":
        """Return the data directory at `path`, which defaults to `GEOASSETS_DATA` and then to `./data`."""
        data_directory = cls(Path(path or os.environ.get(DATA_DIRECTORY_VARIABLE) or "data").expanduser().resolve())
        with convert_file_errors(data_directory.root):
            data_directory._check_format_version()
        return data_directory

    @property
    def cities_directory(self) -> Path:
        """The directory with one subdirectory of input files per city."""
        return self.root / "cities"

    @property
    def user_sql(self) -> Path:
        """The directory of the user's SQL scripts."""
        return self.root / "sql"

    @property
    def database(self) -> Path:
        """The symbolic link to the current snapshot's database."""
        return self.root / DATABASE_NAME

    @property
    def store_directory(self) -> Path:
        """The directory of all internal state."""
        return self.root / ".geoassets"

    @property
    def cache(self) -> Path:
        """The directory of the caches that all cities share."""
        return self.store_directory / "cache"

    @property
    def snapshots_directory(self) -> Path:
        """The directory with one subdirectory per snapshot."""
        return self.store_directory / "snapshots"

    @property
    def dagster_home(self) -> Path:
        """The directory of the Dagster instance."""
        return self.store_directory / "dagster"

    def list_cities(self) -> list[str]:
        """Return the sorted names of the cities that have an input directory."""
        return list_subdirectories(self.cities_directory)

    def list_stored_cities(self) -> list[str]:
        """Return the cities that have stored data, whether or not they still have an input directory."""
        return sorted(
            {
                *list_subdirectories(self.store_directory / "cities"),
                *list_subdirectories(self.store_directory / "history"),
            }
        )

    def list_removed_cities(self) -> list[str]:
        """Return the cities that have stored data but no input directory.

        If no city has an input directory, the result is empty, because the volume of `cities/` may be unmounted.
        """
        input_cities = self.list_cities()
        return sorted(set(self.list_stored_cities()) - set(input_cities)) if input_cities else []

    def select_cities(self, requested: list[str] | None) -> list[str]:
        """Return the distinct `requested` cities, or all if none is requested. Raise `UserError` for an unknown one."""
        available = self.list_cities()
        if not available and (stored_cities := self.list_stored_cities()):
            command = shlex.join(["geoassets", "erase", *stored_cities, "--data", str(self.root)])
            raise UserError(
                f"{self.cities_directory} contains no city. Earlier cities are still stored and served, "
                f"because its volume may just be unmounted. To erase them, run `{command}`."
            )
        if not available:
            raise UserError(
                f"{self.cities_directory} contains no city. Add a folder there with a photos or visits file, "
                "choose another data folder with --data, or try `geoassets demo`."
            )
        for name in requested or []:
            if name not in available:
                raise UserError(f"{self.cities_directory} has no folder {name!r}.{format_suggestions(name, available)}")
        return list(dict.fromkeys(requested or available))

    def resolve_database_path(self) -> Path:
        """Return the path of the current snapshot's database, which later publications do not modify."""
        if not self.database.exists():
            raise UserError(f"{self.database} does not exist yet. Run `geoassets refresh` first.")
        return self.database.resolve()

    def create_lock(self, name: str) -> "FileLock":
        """Return the file lock `name`, which the operating system releases if the process dies.

        The lock `publication` is held while publishing, and while deleting any file that a publication may read.
        Raise `FileAccessError` if the lock's directory is not writable.
        """
        from filelock import FileLock

        lock_path = self._get_lock_path(name)
        create_writable_directory(lock_path.parent)
        return FileLock(lock_path)

    def is_locked(self, name: str) -> bool:
        """Return whether the lock `name` is held. Unlike acquiring it, this needs no permission to write."""
        try:
            with self._get_lock_path(name).open("rb") as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    def get_secret(self) -> bytes:
        """Return the key for pseudonyms. The first call creates its file, readable only by the owner."""
        path = self.store_directory / "secret.key"
        if not path.exists():
            with self.create_lock("secret"):
                if not path.exists():
                    with write_atomically(path) as temporary_path:
                        temporary_path.touch(mode=0o600)
                        temporary_path.write_bytes(secrets.token_bytes(_SECRET_BYTES))
        if len(secret := path.read_bytes()) != _SECRET_BYTES:
            raise UserError(f"{path} is damaged. Restore it from a backup, or delete it to get new pseudonyms.")
        return secret

    def create_store(self) -> None:
        """Create the store, or migrate it from an earlier format. Call this before writing to the store.

        Raise `FileAccessError` if the store is not writable.
        """
        create_writable_directory(self.store_directory)
        if self._read_format_version() != FORMAT_VERSION:
            with self.create_lock("format"):
                if self._read_format_version() != FORMAT_VERSION:  # Another process may have migrated it meanwhile.
                    for city in list_subdirectories(self.store_directory / "cities"):
                        upgrade_manifests(self.store_directory / "cities" / city)
                write_text_atomically(self.store_directory / "format.json", json.dumps({"version": FORMAT_VERSION}))

    def _get_lock_path(self, name: str) -> Path:
        return self.store_directory / f"{name}.lock"

    def _read_format_version(self) -> int:
        """Return the store's format version, or 0 if `format.json` is missing or corrupt."""
        return int((read_json(self.store_directory / "format.json") or {}).get("version", 0))

    def _check_format_version(self) -> None:
        if (version := self._read_format_version()) > FORMAT_VERSION:
            raise UserError(
                f"{self.store_directory} has format version {version}, "
                f"but this geoassets supports up to {FORMAT_VERSION}. Upgrade geoassets."
            )


def list_subdirectories(directory: Path) -> list[str]:
    """Return the sorted names of the non-hidden subdirectories of `directory`, which need not exist."""
    children = directory.iterdir() if directory.is_dir() else ()
    return sorted(child.name for child in children if child.is_dir() and not child.name.startswith((".", "__MACOSX")))
