"""How many random poses inverse kinematics reaches, and how quickly."""

import warnings
from functools import partial

import numpy as np

from ovphysx import PhysXWarning
from ovphysx.lab.envs.robots import ARM
from ovphysx.lab.motion import KinematicChain
from tests.benchmarks.figures.timing import in_turns, seconds
from tests.motion.test_kinematics import FLEXIV, prepared

ARMS = {"Flexiv Rizon 4": (FLEXIV, "link7"), "Lift": (ARM, "hand")}


def kinematics(sized):
    for name, (path, tool) in ARMS.items():
        if not path.exists():
            yield f"{name}: there is no {path}"
            continue
        with warnings.catch_warnings(action="ignore", category=PhysXWarning):
            _, robot = prepared(path, arenas := sized(1024))
        chain = KinematicChain(robot, tool)
        lower, upper = robot.get_qpos_limits(chain.joint_names)[0].T
        qpos = np.random.default_rng(0).uniform(lower, upper, (arenas, len(lower)))
        target = chain.forward(qpos)
        solved, at_once = (chain.inverse(target, restarts=restarts).success.sum() for restarts in (50, 0))
        inverse, in_vain = (seconds(partial(chain.inverse, aim)) for aim in (target, target[:, :3] + 100))
        differential, forward = in_turns(partial(chain.differential, target), partial(chain.forward, qpos))
        yield (
            f"{name}, {len(lower)} joints: {solved:,} of {arenas:,}, and {at_once / arenas:.0%} without restarts; "
            f"inverse {1e3 * inverse:.1f} ms, or {1e3 * in_vain:.0f} ms out of reach; "
            f"differential {1e3 * differential:.1f} ms; "
            f"forward {1e3 * forward:.1f} ms"
        )
