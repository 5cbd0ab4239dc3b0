"""Imports go one way, and the libraries for USD, the GPU and the terminal each stay in their own place."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# A layer may import from itself and from those before it.
LAYERS = [
    {"tensors"},
    {"kernels", "_native"},
    {"description", "geometry", "step", "config", "types"},
    {"model"},
    {"engine", "devices", "arguments"},
    {"usd"},
    {"runtime"},
    {"physx"},
    {"async_scene"},
    {"__init__"},
    {"lab"},
    {"umbrella", "view"},
    {"cli"},
    {"__main__"},
]
HOMES = {
    "pxr": "ovphysx.usd.",
    "cupy": "ovphysx.kernels.gpu_launcher",
    "cupy_backends": "ovphysx.kernels.gpu_launcher",
    "typer": "ovphysx.cli.",
    "rich": ("ovphysx.cli.", "ovphysx.usd.progress", "ovphysx.lab.training.run"),
}


def modules():
    for folder, package in {"ovphysx": (), "kernels": ("ovphysx",), "tensors": ("ovphysx",)}.items():
        for path in (ROOT / folder).rglob("*.py"):
            if path.resolve().is_relative_to(ROOT.resolve() / folder):  # not again through the links
                yield ".".join((*package, *path.relative_to(ROOT).with_suffix("").parts)), path


def imports(module, path):
    """Absolute names, from import statements and from calls of `import_module` alike."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(source, names, level):
                base = resolve_name("." * level + (source or ""), module.rpartition(".")[0])
                yield from (f"{base}.{alias.name}" for alias in names)
            case ast.Call(ast.Attribute(attr="import_module") | ast.Name("import_module"), [ast.Constant(name), *_]):
                yield resolve_name(name, module.rpartition(".")[0])


IMPORTS = sorted((module, name) for module, path in modules() for name in imports(module, path))
PARTS = {module.split(".")[1] for module, _ in modules()} | {"_native"}


def part(name):
    """`ovphysx.usd.tree` is in `usd`, and `ovphysx.PhysX` is in `__init__`."""
    return next((step for step in name.split(".")[1:2] if step in PARTS), "__init__")


def test_every_part_of_the_package_is_in_a_layer():
    assert set().union(*LAYERS) == PARTS


def test_no_module_imports_from_a_layer_above_it():
    height = {name: level for level, layer in enumerate(LAYERS) for name in layer}
    ours = [(module, name) for module, name in IMPORTS if name.split(".")[0] == "ovphysx"]
    assert [(module, name) for module, name in ours if height[part(name)] > height[part(module)]] == []


def test_the_loader_knows_nothing_of_the_engine():
    used = {part(name) for module, name in IMPORTS if part(module) == "usd" and name.startswith("ovphysx")}
    assert used <= {"usd", "description", "geometry", "tensors"}


@pytest.mark.parametrize(("library", "home"), HOMES.items())
def test_a_library_is_imported_only_in_its_home(library, home):
    assert [module for module, name in IMPORTS if name.split(".")[0] == library and not module.startswith(home)] == []


def test_simulating_on_the_cpu_loads_no_library_that_it_does_not_need(tmp_path):
    program = "import sys, ovphysx; p = ovphysx.PhysX(device='cpu'); p.add_usd(sys.argv[1]); p.step(0.01)"
    command = [sys.executable, "-c", f"{program}; print(*sys.modules)", ROOT / "ovphysx/cli/quadruped.usda"]
    loaded = subprocess.check_output(command, text=True, cwd=tmp_path).split()
    assert "ovphysx.physx" in loaded
    assert {"cupy", "torch", "jax", "typer", "rich", "coacd", "scipy.spatial", "scipy.sparse"}.isdisjoint(loaded)
