"""What a training run leaves in its folder."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from filelock import FileLock, Timeout

from ovphysx import arguments, files
from ovphysx.extras import require
from ovphysx.lab.training.checkpoint import Checkpoint
from ovphysx.lab.training.policy import Policy
from ovphysx.tensors.errors import PhysXValueError

POLICY_FILE, CHECKPOINT_FILE, CURVE_FILE, PLOT_FILE = "policy.npz", "checkpoint.npz", "curve.csv", "curve.svg"
BOARD_FOLDER, _LOCK_FILE = "tensorboard", ".lock"
_COLUMNS = "steps,seconds,return,episode_length,step_reward"


class Folder:
    """Its files appear with the first update, so a run that fails before that leaves none."""

    def __init__(self, path: Path, stack: ExitStack, resumed: Checkpoint | None) -> None:
        self._path, self._stack, self.resumed = path, stack, resumed
        self._curve: TextIO | None = None
        self._board: Any = None

    def log(self, steps: int, seconds: float, figures: Mapping[str, float]) -> None:
        with files.write_errors(str(self._path / CURVE_FILE)):
            curve = self._curve or self._open()
            means = (f"{figures[f'train/{name}']:.6g}" for name in _COLUMNS.split(",")[2:])
            print(steps, f"{seconds:.2f}", *means, sep=",", file=curve, flush=True)
        for name, value in figures.items():
            self._board.add_scalar(name, value, steps)

    def save(self, checkpoint: Checkpoint, policy: Policy) -> None:
        checkpoint.save(self._path / CHECKPOINT_FILE)
        policy.save(self._path / POLICY_FILE)
        if self._board:
            self._board.flush()

    def _open(self) -> TextIO:
        """What was logged after the checkpoint will be trained again, so its rows go."""
        path, rows, steps = self._path / CURVE_FILE, [], self.resumed.steps if self.resumed else 0
        if self.resumed and path.exists():
            firsts = ((row, row.partition(",")[0]) for row in path.read_text("utf-8").splitlines(keepends=True))
            rows = [row for row, first in firsts if row.endswith("\n") and first.isdecimal() and int(first) <= steps]
        with files.draft_of(path) as draft:
            draft.write_text("".join([f"{_COLUMNS}\n", *rows]), "utf-8")
        self._curve = self._stack.enter_context(path.open("a", encoding="utf-8"))
        writer = require("torch.utils.tensorboard", "train", "training").SummaryWriter
        board = writer(str(self._path.absolute() / BOARD_FOLDER), purge_step=steps + 1 if steps else None)
        self._board = self._stack.enter_context(board)
        return self._curve


@contextmanager
def held(out: str | os.PathLike[str], resume: bool) -> Iterator[Folder]:
    """Keeps other runs out of the folder. The lock ends with its process, also if that is killed."""
    arguments.instance(out, "out", str | os.PathLike, "a string or a path")
    with ExitStack() as stack:
        if resume:
            require_checkpoint(Path(out))
        with files.write_errors(str(out)):
            Path(out).mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(Path(out, _LOCK_FILE), timeout=0))
            except Timeout:
                raise PhysXValueError(f"another run is training in {out} now") from None
        names = POLICY_FILE, CHECKPOINT_FILE, CURVE_FILE, PLOT_FILE
        if not resume and (taken := [name for name in names if os.path.lexists(Path(out, name))]):
            raise PhysXValueError(
                f"{out} holds the {taken[0]} of another run: resume that, remove it, or choose another folder"
            )
        yield Folder(Path(out), stack, Checkpoint.load(Path(out, CHECKPOINT_FILE)) if resume else None)


def require_checkpoint(out: Path) -> Path:
    if not (path := out / CHECKPOINT_FILE).exists():
        raise PhysXValueError(f"{out} has no {CHECKPOINT_FILE}, so there is no run to resume")
    return path
