"""Instanced drawing: one batch for all the pieces that have the same skin."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.geometry.skins import Skin
from ovphysx.model.table import Column
from ovphysx.view.pieces import STATIC, Piece, bounds, placed

# Linear, as USD's colours are, and as Viser takes those of instances.
_PALETTE = ((0.08, 0.27, 0.7), (0.85, 0.28, 0.03), (0.1, 0.45, 0.17), (0.7, 0.1, 0.1), (0.33, 0.2, 0.6))
_GAMMA = 2.2  # it takes the colour of a single mesh in sRGB
_GREY = (0.45, 0.45, 0.45)
_GRID_DEPTH = 1e-3  # in radii of the scene, so that a floor that is drawn on the plane covers it
_names = count()


class _Batch(NamedTuple):
    handle: Any
    parents: Column
    poses: Floats


class Canvas:
    """`on_batch(handle, parents)` is called for each batch that moves, with the parent of each of its instances."""

    def __init__(
        self,
        server: Any,
        pieces: Sequence[Piece],
        parents: Floats,
        on_batch: Callable[[Any, Column], None] = lambda *_: None,
    ) -> None:
        self._scene, self._moving = server.scene, list[_Batch]()
        self._root = self._scene.add_frame(f"/canvas_{next(_names)}", show_axes=False)
        box = bounds(pieces, parents)
        self.centre, self.radius = box.mean(axis=0), float(np.linalg.norm(box[1] - box[0])) / 2 * 1.1 or 1.0
        groups: dict[tuple[Skin | None, bool], list[Piece]] = defaultdict(list)
        for piece in pieces:
            if piece.deformable is None:
                groups[piece.skin, piece.parent != STATIC].append(piece)
        self._deforming = [(it.deformable, self._add_mesh(it)) for it in pieces if it.deformable is not None]
        for (skin, moves), group in groups.items():
            if skin is None:
                self._add_planes(placed(group, parents))
            elif len(skin.triangles):
                handle = self._add_batch(skin, group, placed(group, parents))
                if moves:
                    rows = np.array([piece.parent for piece in group])
                    self._moving.append(_Batch(handle, rows, np.array([piece.pose for piece in group])))
                    on_batch(handle, rows)

    def move(self, parents: Floats, skins: Mapping[int, Skin]) -> None:
        """`skins` are those of the deformables."""
        for number, handle in self._deforming:
            handle.vertices = skins[number].points.astype(np.float32)
        for batch in self._moving:
            moved = _drawable(poses.compose(parents[batch.parents], batch.poses))
            batch.handle.batched_wxyzs, batch.handle.batched_positions = moved

    def remove(self) -> None:
        self._root.remove()

    def _add_mesh(self, piece: Piece) -> Any:
        assert piece.skin
        return self._scene.add_mesh_simple(
            f"{self._root.name}/{next(_names)}",
            piece.skin.points.astype(np.float32),
            piece.skin.triangles.astype(np.uint32),
            color=tuple(round(255 * part ** (1 / _GAMMA)) for part in _shown_color(piece)),
            flat_shading=not piece.skin.is_smooth,
            side="double",
            position=piece.pose[:3],
        )

    def _add_batch(self, skin: Skin, group: Sequence[Piece], places: Floats) -> Any:
        return self._scene.add_batched_meshes_simple(
            f"{self._root.name}/{next(_names)}",
            skin.points.astype(np.float32),
            skin.triangles.astype(np.uint32),
            *_drawable(places),
            batched_colors=(255 * np.array([_shown_color(piece) for piece in group])).round().astype(np.uint8),
            flat_shading=not skin.is_smooth,
            side="double",
            lod="off",
            cast_shadow=group[0].parent != STATIC,  # a floor would shade its own copies
        )

    def _add_planes(self, places: Floats) -> None:
        """Draws a grid for each distinct plane, since the planes of several worlds often coincide."""
        normals = poses.rotate(places[:, 3:], np.array([0.0, 0, 1]))
        equations = np.column_stack([normals, (normals * places[:, :3]).sum(axis=1) / self.radius])
        cell = 10.0 ** np.floor(np.log10(self.radius / 2))
        for pose in places[np.unique(equations.round(4) + 0.0, axis=0, return_index=True)[1]]:
            self._scene.add_grid(
                f"{self._root.name}/{next(_names)}",
                width=20 * self.radius,
                height=20 * self.radius,
                infinite_grid=True,
                cell_size=cell,
                section_size=5 * cell,
                fade_distance=12 * self.radius,
                position=pose[:3] - poses.rotate(pose[3:], np.array([0, 0, _GRID_DEPTH * self.radius])),
                wxyz=np.roll(pose[3:], 1),
            )


def _shown_color(piece: Piece) -> Floats:
    is_still = piece.parent == STATIC and piece.deformable is None
    return np.array(piece.color or (_GREY if is_still else _PALETTE[piece.palette_index % len(_PALETTE)]))


def _drawable(places: Floats) -> tuple[Any, Any]:
    """Returns wxyz quaternions and positions in float32, as Viser takes them."""
    places = places.astype(np.float32)
    return np.roll(places[:, 3:], 1, axis=1), places[:, :3].copy()
