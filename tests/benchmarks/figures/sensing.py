"""Rays beside MuJoCo's `mj_multiRay`, a height scan, and what sensing contacts adds to a step."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from ovphysx.kernels.cpu.launcher import usable_cores
from tests import scenes
from tests.benchmarks import workloads
from tests.benchmarks.figures.timing import in_turns, stepper
from tests.robots import bind_robots
from tests.scenes import DT, Scene

REACH = 20.0


def _clutter(count, spread):
    """The same boxes, balls, capsules and cylinders on a floor, for both engines. Ours are bodies in each world."""
    rng, scene, spec = np.random.default_rng(0), Scene(), mujoco.MjSpec()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    for index in range(count):
        (a, b, c), turn = rng.uniform(0.1, 0.4, 3), Rotation.random(rng=rng)
        angle, distance = rng.uniform(0, 2 * np.pi), rng.uniform(1.5, spread)
        place = distance * np.cos(angle), distance * np.sin(angle), rng.uniform(0.2, 1.5)
        kind, size, shape, own_turn = (
            ("BOX", (a, b, c), scenes.box(a, b, c), turn),
            ("SPHERE", (a, 0, 0), scenes.sphere(a), turn),
            ("CAPSULE", (a, b, 0), scenes.capsule(a, b), turn * Rotation.from_euler("y", np.pi / 2)),
            ("CYLINDER", (a, b, 0), scenes.cylinder(a, b), turn),
        )[index % 4]
        scene.body(f"thing_{index}", shape, place, own_turn.as_quat())
        kind = getattr(mujoco.mjtGeom, f"mjGEOM_{kind}")
        spec.worldbody.add_body(pos=place, quat=turn.as_quat(scalar_first=True)).add_geom(type=kind, size=size)
    return scene, spec


def _terrain(cells):
    scene, spec = Scene(ground=False), mujoco.MjSpec()
    _, quads, _ = scenes.terrain(10, cells, lambda x, y: 0.3 * np.sin(x) * np.cos(1.3 * y))
    points, faces = np.array(quads["points"]), np.reshape(quads["faceVertexIndices"], (-1, 4))[:, [0, 1, 2, 0, 2, 3]]
    scene.collider("/World/land", scenes.mesh(points, faces.reshape(-1, 3)))
    scene.body("far_away", scenes.sphere(0.1), (0, 0, 99))
    spec.add_mesh(name="land", uservert=points.ravel(), userface=faces.ravel(), inertia=mujoco.mjtMeshInertia(3))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="land", contype=0, conaffinity=0)
    return scene, spec


def _lidar(columns):
    """16 rings, one after another."""
    pitch, yaw = np.radians(np.meshgrid(np.linspace(-35, 10, 16), np.linspace(0, 360, columns, False), indexing="ij"))
    return np.stack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)], -1).reshape(-1, 3)


def _beside_mujoco(scene, spec, worlds, ways):
    """Seconds for each engine, and the share of rays that they agree on. MuJoCo's worlds share one placed state."""
    model, cores = spec.compile(), usable_cores()
    starts = np.random.default_rng(1).uniform((-0.5, -0.5, 0.6), (0.5, 0.5, 1.0), (worlds, 3))
    theirs, datas = np.zeros((worlds, len(ways))), [mujoco.MjData(model) for _ in range(cores)]
    for data in datas:
        mujoco.mj_kinematics(model, data)

    def cast_share(core):
        geoms, normals, flat = np.zeros(len(ways), np.int32), np.zeros(ways.size), ways.ravel()
        for world in range(core, worlds, cores):
            outputs = geoms, theirs[world], normals
            mujoco.mj_multiRay(model, datas[core], starts[world], flat, None, True, -1, *outputs, len(ways), REACH)

    with scene.simulate(worlds) as physx, ThreadPoolExecutor(cores) as pool:
        scenes.bind(physx, "POSE").view()  # so that every call places the shapes again, as after a step

        def cast():
            return physx.raycast_batch(starts[:, None], ways, REACH).distance

        seconds = in_turns(cast, lambda: list(pool.map(cast_share, range(cores))), repeats=2)
        return seconds, np.isclose(cast(), np.where((theirs < 0) | (theirs > REACH), np.inf, theirs), atol=1e-3).mean()


def rays(sized):
    cases = {"32 shapes": _clutter(32, 6), "512 shapes": _clutter(512, 18), "131,072 triangles": _terrain(256)}
    for (name, (scene, spec)), columns in product(cases.items(), (360, 64)):
        worlds, ways = sized(128), _lidar(columns)
        (ours, theirs), agreement = _beside_mujoco(scene, spec, worlds, ways)
        millions = worlds * len(ways) / 1e6
        yield (
            f"16 x {columns} rays among {name}: {theirs / ours:.1f} times mj_multiRay ({millions / ours:.1f} against "
            f"{millions / theirs:.1f} million rays a second; {100 * agreement:.2f} % agree to 1 mm)"
        )


def scan(sized):
    worlds = sized(256)
    with workloads.ants_on_a_height_field(worlds) as physx:
        physx.step_n_sync(60, DT)
        cast = workloads.height_scan(physx)
        steps, rays = 1e6 * in_turns(lambda: physx.step_n_sync(4, DT), cast, repeats=1) / worlds
    yield (
        f"17 x 11 rays down from each of {worlds:,} ants on a height field: {rays / steps:.2f} of the four steps "
        f"before them ({rays:.1f} against {steps:.1f} us a world)"
    )


def contacts(sized):
    worlds = sized(1024)
    with workloads.ant().simulate(worlds) as plain, workloads.ant().simulate(worlds) as sensed:
        feet = sensed.create_contact_binding("/**/foot_*")
        forces = np.empty((feet.sensor_count, 3), np.float32)
        torques = np.random.default_rng(0).uniform(-30, 30, (16, worlds, 8))

        def driven(physx, afterwards):
            efforts = bind_robots(physx, "DOF_ACTUATION_FORCE")

            def step():
                efforts.write(torques[physx.step_count // 4 % len(torques)])
                physx.step(DT)
                afterwards()

            return step

        steps = driven(plain, lambda: None), driven(sensed, lambda: feet.read_net_forces(forces))
        in_turns(*steps, repeats=12)
        without, with_sensors = in_turns(*steps, repeats=16)
    added = with_sensors / without - 1
    yield f"{feet.sensor_count:,} feet of ants, read after each step: {added:+.1%} on {1e3 * without:.2f} ms"


def unused(sized):
    with workloads.ant().simulate(sized(1024)) as plain, workloads.ant().simulate(sized(1024)) as used:
        feet = used.create_contact_binding("/**/foot_*")
        with used.subscribe_step(lambda dt: feet.read_net_forces()):
            used.step(DT)
        feet.destroy()
        used.raycast_batch(np.ones((sized(1024), 1, 3)), _lidar(4), REACH)
        used.restore_state(used.capture_state())
        never, once = in_turns(stepper(plain, 61), stepper(used, 60), repeats=16)
    yield f"ants after sensing, rays, a callback and a snapshot: {once / never - 1:+.1%} on {1e3 * never:.2f} ms"
