"""An edit of a few prims costs what those do, and gives the bits of revising the whole scene."""

import numpy as np
import pytest
from pxr import Gf, UsdGeom, UsdPhysics

from ovphysx import PhysX, PhysXError
from ovphysx.engine import Engine
from ovphysx.model.revision.differences import same
from ovphysx.usd import describe
from ovphysx.usd.stage import tree
from tests.api.helpers import envs, placed_at
from tests.api.live import SLEEPY, instancer
from tests.api.mechanisms import SPACING, pendulum, workshop
from tests.api.snapshots import buffers, differences
from tests.api.test_growth import peak_bytes
from tests.batches import authored_copies, env, table_top
from tests.scenes import DT, ENV, author, bind, box, box_hull, sphere, state

ASLEEP = SLEEPY | {"physics:startsAsleep": True}
PLACE = "xformOp:translate"
# What is set, and whether it can be done in place.
EDITS = [
    ({"box": {"physics:mass": 5.0}}, True),
    ({"box": {PLACE: (0.1, 3, 0.5), "physics:velocity": (1, 0, 0)}}, True),
    ({"box": {"physxRigidBody:disableGravity": True, "physxRigidBody:maxDepenetrationVelocity": 0.5}}, True),
    ({"box/shape": {"xformOp:scale": (0.2, 0.1, 0.1)}}, True),
    ({"table": {PLACE: (4, 0, 0.08)}}, True),
    ({"lower": {PLACE: (6, 0, 0.1)}}, True),
    ({"pad": {PLACE: (0, 1, -0.08)}}, True),
    ({"paddle": {PLACE: (8, 0, 0.2)}}, True),
    ({"arm/link_1": {"physics:mass": 0.5}, "lower": {"physics:mass": 9.0}}, True),
    ({"arm/link_1/knob": {"physxCollision:contactOffset": 0.03}}, True),
    ({"snake/hinge_2": {"drive:angular:physics:stiffness": 3.0, "physics:lowerLimit": -5.0}}, True),
    ({"arm/hinge_1": {"state:angular:physics:position": 20.0}}, True),
    ({"bob_hinge": {"physics:breakForce": 50.0}}, True),
    ({"decoration": {PLACE: (1, 2, 3)}}, True),
    ({"group": {PLACE: (0, 0, 0.5)}}, True),
    ({"/World/ground": {PLACE: (0, 0, -0.01)}}, True),
    ({"stone/shape": {"xformOp:scale": (2, 1, 1)}}, None),
    ({"/World/material_1": {"physics:dynamicFriction": 0.1}}, None),
    ({"points/box": {"physics:mass": 3.0}}, True),
    ({"/World/beam": {PLACE: (0, -4, 1.20001)}}, False),
    ({"/World/physics": {"physics:gravityMagnitude": 3.0}}, False),
    ({"awake": {"physics:kinematicEnabled": True}}, False),
    ({"box/shape": {"physics:collisionEnabled": False}}, False),
    ({"arm": {"physxArticulation:enabledSelfCollisions": False}}, False),
    ({"arm/hinge_1": {"physics:localPos0": (SPACING / 2 + 1e-5, 0, 0)}}, False),
]


def yard(is_cloned):
    scene = workshop()
    scene.collider("table", box(0.4, 0.4, 0.1), (4, 0, 0.1))
    scene.collider("pad", box(0.4, 0.4, 0.1), (0, 1, -0.07))
    scene.body("lower", box(0.1), (4, 0, 0.3), attributes=ASLEEP)
    scene.body("upper", box(0.1), (4, 0, 0.5), attributes=ASLEEP)
    scene.body("awake", sphere(0.05), (4.3, 0, 0.25))
    scene.body("far", box(0.1), (9, 9, 0.1), attributes=ASLEEP)
    scene.body("paddle", box(0.1), (8, 0, 0.1), kinematic=True)
    scene.body("stone", box_hull(0.1, 0.1, 0.1), (-3, 0, 0.1))
    UsdGeom.Xformable(scene.stage.GetPrimAtPath(f"{ENV}/stone/shape")).AddScaleOp().Set((1, 1, 1))
    for name in ("decoration", "group"):
        UsdGeom.Xform.Define(scene.stage, f"{ENV}/{name}").AddTranslateOp().Set((0, 0, 0))
    scene.body("group/ball", sphere(0.1), (-5, 0, 0.1))
    scene.collider("group/post", box(0.1), (-6, 0, 0.1))
    instancer(scene, [(0, 6, 1), (1, 6, 1)])
    if is_cloned:
        pendulum(scene, "lamp", (0, -4, 1), scene.body("/World/beam", box(0.05), (0, -4, 1.2), kinematic=True))
    return scene


def tracked(scene, is_cloned, device="cpu"):
    physx = PhysX(device=device)
    older = table_top().stage
    older.RemovePrim("/World/physics")
    physx.add_usd(older, "/older")
    physx.add_usd(scene.stage, "/site")
    if is_cloned:
        physx.clone(f"/site{ENV}", [f"/site{path}" for path in envs(1, 6)], placed_at([(i, 2, 0) for i in range(5)]))
    else:
        physx.assign_worlds([f"/site{path}" for path in envs(3)])
    physx.track_changes = True
    physx.step_n_sync(12, DT)
    return physx


def apply(stage, root, edit):
    for path, values in edit.items():
        prim = stage.GetPrimAtPath(path if path.startswith("/") else f"{root}/{path}")
        for name, value in values.items():
            if name == PLACE:
                prim.GetAttribute(name).Set(Gf.Vec3d(*value))
            else:
                author(prim, {name: value})


def without_empty_anchors(joints):
    """A whole revision numbers an empty range of colliders anew."""
    joints = joints.copy()
    is_empty = joints["first_anchor"] == joints["end_anchor"]
    joints["first_anchor"][is_empty] = joints["end_anchor"][is_empty] = 0
    return joints


def buffer_bytes(physx):
    return buffers(physx) | {
        "joint": without_empty_anchors(physx._core.ensure_engine().storage.download("joint")).tobytes()
    }


def structure_bytes(physx):
    model = physx._core.current_model()
    joints = model.joints.having(joint=without_empty_anchors(model.joints["joint"]))
    tables = [model.bodies, model.shapes, model.frames, model.robots.parts, joints, joints.parts]
    return {
        (number, name): column.tobytes()
        for number, table in enumerate(tables)
        for name, column in table.columns.items()
        if not column.dtype.hasobject
    }


@pytest.mark.parametrize(("is_cloned", "is_written"), [(True, False), (False, False), (False, True)])
def test_an_edit_in_place_gives_the_bits_of_a_whole_revision(is_cloned, is_written, monkeypatch):
    scenes = [authored_copies(yard(is_cloned), 1 if is_cloned else 3) for _ in range(2)]
    (local, whole), patches, patch = (tracked(scene, is_cloned) for scene in scenes), [], Engine.patch
    monkeypatch.setattr(Engine, "patch", lambda *arguments: patches.append(patch(*arguments)))
    monkeypatch.setattr(whole._tracker, "_planned_patch", lambda *_: None)
    for edit, is_local in EDITS:
        if "/World/beam" in edit and not is_cloned:
            continue
        patches.clear()
        for scene, physx in zip(scenes, (local, whole), strict=True):
            if is_written:
                physx.write_to_stage()
            apply(scene.stage, env(0 if is_cloned else 1), edit)
            physx.flush_changes()
        assert is_local in (None, bool(patches)), edit
        assert not differences(buffer_bytes(local), buffer_bytes(whole)), edit
        assert not differences(structure_bytes(local), structure_bytes(whole)), edit
        assert same(local._stages.sources[2].description, whole._stages.sources[2].description), edit
        for physx in (local, whole):
            physx.step_n_sync(2, DT)
        assert state(local).tobytes() == state(whole).tobytes(), edit
    for physx in (local, whole):
        physx.reset_worlds([0, 1])
    assert state(local).tobytes() == state(whole).tobytes()


def test_an_edit_reads_only_its_own_prims(monkeypatch):
    scene = authored_copies(table_top(), 30)
    physx, read, node = scene.simulate(), [], tree.Node
    physx.track_changes = True
    physx.step(DT)
    monkeypatch.setattr(tree, "Node", lambda prim, *others: (read.append(prim.GetName()), node(prim, *others))[1])
    apply(scene.stage, env(7), {"box": {"physics:mass": 5.0}})
    physx.step(DT)
    assert sorted(read) == sorted(["/", "World", "envs", "env_7", "box", "shape", "physics"])
    assert bind(physx, "MASS", "/**/box").read().ravel().tolist() == [1.0] * 7 + [5.0] + [1.0] * 22


@pytest.mark.parametrize("edit", [{"box": {"physics:mass": 5.0}}, {"/World/material_1": {"physics:density": 2.0}}])
def test_an_edit_does_not_copy_the_clones(edit):
    def peak(count):
        scene = table_top()
        physx = scene.simulate(count)
        physx.track_changes = True
        physx.step(DT)
        apply(scene.stage, ENV, edit)
        return peak_bytes(physx.flush_changes)

    assert peak(10_000) - peak(1000) < 9000 * 20, "a world has thousands of bytes"


def test_a_failed_edit_changes_nothing_until_it_is_mended():
    scene = authored_copies(table_top(), 10)
    physx = scene.simulate()
    physx.track_changes = True
    physx.step(DT)
    before, described = buffers(physx), describe(scene.stage)
    apply(scene.stage, env(3), {"box": {"physics:mass": 5.0}, "ball": {"physics:mass": np.nan}})
    with pytest.raises(PhysXError, match=r"env_3/ball.*mass"):
        physx.flush_changes()
    assert not differences(before, buffers(physx)) and same(described, physx._stages.sources[1].description)
    apply(scene.stage, env(3), {"ball": {"physics:mass": 2.0}})
    physx.flush_changes()
    assert bind(physx, "MASS", f"{env(3)}/(box|ball)").read().ravel().tolist() == [5.0, 2.0]


def test_a_subtree_is_entangled_if_something_outside_it_has_a_say():
    scene = yard(True)
    UsdPhysics.FilteredPairsAPI.Apply(scene.stage.GetPrimAtPath(f"{ENV}/far")).CreateFilteredPairsRel().AddTarget(
        f"{ENV}/group/ball"
    )
    dependent_prims = describe(scene.stage).dependent_prims
    names = "box/shape", "arm/link_0", "bob", "bob_hinge", "far", "group", "group/ball", "points/box"
    assert dependent_prims >= {ENV, "/World/envs", "/World/beam", *(f"{ENV}/{name}" for name in names)}
    assert dependent_prims.isdisjoint(["/World", *(f"{ENV}/{name}" for name in ("box", "arm", "group/post", "points"))])


def test_a_gpu_gives_the_same_bits(cupy):
    states = []
    for device in ("gpu", "cpu"):
        scene = table_top(attributes=SLEEPY)
        pendulum(scene)
        scene.body("/World/beam", box(0.1), (5, 0, 1), kinematic=True)
        physx = scene.simulate(device=device)
        for path in envs(1, 6):
            physx.clone(ENV, [path])
        physx.track_changes = True
        tables = physx.create_contact_binding(
            [f"{path}/box" for path in envs(6)], [f"{path}/table" for path in envs(6)], 1
        )
        physx.step_n_sync(3, DT)
        saved = physx.capture_state([1, 4])
        for edit in ({"ball": {"physics:mass": 5.0}}, {"table": {PLACE: (0, 0, 0.11)}}, {"bob": {"physics:mass": 3.0}}):
            apply(scene.stage, ENV, edit)
            physx.step_sync(DT)
        physx.reset_worlds([2])
        physx.restore_state(saved)
        physx.step_sync(DT, worlds=[0, 1, 2])
        states.append((state(physx).tobytes(), tables.read_force_matrix(np.empty((6, 1, 3), np.float32)).tobytes()))
    assert states[0] == states[1]
