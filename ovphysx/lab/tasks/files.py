"""Tasks from YAML files, and from the names that they are registered under."""

import os
from collections.abc import Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from ovphysx import files
from ovphysx.extras import require
from ovphysx.lab.tasks.cfg import SceneItem, TaskCfg, TermCfg
from ovphysx.lab.tasks.conforming import as_mapping, conformed, conformed_call, named, suggestion
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.tensors.errors import PhysXError, PhysXValueError

_MOST_BYTES, _MOST_VALUES, _DEEPEST = 2**18, 2**16, 32
_PATHS = "fpath", "robot", "texture"


def load_task(path: str | os.PathLike[str], **arguments: Any) -> TaskCfg:
    """Read a task's YAML file. `arguments` go over those of its `with`.

    A `func` of the form "module:function" is imported, so read only files that you trust as you would a script.
    """
    return task_of(read_mapping(path), arguments, files.name_of(path))


def read_mapping(path: str | os.PathLike[str], keys: str = "`extends`, `scene` and `rewards`") -> dict[str, Any]:
    """Return the file's plain data, with its paths made absolute."""
    name = files.name_of(path)
    with files.reading(name) as file:
        data = file.read(_MOST_BYTES + 1)
    with named(name):
        if len(data) > _MOST_BYTES:
            raise PhysXValueError(f"such a file may have {_MOST_BYTES:,} bytes")
        if not isinstance(tree := parsed(data), dict):
            raise PhysXValueError(f"it must hold a mapping, with keys such as {keys}")
        found: dict[str, Any] = with_absolute_paths(tree, Path(name).parent)
        return found


def parsed(text: str | bytes) -> Any:
    yaml = require("ruamel.yaml", "lab", "YAML")

    def construct_null(_: Any, node: Any) -> None:
        if not node.value:  # such as a key whose lines are all commented out, which null would remove
            cause = "the key here or just above has no value: give it one, leave it out, or write null to remove it"
            raise yaml.constructor.ConstructorError(problem=cause, problem_mark=node.start_mark)

    reader = yaml.YAML(typ="safe", pure=True)
    reader.Constructor = type("Constructor", (yaml.SafeConstructor,), {})
    reader.Constructor.add_constructor("tag:yaml.org,2002:null", construct_null)
    try:
        tree = reader.load(text)
    except yaml.error.MarkedYAMLError as error:
        raise PhysXValueError(f"line {error.problem_mark.line + 1}: {files.one_line(error.problem)}") from None
    except (yaml.YAMLError, RecursionError, ValueError, TypeError) as error:
        raise PhysXValueError(f"it is not YAML that can be read: {files.one_line(str(error))}") from None
    level, count = [tree], 0
    for _ in range(_DEEPEST):  # aliases can make a small file endless
        if (count := count + sum(len(it) for it in level if isinstance(it, dict | list))) > _MOST_VALUES:
            break
        level = [
            part
            for it in level
            if isinstance(it, dict | list)
            for part in (it.values() if isinstance(it, dict) else it)
        ]
    if level:
        raise PhysXValueError(f"it may have {_MOST_VALUES:,} values, {_DEEPEST} levels deep")
    return tree


def task_of(tree: Mapping[str, Any], arguments: Mapping[str, Any], name: str) -> TaskCfg:
    changes, base = dict(tree), {}
    with named(name):
        given = conformed(changes.pop("with", None) or {}, Mapping[str, Any], "with") | dict(arguments)
        if (parent := changes.pop("extends", None)) is not None:
            if conformed(parent, str, "extends").lower().endswith((".yaml", ".yml")):
                raise PhysXValueError(f"extends must name a registered task, not the file {parent}")
            kind = entry_of(task_id(parent))
            if not (isinstance(kind, type) and issubclass(kind, ManagedEnv)):
                raise PhysXValueError(f"extends: {parent} is not made of terms")
            base = as_mapping(kind.make_cfg(**conformed_call(kind.make_cfg, given, "with")))
            base["scene"] = {item.uid: item for item in base["scene"]}
        elif given:
            raise PhysXValueError(f"with.{next(iter(given))} has no use without `extends`")
        merged = _merged(base, changes, "")
        if "scene" in merged:
            merged["scene"] = scene_items(merged["scene"])
        return TaskCfg(**conformed_call(TaskCfg, merged, ""))


def task_id(name: str) -> str:
    """Find a registered id. One of ours may lack its namespace and version, and be in any case.

    `gymnasium.spec` would import a module that the name holds, and a policy's file must not make that happen.
    """
    registry = require("gymnasium", "lab", "a task").registry
    ours = [spec for spec in registry.values() if spec.namespace == "ovphysx"]
    for spec in sorted(ours, key=lambda spec: -(spec.version or 0)):
        if name.lower() in (spec.id.lower(), spec.id.lower().removeprefix("ovphysx/"), spec.name.lower()):
            return str(spec.id)
    if name not in registry:
        raise PhysXError(f"there is no task {name!r}: there are {', '.join(spec.id for spec in ours)}")
    return name


def entry_of(task: str) -> Any:
    """The class or the function that makes a registered id's vector environment, or None if it has only single ones."""
    registration = require("gymnasium.envs.registration", "lab", "a task")
    entry = registration.registry[task].vector_entry_point
    return registration.load_env_creator(entry) if isinstance(entry, str) else entry


def scene_items(scene: Any) -> list[Any]:
    return [_scene_item(uid, item) for uid, item in conformed(scene, Mapping[str, Any], "scene").items()]


def _scene_item(uid: str, item: Any) -> Any:
    if isinstance(item, Mapping) and "type" not in item:
        raise PhysXValueError(f"scene.{uid}.type is missing: it is a class such as RobotCfg or RigidObjectCfg")
    if isinstance(item, Mapping) and item.get("uid", uid) != uid:
        raise PhysXValueError(f"scene.{uid}.uid must be left out, since the key is the uid")
    return conformed({**item, "uid": uid} if isinstance(item, Mapping) else item, SceneItem, f"scene.{uid}")


def _merged(base: Any, changes: Any, where: str) -> Any:
    """Mappings and configs are merged key by key, and null removes a key. Another `type` or `func` starts afresh."""
    if not isinstance(changes, Mapping):
        return changes
    if is_config := is_dataclass(base):
        base = as_mapping(base) | {"type": type(base).__name__}
    if not isinstance(base, Mapping) or changes.get("type", base.get("type")) != base.get("type"):
        return changes
    merged, old = dict(base), base.get("func")
    if callable(old) and changes.get("func", old) not in (old, old.__name__, f"{old.__module__}:{old.__name__}"):
        del merged["params"]
    for key, value in changes.items():
        is_change = isinstance(value, Mapping) and not {"func", "type"} & value.keys()
        if is_change and key not in base and any(isinstance(it, TermCfg) for it in base.values()):
            raise PhysXValueError(f"{where}{key} is a new term, so it needs a func: {suggestion(key, list(base))}")
        if value is not None or is_config:
            merged[key] = _merged(merged.get(key), value, f"{where}{key}.")
        elif key in merged:
            del merged[key]
        else:
            raise PhysXValueError(f"{where}{key} cannot be removed: there are {', '.join(merged) or 'none'}")
    return merged


def with_absolute_paths(tree: Any, folder: Path) -> Any:
    if isinstance(tree, list):
        return [with_absolute_paths(item, folder) for item in tree]
    if not isinstance(tree, dict):
        return tree
    paths = {key: it for key, it in tree.items() if key in _PATHS and isinstance(it, str)}
    rest = {key: it if key == "params" else with_absolute_paths(it, folder) for key, it in tree.items()}
    return rest | {key: os.path.abspath(folder / os.path.expanduser(it)) for key, it in paths.items()}
