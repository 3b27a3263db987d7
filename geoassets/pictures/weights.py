"""Lookup of model revisions in the local Hugging Face cache."""

import sys
from pathlib import Path

from huggingface_hub import constants

PINNED_REVISIONS = {"timm/vit_base_patch14_dinov2.lvd142m": "4685c99dabffe5affac90bd99dbffd25801ae58d"}
"""Commits by repository, so that an upstream update does not change the default backbone's results."""


def get_revision_path(repository: str) -> Path:
    """Return the path of the file that holds the cached commit of `repository`, in the hub's documented layout."""
    return Path(constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}" / "refs" / "main"


def get_cached_revision(repository: str | None) -> str | None:
    """Return the cached commit of the `main` branch of `repository`, or None if it is pinned or not cached."""
    has_cached_main_branch = (
        repository and repository not in PINNED_REVISIONS and get_revision_path(repository).exists()
    )
    return get_revision_path(str(repository)).read_text() if has_cached_main_branch else None


def print_download_notice(repository: str | None) -> None:
    """Print a notice to stderr if the weights of `repository` are not yet cached."""
    revision = PINNED_REVISIONS.get(repository or "") or get_cached_revision(repository)
    if repository and not (get_revision_path(repository).parents[1] / "snapshots" / str(revision)).exists():
        print(f"Downloading the backbone weights {repository} from huggingface.co (first use only).", file=sys.stderr)
