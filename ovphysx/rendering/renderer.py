"""Pictures of worlds that are all copies of the first, from the kernels of kernels/rendering."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovphysx.geometry.poses import Vector
from ovphysx.geometry.skins import Skin
from ovphysx.rendering.images import Mipmaps
from ovphysx.rendering.looks import Looks
from ovphysx.rendering.meshes import mesh_tables
from ovphysx.rendering.pieces import EVERY_WORLD, STATIC, Piece
from ovphysx.runtime.internals import SceneInternals
from ovphysx.runtime.queries import check_ray_count
from ovphysx.tensors.errors import PhysXValueError, warn
from ovphysx.tensors.render_records import COPY, FACET, FANOUT, PIECE, PLACED, VIEW, Form
from ovphysx.tensors.storage import Array, dtype_of, new_array

SKY = (0.7, 0.8, 0.9)
_IMAGES = {
    "color": ((3,), np.uint8),
    "depth": ((), np.float32),
    "normals": ((3,), np.float32),
    "segmentation": ((), np.int32),
}
_SQUARE = 4  # pixels, to a multiple of which the kernel pads each side


class Lens(NamedTuple):
    width: int
    height: int
    intrinsics: tuple[float, float, float, float]
    max_distance: float
    background: Vector = SKY
    samples: int = 1  # along each side of a pixel
    has_shadows: bool = True

    def check_size(self, worlds: int, subject: str) -> None:
        check_ray_count(worlds, (self.width + -self.width % _SQUARE) * (self.height + -self.height % _SQUARE), subject)


class Renderer:
    """`copies` has the words of a `COPY` for each piece of each world, whose colour and texture may be changed."""

    def __init__(
        self,
        scene: SceneInternals,
        mipmaps: Mipmaps,
        as_colliders: bool = False,
        dress: Callable[[list[Piece]], tuple[list[Piece], Sequence[int]]] = lambda pieces: (pieces, [0] * len(pieces)),
    ) -> None:
        """`dress` may change the pieces' colours, and gives their labels."""
        self._engine, self._memory, self._mipmaps = scene.engine(), scene.launcher, mipmaps
        layout, self.structure = self._engine.layout, self._engine.structure
        counts = np.bincount(layout.worlds[~layout.shared], minlength=self.structure.world_count)
        if np.ptp(counts) or np.ptp(np.diff(layout.first_shape)[:-1]):
            raise PhysXValueError(
                "pictures need worlds that are copies of the first, but their bodies or shapes differ"
            )
        rows, first = np.flatnonzero((layout.worlds == 0) | layout.shared), np.zeros(1, int)
        self.bodies = np.tile(rows, (len(counts), 1))  # the row of each parent of pieces, in each world
        self.bodies[:, ~layout.shared[rows]] = np.flatnonzero(~layout.shared).reshape(len(counts), -1)
        looks = Looks(scene, first, rows)
        placed = looks.colliders(first) if as_colliders else looks.visuals()
        for line in () if as_colliders else looks.drawing_warnings:
            warn(line)
        placed = [piece for piece in placed if piece.skin is None or len(piece.skin.triangles)]
        self.pieces, self.labels = dress(placed)
        is_shared = np.array([piece.world == EVERY_WORLD for piece in placed], bool)
        copies = self._copies(is_shared)
        with self._memory.active():
            self._pieces, *self._meshes = map(self._upload, self._tables(is_shared))
            self.copies = self._upload(copies)
            self._placed = new_array(self._memory, (*copies.shape, dtype_of(PLACED).itemsize), np.dtype(np.uint8))
            self._bounds = new_array(self._memory, (6 * copies.size + FANOUT,), np.dtype(np.float32))
        self._textures: tuple[int, tuple[Array, ...]] = 0, ()

    def render(
        self, lens: Lens, cameras: Array, lights: Array, outputs: Collection[str], carrier: int = -1
    ) -> dict[str, Array]:
        """Of the first worlds, with [n, 7] `cameras` and [n, lights, 8] words of a `LIGHT`, in each one's frame."""
        engine, memory, count = self._engine, self._memory, len(cameras)
        view = np.array([(*lens, carrier, count, len(self.pieces), lights.shape[1])], dtype_of(VIEW))
        if self._textures[0] != len(self._mipmaps):
            self._textures = len(self._mipmaps), tuple(map(self._upload, self._mipmaps.tables()))
        images = {
            name: memory.xp.empty((count, lens.height, lens.width, *channels), dtype)
            for name, (channels, dtype) in _IMAGES.items()
            if name in outputs
        }
        engine.locate_shapes() if len(engine.layout.deformables.worlds) else engine.accept_writes()
        tables = self._pieces, self.copies, self._placed, self._bounds, *self._meshes, *self._textures[1]
        given = (memory.xp.ascontiguousarray(each, np.float32) for each in (lights, cameras))
        request = memory.constant(view.view(np.int32)), *tables, *given, *map(images.get, _IMAGES)
        for program in ("place_pieces", "render"):
            engine.serve(program, *request)
        return images

    def _upload(self, table: NDArray[Any]) -> Array:
        """As words, with a few to spare, since the kernels read them four at a time."""
        words = np.ascontiguousarray(table).view(np.float32)
        array = new_array(self._memory, (words.size + FANOUT,), np.dtype(np.float32))[: words.size]
        array[...] = self._memory.xp.asarray(words.ravel())
        return array.reshape(*table.shape, table.dtype.itemsize // 4)

    def _copies(self, is_shared: NDArray[np.bool_]) -> NDArray[Any]:
        layout, count = self._engine.layout, self.structure.world_count
        copies = np.zeros((count, len(self.pieces)), dtype_of(COPY))
        for own, piece, shared in zip(copies.T, self.pieces, is_shared, strict=True):
            image, repeat = piece.texture or (None, 1)
            own["color"], own["image"], own["repeat"] = piece.plain_color, self._mipmaps.number_of(image), repeat
            own["body"] = -1 if piece.parent == STATIC else self.bodies[:, piece.parent]
            shape = piece.shape if piece.deformable is None else piece.deformable
            own["shape"] = shape if shared or shape < 0 else shape + layout.first_shape[:count]
        return copies

    def _tables(self, is_shared: NDArray[np.bool_]) -> list[NDArray[Any]]:
        """The pieces, and the nodes, leaves and facets of their meshes. Facet 0 is none."""
        records = np.zeros(len(self.pieces), dtype_of(PIECE))
        meshes: list[list[Any]] = [[np.zeros((0, width, FANOUT), np.float32)] for width in (6, 9)]
        meshes.append([np.zeros(1, dtype_of(FACET))])
        sizes, known = np.array([0, 0, 1]), dict[Skin, Any]()
        for number, piece in enumerate(self.pieces):
            own, skin = records[number], piece.skin
            if piece.deformable is not None or skin is None:
                own["form"], own["half_extents"] = Form.DEFORMABLE if skin else Form.PLANE, 0.5
            elif skin in known:
                records[number] = known[skin]
            elif skin.solid and np.linalg.det(skin.solid.axes):
                form, axes, half = skin.solid
                own["form"], own["to_unit"], own["half_length"] = form, np.linalg.inv(axes), half
                own["half_extents"] = np.abs(axes) @ (1 + half, 1, 1)
            else:
                tables, corners = mesh_tables(skin), skin.points[skin.triangles.ravel()]
                own["form"], own["is_one_sided"], own["root_children"] = Form.MESH, skin.is_convex, tables.root_children
                own["center"], own["half_extents"] = (corners.min(0) + corners.max(0)) / 2, np.ptp(corners, axis=0) / 2
                own["first_node"], own["first_leaf"], own["first_facet"] = sizes
                own["node_count"], own["leaf_facets"] = len(tables.nodes), len(tables.facets) // len(tables.leaves)
                for rows, more in zip(meshes, tables, strict=False):
                    rows.append(more)
                sizes, known[skin] = sizes + [len(each) for each in tables[:3]], own
            is_own_scenery = piece.parent == STATIC and piece.deformable is None and not is_shared[number]
            own["position"] = piece.pose[:3] - is_own_scenery * self.structure.origins[0]
            own["rotation"], own["axis"] = piece.pose[3:], piece.axis
        records["is_shared"], records["label"] = is_shared, self.labels
        return [records, *map(np.concatenate, meshes)]
