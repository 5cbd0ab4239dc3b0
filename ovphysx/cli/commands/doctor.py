"""`ovphysx doctor`"""

import ctypes
import platform
from collections.abc import Iterator
from importlib import metadata
from typing import NamedTuple

import typer

from ovphysx import PhysXError
from ovphysx.cli import options, output
from ovphysx.cli.batch import DEMO_SCENE, Batch, Scene
from ovphysx.extras import how_to_install
from ovphysx.kernels.cpu.launcher import supported_lanes, usable_cores
from ovphysx.kernels.gpu.launcher import why_no_gpu

_LIBRARIES = ("ovphysx-open", "numpy", "scipy", "usd-core", "torch", "jax")
_CUPY_BUILDS = ("cupy", "cupy-cuda12x", "cupy-cuda13x")
_X86_FEATURES = {4: "SSE2", 8: "AVX2", 16: "AVX-512"}  # by SIMD width
_TRIAL_WORLDS = _TRIAL_STEPS = 4


class Finding(NamedTuple):
    topic: str
    text: str
    is_problem: bool = False


def doctor(as_json: options.Json = False) -> None:
    """Check this installation, its CPU and its GPU, and say what to install."""
    findings = [*_packages(), *_cpu(), *_gpu()]
    if as_json:
        output.print_json([finding._asdict() for finding in findings])
    else:
        output.print_facts((topic, "PROBLEM: " * is_problem + text) for topic, text, is_problem in findings)
    if problems := [finding for finding in findings if finding.is_problem]:
        output.report("error", "; ".join(f"{topic}: {text}" for topic, text, _ in problems))
        raise typer.Exit(1)


def _packages() -> Iterator[Finding]:
    yield Finding("Python", f"{platform.python_version()} on {platform.system()}")
    yield Finding("Packages", _listed(_versions(*_LIBRARIES, *_CUPY_BUILDS)))
    if theirs := _versions("ovphysx"):
        remedy = "uninstall both, and install each in an environment of its own"
        yield Finding("Name clash", f"NVIDIA's {_listed(theirs)} writes to the same package folder: {remedy}", True)
    if len(builds := _versions(*_CUPY_BUILDS)) > 1:
        yield Finding("CuPy", f"{_listed(builds)} overwrite each other: uninstall all of them, and install one", True)


def _cpu() -> Iterator[Finding]:
    machine, lanes = platform.machine(), supported_lanes()
    is_x86 = machine.lower() in ("x86_64", "amd64")
    features = ", ".join(_X86_FEATURES[width] for width in lanes) + ", " if is_x86 else ""
    yield Finding("CPU", f"{machine}, {features}{lanes[-1]} SIMD lanes, {output.counted(usable_cores(), 'core')}")
    yield _trial("CPU test", "cpu")


def _gpu() -> Iterator[Finding]:
    cuda = _driver_cuda_version()
    if cuda is None:
        yield Finding(
            "GPU", "no NVIDIA driver, so the CPU is used; a GPU needs the driver and the extra cuda12 or cuda13"
        )
        return
    yield Finding("GPU driver", f"CUDA {cuda[0]}.{cuda[1]}")
    extra = f"cuda{min(cuda[0], 13)}"
    if cuda[0] < 12:
        yield Finding("GPU", "not used: update the driver to one for CUDA 12 or later")
    elif not _versions(*_CUPY_BUILDS):
        yield Finding("GPU", f"not used without CuPy: {how_to_install(extra)}")
    elif reason := why_no_gpu():
        yield Finding("GPU", f"not used: {reason}; this driver takes the extra {extra}")
    else:
        yield _trial("GPU test", "gpu")


def _trial(topic: str, device: str) -> Finding:
    scene = Scene(DEMO_SCENE)
    try:
        with Batch(scene, _TRIAL_WORLDS, device) as batch:
            batch.physx.step_n_sync(_TRIAL_STEPS, scene.default_dt)
            if batch.flagged_worlds():
                return Finding(topic, "the demo scene's worlds were flagged", True)
            return Finding(topic, f"the demo scene steps on {batch.physx.device}")
    except PhysXError as error:
        return Finding(topic, str(error), True)


def _driver_cuda_version() -> tuple[int, int] | None:
    """Asks the driver itself, because the answer says which CuPy to install."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value // 1000, version.value % 1000 // 10


def _versions(*names: str) -> dict[str, str]:
    return {name: found.version for name in names for found in metadata.distributions(name=name)}


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())
