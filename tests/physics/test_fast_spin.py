"""Nothing caps a spin unless asked to, and a fast one still obeys its laws."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx import PhysX, lab
from tests.robots import Rig, Z, get, put
from tests.scenes import bind, cylinder, read, sphere, trajectory

DT = 1 / 60
INERTIA = 'ixx="1e-3" iyy="2e-3" izz="2.5e-3"'
ROTORS = {
    "rotor.urdf": (
        "yourdfpy",
        f'<robot name="r"><link name="world"/><link name="a"><inertial><mass value="1"/><inertia {INERTIA}/></inertial>'
        '</link><joint name="j" type="continuous"><parent link="world"/><child link="a"/></joint></robot>',
    ),
    "rotor.xml": ("mujoco", '<mujoco><worldbody><body><joint/><geom size=".1"/></body></worldbody></mujoco>'),
}


@pytest.mark.parametrize("speed", [300, -2000])
@pytest.mark.parametrize("name", ROTORS)
def test_an_imported_rotor_keeps_its_speed(tmp_path, name, speed):
    library, text = ROTORS[name]
    pytest.importorskip(library)
    (tmp_path / name).write_text(text)
    physx = PhysX(device="cpu")
    physx.add_usd(tmp_path / name)
    put(physx, "DOF_VELOCITY", speed)
    physx.step_n_sync(30, DT)
    assert get(physx, "DOF_VELOCITY") == pytest.approx([speed], rel=1e-4)
    assert get(physx, "DOF_POSITION") == pytest.approx([speed / 2], rel=1e-4)


def test_a_torque_spins_a_rotor_up_without_end():
    rig = Rig()
    rig.joint("Revolute", "axle", None, rig.link("rotor", (0, 0, 1), inertia=2.5e-3), (0, 0, 1), Z)
    physx = rig.simulate()
    put(physx, "DOF_ACTUATION_FORCE", 10)
    physx.step_n_sync(120, DT)
    assert get(physx, "DOF_VELOCITY") == pytest.approx([10 * 2 / 2.5e-3], rel=1e-3)


def test_an_unbalanced_rotor_outside_an_articulation_keeps_its_speed():
    rig = Rig(articulated=False)
    rotor = rig.link("rotor", (0.02, 0, 1), inertia=(1e-3, 2e-3, 2.5e-3), spin=(0, 0, 200), velocity=(0, 4, 0))
    rig.joint("Revolute", "axle", None, rotor, (0, 0, 1), Z)
    assert trajectory(rig.simulate(), 60, DT)[-1, 0, -1] == pytest.approx(200, rel=2e-3)


@pytest.mark.parametrize("is_link", [False, True])
@pytest.mark.parametrize(
    ("shape", "radius", "speed"),
    [(sphere(0.02), 0.02, 4), (sphere(0.005), 0.005, 10), (cylinder(0.03, 0.01, "Y"), 0.03, 10)],
)
def test_a_small_round_body_rolls_on_at_speed(shape, radius, speed, is_link):
    rig = Rig(articulated=is_link, ground=True)
    rig.link("ball", (0, 0, radius), shape, mass=0.03, velocity=(speed, 0, 0), spin=(0, speed / radius, 0))
    path = trajectory(rig.simulate(), 60, DT)[:, 0]
    assert path[-1, [0, 7, 11]] == pytest.approx([speed, speed, speed / radius], rel=1e-3)
    assert np.abs(path[:, 2] - radius).max() < 2e-4


def test_a_ball_of_the_lab_rolls_on_at_speed():
    with lab.SimulationManager(lab.SimulationManagerCfg(device="cpu")) as sim:
        attrs = lab.RigidBodyAttributesCfg(angular_damping=0)
        shape = lab.SphereCfg(0.02)
        ball = sim.add_rigid_object(lab.RigidObjectCfg(uid="ball", shape=shape, init_pos=(0, 0, 0.02), attrs=attrs))
        sim.prepare()
        ball.set_velocity((4, 0, 0, 0, 200, 0))
        sim.update(60)
        assert ball.get_velocity()[0, [0, 4]] == pytest.approx([4, 200], rel=1e-3)


@pytest.mark.parametrize("dt", [DT, 0.002])
@pytest.mark.parametrize(
    ("is_link", "moments", "spin"),
    [
        (False, (1, 1, 1.9), (30, 0, 300)),
        (False, (1, 2, 2.5), (500, 500, 700)),
        (True, (1, 1, 1.9), (30, 0, 300)),
    ],
)
def test_a_fast_wobble_keeps_its_momentum_and_energy(is_link, moments, spin, dt):
    rig = Rig(articulated=is_link, gravity=(0, 0, 0))
    rig.link("top", (0, 0, 0), inertia=moments, spin=spin)
    path = trajectory(rig.simulate(), round(0.5 / dt), dt)[:, 0]
    turn, start = Rotation.from_quat(path[:, 3:7]), np.multiply(moments, spin)
    momentum = turn.apply(moments * turn.inv().apply(path[:, 10:]))
    assert np.linalg.norm(momentum - start, axis=1).max() < 2e-3 * np.linalg.norm(start)
    assert (momentum * path[:, 10:]).sum(axis=1) == pytest.approx(start @ spin, rel=3e-3)


def test_a_world_that_spins_fast_changes_no_bit_of_its_neighbour():
    rig = Rig(articulated=False, ground=True)
    rig.link("ball", (0, 0, 0.1), sphere(0.1), velocity=(1, 0, 0))
    alone, pair = rig.simulate(), rig.simulate(2)
    bind(pair, "VELOCITY").write(np.array([[1, 0, 0, 0, 0, 0], [1, 0, 0, 0, 900, 0]], np.float32))
    for physx in (alone, pair):
        physx.step_n_sync(10, DT)
    np.testing.assert_array_equal(read(pair, "POSE")[:1], read(alone, "POSE"))
