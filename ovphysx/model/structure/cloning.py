"""Copying a subtree into other worlds, as whole arrays."""

import numpy as np

from ovphysx import limits
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.model import paths
from ovphysx.model.deformables import check_attached_within, moved_deformables, renamed
from ovphysx.model.mechanisms import anchors_of, members_of, with_bodies
from ovphysx.model.model import Cloning, Model
from ovphysx.model.rows import SHARED
from ovphysx.model.structure.draft import Addition, Draft
from ovphysx.model.structure.worlds import (
    check_not_split,
    moved_bodies,
    moved_poses,
    moved_states,
    regrouped,
    root_poses,
)
from ovphysx.model.table import Column, NestedTable, Table, places_among, starts
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import BodyFlag

_SAME_ROTATION = 2e-7  # between quaternions' components: float32 cannot tell them apart


def cloned(
    draft: Draft, source: str, targets: list[str], places: Floats | None, worlds: Column | None
) -> tuple[Draft, Addition | None]:
    """Copies take the source's present state and properties, but not its pending forces, actuation or contacts.

    Also returns the draft that they are for, which is another if the source had to join a world first.
    """
    body_rows, shape_rows, frame_rows = (draft.below(name, [source]) for name in ("bodies", "shapes", "frames"))
    root = _root_pose(draft, source, body_rows, shape_rows, frame_rows)
    _check_targets(draft, source, targets)
    if not targets:
        return draft, None
    subject = f"with {len(targets):,} copies of {source}, the scene would have"
    limits.BODIES.check(len(draft.rows.bodies) + len(targets) * len(body_rows), subject)
    limits.SHAPES.check(len(draft.rows.shapes) + len(targets) * len(shape_rows), subject)
    limits.WORLDS.check(draft.world_count + len(targets) * (worlds is None), subject)
    deformable_rows = draft.below("deformables", [source])
    particles = int(draft.rows.deformables["particle_count"][deformable_rows].sum())
    limits.NODES.check(len(draft.rows.deformables.groups["particle"]) + len(targets) * particles, subject)
    draft, source_world = _with_source_in_a_world(draft, source, root)
    model, source_origin = draft.rows, draft.origins[source_world].astype(float)
    worlds = draft.world_count + np.arange(len(targets)) if worlds is None else worlds
    robot_rows = np.setdiff1d(model.bodies["robot"][body_rows], [-1])
    robots, joints = model.robots.take(robot_rows), model.joints.take(draft.joints_of(body_rows))
    mechanisms = model.mechanisms.take(draft.mechanisms_of(body_rows))
    _check_not_split(draft, source, body_rows, robot_rows, robots, joints, mechanisms)
    deformables = model.deformables.take(deformable_rows)
    _check_attached_inside(draft, source, deformables)
    sides = places_among(joints["bodies"], body_rows) >= 0
    originals = model.bodies.take(body_rows)
    # What hangs on an anchor cannot be moved without it, and anchors are placed as they were loaded.
    is_anchored = (sides[:, 0] != sides[:, 1]).any()
    originals = originals if places is None or is_anchored else _with_root_as_loaded(originals, source)
    places = np.tile(root, (len(targets), 1)) if places is None else places
    rotations = _rotations(root[3:], places[:, 3:])

    # A new world's origin is its first target's, so that a plain copy has the very numbers of the source.
    distinct, first, of_targets = np.unique(worlds, return_index=True, return_inverse=True)
    is_new = ~np.fromiter(map(draft.used_worlds.__contains__, distinct.tolist()), bool)
    origins, pivot = draft.origins[np.where(is_new, SHARED, distinct)], root[:3] - source_origin
    origins[is_new] = places[first[is_new], :3] - pivot
    shifts = places[:, :3].astype(np.float32).astype(float) - origins[of_targets]
    shifts -= pivot if rotations is None else poses.rotate(rotations, pivot)

    def copies(table: Table) -> tuple[Table, Column, Floats, Floats | None]:
        """The rows once for each target, and each copy's target, shift and turn."""
        target, row = np.indices((len(targets), len(table))).reshape(2, -1)
        copied = table.take(row).having(path=paths.moved(table["path"], source, targets))
        return copied, target, shifts[target], None if rotations is None else rotations[target]

    bodies, target, shift, turn = copies(originals)
    pending = {name: np.zeros_like(bodies[name]) for name in ("force", "wrench")}
    bodies = moved_bodies(bodies, shift, turn).having(world=worlds[target], **pending)
    robot = places_among(bodies["robot"], robot_rows)
    bodies = bodies.having(robot=np.where(robot < 0, -1, len(model.robots) + target * len(robot_rows) + robot))

    shapes, target, shift, turn = copies(model.shapes.take(shape_rows))
    static = shapes["body"] < 0
    body = places_among(shapes["body"], body_rows) + len(model.bodies) + target * len(body_rows)
    pose = shapes["pose"]
    pose[static] = moved_poses(pose[static], shift[static], None if turn is None else turn[static])
    shapes = shapes.having(body=np.where(static, -1, body), world=np.where(static, worlds[target], SHARED))

    target = np.repeat(np.arange(len(targets)), len(deformables))
    deformables = moved_deformables(
        renamed(deformables, source, targets), shifts[target], None if rotations is None else rotations[target]
    ).having(world=worlds[target])

    frames, target, shift, turn = copies(model.frames.take(frame_rows))
    local = moved_poses(frames["pose"], -source_origin, None)
    return draft, Addition(
        bodies=bodies,
        shapes=shapes,
        robots=_copied_robots(robots, originals, source, targets),
        joints=_copied_joints(joints, body_rows, len(model.bodies), len(targets)),
        mechanisms=_copied_mechanisms(mechanisms, model.bodies, body_rows, source, targets),
        deformables=deformables,
        frames=frames.having(pose=moved_poses(local, shift + origins[of_targets[target]], turn)),
        exclusions=_copied_exclusions(draft, shape_rows, source_world, worlds),
        woken=distinct,
        roots=dict(zip(targets, worlds.tolist(), strict=True)),
        new_worlds=distinct[is_new],
        origins=origins[is_new],
        clonings=(Cloning(source, targets, root, places, next(reversed(draft.stages))),),
    )


def _root_pose(draft: Draft, source: str, bodies: Column, shapes: Column, frames: Column) -> Floats:
    """Finds the source's pose in the world from the rows at and below it, and from the bodies above it."""
    model, bodies = draft.rows, np.union1d(bodies, draft.at("bodies", set(paths.lineage(source))))
    near = Model(
        bodies=model.bodies.only("path", "loaded_pose", "world").take(bodies),
        shapes=model.shapes.only("path", "body").take(shapes),
        frames=model.frames.take(frames),
        origins=draft.origins,
    )
    return np.asarray(root_poses(near, [source])[0])


def _check_targets(draft: Draft, source: str, targets: list[str]) -> None:
    found = [getattr(draft.rows, name)["path"][draft.below(name, targets)] for name in ("bodies", "shapes", "frames")]
    if len(occupants := np.concatenate(found)):
        numbers = {target: number for number, target in enumerate(targets)}
        raise PhysXValueError(f"target path {targets[paths.owners(occupants, numbers).min()]} is already in use")
    if source != "/" and (inside := paths.within(np.array(targets, object), source)).any():
        raise PhysXValueError(f"target path {targets[inside.argmax()]} is inside the source {source}")


def _check_not_split(
    draft: Draft,
    source: str,
    inside: Column,
    robot_rows: Column,
    robots: NestedTable,
    joints: NestedTable,
    mechanisms: NestedTable,
) -> None:
    """Refuses a source that holds only a part of an articulation or a mechanism, or only one side of a joint."""
    rows = np.setdiff1d(
        np.concatenate([draft.links_of(robot_rows), joints["bodies"].ravel(), members_of(mechanisms)[1]]), [-1]
    )
    if not len(rows):
        return
    bodies = draft.rows.bodies.only("path", "robot", "link", "body_flags", "rooted").take(rows)
    joined = Model(
        bodies=bodies.having(robot=places_among(bodies["robot"], robot_rows)),
        robots=robots,
        joints=joints.having(bodies=places_among(joints["bodies"], rows)),
        mechanisms=with_bodies(mechanisms, lambda members: places_among(members, rows)),
    )
    check_not_split(joined, np.isin(rows, inside), joined.shared_bodies(), f"only one is in the source {source}")


def _check_attached_inside(draft: Draft, source: str, deformables: NestedTable) -> None:
    """Outside the source, only a body that all worlds share can hold the copies too."""
    targets = deformables.groups["attachment"]["target"]
    if outside := set(targets[(targets != "") & ~paths.within(targets, source)]):
        bodies = draft.rows.bodies.only("path", "body_flags", "rooted").take(draft.at("bodies", outside))
        outside -= set(bodies["path"][Model(bodies=bodies).shared_bodies()])
        check_attached_within(
            deformables, np.zeros(len(deformables)), dict.fromkeys(outside, 1), f"only one is in the source {source}"
        )


def _with_source_in_a_world(draft: Draft, source: str, root: Floats) -> tuple[Draft, int]:
    """A source that is in no world yet joins world 0, and the first to do so gives that world its origin."""
    world = paths.nearest(source, draft.roots)
    for inner in draft.roots_below(source):
        if draft.roots[inner] != max(world, 0):
            raise PhysXValueError(f"source path {source} spans several worlds: {inner} is world {draft.roots[inner]}")
    if world >= 0:
        return draft, world
    origins = draft.origins.copy()
    if 0 not in draft.roots.values():
        origins[0] = root[:3]
    return Draft(regrouped(draft.model(), draft.roots | {source: 0}, origins)), 0


def _rotations(source: Floats, targets: Floats) -> Floats | None:
    """Returns the rotation from the source to each target, or None if there is none, which avoids rounding."""
    rotations = poses.multiply(targets, poses.conjugate(source))
    unrotated = np.abs(rotations[:, :3]).max(axis=1) < _SAME_ROTATION
    rotations[unrotated] = poses.IDENTITY[3:]
    return None if unrotated.all() else rotations


def _with_root_as_loaded(bodies: Table, source: str) -> Table:
    """If the source is itself a body, its state is carried back to where it was loaded, and its subtree's with it.

    For a link, that is its robot's base: the joints keep their positions.
    """
    for row in np.flatnonzero(bodies["path"] == source):
        if bodies["robot"][row] >= 0:
            row = ((bodies["robot"] == bodies["robot"][row]) & (bodies["link"] == 0)).argmax()
        field = "kinematic_start" if bodies["body_flags"][row] & BodyFlag.FOLLOWER else "state"
        state, loaded = bodies[field][row], bodies["loaded_start"][row]
        present = np.concatenate([state["position"], state["rotation"]])
        if np.isfinite(present).all() and (present != loaded.astype(np.float32)).any():
            turn = poses.multiply(loaded[3:], poses.conjugate(present[3:]))
            shift = loaded[:3] - poses.rotate(turn, present[:3].astype(float) + state["residual"])
            return moved_states(bodies, shift, turn)
    return bodies


def _copied_robots(robots: NestedTable, bodies: Table, source: str, targets: list[str]) -> NestedTable:
    """The copy of a robot whose root prim is outside the source goes by its link 0, which is among the `bodies`."""
    firsts = np.flatnonzero((bodies["robot"] >= 0) & (bodies["link"] == 0))
    roots, first_links = robots["path"], bodies["path"][firsts[np.argsort(bodies["robot"][firsts])]]
    names = paths.moved(np.where(paths.within(roots, source), roots, first_links), source, targets)
    robots = robots.take(np.tile(np.arange(len(robots)), len(targets))).having(path=names)
    return robots.having_parts(dof_actuation=np.zeros_like(robots.parts["dof_actuation"]))


def _copied_joints(joints: NestedTable, body_rows: Column, body_count: int, copies: int) -> NestedTable:
    """Copies joints for each target. A side outside the source is the world or a shared body, and stays that."""
    target, row = np.indices((copies, len(joints))).reshape(2, -1)
    joints = joints.take(row)
    numbers, first = places_among(joints["bodies"], body_rows), body_count + len(body_rows) * target
    return joints.having(bodies=np.where(numbers < 0, joints["bodies"], first[:, None] + numbers))


def _copied_mechanisms(
    mechanisms: NestedTable, bodies: Table, body_rows: Column, source: str, targets: list[str]
) -> NestedTable:
    """A member outside the source is a shared body, and stays that. A mechanism above the source goes by its anchor."""
    anchors = anchors_of(mechanisms)
    mechanisms, anchors = mechanisms.take(inside := np.isin(anchors, body_rows)), anchors[inside]
    names = np.where(paths.within(mechanisms["path"], source), mechanisms["path"], bodies["path"][anchors])
    numbers = places_among(members_of(mechanisms)[1], body_rows)
    first = len(bodies) + len(body_rows) * np.arange(len(targets))[:, None]
    copies = mechanisms.take(np.tile(np.arange(len(mechanisms)), len(targets))).having(
        path=paths.moved(names, source, targets)
    )
    return with_bodies(
        copies, lambda old: np.where(numbers < 0, old.reshape(len(targets), -1), first + numbers).ravel()
    )


def _copied_exclusions(draft: Draft, shape_rows: Column, source_world: int, worlds: Column) -> Column:
    """Filters each copy against the copies of its source's filtered partners, and against those outside.

    A partner in another world is kept too, in case it is later cloned into the copy's world. A partner that is itself
    a clone matters only in its own world, and pairing it with every copy would be quadratic in the number of worlds.
    """
    model, pairs = draft.rows, draft.exclusions_of(shape_rows)
    numbers = places_among(pairs, shape_rows)
    if not len(pairs):
        return pairs
    other = np.where(numbers[:, 0] < 0, pairs[:, 0], pairs[:, 1])
    other_world = model.shape_worlds(other)
    everywhere = other_world == source_world
    if not everywhere.all():
        everywhere[~everywhere] = draft.are_originals(other[~everywhere])

    order = np.argsort(worlds, kind="stable")
    low, high = (np.searchsorted(worlds[order], other_world, side) for side in ("left", "right"))
    low, counts = np.where(everywhere, 0, low), np.where(everywhere, len(worlds), high - low)
    pair = np.repeat(np.arange(len(pairs)), counts)
    target = order[np.arange(len(pair)) + (low - starts(counts)[:-1])[pair]]
    first = len(model.shapes) + len(shape_rows) * target[:, None]
    return np.where(numbers[pair] >= 0, first + numbers[pair], pairs[pair])
