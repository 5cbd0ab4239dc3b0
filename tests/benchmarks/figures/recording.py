"""The time and memory that writing a recording takes, each in a process of its own."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from ovphysx import Recorder
from tests.benchmarks.figures.fresh_process import peak_bytes
from tests.scenes import DT, Scene, sphere

BODIES = 100


def _written(suffix, frames):
    scene = Scene(gravity=(0, 0, 0), ground=False)
    for index in range(BODIES):
        scene.body(f"ball_{index}", sphere(0.1), (index, 0, 0), velocity=(0, 0.1, 0.2), spin=(1, 2, 3))
    with tempfile.TemporaryDirectory() as folder, scene.simulate() as physx:
        recorder = Recorder(physx, path := Path(folder, f"recording{suffix}"))
        physx.step_n_sync(frames - 1, DT)
        peak, start = peak_bytes(), time.perf_counter()
        recorder.close()
        seconds, more = time.perf_counter() - start, peak_bytes() - peak
        return f"{path.stat().st_size / 1e6:.0f} MB, {more / 1e6:.0f} MB more memory at the peak, {seconds:.1f} s"


def recording(sized):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for suffix in (".npz", ".usdc", ".usda"):
            for frames in map(sized, (5000, 20_000)):
                cost = pool.submit(_written, suffix, frames).result()
                yield f"{suffix}, {frames:,} frames of {BODIES} bodies: {cost}"
