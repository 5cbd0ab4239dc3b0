"""What is promised of every scene holds in maximal coordinates too: the same bits anywhere, snapshots and resets."""

import numpy as np
import pytest

from ovphysx import PhysXWarning, State, WorldStatus
from ovphysx.kernels import solvers
from tests.api.helpers import assert_same_bits
from tests.mechanisms import bench
from tests.robots import bind_robots, read_robots, snake
from tests.scenes import DT, ENV, bind, box, jumble, state
from tests.solvers.linkages import walker

WORLD_0 = f"{ENV}/**"


@pytest.fixture(params=["xpbd", "padmm"], autouse=True)
def solver(request, monkeypatch):
    """Scenes that name no solver get this one."""
    monkeypatch.setattr(solvers, "DEFAULT", request.param)
    return request.param


def loaded_walker():
    rig = walker()
    rig.body("load", box(0.05), (0.1, 0, 0.33))
    return rig


def shaken(physx, steps=8, seed=0):
    """Each world gets targets of its own, which do not depend on the number of worlds."""
    targets = bind_robots(physx, "DOF_POSITION_TARGET")
    targets.write(np.random.default_rng(seed).uniform(-0.3, 0.3, targets.shape))
    physx.step_n_sync(steps, DT)
    return physx


def observed(physx, pattern="/**"):
    joints = (read_robots(physx, name, pattern) for name in ("DOF_POSITION", "DOF_DRIVE_FORCE", "ROOT_POSE"))
    return np.concatenate([state(physx, pattern).ravel(), *map(np.ravel, joints)])


@pytest.mark.parametrize("config", [{"num_threads": 1}, {"num_threads": 3, "contacts_per_world": 1}])
def test_a_world_has_the_same_bits_in_any_batch(solver, config):
    alone, batch = shaken(loaded_walker().simulate(2)), shaken(loaded_walker().simulate(19, **config))
    assert batch.solver == solver
    assert_same_bits(observed(batch, WORLD_0), observed(alone, WORLD_0))


def test_a_world_has_the_same_bits_beside_unlike_ones():
    def beside(*others):
        physx = loaded_walker().simulate()
        for index, scene in enumerate(others):
            scene.stage.RemovePrim("/World/ground")
            physx.add_usd(scene.stage, path_prefix=f"/other_{index}")
        physx.assign_worlds([ENV, *(f"/other_{index}{ENV}" for index in range(len(others)))])
        physx.step_n_sync(20, DT)
        return observed(physx, WORLD_0)

    assert_same_bits(beside(jumble(9), snake(5), snake(7, articulated=False)), beside())


def test_mechanisms_have_the_same_bits_in_any_batch():
    few, many = (bench.drive(bench.benches(count), 20) for count in (2, 11))
    assert_same_bits(bench.observe(many, "/bench_1"), bench.observe(few, "/bench_1"))


def test_steps_have_the_same_bits_one_by_one_as_together():
    together, apart = shaken(loaded_walker().simulate(), 8), shaken(loaded_walker().simulate(), 1)
    for _ in range(7):
        apart.step_sync(DT)
    assert_same_bits(observed(apart), observed(together))


def test_a_snapshot_goes_on_to_the_bit_in_another_scene(tmp_path):
    physx, fresh = shaken(loaded_walker().simulate(2)), loaded_walker().simulate(2)
    physx.capture_state().save(path := tmp_path / "state.npz")
    fresh.restore_state(State.load(path))
    assert_same_bits(observed(fresh), observed(physx))
    assert_same_bits(observed(shaken(fresh, seed=1)), observed(shaken(physx, seed=1)))


def test_a_reset_world_starts_afresh():
    physx = shaken(loaded_walker().simulate(2), seed=1)
    physx.reset_worlds([0, 1])
    assert_same_bits(observed(shaken(physx)), observed(shaken(loaded_walker().simulate(2))))


def test_a_change_of_structure_elsewhere_changes_no_bit():
    changed, kept = (shaken(loaded_walker().simulate(2)) for _ in range(2))
    changed.clone(ENV, ["/World/envs/env_2"])
    assert_same_bits(*(observed(shaken(physx, seed=1), WORLD_0) for physx in (changed, kept)))


def test_a_world_that_is_left_out_of_a_step_waits():
    masked, plain = (shaken(loaded_walker().simulate(2)) for _ in range(2))
    masked.step_sync(DT, worlds=[1])
    assert_same_bits(*(observed(shaken(physx, seed=1), WORLD_0) for physx in (masked, plain)))


def test_written_joint_positions_place_the_links():
    written, fresh = shaken(snake(4, height=1).simulate()), snake(4, height=1).simulate()
    for physx in (written, fresh):
        bind_robots(physx, "ROOT_POSE").write([[0, 0, 2, 0, 0, 0, 1]])
        bind_robots(physx, "DOF_POSITION").write([[0.3, -0.2, 0.1]])
    assert_same_bits(state(written)[:, :7], state(fresh)[:, :7])


@pytest.mark.parametrize("name", ["FORCE", "DOF_POSITION_TARGET", "DOF_ACTUATION_FORCE"])
def test_a_nan_freezes_only_its_world(name):
    physx, healthy = (shaken(loaded_walker().simulate(3)) for _ in range(2))
    spoilt, before = "/World/envs/env_1/**", observed(physx, "/World/envs/env_1/**")
    binding = bind(physx, name, spoilt) if name == "FORCE" else bind_robots(physx, name, spoilt)
    binding.write(np.full(binding.shape, np.nan))
    with pytest.warns(PhysXWarning, match="world 1 turned non-finite"):
        physx.step_sync(DT)
    healthy.step_sync(DT)
    assert physx.world_status().tolist() == [0, WorldStatus.NON_FINITE, 0]
    assert_same_bits(observed(physx, spoilt), before)
    assert_same_bits(observed(physx, WORLD_0), observed(healthy, WORLD_0))
