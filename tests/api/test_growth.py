"""Ten times the size costs ten times as much, and a few worlds cost what those few do. Work is counted, not timed."""

import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ovphysx import PhysX, TensorType
from ovphysx.kernels.cpu.launcher import CpuRunner
from ovphysx.model import table
from tests.api.helpers import envs, placed_at, refused
from tests.api.live import SLEEPY, instancer
from tests.api.mechanisms import pendulum, workshop
from tests.api.snapshots import buffers, differences, stirred
from tests.batches import env, robot, table_top, with_filtered_pair, with_group_for_each
from tests.robots import bind_robots
from tests.scenes import DT, ENV, bind, box, read


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def searched(monkeypatch):
    """How many rows each search has read."""
    counts, find = [], table.Lookup.find

    def counting(self, column, test, clues):
        return find(self, column, lambda rows: (counts.append(len(rows)), test(rows))[1], clues)

    monkeypatch.setattr(table.Lookup, "find", counting)
    return counts


@pytest.mark.parametrize("name", [f"/World/envs/env_{{}}/{name}" for name in ("box", "*", "**")] + ["/**/env_{}/b??"])
def test_a_binding_of_exact_paths_reads_each_path_a_few_times(name, searched):
    physx = table_top().simulate(300)
    physx.step_n_sync(10, DT)
    searched.clear()
    sensors, tables = [name.format(i) for i in range(300)], [f"{env(i)}/table" for i in range(300)]
    exact = physx.create_contact_binding(sensors, tables, 1)
    assert 300 <= sum(searched) < 30 * 900, "a scan for each would read 450,000"
    common = physx.create_contact_binding(name.format("*"), ["/**/table"])
    assert exact.sensor_paths == common.sensor_paths and exact.filter_paths == common.filter_paths
    assert exact.read_force_matrix().any()
    assert_array_equal(exact.read_force_matrix(), common.read_force_matrix())


def test_the_memory_of_exact_filters_grows_with_the_worlds_and_not_their_square():
    def peak(count):
        physx = table_top().simulate(count)
        physx.step(DT)
        boxes, tables = ([f"{path}/{name}" for path in envs(count)] for name in ("box", "table"))
        return peak_bytes(lambda: physx.create_contact_binding(boxes, tables, 1))

    assert peak(400) < 12 * peak(40)


def test_the_index_finds_what_a_scan_finds(monkeypatch):
    scene = workshop()
    instancer(scene, [(0, 5, 1), (1, 5, 1)])
    scene.collider("shelf/board", box(0.1), (0, 7, 0))
    patterns = ["/**", "/World/link_1", "/World/envs/env_2/arm", "/World/envs/env_1/points", "/**/points/*", "/none"]
    patterns += ["/World/envs/(env_1|env_2)/box", "/World/envs/env_1/shelf", "/World/ground", "/World/*/*/rod/link_?"]

    def found(scans):
        monkeypatch.setattr(table, "_SCANS", scans)
        directory = scene.simulate(4)._core.ensure_engine().directory
        searches = directory.bodies, directory.robots, directory.colliders
        return [[search(pattern).tolist() for pattern in patterns] for search in searches]

    indexed = found(0)
    assert indexed == found(sys.maxsize) and all(sum(map(bool, each)) > 3 for each in indexed)


def hung_on_a_shared_beam():
    scene = with_filtered_pair(table_top(attributes=SLEEPY))
    pendulum(scene, carrier=scene.body("/World/beam", box(0.05), (0, -1, 1.2), kinematic=True))
    return scene


@pytest.mark.parametrize("make", [workshop, hung_on_a_shared_beam])
def test_a_clone_call_for_each_world_gives_the_bits_of_one_call(make):
    places = placed_at([(0.3 * index, 0, 0) for index in range(1, 30)])
    at_once, one_by_one = make().simulate(), make().simulate()
    for physx in (at_once, one_by_one):
        physx.step_n_sync(80, DT)
    at_once.clone(ENV, envs(1, 30), places)
    for index in range(1, 30):
        one_by_one.clone(ENV, [env(index)], places[index - 1 : index])
        assert one_by_one.world_count == index + 1
        with pytest.raises(ValueError, match=f"{env(index // 2)} is (already in use|inside)"):
            one_by_one.clone(ENV, ["/World/envs/spare", env(index // 2)])
    for physx in (at_once, one_by_one):
        physx.step_n_sync(20, DT)
    assert not differences(buffers(at_once), buffers(one_by_one))


def test_a_run_of_additions_gives_the_bits_of_a_scene_that_is_built_after_each():
    stages, scenes = [make().stage for make in (hung_on_a_shared_beam, workshop)], []
    for is_built in (False, True):
        physx = PhysX(device="cpu")
        for index, stage in enumerate(6 * stages):
            calls = [
                (physx.add_usd, (stage, f"/part_{index}"), {}),
                (physx.clone, (f"/part_{index}{ENV}", [f"/copy_{index}"], placed_at([(index, 0, 0)])), {}),
                (physx.clone, (f"/copy_{index}", [f"/more_{index}"]), {"env_ids": [2 * index + 3]}),
            ]
            for call, arguments, options in calls:
                call(*arguments, **options)
                if is_built:
                    physx.step(0)
        scenes.append(physx)
    with refused(scenes[0], "already loaded"):
        scenes[0].add_usd(stages[0], "/part_4")
    for physx in scenes:
        physx.step(DT)
    assert not differences(*map(buffers, scenes))


@pytest.mark.parametrize("make", [table_top, robot, hung_on_a_shared_beam])
@pytest.mark.parametrize("call", ["clone", "add_usd"])
def test_one_more_world_costs_the_same_however_many_there_are(make, call, searched):
    def cost(count):
        scene = make()
        physx = scene.simulate(count)
        adders = {
            "clone": lambda i: physx.clone(env(i), [f"/more_{i}"]),
            "add_usd": lambda i: physx.add_usd(scene.stage, f"/more_{i}"),
        }
        for index in range(12):
            adders[call](index)
        searched.clear()
        return peak_bytes(lambda: adders[call](12)), sum(searched)

    (few_bytes, few_rows), (many_bytes, many_rows) = cost(100), cost(1000)
    assert many_bytes < 1.5 * few_bytes and many_rows == few_rows


def test_a_collision_group_for_each_environment_takes_room_in_proportion():
    scenes = [with_group_for_each(table_top(), count) for count in (60, 600)]
    few, many = (peak_bytes(scene.simulate) for scene in scenes)
    assert many < 11 * few
    physx, alone = scenes[0].simulate(), table_top().simulate()
    assert physx._core.ensure_engine().storage["groups_collide"].size < 10 * 60
    for each in (physx, alone):
        each.step_n_sync(20, DT)
    np.testing.assert_allclose(read(physx, "POSE"), np.tile(read(alone, "POSE"), (60, 1)), atol=1e-5)


def change_a_few_worlds(physx, worlds):
    state = physx.capture_state()
    stirred(physx, 5)
    yield physx.reset_worlds(worlds)
    yield physx.restore_state(state, worlds[:2], worlds[2:])
    for binding in (bind(physx, "POSE", "/**/box"), bind(physx, "MASS", "/**/bob"), bind_robots(physx, "DOF_POSITION")):
        binding.write(binding.read() * np.float32(1.25), indices=np.flatnonzero(np.isin(binding.worlds, worlds)))
        yield physx.update_articulations_kinematic()


def test_a_few_worlds_are_reset_restored_and_written_in_their_own_tiles(monkeypatch):
    run, counts, worlds = CpuRunner.run, [], [0, 77, 300, 599]
    few, all_tiles = (workshop().simulate(600, num_threads=2) for _ in range(2))

    def spy(runner, call, tiles=None):
        if runner is few._core.ensure_engine()._runner and call.program != "step":
            counts.append(len(tiles))
            return run(runner, call, tiles)
        return run(runner, call)

    few.step(DT), all_tiles.step(DT)
    monkeypatch.setattr(CpuRunner, "run", spy)
    for _ in zip(change_a_few_worlds(few, worlds), change_a_few_worlds(all_tiles, worlds), strict=True):
        assert not differences(buffers(few), buffers(all_tiles))
    assert len(counts) == 5 and max(counts) <= 4


def test_a_write_through_a_view_is_taken_also_where_no_indexed_write_was():
    physx = table_top().simulate(2000)
    mass = bind(physx, "MASS", "/**/box")
    mass.view()[1999] = 4.0
    mass.write(np.full(mass.shape, 2.0, np.float32), indices=[0])
    assert physx._core.ensure_engine().storage.download("body")["mass"][[0, -2]].tolist() == [2.0, 4.0]


def test_a_few_worlds_take_no_memory_for_the_others():
    def peaks(count):
        physx = robot().simulate(count)
        physx.step(DT)
        state, joints = (
            physx.capture_state(),
            physx.create_tensor_binding("/**", None, TensorType.ARTICULATION_DOF_STIFFNESS),
        )
        values = joints.read()
        works = (
            lambda worlds: physx.restore_state(state, worlds),
            physx.capture_state,
            physx.reset_worlds,
            lambda worlds: joints.write(values, indices=worlds),
        )
        for work in works:
            work([1, 20, 50, 90])
        return np.array([peak_bytes(lambda work=work: work([2, 30, 60, 80])) for work in works])

    assert (peaks(10_000) - peaks(1000) < 3 * 9000).all(), "the bytes of a mask, and no more"
