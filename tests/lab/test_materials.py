"""The friction and restitution that are set in the lab are the ones that act."""

import numpy as np
import pytest
from pxr import UsdGeom, UsdPhysics

from ovphysx import PhysXError, lab
from ovphysx.lab import MaterialCfg, RigidObjectCfg, RobotCfg, TerrainCfg
from tests.lab.test_manager import cube, manager
from tests.scenes import DT, G, Scene, box

SLED = """<mujoco><worldbody><body pos="0 0 .05"><freejoint/><geom type="box" size=".2 .2 .05" {}/>
<body><joint/><geom size=".01" contype="0" conaffinity="0"/></body></body></worldbody></mujoco>"""
CRATE = """<robot name="r"><link name="a"><inertial><mass value="1"/><inertia ixx=".1" iyy=".1" izz=".1"/></inertial>
<collision><geometry><box size=".4 .4 .1"/></geometry></collision></link></robot>"""


def add_sled(sim, folder, geom="", **settings):
    pytest.importorskip("mujoco")
    (path := folder / "sled.xml").write_text(SLED.format(geom))
    return sim.add_robot(RobotCfg(uid="sled", fpath=path, **settings))


def add_crate(sim, folder):
    pytest.importorskip("yourdfpy")
    (path := folder / "crate.urdf").write_text(CRATE)
    return sim.add_robot(RobotCfg(uid="crate", fpath=path, init_pos=(0, 0, 0.05)))


def acting_friction(sim, asset):
    """From how a slide slows down."""
    sim.update(10)
    asset.set_velocity((3, 0, 0, 0, 0, 0))
    sim.update(24)
    return (3 - asset.get_velocity()[:, 0]) / (24 * DT * G)


@pytest.mark.parametrize("has_own_terrain", [False, True])
@pytest.mark.parametrize(
    "add",
    [
        add_sled,
        add_crate,
        lambda sim, folder: add_sled(sim, folder, asset_physics_mode="preserve"),
        lambda sim, _: sim.add_rigid_object(cube()),
        lambda sim, _: sim.add_rigid_object(cube(material=MaterialCfg(friction_combine_mode="multiply"))),
    ],
    ids=["mjcf", "urdf", "preserved", "box", "multiplying"],
)
def test_the_friction_that_is_set_acts_on_a_ground_without_a_material(tmp_path, add, has_own_terrain):
    with manager(3, ground_plane=not has_own_terrain) as sim:
        if has_own_terrain:
            sim.add_terrain(TerrainCfg(uid="slab", shape=lab.BoxCfg((9, 9, 1)), init_pos=(0, 0, -0.5)))
        asset = add(sim, tmp_path)
        sim.prepare()
        asset.set_friction([0, 0.1, 0.8])
        assert acting_friction(sim, asset) == pytest.approx([0, 0.1, 0.8], abs=2e-3)


@pytest.mark.parametrize(
    ("geom", "friction"), [('friction=".2"', 0.2), ('friction=".7" condim="1"', 0.7), ('condim="1" priority="1"', 0)]
)
def test_an_mjcf_geom_grips_the_default_ground_by_its_own_coefficient(tmp_path, geom, friction):
    with manager(1) as sim:
        sled = add_sled(sim, tmp_path, geom)
        sim.prepare()
        assert acting_friction(sim, sled) == pytest.approx([friction], abs=2e-3)


@pytest.mark.parametrize("is_mjcf", [False, True])
@pytest.mark.parametrize(("mode", "friction"), [("average", 0.4), ("min", 0.2), ("multiply", 0.12), ("max", 0.6)])
def test_two_materials_mix_by_the_later_mode(tmp_path, is_mjcf, mode, friction):
    with manager(1, ground_plane=False) as sim:
        sim.add_terrain(TerrainCfg(uid="ice", material=MaterialCfg(static_friction=0.2, friction_combine_mode=mode)))
        asset = add_sled(sim, tmp_path) if is_mjcf else sim.add_rigid_object(cube())
        sim.prepare()
        asset.set_friction(0.6)
        assert acting_friction(sim, asset) == pytest.approx([friction], abs=2e-3)


def test_an_unknown_mode_is_refused():
    with pytest.raises(PhysXError, match=r"restitution_combine_mode.*multiply"):
        MaterialCfg(restitution_combine_mode="mean")


def test_a_ball_bounces_off_the_default_ground_by_its_own_restitution():
    with manager(1, gravity=(0, 0, 0)) as sim:
        settings = {"shape": lab.SphereCfg(0.1), "init_pos": (0, 0, 0.2), "material": MaterialCfg(restitution=0.8)}
        ball = sim.add_rigid_object(RigidObjectCfg(uid="ball", **settings))
        sim.prepare()
        ball.set_velocity((0, 0, -2, 0, 0, 0))
        sim.update(24)
        assert ball.get_velocity()[0, 2] == pytest.approx(1.6, rel=1e-3)


def test_an_asset_in_centimetres_and_grams_moves_as_its_twin_in_metres():
    def motion(meters, kilograms):
        scene = Scene(ground=False)
        UsdGeom.SetStageMetersPerUnit(scene.stage, meters)
        UsdPhysics.SetStageKilogramsPerUnit(scene.stage, kilograms)
        spring = {"compliantContactStiffness": 500 / kilograms, "compliantContactDamping": 20 / kilograms}
        material = scene.material(0, attributes={f"physxMaterial:{name}": value for name, value in spring.items()})
        push = {"physxForce:mode": "force", "physxForce:force": (2 / meters / kilograms, 0, 0)}
        scene.body("a", box(0.1 / meters), mass=1 / kilograms, material=material, attributes=push)
        with manager(1) as sim:
            asset = sim.add_rigid_object(RigidObjectCfg(uid="a", fpath=scene.stage, init_pos=(0, 0, 0.1)))
            sim.prepare()
            sim.update(120)
            return asset.get_local_pose()[0]

    assert motion(1.0, 1.0)[0] == pytest.approx(1, rel=0.01)
    np.testing.assert_allclose(motion(0.01, 0.001), motion(1.0, 1.0), atol=1e-4)
