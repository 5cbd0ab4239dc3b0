"""The schemas that the translation supports, and warnings for the settings that MuJoCo has no counterpart for."""

import numpy as np
from numpy.typing import NDArray

from ovphysx.description import Table
from ovphysx.umbrella.engines.mujoco.builder import SpecBuilder
from ovphysx.usd.stage import attributes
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
    "SphereFillCollision",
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


def report_omissions(builder: SpecBuilder) -> None:
    bodies, colliders = builder.scene.bodies, builder.scene.colliders

    def report(table: Table, uses: NDArray[np.bool_], message: str) -> None:
        for path in table["path"][uses]:
            builder.warn(path, message)

    moving = bodies[~bodies["kinematic"]]
    has_limit = np.isfinite(moving["max_linear_speed"]) | np.isfinite(moving["max_angular_speed"])
    pushes_out = ~np.isclose(
        moving["max_depenetration_speed"], attributes.MAX_DEPENETRATION_SPEED.default * builder.metre
    )
    report(moving, has_limit, "a body's speed limits are left out")
    report(moving, pushes_out, "the greatest depenetration speed is left out")
    report(moving, moving["locked_axes"] != 0, "locked axes are left out")
    report(moving, ~moving["gyroscopic"], "gyroscopic forces cannot be turned off")
    report(moving, moving["retain_forces"], "forces are not retained")
    report(moving, moving["starts_asleep"], "bodies never sleep, so it starts awake")
    report(bodies, bodies["sweep_ccd"] | bodies["speculative_ccd"], "CCD is replaced by speculative contacts")
    report(bodies, bodies["belt"] >= 0, "a surface velocity along a curve is left out")
    sticks = colliders["static_friction"] > colliders["dynamic_friction"]
    report(colliders, sticks, "a contact has one friction, so its dynamic friction is used at rest too")
    report(colliders, colliders["restitution"] > 0, "restitution is left out")
    report(colliders, colliders["stiffness"] > 0, "a compliant contact's stiffness and damping are left out")
    has_law = np.array([law is not None and not law.is_ordinary for law in colliders["law"]], bool)
    report(colliders, has_law, "a geom's own contact settings, such as mjc:condim and mjc:solref, are left out")
    report(colliders, colliders["rest_offset"] < 0, "a negative rest offset is left out")
    request = builder.scene.solver_request
    if wishes := request.wishes():
        builder.warn(request.path, f"its own solver runs, so these are left out: {', '.join(wishes)}")
    for mechanism in builder.scene.mechanisms:
        if mechanism.type.mechanism_type["is_always_active"][0]:
            builder.warn(
                mechanism.path,
                "tendons, fluids, gravity compensation, a free joint's terms and couplings of two trees are left out, "
                "and limits and equalities do not take their softness from the file",
            )
