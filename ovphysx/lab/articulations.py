"""Articulations, and robots: those with named groups of joints."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ovphysx import TensorBinding
from ovphysx import TensorType as T
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.lab.asset import Asset, on_device
from ovphysx.lab.cfg import RobotCfg
from ovphysx.lab.contents import Contents, forest
from ovphysx.lab.objects import RigidObject
from ovphysx.lab.parts import matching
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.authoring.frames import Frame

Joints = str | Sequence[int | str] | None


class Articulation(Asset):
    """L links with D degrees of freedom in each arena. Make one with `SimulationManager.add_articulation`.

    If its file has several `trees`, the links and joints are those of one tree after another, and the root is that of
    the first. `joints` picks and orders the columns of a joint tensor: names or indices, or a robot's control part.
    """

    def __init__(self, uid: str, arenas: Callable[[str], Arenas], contents: Contents) -> None:
        frames = contents.frames
        super().__init__(uid, arenas, [frames[name].body or "" for name in contents.trees], contents.sites, frames)
        self._tree = forest(contents.trees.values())
        self._trees: dict[str, Articulation] = dict.fromkeys(contents.trees, self)
        for name, tree in contents.trees.items() if len(contents.trees) > 1 else ():
            links = {link: contents.bodies[link] for link in tree.link_names}
            own = replace(contents, trees={name: tree}, bodies=links, sites=contents.sites_on(links))
            self._trees[name] = Articulation(f"{uid}/{name}", arenas, own)
        self._root = next(iter(self._trees.values()))
        self._link_ids = {name: number for number, name in enumerate(self._tree.link_names)}
        self._objects = {
            name: RigidObject(f"{uid}/{name}", arenas, [frames[name].body or ""], contents.sites_on([name]), {})
            for name in contents.bodies
            if name not in self._link_ids
        }
        self._mechanisms = contents.mechanisms
        self._parts: dict[str, list[int]] = {}
        self._columns_on_device: dict[tuple[int, ...], Array] = {}

    @property
    def dof(self) -> int:
        """The number of degrees of freedom, D."""
        return len(self._tree.dof_names)

    @property
    def joint_names(self) -> list[str]:
        """The names of the D columns. A joint with several degrees of freedom gives `name:0`, `name:1` and so on."""
        return list(self._tree.dof_names)

    @property
    def link_names(self) -> list[str]:
        """The names of the L links, parents first."""
        return list(self._tree.link_names)

    @property
    def trees(self) -> dict[str, "Articulation"]:
        """Each tree of its file as an articulation with a root of its own, by the name of its first link."""
        return dict(self._trees)

    @property
    def objects(self) -> dict[str, RigidObject]:
        """The bodies of its file that are in no tree, such as free and mocap bodies, by name."""
        return dict(self._objects)

    @property
    def is_fixed_base(self) -> bool:
        """Whether a joint fixes its root to the arena."""
        return bool(self._tree.is_fixed_base)

    def get_joint_ids(self, joints: Joints = None) -> list[int]:
        """Return the column indices that `joints` selects."""
        names = self._tree.dof_names
        if joints is None:
            return list(range(len(names)))
        if isinstance(joints, str) and joints in self._parts:
            return list(self._parts[joints])
        ids = []
        listed = joints.tolist() if hasattr(joints, "tolist") else joints
        for joint in listed if isinstance(listed, Iterable) and not isinstance(listed, str) else [listed]:
            # A mask would pass for the indices 0 and 1.
            if isinstance(joint, bool | np.bool_) or joint not in (
                names if isinstance(joint, str) else range(len(names))
            ):
                raise PhysXValueError(f"{self.uid} has no joint {joint!r}: it has {', '.join([*self._parts, *names])}")
            ids.append(names.index(joint) if isinstance(joint, str) else int(joint))
        return ids

    def get_link_id(self, link: str) -> int:
        """Return the index of a link among the L links."""
        if link not in self._tree.link_names:
            raise PhysXValueError(f"{self.uid} has no link {link!r}: it has {', '.join(self._tree.link_names)}")
        return self._tree.link_names.index(link)

    def get_local_pose(self) -> Array:
        """Return [B, 7]: the root's position and xyzw quaternion."""
        return self._offset_by_origins(self._root._get(T.ARTICULATION_ROOT_POSE), -1)

    def set_local_pose(self, pose: Any, env_ids: Any = None) -> None:
        """Teleport the root to a [B, 7] pose, with all the links of its tree."""
        self._root._set_pose(T.ARTICULATION_ROOT_POSE, pose, env_ids)

    def get_velocity(self) -> Array:
        """Return [B, 6]: the linear velocity of the root's centre of mass, then the angular, in the arena's axes."""
        return self._root._get(T.ARTICULATION_ROOT_VELOCITY)

    def set_velocity(self, velocity: Any, env_ids: Any = None) -> None:
        """Set the [B, 6] velocity of a floating root."""
        self._root._set(T.ARTICULATION_ROOT_VELOCITY, velocity, env_ids, "velocity")

    def get_link_pose(self, link: str | None = None) -> Array:
        """Return the [B, L, 7] poses of all links, or the [B, 7] pose of one link, object or site."""
        if link is not None and link not in self._tree.link_names:
            return self._frame_poses(self._frame(link))[:, 0]
        poses = self._offset_by_origins(self._get(T.ARTICULATION_LINK_POSE), -1)
        return poses if link is None else poses[:, self.get_link_id(link)]

    def get_link_velocity(self, link: str | None = None) -> Array:
        """Return the [B, L, 6] velocities of all links, or the [B, 6] velocity of one link, object or site."""
        if link is not None and link not in self._tree.link_names:
            frame = self._frame(link)
            return self._objects[link].get_velocity() if link in self._objects else self._frame_velocities(frame)[:, 0]
        velocities = self._get(T.ARTICULATION_LINK_VELOCITY)
        return velocities if link is None else velocities[:, self.get_link_id(link)]

    def get_qpos(self, joints: Joints = None) -> Array:
        """Return the [B, D] joint positions, in radians or metres."""
        return self._get_joints(T.ARTICULATION_DOF_POSITION, joints)

    def get_qvel(self, joints: Joints = None) -> Array:
        """Return the [B, D] joint velocities, in radians or metres per second."""
        return self._get_joints(T.ARTICULATION_DOF_VELOCITY, joints)

    def get_qpos_limits(self, joints: Joints = None) -> Array:
        """Return the [B, D, 2] lower and upper joint limits. An absent limit is ± the greatest float32."""
        return self._get_joints(T.ARTICULATION_DOF_LIMIT, joints)

    def get_drive_force(self, joints: Joints = None) -> Array:
        """Return the [B, D] forces or torques that the drives applied in the last physics step."""
        return self._get_joints(T.ARTICULATION_DOF_DRIVE_FORCE, joints)

    def set_qpos(self, qpos: Any, joints: Joints = None, env_ids: Any = None) -> None:
        """Teleport the joints to [B, D] positions. Their drive targets stay as they are."""
        self._set_joints(T.ARTICULATION_DOF_POSITION, qpos, joints, env_ids, "qpos")

    def set_qvel(self, qvel: Any, joints: Joints = None, env_ids: Any = None) -> None:
        """Set the [B, D] joint velocities."""
        self._set_joints(T.ARTICULATION_DOF_VELOCITY, qvel, joints, env_ids, "qvel")

    def set_qpos_target(self, qpos: Any, joints: Joints = None, env_ids: Any = None) -> None:
        """Set the drives' [B, D] position targets. A mimic joint that is not among `joints` follows its leader."""
        self._set_joints(T.ARTICULATION_DOF_POSITION_TARGET, qpos, joints, env_ids, "qpos")

    def set_qvel_target(self, qvel: Any, joints: Joints = None, env_ids: Any = None) -> None:
        """Set the drives' [B, D] velocity targets, which last until they are set again."""
        self._set_joints(T.ARTICULATION_DOF_VELOCITY_TARGET, qvel, joints, env_ids, "qvel")

    def set_qf(self, qf: Any, joints: Joints = None, env_ids: Any = None) -> None:
        """Apply [B, D] joint torques or forces in addition to the drives', until they are set again."""
        self._set_joints(T.ARTICULATION_DOF_ACTUATION_FORCE, qf, joints, env_ids, "qf")

    def get_gains(self, joints: Joints = None) -> tuple[Array, Array]:
        """Return the drives' stiffness and damping, [B, D] each."""
        stiffness = self._get_joints(T.ARTICULATION_DOF_STIFFNESS, joints)
        return stiffness, self._get_joints(T.ARTICULATION_DOF_DAMPING, joints)

    @on_device
    def set_gains(self, stiffness: Any, damping: Any, joints: Joints = None, env_ids: Any = None) -> None:
        """Set the drives' stiffness and damping, [B, D] each, per radian or metre."""
        before = self._get(T.ARTICULATION_DOF_STIFFNESS)
        self._set_joints(T.ARTICULATION_DOF_STIFFNESS, stiffness, joints, env_ids, "stiffness")
        try:
            self._set_joints(T.ARTICULATION_DOF_DAMPING, damping, joints, env_ids, "damping")
        except PhysXValueError:
            self._write(T.ARTICULATION_DOF_STIFFNESS, before, None)
            raise

    @property
    def actuator_names(self) -> list[str]:
        """The names of the U actuators of its file, in the file's order."""
        binding = self._of_file(T.ACTUATOR_CONTROL)
        return binding.actuator_names if binding.count else []

    def get_ctrl(self) -> Array:
        """Return the [B, U] controls of its file's actuators."""
        return self._read_of_file(T.ACTUATOR_CONTROL, "actuators")

    @on_device
    def set_ctrl(self, ctrl: Any, env_ids: Any = None) -> None:
        """Set the [B, U] controls, as MuJoCo's `ctrl`. They last until they are set again."""
        binding = self._of_file(T.ACTUATOR_CONTROL, "actuators")
        values, mask = self._arenas.broadcast(ctrl, binding.shape, env_ids, "ctrl")
        binding.write(values, mask=mask)

    def get_actuator_force(self) -> Array:
        """Return the [B, U] forces of the actuators, before their gears."""
        return self._read_of_file(T.ACTUATOR_FORCE, "actuators")

    def get_sensor_data(self, sensor: str | None = None) -> Array:
        """Return the [B, n] readings of its file's sensors, as MuJoCo's `sensordata`, or the columns of one."""
        slices = self._of_file(T.SENSOR_DATA, "sensors").sensor_slices
        if sensor is not None and sensor not in list(slices):
            raise PhysXValueError(f"{self.uid} has no sensor {sensor!r}: it has {', '.join(slices)}")
        return self._read_of_file(T.SENSOR_DATA, "sensors")[:, slice(None) if sensor is None else slices[sensor]]

    def get_mass(self) -> Array:
        """Return the [B, L] link masses, in kilograms."""
        return self._get(T.ARTICULATION_BODY_MASS)

    def set_mass(self, mass: Any, env_ids: Any = None) -> None:
        """Set the [B, L] link masses, and scale the inertias by the same factors."""
        self._set_masses(T.ARTICULATION_BODY_MASS, T.ARTICULATION_BODY_INERTIA, mass, env_ids)

    def set_friction(self, friction: Any, env_ids: Any = None) -> None:
        """Set the static and dynamic friction of all its shapes to [B] values."""
        self._set_friction(T.ARTICULATION_SHAPE_FRICTION_AND_RESTITUTION, friction, env_ids)

    def _of_file(self, tensor_type: T, needed: str = "") -> TensorBinding:
        if len(self._mechanisms) > 1:
            raise PhysXValueError(f"the file of {self.uid} holds several MJCF models: add each as an asset of its own")
        binding = self._binding(tensor_type, self._mechanisms)
        if needed and not all(binding.shape):
            raise PhysXValueError(f"the file of {self.uid} has no {needed}")
        return binding

    @on_device
    def _read_of_file(self, tensor_type: T, needed: str) -> Array:
        return self._of_file(tensor_type, needed).read()

    def _frame(self, name: str) -> Frame:
        if not isinstance(name, str) or name not in self._frames:
            known = ", ".join(dict.fromkeys([*self._link_ids, *self._objects, *self._sites]))
            raise PhysXValueError(f"{self.uid} has no link {name!r}, nor such an object or site: it has {known}")
        return self._frames[name]

    def _link_under(self, frame: Frame) -> str | None:
        return next((link for link in self._link_ids if self._frames[link].body == frame.body), None)

    def _unpadded(self, binding: TensorBinding) -> Array:
        """A binding pads each tree to the widest. Return the places of the real items among an arena's rows."""
        kind, width = binding.tensor_type, binding.shape[1]
        if (key := (kind, "unpadded")) not in self._cache:
            # Shapes are only ever written all alike, so their padding may stay.
            counts = [
                width if "_SHAPE_" in kind.name else tree.dof if "_DOF_" in kind.name else len(tree._link_ids)
                for tree in self._trees.values()
            ]
            self._cache[key] = self._arenas.xp.asarray(np.flatnonzero(np.arange(width) < np.c_[counts]))
        return self._cache[key]

    def _shape(self, binding: TensorBinding) -> tuple[int, ...]:
        if self._root is self:
            return binding.shape
        return self._arenas.count, len(self._unpadded(binding)), *binding.shape[2:]

    @on_device
    def _get(self, tensor_type: T) -> Array:
        binding = self.binding(tensor_type)
        if self._root is self:
            return binding.read()
        return binding.read().reshape(self._padded_shape(binding))[:, self._unpadded(binding)]

    def _write(self, tensor_type: T, values: Array, mask: Array | None) -> None:
        """All trees are written at once, so that values that one refuses change none."""
        if self._root is not self:
            binding = self.binding(tensor_type)
            padded = self._arenas.xp.zeros(self._padded_shape(binding), np.float32)
            padded[:, self._unpadded(binding)], values = values, padded
        super()._write(tensor_type, values, mask)

    def _padded_shape(self, binding: TensorBinding) -> tuple[int, ...]:
        return self._arenas.count, len(self._trees) * binding.shape[1], *binding.shape[2:]

    def _columns(self, joints: Joints) -> Array:
        if (ids := tuple(self.get_joint_ids(joints))) not in self._columns_on_device:
            self._columns_on_device[ids] = self._arenas.xp.asarray(np.array(ids, np.int64))
        return self._columns_on_device[ids]

    @on_device
    def _get_joints(self, tensor_type: T, joints: Joints) -> Array:
        values = self._get(tensor_type)
        return values if joints is None else values[:, self._columns(joints)]

    @on_device
    def _set_joints(self, tensor_type: T, values: Any, joints: Joints, env_ids: Any, name: str) -> None:
        if joints is None:
            return self._set(tensor_type, values, env_ids, name)
        full, columns = self._get(tensor_type), self._columns(joints)
        full[:, columns], mask = self._arenas.broadcast(values, (len(full), len(columns)), env_ids, name)
        if tensor_type in (T.ARTICULATION_DOF_POSITION_TARGET, T.ARTICULATION_DOF_VELOCITY_TARGET):
            self._set_mimic_targets(full, self.get_joint_ids(joints), tensor_type is T.ARTICULATION_DOF_POSITION_TARGET)
        self._write(tensor_type, full, mask)

    def _set_mimic_targets(self, targets: Array, given: list[int], has_offsets: bool) -> None:
        """Give mimic joints matching targets, or their own drives would pull against their leaders'."""
        mimics = self._tree.mimics.tolist()
        for column in given:  # it grows, so that chains are followed
            for follower, leader, ratio, offset in mimics:
                if leader == column and follower not in given:
                    targets[:, follower] = ratio * targets[:, leader] + offset * has_offsets
                    given.append(follower)


class Robot(Articulation):
    """An articulation whose `control_parts` may stand for `joints`. Make one with `SimulationManager.add_robot`."""

    def __init__(self, cfg: RobotCfg, arenas: Callable[[str], Arenas], contents: Contents) -> None:
        super().__init__(cfg.uid, arenas, contents)
        tree = self._tree
        for part, patterns in cfg.control_parts.items():
            listed, owner = [patterns] if isinstance(patterns, str) else patterns, f"{cfg.uid}: control part {part!r}"
            names = dict.fromkeys(name for pattern in listed for name in matching(tree.dof_names, pattern, owner))
            self._parts[part] = [tree.dof_names.index(name) for name in names]

    @property
    def control_parts(self) -> dict[str, list[str]]:
        """The joint names of each control part."""
        return {part: [self._tree.dof_names[column] for column in ids] for part, ids in self._parts.items()}
