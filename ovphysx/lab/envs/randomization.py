"""Masses, friction and gains that differ from episode to episode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ovphysx import TensorType as T
from ovphysx import arguments
from ovphysx.lab.arenas import Array
from ovphysx.lab.articulations import Articulation
from ovphysx.lab.asset import Asset
from ovphysx.lab.registry import Registry
from ovphysx.tensors.errors import PhysXValueError

Range = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class RandomizationCfg:
    """Ranges of factors on the declared properties. The factors are drawn uniformly at each reset."""

    mass: Range | None = None
    """One factor for each body, also on its inertia."""
    friction: Range | None = None
    """One factor for each asset."""
    gains: Range | None = None
    """One factor for the stiffness of each drive, and another for its damping."""
    uids: Sequence[str] | None = None
    """The assets to randomise, by default all objects and articulations. An object in a robot's file is "uid/name"."""

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.positive, "mass", length=2)
        arguments.fields(self, arguments.numbers, "friction", "gains", least=0, length=2)
        arguments.fields(self, arguments.instance, "uids", of=list | tuple | None, text="a list of uids")
        for name in ("mass", "friction", "gains"):
            if (bounds := getattr(self, name)) is not None and bounds[0] > bounds[1]:
                raise PhysXValueError(f"RandomizationCfg.{name} must give the least factor first, not {bounds!r}")


class Randomizer:
    """Takes the values that the scene has now as those that the factors apply to."""

    def __init__(self, cfg: RandomizationCfg, registry: Registry) -> None:
        assets = registry.all(Asset) if cfg.uids is None else [registry.get(uid, Asset) for uid in cfg.uids]
        if cfg.uids is None:
            assets += [each for robot in registry.all(Articulation) for each in robot.objects.values()]
        # A range, how many leading dimensions get factors of their own, and the tensors that share those factors.
        self._groups: list[tuple[Asset, Range, int, dict[T, Array]]] = []
        for asset in assets:
            is_tree = isinstance(asset, Articulation)
            body, owner = ("ARTICULATION_BODY", "ARTICULATION") if is_tree else ("RIGID_BODY", "RIGID_BODY")
            groups = [
                (cfg.mass, 2 if is_tree or asset._is_group else 1, [f"{body}_MASS", f"{body}_INERTIA"]),
                (cfg.friction, 1, [f"{owner}_SHAPE_FRICTION_AND_RESTITUTION"]),
                *((cfg.gains, 2, [f"ARTICULATION_DOF_{gain}"]) for gain in ("STIFFNESS", "DAMPING") if is_tree),
            ]
            for bounds, depth, names in groups:
                if bounds is not None:
                    self._groups.append((asset, bounds, depth, {T[name]: asset._get(T[name]) for name in names}))

    def apply(self, mask: Array, uniform: Callable[[float, float, tuple[int, ...]], Array]) -> None:
        for asset, bounds, depth, tensors in self._groups:
            factors = uniform(*bounds, next(iter(tensors.values())).shape[1:depth])
            for kind, declared in tensors.items():
                values = declared * factors.reshape(*factors.shape, *(declared.ndim - depth) * (1,))
                if kind.name.endswith("RESTITUTION"):
                    values[..., 2] = declared[..., 2]
                asset._write(kind, values, mask)
