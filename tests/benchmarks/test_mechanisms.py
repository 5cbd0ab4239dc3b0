"""A tendon-driven hand of 24 joints, here and in MuJoCo. Compare the two rows of each kind."""

import numpy as np
import pytest

from tests.mechanisms.twins import Twins, written

pytestmark = pytest.mark.benchmark(group="tendon hand")

WORLDS, STEPS, ROUNDS, THREADS = 256, 4, 200, 2
FINGERS = {"thumb": 5, "first": 4, "middle": 4, "ring": 4, "little": 5}
JOINTS = [["wrist0", "wrist1"], *([f"{finger}{i}" for i in range(count)] for finger, count in FINGERS.items())]


def _chain(names, place, inside=""):
    """The first joint spreads, and the others bend. Each link has a site above and below its middle."""
    for number, name in reversed(list(enumerate(names))):
        axis, limits = ("0 1 0", "-0.5 1.2") if number else ("0 0 1", "-0.3 0.3")
        inside = f"""<body name="{name}" pos="{"0.03 0 0" if number else place}">
          <joint name="{name}" axis="{axis}" range="{limits}" damping="0.05" stiffness="0.1" armature="2e-4"/>
          <geom type="capsule" fromto="0.006 0 0 0.024 0 0" size="0.008"/>
          <site name="{name}+" pos="0.015 0.004 0.008"/>
          <site name="{name}-" pos="0.015 -0.004 -0.008"/>{inside}</body>"""
    return inside


def hand(kind):
    """Fixed tendons give each joint an opposed pair. Spatial ones run along each finger, to each of its links."""
    fingers = "".join(_chain(names, f"0.04 {0.025 * (i - 2)} 0") for i, names in enumerate(JOINTS[1:]))
    tendons = {}
    for names in JOINTS:
        start = "arm" if names is JOINTS[0] else "wrist1"
        for number, name in enumerate(names):
            for side in "+-":
                if kind == "fixed":
                    parts = (f'<joint joint="{each}" coef="{side}0.008"/>' for each in names[: number + 1][-2:])
                else:
                    parts = (f'<site site="{each}{side}"/>' for each in (start, *names[: number + 1]))
                tendons[name + side] = f'<{kind} name="{name}{side}">{"".join(parts)}</{kind}>'
    motors = "".join(f'<motor tendon="{name}" gear="-3" ctrlrange="0 1"/>' for name in tendons)
    return f"""<option timestep="0.002" integrator="implicitfast"/><worldbody><body name="arm">
      <site name="arm+" pos="-0.03 0.004 0.008"/><site name="arm-" pos="-0.03 -0.004 -0.008"/>
      {_chain(JOINTS[0], "0 0 0", fingers)}</body></worldbody>
      <tendon>{"".join(tendons.values())}</tendon><actuator>{motors}</actuator>"""


@pytest.mark.parametrize("engine", ["ovphysx", "MuJoCo"])
@pytest.mark.parametrize("kind", ["fixed", "spatial"])
def test_256_hands_with_48_tendons(benchmark, tmp_path, kind, engine):
    twins = Twins(written(tmp_path, hand(kind)), WORLDS, num_threads=THREADS)
    batch = pytest.importorskip("mujoco.batch").Batch(twins.model, WORLDS, nthread=THREADS)
    ours, theirs = twins.bind("ACTUATOR_CONTROL"), batch.bind("ctrl")
    rng = np.random.default_rng(0)
    controls = iter(np.repeat(rng.uniform(0, 1, (ROUNDS // 20, *ours.shape)).astype(np.float32), 20, axis=0))

    def step_ours():
        ours.write(next(controls))
        twins.physx.step_n_sync(STEPS, twins.dt)

    def step_theirs():
        theirs[:] = next(controls)
        batch.step(nstep=STEPS)

    benchmark.pedantic(step_ours if engine == "ovphysx" else step_theirs, rounds=ROUNDS)
    assert twins.model.nv == 24
    assert not twins.physx.world_status().any()
    assert not batch.warning.any()
