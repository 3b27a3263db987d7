"""Hashes of Python syntax trees, which comments, docstrings and formatting do not change."""

import ast
import hashlib
import json
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path

from geoassets.common.files import read_json
from geoassets.common.hashes import hash_values


class _DocstringRemover(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        """Remove a statement that is only a constant, such as the docstring of a function or an attribute."""
        return None if isinstance(node.value, ast.Constant) else node


@cache
def hash_statements(path: Path) -> list[tuple[int, str]]:
    """Return the last line number and the hash of each top-level statement in the source file `path`.

    The result is cached beside the bytecode, because parsing all modules would add 0.5 s to each command.
    """
    source = path.read_bytes()
    source_hash = hashlib.sha256(source).hexdigest()
    cache_path = Path(cache_from_source(path)).with_suffix(".json")
    if statement_hashes := (read_json(cache_path) or {}).get(source_hash):
        return [(line, statement_hash) for line, statement_hash in statement_hashes]
    tree = _DocstringRemover().visit(ast.parse(source))
    statement_hashes = [(node.end_lineno, hash_values(ast.dump(node))) for node in tree.body]
    with suppress(OSError):  # The installation may be read-only. A partial write is invalid JSON: a cache miss.
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        cache_path.write_text(json.dumps({source_hash: statement_hashes}))
    return statement_hashes
