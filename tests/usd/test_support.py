import json
from pathlib import Path

import numpy as np
import pytest

from ovphysx.usd import describe, open_stage
from ovphysx.usd.stage import attributes
from tests.usd.authoring import BODY, BOTH, COLLIDER, SQUARE, load, mesh, prim, warned

ROOT = Path(__file__).parents[2]
SCENES = ROOT.parent / "shared" / "scenes"


@pytest.mark.parametrize(
    ("declaration", "harmless", "ignored"),
    [
        ("bool physxRigidBody:solveContact", "1", "0"),
        ("float physxCollision:torsionalPatchRadius", "0", "0.1"),
        ("float newton:xpbd:angularDamping", "0", "1"),
        ("bool newton:kamino:unheardOf", "None", "1"),
        ("float physxScene:bounceThreshold", "20", "0.2"),
        ("float[] physxNew:unheardOf", "None", "[1, 2]"),
        ("float physics:staticFriction", "0", "1"),
    ],
)
def test_only_values_that_would_change_something_are_warned_about(declaration, harmless, ignored):
    prims = [prim("Cube", name, BOTH, f"{declaration} = {value}") for name, value in (("a", harmless), ("b", ignored))]
    (warning,) = load(*prims, header="metersPerUnit = 0.01").warnings
    assert warning.startswith("/b: ") and declaration.split()[1] in warning


def test_attributes_without_meaning_here_are_silent():
    scene = prim("PhysicsScene", "scene", "", "uint physxScene:gpuMaxRigidContactCount = 9")
    assert load(scene, prim("Cube", "a", BOTH, "float physxRigidBody:stabilizationThreshold = 9")).warnings == ()


def test_physics_on_a_prim_without_its_api_is_warned_about():
    scene = load(prim("Cube", "a", COLLIDER, "vector3f physics:velocity = (1, 0, 0)"), prim("Scope", "b", BODY))
    assert (len(scene.bodies), warned(scene)) == (0, ["/a", "/b"])


@pytest.mark.parametrize(
    ("kind", "schema"),
    [
        ("PhysicsScene", "NewtonVbdSceneAPI"),
        ("Xform", "NewtonKaminoSceneAPI"),
        ("Xform", "PhysxTendonAttachmentAPI:one"),
        ("Xform", "PhysxUnheardOfAPI"),
        ("PhysxParticleSystem", ""),
    ],
)
def test_a_schema_that_is_not_simulated_is_named_even_without_attributes(kind, schema):
    (warning,) = load(prim(kind, "a", schema)).warnings
    assert warning.startswith("/a: ") and (schema or kind) in warning


def test_schemas_that_do_nothing_by_themselves_are_silent():
    schemas = "PhysxCollisionAPI PhysxSDFMeshCollisionAPI PhysxCookedDataAPI:convexHull MjcCollisionAPI OmniRtxAPI"
    assert load(prim("PhysicsScene", "s", "NewtonSceneAPI"), prim("Cube", "a", f"{BOTH} {schemas}")).warnings == ()


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("", "PhysxDeformableSurfaceAPI"),
        ("PhysxDeformableBodyAPI", ""),
        ("", "PhysxParticleClothAPI"),
        ("", "PhysxTriggerAPI"),
    ],
)
def test_a_retired_deformable_or_a_trigger_is_no_wall(outer, inner):
    cloth = prim("Xform", "cloth", outer, prim("Mesh", "sheet", f"{COLLIDER} {inner}", mesh(*SQUARE, "none")))
    scene = load(cloth, prim("Cube", "table", COLLIDER))
    assert scene.colliders["path"].tolist() == ["/table"]
    assert any(line.startswith("/cloth/sheet: ") and (outer or inner) in line for line in scene.warnings)


@pytest.mark.parametrize(("magnitude", "z", "is_named"), [(-9.81, 1, True), (-1.62, -1, True), ("-inf", 1, False)])
def test_a_negative_gravity_is_named_with_what_it_comes_to(magnitude, z, is_named):
    lines = f"float physics:gravityMagnitude = {magnitude}", f"vector3f physics:gravityDirection = (0, 0, {z})"
    scene = load(prim("PhysicsScene", "scene", "", *lines))
    assert scene.gravity.tolist() == [0, 0, 9.81 * z]
    assert [f"gravity is (0, 0, {9.81 * z})" in line for line in scene.warnings] == [True] * is_named


def test_the_manual_lists_the_attribute_table():
    lines = (ROOT / "docs/reference/usd-attributes.md").read_text("utf-8").partition("## Attributes")[2].splitlines()
    rows = [[cell.strip(" `") for cell in line.split("|")[1:4]] for line in lines if line.startswith("| `")]
    assert rows == [[row.name, row.status.value, shown(row.default)] for row in attributes.TABLE]


def shown(default):
    if isinstance(default, tuple):
        return f"({', '.join(map(shown, default))})"
    if isinstance(default, float):
        return f"{default:g}"
    return "" if default in (None, []) else str(default).lower()


@pytest.mark.skipif(not SCENES.is_dir(), reason="the third-party scenes are not here")
def test_third_party_scenes_hold_at_least_what_usds_parser_finds(capfd):
    entries = json.loads((SCENES / "index.json").read_text())
    assert len(entries) >= 25
    for name, counts in entries.items():
        scene = describe(open_stage(SCENES / name))
        found = len(scene.bodies), scene.joint_count, len(scene.articulations)
        instances = sum(path.endswith("]") for path in scene.bodies["path"])
        assert instances == 2 * ("instancer" in name), name
        assert found == (counts["bodies"] + instances, counts["joints"], counts["articulations"]), name
        assert len(scene.colliders) >= counts["colliders"], name
        assert np.isfinite(scene.colliders["pose"]).all() and (scene.bodies["principal_inertia"] > 0).all(), name
        assert all(line.startswith("/") and "\n" not in line for line in scene.warnings), name
    assert capfd.readouterr().err == ""
