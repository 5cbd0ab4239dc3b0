"""Datasets of programs: their layout, their replay, and what a kill leaves."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import pytest

from ovphysx import PhysXError
from ovphysx.lab import programs as p
from tests.motion.test_programs import cell_of

FIRST = "chunk-000/file-000"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    with cell_of("bin") as cell:
        p.run_program(cell, 3, seed=5, dataset=(folder := tmp_path_factory.mktemp("dataset")))
    return folder


def column(folder, key):
    return np.array(pq.read_table(folder / "data")[key].to_pylist(), np.float32)


def test_a_dataset_has_the_layout_of_lerobot_and_what_the_camera_saw(dataset):
    assert p.check_dataset(dataset) == 3
    info, stats = (json.loads((dataset / f"meta/{name}.json").read_text()) for name in ("info", "stats"))
    assert (info["codebase_version"], info["fps"], info["splits"]) == ("v3.0", 30, {"train": "0:3"})
    actions = column(dataset, "action")
    assert actions.shape == (info["total_frames"], 7)
    np.testing.assert_allclose(
        [stats["action"]["mean"], stats["action"]["std"]], [actions.mean(0), actions.std(0)], atol=1e-5
    )
    assert np.shape(stats["observation.images.front"]["mean"]) == (3, 1, 1)
    [record] = pq.read_table(dataset / f"meta/episodes/{FIRST}.parquet").to_pylist()
    with cell_of("bin", 1) as cell, av.open(dataset / f"videos/observation.images.front/{FIRST}.mp4") as film:
        cell.reset([0], [record["ovphysx_episode"]], 5)
        seen = cell.observe()["observation.images.front"][0].astype(float)
        errors = [np.abs(frame.to_ndarray(format="rgb24") - seen).mean() for frame in film.decode(video=0)]
    assert errors[0] < 4 and errors[-1] > 1.5 * errors[0]


def test_a_dataset_replays_to_the_same_bits_in_any_batch_but_not_in_another_scene(dataset):
    for num_envs in (1, 4):
        with cell_of("bin", num_envs) as cell:
            assert p.replay_dataset(cell, dataset) == 3 * [True]
    with cell_of("bin", 3) as cell:
        cell.sim.get_rigid_object("can").set_mass(0.3, [1])
        assert p.replay_dataset(cell, dataset) == [True, False, True]


def test_episodes_are_the_same_in_any_batch(dataset, tmp_path):
    with cell_of("bin", 3) as cell:
        p.run_program(cell, seed=5, dataset=tmp_path)
    one, other = (sorted(map(bytes, column(folder, "action"))) for folder in (dataset, tmp_path))
    assert one == other


@pytest.mark.parametrize("lost", [f"data/{FIRST}.parquet", f"videos/observation.images.front/{FIRST}.mp4"])
@pytest.mark.parametrize("is_swapped", [False, True])
def test_the_check_notices_a_damaged_file(dataset, tmp_path, lost, is_swapped):
    path = shutil.copytree(dataset, tmp_path / "copy") / lost
    path.write_bytes(path.with_stem("file-001").read_bytes() if is_swapped else path.read_bytes()[:200])
    with pytest.raises(PhysXError, match="episode 0 is not as" if is_swapped else "no whole dataset"):
        p.check_dataset(tmp_path / "copy")


def test_at_every_moment_of_writing_the_folder_holds_whole_episodes(tmp_path, monkeypatch):
    counts, replace = [], Path.replace

    def replace_and_check(path, target):
        if (tmp_path / "meta/info.json").exists():
            counts.append(p.check_dataset(tmp_path))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_and_check)
    with cell_of("pick_and_place", 3) as cell:
        cell.sim.get_rigid_object("block").set_mass(30, [1])
        assert [each.success for each in p.run_program(cell, dataset=tmp_path)] == [True, False, True]
        assert counts == 4 * [1]
        with pytest.raises(PhysXError, match="new or empty folder"):
            p.run_program(cell, dataset=tmp_path)
    assert p.check_dataset(tmp_path) == 2


def test_a_policy_is_judged_by_the_programs_effects(tmp_path):
    with cell_of("pick_and_place", 1) as cell:
        p.run_program(cell, dataset=tmp_path)
        shown = iter(actions := column(tmp_path, "action"))
        assert p.evaluate_policy(cell, lambda _: next(shown)[None], len(actions) / 30)[0].success
        [idle] = p.evaluate_policy(cell, lambda seen: seen["observation.state"], 0.2)
    assert idle.reason == "at the end, block is not on mat"
