"""What the tests of live stages share."""

import numpy as np
from numpy.testing import assert_allclose
from pxr import Gf, UsdGeom, UsdPhysics, Vt

from tests.robots import Rig, X, Y, Z
from tests.scenes import ENV, box, sphere

SLEEPY = {"physxRigidBody:sleepThreshold": 5e-3}


def move(prim, *position):
    prim.GetAttribute("xformOp:translate").Set(Gf.Vec3d(*position))


def world_matrix(prim):
    return np.array(UsdGeom.Xformable(prim).ComputeLocalToWorldTransform(0))


def assert_same_state(actual, expected, tolerance=1e-5):
    """Rows of pose and velocity. A quaternion and its negative are one rotation."""
    actual = actual.copy()
    actual[:, 3:7] *= np.sign((actual[:, 3:7] * expected[:, 3:7]).sum(axis=1, keepdims=True))
    assert_allclose(actual, expected, atol=tolerance)


def instancer(scene, positions, path=f"{ENV}/points"):
    """Boxes that spin about no axis of their own, with a prototype that is off its instance's origin."""
    points = UsdGeom.PointInstancer.Define(scene.stage, path)
    prototype = scene.body(f"{path}/box", box(0.1, 0.06, 0.04), (0, 0.05, 0), spin=(1, 2, 3))
    points.CreatePrototypesRel().AddTarget(prototype.GetPath())
    points.CreateProtoIndicesAttr([0] * len(positions))
    points.CreatePositionsAttr(Vt.Vec3fArray.FromNumpy(np.array(positions, np.float32)))
    return points


def arm(floating=False, articulated=True, **settings):
    """A driven hinge, a slide and a ball in a row. Their prims are robot/hinge, robot/slide and robot/ball."""
    rig = Rig(articulated, **settings)
    base = rig.link("base", 2 * Z, sphere(0.05), inertia=0.1, spin=(0.3, 0, 1) if floating else (0, 0, 0))
    if not floating:
        rig.joint("Fixed", "weld", None, base, 2 * Z)
    links = [rig.link(name, 2 * Z + 0.4 * (1 + i) * X, sphere(0.05), inertia=0.02) for i, name in enumerate("abc")]
    rig.hinge = rig.joint(
        "Revolute", "hinge", base, links[0], 2 * Z + 0.2 * X, Y, stiffness=20.0, damping=1.0, target=0.4
    )
    rig.joint("Prismatic", "slide", links[0], links[1], 2 * Z + 0.6 * X, Z, stiffness=200.0, damping=2.0)
    rig.joint("Spherical", "ball", links[1], links[2], 2 * Z + X + 0.1 * Y)
    UsdPhysics.DriveAPI.Apply(rig.hinge, "angular")
    return rig
