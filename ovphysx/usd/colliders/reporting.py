"""Finds the colliders whose contacts are reported."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ovphysx.description import Floats
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Role
from ovphysx.usd.stage.tree import Node, Tree

_API = "PhysxContactReportAPI"


def report_thresholds(tree: Tree, shapes: Sequence[Node], links_of_roots: Mapping[Node, Sequence[Node]]) -> Floats:
    """For each shape the threshold of the nearest prim that asks for its contacts, or NaN."""
    asking = {}
    for node in tree.nodes:
        if _API in node.schemas:
            node.roles |= Role.REPORTER
            if node.body is node or Role.COLLIDER in node.roles or node in links_of_roots:
                asking[node] = node[attributes.REPORT_THRESHOLD]
            else:
                tree.warn(node, f"{_API} reports nothing here: put it on a collider, a body or an articulation's root")
    if not asking:
        return np.full(len(shapes), math.nan)
    # In stage order, so that of two nested roots the inner one wins.
    root_of = {link: root for root in asking for link in links_of_roots.get(root, ())}

    def threshold(shape: Node) -> float:
        nearest_first = shape, shape.collision, shape.body, shape.body and root_of.get(shape.body)
        return next((asking[node] for node in nearest_first if node in asking), math.nan)

    return np.array([threshold(shape) for shape in shapes], float)
