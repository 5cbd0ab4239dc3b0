"""The tables of kernels/rendering/meshes.cuh: a balanced tree over a skin's triangles, and what shades each."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.skins import Skin
from ovphysx.rendering.images import packed
from ovphysx.tensors.render_records import FACET, FANOUT
from ovphysx.tensors.storage import dtype_of

Singles = NDArray[np.float32]
_MOST_BULGE = 0.02  # of the skin's size, whatever its normals say


class MeshTables(NamedTuple):
    nodes: Singles  # [n, 6, FANOUT]
    leaves: Singles  # [l, 9, FANOUT]
    facets: NDArray[Any]  # as many for each leaf
    root_children: int


def mesh_tables(skin: Skin) -> MeshTables:
    corners = skin.points[skin.triangles].astype(np.float32)
    across = np.cross(*(corners[:, 1:] - corners[:, :1]).astype(float).swapaxes(0, 1))
    areas = np.linalg.norm(across, axis=1)
    solid = np.flatnonzero(areas) if areas.any() else np.arange(1)
    order = solid[_leaf_order(corners[solid])]
    # A leaf's last triangle fills its lanes.
    leaves = corners[order[:, np.minimum(np.arange(FANOUT), order.shape[1] - 1)]]
    boxes, levels = np.hstack([leaves.min(axis=(1, 2)), leaves.max(axis=(1, 2))]), []
    while len(boxes) > FANOUT:
        levels.append(children := boxes.reshape(-1, FANOUT, 6))
        boxes = np.hstack([children[..., :3].min(axis=1), children[..., 3:].max(axis=1)])
    nodes = np.concatenate([np.resize(boxes, (1, FANOUT, 6)), *reversed(levels)])

    facets = np.zeros(len(corners), dtype_of(FACET))
    facets["normal"] = across / np.maximum(areas, 1e-300)[:, None]
    normals = skin.corner_normals
    # A file's normals may face the other way than its triangles do.
    facets["normals"] = normals * np.where(np.einsum("tcx,tx->tc", normals, across) < 0, -1, 1)[..., None]
    heights = np.einsum("tcx,tdx->tcd", facets["normals"], corners - corners[:, :1])
    rises = np.einsum("tcc->tc", heights)[..., None] - heights
    facets["bulge"] = np.minimum(rises.max(axis=(1, 2)) / 2, _MOST_BULGE * np.ptp(skin.points, axis=0).max())
    facets["colors"] = packed(255 if skin.colors is None else np.rint(255 * skin.colors))
    if skin.uvs is not None:
        facets["u"], facets["v"] = np.moveaxis(skin.uvs, 2, 0)
        covered = np.abs(np.linalg.det(skin.uvs[:, 1:] - skin.uvs[:, :1]))
        facets["density"] = np.sqrt(np.clip(covered / np.maximum(areas, 1e-30), 1e-30, 1e30))
    return MeshTables(
        nodes.swapaxes(1, 2), leaves.reshape(-1, FANOUT, 9).swapaxes(1, 2), facets[order.ravel()], len(boxes)
    )


def _leaf_order(corners: Singles) -> Indices:
    """[leaves, triangles of each]. Each halving is along the axis that leaves the least surface of boxes."""
    halvings = max(math.ceil(math.log2(len(corners) / FANOUT)), 0)
    size = math.ceil(len(corners) / 2**halvings) << halvings
    order = (np.arange(size) * len(corners) // size)[None]  # some come twice
    sides = np.ascontiguousarray(np.hstack([-corners.min(axis=1), corners.max(axis=1)]).T)
    centres = sides[3:] - sides[:3]
    for _ in range(halvings):
        count, half = len(order), order.shape[1] // 2
        tried = np.stack([np.take_along_axis(order, np.argpartition(each[order], half), 1) for each in centres])
        most = [side[tried].reshape(3, count, 2, half).max(axis=3) for side in sides]
        x, y, z = (most[axis] + most[axis + 3] for axis in range(3))
        order = tried[(x * y + y * z + z * x).sum(axis=2).argmin(axis=0), np.arange(count)].reshape(-1, half)
    return np.asarray(order)
