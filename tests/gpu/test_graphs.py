"""What is compiled, captured and launched, and when. Only the emulator can tell."""

import numpy as np
import pytest

from ovphysx import PhysXError, TensorType
from ovphysx.description import ShapeKind
from ovphysx.kernels.gpu.modules import Kind
from ovphysx.kernels.program import kernels_of, walk
from ovphysx.kernels.solvers import solver_named
from tests.api.mechanisms import arm, pendulum
from tests.gpu.emulator.machine import driver, machine
from tests.gpu.robot_scenarios import walker
from tests.robots import bind_robots, put
from tests.scenes import DT, ENV, Scene, bind, box, ellipsoid, sphere, terrain

OPTIONAL = {"collide_primitives", "collide_hulls", "solve", "solve_general", "solve_swept", "measure"}
H100_MULTIPROCESSORS = 132
NOT_FOUND = 500


def with_a_body(shape, **settings):
    scene = Scene()
    scene.body("body", shape, (0, 0, 0.1), **settings)
    return scene


def on_terrain():
    scene = Scene(ground=False)
    scene.collider("/World/terrain", terrain(1, 2))
    scene.body("body", box(0.1))
    return scene


def hinged():
    scene = Scene()
    pendulum(scene)
    return scene


def launched(physx):
    physx.wait_all()
    machine.launches.clear()
    physx.step_sync(DT)
    return {name.removeprefix("ovphysx_") for name, _ in machine.launches}


@pytest.mark.parametrize(
    ("make", "needed"),
    [
        (lambda: with_a_body(sphere(0.1)), {"collide_primitives", "solve", "solve_swept"}),
        (
            lambda: with_a_body(ellipsoid(0.1, 0.2, 0.1)),
            {"collide_primitives", "collide_hulls", "solve", "solve_swept"},
        ),
        (on_terrain, {"collide_primitives", "collide_hulls", "solve", "solve_swept"}),
        (hinged, {"collide_primitives", "solve_general", "solve_swept"}),
        (walker, {"collide_primitives", "solve_general"}),
    ],
    ids=["ball", "egg", "terrain", "hinge", "robot"],
)
def test_a_scene_compiles_and_launches_only_the_kernels_that_it_can_need(emulated_gpu, make, needed):
    driver.loaded.clear()
    assert launched(make().simulate(2, device="gpu")) & OPTIONAL == needed
    assert set(driver.loaded) & OPTIONAL == needed


def test_measuring_is_compiled_on_first_use(emulated_gpu):
    physx = arm().simulate(device="gpu")
    physx.warmup()
    driver.loaded.clear()
    for name in ("JACOBIAN", "MASS_MATRIX", "JACOBIAN"):
        bind_robots(physx, name).read()
    physx.step_sync(DT)
    physx.reset_worlds([0])
    assert driver.loaded == ["measure"]


def test_only_a_binding_of_scales_brings_in_convex_collision_for_spheres(emulated_gpu):
    physx = with_a_body(sphere(0.1)).simulate(device="gpu")
    bind(physx, "SHAPE_FRICTION_AND_RESTITUTION").view()
    assert "collide_hulls" not in launched(physx)
    bind(physx, "SHAPE_SCALE")
    assert "collide_hulls" in launched(physx)


def test_a_kernel_that_does_not_compile_is_reported(emulated_gpu, monkeypatch):
    physx = arm().simulate(device="gpu")
    with monkeypatch.context() as patch:
        patch.setitem(driver.faults, "moduleGetFunction", NOT_FOUND)
        with pytest.raises(PhysXError, match="cannot compile the kernels for cuda:0"):
            physx.step(DT)
    physx.step_sync(DT)


def test_the_tables_of_contents_name_what_exists():
    solver = solver_named(None)
    assert set(solver.library.needs) <= {node.name for node in walk(kernels_of(solver.programs.values()))}
    assert all(kind == ShapeKind[kind.name] for kind in Kind)


def test_a_steady_loop_over_robots_neither_waits_nor_copies_nor_captures(emulated_gpu):
    xp, physx = emulated_gpu, walker().simulate(4, device="gpu")
    actions = [bind_robots(physx, name) for name in ("DOF_POSITION_TARGET", "DOF_ACTUATION_FORCE", "LINK_WRENCH")]
    actions = {binding: xp.asarray(np.full(binding.shape, 0.1)) for binding in actions}
    restored = ("ROOT_POSE", "ROOT_VELOCITY", "DOF_POSITION", "DOF_VELOCITY", "DOF_STIFFNESS", "BODY_MASS")
    starts = {binding: binding.read() for binding in (bind_robots(physx, name) for name in restored)}
    seen = [
        bind_robots(physx, name.removeprefix("ARTICULATION_"))
        for name in TensorType.__members__
        if name.startswith("ARTICULATION_") and name != "ARTICULATION_LINK_WRENCH"
    ]
    height, rows = bind_robots(physx, "LINK_POSE").view()[:, 0, 2], xp.asarray([1, 3])

    def iterate(dt):
        for binding, values in actions.items():
            binding.write(values)
        physx.step(dt)
        for binding in seen:
            binding.read()
        for binding, values in starts.items():
            binding.write(values, mask=height < 0.2)
            binding.write(values, indices=rows)
        physx.reset_worlds(physx.world_status() != 0)

    for _ in range(2):  # the first sizes the buffer for measurements
        iterate(DT)
    before = machine.host_waits, machine.uploads, machine.captures, len(driver.loaded)
    for dt in (DT, DT / 2, 2 * DT):
        iterate(dt)
    assert (machine.host_waits, machine.uploads, machine.captures, len(driver.loaded)) == before


def test_the_step_is_captured_again_only_after_growth_or_a_change_of_structure(emulated_gpu):
    physx = walker().simulate(2, device="gpu", contacts_per_world=1)
    put(physx, "ROOT_POSE", [0, 0, 0.4, 0, 0, 0, 1])

    def captures(steps, dt):
        before = machine.captures
        physx.step_n_sync(steps, dt)
        return machine.captures - before

    physx.warmup()
    driver.loaded.clear()
    assert [captures(1, dt) for dt in (DT, DT / 4, 2 * DT)] == [0, 0, 0]
    assert captures(25, DT) == 2  # both halves of the step, once it has landed on four feet
    assert [captures(1, dt) for dt in (DT, 2 * DT)] == [0, 0]
    physx.clone(ENV, ["/World/envs/late"])
    assert captures(8, DT) > 0
    assert captures(2, DT / 2) == 0
    assert driver.loaded == []


@pytest.mark.parametrize("make", [lambda: arm(links=2), walker], ids=["small", "walker"])
def test_4096_robots_give_an_h100_one_full_warp_for_each_multiprocessor(emulated_gpu, make):
    physx = make().simulate(device="gpu")
    physx._launcher.multiprocessors = H100_MULTIPROCESSORS
    physx.clone(ENV, [f"/copy_{i}" for i in range(1, 4096)])
    tiling = physx._core.ensure_engine()._tiling
    assert (tiling.narrow.tiles, tiling.wide.tiles) == (128, 0)
    assert tiling.buffers["robot_block"]["count"].tolist() == [32] * 128
