"""Build step: write the generated kernel headers into the folder given as the argument."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[1]


def main(folder: Path) -> None:
    # A bare stand-in for the package: its `__init__` needs the very library that is being built. The name differs
    # so that an editable install, which claims `ovphysx`, cannot answer for it.
    package = sys.modules["unbuilt"] = ModuleType("unbuilt")
    package.__path__ = [str(ROOT), str(ROOT / "ovphysx")]
    codegen = importlib.import_module("unbuilt.kernels.codegen")
    programs = importlib.import_module("unbuilt.step").PROGRAMS
    headers = codegen.generated_headers(programs)
    headers["generated/digest.h"] = f'#define LAYOUT_DIGEST "{codegen.layout_digest(programs)}"\n'
    for name, text in headers.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
