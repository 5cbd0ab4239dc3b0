"""The forces on named bodies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ovphysx import ContactBinding, arguments
from ovphysx.lab.arenas import FIRST_ARENA, Arenas, Array, in_arena
from ovphysx.lab.parts import matching
from ovphysx.lab.registry import Registry
from ovphysx.lab.sensors.sensor import Sensor, SensorCfg
from ovphysx.model.paths import prims_of
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError


class ContactReading(NamedTuple):
    """The contact forces on N bodies from F filters in B arenas, in newtons and in the arena's axes."""

    normal_force: Array
    """[B, N, 3], from everything."""
    friction_force: Array
    """[B, N, 3], from everything."""
    in_contact: Array
    """[B, N] bools: whether the length of `normal_force` exceeds the threshold."""
    filtered_normal_force: Array
    """[B, N, F, 3], from each filter."""
    filtered_friction_force: Array
    """[B, N, F, 3], from each filter."""
    filtered_in_contact: Array
    """[B, N, F] bools."""


class ContactSensor(Sensor):
    """Measures the contact forces on bodies. Make one with `add_sensor(ContactSensorCfg(...))`."""

    def __init__(self, cfg: "ContactSensorCfg", registry: Registry, names: dict[str, str]) -> None:
        super().__init__(cfg.uid, registry)
        self.cfg, self._names = cfg, names  # by path, as a root link has two names
        self._filters = [self._pattern(name) for name in _listed(cfg.filters)]

    @property
    def body_names(self) -> list[str]:
        """The names of the N bodies."""
        return list(self._names.values())

    def read(self) -> ContactReading:
        """Return the mean forces of the last physics step. They are zero before the first and after a reset."""
        with self._reading() as arenas:
            binding, rows = self._cached("binding", lambda: self._bind(arenas))
            net = binding.read_net_forces()[rows], binding.read_net_friction_forces()[rows]
            if self._filters:
                each = binding.read_force_matrix()[rows], binding.read_friction_force_matrix()[rows]
            else:
                each = (arenas.xp.zeros((*rows.shape, 0, 3), np.float32),) * 2
            return ContactReading(*net, self._is_in_contact(net[0]), *each, self._is_in_contact(each[0]))

    def _prepare(self) -> None:
        """Binds at once, since a scene adds up the forces of a step only if it has a contact binding."""
        super()._prepare()
        with self._reading() as arenas:
            self._cached("binding", lambda: self._bind(arenas))

    def _normal_forces(self) -> tuple[Array, Array]:
        """Those of the binding, and its [B, N] rows for the bodies."""
        with self._reading() as arenas:
            binding, rows = self._cached("binding", lambda: self._bind(arenas))
            return binding.read_net_forces(), rows

    def _is_in_contact(self, force: Array) -> Array:
        return (force * force).sum(-1) > self.cfg.force_threshold**2

    def _pattern(self, name: str) -> str:
        prims = self._registry.named_prims()
        if name not in prims:
            raise PhysXValueError(
                f"{self.uid}: there is nothing called {name!r} to filter by: there are {', '.join(prims)}"
            )
        path = prims[name]
        # A pattern's last level matches at any depth, unless ** follows. But that takes nested links along.
        has_links_below = "/" in name and any(other.startswith(f"{path}/") for other in prims.values())
        return (in_arena(path, "*") if path.startswith(FIRST_ARENA) else path) + ("" if has_links_below else "/**")

    def _bind(self, arenas: Arenas) -> tuple[ContactBinding, Array]:
        """Return the binding and its row for each arena and body, as a pattern may also match deeper bodies."""
        prims = dict.fromkeys(prims_of(np.array(list(self._names), object)))  # a pattern cannot name one instance
        binding = arenas.physx.create_contact_binding([in_arena(path, "*") for path in prims], self._filters)
        row_of = {path: row for row, path in enumerate(binding.sensor_paths)}
        rows = [[row_of[in_arena(path, arena)] for path in self._names] for arena in range(arenas.count)]
        return binding, arenas.xp.asarray(np.array(rows, np.int64))


@dataclass(frozen=True, kw_only=True)
class ContactSensorCfg(SensorCfg[ContactSensor]):
    """A `ContactSensor`. It covers whole bodies, so it has no frame of its own."""

    bodies: str | Sequence[str]
    """Each is "uid", "uid/link" or a regular expression that matches whole such names, as "ant/.*foot" does."""
    filters: str | Sequence[str] = ()
    """Each is "uid/link", or the uid of a whole asset or terrain, whose share of the force is given apart."""
    force_threshold: float = 0.0
    """A body counts as in contact if its normal force exceeds this, in newtons."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in ("bodies", "filters"):
            arguments.fields(self, arguments.instance, field, of=Sequence, text="a name or a list of names")
            if not all(isinstance(name, str) for name in getattr(self, field)):
                raise PhysXTypeError(f"ContactSensorCfg.{field} must hold names, not {getattr(self, field)!r}")
        if not self.bodies:
            raise PhysXValueError("ContactSensorCfg.bodies must name at least one body")
        arguments.fields(self, arguments.numbers, "force_threshold", least=0)

    def _create(self, registry: Registry) -> ContactSensor:
        found = (name for body in _listed(self.bodies) for name in matching(list(registry.bodies), body, self.uid))
        return ContactSensor(self, registry, {registry.body(name)[0]: name for name in found})


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
