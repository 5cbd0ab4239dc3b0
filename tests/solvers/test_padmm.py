"""PADMM's exact forces, and what each of its options does."""

import numpy as np
import pytest

from tests.robots import Rig, X, Z, get, put
from tests.scenes import DT, G, Scene, bind, box, read, sphere, state
from tests.solvers.linkages import Gait, parallelogram, walker
from tests.solvers.test_conformance import period_of

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")
WEIGHTLESS = {"gravity": (0, 0, 0)}
SUBSTEP = 1 / 480
TOLERANCES = {"primal": "primalTolerance", "dual": "dualTolerance", "complementarity": "complementarityTolerance"}
both_kinds = pytest.mark.parametrize("articulated", [True, False], ids=["articulation", "free_bodies"])


def run(scene, iterations=None, **options):
    return scene.simulate(solver="padmm", iterations=iterations, solver_options=options)


def stack(ratio):
    scene = Scene()
    scene.body("light", box(0.1), (0, 0, 0.1))
    scene.body("heavy", box(0.1), (0, 0, 0.3), mass=ratio)
    return scene


def walk(iterations=None, **options):
    """The statistics of each of 60 steps."""
    physx, steps = run(walker(), iterations, **options), []
    gait = Gait(physx)
    for step in range(60):
        gait.command(step * SUBSTEP)
        physx.step_sync(SUBSTEP)
        steps.append(physx.get_solver_stats())
    return steps


def work_of(steps):
    return sum(stats.max_iterations for stats in steps)


@both_kinds
def test_a_parallelogram_with_redundant_hinges_keeps_its_period_and_stays_closed(articulated):
    physx, swing = run(parallelogram(0.02, articulated)), []
    for _ in range(600):
        physx.step_sync(DT)
        swing.append(read(physx, "POSE", "/**/beam")[0, 0] - 0.5)
        assert physx.get_solver_stats().max_joint_gap < 1e-5
    assert period_of(np.array(swing), DT) == pytest.approx(2.006, abs=1e-3)


def test_a_box_carries_ten_thousand_times_its_mass():
    physx = run(stack(1e4))
    sensor = physx.create_contact_binding(["/**/light"], ["/World/ground", "/**/heavy"], 2)
    physx.step_n_sync(240, DT)
    assert sensor.read_force_matrix()[0, :, 2] == pytest.approx([10_001 * G, -10_000 * G], rel=1e-3)
    assert read(physx, "POSE", "/**/heavy")[0, :3] == pytest.approx([0, 0, 0.3], abs=1e-4)


def test_a_chain_holds_ten_thousand_times_a_links_mass():
    rig = Rig()
    above = rig.base()
    for index, mass in enumerate([1, 1, 1e4]):
        link = rig.link(f"link_{index}", -(index + 0.5) * Z, inertia=0.1 * mass, mass=mass)
        rig.joint("Spherical", f"joint_{index}", above, link, -index * Z)
        above = link
    physx = run(rig)
    physx.step_n_sync(240, DT)
    forces = np.linalg.norm(get(physx, "LINK_INCOMING_JOINT_FORCE")[1:, :3], axis=1)
    assert forces == pytest.approx(G * np.array([10_002, 10_001, 10_000]), rel=1e-3)
    assert get(physx, "LINK_POSE")[-1, :3] == pytest.approx(-2.5 * Z, abs=1e-5)


def test_a_walker_converges_at_the_default_tolerances():
    for stats in walk():
        assert not stats.unconverged_worlds
        assert max(stats.primal_residual, stats.dual_residual, stats.complementarity_residual) <= 1e-6


@pytest.mark.parametrize("kind", TOLERANCES)
def test_each_tolerance_bounds_its_own_residual(kind):
    loose = dict.fromkeys(TOLERANCES.values(), 1.0)
    rough, fine = walk(**loose), walk(**loose | {TOLERANCES[kind]: 1e-6})
    worst = [max(getattr(stats, f"{kind}_residual") for stats in steps) for steps in (rough, fine)]
    assert worst[1] <= 1e-6 < 1e-5 < worst[0] <= 1
    assert work_of(fine) > work_of(rough)


def test_a_world_that_runs_out_of_iterations_keeps_its_best_iterate():
    """ADMM's residuals rise and fall, but more iterations never give a worse result."""
    worst, ends = [], []
    for iterations in range(1, 16):
        physx = run(stack(10), iterations)
        physx.step_sync(SUBSTEP)
        stats = physx.get_solver_stats()
        worst.append(max(stats.primal_residual, stats.dual_residual, stats.complementarity_residual))
        ends.append(state(physx))
        assert stats.unconverged_worlds == ((0,) if worst[-1] > 1e-6 else ())
    assert (np.diff(worst) <= 0).all()
    (stalls,) = np.nonzero((np.diff(worst) == 0) & (np.array(worst[1:]) > 1e-6))
    assert len(stalls)
    for index in stalls:
        assert np.array_equal(ends[index], ends[index + 1])


def test_both_warm_starts_save_iterations():
    cold, internal, containers = (work_of(walk(warmstarting=mode)) for mode in ("none", "internal", "containers"))
    assert internal != containers
    assert max(internal, containers) < 0.9 * cold


def test_acceleration_saves_iterations():
    assert work_of(walk(useAcceleration=True)) < 0.9 * work_of(walk(useAcceleration=False))


def test_preconditioning_spares_a_heavy_body_the_scale_of_a_light_one():
    def work(light, preconditions):
        scene = Scene()
        scene.body("box", box(0.1), (0, 0, 0.1))
        scene.body("other", box(0.1), (1, 0, 0.1), mass=light)
        physx = run(scene, usePreconditioning=preconditions)
        physx.step_sync(SUBSTEP)
        return physx.get_solver_stats().max_iterations

    assert work(1e-4, True) == work(1.0, True) < work(1e-4, False) / 2


@pytest.mark.parametrize("share", [0.0, 0.01, 0.2])
class TestRecovery:
    """Each substep takes that share of an error away."""

    def left_of(self, physx, measure):
        before = measure()
        physx.step_n_sync(10, SUBSTEP)
        return measure() / before

    def test_alpha_closes_a_joint(self, share):
        rig = Rig(articulated=False, **WEIGHTLESS)
        rig.joint("Fixed", "joint", None, rig.link("body", (0, 0, 0), inertia=0.1), (0, 0, 0))
        physx = run(rig, alpha=share)
        bind(physx, "POSE").write([[1e-3, 0, 0, 0, 0, 0, 1]])
        assert self.left_of(physx, lambda: state(physx)[0, 0]) == pytest.approx((1 - share) ** 10, rel=1e-3)

    def test_beta_brings_a_joint_back_to_its_limit(self, share):
        rig = Rig()
        rig.joint("Prismatic", "joint", rig.base(), rig.link("body", X, inertia=0.1), X, Z, limits=(0, 1))
        physx = run(rig, beta=share)
        put(physx, "DOF_POSITION", -2e-5)
        assert self.left_of(physx, lambda: get(physx, "DOF_POSITION")[0]) == pytest.approx((1 - share) ** 10, rel=0.01)

    def test_gamma_takes_an_overlap_away(self, share):
        scene = Scene()
        scene.body("ball", sphere(0.01), (0, 0, 0.0098))
        physx = run(scene, gamma=share)
        left = self.left_of(physx, lambda: 0.01 - state(physx)[0, 2])
        assert left == pytest.approx((1 - share) ** 10, abs=6e-3)  # the last micrometre counts as touching


@pytest.mark.parametrize("speed", [10, -10])
@pytest.mark.parametrize(("mode", "turns"), [("none", 2), ("twopi", 1), ("continuous", 0)])
def test_joint_correction_takes_whole_turns_off_an_angle(mode, turns, speed):
    rig = Rig(**WEIGHTLESS)
    rig.joint("Revolute", "axle", rig.base(), rig.link("wheel", X, inertia=0.1), X, Z)
    physx = run(rig, jointCorrection=mode)
    put(physx, "DOF_VELOCITY", speed)
    physx.step_n_sync(120, DT)
    assert get(physx, "DOF_POSITION") == pytest.approx([speed - np.sign(speed) * turns * 2 * np.pi], abs=1e-3)


def test_a_hinge_with_limits_keeps_its_whole_turns():
    rig = Rig(**WEIGHTLESS)
    rig.joint("Revolute", "axle", rig.base(), rig.link("wheel", X, inertia=0.1), X, Z, limits=(-8, 8))
    physx = run(rig)
    put(physx, "DOF_VELOCITY", 10)
    physx.step_n_sync(120, DT)
    assert get(physx, "DOF_POSITION") == pytest.approx([8], abs=1e-4)
