"""Places every body outside the articulations: in a tree where a joint allows, else free."""

from collections import defaultdict, deque

import mujoco
import numpy as np

from ovphysx.geometry.poses import Pose
from ovphysx.umbrella.engines.mujoco.draft import HARD, WORLD, Draft
from ovphysx.umbrella.engines.mujoco.joints import Joint


def add_kinematic_bodies(draft: Draft) -> None:
    for row in np.flatnonzero(draft.scene.bodies["kinematic"]).tolist():
        draft.add_body(row, WORLD, draft.pose(row))


def add_other_bodies(draft: Draft) -> None:
    scene = draft.scene
    rows = np.split(scene.joint_rows, np.cumsum(scene.joints["row_count"]))
    joints = [Joint(draft, source, own) for source, own in zip(scene.joints, rows, strict=False)]
    touching: dict[int, list[Joint]] = defaultdict(list)
    for joint in joints:
        # In a tree, a joint that starts open would move its body before the first step.
        for body in joint.bodies if joint.holds and joint.is_closed else ():
            touching[body].append(joint)

    in_trees = _grow(draft, list(draft.bodies), touching)
    for row in range(len(scene.bodies)):
        if row not in draft.bodies:
            draft.add_body(row, WORLD, draft.pose(row)).add_freejoint()
            in_trees |= _grow(draft, [row], touching)
    for joint in joints:
        if joint.holds and joint not in in_trees:
            _close(draft, joint)
        joint.add_bounds()


def _grow(draft: Draft, roots: list[int], touching: dict[int, list[Joint]]) -> set[Joint]:
    waiting, used = deque(roots), set()
    while waiting:
        for joint in touching[parent := waiting.popleft()]:
            side = 1 - joint.bodies.index(parent)
            if joint.bodies[side] not in draft.bodies:
                joint.hang(side)
                used.add(joint)
                waiting.append(joint.bodies[side])
    return used


def _close(draft: Draft, joint: Joint) -> None:
    """Cuts the loop through a body: a second part of it hangs on the joint, and is welded to the first.

    MuJoCo's equalities have no slides, limits or drives, and this way the joint keeps them all. The parts share the
    mass, since the weld would be soft on a light one.
    """
    last = joint.bodies[1]
    side = int(last != WORLD and not draft.scene.bodies["kinematic"][last])
    ends = draft.bodies[joint.bodies[side]], joint.hang(side)
    weld = draft.spec.add_equality(type=mujoco.mjtEq.mjEQ_WELD, objtype=mujoco.mjtObj.mjOBJ_SITE, **HARD)
    weld.name1, weld.name2 = (draft.add_site(end, Pose()) for end in ends)
    weld.data[10] = draft.metre  # the length that weighs an angle against a distance
