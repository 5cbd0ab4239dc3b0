"""Results go to stdout. Errors, warnings and progress go to stderr."""

import io
import json
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Column, Table

from ovphysx import PhysXWarning
from ovphysx.cli import interruption

_LISTED_BODIES = 20


def say(line: str) -> None:
    _console().print(line, soft_wrap=True)


def print_json(document: Any) -> None:
    """A number that is not finite becomes null, since JSON has no other word for it."""
    print(json.dumps(json.loads(json.dumps(document), parse_constant=lambda _: None), indent=2), flush=True)


def print_facts(facts: Iterable[tuple[str, str]]) -> None:
    grid = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for fact in facts:
        grid.add_row(*fact)
    _console().print(grid)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column names each row, and the others hold figures."""
    figures = (Column(header, justify="right", overflow="fold") for header in headers[1:])
    table = Table(Column(headers[0], overflow="fold"), *figures, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    _console().print(table)


def print_bodies(headers: Sequence[str], bodies: Sequence[Any], row: Callable[[Any], Sequence[str]]) -> None:
    if bodies:
        print_table(headers, map(row, bodies[:_LISTED_BODIES]))
    if len(bodies) > _LISTED_BODIES:
        say(f"{len(bodies) - _LISTED_BODIES:,} more are left out here; --json lists them all.")


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def progress(label: str, total: int) -> Iterator[int]:
    """Counts up to `total`, with a bar if stderr is a terminal."""
    console = _console(stderr=True)
    for number in track(range(total), label, console=console, transient=True) if console.is_terminal else range(total):
        interruption.check()
        yield number


def report(severity: str, message: str) -> None:
    """One line, never wrapped, so that it can be searched for and parsed."""
    print(f"{severity}: {' '.join(message.splitlines())}", file=sys.stderr)


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    """Reports each distinct warning once, without Python's file and line."""
    seen: set[str] = set()

    def show(message: Warning | str, *_: object) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            report("warning", str(message))

    with warnings.catch_warnings(action="always", category=PhysXWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def escape_unprintable() -> None:
    """A prim or file name that the terminal's encoding lacks must not end the command."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _console(stderr: bool = False) -> Console:
    # Paths come from the user's files, and may look like Rich's [markup] or :emoji:.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
