"""The contacts of MJCF's geoms and pairs, against MuJoCo itself and closed forms."""

import numpy as np
import pytest
from pxr import Sdf

from ovphysx import PhysX, PhysXError, PhysXWarning, TensorType
from ovphysx.usd import describe
from ovphysx.usd.importing import import_mjcf
from tests.usd import authoring

mujoco = pytest.importorskip("mujoco")
pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")

DT, G = 0.002, 9.81
BALL, BOX = 'size=".1"', 'type="box" size=".2 .2 .1"'
SOFT = 'solref=".05 1" solimp=".5 .8 .01"'


def model(floor="", geom=BALL, pair=None, options="", height=0.1):
    contact = "" if pair is None else f'<contact><pair geom1="floor" geom2="g" {pair}/></contact>'
    return (
        f'<mujoco model="m"><option {options}/><worldbody><geom name="floor" type="plane" size="0 0 1" {floor}/>'
        f'<body name="b" pos="0 0 {height}"><freejoint/><geom name="g" {geom}/></body></worldbody>{contact}</mujoco>'
    )


@pytest.fixture
def physx():
    with PhysX(device="cpu") as physx:
        yield physx


@pytest.fixture
def stage_of(tmp_path):
    def call(text):
        (tmp_path / "m.xml").write_text(text)
        return import_mjcf(tmp_path / "m.xml")

    return call


def tensor(physx, kind="POSE", path="/m/b"):
    return physx.create_tensor_binding(path, tensor_type=TensorType[f"RIGID_BODY_{kind}"])


def run(physx, seconds, velocity=None, path="/m/b"):
    """Returns the last position."""
    if velocity:
        tensor(physx, "VELOCITY", path).write(np.array([velocity], np.float32))
    physx.step_n_sync(round(seconds / DT), DT)
    return tensor(physx, path=path).read()[0, :3]


def in_mujoco(text, seconds):
    """Returns the last body's position after each step."""
    compiled = mujoco.MjModel.from_xml_string(text)
    data, positions = mujoco.MjData(compiled), []
    for _ in range(round(seconds / compiled.opt.timestep)):
        mujoco.mj_step(compiled, data)
        mujoco.mj_kinematics(compiled, data)
        positions.append(data.xpos[-1].copy())
    return np.array(positions)


def sliding_friction(physx):
    return (2 * 0.1 - run(physx, 0.1, (2, 0, 0, 0, 0, 0))[0]) / (0.5 * G * 0.1**2)


@pytest.mark.parametrize(
    ("floor", "geom", "pair", "friction"),
    [
        ('condim="1"', 'friction=".1"', None, 1),
        ('friction=".1"', 'condim="1" friction=".6"', None, 0.6),
        ('condim="1"', 'condim="1"', None, 0),
        ("", 'friction=".2" priority="1"', None, 0.2),
        ('condim="1" priority="2"', 'priority="1"', None, 0),
        ('priority="-1"', 'friction=".3"', None, 0.3),
        ('condim="1"', 'condim="1" priority="1"', 'friction=".4 .4"', 0.4),
        ("", "", 'condim="1"', 0),
    ],
)
def test_dimension_and_friction_mix_apart_unless_priority_or_a_pair_decides(
    physx, stage_of, floor, geom, pair, friction
):
    text = model(floor, f"{BOX} {geom}", pair, height=0.0999)
    compiled = mujoco.MjModel.from_xml_string(text)
    mujoco.mj_forward(compiled, data := mujoco.MjData(compiled))
    assert data.contact.friction[0, 0] * (data.contact.dim[0] > 1) == pytest.approx(friction)
    physx.add_usd(stage_of(text))
    assert sliding_friction(physx) == pytest.approx(friction, abs=0.02)


@pytest.mark.parametrize(
    ("floor", "geom", "pair", "length"),
    [
        ('friction="1 .02"', 'condim="4"', None, 0.02),
        ('friction="1 .02"', "", None, 0),
        ('friction="1 .02" condim="4"', 'condim="4" priority="1"', None, 0.005),
        ("", "", 'condim="4" friction="1 1 .01"', 0.01),
    ],
)
def test_torsional_friction_mixes_likewise(physx, stage_of, floor, geom, pair, length):
    physx.add_usd(stage_of(model(floor, f"{BALL} {geom}", pair)))
    run(physx, 0.2, (0, 0, 0, 0, 0, 20))
    assert 20 - tensor(physx, "VELOCITY").read()[0, 5] == pytest.approx(0.2 * length * G / (0.4 * 0.1**2), abs=0.1)


def test_rolling_friction_is_the_greater_once_either_geom_has_six_dimensions(physx, stage_of):
    physx.add_usd(stage_of(model('friction="1 0 .01"', f'{BALL} condim="6"')))
    run(physx, 0.5, (1, 0, 0, 0, 10, 0))
    assert 1 - tensor(physx, "VELOCITY").read()[0, 0] == pytest.approx(0.5 * 0.01 * G / (1.4 * 0.1), rel=0.02)


@pytest.mark.parametrize(
    ("floor", "geom", "pair"),
    [
        ('condim="1" friction=".1"', "", None),
        ('condim="1" friction=".1"', 'condim="1"', None),
        ('friction=".1"', "", ""),
    ],
)
def test_friction_that_is_written_acts(physx, stage_of, floor, geom, pair):
    physx.add_usd(stage_of(model(floor, f"{BOX} {geom}", pair)))
    tensor(physx, "SHAPE_FRICTION_AND_RESTITUTION").write(np.array([[[0.4, 0.4, 0]]], np.float32))
    assert sliding_friction(physx) == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize(
    ("geom", "friction"),
    [('condim="1" friction=".7"', 0.7), ('friction=".2" priority="1"', 0.5), ('condim="1" priority="1"', 0)],
)
def test_with_a_plain_collider_the_materials_combine(physx, stage_of, geom, friction):
    stage = stage_of(model("", f"{BOX} {geom}"))
    stage.RemovePrim("/m/world/floor")
    stage.DefinePrim("/ground", "Plane").AddAppliedSchema("PhysicsCollisionAPI")
    physx.add_usd(stage)
    assert sliding_friction(physx) == pytest.approx(friction, abs=0.02)


@pytest.mark.parametrize("filler", [0, 70], ids=["near", "far"])
def test_a_pair_collides_a_child_with_its_parent(physx, stage_of, filler):
    dots = '<geom size=".01" pos="1 0 0"/>' * filler
    child = '<body name="b" pos="0 0 .3"><joint type="slide"/><geom name="g" size=".1"/></body>'
    parent = f'<body name="a"><joint axis="0 0 1"/><geom name="base" {BOX}/>{dots}{child}</body>'
    pair = '<contact><pair geom1="base" geom2="g"/></contact>'
    physx.add_usd(stage_of(f'<mujoco model="m"><worldbody>{parent}</worldbody>{pair}</mujoco>'))
    assert run(physx, 1)[2] == pytest.approx(0.2, abs=1e-4)


@pytest.mark.parametrize(
    ("floor", "geom", "pair", "rise"),
    [
        ('margin=".01"', f'{BALL} margin=".02" gap=".01"', None, 0.03),
        ('gap=".03"', BOX, None, 0),
        ('margin=".01"', f'{BALL} margin=".02"', "", 0),
        ("", BOX, 'margin=".04" gap=".01"', 0.04),
    ],
)
def test_shapes_rest_apart_by_their_margins_or_their_pairs(physx, stage_of, floor, geom, pair, rise):
    physx.add_usd(stage_of(text := model(floor, geom, pair, height=0.2)))
    assert in_mujoco(text, 1)[-1, 2] == pytest.approx(0.1 + rise, abs=4e-4)
    assert run(physx, 1)[2] == pytest.approx(0.1 + rise, abs=1e-4)


@pytest.mark.parametrize(("gap", "count"), [(0.02, 0), (0.04, 1)])
def test_a_contact_is_stored_without_force_out_to_the_gaps(physx, stage_of, gap, count):
    physx.add_usd(stage_of(model(f'gap="{gap}"', f'{BALL} gap=".02"', options='gravity="0 0 0"', height=0.155)))
    assert run(physx, 0.02)[2] == np.float32(0.155)
    contacts = physx._core.ensure_engine().current_model().contacts["contact"]
    assert len(contacts) == count and not contacts["normal_forces"].any()


@pytest.mark.parametrize(
    ("floor", "geom", "pair", "options"),
    [
        (SOFT, f"{BALL} {SOFT}", None, ""),
        (SOFT, BOX, None, ""),
        (SOFT, BALL, None, ""),
        ("", f'{BALL} {SOFT} priority="1" friction=".5"', None, ""),
        ('condim="1"', f'{BALL} condim="1" solref="-300 -30"', None, ""),
        ("", BALL, f'{SOFT} condim="4" margin=".01"', ""),
        ("", BALL, 'solref=".05 1" solimp="0 .9 .05 .3 2.5"', ""),
        ("", BALL, 'solref=".001 1" solimp="0 .5 .05"', 'timestep=".02"'),
    ],
)
def test_a_soft_contact_rests_as_deep_as_in_mujoco(physx, stage_of, floor, geom, pair, options):
    physx.add_usd(stage_of(text := model(floor, geom, pair, options)))
    margin = 0.01 * ("margin" in text)
    depth = 0.1 + margin - in_mujoco(text, 2)[-1, 2]
    assert 0.1 + margin - run(physx, 2)[2] == pytest.approx(depth, rel=0.02)


def test_solmix_weighs_the_two_geoms_softness(physx, stage_of):
    stage = stage_of(model('solref=".1 1"'))
    stage.GetPrimAtPath("/m/world/floor").CreateAttribute("mjc:solmix", Sdf.ValueTypeNames.Double).Set(3)
    physx.add_usd(stage)
    assert run(physx, 2) == pytest.approx(in_mujoco(model(pair='solref=".08 1"'), 2)[-1], abs=5e-5)


@pytest.mark.parametrize("solref", [".05 1", ".1 .5", ".05 .2", "-2000 -5"])
def test_a_ball_sinks_and_rebounds_as_in_mujoco(physx, stage_of, solref):
    text = model("", BALL, f'solref="{solref}"', 'timestep=".0002"', height=0.3)
    physx.add_usd(stage_of(text))
    ours, theirs = np.array([run(physx, DT)[2] for _ in range(300)]), in_mujoco(text, 300 * DT)[9::10, 2]
    assert 0.1 - ours.min() == pytest.approx(0.1 - theirs.min(), rel=0.1)
    assert np.abs(ours - theirs).max() < 0.01


@pytest.mark.parametrize("soft", ['solref=".01 1"', 'solref=".02 .4"', 'solimp=".99 .99 .01"', 'solimp="0 .95 .003"'])
def test_a_stack_with_a_heavy_top_comes_to_rest_on_soft_contacts(physx, stage_of, soft):
    boxes = "".join(
        f'<body name="b{n}" pos="0 0 {0.1 + 0.2 * n}"><freejoint/><geom {BOX} mass="{mass}"/></body>'
        for n, mass in enumerate((1, 1, 1, 1, 20))
    )
    floor = '<geom type="plane" size="0 0 1"/>'
    text = f'<mujoco model="m"><default><geom {soft}/></default><worldbody>{floor}{boxes}</worldbody></mujoco>'
    physx.add_usd(stage_of(text))
    assert run(physx, 3, path="/m/b4") == pytest.approx(in_mujoco(text, 3)[-1], abs=2e-3)
    assert np.abs(tensor(physx, "VELOCITY", "/m/b*").read()).max() < 1e-3


@pytest.mark.parametrize(
    ("floor", "geom"),
    [
        ('surfacevel=".5 0 0 0 0 0" euler="0 0 90"', BOX),
        ('surfacevel="0 0 0 0 0 .5" pos="1 0 0"', BOX),
        ("", f'{BOX} surfacevel=".5 0 0 0 0 0"'),
        ("", 'type="capsule" size=".1 .2" euler="0 90 0" surfacevel="0 0 .5 0 0 0"'),
    ],
)
def test_a_surface_velocity_carries_as_in_mujoco(physx, stage_of, floor, geom):
    physx.add_usd(stage_of(text := model(floor, geom)))
    assert run(physx, 1) == pytest.approx(in_mujoco(text, 1)[-1], abs=0.015)


def test_a_meshs_surface_moves_about_the_geoms_origin(physx, stage_of):
    wedge = '<asset><mesh name="w" vertex="-2 -1 0 3 -1 0 -2 2 0 -2 -1 -1"/></asset><worldbody>'
    text = model('surfacevel=".2 0 0 0 0 .3"', BOX).replace('type="plane" size="0 0 1"', 'type="mesh" mesh="w"')
    physx.add_usd(stage_of(text := text.replace("<worldbody>", wedge)))
    assert run(physx, 1) == pytest.approx(in_mujoco(text, 1)[-1], abs=0.015)


def test_nothing_falls_asleep_on_a_slow_belt(physx, stage_of):
    physx.add_usd(stage_of(model('surfacevel=".002 0 0 0 0 0"', BOX)))
    assert run(physx, 5)[0] == pytest.approx(0.01, rel=0.01)


def test_clones_move_as_their_source_to_the_bit_and_outlast_another_stage(physx, stage_of):
    pair = f'{SOFT} margin=".01" friction=".2 .2"'
    text = model('surfacevel="1 0 0 0 0 0"', BOX, pair, height=0.15)
    with PhysX(device="cpu") as alone:
        alone.add_usd(stage_of(text))
        alone.clone("/m/b", ["/m/copy"])
        expected = run(alone, 0.5, path="/m/copy")
    other, _ = physx.add_usd(stage_of(model('margin=".3"').replace('"m"', '"other"')))
    physx.add_usd(stage_of(text))
    physx.remove_usd(other)
    physx.clone("/m/b", [f"/m/copy{n}" for n in range(20)])
    run(physx, 0.5)
    assert (tensor(physx, path="/m/copy*").read()[:, :3] == expected).all()


def test_a_margin_can_be_edited_live(physx, stage_of):
    physx.add_usd(stage := stage_of(model()))
    physx.track_changes = True
    run(physx, 1)
    stage.GetPrimAtPath("/m/world/floor").CreateAttribute("mjc:margin", Sdf.ValueTypeNames.Double).Set(0.002)
    assert run(physx, 1)[2] == pytest.approx(0.102, abs=2e-4)


def test_a_makers_usd_needs_only_the_attributes_of_mujocos_schema(physx):
    api, prim = f"{authoring.COLLIDER} MjcCollisionAPI", authoring.prim
    floor = prim("Plane", "floor", api, "double mjc:margin = 0.01", "float newton:contactMargin = 0.01")
    soft = "int mjc:priority = 1", "int mjc:condim = 1", "double[] mjc:solref = [0.1, 1]", "double mjc:gap = 0.1"
    ball = prim(
        "Sphere", "ball", f"{authoring.BODY} {api}", "double radius = 0.1", authoring.xform((0, 0, 0.11)), *soft
    )
    physx.add_usd(authoring.stage(floor, ball))
    expected = in_mujoco(model('margin=".01"', f'{BALL} priority="1" condim="1" solref=".1 1"'), 2)[-1]
    assert run(physx, 2, path="/ball") == pytest.approx(expected, abs=5e-5)


def test_a_wrong_dimension_is_refused_and_a_pair_without_its_collider_is_named(stage_of):
    stage = stage_of(model(pair=""))
    stage.RemovePrim("/m/world/floor")
    assert "must name two colliders" in describe(stage).warnings[0]
    stage.GetAttributeAtPath("/m/b/g.mjc:condim").Set(2)
    with pytest.raises(PhysXError, match="/m/b/g: mjc:condim must be 1, 3, 4 or 6, not 2"):
        describe(stage)


@pytest.mark.parametrize(
    ("pair", "message"), [('friction="1 .5"', "in every direction"), ('solreffriction=".1 1"', "solreffriction")]
)
def test_what_a_pair_loses_is_named(stage_of, pair, message):
    with pytest.warns(PhysXWarning, match=message):
        stage_of(model(pair=pair))
