"""Small robots and jointed bodies for the tests of the public API."""

import numpy as np
from pxr import Gf, UsdGeom, UsdPhysics

from tests.robots import Rig, X, Y, Z
from tests.scenes import ENV, Scene, author, box, sphere

SPACING = 0.3  # between links, along x


def joint(scene, path, kind, parent, child, place, attributes=()):
    """Between two unturned bodies, or the world as `parent` and one, at a place in the world. Its axis is y."""
    prim = scene.stage.DefinePrim(path if path.startswith("/") else f"{ENV}/{path}", f"Physics{kind}Joint")
    for side, body in enumerate([parent, child]):
        origin = (0, 0, 0)
        if body:
            prim.CreateRelationship(f"physics:body{side}").SetTargets([body.GetPath()])
            origin = UsdGeom.Xformable(body).ComputeLocalToWorldTransform(0).ExtractTranslation()
        prim.GetAttribute(f"physics:localPos{side}").Set(Gf.Vec3f(*map(float, np.subtract(place, origin))))
    if prim.HasAttribute("physics:axis"):
        prim.GetAttribute("physics:axis").Set("Y")
    author(prim, dict(attributes))
    return prim


def chain(scene, name, links=3, base="Fixed", position=(0, 0, 1), order=None):
    """Links of 1 kg, 2 kg and so on along x, on driven hinges. `base` is the kind of joint to the world, or None.

    `order` is that of the links in the stage. Link 1 has two shapes.
    """
    root = UsdGeom.Xform.Define(scene.stage, f"{ENV}/{name}").GetPrim()
    UsdPhysics.ArticulationRootAPI.Apply(root)
    places, bodies = np.add(position, np.outer(np.arange(links), (SPACING, 0, 0))), {}
    for index in order or range(links):
        bodies[index] = scene.body(f"{name}/link_{index}", box(0.05), places[index], mass=index + 1)
        if index == 1:
            scene.collider(f"{name}/link_1/knob", sphere(0.03), (0, 0.1, 0), material=scene.material(0.25))
    if base:
        joint(scene, f"{name}/mount", base, None, bodies[0], places[0])
    for index in range(1, links):
        middle = (places[index - 1] + places[index]) / 2
        hinge = joint(scene, f"{name}/hinge_{index}", "Revolute", bodies[index - 1], bodies[index], middle)
        drive = UsdPhysics.DriveAPI.Apply(hinge, "angular")
        drive.CreateStiffnessAttr(0.1 * index)
        drive.CreateDampingAttr(0.01)
    return [bodies[index] for index in range(links)]


def arm(**options):
    scene = Scene()
    chain(scene, "arm", **options)
    return scene


def pendulum(scene, name="bob", position=(0, -1, 1), carrier=None):
    """A body on a hinge that is in no articulation, level with it."""
    bob = scene.body(name, sphere(0.05), np.add(position, (SPACING, 0, 0)))
    joint(scene, f"{name}_hinge", "Revolute", carrier, bob, position)
    return bob


def crane(shared=False):
    """A kinematic hook with a limb on a gimbal, whose wrist is wedged by 0.3 mm; and a top on a joint of its own."""
    rig = Rig(self_collision=True)
    hook = rig.body("/World/hook" if shared else "hook", None, kinematic=True)
    limb = rig.link("limb", (0.15, 0, 0), box(0.1, 0.03, 0.03))
    for name, axis in zip("zyx", (Z, Y, X), strict=True):
        rig.joint("Revolute", name, hook, limb, (0, 0, 0), axis)
    hand = rig.link("hand", (0.2797, 0, 0), box(0.03, 0.02, 0.02), mass=0.2)
    rig.joint("Revolute", "wrist", limb, hand, (0.25, 0, 0), Y, attributes={"physics:collisionEnabled": True})
    top = rig.body("top", box(0.01, 0.05, 0.05), (0.1, 1, 0), spin=(50, 0, 0))
    rig.joint("Spherical", "pivot", None, top, (0, 1, 0), attributes={"physics:excludeFromArticulation": True})
    return rig


def workshop():
    """A fixed arm, a loose box, a floating snake whose links are out of order, a hung rod and a pendulum."""
    scene = Scene()
    chain(scene, "arm")
    scene.body("box", box(0.1), (0, 3, 0.15))
    chain(scene, "snake", 4, None, (0, 1, 0.1), order=[0, 3, 1, 2])
    chain(scene, "rod", 2, "Revolute", (0, 2, 1))
    pendulum(scene)
    return scene
