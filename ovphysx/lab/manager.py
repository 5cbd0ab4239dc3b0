"""A scene that is declared, prepared, and then stepped in many arenas at once."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import numpy as np

from ovphysx import PhysX, arguments
from ovphysx.description import SceneDescription
from ovphysx.geometry import poses
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.lab import parts
from ovphysx.lab.appearance import Appearance
from ovphysx.lab.arenas import FIRST_ARENA, TERRAIN, Arenas
from ovphysx.lab.articulations import Articulation, Joints, Robot
from ovphysx.lab.asset import Asset
from ovphysx.lab.cfg import (
    ArticulationCfg,
    LightCfg,
    MaterialCfg,
    RigidConstraintCfg,
    RigidObjectCfg,
    RigidObjectGroupCfg,
    RobotCfg,
    SimulationManagerCfg,
    TerrainCfg,
)
from ovphysx.lab.contents import contents_of, distinct_names
from ovphysx.lab.controls import (
    Controls,
    DeformableSchedule,
    JointTrajectory,
    Keyframes,
    NodalTrajectory,
    ShapeSchedule,
)
from ovphysx.lab.deformables.cfg import DeformableObjectCfg, Nodes
from ovphysx.lab.deformables.object import DeformableObject
from ovphysx.lab.deformables.part import deformable_part
from ovphysx.lab.objects import RigidObject, RigidObjectGroup
from ovphysx.lab.registry import Registry
from ovphysx.lab.sensors.sensor import Sensor, SensorCfg, SensorT
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError, warn
from ovphysx.usd.authoring.part import Part
from ovphysx.usd.authoring.scene import SceneStage

_Item = TypeVar("_Item")
_LIGHTS = {"directional": "DistantLight", "point": "SphereLight", "ambient": "DomeLight"}


class SimulationManager:
    """Declare with the `add_` calls, then `prepare()`, and then read, write and `update()`.

    A declaration that fails adds nothing. Everything has a uid of its own, by which the `get_` calls find it.
    """

    def __init__(self, cfg: SimulationManagerCfg | None = None) -> None:
        arguments.instance(cfg, "cfg", SimulationManagerCfg | None, "a SimulationManagerCfg")
        self.cfg = cfg or SimulationManagerCfg()
        arenas = Arenas(self.cfg)
        self._scene = SceneStage(FIRST_ARENA, np.array(self.cfg.gravity, float), self.cfg.physics_dt)
        self._scene.ask_for_solver(**vars(self.cfg.physics_cfg))
        self._registry = Registry(arenas, self._scene.stage)
        self._registry.appearance = Appearance(self._registry)
        self._controls = Controls()
        if self.cfg.ground_plane:
            self.add_terrain(TerrainCfg(uid="ground"))

    @property
    def num_envs(self) -> int:
        """B: the number of arenas, and the first dimension of every tensor."""
        return self.cfg.num_envs

    @property
    def physics_dt(self) -> float:
        """The seconds in one physics step."""
        return self.cfg.physics_dt

    @property
    def device(self) -> str:
        """Where every tensor lives: "cpu" or "cuda:N"."""
        return self._registry.arenas.physx.device

    @property
    def xp(self) -> Any:
        """The array module of every tensor: NumPy or CuPy."""
        return self._registry.arenas.xp

    @property
    def physx(self) -> PhysX:
        """The underlying scene, in which arena i is world i. A `prepare()` after further declarations replaces it."""
        return self._registry.arenas.require("physx").physx

    @property
    def stage(self) -> Any:
        """The `Usd.Stage` that holds the first arena and what all arenas share."""
        return self._scene.stage

    @property
    def appearance(self) -> Appearance:
        """The colours, textures and lights of each arena, which can be changed once the scene is prepared."""
        appearance: Appearance = self._registry.appearance
        return appearance

    def add_material(self, cfg: MaterialCfg) -> MaterialCfg:
        """Declare a material. Later assets may give its uid as their `material`."""
        return self._registry.add(self._new(cfg, MaterialCfg).uid, cfg)

    def add_light(self, cfg: LightCfg) -> LightCfg:
        """Declare a light. Declared lights replace the default lighting of cameras."""
        values = {"inputs:color": tuple(self._new(cfg, LightCfg).color), "inputs:intensity": float(cfg.intensity)}
        path, direction = f"/World/lights/{cfg.uid}", np.array(cfg.direction, float)
        self._scene.add_light(path, _LIGHTS[cfg.light_type], cfg.init_pos, direction, values)
        return self._registry.add(cfg.uid, cfg)

    def add_terrain(self, cfg: TerrainCfg) -> TerrainCfg:
        """Declare static terrain that all arenas share. The ground plane is the terrain "ground"."""
        path = f"{TERRAIN}/{self._new(cfg, TerrainCfg).uid}"
        self._scene.add(parts.terrain_part(path, cfg, self._material(cfg.material)))
        return self._registry.add(cfg.uid, cfg)

    def add_rigid_object(self, cfg: RigidObjectCfg) -> RigidObject:
        """Declare one rigid body in each arena. The body's name is its uid."""
        path = f"{FIRST_ARENA}/{self._new(cfg, RigidObjectCfg).uid}"
        part, description = parts.object_part(path, cfg, self._material(cfg.material))
        self._warn_of_solver(cfg.uid, part)
        asset = self._object(cfg.uid, part, description)
        self._scene.add(part)
        self._registry.name_bodies([cfg.uid], description, [0])
        return self._registry.add(cfg.uid, asset)

    def add_rigid_object_group(self, cfg: RigidObjectGroupCfg) -> RigidObjectGroup:
        """Declare several rigid bodies that are read and written together. Each is named "uid/object uid"."""
        path = f"{FIRST_ARENA}/{self._new(cfg, RigidObjectGroupCfg).uid}"
        made = {c.uid: parts.object_part(f"{path}/{c.uid}", c, self._material(c.material)) for c in cfg.rigid_objects}
        objects = {name: self._object(f"{cfg.uid}/{name}", *each) for name, each in made.items()}
        for name, (part, _) in made.items():
            self._warn_of_solver(f"{cfg.uid}/{name}", part)
        for name, (part, description) in made.items():
            self._scene.add(part)
            self._registry.name_bodies([f"{cfg.uid}/{name}"], description, [0])
        return self._registry.add(cfg.uid, RigidObjectGroup(cfg.uid, self._registry.arenas_for, objects))

    def add_deformable_object(self, cfg: DeformableObjectCfg) -> DeformableObject:
        """Declare a cloth, a rope, a soft body or grains in each arena. Add the bodies that it names first."""
        path = f"{FIRST_ARENA}/{self._new(cfg, DeformableObjectCfg).uid}"
        bodies = {name: self._registry.body(name)[0] for name in cfg.attachments}
        if any("[" in body for body in bodies.values()):
            raise PhysXValueError(f"{cfg.uid}: an attachment is to a prim, and cannot hold a point instance")
        part, deformable = deformable_part(path, cfg, self._material(cfg.material), bodies)
        self._warn_of_solver(cfg.uid, part)
        self._scene.add(part)
        return self._registry.add(cfg.uid, DeformableObject(cfg.uid, self._registry.arenas_for, deformable))

    def add_articulation(self, cfg: ArticulationCfg) -> Articulation:
        """Declare all of a file in each arena. Its bodies and sites are named "uid/name", and its root also "uid"."""
        path = f"{FIRST_ARENA}/{self._new(cfg, ArticulationCfg).uid}"
        part, description = parts.articulation_part(path, cfg, self._material(cfg.material))
        self._warn_of_solver(cfg.uid, part)
        contents, arenas = contents_of(part, description), self._registry.arenas_for
        asset = Robot(cfg, arenas, contents) if isinstance(cfg, RobotCfg) else Articulation(cfg.uid, arenas, contents)
        self._scene.add(part)
        names, rows = [f"{cfg.uid}/{name}" for name in contents.bodies], list(contents.bodies.values())
        self._registry.name_bodies([cfg.uid, *names], description, [rows[0], *rows])
        self._registry.members |= {f"{cfg.uid}/{name}": each for name, each in (asset.trees | asset.objects).items()}
        deformables = description.deformables
        for name, each in zip(
            distinct_names([it.path for it in deformables], contents.bodies), deformables, strict=True
        ):
            self._registry.members[f"{cfg.uid}/{name}"] = DeformableObject(f"{cfg.uid}/{name}", arenas, each)
        return self._registry.add(cfg.uid, asset)

    def add_robot(self, cfg: RobotCfg) -> Robot:
        """Declare an articulation with control parts. Its links are named as in `add_articulation`."""
        self.add_articulation(self._new(cfg, RobotCfg))
        return self.get_robot(cfg.uid)

    def add_rigid_constraint(self, cfg: RigidConstraintCfg) -> RigidConstraintCfg:
        """Declare a joint in each arena. The bodies that it names must have been added."""
        path = f"{FIRST_ARENA}/{self._new(cfg, RigidConstraintCfg).uid}"
        (first, first_pose), (second, second_pose) = (
            ("", poses.IDENTITY) if cfg.body0 is None else self._registry.body(cfg.body0),
            self._registry.body(cfg.body1),
        )
        if first == second:
            raise PhysXValueError(f"{cfg.uid}: body0 and body1 are the same body")
        if "[" in first + second:
            raise PhysXValueError(f"{cfg.uid}: a constraint joins prims, and cannot hold a point instance")
        frame = np.array([*cfg.anchor, 0, 0, 0, 1], float)
        sides = (first, poses.relative(first_pose, poses.compose(second_pose, frame))), (second, frame)
        values = {"physics:breakForce": cfg.break_force, "physics:breakTorque": cfg.break_torque}
        axis = {"physics:axis": None if cfg.constraint_type == "fixed" else cfg.axis}
        self._scene.add_joint(path, cfg.constraint_type.title(), sides, values | axis)
        return self._registry.add(cfg.uid, cfg)

    def add_sensor(self, cfg: SensorCfg[SensorT]) -> SensorT:
        """Declare a sensor. The bodies that it names must have been added."""
        return self._registry.add(self._new(cfg, SensorCfg).uid, cfg._create(self._registry))

    def register_kinematic_joint_trajectory(
        self, uid: str, positions: Any, *, joints: Joints = None, fps: float | None = None
    ) -> None:
        """Move an articulation's joints through [T, D] or [B, T, D] positions, whatever they meet.

        Frames are 1 / `fps` apart, by default one step. Each arena starts at the first, and again when it is reset.
        """
        with self._controlling() as arenas:
            self._controls.add(JointTrajectory(arenas, self.get_articulation(uid), positions, joints, self._fps(fps)))

    def register_kinematic_nodal_trajectory(
        self, uid: str, nodes: Nodes, offsets: Any, *, fps: float | None = None
    ) -> None:
        """Likewise, pin K nodes of a deformable at [T, K, 3] or [B, T, K, 3] offsets from where they start."""
        with self._controlling() as arenas:
            self._controls.add(NodalTrajectory(arenas, self.get_deformable_object(uid), nodes, offsets, self._fps(fps)))

    def register_contact_material_schedule(self, uid: str, keyframes: Keyframes) -> None:
        """Change the shapes of an asset, or of one "uid/link", at given times since an arena's reset.

        A keyframe is such as `(0, {"static_friction": 1, "dynamic_friction": 1, "restitution": 0})`. The first is at 0.
        """
        registry = self._registry
        below = (path for name, (path, _) in registry.bodies.items() if name.startswith(f"{uid}/"))
        paths = list(dict.fromkeys(below)) or [registry.body(uid)[0]]
        with self._controlling() as arenas:
            self._controls.add(ShapeSchedule(arenas, Asset(uid, registry.arenas_for, paths, {}, {}, True), keyframes))

    def register_particle_contact_material_schedule(self, keyframes: Keyframes, *, uid: str | None = None) -> None:
        """Likewise for one deformable, or for all that are declared. Any `DEFORMABLE_MATERIAL_...` may change."""
        assets = [*self._registry.items.values(), *self._registry.members.values()]
        chosen = [each for each in assets if isinstance(each, DeformableObject)]
        if uid is not None:
            chosen = [self.get_deformable_object(uid)]
        elif not chosen:
            raise PhysXValueError("there is no deformable to schedule: add one first")
        with self._controlling() as arenas:
            self._controls.add(DeformableSchedule(arenas, chosen, keyframes))

    def get_material(self, uid: str) -> MaterialCfg:
        """Return what `add_material` declared under this uid."""
        return self._registry.get(uid, MaterialCfg)

    def get_light(self, uid: str) -> LightCfg:
        """Return what `add_light` declared under this uid."""
        return self._registry.get(uid, LightCfg)

    def get_terrain(self, uid: str) -> TerrainCfg:
        """Return what `add_terrain` declared under this uid."""
        return self._registry.get(uid, TerrainCfg)

    def get_rigid_object(self, uid: str) -> RigidObject:
        """Return what `add_rigid_object` declared under this uid, or one of a file's `objects` as "uid/name"."""
        return self._registry.get(uid, RigidObject)

    def get_rigid_object_group(self, uid: str) -> RigidObjectGroup:
        """Return what `add_rigid_object_group` declared under this uid."""
        return self._registry.get(uid, RigidObjectGroup)

    def get_deformable_object(self, uid: str) -> DeformableObject:
        """Return what `add_deformable_object` declared under this uid, or one of a robot's file as "uid/name"."""
        return self._registry.get(uid, DeformableObject)

    def get_articulation(self, uid: str) -> Articulation:
        """Return what `add_articulation` declared under this uid, or one of a file's `trees` as "uid/name"."""
        return self._registry.get(uid, Articulation)

    def get_robot(self, uid: str) -> Robot:
        """Return what `add_robot` declared under this uid."""
        return self._registry.get(uid, Robot)

    def get_rigid_constraint(self, uid: str) -> RigidConstraintCfg:
        """Return what `add_rigid_constraint` declared under this uid."""
        return self._registry.get(uid, RigidConstraintCfg)

    def get_sensor(self, uid: str) -> Any:
        """Return what `add_sensor` declared under this uid."""
        return self._registry.get(uid, Sensor)

    def prepare(self) -> None:
        """Build what was declared. Takes no step, and does nothing if nothing is new.

        After further declarations the scene is built again, and earlier assets keep their state and properties.
        """
        registry = self._registry
        registry.refuse_if_destroyed()
        if registry.is_prepared:
            return
        registry.arenas.internals.refuse_in_callback("prepare")
        old, fresh = registry.arenas, Arenas(self.cfg)
        if not (registry.bodies or registry.all(DeformableObject)):
            self._scene.mark(FIRST_ARENA)
        fresh.load(self.stage, old)
        with interrupts_deferred():
            registry.adopt(fresh)
            old.internals.retire("prepare")
            self._controls.follow(fresh)
        self.appearance._forget_scene()
        for sensor in registry.all(Sensor):
            sensor._prepare()

    def update(self, step: int = 1) -> None:
        """Advance every arena by `step` times `physics_dt`."""
        physx = self._registry.arenas_of_all("update()").physx
        if physx.device == "cpu" or type(step) is not int or step < 0:
            physx.step_n_sync(step, self.cfg.physics_dt)
        else:
            for _ in range(step):  # queued, not waited for
                physx.step(self.cfg.physics_dt)

    def reset(self, env_ids: Any = None, keyframe: str | None = None) -> None:
        """Reset all arenas, or those of a mask or of indices, to their declared state or to an MJCF keyframe.

        Written properties stay.
        """
        arenas = self._registry.arenas_of_all("reset()")
        with arenas.active():
            mask = ~arenas.xp.zeros(arenas.count, bool) if env_ids is None else arenas.mask(env_ids)
            arenas.physx.reset_worlds(mask, keyframe)
            self._controls.restart(mask)

    def export_usd(self, path: str | os.PathLike[str]) -> None:
        """Write `stage` as one self-contained file, which `PhysX.add_usd` and the command line load."""
        self._scene.export(path)

    def destroy(self) -> None:
        """Free the scene. Safe to call twice."""
        self._registry.arenas.physx.release()
        self._registry.arenas.is_destroyed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def _new(self, cfg: _Item, kind: Any) -> _Item:
        self._registry.refuse_if_destroyed()
        if not isinstance(cfg, kind):
            raise PhysXTypeError(f"cfg must be a {kind.__name__}, not {cfg!r}")
        if (uid := cfg.uid) in self._registry.items:
            raise PhysXValueError(f"the uid {uid!r} is already in use")
        return cfg

    @contextmanager
    def _controlling(self) -> Iterator[Arenas]:
        self._registry.refuse_if_destroyed()
        with self._registry.arenas.active():
            yield self._registry.arenas

    def _fps(self, fps: float | None) -> float:
        if fps is not None:
            arguments.positive(fps, "fps")
        return fps or 1 / self.physics_dt

    def _object(self, uid: str, part: Part, description: SceneDescription) -> RigidObject:
        contents, paths = contents_of(part, description), list(description.bodies["path"])
        return RigidObject(uid, self._registry.arenas_for, paths, contents.sites, contents.frames)

    def _warn_of_solver(self, uid: str, part: Part) -> None:
        """An asset's physics scene is left out. That a chosen solver overrules the file's is no surprise."""
        if lost := part.solver_request.wishes(with_solvers=not self.cfg.physics_cfg.solver):
            warn(f"{uid}: physics_cfg sets the solver, so what its file asks for is left out: {', '.join(lost)}")

    def _material(self, material: MaterialCfg | str | None) -> MaterialCfg | None:
        return self.get_material(material) if isinstance(material, str) else material


def registry_of(sim: SimulationManager) -> Registry:
    """Return what a manager has declared and prepared, for the rest of the lab."""
    return sim._registry
