"""Decoding of picture files to RGB pixels, with the EXIF orientation applied."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from geoassets.inputs.formats.images import open_picture


def load_rgb_image(path: Path, min_side_pixels: int) -> Image.Image:
    """Return the picture at `path` in RGB, with its EXIF orientation applied and transparency composited on white.

    A JPEG is decoded at the smallest scale that keeps both sides at least `min_side_pixels`.
    """
    with open_picture(path) as picture:
        picture.draft("RGB", (min_side_pixels, min_side_pixels))
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I"):  # 16-bit grey, which a plain conversion would clip to white
            return Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8)).convert("RGB")
        if picture.has_transparency_data:
            background = Image.new("RGBA", picture.size, "white")
            return Image.alpha_composite(background, picture.convert("RGBA")).convert("RGB")
        return picture.convert("RGB")


def load_resized_pixels(path: Path, size: tuple[int, int]) -> np.ndarray:
    """Return the pixels of `path` resized to `size`, which is `(width, height)`, without cropping."""
    # Decoding at under 1.5 times `size` aliases fine detail, so the features would differ from the full picture's.
    return np.asarray(load_rgb_image(path, max(size) * 3 // 2).resize(size, Image.Resampling.BILINEAR))
