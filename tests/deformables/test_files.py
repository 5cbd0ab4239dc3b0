"""Deformables from USD, in both spellings, and from MJCF."""

import warnings

import mujoco
import numpy as np
import pytest
import trimesh
from pxr import Sdf, Usd

from ovphysx import PhysX, PhysXError, PhysXWarning
from ovphysx.cli import main
from ovphysx.usd import describe, open_stage
from tests.deformables.scenes import block, line, nodes, run, sheet, soft
from tests.robots import get
from tests.scenes import ENV, G, Scene, author, read

TETRAHEDRON = """point3f[] points = [(0, 0, 0), (0.1, 0, 0), (0, 0.1, 0), (0, 0, 0.1)]
    int4[] tetVertexIndices = [(0, 1, 2, 3)]"""
TRIANGLE = """point3f[] points = [(0, 0, 0), (0.1, 0, 0), (0, 0.1, 0)]
    int[] faceVertexCounts = [3]
    int[] faceVertexIndices = [0, 1, 2]"""
SEGMENT = """point3f[] points = [(0, 0, 0), (0.1, 0, 0)]
    int[] curveVertexCounts = [2]
    uniform token type = "linear"
    float[] widths = [0.02]"""
MASSES = {"Volume": 0.1**3 / 6, "Surface": 0.005 * 0.001, "Curves": 0.1 * np.pi * 0.01**2}


def stage_of(text):
    layer = Sdf.Layer.CreateAnonymous()
    layer.ImportFromString(f'#usda 1.0\n(\n upAxis = "Z"\n metersPerUnit = 1\n)\n{text}')
    return Usd.Stage.Open(layer)


def loaded(source):
    physx = PhysX(device="cpu")
    physx.add_usd(source)
    return physx


@pytest.mark.parametrize("api", ["Physics", "OmniPhysics"])
@pytest.mark.parametrize(
    ("kind", "prim", "geometry"),
    [("Volume", "TetMesh", TETRAHEDRON), ("Surface", "Mesh", TRIANGLE), ("Curves", "BasisCurves", SEGMENT)],
    ids=list(MASSES),
)
def test_both_spellings_give_the_same_deformable(api, kind, prim, geometry):
    own = api.lower()
    attachment = {
        "Physics": 'PhysicsAttachment "pin" {\n int[] physics:indices0 = [1]',
        "OmniPhysics": 'OmniPhysicsVtxXformAttachment "pin" {\n int[] omniphysics:vtxIndicesSrc0 = [1]',
    }[api]
    stage = stage_of(f"""
def Material "rubber" (prepend apiSchemas = ["{api}{kind}DeformableMaterialAPI"]) {{
    float {own}:youngsModulus = 20000
    float {own}:poissonsRatio = 0.25
    float {own}:density = 500
    float {own}:dynamicFriction = 0.75
}}
def Xform "body" (prepend apiSchemas = ["{api}DeformableBodyAPI", "MaterialBindingAPI"]) {{
    rel material:binding:physics = </rubber>
    def {prim} "mesh" (prepend apiSchemas = ["{api}{kind}DeformableSimAPI", "PhysicsCollisionAPI"]) {{
    {geometry}
    }}
}}
def {attachment}
    rel {own}:src0 = </body/mesh>
}}""")
    assert describe(stage).warnings == ()
    physx = run(loaded(stage), 0.1)
    constants = [
        nodes(physx, f"MATERIAL_{name}", "/body")[0]
        for name in ("YOUNGS_MODULUS", "POISSONS_RATIO", "DYNAMIC_FRICTION")
    ]
    assert constants == [20000, 0.25, 0.75] and nodes(physx, "NODAL_MASS").sum() == pytest.approx(500 * MASSES[kind])
    assert nodes(physx)[0, 1] == pytest.approx([0.1, 0, 0]) and nodes(physx)[0, 0, 2] < -0.02


def with_closed_mesh(faces=slice(None)):
    scene, mesh = Scene(), trimesh.creation.box((0.1, 0.1, 0.1))
    prim = soft(scene, "it", (mesh.vertices, mesh.faces[faces]), (0, 0, 0.1))
    prim.RemoveAppliedSchema("PhysicsSurfaceDeformableSimAPI")
    author(prim, {"ovphysx:fillResolution": 3})
    return scene


def test_a_closed_mesh_is_filled_and_an_open_one_is_refused():
    physx = run(with_closed_mesh().simulate(), 0.5)
    assert nodes(physx).shape == (1, 64, 3) and nodes(physx, "NODAL_MASS").sum() == pytest.approx(1, rel=1e-4)
    with pytest.raises(PhysXError, match="it: is not closed"):
        with_closed_mesh(slice(4, None)).simulate()


def test_a_stage_in_centimetres_has_the_same_default_material():
    scene, shape = Scene((0, 0, -100 * G), ground=False), line(np.linspace((0, 0, 0), (0, 0, -100), 11))
    scene.stage.SetMetadata("metersPerUnit", 0.01)
    soft(scene, "rope", shape, pins=[0], attributes={"ovphysx:deformationDamping": 30.0})
    assert -100 - nodes(run(scene.simulate(), 2))[0, -1, 2] == pytest.approx(0.4905, rel=0.01)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"poissonsRatio": 0.5}, "poissonsRatio must be less than 0.5"),
        ({"youngsModulus": 0}, "youngsModulus must be greater than 0"),
        ({"youngsModulus": -1}, "youngsModulus"),
        ({"density": np.nan}, "density"),
        ({"pins": [27]}, "names point 27"),
    ],
    ids=range(5),
)
def test_impossible_settings_are_refused(settings, cause):
    soft(scene := Scene(), "it", block(0.1, 2), **settings)
    with pytest.raises(PhysXError, match=cause):
        scene.simulate()


def test_a_flat_element_is_refused_and_an_inverted_one_is_turned():
    points, elements = block(0.1, 1)
    soft(flat := Scene(), "it", (points * (1, 1, 0), elements))
    with pytest.raises(PhysXError, match="tetrahedron 0 has no volume"):
        flat.simulate()
    soft(inverted := Scene(), "it", (points, np.vstack([elements[:1, [1, 0, 2, 3]], elements[1:]])), (0, 0, 0.05))
    with pytest.warns(PhysXWarning, match="1 of its tetrahedra inside out"):
        assert np.ptp(nodes(run(inverted.simulate(), 0.3))[0], axis=0) == pytest.approx(0.1, abs=1e-3)


def test_what_is_too_stiff_is_softened_with_a_warning_and_stays_stable():
    soft(
        scene := Scene(),
        "it",
        sheet(0.1, 5),
        (0, 0, 0.01),
        youngsModulus=2e11,
        attributes={"ovphysx:maxMicrostepRate": 2000.0},
    )
    with pytest.warns(PhysXWarning, match="such elements are softened"):
        assert nodes(run(scene.simulate(), 0.3))[0, :, 2] == pytest.approx(0.0005, abs=1e-4)


def test_the_command_line_lists_deformables(tmp_path, capsys):
    soft(scene := Scene(), "towel", sheet(0.2, 4), (0, 0, 0.1))
    scene.stage.Export(path := str(tmp_path / "scene.usda"))
    assert main(["inspect", path]) == main(["run", path, "--steps", "3", "--envs", "2"]) == 0
    assert f"{ENV}/towel" in (text := capsys.readouterr().out) and "cloth" in text


@pytest.fixture
def mjcf(tmp_path):
    def write(bodies, rest=""):
        text = f'<mujoco><option integrator="discrete" timestep="0.002"/><worldbody>{bodies}</worldbody>{rest}</mujoco>'
        (path := tmp_path / "model.xml").write_text(text)
        return path

    return write


def in_mujoco(path, seconds):
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_path(str(path)))
    mujoco.mj_step(model, data, round(seconds / 0.002))
    return data.flexvert_xpos


FLEXES = {
    "volume": """<flexcomp name="it" type="grid" dim="3" count="3 3 21" spacing=".05 .05 .05" mass="10" radius=".001">
        <pin gridrange="0 0 20 2 2 20"/><elasticity young="1e6" poisson="0.2" damping="0.01"/></flexcomp>""",
    "cloth": """<flexcomp name="it" type="grid" count="21 5 1" spacing=".05 .05 1" euler="0 -90 0" mass="0.2">
        <pin gridrange="20 0 20 4"/>
        <elasticity young="1e6" thickness="0.001" elastic2d="stretch" damping="0.01"/>
        </flexcomp>""",
    "rope": """<flexcomp name="it" type="grid" dim="1" count="21 1 1" spacing=".05 1 1" euler="0 -90 0" mass="0.2">
        <pin id="20"/><edge equality="true" solimp="0.95 0.95"/></flexcomp>""",
}


@pytest.mark.parametrize("kind", FLEXES)
def test_a_hanging_flex_lengthens_as_in_mujoco(kind, mjcf):
    """MuJoCo gives the vertices at its ends as much mass as the others, which is a twentieth more load."""
    path = mjcf(FLEXES[kind])
    physx = loaded(path)
    start = nodes(physx)[0]
    assert len(read(physx, "POSE")) == 0
    ours, theirs = (start[:, 2].min() - points[:, 2].min() for points in (nodes(run(physx, 8))[0], in_mujoco(path, 2)))
    assert ours == pytest.approx(theirs, rel=0.05)


def test_a_flex_hangs_on_a_robot_and_carries_a_body(mjcf):
    bodies = """<body name="lift" pos="0 0 1"><joint type="slide" axis="0 0 1" stiffness="100" damping="20"/>
        <geom size="0.01" mass="0.5"/>
        <flexcomp name="it" type="grid" dim="1" count="5 1 1" pos="0 0 -.1" spacing=".05 1 1" euler="0 90 0" mass=".1">
        <pin id="0"/><edge equality="true" solref="0.004 1"/></flexcomp></body>
        <body name="load" pos="0 0 0.78"><freejoint/><geom size="0.01" mass="0.4"/></body>"""
    rest = """<equality><connect body1="it_4" body2="load" anchor="0 0 0"/></equality>
        <sensor><framepos objtype="body" objname="it_2"/></sensor><keyframe><key name="low" qpos="-0.05"/></keyframe>"""
    with pytest.warns(PhysXWarning, match="framepos sensor is not supported|keyframes leave flexes"):
        physx = run(loaded(mjcf(bodies, rest)), 3)
    assert get(physx, "DOF_POSITION") == pytest.approx([-0.98 * G / 100], rel=0.005)
    physx.reset_worlds([0], "low")
    assert get(physx, "DOF_POSITION") == pytest.approx([-0.05])


@pytest.mark.parametrize(
    ("flex", "kind", "note"),
    [
        ('type="circle" dim="1" count="9 1 1"><edge equality="true"/><elasticity young="1e5"/>', 1, "straight at rest"),
        ('type="box" dim="3" count="3 3 3"><edge equality="true"/>', 3, ""),
        ('type="ellipsoid" dim="3" count="4 4 4" dof="radial"><edge equality="true"/>', 3, "moves freely"),
        (
            'dim="3" count="3 3 3" dof="trilinear"><elasticity young="1e4"/><contact selfcollide="none"/>',
            3,
            "moves freely",
        ),
        (
            'type="mesh" file="ball.obj" dof="trilinear"><elasticity young="1e4"/><contact selfcollide="none"/>',
            3,
            "moves freely",
        ),
        ('type="mesh" file="ball.obj" dim="2"><edge equality="true"/>', 2, ""),
        ('type="disc" dim="2" count="4 4 1"><edge equality="true"/>', 2, ""),
    ],
    ids=["ring", "box", "radial", "trilinear", "filled", "shell", "disc"],
)
def test_each_type_of_flexcomp_lands_on_the_floor(flex, kind, note, mjcf, tmp_path):
    trimesh.creation.icosphere(1, 0.04).export(tmp_path / "ball.obj")
    comp = f'<flexcomp name="it" pos="0 0 0.1" spacing=".03 .03 .03" radius="0.002" mass="0.1" {flex}</flexcomp>'
    holder = '<body name="a"><freejoint/><geom pos="0 0 0.1" size=".005" contype="0" conaffinity="0"/>{}</body>'
    path = mjcf('<geom type="plane" size="1 1 1"/>' + (holder.format(comp) if "radial" in flex else comp))
    description = describe(open_stage(path))
    assert [each.type.dimension for each in description.deformables] == [kind]
    assert [note in line for line in description.warnings] == [True] * bool(note)
    with warnings.catch_warnings(action="ignore", category=PhysXWarning):
        assert nodes(run(loaded(path), 1.5))[0, :, 2].min() == pytest.approx(0.002, abs=5e-4)


def test_a_pinned_lattice_keeps_its_mass_and_wind_is_named(mjcf):
    flex = """<flexcomp name="it" dim="3" count="3 3 3" spacing=".1 .1 .1" mass="1" dof="trilinear">
        <pin range="0 3"/><elasticity young="1e4"/><contact selfcollide="none"/></flexcomp>"""
    with pytest.warns(PhysXWarning) as caught:
        physx = loaded(mjcf(flex, '<option viscosity="0.1"/>'))
    assert any("wind do not act on a flex" in str(each.message) for each in caught)
    assert nodes(physx, "NODAL_MASS").sum() == pytest.approx(1)
    assert nodes(physx, "SIM_KINEMATIC_TARGET")[0, :, 3].tolist() == 9 * [0] + 18 * [1]


def test_a_rigid_flex_is_a_mesh_and_masks_filter_a_flex(mjcf):
    cloth = '<flexcomp name="{}" count="3 3 1" spacing=".1 .1 1" pos="0 0 {}" {}</flexcomp>'
    path = mjcf(
        cloth.format("shelf", 0, 'rigid="true" scale="2 2 1">')
        + cloth.format("held", 0.05, '><edge equality="true"/>')
        + cloth.format("through", 0.1, '><edge equality="true"/><contact contype="2" conaffinity="2"/>')
    )
    held, through = nodes(run(loaded(path), 0.5))[:, :, 2].mean(axis=1)
    assert held == pytest.approx(0.005, abs=1e-3) and through < -1
