"""Says which schemas are simulated, and warns of everything in a stage that is not simulated as it was authored."""

import functools
import math
import re
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from pxr import Usd, Vt

from ovphysx.solver_options import solvers_by_schema
from ovphysx.usd.deformables.attachments import ATTACHMENT_TYPE
from ovphysx.usd.joints.prims import is_joint
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute, Role, Status
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.scene import Units
from ovphysx.usd.stage.tree import SHAPE_TYPES, SIMULATED, Node, Tree

# These have no attribute, and act by being there.
_MARKERS = {"PhysicsArticulationRootAPI", "PhysxMeshMergeCollisionAPI", "PointInstancer", *SHAPE_TYPES}
# USD does not know these, and their names do not give their attributes away: one row stands for each.
_ROWS = {
    "PhysicsJointStateAPI": attributes.STATE_POSITION,
    "PhysxPhysicsJointInstancer": attributes.JOINT_PROTOTYPES,
    "NewtonSceneAPI": attributes.NEWTON_STEP_RATE,
    "NewtonCollisionAPI": attributes.CONTACT_MARGIN,
    "NewtonMeshCollisionAPI": attributes.MAX_HULL_VERTICES,
    "NewtonMaterialAPI": attributes.ROLLING_FRICTION,
    "NewtonJointAPI": attributes.NEWTON_ARMATURE,
    "NewtonMimicAPI": attributes.NEWTON_LEADER,
    "NewtonArticulationRootAPI": attributes.NEWTON_SELF_COLLISION,
    "MjcSceneAPI": attributes.MJC_ANGLE,
    "MjcJointAPI": attributes.MJC_ARMATURE,
    "MjcActuator": attributes.TARGET,
    "MjcTendon": attributes.PATH,
    "MjcKeyframe": attributes.KEY_VALUES["qpos"],
    **{f"MjcEquality{kind}API": attributes.EQUALITY_SOFTNESS[0] for kind in ("", "Connect", "Weld", "Joint")},
    "PhysxPhysicsGearJoint": attributes.GEAR_RATIO,
    "PhysxPhysicsRackAndPinionJoint": attributes.RACK_RATIO,
    **{
        f"PhysxTendon{kind}API": attributes.TENDON_GEARING
        for kind in ("Axis", "AxisRoot", "Attachment", "AttachmentRoot", "AttachmentLeaf")
    },
}
_PHYSICS_SCHEMAS = ("Physics", "Physx", "OmniPhysics", "Newton", "Mjc")
# These do nothing by being there, and each of their attributes is judged on its own.
_INERT_SCHEMAS = re.compile(
    r"(Physx(Limit|CookedData|\w+Collision)|Mjc(\w*Collision|Imageable|Material|Site)|NewtonSite)API"
)
_DEFORMABLE_SCHEMAS = re.compile(
    rf"{SIMULATED}|{ATTACHMENT_TYPE.pattern}|(OmniPhysics|Physics)(DeformableBody|Body|BaseMaterial|\w*DeformableMaterial)API"
    r"|Physx(Base|Surface)DeformableBodyAPI|Physx(Surface)?DeformableMaterialAPI"
)
_AS_READ = Role.ARTICULATION | Role.MECHANISM
_READERS = (
    Role.MECHANISM | Role.DEFORMABLE | Role.SCENE
)  # a scene also has the options of solvers that were registered later
_SAME = 1e-6  # the relative difference within which a float32 value equals a default


def is_simulated(schema: str) -> bool:
    """Whether any attribute of a prim type or an API schema is honoured. Loading warns of the others."""
    return _is_read(schema) or schema in solvers_by_schema()  # not cached, since solvers can be registered


@functools.cache
def _is_read(schema: str) -> bool:
    if schema in _MARKERS or _DEFORMABLE_SCHEMAS.fullmatch(schema):
        return True
    if schema in _ROWS:
        return _ROWS[schema].status is Status.HONOURED
    if schema.startswith("Physx"):
        namespace = f"p{schema[1:].removesuffix('API')}:"
        rows = [row for row in attributes.TABLE if row.name.startswith(namespace)]
        return schema.endswith("API") and any(row.status is Status.HONOURED for row in rows)
    registry = Usd.SchemaRegistry()
    definition = registry.FindConcretePrimDefinition(schema) or registry.FindAppliedAPIPrimDefinition(schema)
    names = definition.GetPropertyNames() if definition and schema.startswith("Physics") else ()
    return any((row := attributes.find(name)) and row.status is Status.HONOURED for name in names)


def report_prims(tree: Tree, units: Units) -> None:
    """Warns of ignored schemas and attributes. It runs after all reading, when each node knows its roles."""
    solver_schemas = solvers_by_schema()
    for node in tree.nodes:
        if not node.is_left_out:
            _report_properties(tree, node, units, solver_schemas)


def report_shear(tree: Tree, nodes: Sequence[Node], frames: Frames) -> None:
    frame, which = frames.of(nodes)
    for row in np.unique(which[frames.sheared[frame]]).tolist():
        tree.warn(nodes[row], "its transform is sheared; the shear is frozen into its shape as it is at the start")


def _report_properties(tree: Tree, node: Node, units: Units, solver_schemas: Container[str]) -> None:
    not_yet = {"": list(filter(_is_ignored, (node.type, *node.schemas)))}
    misplaced = [name for name in node.schemas if name in solver_schemas and Role.SCENE not in node.roles]
    for name, value in node.authored.items():
        attribute = attributes.find(name)
        if not attribute or _is_honoured(node, name, attribute) or _changes_nothing(attribute, value, units):
            continue
        if attribute.status is Status.NOT_YET:
            not_yet.setdefault(attribute.instead, []).append(name)
        else:
            misplaced.append(name)

    for instead, names in not_yet.items():
        if names:
            tree.warn(node, f"{instead and instead + '; '}not supported yet, and ignored: {', '.join(names)}")
    if misplaced:
        where = "joint, which has no such axis or setting" if is_joint(node) else "prim, which may lack an API schema"
        tree.warn(node, f"without effect on this {where}: {', '.join(misplaced)}")
    if node.animated:
        tree.warn(node, f"only the value at the start time is used: {', '.join(node.animated)}")


def _is_ignored(schema: str) -> bool:
    """Tests a prim type or an applied API. Unknown ones count, so that no new schema passes in silence."""
    name = schema.partition(":")[0]
    return name.startswith(_PHYSICS_SCHEMAS) and not (is_simulated(name) or _INERT_SCHEMAS.fullmatch(name))


def _is_honoured(node: Node, name: str, attribute: Attribute) -> bool:
    if name in node.used and (attribute.role in _AS_READ or node.roles & _READERS or is_joint(node)):
        return True
    return attribute.status is Status.HONOURED and attribute.role in node.roles & ~(Role.MECHANISM | Role.DEFORMABLE)


def _changes_nothing(attribute: Attribute, value: Any, units: Units) -> bool:
    default = units.default(attribute) if attribute.length_power else attribute.default
    if isinstance(value, Vt.DoubleArray):
        value = tuple(value)
    if isinstance(value, float):
        return value == -math.inf or (isinstance(default, int | float) and math.isclose(value, default, rel_tol=_SAME))
    return isinstance(value, int | str | tuple | list) and (value == default or value == [])
