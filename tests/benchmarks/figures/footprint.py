"""Start-up time and memory, each in a process that has done nothing else."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks import workloads
from tests.scenes import ENV

STARTS = 5
_PROGRAM = Path(__file__).with_name("fresh_process.py")
_G1 = Path(__file__).parents[4] / "shared/bench/robots/g1.xml"


def _in_fresh_processes(scene, worlds, steady_steps=0, count=1):
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "scene.usda"))
        scene.stage.Export(path)
        return _of_file(path, ENV, worlds, steady_steps, count)


def _of_file(path, source, worlds, steady_steps, count):
    command = [sys.executable, "-P", _PROGRAM, path, source, str(worlds), str(steady_steps)]
    return [json.loads(subprocess.check_output(command)) for _ in range(count)]


def _start_up(runs):
    seconds = [run["seconds"] for run in runs]
    phases = ", ".join(f"{phase} {np.median([run[phase] for run in seconds]):.2f}" for phase in seconds[0])
    total, peak = np.median([sum(run.values()) for run in seconds]), max(run["peak_bytes"] for run in runs)
    return f"{total:.2f} s ({phases}), {peak / 1e9:.2f} GB at the peak"


def start(sized):
    worlds = sized(4096)
    runs = _in_fresh_processes(workloads.humanoid(), worlds, count=STARTS)
    yield f"{worlds:,} robots of {workloads.HUMANOID_LINKS} links: {_start_up(runs)}"
    if _G1.exists():
        yield f"{worlds:,} of {_G1.name}: {_start_up(_of_file(_G1, '/g1', worlds, 0, STARTS))}"
    else:
        yield f"{_G1.name} was not measured: there is no {_G1}"


def memory(sized):
    worlds, steps = sized(125_000), 20
    (run,) = _in_fresh_processes(workloads.tabletop(), worlds, steps)
    yield f"{8 * worlds:,} tabletop bodies: {run['peak_bytes'] / 1e9:.2f} GB at the peak"
    yield (
        f"{steps} steady steps: {run['page_faults']} page faults, and at most {run['traced_bytes']:,} bytes of Python "
        "objects and arrays at a time"
    )
