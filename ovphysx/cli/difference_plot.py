"""The differences between two engines against time, as an SVG with a logarithmic panel for each measure."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ovphysx.cli.svg import INK, LEFT, LINE, RIGHT, Axis, document, grid, line, text, ticks
from ovphysx.description import Floats

_COLORS = (LINE, "#c85f14", "#1f8f5f", "#b552c4", "#d6455b")
_TOP, _PANEL, _GAP, _ROW = 84, 150, 42, 18
_DECADES_BELOW = 3  # the tolerance. Smaller differences lie on the floor
_MOST_LEVELS = 7
_PATH_LETTERS = 76


class Panel(NamedTuple):
    label: str
    values: Floats  # [steps, bodies], after each step
    tolerance: float


def differences_svg(heading: str, caption: str, paths: Sequence[str], panels: Sequence[Panel], dt: float) -> str:
    """Only the first few bodies are drawn."""
    duration, bottom = len(panels[0].values) * dt, _TOP + len(panels) * (_PANEL + _GAP) - _GAP
    across, parts = Axis(0, duration, LEFT, RIGHT, float), list[str]()
    for number, panel in enumerate(panels):
        parts += _panel(panel, _TOP + number * (_PANEL + _GAP), across, dt)
    times = [time for time in ticks(0, duration) if across.place(time) <= RIGHT]
    parts += [text(across.place(time), bottom + 18, f"{time:g}", 'text-anchor="middle"') for time in times]
    parts.append(text((LEFT + RIGHT) / 2, bottom + 38, "Time (s)", 'text-anchor="middle"'))
    y = bottom + 42
    for path, color in zip(paths, _COLORS, strict=False):
        y += _ROW
        name = path if len(path) <= _PATH_LETTERS else f"...{path[-_PATH_LETTERS:]}"
        parts += line([(LEFT, y - 4), (LEFT + 18, y - 4)], color), text(LEFT + 26, y, name)
    if len(paths) > len(_COLORS):
        caption += f"; the {len(_COLORS)} that differ most"
    return document(y + _ROW, heading, f"Differences in pose over time, {heading}", caption, parts)


def _panel(panel: Panel, top: int, across: Axis, dt: float) -> Iterator[str]:
    values = panel.values[:, : len(_COLORS)]
    low = math.floor(math.log10(panel.tolerance)) - _DECADES_BELOW
    high = math.floor(math.log10(max(values.max(), panel.tolerance))) + 1
    up = Axis(low, high, top + _PANEL, top, float)  # in powers of ten
    yield text(16, top - 14, panel.label, 'font-weight="bold"')
    yield from grid(up, range(low, high + 1, math.ceil((high - low + 1) / _MOST_LEVELS)), _power)
    y = up.place(math.log10(panel.tolerance))
    yield f'<path d="M{LEFT} {y}H{RIGHT}" stroke="{INK}" stroke-width="1.5" stroke-dasharray="5 4"/>'
    yield text(RIGHT, top - 14, f"dashed: the tolerance, {panel.tolerance:g}", 'text-anchor="end"')

    # At most a point for each pixel, and the greatest of its steps, so that no spike is lost.
    starts = np.arange(0, len(values), math.ceil(len(values) / (RIGHT - LEFT)))
    times = np.r_[0, starts[1:], len(values)] * dt
    with np.errstate(divide="ignore"):
        powers = np.maximum(np.log10(np.maximum.reduceat(values, starts)), low)
    for curve, color in reversed(list(zip(powers.T.tolist(), _COLORS, strict=False))):
        yield line(zip(map(across.place, times.tolist()), map(up.place, [low, *curve]), strict=True), color)


def _power(exponent: float) -> str:
    return f"{10.0**exponent:g}" if abs(exponent) < 5 else f"1e{exponent}"
