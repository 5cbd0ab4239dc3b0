"""Writes small stages as text."""

import numpy as np
import pytest
from pxr import Usd
from scipy.spatial.transform import Rotation

from ovphysx.description import ShapeKind
from ovphysx.usd import describe

BODY = "PhysicsRigidBodyAPI"
COLLIDER = "PhysicsCollisionAPI"
BOTH = f"{BODY} {COLLIDER}"
KINEMATIC = "bool physics:kinematicEnabled = 1"
METERS = 'metersPerUnit = 1\nupAxis = "Z"'


def prim(kind, name, schemas="", *lines, metadata="", specifier="def"):
    applied = ", ".join(f'"{schema}"' for schema in schemas.split())
    return f'{specifier} {kind} "{name}" (\napiSchemas = [{applied}]\n{metadata}\n)\n{{\n' + "\n".join(lines) + "\n}\n"


def xform(translate=None, rotate=None, scale=None, reset=False):
    ops = {"translate": translate, "rotateXYZ": rotate, "scale": scale}
    ops = {f"xformOp:{name}": tuple(map(float, value)) for name, value in ops.items() if value is not None}
    order = ", ".join(f'"{name}"' for name in ["!resetXformStack!"] * reset + list(ops))
    lines = [f"double3 {name} = {value}" for name, value in ops.items()]
    return "\n".join([*lines, f"uniform token[] xformOpOrder = [{order}]"])


def mesh(points, faces, approximation="convexHull"):
    return "\n".join(
        [
            f"point3f[] points = {[tuple(map(float, point)) for point in points]}",
            f"int[] faceVertexCounts = {[len(face) for face in faces]}",
            f"int[] faceVertexIndices = {[int(index) for face in faces for index in face]}",
            f'uniform token physics:approximation = "{approximation}"' if approximation else "",
        ]
    )


TETRAHEDRON = [(0, 0, 0), (1, 0, 0), (0, 2, 0), (0, 0, 3)], [(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)]
SQUARE = [(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], [(0, 1, 2, 3)]


def prism(outline, height=1):
    """A closed mesh over an anticlockwise outline."""
    n = len(outline)
    sides = [(i, (i + 1) % n, n + (i + 1) % n, n + i) for i in range(n)]
    return [(x, y, z) for z in (0, height) for x, y in outline], [range(n)[::-1], range(n, 2 * n), *sides]


ELL = prism([(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)])


def material(name, friction, *lines):
    return prim("Material", name, "PhysicsMaterialAPI", f"float physics:dynamicFriction = {friction}", *lines)


def bind(name, strength="weakerThanDescendants"):
    return f'rel material:binding:physics = </{name}> (bindMaterialAs = "{strength}")'


def text(*prims, header=METERS):
    return f"#usda 1.0\n(\n{header}\n)\n" + "\n".join(prims)


def stage(*prims, header=METERS):
    result = Usd.Stage.CreateInMemory()
    result.GetRootLayer().ImportFromString(text(*prims, header=header))
    return result


def load(*prims, header=METERS):
    return describe(stage(*prims, header=header))


def close(expected):
    """Equal to within float32, in which most attributes are stored."""
    return pytest.approx(np.asarray(expected, float), rel=1e-6, abs=1e-9)


def warned(scene):
    """The prim path of each warning."""
    return [line.split(": ")[0] for line in scene.warnings]


def apply(pose, points):
    return Rotation.from_quat(pose[3:]).apply(points) + pose[:3]


def in_world(scene, collider, points):
    """From a shape's own, unstretched frame."""
    points = apply(collider["pose"], points * collider["stretch"])
    return points if collider["body"] < 0 else apply(scene.bodies["pose"][collider["body"]], points)


def reach(scene, collider, direction):
    """How far a convex collider extends along a direction of the world."""
    origin, *tips = in_world(scene, collider, np.vstack([np.zeros(3), np.eye(3)]))
    local, half = (tips - origin) @ direction, collider["half_extents"]
    disc = np.linalg.norm(local[1:] * half[1:])
    match collider["kind"]:
        case ShapeKind.HULL:
            extent = (scene.hulls[collider["hull"]].vertices @ local).max()
        case ShapeKind.CYLINDER:
            extent = abs(local[0]) * half[0] + disc
        case ShapeKind.CONE:
            extent = max(local[0] * half[0], disc - local[0] * half[0])
        case _:
            extent = np.abs(local) @ half + collider["radius"] * np.linalg.norm(local)
    return origin @ direction + extent


def inertia(body):
    """The inertia tensor about the centre of mass, in the prim frame."""
    axes = Rotation.from_quat(body["com_pose"][3:]).as_matrix()
    return axes @ np.diag(body["principal_inertia"]) @ axes.T
