"""The order that bodies, shapes, robots, joints, mechanisms and deformables have in the buffers."""

import numpy as np

from ovphysx.description import ShapeKind
from ovphysx.kernels.tiling import Robots, Worlds
from ovphysx.model.buffers.deformables import DeformableLayout
from ovphysx.model.buffers.mechanisms import MechanismLayout
from ovphysx.model.joints import dynamic_sides
from ovphysx.model.model import Model
from ovphysx.model.robots import Tree
from ovphysx.model.rows import SHARED
from ovphysx.model.table import Column, distinct, renumbering, starts
from ovphysx.tensors.fields import AXIS_WORDS, FIELD_PARTS, MESH_PARTS, MIMIC_WORDS, MOST_PAIRS, ROBOT_WORDS
from ovphysx.tensors.flags import BodyFlag

_LEAST_TREE_SHAPES = 96  # fewer are tested faster one after another
TREE_FANOUT = 16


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
        sizes = [(len(tree.axes), len(tree.rigid_mimics)) for tree, _ in self.topologies]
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
    firsts: dict[tuple[bytes | bool, ...], int] = {}
    keys = (
        (tree.axes.tobytes(), tree.mimics.tobytes(), tree.rigid_mimics.tobytes(), tree.outline.is_fixed_base)
        for tree in trees
    )
    return np.array([firsts.setdefault(key, number) for number, key in enumerate(keys)], np.int64)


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
        self.mechanisms = MechanismLayout(model, self.body_rows, self.robots.order)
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
        self.deformables = DeformableLayout(model, self.shape_order, self.first_shape)
        self.dynamic_shapes: Column = np.bincount(world[~immovable], minlength=count)
        is_mesh = shapes["kind"] == ShapeKind.MESH
        self.dynamic_meshes: Column = np.bincount(world[is_mesh & ~immovable], minlength=count)
        self._fixed_shapes = np.bincount(world[immovable], minlength=count + 1)
        parts = np.where(is_mesh, MESH_PARTS, 1)
        self._fixed_parts = np.bincount(world[immovable], parts[immovable], count + 1).astype(np.int64)
        leaves = np.diff(self.first_shape)
        self.has_tree: Column = leaves >= _LEAST_TREE_SHAPES
        self.first_tree_node = len(shapes) + starts(tree_nodes(leaves) * self.has_tree)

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
            deforming=self.deformables.of_worlds(),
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
        meshes, convex = self.dynamic_meshes, self.dynamic_shapes - self.dynamic_meshes
        shapes, parts = (fixed[:-1] + fixed[-1] for fixed in (self._fixed_shapes, self._fixed_parts))
        with_meshes = meshes * (meshes - 1) // 2 + meshes * (convex + shapes)
        return np.asarray(
            np.minimum(convex * (convex - 1) // 2 + convex * parts + FIELD_PARTS * with_meshes, MOST_PAIRS)
        )


def tree_nodes(leaves: Column) -> Column:
    total = level = leaves
    while level.max(initial=0) > TREE_FANOUT:
        level = -(-level // TREE_FANOUT)
        total = total + level
    return total
