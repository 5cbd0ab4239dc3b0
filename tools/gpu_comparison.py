"""Times robots here and in MuJoCo Warp on the first GPU, by the method of `ovphysx bench --against mujoco`.

Writes Markdown to the file that its argument names.
"""

import importlib
import importlib.util
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ovphysx.cli.against.timing import STEPS_PER_CONTROL, Ours, Result, Rules, Targets, race
from ovphysx.cli.against.workload import Workload, load_workload
from ovphysx.description import Floats

WORLDS, GOAL = 4096, 2.0
QUADRUPED = Path(__file__).with_name("quadruped.xml")
MAKERS_FOLDER = Path(__file__).resolve().parents[2] / "shared/bench/robots"
MAKERS_WANDER = {"g1": 0.05, "go2": 0.05, "hand": 0.10, "arm": 0.04}  # as in the comparison on the CPU
_FIRST_ROOM, _MOST_ROOM = (16, 64), 4096  # for each world's contacts and constraint rows


class MujocoWarp:
    """Its storage is fixed, and it is slower with more. So it starts with little, and `grow` adds what it lacked."""

    name = "MuJoCo Warp"

    def __init__(self, workload: Workload, worlds: int, device: str) -> None:
        self._warp, self._library = importlib.import_module("warp"), importlib.import_module("mujoco_warp")
        self._workload, self._worlds = workload, worlds
        self._warp.set_device(device)
        self._model = self._library.put_model(workload.model)
        self._model.opt.warn_overflow = False  # printing from a kernel would slow it; `trouble` reads the flags
        self._allocate(*_FIRST_ROOM)

    def _allocate(self, contacts: int, rows: int) -> None:
        self.room, self._overflows, self._graph = (contacts, rows), self._library.OverflowType(0), None
        self._data = self._library.make_data(self._workload.model, nworld=self._worlds, nconmax=contacts, njmax=rows)
        if self._warp.get_device().is_cuda:
            with self._warp.ScopedCapture() as capture:
                self._steps()
            self._graph = capture.graph

    def _steps(self) -> None:
        for _ in range(STEPS_PER_CONTROL):
            self._library.step(self._model, self._data)

    def grow(self) -> bool:
        """Doubles the storage that has run out in any round. False if none has, or if there is no more."""
        kinds, (contacts, rows) = self._library.OverflowType, self.room
        contacts *= 2 if self._overflows & (kinds.BROADPHASE | kinds.NARROWPHASE | kinds.CCD) else 1
        rows *= 2 if self._overflows & (kinds.NEFC | kinds.NJMAX_NNZ) else 1
        if grows := (contacts, rows) != self.room and max(contacts, rows) <= _MOST_ROOM:
            self._allocate(contacts, rows)
        return grows

    def reset(self) -> None:
        self._library.reset_data(self._model, self._data)
        self._data.overflow.zero_()
        self._data.qpos.assign(np.tile(self._workload.qpos.astype(np.float32), (self._worlds, 1)))

    def control(self, targets: Targets) -> Floats:
        self._data.ctrl.assign(targets)
        if self._graph is None:
            self._steps()
        else:
            self._warp.capture_launch(self._graph)
        return np.asarray(self._data.qpos.numpy()[:, self._workload.driven_addresses])  # which waits for the steps

    def heights(self) -> Floats:
        return np.asarray(self._data.qpos.numpy()[:, self._workload.height_addresses])

    def trouble(self) -> str:
        """Its fixed bounds on iterations and on the contacts of one pair are its own choice, and no fault of a run."""
        kinds = self._library.OverflowType
        faults = kinds.BROADPHASE | kinds.NARROWPHASE | kinds.CCD | kinds.NEFC | kinds.NJMAX_NNZ | kinds.BADQACC
        found = kinds(int(np.bitwise_or.reduce(self._data.overflow.numpy()))) & faults
        self._overflows |= found
        return f"reported {found.name}" if found else ""


def compare(path: Path, worlds: int, rules: Rules, warp_device: str = "cuda:0") -> Result:
    workload = load_workload(str(path))
    with Ours(workload, worlds, None, "cuda:0") as ours:
        if not importlib.util.find_spec("mujoco_warp"):
            return race([ours], workload, worlds, rules)
        peer = MujocoWarp(workload, worlds, warp_device)
        while True:
            result = race([ours, peer], workload, worlds, rules)
            if not peer.grow():
                return result


def report(worlds: int, rules: Rules, warp_device: str = "cuda:0") -> Iterator[str]:
    robots = {MAKERS_FOLDER / f"{name}.xml": wander for name, wander in MAKERS_WANDER.items()} | {
        QUADRUPED: rules.wander
    }
    remarks = [] if importlib.util.find_spec("mujoco_warp") else ["MuJoCo Warp is not installed, so there is no ratio."]
    yield f"{worlds:,} worlds. The goal is a ratio of {GOAL:g} on each of the makers' robots.\n"
    yield "| Robot | Engine | World steps/s | Mean height, m | Mean miss | Ratio |\n|---|---|--:|--:|--:|--:|"
    for path, wander in robots.items():
        if not path.exists():
            remarks.append(f"{path.stem} was not timed: there is no {path}.")
            continue
        result = compare(path, worlds, rules._replace(wander=wander), warp_device)
        ratio = "" if result.ratio is None else f"**{result.ratio:.2f}**"
        for name, (rate, *means) in result.figures.items():
            height, miss = ("" if math.isnan(mean) else f"{mean:.4f}" for mean in means)
            yield f"| {path.stem} | {name} | {rate:,.0f} | {height} | {miss} | {ratio if name == Ours.name else ''} |"
        remarks += [f"{path.stem} has no ratio: {objection}." for objection in result.objections]
    yield from ("", *(f"- {remark}" for remark in remarks))


if __name__ == "__main__":
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        for line in report(WORLDS, Rules()):
            print(line, file=file, flush=True)  # so that a later failure leaves the earlier rows
