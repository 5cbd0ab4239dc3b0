"""Which schemas the loader gives an effect, going by the table of attributes."""

import functools

from pxr import Usd

from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Status
from ovphysx.usd.stage.tree import SHAPE_TYPES

# These have no attribute, and act by being there.
_MARKERS = {"PhysicsArticulationRootAPI", "PhysxMeshMergeCollisionAPI", "PointInstancer", *SHAPE_TYPES}
# USD does not know these, and their names do not give their attributes away: one row stands for each.
_ROWS = {
    "PhysicsJointStateAPI": attributes.STATE_POSITION,
    "NewtonSceneAPI": attributes.NEWTON_STEP_RATE,
    "NewtonCollisionAPI": attributes.CONTACT_MARGIN,
    "NewtonMeshCollisionAPI": attributes.MAX_HULL_VERTICES,
    "NewtonMaterialAPI": attributes.ROLLING_FRICTION,
    "NewtonJointAPI": attributes.NEWTON_ARMATURE,
    "NewtonMimicAPI": attributes.NEWTON_LEADER,
    "NewtonArticulationRootAPI": attributes.NEWTON_SELF_COLLISION,
    "MjcSceneAPI": attributes.MJC_ANGLE,
    "MjcJointAPI": attributes.MJC_ARMATURE,
    "MjcActuator": attributes.ACTUATOR_TARGET,
}


@functools.cache
def is_simulated(schema: str) -> bool:
    """Whether any attribute of a prim type or an API schema is honoured. Loading warns of the others."""
    if schema in _MARKERS:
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
