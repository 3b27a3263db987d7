"""Running the user's SQL scripts, and finding the files that they read."""

import glob
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from geoassets.common.hashes import format_stat_signature
from geoassets.storage.data_directory import DataDirectory

if TYPE_CHECKING:
    import duckdb

_QUOTED_PATH_PATTERN = re.compile(r"""(?i)(\bTO\s+)?['"]([^'"\n\0]*\.\w{1,8}|[^'"\n\0]+/\*+)['"]""")
"""Matches a quoted string that may be a path. Group 1 captures the `TO` of `COPY ... TO`, which marks an output."""


def list_sql_scripts(directory: Path) -> list[Path]:
    """Return the non-hidden `.sql` files in `directory`, sorted by name."""
    return sorted(path for path in directory.glob("[!.]*.[sS][qQ][lL]") if path.is_file())


def run_sql_scripts(
    connection: "duckdb.DuckDBPyConnection", scripts: Sequence[Path], data_directory: DataDirectory
) -> tuple[list[str], list[str]]:
    """Run `scripts`, and return an error message for each that failed and glob patterns for the files they read.

    Scripts run in order of name. A script may depend on a later script, so the failed scripts are retried until a
    pass has no further success.
    """
    if not scripts:
        return [], []
    connection.execute("SET file_search_path = ?", [str(data_directory.root)])
    connection.execute("CALL enable_logging('FileSystem', storage := 'memory')")
    pending_scripts = list(scripts)
    while True:
        errors_by_script = {script: error for script in pending_scripts if (error := _run_script(connection, script))}
        if len(errors_by_script) in (0, len(pending_scripts)):
            break
        pending_scripts = list(errors_by_script)
    read_log = connection.execute(
        "SELECT DISTINCT path FROM duckdb_logs_parsed('FileSystem') WHERE op = 'READ'"
    ).fetchall()
    connection.execute("CALL disable_logging()")
    # The log lists files whose names were computed. The script text adds globs, and files that do not exist yet.
    quoted_paths = [
        match for script in scripts for match in _QUOTED_PATH_PATTERN.findall(_read_script(script, "replace"))
    ]
    output_paths = {Path(name).absolute() for to_keyword, name in quoted_paths if to_keyword}
    literal_patterns = {name for _, name in quoted_paths if Path(name).absolute() not in output_paths}
    logged_patterns = {
        glob.escape(str(path.relative_to(data_directory.root) if path.is_relative_to(data_directory.root) else path))
        for path in {Path(name).absolute() for (name,) in read_log} - output_paths
        if not path.is_relative_to(data_directory.store_directory)
    }
    error_messages = [
        f"sql/{script.name} was skipped: {error.rstrip('.')}. Fix or remove that file, and refresh."
        for script, error in errors_by_script.items()
    ]
    return error_messages, sorted(literal_patterns | logged_patterns)


def collect_stat_signatures(patterns: Iterable[str], data_directory: DataDirectory) -> dict[str, str]:
    """Return the stat signature, by name, of each file that matches one of the glob `patterns`."""
    names = {
        name
        for pattern in patterns
        for name in glob.glob(str(Path(pattern).expanduser()), root_dir=data_directory.root, recursive=True)  # noqa: PTH207
    }
    files = {name: data_directory.root / name for name in sorted(names)}
    return {
        name: format_stat_signature(path.stat())
        for name, path in files.items()
        if path.is_file() and path != data_directory.database
    }


def _read_script(script: Path, decode_errors: str = "strict") -> str:
    script_bytes = script.read_bytes()
    return script_bytes.decode(json.detect_encoding(script_bytes), decode_errors)


def _run_script(connection: "duckdb.DuckDBPyConnection", script: Path) -> str | None:
    """Run `script` in one transaction, and return the first line of its error, or None if it succeeded."""
    import duckdb

    connection.begin()
    try:
        for statement in connection.extract_statements(_read_script(script)):
            if statement.type != duckdb.StatementType.TRANSACTION:
                connection.execute(statement)
    except (duckdb.Error, UnicodeDecodeError) as error:
        connection.rollback()
        return str(error).splitlines()[0]
    connection.commit()
    return None
