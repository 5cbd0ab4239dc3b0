"""Reads a recording for the viewer, which needs no physics: its pieces, and where they are at each time."""

import os
import zipfile
from itertools import compress
from typing import Any, Protocol

import numpy as np

from ovphysx import files
from ovphysx.deformables.drawing import Drawing
from ovphysx.description import Floats, SceneDescription
from ovphysx.geometry.poses import IDENTITY
from ovphysx.geometry.skins import Skin
from ovphysx.model import paths
from ovphysx.rendering.pieces import STATIC, Piece, are_covered
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.appearance import own_color
from ovphysx.usd.visuals import RECORDED_DEFORMABLE, Visuals, recorded_worlds
from ovphysx.view.grid import Grid
from ovphysx.view.shown import VisibleWorlds

_NPZ_VERSION = 1


class Recording(Protocol):
    times: Floats  # of its frames, in seconds from 0
    pieces: list[Piece]
    grid: Grid
    warnings: list[str]

    def poses(self, seconds: float) -> Floats:
        """Those of the pieces' parents."""

    def skins(self, seconds: float) -> dict[int, Skin]:
        """Those of the deformables."""


class _HiddenColliders(Visuals):
    """The shapes of just these prims, whether they are visible or not."""

    def __init__(self, stage: Any, prims: set[str]) -> None:
        self._shown = {above for prim in prims for above in paths.lineage(prim)}
        super().__init__(stage)

    def is_shown(self, prim: Any, in_prototype: bool) -> bool:
        return in_prototype or str(prim.GetPath()) in self._shown


class UsdRecording:
    """As in a simulation, colliders stand in for a body that shows nothing, and for what no scenery covers."""

    def __init__(self, stage: Any, description: SceneDescription) -> None:
        self._visuals = visuals = Visuals(stage)
        self._sources = visuals, _HiddenColliders(stage, _unseen_colliders(visuals, description))
        self.warnings = [line for source in self._sources for line in source.warnings]
        codes = np.array([visuals.start, visuals.end, *stage.GetRootLayer().ListAllTimeSamples()])
        self.times = (
            np.unique(codes.clip(visuals.start, max(visuals.start, visuals.end))) - visuals.start
        ) / visuals.codes_per_second
        worlds, origins, roots = recorded_worlds(stage)
        self.grid = Grid(worlds, origins, visuals.up_axis, None)
        shapes = [each for source in self._sources for each in zip(source.shapes, source.may_move(), strict=True)]
        kinds, prims = {each.path: each.type for each in description.deformables}, visuals.recorded_deformables
        named = [(prim, prim.GetCustomDataByKey(RECORDED_DEFORMABLE)) for prim in prims]
        self._deformables = [(prim, Drawing.of(kinds[path])) for prim, path in named if path in kinds]
        every = [shape.path for shape, _ in shapes] + [path for _, path in named if path in kinds]
        owners = paths.owners(np.array(every, object), roots).tolist()
        ranks = {world: iter(range(len(every))) for world in owners}  # so that clones have the same colours
        pieces = [
            Piece(
                shape.skin,
                shape.color,
                row if moves else STATIC,
                IDENTITY if moves else pose,
                next(ranks[world]),
                texture=shape.texture,
                world=world,
            )
            for row, ((shape, moves), pose, world) in enumerate(zip(shapes, self.poses(0), owners, strict=False))
        ]
        shown, revealed = pieces[: len(visuals.shapes)], pieces[len(visuals.shapes) :]
        still = [piece for piece in revealed if piece.parent == STATIC]
        scenery = [piece for piece, shape in zip(shown, visuals.shapes, strict=True) if not shape.is_physical]
        covered = are_covered(still, [piece for piece in scenery if piece.parent == STATIC])
        self.pieces = [*shown, *(piece for piece in revealed if piece.parent != STATIC), *compress(still, ~covered)]
        for (number, skin), (prim, _), world in zip(
            self.skins(0).items(), self._deformables, owners[len(shapes) :], strict=True
        ):
            self.pieces.append(Piece(skin, own_color(prim), STATIC, IDENTITY, next(ranks[world]), number, world=world))

    def skins(self, seconds: float) -> dict[int, Skin]:
        time = self._code(seconds)
        drawn = (drawing.skin(np.array(prim.GetAttribute("points").Get(time))) for prim, drawing in self._deformables)
        return dict(enumerate(drawn))

    def poses(self, seconds: float) -> Floats:
        time = self._code(seconds)
        return np.vstack([source.poses(time) for source in self._sources if source.shapes] or [np.zeros((0, 7))])

    def _code(self, seconds: float) -> float:
        return self._visuals.start + seconds * self._visuals.codes_per_second


def _unseen_colliders(visuals: Visuals, description: SceneDescription) -> set[str]:
    """The prims of those that are not visible, and on no body or in no point instancer that shows something."""
    bodies, colliders = paths.prims_of(description.bodies["path"]), paths.prims_of(description.colliders["path"])
    seen = {str(shape.instancer.GetPath()) if shape.instancer else shape.path for shape in visuals.shapes}
    seen.update(filter(None, visuals.carriers(set(bodies))), (each.path for each in description.deformables))
    owners = np.append(bodies, "")[description.colliders["body"]]
    return {prim for prim, owner in zip(colliders, owners, strict=True) if prim not in seen and owner not in seen}


class Arrays:
    """What an .npz recording holds."""

    def __init__(self, path: str) -> None:
        self.name = path
        with files.reading(path) as file:
            try:
                with np.load(file) as archive:
                    version = int(archive["version"])
                    self.times, self.poses, self.worlds = (archive[key] for key in ("times", "poses", "worlds"))
                    self.paths, self.owners = archive["body_paths"], archive["body_worlds"]
                    self.origins = archive.get("world_origins", np.zeros((len(self.worlds), 3)))
                    self.nodes = archive.get("nodal_positions", np.zeros((len(self.times), 0, 3)))
                    scene = str(archive.get("scene", ""))
                if self.poses.shape != (len(self.times), len(self.paths), 7) or not len(self.times):
                    raise ValueError("its poses do not fit its times and bodies")
            except (OSError, ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile) as error:
                raise PhysXValueError(f"{path}: is damaged, or no recording: {files.one_line(str(error))}") from None
        if version > _NPZ_VERSION:
            raise PhysXValueError(f"{path}: is of version {version}, and this ovphysx reads {_NPZ_VERSION}: upgrade it")
        self.scene = scene and os.path.normpath(files.destination(path).parent / scene)


class ArrayRecording:
    """Each recorded world is drawn as a copy of the one in `scene`."""

    def __init__(self, arrays: Arrays, scene: VisibleWorlds, most_worlds: int) -> None:
        self._arrays, self.times, self.warnings = arrays, arrays.times - arrays.times[0], scene.looks.warnings
        worlds, placed = arrays.worlds[:most_worlds], scene.engine.layout.deformables
        self.grid = Grid(worlds, arrays.origins[:most_worlds], scene.grid.up_axis, None)
        self.pieces, self._drawings = list[Piece](), list[tuple[Drawing, slice]]()
        looks, nodes, names = scene.pieces(False), 0, [path.rpartition("/")[2] for path in scene.paths]
        if arrays.nodes.shape[1] != len(arrays.worlds) * placed.particle_counts.sum():
            raise PhysXValueError(f"{arrays.name}: its deformables are not those of the scene")
        for world, origin in zip(worlds.tolist(), arrays.origins, strict=False):
            rows = np.flatnonzero(arrays.owners == world)
            if len(rows) != len(names) or not all(map(_is_copy, arrays.paths[rows], names)):
                raise PhysXValueError(
                    f"{arrays.name}: the {len(rows)} bodies of its world {world} are not the {len(names)} of the scene"
                )
            numbers = dict(zip(placed.shapes.tolist(), range(len(self._drawings), 2**31), strict=False))
            for row, count in enumerate(placed.particle_counts.tolist()):
                self._drawings.append((Drawing.of(placed.type_of(row)), slice(nodes, nodes := nodes + count)))
            for piece in (each._replace(world=world, shape=-1) for each in looks):
                if piece.deformable is not None:
                    number = numbers[piece.deformable]
                    self.pieces.append(piece._replace(deformable=number, skin=self._skin(number, 0)))
                elif piece.parent == STATIC:
                    self.pieces.append(piece._replace(pose=piece.pose + np.pad(origin, (0, 4))))
                else:
                    self.pieces.append(piece._replace(parent=int(rows[piece.parent])))

    def poses(self, seconds: float) -> Floats:
        return np.asarray(self._arrays.poses[frame_at(self.times, seconds)], float)

    def skins(self, seconds: float) -> dict[int, Skin]:
        return {number: self._skin(number, frame_at(self.times, seconds)) for number in range(len(self._drawings))}

    def _skin(self, number: int, frame: int) -> Skin:
        drawing, nodes = self._drawings[number]
        return drawing.skin(self._arrays.nodes[frame, nodes])


def _is_copy(path: str, name: str) -> bool:
    """A body that is itself the root of a world has another name in each clone, mostly by its number."""
    return path.rpartition("/")[2].rstrip("0123456789") == name.rstrip("0123456789")


def frame_at(times: Floats, seconds: float) -> int:
    return int(np.abs(times - seconds).argmin())
