"""Start-up time and memory, each in a process that has done nothing else."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks import workloads

STARTS = 5
_PROGRAM = Path(__file__).with_name("fresh_process.py")


def _in_fresh_processes(scene, worlds, steady_steps=0, count=1):
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "scene.usda"))
        scene.stage.Export(path)
        command = [sys.executable, "-P", _PROGRAM, path, str(worlds), str(steady_steps)]
        return [json.loads(subprocess.check_output(command)) for _ in range(count)]


def start(sized):
    worlds = sized(4096)
    runs = [run["seconds"] for run in _in_fresh_processes(workloads.humanoid(), worlds, count=STARTS)]
    phases = ", ".join(f"{phase} {np.median([run[phase] for run in runs]):.2f}" for phase in runs[0])
    total = np.median([sum(run.values()) for run in runs])
    yield f"{worlds:,} robots of {workloads.HUMANOID_LINKS} links: {total:.2f} s ({phases})"


def memory(sized):
    worlds, steps = sized(125_000), 20
    (run,) = _in_fresh_processes(workloads.tabletop(), worlds, steps)
    yield f"{8 * worlds:,} tabletop bodies: {run['peak_bytes'] / 1e9:.2f} GB at the peak"
    yield (
        f"{steps} steady steps: {run['page_faults']} page faults, and at most {run['traced_bytes']:,} bytes of Python "
        "objects and arrays at a time"
    )
