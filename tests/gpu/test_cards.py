"""A scene keeps to its own card."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ovphysx import lab
from ovphysx.lab.envs.cartpole import Cartpole
from tests.api.helpers import assert_same_bits
from tests.gpu.emulator.machine import driver
from tests.scenes import DT, bind, jumble, state

POLICY = Path(__file__).parents[1] / "data/policy_1.npz"


def use_everything(cupy):
    with jumble(4).simulate(2, device="cuda:1") as physx:
        contacts, start = physx.create_contact_binding("/**"), physx.capture_state()
        physx.stream = cupy.cuda.Stream(non_blocking=True)
        physx.step_n_sync(3, DT)
        bind(physx, "MASS").write(bind(physx, "MASS").read())
        contacts.read_net_forces()
        physx.raycast((0, 0, 5), (0, 0, -1), 10)
        physx.restore_state(start)
        physx.wait_all()


def replay(cupy):
    lab.play(Cartpole(2, device="cuda:1", max_episode_steps=3), lab.Policy.load(POLICY))


def step_on_another_thread(cupy):
    physx = jumble(2).simulate(device="cuda:1")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(physx.step_sync, DT).result()


@pytest.mark.parametrize("use", [use_everything, replay, step_on_another_thread])
def test_using_only_the_second_card_makes_no_context_on_the_first(emulated_gpu, use):
    use(emulated_gpu)
    assert driver.contexts == {1}


def test_scenes_on_two_cards_agree_and_leave_the_callers_card_current(emulated_gpu):
    emulated_gpu.zeros(1)
    first, second = (jumble(4).simulate(device=f"cuda:{card}") for card in range(2))
    for _ in range(3):
        first.step(DT)
        second.step(DT)
    assert_same_bits(state(second), state(first))
    assert bind(second, "POSE").read().device.id == 1
    assert emulated_gpu.cuda.runtime.getDevice() == 0
