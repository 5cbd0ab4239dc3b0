"""Visual meshes, shadows and edges, against closed forms and brute force."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from ovphysx import PhysXError, TensorType, lab
from ovphysx.kernels.cpu.launcher import supported_lanes
from tests.rendering.scenes import ALL, dressed, from_above, quartered, studio
from tests.rendering.test_cameras import ways_of

DOWN = Rotation.from_quat([-0.5, 0.5, 0.5, 0.5])


def with_look(sim, mesh, **cfg):
    return sim.add_rigid_object(lab.RigidObjectCfg(uid="thing", fpath=dressed(mesh.vertices, mesh.faces)[0], **cfg))


def on_ball(camera, radius, eye=(0, 0, 2)):
    """The depth of a ball at the origin, NaN beside it, and its normals."""
    ways, eye = ways_of(camera, DOWN), np.array(eye)
    a, b = (ways**2).sum(-1), -ways @ eye
    with np.errstate(invalid="ignore"):
        depth = (b - np.sqrt(b**2 - a * (eye @ eye - radius**2))) / a
    return depth, (eye + depth[..., None] * ways) / radius


@pytest.mark.parametrize("count", [1, 16, 17, 300, 5000])
def test_a_soup_of_triangles_has_the_depths_of_brute_force(count):
    rng = np.random.default_rng(count)
    corners = rng.uniform(-0.6, 0.6, (count, 1, 3)) + rng.normal(0, 0.6 / count**0.4, (count, 3, 3))
    with studio(2, arena_space=3) as sim:
        thing = with_look(
            sim, trimesh.Trimesh(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3), process=False)
        )
        camera = from_above(sim, 24, 3.0)
        sim.prepare()
        turns = Rotation.random(2, rng=rng)
        thing.set_local_pose(np.c_[np.zeros((2, 3)), turns.as_quat()])
        ways = ways_of(camera, DOWN).reshape(-1, 3)
        for depth, turn in zip(camera.read().depth, turns, strict=True):
            seen = turn.apply(corners.reshape(-1, 3)).reshape(-1, 3, 3) - (0, 0, 3)
            weights = np.linalg.solve(seen.swapaxes(1, 2), ways.T)
            nearest = np.where((weights >= 0).all(axis=1), 1 / weights.sum(axis=1), np.inf).min(axis=0)
            assert depth.ravel() == pytest.approx(nearest, rel=1e-4)
            assert np.isfinite(nearest).any()


def test_a_meshed_ball_has_the_outline_and_the_smooth_normals_of_a_ball_and_no_holes():
    with studio() as sim:
        with_look(sim, trimesh.creation.icosphere(3, 0.8))
        camera, colliders = from_above(sim, 65), from_above(sim, 65, uid="physics", colliders_only=True)
        sim.prepare()
        seen, (depth, normals), inner = camera.read(), on_ball(camera, 0.8), np.isfinite(on_ball(camera, 0.796)[0])
        is_hit = seen.segmentation[0] == 1
        assert is_hit[inner].all() and not is_hit[np.isnan(depth)].any()
        middle = np.isfinite(on_ball(camera, 0.7)[0])
        assert seen.depth[0][middle] == pytest.approx(depth[middle], abs=0.008)
        # A flat facet's is up to 0.09 off.
        assert np.linalg.norm(seen.normals[0] - normals, axis=-1)[middle].max() < 0.02
        assert colliders.read().depth[0] == pytest.approx(np.nan_to_num(on_ball(camera, 0.1)[0], nan=np.inf), rel=1e-5)


def test_a_meshed_box_keeps_its_edges_sharp():
    with studio() as sim:
        with_look(sim, trimesh.creation.box((1, 1, 1)), init_rot=(turn := Rotation.random(rng=1)).as_quat().tolist())
        camera = from_above(sim)
        sim.prepare()
        seen = camera.read()
        assert np.abs(turn.inv().apply(seen.normals[seen.segmentation == 1])).max(axis=1) == pytest.approx(1, abs=1e-5)


SHAPES = [
    lab.BoxCfg((0.4, 0.6, 0.8)),
    lab.CapsuleCfg(0.2, 0.5, "Y"),
    lab.CylinderCfg(0.3, 0.5),
    lab.ConeCfg(0.3, 0.7, "X"),
]


@pytest.mark.parametrize("colliders_only", [False, True])
@pytest.mark.parametrize("shape", [*SHAPES, "mesh"], ids=str)
def test_a_collider_is_seen_where_rays_meet_it_at_any_scale(shape, colliders_only, tmp_path):
    if shape == "mesh":
        trimesh.creation.box((0.3, 0.4, 0.5)).apply_translation((0.2, 0.1, 0)).export(tmp_path / "box.obj")
        shape = lab.MeshCfg(tmp_path / "box.obj")
    with studio(2, arena_space=4) as sim:
        turn = Rotation.random(rng=2).as_quat().tolist()
        thing = sim.add_rigid_object(lab.RigidObjectCfg(uid="thing", shape=shape, init_rot=turn))
        camera = from_above(sim, colliders_only=colliders_only)
        sim.prepare()
        camera.read()
        thing.binding(TensorType.RIGID_BODY_SHAPE_SCALE).write([[[1, 1, 1]], [[1.5, 0.7, 1.2]]])
        ways = ways_of(camera, DOWN).reshape(-1, 3)
        hits = sim.physx.raycast_batch(sim.physx.world_origins[:, None] + (0, 0, 2), ways, 9.0)
        seen = camera.read()
        assert seen.depth.reshape(2, -1) == pytest.approx(hits.distance / np.linalg.norm(ways, axis=1), rel=1e-4)
        assert seen.normals.reshape(2, -1, 3) == pytest.approx(hits.normal, abs=2e-3)
        assert (seen.segmentation[0] != seen.segmentation[1]).any()


def test_a_camera_looks_out_of_its_own_housing_but_not_out_of_another():
    with studio(ground=True) as sim:
        with_look(sim, trimesh.creation.icosphere(1, 0.5), init_pos=(0, 0, 2))
        own = sim.add_sensor(lab.CameraCfg(uid="own", parent="thing", look_at=(0, 0, -1), width=5, height=5))
        other = from_above(sim, 5)
        sim.prepare()
        assert own.read().depth == pytest.approx(2)
        assert (other.read().depth < 0.501).all()


@pytest.mark.parametrize("light_type", ["directional", "point"])
@pytest.mark.parametrize("is_meshed", [False, True])
def test_a_ball_casts_the_shadow_of_its_cone_or_cylinder(light_type, is_meshed):
    centre, lamp = np.array([1.2, 0, 1]), np.array([2.4, 0, 2])
    with studio(2, lit=False, arena_space=5) as sim:
        sim.add_terrain(lab.TerrainCfg(uid="floor", material=lab.MaterialCfg(color=(1, 1, 1))))
        sim.add_light(
            lab.LightCfg(uid="l", light_type=light_type, direction=tuple(-lamp), init_pos=tuple(lamp), intensity=2)
        )
        if is_meshed:
            with_look(sim, trimesh.creation.icosphere(4, 0.2), init_pos=tuple(centre))
        else:
            sim.add_rigid_object(lab.RigidObjectCfg(uid="ball", shape=lab.SphereCfg(0.2), init_pos=tuple(centre)))
        camera, without = from_above(sim, 48), from_above(sim, uid="plain", shadows=False)
        sim.prepare()
        floor = 2 * ways_of(camera, DOWN) + (0, 0, 2)
        ways = lamp - floor * (light_type == "point")
        miss = np.linalg.norm(np.cross(centre - floor, ways), axis=-1) / np.linalg.norm(ways, axis=-1)
        for picture in camera.read().color[..., 0]:
            assert (picture[miss < 0.199] == 0).all() and (picture[miss > 0.2001] > 0).all()
        assert (miss < 0.199).sum() > 80 and without.read().color.min() > 0


def test_a_smooth_mesh_does_not_shade_itself():
    with studio(lit=False) as sim:
        sim.add_light(lab.LightCfg(uid="sun", direction=(1, 0.3, -0.1)))
        with_look(sim, trimesh.creation.icosphere(2, 0.8))
        camera, without = from_above(sim, 64), from_above(sim, 64, uid="plain", shadows=False)
        sim.prepare()
        assert np.abs(camera.read().color.astype(int) - without.read().color).max() <= 8


def test_antialiasing_gives_a_pixel_the_share_of_it_that_is_covered():
    with studio() as sim:
        white = lab.MaterialCfg(color=(1, 1, 1))
        # Its edge is a quarter into the pixels of column 4.
        sim.add_terrain(
            lab.TerrainCfg(uid="slab", shape=lab.BoxCfg((4, 4, 1e-3)), init_pos=(1 / 16 - 2, 0, 0), material=white)
        )
        camera = from_above(sim, 8, antialiasing=4, background=(0, 0, 0))
        sim.prepare()
        seen = camera.read()
        assert seen.color[0, 3, :, 0].tolist() == [255] * 4 + [64, 0, 0, 0]
        assert seen.segmentation[0, 3].tolist() == [1] * 4 + [0] * 4


def picture(folder, arenas, device="cpu", **cfg):
    with studio(arenas, lit=False, device=device, **cfg) as sim:
        sim.add_terrain(lab.TerrainCfg(uid="floor", material=lab.MaterialCfg(texture=quartered(folder / "q.png"))))
        with_look(sim, trimesh.creation.torus(0.5, 0.2), init_pos=(0, 0, 0.5), init_rot=(0.3, 0.1, 0, 1))
        sim.add_rigid_object(lab.RigidObjectCfg(uid="cone", shape=SHAPES[3], init_pos=(0.5, 0.5, 0.3)))
        sim.add_deformable_object(
            lab.DeformableObjectCfg(uid="rag", shape=lab.ClothCfg((0.4, 0.4), (3, 3)), init_pos=(-0.4, 0, 1))
        )
        camera = sim.add_sensor(
            lab.CameraCfg(
                uid="eye", width=22, height=15, offset_pos=(1, 1, 2), look_at=(0, 0, 0.3), outputs=ALL, antialiasing=2
            )
        )
        sim.prepare()
        sim.appearance.set_color("cone", (0.2, 0.4, 0.6))
        images = [np.asarray(each.get() if device == "gpu" else each)[-1] for each in camera.read()[1:]]
        assert len(np.unique(images[-1])) == 4
        return [each.tobytes() for each in images]


def test_pictures_have_the_same_bits_in_any_batch_and_width_of_lanes(monkeypatch, tmp_path):
    first = picture(tmp_path, 1, num_threads=1)
    for lanes in supported_lanes():
        monkeypatch.setenv("OVPHYSX_LANES", str(lanes))
        assert picture(tmp_path, 3) == first


def test_a_gpu_gives_the_same_pictures(cupy, tmp_path):
    assert picture(tmp_path, 2, "gpu") == picture(tmp_path, 2)


def test_a_world_that_is_not_finite_spoils_only_its_own_picture():
    with studio(2, ground=True) as sim:
        thing = with_look(sim, trimesh.creation.icosphere(2, 0.5), init_pos=(0, 0, 1))
        fixed = from_above(sim, 8)
        riding = sim.add_sensor(lab.CameraCfg(uid="riding", parent="thing", look_at=(0, 0, -1), width=4, height=4))
        sim.prepare()
        before = fixed.read()
        thing.binding(TensorType.RIGID_BODY_POSE).view()[1, 0] = np.nan
        with pytest.warns(match="world 1"):
            after, depth = fixed.read(), riding.read().depth
            sim.update()
        assert np.array_equal(after.color[0], before.color[0]) and (after.segmentation[1] == 1).all()
        assert depth[0] == pytest.approx(1) and np.isnan(depth[1]).all()


def test_worlds_that_differ_are_refused():
    with studio(2) as sim:
        with_look(sim, trimesh.creation.box())
        camera = from_above(sim)
        sim.prepare()
        sim.physx.add_usd(dressed(np.eye(3), [[0, 1, 2]])[0], "/World/envs/env_1/extra")
        with pytest.raises(PhysXError, match="copies of the first"):
            camera.read()
