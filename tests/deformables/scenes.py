"""Deformables for the scenes of tests and benchmarks."""

import numpy as np
from pxr import Sdf, UsdShade, Vt

from ovphysx import TensorType
from ovphysx.geometry.simplices import edges_of, measures
from tests.robots import Rig, Y
from tests.scenes import ENV, author, box, state

_PRIMS = {1: ("Points", "Points"), 2: ("BasisCurves", "Curves"), 3: ("Mesh", "Surface"), 4: ("TetMesh", "Volume")}
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
_SPLIT = np.array([(0, 3, 5, 6), (1, 0, 3, 5), (2, 0, 3, 6), (4, 0, 5, 6), (7, 3, 5, 6)])


def block(size, cells):
    """Tetrahedra that fill a box about the origin."""
    cells = np.broadcast_to(cells, 3)
    points = (np.indices(cells + 1).reshape(3, -1).T / cells - 0.5) * size
    cubes = np.indices(cells).reshape(3, -1).T[:, None]
    corners = np.ravel_multi_index(np.moveaxis(cubes + (_CORNERS ^ cubes % 2), -1, 0), cells + 1)
    elements = corners[:, _SPLIT].reshape(-1, 4)
    inverted = measures(points, elements) < 0
    elements[inverted, :2] = elements[inverted, 1::-1]
    return points, elements


def ball(radius, cells):
    points, elements = block(2, cells)
    rounded = np.abs(points).max(axis=1) / np.maximum(np.linalg.norm(points, axis=1), 1e-9)
    return radius * points * (0.3 + 0.7 * rounded[:, None]), elements


def sheet(size, nodes):
    """A grid about the origin in the plane z = 0, whose diagonals alternate."""
    nodes = np.broadcast_to(nodes, 2)
    points = np.pad((np.indices(nodes).reshape(2, -1).T / (nodes - 1) - 0.5) * size, ((0, 0), (0, 1)))
    x, y = np.indices(nodes - 1).reshape(2, -1, 1)
    quads = x * nodes[1] + y + np.array([0, nodes[1], nodes[1] + 1, 1])
    quads = np.where((x + y) % 2, np.roll(quads, 1, axis=1), quads)
    return points, quads[:, [(0, 1, 2), (0, 2, 3)]].reshape(-1, 3)


def line(points):
    return np.asarray(points, float), np.arange(len(points) - 1)[:, None] + np.arange(2)


def heap(counts, spacing, seed=0):
    """Grains on a lattice above the origin, a little out of line."""
    points = (np.indices(counts).reshape(3, -1).T - np.array([counts[0] - 1, counts[1] - 1, -1]) / 2) * spacing
    return points + np.random.default_rng(seed).uniform(-0.04, 0.04, points.shape) * spacing, np.arange(len(points))[
        :, None
    ]


def vectors(values):
    return Vt.Vec3fArray.FromNumpy(np.asarray(values, np.float32))


def soft(
    scene, path, shape, position=(0, 0, 0), rotation=(0, 0, 0, 1), *, pins=(), velocity=None, attributes=(), **constants
):
    """`constants` are its material's attributes, without `physics:`."""
    points, elements = shape
    kind, api = _PRIMS[elements.shape[1]]
    prim = scene._define(path, kind, position, rotation)
    for schema in ("PhysicsDeformableBodyAPI", f"Physics{api}DeformableSimAPI", "PhysicsCollisionAPI"):
        prim.AddAppliedSchema(schema)
    topology = {
        "TetMesh": lambda: {"tetVertexIndices": Vt.Vec4iArray.FromNumpy(elements.astype(np.int32))},
        "Mesh": lambda: {"faceVertexCounts": [3] * len(elements), "faceVertexIndices": elements.ravel().tolist()},
        "BasisCurves": lambda: {"curveVertexCounts": [len(points)], "type": "linear"},
        "Points": dict,
    }[kind]()
    for name, value in (topology | {"points": vectors(points)}).items():
        prim.GetAttribute(name).Set(value)
    if velocity is not None:
        prim.GetAttribute("velocities").Set(vectors(np.broadcast_to(velocity, points.shape)))
    material = UsdShade.Material.Define(scene.stage, prim.GetPath().AppendChild("material"))
    material.GetPrim().AddAppliedSchema(f"Physics{api}DeformableMaterialAPI")
    author(material.GetPrim(), {f"physics:{name}": float(value) for name, value in constants.items()})
    UsdShade.MaterialBindingAPI.Apply(prim).Bind(material, materialPurpose="physics")
    author(prim, dict(attributes))
    if len(pins):
        attach(scene, f"{path}/pins", path, pins)
    return prim


def attach(scene, path, source, nodes, target=None, other_nodes=None):
    """To the world, a body or, with `other_nodes`, another deformable."""

    def whole(name):
        return name if name.startswith("/") else f"{ENV}/{name}"

    prim = scene.stage.DefinePrim(whole(path), "PhysicsAttachment")
    for side, (name, indices) in enumerate(((source, nodes), (target, other_nodes))):
        if name:
            prim.CreateRelationship(f"physics:src{side}").AddTarget(whole(name))
        if indices is not None:
            indices = np.flatnonzero(indices) if np.asarray(indices).dtype == bool else np.asarray(indices)
            prim.CreateAttribute(f"physics:indices{side}", Sdf.ValueTypeNames.IntArray).Set(indices.tolist())
            author(prim, {f"physics:type{side}": "point"})
    return prim


def bind_soft(physx, name, pattern="/**"):
    """`name` lacks DEFORMABLE_, and SIM_NODAL_ where it has that."""
    kind = TensorType.__members__.get(f"DEFORMABLE_{name}") or TensorType[f"DEFORMABLE_SIM_NODAL_{name}"]
    return physx.create_tensor_binding(pattern, tensor_type=kind)


def nodes(physx, name="POSITION", pattern="/**"):
    """On the host, from any device."""
    binding = bind_soft(physx, name, pattern)
    return binding.read(np.empty(binding.shape, binding.dtype))


def run(physx, seconds, dt=1 / 60):
    physx.step_n_sync(round(seconds / dt), dt)
    return physx


def crossings(points, triangles):
    """How many times an edge passes through a face, by brute force."""
    edges = np.unique(np.sort(edges_of(triangles).reshape(-1, 2), axis=1), axis=0)
    ends, corners = points[edges].astype(float), points[triangles].astype(float)
    near = (ends.min(axis=1)[:, None] <= corners.max(axis=1)).all(axis=2) & (
        ends.max(axis=1)[:, None] >= corners.min(axis=1)
    ).all(axis=2)
    edge, face = np.nonzero(near & (edges[:, None, :, None] != triangles[:, None, :]).all(axis=(2, 3)))
    (p, q), (a, b, c) = ends[edge].swapaxes(0, 1), corners[face].swapaxes(0, 1)

    def side(w, x, y, z):
        return np.sign(np.einsum("ij,ij->i", np.cross(x - w, y - w), z - w))

    around = side(p, q, a, b) + side(p, q, b, c) + side(p, q, c, a)
    return int(((side(a, b, c, p) * side(a, b, c, q) < 0) & (np.abs(around) == 3)).sum())


def medley():
    """All four kinds, which fall onto each other, onto a free box and onto a robot that holds the rope."""
    rig = Rig(ground=True)
    arm = rig.link("arm", (0.05, 0, 0.12), box(0.05, 0.01, 0.01), mass=0.2)
    rig.joint("Revolute", "hinge", rig.base((0, 0, 0.12)), arm, (0, 0, 0.12), Y, stiffness=2.0, damping=0.05)
    rig.body("box", box(0.02), (0.1, 0.03, 0.02), mass=0.1)
    soft(rig, "cube", block(0.05, 2), (0.05, -0.02, 0.03), youngsModulus=2e4)
    soft(rig, "cloth", sheet(0.16, 7), (0.07, 0, 0.065), youngsModulus=1e5)
    soft(rig, "rope", line(np.linspace((0.1, 0, 0.1), (0.25, 0.02, 0.1), 9)), youngsModulus=1e5)
    attach(rig, "knot", "rope", [0], "robot/arm")
    soft(rig, "grains", heap((3, 3, 2), 0.011), (0.06, 0, 0.07))
    return rig


def everything(physx):
    """The bits of each world's nodes and bodies."""
    parts = nodes(physx), nodes(physx, "VELOCITY"), state(physx)
    return [
        b"".join(part.reshape(physx.world_count, -1)[world].tobytes() for part in parts)
        for world in range(physx.world_count)
    ]
