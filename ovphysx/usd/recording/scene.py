"""Puts the recorded worlds together as one flat layer, which lacks only their motion."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pxr import Sdf, Usd, UsdGeom

from ovphysx.deformables import DeformableType
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.diagnostics import usd_errors
from ovphysx.usd.recording import transforms
from ovphysx.usd.recording.deformables import add_stand_in
from ovphysx.usd.recording.instances import Instancer, find_instancers, hold_arrays
from ovphysx.usd.recording.parts import Part, RecordedStage
from ovphysx.usd.stage.tree import Node
from ovphysx.usd.visuals import RECORDED_WORLDS

_VERSION = 1
_SCENE_WIDE = {"PhysicsScene", "DomeLight", "DomeLight_1", "DistantLight"}  # a copy in each clone would add up


class StaticScene:
    """A recording's layer without motion. It is authored at once, so an unrecordable scene is refused early."""

    def __init__(
        self,
        stages: Mapping[int, RecordedStage],
        parts: Sequence[Part],
        in_other_worlds: Callable[[list[str]], NDArray[np.bool_]],
        failure: str,
    ) -> None:
        self._stages, self._failure = stages, failure
        self._bodies: list[tuple[Sdf.Path, int]] = []
        self._instancers: list[tuple[Sdf.Path, Node, Instancer]] = []
        with usd_errors(failure):
            self._layer = _empty_layer(stages[parts[0].handle])
            # Outer parts first, so that each prim is made by the part that defines it.
            parts = sorted(parts, key=lambda part: Sdf.Path(part.target).pathElementCount)
            for part in parts:
                self._add(stages[part.handle], part, is_grafted=part is not parts[0] or part.target != "/")
            recorded = (part.path_of(stages[part.handle].tree.by_path[prim]) for part in parts for prim in part.prims)
            needed = {above for path in recorded for above in path.GetPrefixes()}
            for part in parts:
                self._leave_out_the_rest(stages[part.handle], part, needed, in_other_worlds)

    def name_worlds(self, origins: Mapping[int, Sequence[float]], roots: Mapping[str, int]) -> None:
        """So that the viewer can tell the recorded worlds apart."""
        worlds = {world: (list(origin), list[str]()) for world, origin in origins.items()}
        for root, world in roots.items():
            if world in worlds:
                worlds[world][1].append(root)
        self._layer.customLayerData = {**self._layer.customLayerData, RECORDED_WORLDS: json.dumps(worlds)}

    def save(self, path: Path, deformables: Mapping[str, DeformableType]) -> dict[str, Any]:
        """Gives the arrays that tell `write_motion` which prim follows which row of a frame."""
        labels: dict[str, Any] = {
            "body_paths": np.array([str(body) for body, _ in self._bodies], str),
            "body_rows": np.array([row for _, row in self._bodies], np.int64),
            "instancer_paths": np.array([str(copy) for copy, _, _ in self._instancers], str),
        }
        with usd_errors(self._failure):
            stage = Usd.Stage.Open(self._layer) if self._instancers or deformables else None
            labels["stand_in_paths"] = np.array([add_stand_in(stage, *each) for each in deformables.items()], str)
            for number, (copy, node, instancer) in enumerate(self._instancers):
                hold_arrays(node, UsdGeom.PointInstancer.Get(stage, copy).GetPrim())
                labels |= {f"instancer.{number}.{field}": value for field, value in instancer._asdict().items()}
            if not self._layer.Export(str(path)):
                raise PhysXValueError(self._failure)
        return labels

    def _add(self, stage: RecordedStage, part: Part, is_grafted: bool) -> None:
        stage.check(part)
        kept = stage.copy_into(self._layer, part)
        if is_grafted:
            transforms.place_static_prims(self._layer, stage, part, kept)
        for path, row in part.bodies.items():
            if body := stage.tree.by_path.get(path):
                transforms.add_motion_ops(self._layer, part, body, stage.stretches[body.row], is_grafted)
                self._bodies.append((part.path_of(body), row))
        transforms.regroup_colliders(self._layer, stage, part)
        for node, instancer in find_instancers(stage.tree, part.bodies, stage.loaded_poses).items():
            self._instancers.append((transforms.editable(self._layer, part, node).path, node, instancer))

    def _leave_out_the_rest(
        self,
        stage: RecordedStage,
        part: Part,
        needed: set[Sdf.Path],
        in_other_worlds: Callable[[list[str]], NDArray[np.bool_]],
    ) -> None:
        """Deactivates unrecorded bodies and shapes, but not whole worlds, whose materials recorded ones may use."""
        nodes, holders = transforms.nodes_of(stage, part), {path.partition("[")[0] for path in stage.loaded_poses}
        paths = [part.path_of(node) for node in nodes]
        for node, path, is_other in zip(nodes, paths, in_other_worlds(list(map(str, paths))), strict=True):
            is_drawn = is_other and not node.body and node.prim.IsA(UsdGeom.Boundable)
            if path not in needed and (
                node.path in holders or is_drawn or (part.is_clone and node.type in _SCENE_WIDE)
            ):
                transforms.editable(self._layer, part, node).active = False


def _empty_layer(first: RecordedStage) -> Sdf.Layer:
    """Returns a layer with the settings of the oldest stage, whose units are in force."""
    layer, settings = Sdf.Layer.CreateAnonymous(".usdc"), first.layer.pseudoRoot
    for key in settings.ListInfoKeys():
        if not (key == "defaultPrim" and first.prefix):
            layer.pseudoRoot.SetInfo(key, settings.GetInfo(key))
    layer.pseudoRoot.SetInfo("upAxis", first.description.up_axis)
    layer.pseudoRoot.SetInfo("metersPerUnit", first.description.meters_per_unit)
    layer.customLayerData = {**layer.customLayerData, "ovphysx_recording": _VERSION}
    return layer
