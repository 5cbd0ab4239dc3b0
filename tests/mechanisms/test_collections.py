"""Every model of Gymnasium's MuJoCo tasks and of the dm_control suite, under a constant control, without contacts."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

from tests.mechanisms.twins import Twins, without_contacts

DT, REFINEMENT = 2e-4, 10  # MuJoCo at a file's own step is up to 3 cm from its converged motion, which is the reference
FOLDERS = {"gymnasium": "envs/mujoco/assets", "dm_control": "suite"}
# The quadruped's, a known miss of 3 %: they read 0.2 N in free fall, from float32 speeds of 5 m/s that are DT apart.
NOISY = "force_toe"
EMPTY = "lqr.xml"  # its task adds the bodies


def models():
    for package, folder in FOLDERS.items():
        if not (found := importlib.util.find_spec(package)):
            yield pytest.param(None, marks=pytest.mark.skip(f"{package} is not installed"))
            continue
        for path in sorted((Path(found.origin).parent / folder).glob("*.xml")):
            if path.name != EMPTY:
                yield pytest.param(path, id=f"{package}/{path.stem}")


@pytest.mark.parametrize("path", list(models()))
def test_bodies_end_within_a_centimetre_and_sensors_within_two_percent(path, tmp_path):
    twins = Twins(without_contacts(path, tmp_path), dt=DT, refinement=REFINEMENT)
    lower, upper = np.where(twins.model.actuator_ctrllimited, twins.model.actuator_ctrlrange.T, [[-1], [1]])
    twins.control(lower + (upper - lower) * np.random.default_rng(0).uniform(0.25, 0.75, twins.model.nu))
    twins.run(0.5)
    assert twins.position_error() < 0.01
    for name, (ours, theirs) in twins.sensors().items() if twins.model.nsensor else ():
        floor = 0.01 if name.startswith(NOISY) else 1e-3  # a reading of about zero has no meaningful share
        assert np.linalg.norm(ours - theirs) <= max(0.02 * np.linalg.norm(theirs), floor), name
