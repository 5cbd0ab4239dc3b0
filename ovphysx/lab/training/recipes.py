"""How the command line finds a task: by a name or a YAML file, or from what a policy or a checkpoint says of it."""

import os
import sys
from collections.abc import Collection, Iterator, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from ovphysx.extras import require
from ovphysx.lab.cfg import PhysicsCfg
from ovphysx.lab.envs.randomization import RandomizationCfg
from ovphysx.lab.envs.task import TaskEnv
from ovphysx.lab.tasks import files
from ovphysx.lab.tasks.cfg import OUR_TERMS, TaskCfg
from ovphysx.lab.tasks.conforming import conformed, conformed_call
from ovphysx.lab.tasks.env import OPTIONS, ManagedEnv
from ovphysx.lab.training.cfg import PpoCfg
from ovphysx.tensors.errors import PhysXError, PhysXValueError, warn


class Recipe(NamedTuple):
    name: str  # an id, or the name of a file
    arguments: Mapping[str, Any]
    tree: Mapping[str, Any] | None = None  # the file's data

    @classmethod
    def of_text(cls, text: str, arguments: Mapping[str, Any]) -> "Recipe":
        """The user's own words, which may name a module of theirs, as "module:id" does."""
        if "" not in sys.path:  # as for `python -m`, but last, so that a stray file hides no library
            sys.path.append("")
        if text.lower().endswith((".yaml", ".yml")) or os.path.isfile(text):
            return cls(os.path.basename(text), arguments, files.read_mapping(text))
        module, _, name = text.rpartition(":")
        try:
            import_module(module or "ovphysx.lab")
        except Exception as error:  # whatever the user's module raises
            raise PhysXError(f"cannot import {module}: {type(error).__name__}: {error}") from error
        return cls(files.task_id(name), arguments)

    @classmethod
    def of_run(cls, task: str, metadata: Mapping[str, Any], how: str) -> "Recipe":
        """A file that was passed on must not choose code to run, so a task that needs more has to be named."""
        arguments = conformed(metadata.get("arguments", {}), Mapping[str, Any], "arguments")
        tree = conformed(metadata.get("file"), Mapping[str, Any] | None, "file")
        if foreign := next(_foreign_terms([arguments, tree]), None):
            raise PhysXError(f"its task {task} needs the function {foreign}, which is imported only if you {how}")
        try:
            return cls(task if tree is not None else files.task_id(task), arguments, tree)
        except PhysXError as error:
            raise PhysXError(f"{error}. For another task, {how}") from None

    def origin(self) -> dict[str, Any]:
        return {"arguments": self.arguments} | ({} if self.tree is None else {"file": self.tree})

    def make(self, envs: int | None, device: str) -> Any:
        """Without a number of environments, there are as many as the task's `ppo` says."""
        gymnasium, arguments = require("gymnasium", "lab", "a task"), dict(self.arguments)
        if taken := arguments.keys() & {"num_envs", "device", "vectorization_mode", "wrappers", "vector_kwargs"}:
            raise PhysXValueError(f"{min(taken)} is no argument of a task: use --envs or --device")
        entry = ManagedEnv if self.tree is not None else files.entry_of(self.name)
        if not (isinstance(entry, type) and issubclass(entry, TaskEnv)):
            if device not in ("auto", "cpu"):
                raise PhysXValueError(f"{self.name} is no TaskEnv, so it takes no device")
            try:
                return gymnasium.make_vec(self.name, envs or PpoCfg.envs, **arguments)
            except (gymnasium.error.Error, TypeError) as error:
                raise PhysXError(f"cannot make {self.name}: {error}") from error
        for name, kind in (("randomization", RandomizationCfg), ("physics_cfg", PhysicsCfg)):
            if name in arguments:
                arguments[name] = conformed(arguments[name], kind | None, name)
        options = {name: arguments.pop(name) for name in OPTIONS if name in arguments} | {"device": device}
        if self.tree is not None:
            cfg = files.task_of(self.tree, arguments, self.name)
            return ManagedEnv(envs or cfg.ppo.envs, cfg=cfg, **options)
        if issubclass(entry, ManagedEnv):
            if "cfg" in arguments:
                arguments["cfg"] = conformed(arguments["cfg"], TaskCfg, "cfg")
            known = gymnasium.spec(self.name).kwargs | arguments | options
            envs = envs or (known.get("cfg") or entry.cfg_for(known)).ppo.envs
        else:
            conformed_call(entry.__init__, gymnasium.spec(self.name).kwargs | arguments, "", 1)
        return gymnasium.make_vec(self.name, envs or entry.ppo.envs, **arguments, **options)


def plain_arguments(metadata: Mapping[str, Any], replaced: Collection[str]) -> dict[str, Any]:
    """The arguments that a run had, without those that would import a function."""
    kept = {}
    for name, value in conformed(metadata.get("arguments", {}), Mapping[str, Any], "arguments").items():
        if not (foreign := next(_foreign_terms({name: value}), None)):
            kept[name] = value
        elif name not in replaced:
            warn(f"the {name} that it was trained with names the function {foreign}, so the task's own is used")
    return kept


def _foreign_terms(tree: Any) -> Iterator[str]:
    if isinstance(tree, Mapping):
        if isinstance(name := tree.get("func"), str) and ":" in name and not name.startswith(OUR_TERMS):
            yield name
        tree = list(tree.values())
    for part in tree if isinstance(tree, list) else ():
        yield from _foreign_terms(part)
