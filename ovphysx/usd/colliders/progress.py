"""Shows that cooking is under way, but only to someone at a terminal who has begun to wait."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ovphysx.geometry.distance_field import PROGRESS

_PATIENCE = 1.0  # seconds


@contextmanager
def cooking_progress(paths: Sequence[str]) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the number of each shape, before cooking it."""
    if not (paths and sys.stderr and sys.stderr.isatty()):
        yield lambda number: None
        return
    current, finished = 0.0, threading.Event()

    def begin(number: int) -> None:
        nonlocal current
        current = number

    def advance(share: float) -> None:
        nonlocal current
        current = int(current) + min(share, 0.999)

    # On a thread of its own, because a single decomposition can take longer than all the rest.
    thread = threading.Thread(target=_show, args=(paths, lambda: current, finished), daemon=True)
    thread.start()
    token = PROGRESS.set(advance)
    try:
        yield begin
    finally:
        PROGRESS.reset(token)
        finished.set()
        thread.join()


def _show(paths: Sequence[str], current: Callable[[], float], finished: threading.Event) -> None:
    if finished.wait(_PATIENCE):
        return
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("Cooking {task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
    ) as display:
        task = display.add_task(paths[int(current())], total=len(paths), completed=int(current()))
        while not finished.wait(0.1):
            display.update(task, description=paths[int(current())], completed=current())
