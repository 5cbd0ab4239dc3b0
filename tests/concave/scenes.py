"""Scenes of meshes with distance fields, for tests and benchmarks."""

import numpy as np
from scipy.spatial.transform import Rotation

from tests.concave import meshes
from tests.scenes import Scene, author, box, box_hull, capsule, mesh, sphere, terrain

NUT_MASS, NUT_START = 0.033, 12 * meshes.PITCH


def turned(axis, degrees):
    return tuple(Rotation.from_euler(axis, degrees, degrees=True).as_quat())


def collider(scene, path, quads, *pose, resolution=None, approximation="sdf", **options):
    prim = scene.collider(path, mesh(*quads), *pose, **options)
    author(prim, {"physics:approximation": approximation})
    if resolution is not None:
        author(prim, {"physxSDFMeshCollision:sdfResolution": resolution})
    return prim


def body(scene, path, quads, *pose, resolution=None, approximation="sdf", **options):
    prim = scene.body(path, None, *pose, **options)
    collider(scene, f"{prim.GetPath()}/shape", quads, resolution=resolution, approximation=approximation)
    return prim


def nut_on_bolt(friction=0.1, **options):
    scene = Scene(ground=False, friction=friction)
    collider(scene, "bolt", meshes.bolt())
    body(scene, "nut", meshes.nut(), (0, 0, NUT_START), mass=NUT_MASS, **options)
    return scene


def peg_over_hole(diameter, hole=0.0101, height=0.002, friction=0.5, rotation=(0, 0, 0, 1), offset=0.0):
    scene = Scene(ground=False, friction=friction)
    collider(scene, "socket", meshes.socket(hole))
    body(scene, "peg", meshes.peg(diameter), (offset, 0, height), rotation, mass=0.018)
    return scene


def ball_in_bowl(swing=0.2, **options):
    scene = Scene(friction=1.0)
    body(scene, "bowl", meshes.bowl(), (0, 0, 0.6), **options)
    scene.body("ball", sphere(0.1), (0.4 * np.sin(swing), 0, 0.6 - 0.4 * np.cos(swing)))
    return scene


def chain(rings=10, pitch=0.047, **options):
    """It hangs from a ring that is fixed."""
    scene = Scene(ground=False)
    for index in range(rings):
        pose = (0, 0, -pitch * index), turned("xy"[index % 2], 90)
        body(scene, f"ring_{index}", meshes.ring(), *pose, mass=0.16, kinematic=not index, **options)
    return scene


def heap():
    """Coarse meshes that touch each other and every other kind of shape, as either shape of a pair."""
    scene = Scene()
    scene.collider("/World/mound", terrain(0.06, 3, lambda x, y: 0.01 - 2 * (x * x + y * y)), (0.08, 0, 0))
    scene.collider("/World/step", box(0.03, 0.03, 0.004), (-0.06, 0, 0))
    scene.body("ball", sphere(0.012), (0.01, 0, 0.03), mass=0.05)
    body(scene, "cup", meshes.lathe(meshes.CUP, 12), (0, 0, 0.012), resolution=48, mass=0.2, spin=(1, 0, 2))
    body(scene, "ring", meshes.ring(rows=6, segments=10), (0.02, 0, 0.1), resolution=32, mass=0.1)
    scene.body("rod", capsule(0.004, 0.01), (-0.01, 0.015, 0.025), mass=0.02)
    scene.body("stone", box_hull(0.01, 0.008, 0.006), (-0.01, -0.015, 0.025), mass=0.02)
    return scene
