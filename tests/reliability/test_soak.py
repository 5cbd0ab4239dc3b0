"""The start of `make soak`."""

import pytest

from tests.reliability.soak import SCENES, soak


@pytest.mark.parametrize("name", SCENES)
def test_random_actions_and_resets_flag_no_world(name):
    outcome = soak(name, 2000)
    assert not outcome.flags
    assert 1 < outcome.top_speed < 50
