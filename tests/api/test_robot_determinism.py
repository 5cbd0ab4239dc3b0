"""A world of robots at work comes out the same, however it is batched, threaded and stepped."""

import numpy as np
import pytest

from ovphysx import PhysXWarning, TensorType
from ovphysx.kernels.cpu.launcher import supported_lanes
from tests.api.mechanisms import crane
from tests.robots import Rig, X, Y, Z, bind_robots, friction, mimic, snake
from tests.scenes import author, box, capsule, sphere, state

pytestmark = pytest.mark.filterwarnings("ignore:.*deeper than its joints can undo")  # the crane is forced that deep
DT, ROUNDS, STEPS = 1 / 60, 12, 4
READABLE = [
    kind.name.removeprefix("ARTICULATION_")
    for kind in TensorType
    if kind.name.startswith("ARTICULATION_") and kind is not TensorType.ARTICULATION_LINK_WRENCH
]


def crawler(with_toys):
    """Three legs that can cross, with limits, friction, weak drives and a mimic. Toys make it share its world."""
    rig = Rig(self_collision=True, ground=True, restitution=0.2)
    torso, knees = rig.link("torso", (0, 0, 0.2), box(0.08), mass=2.0), []
    for index, angle in enumerate((0, 2, 4)):
        out = np.cos(angle) * X + np.sin(angle) * Y
        thigh = rig.link(f"thigh_{index}", 0.2 * out + 0.2 * Z, sphere(0.04), mass=0.3)
        shin = rig.link(f"shin_{index}", 0.4 * out + 0.1 * Z, capsule(0.03, 0.06), mass=0.2)
        rig.joint("Spherical", f"hip_{index}", torso, thigh, 0.1 * out + 0.2 * Z)
        drive = {"stiffness": 20, "damping": 1, "effort": 0.5}
        knees.append(
            rig.joint(
                "Revolute",
                f"knee_{index}",
                thigh,
                shin,
                0.3 * out + 0.2 * Z,
                np.cross(Z, out),
                (-0.6, 0.6),
                friction(0.1, 0.05),
                **drive,
            )
        )
    mimic(knees[1], knees[0], -1)
    if with_toys:
        rig.body("ball", sphere(0.05), (0.05, 0, 0.5), mass=0.2)
        bob = rig.body("bob", box(0.03), (0.3, 0.1, 0.5), mass=0.2)
        breakable = {"physics:breakForce": 5.0, "physics:excludeFromArticulation": True}
        rig.joint("Spherical", "string", None, bob, (0, 0.1, 0.5), attributes=breakable)
    return rig


def cart():
    """Fixed, and touching nothing."""
    rig = Rig()
    slider, pole = rig.link("cart", (0, 0, 0), inertia=0.1), rig.link("pole", (0, 0, 0.3), inertia=0.01, mass=0.2)
    rig.joint("Prismatic", "rail", rig.base(), slider, (0, 0, 0), X, (-0.2, 0.2))
    rig.joint("Revolute", "hub", slider, pole, (0, 0, 0), Y)
    return rig


def writhing_snake():
    """Long enough to be solved as a chain."""
    rig = snake(36, self_collision=True)
    rig.body("ball", sphere(0.05), (1, 0, 0.1), mass=0.2)
    for joint in rig.root.GetChildren()[36:]:
        author(joint, friction(0, 0, 0.2))
    return rig


def gimbals():
    """Touching nothing, so that it takes leapfrog half steps. One turns as a ball, and the other has armature."""
    rig = Rig()
    above = rig.base()
    for index, armature in enumerate((0.0, 1e-3)):
        limb = rig.link(f"limb_{index}", (0.15 + 0.3 * index, 0, 0), inertia=(0.02, 0.1, 0.1), mass=3)
        for name, axis in zip("zyx", (Z, Y, X), strict=True):
            settings = {"physxJoint:armature": armature}
            rig.joint("Revolute", f"{name}_{index}", above, limb, (0.3 * index, 0, 0), axis, attributes=settings)
        above = limb
    return rig


RIGS = {"alone": lambda: crawler(False), "with_toys": lambda: crawler(True), "cart": cart, "snake": writhing_snake}
RIGS |= {"crane": crane, "gimbals": gimbals}


def outcome(physx, seeds, at_once=True):
    """[worlds, words]: every tensor's bits, after each world has acted by its own seed."""
    efforts, rngs = bind_robots(physx, "DOF_ACTUATION_FORCE"), [np.random.default_rng(seed) for seed in seeds]
    for _ in range(ROUNDS):
        efforts.write(np.array([rng.uniform(-1.5, 1.5, efforts.dof_count) for rng in rngs]))
        for count in [STEPS] if at_once else [1] * STEPS:
            physx.step_n_sync(count, DT)
    assert not physx.world_status().any()
    tensors = [state(physx), *(bind_robots(physx, name).read().astype(np.float32) for name in READABLE)]
    return np.hstack([tensor.reshape(len(seeds), -1) for tensor in tensors]).view(np.int32)


@pytest.fixture(scope="module", params=RIGS)
def reference(request):
    rig = RIGS[request.param]()
    return rig, outcome(rig.simulate(70, num_threads=1), range(70))


@pytest.mark.parametrize("seeds", [[5], [69, 3, 40]])
def test_the_batch_and_the_slot_change_no_bit(reference, seeds):
    rig, expected = reference
    np.testing.assert_array_equal(outcome(rig.simulate(len(seeds)), seeds), expected[seeds])


@pytest.mark.parametrize("lanes", supported_lanes())
def test_threads_and_the_simd_width_change_no_bit(reference, lanes, monkeypatch):
    rig, expected = reference
    monkeypatch.setenv("OVPHYSX_LANES", str(lanes))
    np.testing.assert_array_equal(outcome(rig.simulate(70, num_threads=3), range(70)), expected)


def test_steps_taken_one_by_one_change_no_bit(reference):
    rig, expected = reference
    np.testing.assert_array_equal(outcome(rig.simulate(70), range(70), at_once=False), expected)


def test_storage_that_grows_among_several_steps_changes_no_bit(reference):
    rig, expected = reference
    np.testing.assert_array_equal(outcome(rig.simulate(70, contacts_per_world=1), range(70)), expected)


def test_a_world_that_freezes_among_several_steps_shows_its_last_finite_state():
    def frozen(counts):
        physx = cart().simulate()
        physx.step(DT)
        bind_robots(physx, "DOF_LIMIT").write(np.tile([-np.inf, np.inf], (1, 2, 1)))
        bind_robots(physx, "DOF_ACTUATION_FORCE").write(np.array([[3e20, 0]]))
        bind_robots(physx, "DOF_MAX_VELOCITY").write(np.array([[np.inf, 100]]))
        with pytest.warns(PhysXWarning, match="non-finite"):
            for count in counts:
                physx.step_n_sync(count, DT)
        return np.r_[bind_robots(physx, "DOF_POSITION").read()[0], state(physx).ravel()]

    at_once = frozen([20])
    assert at_once[0] > 1e10
    np.testing.assert_array_equal(at_once, frozen([1] * 20))
