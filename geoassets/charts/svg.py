"""Small static SVG charts for the Dagster UI, whose Markdown cannot run scripts.

The SVG is generated directly, because matplotlib takes 1.1 s for a city's five charts: half of a small refresh.
"""

import base64
from collections.abc import Sequence
from html import escape

import numpy as np

from geoassets.common.control_characters import sanitise_label
from geoassets.common.geo import unwrap_longitudes

_WIDTH, _HEIGHT, _MARGIN = 520, 280, 48
"""The default dimensions of a chart, in pixels."""
_COLOUR = "#0f766e"


def svg_to_markdown(svg: str) -> str:
    """Return `svg` as a Markdown image with a data URL."""
    return f"![chart](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"


def _render_document(shapes: Sequence[str], height: float = _HEIGHT) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" font-family="sans-serif" '
        f'font-size="11"><rect width="100%" height="100%" fill="white"/>{"".join(shapes)}</svg>'
    )


def _render_text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(sanitise_label(text)[:32])}</text>'


def _rescale_values(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """Return `values` mapped linearly so that their minimum is `start` and their maximum is `end`."""
    return start + (end - start) * ((values - values.min()) / (np.ptp(values) or 1))


def render_line_chart(x: np.ndarray, y: np.ndarray, x_title: str, y_title: str) -> str:
    """Return an SVG line chart of `y` against `x`."""
    pixel_xs = _rescale_values(x, _MARGIN + 10, _WIDTH - _MARGIN)
    pixel_ys = _rescale_values(y, _HEIGHT - _MARGIN, _MARGIN)
    points = " ".join(f"{pixel_x:.0f},{pixel_y:.0f}" for pixel_x, pixel_y in zip(pixel_xs, pixel_ys, strict=True))
    tick_indices = range(0, len(x), 1 + len(x) // 10)
    return _render_document(
        [
            f'<polyline points="{points}" fill="none" stroke="{_COLOUR}" stroke-width="2"/>',
            *(_render_text(pixel_xs[tick], _HEIGHT - _MARGIN + 18, f"{x[tick]:.0f}") for tick in tick_indices),
            *(_render_text(_MARGIN, pixel_ys[row] + 4, f"{y[row]:.4g}", "end") for row in {y.argmin(), y.argmax()}),
            _render_text(_WIDTH / 2, 20, y_title),
            _render_text(_WIDTH / 2, _HEIGHT - 10, x_title),
        ]
    )


def render_bar_chart(labels: Sequence[str], values: np.ndarray) -> str:
    """Return an SVG chart with one horizontal bar for each of `labels` and `values`."""
    shapes = []
    for row, (label, value) in enumerate(zip(labels, values, strict=True)):
        top = 8 + 20 * row
        bar_width = 270 * value / (values.max() or 1)
        shapes += [
            _render_text(190, top + 11, label, "end"),
            f'<rect x="196" y="{top}" width="{bar_width:.0f}" height="14" fill="{_COLOUR}"/>',
            _render_text(200 + bar_width, top + 11, f"{value:.3f}" if value < 1 else f"{value:,.0f}", "start"),
        ]
    return _render_document(shapes, 12 + 20 * len(labels))


def render_dot_map(
    lat: np.ndarray, lon: np.ndarray, sizes: np.ndarray, labels: Sequence[str], index_pairs: Sequence[tuple[int, int]]
) -> str:
    """Return an SVG map of places as circles scaled by `sizes`, with a line for each of `index_pairs`.

    Only the first 12 `labels` are drawn, and only where they do not overlap.
    """
    lon = unwrap_longitudes(lat, lon)
    east_offsets, north_offsets = (lon - lon.mean()) * np.cos(np.radians(lat.mean())), lat - lat.mean()
    pixels_per_degree = (_WIDTH - 2 * _MARGIN) / (max(np.ptp(east_offsets), np.ptp(north_offsets)) or 1)
    pixel_xs, pixel_ys = (
        _MARGIN + (east_offsets - east_offsets.min()) * pixels_per_degree,
        _MARGIN / 2 + (north_offsets.max() - north_offsets) * pixels_per_degree,
    )
    radii = 2 + 9 * np.sqrt(sizes / (sizes.max() or 1))
    shapes = [
        *(
            f'<path d="M{pixel_xs[source]:.0f} {pixel_ys[source]:.0f}'
            f'L{pixel_xs[target]:.0f} {pixel_ys[target]:.0f}" stroke="#cbd5e1"/>'
            for source, target in index_pairs
        ),
        *(
            f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{radius:.1f}" fill="{_COLOUR}" opacity=".7"/>'
            for x, y, radius in zip(pixel_xs, pixel_ys, radii, strict=True)
        ),
    ]
    labelled_indices: list[int] = []
    for index, label in enumerate(labels[:12]):
        if all(
            abs(pixel_xs[index] - pixel_xs[other_index]) > 110 or abs(pixel_ys[index] - pixel_ys[other_index]) > 16
            for other_index in labelled_indices
        ):
            labelled_indices.append(index)
            shapes.append(_render_text(pixel_xs[index], pixel_ys[index] - radii[index] - 2, label))
    return _render_document(shapes, round(pixel_ys.max() + _MARGIN / 2))
