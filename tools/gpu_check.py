"""Runs the tests and benchmarks on a real GPU, and writes a report to gpu-report/. Arguments go to pytest."""

import importlib
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from ovphysx.kernels.gpu.launcher import GpuLauncher, why_no_gpu
from ovphysx.tensors.errors import PhysXError

ROOT = Path(__file__).resolve().parents[1]
REPORT = ROOT / "gpu-report"


class Part(NamedTuple):
    name: str
    arguments: tuple[str, ...]  # of pytest
    gpu: str = "hardware"


class Outcome(NamedTuple):
    part: Part
    succeeded: bool
    passed: int
    failed: list[str]
    skipped: list[str]


# Each has its own process, since a fault in a kernel spoils the CUDA context for good.
PARTS = (
    Part("hardware", ("-m", "gpu")),
    Part("tests", ("-n", "auto"), "emulated"),
    Part(
        "benchmarks",
        ("tests/benchmarks", "-o", "addopts=", "--benchmark-only", "--benchmark-json=gpu-report/timings.json"),
    ),
)


def run(part: Part) -> Outcome:
    results = REPORT / f"{part.name}.xml"
    command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={results}", *part.arguments, *sys.argv[1:]]
    print(f"Running {part.name} ...", flush=True)
    with (REPORT / f"{part.name}.log").open("w") as log:
        environment = os.environ | {"OVPHYSX_BENCH_DEVICE": "gpu", "OVPHYSX_TEST_GPU": part.gpu}
        code = subprocess.run(command, cwd=ROOT, env=environment, stdout=log, stderr=subprocess.STDOUT).returncode
    passed, failed, skipped = 0, [], []
    for case in ElementTree.parse(results).iter("testcase") if results.exists() else ():
        name = f"`{case.get('classname')}.{case.get('name')}`"
        if case.find("failure") is not None or case.find("error") is not None:
            failed.append(name)
        elif (skip := case.find("skipped")) is not None:
            skipped.append(f"{name}: {skip.get('message')}")
        else:
            passed += 1
    return Outcome(part, code == 0 and passed > 0, passed, failed, skipped)


def machine(launcher: GpuLauncher) -> list[str]:
    cupy = importlib.import_module("cupy")
    return [
        f"- {launcher.gpu_name()}, {launcher.multiprocessors} multiprocessors",
        f"- CUDA driver {cupy.cuda.runtime.driverGetVersion()}, CuPy {cupy.__version__}",
        f"- Python {platform.python_version()} on {platform.platform()}",
    ]


def section(outcome: Outcome) -> list[str]:
    name = outcome.part.name
    return [
        f"\n## {name.capitalize()}: {'passed' if outcome.succeeded else 'FAILED'}\n",
        f"{outcome.passed} passed, {len(outcome.failed)} failed, {len(outcome.skipped)} skipped. See {name}.log.\n",
        *(f"- Failed: {test}" for test in outcome.failed),
        *(f"- Skipped: {test}" for test in outcome.skipped if name == "hardware"),
    ]


def timings() -> list[str]:
    path = REPORT / "timings.json"
    text = path.read_text() if path.exists() else ""
    rows = (
        [f"| `{row['name']}` | {1e3 * row['stats']['median']:.4g} |" for row in json.loads(text)["benchmarks"]]
        if text
        else []
    )
    return ["| Benchmark | Median, ms |", "|---|--:|", *rows] if rows else []


def compare() -> tuple[bool, list[str]]:
    """Whether the comparison ran, and its section. A slow result is no failure."""
    result = REPORT / "comparison.md"
    print("Running the comparison ...", flush=True)
    with (REPORT / "comparison.log").open("w") as log:
        command = [sys.executable, "-m", "tools.gpu_comparison", str(result)]
        ran = subprocess.run(command, cwd=ROOT, stdout=log, stderr=subprocess.STDOUT).returncode == 0
    rows = result.read_text("utf-8") if result.exists() else ""
    return ran, ["\n## Against MuJoCo Warp\n", rows if ran else f"{rows}\nFAILED. See comparison.log."]


def main() -> None:
    if reason := why_no_gpu():
        sys.exit(f"gpu-check needs a GPU: {reason}")
    try:
        launcher = GpuLauncher(0)
    except PhysXError as error:
        sys.exit(f"gpu-check failed: {error}")
    shutil.rmtree(REPORT, ignore_errors=True)
    REPORT.mkdir()
    outcomes = [run(part) for part in PARTS]
    compared, comparison = compare()
    lines = ["# GPU check\n", *machine(launcher), *(line for outcome in outcomes for line in section(outcome))]
    report = "\n".join([*lines, *timings(), *comparison, ""])
    (REPORT / "report.md").write_text(report)
    print(f"\n{report}\nWritten to {REPORT / 'report.md'}")
    sys.exit(0 if compared and all(outcome.succeeded for outcome in outcomes) else 1)


if __name__ == "__main__":
    main()
