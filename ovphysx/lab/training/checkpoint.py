"""All that a training run needs to go on, and its file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx import PhysXError
from ovphysx.lab.tasks.conforming import conformed
from ovphysx.lab.training.cfg import PpoCfg
from ovphysx.lab.training.policy import json_bytes, read_json
from ovphysx.runtime.states import archive
from ovphysx.runtime.states.archive import Damage, require

VERSION = 1
_GROUPS = "learnt", "progress", "env"
_DTYPES = {
    np.dtype(name).name: np.dtype(name)
    for name in ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", "f2")
}

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Checkpoint:
    task: str
    seed: int
    ppo: PpoCfg
    metadata: Mapping[str, Any]  # as a policy's
    envs: int
    updates: int = 0
    steps: int = 0
    seconds: float = 0.0
    goal: Mapping[str, float] = field(default_factory=dict)  # the "steps" or the "seconds" that the run ends at
    fingerprint: str = ""  # of the task that `env` is from
    learnt: Arrays = field(default_factory=dict)
    progress: Arrays = field(default_factory=dict)
    env: Arrays = field(default_factory=dict)  # from `capture`, if the environment has that

    def save(self, path: Path) -> None:
        arrays = {f"{group}.{name}": values for group in _GROUPS for name, values in getattr(self, group).items()}
        arrays = {name: values for name, values in arrays.items() if values.dtype.name in _DTYPES}
        header = {name: value for name, value in vars(self).items() if name not in _GROUPS} | {"ppo": asdict(self.ppo)}
        header["arrays"] = {name: (values.dtype.name, values.ndim) for name, values in arrays.items()}
        archive.write(path, "checkpoint", VERSION, {"header": json_bytes(header), **arrays})

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        kinds = {"task": str, "fingerprint": str, "metadata": dict, "goal": dict, "seconds": float}
        kinds |= dict.fromkeys(("seed", "envs", "updates", "steps"), int)
        with archive.opened(path, "checkpoint", VERSION) as file:
            header = read_json(file, "header", ppo=dict, arrays=dict, **kinds)
            groups: dict[str, Any] = {group: {} for group in _GROUPS}
            for name, spec in header["arrays"].items():
                match name.partition("."), spec:
                    case (group, _, own), [str(dtype), int(ndim)] if group in groups and dtype in _DTYPES and ndim < 32:
                        groups[group][own] = file.read(name, _DTYPES[dtype], ndim * (None,))
            require(all(isinstance(it, int | float) for it in header["goal"].values()), "its goal is no number")
            try:
                ppo = conformed(header["ppo"], PpoCfg, "ppo")
            except PhysXError as error:
                raise Damage(str(error)) from None
        return cls(ppo=ppo, **{name: header[name] for name in kinds}, **groups)
