"""A model that is being added to. Each addition costs what it adds, and not what is already there."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from ovphysx.groups import GroupTable
from ovphysx.model import paths
from ovphysx.model.model import Cloning, Model, Settings, settings_in_force
from ovphysx.model.table import Column, Lookup, NestedTable, SpareRows, Table
from ovphysx.model.waking import awakened


@dataclass(frozen=True)
class Addition:
    """New rows, which refer to others by the numbers that they will have in the model."""

    bodies: Table
    shapes: Table
    robots: NestedTable
    joints: NestedTable
    mechanisms: NestedTable
    deformables: NestedTable
    frames: Table
    exclusions: Column
    woken: Column  # the worlds that gain a collider
    groups: GroupTable = field(default_factory=GroupTable)
    stages: dict[int, Settings] = field(default_factory=dict)
    roots: dict[str, int] = field(default_factory=dict)
    new_worlds: Column = field(default_factory=lambda: np.zeros(0, int))  # the worlds that get their first root
    origins: Column = field(default_factory=lambda: np.zeros((0, 3), np.float32))  # of those
    clonings: tuple[Cloning, ...] = ()

    def worlds_beyond(self, draft: "Draft") -> int:
        return max(int(self.new_worlds.max(initial=0)) + 1 - draft.world_count, 0)


class Draft:
    """A growing model. It changes in place, but only in `add`, and a model that it gave out stays as it is."""

    def __init__(self, model: Model) -> None:
        # Its tables and groups are current. The rest is brought up to date by `model`.
        self.rows = model
        self.stages, self.roots, self.world_count = dict(model.stages), dict(model.roots), model.world_count
        self.used_worlds = {0, *model.roots.values()}
        self.next_stage_order = int(model.shapes["stage_order"].max(initial=-1)) + 1
        self._origins, self._clonings = model.origins.copy(), list(model.clonings)
        self._root_names = np.array(list(model.roots), object)
        self._woken: list[Column] = []
        self._finished: Model | None = model
        self._spare = SpareRows()
        self._paths = {name: Lookup(_path_keys) for name in ("bodies", "shapes", "deformables", "frames", "roots")}
        self._links, self._joints, self._exclusions = Lookup(lambda robot: [robot]), Lookup(set), Lookup(set)
        self._members = Lookup(lambda body: [body])
        self._originals: dict[int, int] = {}  # the first shape with each stage order
        self._ordered = 0  # how many shapes that covers

    @property
    def origins(self) -> Column:
        """The worlds' origins, followed by a zero one for SHARED, as in a model."""
        return self._origins[: self.world_count + 1]

    @property
    def settings(self) -> Settings:
        return settings_in_force(self.stages)

    def model(self) -> Model:
        if self._finished is None:
            model = replace(
                self.rows.with_world_count(self.world_count),
                roots=dict(self.roots),
                origins=self.origins.copy(),
                stages=dict(self.stages),
                clonings=tuple(self._clonings),
            )
            self._finished = awakened(model, np.concatenate(self._woken))
        return self._finished

    def add(self, new: Addition) -> "Draft":
        """Appends the rows. If memory runs out, nothing has changed."""
        old, spare, origins = self.rows, self._spare, self._origins
        rows = replace(
            old,
            **{
                name: spare.table(name, getattr(old, name), getattr(new, name))
                for name in ("bodies", "shapes", "robots", "joints", "mechanisms", "deformables", "frames")
            },
            exclusions=spare.column("exclusions", old.exclusions, new.exclusions),
            groups_collide=old.groups_collide.joined(new.groups),
        )
        names = spare.column("roots", self._root_names, np.array(list(new.roots), object))
        count = self.world_count + new.worlds_beyond(self)
        if count >= len(origins):
            origins = np.pad(origins, ((0, max(count + 1 - len(origins), len(origins))), (0, 0)))

        origins[new.new_worlds] = new.origins
        self.rows, self._root_names, self._origins, self.world_count, self._finished = rows, names, origins, count, None
        self.next_stage_order = max(self.next_stage_order, int(new.shapes["stage_order"].max(initial=-1)) + 1)
        self.stages |= new.stages
        self.roots |= new.roots
        self.used_worlds.update(new.new_worlds.tolist())
        self._clonings += new.clonings
        self._woken.append(new.woken)
        return self

    def below(self, table: str, roots: Collection[str]) -> Column:
        """The rows of "bodies", "shapes", "deformables" or "frames" that are at or below any of these paths."""
        return self._below(table, getattr(self.rows, table)["path"], roots)

    def roots_below(self, root: str) -> Column:
        return np.asarray(self._root_names[self._below("roots", self._root_names, [root])])

    def at(self, table: str, wanted: set[str]) -> Column:
        """Returns the rows of a table that have exactly these paths."""
        column = getattr(self.rows, table)["path"]
        return self._paths[table].find(column, lambda rows: paths.among(column[rows], wanted), zip(wanted))

    def links_of(self, robots: Column) -> Column:
        return _naming(self._links, self.rows.bodies["robot"], robots)

    def joints_of(self, bodies: Column) -> Column:
        return _naming(self._joints, self.rows.joints["bodies"], bodies)

    def mechanisms_of(self, bodies: Column) -> Column:
        """Those that have any of the bodies as a member."""
        mechanisms = self.rows.mechanisms
        members = _naming(self._members, mechanisms.groups["member_slot"]["body"], bodies)
        return np.unique(np.searchsorted(np.cumsum(mechanisms["member_slot_count"]), members, "right"))

    def exclusions_of(self, shapes: Column) -> Column:
        return np.asarray(self.rows.exclusions[_naming(self._exclusions, self.rows.exclusions, shapes)])

    def are_originals(self, shapes: Column) -> Column:
        """Returns which shapes were loaded, and not cloned."""
        orders = self.rows.shapes["stage_order"]
        distinct, first = np.unique(orders[self._ordered :], return_index=True)
        for order, row in zip(distinct.tolist(), (first + self._ordered).tolist(), strict=True):
            self._originals.setdefault(order, row)
        self._ordered = len(orders)
        return np.array([self._originals[orders[shape]] == shape for shape in shapes], bool)

    def _below(self, name: str, column: Column, roots: Collection[str]) -> Column:
        def test(rows: Column) -> Column:
            if len(roots) == 1:
                return paths.within(column[rows], *roots)
            return np.asarray(paths.owners(column[rows], dict.fromkeys(roots, 0)) == 0)

        return self._paths[name].find(column, test, map(paths.names_in, roots))


def _path_keys(path: str) -> list[str]:
    return [path, *paths.names_in(path)]


def _naming(lookup: Lookup, column: Column, numbers: Column) -> Column:
    """The rows that hold any of the numbers."""
    if not (len(numbers) and len(column)):
        return np.zeros(0, int)
    words = column.reshape(len(column), -1)
    return lookup.find(
        column, lambda rows: np.asarray(np.isin(words[rows], numbers).any(axis=1)), zip(numbers.tolist())
    )
