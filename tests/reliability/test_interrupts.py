"""Ctrl-C stops a long call between two steps, and never leaves a change half made."""

import itertools
import signal
import sys

import numpy as np
import pytest

from ovphysx.engine import Engine
from tests.api.helpers import assert_same_bits, envs
from tests.scenes import DT, ENV, bind, jumble, state

_SCENE = jumble(3, columns=1)
_WATCHED = ("/engine/", "/runtime/", "/storage.py", "/cpu/launcher.py", "/binding.py")
MOMENTS = [*range(16), *(int(16 * 1.25**power) for power in range(30))]


def interrupted(call, moment):
    """Sends the signal as one of our functions returns. False if the call was over before that many had."""
    moments = itertools.count()

    def profile(frame, event, _):
        ours = event == "return" and any(part in frame.f_code.co_filename for part in _WATCHED)
        if ours and not frame.f_code.co_name.startswith(("<", "_allocate", "__getitem__")) and next(moments) == moment:
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(profile)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    assert next(moments) <= moment, "the interrupt was lost"
    return False


def stepped(steps):
    physx = _SCENE.simulate(3, contacts_per_world=1, num_threads=1)
    physx.step_n_sync(steps, DT)
    return physx


def future(physx):
    physx.step_n_sync(2, DT)
    return (
        physx.step_count,
        physx.world_count,
        sorted(physx._stages.sources),
        physx.gravity.tobytes(),
        state(physx).tobytes(),
    )


def test_many_steps_stop_soon_after_ctrl_c(monkeypatch):
    physx, bursts, step = stepped(0), itertools.count(), Engine.step

    def pressing_ctrl_c(*arguments):
        if next(bursts) == 3:
            signal.raise_signal(signal.SIGINT)
        step(*arguments)

    monkeypatch.setattr(Engine, "step", pressing_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        physx.step_n_sync(2_000_000_000, DT)
    assert next(bursts) == 4
    assert 4 <= physx.step_count <= 4 * 64
    assert_same_bits(state(physx), state(stepped(physx.step_count)))


def test_steps_that_grow_the_storage_stop_with_every_world_at_the_clock():
    expected, counts = state(stepped(40)), set()
    for moment in MOMENTS:
        physx = stepped(0)
        if not interrupted(lambda: physx.step_n_sync(40, DT), moment):  # noqa: B023
            break
        counts.add(physx.step_count)
        physx.step_n_sync(40 - physx.step_count, DT)
        assert_same_bits(state(physx), expected)
    assert len(counts) > 2


def _restore(physx):
    snapshot = physx.capture_state()
    physx.step_n_sync(20, DT)
    return lambda: physx.restore_state(snapshot)


CHANGES = {
    "add_usd": lambda physx: lambda: physx.add_usd(_SCENE.stage, "/more"),
    "clone": lambda physx: lambda: physx.clone(ENV, envs(3, 5)),
    "remove_usd": lambda physx: lambda: physx.remove_usd(1),
    "reset": lambda physx: physx.reset,
    "reset_worlds": lambda physx: lambda: physx.reset_worlds([0, 2]),
    "restore_state": _restore,
    "gravity": lambda physx: lambda: setattr(physx, "gravity", (1, 2, 3)),
    "write": lambda physx: lambda: bind(physx, "DISABLE_GRAVITY").write(np.ones(9)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_an_interrupted_change_is_made_wholly_or_not_at_all(name):
    def outcome(moment):
        physx = stepped(10)
        change = CHANGES[name](physx)
        was_interrupted = moment is None or interrupted(change, moment)
        return was_interrupted, (bind(physx, "DISABLE_GRAVITY").read().tobytes(), future(physx))

    allowed = {repr(outcome(None)[1]), repr(outcome(10**9)[1])}
    seen = {repr(result) for _, result in itertools.takewhile(lambda pair: pair[0], map(outcome, MOMENTS))}
    assert len(allowed) == 2
    assert seen and seen <= allowed


def test_the_programs_own_handler_is_kept_and_called_after_the_step(monkeypatch):
    physx, step, seen = stepped(1), Engine.step, []
    signal.signal(signal.SIGINT, lambda *_: seen.append(state(physx)))
    monkeypatch.setattr(Engine, "step", lambda *arguments: (signal.raise_signal(signal.SIGINT), step(*arguments)))
    physx.step(DT)
    assert_same_bits(np.array(seen), state(physx)[None])


def test_a_step_that_ends_in_ctrl_c_has_its_callbacks(monkeypatch):
    physx, step, called = stepped(0), Engine.step, []
    physx.subscribe_step(called.append)
    monkeypatch.setattr(Engine, "step", lambda *arguments: (signal.raise_signal(signal.SIGINT), step(*arguments)))
    with pytest.raises(KeyboardInterrupt):
        physx.step_n_sync(5, DT)
    assert (physx.step_count, called) == (1, [DT])
