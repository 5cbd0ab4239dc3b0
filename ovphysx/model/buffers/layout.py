"""The order that bodies and shapes have in the buffers."""

import numpy as np

from ovphysx.description import ShapeKind
from ovphysx.kernels.lane_slots import Robots
from ovphysx.kernels.tiling import Worlds
from ovphysx.model.buffers.robot_layout import JointLayout, RobotLayout
from ovphysx.model.model import Model
from ovphysx.model.rows import SHARED
from ovphysx.model.table import Column, renumbering, starts
from ovphysx.tensors.fields import MESH_PARTS, MOST_PAIRS
from ovphysx.tensors.flags import BodyFlag

_LEAST_TREE_SHAPES = 96  # fewer are tested faster one after another
TREE_FANOUT = 16


class Layout:
    """Bodies come by world, in stage order. So do shapes, grouped by body and those of dynamic bodies first."""

    def __init__(self, model: Model) -> None:
        count, bodies, shapes = model.world_count, model.bodies, model.shapes
        self.body_order = np.argsort(bodies["world"], kind="stable")
        self.body_rows = renumbering(self.body_order, len(bodies))
        self.paths: Column = bodies["path"][self.body_order]
        self.worlds: Column = bodies["world"][self.body_order].astype(np.int32)
        self.kinematic: Column = model.kinematic()[self.body_order]
        self.shared: Column = model.shared_bodies()[self.body_order]
        self.robots, self.joints = RobotLayout(model, self.body_rows), JointLayout(model, self.body_rows)
        self.flags: Column = bodies["body_flags"][self.body_order] & ~int(BodyFlag.SHARED | BodyFlag.JOINTED)
        self.flags[self.shared] |= BodyFlag.SHARED
        self.flags[self.joints.bodies[self.joints.dynamic]] |= BodyFlag.JOINTED

        world, body = model.shape_worlds(), self.body_rows[shapes["body"]]
        world = np.where(world == SHARED, count, world)
        immovable = np.append(self.kinematic, True)[body]
        self.shape_order = np.lexsort((body, immovable, world))
        self.shape_rows = renumbering(self.shape_order, len(shapes))
        self.shape_worlds: Column = world[self.shape_order]
        self.shape_paths: Column = shapes["path"][self.shape_order]
        self.shape_bodies: Column = body[self.shape_order]
        self.shape_counts: Column = np.bincount(body[body >= 0], minlength=len(bodies)).astype(np.int32)

        self.first_body = starts(np.bincount(self.worlds, minlength=count))
        self.first_shape = starts(np.bincount(world, minlength=count + 1))
        self.dynamic_shapes: Column = np.bincount(world[~immovable], minlength=count)
        parts = np.where(shapes["kind"] == ShapeKind.MESH, MESH_PARTS, 1)
        self._fixed_parts = np.bincount(world[immovable], parts[immovable], count + 1).astype(np.int64)
        leaves = np.diff(self.first_shape)
        self.has_tree: Column = leaves >= _LEAST_TREE_SHAPES
        self.first_tree_node = len(shapes) + starts(_tree_nodes(leaves) * self.has_tree)

    def tiled_worlds(self, capacities: Column) -> Worlds:
        shared = np.flatnonzero(self.shared)
        span = (int(shared[0]), int(shared[-1]) + 1) if len(shared) else (0, 0)
        return Worlds(
            first_body=self.first_body,
            first_shape=self.first_shape,
            first_contact=starts(capacities),
            first_free_body=starts(self.flags & BodyFlag.LINK == 0)[self.first_body],
            first_joint=self.joints.first,
            joint_colors=self.joints.colors,
            robots=Robots(self.robots.first, self.robots.topology_index, self.robots.topology_words()),
            has_tree=self.has_tree,
            shared_bodies=span,
        )

    def is_scheduled_like(self, other: "Layout") -> bool:
        """Of two with the same rows."""
        mine, theirs = (
            (it.robots.topology_index, it.robots.topology_words(), it.joints.colors, it.flags & BodyFlag.LINK)
            for it in (self, other)
        )
        return all(map(np.array_equal, mine, theirs))

    def most_pairs(self) -> Column:
        """For each world: if all of its shapes touched, or as many as the kernels count."""
        dynamic, fixed = self.dynamic_shapes, self._fixed_parts
        return np.asarray(np.minimum(dynamic * (dynamic - 1) // 2 + dynamic * (fixed[:-1] + fixed[-1]), MOST_PAIRS))


def _tree_nodes(leaves: Column) -> Column:
    total = level = leaves
    while level.max() > TREE_FANOUT:
        level = -(-level // TREE_FANOUT)
        total = total + level
    return total
