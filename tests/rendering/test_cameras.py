"""Cameras against closed forms."""

import numpy as np
import pytest
from pxr import Sdf, UsdGeom, UsdShade
from scipy.spatial.transform import Rotation

from ovphysx import lab
from ovphysx.lab import CameraCfg, LightCfg, MaterialCfg
from tests.lab.test_manager import arm, cube, manager

ALL = ["color", "depth", "normals", "segmentation"]
FROM_ABOVE = {"offset_pos": (0, 0, 2), "look_at": (0, 0, 0), "width": 9, "height": 9}


def ways_of(camera, turn):
    """In the arena, with a length of 1 along the optical axis."""
    (fx, fy, cx, cy), (v, u) = camera.intrinsics, np.indices((camera.cfg.height, camera.cfg.width))
    return np.stack([np.ones(u.shape), (cx - u) / fx, (cy - v) / fy], -1) @ turn.as_matrix().T


@pytest.mark.parametrize(("width", "height"), [(32, 24), (30, 21), (27, 22)])
def test_depth_normals_and_ids_of_a_ball_over_the_ground(width, height):
    sim, center = manager(3, arena_space=20), np.array([3, 0.4, 0.6])
    sim.add_rigid_object(lab.RigidObjectCfg(uid="ball", shape=lab.SphereCfg(0.5), init_pos=tuple(center)))
    lens = {"width": width, "height": height, "intrinsics": (30, 25, 14, 9.3), "max_distance": 8, "outputs": ALL}
    camera = sim.add_sensor(CameraCfg(uid="camera", offset_pos=(0, 0, 1), look_at=(5, 0, 0), **lens))
    sim.prepare()
    ways, offset = ways_of(camera, Rotation.from_euler("y", np.arctan(0.2))), center - (0, 0, 1)
    a, b = (ways**2).sum(-1), ways @ offset
    square = b**2 - a * (offset @ offset - 0.25)
    on_ball, ground = square > 0, -1 / ways[..., 2]
    on_ground = ~on_ball & (ground > 0) & (ground * a**0.5 < 8)
    ball = (b - abs(square) ** 0.5) / a
    normals = on_ball[..., None] * (ball[..., None] * ways - offset) / 0.5 + on_ground[..., None] * (0, 0, 1)
    seen = camera.read()
    for arena in range(3):
        assert seen.depth[arena] == pytest.approx(np.select([on_ball, on_ground], [ball, ground], np.inf), rel=1e-5)
        assert seen.normals[arena] == pytest.approx(normals, abs=1e-4)
        assert seen.segmentation[arena].tolist() == (2 * on_ball + on_ground).tolist()
    assert camera.labels == ["", "ground", "ball"]


def test_a_camera_rides_on_a_link_and_sees_a_write_at_once():
    sim = manager(arena_space=5)
    robot = sim.add_robot(lab.RobotCfg(uid="r", fpath=arm(), init_pos=(0, 0, 2)))
    camera = sim.add_sensor(CameraCfg(uid="c", parent="r/upper", width=8, height=4, fov=0.5, outputs=["depth"]))
    back = sim.add_sensor(CameraCfg(uid="b", parent="r/hand", look_at=(-1, 0, 0), outputs=["segmentation"]))
    sim.prepare()
    robot.set_qpos([[0.7], [1.4]], "shoulder")
    seen = camera.read()
    assert (seen.color, seen.normals, seen.segmentation) == (None, None, None)
    assert camera.intrinsics == pytest.approx((4 / np.tan(0.25), 4 / np.tan(0.25), 3.5, 1.5))
    for depth, angle in zip(seen.depth, (0.7, 1.4), strict=True):
        down = -ways_of(camera, Rotation.from_euler("y", angle))[..., 2]
        assert depth == pytest.approx((2 - 0.5 * np.sin(angle)) / down, rel=1e-5)
    assert [back.labels[i] for i in back.read().segmentation[:, 64, 64]] == 2 * ["r/upper"]


def test_colour_follows_lamberts_law_under_each_kind_of_light():
    sim, albedo = manager(ground_plane=False, arena_space=7), np.array([1, 0.5, 0.8])
    sim.add_terrain(lab.TerrainCfg(uid="floor", material=MaterialCfg(color=tuple(albedo))))
    camera = sim.add_sensor(CameraCfg(uid="camera", **FROM_ABOVE))
    sky = sim.add_sensor(CameraCfg(uid="sky", offset_pos=(0, 0, 1), look_at=(0, 0, 2), background=(0, 0.2, 1)))
    to_lamp = (0.5, 0.2, 1) - (2 * ways_of(camera, Rotation.from_euler("y", np.pi / 2)) + (0, 0, 2))
    lamp = (0.9, 0.1, 0.4) / np.linalg.norm(to_lamp, axis=-1, keepdims=True) ** 3
    total = np.zeros((2, 9, 9, 3))
    for light, added in (
        (LightCfg(uid="air", light_type="ambient", intensity=0.1), 0.1),
        (LightCfg(uid="sun", direction=(3, 0, -4), intensity=0.5), 0.4),
        (LightCfg(uid="below", direction=(0, 0, 1)), 0),
        (LightCfg(uid="lamp", light_type="point", init_pos=(0.5, 0.2, 1), color=(0.9, 0.1, 0.4)), lamp),
    ):
        sim.add_light(light)
        sim.prepare()
        total += added
        assert camera.read().color == pytest.approx(np.minimum(255 * albedo * total, 255), abs=0.501)
        assert (sky.read().color == (0, 51, 255)).all()


@pytest.mark.parametrize("source", ["display", "shader", "overlay"])
def test_a_link_takes_the_colour_of_its_visual_mesh(source):
    stage, sim = arm(), manager()
    link = next(prim for prim in stage.Traverse() if prim.GetName() == "upper")
    visual = UsdGeom.Sphere.Define(stage, link.GetPath().AppendChild("visual"))
    visual.CreateRadiusAttr(0.3)
    if source == "display":
        visual.CreateDisplayColorAttr([(0.2, 0.4, 1)])
    else:
        material, shader = UsdShade.Material.Define(stage, "/Paint"), UsdShade.Shader.Define(stage, "/Paint/surface")
        shader.CreateInput("diffuseColor", Sdf.ValueTypeNames.Color3f).Set((0.2, 0.4, 1))
        UsdShade.MaterialBindingAPI.Apply(visual.GetPrim()).Bind(material)
    paint = MaterialCfg(color=(1, 0, 0)) if source == "overlay" else None
    sim.add_robot(lab.RobotCfg(uid="r", fpath=stage, init_pos=(-0.5, 0, 1), material=paint))
    sim.add_light(LightCfg(uid="sun"))
    camera = sim.add_sensor(CameraCfg(uid="camera", **FROM_ABOVE))
    sim.prepare()
    assert camera.read().color[:, 4, 4].tolist() == 2 * [[255, 0, 0] if paint else [51, 102, 255]]


def test_default_colours_and_ids_outlast_further_declarations():
    sim = manager()
    sim.add_rigid_object(cube())
    camera = sim.add_sensor(CameraCfg(uid="camera", outputs=ALL, **FROM_ABOVE))
    sim.prepare()
    before = camera.read()
    sim.add_terrain(lab.TerrainCfg(uid="rock", shape=lab.SphereCfg(1), init_pos=(9, 0, 0)))
    sim.prepare()
    assert np.array_equal(camera.read().color, before.color)
    assert np.array_equal(camera.read().segmentation, before.segmentation)
    assert np.ptp(before.color[0, 4, 4]) > 50


def test_disparity_is_the_shift_between_the_two_images():
    sim = manager(arena_space=3)
    sim.add_rigid_object(cube(z=0.9))
    lens = FROM_ABOVE | {"width": 32, "intrinsics": (40, 40, 15.5, 4), "outputs": ["segmentation"]}
    stereo = sim.add_sensor(lab.StereoCameraCfg(uid="stereo", baseline=0.1, **lens))
    sim.prepare()
    left, right, disparity = stereo.read()
    on_cube = left.segmentation == 2
    assert on_cube[:, 4].sum() == 16
    assert disparity == pytest.approx(np.where(on_cube, 4, 2))
    assert np.array_equal(np.roll(on_cube, -4, axis=2), right.segmentation == 2)
    assert left.depth is None
