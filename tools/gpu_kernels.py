"""Reports what the compiler makes of each GPU kernel, or how long a scene's first start compiles. Needs no GPU."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from ovphysx import PhysX
from ovphysx.kernels.codegen import kernels_of
from ovphysx.kernels.cpu_launcher import usable_cores
from ovphysx.kernels.gpu.contents import EVERYTHING, Contents, contents_of
from ovphysx.kernels.gpu.modules import SET_LAUNCH, Module, gpu_source, modules_at_start, modules_of
from ovphysx.step import PROGRAMS
from tools.gpu_compiler import RESIDENT_WARPS, Compiled, compiled, occupancy, why_no_compiler


def _module(name: str, contents: Contents) -> Module:
    return modules_of((kernel for kernel in kernels_of(PROGRAMS) if kernel.name == name), contents)[0]


# Every kernel with all of its stages, and the general solver as most scenes with robots get it.
VARIANTS = {
    "solve_general, no joints": _module("solve_general", ~Contents.JOINTS),
    **{module.kernel: module for module in modules_of(kernels_of(PROGRAMS), EVERYTHING)},
}


def compile_all(modules: list[Module], architecture: str, threads: int) -> list[Compiled]:
    source = gpu_source(PROGRAMS)
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda module: compiled(source, module.options, architecture), modules))


def print_table(architectures: list[str], threads: int) -> None:
    names = sorted(VARIANTS)
    columns = [
        [
            f"{report.registers} / {report.stack} / {sum(report.spills.values())} / "
            f"{100 * occupancy(report.registers, architecture):.0f} %"
            for report in compile_all([VARIANTS[name] for name in names], architecture, threads)
        ]
        for architecture in architectures
    ]
    print("Registers / bytes of stack / bytes spilled / theoretical occupancy\n")
    print(f"| Kernel | {' | '.join(architectures)} |\n|---|{'--:|' * len(architectures)}")
    for name, *cells in zip(names, *columns, strict=True):
        kernel, comma, note = name.partition(",")
        print(f"| `{kernel}`{comma}{note} | {' | '.join(cells)} |")


def print_cold_start(scene: str, architectures: list[str], threads: int) -> None:
    with PhysX(device="cpu") as physx:
        physx.add_usd(scene)
        engine = physx._core.ensure_engine()
        modules = modules_at_start(PROGRAMS, contents_of(engine.storage, engine._tiling))
    for architecture in architectures:
        wall, cpu = time.perf_counter(), time.process_time()
        compile_all([SET_LAUNCH], architecture, 1)
        compile_all(modules, architecture, threads)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{architecture}: {len(modules)} kernels in {wall:.1f} s on {threads} threads, {cpu:.1f} s of CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", action="append", choices=list(RESIDENT_WARPS), help="by default all of them")
    parser.add_argument("--scene", help="a USD file: time the compilation of its kernels instead")
    parser.add_argument("--threads", type=int, default=usable_cores())
    arguments = parser.parse_args()
    if arguments.threads < 1:
        parser.error("--threads must be at least 1")
    if reason := why_no_compiler():
        sys.exit(reason)
    architectures = arguments.arch or list(RESIDENT_WARPS)
    if arguments.scene:
        print_cold_start(arguments.scene, architectures, arguments.threads)
    else:
        print_table(architectures, arguments.threads)


if __name__ == "__main__":
    main()
