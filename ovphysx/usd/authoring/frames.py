"""Finds the prims of a part that can serve as frames: its sites, and all other Xforms that are not bodies."""

from typing import NamedTuple

import numpy as np
from pxr import UsdGeom

from ovphysx.description import Floats
from ovphysx.geometry.poses import quaternions_of
from ovphysx.usd.authoring.part import Part
from ovphysx.usd.authoring.prims import valid_name
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.tree import Node, Tree

_SITE_APIS = {"MjcSiteAPI", "NewtonSiteAPI"}


class Frame(NamedTuple):
    body: str | None  # the path of the body that carries it, or None if it is fixed in the world
    pose: Floats  # in that body's prim frame without its scale, or in the world


def frames_of(part: Part) -> tuple[dict[str, Frame], dict[str, Frame]]:
    """Returns the sites and the other Xforms, each by its path and in stage order."""
    tree = Tree(part.stage)
    below = [node for path, node in tree.by_path.items() if path.startswith(f"{part.path}/") and node.body is not node]
    nodes = [node for node in below if node.type == "Xform" or _is_site(node)]
    positions, rotations = Frames(tree, nodes).relative_to_bodies(np.array([node.row for node in nodes], np.intp))
    sites: dict[str, Frame] = {}
    others: dict[str, Frame] = {}
    for node, pose in zip(nodes, np.hstack([positions, quaternions_of(rotations)]), strict=True):
        frame = Frame(node.body.path if node.body else None, pose)
        if not _is_site(node):
            others[node.path] = frame
            continue
        # A site whose name a geom has too is numbered on import, and keeps its own as its display name.
        path = f"{node.path.rpartition('/')[0]}/{valid_name(node.prim.GetMetadata('displayName') or node.name)}"
        sites[node.path if path in sites else path] = frame
    return sites, others


def _is_site(node: Node) -> bool:
    """Makers who do not use MuJoCo's schemas mark a tool or a sensor with an empty Xform on a body."""
    if _SITE_APIS.isdisjoint(node.schemas):
        return node.type == "Xform" and node.body is not None and node.end == node.row + 1
    return bool(node.prim.IsA(UsdGeom.Xformable))
