"""Lists all that users may rely on. Run it to update `tests/public_surface.txt` after a deliberate change."""

import ast
import dataclasses
import enum
import functools
import inspect
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import typer

from ovphysx import cli

LISTING = Path(__file__).parents[1] / "tests/public_surface.txt"
MODULES = (
    "ovphysx",
    "ovphysx.api",
    "ovphysx.contact_types",
    "ovphysx.types",
    "ovphysx.jax",
    "ovphysx.lab",
    "ovphysx.lab.sensors",
    "ovphysx.lab.motion",
    "ovphysx.lab.motion.gradients",
    "ovphysx.lab.programs",
    "ovphysx.lab.envs.ant",
    "ovphysx.lab.envs.cartpole",
    "ovphysx.lab.envs.in_hand",
    "ovphysx.lab.envs.lift",
    "ovphysx.lab.envs.reach",
    "ovphysx.lab.envs.robots",
    "ovphysx.lab.envs.velocity",
    "ovphysx.lab.terms.actions",
    "ovphysx.lab.terms.commands",
    "ovphysx.lab.terms.curriculum",
    "ovphysx.lab.terms.events",
    "ovphysx.lab.terms.maths",
    "ovphysx.lab.terms.metrics",
    "ovphysx.lab.terms.observations",
    "ovphysx.lab.terms.rewards",
    "ovphysx.lab.terms.terminations",
    "ovphysx.lab.wrappers.rsl_rl",
    "ovphysx.lab.wrappers.sb3",
    "ovphysx.usd.importing",
    "ovphysx.umbrella",
    "ovphysx.view",
)
# Users get these from a call, so their constructors are internal.
_HANDED_OUT = re.compile(
    r"ContactBinding|State|TensorBinding|Subscription|RegisteredQuery|EventStream|IPhysics.*|Gizmo|Markers|Policy"
    r"|Articulation|Robot|RigidObject(Group)?|(Stereo)?Camera|ContactSensor|HeightScan|Imu|Lidar|Subset|Scene|Joints|Body|Links"
)
_PROTOCOLS = {"__call__", "__dlpack__", "__dlpack_device__", "__enter__", "__getitem__", "__iter__", "__len__"}


def exports() -> dict[str, Any]:
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in map(import_module, MODULES)
        for name in sorted(module.__all__)
    }


def is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "ovphysx"


def members(kind: type) -> dict[str, Any]:
    """With those that it inherits from classes of ours. An attribute that only instances have is `MISSING`."""
    found: dict[str, Any] = {}
    for base in filter(is_ours, reversed(kind.__mro__)):
        found = dict.fromkeys(_instance_attributes(base), dataclasses.MISSING) | found | dict(vars(base))
    return {name: found[name] for name in sorted(found) if not name.startswith("_") or name in _PROTOCOLS}


def _instance_attributes(kind: type) -> Iterator[str]:
    yield from inspect.get_annotations(kind)
    for method in map(inspect.unwrap, filter(inspect.isfunction, vars(kind).values())):
        # Those of a dataclass have no source, and the `self` of a forwarded one is another object.
        if method.__code__.co_filename.endswith(".py") and method.__module__ == kind.__module__:
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method)))):
                match node:
                    case ast.Attribute(ast.Name("self"), name, ast.Store()):
                        yield name


class _Shown(str):
    """Stands for a default in a signature."""

    __repr__ = str.__str__


def _shown(value: Any) -> _Shown:
    """Without addresses, and without the fields of a default that is itself all defaults."""
    if isinstance(value, Path):  # where the package is installed is no part of it
        return _Shown(f"<{value.name}>")
    if isinstance(value, enum.Enum):
        return _Shown(f"{type(value).__name__}.{value.name}")
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and value == type(value)():
        return _Shown(f"{type(value).__name__}()")
    return _Shown(getattr(value, "__name__", None) or repr(value))


def _signature(function: Any) -> str:
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    made = {field.name: field.default_factory() for field in fields if callable(field.default_factory)}
    parameters = [
        each.replace(
            annotation=each.empty,
            default=each.empty if each.default is each.empty else _shown(made.get(name, each.default)),
        )
        for name, each in inspect.signature(function).parameters.items()
        if name != "self"
    ]
    return str(inspect.Signature(parameters))


def _class_lines(kind: type, bases: list[type]) -> Iterator[str]:
    """Without what it takes unchanged from `bases`, which are listed themselves."""
    if issubclass(kind, enum.Enum):
        yield from (f"{name} = {member.value!r}" for name, member in kind.__members__.items())
        return
    is_record = dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    fields = inspect.signature(kind).parameters if is_record else {}
    has_own = "__init__" in vars(kind) or (not bases and inspect.isfunction(inspect.getattr_static(kind, "__init__")))
    if is_record or (has_own and not _HANDED_OUT.fullmatch(kind.__name__)):
        yield f"__init__{_signature(kind)}"
    inherited = {name: member for base in bases for name, member in members(base).items()}
    for name, member in members(kind).items():
        if name in fields or (name in inherited and inherited[name] is member):
            continue
        if isinstance(member, property):
            yield f"{name}  (settable)" if member.fset else name
        elif member is dataclasses.MISSING or isinstance(member, functools.cached_property):
            yield name
        elif inspect.isroutine(member):
            yield name + _signature(getattr(kind, name))
        else:
            yield name if inspect.isdatadescriptor(member) else f"{name} = {_shown(member)}"


def _python_lines() -> Iterator[str]:
    exported = exports()
    first: dict[int, str] = {}
    for name, value in exported.items():
        if not inspect.isclass(value) and not inspect.isroutine(value):
            yield f"{name} = {_shown(value)}"
        elif first.setdefault(id(value), name) != name:
            yield f"{name} is {first[id(value)]}"
        elif inspect.isclass(value):
            public = [base for base in value.__bases__ if is_ours(base) and base in exported.values()]
            shown = [base.__name__ for base in value.__bases__ if base in public or not is_ours(base)]
            yield f"class {name}({', '.join(shown)})".removesuffix("(object)").removesuffix("()")
            yield from (f"    {line}" for line in _class_lines(value, public))
        else:
            yield name + _signature(value)


def _command_lines() -> Iterator[str]:
    group: Any = typer.main.get_command(cli._app)
    for name, command in sorted(group.commands.items()):
        yield f"$ ovphysx {name}"
        for each in command.params:
            spelling = ", ".join(each.opts + each.secondary_opts) if each.opts[0].startswith("-") else each.metavar
            yield f"    {spelling}" if each.required else f"    {spelling} = {_shown(each.default)}"


def listing() -> str:
    return "\n".join(["# Written by `python -m tools.public_surface`.", *_python_lines(), *_command_lines(), ""])


if __name__ == "__main__":
    LISTING.write_text(listing(), encoding="utf-8")
