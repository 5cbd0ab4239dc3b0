"""Assigns subtrees to worlds, and moves their contents between the worlds' frames."""

from dataclasses import replace
from itertools import compress

import numpy as np

from ovphysx.description import Floats, ShapeKind
from ovphysx.geometry import poses
from ovphysx.model import paths
from ovphysx.model.deformables import check_attached_within, moved_deformables
from ovphysx.model.mechanisms import anchors_of, members_of
from ovphysx.model.model import Model
from ovphysx.model.rows import SHARED
from ovphysx.model.table import Column, Table
from ovphysx.model.waking import awakened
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
    kept = dict(compress(model.roots.items(), paths.owners(np.array(list(model.roots), object), numbers) < 0))
    grown = model.with_world_count(max(model.world_count, len(roots)))
    origins = grown.origins.copy()
    origins[: len(roots)] = places
    assigned = regrouped(grown, kept | numbers, origins)
    before, after = model.shape_worlds(), assigned.shape_worlds()
    assigned = awakened(assigned, np.concatenate([before[before != after], after[before != after]]))
    return assigned.with_world_count(max(assigned.roots.values(), default=0) + 1)


def regrouped(model: Model, roots: dict[str, int], origins: Column) -> Model:
    """Put everything in the world that `roots` gives it, relative to the new origins. Nothing moves in space."""
    owner = paths.owners(model.bodies["path"], roots)
    world = np.maximum(owner, 0)
    bodies = moved_bodies(model.bodies, model.origins[model.bodies["world"]].astype(float) - origins[world])

    static = model.shapes["body"] < 0
    shape_world, pose = np.full(len(model.shapes), SHARED), model.shapes["pose"].copy()
    shape_world[static] = paths.owners(model.shapes["path"][static], roots)
    shape_world[(shape_world == SHARED) & (model.shapes["kind"] == ShapeKind.DEFORMABLE)] = 0
    pose[:, :3] += model.origins[model.shapes["world"]].astype(float) - origins[shape_world]
    check_not_split(model, world, model.kinematic() & (owner < 0), "each is in a different one")
    homes = np.maximum(paths.owners(model.deformables["path"], roots), 0)
    deformables = moved_deformables(
        model.deformables, model.origins[model.deformables["world"]].astype(float) - origins[homes]
    )
    if len(deformables.groups["attachment"]):
        own = ~model.kinematic() | (owner >= 0)
        places = zip([*model.bodies["path"][own], *deformables["path"]], [*world[own], *homes], strict=True)
        check_attached_within(deformables, homes, dict(places), "each is in a different one")
    return replace(
        model,
        deformables=deformables.having(world=homes),
        bodies=bodies.having(world=world, rooted=owner >= 0),
        shapes=model.shapes.having(world=shape_world, pose=pose),
        roots=roots,
        origins=origins,
        status=flags_by_world(model, world, homes),
    )


def flags_by_world(model: Model, of_bodies: Column, of_deformables: Column) -> Column:
    """The status once those are in these worlds. Flags follow them, since their state is the cause."""
    old, worlds = np.append(model.bodies["world"], model.deformables["world"]), np.append(of_bodies, of_deformables)
    flags, status = np.append(model.status, 0)[old], np.zeros_like(model.status)
    np.bitwise_or.at(status, worlds[flags != 0], flags[flags != 0])
    return status


def moved_poses(pose: Floats, shift: Floats, turn: Floats | None) -> Floats:
    """Rotates poses about the origin, and then translates them."""
    if turn is None:
        return np.concatenate([pose[:, :3] + shift, pose[:, 3:]], axis=1)
    return np.concatenate([poses.rotate(turn, pose[:, :3]) + shift, poses.multiply(turn, pose[:, 3:])], axis=1)


def moved_bodies(bodies: Table, shift: Floats, turn: Floats | None = None) -> Table:
    """Moves both the present and the loaded state of the bodies."""
    if turn is None and not shift.any():
        return bodies
    return moved_states(bodies, shift, turn).having(
        loaded_pose=moved_poses(bodies["loaded_pose"], shift, turn),
        loaded_start=moved_poses(bodies["loaded_start"], shift, turn),
        loaded_velocity=_rotated_twists(bodies["loaded_velocity"], turn),
    )


def moved_states(bodies: Table, shift: Floats, turn: Floats | None) -> Table:
    """Moves only the present state of the bodies, so a reset undoes it."""
    columns = {}
    with np.errstate(invalid="ignore", over="ignore"):  # a frozen world may hold infinities
        for name, loaded in (("state", bodies["loaded_pose"]), ("kinematic_start", bodies["loaded_start"])):
            rounded = loaded.astype(np.float32)
            state = columns[name] = bodies[name].copy()
            # A body that has not moved takes the exact loaded pose along, so that it is rounded only once.
            unmoved = (state["position"] == rounded[:, :3]) & (state["residual"] == 0)
            exact = np.where(unmoved, loaded[:, :3], state["position"].astype(float) + state["residual"])
            unrotated = (state["rotation"] == rounded[:, 3:]).all(axis=1, keepdims=True)
            rotation = np.where(unrotated, loaded[:, 3:], state["rotation"])
            pose = moved_poses(np.concatenate([exact, rotation], axis=1), shift, turn)
            state["position"], state["rotation"] = pose[:, :3], pose[:, 3:]
            state["residual"] = np.where(unmoved.all(axis=1, keepdims=True), 0, pose[:, :3] - state["position"])
            _rotate_in_place(state, turn)
        for name in ("acceleration", "link_load"):
            columns[name] = bodies[name].copy()
            _rotate_in_place(columns[name], turn)
    return bodies.having(**columns)


def _rotate_in_place(twists: Column, turn: Floats | None) -> None:
    if turn is not None:
        for part in ("linear", "angular"):
            twists[part] = poses.rotate(turn, twists[part])


def _rotated_twists(twists: Floats, turn: Floats | None) -> Floats:
    return twists if turn is None else poses.rotate(turn[..., None, :], twists.reshape(-1, 2, 3)).reshape(-1, 6)


def _inside_body(model: Model, path: str) -> bool:
    return paths.nearest(path, dict.fromkeys(model.bodies["path"], 0)) == 0


def check_not_split(model: Model, groups: Column, exempt: Column, how: str) -> None:
    """Refuses an articulation, joint or mechanism with bodies in different `groups`, apart from `exempt` ones."""
    links, sides, paths = model.link_rows(), model.joints["bodies"], model.bodies["path"]
    sides = np.where(np.append(exempt, True)[sides].any(axis=1, keepdims=True), -1, sides)
    owners, members = members_of(model.mechanisms)
    pairs = np.column_stack(
        [anchors_of(model.mechanisms)[owners], np.where(np.append(exempt, True)[members], -1, members)]
    )
    for kind, names, rows in (
        ("articulation", model.robots["path"], links),
        ("joint", model.joints["path"], sides),
        ("mechanism", model.mechanisms["path"][owners], pairs),
    ):
        if (apart := (rows >= 0) & (groups[rows] != groups[rows[:, :1]])).any():
            row, column = np.argwhere(apart)[0]
            raise PhysXValueError(
                f"the {kind} {names[row]} would be split across worlds: "
                f"of {paths[rows[row, 0]]} and {paths[rows[row, column]]}, {how}"
            )
