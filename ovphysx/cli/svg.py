"""What the plots share: their frame, axes and lettering."""

import math
import textwrap
from collections.abc import Callable, Iterable, Iterator
from html import escape

# There is no background, and both colours have a contrast of over 4 with white and with near black.
INK, LINE = "#777b82", "#2b7bd6"
LEFT, RIGHT = 64, 604
_WIDTH = 640
_CAPTION_LETTERS = 95


class Axis:
    def __init__(
        self, low: float, high: float, start: float, end: float, scale: Callable[[float], float] = math.log
    ) -> None:
        self._low, self._span, self._start, self._end = scale(low), scale(high) - scale(low), start, end
        self._scale = scale

    def place(self, value: float) -> float:
        share = (self._scale(value) - self._low) / self._span if self._span else 0.5
        return round(self._start + share * (self._end - self._start), 1)


def ticks(low: float, high: float) -> list[float]:
    """A few round numbers that enclose the range."""
    rough = (high - low or 1) / 6
    decade = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= rough)
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def document(height: int, heading: str, summary: str, caption: str, parts: Iterable[str]) -> str:
    """`summary` is for those who cannot see the picture."""
    frame = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
        f' role="img" font-family="sans-serif" font-size="12" fill="{INK}">',
        f"<title>{_escaped(f'{summary}. {caption}')}</title>",
        text(16, 24, heading, 'font-size="15" font-weight="bold"'),
        text(16, 43, textwrap.shorten(caption, _CAPTION_LETTERS, placeholder="...")),
    ]
    return "\n".join([*frame, *parts, "</svg>\n"])


def grid(up: Axis, levels: Iterable[float], label: Callable[[float], str]) -> Iterator[str]:
    for level in levels:
        y = up.place(level)
        yield f'<path d="M{LEFT} {y}H{RIGHT}" stroke="{INK}" stroke-opacity="0.3"/>'
        yield text(LEFT - 8, y + 4, label(level), 'text-anchor="end"')


def line(points: Iterable[tuple[float, float]], color: str = LINE) -> str:
    return (
        f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}" fill="none" stroke="{color}"'
        ' stroke-width="2" stroke-linejoin="round"/>'
    )


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}"{" " * bool(style)}{style}>{_escaped(words)}</text>'


def _escaped(words: str) -> str:
    return escape("".join(letter if letter.isprintable() else "?" for letter in words))  # XML forbids some others
