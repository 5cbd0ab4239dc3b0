"""What an asset's file holds, under the names that the lab gives it: trees, bodies beside them, and frames."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ovphysx.description import Articulation as Tree
from ovphysx.description import SceneDescription
from ovphysx.geometry import poses
from ovphysx.usd.authoring import joints
from ovphysx.usd.authoring.frames import Frame, frames_of
from ovphysx.usd.authoring.part import Part


@dataclass(frozen=True)
class Contents:
    trees: dict[str, Tree]  # by the name of the first link, with names such as `left/hip` where `PhysX` has `hip_0`
    bodies: dict[str, int]  # rows of the description: the trees' links, and then the bodies that are in no tree
    sites: dict[str, Frame]
    frames: dict[str, Frame]  # by every name that stands for one. A body's name wins over a site's
    mechanisms: list[str]  # the paths of those with actuators, sensors or equalities

    def sites_on(self, bodies: Iterable[str]) -> dict[str, Frame]:
        paths = {self.frames[name].body for name in bodies}
        return {name: site for name, site in self.sites.items() if site.body in paths}


def contents_of(part: Part, description: SceneDescription) -> Contents:
    paths, links = description.bodies["path"], link_names(description)
    loose = [row for row in range(len(paths)) if row not in links]
    names = links | dict(zip(loose, distinct_names(paths[loose].tolist(), set(links.values())), strict=True))
    of_joints = joint_names(part)
    trees = [_renamed(tree, links, of_joints) for tree in description.articulations]

    sites, others = frames_of(part)
    frames = _by_endings(others) | _by_endings(sites)
    named_sites = dict(zip(distinct_names(list(sites)), sites.values(), strict=True))
    return Contents(
        trees={tree.link_names[0]: tree for tree in trees},
        bodies={name: row for row, name in names.items()},
        sites=named_sites,
        frames=frames | {name: Frame(paths[row], poses.IDENTITY) for row, name in names.items()},
        mechanisms=[each.path for each in description.mechanisms if any(each.type.outline)],
    )


def link_names(description: SceneDescription) -> dict[int, str]:
    """Return the name of each link by its row of the bodies, tree by tree."""
    rows = [row for tree in description.articulations for row in tree.links.tolist()]
    return dict(zip(rows, distinct_names(description.bodies["path"][rows].tolist()), strict=True))


def joint_names(part: Part) -> dict[str, str]:
    paths = list(joints.joints_of(part))
    return dict(zip(paths, distinct_names(paths), strict=True))


def distinct_names(paths: Sequence[str], taken: Collection[str] = ()) -> tuple[str, ...]:
    """Return each prim's name, with as many ancestors as make it unique."""
    endings = [_endings(path) for path in paths]
    uses = Counter(ending for own in endings for ending in own)
    return tuple(next(ending for ending in own if uses[ending] == 1 and ending not in taken) for own in endings)


def forest(trees: Iterable[Tree]) -> Tree:
    """Number the links, joints and axes of several trees through. Each keeps its base, an axis without a parent."""
    whole, *others = trees
    for tree in others:
        axes, mimics, dofs = tree.axes.copy(), tree.mimics.copy(), len(whole.dofs)
        for column, first in (("parent", len(whole.axes)), ("dof", dofs), ("link", len(whole.links))):
            axes[column][axes[column] >= 0] += first
        mimics["follower"] += dofs
        mimics["leader"] += dofs
        whole = replace(
            whole,
            links=np.concatenate([whole.links, tree.links]),
            link_names=whole.link_names + tree.link_names,
            joint_names=whole.joint_names + tree.joint_names,
            dof_names=whole.dof_names + tree.dof_names,
            axes=np.concatenate([whole.axes, axes]),
            dofs=np.concatenate([whole.dofs, tree.dofs]),
            mimics=np.concatenate([whole.mimics, mimics]),
            joint_links=whole.joint_links + tuple(len(whole.links) + link for link in tree.joint_links),
            joint_paths=whole.joint_paths + tree.joint_paths,
        )
    return whole


def _renamed(tree: Tree, links: dict[int, str], by_path: dict[str, str]) -> Tree:
    names = tuple(by_path[path] for path in tree.joint_paths)
    renamed = dict(zip(tree.joint_names, names, strict=True))
    dofs = (name.partition(":") for name in tree.dof_names)
    return replace(
        tree,
        link_names=tuple(links[row] for row in tree.links.tolist()),
        joint_names=names,
        dof_names=tuple(renamed[joint] + colon + number for joint, colon, number in dofs),
    )


def _endings(path: str) -> list[str]:
    return [path.split("/", cut)[-1] for cut in range(path.count("/"), -1, -1)]


def _by_endings(frames: dict[str, Frame]) -> dict[str, Frame]:
    """Every unique ending of a path names its frame, so that `hand/tip` finds a site that the link `tip` hides."""
    found = [(ending, frame) for path, frame in frames.items() for ending in _endings(path)]
    uses = Counter(ending for ending, _ in found)
    return {ending: frame for ending, frame in found if uses[ending] == 1}
