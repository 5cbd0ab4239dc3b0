"""Scenes that use the features which a plain pile does not, for tests of determinism and for benchmarks."""

import numpy as np
from pxr import Gf, UsdGeom, Vt

from tests.scenes import (
    ENV,
    Scene,
    author,
    bind,
    box,
    box_hull,
    capsule,
    cone,
    cylinder,
    ellipsoid,
    jumble,
    sphere,
    terrain,
)

SLEEPY = {"physxRigidBody:sleepThreshold": 5e-5}
SWEPT, SPECULATIVE = {"physxRigidBody:enableCCD": True}, {"physxRigidBody:enableSpeculativeCCD": True}


def instancer(scene, path, prototypes, positions, **arrays):
    """Of the prims `prototypes` in turn. `arrays` are further ones of three floats, by their USD names."""
    points = UsdGeom.PointInstancer.Define(scene.stage, path if path.startswith("/") else f"{ENV}/{path}")
    points.CreatePrototypesRel().SetTargets([prim.GetPath() for prim in prototypes])
    points.CreateProtoIndicesAttr(Vt.IntArray.FromNumpy(np.arange(len(positions)) % len(prototypes)))
    for name, values in (arrays | {"positions": positions}).items():
        points.GetPrim().GetAttribute(name).Set(Vt.Vec3fArray.FromNumpy(np.asarray(values, np.float32)))
    return points


def field_of_instances(count):
    """Balls and boxes in turn, on a grid just above the ground."""
    scene, (x, y) = Scene(), np.divmod(np.arange(count), int(count**0.5))
    prototypes = scene.body("field/ball", sphere(0.05)), scene.body("field/box", box(0.05))
    instancer(scene, "field", prototypes, np.column_stack([0.2 * x, 0.2 * y, np.full(count, 0.06)]))
    return scene


def hills(x, y):
    return 0.2 * np.sin(0.9 * x) * np.cos(0.7 * y) - 0.2


def pile_on_a_million_triangles():
    """The terrain is 70 m wide, in cells of 10 cm, and shared by all worlds."""
    scene = jumble(8)
    scene.stage.RemovePrim("/World/ground")
    scene.collider("/World/terrain", terrain(35.4, 708, hills))
    return scene


def meshes(scene):
    scene.collider("hills", terrain(0.6, 12, lambda x, y: 0.03 * np.sin(9 * x) * np.cos(7 * y) + 0.2 * x * x + 0.03))
    shapes = box(0.04), sphere(0.04), capsule(0.03, 0.04), box_hull(0.04, 0.03, 0.02), cylinder(0.04, 0.03)
    for index, shape in enumerate(shapes):
        scene.body(f"on_hills_{index}", shape, (0.13 * index - 0.26, 0.02 * index, 0.15), spin=(1, index, 3))


def round_shapes(scene):
    shapes = cylinder(0.05, 0.03), cone(0.05, 0.05), ellipsoid(0.06, 0.04, 0.03), cylinder(0.03, 0.06, "X"), box(0.03)
    for index, shape in enumerate(shapes):
        scene.body(f"round_{index}", shape, (2 + 0.02 * index, 0.01 * index, 0.06 + 0.11 * index), spin=(2, -1, index))


def shots(scene):
    author(scene.physics, {"physxScene:enableCCD": True})
    for side in (-1, 1):
        scene.collider(f"wall_{side + 1}", box(0.003, 0.5, 0.5), (4 + 0.4 * side, 0, 0.5))
    lively = scene.material(0.1, restitution=0.9)
    for index, kind in enumerate([SWEPT, SPECULATIVE, SWEPT | SPECULATIVE]):
        motion = {"velocity": (60 + 30 * index, 0, 0), "spin": (0, 5, 40 * index), "material": lively}
        shape = (sphere(0.01), box(0.01), capsule(0.01, 0.03))[index]
        scene.body(f"shot_{index}", shape, (3.8, 0.15 * index - 0.15, 0.1), mass=0.1, attributes=kind, **motion)
    scene.body("target", box(0.004, 0.08, 0.08), (4.1, -0.15, 0.08))


def compliance(scene):
    for index, per_mass in enumerate([False, True]):
        spring = {"Stiffness": 2e3, "Damping": 10.0, "AccelerationSpring": per_mass}
        soft = scene.material(attributes={f"physxMaterial:compliantContact{key}": spring[key] for key in spring})
        scene.body(f"soft_{index}", (box(0.05), sphere(0.05))[index], (6, 0.01, 0.06 + 0.12 * index), material=soft)


def rolling_friction(scene):
    felt = scene.material(attributes={"newton:rollingFriction": 0.004, "newton:torsionalFriction": 0.002})
    scene.body("braked", sphere(0.05), (8, 0, 0.05), velocity=(0.4, 0.1, 0), spin=(0, 3, 9), material=felt)


def belts(scene):
    for index in range(2):
        scene.body(f"parcel_{index}", box(0.04, 0.03, 0.02), (10.2, index, 0.125))
    straight = {"physxSurfaceVelocity:surfaceVelocity": (0.3, 0.1, 0)}
    straight["physxSurfaceVelocity:surfaceAngularVelocity"] = (0, 0, 40)
    scene.body("belt", box(0.4, 0.4, 0.05), (10, 0, 0.05), kinematic=True, attributes=straight)
    speed = {"physxSplinesSurfaceVelocity:surfaceVelocityMagnitude": 0.4}
    bend = scene.body("bend", box(0.4, 0.4, 0.05), (10, 1, 0.05), kinematic=True, attributes=speed)
    curve = UsdGeom.BasisCurves.Define(scene.stage, bend.GetPath().AppendChild("path"))
    curve.CreatePointsAttr([Gf.Vec3f(x, y, 0.05) for x, y in [(0.2, 0), (0.2, 0.2), (0, 0.3), (-0.2, 0.2)]])
    curve.CreateCurveVertexCountsAttr([4])
    bend.CreateRelationship("physxSplinesSurfaceVelocity:surfaceVelocityCurve").SetTargets([curve.GetPath()])


def animation(scene):
    scene.body("passenger", box(0.03), (12.1, 0, 0.04))
    lift = scene.body("lift", terrain(0.3, 3), (12, 0, 0.01), kinematic=True)
    turn = UsdGeom.Xformable(lift).AddRotateZOp()
    for frame, height, degrees in ((0, 0.01, 0), (18, 0.1, 70)):
        lift.GetAttribute("xformOp:translate").Set((12, 0, height), frame)
        turn.Set(degrees, frame)


def forces(scene):
    push = {"physxForce:force": (8, 1, 0), "physxForce:torque": (0, 0, 900)}
    scene.body("pushed", box(0.05), (14, 0, 0.05), attributes=push)


def locks(scene):
    axes = {"physxRigidBody:lockedPosAxis": 2, "physxRigidBody:lockedRotAxis": 5}
    scene.body("locked", box(0.03, 0.04, 0.06), (16, 0, 0.1), velocity=(1, 1, 0), spin=(3, 8, 3), attributes=axes)


def sleep(scene):
    """The tower falls asleep after 0.4 s, and is hit at about 0.7 s, when the hanging box has already been."""
    for level in range(2):
        scene.body(f"tower_{level}", box(0.05), (18, 0, 0.05 + 0.1 * level), attributes=SLEEPY)
    scene.body("hanging", box(0.04), (18, 0.02, 1.5), attributes=SLEEPY | {"physics:startsAsleep": True})
    scene.body("waker", sphere(0.04), (18, 0.02, 1.8), attributes=SLEEPY)
    scene.body("sleeper", box(0.05), (18, 1, 0.05), attributes=SLEEPY)


def instances(scene):
    prototypes = scene.body("heap/pebble", sphere(0.03)), scene.body("heap/brick", box_hull(0.04, 0.03, 0.02))
    positions = [(20 + 0.01 * index, 0, 0.06 + 0.1 * index) for index in range(4)]
    instancer(scene, "heap", prototypes, positions, scales=np.random.default_rng(0).uniform(0.7, 1.3, (4, 3)))


FEATURES = [
    meshes,
    round_shapes,
    shots,
    compliance,
    rolling_friction,
    belts,
    animation,
    forces,
    locks,
    sleep,
    instances,
]


def showcase(*features):
    """Side by side on one ground; all of them by default."""
    scene = Scene()
    for feature in features or FEATURES:
        feature(scene)
    return scene


def rescale(physx):
    """Gives some of the showcase's shapes other sizes, the same in every world."""
    for pattern in ("/on_hills_[123]", "/round_[014]"):
        scale = bind(physx, "SHAPE_SCALE", pattern)
        scale.write(np.broadcast_to([1.25, 0.75, 1.0], scale.shape))
    return physx
