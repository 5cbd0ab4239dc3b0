"""What terms read of a scene: joints and bodies by name, each tensor once for each state."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from ovphysx import TensorType as T
from ovphysx.geometry import poses
from ovphysx.lab.arenas import Array
from ovphysx.lab.articulations import Articulation
from ovphysx.lab.asset import Asset
from ovphysx.lab.cfg import TerrainCfg
from ovphysx.lab.parts import matching
from ovphysx.lab.registry import Registry
from ovphysx.lab.sensors.contact import ContactSensor, ContactSensorCfg
from ovphysx.lab.sensors.sensor import Sensor
from ovphysx.lab.tasks.cfg import FrameCfg
from ovphysx.lab.terrain import GeneratedTerrainCfg
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.authoring.frames import Frame

Names = str | Sequence[str]
"""An asset's uid for all its joints or links, or "uid/regular expression", or a list of those for one asset."""
_Kept = TypeVar("_Kept")
_UNLIMITED = 1e30


class Scene:
    """The `scene` of a `ManagedEnv`. Terms share what they read, so they must not change those arrays."""

    def __init__(self, registry: Registry, frames: Mapping[str, FrameCfg]) -> None:
        self._declared, self._frames, self._arenas = registry, frames, registry.arenas
        self._kept: dict[Hashable, Any] = {}
        self._read: dict[Hashable, Any] = {}
        self._stamp = -1, -1
        self.sought: object = None  # the names of a lookup that failed

    def joints(self, names: Names) -> "Joints":
        """A uid alone stands for all joints that mimic no other."""
        return self._found(Joints, names)

    def body(self, name: str) -> "Body":
        """Find "uid", which is an object or a robot's root, "uid/link", "uid/site" or one of the task's `frames`."""
        return self._found(Body, name)

    def links(self, names: Names) -> "Links":
        """An object counts as an asset of one link."""
        return self._found(Links, names)

    def asset(self, uid: str) -> Any:
        """Return the articulation or the object of this uid."""
        with self.seeking(uid):
            return self._declared.get(uid, Asset)

    def declared_pose(self, body: str) -> Array:
        """Return the [7] pose that a reset gives a body."""
        with self.seeking(body):
            return self.kept(("pose", body), lambda: self._arenas.floats(self._declared.body(body)[1]))

    def reading(self, sensor: str) -> Any:
        """Return what the sensor of this uid reads."""
        found = self.sensor(sensor)
        return self.once(found, found.read)

    def sensor(self, uid: str) -> Any:
        """Return the sensor of this uid."""
        with self.seeking(uid):
            return self._declared.get(uid, Sensor)

    def terrain(self, uid: str) -> tuple[TerrainCfg, GeneratedTerrainCfg]:
        """Return the terrain of this uid, which must be a generated one, and its shape."""
        with self.seeking(uid):
            if not isinstance((terrain := self._declared.get(uid, TerrainCfg)).shape, GeneratedTerrainCfg):
                raise PhysXValueError(f"the shape of {uid!r} must be a GeneratedTerrainCfg")
            if np.any(terrain.init_rot[:3]):
                raise PhysXValueError(f"{uid!r} must not be turned by an init_rot")
        return terrain, terrain.shape

    def constant(self, values: Any) -> Array:
        """Return a number or a tuple of them as float32 on the device. They are uploaded only once."""
        return self.kept(("constant", values), lambda: self._arenas.floats(values))

    def kept(self, key: Hashable, make: Callable[[], _Kept]) -> _Kept:
        """Return what `make` gave at the first call with this key."""
        if key not in self._kept:
            self._kept[key] = make()
        kept: _Kept = self._kept[key]
        return kept

    def once(self, key: Hashable, read: Callable[[], _Kept]) -> _Kept:
        """Likewise, but only until the state changes."""
        self._forget_if_changed()
        if key not in self._read:
            with self._arenas.active():
                values = read()
            if isinstance(values, np.ndarray):
                values.flags.writeable = False
            self._forget_if_changed()  # a read accepts the writes before it
            self._read[key] = values
        kept: _Kept = self._read[key]
        return kept

    def refresh(self) -> None:
        """Forget what was read. Only a write through a live view needs this: steps, resets and setters are noticed."""
        self._read.clear()

    def _forget_if_changed(self) -> None:
        engine = self._arenas.internals.engine()
        if (stamp := (engine.version, engine.writes)) != self._stamp:
            self._read, self._stamp = {}, stamp

    @contextmanager
    def seeking(self, names: object) -> Iterator[None]:
        """An error in this block is put down to the term's parameter that holds `names`."""
        self.sought = names
        yield
        self.sought = None

    def _found(self, kind: Callable[["Scene", Any], _Kept], names: Names) -> _Kept:
        def find() -> _Kept:
            with self.seeking(names):
                return kind(self, names)

        return self.kept((kind, names if isinstance(names, str) else tuple(names)), find)

    def _patterns(self, names: Names) -> tuple[Any, list[str]]:
        """The one asset that the names are in, and their patterns. Its uid alone gives ""."""
        listed = [names] if isinstance(names, str) else list(names)
        objects = {name for name, it in self._declared.members.items() if not isinstance(it, Articulation)}
        pairs = [(name, "") if name in objects else name.partition("/")[::2] for name in listed]
        if len({uid for uid, _ in pairs}) != 1:
            raise PhysXValueError(f"the names must be of exactly one asset, not {names!r}")
        return self._declared.get(pairs[0][0], Asset), [pattern for _, pattern in pairs]


class Joints:
    """J joints of one articulation. Tensors are [B, J]."""

    def __init__(self, scene: Scene, names: Names) -> None:
        asset, patterns = scene._patterns(names)
        if not isinstance(asset, Articulation):
            raise PhysXValueError(f"{asset.uid} has no joints")
        tree, xp = asset._tree, scene._arenas.xp
        leaders = [name for dof, name in enumerate(tree.dof_names) if dof not in tree.mimics["follower"]]
        found = (matching(tree.dof_names, pattern, asset.uid) if pattern else leaders for pattern in patterns)
        self.asset: Articulation = asset
        self.names: list[str] = list(dict.fromkeys(name for each in found for name in each))
        ids = asset.get_joint_ids(self.names)
        self.ids: list[int] | None = None if ids == list(range(asset.dof)) else ids
        """The `joints` for the asset's own getters and setters."""
        self.columns: Array = None if self.ids is None else xp.asarray(np.array(ids, np.int64))
        self.declared = tree.dofs[ids]
        self.default: Array = scene._arenas.floats(self.declared["position"])
        """[J]: the positions that a reset gives."""
        self.lower: Array = scene._arenas.floats(self.declared["lower"].clip(-_UNLIMITED))
        """[J], as declared."""
        self.upper: Array = scene._arenas.floats(self.declared["upper"].clip(max=_UNLIMITED))
        self._scene = scene

    @property
    def position(self) -> Array:
        """In radians or metres."""
        return self._of(T.ARTICULATION_DOF_POSITION)

    @property
    def velocity(self) -> Array:
        """In radians or metres per second."""
        return self._of(T.ARTICULATION_DOF_VELOCITY)

    @property
    def effort(self) -> Array:
        """What the drives applied in the last physics step."""
        return self._of(T.ARTICULATION_DOF_DRIVE_FORCE)

    def _of(self, kind: T) -> Array:
        whole = self._scene.once((self.asset, kind), lambda: self.asset._get(kind))
        return whole if self.ids is None else self._scene.once((self, kind), lambda: whole[:, self.columns])


class Body:
    """The frame of one body, or one that is fixed on it."""

    def __init__(self, scene: Scene, name: str) -> None:
        cfg = scene._frames.get(name) or FrameCfg(parent=name)
        parent, turn = scene._declared.frame(cfg.parent), np.array(cfg.offset_rot, float)
        self.parent, self.offset = cfg.parent, np.r_[cfg.offset_pos, turn / np.linalg.norm(turn)]
        self._frame = Frame(parent.body, poses.compose(parent.pose, self.offset))
        self._is_whole = bool(parent.body) and np.array_equal(self._frame.pose, poses.IDENTITY)
        self._scene, self._asset = scene, scene._declared.get(cfg.parent.partition("/")[0], Asset)

    @property
    def pose(self) -> Array:
        """[B, 7]: the position and the xyzw quaternion in the arena."""
        return self._of(T.RIGID_BODY_POSE, self._asset._frame_poses)

    @property
    def position(self) -> Array:
        """[B, 3]."""
        return self.pose[:, :3]

    @property
    def rotation(self) -> Array:
        """[B, 4]."""
        return self.pose[:, 3:]

    @property
    def velocity(self) -> Array:
        """[B, 6]: linear, then angular, in the arena's axes. That of a body itself is at its centre of mass."""
        return self._of(T.RIGID_BODY_VELOCITY, self._asset._frame_velocities)

    @property
    def local_velocity(self) -> Array:
        """[B, 6]: the same in its own axes."""
        return self._scene.once((self, "local"), lambda: self.to_local(self.velocity.reshape(-1, 2, 3)).reshape(-1, 6))

    @property
    def axes(self) -> Array:
        """[B, 3, 3]: the rotation matrix, whose columns are its X, Y and Z in the arena."""
        return self._scene.once((self, "axes"), lambda: poses.to_matrix(self.rotation, self._scene._arenas.xp))

    def to_local(self, vectors: Array) -> Array:
        """Return [B, ..., 3] vectors of the arena in its own axes."""
        # With the batch last, since NumPy is slow along a short axis.
        axes, columns = self.axes.T.reshape(3, 3, *(vectors.ndim - 2) * (1,), -1), vectors.T.copy()
        return (axes[:, 0] * columns[0] + axes[:, 1] * columns[1] + axes[:, 2] * columns[2]).T

    def _of(self, kind: T, of_frame: Callable[[Frame], Array]) -> Array:
        def read() -> Array:
            if self._is_whole:
                return self._asset._binding(kind, [self._frame.body or ""]).read()
            return of_frame(self._frame)[:, 0]

        return self._scene.once((self, kind), read)


class Links:
    """N links of one asset. Tensors are [B, N, ...], in the arena's axes."""

    def __init__(self, scene: Scene, names: Names) -> None:
        self.asset, patterns = scene._patterns(names)
        if isinstance(self.asset, Articulation):
            paths = {link: self.asset._frames[link].body or "" for link in self.asset.link_names}
        else:
            paths = dict(zip(getattr(self.asset, "object_names", [self.asset.uid]), self.asset._paths, strict=True))
        found = (matching(list(paths), pattern or ".*", self.asset.uid) for pattern in patterns)
        self.names: list[str] = list(dict.fromkeys(name for each in found for name in each))
        ids = np.array([list(paths).index(name) for name in self.names], np.int64)
        self.columns: Array = None if self.names == list(paths) else scene._arenas.xp.asarray(ids)
        self._scene, self._paths, self._all_paths = scene, [paths[name] for name in self.names], list(paths.values())

    @property
    def pose(self) -> Array:
        """[B, N, 7]."""
        return self._of(T.RIGID_BODY_POSE)

    @property
    def velocity(self) -> Array:
        """[B, N, 6], at the centres of mass."""
        return self._of(T.RIGID_BODY_VELOCITY)

    @property
    def contact_force(self) -> Array:
        """[B, N, 3]: the mean normal force of the last physics step, from everything."""
        scene = self._scene
        sensor = scene.kept((self.asset, "contacts"), self._sensor)
        forces, rows = scene.once(sensor, sensor._normal_forces)
        own = scene.kept((self, "rows"), lambda: rows if self.columns is None else rows[:, self.columns].copy())
        return scene.once((self, "forces"), lambda: forces.take(own, axis=0))

    def in_contact(self, threshold: float) -> Array:
        """Return [B, N] bools: whether that force exceeds `threshold` newtons."""
        squares = self.contact_force * self.contact_force
        return squares[..., 0] + squares[..., 1] + squares[..., 2] > threshold**2

    def _of(self, kind: T) -> Array:
        binding = self.asset._binding(kind, self._paths)
        return self._scene.once((self, kind), lambda: binding.read().reshape(-1, len(self._paths), binding.shape[1]))

    def _sensor(self) -> ContactSensor:
        """One for all links of the asset, since each reading goes through all contacts."""
        registry, uid = self._scene._declared, self.asset.uid.partition("/")[0]
        return ContactSensor(ContactSensorCfg(uid=uid, bodies=uid), registry, dict.fromkeys(self._all_paths, ""))
