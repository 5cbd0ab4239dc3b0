"""The order that robots and joints have in the buffers."""

import numpy as np

from ovphysx.model.joints import dynamic_sides
from ovphysx.model.model import Model
from ovphysx.model.robots import Tree
from ovphysx.model.table import Column, distinct, starts
from ovphysx.tensors.fields import AXIS_WORDS, MIMIC_WORDS, ROBOT_WORDS


class RobotLayout:
    """Robots come by world, in stage order. Those with equal trees, and links spaced alike, share a topology."""

    def __init__(self, model: Model, body_rows: Column) -> None:
        links = model.link_rows()
        worlds = model.bodies["world"][links[:, 0]]
        self.order = np.argsort(worlds, kind="stable")
        self.worlds: Column = worlds[self.order].astype(np.int32)
        self.paths: Column = model.robots["path"][self.order]
        self.links: Column = body_rows[links[self.order]]  # padded with -1
        self.dof_counts: Column = model.robots["part_count"][self.order]
        self.is_carried: Column = np.isin(links[self.order, 0], model.joints["bodies"][model.joints["is_mount"], 1])
        self.first = starts(np.bincount(worlds, minlength=model.world_count))

        tree_index, trees = distinct(model.robots["tree"][self.order])
        self.outline_index, self.outlines = tree_index, [tree.outline for tree in trees]
        offsets = np.where(self.links >= 0, self.links - self.links[:, :1], 0)
        keys = np.column_stack([_first_equals(trees)[tree_index], offsets])
        _, examples, self.topology_index = np.unique(
            keys.view(f"V{keys.itemsize * keys.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        self.topologies: list[tuple[Tree, Column]] = [(trees[tree_index[row]], offsets[row]) for row in examples]

    def dof_slots(self) -> Column:
        """[robots, slots]: which are in use."""
        return np.asarray(np.arange(self.dof_counts.max(initial=0)) < self.dof_counts[:, None])

    def topology_words(self) -> Column:
        sizes = [(len(tree.axes), len(tree.mimics)) for tree, _ in self.topologies]
        return np.array(
            [ROBOT_WORDS + axes * AXIS_WORDS + mimics * (MIMIC_WORDS + axes) for axes, mimics in sizes], int
        )


class JointLayout:
    """Joints come by the world of their dynamic bodies, in stage order."""

    def __init__(self, model: Model, body_rows: Column) -> None:
        sides = model.joints["bodies"]
        dynamic = dynamic_sides(sides, model.bodies)
        worlds = model.bodies["world"][np.where(dynamic[:, 0], sides[:, 0], sides[:, 1])]
        self.order = np.argsort(worlds, kind="stable")
        self.worlds: Column = worlds[self.order]
        self.bodies: Column = body_rows[sides[self.order]]
        self.dynamic: Column = dynamic[self.order]
        self.colors: Column = model.joints["joint"]["color"][self.order]
        self.first = starts(np.bincount(worlds, minlength=model.world_count))


def _first_equals(trees: list[Tree]) -> Column:
    """For each tree, the first that the kernels cannot tell from it."""
    firsts: dict[tuple[bytes, bytes, bool], int] = {}
    keys = ((tree.axes.tobytes(), tree.mimics.tobytes(), tree.outline.is_fixed_base) for tree in trees)
    return np.array([firsts.setdefault(key, number) for number, key in enumerate(keys)], np.int64)
