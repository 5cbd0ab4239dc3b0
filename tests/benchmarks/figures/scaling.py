"""What ten times the size costs, in CPU time, for the jobs around a step. Each function returns the work to time."""

import itertools
import time
from functools import partial

import numpy as np

from ovphysx import PhysX, PhysXConfig, TensorType
from tests.batches import authored_copies, env, robot, table_top, with_filtered_pair, with_group_for_each
from tests.scenes import DT, ENV, bind

_FEW_CALLS = 10


def _stepped(scene, worlds=1):
    physx = scene.simulate(worlds, num_threads=1)
    physx.step_sync(DT)
    return physx


def _four(count):
    """Other worlds in each call."""
    rng = np.random.default_rng(0)
    return itertools.cycle([rng.choice(count, min(4, count), replace=False) for _ in range(_FEW_CALLS + 1)])


def contact_binding(count):
    physx = _stepped(table_top(), count)
    boxes, tables = ([f"{env(index)}/{name}" for index in range(count)] for name in ("box", "table"))
    return lambda: physx.create_contact_binding(boxes, tables, 1).filter_paths


def tensor_bindings(count):
    physx = _stepped(table_top(), count)
    return lambda: [
        (physx.create_tensor_binding(prim_paths=[f"{env(index)}/box"]), bind(physx, "POSE", f"{env(index)}/*"))
        for index in range(count)
    ]


def robot_bindings(count):
    physx, kind = _stepped(robot(), count), TensorType.ARTICULATION_DOF_POSITION
    return lambda: [physx.create_tensor_binding(f"{env(index)}/**", tensor_type=kind) for index in range(count)]


def clones(make, count):
    physx = _stepped(make())
    return lambda: ([physx.clone(ENV, [env(index)]) for index in range(1, count)], physx.step_sync(DT))


def stages(make, count):
    physx, stage = PhysX(PhysXConfig(num_threads=1), device="cpu"), make().stage
    return lambda: [physx.add_usd(stage, f"/copy_{index}") for index in range(count)]


def groups(count):
    return with_group_for_each(table_top(), count).simulate


def filtered_pairs(count):
    return authored_copies(with_filtered_pair(table_top()), count).simulate


def reset(make, count):
    physx, worlds = _stepped(make(), count), _four(count)
    return lambda: physx.reset_worlds(next(worlds))


def restore(make, count):
    physx, worlds = _stepped(make(), count), _four(count)
    return partial(lambda state: physx.restore_state(state, next(worlds)), physx.capture_state())


def capture(count):
    physx, worlds = _stepped(table_top(), count), _four(count)
    return lambda: physx.capture_state(next(worlds))


def indexed_write(name, count):
    physx, worlds = _stepped(table_top(), count), _four(count)
    binding = bind(physx, name, "/World/envs/*/box")
    values = binding.read()
    return lambda: (binding.write(values, indices=next(worlds)), physx.update_articulations_kinematic())


def edit(make, path, values, is_cloned, count):
    scene, values = make() if is_cloned else authored_copies(make(), count), itertools.cycle(values)
    physx = scene.simulate(count if is_cloned else 1, num_threads=1)
    if not is_cloned:
        physx.assign_worlds([env(index) for index in range(count)])
    physx.track_changes = True
    physx.step_sync(DT)
    return lambda: (scene.stage.GetAttributeAtPath(f"{ENV}/{path}").Set(next(values)), physx.flush_changes())


_MASS = partial(edit, table_top, "box.physics:mass", (2.0, 3.0))
_PLACE = partial(edit, table_top, "table.xformOp:translate", ((0, 0, 0.09), (0, 0, 0.1)))
_LINK = partial(edit, robot, "robot/link_1.physics:mass", (2.0, 3.0))
# The work, its smaller number of worlds, and how often it is called.
JOBS = {
    "a contact binding of exact paths": (contact_binding, 100, 1),
    "two tensor bindings for each world": (tensor_bindings, 100, 1),
    "a robot binding for each world": (robot_bindings, 100, 1),
    "a clone call for each world": (partial(clones, table_top), 100, 1),
    "a clone call for each robot": (partial(clones, robot), 100, 1),
    "an add_usd call for each robot": (partial(stages, robot), 50, 1),
    "loading a collision group for each environment": (groups, 400, 1),
    "loading a filtered pair for each environment": (filtered_pairs, 400, 1),
    "resetting four worlds": (partial(reset, table_top), 2000, _FEW_CALLS),
    "resetting four robots": (partial(reset, robot), 2000, _FEW_CALLS),
    "restoring four worlds": (partial(restore, table_top), 2000, _FEW_CALLS),
    "restoring four robots": (partial(restore, robot), 2000, _FEW_CALLS),
    "capturing four worlds": (capture, 2000, _FEW_CALLS),
    "writing four poses": (partial(indexed_write, "POSE"), 2000, _FEW_CALLS),
    "writing four inertias": (partial(indexed_write, "INERTIA"), 2000, _FEW_CALLS),
    "editing a mass, among clones": (partial(_MASS, True), 2000, 2),
    "editing a link, among clones": (partial(_LINK, True), 2000, 2),
    "editing a mass, among prims": (partial(_MASS, False), 100, 2),
    "editing a table's place, among prims": (partial(_PLACE, False), 100, 2),
    "editing a link, among prims": (partial(_LINK, False), 50, 2),
}


def _cpu_seconds(work, calls):
    if calls > 1:
        work()  # the first call makes tables that the others use
    start = time.process_time()
    for _ in range(calls):
        work()
    return (time.process_time() - start) / calls


def scaling(sized, jobs=JOBS):
    for name, (job, count, calls) in jobs.items():
        counts = sized(count), 10 * sized(count)
        few, many = (1e3 * _cpu_seconds(job(each), calls) for each in counts)
        yield f"{name}, {counts[0]:,} and {counts[1]:,} worlds: {few:,.2f} and {many:,.2f} ms"
