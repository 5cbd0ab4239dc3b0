"""The scene registry: one identity for each object, with its shape, its joint and its grasps."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats, SceneDescription, ShapeKind
from ovphysx.geometry import poses
from ovphysx.lab.anatomy.skeleton import outline_of
from ovphysx.lab.articulations import Articulation
from ovphysx.lab.asset import Asset
from ovphysx.lab.manager import SimulationManager, registry_of
from ovphysx.lab.motion.linkage import axes_to
from ovphysx.lab.programs import grasps
from ovphysx.lab.programs.program import ObjectCfg
from ovphysx.lab.tasks.conforming import suggestion
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import AxisKind
from ovphysx.usd.loader import describe

TOUCHING = 0.005  # m
_LOWEST_POINTS = 16
_NEXT, _LAST = [1, 2, 0], [2, 0, 1]


def frames_of(given: Floats) -> Floats:
    """[..., 4, 4] from [..., 7]."""
    given, frames = np.asarray(given, float), np.zeros((*np.shape(given)[:-1], 4, 4))
    frames[..., :3, :3] = poses.to_matrix(given[..., 3:] / np.linalg.norm(given[..., 3:], axis=-1, keepdims=True))
    frames[..., :3, 3], frames[..., 3, 3] = given[..., :3], 1
    return frames


def poses_of(frames: Floats) -> Floats:
    turns = poses.quaternions_of(frames[..., :3, :3].reshape(-1, 3, 3)).reshape(*frames.shape[:-2], 4)
    return np.concatenate([frames[..., :3, 3], turns], -1)


def shifted(frames: Floats, by: Floats) -> Floats:
    moved = np.empty((*np.broadcast_shapes(frames.shape[:-2], by.shape[:-1]), 4, 4))
    moved[:] = frames
    moved[..., :3, 3] += by
    return moved


def turned(point: Floats, axis: Floats, angles: Floats) -> Floats:
    """[N, 4, 4]: rotations about a line."""
    x, y, z = axis.tolist()
    skew, angles = np.array([(0, -z, y, 0), (z, 0, -x, 0), (-y, x, 0, 0), (0, 0, 0, 0)]), angles[:, None, None]
    frames: Floats = np.eye(4) + np.sin(angles) * skew + (1 - np.cos(angles)) * (skew @ skew)
    frames[:, :3, 3] = point - frames[:, :3, :3] @ point
    return frames


class Joint(NamedTuple):
    """That of a link, in the link's frame."""

    dof: int
    is_hinge: bool
    anchor: Floats
    direction: Floats
    declared: float
    limits: tuple[float, float]


class SceneObject:
    """A rigid object or a link. Its name is also its name as an obstacle."""

    def __init__(self, name: str, asset: Asset, path: str, description: SceneDescription, cfg: ObjectCfg) -> None:
        self.name, self.asset, self.path, self._description, self._cfg = name, asset, path, description, cfg
        self._body = description.bodies["path"].tolist().index(path)
        own = description.colliders[description.colliders["body"] == self._body]
        self.outlines = [outline_of(description, shape) for shape in own] or [np.zeros((1, 3))]
        self.points, self._colliders = np.concatenate(self.outlines), own
        self.bounds = np.array([self.points.min(axis=0), self.points.max(axis=0)])
        self.middle = self.bounds.mean(axis=0)
        self.is_loose = not isinstance(asset, Articulation) and not description.bodies["kinematic"][self._body]

    @cached_property
    def grasps(self) -> grasps.Grasps:
        if self._cfg.grasps:
            return grasps.Grasps(frames_of(np.array(self._cfg.grasps)), np.zeros(len(self._cfg.grasps)))
        return grasps.proposed(self._description, self._body)

    @cached_property
    def joint(self) -> Joint | None:
        if (
            not isinstance(self.asset, Articulation)
            or (link := self.name.partition("/")[2]) not in self.asset.link_names
        ):
            return None
        axis = axes_to(tree := self.asset._tree, self.asset.get_link_id(link))[-1]
        if axis["kind"] not in (AxisKind.HINGE, AxisKind.SLIDE):
            return None
        dof, is_hinge = tree.dofs[axis["dof"]], axis["kind"] == AxisKind.HINGE
        limits = float(dof["lower"]), float(dof["upper"])
        return Joint(int(axis["dof"]), is_hinge, -axis["link_position"], axis["direction"], dof["position"], limits)

    def middle_at(self, frame: Floats) -> Floats:
        return np.asarray(frame[:3, :3] @ self.middle + frame[:3, 3])

    def foot_at(self, frame: Floats) -> Floats:
        """The point under its middle, as low as its lowest."""
        foot = self.middle_at(frame)
        foot[2] = self._undersides(frame)[:, 2].min()
        return foot

    def height_at(self, frame: Floats) -> float:
        """Of its middle above its foot. That changes when it tips over, but not when it rolls."""
        return float(self.middle_at(frame)[2] - self.foot_at(frame)[2])

    def top_at(self, frame: Floats) -> float:
        return float((self.points @ frame[2, :3]).max() + frame[2, 3])

    def radius_at(self, frame: Floats) -> float:
        """As seen from above."""
        return float(np.linalg.norm((self.points - self.middle) @ frame[:2, :3].T, axis=1).max())

    def surface_under(self, frame: Floats, point: Floats) -> float:
        """The height at which a ray from a point down meets it, or -inf."""
        corners = self._triangles @ frame[:3, :3].T + (frame[:3, 3] - (point[0], point[1], 0))
        x, y = corners[..., 0], corners[..., 1]
        weights = x[:, _NEXT] * y[:, _LAST] - x[:, _LAST] * y[:, _NEXT]
        areas = weights.sum(axis=1)
        is_hit = (np.abs(areas) > 1e-12) & (weights * np.sign(areas)[:, None] >= -1e-12).all(axis=1)
        heights = (weights * corners[..., 2]).sum(axis=1)[is_hit] / areas[is_hit]
        return float(heights[heights <= point[2]].max(initial=-np.inf))

    def bears(self, frame: Floats, other: "SceneObject", other_frame: Floats) -> bool:
        """Whether it is under the other's middle, and touches it from below."""
        middle, low = other.middle_at(other_frame), other._undersides(other_frame)
        if not self.foot_at(frame)[2] < (bottom := low[:, 2].min()) < self.top_at(frame) + TOUCHING:
            return False
        under = self.surface_under(frame, middle)
        tried = low[np.argsort(low[:, 2], kind="stable")[:_LOWEST_POINTS]]
        heights = (self.surface_under(frame, np.add(it, (0, 0, TOUCHING))) - it[2] for it in tried)
        return under > bottom - TOUCHING or (under > -np.inf and any(each > -TOUCHING for each in heights))

    def _undersides(self, frame: Floats) -> Floats:
        return np.asarray(self._cores[:, :3] @ frame[:3, :3].T + frame[:3, 3] - self._cores[:, 3:] * (0, 0, 1))

    @cached_property
    def _cores(self) -> Floats:
        """[n, 4]: spheres that span it. A round shape's outline is too coarse to tell whether it touches."""
        parts = []
        for shape in self._colliders.copy():
            radius = shape["radius"] * (shape["stretch"] == 1).all()
            shape["radius"] -= radius
            parts.append(np.insert(outline_of(self._description, shape), 3, radius, axis=1))
        return np.concatenate(parts or [np.zeros((1, 4))])

    @cached_property
    def _triangles(self) -> Floats:
        from scipy.spatial import ConvexHull

        parts = [np.zeros((0, 3, 3))]
        for shape, outline in zip(self._colliders, self.outlines, strict=False):
            if shape["kind"] == ShapeKind.MESH:
                mesh = self._description.meshes[shape["mesh"]]
                points = shape["pose"][:3] + poses.rotate(shape["pose"][3:], mesh.vertices * shape["stretch"])
                parts.append(points[mesh.triangles])
            elif shape["kind"] != ShapeKind.PLANE:
                parts.append(outline[ConvexHull(outline).simplices])
        return np.concatenate(parts)


class SceneRegistry:
    """The objects of a scene, which are all its bodies but those of the arms."""

    def __init__(self, sim: SimulationManager, arms: Mapping[str, object], cfgs: Mapping[str, ObjectCfg]) -> None:
        registry, description = registry_of(sim), describe(sim.stage)
        self.objects = {
            name: SceneObject(
                name, registry.members.get(name) or registry.items[uid], path, description, cfgs.get(name, ObjectCfg())
            )
            for name, (path, _) in registry.bodies.items()
            if (uid := name.partition("/")[0]) not in arms
        }

    def __getitem__(self, name: str) -> SceneObject:
        if name not in self.objects:
            raise PhysXValueError(f"there is no object {name!r}: {suggestion(name, list(self.objects))}")
        return self.objects[name]
