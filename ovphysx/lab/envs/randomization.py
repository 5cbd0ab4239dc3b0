"""Masses, friction, gains and the like that differ from episode to episode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ovphysx import TensorType as T
from ovphysx import arguments
from ovphysx.lab.arenas import Array
from ovphysx.lab.articulations import Articulation
from ovphysx.lab.asset import Asset
from ovphysx.lab.envs.subset import Subset
from ovphysx.lab.registry import Registry
from ovphysx.tensors.errors import PhysXValueError

Range = tuple[float, float]
Property = Literal["mass", "center_of_mass", "friction", "stiffness", "damping", "armature"]
# The tensors that share a property's random numbers, after the asset's own prefix.
_TENSORS = {
    "mass": ("BODY_MASS", "BODY_INERTIA"),
    "center_of_mass": ("BODY_COM_POSE",),
    "friction": ("SHAPE_FRICTION_AND_RESTITUTION",),
    "stiffness": ("DOF_STIFFNESS",),
    "damping": ("DOF_DAMPING",),
    "armature": ("DOF_ARMATURE",),
}


@dataclass(frozen=True, kw_only=True)
class RandomizationCfg:
    """Ranges of factors on the declared properties. The factors are drawn uniformly at each reset."""

    mass: Range | None = None
    """One factor for each body, also on its inertia."""
    friction: Range | None = None
    """One factor for each asset."""
    gains: Range | None = None
    """One factor for the stiffness of each drive, and another for its damping."""
    armature: Range | None = None
    """One factor for each joint."""
    center_of_mass: Range | None = None
    """Not factors, but metres that are added along each axis of each body."""
    uids: Sequence[str] | None = None
    """The assets to randomise, by default all objects and articulations. An object in a robot's file is "uid/name"."""

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.positive, "mass", length=2)
        arguments.fields(self, arguments.numbers, "friction", "gains", "armature", least=0, length=2)
        arguments.fields(self, arguments.numbers, "center_of_mass", length=2)
        arguments.fields(self, arguments.instance, "uids", of=list | tuple | None, text="a list of uids")
        for name in ("mass", "friction", "gains", "armature", "center_of_mass"):
            if (bounds := getattr(self, name)) is not None and bounds[0] > bounds[1]:
                raise PhysXValueError(f"RandomizationCfg.{name} must give the least factor first, not {bounds!r}")

    def _draws(self, registry: Registry) -> list[tuple[Asset, Property, Range]]:
        assets = registry.all(Asset) if self.uids is None else [registry.get(uid, Asset) for uid in self.uids]
        if self.uids is None:
            assets += [each for robot in registry.all(Articulation) for each in robot.objects.values()]
        of_bodies: dict[Property, Range | None] = {"mass": self.mass, "friction": self.friction}
        of_bodies["center_of_mass"] = self.center_of_mass
        of_trees = of_bodies.copy()
        of_trees.update({"stiffness": self.gains, "damping": self.gains, "armature": self.armature})
        return [
            (asset, name, bounds)
            for asset in assets
            for name, bounds in (of_trees if isinstance(asset, Articulation) else of_bodies).items()
            if bounds is not None
        ]


class Randomizer:
    """Draws properties about their declared values, so that one episode's draw does not build on another's."""

    def __init__(self) -> None:
        self._declared: dict[tuple[Asset, T], Array] = {}

    def declared(self, asset: Asset, kind: T) -> Array:
        if (asset, kind) not in self._declared:
            self._declared[asset, kind] = asset._get(kind)
        return self._declared[asset, kind]

    def remember(self, draws: Sequence[tuple[Asset, Property, Range]]) -> None:
        """Take the present values as the declared ones: of these properties, and of all that were drawn before."""
        kinds = ((asset, kind) for asset, name, _ in draws for kind in _tensors(asset, name))
        self._declared = {(asset, kind): asset._get(kind) for asset, kind in dict.fromkeys([*self._declared, *kinds])}

    def draw(self, rows: Subset, asset: Asset, name: Property, bounds: Range, columns: Array | None = None) -> None:
        """`columns` are the links or joints that change, if not all."""
        numbers, is_tree = None, isinstance(asset, Articulation)
        for kind in _tensors(asset, name):
            values = rows.take(self.declared(asset, kind))
            own = values.shape[1 : 2 if name != "friction" and (is_tree or asset._is_group) else 1]
            if name == "center_of_mass":
                values[..., :3] += rows.uniform(*bounds, (*own, 3))
            else:
                numbers = rows.uniform(*bounds, own) if numbers is None else numbers
                scaled = values[..., :2] if name == "friction" else values
                scaled *= numbers.reshape(*numbers.shape, *(values.ndim - numbers.ndim) * (1,))
            if columns is not None:
                drawn, values = values[:, columns], asset._get_rows(kind, rows.ids)
                values[:, columns] = drawn
            asset._set(kind, values, rows.ids, name)


def _tensors(asset: Asset, name: Property) -> list[T]:
    if isinstance(asset, Articulation):
        return [T[f"ARTICULATION_{tensor}"] for tensor in _TENSORS[name]]
    return [T[f"RIGID_BODY_{tensor.removeprefix('BODY_')}"] for tensor in _TENSORS[name]]
