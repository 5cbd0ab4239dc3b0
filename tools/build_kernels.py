"""Build step: `build_kernels.py LIBRARY LANES TARGET COMPILER [OPTIONS]` compiles one library of CPU kernels."""

import importlib
import sys
from pathlib import Path
from types import ModuleType


def main(name: str, lanes: str, target: str, *command: str) -> None:
    # A bare stand-in for the package: its `__init__` needs the very libraries that are being built. The name differs
    # so that an editable install, which claims `ovphysx`, cannot answer for it.
    package = sys.modules["unbuilt"] = ModuleType("unbuilt")
    package.__path__ = [str(Path(__file__).resolve().parents[1])]
    step, solvers, compiler = (
        importlib.import_module(f"unbuilt.kernels.{module}") for module in ("step", "solvers", "cpu.compiler")
    )
    library = step.SHARED if name == step.SHARED.name else solvers.solver_named(name).library
    compiler.build(library, int(lanes), Path(target), command)


if __name__ == "__main__":
    main(*sys.argv[1:])
