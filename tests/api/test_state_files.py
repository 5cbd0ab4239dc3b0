"""A saved state opens in another process and in every later release. No other file can do harm."""

import io
import os
import subprocess
import sys
import tracemalloc
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest

from ovphysx import PhysXError, PhysXWarning, State
from ovphysx.description import CombineMode
from ovphysx.lab.training.policy import Policy
from ovphysx.runtime.states import file_format
from tests.api.helpers import assert_same_bits, refused
from tests.api.snapshots import SCENES, batch, buffers, differences, from_file, future, motion, stirred
from tests.files import LFS
from tests.fuzzing import rounds
from tests.robots import read_robots
from tests.scenes import DT, G, read, state, trajectory
from tests.showcase import rescale

# Never write these again: a new version of the format gets a new sample.
DATA = Path(__file__).parents[1] / "data"
SAMPLE, SAMPLE_SCENE = DATA / "state_3.npz", DATA / "state_1.usda"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.npz"


@pytest.fixture
def arrays():
    with np.load(SAMPLE, allow_pickle=False) as file:
        return dict(file)


def assert_refused(path, cause, kind=ValueError):
    with pytest.raises(PhysXError, match=cause) as caught:
        State.load(path)
    assert isinstance(caught.value, kind)
    assert str(path) in str(caught.value)


@pytest.mark.parametrize("version", [1, 2, 3])  # version 4 is for scenes with deformables
def test_the_sample_of_each_version_opens_and_goes_on(version):
    """It was taken 0.5 s in. World 1 has a gravity of 4, written properties, and a pending force."""
    snapshot, physx = State.load(DATA / f"state_{version}.npz"), from_file(SAMPLE_SCENE, 2)
    physx.restore_state(snapshot)
    assert snapshot.worlds.tolist() == [0, 1]
    assert (physx.step_count, physx.simulation_time, physx.last_time_step) == (60, pytest.approx(0.5), DT)
    assert physx.gravity[:, 2] == pytest.approx([-G, -4])
    assert read(physx, "POSE", "/shot")[:, :3] == pytest.approx(np.array([[1, 6, 5 - G / 8], [1, 6, 4.5]]), abs=1e-5)
    assert read(physx, "POSE", "/deck")[0, 2] == pytest.approx(0.15)
    assert read(physx, "MASS", "/ball").tolist() == [1, 3]
    assert read(physx, "SHAPE_SCALE", "/shot")[1, 0].tolist() == [2, 1, 1]
    assert read(physx, "SHAPE_FRICTION_AND_RESTITUTION", "/ball")[1, 0].tolist() == [0.75, 0.25, 0.125]
    assert read_robots(physx, "DOF_POSITION_TARGET").tolist() == [[0], [0.5]]
    assert read_robots(physx, "DOF_POSITION").min() > 0.1
    asleep = read(physx, "POSE", "/sleeper")

    physx.step_n_sync(30, DT)
    assert read(physx, "VELOCITY", "/shot")[:, :3] == pytest.approx(np.array([[2, 0, -0.75 * G], [3, 0, -3]]), abs=1e-4)
    assert read(physx, "POSE", "/deck")[0, 2] == pytest.approx(0.2)
    assert read(physx, "POSE", "/ball")[:, 2] == pytest.approx(0.6, abs=1e-3)
    assert_same_bits(read(physx, "POSE", "/sleeper"), asleep)


def test_version_1_is_migrated_whole(path):
    """Its solver's members move into a section, and the two that collision reads in their place are derived."""
    State.load(DATA / "state_1.npz").save(path)
    with np.load(DATA / "state_1.npz") as old, np.load(path) as new:
        renamed = {"dof_state.active": "dof_state.held", "body_flags.moving": "body_flags.stirred"}
        renamed |= {
            name: name.removeprefix("solver.").replace("contact_history", "contact").replace("_history", "_state")
            for name in new
            if name.startswith("solver.")
        }
        added = {"solver", "contact.response_time", "contact.is_loaded"}
        added |= set(new) - set(np.load(DATA / "state_2.npz"))
        assert {renamed.get(name, name) for name in set(new) - added} == set(old)
        for name in set(new) - added - {"ovphysx_state_version"}:
            np.testing.assert_array_equal(new[name], old[renamed.get(name, name)], name)
        assert new["solver"].tobytes() == b"soft_step"
        assert_same_bits(new["contact.response_time"], 1 / old["contact.stiffness"])
        assert new["contact.is_loaded"].tolist() == (old["contact.last_load"] > 0).tolist()


def test_version_2_is_migrated_whole(path):
    State.load(DATA / "state_2.npz").save(path)
    with np.load(DATA / "state_2.npz") as old, np.load(path) as new:
        for name in set(old) - {"ovphysx_state_version"}:
            np.testing.assert_array_equal(new[name], old[name], name)


def test_the_stored_members_are_those_of_the_sample(path, arrays):
    from_file(SAMPLE_SCENE, 2).capture_state().save(path)

    def members(named):
        return {name: (array.dtype.str, array.shape[1:]) for name, array in named.items()}

    advice = (
        "What a state stores has changed, and older files must still open. Raise VERSION in file_format.py, write a "
        "migration in its `load` that makes the new members from the old, and commit a new sample beside the old one."
    )
    with np.load(path) as saved:
        assert members(saved) == members(arrays), advice
    assert [mode.name for mode in sorted(CombineMode)] == ["AVERAGE", "MIN", "MULTIPLY", "MAX"], advice


def test_a_loaded_state_is_saved_as_it_was(path, arrays):
    physx = from_file(SAMPLE_SCENE, 2)
    physx.restore_state(State.load(SAMPLE))
    physx.capture_state().save(path)
    State.load(path).save(path)
    with np.load(path) as saved:
        for name in arrays:
            if name.startswith(("contact", "solver", "state", "dof", "joint", "body", "fingerprint")):
                assert saved[name] == pytest.approx(arrays[name], abs=1e-6), name


@pytest.mark.parametrize("name", SCENES)
def test_a_file_holds_all_that_the_state_does(name, path):
    physx, fresh = (batch(SCENES[name](), 3, contacts_per_world=500) for _ in range(2))
    stirred(rescale(physx), 70).capture_state().save(path)
    fresh.restore_state(State.load(path))
    # Each engine numbers its hulls and topologies of robots in an order of its own.
    numbered = "shape hull hull_vertex hull_face hull_corner topology axis robot link robot_block slot_robot"
    numbered += " vertex_faces vertex_face support_cell support_word"
    assert set(differences(buffers(physx), buffers(fresh))) <= set(numbered.split())
    assert_same_bits(trajectory(fresh, 50), trajectory(physx, 50))


@pytest.mark.parametrize("worlds", [[2, 0], []])
def test_a_file_may_hold_some_worlds(worlds, path):
    physx = stirred(from_file(SAMPLE_SCENE, 3), 10)
    physx.capture_state(worlds).save(str(path))
    assert State.load(str(path)).worlds.tolist() == worlds
    if worlds:
        physx.restore_state(State.load(path), [1], [2])
        assert_same_bits(future(physx, 1), motion(physx, 2))


@pytest.mark.parametrize("name", ["showcase", "workshop"])
def test_a_new_process_has_the_same_future(name, path):
    scene, outcome = path.with_name("scene.usda"), path.with_name("outcome.npy")
    authored = SCENES[name]()
    authored.stage.Export(str(scene))
    physx = stirred(rescale(from_file(scene, 2)))
    physx.capture_state([1]).save(path)
    program = f"""
import numpy as np, ovphysx
physx = ovphysx.PhysX(device="cpu")
physx.add_usd({str(scene)!r})
physx.clone("/World/envs/env_0", [f"/copy_{{i}}" for i in range(4)])
physx.restore_state(ovphysx.State.load({str(path)!r}), worlds=[3])
physx.step_n_sync(60, {DT})
np.save({str(outcome)!r}, physx.create_tensor_binding("/copy_2/**").read())
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=path.parent)
    physx.step_n_sync(60, DT)
    assert_same_bits(np.load(outcome), read(physx, "POSE", "/World/envs/env_1/**"))


def test_what_is_no_state_is_refused(path):
    assert_refused(path, "no such file", FileNotFoundError)
    assert_refused(path.parent, "not a file")
    assert_refused(SAMPLE_SCENE, "no .npz file")
    assert_refused("https://a.invalid/state.npz", "is a URL", FileNotFoundError)
    assert_refused(SAMPLE.with_name("policy_1.npz"), "is not a state, but a policy")
    for text, cause in [("", "is empty"), (LFS, "is a Git LFS pointer")]:
        path.write_text(text)
        assert_refused(path, cause)
    np.savez(path, numbers=np.arange(3))
    assert_refused(path, "not a state: it lacks the array ovphysx_state_version")
    with pytest.raises(PhysXError, match="path must be"):
        State.load(3)


def test_a_state_and_a_policy_are_saved_and_loaded_under_any_name(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    for kind, sample in [(State, SAMPLE), (Policy, SAMPLE.with_name("policy_1.npz"))]:
        kind.load(sample).save("~/мой 状态 [1].NPZ")
        assert [file.name for file in tmp_path.iterdir()] == ["мой 状态 [1].NPZ"]
        assert repr(kind.load("~/мой 状态 [1].NPZ")) == repr(kind.load(sample))
    with pytest.raises(PhysXError, match="is not a policy, but a state"):
        Policy.load(SAMPLE)


def test_a_policy_with_an_empty_array_is_refused(path):
    with np.load(SAMPLE.with_name("policy_1.npz")) as file:
        empty = np.zeros(0, np.float32)
        kept = {name: file[name] for name in ("ovphysx_policy_version", "task")}
    np.savez(path, **kept, observation_mean=empty, observation_deviation=empty)
    with pytest.raises(PhysXError, match="observation_mean is empty"):
        Policy.load(path)


def test_a_newer_version_is_refused_as_that(path):
    np.savez(path, ovphysx_state_version=file_format.VERSION + 1, anything="else")
    assert_refused(path, f"newer version {file_format.VERSION + 1}.*upgrade")


def test_a_truncated_file_is_refused(path):
    data = SAMPLE.read_bytes()
    for size in [*range(1, len(data), 499), len(data) - 1]:
        path.write_bytes(data[:size])
        assert_refused(path, "damaged")


def test_every_array_is_needed_with_its_type_and_shape(path, arrays):
    for index, (name, array) in enumerate(arrays.items()):
        others = {other: values for other, values in arrays.items() if other != name}
        changed, cause = [
            ({}, f"lacks the array {name}"),
            ({name: array.astype(np.float16 if array.dtype.kind == "b" else bool)}, f"{name} holds"),
            ({name: array[..., None]}, f"{name} has shape"),
        ][index % 3]
        np.savez(path, **others, **changed)
        assert_refused(path, cause)
    np.savez(path, **arrays, surprise=1)
    assert_refused(path, "unknown array surprise")


def test_a_pickle_is_never_run(path, arrays):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(path.with_name("sprung")),)

    np.savez(path, **arrays | {"mass": np.array([Trap()])})
    assert_refused(path, "mass holds pickled objects")
    assert not path.with_name("sprung").exists()


def test_huge_declared_sizes_take_no_memory(path, arrays):
    tracemalloc.start()
    try:
        np.savez(path, **arrays | {"count.body": np.full(3, 2**31 - 1)})
        assert_refused(path, "has shape")
        np.savez_compressed(path, **arrays)
        assert_refused(path, "compressed")
        np.savez(path, **{name: array for name, array in arrays.items() if name != "worlds"})
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, {"descr": "<i8", "fortran_order": False, "shape": (2**40,)})
        with zipfile.ZipFile(path, "a") as file:
            file.writestr("worlds.npy", header.getvalue())
        assert_refused(path, "worlds declares shape")
        data = bytearray(SAMPLE.read_bytes())
        sizes = data.index(b"PK\x01\x02") + 20
        data[sizes : sizes + 8] = 2 * (2**31).to_bytes(4, "little")
        path.write_bytes(data)
        assert_refused(path, "claims more bytes")
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def forged(path, arrays, name, value, where=0):
    array = arrays[name].copy()
    array.reshape(-1)[where] = value
    np.savez(path, **arrays | {name: array})
    return path


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("ovphysx_state_version", 0, "no version 0"),
        ("time", np.nan, "clock"),
        ("steps", -1, "clock"),
        ("steps", 2**63 - 1, "clock"),
        ("world_count", 2**40, "world_count"),
        ("worlds", 2, "worlds is out of range"),
        ("worlds", 1, "twice"),
        ("origins", np.inf, "origins"),
        ("count.dof", -1, "count.dof"),
        ("status", 8, "status"),
        ("contact.owner", -1, "owner is out of range"),
        ("contact.owner", 10**6, "owner is out of range"),
        ("contact.owner", 9, "out of order"),
        ("contact.partner", 10**6, "partner"),
        ("solver.contact_history.color", -1, "color"),
        ("contact.is_loaded", 2, "is_loaded"),
        ("contact.part", 28, "part"),
        ("dof_state.active", 4, "active"),
        ("surface.friction_mode", 4, "friction_mode"),
        ("body.mass", 0, "mass"),
        ("sizing.factor", np.nan, "factor"),
    ],
)
def test_an_impossible_value_is_refused_on_loading(path, arrays, name, value, cause):
    assert_refused(forged(path, arrays, name, value), f"damaged.*{cause}")


@pytest.mark.parametrize("name", [b"", b"shared", b"Soft_step", b"soft_step\0", b"a\nb\xff", b"a" * 10**6], ids=len)
def test_a_name_that_no_solver_has_is_refused_on_one_short_line(path, arrays, name):
    np.savez(path, **arrays | {"solver": np.frombuffer(name, np.uint8)})
    assert_refused(path, r"needs a solver that is not installed: there is no solver .{2,400}: choose from .*$")


def test_a_repeated_contact_is_refused(path, arrays):
    twice = {
        name: np.repeat(array, 2, axis=0)
        for name, array in arrays.items()
        if name.startswith(("contact", "solver.contact"))
    }
    np.savez(path, **arrays | twice)
    assert_refused(path, "listed twice")


@pytest.mark.parametrize(
    ("name", "value", "where", "cause"),
    [
        ("contact.partner", -3, 0, "shared shape that does not exist"),
        ("contact.partner", -(2**31), 0, "shared shape that does not exist"),
        ("contact.part", 1, 0, "no mesh"),
        ("body_flags.asleep", True, 0, "link is not active"),
        ("body_flags.disabled", True, 1, "link is not active"),
        ("body_flags.asleep", True, -1, "kinematic body is asleep"),
        ("count.robot", [2, 0, 0], slice(None), "2 articulations against 1"),
        ("count.body", [6, 5, 2], slice(None), "5 bodies against 6"),
    ],
)
def test_what_only_the_scene_can_tell_is_refused_on_restoring(path, arrays, name, value, where, cause):
    physx = from_file(SAMPLE_SCENE, 2)
    snapshot, before = State.load(forged(path, arrays, name, value, where)), buffers(physx)
    with refused(physx, cause):
        physx.restore_state(snapshot)
    assert differences(before, buffers(physx)) == []


@pytest.mark.parametrize("value", [np.nan, np.inf, -3e38, 0])
def test_no_number_in_one_world_reaches_another(path, arrays, value):
    physx, expected = from_file(SAMPLE_SCENE, 2), None
    refusable = ("origins", "mass", "body.mass", "sizing.factor")
    members = [name for name, array in arrays.items() if array.dtype == np.float32 and name not in refusable]
    rng = np.random.default_rng(0)
    # Each member is in one of these groups. Several of them at once, since a file takes long to write and to load.
    for group in [[], *(group for _ in rounds(1) for group in np.array_split(rng.permutation(members), 12))]:
        changed = {name: arrays[name].copy() for name in group}
        for array in changed.values():
            array.reshape(-1)[: array.size // 3 or 1] = value
        np.savez(path, **arrays | changed)
        snapshot = State.load(path)
        with warnings.catch_warnings(action="ignore", category=PhysXWarning):
            physx.restore_state(snapshot)
            physx.step_n_sync(3, DT)
        outcome = state(physx, "/World/envs/env_1/**")
        expected = outcome if expected is None else expected
        assert_same_bits(outcome, expected)


@pytest.mark.parametrize(("step", "failure"), [("numpy.savez", KeyboardInterrupt), ("os.fsync", OSError)])
def test_an_interrupted_save_leaves_the_older_file_and_nothing_else(path, monkeypatch, step, failure):
    def fail(file, **arrays):
        os.write(file if isinstance(file, int) else file.fileno(), b"half of it")
        raise failure("No space left on device")

    path.write_bytes(SAMPLE.read_bytes())
    snapshot = from_file(SAMPLE_SCENE, 1).capture_state()
    monkeypatch.setattr(step, fail)
    with pytest.raises(failure, match="No space"):
        snapshot.save(path)
    assert path.read_bytes() == SAMPLE.read_bytes()
    assert list(path.parent.iterdir()) == [path]


def test_a_save_uses_the_very_name_and_names_what_is_in_its_way(tmp_path):
    snapshot = State.load(SAMPLE)
    snapshot.save(tmp_path / "checkpoint")
    assert [file.name for file in tmp_path.iterdir()] == ["checkpoint"]
    for target, kind in [
        ("nowhere/state.npz", FileNotFoundError),
        ("checkpoint/state.npz", OSError),
        (".", ValueError),
    ]:
        with pytest.raises(PhysXError, match="cannot be written") as caught:
            snapshot.save(tmp_path / target)
        assert isinstance(caught.value, kind)
