"""The pieces that chosen worlds are drawn from: their colliders, or the visible shapes of their stages."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property

import numpy as np

from ovphysx import PhysX, PhysXError
from ovphysx.description import Hull, Mesh, ShapeKind
from ovphysx.geometry.round import Round
from ovphysx.geometry.skins import Skin, convex_skin, round_skin
from ovphysx.geometry.solids import CORNERS
from ovphysx.model import poses
from ovphysx.model.paths import prims_of
from ovphysx.model.table import Column
from ovphysx.runtime.sources import Source
from ovphysx.usd.colors import Color, collider_colors
from ovphysx.usd.visuals import Visuals
from ovphysx.view.canvas import Piece

Placed = tuple[int, Piece]  # with its world, or `EVERY_WORLD`
EVERY_WORLD = -1


class _StageLooks:
    """Of one loaded stage. If its file has changed since, only its colliders are drawn."""

    def __init__(self, physx: PhysX, source: Source) -> None:
        self.warnings, self._description = list(source.description.warnings), source.description
        self.prefix = source.prefix
        self.on_bodies: dict[str, list[Piece]] = defaultdict(list)
        self.scenery: list[Piece] = []
        self._visuals: Visuals | None = None
        try:
            self._visuals = visuals = Visuals(physx._open(source))
        except PhysXError as error:
            self.warnings.append(f"Only colliders are drawn: {error}")
            return
        self.warnings += visuals.warnings
        carriers = visuals.carriers(set(source.description.bodies["path"]))
        for shape, body, pose in zip(visuals.shapes, carriers, visuals.poses(visuals.start), strict=True):
            if body:
                self.on_bodies[body].append(
                    Piece(shape.skin, shape.color, 0, poses.relative(visuals.pose_of(body), pose))
                )
            elif not shape.is_physical:
                self.scenery.append(Piece(shape.skin, shape.color, -1, pose))

    @cached_property
    def colors(self) -> dict[str, Color | None]:
        paths = list(set(prims_of(self._description.colliders["path"])))
        return dict(zip(paths, collider_colors(self._visuals.stage, paths), strict=True)) if self._visuals else {}

    @cached_property
    def _shown(self) -> set[str]:
        return {shape.path for shape in self._visuals.shapes} if self._visuals else set()

    def hides(self, collider: str) -> bool:
        """Whether a static collider is an unseen stand-in for scenery."""
        return bool(self.scenery) and "[" not in collider and collider not in self._shown


class Looks:
    """`bodies` are the rows that are shown, and a piece's carrier is a place among them."""

    def __init__(self, physx: PhysX, worlds: Column, bodies: Column) -> None:
        self._engine, self._worlds, self._bodies = physx._running(), worlds, bodies
        self._stages = {handle: _StageLooks(physx, source) for handle, source in physx._sources.items()}
        self.warnings = [line for stage in self._stages.values() for line in stage.warnings]

    def colliders(self) -> list[Placed]:
        return [(world, piece) for world, piece, _ in self._colliders()]

    def visuals(self) -> list[Placed]:
        """A body that shows nothing is drawn as its colliders."""
        layout, table = self._engine.layout, self._engine.structure.bodies
        pieces: list[Placed] = [(EVERY_WORLD, piece) for stage in self._stages.values() for piece in stage.scenery]
        for place, row in enumerate(layout.body_order[self._bodies]):
            own = self._stages[table["handle"][row]].on_bodies.get(table["stage_path"][row], ())
            pieces += [(self._world_of(place), it._replace(carrier=place, shade=self._shade(place))) for it in own]
        seen = {piece.carrier for _, piece in pieces} - {-1}
        return pieces + [
            (world, piece)
            for world, piece, is_hidden in self._colliders()
            if not is_hidden and piece.carrier not in seen
        ]

    def _world_of(self, place: int) -> int:
        layout, row = self._engine.layout, self._bodies[place]
        return EVERY_WORLD if layout.shared[row] else int(layout.worlds[row])

    def _shade(self, place: int) -> int:
        """The same for a body and its clones."""
        layout, row = self._engine.layout, self._bodies[place]
        return int(row - layout.first_body[layout.worlds[row]])

    def _colliders(self) -> Iterator[tuple[int, Piece, bool]]:
        layout, model = self._engine.layout, self._engine.structure
        rows = np.flatnonzero(np.isin(layout.shape_worlds, [*self._worlds, model.world_count]))
        shapes, skins = model.shapes.take(layout.shape_order[rows]), dict[Hashable, Skin | None]()
        with self._engine.storage.memory.active():
            self._engine.accept_writes()
            sizes = self._engine.storage.download("sizing")[rows]
        lie_apart = np.ptp(model.origins[:-1], axis=0).any() if len(rows) else False
        for at, (row, size) in enumerate(zip(rows, sizes, strict=True)):
            axis, asset = int(size["axis"]), shapes["hull"][at] or shapes["mesh"][at]
            factor = np.roll(size["factor"], -axis)
            form = int(size["kind"]), tuple(size["half_extents"]), float(size["radius"]), asset
            if (key := (form, tuple(stretch := size["loaded_stretch"] * factor))) not in skins:
                skin = _skin(*form)
                skins[key] = skin and skin.stretched(np.diag(stretch))
            body, world, pose = layout.shape_bodies[row], layout.shape_worlds[row], shapes["pose"][at].copy()
            pose[:3] += poses.rotate(pose[3:], size["center"] * (factor - 1))
            stage, path = self._stages[shapes["handle"][at]], shapes["stage_path"][at]
            color = stage.colors.get(path.partition("[")[0])
            if body >= 0:
                place = int(np.searchsorted(self._bodies, body))
                yield self._world_of(place), Piece(skins[key], color, place, pose, self._shade(place)), False
            else:
                pose[:3] += model.origins[world]
                is_placed_copy = lie_apart and shapes["path"][at] != stage.prefix + path  # scenery is not copied there
                is_hidden = skins[key] is not None and stage.hides(path) and not is_placed_copy
                yield (
                    EVERY_WORLD if world == model.world_count else int(world),
                    Piece(skins[key], color, -1, pose),
                    is_hidden,
                )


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
