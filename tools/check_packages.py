"""Builds the sdist, and the wheel from it. Installs that alone, and with each extra alone, and runs a job in each."""

import argparse
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
CHECKS = (
    "base",
    "lab",
    "plot",
    "train",
    "rsl-rl",
    "sb3",
    "video",
    "motion",
    "datasets",
    "view",
    "ray",
    "mujoco",
    "jax",
    "cuda13",
    "cuda12",
    "oldest",
)

_WITH_OLDEST = ("lab", "plot", "view", "mujoco")
_LINKS = {"ovphysx/kernels", "ovphysx/tensors"}
_PACKAGES = {"ovphysx/": "", "kernels/": "ovphysx/", "tensors/": "ovphysx/"}  # and what a wheel puts before each
_JOB_SECONDS = 600


class Failure(Exception):
    """A package is not as it should be."""


def run(*command: str | Path, cwd: Path = ROOT, timeout: float | None = None) -> str:
    done = subprocess.run(
        command, cwd=cwd, timeout=timeout, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        raise Failure(f"{' '.join(map(str, command))}\n{done.stdout[-4000:]}")
    return done.stdout


def new_python(folder: Path) -> Path:
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder / "bin/python"


def install(python: Path, *arguments: str) -> None:
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *arguments)


def build(folder: Path) -> Path:
    python = new_python(folder / "builder")
    install(python, "build")
    run(python, "-m", "build", "--outdir", folder / "dist", ROOT)
    return folder / "dist"


def only(folder: Path, pattern: str) -> Path:
    if len(found := list(folder.glob(pattern))) != 1:
        raise Failure(f"{folder} has {len(found)} files like {pattern}, not one")
    return found[0].resolve()


def check_contents(sdist: Path, wheel: Path) -> None:
    """The sdist holds what Git tracks, and the wheel the package's share of that, with the compiled kernels."""
    tracked = set(run("git", "ls-files", "-z").split("\0")) - _LINKS - {""}
    with tarfile.open(sdist) as archive:
        _compare(
            sdist, {member.name.partition("/")[2] for member in archive if member.isfile()}, tracked | {"PKG-INFO"}
        )
    packaged = {before + name for name in tracked for folder, before in _PACKAGES.items() if name.startswith(folder)}
    with zipfile.ZipFile(wheel) as zipped:
        held = {name for name in zipped.namelist() if ".dist-info/" not in name and not name.endswith("/")}
    held = {re.sub(r"^(ovphysx/_(native|libraries))\W.*", r"\1", name) for name in held}
    _compare(wheel, held, packaged | {"ovphysx/_native", "ovphysx/_libraries"})


def _compare(package: Path, held: set[str], wanted: set[str]) -> None:
    if held != wanted:
        raise Failure(f"{package.name} lacks {sorted(wanted - held)}, and should not hold {sorted(held - wanted)}")


def check_installed(check: str, wheel: Path, folder: Path) -> None:
    python = new_python(folder / "venv")
    jobs = [check]
    match check:
        case "base":
            install(python, str(wheel))
        case "train" | "rsl-rl" | "sb3":  # the version that the tests use, as another may download gigabytes
            install(python, f"{wheel}[{check}]", *(name for name in EXTRAS["test"] if name.startswith("torch==")))
        case "cuda12":  # its job is that of `cuda13`, and it is as large
            install(python, "--dry-run", f"{wheel}[cuda12]")
            jobs = []
        case "oldest":
            bounds = [*PROJECT["dependencies"], *(name for extra in _WITH_OLDEST for name in EXTRAS[extra])]
            install(python, str(wheel), *(bound.replace(">=", "==") for bound in bounds))
            jobs = ["base", *_WITH_OLDEST]
        case extra:
            install(python, f"{wheel}[{extra}]")
    shutil.copytree(ROOT / "tutorials", folder / "tutorials")
    shutil.copy(ROOT / "README.md", folder)
    for job in jobs:  # -I keeps the checkout off the path
        run(python, "-I", ROOT / "tools/package_jobs.py", job, cwd=folder, timeout=_JOB_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=CHECKS, help="`oldest` takes the lowest versions allowed")
    parser.add_argument("--dist", type=Path, help="a folder with an sdist and a wheel to check instead of new ones")
    arguments = parser.parse_args()
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        try:
            dist = arguments.dist or build(Path(scratch))
            check_contents(only(dist, "*.tar.gz"), wheel := only(dist, "*.whl"))
        except Failure as failure:
            sys.exit(str(failure))
        print("contents: ok", flush=True)
        for check in arguments.only or CHECKS:
            try:
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    check_installed(check, wheel, Path(folder))
                print(f"{check}: ok", flush=True)
            except (Failure, subprocess.TimeoutExpired) as failure:
                print(f"{check}: FAILED: {failure}", flush=True)
                failed.append(check)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
