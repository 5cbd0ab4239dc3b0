"""Like those of scenarios.py, with articulations and joints."""

import numpy as np

from ovphysx import TensorType
from ovphysx.kernels.gpu.launcher import WIDE_SIZE
from ovphysx.tensors.flags import Watch
from ovphysx.tensors.types import LOADS, ROBOT_SPECS
from tests.api.mechanisms import crane, workshop
from tests.gpu.scenarios import on_a_grid
from tests.physics.test_hulls import tentacle
from tests.robots import Rig, X, Y, Z, bind_robots, friction, mimic, read_robots, snake
from tests.scenes import DT, ENV, author, bind, box, box_hull, capsule, read, sphere, state, trajectory

ROBOT_SCENARIOS = []


def scenario(function):
    ROBOT_SCENARIOS.append(function)
    return function


def shake(physx, xp, rng, name, size):
    """Different values for every robot, so that the threads of a warp diverge."""
    binding = bind_robots(physx, name)
    binding.write(xp.asarray(rng.uniform(-size, size, binding.shape)))


def driven(physx, xp, rounds, steps=4):
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        shake(physx, xp, rng, "DOF_POSITION_TARGET", 2.0)
        yield trajectory(physx, steps, 2 * DT)
        yield read_robots(physx, "DOF_DRIVE_FORCE")


def walker():
    """Floating, on legs with limits, friction and weak drives, and with a ball joint for a tail."""
    rig = Rig(ground=True)
    torso = rig.link("torso", (0, 0, 0.21), box(0.15, 0.1, 0.03), mass=3)
    for i, (x, y) in enumerate([(0.15, 0.1), (0.15, -0.1), (-0.15, 0.1), (-0.15, -0.1)]):
        leg = rig.link(f"leg_{i}", (x, y, 0.1), capsule(0.02, 0.08), rotation=(0, 0.5**0.5, 0, 0.5**0.5), mass=0.3)
        settings = {"limits": (-0.2, 0.3), "attributes": friction(0.2, 0.1, 0.01)}
        rig.joint("Revolute", f"hip_{i}", torso, leg, (x, y, 0.2), Y, stiffness=30, damping=1, effort=2, **settings)
    rig.joint("Spherical", "ball", torso, rig.link("tail", (-0.25, 0, 0.21), sphere(0.03), mass=0.1), (-0.15, 0, 0.21))
    return rig


def press():
    rig = Rig(ground=True)
    plate = rig.link("plate", (0, 0, 0.05), box(0.05, 0.05, 0.01))
    rig.joint("Prismatic", "ram", rig.base((0, 0, 1)), plate, (0, 0, 0), -Z)
    rig.body("cube", box(0.02), (0, 0, 0.02), mass=0.05)
    return rig


@scenario
def more_floating_robots_than_a_warp_holds(device, xp):
    yield from driven(walker().simulate(37, device=device), xp, 5)


@scenario
def links_that_are_hulls_of_many_vertices(device, xp):
    yield from driven(tentacle().simulate(5, device=device), xp, 3, steps=10)


@scenario
def long_chains_that_writhe_under_a_ball(device, xp):
    rig, rng = snake(36, self_collision=True), np.random.default_rng(0)
    rig.body("ball", sphere(0.05), (1, 0, 0.09), mass=0.2)
    physx = rig.simulate(3, device=device)
    for _ in range(2):
        shake(physx, xp, rng, "DOF_VELOCITY", 3.0)
        yield trajectory(physx, 3, DT)


@scenario
def unlike_robots_among_free_bodies(device, xp):
    scene = workshop()
    scene.body("falling", sphere(0.06), (0.3, 1, 0.22), velocity=(0, 0, -1), material=scene.material(restitution=0.6))
    scene.body("resting", box_hull(0.04, 0.04, 0.04), (0.6, 0, 1.09))
    author(scene.physics, {"physxScene:enableCCD": True})
    scene.body(
        "shot", sphere(0.02), (0.6, 0.2, 0.1), velocity=(0, 30, 0), attributes={"physxRigidBody:enableCCD": True}
    )
    yield from driven(scene.simulate(5, device=device), xp, 5)


@scenario
def a_robot_that_curls_up_against_itself(device, xp):
    rig = Rig(self_collision=True, ground=True)
    above = rig.link("link_0", (0, 0, 0.04), capsule(0.04, 0.05))
    for i in range(1, 6):
        link = rig.link(f"link_{i}", (0.15 * i, 0, 0.04), capsule(0.04, 0.05))
        rig.joint("Revolute", f"joint_{i}", above, link, (0.15 * i - 0.075, 0, 0), Z, stiffness=50, damping=1, target=2)
        above = link
    physx = rig.simulate(3, device=device)
    yield trajectory(physx, 25, 2 * DT)
    angles = read_robots(physx, "DOF_POSITION")
    assert angles.min() < 1.8  # self-collision has stopped it
    yield angles


@scenario
def a_gripper_whose_fingers_mimic_each_other(device, xp):
    rig = Rig(ground=True)
    base, slides = rig.base((0, 0, 0.3)), []
    for side in (-1, 1):
        finger = rig.link(f"finger_{side + 1}", (0.04 * side, 0, 0.04), box(0.01, 0.02, 0.03), mass=0.1)
        drive = {"stiffness": 500, "damping": 10, "target": 0.03, "effort": 10} if side < 0 else {}
        slides.append(rig.joint("Prismatic", f"slide_{side + 1}", base, finger, (0, 0, 0.1), X, (-0.05, 0.05), **drive))
    mimic(slides[1], slides[0], -1)
    rig.body("cube", box(0.02), (0.003, 0, 0.02), mass=0.05)
    yield trajectory(rig.simulate(3, device=device), 20)


@scenario
def a_linkage_that_closes_a_loop(device, xp):
    rig = Rig()
    base, bar = rig.base(), rig.link("bar", (0.2, 0, -0.3), inertia=0.01)
    for i, x in enumerate((0.0, 0.4)):
        crank = rig.link(f"crank_{i}", (x, 0, -0.15), inertia=0.01)
        rig.joint("Revolute", f"top_{i}", base, crank, (x, 0, 0), Y, stiffness=5, damping=0.1)
        closing = {"physics:excludeFromArticulation": bool(i)}
        rig.joint("Revolute", f"bottom_{i}", crank, bar, (x, 0, -0.3), Y, attributes=closing)
    yield from driven(rig.simulate(4, device=device), xp, 4)


@scenario
def general_joints_that_break_and_are_reset(device, xp):
    rig, above = Rig(articulated=False, ground=True), None
    kinds = {
        "Revolute": {"limits": (-0.1, 0.1), "stiffness": 5, "effort": 1},
        "Spherical": {},
        "Prismatic": {"limits": (-0.02, 0.02)},
        "": {},
        "Distance": {"attributes": {"physics:maxDistance": 0.01}},
    }
    for i, (kind, settings) in enumerate(kinds.items()):
        link = rig.link(f"link_{i}", (0.2 * i + 0.1, 0, 0.2), box(0.05))
        rig.joint(kind, f"joint_{i}", above, link, (0.2 * i, 0, 0.2), Y, **settings)
        above = link
    bob = rig.link("bob", (0, 2, 1), sphere(0.05))
    rig.joint("Fixed", "glue", None, bob, (0, 2, 1), attributes={"physics:breakForce": 20.0})
    physx = rig.simulate(3, device=device)
    force = bind(physx, "FORCE", "/**/bob")
    force.write(xp.asarray([[0, 0, 0], [0, 0, -50], [0, 0, -50]]))
    yield trajectory(physx, 15, 2 * DT)
    physx.reset_worlds(xp.asarray([2]))
    yield trajectory(physx, 5)
    assert (read(physx, "POSE", "/**/bob")[:, 2] > 0.9).tolist() == [True, False, True]


@scenario
def a_press_that_has_some_worlds_solved_again(device, xp):
    physx = press().simulate(4, device=device)
    bind_robots(physx, "DOF_ACTUATION_FORCE").write(xp.asarray([[500], [0], [500], [1]]))
    redone = np.zeros(4, bool)
    for _ in range(5):
        yield trajectory(physx, 1)
        redone |= physx._core.ensure_engine().storage.download("world_is_redone")[:4] != 0
    assert redone.tolist() == [True, False, True, False]


@scenario
def robots_on_bases_that_move(device, xp):
    for shared in (False, True):
        physx, rng = crane(shared).simulate(3, device=device), np.random.default_rng(2)
        hook = bind(physx, "POSE", "/**/hook")
        for step in range(1, 7):
            pose = np.tile([0, 0, 0, 0, np.sin(0.02 * step), 0, np.cos(0.02 * step)], (hook.count, 1))
            pose[:, :3] = rng.uniform(-0.01, 0.01, (hook.count, 3))
            hook.write(xp.asarray(pose))
            yield trajectory(physx, 1)
        physx.reset_worlds(xp.asarray([1]))
        yield state(physx)


@scenario
def robots_in_a_world_for_the_whole_grid(device, xp):
    physx = workshop().simulate(2, device=device)
    copies = WIDE_SIZE // bind(physx, "POSE", f"{ENV}/**").count + 1
    paths = [f"/World/beside_{i}" for i in range(1, copies)]
    physx.clone(ENV, paths, on_a_grid(copies, 0.97, columns=copies), env_ids=[0] * len(paths))  # the snakes touch
    yield from driven(physx, xp, 2, steps=3)


@scenario
def robots_that_are_reset_cloned_and_outgrow_their_storage(device, xp):
    rng = np.random.default_rng(1)
    physx = walker().simulate(6, device=device, contacts_per_world=1 if device == "gpu" else 50)
    for worlds in (xp.asarray([1, 4]), xp.asarray(np.arange(6) % 2 == 0)):
        shake(physx, xp, rng, "DOF_ACTUATION_FORCE", 3.0)
        shake(physx, xp, rng, "LINK_WRENCH", 1.0)
        physx.step_n_sync(6, DT)
        physx.reset_worlds(worlds)
        yield state(physx)
    physx.clone("/World/envs/env_1", ["/World/envs/late"])
    physx.step_n_sync(3, 2.5 * DT)
    yield state(physx)


@scenario
def every_tensor_of_articulations(device, xp):
    physx = workshop().simulate(2, device=device)
    physx.step_n_sync(15, DT)
    for kind, spec in ROBOT_SPECS.items():
        if spec.watch is None:
            continue
        binding = physx.create_tensor_binding("/**", tensor_type=kind)
        values = xp.zeros(binding.shape) if spec.watch & LOADS else binding.read()
        nudge = 0.0 if spec.rules or spec.watch is Watch.ROOT_VELOCITY else 0.03125
        binding.write(values == 0 if binding.dtype == np.uint8 else values * 0.9375 + nudge, xp.asarray([1, 3, 4]))
        yield state(physx)
        yield trajectory(physx, 1)
    for kind, spec in ROBOT_SPECS.items():
        # The array module computes inverse inertias, and may fuse operations.
        if not (spec.watch or 0) & LOADS and kind is not TensorType.ARTICULATION_BODY_INV_INERTIA:
            yield np.nan_to_num(
                read_robots(physx, kind.name.removeprefix("ARTICULATION_")), nan=np.nan
            )  # limits may be infinite
