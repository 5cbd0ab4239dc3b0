"""Copying a subtree into other worlds, as whole arrays."""

from dataclasses import replace

import numpy as np

from ovphysx import limits
from ovphysx.description import Floats
from ovphysx.model import paths, poses
from ovphysx.model.model import Cloning, Model
from ovphysx.model.rows import SHARED
from ovphysx.model.table import Column, NestedTable, Table, renumbering, starts
from ovphysx.model.waking import awakened
from ovphysx.model.wholeness import check_whole
from ovphysx.model.worlds import moved_bodies, moved_poses, moved_states, regrouped, root_poses
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import BodyFlag

_SAME_ROTATION = 2e-7  # between quaternions' components: float32 cannot tell them apart


def with_clones(model: Model, source: str, targets: list[str], places: Floats | None, worlds: Column | None) -> Model:
    """Copies take the source's present state and properties, but not its pending forces, actuation or contacts."""
    root = root_poses(model, [source])[0]
    _check_targets(model, source, targets)
    if not targets:
        return model
    _check_size(model, source, len(targets), worlds is None)
    model, source_world = _with_source_in_a_world(model, source, root)
    worlds = model.world_count + np.arange(len(targets)) if worlds is None else worlds
    source_origin = model.origins[source_world].astype(float)
    inside = paths.within(model.bodies["path"], source)
    check_whole(model, inside, model.shared_bodies(), f"only one is in the source {source}")
    body_rows = np.flatnonzero(inside)
    sides = np.append(inside, False)[model.joints["bodies"]]
    joints = model.joints.take(np.flatnonzero(sides.any(axis=1)))
    originals = model.bodies.take(body_rows)
    # What hangs on an anchor cannot be moved without it, and anchors are placed as they were loaded.
    is_anchored = (sides[:, 0] != sides[:, 1]).any()
    originals = originals if places is None or is_anchored else _with_root_as_loaded(originals, source)
    places = np.tile(root, (len(targets), 1)) if places is None else places
    turns = _turns(root[3:], places[:, 3:])

    # A new world's origin is its first target's, so that a plain copy has the very numbers of the source.
    is_new = ~np.isin(worlds, [0, *model.roots.values()])
    model = model.with_world_count(max(model.world_count, int(worlds.max()) + 1))
    origins, pivot = model.origins.copy(), root[:3] - source_origin
    origins[worlds[is_new][::-1]] = (places[is_new, :3] - pivot)[::-1]
    shifts = places[:, :3].astype(np.float32).astype(float) - origins[worlds]
    shifts -= pivot if turns is None else poses.rotate(turns, pivot)

    def copies(table: Table) -> tuple[Table, Column, Floats, Floats | None]:
        """The rows once for each target, and each copy's target, shift and turn."""
        target, row = np.indices((len(targets), len(table))).reshape(2, -1)
        copied = table.take(row).having(path=paths.moved(table["path"], source, targets))
        return copied, target, shifts[target], None if turns is None else turns[target]

    bodies, target, shift, turn = copies(originals)
    pending = {name: np.zeros_like(bodies[name]) for name in ("force", "wrench")}
    bodies = moved_bodies(bodies, shift, turn).having(world=worlds[target], **pending)
    robot_rows = np.unique(originals["robot"][originals["robot"] >= 0])
    robot = renumbering(robot_rows, len(model.robots))[bodies["robot"]]
    bodies = bodies.having(robot=np.where(robot < 0, -1, len(model.robots) + target * len(robot_rows) + robot))

    shape_rows = np.flatnonzero(paths.within(model.shapes["path"], source))
    shapes, target, shift, turn = copies(model.shapes.take(shape_rows))
    static = shapes["body"] < 0
    body = renumbering(body_rows, len(model.bodies))[shapes["body"]] + len(model.bodies) + target * len(body_rows)
    pose = shapes["pose"]
    pose[static] = moved_poses(pose[static], shift[static], None if turn is None else turn[static])
    shapes = shapes.having(body=np.where(static, -1, body), world=np.where(static, worlds[target], SHARED))

    frames, target, shift, turn = copies(model.frames.take(paths.within(model.frames["path"], source)))
    local = moved_poses(frames["pose"], -source_origin, None)
    frames = frames.having(pose=moved_poses(local, shift + origins[worlds[target]], turn))
    cloned = replace(
        model,
        bodies=model.bodies + bodies,
        shapes=model.shapes + shapes,
        robots=model.robots + _copied_robots(model, robot_rows, source, targets),
        joints=model.joints + _copied_joints(joints, body_rows, len(model.bodies), len(targets)),
        frames=model.frames + frames,
        exclusions=np.concatenate([model.exclusions, _copied_exclusions(model, shape_rows, source_world, worlds)]),
        roots=model.roots | dict(zip(targets, worlds.tolist(), strict=True)),
        origins=origins,
        clonings=(*model.clonings, Cloning(source, targets, root, places, list(model.stages))),
    )
    return awakened(cloned, worlds)


def _check_targets(model: Model, source: str, targets: list[str]) -> None:
    numbers = {target: number for number, target in enumerate(targets)}
    occupied = paths.owners(
        np.concatenate([table["path"] for table in (model.bodies, model.shapes, model.frames)]), numbers
    )
    if (occupied >= 0).any():
        raise PhysXValueError(f"target path {targets[occupied[occupied >= 0].min()]} is already in use")
    if source != "/" and (inside := paths.within(np.array(targets, object), source)).any():
        raise PhysXValueError(f"target path {targets[inside.argmax()]} is inside the source {source}")


def _check_size(model: Model, source: str, copies: int, into_new_worlds: bool) -> None:
    subject = f"with {copies:,} copies of {source}, the scene would have"
    for limit, table in ((limits.BODIES, model.bodies), (limits.SHAPES, model.shapes)):
        limit.check(len(table) + copies * int(paths.within(table["path"], source).sum()), subject)
    limits.WORLDS.check(model.world_count + copies * into_new_worlds, subject)


def _with_source_in_a_world(model: Model, source: str, root: Floats) -> tuple[Model, int]:
    """A source that is in no world yet joins world 0, and the first to do so gives that world its origin."""
    world = paths.nearest(source, model.roots)
    names = np.array(list(model.roots), object)
    for inner in names[paths.within(names, source)]:
        if model.roots[inner] != max(world, 0):
            raise PhysXValueError(f"source path {source} spans several worlds: {inner} is world {model.roots[inner]}")
    if world >= 0:
        return model, world
    origins = model.origins.copy()
    if 0 not in model.roots.values():
        origins[0] = root[:3]
    return regrouped(model, model.roots | {source: 0}, origins), 0


def _turns(source: Floats, targets: Floats) -> Floats | None:
    """From the source's rotation to each target's. None if there is no turning, which spares all rounding."""
    turns = poses.multiply(targets, poses.conjugate(source))
    unturned = np.abs(turns[:, :3]).max(axis=1) < _SAME_ROTATION
    turns[unturned] = poses.IDENTITY[3:]
    return None if unturned.all() else turns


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


def _copied_robots(model: Model, rows: Column, source: str, targets: list[str]) -> NestedTable:
    """The copy of a robot whose root prim is outside the source goes by its link 0."""
    roots, first_links = model.robots["path"][rows], model.bodies["path"][model.link_rows()[rows, 0]]
    names = paths.moved(np.where(paths.within(roots, source), roots, first_links), source, targets)
    robots = model.robots.take(np.tile(rows, len(targets))).having(path=names)
    return robots.having_parts(dof_actuation=np.zeros_like(robots.parts["dof_actuation"]))


def _copied_joints(joints: NestedTable, body_rows: Column, body_count: int, copies: int) -> NestedTable:
    """A side outside the source is the world or a shared body, and stays that."""
    target, row = np.indices((copies, len(joints))).reshape(2, -1)
    joints = joints.take(row)
    numbers, first = renumbering(body_rows, body_count)[joints["bodies"]], body_count + len(body_rows) * target
    return joints.having(bodies=np.where(numbers < 0, joints["bodies"], first[:, None] + numbers))


def _copied_exclusions(model: Model, shape_rows: Column, source_world: int, worlds: Column) -> Column:
    """A copy is kept from the copies of what its source is kept from, and from the same shapes outside.

    An outsider in another world is remembered too, for the day that it is cloned into the copy's. But an outsider
    that is itself such a clone matters only to its own world: pairing it with all would take a square of worlds.
    """
    numbers = renumbering(shape_rows, len(model.shapes))[model.exclusions]
    involved = (numbers >= 0).any(axis=1)
    pairs, numbers = model.exclusions[involved], numbers[involved]
    if not len(pairs):
        return pairs
    other = np.where(numbers[:, 0] < 0, pairs[:, 0], pairs[:, 1])
    other_world = model.shape_worlds()[other]
    _, originals = np.unique(model.shapes["stage_order"], return_index=True)
    everywhere = (other_world == source_world) | np.isin(other, originals)

    order = np.argsort(worlds, kind="stable")
    low, high = (np.searchsorted(worlds[order], other_world, side) for side in ("left", "right"))
    low, counts = np.where(everywhere, 0, low), np.where(everywhere, len(worlds), high - low)
    pair = np.repeat(np.arange(len(pairs)), counts)
    target = order[np.arange(len(pair)) + (low - starts(counts)[:-1])[pair]]
    first = len(model.shapes) + len(shape_rows) * target[:, None]
    return np.where(numbers[pair] >= 0, first + numbers[pair], pairs[pair])
