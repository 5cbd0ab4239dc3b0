"""Contacts, their forces, centres of mass and joint axes, as points and lines over the scene."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ovphysx import TensorType
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.model.table import Column, distinct
from ovphysx.runtime.sensors import points_on
from ovphysx.tensors.flags import AxisKind
from ovphysx.tensors.foreign import to_host
from ovphysx.view.shown import VisibleWorlds

_CROSS = np.stack([-np.eye(3), np.eye(3)], axis=1)
_THICKNESS = 2.5  # pixels
# In sizes of a typical body:
_CONTACT, _CENTRE, _AXIS, _TYPICAL_FORCE = 0.1, 0.3, 0.5, 1.0


def contacts(shown: VisibleWorlds, size: float) -> Floats:
    return _crosses(_contact_points(shown)[0], _CONTACT * size)


def forces(shown: VisibleWorlds, size: float) -> Floats:
    """Draw each force in proportion, so that a typical body's weight is as long as that body."""
    places, points = _contact_points(shown)
    gravity = float(np.linalg.norm(shown.physx.gravity, axis=1).max()) or 1.0
    weight = gravity * float(np.median(shown.read(TensorType.RIGID_BODY_MASS))) if len(places) else 1.0
    force = points["force"][:, None] * points["normal"] + points["friction"]
    return np.stack([places, places + force * (_TYPICAL_FORCE * size / weight)], axis=1)


def centres_of_mass(shown: VisibleWorlds, size: float) -> Floats:
    centres = poses.compose(shown.poses(), shown.read(TensorType.RIGID_BODY_COM_POSE))[:, :3]
    return _crosses(centres, _CENTRE * size)


def joint_axes(shown: VisibleWorlds, size: float) -> Floats:
    robots, lines, places = shown.engine.layout.robots, [np.zeros((0, 2, 3))], shown.poses()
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
                lines.append(np.stack([frame[:, :3] - reach, frame[:, :3] + reach], axis=1))
    return np.concatenate(lines)


_KINDS: dict[str, tuple[Callable[[VisibleWorlds, float], Floats], tuple[int, int, int]]] = {
    "Contacts": (contacts, (230, 30, 30)),
    "Contact forces": (forces, (255, 140, 0)),
    "Centres of mass": (centres_of_mass, (190, 0, 220)),
    "Joint axes": (joint_axes, (0, 170, 60)),
}


class Overlays:
    def __init__(self, server: Any) -> None:
        self._boxes = {name: server.gui.add_checkbox(name, False) for name in _KINDS}
        self._lines = {
            name: server.scene.add_line_segments(
                f"/overlays/{name}",
                np.zeros((1, 2, 3)),
                color,
                thickness=_THICKNESS,
                thickness_units="screen",
                visible=False,
            )
            for name, (_, color) in _KINDS.items()
        }

    def draw(self, shown: VisibleWorlds, size: float) -> None:
        for name, (lines_of, _) in _KINDS.items():
            lines = lines_of(shown, size) if self._boxes[name].value else np.zeros((0, 2, 3))
            if len(lines := lines[np.isfinite(lines).all(axis=(1, 2))]):
                self._lines[name].points = lines.astype(np.float32)
            self._lines[name].visible = bool(len(lines))


def _crosses(places: Floats, reach: float) -> Floats:
    return np.asarray(places[:, None, None] + reach * _CROSS).reshape(-1, 2, 3)


def _contact_points(shown: VisibleWorlds) -> tuple[Floats, Column]:
    """Return the drawn positions and the records of the contact points that carry a normal force."""
    worlds = shown.engine.layout.shape_worlds
    points = points_on(shown.engine, np.isin(worlds, shown.worlds))
    points = points[points["force"] > 0]
    return points["position"] + shown.offsets[np.minimum(worlds[points["shape"]], worlds[points["other"]])], points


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
