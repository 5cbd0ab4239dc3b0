"""The prim types and API schemas whose purpose the translation serves. See docs/reference/engines.md."""

from ovphysx.usd.stage.tree import SHAPE_TYPES

_USD = (
    "Scene",
    "RigidBodyAPI",
    "MassAPI",
    "CollisionAPI",
    "MeshCollisionAPI",
    "MaterialAPI",
    "CollisionGroup",
    "FilteredPairsAPI",
    "ArticulationRootAPI",
    "Joint",
    "FixedJoint",
    "RevoluteJoint",
    "PrismaticJoint",
    "SphericalJoint",
    "DistanceJoint",
    "LimitAPI",
    "DriveAPI",
    "JointStateAPI",
)
_PHYSX = (
    "Scene",
    "RigidBody",
    "Collision",
    "ConvexHullCollision",
    "ConvexDecompositionCollision",
    "MeshMergeCollision",
    "Material",
    "Articulation",
    "Joint",
    "JointAxis",
    "MimicJoint",
    "Force",
    "SurfaceVelocity",
    "ContactReport",
)
_NEWTON = ("Scene", "Collision", "MeshCollision", "Material", "ArticulationRoot", "Joint", "Mimic")

SCHEMAS = frozenset(
    [f"Physics{name}" for name in _USD]
    + [f"Physx{name}API" for name in _PHYSX]
    + [f"Newton{name}API" for name in _NEWTON]
    + ["MjcJointAPI", "MjcSceneAPI", "MjcActuator", "PointInstancer", *SHAPE_TYPES]
)
