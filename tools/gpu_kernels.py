"""Reports what the compiler makes of each GPU kernel, or how long a scene's first start compiles. Needs no GPU."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from ovphysx import PhysX
from ovphysx.kernels.cpu.launcher import usable_cores
from ovphysx.kernels.gpu.modules import EVERYTHING, SET_LAUNCH, Module, contents_of, modules_at_start, modules_of
from ovphysx.kernels.program import Contents, kernels_of
from ovphysx.kernels.solvers import DEFAULT, all_solvers, solver_named
from tools.gpu_compiler import RESIDENT_WARPS, Compiled, compiled, occupancy, why_no_compiler


def modules_by_name(solver_name: str | None, contents: Contents) -> dict[str, Module]:
    solver = solver_named(solver_name)
    modules = modules_of(solver, kernels_of(solver.programs.values()), contents)
    return {module.kernel.name: module for module in modules}


def modules_of_all_solvers(contents: Contents) -> dict[str, Module]:
    return modules_by_name(None, contents) | {
        f"{name}, {solver.name}": module
        for solver in all_solvers()
        if solver.name != DEFAULT
        for name, module in modules_by_name(solver.name, contents).items()
        if module.library is solver.library
    }


# Every kernel of a rigid scene with all of its stages, the general solver as most scenes with robots get it, and the
# kernels that deformables change.
_RIGID = modules_of_all_solvers(~Contents.DEFORMABLES)
VARIANTS = {
    "solve_general, no joints": modules_by_name(None, ~(Contents.JOINTS | Contents.DEFORMABLES))["solve_general"],
    **_RIGID,
    **{
        f"{name}, deformables": module
        for name, module in modules_of_all_solvers(EVERYTHING).items()
        if name not in _RIGID or module.source != _RIGID[name].source
    },
}


def compile_all(modules: list[Module], architecture: str, threads: int) -> list[Compiled]:
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda module: compiled(module.source, module.options, architecture), modules))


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
        modules = modules_at_start(engine.solver, contents_of(engine.storage, engine._tiling))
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
