"""A legged robot's feet, and a pose that it can stand in."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.lab.anatomy.skeleton import Placement, Skeleton
from ovphysx.tensors.errors import PhysXValueError

_LOW = 0.25  # of the root's height: a limb that ends within this of the lowest point is a leg
_CROUCH_OF_BIPEDS, _CROUCH = 0.96, 0.8  # of the legs' length with all joints nearest to zero
_FIRST_BEND = 0.2  # rad, so that a straight knee knows which way to go
_LIMIT_MARGIN = 0.15  # of a joint's range, up to a turn of a radian, which the stance leaves free at each end
_WEIGHT_OF_POSTURE, _WEIGHT_OF_SOLES = 0.03, 0.3  # of a radian, where an error of one leg length has 1
_LEVEL = 0.1  # of the legs' length: how far the feet of a stance may be from one plane


class Legs(NamedTuple):
    stance: Floats  # [D]
    feet: list[int]  # links
    on_ground: list[int]  # links that may touch it: the feet, and what is fixed to them or nearly as low
    joints: list[int]
    length: float  # from the hips to the ground, in the stance
    floor: float  # the z of the soles, with the root where its file has it


def find_legs(robot: Skeleton, feet: str | Sequence[str] | None, stance: Mapping[str, float] | str | None) -> Legs:
    given = robot.given_pose(stance, "stance")
    start = robot.dofs["position"].clip(robot.lower, robot.upper)
    if feet is None:  # a stance may have a foot in the air by mistake
        links = max((_lowest_links(robot, robot.place(qpos)) for qpos in (given, start) if qpos is not None), key=len)
    else:
        links = robot.links_matching(feet, "feet")
    for link in links:
        if not len(robot.points[link]) or not robot.chains[link]:
            raise PhysXValueError(f"feet: {robot.link_names[link]} must have a collision shape, and a joint to move it")
    if len(links) < 2:
        found = ", ".join(robot.link_names[link] for link in links) or "none"
        raise PhysXValueError(
            f"robot: it needs two feet or more, and has {found}. With Z up, its feet must be its lowest parts: "
            "set feet=[...] to its links, or stance={...} to joint positions that it stands in"
        )
    joints = sorted({robot.coupling[dof][0] for leg in _legs(robot, links) for dof in leg} & set(robot.free))
    qpos = _crouched(robot, links, joints, start) if given is None else given
    at = robot.place(qpos)
    soles = np.array([_sole(robot, at, link) for link in links])
    floor, length = float(robot.outline(at, range(len(robot.points)))[:, 2].min()), _length(robot, at, links)
    if length <= 0 or soles[:, 2].max() - floor > _LEVEL * length:
        raise PhysXValueError(
            f"robot: {'no stance was found that puts' if given is None else 'its stance does not put'} all its feet "
            f"({', '.join(robot.link_names[link] for link in links)}) on the ground: set stance={{...}} to joint "
            "positions that do, or feet=[...] to other links"
        )
    ends = {robot.chains[link] for link in links}
    lows = [robot.outline(at, [link])[:, 2].min(initial=np.inf) - floor for link in range(len(robot.points))]
    on_ground = [link for link, low in enumerate(lows) if robot.chains[link] in ends or low < _LEVEL * length]
    return Legs(qpos, links, on_ground, joints, length, floor)


def _lowest_links(robot: Skeleton, at: Placement) -> list[int]:
    """One for each limb that reaches down to about the lowest point."""
    lows = {link: robot.outline(at, [link])[:, 2].min() for link, points in enumerate(robot.points) if len(points)}
    floor = min(lows.values(), default=0.0)
    height = max(at.positions[0, 2], robot.center_of_mass(at)[2]) - floor
    feet: list[int] = []
    # Of links that are equally low, the larger comes first: a foot before its toes.
    for link in sorted(lows, key=lambda link: (round(lows[link], 3), -np.ptp(robot.points[link], axis=0).max())):
        if robot.chains[link] and lows[link] - floor < _LOW * height:
            own = set(robot.chains[link])
            forks = ([dof for dof in robot.chains[foot] if dof in own] for foot in feet)
            is_beyond = any(own <= set(robot.chains[foot]) or own >= set(robot.chains[foot]) for foot in feet)
            if not is_beyond and not any(fork and at.anchors[fork[-1], 2] - floor < height / 2 for fork in forks):
                feet.append(link)
    return sorted(feet)


def _sole(robot: Skeleton, at: Placement, link: int) -> Floats:
    """The middle of the lowest part of a link, at the height of its lowest point."""
    points = robot.outline(at, [link])
    lowest, size = points[:, 2].min(), np.ptp(points, axis=0).max()
    weights = np.exp((lowest - points[:, 2]) / (0.05 * size))  # smooth, for the search
    return np.array([*(weights @ points[:, :2] / weights.sum()), lowest])


def _legs(robot: Skeleton, feet: list[int]) -> list[list[int]]:
    """The joints from each hip to its foot, without those of a waist above them all."""
    shared = set.intersection(*(set(robot.chains[foot]) for foot in feet))
    return [[dof for dof in robot.chains[foot] if dof not in shared] or [robot.chains[foot][-1]] for foot in feet]


def _length(robot: Skeleton, at: Placement, feet: list[int]) -> float:
    hips = [leg[0] for leg in _legs(robot, feet)]
    return float(
        np.mean([at.anchors[hip, 2] - _sole(robot, at, foot)[2] for hip, foot in zip(hips, feet, strict=True)])
    )


def _crouched(robot: Skeleton, feet: list[int], joints: list[int], start: Floats) -> Floats:
    """Bends the legs as little as it takes to lower the root, with the feet level and about the centre of mass."""
    from scipy.optimize import least_squares

    at, is_biped = robot.place(start), len(feet) == 2
    soles, length = np.array([_sole(robot, at, foot) for foot in feet]), _length(robot, at, feet)
    if length <= 0 or not joints:
        return start
    goal = soles - soles.mean(0)
    goal[:, 2] = soles[:, 2].mean() + (1 - (_CROUCH_OF_BIPEDS if is_biped else _CROUCH)) * length
    margin = _LIMIT_MARGIN * np.minimum(robot.upper - robot.lower, 1.0)
    lower, upper = (robot.lower + margin)[joints], np.maximum(robot.upper - margin, robot.lower + margin + 1e-9)[joints]

    def posed(values: Floats) -> Floats:
        qpos: Floats = np.array(start)
        qpos[joints] = values
        return qpos

    def errors(values: Floats) -> Floats:
        now = robot.place(posed(values))
        wanted = goal + robot.center_of_mass(now) * (1, 1, 0)
        missed = (np.array([_sole(robot, now, foot) for foot in feet]) - wanted) / length
        turned = (now.rotations[feet] - at.rotations[feet]) * is_biped
        bending = values - start[joints]
        return np.concatenate([missed.ravel(), _WEIGHT_OF_SOLES * turned.ravel(), _WEIGHT_OF_POSTURE * bending])

    # A biped's knees go forwards and others' backwards, on both sides alike, unless their limits say otherwise.
    bent = start.copy()
    for leg, sole in zip(_legs(robot, feet), soles, strict=True):
        pitching = [dof for dof in leg if abs(at.directions[dof, 1]) > 0.7]
        if len(pitching) > 1:
            knee = min(pitching[1:], key=lambda dof: abs(at.anchors[dof, 2] - sole[2] - length / 2))
            way = np.sign(at.directions[knee, 1]) * (1 if is_biped else -1)
            room = (robot.upper if way > 0 else robot.lower)[knee] - start[knee]
            bent[knee] += _FIRST_BEND * (way if abs(room) > 4 * _FIRST_BEND else -way)
    return posed(
        least_squares(errors, bent[joints].clip(lower, upper), bounds=(lower, upper), max_nfev=40, ftol=1e-5).x
    )
