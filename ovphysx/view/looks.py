"""The pieces that chosen worlds are drawn from: their colliders, or the visible shapes of their stages."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import compress

import numpy as np

from ovphysx import PhysXError, TensorBinding, TensorType
from ovphysx.deformables.drawing import Drawing
from ovphysx.deformables.tables import tables_of
from ovphysx.description import Hull, Mesh, ShapeKind
from ovphysx.geometry import poses
from ovphysx.geometry.round import Round
from ovphysx.geometry.skins import Skin, convex_skin, round_skin
from ovphysx.geometry.solids import CORNERS
from ovphysx.model import paths
from ovphysx.model.table import Column
from ovphysx.recording.parts import find_parts
from ovphysx.runtime.internals import SceneInternals
from ovphysx.runtime.stages import Source
from ovphysx.tensors.foreign import to_host
from ovphysx.usd.recording.parts import Part
from ovphysx.usd.visuals import Color, Visuals, collider_colors
from ovphysx.view.pieces import STATIC, Piece, are_covered

Placed = tuple[int, Piece]  # with its world, or `EVERY_WORLD`
EVERY_WORLD = -1


class StageLooks:
    """The visual meshes of a stage, by paths in that stage. It has none if the file has changed since loading."""

    def __init__(self, scene: SceneInternals, source: Source) -> None:
        description = source.description
        self.warnings = list(description.warnings)
        self._colliders = list(set(paths.prims_of(description.colliders["path"])))
        self.on_bodies: dict[str, list[Piece]] = defaultdict(list)
        self.scenery: list[tuple[str, Piece]] = []  # each with its prim
        self.visible_colliders: set[str] = set()  # of those that are static
        self._visuals: Visuals | None = None
        try:
            self._visuals = visuals = Visuals(
                scene.open_stage(source), {it.body_path for it in description.deformables}
            )
        except PhysXError as error:
            self.warnings.append(f"Only colliders are drawn: {error}")
            return
        self.warnings += visuals.warnings
        prims = [str(shape.instancer.GetPath()) if shape.instancer else shape.path for shape in visuals.shapes]
        colliders = paths.owners(np.array(prims, object), {path: row for row, path in enumerate(self._colliders)})
        bodies, places = visuals.carriers(set(description.bodies["path"])), visuals.poses(visuals.start)
        for shape, prim, body, collider, pose in zip(visuals.shapes, prims, bodies, colliders, places, strict=True):
            if body:
                on_body = poses.relative(visuals.pose_of(body), pose)
                self.on_bodies[body].append(Piece(shape.skin, shape.color, 0, on_body))
            elif shape.is_physical and collider >= 0:
                self.visible_colliders.add(self._colliders[collider])
            elif not (shape.is_physical and shape.instancer):
                self.scenery.append((prim, Piece(shape.skin, shape.color, STATIC, pose)))

    @cached_property
    def colors(self) -> dict[str, Color | None]:
        """By the prims of colliders."""
        if not self._visuals:
            return {}
        return dict(zip(self._colliders, collider_colors(self._visuals.stage, self._colliders), strict=True))


class Looks:
    """The render geometry of some worlds. `bodies` are the visible rows, and a piece's parent indexes them."""

    def __init__(self, scene: SceneInternals, worlds: Column, bodies: Column) -> None:
        self._engine, self._worlds, self._bodies = scene.engine(), worlds, bodies
        self._prefixes = {handle: source.prefix for handle, source in scene.sources.items()}
        self._stages = {handle: StageLooks(scene, source) for handle, source in scene.sources.items()}
        self.warnings = [line for stage in self._stages.values() for line in stage.warnings]
        layout = self._engine.layout
        self._deformables = np.flatnonzero(np.isin(layout.deformables.worlds, worlds))
        self._nodes = TensorBinding(self._engine, layout, self._deformables, TensorType.DEFORMABLE_SIM_NODAL_POSITION)

    def deformed_skins(self) -> dict[int, Skin]:
        """Return those of the visible deformables as they are now, by the rows of their shapes."""
        placed, skins = self._engine.layout.deformables, {}
        for row, nodes in zip(self._deformables, to_host(self._nodes) if len(self._deformables) else (), strict=True):
            kind = placed.type_of(row)
            skins[int(placed.shapes[row])] = Drawing(tables_of(kind).surface, kind.radius).skin(nodes[: len(kind.rest)])
        return skins

    def colliders(self, worlds: Column) -> list[Placed]:
        """Return the colliders of some of the visible worlds, and the shared ones."""
        return [(world, piece) for world, piece, _ in self._colliders(worlds)]

    def visuals(self) -> list[Placed]:
        """Return the visual meshes. Colliders stand in for bodies and static shapes that have none."""
        rows = self._engine.layout.body_order[self._bodies]
        parts = find_parts(self._engine.structure, self._prefixes, rows, self._worlds.tolist())
        scenery = [placed for part in parts for placed in self._scenery_of(part)]
        pieces = [
            self._on_body(place, piece)
            for part in parts
            for path, place in part.bodies.items()
            for piece in self._stages[part.handle].on_bodies.get(path, ())
        ]
        seen, hidden = {piece.parent for _, piece in pieces}, defaultdict(list)
        for world, piece, is_hidden in self._colliders(self._worlds):
            if is_hidden:
                hidden[world].append(piece)
            elif piece.parent not in seen:
                pieces.append((world, piece))
        for world, colliders in hidden.items():
            met = [piece for own, piece in scenery if world == EVERY_WORLD or own in (world, EVERY_WORLD)]
            pieces += [(world, piece) for piece in compress(colliders, ~are_covered(colliders, met))]
        return scenery + pieces

    def _scenery_of(self, part: Part) -> Iterator[Placed]:
        """A clone has a copy of the scenery in its source, as in a recording."""
        scenery = self._stages[part.handle].scenery
        prims = np.array([prim for prim, _ in scenery], object)
        rows = np.flatnonzero(paths.within(prims, part.source))
        copies = paths.moved(prims[rows], part.source, [part.target.rstrip("/")])
        worlds = paths.owners(copies, self._engine.structure.roots)
        is_shown = np.isin(worlds, [*self._worlds, EVERY_WORLD])
        for row, world in zip(rows[is_shown].tolist(), worlds[is_shown].tolist(), strict=True):
            piece = scenery[row][1]
            yield world, piece._replace(pose=poses.compose(part.motion, piece.pose))

    def _on_body(self, place: int, piece: Piece) -> Placed:
        """Attach a piece to a body. A body and its clones get the same palette colour."""
        layout, row = self._engine.layout, self._bodies[place]
        world = int(layout.worlds[row])
        piece = piece._replace(parent=place, palette_index=int(row - layout.first_body[world]))
        return EVERY_WORLD if layout.shared[row] else world, piece

    def _colliders(self, worlds: Column) -> Iterator[tuple[int, Piece, bool]]:
        """Yield each collider with its world, and whether it is a static one that its stage hides."""
        layout, model = self._engine.layout, self._engine.structure
        rows = np.flatnonzero(np.isin(layout.shape_worlds, [*worlds, model.world_count]))
        shapes, skins = model.shapes.take(layout.shape_order[rows]), dict[Hashable, Skin | None]()
        with self._engine.storage.memory.active():
            self._engine.accept_writes()
            sizes = self._engine.storage.download("sizing")[rows]
        deformed = self.deformed_skins()
        for at, (row, size, prim) in enumerate(zip(rows, sizes, paths.prims_of(shapes["stage_path"]), strict=True)):
            stage, world = self._stages[shapes["handle"][at]], int(layout.shape_worlds[row])
            if row in deformed:
                number = int(row - np.searchsorted(layout.shape_worlds, world))
                yield (
                    world,
                    Piece(deformed[int(row)], stage.colors.get(prim), STATIC, poses.IDENTITY, number, int(row)),
                    False,
                )
                continue
            axis, asset = int(size["axis"]), shapes["hull"][at] or shapes["mesh"][at]
            factor = np.roll(size["factor"], -axis)
            form = int(size["kind"]), tuple(size["half_extents"]), float(size["radius"]), asset
            if (key := (form, tuple(stretch := size["loaded_stretch"] * factor))) not in skins:
                skin = _skin(*form)
                skins[key] = skin and skin.stretched(np.diag(stretch))
            body, pose = layout.shape_bodies[row], shapes["pose"][at].copy()
            pose[:3] += poses.rotate(pose[3:], size["center"] * (factor - 1))
            piece = Piece(skins[key], stage.colors.get(prim), STATIC, pose)
            if body >= 0:
                yield *self._on_body(int(np.searchsorted(self._bodies, body)), piece), False
            else:
                pose[:3] += model.origins[world]
                yield EVERY_WORLD if world == model.world_count else world, piece, prim not in stage.visible_colliders


def _skin(kind: int, half: tuple[float, ...], radius: float, asset: Hull | Mesh | None) -> Skin | None:
    if isinstance(asset, Mesh):
        return Skin(asset.vertices.astype(float), asset.triangles.astype(np.intp))
    if isinstance(asset, Hull):
        return convex_skin(asset.vertices)
    if kind == ShapeKind.BOX:
        return convex_skin(CORNERS * half)
    if kind in (ShapeKind.CYLINDER, ShapeKind.CONE):
        return round_skin(Round(1, 1, float(kind == ShapeKind.CYLINDER), capped=False)).stretched(np.diag(half))
    return None if kind == ShapeKind.PLANE else round_skin(Round(float(half[0]), radius, radius, capped=True))
