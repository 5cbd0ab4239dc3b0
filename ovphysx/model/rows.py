"""The model's tables, as a description fills them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ovphysx.description import BODY, COLLIDER, Floats, SceneDescription, ShapeKind
from ovphysx.geometry import poses
from ovphysx.model import paths
from ovphysx.model.table import Column, Table
from ovphysx.tensors.fields import FIELDS
from ovphysx.tensors.flags import BodyFlag
from ovphysx.tensors.schema import Role
from ovphysx.tensors.storage import host_rows


def state_fields(domain: str, slots: str | None = None) -> list[str]:
    """Names the state fields with one value for each item of the domain, or with `slots` values for each."""
    fields = [field for field in FIELDS if field.role is Role.STATE and field.domain == domain and not field.needs]
    return [field.name for field in fields if (field.width if isinstance(field.width, str) else None) == slots]


SHAPE_STATE_FIELDS = ("surface", "sizing")
BODY_STATE_FIELDS = state_fields("body")
# Few scenes have these. The model keeps them as it does a solver's state, so that they cost the others nothing.
OPTIONAL_STATE = [field for field in FIELDS if field.role is Role.STATE and field.needs and field.domain != "contact"]
SHARED = -1  # the world of a static collider that every world sees; it indexes the last, zero, origin

_GREATEST = float(np.finfo(np.float32).max)
# In metres:
_SIZE_RANGE = (1e-4, 1e3)
_MOST_CONTACT_OFFSET = 0.02
# As shares:
_CONTACT_OFFSET = 0.05  # of a shape's size
_THINNEST = 0.1  # of its width: a sheet is not treated as if it were as small as it is thin

_FLAGS = {
    "kinematic": BodyFlag.KINEMATIC,
    "gyroscopic": BodyFlag.GYROSCOPIC,
    "disable_gravity": BodyFlag.NO_GRAVITY,
    "sweep_ccd": BodyFlag.SWEPT,
    "speculative_ccd": BodyFlag.SPECULATIVE,
    "retain_forces": BodyFlag.RETAINS_FORCES,
    "is_coupled": BodyFlag.COUPLED,
}


def states_at(pose: Floats, velocity: Floats) -> Column:
    states = host_rows("state", len(pose))
    states["position"], states["rotation"] = pose[:, :3], pose[:, 3:]
    states["linear"], states["angular"] = velocity[:, :3], velocity[:, 3:]
    return states


def body_table(description: SceneDescription | None, handle: int) -> Table:
    """Has a column for each of the bodies' state fields. `loaded_pose` is relative to the world's origin."""
    bodies = description.bodies if description else np.zeros(0, BODY)
    count = len(bodies)
    columns = {name: host_rows(name, count) for name in BODY_STATE_FIELDS}
    body, center, axes = columns["body"], bodies["com_pose"][:, :3], bodies["com_pose"][:, 3:]
    body["center"], body["axes"], body["moments"] = center, axes, bodies["principal_inertia"]
    for name in ("mass", "linear_damping", "angular_damping"):
        body[name] = bodies[name]
    for name in ("max_linear_speed", "max_angular_speed"):
        body[name] = np.minimum(bodies[name], _GREATEST)
    columns["com_pose"]["position"], columns["com_pose"]["rotation"] = center, axes
    columns["mass"][:], columns["disable_gravity"][:] = bodies["mass"], bodies["disable_gravity"]
    columns["inertia"][:] = columns["accepted_inertia"][:] = poses.inertia_tensors(axes, bodies["principal_inertia"])
    columns["state"][:] = columns["kinematic_start"][:] = states_at(bodies["pose"], bodies["velocity"])
    surface = columns["surface_velocity"]
    surface["linear"], surface["angular"] = bodies["surface_velocity"][:, :3], bodies["surface_velocity"][:, 3:]
    columns["accepted_surface_velocity"][:], columns["rest"]["threshold"] = surface, bodies["sleep_threshold"]
    is_belt = bodies["surface_velocity"].any(axis=1) | (bodies["belt_speed"] != 0)
    columns["body_flags"][:] = (
        sum(bodies[name] * int(flag) for name, flag in _FLAGS.items())
        + (bodies["starts_asleep"] & ~bodies["kinematic"]) * int(BodyFlag.ASLEEP | BodyFlag.STARTS_ASLEEP)
        + bodies["locked_axes"] * int(BodyFlag.LOCKED_X)
        + is_belt * int(BodyFlag.BELT)
    )
    return Table(
        path=bodies["path"],
        stage_path=bodies["path"],  # without a prefix; a clone keeps that of its source
        handle=np.full(count, handle),
        world=np.zeros(count, np.int64),
        rooted=np.zeros(count, bool),  # inside one of the subtrees that make up the worlds
        loaded_pose=bodies["pose"],
        loaded_start=bodies["pose"],  # what `kinematic_start` was loaded with: the same, or a link 0's base
        loaded_velocity=bodies["velocity"],
        robot=np.full(count, -1),
        solver_row=np.zeros(count, np.int32),
        link=np.zeros(count, np.int32),
        link_axis=np.zeros(count, np.int32),
        max_depenetration_speed=bodies["max_depenetration_speed"],
        belt_speed=bodies["belt_speed"],
        belt=_shared_objects(description.belts if description else (), bodies["belt"]),
        animation=_shared_objects(description.animations if description else (), bodies["animation"]),
        forces=_shared_objects(description.forces if description else (), bodies["forces"]),
        **columns,
    )


def shape_table(description: SceneDescription | None, handle: int, meter: float) -> Table:
    """`world` matters only for static shapes, whose `pose` is relative to its origin."""
    colliders = description.colliders if description else np.zeros(0, COLLIDER)
    count, attached = len(colliders), colliders["body"] >= 0
    surface, sizing, softness = (matching_members(name, colliders) for name in ("surface", "sizing", "softness"))
    extents = np.sort((colliders["half_extents"] + colliders["radius"][:, None]) * colliders["stretch"], axis=1)
    size = np.where(colliders["kind"] == ShapeKind.PLANE, np.inf, np.maximum(extents[:, 0], _THINNEST * extents[:, 1]))
    hulls, meshes = (description.hulls, description.meshes) if description else ((), ())
    # What must not sink in or pass through is a wall or a thread, which is far thinner than the whole mesh.
    walls = np.array([*(mesh.field.thickness / 2 if mesh.field else np.inf for mesh in meshes), np.inf])
    size = np.minimum(size, walls[colliders["mesh"]] * colliders["stretch"].min(axis=1))
    surface["size"] = sizing["size"] = size = np.clip(size, *np.multiply(_SIZE_RANGE, meter))
    automatic = np.minimum(_CONTACT_OFFSET * size, _MOST_CONTACT_OFFSET * meter) * attached
    surface["contact_offset"] = np.where(np.isnan(colliders["contact_offset"]), automatic, colliders["contact_offset"])
    sizing["position"], sizing["loaded_stretch"], sizing["factor"] = colliders["pose"][:, :3], colliders["stretch"], 1
    return Table(
        handle=np.full(count, handle),
        world=np.full(count, SHARED),
        stage_order=np.arange(count),
        stage_path=colliders["path"],
        surface=surface,
        sizing=sizing,
        softness=softness,
        law=colliders["law"],
        hull=_shared_objects(hulls, colliders["hull"]),
        mesh=_shared_objects(meshes, colliders["mesh"]),
        **{name: colliders[name] for name in ("path", "body", "kind", "pose", "group", "material", "report_threshold")},
    )


def frame_table(description: SceneDescription, handle: int) -> Table:
    """Lists the ancestors of bodies and static shapes with their world poses, as a subtree may start at one."""
    prims, colliders = paths.prims_of(description.bodies["path"]), description.colliders
    is_prim = prims == description.bodies["path"]  # an instancer stays outside the bodies that are its instances
    bodies = set(prims[is_prim])
    attached = set(paths.prims_of(colliders["path"][np.append(is_prim, False)[colliders["body"]]]))
    outside = {path: pose for path, pose in description.frames.items() if path not in bodies}
    for path in attached:
        while path not in bodies and outside.pop(path, None) is not None:
            path = path.rpartition("/")[0]
    return Table(
        path=np.array(list(outside), object),
        handle=np.full(len(outside), handle),
        pose=np.reshape(list(outside.values()), (-1, 7)),
    )


def matching_members(field: str, source: Column) -> Column:
    """Rows of a field, filled with the source's members of the same names. Infinities become the greatest float."""
    rows = host_rows(field, len(source))
    for name in set(rows.dtype.names or ()) & set(source.dtype.names or ()):
        values = source[name]
        rows[name] = np.clip(values, -_GREATEST, _GREATEST) if values.dtype.kind == "f" else values
    return rows


def _shared_objects(objects: Sequence[Any], indices: Column) -> Column:
    """Rows refer to hulls, meshes and the like directly, so copies share them and they go with their last user."""
    return np.fromiter((*objects, None), object)[indices]
