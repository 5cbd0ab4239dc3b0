"""Scenes and cameras that the tests of pictures share."""

import numpy as np
from PIL import Image
from pxr import UsdGeom, UsdPhysics

from ovphysx import lab
from ovphysx.usd.authoring.prims import mesh_values, new_stage, set_values

ALL = ["color", "depth", "normals", "segmentation"]
RED, GREEN, BLUE, WHITE = QUARTERS = [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255]]


def studio(arenas=1, ground=False, lit=True, device="cpu", **cfg):
    """With an even light, if it is `lit`, so that pictures show the colours themselves."""
    sim = lab.SimulationManager(lab.SimulationManagerCfg(num_envs=arenas, ground_plane=ground, device=device, **cfg))
    if lit:
        sim.add_light(lab.LightCfg(uid="air", light_type="ambient"))
    return sim


def from_above(sim, side=32, height=2.0, uid="eye", **cfg):
    """+y is up in its picture, which spans 2 m at z = 0."""
    turn = 0.5 * np.array([-1, 1, 1, 1])
    lens = {"width": side, "height": side, "fov": 2 * np.arctan(1 / height), "outputs": ALL} | cfg
    return sim.add_sensor(lab.CameraCfg(uid=uid, offset_pos=(0, 0, height), offset_rot=tuple(turn), **lens))


def dressed(points, triangles):
    """A stage of a body whose only look is this mesh, with the mesh's prim."""
    stage = new_stage()
    UsdPhysics.RigidBodyAPI.Apply(stage.DefinePrim("/thing", "Xform"))
    core = UsdGeom.Sphere.Define(stage, "/thing/core")
    core.CreateRadiusAttr(0.1), core.CreatePurposeAttr("guide"), UsdPhysics.CollisionAPI.Apply(core.GetPrim())
    set_values(prim := stage.DefinePrim("/thing/look", "Mesh"), mesh_values(points, triangles))
    return stage, prim


def quartered(path, side=16):
    """An image with red and green at its top, and blue and white below."""
    pixels = np.array(QUARTERS, np.uint8).reshape(2, 2, 3).repeat(side, 0).repeat(side, 1)
    Image.fromarray(pixels).save(path)
    return path


def quarters(image):
    """The colours in the middles of a picture's quarters."""
    rows = [len(image) // 4, 3 * len(image) // 4]
    return image[np.ix_(rows, rows)].reshape(4, 3).tolist()
