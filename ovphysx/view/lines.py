"""Contacts, centres of mass, joint axes and tendons, as line segments in the frame of the tensors."""

from typing import NamedTuple

import numpy as np

from ovphysx import TensorType
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.geometry.solids import CORNERS
from ovphysx.model.table import Column, distinct, starts
from ovphysx.rendering.pieces import Piece, world_boxes
from ovphysx.runtime.sensors import points_on
from ovphysx.tensors.flags import AxisKind, LengthKind
from ovphysx.tensors.foreign import to_host
from ovphysx.view.shown import VisibleWorlds

_CROSS = np.stack([-np.eye(3), np.eye(3)], axis=1)
_EDGES = np.argwhere(np.triu((CORNERS[:, None] != CORNERS).sum(axis=2) == 1))
_CONTACT, _CENTRE, _AXIS = 0.1, 0.3, 0.5  # in sizes of a typical body
_HEAD, _HEAD_WIDTH = 0.15, 0.05  # of an arrow's length
_ARC_POINTS = 8


class Lines(NamedTuple):
    ends: Floats  # [n, 2, 3]
    worlds: Column


class Forces(NamedTuple):
    places: Floats
    vectors: Floats
    worlds: Column


def contact_forces(shown: VisibleWorlds) -> Forces:
    """At the points that carry a normal force."""
    worlds = shown.engine.layout.shape_worlds
    points = points_on(shown.engine, np.isin(worlds, shown.worlds))
    points = points[points["force"] > 0]
    vectors = points["force"][:, None] * points["normal"] + points["friction"]
    return Forces(points["position"], vectors, np.minimum(worlds[points["shape"]], worlds[points["other"]]))


def arrows(forces: Forces, scale: float) -> Lines:
    """Each is a shaft, and then the four barbs of its head."""
    ways = scale * forces.vectors.astype(float)
    tips, across = forces.places + ways, np.cross(ways, np.eye(3)[np.abs(ways).argmin(axis=1)])
    other = np.cross(ways, across) / np.maximum(np.linalg.norm(ways, axis=1, keepdims=True), 1e-30)
    barbs = [tips - _HEAD * ways + _HEAD_WIDTH * side for side in (across, -across, other, -other)]
    ends = np.stack([np.stack([start, tips], axis=1) for start in (forces.places, *barbs)], axis=1)
    return Lines(ends.reshape(-1, 2, 3), forces.worlds.repeat(5))


def contacts(shown: VisibleWorlds, size: float) -> Lines:
    places, _, worlds = contact_forces(shown)
    return _crosses(places, worlds, _CONTACT * size)


def centres_of_mass(shown: VisibleWorlds, size: float) -> Lines:
    centres = poses.compose(shown.poses(), shown.read(TensorType.RIGID_BODY_COM_POSE))[:, :3]
    return _crosses(centres, shown.owners, _CENTRE * size)


def joint_axes(shown: VisibleWorlds, size: float) -> Lines:
    robots, lines, places = shown.engine.layout.robots, [], shown.poses()
    kinds, trees = distinct(shown.engine.structure.robots["tree"][robots.order[shown.robots]])
    for kind, tree in enumerate(trees):
        rows = shown.robots[kinds == kind]
        with shown.physx.create_tensor_binding(
            None, list(robots.paths[rows]), TensorType.ARTICULATION_DOF_POSITION
        ) as q:
            frames = _axis_frames(tree.axes, places[np.searchsorted(shown.rows, robots.links[rows])], to_host(q))
        for axis, frame in zip(tree.axes, frames, strict=True):
            if axis["dof"] >= 0:
                reach = poses.rotate(frame[:, 3:], _AXIS * size * axis["direction"])
                lines.append(Lines(np.stack([frame[:, :3] - reach, frame[:, :3] + reach], axis=1), robots.worlds[rows]))
    return _joined(lines)


def tendons(shown: VisibleWorlds, _: float) -> Lines:
    """The spatial ones, from kernels/mechanisms/tracing.cuh."""
    engine, placed, memory = shown.engine, shown.engine.layout.mechanisms, shown.engine.storage.memory
    rows = [row for row in np.flatnonzero(np.isin(placed.worlds, shown.worlds)).tolist() if has_tendons(shown, row)]
    if not rows:
        return _joined([])
    firsts, lines = starts(np.diff(placed.first["term_slot"])[rows]), []
    with memory.active():
        points = memory.xp.full((firsts[-1], _ARC_POINTS, 3), np.nan, np.float32)
        engine.accept_writes()
        numbers = (memory.xp.asarray(np.array(each, np.int32)) for each in (rows, firsts))
        engine.serve("trace_tendons", *numbers, len(rows), _ARC_POINTS, points)
        points = memory.to_host(points)
    for row, first in zip(rows, firsts, strict=False):
        kind = placed.types[placed.type_index[row]]
        for path in kind.table("length")[kind.table("length")["kind"] == LengthKind.PATH]:
            terms = path["first_term"] + np.arange(path["term_count"])
            terms = terms[np.isfinite(points[first + terms, 0, 0])]
            way = points[first + terms].reshape(-1, 3)
            # Nothing leads to the first site of a pulley's branch.
            is_drawn = np.repeat(kind.table("term")["coefficient"][terms] != 0, _ARC_POINTS)[1:]
            ends = np.stack([way[:-1], way[1:]], axis=1)[is_drawn & np.diff(way, axis=0).any(axis=1)]
            lines.append(Lines(ends, np.full(len(ends), placed.worlds[row])))
    return _joined(lines)


def has_tendons(shown: VisibleWorlds, mechanism: int) -> bool:
    placed = shown.engine.layout.mechanisms
    return bool((placed.types[placed.type_index[mechanism]].table("length")["kind"] == LengthKind.PATH).any())


def box_around(pieces: list[Piece], pose: Floats, world: int) -> Lines:
    """Of the pieces of one body, along its own axes."""
    boxes = world_boxes(pieces, np.reshape([piece.pose for piece in pieces], (-1, 7)))
    corners = np.where(
        CORNERS < 0, np.fmin.reduce(boxes[:, 0], initial=np.nan), np.fmax.reduce(boxes[:, 1], initial=np.nan)
    )
    return Lines((pose[:3] + poses.rotate(pose[3:], corners))[_EDGES], np.full(len(_EDGES), world))


def _joined(parts: list[Lines]) -> Lines:
    return Lines(*map(np.concatenate, zip((np.zeros((0, 2, 3)), np.zeros(0, int)), *parts, strict=True)))


def _crosses(places: Floats, worlds: Column, reach: float) -> Lines:
    return Lines(np.asarray(places[:, None, None] + reach * _CROSS).reshape(-1, 2, 3), worlds.repeat(3))


def _axis_frames(axes: Column, links: Floats, coordinates: Floats) -> Floats:
    """[axes, robots, 7]. An axis that carries no link is found from the next one, by undoing that one's motion."""
    frames = np.zeros((len(axes), len(links), 7))
    for index in reversed(range(len(axes))):
        axis = axes[index]
        if axis["link"] >= 0:
            frames[index] = poses.compose(links[:, axis["link"]], np.r_[-axis["link_position"], poses.IDENTITY[3:]])
        if index and axes["link"][axis["parent"]] < 0:
            local = poses.compose(np.r_[axis["position"], axis["rotation"]], _motion(axis, coordinates))
            frames[axis["parent"]] = poses.compose(frames[index], poses.relative(local, poses.IDENTITY))
    return frames


def _motion(axis: Column, coordinates: Floats) -> Floats:
    motion, dof = np.tile(poses.IDENTITY, (len(coordinates), 1)), int(axis["dof"])
    if axis["kind"] == AxisKind.SLIDE:
        motion[:, :3] = coordinates[:, [dof]] * axis["direction"]
    elif axis["kind"] in (AxisKind.HINGE, AxisKind.BALL):
        is_ball = axis["kind"] == AxisKind.BALL
        turn = coordinates[:, dof : dof + 3] if is_ball else coordinates[:, [dof]] * axis["direction"]
        motion[:, 3:] = poses.turns_by(turn)
    return motion
