"""URDF files, from their text to their motion."""

import json
import re

import numpy as np
import pytest
from pxr import Gf, Sdf, Usd, UsdGeom
from scipy.spatial.transform import Rotation

from ovphysx import PhysX, PhysXConfig, PhysXError, PhysXWarning
from ovphysx.cli import main
from ovphysx.usd import describe, open_stage
from ovphysx.usd.importing import import_urdf
from tests.files import LFS, TETRAHEDRON
from tests.robots import bind_robots, get, put

yourdfpy, trimesh = pytest.importorskip("yourdfpy"), pytest.importorskip("trimesh")
pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")

G = 9.81
LIMIT = '<limit lower="-2" upper="2" effort="50" velocity="7"/>'
BOX = '<collision><geometry><box size="0.2 0.2 0.2"/></geometry></collision>'


def link(name, inside="", mass=1, inertia='ixx="0.02" iyy="0.03" izz="0.04"', origin=""):
    inertial = f'<inertial><origin {origin}/><mass value="{mass}"/><inertia {inertia}/></inertial>' if mass else ""
    return f'<link name="{name}">{inertial}{inside}</link>'


def joint(name, kind, parent, child, inside=LIMIT, origin='xyz="0 0 0.3"', axis="0 1 0"):
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{name}" type="{kind}">{ends}<origin {origin}/><axis xyz="{axis}"/>{inside}</joint>'


def mesh(filename, role="collision", scale="1 1 1"):
    return f'<{role}><geometry><mesh filename="{filename}" scale="{scale}"/></geometry></{role}>'


def robot(*parts):
    return '<?xml version="1.0" encoding="utf-8"?>\n<robot name="bot">\n' + "\n".join(parts) + "\n</robot>\n"


WORLD = link("world", mass=0), joint("mount", "fixed", "world", "base")
ARM = (
    link("base", BOX),
    link("upper", BOX, origin='xyz="0.5 0 0"'),
    link("lower", BOX),
    link("rod"),
    link("tool", mass=0),
    joint("shoulder", "revolute", "base", "upper", LIMIT + '<dynamics damping="0.3" friction="0.1"/>'),
    joint("elbow", "continuous", "upper", "lower", "", 'xyz="0.1 0.2 0.3" rpy="0.4 -0.5 0.6"', "1 2 -3"),
    joint("reach", "prismatic", "lower", "rod", origin='rpy="0 1.57 0"', axis="0 0 -1"),
    joint("flange", "fixed", "rod", "tool", origin='xyz="0.1 0 0" rpy="1 2 3"'),
)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def write(tmp_path):
    def call(*parts, name="bot.urdf"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(robot(*parts), "utf-8")
        return path

    return call


@pytest.fixture
def physx():
    with PhysX(device="cpu") as physx:
        yield physx


def save_cube(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    trimesh.creation.box((0.1, 0.1, 0.1)).export(str(path), file_type=path.suffix[1:].lower())


def test_link_poses_are_those_of_yourdfpy(write, physx):
    path = write(*WORLD, *ARM)
    physx.add_usd(path)
    arm, reference = bind_robots(physx, "DOF_POSITION", "/bot"), yourdfpy.URDF.load(str(path))
    assert arm.dof_names == ["shoulder", "elbow", "reach"] and arm.is_fixed_base
    assert arm.body_names == ["base", "upper", "lower", "rod", "tool"]
    for pose in np.random.default_rng(0).uniform(-2, 2, (5, 3)):
        put(physx, "DOF_POSITION", pose)
        reference.update_cfg(pose)
        for name, found in zip(arm.body_names, get(physx, "LINK_POSE"), strict=True):
            expected = reference.get_transform(name)
            assert found[:3] == pytest.approx(expected[:3, 3], abs=1e-5)
            assert Rotation.from_quat(found[3:]).as_matrix() == pytest.approx(expected[:3, :3], abs=1e-5)


def test_limits_damping_and_friction_carry_over(write, physx):
    physx.add_usd(write(*WORLD, *ARM))
    assert get(physx, "DOF_LIMIT")[[0, 2]] == pytest.approx(np.array([[-2, 2], [-2, 2]]))
    assert np.abs(get(physx, "DOF_LIMIT")[1]).min() > 1e30
    assert get(physx, "DOF_MAX_FORCE")[[0, 2]] == pytest.approx(50)
    assert get(physx, "DOF_MAX_VELOCITY") == pytest.approx([7, np.finfo(np.float32).max, 7])
    assert get(physx, "DOF_FRICTION_PROPERTIES")[0] == pytest.approx([0.1, 0.1, 0.3])


@pytest.mark.parametrize(("effort", "height"), [(20, 0.5), (5, -1)])
def test_a_drive_lifts_a_weight_only_within_its_effort_limit(write, physx, effort, height):
    limit = f'<limit lower="-1" upper="1" effort="{effort}" velocity="5"/>'
    physx.add_usd(write(WORLD[0], link("lift"), joint("up", "prismatic", "world", "lift", limit, axis="0 0 1")))
    for name, value in {"STIFFNESS": 1e4, "DAMPING": 2e3, "POSITION_TARGET": 0.5}.items():
        put(physx, f"DOF_{name}", value)
    physx.step_n_sync(180, 1 / 60)
    assert get(physx, "DOF_POSITION") == pytest.approx(height, abs=2e-3)


@pytest.mark.parametrize(
    ("world", "fixed_base", "is_fixed"),
    [(True, None, True), (True, True, True), (True, False, False), (False, None, False), (False, True, True)],
)
def test_the_base_is_fixed_as_asked_or_else_by_a_world_link(write, physx, world, fixed_base, is_fixed):
    physx.add_usd(import_urdf(write(*WORLD * world, *ARM), fixed_base=fixed_base))
    arm = bind_robots(physx, "ROOT_POSE")
    assert (arm.is_fixed_base, arm.body_names[0]) == (is_fixed, "base")
    assert get(physx, "ROOT_POSE")[2] == pytest.approx(0.3 * world)


@pytest.mark.parametrize("fixed_base", [None, True])
def test_a_floating_joint_frees_its_child(write, physx, fixed_base):
    path = write(WORLD[0], joint("free", "floating", "world", "base"), *ARM)
    physx.add_usd(import_urdf(path, fixed_base=fixed_base))
    assert bind_robots(physx, "ROOT_POSE").is_fixed_base == bool(fixed_base)
    assert get(physx, "ROOT_POSE")[2] == pytest.approx(0.3)


def test_a_planar_joint_slides_in_its_plane_and_turns_about_its_normal(write, physx):
    physx.add_usd(write(WORLD[0], link("puck"), joint("floor", "planar", "world", "puck", "", axis="0 0 1")))
    put(physx, "DOF_POSITION", [1, 2, 0.5])
    physx.step_n_sync(10, 1 / 60)
    assert get(physx, "LINK_POSE")[0] == pytest.approx([1, 2, 0.3, 0, 0, np.sin(0.25), np.cos(0.25)], abs=1e-5)


def test_a_copy_under_a_moved_prim_takes_its_anchor_along(write, physx):
    source, stage = import_urdf(write(*WORLD, *ARM)), Usd.Stage.CreateInMemory()
    UsdGeom.Xform.Define(stage, "/cell").AddTranslateOp().Set(Gf.Vec3d(5, 6, 7))
    Sdf.CopySpec(source.GetRootLayer(), source.GetDefaultPrim().GetPath(), stage.GetRootLayer(), "/cell/arm")
    physx.add_usd(stage)
    physx.step_n_sync(5, 1 / 60)
    assert get(physx, "ROOT_POSE")[:3] == pytest.approx([5, 6, 7.3])


def test_a_slide_mimics_a_hinge_and_starts_where_that_puts_it(write, physx):
    follows = LIMIT + '<mimic joint="turn" multiplier="-0.5" offset="0.1"/>'
    turn = joint("turn", "revolute", "base", "a", '<limit lower="0.4" upper="2" effort="50" velocity="7"/>')
    physx.add_usd(write(*WORLD, ARM[0], link("a"), link("b"), turn, joint("slide", "prismatic", "base", "b", follows)))
    assert get(physx, "DOF_POSITION") == pytest.approx([0.4, -0.1], abs=1e-6)
    for name, value in {"STIFFNESS": [1e3, 0], "DAMPING": [1e2, 0], "POSITION_TARGET": [1, 0]}.items():
        put(physx, f"DOF_{name}", value)
    physx.step_n_sync(120, 1 / 60)
    assert get(physx, "DOF_POSITION") == pytest.approx([1, -0.4], abs=1e-3)


def test_a_full_inertia_tensor_is_turned_with_its_origin(write):
    inertia = 'ixx="2" iyy="3" izz="4" ixy="0.1" ixz="-0.2" iyz="0.3"'
    body = describe(import_urdf(write(link("a", "", 5, inertia, 'xyz="1 2 3" rpy="0.3 0.2 0.1"')))).bodies[0]
    turn = Rotation.from_euler("xyz", [0.3, 0.2, 0.1]).as_matrix()
    axes = Rotation.from_quat(body["com_pose"][3:]).as_matrix()
    expected = turn @ [[2, 0.1, -0.2], [0.1, 3, 0.3], [-0.2, 0.3, 4]] @ turn.T
    assert axes * body["principal_inertia"] @ axes.T == pytest.approx(expected, abs=1e-5)
    assert [body["mass"], *body["com_pose"][:3]] == pytest.approx([5, 1, 2, 3])


@pytest.mark.parametrize("inertia", ['ixx="1" iyy="1" izz="5"', 'ixx="1" iyy="1" izz="1" ixy="2"', 'ixx="0"'])
@pytest.mark.parametrize("shape", ["", BOX])
def test_an_impossible_inertia_is_mended_with_a_warning(write, inertia, shape):
    with pytest.warns(PhysXWarning, match="/bot/odd: .*inertia"):
        stage = import_urdf(write(link("odd", shape, inertia=inertia)))
    least, middle, greatest = sorted(describe(stage).bodies[0]["principal_inertia"])
    assert least > 0 and least + middle >= greatest * (1 - 1e-6)


def test_massless_links_in_and_after_a_chain_leave_a_pendulum_as_it_was(write):
    def swing(*parts):
        with PhysX(device="cpu") as physx:
            physx.add_usd(write(WORLD[0], link("bob", origin='xyz="0.5 0 0"'), *parts))
            physx.step_n_sync(120, 1 / 120)
            return get(physx, "DOF_POSITION")[-1]

    plain = swing(joint("pitch", "continuous", "world", "bob", ""))
    gimbal = link("ring", mass=0), joint("yaw", "continuous", "world", "ring", "", axis="0 0 1")
    tip = link("tip", BOX, mass=0), joint("end", "fixed", "bob", "tip", origin='xyz="1 0 0"')
    assert swing(*gimbal, joint("pitch", "continuous", "ring", "bob", ""), *tip) == pytest.approx(plain, abs=1e-4)


def test_a_massless_base_link_carries_the_weight_that_is_welded_to_it(write, physx):
    stage = import_urdf(
        write(link("base", BOX, mass=0), link("load", mass=30), joint("weld", "fixed", "base", "load", origin=""))
    )
    floor = UsdGeom.Plane.Define(stage, "/floor")
    floor.AddTranslateOp().Set(Gf.Vec3d(0, 0, -0.2))
    floor.GetPrim().AddAppliedSchema("PhysicsCollisionAPI")
    physx.add_usd(stage)
    physx.step_n_sync(120, 1 / 60)
    assert get(physx, "ROOT_POSE") == pytest.approx([0, 0, -0.1, 0, 0, 0, 1], abs=2e-3)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ((link("a", BOX, mass=0), joint("j", "revolute", "base", "a")), "/bot/a: moves but has no mass"),
        ((link("a", mass=0), joint("j", "revolute", "base", "a")), "/bot/a: moves, but neither"),
        ((link("a"), joint("j", "revolute", "base", "a", "")), "/j: has no lower or upper limit"),
        ((link("a"), joint("j", "continuous", "base", "a", '<limit effort="0"/>')), "/j: .* none: effort"),
        ((link("a"), joint("j", "continuous", "base", "a", '<mimic joint="k"/>')), "/j: mimics k, but"),
        (("<transmission/>", "<transmission/>", "<gazebo/>"), "left out: <gazebo>, <transmission>$"),
        (
            (link("a", "<colision/>", origin='xzy="1 0 0"'), joint("j", "fixed", "base", "a")),
            "<colision>, <origin xzy>",
        ),
        ((link("a"), joint("j", "fixed", "base", "a", "<origin/>")), "a second <origin> in a <joint>"),
        (("<loop_joint/>",), "<loop_joint>"),
    ],
)
def test_what_is_changed_or_left_out_is_named_once_and_refused_if_strict(write, physx, parts, message):
    path = write(ARM[0], *parts)
    with pytest.warns(PhysXWarning, match=message) as caught:
        physx.get_stage(physx.add_usd(path)[0])
    assert len(caught) == 1
    with PhysX(PhysXConfig(strict=True), device="cpu") as strict, pytest.raises(PhysXError, match=message):
        strict.add_usd(path)


def test_friction_for_gazebo_is_named_with_its_link(write):
    with pytest.warns(PhysXWarning, match="/bot/base: its friction"), pytest.warns(PhysXWarning, match="<gazebo>"):
        import_urdf(write(ARM[0], '<gazebo reference="base"><mu1>2</mu1></gazebo>'))


def test_names_are_made_valid_and_unique_and_keep_their_order(write, physx):
    names = ["a-b", "a_b", "2nd", "joints", "手 臂"]
    physx.add_usd(write(ARM[0], *map(link, names), *(joint(name, "revolute", "base", name) for name in names)))
    arm = bind_robots(physx, "DOF_POSITION")
    assert arm.dof_names == arm.body_names[1:] == ["a_b_1", "a_b", "_2nd", "joints", "手_臂"]


def test_shapes_have_their_sizes_and_visuals_do_not_collide(write):
    shapes = '<sphere radius="0.1"/>', '<cylinder radius="0.1" length="0.4"/>', '<capsule radius="0.1" length="0.4"/>'
    colliders = "".join(f'<collision name="same"><geometry>{shape}</geometry></collision>' for shape in shapes)
    visual = '<visual><geometry><box size="9 9 9"/></geometry><material name="red"/></visual>'
    red = '<material name="red"><color rgba="1 0 0 1"/></material>'
    with pytest.warns(PhysXWarning, match="no mass"):
        stage = import_urdf(write(link("a", colliders + BOX + visual, mass=0), red))
    description = describe(stage)
    assert len(description.colliders) == 4 and not description.articulations[0].self_collision
    assert description.bodies["mass"][0] == pytest.approx(np.pi * (2 * 4 / 3 + 2 * 4) + 8, rel=1e-5)
    assert list(UsdGeom.Gprim.Get(stage, "/bot/a/visual").GetDisplayColorAttr().Get()) == [(1, 0, 0)]


def weight_of_colliders(path, **options):
    with pytest.warns(PhysXWarning, match="no mass"):
        return describe(import_urdf(path, **options)).bodies["mass"][0]


@pytest.mark.parametrize("suffix", ["stl", "STL", "obj", "dae", "ply", "glb"])
def test_a_mesh_is_scaled_and_may_be_mirrored(write, tmp_path, suffix):
    save_cube(tmp_path / f"cube.{suffix}")
    path = write(link("a", mesh(f"cube.{suffix}", scale="2 -3 4") + mesh(f"cube.{suffix}", "visual"), mass=0))
    assert weight_of_colliders(path) == pytest.approx(24, rel=1e-5)


def test_the_unit_of_a_collada_file_applies(write, tmp_path):
    save_cube(cube := tmp_path / "cube.dae")
    cube.write_text(cube.read_text().replace("<up_axis>", '<unit name="half" meter="0.5"/><up_axis>'))
    assert weight_of_colliders(write(link("a", mesh("cube.dae"), mass=0))) == pytest.approx(1 / 8, rel=1e-5)


def test_a_broken_collada_material_loses_no_geometry(write, tmp_path):
    save_cube(cube := tmp_path / "cube.dae")
    assert '<instance_effect url="#' in cube.read_text()
    cube.write_text(cube.read_text().replace('<instance_effect url="#', '<instance_effect url="#gone'))
    assert weight_of_colliders(write(link("a", mesh("cube.dae"), mass=0))) == pytest.approx(1, rel=1e-5)


def test_each_object_of_an_obj_file_is_a_hull(write, tmp_path):
    faces = "f -4 -2 -3\nf -4 -3 -1\nf -4 -1 -2\nf -3 -2 -1\n"
    text = "".join(f"o piece{x}\nv {x} 0 0\nv {x + 1} 0 0\nv {x} 1 0\nv {x} 0 1\n{faces}" for x in (0, 5))
    (tmp_path / "two.obj").write_text(text)
    assert weight_of_colliders(write(link("a", mesh("two.obj"), mass=0))) == pytest.approx(2000 / 6, rel=1e-5)


@pytest.mark.parametrize(
    "filename",
    [
        "package://kit/my meshes/cube.stl",
        "package://kit/my%20meshes/cube.stl",
        "package://kit\\my meshes\\cube.stl",
        "..\\my meshes\\cube.stl",
        "package://kit/My Meshes/cube.STL",
        "file://{}/kit/my meshes/cube.stl",
    ],
)
def test_a_mesh_is_found_however_its_path_is_spelled(write, tmp_path, filename):
    save_cube(tmp_path / "kit/my meshes/cube.stl")
    path = write(link("a", mesh(filename.format(tmp_path))), name="kit/urdf/bot.urdf")
    assert len(describe(open_stage(path)).colliders) == 1


@pytest.mark.parametrize("way", ["list", "one", "mapping", "manifest", "ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH"])
def test_a_package_is_found_elsewhere(write, tmp_path, monkeypatch, way):
    package = tmp_path / "far/share" / ("renamed" if way in ("mapping", "manifest") else "kit")
    save_cube(package / "cube.stl")
    path = write(link("a", mesh("package://kit/cube.stl")), name="near/bot.urdf")
    with pytest.raises(FileNotFoundError, match=r"link a: its collision mesh package://kit/cube\.stl is missing"):
        import_urdf(path)
    if way == "manifest":
        (package / "package.xml").write_text("<package><name>kit</name></package>")
    if way.isupper():
        monkeypatch.setenv(way, str(package.parent if way.startswith("ROS") else tmp_path / "far"))
    folders = {"list": [package.parent], "one": str(package), "mapping": {"kit": package}, "manifest": ["far"]}
    assert len(describe(import_urdf(path, package_dirs=folders.get(way))).colliders) == 1


def test_a_missing_visual_mesh_is_an_error_unless_visuals_are_skipped(write):
    path = write(link("a", BOX + mesh("skin.dae", "visual")))
    with pytest.raises(PhysXError, match=r"skin\.dae is missing.*visuals=False"):
        import_urdf(path)
    assert len(describe(import_urdf(path, visuals=False)).colliders) == 1


@pytest.mark.parametrize("suffix", ["stl", "dae"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_mesh_is_named(write, tmp_path, suffix, share):
    save_cube(cube := tmp_path / f"cube.{suffix}")
    cube.write_bytes(cube.read_bytes()[: int(share * cube.stat().st_size)])
    with pytest.raises(PhysXError, match=f"link a: its collision mesh .*cube.{suffix}: "):
        import_urdf(write(link("a", mesh(cube.name))))


PLY = "ply\nformat ascii 1.0\nelement vertex 3\n" + "".join(f"property float {axis}\n" for axis in "xyz")
PLY += "element face 1\nproperty list uchar int vertex_indices\nend_header\n0 0 0\n1 0 0\n0 1 0\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.stl", LFS, "is a Git LFS pointer"),
        ("a.obj", TETRAHEDRON[:-3], "truncated"),
        ("a.obj", TETRAHEDRON + "f 0 1 2", "corner 0"),
        ("a.obj", TETRAHEDRON + "f 1 2 9", "index 8"),
        ("a.obj", TETRAHEDRON.replace("v 1", "v 1e39"), "not finite"),
        ("a.ply", PLY + "3 0 1 -1", "not among its 3 points"),
    ],
    ids=range(6),
)
def test_a_bad_mesh_gets_one_line_that_names_it(write, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(PhysXError, match=f"^.*link a: its collision mesh .*{name}: .*{message}.*$"):
        import_urdf(write(link("a", mesh(name))))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_an_obj_file_is_read_however_it_was_saved_and_finds_its_colours(write, tmp_path, encoding):
    (tmp_path / "网 格").mkdir()
    (tmp_path / "网 格/a.mtl").write_text("newmtl red\nKd 1 0 0\n")
    text = "# Größe\no Würfel\n" + TETRAHEDRON.replace("f", "mtllib a.mtl\nusemtl red\nf", 1)
    (tmp_path / "网 格/a.OBJ").write_text(text, encoding, newline="\r\n")
    path = write(link("a", mesh("网 格\\a.OBJ") + mesh("网 格/a.OBJ", "visual"), mass=0))
    assert weight_of_colliders(path) == pytest.approx(1000 / 6, rel=1e-5)
    stage = open_stage(path)
    assert list(UsdGeom.Gprim.Get(stage, "/bot/a/visual").GetDisplayColorAttr().Get()) == [(1, 0, 0)]


def test_a_chain_longer_than_the_stack_is_deep_loads(write, physx):
    count = 1500
    joints = (joint(f"j{n}", "fixed" if n % 100 else "revolute", f"l{n - 1}", f"l{n}") for n in range(1, count))
    physx.add_usd(write(*(link(f"l{n}") for n in range(count)), *joints))
    assert get(physx, "LINK_POSE")[-1, 2] == pytest.approx(0.3 * (count - 1), rel=1e-4)


TEXT = robot(*WORLD, *ARM, '<!---- größe -- ----><material name="m"><sensor:camera/></material>')
WIDE = re.sub("(?i)utf-8", "UTF-16", robot(*WORLD, *ARM))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.urdf", TEXT.encode("utf-8-sig")),
        ("wide.urdf", WIDE.encode("utf-16")),
        ("bare.urdf", WIDE.encode("utf-16-be")),
        ("latin.urdf", TEXT.encode("latin-1")),
        ("crlf.urdf", TEXT.replace("\n", "\r\n").encode()),
        ("blank.urdf", f"\n\n{TEXT}".encode()),
        ("МОЙ 机器人.URDF", TEXT.encode()),
        ("bot.xml", TEXT.encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_read_however_it_was_saved(write, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    expected = import_urdf(write(*WORLD, *ARM))
    assert open_stage(name).GetRootLayer().ExportToString() == expected.GetRootLayer().ExportToString()


DECLARED = '\n<!-- licence -->\n<?xml version="1.0" encoding="{}"?><robot name="r"><link name="größe"/></robot>'


@pytest.mark.parametrize("encoding", ["UTF-8", "ISO-8859-1", "windows-1252"])
def test_names_are_read_in_the_encoding_that_the_file_declares(tmp_path, encoding):
    (tmp_path / "a.urdf").write_text(DECLARED.format(encoding), encoding)
    assert describe(open_stage(tmp_path / "a.urdf")).bodies["path"].tolist() == ["/r/größe"]


@pytest.mark.parametrize(
    ("declared", "saved"), [("UTF-8", "latin-1"), ("UTF-16", "utf-8"), ("GBK", "utf-8"), ("nonesuch", "utf-8")]
)
def test_a_wrong_or_unreadable_encoding_is_refused_with_the_remedy(tmp_path, declared, saved):
    (tmp_path / "a.urdf").write_text(DECLARED.format(declared), saved)
    with pytest.raises(PhysXError, match=r"a\.urdf: .*save it as UTF-8"):
        open_stage(tmp_path / "a.urdf")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (LFS, "is a Git LFS pointer"),
        ('<!DOCTYPE r [<!ENTITY e SYSTEM "https://a.invalid/e">]><robot>&e;</robot>', "external entity .*a.invalid"),
        (robot(link("a", mesh("https://a.invalid/a.stl"))), "link a: .*https://a.invalid/a.stl: is a URL"),
        (robot(link("a&#10;b", origin='xyz="1e39 0 0"')), "link a b: .* must be finite"),
        (robot(link("a", origin='quat_xyzw="0 0 0 0"')), "link a: .* must not be zero"),
        (TEXT[:-10], "is truncated"),
        (TEXT[: len(TEXT) // 2], "is truncated"),
        ("<robot><link></robot>", "not well-formed XML: mismatched tag: line 1"),
        ("<sdf/>", "root element is <sdf>"),
        (robot(), "has no links"),
        (robot('<xacro:include filename="a"/>'), "xacro that was not expanded"),
        (robot(link("a", mass="${m}")), "xacro that was not expanded"),
        (robot(link("a", mesh("$(find kit)/a.stl"))), "xacro that was not expanded"),
        (robot(link("a", mass="1,5")), 'link a: <mass value="1,5"> must be one number, and with a decimal point'),
        (robot(link("a", mass=-1)), "link a: .* must not be negative"),
        (robot(link("a", origin='xyz="1 2"')), "link a: .* must be 3 numbers"),
        (robot(link("a", origin='xyz="1 2 nan"')), "link a: .* must be finite"),
        (robot(link("a", "<collision><geometry><cone/></geometry></collision>")), "link a: .* holds <cone>"),
        (robot(link("a"), link("a")), "more than one link is named a"),
        (robot(link("a"), link("b")), "several root links.*a, b"),
        (robot(link("a"), joint("j", "fixed", "a", "b")), "joint j: there is no link named b"),
        (robot(link("a"), link("b"), joint("j", "screw", "a", "b")), "joint j: its type is screw"),
        (robot(link("a"), link("b"), joint("j", "revolute", "a", "b", axis="0 0 0")), "joint j: its axis is zero"),
        (robot(link("a"), link("b"), joint("j", "fixed", "a", "b"), joint("k", "fixed", "b", "a")), "cycle.*j, k"),
        (robot(*ARM, joint("loop", "fixed", "base", "rod")), "rod is the child of both reach and loop"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_file_gets_one_line_that_names_the_cause(tmp_path, text, message):
    (tmp_path / "bad.urdf").write_text(text)
    with pytest.raises(PhysXError, match=f"^bad.urdf: .*{message}") as caught:
        open_stage("bad.urdf")
    assert "\n" not in str(caught.value)


def test_the_stage_is_the_one_that_was_loaded_and_takes_the_state(write, physx):
    path = write(*WORLD, *ARM)
    handle, _ = physx.add_usd(path)
    path.unlink()
    physx.step_n_sync(10, 1 / 60)
    stage = physx.get_stage(handle)
    physx.write_to_stage()
    angle = stage.GetPrimAtPath("/bot/joints/shoulder").GetAttribute("state:angular:physics:position").Get()
    assert np.radians(angle) == pytest.approx(get(physx, "DOF_POSITION")[0]) and angle > 1


def test_the_command_line_inspects_runs_and_records(write, capfd):
    def call(*arguments):
        assert main([*arguments, str(write(*ARM)), "--json"]) == 0
        return json.loads(capfd.readouterr().out)

    assert not call("inspect")["articulation_trees"][0]["fixed_base"]
    assert call("inspect", "--fixed-base")["articulation_trees"][0]["fixed_base"]
    result = call("run", "--steps", "30", "--envs", "3", "--out", "out.usda", "--device", "cpu")
    assert result["bodies"][0]["position"][2] == pytest.approx(-G / 8, rel=0.05)
    assert len(describe(open_stage("out.usda")).bodies) == 3 * 5
