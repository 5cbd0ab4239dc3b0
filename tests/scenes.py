"""Scenes for tests and benchmarks, authored as live stages: metres, Z up, no damping and no sleeping."""

import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom, UsdPhysics, UsdShade, Vt

from ovphysx import PhysX, PhysXConfig, TensorType

G = 9.81
DT = 1 / 120
ENV = "/World/envs/env_0"
_TYPES = {bool: "Bool", int: "Int", float: "Float", str: "Token", tuple: "Float3"}


def author(prim, attributes):
    """Set attributes by their USD names. The Python type of a value gives its USD type."""
    for name, value in attributes.items():
        value = value.item() if isinstance(value, np.generic) else value
        prim.CreateAttribute(name, getattr(Sdf.ValueTypeNames, _TYPES[type(value)])).Set(
            Gf.Vec3f(*map(float, value)) if isinstance(value, tuple) else value
        )


def sphere(radius):
    return "Sphere", {"radius": radius}, None


def box(x, y=None, z=None):
    """By its half extents."""
    return "Cube", {"size": 2.0}, (x, x, x) if y is None else (x, y, z)


def capsule(radius, half_length):
    """Along X."""
    return "Capsule", {"radius": radius, "height": 2 * half_length, "axis": "X"}, None


def plane():
    return "Plane", {"axis": "Z"}, None


def hull(points):
    count = len(points)
    mesh = {"faceVertexCounts": [count], "faceVertexIndices": list(range(count))}
    return "Mesh", mesh | {"points": Vt.Vec3fArray.FromNumpy(np.asarray(points, np.float32))}, None


def box_hull(x, y, z):
    return hull([(i * x, j * y, k * z) for i in (-1, 1) for j in (-1, 1) for k in (-1, 1)])


def mesh(points, faces):
    faces = np.asarray(faces, np.int32)
    sizes = {
        "points": Vt.Vec3fArray.FromNumpy(np.asarray(points, np.float32)),
        "faceVertexCounts": Vt.IntArray.FromNumpy(np.full(len(faces), faces.shape[1], np.int32)),
        "faceVertexIndices": Vt.IntArray.FromNumpy(faces.ravel()),
    }
    return "TriangleMesh", sizes, None


def terrain(half, cells, height=lambda x, y: 0 * x):
    """A square of quads about the origin."""
    x, y = np.meshgrid(*2 * [np.linspace(-half, half, cells + 1)], indexing="ij")
    corner = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
    return mesh(np.stack([x, y, height(x, y)], -1).reshape(-1, 3), corner + np.array([0, cells + 1, cells + 2, 1]))


def box_mesh(x, y, z):
    points = [(i * x, j * y, k * z) for i in (-1, 1) for j in (-1, 1) for k in (-1, 1)]
    return mesh(points, [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)])


def cylinder(radius, half_height, axis="Z"):
    return "Cylinder", {"radius": radius, "height": 2 * half_height, "axis": axis}, None


def cone(radius, half_height, axis="Z"):
    return "Cone", {"radius": radius, "height": 2 * half_height, "axis": axis}, None


def ellipsoid(x, y, z):
    return "Sphere", {"radius": 1.0}, (x, y, z)


class Scene:
    """Relative prim paths are below ENV, so that `simulate(worlds=n)` clones them."""

    def __init__(self, gravity=(0, 0, -G), ground=True, friction=0.5, restitution=0.0):
        self.stage = Usd.Stage.CreateInMemory()
        UsdGeom.SetStageUpAxis(self.stage, "Z")
        UsdGeom.SetStageMetersPerUnit(self.stage, 1.0)
        for path in ("/World", "/World/envs", ENV):
            UsdGeom.Xform.Define(self.stage, path)
        self.physics = UsdPhysics.Scene.Define(self.stage, "/World/physics").GetPrim()
        size = float(np.linalg.norm(gravity))
        direction = tuple(np.divide(gravity, size or 1))
        author(self.physics, {"physics:gravityMagnitude": size, "physics:gravityDirection": direction})
        self._materials = 0
        self.default_material = self.material(friction, restitution=restitution)
        if ground:
            self.collider("/World/ground", plane())

    def material(self, friction=0.5, dynamic=None, restitution=0.0, attributes=()):
        self._materials += 1
        material = UsdShade.Material.Define(self.stage, f"/World/material_{self._materials}")
        UsdPhysics.MaterialAPI.Apply(material.GetPrim())
        values = {"staticFriction": friction, "dynamicFriction": friction if dynamic is None else dynamic}
        values["restitution"] = restitution
        author(material.GetPrim(), {f"physics:{name}": float(value) for name, value in values.items()})
        author(material.GetPrim(), dict(attributes))
        return material

    def collider(self, path, shape, position=(0, 0, 0), rotation=(0, 0, 0, 1), material=None, attributes=()):
        """Static, unless the path is below a body."""
        kind, sizes, scale = shape
        prim = self._define(path, kind.removeprefix("Triangle"), position, rotation)
        for name, value in sizes.items():
            prim.GetAttribute(name).Set(value)
        if scale:
            UsdGeom.Xformable(prim).AddScaleOp().Set(Gf.Vec3f(*map(float, scale)))
        if kind == "Mesh":
            UsdPhysics.MeshCollisionAPI.Apply(prim).CreateApproximationAttr("convexHull")
        UsdPhysics.CollisionAPI.Apply(prim)
        UsdShade.MaterialBindingAPI.Apply(prim).Bind(material or self.default_material, materialPurpose="physics")
        author(prim, dict(attributes))
        return prim

    def body(
        self,
        path,
        shape,
        position=(0, 0, 0),
        rotation=(0, 0, 0, 1),
        *,
        mass=1.0,
        velocity=(0, 0, 0),
        spin=(0, 0, 0),
        kinematic=False,
        material=None,
        attributes=(),
    ):
        """`shape` may be None. `spin` is in rad/s."""
        prim = self._define(path, "Xform", position, rotation)
        UsdPhysics.RigidBodyAPI.Apply(prim)
        UsdPhysics.MassAPI.Apply(prim)
        settings = {
            "physics:mass": float(mass),
            "physics:velocity": tuple(velocity),
            "physics:angularVelocity": tuple(np.degrees(spin)),
            "physics:kinematicEnabled": kinematic,
            "physxRigidBody:angularDamping": 0.0,
            "physxRigidBody:sleepThreshold": 0.0,
        }
        author(prim, settings | dict(attributes))
        if shape:
            self.collider(f"{prim.GetPath()}/shape", shape, material=material)
        return prim

    def simulate(self, worlds=1, places=None, device="cpu", **config):
        physx = PhysX(PhysXConfig(**config), device=device)
        physx.add_usd(self.stage)
        if worlds > 1:
            physx.clone(ENV, [f"/World/envs/env_{i}" for i in range(1, worlds)], places)
        return physx

    def _define(self, path, kind, position, rotation):
        prim = self.stage.DefinePrim(path if path.startswith("/") else f"{ENV}/{path}", kind)
        xform = UsdGeom.Xformable(prim)
        xform.AddTranslateOp().Set(Gf.Vec3d(*map(float, position)))
        xform.AddOrientOp(UsdGeom.XformOp.PrecisionDouble).Set(Gf.Quatd(float(rotation[3]), *map(float, rotation[:3])))
        return prim


def bind(physx, name, pattern="/**"):
    """`bind(physx, "POSE")` binds every body."""
    return physx.create_tensor_binding(pattern, tensor_type=TensorType[f"RIGID_BODY_{name}"])


def read(physx, name, pattern="/**"):
    """On the host, from any device."""
    binding = bind(physx, name, pattern)
    return binding.read(np.empty(binding.shape, binding.dtype))


def state(physx, pattern="/**"):
    """[bodies, 13]: pose, then velocity."""
    return np.concatenate([read(physx, "POSE", pattern), read(physx, "VELOCITY", pattern)], axis=1)


def trajectory(physx, steps, dt=DT, pattern="/**"):
    """[steps, bodies, 13]: the state after each step."""
    pose, velocity = bind(physx, "POSE", pattern), bind(physx, "VELOCITY", pattern)
    path = np.empty((steps, pose.count, 13), np.float32)
    for row in path:
        physx.step_sync(dt)
        pose.read(row[:, :7])
        velocity.read(row[:, 7:])
    return path


def jumble(count, seed=0, columns=2, restitution=0.0):
    """Bodies of every kind of shape, thrown onto the ground and each other."""
    rng, scene = np.random.default_rng(seed), Scene(restitution=restitution)
    for index in range(count):
        a, b, c = rng.uniform(0.03, 0.05, 3)
        shapes = box(a, b, c), sphere(a), capsule(0.6 * a, b), hull(rng.uniform(-0.05, 0.05, (12, 3)))
        level, spot = divmod(index, columns**2)
        position = 0.16 * np.array([*divmod(spot, columns), level + 0.6]) + rng.uniform(-0.01, 0.01, 3)
        rotation = rng.normal(size=4)
        motion = {"velocity": rng.uniform(-0.3, 0.3, 3), "spin": rng.uniform(-3, 3, 3)}
        shape = shapes[(index + level) % len(shapes)]
        scene.body(f"body_{index}", shape, position, rotation / np.linalg.norm(rotation), **motion)
    return scene


def obstacle_course():
    """What crosses seams, starts inside a height field, ricochets, tumbles fast and knocks on through a row."""
    scene = Scene(ground=False, friction=0.3, restitution=0.9)
    for index in range(4):
        scene.collider(f"/World/tile_{index}", (box_mesh if index % 2 else box)(0.25, 1, 0.1), (0.5 * index, 0, -0.1))
    scene.collider("/World/wall", box(0.002, 1, 1), (1.6, 0, 0))
    scene.collider("/World/land", terrain(0.5, 6), (0, 2, 0), attributes={"ovphysx:heightFieldBase": 0.2})
    scene.body("buried", box(0.02), (0.1, 2.1, -0.05))
    scene.body("wheel", cylinder(0.1, 0.03, "Y"), (0, -0.7, 0.1), velocity=(4, 0, 0), spin=(0, 40, 0))
    scene.body("shot", sphere(0.02), (1, -0.3, 0.1), velocity=(40, 0, -20))
    scene.body("ruler", box(0.15, 0.015, 0.001), (0.6, 0.7, 0.2), spin=(3, 50, 0))
    for index in range(4):
        place = (0.1 * index - 0.05 * (index == 0), 0.2, 0.05)
        scene.body(f"ball_{index}", sphere(0.05), place, velocity=(3 * (index == 0), 0, 0))
    return scene
