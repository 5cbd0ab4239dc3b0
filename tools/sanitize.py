"""Runs the tests on kernels that are built with the compiler's sanitizers. Arguments go to pytest."""

import os
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Sanitizer:
    name: str
    flags: str
    runtime: str
    options: dict[str, str]
    tests: tuple[str, ...]


_SANITIZERS = (
    Sanitizer(
        "address",
        "address,undefined,float-cast-overflow",
        "libasan.so",
        # Python frees little at exit. A failed allocation is to be a MemoryError, as it is without the sanitizer.
        {"ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1", "UBSAN_OPTIONS": "print_stacktrace=1"},
        ("tests/api", "tests/deformables", "tests/physics", "tests/reliability", "tests/solvers"),
    ),
    Sanitizer(
        "thread",
        "thread",
        "libtsan.so",
        # Other libraries' threads synchronise in ways that it cannot see.
        {"TSAN_OPTIONS": "halt_on_error=1:ignore_noninstrumented_modules=1:die_after_fork=0"},
        (
            *("tests/api/test_async_scene.py", "tests/api/test_threads.py", "tests/api/test_query_calls.py"),
            *("tests/reliability/test_shared_work.py", "tests/reliability/test_pinned_results.py"),
            "tests/reliability/test_random_use.py",
        ),
    ),
)


def _installed(sanitizer: Sanitizer) -> Path:
    """The interpreter of an environment that has its own build of the package, and this one's other packages."""
    folder = _ROOT / "build" / f"sanitize-{sanitizer.name}"
    venv.create(folder / "env")
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder / "env")}))
    (packages / "others.pth").write_text(sysconfig.get_path("purelib"))
    python = folder / "env/bin/python"
    settings = (
        "install.strip=false",
        f"build-dir={folder / 'cmake'}",
        f"cmake.define.OVPHYSX_SANITIZE={sanitizer.flags}",
    )
    install = ["install", "--quiet", "--no-build-isolation", "--no-deps", "--ignore-installed", str(_ROOT)]
    subprocess.run([python, "-m", "pip", *install, *(f"--config-settings={each}" for each in settings)], check=True)
    return python


def _library(name: str) -> str:
    return subprocess.check_output([os.environ.get("CXX", "c++"), f"-print-file-name={name}"], text=True).strip()


def _passes(sanitizer: Sanitizer, arguments: list[str]) -> bool:
    print(f"Building with -fsanitize={sanitizer.flags}", flush=True)
    python = _installed(sanitizer)
    # The C++ library must be there when the runtime starts, or no exception can be thrown.
    preload = f"{_library(sanitizer.runtime)} {_library('libstdc++.so')}"
    environment = os.environ | sanitizer.options | {"LD_PRELOAD": preload, "PYTHONSAFEPATH": "1"}
    # A report ends the process, so it must not be in a file of pytest's then.
    command = [str(python), "-m", "pytest", "--capture=sys", "-o", f"testpaths={' '.join(sanitizer.tests)}", *arguments]
    return subprocess.run(command, env=environment, cwd=_ROOT).returncode == 0


if __name__ == "__main__":
    chosen = os.environ.get("SANITIZERS", "address thread").split()
    if unknown := set(chosen) - {each.name for each in _SANITIZERS}:
        sys.exit(f"SANITIZERS may name address and thread, not {', '.join(unknown)}")
    failed = [each.name for each in _SANITIZERS if each.name in chosen and not _passes(each, sys.argv[1:])]
    sys.exit(f"failed under: {', '.join(failed)}" if failed else 0)
