"""Sorting subtrees into worlds, and moving what they hold between the worlds' frames."""

from dataclasses import replace

import numpy as np

from ovphysx.description import Floats
from ovphysx.model import paths, poses
from ovphysx.model.model import SHARED, Model
from ovphysx.model.table import Column, Table
from ovphysx.tensors.errors import PhysXValueError


def root_poses(model: Model, roots: list[str]) -> Floats:
    """Where these prims were loaded, in the world. Positions are rounded as origins are."""
    frames = dict(zip(model.frames["path"], model.frames["pose"], strict=True))
    if not frames.keys() >= set(roots):
        bodies = model.bodies["loaded_pose"].copy()
        bodies[:, :3] += model.origins[model.bodies["world"]]
        frames.update(zip(model.bodies["path"], bodies, strict=True))
    for root in roots:
        if root in frames:
            continue
        if paths.within(model.shapes["path"][model.shapes["body"] >= 0], root).any() and _inside_body(model, root):
            raise PhysXValueError(f"{root} is only a part of a rigid body")
        if not paths.within(np.concatenate([model.bodies["path"], model.frames["path"]]), root).any():
            raise PhysXValueError(f"no body or collider is loaded at or below {root}")
        frames[root] = poses.IDENTITY  # a level of a prefix or of a clone's path, which no stage defines
    found = np.reshape([frames[root] for root in roots], (-1, 7))
    found[:, :3] = found[:, :3].astype(np.float32)
    return found


def with_assigned_worlds(model: Model, roots: list[str]) -> Model:
    places = root_poses(model, roots)[:, :3]
    numbers = {root: number for number, root in enumerate(roots)}
    kept = {root: world for root, world in model.roots.items() if paths.nearest(root, numbers) < 0}
    grown = model.with_world_count(max(model.world_count, len(roots)))
    origins = grown.origins.copy()
    origins[: len(roots)] = places
    return regrouped(grown, kept | numbers, origins).with_world_count(max((kept | numbers).values(), default=0) + 1)


def regrouped(model: Model, roots: dict[str, int], origins: Column) -> Model:
    """Put everything in the world that `roots` gives it, relative to the new origins. Nothing moves in space."""
    owner = paths.owners(model.bodies["path"], roots)
    world = np.maximum(owner, 0)
    old_origins = model.origins.astype(float)
    bodies = moved_bodies(model.bodies, old_origins[model.bodies["world"]] - origins[world])

    static = model.shapes["body"] < 0
    shape_world, pose = np.full(len(model.shapes), SHARED), model.shapes["pose"].copy()
    shape_world[static] = paths.owners(model.shapes["path"][static], roots)
    pose[:, :3] += old_origins[model.shapes["world"]] - origins[shape_world]
    return replace(
        model,
        bodies=bodies.having(world=world, rooted=owner >= 0),
        shapes=model.shapes.having(world=shape_world, pose=pose),
        roots=roots,
        origins=origins,
    )


def moved_poses(pose: Floats, shift: Floats, turn: Floats | None) -> Floats:
    """Turned about the origin, then shifted."""
    if turn is None:
        return np.concatenate([pose[:, :3] + shift, pose[:, 3:]], axis=1)
    return np.concatenate([poses.rotate(turn, pose[:, :3]) + shift, poses.multiply(turn, pose[:, 3:])], axis=1)


def moved_bodies(bodies: Table, shift: Floats, turn: Floats | None = None) -> Table:
    if turn is None and not shift.any():
        return bodies
    loaded, velocity = moved_poses(bodies["loaded_pose"], shift, turn), bodies["loaded_velocity"]
    if turn is not None:
        velocity = poses.rotate(turn[:, None], velocity.reshape(-1, 2, 3)).reshape(-1, 6)
    states = {}
    for name in ("state", "kinematic_start"):
        state = bodies[name].copy()
        # A body that has not moved takes the exact loaded position along, so that it is rounded only once.
        unmoved = (state["position"] == bodies["loaded_pose"][:, :3].astype(np.float32)) & (state["residual"] == 0)
        exact = np.where(unmoved, bodies["loaded_pose"][:, :3], state["position"].astype(float) + state["residual"])
        unturned = (state["rotation"] == bodies["loaded_pose"][:, 3:].astype(np.float32)).all(axis=1, keepdims=True)
        rotation = np.where(unturned, bodies["loaded_pose"][:, 3:], state["rotation"])
        with np.errstate(invalid="ignore"):  # a frozen world may hold infinities
            pose = moved_poses(np.concatenate([exact, rotation], axis=1), shift, turn)
            state["position"], state["rotation"] = pose[:, :3], pose[:, 3:]
            state["residual"] = np.where(unmoved.all(axis=1, keepdims=True), 0, pose[:, :3] - state["position"])
            if turn is not None:
                state["linear"], state["angular"] = (
                    poses.rotate(turn, state["linear"]),
                    poses.rotate(turn, state["angular"]),
                )
        states[name] = state
    return bodies.having(loaded_pose=loaded, loaded_velocity=velocity, **states)


def _inside_body(model: Model, path: str) -> bool:
    return paths.nearest(path, dict.fromkeys(model.bodies["path"], 0)) == 0
