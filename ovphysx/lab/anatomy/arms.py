"""An arm's joints, its gripper, the point that it works with, and a pose that holds that over the ground."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.lab.anatomy.skeleton import Placement, Skeleton
from ovphysx.tensors.errors import PhysXValueError

_FINGERTIP = 0.015  # m: the part of a finger that grips, and how far behind its end the grasp point is
_TOOL_SITES = "tcp", "tool", "tool0", "pinch", "pinch_site", "attachment_site", "ee_site", "end_effector"
_NEARLY_PARALLEL = 0.9  # a cosine
_HOME = np.array([0.55, 0.0, 0.35])  # of the tool, in reaches from the base
_STARTS = 12


class Gripper(NamedTuple):
    joints: list[int]  # those that are driven
    fingers: list[int]  # the links that touch
    closed: Floats  # [D]
    open: Floats
    opening: float  # m between the open fingertips
    travel: float  # m that the gap changes by


class Arm(NamedTuple):
    joints: list[int]
    hand: int  # a link
    tool: Floats  # in its frame
    approach: Floats  # likewise, the unit vector that the tool points along
    gripper: Gripper | None
    reach: float  # the length of the arm from its shoulder to its tool
    base: Floats  # on the ground under its first joint
    home: Floats  # [D]


def find_arm(
    robot: Skeleton, tool: str | None, gripper: str | Sequence[str] | None, home: Mapping[str, float] | str | None
) -> Arm:
    given = robot.given_pose(home, "home")
    start = robot.dofs["position"].clip(robot.lower, robot.upper) if given is None else given
    chain = _arm_chain(robot, None if gripper is None else robot.joints_matching(gripper, "gripper"))
    if not (joints := [dof for dof in chain if dof in robot.free]):
        raise PhysXValueError(
            "robot: no joints were found between its base and its hand. It must be one arm: if it has a gripper, set "
            "gripper=[...] to those joints"
        )
    at, rigid = robot.place(start), [link for link, own in enumerate(robot.chains) if own == chain]
    beyond = [link for link, own in enumerate(robot.chains) if own[: len(chain)] == chain and own != chain]
    hand = rigid[0]
    if gripper is None and any(_length(at, robot.chains[link][len(chain) :]) > _length(at, chain) for link in beyond):
        raise PhysXValueError(
            f"robot: its tree forks after {robot.joint_names[chain[-1]]}, into limbs that are too long to be fingers: "
            "set gripper=[...] to the joints of the fingers"
        )
    approach = _approach(robot, at, chain[-1], rigid, beyond)
    grip = _gripper(robot, start, chain, rigid, beyond, at.rotations[hand] @ approach)
    if grip:
        start = np.where(np.isin(np.arange(len(start)), chain), start, grip.open)
        at = robot.place(start)
    if site := tool or (None if grip else next((it for it in _TOOL_SITES if it in robot.contents.frames), None)):
        point = _point_of(robot, at, site, rigid)
    elif grip:
        way = at.rotations[hand] @ approach
        tips = [_tip(robot.outline(at, [finger]), way) for finger in grip.fingers]
        point = np.mean([(tip.min(0) + tip.max(0)) / 2 for tip in tips], axis=0)
        point += (max((tip @ way).max() for tip in tips) - _FINGERTIP - point @ way) * way
    else:
        way = at.rotations[hand] @ approach
        ends = np.r_[robot.outline(at, rigid), at.positions[rigid]] - at.anchors[chain[-1]]
        point = at.anchors[chain[-1]] + (ends @ way).max() * way
    path = np.r_[at.anchors[list(chain[1:] or chain)], [point]]
    reach, base = float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum()), at.anchors[chain[0]] * (1, 1, 0)
    local = np.round((point - at.positions[hand]) @ at.rotations[hand], 5) + 0.0
    arm = Arm(joints, hand, local, approach, grip, round(reach, 4), np.round(base, 4), start)
    return arm if given is not None else arm._replace(home=_pointing_down(robot, arm))


def _arm_chain(robot: Skeleton, gripper: list[int] | None) -> tuple[int, ...]:
    """The joints before the gripper's, or before the place where the tree forks into fingers."""
    chains = set(robot.chains)
    ends = [chain for chain in chains if not any(other[: len(chain)] == chain for other in chains - {chain})]
    if gripper:
        ends = [chain[: chain.index(dof)] for dof in gripper for chain in ends if dof in chain]
    return max((chain for chain in chains if all(end[: len(chain)] == chain for end in ends)), key=len)


def _length(at: Placement, chain: tuple[int, ...]) -> float:
    return float(np.linalg.norm(np.diff(at.anchors[list(chain)], axis=0), axis=1).sum())


def _approach(robot: Skeleton, at: Placement, wrist: int, rigid: list[int], beyond: list[int]) -> Floats:
    """From the hand to its fingers, or from the last joint on. Makers put that along the joint or an axis."""
    middles = [(it.min(0) + it.max(0)) / 2 for links in (rigid, beyond) if len(it := robot.outline(at, links))]
    first, last = [at.anchors[wrist], *(middles or [at.positions[rigid[-1]]])][-2:]
    way, hand = last - first, rigid[0]
    way = way / size if (size := np.linalg.norm(way)) > 1e-6 else at.directions[wrist]
    for axis in (at.directions[wrist], *at.rotations[hand].T):
        if abs(axis @ way) > _NEARLY_PARALLEL:
            way = axis * np.sign(axis @ way)
            break
    return np.asarray(np.round(way @ at.rotations[hand], 5) + 0.0)


def _tip(points: Floats, way: Floats) -> Floats:
    return np.asarray(points[points @ way > (points @ way).max() - _FINGERTIP])


def _gripper(
    robot: Skeleton, start: Floats, chain: tuple[int, ...], rigid: list[int], beyond: list[int], way: Floats
) -> Gripper | None:
    joints = sorted({dof for link in beyond for dof in robot.chains[link][len(chain) :]} & set(robot.free))
    joints = [dof for dof in joints if dof in robot.actuated] or joints  # the others are a linkage that follows
    at, furthest = robot.place(start), dict[tuple[int, ...], tuple[float, int]]()
    for link in (link for link in (*beyond, *rigid) if len(robot.points[link])):  # the hand may be a fixed jaw
        reach, branch = float((robot.outline(at, [link]) @ way).max()), robot.chains[link][: len(chain) + 1]
        furthest[branch] = max(furthest.get(branch, (-np.inf, 0)), (reach, link))
    ranked = sorted(furthest.values(), reverse=True)
    fingers = sorted(link for rank, (reach, link) in enumerate(ranked) if rank < 2 or reach > ranked[0][0] - _FINGERTIP)
    if len(fingers) < 2 or not joints or not np.isfinite(robot.upper - robot.lower)[joints].all():
        return None

    def settled(qpos: Floats) -> Floats:
        return robot.settled(qpos, [*chain, *joints])

    def gap(qpos: Floats) -> float:
        """The mean over pairs of fingertips. It is negative where they have passed each other."""
        placed = robot.place(settled(qpos))
        tips = [_tip(robot.outline(placed, [finger]), way) for finger in fingers]
        gaps = []
        for one, other in combinations(tips, 2):
            across = other.mean(0) - one.mean(0)
            across -= (across @ way) * way
            across /= max(np.linalg.norm(across), 1e-9)
            gaps.append((other @ across).min() - (one @ across).max())
        return float(np.mean(gaps))

    closed, opened, middle = start.copy(), start.copy(), start.copy()
    middle[joints] = (robot.lower[joints] + robot.upper[joints]) / 2
    for dof in joints:
        ends = robot.lower[dof], robot.upper[dof]
        closed[dof], opened[dof] = sorted(
            ends, key=lambda end: gap(np.where(np.arange(len(start)) == dof, end, middle))
        )
    if (opening := gap(opened)) <= max(gap(closed), 0):
        return None
    return Gripper(joints, fingers, closed, settled(opened), round(opening, 4), round(opening - gap(closed), 4))


def _point_of(robot: Skeleton, at: Placement, name: str, rigid: list[int]) -> Floats:
    frames = robot.contents.frames
    carriers = {frames[robot.link_names[link]].body: link for link in rigid}
    if not isinstance(name, str) or name not in frames or frames[name].body not in carriers:
        known = ", ".join(
            dict.fromkeys(it for it in (*robot.link_names, *robot.contents.sites) if frames[it].body in carriers)
        )
        raise PhysXValueError(f"tool must be a link or a site of the hand, not {name!r}: there are {known}")
    link = carriers[frames[name].body]
    return np.asarray(at.positions[link] + at.rotations[link] @ frames[name].pose[:3])


def _pointing_down(robot: Skeleton, arm: Arm) -> Floats:
    """Of the poses that a few searches find, the one with the most room to its limits and above the ground."""
    from scipy.optimize import least_squares

    lower, upper = (np.clip(limits[arm.joints], -2 * np.pi, 2 * np.pi) for limits in (robot.lower, robot.upper))
    middle, width = (lower + upper) / 2, np.maximum(upper - lower, 1e-6)
    goal = arm.base + arm.reach * _HOME

    def posed(values: Floats) -> Floats:
        qpos: Floats = np.array(arm.home)
        qpos[arm.joints] = values
        return qpos

    def errors(values: Floats) -> Floats:
        at = robot.place(posed(values))
        missed = (at.positions[arm.hand] + at.rotations[arm.hand] @ arm.tool - goal) / arm.reach
        sunk = np.minimum(at.anchors[arm.joints[2:], 2] - goal[2], 0) / arm.reach  # an elbow belongs above
        down = at.rotations[arm.hand] @ arm.approach + poses.UNIT_VECTORS[2]
        return np.concatenate([missed, 0.3 * down, 0.3 * sunk, 0.1 * (values - middle) / np.minimum(width, 2 * np.pi)])

    random, bounds = np.random.default_rng(0), (middle - width / 2, middle + width / 2)
    starts = middle + np.minimum(width, 2 * np.pi) * random.uniform(-0.3, 0.3, (_STARTS, len(middle)))
    best = min((least_squares(errors, it, bounds=bounds, max_nfev=25) for it in starts), key=lambda found: found.cost)
    if np.linalg.norm(errors(best.x)[:3]) > 0.1:
        raise PhysXValueError(
            f"robot: its tool cannot reach {np.round(goal, 2).tolist()}, ahead of its base along X with Z up: set "
            "home={...} to joint positions, and workspace=... to a box that it can reach"
        )
    return posed(best.x)
