"""Every model of Gymnasium's MuJoCo tasks and of the dm_control suite, under a constant control, without contacts."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

from tests.mechanisms.twins import Twins, mujoco, without_contacts

# With the files' own steps and integrators, MuJoCo is up to 3 cm from its converged motion, so that is the reference.
DT = 2.5e-4
FOLDERS = {"gymnasium": "envs/mujoco/assets", "dm_control": "suite"}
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
    twins = Twins(without_contacts(path, tmp_path), dt=DT)
    twins.model.opt.integrator = mujoco.mjtIntegrator.mjINT_RK4
    lower, upper = np.where(twins.model.actuator_ctrllimited, twins.model.actuator_ctrlrange.T, [[-1], [1]])
    twins.control(lower + (upper - lower) * np.random.default_rng(0).uniform(0.25, 0.75, twins.model.nu))
    twins.run(0.5)
    assert twins.position_error() < 0.01
    for name, (ours, theirs) in twins.sensors().items() if twins.model.nsensor else ():
        # A reading of about zero has no meaningful share.
        assert np.linalg.norm(ours - theirs) <= 0.02 * np.linalg.norm(theirs) + 1e-3, name
