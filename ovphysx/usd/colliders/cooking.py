"""Cooks each shape once, however many prims and instances have it and at however many scales."""

from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices, Mask, distinct_rows
from ovphysx.geometry.solids import Shape
from ovphysx.usd.colliders.progress import cooking_progress
from ovphysx.usd.stage.tree import Node, Tree

_UNIFORM = 1e-5  # scales that differ by less than this share are equal
_SAME = 1e-6  # likewise for stretches, which carry the rounding of their prims' float32 rotations


class Scaling(IntEnum):
    """Which scales may be left out of cooking, and be applied to the cooked shape."""

    ANY = 0
    SEVERAL = 1  # any, but a shape that has just one is cooked with it, which spares the kernels a stretch
    UNIFORM = 2  # the ball or box that bounds a mesh is not that of the unscaled mesh, scaled


class Recipe(NamedTuple):
    key: Hashable  # equal for equal shapes
    cook: Callable[[Floats], Shape]  # takes a stretch
    scaling: Scaling = Scaling.ANY


class Cooked(NamedTuple):
    shapes: list[Shape]
    shape: Indices  # [n]: an index into `shapes`
    scale: Floats  # [n, 3]: along the prim's axes, still to be applied to that shape; positive


def cook(tree: Tree, nodes: Sequence[Node], recipes: Sequence[Recipe], which: Indices, stretches: Floats) -> Cooked:
    """The shape of `nodes[which]` under each of the stretches."""
    leaders: dict[Hashable, int] = {}
    recipe = np.array([leaders.setdefault(recipe.key, row) for row, recipe in enumerate(recipes)], int)[which]
    scaling = np.array([recipe.scaling for recipe in recipes], int)[which]
    baked, scale = _split(stretches, recipe, scaling)

    first, kinds = distinct_rows(recipe, *baked.reshape(-1, 9).T)
    first, shape = np.unique(first[kinds], return_inverse=True)  # in stage order
    shapes = []
    with cooking_progress([nodes[row].path for row in which[first].tolist()]) as begin:
        for number, row in enumerate(first.tolist()):
            begin(number)
            shapes.append(recipes[recipe[row]].cook(baked[row]))

    flawed = np.flatnonzero(np.array([bool(shape.caveat) for shape in shapes], bool)[shape])
    for row in flawed[distinct_rows(which[flawed], shape[flawed])[0]].tolist():
        tree.warn(nodes[which[row]], shapes[shape[row]].caveat)
    return Cooked(shapes, shape, scale)


def is_uniform(scales: Floats) -> Mask:
    even: Mask = scales.min(axis=1) > scales.max(axis=1) * (1 - _UNIFORM)
    return even


def _split(stretches: Floats, recipe: Indices, scaling: Indices) -> tuple[Floats, Floats]:
    """Splits each stretch into a part that is baked into the shape, such as mirror and shear, and a later scale."""
    sizes = np.abs(stretches.diagonal(axis1=1, axis2=2))
    is_scale = sizes.all(axis=1) & (np.count_nonzero(stretches, axis=(1, 2)) == 3)

    _, first, kinds = np.unique(recipe, return_index=True, return_inverse=True)
    usual = stretches[first[kinds]]
    differs = (np.abs(stretches - usual) > _SAME * np.abs(usual).max(axis=1, keepdims=True)).any(axis=(1, 2))
    alone = (scaling != Scaling.ANY) & (np.bincount(kinds, differs) == 0)[kinds]

    later = is_scale & ~alone & ((scaling != Scaling.UNIFORM) | is_uniform(sizes))
    scale = np.where(later[:, None], sizes, 1.0)
    return np.where(alone[:, None, None], usual, stretches / scale[:, None]), scale
