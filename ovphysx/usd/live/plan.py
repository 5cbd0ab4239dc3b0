"""Looks up, once, every attribute that the state of a described scene goes into."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
from pxr import Gf, Sdf, Usd

from ovphysx.description import Floats, SceneDescription
from ovphysx.geometry.arrays import Mask
from ovphysx.tensors.errors import first_few, warn
from ovphysx.usd.live.instances import Instances
from ovphysx.usd.live.joint_states import joint_states
from ovphysx.usd.live.overrides import Overrides
from ovphysx.usd.live.transforms import Spaces, Transforms, is_singular
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.tree import Node, Tree

_Types = Sdf.ValueTypeNames
_NAMED = 4  # prims in one warning


class WritingPlan:
    """The attributes to write. Create it while the overrides are lifted; it holds until the stage is edited."""

    def __init__(
        self, stage: Usd.Stage, description: SceneDescription, overrides: Overrides, spared: Collection[str]
    ) -> None:
        tree = _editable_tree(stage, description, overrides)
        left_alone = {node for path in spared for top in tree.named(path) for node in tree.nodes[top.row : top.end]}
        nodes = [node for node in tree.nodes if node.body is node]
        frames = Frames(tree, nodes)
        found = frames.of(nodes)[0]
        frame_of = dict(zip(frames.path[found], found.tolist(), strict=True))

        rows: dict[Node, int] = {}
        members: dict[Node, dict[str, tuple[int, int]]] = defaultdict(dict)
        lost = []
        for row, path in enumerate(description.bodies["path"]):
            if path not in frame_of:
                lost.append(path)
            elif path in tree.by_path:
                rows[tree.by_path[path]] = row
            else:
                members[tree.by_path[path.partition("[")[0]]][path] = row, frame_of[path]
        spaces = Spaces(tree, [*(body.parent for body in rows), *members], {}, frames)
        flat = [node for node, is_flat in zip([*rows, *members], is_singular(spaces.authored), strict=True) if is_flat]
        _report([node.path for node in flat], "lies in a space that is scaled to zero")
        left_alone.update(flat)

        bodies = [body for body in rows if body not in left_alone]
        self._transforms = Transforms(tree, bodies, rows, frames, overrides)
        self._instancers = [
            Instances(tree, node, own, rows, frames, overrides)
            for node, own in members.items()
            if node not in left_alone
        ]
        # The loader would warn of a kinematic body's velocity.
        dynamic = [body for body in bodies if body.is_dynamic()]
        self._dynamic = np.array([rows[body] for body in dynamic], np.intp)
        names = attributes.VELOCITY.name, attributes.ANGULAR_VELOCITY.name
        self._velocities = [[overrides.claim(body.prim, name, _Types.Vector3f) for name in names] for body in dynamic]

        in_trees, others = joint_states(tree, description)
        dofs = {row: state for row, state in enumerate(in_trees) if state and state.joint not in left_alone}
        self._dofs, self._units = np.array(list(dofs), np.intp), np.array([state.unit for state in dofs.values()])
        self._joints = [
            overrides.claim(state.joint.prim, name, _Types.Float)
            for state in dofs.values()
            for name in (state.position, state.velocity)
        ]
        # Other joints take their state from their bodies' poses, but only if they have none of their own.
        blocked = [
            overrides.claim(state.joint.prim, name, _Types.Float)
            for state in others
            for name in (state.position, state.velocity)
            if name in state.joint.authored and state.joint not in left_alone
        ]
        for override in blocked:
            override.written = Sdf.ValueBlock()

        claimed = {*self._transforms.overrides, *self._joints, *blocked}
        claimed.update(*self._velocities, *(instancer.overrides for instancer in self._instancers))
        overrides.keep_only(claimed, {node.path for node in left_alone})
        if not spared:  # else the description is about to be updated
            _report(lost, "is no longer a body on the stage")
            _report([each.path for each in description.deformables], "is a deformable, which only a Recorder follows")
            first_dofs = np.cumsum([0, *(len(robot.dofs) for robot in description.articulations)])
            robots = zip(description.articulations, first_dofs, strict=False)
            changed = [robot.path for robot, first in robots if len(robot.dofs) and not in_trees[first]]
            _report(changed, "has other joints on the stage than were loaded")

    def write(self, poses: Floats, velocities: Floats, dofs: Floats, changed: Mask) -> None:
        """`dofs` is [n, 2], positions and velocities. Bodies that have not `changed` need no writing."""
        self._transforms.write(poses, changed)
        for instancer in self._instancers:
            instancer.write(poses, velocities, changed)

        due = np.flatnonzero(changed[self._dynamic])
        twists = velocities[self._dynamic[due]] * np.repeat([1.0, np.degrees(1.0)], 3)
        for row, (x, y, z, i, j, k) in zip(due.tolist(), twists.tolist(), strict=True):
            linear, angular = self._velocities[row]
            linear.set(Gf.Vec3f(x, y, z))
            angular.set(Gf.Vec3f(i, j, k))

        values = (dofs[self._dofs] / self._units[:, None]).astype(np.float32)
        for override, value in zip(self._joints, values.ravel().tolist(), strict=True):
            if value != override.written:
                override.set(value)


def _editable_tree(stage: Usd.Stage, description: SceneDescription, overrides: Overrides) -> Tree:
    """Returns the prim tree after expanding the scenegraph instances that hold something to write."""
    while True:
        tree = Tree(stage)
        paths = {path.partition("[")[0] for path in description.bodies["path"]}
        written = [node for node in tree.by_path.values() if node.path in paths or node.type.endswith("Joint")]
        above = {each for node in written if node.prim.IsInstanceProxy() for each in list(node.lineage())[1:]}
        instances = [node.prim for node in above if node.prim.IsInstance() and not node.prim.IsInstanceProxy()]
        if not instances:
            return tree
        with Sdf.ChangeBlock():
            for prim in instances:
                overrides.uninstance(prim)


def _report(paths: list[str], reason: str) -> None:
    if paths:
        warn(f"{first_few(paths, _NAMED)}: {reason}, so its state is not written")
