"""The same bits in any batch, and deformables in snapshots, resets, clones and live stages."""

from pathlib import Path

import numpy as np
import pytest

from ovphysx import PhysX, PhysXError, PhysXWarning, State, WorldStatus
from ovphysx.kernels.cpu.launcher import supported_lanes
from tests.deformables.scenes import bind_soft, block, everything, line, medley, nodes, run, sheet, soft
from tests.scenes import ENV, G, Scene, author, box

SAMPLE = Path(__file__).parents[1] / "data" / "state_4_deformables"  # never write these again


@pytest.mark.parametrize("solver", ["soft_step", "xpbd", "padmm"])
def test_bits_depend_on_neither_the_batch_nor_the_threads_nor_the_lanes(solver, monkeypatch):
    alone = everything(run(medley().simulate(solver=solver), 0.25))
    for lanes in supported_lanes():
        monkeypatch.setenv("OVPHYSX_LANES", str(lanes))
        assert everything(run(medley().simulate(5, solver=solver, num_threads=3), 0.25)) == 5 * alone


def test_a_stiff_neighbour_changes_no_bit():
    physx = medley().simulate(3, num_threads=1)
    bind_soft(physx, "MATERIAL_YOUNGS_MODULUS", "/**/env_1").write(np.full(4, 3e6))
    first, stiff, last = everything(run(physx, 0.2))
    assert [first, last] == 2 * everything(run(medley().simulate(), 0.2)) and stiff != first


def test_the_gpu_gives_the_same_bits(cupy):
    on_cpu, on_gpu = (everything(run(medley().simulate(2, device=device), 0.1)) for device in ("cpu", "gpu"))
    assert on_gpu == on_cpu


def test_a_saved_state_and_a_reset_repeat_the_same_bits(tmp_path):
    physx, other = medley().simulate(2), medley().simulate(2)
    first = everything(run(physx, 0.25))
    physx.capture_state().save(tmp_path / "state.npz")
    other.restore_state(State.load(tmp_path / "state.npz"))
    later = everything(run(physx, 0.25))
    assert everything(run(other, 0.25)) == later
    physx.reset_worlds([1])
    assert everything(run(physx, 0.25)) == [everything(run(other, 0.25))[0], first[1]]


def test_the_sample_of_a_state_opens_and_goes_on(tmp_path):
    """A rope 0.25 s into its fall, whose first node has been pinned where it was, with a modulus of 2 MPa."""
    physx = PhysX(device="cpu")
    physx.add_usd(SAMPLE.with_suffix(".usda"))
    physx.restore_state(State.load(SAMPLE.with_suffix(".npz")))
    physx.capture_state().save(tmp_path / "again.npz")
    with np.load(tmp_path / "again.npz") as again, np.load(SAMPLE.with_suffix(".npz")) as sample:
        members = [{name: (it.dtype, it.shape) for name, it in file.items()} for file in (again, sample)]
        assert members[0] == members[1], "what a state stores has changed, which needs a new version"
    assert nodes(physx, "VELOCITY")[0, :, 2] == pytest.approx(-G / 4, rel=1e-3)
    assert nodes(physx, "MATERIAL_YOUNGS_MODULUS").tolist() == [2e6]
    assert nodes(run(physx, 0.25))[0, 0, 2] == pytest.approx(-G / 32, abs=2e-3)


def test_a_state_is_refused_by_another_mesh():
    def with_cloth(count):
        soft(scene := Scene(), "cloth", sheet(0.2, count))
        return scene.simulate()

    with pytest.raises(PhysXError, match="differ in their shapes"):
        with_cloth((3, 4)).restore_state(with_cloth((4, 3)).capture_state())


def test_a_clone_is_moved_and_turned_with_its_pins_and_attachments():
    turn = np.sqrt(0.5)
    physx = run(medley().simulate(2, [[100, 0, 0, 0, 0, turn, turn]]), 0.1)
    for name in ("rope", "cube"):
        first, second = nodes(physx, pattern=f"/**/{name}")
        assert second == pytest.approx(np.c_[100 - first[:, 1], first[:, 0], first[:, 2]], abs=5e-4)


@pytest.mark.parametrize(("name", "value"), [("POSITION", np.nan), ("VELOCITY", np.inf), ("VELOCITY", 1e30)])
def test_a_world_that_blows_up_is_flagged_alone_and_can_be_reset(name, value):
    physx, healthy = medley().simulate(3), everything(run(medley().simulate(), 0.1))
    bind_soft(physx, name, "/**/cloth").view()[1, 5, 0] = value
    with pytest.warns(PhysXWarning, match="world 1"):
        first, _, last = everything(run(physx, 0.1))
    assert [first, last] == 2 * healthy and physx.world_status().tolist() == [0, WorldStatus.NON_FINITE, 0]
    physx.reset_worlds([1])
    assert everything(run(physx, 0.1))[1:2] == healthy


def test_a_constant_out_of_range_is_refused_and_the_old_one_stays():
    physx = medley().simulate()
    with pytest.raises(PhysXError, match=r"0\.5"):
        bind_soft(physx, "MATERIAL_POISSONS_RATIO").write(np.full(4, 0.5))
    assert nodes(physx, "MATERIAL_POISSONS_RATIO") == pytest.approx(0.3)


def test_tensors_of_unlike_deformables_are_padded():
    scene, cloth, rope = Scene(), sheet(0.2, 3), line(np.eye(3))
    soft(scene, "cloth", cloth, (0, 0, 1), attributes={"physics:mass": 2.0})
    soft(scene, "rope", rope)
    physx = scene.simulate()
    assert nodes(physx, "REST_NODAL_POSITION") == pytest.approx(np.stack([cloth[0], np.pad(rope[0], ((0, 6), (0, 0)))]))
    assert nodes(physx, "SIM_ELEMENT_INDICES")[1, :3].tolist() == [[0, 1, -1], [1, 2, -1], [-1, -1, -1]]
    assert nodes(physx, "NODAL_MASS")[0].sum() == pytest.approx(2) and not nodes(physx)[1, 3:].any()


def test_adding_and_removing_a_stage_leaves_the_others_as_they_are():
    physx, other = run(medley().simulate(), 0.1), Scene(ground=False)
    soft(other, "far", sheet(0.1, 3), (5, 0, 1))
    before = nodes(physx).tobytes()
    handle, _ = physx.add_usd(other.stage, path_prefix="/other")
    assert len(nodes(physx)) == 5
    physx.remove_usd(handle)
    assert nodes(physx).tobytes() == before


def test_a_live_edit_of_a_material_keeps_the_nodes():
    scene = Scene()
    soft(scene, "cube", block(0.1, 2), (0, 0, 1))
    physx = scene.simulate()
    physx.track_changes = True
    run(physx, 0.2)
    author(scene.stage.GetPrimAtPath(f"{ENV}/cube/material"), {"physics:youngsModulus": 2e5})
    scene.body("box", box(0.1), (1, 0, 0.1))
    assert nodes(run(physx, 0.1))[0, :, 2].mean() == pytest.approx(1 - G * 0.3**2 / 2, abs=2e-3)
    assert nodes(physx, "MATERIAL_YOUNGS_MODULUS").tolist() == [2e5]


def test_what_cannot_follow_a_deformable_says_so():
    physx = run(medley().simulate(), 0.05)
    with pytest.warns(PhysXWarning, match="is a deformable"):
        physx.write_to_stage()
    with pytest.raises(PhysXError, match="deformable cannot be linearized"):
        physx.linearize(0.01)
