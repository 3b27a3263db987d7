"""Face detection, used to reject selfies as pictures of a place."""

import threading
from pathlib import Path

import numpy as np

from geoassets.pictures.decoding import load_rgb_image

_THUMBNAIL_SIDE_PIXELS = 128
_MIN_FACE_AREA_FRACTION = 0.05
_thread_state = threading.local()


def measure_largest_face(path: Path) -> float:
    """Return the fraction of the picture at `path` that its largest face covers, or 0 if none is detected.

    The detector is scikit-image's cascade of local binary patterns.
    """
    from skimage import data, feature

    picture = load_rgb_image(path, _THUMBNAIL_SIDE_PIXELS).convert("L")
    picture.thumbnail((_THUMBNAIL_SIDE_PIXELS, _THUMBNAIL_SIDE_PIXELS))
    if not hasattr(_thread_state, "detector"):
        _thread_state.detector = feature.Cascade(data.lbp_frontal_face_cascade_filename())
    area = picture.width * picture.height
    min_face_pixels = max(24, int((area * _MIN_FACE_AREA_FRACTION) ** 0.5))
    max_face_pixels = min(picture.size)
    if max_face_pixels <= min_face_pixels:
        return 0.0
    faces = _thread_state.detector.detect_multi_scale(
        np.asarray(picture),
        scale_factor=1.15,
        step_ratio=1,
        min_size=(min_face_pixels, min_face_pixels),
        max_size=(max_face_pixels, max_face_pixels),
        min_neighbor_number=6,
    )
    return max((face["width"] * face["height"] / area for face in faces), default=0.0)
