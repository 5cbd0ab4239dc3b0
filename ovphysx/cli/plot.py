"""Throughput against the number of worlds, as an SVG with logarithmic axes."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from html import escape

# There is no background, and both colours have a contrast of over 4 with white and with near black.
_INK, _LINE = "#777b82", "#2b7bd6"
_WIDTH, _HEIGHT = 640, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 604, 72, 326
_CAPTION_LETTERS = 95
_LABEL_WIDTH = 44


class _Axis:
    def __init__(self, low: float, high: float, start: float, end: float) -> None:
        self._low, self._high, self._start, self._end = low, high, start, end

    def place(self, value: float) -> float:
        span = math.log(self._high / self._low)
        share = math.log(value / self._low) / span if span else 0.5
        return round(self._start + share * (self._end - self._start), 1)


def throughput_svg(rates: Mapping[int, float], caption: str) -> str:
    """`rates` holds the world steps a second at each number of worlds."""
    lowest = math.floor(math.log10(min(rates.values())))
    decades = [10.0**power for power in range(lowest, math.floor(math.log10(max(rates.values()))) + 2)]
    across = _Axis(min(rates), max(rates), _LEFT + _LABEL_WIDTH / 2, _RIGHT - _LABEL_WIDTH / 2)
    up = _Axis(decades[0], decades[-1], _BOTTOM, _TOP)
    points = [(across.place(worlds), up.place(rate), worlds, rate) for worlds, rate in sorted(rates.items())]
    printable = "".join(letter if letter.isprintable() else "?" for letter in caption)  # XML forbids some others
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
        f' role="img" font-family="sans-serif" font-size="12" fill="{_INK}">',
        f"<title>World steps a second against worlds. {escape(printable)}</title>",
        _text(16, 24, "World steps a second", 'font-size="15" font-weight="bold"'),
        _text(16, 43, textwrap.shorten(printable, _CAPTION_LETTERS, placeholder="...")),
        _text((_LEFT + _RIGHT) / 2, _BOTTOM + 42, "Worlds", 'text-anchor="middle"'),
        *_grid(up, decades),
        f'<polyline points="{" ".join(f"{x},{y}" for x, y, *_ in points)}" fill="none" stroke="{_LINE}"'
        ' stroke-width="2" stroke-linejoin="round"/>',
        *_marks(points),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _grid(up: _Axis, decades: list[float]) -> Iterator[str]:
    for decade in decades:
        y = up.place(decade)
        yield f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="{_INK}" stroke-opacity="0.3"/>'
        yield _text(_LEFT - 8, y + 4, _short(decade), 'text-anchor="end"')


def _marks(points: list[tuple[float, float, int, float]]) -> Iterator[str]:
    """Where labels would overlap, those of the larger batch are kept."""
    labelled = math.inf
    for x, y, worlds, rate in reversed(points):
        yield f'<circle cx="{x}" cy="{y}" r="4" fill="{_LINE}"/>'
        if labelled - x >= _LABEL_WIDTH:
            labelled = x
            yield _text(x, y - 11, _short(rate), 'text-anchor="middle" font-weight="bold"')
            yield _text(x, _BOTTOM + 20, f"{worlds:,}", 'text-anchor="middle"')


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}"{" " * bool(style)}{style}>{escape(words)}</text>'


def _short(value: float) -> str:
    """Three digits and a prefix, as in 284k."""
    value = float(f"{value:.3g}")
    thousands = min(max(math.floor(math.log10(value) / 3), 0), 3)
    return f"{value / 1000**thousands:g}{('', 'k', 'M', 'G')[thousands]}"
