"""MJCF models, against MuJoCo itself."""

import itertools
import json

import numpy as np
import pytest
from pxr import UsdGeom
from scipy.spatial.transform import Rotation

from ovphysx import PhysX, PhysXError, PhysXWarning
from ovphysx.cli import main
from ovphysx.usd import describe, open_stage
from ovphysx.usd.importing import import_mjcf
from tests.files import LFS, TETRAHEDRON
from tests.robots import bind_robots, get, put

mujoco = pytest.importorskip("mujoco")
pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")

ROD = '<geom type="capsule" fromto="0 0 0 .3 .05 0" size=".03" contype="0" conaffinity="0"/>'


def model(bodies, rest="", options=""):
    option = f'<option timestep="0.001" {options}/>'
    return f'<mujoco model="m">\n{option}\n<worldbody>{bodies}</worldbody>\n{rest}</mujoco>\n'


def body(name, inside, place='pos=".3 0 0"'):
    return f'<body name="{name}" {place}>{inside}</body>'


def chain(*joints):
    """A rod on each set of joints."""
    text = ""
    for number, own in reversed(list(enumerate(joints))):
        text = body(f"b{number}", own + ROD + text, 'pos=".3 .1 0" euler="10 20 30"')
    return text


HINGE = '<joint name="j" axis="0 1 0"/>'
MECHANISMS = {
    "passive terms": chain(
        '<joint name="a" axis="0 1 0" ref="20" springref="50" stiffness="2" damping=".05" armature=".02"/>',
        "",
        '<joint name="b" type="slide" axis="1 2 3" ref=".1" springref=".2" stiffness="90" damping="1" armature=".3"/>',
    ),
    "several joints": chain(
        '<joint name="a" type="slide" axis="1 0 0" ref=".4" springref=".4" stiffness="50"/>'
        '<joint name="b" axis="0 1 0" pos="0 0 .1" ref="30"/>',
        '<joint name="c" axis="1 0 1" pos=".05 0 0" ref="-40" armature=".01"/>'
        '<joint name="d" axis="0 -1 0" pos="0 .1 0" ref="15"/>',
    ),
    "a repeated axis": chain(
        "",
        "".join(
            f'<joint name="{n}" axis="0 {y} {1 - y}" armature=".05"/>' for n, y in zip("abc", (0, 1, 0), strict=True)
        ),
    ),
    "a ball": chain(HINGE, '<joint name="b" type="ball" pos="0 0 .1" damping=".02" armature=".01"/>'),
    "a free base": chain("<freejoint/>", HINGE, '<joint name="k" axis="1 0 1" stiffness="1" springref="40"/>'),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Gives our simulation, and MuJoCo's model and data."""
    monkeypatch.chdir(tmp_path)
    with PhysX(device="cpu") as physx:

        def call(text):
            (tmp_path / "m.xml").write_text(text)
            physx.add_usd("m.xml")
            compiled = mujoco.MjModel.from_xml_string(text)
            compiled.opt.integrator = mujoco.mjtIntegrator.mjINT_RK4
            return physx, compiled, mujoco.MjData(compiled)

        yield call


def scatter(physx, compiled, data, seed):
    """The same random joint positions for both."""
    rng, values = np.random.default_rng(seed), []
    for name in bind_robots(physx, "DOF_POSITION").joint_names:
        if not name.endswith("_weld"):
            own = data.joint(name).qpos
            values += list(drawn := rng.uniform(-0.6, 0.6, min(len(own), 3)))
            own[:] = drawn if len(own) == 1 else Rotation.from_rotvec(drawn).as_quat(scalar_first=True)
    put(physx, "DOF_POSITION", values)
    mujoco.mj_forward(compiled, data)


def pose_error(physx, compiled, data):
    """The greatest, in metres or radians."""
    mujoco.mj_forward(compiled, data)
    names = [compiled.body(index).name for index in range(1, compiled.nbody)]
    found = physx.create_tensor_binding(prim_paths=[f"/m/{name}" for name in names]).read()
    turns = Rotation.from_quat(found[:, 3:]).inv() * Rotation.from_quat(data.xquat[1:], scalar_first=True)
    return max(np.abs(found[:, :3] - data.xpos[1:]).max(), turns.magnitude().max())


def advance(physx, compiled, data, steps):
    physx.step_n_sync(steps, compiled.opt.timestep)
    mujoco.mj_step(compiled, data, steps)


@pytest.mark.parametrize("name", MECHANISMS)
def test_poses_and_the_mass_matrix_are_those_of_mujoco(load, name):
    physx, compiled, data = both = load(model(MECHANISMS[name]))
    assert pose_error(*both) < 1e-5
    for seed in range(3):
        scatter(*both, seed)
        assert pose_error(*both) < 1e-5
        expected = np.empty((compiled.nv, compiled.nv))
        for row, unit in zip(expected, np.eye(compiled.nv), strict=True):
            mujoco.mj_mulM(compiled, data, row, unit)
        joints = slice(6 * (name == "a free base"), None)  # the two have other coordinates for a base
        assert get(physx, "MASS_MATRIX")[joints, joints] == pytest.approx(expected[joints, joints], abs=1e-5)


@pytest.mark.parametrize("name", MECHANISMS)
def test_passive_motion_is_that_of_mujoco(load, name):
    # Springs are implicit here, which is of first order, so the step must be small to meet Runge-Kutta.
    both = load(model(MECHANISMS[name], options='gravity="1 0 -6"').replace('"0.001"', '"0.0001"'))
    scatter(*both, 0)
    advance(*both, 4000)
    assert pose_error(*both) < 5e-3


def test_servos_are_drives_and_motors_bound_the_effort(load):
    actuators = (
        '<position joint="a" kp="10" kv="1" gear="2" forcerange="-3 3"/><velocity joint="b" kv="2"/>'
        '<motor joint="c" gear="40" ctrlrange="-.5 .5"/>'
    )
    joints = (f'<joint name="{name}" axis="0 1 0" range="-80 90" frictionloss=".01"/>' for name in "abc")
    physx, *_ = load(model(chain(*joints), f"<actuator>{actuators}</actuator>"))
    assert get(physx, "DOF_STIFFNESS") == pytest.approx([40, 0, 0])
    assert get(physx, "DOF_DAMPING") == pytest.approx([4, 2, 0])
    assert get(physx, "DOF_MAX_FORCE")[[0, 2]] == pytest.approx([6, 20])
    assert get(physx, "DOF_LIMIT")[0] == pytest.approx(np.radians([-80, 90]))
    assert get(physx, "DOF_FRICTION_PROPERTIES")[0] == pytest.approx([0.01, 0.01, 0])


LOOP = chain(HINGE, '<joint axis="1 0 0"/><joint axis="0 1 0"/><joint axis="0 0 1"/><site name="s" pos=".1 0 0"/>')
FREE = body("free", f"<freejoint/>{ROD}", 'pos="1 0 0" euler="40 0 10"')


@pytest.mark.parametrize(
    ("bodies", "equality"),
    [
        (FREE, 'connect body1="free" anchor=".3 0 .1"'),
        (LOOP + FREE, 'connect body1="free" body2="b1" anchor="0 .1 .1"'),
        (LOOP + FREE, 'weld body1="b0" body2="free" anchor="0 .1 0"'),
        (
            chain('<joint name="j" axis="0 1 0" ref="20"/>', '<joint name="k" type="slide" ref=".1"/>'),
            'joint joint1="k" joint2="j" polycoef="0 .2"',
        ),
        (LOOP, 'joint joint1="j"'),
    ],
    ids=["to the world", "connect", "weld", "coupling", "lock"],
)
def test_equalities_move_as_in_mujoco(load, bodies, equality):
    both = load(model(bodies, f"<equality><{equality}/></equality>"))
    both[1].opt.timestep = 2e-4  # soft constraints are integrated to first order, and MuJoCo here uses RK4
    advance(*both, 1000)
    assert pose_error(*both) < 5e-3


ASSETS = (
    '<asset><mesh name="wedge" vertex="0 0 0 .3 0 0 0 .2 0 0 0 .1" scale="1 2 1"/>'
    '<hfield name="hills" nrow="2" ncol="3" size="2 1 .5 .1" elevation="0 0 1 0 .5 0"/></asset>'
)


@pytest.mark.parametrize(
    "geom",
    [
        'type="plane" size="0 0 1"',
        'size=".3"',
        'type="capsule" size=".2 .3"',
        'type="cylinder" size=".2 .3"',
        'type="ellipsoid" size=".2 .3 .4"',
        'type="box" size=".2 .3 .4"',
        'type="mesh" mesh="wedge"',
        'type="hfield" hfield="hills"',
    ],
)
def test_rays_meet_each_kind_of_geom_where_they_do_in_mujoco(load, geom):
    physx, compiled, data = load(model(body("scenery", f'<geom {geom} euler="10 20 30"/>', 'pos="0 0 .1"'), ASSETS))
    mujoco.mj_forward(compiled, data)
    reach, down, hits = 1.5 if "hfield" in geom else 0.3, np.array([0, 0, -1.0]), 0
    for x, y in np.random.default_rng(0).uniform(-reach, reach, (60, 2)):
        start = np.array([x, y, 3])
        if (expected := mujoco.mj_ray(compiled, data, start, down, None, 1, -1, np.zeros(1, np.int32))) > 0:
            hits += 1
            assert physx.raycast(start, down, 10)[0]["distance"] == pytest.approx(expected, abs=1e-4)
    assert hits > 3


def test_the_same_geoms_may_touch_as_in_mujoco(tmp_path):
    def ball(name, masks=(1, 1)):
        return f'<geom name="{name}" size="1" contype="{masks[0]}" conaffinity="{masks[1]}"/>'

    hand = body("hand", "<joint/>" + ball("g4") + body("finger", "<joint/>" + ball("g5")), 'pos=".1 0 0"')
    arm = body("arm", "<joint/>" + ball("g2") + body("cuff", ball("g3") + hand, 'pos=".1 0 0"'), 'pos=".1 0 0"')
    masks = (1, 0), (1, 0), (2, 2), (2, 1), (0, 0)
    loose = [body(f"f{n}", "<freejoint/>" + ball(f"h{n}", each), f'pos="0 .1{n} 0"') for n, each in enumerate(masks)]
    contact = '<contact><exclude body1="finger" body2="f0"/><pair geom1="h4" geom2="g2"/></contact>'
    text = model(ball("g0") + body("base", ball("g1") + arm, 'pos=".1 0 0"') + "".join(loose), contact)
    (tmp_path / "m.xml").write_text(text)
    compiled = mujoco.MjModel.from_xml_string(text)
    mujoco.mj_forward(compiled, data := mujoco.MjData(compiled))

    description = describe(import_mjcf(tmp_path / "m.xml"))
    names, groups = [path.split("/")[-1] for path in description.colliders["path"]], description.colliders["group"]
    allowed = {
        frozenset((names[one], names[other]))
        for one, other in itertools.combinations(range(len(names)), 2)
        if description.groups_collide[groups[one], groups[other]]
        and [one, other] not in description.filtered_pairs.tolist()
    }
    assert not description.warnings
    assert allowed == {frozenset(compiled.geom(geom).name for geom in pair) for pair in data.contact.geom}


def test_a_box_slides_by_the_greater_friction(load):
    block = body("box", '<freejoint/><geom type="box" size=".2 .2 .05" friction=".1"/>', 'pos="0 0 .05"')
    physx, *_ = load(model(f'<geom type="plane" size="0 0 1" friction=".3"/>{block}', options='gravity="5 0 -10"'))
    physx.step_n_sync(100, 0.01)
    assert physx.create_tensor_binding("/m/box").read()[0, 0] == pytest.approx((5 - 0.3 * 10) / 2, rel=0.02)


def test_the_scene_sites_colours_and_mocap_bodies_come_along(tmp_path):
    marker = body("marker", '<geom name="dot" size=".1" rgba="0 1 0 1"/><site name="tip"/>', 'mocap="true"')
    (tmp_path / "m.xml").write_text(model(marker, options='gravity="0 3 -4"').replace("0.001", "0.003"))
    stage = import_mjcf(tmp_path / "m.xml")
    description = describe(stage)
    assert description.gravity == pytest.approx([0, 3, -4]) and 1 / description.steps_per_second == pytest.approx(0.003)
    assert description.bodies["kinematic"].tolist() == [True] and not description.warnings
    assert stage.GetPrimAtPath("/m/marker/tip")
    assert list(UsdGeom.Gprim.Get(stage, "/m/marker/dot").GetDisplayColorAttr().Get()) == [(0, 1, 0)]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ('<sensor><e_kinetic name="energy"/></sensor>', "e_kinetic sensor is not supported, and reads zero: energy"),
        ('<actuator><general name="own" joint="j" gaintype="user"/></actuator>', "has no effect: own"),
        ('<option><flag override="enable" warmstart="disable"/></option>', "the flag override is left out"),
        ('<default><joint solreffriction=".1 1"/></default>', "whatever its solreffriction and solimpfriction: j, "),
    ],
)
def test_what_is_left_out_is_named_once(load, rest, message):
    with pytest.warns(PhysXWarning, match=message):
        load(model(LOOP, rest))
    with pytest.warns(PhysXWarning, match=message) as caught:
        import_mjcf("m.xml")
    assert len(caught) == 1


def test_options_that_mean_nothing_here_are_for_inspect_and_no_warning(load, capsys):
    load(model(LOOP, '<option cone="elliptic" integrator="RK4"/>'))
    assert main(["inspect", "m.xml"]) == 0
    assert "integrator" in capsys.readouterr().out


def test_a_model_and_its_includes_may_be_utf16(tmp_path):
    (tmp_path / "часть.xml").write_text(model(body("b", '<freejoint/><geom size="1" mass="2"/>')), "utf-16")
    (tmp_path / "wide.xml").write_text('<?xml version="1.0"?><mujoco><include file="часть.xml"/></mujoco>', "utf-16")
    assert describe(open_stage(tmp_path / "wide.xml")).bodies["mass"] == pytest.approx([2])


@pytest.mark.parametrize(("name", "encoding"), [("a.mjcf", "utf-8"), ("MY MODEL.XML", "utf-8-sig")])
def test_a_file_finds_its_includes_and_meshes_however_it_was_saved(tmp_path, name, encoding):
    (folder := tmp_path / "a földer" / "assets").mkdir(parents=True)
    (folder / "Wedge.OBJ").write_text(TETRAHEDRON, encoding, newline="\r\n")
    part = '\n<?xml version="1.0"?><mujoco><!-- -- --><asset><mesh file="assets\\wedge.obj"/></asset></mujoco>'
    (folder.parent / "часть 1.XML").write_text(part, encoding)
    text = model(body("b", '<freejoint/><geom type="mesh" mesh="wedge"/>'), '<include file="часть 1.XML"/>')
    (folder.parent / name).write_text(f'\n<?xml version="1.0"?>\n{text}', encoding, newline="\r\n")
    assert describe(open_stage(folder.parent / name)).bodies["mass"] == pytest.approx([1000 / 6])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (model(LOOP)[:-20], "is truncated"),
        (model("", '<asset><mesh file="gone.stl"/></asset>'), r"gone\.stl"),
        (model("", '<include file="gone.xml"/>'), r"gone\.xml"),
        (model('<!--\n-->\n<geom kind="box"/>'), "kind.*line 5"),
        (model("", '<include file="bad.xml"/>'), "included more than once, or by itself"),
        (model("", '<asset><model file="bad.xml"/></asset>'), "among its own assets"),
        (model("", '<include file="https://a.invalid/a.xml"/>'), "https://a.invalid/a.xml: is a URL"),
        (model("", '<asset><mesh file="https://a.invalid/a.stl"/></asset>'), "https://a.invalid/a.stl: is a URL"),
        (model(body("b", ROD, 'quat="nan 0 0 1"')), '<body name="b">: quat=.* must be finite'),
        (model(chain('<joint name="j" axis="0 NaN 1"/>')), '<joint name="j">: axis=.* must be finite'),
        ("<robot/>", "is not MJCF"),
    ],
    ids=range(11),
)
def test_a_bad_file_gets_one_line_that_names_the_cause(tmp_path, text, message):
    (tmp_path / "bad.xml").write_text(text)
    with pytest.raises(PhysXError, match=f"bad.xml: .*{message}") as caught:
        import_mjcf(tmp_path / "bad.xml")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("part.xml", LFS, "Git LFS pointer"),
        ("part.xml", "", "is empty"),
        ("part.xml", "<mujoco><worldbody>", "is truncated"),
        ("part.stl", LFS, "Git LFS pointer"),
        ("part.stl", 90 * "a", ""),
        ("part.obj", "", "is empty"),
        ("part.obj", TETRAHEDRON[:-3], "is truncated"),
    ],
    ids=range(7),
)
def test_a_bad_include_or_mesh_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    user = f'<include file="{name}"/>' if name.endswith("xml") else f'<asset><mesh file="{name}"/></asset>'
    (tmp_path / "m.xml").write_text(model("", user))
    with pytest.raises(PhysXError, match=f"^.*m.xml: .*{name}.*{message}.*$"):
        import_mjcf(tmp_path / "m.xml")


def test_files_of_one_name_in_several_folders_are_told_apart(tmp_path):
    for size in (1, 2):
        (folder := tmp_path / f"kit{size}" / "inner").mkdir(parents=True)
        (folder / "wedge.obj").write_text(TETRAHEDRON.replace("v 1", f"v {size}"))
        asset = f'<asset><mesh name="w{size}" file="wedge.obj"/></asset>'
        block = body(f"b{size}", f'<freejoint/><geom type="mesh" mesh="w{size}"/>')
        (folder / "part.xml").write_text(f"<mujocoinclude>{asset}<worldbody>{block}</worldbody></mujocoinclude>")
        (folder.parent / "part.xml").write_text('<mujoco><include file="inner/part.xml"/></mujoco>')
    (tmp_path / "m.xml").write_text(model("", '<include file="kit1/part.xml"/><include file="kit2/part.xml"/>'))
    assert describe(open_stage(tmp_path / "m.xml")).bodies["mass"] == pytest.approx([1000 / 6, 2000 / 6])


def test_the_command_line_runs_a_model_at_its_own_time_step(load, capfd):
    load(model(LOOP))
    assert main(["run", "m.xml", "--steps", "5", "--envs", "2", "--out", "out.usdc", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["dt"] == 0.001
    assert main(["inspect", "m.xml", "--fixed-base"]) == 1
    assert "only a URDF" in capfd.readouterr().err
