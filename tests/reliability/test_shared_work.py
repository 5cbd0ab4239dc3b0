"""Every stage, with several threads in one world. This is where the thread sanitizer finds races."""

import pytest

from tests.api.helpers import assert_same_bits, placed_at
from tests.reliability.scenes import workshop
from tests.scenes import DT, ENV, bind, state
from tests.showcase import showcase


@pytest.mark.parametrize(("scene", "copies", "steps"), [(showcase, 15, 100), (workshop, 100, 12)])
def test_threads_that_share_a_world_change_no_bit(scene, copies, steps):
    def outcome(threads):
        physx = scene().simulate(num_threads=threads, contacts_per_world=1)
        paths, places = zip(*[(f"/copy_{i}", (0, 3 * i, 0)) for i in range(1, copies)], strict=True)
        physx.clone(ENV, paths, placed_at(places), env_ids=[0] * len(paths))
        sensor = physx.create_contact_binding("/**")
        for name in ("POSE", "VELOCITY", "MASS", "FORCE", "SHAPE_SCALE"):
            bind(physx, name).view()
        assert physx._core.ensure_engine()._tiling.wide.tiles or threads == 1
        physx.step_n_sync(steps, DT)
        yield from (state(physx), sensor.read_net_forces())
        physx.reset_worlds([0])
        physx.step(DT)
        yield state(physx)

    for shared, alone in zip(outcome(3), outcome(1), strict=True):
        assert_same_bits(shared, alone)
