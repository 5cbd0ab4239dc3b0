"""The pieces that chosen worlds are drawn from: their colliders, or the visible shapes of their stages."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np

from ovphysx import PhysXError, TensorBinding, TensorType
from ovphysx.deformables.drawing import Drawing
from ovphysx.description import Floats, Hull, Mesh, ShapeKind
from ovphysx.engine import Engine
from ovphysx.geometry import poses
from ovphysx.geometry.round import Round
from ovphysx.geometry.skins import Skin, box_skin, convex_skin, round_skin
from ovphysx.model import paths
from ovphysx.model.table import Column
from ovphysx.recording.parts import find_parts
from ovphysx.rendering.pieces import EVERY_WORLD, STATIC, Piece, are_covered
from ovphysx.runtime.internals import SceneInternals
from ovphysx.runtime.stages import Source
from ovphysx.tensors.foreign import to_host
from ovphysx.usd.appearance import Color
from ovphysx.usd.recording.parts import Part
from ovphysx.usd.visuals import Visuals, collider_colors


class StageLooks:
    """The visual meshes of a stage, by paths in that stage. It has none if the file has changed since loading."""

    def __init__(self, scene: SceneInternals, source: Source) -> None:
        description = source.description
        self.warnings: list[str] = []
        self._colliders = list(set(paths.prims_of(description.colliders["path"])))
        self.on_bodies: dict[str, list[Piece]] = defaultdict(list)
        self.scenery: list[tuple[str, Piece]] = []  # each with its prim
        # The visible shapes of static colliders, in the frame of each one's first shape. A point instance has none.
        self.on_colliders: dict[str, list[Piece]] = {}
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
        frames = dict(zip(description.colliders["path"][::-1], description.colliders["pose"][::-1], strict=True))
        for shape, prim, body, collider, pose in zip(visuals.shapes, prims, bodies, colliders, places, strict=True):
            piece = Piece(shape.skin, shape.color, STATIC, pose, texture=shape.texture, path=shape.path)
            if body:
                self.on_bodies[body].append(piece._replace(pose=poses.relative(visuals.pose_of(body), pose)))
            elif shape.is_physical and collider >= 0:
                own = self.on_colliders.setdefault(owner := self._colliders[collider], [])
                if owner in frames and not shape.instancer:
                    own.append(piece._replace(pose=poses.relative(frames[owner], pose)))
            elif not (shape.is_physical and shape.instancer):
                self.scenery.append((prim, piece))

    @cached_property
    def colors(self) -> dict[str, Color | None]:
        """By the prims of colliders."""
        if not self._visuals:
            return {}
        return dict(zip(self._colliders, collider_colors(self._visuals.stage, self._colliders), strict=True))


class Nodes:
    """The deformables of some worlds, as they are now."""

    def __init__(self, engine: Engine, worlds: Column) -> None:
        self._placed, kind = engine.layout.deformables, TensorType.DEFORMABLE_SIM_NODAL_POSITION
        self._rows = np.flatnonzero(np.isin(self._placed.worlds, worlds))
        self._binding = TensorBinding(engine, engine.layout, self._rows, kind)

    def points(self) -> Floats:
        return np.vstack([np.zeros((0, 3)), *(nodes for _, nodes in self._each())])

    def skins(self) -> dict[int, Skin]:
        """By the rows of their shapes."""
        return {
            int(self._placed.shapes[row]): Drawing.of(self._placed.type_of(row)).skin(it) for row, it in self._each()
        }

    def _each(self) -> Iterator[tuple[int, Floats]]:
        for row, nodes in zip(self._rows.tolist(), to_host(self._binding) if len(self._rows) else (), strict=True):
            yield row, nodes[: self._placed.particle_counts[row]]


class Looks:
    """The render geometry of some worlds. `bodies` are the visible rows, and a piece's parent indexes them."""

    def __init__(self, scene: SceneInternals, worlds: Column, bodies: Column) -> None:
        self._engine, self._worlds, self._bodies = scene.engine(), worlds, bodies
        self._prefixes = {handle: source.prefix for handle, source in scene.sources.items()}
        self._stages = {handle: StageLooks(scene, source) for handle, source in scene.sources.items()}
        self.drawing_warnings = [line for stage in self._stages.values() for line in stage.warnings]
        self.warnings = [
            line for it in scene.sources.values() for line in it.description.warnings
        ] + self.drawing_warnings
        self.nodes = Nodes(self._engine, worlds)

    def colliders(self, worlds: Column) -> list[Piece]:
        """Return the colliders of some of the visible worlds, and the shared ones."""
        return [piece for piece, _ in self._colliders(worlds)]

    def visuals(self) -> list[Piece]:
        """Return the visual meshes. Colliders stand in for bodies and static shapes that have none."""
        rows = self._engine.layout.body_order[self._bodies]
        parts = find_parts(self._engine.structure, self._prefixes, rows, self._worlds.tolist())
        scenery = [placed for part in parts for placed in self._scenery_of(part)]
        colliders = list(self._colliders(self._worlds))
        shapes = {(piece.parent, piece.path): piece.shape for piece, _ in colliders}
        pieces = [
            self._on_body(place, piece._replace(shape=shapes.get((place, piece.path), -1)))
            for part in parts
            for path, place in part.bodies.items()
            for piece in self._stages[part.handle].on_bodies.get(path, ())
        ]
        seen, hidden = {piece.parent for piece in pieces}, defaultdict(list)
        for piece, shown in colliders:
            if shown is None:
                hidden[piece.world].append(piece)
            elif piece.parent not in seen:
                pieces += shown
        for world, own in hidden.items():
            met = [piece for piece in scenery if world == EVERY_WORLD or piece.world in (world, EVERY_WORLD)]
            pieces += compress(own, ~are_covered(own, met))
        return scenery + pieces

    def _scenery_of(self, part: Part) -> Iterator[Piece]:
        """A clone has a copy of the scenery in its source, as in a recording."""
        scenery = self._stages[part.handle].scenery
        prims = np.array([prim for prim, _ in scenery], object)
        rows = np.flatnonzero(paths.within(prims, part.source))
        copies = paths.moved(prims[rows], part.source, [part.target.rstrip("/")])
        worlds = paths.owners(copies, self._engine.structure.roots)
        is_shown = np.isin(worlds, [*self._worlds, EVERY_WORLD])
        for row, world in zip(rows[is_shown].tolist(), worlds[is_shown].tolist(), strict=True):
            piece = scenery[row][1]
            yield piece._replace(pose=poses.compose(part.motion, piece.pose), world=world)

    def _on_body(self, place: int, piece: Piece) -> Piece:
        """Attach a piece to a body. A body and its clones get the same palette colour."""
        layout, row = self._engine.layout, self._bodies[place]
        world = int(layout.worlds[row])
        piece = piece._replace(parent=place, palette_index=int(row - layout.first_body[world]))
        return piece._replace(world=EVERY_WORLD if layout.shared[row] else world)

    def _colliders(self, worlds: Column) -> Iterator[tuple[Piece, list[Piece] | None]]:
        """Yield each collider with what shows it, which is None for a static one that its stage hides."""
        layout, model = self._engine.layout, self._engine.structure
        rows = np.flatnonzero(np.isin(layout.shape_worlds, [*worlds, model.world_count]))
        shapes, skins = model.shapes.take(layout.shape_order[rows]), dict[Hashable, Skin | None]()
        deformed, dressed, prims = self.nodes.skins(), set[str](), paths.prims_of(shapes["stage_path"])
        for at, (row, size, prim) in enumerate(zip(rows.tolist(), self.sizes(rows), prims, strict=True)):
            stage, world = self._stages[shapes["handle"][at]], int(layout.shape_worlds[row])
            piece = Piece(None, stage.colors.get(prim), STATIC, poses.IDENTITY, path=prim)
            piece = piece._replace(world=EVERY_WORLD if world == model.world_count else world)
            if row in deformed:
                piece = piece._replace(
                    skin=deformed[row], palette_index=row - layout.first_shape[world], deformable=row
                )
                yield piece, [piece]
                continue
            form = int(size["kind"]), tuple(size["half_extents"]), float(size["radius"])
            asset, stretch, center = shapes["hull"][at] or shapes["mesh"][at], size["loaded_stretch"], size["center"]
            if (key := (form, asset, stretch.tobytes(), center.tobytes())) not in skins:
                skins[key] = (skin := _skin(*form, asset)) and _shifted(skin.stretched(np.diag(stretch)), center)
            body, frame = layout.shape_bodies[row], shapes["pose"][at].copy()
            frame[:3] += 0 if body >= 0 else model.origins[world]
            # About the origin of its prim, as that is what a scale keeps in place.
            pose = poses.compose(frame, np.r_[-center, poses.IDENTITY[3:]])
            piece = piece._replace(skin=skins[key], pose=pose, shape=row, axis=int(size["axis"]))
            if body >= 0:
                piece = self._on_body(int(np.searchsorted(self._bodies, body)), piece)
            shown = [piece] if body >= 0 or prim in stage.on_colliders else None
            if body < 0 and (own := stage.on_colliders.get(prim)):
                shown = [
                    each._replace(
                        pose=poses.compose(frame, each.pose), world=piece.world, shape=row if each.path == prim else -1
                    )
                    for each in ([] if shapes["path"][at] in dressed else own)
                ]
                dressed.add(shapes["path"][at])
            yield piece, shown

    def sizes(self, rows: Column | slice) -> Column:
        """Download the `Sizing` of some shapes."""
        with self._engine.storage.memory.active():
            self._engine.accept_writes()
            return np.asarray(self._engine.storage.download("sizing")[rows])


def _shifted(skin: Skin, by: Floats) -> Skin:
    return replace(skin, points=skin.points + by, solid=None) if by.any() else skin


def _skin(kind: int, half: tuple[float, ...], radius: float, asset: Hull | Mesh | None) -> Skin | None:
    if isinstance(asset, Mesh):
        return Skin(asset.vertices.astype(float), asset.triangles.astype(np.intp))
    if isinstance(asset, Hull):
        return convex_skin(asset.vertices)
    if kind == ShapeKind.BOX:
        return box_skin(half)
    if kind in (ShapeKind.CYLINDER, ShapeKind.CONE):
        return round_skin(Round(1, 1, float(kind == ShapeKind.CYLINDER), capped=False)).stretched(np.diag(half))
    return None if kind == ShapeKind.PLANE else round_skin(Round(float(half[0]), radius, radius, capped=True))
