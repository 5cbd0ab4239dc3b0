"""Which configurations of a chain are clear of everything else, on the engine's own colliders."""

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np

from ovphysx import arguments
from ovphysx.description import ShapeKind
from ovphysx.lab.arenas import Array
from ovphysx.lab.manager import SimulationManager, registry_of
from ovphysx.lab.motion.queries import Couples
from ovphysx.lab.motion.solvers import KinematicChain
from ovphysx.tensors.errors import PhysXValueError

_SAMPLES, _ALWAYS = 64, 0.5  # two of the robot's shapes that touch in this share of random poses are made to overlap
_LEAST_CLEARANCE = 1e-4


class CollisionChecker:
    """Keeps all that a chain moves `clearance` metres from the rest of its arena, and from touching the robot itself.

    Obstacles stay where they are now, and so do fingers on their hand. `held` names bodies that move with the tool, and
    `ignored` those that are no obstacle, as a camera's `labels` do. An articulation's uid stands for all its links.
    """

    def __init__(
        self,
        sim: SimulationManager,
        chain: KinematicChain,
        *,
        clearance: float = 0.01,
        held: Collection[str] = (),
        ignored: Collection[str] = (),
    ) -> None:
        arguments.instance(sim, "sim", SimulationManager, "a SimulationManager")
        arguments.instance(chain, "chain", KinematicChain, "a KinematicChain")
        arguments.numbers(clearance, "clearance", least=_LEAST_CLEARANCE)
        for name, names in (("held", held), ("ignored", ignored)):
            arguments.instance(names, name, list | tuple | set | frozenset, "a list of names")
        self.chain, self.clearance, self._registry = chain, float(clearance), registry_of(sim)
        self._held, self._ignored = frozenset(held), frozenset(ignored)
        self._kept: tuple[object, dict[Hashable, Any]] = None, {}

    def is_clear(self, qpos: Any = None) -> Array:
        """Return [B] bools for [B, J] positions, or [B, K] for [B, K, J]. By default, for the present ones."""
        with self.chain._on_device():
            queries, rows, many, shape = self.chain._many(qpos)
            is_finite = self._registry.arenas.xp.isfinite(many).all(-1)
            return ((queries.touches(rows, many, self._couples()) < 0) & is_finite).reshape(shape)

    def _couples(self, held: Collection[str] = (), ignored: Collection[str] = (), clearance: float = 0.0) -> Couples:
        held, ignored = self._held.union(held), self._ignored.union(ignored)
        if (key := (held, ignored)) not in self._cache:
            self._cache[key] = self._listed(held, ignored)
        couples: Couples = self._cache[key][0]
        return couples._replace(clearance=clearance or self.clearance)

    def _words(self, couple: int, held: Collection[str] = ()) -> str:
        """Names the two bodies of a couple."""
        carried, other, _ = self._cache[self._held.union(held), self._ignored][1][couple]
        return f"{self._names[carried]} and {self._names[other] or 'the scenery'}"

    @property
    def _cache(self) -> dict[Hashable, Any]:
        arenas = self._registry.arenas_of_all("a collision check")
        if self._kept[0] is not (structure := arenas.internals.engine().structure):
            self._kept = structure, {}
        return self._kept[1]

    @property
    def _names(self) -> Any:
        """Of the bodies of an arena's shapes, and then of the shared ones. A deformable has None."""
        if "names" not in self._cache:
            engine, (prims, of_shapes) = self._registry.arenas.internals.engine(), self._registry.colliders()
            first = engine.layout.first_shape
            if np.ptp(np.diff(first)[:-1]):
                raise PhysXValueError(
                    "collision checks need arenas that are copies of the first, but their shapes differ"
                )
            rows = np.r_[: first[1], first[-2] : first[-1]]
            names = np.array(self._registry.owners(prims), object)[of_shapes[rows]]
            names[engine.structure.shapes["kind"][engine.layout.shape_order[rows]] == ShapeKind.DEFORMABLE] = None
            self._cache["names"] = names
        return self._cache["names"]

    def _among(self, names: Collection[str]) -> Any:
        self._registry.check_labels(names)
        return np.array([it is not None and (it in names or it.partition("/")[0] in names) for it in self._names], bool)

    def _listed(self, held: frozenset[str], ignored: frozenset[str]) -> tuple[Couples, Any]:
        robot, of_links = self.chain._robot, self.chain._linkage.carriers
        owner = robot.uid.partition("/")[0]
        by_name = {f"{owner}/{name}": of_links[link] for link, name in enumerate(robot.link_names)}
        is_own, is_held = np.array([name in by_name for name in self._names], bool), self._among(held)
        carriers = np.where(is_held, max(of_links.values()), [by_name.get(name, 0) for name in self._names])
        counts = np.array([name is not None for name in self._names], bool) & ~self._among(ignored)
        carried, other = np.nonzero((counts & (carriers > 0))[:, None] & counts & (carriers[:, None] > carriers))
        is_inner = (is_own | is_held)[other]
        table = np.column_stack([carried, other, is_inner])
        table = table[~is_inner | (carriers[carried] > carriers[other] + 1)]
        # What the first joint turns may stand on the ground, as the base does.
        for couples in (table[is_own[table[:, 0]] & is_own[table[:, 1]]], table[carriers[table[:, 0]] == 1]):
            for couple in couples:
                if self._always_touch(carriers, couple):
                    table = table[(table[:, :2] != couple[:2]).any(axis=1)]
        table = table[np.lexsort((-carriers[table[:, 0]], table[:, 2]))]  # the likeliest to touch first
        return self._uploaded(carriers, table), table

    def _uploaded(self, carriers: Any, table: Any) -> Couples:
        arenas = self._registry.arenas
        arrays = (arenas.xp.asarray(np.ascontiguousarray(each, np.int32)) for each in (carriers, table))
        return Couples(next(arrays), next(arrays), int(arenas.internals.engine().layout.first_shape[1]), self.clearance)

    def _always_touch(self, carriers: Any, couple: Any) -> bool:
        if (key := tuple(couple[:2])) not in self._cache:
            arenas, queries = self._registry.arenas, self.chain._motion_queries()
            if "samples" not in self._cache:
                lower, upper = (arenas.memory.to_host(each[0]).clip(-np.pi, np.pi) for each in queries.state[-2:])
                self._cache["samples"] = arenas.floats(
                    np.random.default_rng(0).uniform(lower, upper, (1, _SAMPLES, len(lower)))
                )
            touches = queries.touches(np.zeros(1), self._cache["samples"], self._uploaded(carriers, couple[None]))
            self._cache[key] = (arenas.memory.to_host(touches) >= 0).mean() > (
                _ALWAYS if couple[2] else 1 - 1 / _SAMPLES
            )
        return bool(self._cache[key])
