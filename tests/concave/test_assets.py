"""The lab, URDF and MJCF ask for a mesh's true shape."""

import numpy as np
import pytest
import trimesh

from ovphysx import PhysX, PhysXError, lab
from ovphysx.description import ShapeKind
from ovphysx.usd import describe
from ovphysx.usd.importing import import_mjcf, import_urdf
from tests.concave import meshes
from tests.scenes import DT, Scene, read, sphere

URDF = """<robot name="mug"><link name="cup"><inertial><mass value="0.2"/></inertial>
<collision><geometry><mesh filename="cup.obj"/></geometry>{}</collision></link></robot>"""
MJCF = """<mujoco model="mug"><asset><mesh file="cup.obj"/></asset>
<worldbody><body name="cup"><freejoint/><geom type="{}" mesh="cup"/></body></worldbody></mujoco>"""
pytestmark = pytest.mark.filterwarnings("ignore:.*inertia")


def saved(quads, path):
    trimesh.Trimesh(*quads).export(path)
    return path


@pytest.fixture
def folder(tmp_path):
    saved(
        meshes.lathe([(0, 0), (0.04, 0), (0.04, 0.02), (0.036, 0.02), (0.036, 0.004), (0, 0.004)], 4),
        tmp_path / "cup.obj",
    )
    return tmp_path


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def height_of_a_ball_in(stage):
    scene = Scene()
    scene.stage.RemovePrim("/World/physics")
    scene.body("ball", sphere(0.01), (0, 0, 0.05), mass=0.02)
    physx = scene.simulate()
    physx.add_usd(stage)
    physx.step_n_sync(60, DT)
    return read(physx, "POSE", "/**/ball")[0, 2] - 0.01


@pytest.mark.parametrize(
    ("element", "approximation", "height"),
    [("", None, 0.02), ("<sdf/>", None, 0.004), ("", "sdf", 0.004), ("", {"cup": "sdf"}, 0.004), ("", {}, 0.02)],
)
def test_urdf(folder, element, approximation, height):
    stage = import_urdf(written(folder, "mug.urdf", URDF.format(element)), approximation=approximation)
    assert height_of_a_ball_in(stage) == pytest.approx(height, abs=5e-4)


def test_a_urdf_gives_its_own_resolution(folder):
    stage = import_urdf(written(folder, "mug.urdf", URDF.format('<sdf resolution="40"/>')))
    assert describe(stage).meshes[0].field.cell == pytest.approx(0.08 / 40)
    with pytest.raises(PhysXError, match=r'link cup: <sdf resolution="0\.5"> must be a positive whole number'):
        import_urdf(written(folder, "mug.urdf", URDF.format('<sdf resolution="0.5"/>')))


@pytest.mark.parametrize(
    ("kind", "approximation", "height"), [("mesh", None, 0.02), ("sdf", None, 0.004), ("mesh", {"cup": "sdf"}, 0.004)]
)
def test_mjcf(folder, kind, approximation, height):
    stage = import_mjcf(written(folder, "mug.xml", MJCF.format(kind)), approximation=approximation)
    assert height_of_a_ball_in(stage) == pytest.approx(height, abs=2e-4)


def test_the_field_of_one_of_mujocos_plugins_is_a_mesh_with_a_hole(tmp_path):
    text = """<mujoco><extension><plugin plugin="mujoco.sdf.torus"><instance name="it"/></plugin></extension>
    <asset><mesh name="it"><plugin instance="it"/></mesh></asset><worldbody><body pos="0 0 0.15"><freejoint/>
    <geom type="sdf" mesh="it"><plugin instance="it"/></geom></body></worldbody></mujoco>"""
    with PhysX(device="cpu") as physx:
        physx.add_usd(str(written(tmp_path, "torus.xml", text)))
        assert [len(physx.raycast((x, 0, 1), (0, 0, -1), 2)) for x in (0, 0.35)] == [0, 1]


@pytest.mark.parametrize(
    ("approximation", "message"),
    [("SDF", "must be one of convexHull, "), ({"mug": "sdf"}, "'mug' is no link with a collision mesh; those are cup")],
)
def test_a_wrong_approximation_is_named(folder, approximation, message):
    with pytest.raises(PhysXError, match=message):
        import_urdf(written(folder, "mug.urdf", URDF.format("")), approximation=approximation)


@pytest.mark.parametrize(
    ("options", "height"), [({}, 0.004), ({"sdf_resolution": 64}, 0.004), ({"approximation": "convexHull"}, 0.02)]
)
def test_a_cup_in_the_lab_holds_a_ball_unless_it_is_told_not_to(folder, options, height):
    with lab.SimulationManager(lab.SimulationManagerCfg(num_envs=2, device="cpu")) as sim:
        sim.add_rigid_object(lab.RigidObjectCfg(uid="cup", shape=lab.MeshCfg(folder / "cup.obj", **options)))
        ball = sim.add_rigid_object(lab.RigidObjectCfg(uid="ball", shape=lab.SphereCfg(0.01), init_pos=(0, 0, 0.05)))
        sim.prepare()
        sim.update(60)
        assert ball.get_local_pose()[:, 2] - 0.01 == pytest.approx([height] * 2, abs=2e-4)


@pytest.mark.parametrize(
    ("mesh", "kind"),
    [
        (trimesh.creation.icosphere(3, 0.05), ShapeKind.HULL),
        (trimesh.creation.annulus(0.001, 0.05, 0.004, 6), ShapeKind.MESH),
    ],
    ids=["ball", "disc with a pinhole"],
)
def test_the_lab_bakes_a_field_only_for_what_is_concave(tmp_path, mesh, kind):
    mesh.export(tmp_path / "it.stl")
    with lab.SimulationManager(lab.SimulationManagerCfg(ground_plane=False, device="cpu")) as sim:
        sim.add_rigid_object(lab.RigidObjectCfg(uid="it", shape=lab.MeshCfg(tmp_path / "it.stl")))
        sim.prepare()
        assert np.array_equal(sim.physx._core.structure().shapes["kind"], [kind])


def test_a_resolution_for_anything_but_a_field_is_refused():
    with pytest.raises(PhysXError, match="has an sdf_resolution, but its approximation is 'none'"):
        lab.MeshCfg("cup.obj", approximation="none", sdf_resolution=64)
