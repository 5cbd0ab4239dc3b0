"""Collision-free plans among a table, a shelf and ten obstacles, beside OMPL's RRT-Connect on MuJoCo's collisions."""

import importlib.util
import time
import warnings

import numpy as np

from ovphysx import PhysXWarning, lab
from ovphysx.lab import motion
from tests.test_shared_robots import SCENES

ROBOT = SCENES.parent / "bench/robots/arm.xml"
JOINTS, CLEARANCE, PATIENCE = [f"fr3_joint{number}" for number in range(1, 8)], 0.01, 2.0


def boxes():
    """Centres and sizes."""
    rng = np.random.default_rng(0)
    table = [((0.65, 0, 0.15), (0.6, 1.0, 0.04))]
    shelf = [((0, 0.7, z), (0.8, 0.3, 0.02)) for z in (0.2, 0.5, 0.8)]
    shelf += [((x, 0.7, 0.45), (0.02, 0.3, 0.9)) for x in (-0.4, 0.4)] + [((0, 0.86, 0.45), (0.8, 0.02, 0.9))]
    sizes = rng.uniform((0.04, 0.04, 0.1), (0.1, 0.1, 0.35), (10, 3))
    places = np.column_stack([rng.uniform((0.4, -0.45), (0.85, 0.45), (10, 2)), 0.17 + sizes[:, 2] / 2])
    return table + shelf + list(zip(map(tuple, places), map(tuple, sizes), strict=True))


def scene(arenas):
    sim = lab.SimulationManager(lab.SimulationManagerCfg(num_envs=arenas, device="cpu"))
    with warnings.catch_warnings(action="ignore", category=PhysXWarning):
        robot = sim.add_robot(
            lab.RobotCfg(
                uid="arm",
                fpath=ROBOT,
                surroundings=False,
                init_qpos={".*finger.*": 0.04, ".*joint4": -2, ".*joint6": 2},
            )
        )
    for index, (place, size) in enumerate(boxes()):
        cfg = lab.RigidObjectCfg(uid=f"box{index}", shape=lab.BoxCfg(size), init_pos=place, body_type="static")
        sim.add_rigid_object(cfg)
    sim.prepare()
    return motion.CollisionChecker(
        sim, motion.KinematicChain(robot, "fr3_hand_tcp", JOINTS), clearance=CLEARANCE
    ), robot


def ends(checker, robot, count, rng):
    """Clear positions whose tool is among the obstacles on the table, or in the shelf."""
    found, (lower, upper) = np.zeros((0, 7)), robot.get_qpos_limits(JOINTS)[0].T
    while len(found) < count:
        regions = np.array([[(0.4, -0.45, 0.2), (0.8, 0.45, 0.4)], [(-0.35, 0.57, 0.25), (0.35, 0.75, 0.75)]])
        targets = rng.uniform(*regions[rng.integers(2, size=count)].swapaxes(0, 1))
        solved = checker.chain.inverse(targets, rng.uniform(lower, upper, (count, 7)), avoid=checker)
        found = np.r_[found, solved.qpos[solved.success]]
    return found[:count]


def with_ompl(starts, goals):
    """The seconds of each search, without shortening, and whether it succeeded."""
    import mujoco
    from ompl import base, geometric, util

    spec = mujoco.MjSpec.from_file(str(ROBOT))
    for body in [body for body in spec.bodies if body.name.startswith("stone")]:
        spec.delete(body)
    for place, size in boxes():
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, pos=place, size=np.divide(size, 2))
    data = mujoco.MjData(model := spec.compile())
    data.qpos[7:] = 0.04

    def is_valid(state):
        data.qpos[:7] = state[0:7]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        return data.ncon == 0

    util.setLogLevel(util.LOG_NONE)
    space, bounds = base.RealVectorStateSpace(7), base.RealVectorBounds(7)
    for joint, (low, high) in enumerate(model.jnt_range[:7]):
        bounds.setLow(joint, low - 1e-6)
        bounds.setHigh(joint, high + 1e-6)
    space.setBounds(bounds)
    setup = geometric.SimpleSetup(space)
    setup.setStateValidityChecker(is_valid)
    setup.setPlanner(geometric.RRTConnect(setup.getSpaceInformation()))
    for pair in zip(starts, goals, strict=True):
        states = space.allocState(), space.allocState()
        for state, values in zip(states, pair, strict=True):
            state[0:7] = values.tolist()
        setup.clear()
        setup.setStartAndGoalStates(*states)
        began = time.perf_counter()
        setup.solve(PATIENCE)
        yield time.perf_counter() - began, setup.haveExactSolutionPath()


def solvable(count):
    """Queries that OMPL or a longer search by another seed solves, with OMPL's seconds and successes."""
    (checker, robot), rng = scene(drawn := count + count // 20 + 1), np.random.default_rng(1)
    starts, goals = (ends(checker, robot, drawn, rng) for _ in range(2))
    theirs = np.transpose(list(with_ompl(starts, goals))) if importlib.util.find_spec("ompl") else np.zeros((2, drawn))
    ours = motion.collision_free_path(checker, goals, starts, seed=1, most_nodes=2**14).success
    kept = np.flatnonzero(ours | (theirs[1] > 0))[:count]
    return starts[kept], goals[kept], *theirs[:, kept]


def planning(sized):
    if not ROBOT.exists():
        yield f"there is no {ROBOT}"
        return
    starts, goals, seconds, solved = solvable(sized(1000))
    checker, alone = scene(count := len(starts))[0], scene(1)[0]
    checker.is_clear(), alone.is_clear()
    whole, found = timed(checker, goals, starts)
    each = [timed(alone, *pair)[0] for pair in zip(goals, starts, strict=True)]
    direct = (np.diff(found.positions, axis=1).any(axis=2).sum(axis=1) == 1).mean()
    yield f"{found.success.sum():,} of {count:,} solved, {direct:.0%} by a straight line"
    yield f"{1e3 * whole / count:.2f} ms each in one call; one to a call, {spread(each)}"
    if seconds.any():
        yield f"OMPL: {solved.sum():,.0f} solved, {spread(seconds)}; {seconds.sum() / whole:.1f} times our one call"


def timed(*query):
    began, found = time.perf_counter(), motion.collision_free_path(*query)
    return time.perf_counter() - began, found


def spread(seconds):
    return f"median {1e3 * np.median(seconds):.2f} ms and mean {1e3 * np.mean(seconds):.2f} ms"
