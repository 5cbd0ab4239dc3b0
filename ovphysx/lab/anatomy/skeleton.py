"""One robot's tree on the host: where its links, shapes and centre of mass are at any joint positions."""

import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ovphysx import PhysX, PhysXWarning, TensorBinding, TensorType, arguments
from ovphysx.description import Floats, SceneDescription, ShapeKind
from ovphysx.geometry import poses
from ovphysx.lab.arenas import FIRST_ARENA
from ovphysx.lab.cfg import ArticulationCfg, JointDriveCfg
from ovphysx.lab.contents import contents_of
from ovphysx.lab.motion.linkage import first_leader
from ovphysx.lab.parts import articulation_part, matching
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import AxisKind
from ovphysx.usd.authoring import joints

_CORNERS = np.array(list(product((-1, 1), repeat=3)), float)
_RIM = np.array([(end, math.cos(a), math.sin(a)) for end in (-1, 1) for a in np.arange(16) * math.pi / 8])
_BALL = np.array([way / np.linalg.norm(way) for way in map(np.array, product((-1, 0, 1), repeat=3)) if way.any()])
_KEYFRAMES = "home", "stand", "standing", "stance"
_SETTLING_GAIN, _SETTLING_TIME = 1000.0, 0.1  # per radian or metre, and seconds
_SETTLED = 1e-6  # rad or m from a limit, within which a joint was only clipped to it


class Placement(NamedTuple):
    """In the arena, with the robot's root where its file has it."""

    rotations: Floats  # [L, 3, 3], of the links
    positions: Floats  # [L, 3]
    anchors: Floats  # [D, 3], of the joints
    directions: Floats  # [D, 3]


class Skeleton:
    """The one tree in a file."""

    def __init__(self, robot: Any, fix_base: bool) -> None:
        cfg = ArticulationCfg(uid="robot", fpath=robot)  # a keyframe needs all of its file's bodies
        with warnings.catch_warnings():  # the task loads it again, and they come then
            warnings.simplefilter("ignore", PhysXWarning)
            self._part, description = articulation_part(f"{FIRST_ARENA}/robot", cfg, None)
        self.contents = contents_of(self._part, description)
        if len(self.contents.trees) > 1:
            raise PhysXValueError(
                f"robot: its file must hold one robot, but has trees from {', '.join(self.contents.trees)}: "
                "remove the others from a copy of it, or write a TaskCfg"
            )
        tree = self.tree = next(iter(self.contents.trees.values()))
        self.fix_base = None if tree.is_fixed_base == fix_base else fix_base
        self.joint_names, self.link_names, self.dofs = list(tree.dof_names), list(tree.link_names), tree.dofs
        self.lower, self.upper = tree.dofs["lower"], tree.dofs["upper"]
        bodies, self._has_keyframes = description.bodies[tree.links], bool(description.mechanisms)
        self.masses, self._centers = bodies["mass"], bodies["com_pose"][:, :3]
        self.points = [_outline(description, row) for row in tree.links]
        self._turns = poses.matrices_of(tree.axes["rotation"])
        self.coupling = [first_leader(tree, dof) for dof in range(len(tree.dofs))]
        is_simple = np.isin(tree.axes["kind"], [AxisKind.HINGE, AxisKind.SLIDE])
        self.free = [dof for dof in tree.axes["dof"][is_simple].tolist() if self.coupling[dof][0] == dof]
        self.free.sort()
        pulled = {path for paths in joints.tendon_actuators(self._part).values() for path in paths}
        by_tendon = {name for name, path in zip(tree.joint_names, tree.joint_paths, strict=True) if path in pulled}
        has_motor = (tree.dofs["stiffness"] > 0) | np.isfinite(tree.dofs["max_force"])
        moved = (dof for dof, name in enumerate(tree.dof_names) if has_motor[dof] or name in by_tendon)
        self.actuated = {self.coupling[dof][0] for dof in moved}
        self._has_loops = bool(len(description.joints))
        chains: list[tuple[int, ...]] = []
        for axis in tree.axes:
            own = (int(axis["dof"]),) if axis["dof"] >= 0 else ()
            chains.append((chains[axis["parent"]] if axis["parent"] >= 0 else ()) + own)
        by_link = dict(zip(tree.axes["link"].tolist(), chains, strict=True))
        self.chains = [by_link[link] for link in range(len(tree.links))]  # the joints from the root to each link
        if self.chains[0] and not fix_base:
            held = ", ".join(self.joint_names[dof] for dof in self.chains[0])
            raise PhysXValueError(f"robot: its root must be free or welded, but is held by {held}: use a free joint")

    def coupled(self, qpos: Floats) -> Floats:
        return np.array([ratio * qpos[leader] + offset for leader, ratio, offset in self.coupling])

    def place(self, qpos: Floats) -> Placement:
        """Ball joints stay at zero."""
        tree, qpos = self.tree, self.coupled(qpos)
        links, dofs = len(tree.links), len(qpos)
        found = Placement(np.zeros((links, 3, 3)), np.zeros((links, 3)), np.zeros((dofs, 3)), np.zeros((dofs, 3)))
        frames: list[tuple[Floats, Floats]] = []
        columns = (
            tree.axes[name] for name in ("parent", "kind", "dof", "link", "position", "direction", "link_position")
        )
        for turn, parent, kind, dof, link, offset, direction, to_link in zip(self._turns, *columns, strict=True):
            if parent < 0:
                rotation, position = poses.matrices_of(tree.base_pose[None, 3:])[0], tree.base_pose[:3]
            else:
                rotation, position = frames[parent][0] @ turn, frames[parent][1] + frames[parent][0] @ offset
            if dof >= 0:
                found.anchors[dof], found.directions[dof] = position, rotation @ direction
            if kind == AxisKind.HINGE:
                rotation = rotation @ _rodrigues(direction, qpos[dof])
            elif kind == AxisKind.SLIDE:
                position = position + qpos[dof] * found.directions[dof]
            frames.append((rotation, position))
            if link >= 0:
                found.rotations[link], found.positions[link] = rotation, position + rotation @ to_link
        return found

    def settled(self, qpos: Floats, held: list[int]) -> Floats:
        """Where the other joints of closed loops go when these are brought to `qpos`. Only the engine can tell."""
        if not self._has_loops:
            return qpos
        joints.remove_tendon_actuators(self._part)
        is_held = np.isin(np.arange(len(qpos)), held)
        drives = {"STIFFNESS": _SETTLING_GAIN * is_held, "DAMPING": _SETTLING_GAIN * _SETTLING_TIME * is_held}
        with self._simulated() as (physx, bind):
            physx.gravity = np.zeros(3)
            for name, values in (drives | {"MAX_FORCE": np.full(len(qpos), np.inf), "POSITION_TARGET": qpos}).items():
                bind(name).write(values[None])
            physx.step_n_sync(500, _SETTLING_TIME / 50)
            return np.where(is_held, qpos, bind("POSITION").read()[0].clip(self.lower, self.upper))

    def outline(self, at: Placement, links: Iterable[int]) -> Floats:
        """[n, 3]: points that span the shapes of these links."""
        return np.concatenate(
            [np.zeros((0, 3)), *(at.positions[i] + self.points[i] @ at.rotations[i].T for i in links)]
        )

    def center_of_mass(self, at: Placement) -> Floats:
        centers = at.positions + np.einsum("lij,lj->li", at.rotations, self._centers)
        return np.asarray(self.masses @ centers / self.masses.sum())

    def given_pose(self, given: Mapping[str, float] | str | None, name: str) -> Floats | None:
        """The joint positions that the user gives or names, or else that the file has for a start, if any."""
        arguments.instance(given, name, Mapping | str | None, "a dict of joint positions, or the name of a keyframe")
        qpos: Floats = self.dofs["position"].clip(self.lower, self.upper)
        if isinstance(given, Mapping):
            arguments.per_joint(given, name)
            for pattern, value in given.items():
                qpos[self.joints_matching([pattern], name)] = value
            if (outside := (qpos < self.lower) | (qpos > self.upper)).any():
                dof = outside.argmax()
                bounds = f"{self.lower[dof]:.4g} to {self.upper[dof]:.4g}"
                raise PhysXValueError(f"{name} puts {self.joint_names[dof]} at {qpos[dof]:g}, outside its {bounds}")
            return qpos
        if (keyframe := self._keyframe(given, name)) is not None:
            return keyframe
        for authored in (qpos, self.dofs["position_target"].clip(self.lower, self.upper)):
            if ((authored != 0) & (np.minimum(authored - self.lower, self.upper - authored) > _SETTLED)).any():
                return np.array(authored)
        return None

    def joints_matching(self, patterns: str | Iterable[str], name: str) -> list[int]:
        return _matching(self.joint_names, patterns, name)

    def links_matching(self, patterns: str | Iterable[str], name: str) -> list[int]:
        return _matching(self.link_names, patterns, name)

    def by_joint(self, values: Floats, dofs: Iterable[int]) -> dict[str, float]:
        """As a config has them. The rounding hides the last bits of a search, which differ between machines."""
        return {re.escape(self.joint_names[dof]): round(float(values[dof]), 4) for dof in dofs}

    def drive_under(self, given: JointDriveCfg, ours: Mapping[str, dict[str, float]]) -> JointDriveCfg:
        """A task's own settings by joint, with the user's over them. The last match wins."""
        merged: dict[str, Any] = {}
        for name, own in ours.items():
            if isinstance(theirs := getattr(given, name), Mapping | None):
                merged[name] = {key: it for key, it in own.items() if key not in (theirs or ())} | dict(
                    theirs or {}
                ) or None
        return replace(given, **merged)

    def _keyframe(self, given: str | None, name: str) -> Floats | None:
        if given is None and not self._has_keyframes:
            return None
        with self._simulated() as (physx, bind):
            if given is not None and given not in physx.keyframe_names:
                known = ", ".join(physx.keyframe_names) or "none"
                raise PhysXValueError(f"{name}: the file has no keyframe {given!r}: it has {known}")
            if not (chosen := [key for key in ([given] if given else _KEYFRAMES) if key in physx.keyframe_names]):
                return None
            physx.reset_worlds([0], chosen[0])
            return np.asarray(bind("POSITION").read()[0], float).clip(self.lower, self.upper)

    @contextmanager
    def _simulated(self) -> Iterator[tuple[PhysX, Callable[[str], TensorBinding]]]:
        """With a function that binds a tensor of the robot's joints."""
        root = [self.contents.frames[self.link_names[0]].body or ""]

        def bind(name: str) -> TensorBinding:
            return physx.create_tensor_binding(prim_paths=root, tensor_type=TensorType[f"ARTICULATION_DOF_{name}"])

        with warnings.catch_warnings(), PhysX(device="cpu") as physx:
            warnings.simplefilter("ignore", PhysXWarning)
            physx.add_usd(self._part.stage)
            yield physx, bind


def selectors(uid: str, names: list[str], chosen: Iterable[int]) -> list[str]:
    """As a term takes joints or links."""
    return [f"{uid}/{re.escape(names[index])}" for index in chosen]


def _matching(names: list[str], patterns: Any, name: str) -> list[int]:
    arguments.instance(patterns, name, str | list | tuple, "a regular expression or a list of them")
    listed = [patterns] if isinstance(patterns, str) else patterns
    return list(dict.fromkeys(names.index(each) for pattern in listed for each in matching(names, pattern, name)))


def _rodrigues(axis: Floats, angle: float) -> Floats:
    x, y, z = axis.tolist()
    skew = np.array([(0, -z, y), (z, 0, -x), (-y, x, 0)])
    return np.asarray(np.eye(3) + math.sin(angle) * skew + (1 - math.cos(angle)) * skew @ skew)


def _outline(description: SceneDescription, body: int) -> Floats:
    shapes = description.colliders[description.colliders["body"] == body]
    return np.concatenate([np.zeros((0, 3)), *(outline_of(description, shape) for shape in shapes)])


def outline_of(description: SceneDescription, shape: np.void) -> Floats:
    """[n, 3]: points that span a collider, in its body's frame."""
    if shape["kind"] == ShapeKind.HULL:
        points = description.hulls[shape["hull"]].vertices
    elif shape["kind"] in (ShapeKind.CYLINDER, ShapeKind.CONE):
        points = _RIM * shape["half_extents"]
    else:
        corners = np.unique(_CORNERS * shape["half_extents"], axis=0)
        points = (corners[:, None] + shape["radius"] * _BALL).reshape(-1, 3) if shape["radius"] else corners
    return np.asarray(shape["pose"][:3] + poses.rotate(shape["pose"][3:], points * shape["stretch"]))
