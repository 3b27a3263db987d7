"""Open picture files, and enforce the limit on their pixel count."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pillow_heif
from PIL import Image, UnidentifiedImageError

MAX_PIXELS = 210_000_000
"""Slightly more than the largest phone sensors have."""
_FORMATS = ("JPEG", "PNG", "HEIF", "WEBP", "TIFF", "AVIF", "GIF", "BMP")

pillow_heif.register_heif_opener()
# Pillow warns at this pixel count, and raises an error at twice as many.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class InvalidPictureError(Exception):
    """A picture cannot be decoded. The message is used as the reason in `rejected_rows`."""


@contextmanager
def open_picture(source: Path | IO[bytes]) -> Iterator[Image.Image]:
    """Yield the image in `source`. A decoding error, also inside the `with` block, raises `InvalidPictureError`."""
    try:
        with Image.open(source, formats=_FORMATS) as picture:
            yield picture
    except Image.DecompressionBombError:
        raise InvalidPictureError(f"picture has over {MAX_PIXELS // 1_000_000} million pixels") from None
    except UnidentifiedImageError:
        raise InvalidPictureError("file is empty or no picture") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError):
        raise InvalidPictureError("picture is truncated or damaged") from None
