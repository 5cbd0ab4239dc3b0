"""The plots of `bench`, `compare` and `train`, drawn as SVG by matplotlib."""

import io
import math
import os
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ovphysx import PhysXError, files
from ovphysx.description import Floats
from ovphysx.extras import require

# There is no background. The ink and the first colour have a contrast of over 4 with white and with near black.
_INK, _COLORS = "#777b82", ("#2b7bd6", "#c85f14", "#1f8f5f", "#b552c4", "#d6455b")
_STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), _INK),
    **{"axes.grid": True, "grid.color": _INK, "grid.alpha": 0.3, "axes.spines.top": False, "axes.spines.right": False},
    **{"figure.facecolor": "none", "axes.facecolor": "none", "axes.titlelocation": "left", "axes.titlesize": 9},
    "text.parse_math": False,  # a `$` in a user's file name starts no formula
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "ovphysx",  # the same plot gives the same file
}
_CAPTION_LETTERS, _PATH_LETTERS = 80, 70
_LABELS_ACROSS = 12  # how many labels of points fit side by side
_DECADES_BELOW = 3  # how far below the tolerance a panel reaches; smaller differences lie on its floor


class Panel(NamedTuple):
    label: str
    values: Floats  # [steps, bodies], after each step
    tolerance: float


class PlotFile:
    """The name and the extra are checked at once, so that no run is lost. Only a whole plot replaces an older one."""

    def __init__(self, name: Path) -> None:
        if name.suffix.lower() != ".svg":
            raise PhysXError(f"{name}: a plot's name must end in .svg")
        _library("figure")
        self._name, self._path = name, files.destination(str(name))
        with files.write_errors(self._name):
            files.scratch_folder(self._path).cleanup()
            if self._path.exists() and not os.access(self._path, os.W_OK):
                raise PhysXError(f"{name}: cannot be written")

    def write(self, svg: str) -> None:
        with files.write_errors(self._name), files.draft_of(self._path) as draft:
            draft.write_text(svg, encoding="utf-8")


def throughput_svg(rates: Mapping[int, float], caption: str) -> str:
    """`rates` holds the world steps a second at each number of worlds."""
    counts, labelled = sorted(rates), list[int]()
    for count in reversed(counts):  # where labels would overlap, the larger batch keeps its own
        if not labelled or math.log(labelled[-1] / count) >= math.log(counts[-1] / counts[0]) / _LABELS_ACROSS:
            labelled.append(count)
    low, high = (10.0 ** math.floor(math.log10(end(rates.values()))) for end in (min, max))
    with _figure("World steps a second", caption, 3.8) as (svg, [axes]):
        axes.loglog(counts, [rates[count] for count in counts], "o-", color=_COLORS[0], gid="curve", clip_on=False)
        axes.set(xlabel="Worlds", ylim=(low, 10 * high))
        axes.set_xticks(labelled, [f"{count:,}" for count in labelled])
        axes.minorticks_off()
        axes.yaxis.set_major_formatter(short := _library("ticker").EngFormatter(sep=""))
        for count in labelled:
            label = short(float(f"{rates[count]:.3g}"))
            axes.annotate(label, (count, rates[count]), (0, 8), textcoords="offset points", ha="center", weight="bold")
    return svg.getvalue()


def learning_svg(returns: Mapping[float, float], caption: str) -> str:
    """`returns` holds the mean return of an episode after each number of steps."""
    with _figure("Return of an episode", caption, 3.8) as (svg, [axes]):
        axes.plot(*np.transpose(sorted(returns.items())), "o-", markevery=[-1], color=_COLORS[0], gid="curve")
        axes.axhline(0, color=_INK, linewidth=0.8)
        axes.set(xlabel="Steps", xlim=(0, None))
        axes.xaxis.set_major_formatter(_library("ticker").EngFormatter(sep=""))
    return svg.getvalue()


def differences_svg(heading: str, caption: str, paths: Sequence[str], panels: Sequence[Panel], dt: float) -> str:
    """The differences between two engines against time, for the first few bodies, with a panel for each measure."""
    if len(paths) > len(_COLORS):
        caption += f"; the {len(_COLORS)} that differ most"
    with _figure(heading, caption, 6, len(panels)) as (svg, rows):
        for axes, (label, values, tolerance) in zip(rows, panels, strict=True):
            floor = 10.0 ** (math.floor(math.log10(tolerance)) - _DECADES_BELOW)
            for body, (path, color) in enumerate(zip(paths, _COLORS, strict=False)):
                name = _printable(path if len(path) <= _PATH_LETTERS else f"...{path[-_PATH_LETTERS:]}")
                curve = np.maximum(np.append(0, values[:, body]), floor)
                axes.semilogy(np.arange(len(curve)) * dt, curve, color=color, label=name, zorder=9 - body)
            axes.axhline(tolerance, color=_INK, linestyle="--")
            axes.set(ylabel=label, xlabel="Time (s)")
            axes.set_title(f"dashed: the tolerance, {tolerance:g}", loc="right")
            axes.minorticks_off()
            axes.yaxis.set_major_formatter("{x:g}")
        axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside lower left", frameon=False, fontsize=9)
    return svg.getvalue()


@contextmanager
def _figure(heading: str, caption: str, inches: float, panels: int = 1) -> Iterator[tuple[io.StringIO, Any]]:
    """Yields a buffer and a column of axes. The buffer holds the SVG once the block has ended."""
    svg, title = io.StringIO(), f"{_printable(heading)}\n{textwrap.shorten(_printable(caption), _CAPTION_LETTERS)}"
    with _library("style").context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's fonts draw the text, not matplotlib's
        figure = _library("figure").Figure((6.4, inches), layout="constrained")
        figure.suptitle(title, x=0.01, ha="left", fontsize=10)
        yield svg, figure.subplots(panels, squeeze=False)[:, 0]
        figure.savefig(svg, format="svg", metadata={"Title": title, "Date": None})


def _library(module: str) -> Any:
    return require(f"matplotlib.{module}", "plot", "a plot")


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)  # XML forbids control characters
