"""Imports go one way, and the libraries for USD, the GPU and the terminal each stay in their own place."""

import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# A layer may import from itself and from those before it.
LAYERS = [
    {"tensors"},
    {"kernels", "_native", "extras", "files", "torch_compile"},
    {
        "description",
        "mechanisms",
        "groups",
        "geometry",
        "config",
        "solver_options",
        "types",
        "contact_types",
        "limits",
        "deformables",
    },
    {"model"},
    {"engine", "devices", "arguments"},
    {"importing"},
    {"usd", "log"},
    {"runtime"},
    {"physx"},
    {"async_scene", "recording", "context", "api", "jax"},
    {"__init__"},
    {"rendering"},
    {"lab"},
    {"umbrella", "view"},
    {"cli"},
    {"__main__"},
]
HOMES = {
    "pxr": "ovphysx.usd.",
    "cupy": "ovphysx.kernels.gpu.launcher",
    "cupy_backends": "ovphysx.kernels.gpu.launcher",
    "typer": "ovphysx.cli.",
    "rich": ("ovphysx.cli.", "ovphysx.usd.colliders.progress", "ovphysx.lab.training.run"),
}
# Others use `internals(physx)` and `registry_of(sim)`.
BEHIND_AN_INTERFACE = ["ovphysx.physx", "ovphysx.runtime.core", "ovphysx.runtime.internals", "ovphysx.lab.manager"]
NAMED_TUPLE_MEMBERS = {"_replace", "_asdict", "_fields", "_make"}
# A binding has no public way to say that it was destroyed.
PRIVATE_USES = {("ovphysx.lab.asset", "kept._source"), ("ovphysx.tensors.errors", "sys._getframe")}
PRIVATE_USES |= {("ovphysx.torch_compile.__init__", f"frames._Frame{name}") for name in ("Action", "ExecStrategy")}
IMPORTERS = {"import_module", "importlib.import_module", "require", "extras.require"}
DISTRIBUTIONS = {
    "igl": "libigl",
    "PIL": "pillow",
    "pxr": "usd-core",
    "collada": "pycollada",
    "cupy": "cupy-cuda13x",
    "cupy_backends": "cupy-cuda13x",
}
DISTRIBUTIONS |= {"rsl_rl": "rsl-rl-lib"}


def modules():
    for folder, package in {"ovphysx": (), "kernels": ("ovphysx",), "tensors": ("ovphysx",)}.items():
        for path in (ROOT / folder).rglob("*.py"):
            if path.resolve().is_relative_to(ROOT.resolve() / folder):  # not again through the links
                yield ".".join((*package, *path.relative_to(ROOT).with_suffix("").parts)), path


def imports(module, tree):
    """Absolute names, from import statements and from calls of `import_module` and `require` alike."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(source, names, level):
                base = resolve_name("." * level + (source or ""), module.rpartition(".")[0])
                yield from (f"{base}.{alias.name}" for alias in names)
            case ast.Call(function, [ast.Constant(str(name)), *_]) if ast.unparse(function) in IMPORTERS:
                yield resolve_name(name, module.rpartition(".")[0])


TREES = {module: ast.parse(path.read_text(encoding="utf-8")) for module, path in modules()}
IMPORTS = sorted((module, name) for module, tree in TREES.items() for name in imports(module, tree))
PARTS = {module.split(".")[1] for module in TREES} | {"_native"}


def part(name):
    """`ovphysx.usd.tree` is in `usd`, and `ovphysx.PhysX` is in `__init__`."""
    return next((step for step in name.split(".")[1:2] if step in PARTS), "__init__")


def test_every_part_of_the_package_is_in_a_layer():
    assert set().union(*LAYERS) == PARTS


def test_no_module_imports_from_a_layer_above_it():
    height = {name: level for level, layer in enumerate(LAYERS) for name in layer}
    ours = [(module, name) for module, name in IMPORTS if name.split(".")[0] == "ovphysx"]
    assert [(module, name) for module, name in ours if height[part(name)] > height[part(module)]] == []


def module_of(name):
    """`ovphysx.PhysX` is in `ovphysx.__init__`."""
    places = (place for stem in (name, name.rpartition(".")[0]) for place in (stem, f"{stem}.__init__"))
    return next(place for place in places if place in TREES or place == "ovphysx._native")


def test_no_modules_import_each_other_in_a_circle():
    """An import inside a function, or only for annotations, counts too."""
    graph = TopologicalSorter()
    for module, name in IMPORTS:
        if name.split(".")[0] == "ovphysx":
            graph.add(module, module_of(name))
    graph.prepare()  # its CycleError names the modules


def foreign_privates(tree):
    """The private attributes that a module uses on another object, each with its expression."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(owner, name) if ast.unparse(owner) not in ("self", "cls", "super()"):
                if name.startswith("_") and not name.endswith("__") and name not in NAMED_TUPLE_MEMBERS:
                    yield name, ast.unparse(node)


def own_names(tree):
    """The methods, and the attributes of `self`, that a module or a class defines."""
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.Attribute(ast.Name("self"), name, ast.Store()):
                yield name


def test_no_layer_uses_the_private_attributes_of_another():
    defined = {(part(module), name) for module, tree in TREES.items() for name in own_names(tree)}
    uses = [(module, name, text) for module, tree in TREES.items() for name, text in foreign_privates(tree)]
    found = {(module, text) for module, name, text in uses if (part(module), name) not in defined}
    assert found == PRIVATE_USES


@pytest.mark.parametrize("home", BEHIND_AN_INTERFACE)
def test_a_scene_and_a_manager_are_reached_only_through_their_interfaces(home):
    """Also from their own layer, and also by a name that the other layer happens to define too."""
    private, others = set(own_names(TREES[home])), TREES.keys() - BEHIND_AN_INTERFACE
    uses = [(module, name, text) for module in others for name, text in foreign_privates(TREES[module])]
    assert [(module, text) for module, name, text in uses if name in private] == []


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [
        lines for extra, lines in project["optional-dependencies"].items() if not re.match("test|lint|docs", extra)
    ]
    declared = {re.match(r"[\w-]+", line)[0] for lines in (project["dependencies"], *extras) for line in lines}
    used = {name.split(".")[0] for _, name in IMPORTS} - sys.stdlib_module_names - {"ovphysx"}
    assert {DISTRIBUTIONS.get(name, name.replace("_", "-")) for name in used} - declared == set()


def test_the_loader_knows_nothing_of_the_engine():
    used = {part(name) for module, name in IMPORTS if part(module) == "usd" and name.startswith("ovphysx")}
    data = {"description", "deformables", "mechanisms", "groups", "geometry", "limits", "solver_options", "tensors"}
    assert used <= {"usd", "extras", "files", "importing", *data}


@pytest.mark.parametrize(("library", "home"), HOMES.items())
def test_a_library_is_imported_only_in_its_home(library, home):
    assert [module for module, name in IMPORTS if name.split(".")[0] == library and not module.startswith(home)] == []


def test_simulating_on_the_cpu_loads_no_library_that_it_does_not_need(tmp_path):
    program = "import sys, ovphysx; p = ovphysx.PhysX(device='cpu'); p.add_usd(sys.argv[1]); p.step(0.01)"
    command = [sys.executable, "-c", f"{program}; print(*sys.modules)", ROOT / "ovphysx/cli/quadruped.usda"]
    loaded = subprocess.check_output(command, text=True, cwd=tmp_path).split()
    assert "ovphysx.physx" in loaded
    assert {"cupy", "torch", "jax", "typer", "rich", "coacd", "scipy.spatial", "scipy.sparse"}.isdisjoint(loaded)
