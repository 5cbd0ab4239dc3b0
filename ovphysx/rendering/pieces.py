"""The mesh instances that cameras and the viewer draw, and their bounding boxes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.geometry.arrays import Mask
from ovphysx.geometry.skins import Skin
from ovphysx.geometry.solids import CORNERS
from ovphysx.geometry.textures import Texture
from ovphysx.usd.appearance import Color

STATIC = -1  # the parent of what does not move
EVERY_WORLD = -1  # the world of what all share
_PALETTE = ((0.08, 0.27, 0.7), (0.85, 0.28, 0.03), (0.1, 0.45, 0.17), (0.7, 0.1, 0.1), (0.33, 0.2, 0.6))
_GREY = (0.45, 0.45, 0.45)
_FLAT = 0.1  # a floor's thickness over its width
_MARGIN = 0.1  # of a collider's length: how far scenery may be from it, and still stand for it


class Piece(NamedTuple):
    skin: Skin | None  # None for a plane, which faces along the Z of its pose
    color: Color | None
    parent: int  # the row of the poses that it moves with, or `STATIC`
    pose: Floats  # in its parent's frame
    palette_index: int = 0  # picks its colour if it has none
    deformable: int | None = None  # its number, if its skin is only that of the moment
    texture: Texture | None = None
    world: int = EVERY_WORLD
    path: str = ""  # of its prim, in that one's stage
    shape: int = -1  # the row of the collider whose `SHAPE_SCALE` stretches it
    axis: int = 0  # by which that is rolled into its own axes

    @property
    def plain_color(self) -> Color:
        """Its own, or else grey for what is still, and one of a few for what moves."""
        is_still = self.parent == STATIC and self.deformable is None
        return self.color or (_GREY if is_still else _PALETTE[self.palette_index % len(_PALETTE)])


def placed(pieces: Sequence[Piece], parents: Floats) -> Floats:
    frames = np.vstack([parents, poses.IDENTITY])[[piece.parent for piece in pieces]]
    return poses.compose(frames, np.reshape([piece.pose for piece in pieces], (-1, 7)))


def with_copies(pieces: Sequence[Piece], worlds: Any) -> list[Piece]:
    """Each world gets its own copy of the static pieces that all share."""
    owners = (
        (piece, worlds if piece.world == EVERY_WORLD and piece.parent == STATIC else [piece.world]) for piece in pieces
    )
    return [piece._replace(world=int(world)) for piece, own in owners for world in own]


def world_boxes(pieces: Sequence[Piece], places: Floats) -> Floats:
    """[pieces, 2, 3]: their bounds at these poses."""
    return _in_world(_own_boxes(pieces), places)


def bounds(pieces: Sequence[Piece], parents: Floats) -> Floats:
    """Return the [2, 3] bounding box of the pieces, without planes and floors unless there is nothing else."""
    own = _own_boxes(pieces)
    is_static = np.array([piece.parent == STATIC and piece.deformable is None for piece in pieces], bool)
    boxes = _in_world(own, placed(pieces, parents))
    thickness, width, _ = np.sort(np.ptp(own, axis=1)).T
    is_solid = np.isfinite(boxes).all(axis=(1, 2))
    for chosen in (is_solid & ~(is_static & (thickness < _FLAT * width)), is_solid):
        if chosen.any():
            return _around(boxes[chosen])
    return np.array([[-1.0] * 3, [1.0] * 3])


class Framing:
    """Finds the sphere that a camera should show: around what moves, or around all pieces if nothing does."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        moving = [piece for piece in pieces if piece.parent != STATIC and piece.skin]
        self._parents, self._boxes = [piece.parent for piece in moving], _own_boxes(moving)
        self._poses = np.reshape([piece.pose for piece in moving], (-1, 7))
        self._still = bounds([piece for piece in pieces if piece.parent == STATIC], np.zeros((0, 7)))

    def sphere(self, parents: Floats, nodes: Floats) -> Floats:
        """Its centre and its radius. `nodes` are those of the deformables."""
        with np.errstate(invalid="ignore"):
            boxes = _in_world(self._boxes, poses.compose(parents[self._parents], self._poses))
        points = np.vstack([boxes.reshape(-1, 3), nodes])
        points = points[np.isfinite(points).all(axis=1)]
        low, high = _around(points) if len(points) else self._still
        return np.append((low + high) / 2, np.linalg.norm(high - low) / 2 or 1.0)


def typical_size(pieces: Sequence[Piece]) -> float:
    """The median length of the skins that move, or 0."""
    skins = {piece.skin for piece in pieces if piece.parent != STATIC and piece.skin and len(piece.skin.points)}
    return float(np.median([np.ptp(skin.points, axis=0).max() for skin in skins] or [0]))


def are_covered(colliders: Sequence[Piece], scenery: Sequence[Piece]) -> Mask:
    """Return for each static collider whether nearby visual meshes enclose its centre."""
    others, covered = _static_boxes(scenery if colliders else ()), np.zeros(len(colliders), bool)
    for row, (low, high) in enumerate(_static_boxes(colliders)):
        margin, middle = _MARGIN * (high - low).max(), (low + high) / 2
        if len(near := others[((others[:, 0] <= high + margin) & (others[:, 1] >= low - margin)).all(axis=1)]):
            least, most = _around(near)
            covered[row] = ((least <= middle + margin) & (most >= middle - margin)).all()
    return covered


def _own_boxes(pieces: Sequence[Piece]) -> Floats:
    """[pieces, 2, 3] in their own frames. NaN for a plane, and for a skin without triangles."""
    boxes = {
        skin: _around(skin.points) if skin and len(skin.triangles) else np.full((2, 3), np.nan)
        for skin in {piece.skin for piece in pieces}
    }
    return np.reshape([boxes[piece.skin] for piece in pieces], (-1, 2, 3))


def _static_boxes(pieces: Sequence[Piece]) -> Floats:
    return world_boxes(pieces, placed(pieces, np.zeros((0, 7))))


def _in_world(own: Floats, places: Floats) -> Floats:
    """Return the axis-aligned bounds of local boxes at these poses."""
    with np.errstate(invalid="ignore"):  # a frozen world may hold infinities
        corners = places[:, None, :3] + poses.rotate(places[:, None, 3:], np.where(CORNERS < 0, own[:, :1], own[:, 1:]))
    return np.stack([corners.min(axis=1), corners.max(axis=1)], axis=1)


def _around(points: Floats) -> Floats:
    return np.array([points.reshape(-1, 3).min(axis=0), points.reshape(-1, 3).max(axis=0)])
