"""The nodes and elements of a deformable's prim."""

import numpy as np

from ovphysx import limits
from ovphysx.deformables import Floats, Indices
from ovphysx.geometry.arrays import runs, starts_of
from ovphysx.geometry.simplices import repaired
from ovphysx.geometry.surface import triangulate
from ovphysx.geometry.tetrahedra import fill_with_tetrahedra
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError
from ovphysx.usd.colliders.meshes import Polygons, read_arrays
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute
from ovphysx.usd.stage.node import checked_array
from ovphysx.usd.stage.tree import Node, Tree


class Geometry:
    """In the unscaled frame of the prim. A closed mesh is filled, and then its points are no nodes."""

    def __init__(self, tree: Tree, node: Node, dimension: int, stretch: Floats) -> None:
        self._node, subject = node, f"{node.path}:"
        self.authored_points = self.points = self.rest = node.vectors("points") @ stretch.T
        limits.NODES.check(len(self.points), f"{subject} has")
        self.velocities = self._for_each_point("velocities", np.zeros_like(self.points), stretch)
        self.is_filled = dimension == 3 and node.type == "Mesh"
        if self.is_filled:
            surface = Polygons(*read_arrays(node)).surface.stretched(stretch)
            self.points, elements = fill_with_tetrahedra(surface, node[attributes.FILL_RESOLUTION], subject)
            self.rest, self.velocities = self.points, np.broadcast_to(self.velocities.mean(axis=0), self.points.shape)
        else:
            elements = self._elements(tree, dimension)
            self._read_rest_shape(tree, elements, stretch)
        self.authored_elements = self.elements = elements
        if not dimension:
            if not len(elements):
                raise PhysXValueError(f"{subject} has no points")
            return
        if (
            dimension == 3
            and not self.is_filled
            and (np.linalg.det(stretch) < 0) != (node.value("orientation") == "leftHanded")
        ):
            elements = elements[:, [1, 0, 2, 3]]
        self.elements, repairs = repaired(self.rest, elements, subject)
        for repair in repairs:
            tree.warn(node, repair)

    def _for_each_point(self, name: str, otherwise: Floats, stretch: Floats) -> Floats:
        values = self._node.vectors(name)
        if len(values) not in (0, len(self.points)):
            raise PhysXValueError(f"{self._node.path}: has {len(self.points):,} points, but {len(values):,} {name}")
        return values @ stretch.T if len(values) else otherwise

    def _elements(self, tree: Tree, dimension: int) -> Indices:
        node = self._node
        if dimension == 3:
            return integer_rows(node, "tetVertexIndices", 4)
        if dimension == 2:
            return triangulate(*read_arrays(node)[:3])[0]
        if dimension == 0:
            return np.arange(len(self.points))[:, None]
        counts, is_loop = node.integers("curveVertexCounts"), node.value("wrap") == "periodic"
        if counts.sum() != len(self.points) or (counts < 2 + is_loop).any():
            raise PhysXValueError(
                f"{node.path}: curveVertexCounts must each be at least {2 + is_loop}, "
                f"and add up to its {len(self.points):,} points"
            )
        if node.value("type") != "linear":
            tree.warn(node, "is a cubic curve; its control points are simulated as a linear one")
        curve, place = runs(counts - (not is_loop))
        return np.asarray(starts_of(counts)[curve, None] + np.column_stack([place, (place + 1) % counts[curve]]))

    def _read_rest_shape(self, tree: Tree, elements: Indices, stretch: Floats) -> None:
        node = self._node
        for attribute in attributes.REST_ELEMENTS:
            if attribute.name in node.authored:
                node.used.add(attribute.name)
                own = np.asarray(node.authored[attribute.name])
                if own.size and not np.array_equal(own.ravel(), elements.ravel()):
                    tree.warn(node, f"{attribute.name} differs from its elements, so its points are its rest shape")
                    node.used.update(each.name for each in attributes.REST_POINTS)
                    return
        for attribute in attributes.REST_POINTS:
            node.used.add(attribute.name)
            self.rest = self._for_each_point(attribute.name, self.rest, stretch)


def integer_rows(node: Node, name: str, width: int) -> Indices:
    value = node.value(name)
    rows = np.asarray([] if value is None else value)
    if rows.size and (rows.shape[1:] != (width,) or rows.dtype.kind not in "iu"):
        raise PhysXTypeError(f"{node.path}: {name} must be an array of int{width}, not {type(value).__name__}")
    return rows.astype(np.intp).reshape(-1, width)


def read_array(node: Node, spellings: tuple[Attribute, ...], width: int | None = 3) -> Floats:
    """The first that is authored, as vectors or without a width as integers."""
    node.used.update(each.name for each in spellings)
    name = next((each.name for each in spellings if each.name in node.authored), spellings[0].name)
    return checked_array(node.path, name, node.authored.get(name), width)
