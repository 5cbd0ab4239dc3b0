"""Fills in the tables of one mechanism. Each `add` and each lookup returns a place in its table."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ovphysx.description import Articulation, Table
from ovphysx.geometry.poses import Pose, float3, quaternions_of
from ovphysx.mechanisms import Mechanism, MechanismType, TendonInfo, rate_for_softness
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import AxisKind, LengthKind, RowKind, SiteShape
from ovphysx.tensors.measures import MechanismOutline
from ovphysx.tensors.mechanism_records import TYPE_TABLES
from ovphysx.tensors.storage import host_rows
from ovphysx.usd.colliders.primitives import axis_of, cube_size, round_of
from ovphysx.usd.joints.articulations import public_joints
from ovphysx.usd.joints.dofs import Dof
from ovphysx.usd.joints.loading import Robots
from ovphysx.usd.joints.prims import WORLD, Joint
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.node import FLOAT32_MAX
from ovphysx.usd.stage.tree import Node, Tree

Values = dict[str, Any]  # of one row, by member
_IMPEDANCES = (1e-4, 1 - 1e-4)  # the range that MuJoCo allows
_MOST_POWER = 32.0  # from here on the curve is a step
RIGID = {"solref": (1e-9, 1.0), "solimp": (_IMPEDANCES[1], _IMPEDANCES[1], 1.0, 0.5, 1.0)}
_SHAPES = {"Sphere": SiteShape.ELLIPSOID, "Capsule": SiteShape.CAPSULE, "Cylinder": SiteShape.CYLINDER}
_DEFAULTS: Mapping[str, Values] = {
    "term": {"site": -1, "side_site": -1},
    "freedom": {"least_force": -math.inf, "most_force": math.inf},
    "length": {"least_force": -math.inf, "most_force": math.inf},
    "mechanism_row": {"other_length": -1, "scale": 1.0},
    "tendon": {"limit": (-math.inf, math.inf)},
}


class Scene:
    """What mechanisms are built on: a stage whose bodies and joints are loaded."""

    def __init__(self, tree: Tree, frames: Frames, bodies: Table, robots: Robots, joints: Sequence[Joint]) -> None:
        self.tree, self.frames, self.bodies, self.robots = tree, frames, bodies, robots
        self.joints = {joint.node.path: joint for joint in joints}
        self.dofs: dict[Dof, tuple[Articulation, int]] = {}  # each with its axis
        self.links: dict[int, tuple[Articulation, int]] = {}  # by the rows of the bodies
        for topology, robot in zip(robots.topologies, robots.articulations, strict=True):
            dofs = [dof for joint in public_joints(topology) for dof in joint.dofs.values()]
            for axis, (dof, link) in enumerate(robot.axes[["dof", "link"]].tolist()):
                if dof >= 0:
                    self.dofs[dofs[dof]] = robot, axis
                if link >= 0:
                    self.links[int(robot.links[link])] = robot, axis

    @cached_property
    def joint_at(self) -> dict[tuple[int, int], Joint]:
        """The joints of one coordinate, by the first link of their articulation and their axis."""
        single = (joint for joint in self.joints.values() if len(joint.dofs) == 1)
        places = ((self.dofs[dof], joint) for joint in single for dof in self.in_trees(joint))
        return {(int(robot.links[0]), axis): joint for (robot, axis), joint in places}

    def targets(self, node: Node, relationship: Attribute) -> list[Node]:
        """An error if one is missing."""
        if missing := [path for path in node[relationship] if path not in self.tree.by_path]:
            raise PhysXValueError(f"{node.path}: {relationship.name} names {missing[0]}, which is not in the scene")
        return [self.tree.by_path[path] for path in node[relationship]]

    def row_of(self, node: Node) -> int:
        """Of the body that carries a prim."""
        return self.robots.rows[node.body] if node.body else WORLD

    def pose(self, node: Node) -> Pose:
        """As authored, in the world."""
        return Pose.of([*self.frames.position[node.row], *quaternions_of(self.frames.rotation[[node.row]])[0]])

    def in_trees(self, joint: Joint | None) -> list[Dof]:
        """A joint's coordinates, if they are those of an articulation."""
        return [dof for dof in joint.dofs.values() if dof in self.dofs] if joint else []


class Builder:
    def __init__(self, scene: Scene, root: Node, anchor: int) -> None:
        """`anchor` is the row of the body that becomes member 1."""
        self.scene, self.root, self.to_own = scene, root, scene.pose(root).inverse()
        self.rows: dict[str, list[Any]] = defaultdict(list)
        self.names: dict[str, list[str]] = defaultdict(list)
        self.tendons: list[TendonInfo] = []
        self.substep_rate, self.is_always_active = 0.0, False
        # For what refers to their prims: the tendons' lengths, the actuators, and the rows of limits.
        self.lengths: dict[Node, int] = {}
        self.actuators: dict[Node, int] = {}
        self.limits: dict[Node, int] = {}
        self._bodies: list[int] = []
        self._known: dict[Hashable, int] = {}
        self._stepped: dict[str, int] = {}
        self.member(WORLD)
        self.member(anchor)

    def add(self, table: str, **values: Any) -> int:
        self.rows[table].append(_DEFAULTS.get(table, {}) | values)
        return len(self.rows[table]) - 1

    def listed(self, numbers: Iterable[int]) -> tuple[int, int]:
        """Where they begin among the lists, and how many they are."""
        first = len(self.rows["listed"])
        self.rows["listed"] += numbers
        return first, len(self.rows["listed"]) - first

    def member(self, body: int) -> int:
        if ("member", body) not in self._known:
            self._known["member", body] = self.add("member")
            self._bodies.append(body)
        return self._known["member", body]

    def site_at(self, body: int, pose: Pose, **shape: Any) -> int:
        """`pose` is in the body, or in the world."""
        position, rotation = self.to_own @ pose if body == WORLD else pose
        return self.add("site", member=self.member(body), position=position, rotation=rotation, **shape)

    def site(self, node: Node) -> int:
        """A prim's frame."""
        if ("site", node) not in self._known:
            self._known["site", node] = self._site(node, 0)
        return self._known["site", node]

    def shape(self, node: Node, along_x: bool = True) -> int:
        """A site with a prim's shape. Unless `along_x`, it has the prim's axes and only bounds the shape."""
        stretch = np.abs(self.scene.frames.stretch[node.row].diagonal())
        if node.type == "Cube":
            return self._site(node, 0, shape=SiteShape.BOX, size=stretch * cube_size(node) / 2)
        if node.type == "Plane":
            sides = np.array([node.value("width"), node.value("length"), 0.0]) / 2
            return self._site(node, (axis_of(node) + 1) % 3, shape=SiteShape.PLANE, size=stretch * sides)
        if node.type not in _SHAPES:
            raise PhysXValueError(f"{node.path}: a mechanism needs a sphere, capsule, cylinder, cube or plane here")
        form, axis, shape = round_of(node), axis_of(node), _SHAPES[node.type]
        half = form.half_height + form.top_radius * (form.capped and not (along_x and shape == SiteShape.CAPSULE))
        size = np.roll(stretch, -axis) * (half, form.top_radius, form.top_radius)
        return self._site(node, axis * along_x, shape=shape, size=size if along_x else np.roll(size, axis))

    def joint_freedom(self, dof: Dof) -> int:
        return self._axis_freedom(*self.scene.dofs[dof])

    def joint_of(self, freedom: int) -> Joint | None:
        own = self.rows["freedom"][freedom]
        return self.scene.joint_at.get((self._bodies[own["member"]], own["axis"]))

    def joint_length(self, coefficients: Mapping[Dof, float], **values: Any) -> int:
        terms = [{"freedom": self.joint_freedom(dof), "coefficient": value} for dof, value in coefficients.items()]
        return self.length(LengthKind.JOINTS, terms, **values)

    def coordinate(self, joint: Joint) -> int:
        """The length that is a joint's only coordinate, which its actuators and sensors share."""
        if ("coordinate", joint) not in self._known:
            least, most = joint.node.range(*attributes.ACTUATION_RANGE)
            length = self.joint_length(dict.fromkeys(joint.dofs.values(), 1.0), least_force=least, most_force=most)
            self._known["coordinate", joint] = length
        return self._known["coordinate", joint]

    def length(self, kind: LengthKind, terms: Sequence[Values], **values: Any) -> int:
        first = len(self.rows["term"])
        for term in terms:
            freedom = {"freedom": self.push(self.rows["site"][term["site"]]["member"])} if "site" in term else {}
            self.add("term", **term, **freedom)
        return self.add("length", kind=kind, first_term=first, term_count=len(terms), **values)

    def frame_lengths(self, site: int, base: int, turning: float) -> list[int]:
        """Three for a site's position in another, and three for its rotation vector times `turning`, if not 0."""
        gears = [{"linear": axis} for axis in np.eye(3)] + [
            {"angular": turning * axis} for axis in np.eye(3) if turning
        ]
        return [self.length(LengthKind.FRAME, [{"site": site}, {"site": base}], **gear) for gear in gears]

    def push(self, member: int) -> int:
        """Notes that the mechanism pushes a member. Returns the freedom that takes that, or -1 if it cannot move."""
        body, bodies = self._bodies[member], self.scene.bodies
        if body == WORLD or bodies["kinematic"][body]:
            return -1
        if body in self.scene.links:
            robot, axis = self.scene.links[body]
            freedom = self._axis_freedom(robot, axis) if _moves(robot, axis) else -1
        else:
            bodies["is_coupled"][body], bodies["sleep_threshold"][body], bodies["starts_asleep"][body] = True, 0, False
            freedom = self._base_freedom(body)
        self.rows["member"][member]["is_pushed"] = freedom >= 0
        return freedom

    def row(self, kind: RowKind, length: int, **values: Any) -> int:
        """Lists the freedoms that its lengths move. Its softness raises the mechanism's rate of substeps."""
        lengths = [self.rows["length"][each] for each in (length, values.get("other_length", -1)) if each >= 0]
        terms = [term for each in lengths for term in self.rows["term"][each["first_term"] :][: each["term_count"]]]
        freedoms = self.rows["freedom"]
        moved = {above for term in terms for above in self._lineage(term["freedom"])}
        order = sorted(
            moved, key=lambda at: [freedoms[at][name] for name in ("member", "axis", "component")], reverse=True
        )
        first, count = self.listed(order)
        last = self.rows["mechanism_row"][-1] if self.rows["mechanism_row"] else defaultdict(int)
        entries = {
            "first_listed": first,
            "first_entry": last["first_entry"] + last["entry_count"],
            "entry_count": count,
        }
        if (solref := values.get("solref", RIGID["solref"])) != RIGID["solref"]:
            self.substep_rate = max(self.substep_rate, rate_for_softness(solref))
        self.is_always_active |= kind != RowKind.ACTUATOR
        return self.add("mechanism_row", kind=kind, length=length, **entries, **values)

    def tendon(self, name: str, kind: str, length: int, **values: Any) -> int:
        """It goes in the tensors of the first articulation that `length` moves."""
        own = self.rows["length"][length]
        terms = self.rows["term"][own["first_term"] :][: own["term_count"]]
        members = [self.rows["freedom"][term["freedom"]]["member"] for term in terms if term["freedom"] >= 0]
        self.tendons.append(
            TendonInfo(name, kind, next((each for each in members if self._bodies[each] in self.scene.links), 0))
        )
        return self.add("tendon", **values)

    def position_of(self, site: int) -> np.ndarray:
        """In the world, at the start."""
        own = self.rows["site"][site]
        body = self._bodies[own["member"]]
        frame = self.to_own.inverse() if body == WORLD else Pose.of(self.scene.bodies["pose"][body].tolist())
        return np.array(frame.apply(own["position"]))

    def needs_file_rate(self, node: Node) -> None:
        """Explicit forces are stable at the time step that their file was made for."""
        holder = next((each for each in node.lineage() if each.has(attributes.TIME_STEP)), node)
        self.substep_rate = max(self.substep_rate, 1 / holder[attributes.TIME_STEP])

    def end_stepped(self) -> None:
        """What is added from here on serves only sensors and keyframes."""
        self._stepped = {f"stepped_{name}s": len(self.rows[name]) for name in ("member", "freedom", "length")}

    def finish(self) -> Mechanism:
        anchor = self._bodies[1]
        robot = self.scene.links[anchor][0] if anchor in self.scene.links else None
        loaded = robot.base_pose if robot and robot.links[0] == anchor else self.scene.bodies["pose"][anchor]
        position, rotation = (self.to_own @ Pose.of(loaded.tolist())).inverse()
        rates = {"substep_rate": self.substep_rate, "is_always_active": self.is_always_active}
        self.add("mechanism_type", position=position, rotation=rotation, **rates, **self._stepped)
        sizes = tuple(sensor["size"] for sensor in self.rows["sensor"])
        actuators, sensors, equalities, keyframes = (
            tuple(self.names[kind]) for kind in ("actuator", "sensor", "equality", "key")
        )
        own = MechanismType(
            MechanismOutline(actuators, sensors, sizes, equalities, keyframes),
            tuple(self.tendons),
            self._table("mechanism_type"),
            tuple(map(self._table, TYPE_TABLES)),
            *map(self._table, ("actuator", "tendon", "equality_active")),
        )
        return Mechanism(self.root.path, np.array(self._bodies, np.int64), own)

    def _table(self, name: str) -> Table:
        table = host_rows(name, len(self.rows[name]))
        if not table.dtype.names:
            return np.array(self.rows[name], table.dtype)
        for member in {member for values in self.rows[name] for member in values}:
            places = [place for place, values in enumerate(self.rows[name]) if member in values]
            column = np.array([self.rows[name][place][member] for place in places], float)
            table[member][places] = column.clip(-FLOAT32_MAX, FLOAT32_MAX)
        return table

    def _site(self, node: Node, axis: int, **shape: Any) -> int:
        """The site's X axis is the prim's `axis`."""
        position, rotation = self.scene.frames.relative_to_bodies(np.array([node.row]))
        turn = quaternions_of(np.roll(rotation, -axis, axis=2))[0]
        return self.site_at(
            self.scene.row_of(node), Pose.of([*float3(position[0]), *turn * np.copysign(1, turn[3])]), **shape
        )

    def _base_freedom(self, body: int) -> int:
        if ("base", body) not in self._known:
            own = {"member": self.member(body), "axis": 0, "dof": -1, "parent": -1}
            self._known["base", body] = len(self.rows["freedom"])
            for component in range(6):
                self.add("freedom", component=component, **own)
        return self._known["base", body]

    def _axis_freedom(self, robot: Articulation, axis: int) -> int:
        first_link = int(robot.links[0])
        if not axis:
            return self._base_freedom(first_link)
        if (key := ("axis", first_link, axis)) not in self._known:
            dof, slides = int(robot.axes["dof"][axis]), robot.axes["kind"][axis] == AxisKind.SLIDE
            own = {"member": self.member(first_link), "axis": axis, "dof": dof, "slides": slides}
            self._known[key] = self.add("freedom", component=-1, parent=-1, **own)
        return self._known[key]

    def _lineage(self, freedom: int) -> Iterable[int]:
        """A freedom and those that carry it, which get their parents here."""
        while freedom >= 0:
            own = self.rows["freedom"][freedom]
            if own["component"] == 0:
                yield from range(freedom, freedom + 6)
                return
            yield freedom
            robot = self.scene.links[self._bodies[own["member"]]][0]
            robot.axes["is_coupled"][own["axis"]], parent = True, int(robot.axes["parent"][own["axis"]])
            freedom = own["parent"] = self._axis_freedom(robot, parent) if _moves(robot, parent) else -1


def _moves(robot: Articulation, axis: int) -> bool:
    while axis and robot.axes["kind"][axis] == AxisKind.FIXED:
        axis = robot.axes["parent"][axis]
    return bool(axis) or not robot.is_fixed_base


def softness(node: Node, of: Sequence[Attribute], inverse_weight: float) -> Values:
    """The members of a row that a `solref` and a `solimp` give."""
    (first, second), (least, most, width, middle, power) = (node[attribute] for attribute in of)
    if not ((first > 0 and second > 0) or (first <= 0 and second <= 0)):
        raise PhysXValueError(f"{node.path}: {of[0].name} must be two positive numbers or two negative ones")
    least, most, middle = np.clip([least, most, middle], *_IMPEDANCES).tolist()
    solimp = least, most, width, middle, min(max(power, 1.0), _MOST_POWER)
    return {"solref": (first or -1e-30, second), "solimp": solimp, "inverse_weight": inverse_weight}
