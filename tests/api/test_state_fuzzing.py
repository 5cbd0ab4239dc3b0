"""Damaged and forged state files. Each is refused with the scene unchanged, or restored and stepped without harm."""

import io
import zipfile

import numpy as np
import pytest

from ovphysx import PhysXError, State
from ovphysx.types import TensorType
from tests.api.helpers import assert_same_bits
from tests.api.snapshots import SCENES, batch, buffers, differences, from_file, future, stirred
from tests.api.test_state_files import SAMPLE, SAMPLE_SCENE
from tests.deformables.scenes import medley
from tests.fuzzing import rounds
from tests.scenes import DT
from tests.showcase import rescale

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::ovphysx.PhysXWarning")

FLOATS = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e19, 1e9, -1e9, 1e-45, 1e-20, 0, -0.0, 1, -1]
INTEGERS = [-(2**63), -(2**31), -3, -2, -1, 0, 1, 2, 3, 4, 7, 31, 32, 63, 64, 2**15, 2**31 - 1, 2**63 - 1]


def damaged(data, rng):
    """Most of a file is under checksums, so half of the damage goes to the directory at its end."""
    place = int(rng.integers(rng.choice([0, data.index(b"PK\x01\x02")]), len(data)))
    size = int(rng.choice([1, 1, 2, 4, 64]))
    new = [rng.bytes(size), b"\xff" * size, bytes(size), b"", 2 * data[place : place + size]][rng.integers(5)]
    return data[:place] + new + data[place + size :]


def with_another_header(data, rng):
    """With valid checksums, which random damage would never get past."""
    words = [b"-1", b"0", b"9" * 19, b"9" * 40, b"True", b"()", b"'O'", b"'<U9'", b"[('a','<f4')]", b"(" * 90, b"\xff"]
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result := io.BytesIO(), "w") as new:
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            member = old.read(name)
            if name == chosen:
                place, word = rng.integers(member.index(b"}")), words[rng.integers(len(words))]
                member = member[:place] + word + member[place + rng.choice([1, len(word)]) :]
            new.writestr(name, member)
    return result.getvalue()


def test_damaged_bytes_are_refused_in_one_line_or_change_nothing(tmp_path):
    data, path, copy, refusals = SAMPLE.read_bytes(), tmp_path / "state.npz", tmp_path / "copy.npz", 0
    State.load(SAMPLE).save(copy)
    expected = copy.read_bytes()
    for seed in (seeds := rounds(60)):
        path.write_bytes((damaged if seed % 4 else with_another_header)(data, np.random.default_rng(seed)))
        try:
            State.load(path).save(copy)
        except PhysXError as error:
            assert str(path) in str(error) and "\n" not in str(error), seed
            refusals += 1
        else:  # such as in a date
            assert copy.read_bytes() == expected, seed
    assert refusals > len(seeds) / 2


def alter_values(arrays, rng, kinds=None, spared=()):
    kinds = kinds or rng.choice(["f", "iu", "b"])
    names = [name for name, array in arrays.items() if array.dtype.kind in kinds and array.size and name not in spared]
    name = rng.choice(names)
    arrays[name] = array = arrays[name].copy()
    values = array.reshape(-1)
    where = rng.integers(len(values), size=rng.choice([1, 3, 4 * len(values)]))
    if rng.random() < 0.2:
        values[where] = rng.choice(values, len(where))
    elif kinds != "f":
        values[where] = np.array(rng.choice(INTEGERS if kinds == "iu" else [0, 1, 1])).astype(values.dtype)
    elif rng.random() < 0.3:
        values[where] = np.frombuffer(rng.bytes(len(where) * values.itemsize), values.dtype)
    else:
        values[where] = rng.choice(FLOATS)


def alter_many_floats(arrays, rng):
    """Of those that loading takes as they come."""
    for _ in range(rng.choice([3, 10, 40])):
        alter_values(arrays, rng, "f", ("time", "last_step", "origins", "mass", "body.mass", "sizing.factor"))


def alter_contacts(arrays, rng):
    """Others, between any shapes, that are each listed once and in order."""
    counts, old = arrays["count.shape"][:-1], len(arrays["contact.owner"])
    size = max(counts[0], 1)
    drawn = rng.integers([0, 0, -2], [len(counts), size, size], (rng.choice([0, 3, 30, 1000]), 3))
    pairs = {(world, *sorted(pair)): (world * size + pair[0], pair[1]) for world, *pair in drawn if pair[0] != pair[1]}
    owners, partners = np.array(sorted(pairs.values()) if old else [], np.int32).reshape(-1, 2).T
    rows = rng.integers(max(old, 1), size=len(owners))
    arrays |= {name: array[rows] for name, array in arrays.items() if name.startswith(("contact.", "solver.contact"))}
    arrays |= {"contact.owner": owners, "contact.partner": partners, "contact.part": np.zeros_like(owners)}


def alter_counts(arrays, rng):
    """Moves rows between sections, so that every array keeps its length."""
    name = rng.choice([name for name in arrays if name.startswith("count.")])
    arrays[name] = arrays[name] + rng.permutation([1, -1, *[0] * (len(arrays[name]) - 2)])


@pytest.mark.parametrize("name", ["sample", "deformables", *SCENES])
def test_a_forged_state_is_refused_whole_or_steps_and_leaves_no_trace(name, tmp_path):
    path, outcomes = tmp_path / "state.npz", set()
    if name == "deformables":
        physx = batch(medley(), 2)
    else:
        physx = from_file(SAMPLE_SCENE, 2) if name == "sample" else rescale(batch(SCENES[name](), 2))
    sensors = physx.create_contact_binding(["/**"]) if name in ("sample", "showcase") else None
    (good := stirred(physx).capture_state()).save(path)
    with np.load(path) as file:
        original = dict(file)
    expected = future(physx, 1, 3)

    for seed in rounds(8):
        rng, arrays = np.random.default_rng([seed, *name.encode()]), dict(original)
        alterations = [alter_values, alter_many_floats, alter_contacts, alter_counts]
        for alter in rng.choice(alterations, rng.integers(1, 4), p=[0.45, 0.35, 0.17, 0.03]):
            alter(arrays, rng)
        np.savez(path, **arrays)
        before, clock = buffers(physx), (physx.simulation_time, physx.step_count)
        try:
            physx.restore_state(State.load(path), *[(), (None, 0), ([1], [0]), ([0, 1], [1, 0])][rng.integers(4)])
        except PhysXError:
            assert differences(before, buffers(physx)) == [] and clock == (physx.simulation_time, physx.step_count), (
                seed
            )
            outcomes.add("refused")
            continue
        physx.step_n_sync(3, DT)
        if sensors:
            sensors.read_net_forces(np.empty((sensors.sensor_count, 3), np.float32))
        physx.restore_state(physx.capture_state())
        physx.restore_state(good)
        assert_same_bits(future(physx, 1, 3), expected)
        outcomes.add("stepped")
    assert "stepped" in outcomes


@pytest.mark.parametrize(("name", "value"), [("steps", 2**61), ("time", 1e308), ("last_step", 1e308)])
def test_a_huge_clock_goes_on(name, value, tmp_path):
    path, physx = tmp_path / "state.npz", from_file(SAMPLE_SCENE, 2)
    with np.load(SAMPLE) as file:
        np.savez(path, **dict(file) | {name: np.array(value)})
    physx.restore_state(State.load(path))
    physx.create_tensor_binding("/**", tensor_type=TensorType.RIGID_BODY_ACCELERATION).read()
    physx.step_n_sync(2, DT)
    physx.capture_state().save(path)
    assert State.load(path).step_count == physx.step_count
