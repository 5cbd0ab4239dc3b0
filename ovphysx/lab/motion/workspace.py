"""Where a chain's tool can go, and how freely it moves there."""

import hashlib
import os
import zipfile
from contextlib import suppress
from itertools import product

import numpy as np

from ovphysx import arguments, files
from ovphysx.description import Floats
from ovphysx.extras import require
from ovphysx.lab.motion.solvers import TOLERANCES, KinematicChain
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.foreign import to_host

_QUERIES, _SAMPLES_EACH, _MOST_CELLS = 256, 512, 2**22
_NEIGHBOURS = np.array(list(product((-1, 0, 1), repeat=3)))
_FLAT = 1e-4  # of the greatest singular value: a lesser one is of a direction in which the chain never moves


class Workspace:
    """The cubes of `cell` metres whose centres the tool reaches in the first arena, in any rotation.

    Collisions are not considered. One centre is where the tool is now. `cache` is an .npz file that keeps the map while
    the chain, its arena and `cell` are the same.
    """

    centres: Floats
    """[N, 3], in the arena."""
    qpos: Floats
    """[N, J]: positions that reach each."""
    manipulability: Floats
    """[N]: Yoshikawa's measure of the tool's linear motion there, along the directions that the chain has."""

    def __init__(
        self, chain: KinematicChain, cell: float = 0.05, *, cache: str | os.PathLike[str] | None = None
    ) -> None:
        arguments.instance(chain, "chain", KinematicChain, "a KinematicChain")
        arguments.positive(cell, "cell")
        self._chain, self.cell = chain, float(cell)
        with chain._on_device():
            state = (to_host(each[0]).tobytes() for each in chain._motion_queries().state)
            key = hashlib.sha256(
                b"".join([chain._linkage.table.tobytes(), *state, repr(self.cell).encode()])
            ).hexdigest()
            target = None if cache is None else files.destination(files.name_of(cache))
            if not (target and target.exists() and self._load(target, key)):
                self._explore()
                if target:
                    with files.write_errors(target), files.draft_of(target) as draft, draft.open("wb") as file:
                        np.savez(
                            file,
                            ovphysx_workspace=key,
                            centres=self.centres,
                            qpos=self.qpos,
                            manipulability=self.manipulability,
                        )

    @property
    def volume(self) -> float:
        """In cubic metres."""
        return len(self.centres) * self.cell**3

    def area(self, height: float) -> float:
        """Return the square metres of the layer of cubes at this z."""
        return int((np.abs(self.centres[:, 2] - height) < self.cell / 2).sum()) * self.cell**2

    def sample(self, count: int, seed: int = 0, least_manipulability: float = 0.0) -> Floats:
        """Draw [count, 3] of the centres."""
        if not len(fit := self.centres[self.manipulability >= least_manipulability]):
            raise PhysXValueError(
                f"the manipulability is at most {self.manipulability.max():.3g}, not {least_manipulability}"
            )
        return np.random.default_rng(arguments.count(seed, "seed")).choice(fit, arguments.count(count, "count"))

    def save_picture(self, path: str | os.PathLike[str]) -> None:
        """Draw the greatest manipulability along each line of sight, from above and from the side."""
        figure = require("matplotlib.figure", "plot", "a workspace's picture").Figure((9, 4), layout="constrained")
        order, target = np.argsort(self.manipulability), files.destination(files.name_of(path))
        for axes, up in zip(figure.subplots(1, 2), (1, 2), strict=True):
            dots = axes.scatter(*self.centres[order][:, (0, up)].T, c=self.manipulability[order], marker="s", s=12)
            axes.set(xlabel="x (m)", ylabel=f"{'xyz'[up]} (m)", aspect="equal")
        figure.colorbar(dots, label="manipulability")
        with files.write_errors(path), files.draft_of(target) as draft:
            figure.savefig(draft)

    def _load(self, path: os.PathLike[str], key: str) -> bool:
        with (
            suppress(ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile),
            files.reading(str(path)) as file,
            np.load(file) as kept,
        ):
            if is_same := str(kept["ovphysx_workspace"]) == key:
                self.centres, self.qpos, self.manipulability = kept["centres"], kept["qpos"], kept["manipulability"]
            return is_same
        raise PhysXValueError(f"{path}: is no workspace's cache, so it is not replaced")

    def _explore(self) -> None:
        """Random positions find cubes, and inverse kinematics spreads from those to their neighbours."""
        queries = self._chain._motion_queries()
        present, lower, upper = (to_host(each[0]) for each in queries.state[2:])
        lower, upper = np.maximum(lower, present - 2 * np.pi), np.minimum(upper, present + 2 * np.pi)
        qpos = np.random.default_rng(0).uniform(lower, upper, (_QUERIES, _SAMPLES_EACH, len(lower)))
        qpos[0, 0] = present
        places = to_host(queries.forward(np.zeros(_QUERIES), qpos)[0])[..., :3].reshape(-1, 3).astype(float)
        if (cubes := np.prod(np.ptp(places, axis=0) / self.cell + 1)) > _MOST_CELLS:
            raise PhysXValueError(
                f"a cell of {self.cell:g} m makes {cubes:,.0f} cubes, and the limit is {_MOST_CELLS:,}"
            )
        cells, starts = np.rint((places - places[0]) / self.cell).astype(np.int64), qpos.reshape(len(places), -1)
        tried, found = np.zeros(0, np.int64), []
        while len(cells):
            codes, first = np.unique(cells @ (1, 2**21, 2**42), return_index=True)
            first, tried = first[~np.isin(codes, tried)], np.union1d(tried, codes)
            cells, centres = cells[first], places[0] + self.cell * cells[first]
            solved = queries.inverse(
                np.zeros(len(cells)), starts[first], centres[:, None], iterations=20, restarts=7, **TOLERANCES
            )
            is_reached, solutions = to_host(solved.outcomes)[:, 0] == 0, to_host(solved.qpos)[:, 0]
            found.append((centres[is_reached], solutions[is_reached]))
            cells, starts = (
                (cells[is_reached, None] + _NEIGHBOURS).reshape(-1, 3),
                found[-1][1].repeat(len(_NEIGHBOURS), 0),
            )
        self.centres, self.qpos = map(np.concatenate, zip(*found, strict=True))
        jacobians = to_host(queries.forward(np.zeros(1), self.qpos[None], True)[1])[0, :, :3]
        values = np.linalg.svd(jacobians.astype(float), compute_uv=False)
        self.manipulability = values[:, values.max(axis=0) > _FLAT * values.max()].prod(axis=1)
