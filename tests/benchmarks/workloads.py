"""The scenes that speed is measured on. Nothing in them sleeps."""

from itertools import cycle, product

import numpy as np
from pxr import UsdPhysics
from scipy.spatial.transform import Rotation

from tests.robots import Rig, X, Y, Z, bind_robots, read_robots
from tests.scenes import ENV, Scene, box, capsule, sphere, terrain
from tests.showcase import instancer

FIVE_VIEWS = {
    "state": ("DOF_POSITION", "DOF_VELOCITY", "DOF_ACTUATION_FORCE", "ROOT_POSE", "LINK_POSE"),
    "state and properties": ("DOF_POSITION", "DOF_VELOCITY", "ROOT_POSE", "DOF_STIFFNESS", "BODY_MASS"),
}
PILE_DEPTH = 16  # in bodies, whatever their number, so that a larger pile carries the same loads
HUMANOID_LINKS = 22
_UPRIGHT = (0, 0.5**0.5, 0, 0.5**0.5)  # turns a capsule from X to Z


def _loose_shapes(size):
    return box(0.9 * size, 0.8 * size, 0.7 * size), sphere(size), capsule(0.6 * size, 0.6 * size)


def flying_ball():
    scene = Scene(ground=False)
    scene.body("ball", sphere(0.1), spin=(1, 2, 3))
    return scene


def tabletop():
    """Eight boxes, balls and capsules that slide towards each other."""
    scene, shapes = Scene(), _loose_shapes(0.05)
    for index, (x, y) in enumerate(spot for spot in product((-1, 0, 1), repeat=2) if any(spot)):
        scene.body(f"body_{index}", shapes[index % 3], (0.14 * x, 0.14 * y, 0.07), velocity=(-0.5 * x, -0.5 * y, 0))
    return scene


def pile(count):
    """One world: the same shapes, four times as large, dropped into a square bin."""
    scene, pitch = Scene(), 0.56
    side = int(np.ceil(np.sqrt(count / PILE_DEPTH)))
    level, x, y = np.unravel_index(np.arange(count), (PILE_DEPTH, side, side))
    places = pitch * np.column_stack([x - (side - 1) / 2, y - (side - 1) / 2, level + 0.5])
    places += np.random.default_rng(0).uniform(-0.03, 0.03, places.shape)
    prototypes = [scene.body(f"pile/kind_{index}", shape) for index, shape in enumerate(_loose_shapes(0.2))]
    instancer(scene, "pile", prototypes, np.random.default_rng(1).permutation(places))
    reach, height = pitch * side / 2 + 0.5, pitch * PILE_DEPTH / 2
    for index, (axis, sign) in enumerate(product((X, Y), (-1, 1))):
        half = 0.5 * axis + (reach + 0.5) * (X + Y - axis) + height * Z
        scene.collider(f"wall_{index}", box(*half), sign * reach * axis + height * Z)
    return scene


def row_of_boxes(count):
    scene = Scene()
    for i in range(count):
        scene.body(f"box_{i}", box(0.05), (0.2 * i, 0, 0.05))
    return scene


def filtered_balls(count):
    """In one place, and in a group that does not collide with itself."""
    scene = Scene()
    for i in range(count):
        scene.body(f"ball_{i}", sphere(0.05), (0, 0, 0.05))
    group = UsdPhysics.CollisionGroup.Define(scene.stage, "/World/balls")
    group.GetCollidersCollectionAPI().CreateIncludesRel().AddTarget(ENV)
    group.CreateFilteredGroupsRel().AddTarget(group.GetPath())
    return scene


def cartpole():
    rig = Rig()
    rail = rig.base((0, 0, 2))
    cart = rig.link("cart", (0, 0, 2), inertia=0.01)
    pole = rig.link("pole", (0.02, 0, 2.5), inertia=(0.025, 0.025, 0.001), mass=0.3)
    rig.joint("Prismatic", "slide", rail, cart, (0, 0, 2), X, (-3, 3))
    rig.joint("Revolute", "hinge", cart, pole, (0, 0, 2), Y)
    return rig


def ant(ground=True):
    """A floating robot on four legs of two damped hinges each."""
    rig, up = Rig(ground=ground, friction=1.0), 0.5 * Z
    torso = rig.link("torso", up, sphere(0.2), mass=6)
    for leg, (x, y) in enumerate(product((-1, 1), repeat=2)):
        out, parent = np.sqrt(0.5) * np.array([x, y, 0]), torso
        hip, knee, toe = 0.2 * out + up, 0.5 * out + up, 0.75 * out + 0.08 * Z
        for name, start, end, axis in (("thigh", hip, knee, Z), ("foot", knee, toe, np.cross(Z, out))):
            shape, turn = capsule(0.06, np.linalg.norm(end - start) / 2), Rotation.align_vectors([end - start], [X])[0]
            link = rig.link(f"{name}_{leg}", (start + end) / 2, shape, rotation=turn.as_quat())
            armature = {"physxJoint:armature": 0.05}
            rig.joint("Revolute", f"to_{name}_{leg}", parent, link, start, axis, (-0.6, 0.6), armature, damping=1)
            parent = link
    return rig


def ants_on_a_height_field(worlds, device="cpu"):
    """Ants that stand all over 8 x 8 m of rough ground in 0.1 m cells."""
    rig, rng = ant(ground=False), np.random.default_rng(0)
    rig.collider("/World/land", terrain(4, 80, lambda x, y: rng.uniform(-0.06, 0, x.shape)))
    places = [(x, y, 0, 0, 0, 0, 1) for x, y in rng.uniform(-2.5, 2.5, (worlds - 1, 2))]
    return rig.simulate(worlds, places, device)


def height_scan(physx):
    """A call that casts 17 x 11 rays, 0.1 m apart, down through each robot from above where it is now."""
    x, y = np.meshgrid(np.linspace(-0.8, 0.8, 17), np.linspace(-0.5, 0.5, 11), indexing="ij")
    grid = np.column_stack([x.ravel(), y.ravel(), np.ones(x.size)])
    xp, own = physx._launcher.xp, ["/robot/" in path for path in physx.shape_paths]
    starts, own = xp.asarray(read_robots(physx, "ROOT_POSE")[:, None, :3] + grid, np.float32), xp.asarray(own)
    down = xp.asarray([0, 0, -1], np.float32)
    return lambda: physx.raycast_batch(starts, down, 10.0, ignore_shapes=own)


def randomizer(physx):
    """A call that gives the robots in a mask, or all, new masses, friction and gains: up to 20 % from their own."""
    rng, names = (
        np.random.default_rng(0),
        ("BODY_MASS", "SHAPE_FRICTION_AND_RESTITUTION", "DOF_STIFFNESS", "DOF_DAMPING"),
    )
    loaded = [(bind_robots(physx, name), read_robots(physx, name)) for name in names]
    draws = cycle(
        [(binding, np.float32(rng.uniform(0.8, 1.2, values.shape)) * values) for binding, values in loaded]
        for _ in range(3)
    )

    def randomize(mask=None):
        for binding, values in next(draws):
            binding.write(values, mask=mask)

    return randomize


def humanoid():
    """A floating robot of 22 links on the ground. Its 21 hinges have limits, and drives too weak to keep it up."""
    rig = Rig(ground=True)

    def chain(name, parent, at, parts):
        """A part is a hinge's axis, and how far up its limb reaches. One of length 0 only carries the next hinge."""
        at = np.array(at, float)
        for index, (axis, length) in enumerate(parts):
            middle, body = at + length / 2 * Z, f"{name}_{index}"
            if length:
                link = rig.link(body, middle, capsule(0.05, abs(length) / 2), rotation=_UPRIGHT, mass=8 * abs(length))
            else:
                link = rig.link(body, middle, inertia=1e-3, mass=0.2)
            armature = {"physxJoint:armature": 0.02}
            rig.joint("Revolute", f"{body}_joint", parent, link, at, axis, (-1, 1), armature, stiffness=20, damping=2)
            parent, at = link, at + length * Z
        return parent

    pelvis = rig.link("pelvis", (0, 0, 1), sphere(0.12), mass=8, velocity=(0.3, 0.1, 0))
    chest = chain("spine", pelvis, (0, 0, 1.1), [(Z, 0), (Y, 0), (X, 0.4)])
    for side, y in (("left", 1), ("right", -1)):
        leg = [(X, 0), (Z, 0), (Y, -0.4), (Y, -0.4), (Y, 0), (X, -0.08)]
        chain(f"{side}_leg", pelvis, (0, 0.1 * y, 0.95), leg)
        chain(f"{side}_arm", chest, (0, 0.2 * y, 1.45), [(X, 0), (Y, -0.28), (Y, -0.28)])
    return rig
