"""Author a USD scene in Python, and simulate it without a file: a ball rolls down a ramp."""

import numpy as np
from pxr import Sdf, Usd, UsdGeom, UsdPhysics, UsdShade

from ovphysx import PhysX, PhysXConfig

RADIUS, SLOPE = 0.1, 20.0  # m, degrees: USD's angles are in degrees, and those of tensors in radians

stage = Usd.Stage.CreateInMemory()
UsdGeom.SetStageMetersPerUnit(stage, 1.0)  # a stage that does not say is in centimetres, with Y up
UsdGeom.SetStageUpAxis(stage, "Z")
UsdGeom.Xform.Define(stage, "/World").AddRotateYOp().Set(SLOPE)  # tilts all that is below it, but not gravity

# A shape with a CollisionAPI is a static collider.
ramp = UsdGeom.Cube.Define(stage, "/World/ramp")
ramp.AddTranslateOp().Set((0, 0, -0.1))
ramp.AddScaleOp().Set((3, 1, 0.1))  # a Cube's edges are 2 long
UsdPhysics.CollisionAPI.Apply(ramp.GetPrim())

# A RigidBodyAPI makes it move. Its inertia follows from its shape and its mass.
sphere = UsdGeom.Sphere.Define(stage, "/World/ball")
sphere.CreateRadiusAttr(RADIUS)
sphere.AddTranslateOp().Set((0, 0, RADIUS))
ball = sphere.GetPrim()
UsdPhysics.CollisionAPI.Apply(ball)
UsdPhysics.RigidBodyAPI.Apply(ball)
UsdPhysics.MassAPI.Apply(ball).CreateMassAttr(0.5)

# PhysX's attributes are read by name, and need no schema package.
ball.CreateAttribute("physxRigidBody:angularDamping", Sdf.ValueTypeNames.Float).Set(0.0)

# A material is a prim of its own, which is bound for the purpose "physics".
rubber = UsdShade.Material.Define(stage, "/rubber")
surface = UsdPhysics.MaterialAPI.Apply(rubber.GetPrim())
surface.CreateStaticFrictionAttr(0.9)
surface.CreateDynamicFrictionAttr(0.9)
UsdShade.MaterialBindingAPI.Apply(ball).Bind(rubber, materialPurpose="physics")

with PhysX(PhysXConfig(strict=True)) as physx:  # what would not be simulated as authored is an error
    physx.add_usd(stage)  # stage.Export("ramp.usda") would write it as a file
    pose = physx.create_tensor_binding("/World/ball")
    start = pose.read(np.empty(pose.shape))[0, :3]
    for half in (1, 2):
        physx.step_n_sync(60, 1 / 120)
        rolled = np.linalg.norm(pose.read(np.empty(pose.shape))[0, :3] - start)
        print(f"t = {half / 2:.1f} s   rolled = {rolled:.3f} m")  # 5/14 g sin(slope) t²
