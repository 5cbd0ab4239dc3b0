"""Rays, sensors, cameras, the viewer and recordings see deformables where they are."""

import numpy as np
import pytest
import trimesh
from pxr import Usd, UsdGeom

from ovphysx import Recorder, SceneQueryGeometryType, lab
from ovphysx.usd import describe
from ovphysx.view import Viewer
from ovphysx.view.recordings import UsdRecording
from ovphysx.view.shown import VisibleWorlds
from tests.deformables.scenes import bind_soft, medley, nodes, run, sheet, soft
from tests.scenes import ENV, G, Scene


def test_rays_meet_the_surface_that_the_viewer_draws():
    physx, rng = run(medley().simulate(), 0.3), np.random.default_rng(0)
    skins = VisibleWorlds(physx, np.arange(1), None).looks.nodes.skins()
    for shape, skin in skins.items():
        mesh = trimesh.Trimesh(skin.points, skin.triangles, process=False)
        origins = mesh.triangles_center[rng.integers(len(mesh.faces), size=50)] + (0, 0, 1)
        hits = physx.raycast_batch(origins, (0, 0, -1), 2.0, ignore_shapes=np.arange(len(physx.shape_paths)) != shape)
        assert (hits.shape == shape).all() and (hits.normal[..., 2] > -1e-3).all()
        points = origins - hits.distance[0, :, None] * (0, 0, 1)
        assert trimesh.proximity.closest_point_naive(mesh, points)[1].max() < 1.5e-3
    assert len(skins) == 4


def test_a_ray_sees_a_write_at_once_and_only_in_its_world():
    soft(scene := Scene(), "cloth", sheet(0.2, 5), (0, 0, 0.5))
    physx = scene.simulate(2)
    bind_soft(physx, "POSITION").view()[1, :, 2] = 0.25
    assert physx.raycast_batch([0.01, 0.02, 1], (0, 0, -1), 2.0).distance[:, 0] == pytest.approx([0.5, 0.75], abs=1e-5)


def test_sweeps_and_overlaps_meet_a_cloth_at_its_thickness():
    soft(scene := Scene(ground=False), "cloth", sheet(0.2, 5), (0, 0, 0.5))
    physx, ball = scene.simulate(), SceneQueryGeometryType.SPHERE
    (hit,) = physx.sweep(ball, (0, 0, -1), 2.0, radius=0.1, position=(0.01, 0.02, 1))
    assert hit["distance"] == pytest.approx(0.5 - 0.1 - 0.0005, abs=1e-5)
    assert hit["normal"] == pytest.approx((0, 0, 1), abs=1e-3) and hit["collision"].endswith("cloth")
    assert [len(physx.overlap(ball, radius=0.1, position=(0, 0, z))) for z in (0.599, 0.602)] == [1, 0]


def test_a_camera_and_a_contact_sensor_see_a_cloth_on_a_table():
    with lab.SimulationManager(lab.SimulationManagerCfg(num_envs=2, device="cpu")) as sim:
        sim.add_rigid_object(lab.RigidObjectCfg(uid="table", shape=lab.BoxCfg((1, 1, 0.2)), body_type="static"))
        red = lab.MaterialCfg(color=(1, 0, 0))
        sim.add_deformable_object(
            lab.DeformableObjectCfg(
                uid="towel", shape=lab.ClothCfg((0.2, 0.2), (4, 4)), init_pos=(0, 0, 0.15), material=red
            )
        )
        touch = sim.add_sensor(lab.ContactSensorCfg(uid="touch", bodies="table", filters="towel"))
        camera = sim.add_sensor(
            lab.CameraCfg(
                uid="eye",
                width=16,
                height=16,
                offset_pos=(0, 0, 0.6),
                look_at=(0, 0, 0),
                outputs=("color", "depth", "segmentation"),
            )
        )
        sim.prepare()
        sim.update(60)
        assert touch.read().filtered_normal_force[:, 0, 0, 2] == pytest.approx(-0.04 * G, rel=1e-3)
        image = camera.read()
        assert image.depth[:, 8, 8] == pytest.approx(0.4995, abs=1e-4)
        assert camera.labels[image.segmentation[1, 8, 8]] == "towel"
        assert image.color[1, 8, 8, 0] > 100 > image.color[1, 8, 8, 1]


def test_the_viewer_follows_the_nodes_of_worlds_on_a_grid():
    physx = medley().simulate(2)
    with Viewer(physx, port=0, spacing=1.0) as viewer:
        run(physx, 0.1)
        viewer._draw()
        meshes = [handle for _, handle in viewer._display._canvas._deforming]
        assert len(meshes) == 8 and viewer._shown.looks.warnings == []
        assert meshes[5].vertices == pytest.approx(nodes(physx, pattern="/**/cloth")[1] + (1, 0, 0), abs=1e-6)
        assert meshes[1].vertices == pytest.approx(nodes(physx, pattern="/**/cloth")[0])


def test_recordings_hold_the_nodes_of_the_chosen_worlds(tmp_path):
    physx = medley().simulate(3, [[0, world, 0, 0, 0, 0, 1] for world in (1, 2)])
    with Recorder(physx, tmp_path / "out.npz", worlds=[2]), Recorder(physx, tmp_path / "out.usdc", worlds=[2]):
        run(physx, 0.1)
    last = {name: nodes(physx, pattern=f"/**/env_2/{name}")[0] for name in ("cube", "cloth", "rope", "grains")}
    with np.load(tmp_path / "out.npz") as file:
        assert file["deformable_paths"].tolist() == [f"{ENV[:-1]}2/{name}" for name in last]
        assert file["node_counts"].tolist() == [27, 49, 9, 18] and file["deformable_worlds"].tolist() == 4 * [2]
        np.testing.assert_array_equal(file["nodal_positions"][6], np.vstack(list(last.values())))
    stage = Usd.Stage.Open(str(tmp_path / "out.usdc"))
    for name, points in last.items():
        shown = UsdGeom.PointBased.Get(stage, f"{ENV[:-1]}2/{name}_recorded")
        np.testing.assert_array_equal(shown.GetPointsAttr().Get(stage.GetEndTimeCode()), points)
        assert np.array(shown.ComputeLocalToWorldTransform(0)).tolist() == np.eye(4).tolist()
    looks = UsdRecording(stage, describe(stage))
    assert looks.warnings == [] and looks.skins(0.1)[1].points == pytest.approx(last["cloth"], abs=1e-6)
    assert sum(piece.deformable is not None for piece in looks.pieces) == 4
