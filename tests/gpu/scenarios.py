"""Runs of the simulator that must give the same bits on every device.

Each takes the device and its array module, so that its inputs are already there, and yields what it observes.
"""

import itertools

import numpy as np
from pxr import Sdf

from ovphysx import SceneQueryGeometryType, TensorType
from ovphysx.kernels.gpu.launcher import WIDE_SIZE
from ovphysx.tensors.types import LOADS, SPECS
from ovphysx.usd.authoring.prims import relate, set_values
from tests.concave import scenes as concave
from tests.mechanisms import bench
from tests.scenes import DT, ENV, Scene, bind, box, jumble, obstacle_course, read, sphere, state, terrain, trajectory
from tests.showcase import hills, rescale, showcase, sleep

SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def on_a_grid(count, spacing, columns):
    return [[spacing * (i % columns), spacing * (i // columns), 0, 0, 0, 0, 1] for i in range(1, count)]


def on_host(array):
    return array if isinstance(array, np.ndarray) else array.get()


def pack_into_one_world(physx, copies):
    """Copies ENV into world 0, close enough for the copies to touch."""
    paths = [f"/World/copy_{i}" for i in range(1, copies)]
    physx.clone(ENV, paths, on_a_grid(copies, 0.25, columns=16), env_ids=[0] * len(paths))


@scenario
def small_worlds(device, xp):
    physx = jumble(12, restitution=0.3).simulate(25, on_a_grid(25, 1000.0, columns=5), device)
    velocity = bind(physx, "VELOCITY")
    velocity.write(xp.asarray(np.random.default_rng(0).uniform(-1, 1, velocity.shape)))
    yield trajectory(physx, 60)


@scenario
def a_world_for_the_whole_grid_beside_small_ones(device, xp):
    physx = jumble(8).simulate(3, device=device)
    pack_into_one_world(physx, WIDE_SIZE // 8 + 3)
    yield trajectory(physx, 20, 2 * DT)  # long enough for the tree to be sorted again


@scenario
def worlds_with_trees_on_a_floor_of_shared_tiles(device, xp):
    scene = jumble(100, columns=5)
    for i in range(WIDE_SIZE + 3):
        scene.collider(f"/World/tile_{i}", box(0.02), (0.05 * (i % 50), 0.05 * (i // 50), 0.01))
    yield trajectory(scene.simulate(2, device=device), 18, 2 * DT)


@scenario
def rays_from_above_a_height_field(device, xp):
    rng, scene = np.random.default_rng(3), jumble(8)
    scene.collider("/World/land", terrain(1, 20, hills))
    physx = scene.simulate(2, device=device)
    starts = np.column_stack([rng.uniform(-1.1, 1.1, (400, 2)).round(2), np.ones(400)])
    ways = rng.choice([0, 0.1, 1], (400, 1)) * rng.normal(size=(400, 3)) - (0, 0, 1)
    ignored = xp.asarray(np.arange(len(physx.shape_paths)) < 4)
    for part in physx.raycast_batch(xp.asarray(starts), xp.asarray(ways), 9, ignore_shapes=ignored):
        yield np.nan_to_num(on_host(part), posinf=-1)


@scenario
def rays_sweeps_and_contact_sensors(device, xp):
    rng, scene = np.random.default_rng(2), showcase()
    for i in range(100):
        scene.collider(f"/World/post_{i}", box(0.1), (i % 10, i // 10, 6))
    physx = scene.simulate(3, device=device)
    sensor = physx.create_contact_binding("/**", ["/World/ground", "/World/envs/*/*"])
    physx.step_n_sync(30, DT)
    places = state(physx)[:, :3].reshape(3, -1, 3)
    starts = places + rng.uniform(-1, 1, places.shape) + (0, 0, 7)
    for part in physx.raycast_batch(xp.asarray(starts), xp.asarray(places - starts), 1e3):
        yield np.nan_to_num(on_host(part), posinf=-1)
    swept = physx.sweep(SceneQueryGeometryType.BOX, (0, 0.1, -1), 20, 2, half_extent=(30, 30, 1), position=(0, 0, 9))
    yield np.array([(hit["distance"], *hit["position"], *hit["normal"]) for hit in swept])
    yield on_host(sensor.read_net_forces())
    yield on_host(sensor.read_friction_force_matrix())
    data = [xp.zeros((4000, width), np.float32) for width in (1, 3, 3, 1)]
    data += [xp.zeros((sensor.sensor_count, 2), np.int32) for _ in range(2)]
    sensor.read_contact_data(*data)
    yield from map(on_host, data)


@scenario
def a_body_with_more_contacts_than_graph_colors(device, xp):
    scene = Scene()
    scene.body("tray", box(0.5, 0.5, 0.02), (0, 0, 0.02))
    for i in range(49):
        scene.body(f"ball_{i}", sphere(0.05), (0.12 * (i % 7 - 3), 0.12 * (i // 7 - 3), 0.09))
    yield trajectory(scene.simulate(device=device), 5)


@scenario
def kinematic_bodies_shared_and_own(device, xp):
    scene = jumble(4)
    scene.body("/World/lift", box(1, 1, 0.02), (0, 0, 0.02), kinematic=True)
    scene.body("pusher", box(0.05, 0.3, 0.1), (-0.12, 0.1, 0.15), kinematic=True)
    physx = scene.simulate(40, device=device)
    lift, pushers = bind(physx, "POSE", "/World/lift").view(), bind(physx, "POSE", "/World/envs/*/pusher")
    for _ in range(30):
        lift[:, 2] += 0.002
        pushers.write(pushers.read() + xp.asarray([0.004, 0, 0, 0, 0, 0, 0]))
        physx.step_sync(DT)
        yield state(physx)


@scenario
def forces_and_changing_step_sizes(device, xp):
    rng, physx = np.random.default_rng(1), jumble(6).simulate(4, device=device, contacts_per_world=64)
    force, wrench = bind(physx, "FORCE"), bind(physx, "WRENCH")
    for dt in rng.choice([DT, DT / 3, 2.5 * DT], 12):
        force.write(xp.asarray(rng.normal(0, 20, force.shape)), mask=xp.asarray(rng.random(force.count) < 0.5))
        physx.step(dt)
        wrench.write(xp.asarray(rng.normal(0, 0.1, wrench.shape)), indices=xp.asarray(rng.choice(wrench.count, 5)))
        physx.step_n_sync(2, dt)
        yield state(physx)


@scenario
def writes_of_every_property(device, xp):
    rng, physx = np.random.default_rng(2), jumble(8).simulate(3, device=device)
    paths = list(rng.permutation(bind(physx, "POSE").prim_paths)[:10])
    readable = [kind for kind, spec in SPECS.items() if not (spec.watch or 0) & LOADS]
    for kind in readable:
        if SPECS[kind].watch:
            binding = physx.create_tensor_binding(prim_paths=paths, tensor_type=kind)
            values = binding.read()
            binding.write(values == 0 if binding.dtype == np.uint8 else values * 1.0625, indices=xp.asarray([1, 4, 7]))
        yield trajectory(physx, 3)
    for kind in readable:
        if kind is not TensorType.RIGID_BODY_INV_INERTIA:  # the array module computes it, and may fuse operations
            yield read(physx, kind.name.removeprefix("RIGID_BODY_"))


@scenario
def resets_and_changes_of_structure(device, xp):
    physx = jumble(8).simulate(20, device=device)
    for worlds in (xp.asarray([3, 17]), xp.asarray(np.arange(20) % 2 == 0), [5]):
        physx.step_n_sync(10, DT)
        physx.reset_worlds(worlds)
        yield state(physx)
    physx.clone("/World/envs/env_1", ["/World/envs/late"])
    yield trajectory(physx, 5)


@scenario
def contact_storage_that_grows_in_synchronous_steps(device, xp):
    physx = jumble(12).simulate(12, device=device, contacts_per_world=1 if device == "gpu" else 100)
    force = bind(physx, "FORCE")
    for _ in range(15):
        force.write(xp.asarray(np.full(force.shape, [0, 0, -30])))
        physx.step_n_sync(3, DT)
        yield state(physx)


@scenario
def every_feature_in_small_worlds(device, xp):
    physx = rescale(showcase().simulate(3, device=device, contacts_per_world=1 if device == "gpu" else 200))
    yield trajectory(physx, 25, 2 * DT)
    physx.reset_worlds(xp.asarray([1]))
    physx.clone(ENV, ["/World/envs/late"])
    yield trajectory(physx, 25, 2 * DT)


@scenario
def every_feature_in_a_world_for_the_whole_grid(device, xp):
    physx = showcase().simulate(device=device)
    copies = WIDE_SIZE // bind(physx, "POSE").count + 1
    paths = [f"/World/beside_{i}" for i in range(1, copies)]
    physx.clone(ENV, paths, on_a_grid(copies, 3.0, columns=1), env_ids=[0] * len(paths))
    yield trajectory(rescale(physx), 16, 6 * DT)


@scenario
def worlds_that_sleep_and_are_woken_by_writes(device, xp):
    scene = showcase(sleep)
    for name in ("hanging", "waker"):
        scene.stage.RemovePrim(f"{ENV}/{name}")
    scene.body("/World/shelf", box(0.2, 0.2, 0.01), (18, 1, -0.009), kinematic=True)
    physx = scene.simulate(40, device=device)
    for name, pattern in (("FORCE", "/tower_1"), ("SHAPE_SCALE", "/tower_0"), ("SURFACE_VELOCITY", "/shelf")):
        yield trajectory(physx, 16, 4 * DT)
        binding = bind(physx, name, pattern)
        binding.write(xp.asarray(np.full(binding.shape, 0.9)), mask=xp.asarray(np.arange(binding.count) % 7 == 0))
    yield trajectory(physx, 5)


@scenario
def spheres_that_are_stretched_after_the_first_steps(device, xp):
    scene = Scene()
    scene.body("ball", sphere(0.05), (0, 0, 0.05), spin=(0, 5, 0))
    physx = scene.simulate(2, device=device)
    yield trajectory(physx, 3)
    scale = bind(physx, "SHAPE_SCALE")
    scale.write(xp.asarray(np.full(scale.shape, [1.5, 1, 1])))
    yield trajectory(physx, 5)
    physx.clone(ENV, ["/World/envs/late"])
    yield trajectory(physx, 5)


@scenario
def seams_height_fields_and_fast_bodies(device, xp):
    yield trajectory(obstacle_course().simulate(2, device=device), 15, 2 * DT)


@scenario
def geoms_with_contact_laws(device, xp):
    scene = Scene()
    soft = {"mjc:solref": [0.04, 0.8], "mjc:solimp": [0.1, 0.9, 0.01, 0.4, 2.5]}
    for number, (x, z) in enumerate([(0, 0.06), (0, 0.17), (0.5, 0.08), (1, 0.06)]):
        scene.body(f"box{number}", box(0.05), (x, 0, z), spin=(0, 0, 2))
    shapes = [prim for prim in scene.stage.Traverse() if prim.GetTypeName() == "Cube"][-4:]
    for prim, (name, value) in itertools.product(shapes[:3], soft.items()):
        prim.CreateAttribute(name, Sdf.ValueTypeNames.DoubleArray).Set(value)
    set_values(shapes[2], {"mjc:margin": 0.01, "mjc:gap": 0.02, "ovphysx:surfaceVelocity": (0.2, 0, 0)})
    set_values(shapes[3], {"mjc:condim": 1, "mjc:priority": 1})
    pair = scene.stage.DefinePrim(f"{ENV}/pair", "Scope")
    relate(pair, "ovphysx:pairColliders", shapes[:2])
    set_values(pair, {"mjc:condim": 4, "mjc:margin": 0.005})
    yield trajectory(scene.simulate(3, device=device), 20)


@scenario
def mechanisms_with_delays_and_a_keyframe(device, xp):
    physx = bench.benches(3, device)
    bench.bind(physx, "ACTUATOR_DELAY").write(xp.ones((3, 5)))
    bench.bind(physx, "ARTICULATION_DOF_MOTOR_CURVE").write(xp.ones((3, 2, 2)))
    yield bench.observe(bench.drive(physx, 8))
    physx.reset_worlds([1], keyframe="raised")
    bench.bind(physx, "EQUALITY_ACTIVE").write(xp.ones((3, 2), xp.uint8))
    yield bench.observe(bench.drive(physx, 8, 1))


@scenario
def concave_meshes_on_everything(device, xp):
    physx = concave.heap().simulate(2, device=device)
    yield trajectory(physx, 10)
    hits = physx.overlap(SceneQueryGeometryType.SHAPE, prim_path=f"{ENV}/cup")
    yield np.array([len(hits)], np.float32)


@scenario
def an_empty_scene(device, xp):
    physx = Scene(ground=False).simulate(device=device)
    physx.warmup()
    yield trajectory(physx, 2)
