"""Throughput against the number of worlds, and learning curves, as SVG."""

import math
from collections.abc import Iterator, Mapping

from ovphysx.cli.svg import LEFT, LINE, RIGHT, Axis, document, grid, line, text, ticks

_HEIGHT, _TOP, _BOTTOM = 380, 72, 326
_LABEL_WIDTH = 44


def throughput_svg(rates: Mapping[int, float], caption: str) -> str:
    """`rates` holds the world steps a second at each number of worlds."""
    lowest = math.floor(math.log10(min(rates.values())))
    decades = [10.0**power for power in range(lowest, math.floor(math.log10(max(rates.values()))) + 2)]
    across = Axis(min(rates), max(rates), LEFT + _LABEL_WIDTH / 2, RIGHT - _LABEL_WIDTH / 2)
    up = Axis(decades[0], decades[-1], _BOTTOM, _TOP)
    points = [(across.place(worlds), up.place(rate), worlds, rate) for worlds, rate in sorted(rates.items())]
    parts = [
        text((LEFT + RIGHT) / 2, _BOTTOM + 42, "Worlds", 'text-anchor="middle"'),
        *grid(up, decades, _short),
        line(point[:2] for point in points),
        *_marks(points),
    ]
    return document(_HEIGHT, "World steps a second", "World steps a second against worlds", caption, parts)


def learning_svg(returns: Mapping[float, float], caption: str) -> str:
    """`returns` holds the mean return of an episode after each number of steps."""
    levels, marks = ticks(min(0, *returns.values()), max(0, *returns.values())), ticks(0, max(returns))
    across, up = Axis(0, marks[-1], LEFT, RIGHT, float), Axis(levels[0], levels[-1], _BOTTOM, _TOP, float)
    points = [(across.place(steps), up.place(value)) for steps, value in sorted(returns.items())]
    parts = [
        text((LEFT + RIGHT) / 2, _BOTTOM + 42, "Steps", 'text-anchor="middle"'),
        *grid(up, levels, "{:g}".format),
        *(text(across.place(n), _BOTTOM + 20, _short(n) if n else "0", 'text-anchor="middle"') for n in marks),
        line(points),
        '<circle cx="{}" cy="{}" r="4" fill="{}"/>'.format(*points[-1], LINE),
    ]
    return document(_HEIGHT, "Return of an episode", "Return against steps of training", caption, parts)


def _marks(points: list[tuple[float, float, int, float]]) -> Iterator[str]:
    """Where labels would overlap, those of the larger batch are kept."""
    labelled = math.inf
    for x, y, worlds, rate in reversed(points):
        yield f'<circle cx="{x}" cy="{y}" r="4" fill="{LINE}"/>'
        if labelled - x >= _LABEL_WIDTH:
            labelled = x
            yield text(x, y - 11, _short(rate), 'text-anchor="middle" font-weight="bold"')
            yield text(x, _BOTTOM + 20, f"{worlds:,}", 'text-anchor="middle"')


def _short(value: float) -> str:
    """Three digits and a prefix, as in 284k."""
    value = float(f"{value:.3g}")
    thousands = min(max(math.floor(math.log10(value) / 3), 0), 3)
    return f"{value / 1000**thousands:g}{('', 'k', 'M', 'G')[thousands]}"
