"""Instanced drawing: one batch for all the pieces that look alike."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ovphysx.description import Floats
from ovphysx.extras import require
from ovphysx.geometry import poses
from ovphysx.geometry.skins import Skin
from ovphysx.geometry.textures import Texture, box_projection
from ovphysx.model.table import Column
from ovphysx.rendering.pieces import STATIC, Piece, placed

_GAMMA = 2.2  # Viser takes the colours of instances as linear, as USD's are, but that of a single mesh in sRGB
_GRID_DEPTH = 4e-3  # in radii of the scene, so that a floor that is drawn on the plane covers it
_NORMAL_DIGITS = 2
_names = count()


class _Batch(NamedTuple):
    handle: Any
    parents: Column
    poses: Floats
    worlds: Column
    shapes: Column
    axes: Column  # [pieces, 3]: into a shape's scale


class Canvas:
    """`on_batch(handle, parents)` is called for each batch that moves, with the parent of each of its instances."""

    def __init__(
        self,
        scene: Any,
        parent: str,
        pieces: Sequence[Piece],
        parents: Floats,
        radius: float,
        on_batch: Callable[[Any, Column], None],
    ) -> None:
        self._scene, self._batches, self._drawn = scene, list[_Batch](), np.zeros(0)
        self._root = scene.add_frame(f"{parent}/canvas_{next(_names)}", show_axes=False)
        groups: dict[Any, list[Piece]] = defaultdict(list)
        for piece in pieces:
            if piece.skin and len(piece.skin.triangles) and piece.deformable is None:
                is_painted = piece.texture or piece.skin.colors is not None
                groups[piece.skin, piece.parent != STATIC, is_painted and (piece.texture, piece.color)].append(piece)
        self._deforming = [(piece, self._add_mesh(piece)) for piece in pieces if piece.deformable is not None]
        self._add_planes(placed([piece for piece in pieces if piece.skin is None], parents), radius)
        for (skin, moves, is_painted), group in groups.items():
            handle = self._add_batch(skin, group, placed(group, parents), bool(is_painted))
            columns = zip(
                *((it.parent, it.pose, it.world, it.shape, (np.arange(3) + it.axis) % 3) for it in group), strict=True
            )
            self._batches.append(_Batch(handle, *map(np.array, columns)))
            if moves:
                on_batch(handle, self._batches[-1].parents)

    def move(self, parents: Floats, offsets: Floats, skins: Mapping[int, Skin], scales: Floats | None) -> None:
        """`skins` are those of the deformables, and `scales` those of all shapes."""
        for piece, handle in self._deforming:
            assert piece.deformable is not None
            handle.vertices = (skins[piece.deformable].points + offsets[piece.world]).astype(np.float32)
        frames, has_shifted = np.vstack([parents, poses.IDENTITY]), not np.array_equal(offsets, self._drawn)
        for batch in self._batches:
            if has_shifted or batch.parents[0] != STATIC:
                places = poses.compose(frames[batch.parents], batch.poses)
                places[:, :3] += offsets[batch.worlds]
                batch.handle.batched_wxyzs, batch.handle.batched_positions = _drawable(places)
            if scales is not None:
                own = np.where(batch.shapes[:, None] < 0, 1, scales[batch.shapes[:, None], batch.axes])
                batch.handle.batched_scales = own.astype(np.float32)
        self._drawn = offsets

    def remove(self) -> None:
        self._root.remove()

    def _name(self) -> str:
        return f"{self._root.name}/{next(_names)}"

    def _add_mesh(self, piece: Piece) -> Any:
        assert piece.skin
        return self._scene.add_mesh_simple(
            self._name(),
            piece.skin.points.astype(np.float32),
            piece.skin.triangles.astype(np.uint32),
            color=tuple(round(255 * part ** (1 / _GAMMA)) for part in piece.plain_color),
            flat_shading=not piece.skin.is_smooth,
            side="double",
        )

    def _add_batch(self, skin: Skin, group: Sequence[Piece], places: Floats, is_painted: bool) -> Any:
        options = {"lod": "off", "cast_shadow": group[0].parent != STATIC}  # a floor would shade itself
        options |= {"batched_scales": np.ones((len(group), 3), np.float32)}
        if is_painted:
            return self._scene.add_batched_meshes_trimesh(
                self._name(), _painted(skin, group[0]), *_drawable(places), **options
            )
        corners, triangles = _split(skin)
        return self._scene.add_batched_meshes_simple(
            self._name(),
            skin.points[skin.triangles.ravel()[corners]].astype(np.float32),
            triangles.astype(np.uint32),
            *_drawable(places),
            batched_colors=(255 * np.array([piece.plain_color for piece in group])).round().astype(np.uint8),
            side="double",
            **options,
        )

    def _add_planes(self, places: Floats, radius: float) -> None:
        """Draws a grid for each distinct plane, since the planes of several worlds often coincide."""
        normals = poses.rotate(places[:, 3:], np.array([0.0, 0, 1]))
        equations = np.column_stack([normals, (normals * places[:, :3]).sum(axis=1) / radius])
        cell = 10.0 ** np.floor(np.log10(radius / 2))
        for pose in places[np.unique(equations.round(4) + 0.0, axis=0, return_index=True)[1]]:
            self._scene.add_grid(
                self._name(),
                width=20 * radius,
                height=20 * radius,
                infinite_grid=True,
                cell_size=cell,
                section_size=5 * cell,
                fade_distance=12 * radius,
                position=pose[:3] - poses.rotate(pose[3:], np.array([0, 0, _GRID_DEPTH * radius])),
                wxyz=np.roll(pose[3:], 1),
            )


def _split(skin: Skin, *values: Floats) -> tuple[Column, Column]:
    """A vertex for each point, normal and value. Returns a corner of each, and the triangles among them."""
    parts = skin.triangles[..., None], skin.corner_normals.round(_NORMAL_DIGITS) + 0.0, *values
    rows = np.concatenate(parts, axis=2).reshape(skin.triangles.size, -1)
    _, corners, triangles = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_inverse=True)
    return corners, triangles.reshape(-1, 3)


def _painted(skin: Skin, piece: Piece) -> Any:
    """A trimesh with the piece's texture, or with the colours of its corners."""
    trimesh = require("trimesh", "view", "a texture in the viewer")
    values = np.asarray(_coordinates(skin, piece.texture) if piece.texture else skin.colors)
    corners, triangles = _split(skin, values)
    own, normals = values.reshape(skin.triangles.size, -1)[corners], skin.corner_normals.reshape(-1, 3)[corners]
    picture = piece.texture and Image.fromarray(np.concatenate(list(piece.texture.image.pixels)))
    material = trimesh.visual.material.PBRMaterial(
        baseColorTexture=picture, baseColorFactor=(*piece.plain_color, 1.0), metallicFactor=0.0, doubleSided=True
    )
    visual = trimesh.visual.TextureVisuals(own if picture else None, material)
    if not picture:
        visual.vertex_attributes["color"] = np.pad(
            np.rint(255 * own).astype(np.uint8), ((0, 0), (0, 1)), constant_values=255
        )
    points = skin.points[skin.triangles.ravel()[corners]]
    return trimesh.Trimesh(points, triangles, vertex_normals=normals, visual=visual, process=False)


def _coordinates(skin: Skin, texture: Texture) -> Floats:
    """Of each corner, in the image with its faces stacked."""
    if skin.uvs is not None:
        return np.asarray(skin.uvs * texture.repeat)
    corners = skin.points[skin.triangles]
    low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    uvs, faces = box_projection((2 * corners - low - high) / np.maximum(high - low, 1e-30), skin.corner_normals.sum(1))
    uvs = uvs * texture.repeat + 0.5
    if (count := len(texture.image.pixels)) > 1:
        uvs[..., 1] = (uvs[..., 1] + count - 1 - faces[:, None]) / count
    return uvs


def _drawable(places: Floats) -> tuple[Any, Any]:
    """Returns wxyz quaternions and positions in float32, as Viser takes them."""
    places = places.astype(np.float32)
    return np.roll(places[:, 3:], 1, axis=1), places[:, :3].copy()
