"""Colours and textures from each kind of file, and their randomisation by arena."""

from contextlib import closing

import numpy as np
import pytest
import trimesh
from PIL import Image
from pxr import Sdf, UsdGeom, UsdShade, UsdUtils

from ovphysx import PhysXError, PhysXWarning, lab
from ovphysx.importing.blueprint import Paint, TextureFile
from ovphysx.usd.authoring.looks import Wardrobe
from tests.lab.test_manager import arm
from tests.rendering.scenes import BLUE, GREEN, QUARTERS, RED, WHITE, dressed, from_above, quartered, quarters, studio

SQUARE, HALVES = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], float), [(0, 1, 2), (0, 2, 3)]
UVS = (1 - SQUARE[:, :2] * (1, -1)) / 2  # mirrored left to right, which no projection would do
MIRRORED = [GREEN, RED, WHITE, BLUE]
INERTIAL = '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>'


def seen(source, **cfg):
    with studio() as sim:
        sim.add_rigid_object(
            lab.RigidObjectCfg(uid="thing", **{"shape" if isinstance(source, lab.MeshCfg) else "fpath": source}, **cfg)
        )
        camera = from_above(sim)
        sim.prepare()
        return quarters(camera.read().color[0])


def obj(folder, image="q.png"):
    lines = ["mtllib m.mtl", "usemtl a", *(f"v {x} {y} 0" for x, y, _ in SQUARE), "v 0 0 -1"]
    lines += [
        *(f"vt {u} {v}" for u, v in UVS),
        "f 1/1 2/2 3/3 4/4",
        *(f"f {i % 4 + 1}/1 {i}/1 5/1" for i in range(1, 5)),
    ]
    (folder / "m.obj").write_text("\n".join(lines) + "\n")
    (folder / "m.mtl").write_text(f"newmtl a\nKd 0 1 0\nmap_Kd {image}\n")
    return folder / "m.obj"


def urdf(folder, visual):
    ball = '<collision><geometry><sphere radius="0.1"/></geometry></collision>'
    (folder / "r.urdf").write_text(
        f'<robot name="r"><link name="l">{INERTIAL}{ball}<visual>{visual}</visual></link></robot>'
    )
    return folder / "r.urdf"


def mjcf(folder, texture, geom, material=""):
    (folder / "m.xml").write_text(f"""<mujoco><asset><texture name="t" {texture}/><mesh file="{obj(folder).name}"/>
<material name="m" texture="t" {material}/></asset>
<worldbody><body><freejoint/><geom {geom} material="m"/></body></worldbody></mujoco>""")
    return folder / "m.xml"


def usd(folder, image="q.png", interpolation="vertex"):
    stage, prim = dressed(SQUARE, HALVES)
    primvar = UsdGeom.PrimvarsAPI(prim).CreatePrimvar("st", Sdf.ValueTypeNames.TexCoord2fArray, interpolation)
    primvar.Set(UVS.tolist())
    if interpolation == "faceVarying":
        primvar.SetIndices(np.ravel(HALVES).tolist())
    Wardrobe(prim.GetParent()).bind(
        prim, Paint((0.0, 1.0, 0.0) if image != "q.png" else None, TextureFile(f"./{image}"))
    )
    stage.GetRootLayer().Export(str(folder / "s.usda"))
    return folder / "s.usda"


def usdz(folder):
    assert UsdUtils.CreateNewUsdzPackage(str(usd(folder)), str(folder / "s.usdz"))
    (folder / "q.png").unlink()
    return folder / "s.usdz"


def glb(folder):
    trimesh.load(obj(folder), process=False).export(folder / "m.glb")
    scene = trimesh.load_scene(folder / "m.glb", process=False)
    next(iter(scene.geometry.values())).visual.material.baseColorFactor = None
    scene.export(folder / "m.glb")
    return urdf(folder, '<geometry><mesh filename="m.glb"/></geometry>')


MESH, SLAB = '<geometry><mesh filename="m.obj"/></geometry>', 'type="box" size="1 1 0.01"'
BOX = '<geometry><box size="2 2 0.01"/></geometry><material name="m"><texture filename="{}"/>{}</material>'
MAPPED = {
    "usd": usd,
    "usd by corners": lambda folder: usd(folder, interpolation="faceVarying"),
    "usdz": usdz,
    "obj": lambda folder: lab.MeshCfg(obj(folder), approximation="convexHull"),
    "obj from Windows": lambda folder: lab.MeshCfg(obj(folder, "C:\\Users\\me\\Q.PNG"), approximation="convexHull"),
    "urdf": lambda folder: obj(folder) and urdf(folder, MESH),
    "glb": glb,
    "mjcf": lambda folder: mjcf(folder, 'type="2d" file="q.png"', 'type="mesh" mesh="m"'),
}
PROJECTED = {
    "urdf": lambda folder: urdf(folder, BOX.format("q.png", "")),
    "mjcf": lambda folder: mjcf(folder, 'type="2d" file="q.png"', SLAB),
    "mjcf with a bmp": lambda folder: mjcf(folder, f'type="2d" file="{quartered(folder / "q.bmp").name}"', SLAB),
    "mjcf cube": lambda folder: mjcf(folder, 'type="cube" filefront="q.png" rgb1="0 0 0"', SLAB),
}
MISSING = {
    "usd": lambda folder: usd(folder, "gone.png"),
    "obj": lambda folder: obj(folder, "gone.png") and urdf(folder, MESH),
    "urdf": lambda folder: urdf(folder, BOX.format("gone.png", '<color rgba="0 1 0 1"/>')),
    "mjcf": lambda folder: mjcf(folder, 'type="2d" file="gone.png"', SLAB, 'rgba="0 1 0 1"'),
}


@pytest.fixture
def folder(tmp_path):
    quartered(tmp_path / "q.png")
    return tmp_path


@pytest.mark.parametrize("kind", MAPPED)
def test_a_texture_follows_a_meshs_coordinates(kind, folder):
    assert seen(MAPPED[kind](folder)) == MIRRORED


@pytest.mark.parametrize("kind", PROJECTED)
def test_a_texture_stands_upright_on_the_top_of_a_box(kind, folder):
    assert seen(PROJECTED[kind](folder)) == QUARTERS


@pytest.mark.parametrize("content", [None, b"no image", b"version https://git-lfs.github.com/spec/v1"])
@pytest.mark.parametrize("kind", MISSING)
def test_a_texture_that_cannot_be_read_is_a_warning_and_a_plain_colour(kind, content, folder):
    if content:
        (folder / "gone.png").write_bytes(content)
    with pytest.warns(PhysXWarning, match=r"gone\.png is left out"):
        assert seen(MISSING[kind](folder)) == 4 * [GREEN]


@pytest.mark.parametrize("mode", ["RGBA", "P", "I;16", "L"])
def test_images_of_any_mode_are_read(mode, folder):
    grey = (
        Image.fromarray(np.full((3, 5), 128 * 257, np.uint16))
        if mode == "I;16"
        else Image.new("L", (5, 3), 128).convert(mode)
    )
    grey.save(folder / "q.png")
    assert seen(usd(folder)) == 4 * [[128] * 3]


def test_a_material_goes_over_a_files_texture(folder):
    assert seen(usd(folder), material=lab.MaterialCfg(color=(0, 0, 1))) == 4 * [BLUE]


def test_subsets_and_the_colours_of_faces():
    stage, prim = dressed(SQUARE, HALVES)
    UsdGeom.Gprim(prim).CreateDisplayColorPrimvar("uniform").Set([(1, 0, 0), (0, 1, 0)])
    assert seen(stage)[::3] == [GREEN, RED]
    subset = UsdShade.MaterialBindingAPI.Apply(prim).CreateMaterialBindSubset("upper", [1])
    Wardrobe(prim.GetParent()).bind(subset.GetPrim(), Paint((0.0, 0.0, 1.0)))
    assert seen(stage)[::3] == [BLUE, RED]


def test_the_colours_of_a_ply_files_points_blend(tmp_path):
    colors = 255 * np.c_[(SQUARE[:, :2] + 1) / 2, np.zeros(4)]
    trimesh.Trimesh(SQUARE, HALVES, vertex_colors=colors.astype(np.uint8)).export(tmp_path / "m.ply")
    shares = 255 * np.array([(8.5, 23.5, 0), (24.5, 23.5, 0), (8.5, 7.5, 0), (24.5, 7.5, 0)]) / 32
    assert seen(urdf(tmp_path, MESH.replace("obj", "ply"))) == pytest.approx(shares, abs=0.51)


def test_authored_normals_are_kept():
    stage, prim = dressed(SQUARE, HALVES)
    UsdGeom.Mesh(prim).CreateNormalsAttr(4 * [(3, 0, 4)])
    with studio() as sim:
        sim.add_rigid_object(lab.RigidObjectCfg(uid="thing", fpath=stage))
        camera = from_above(sim, 4)
        sim.prepare()
        assert camera.read().normals.reshape(-1, 3) == pytest.approx(np.tile((0.6, 0, 0.8), (16, 1)), abs=1e-6)


def test_a_fine_texture_fades_to_its_mean_and_does_not_flicker(folder):
    with studio() as sim:
        material = lab.MaterialCfg(texture=folder / "q.png", texture_repeat=(97, 97))
        sim.add_terrain(lab.TerrainCfg(uid="floor", material=material))
        camera = from_above(sim)
        sim.prepare()
        assert np.abs(camera.read().color - 127.5).max() < 1


@pytest.fixture
def floors():
    with studio(3, arena_space=4) as sim:
        sim.add_terrain(
            lab.TerrainCfg(uid="floor", shape=lab.BoxCfg((20, 20, 0.01)), material=lab.MaterialCfg(color=(1, 0, 0)))
        )
        camera = from_above(sim)
        sim.prepare()
        yield sim, lambda: camera.read().color


def test_each_arena_has_its_own_colours_textures_and_lights_which_outlast_a_prepare(floors, folder):
    sim, read = floors
    sim.appearance.set_color("floor", [(0, 1, 0)], env_ids=[1])
    assert read()[:, 9, 9].tolist() == [RED, GREEN, RED]
    blue = np.array([[BLUE]], np.uint8)
    sim.appearance.set_texture("floor", [folder / "q.png", blue], [1, 0], repeat=1000, env_ids=[0, 2])
    sim.appearance.set_light("air", intensity=[1, 0.2, 1], color=[(1, 1, 1), (1, 1, 1), (1, 0, 1)])
    assert read()[:, 9, 9].tolist() == [BLUE, [0, 51, 0], [128, 0, 128]]
    before = read()
    sim.add_rigid_object(lab.RigidObjectCfg(uid="far", shape=lab.SphereCfg(0.1), init_pos=(0, 0, 9)))
    sim.prepare(), sim.reset()
    assert np.array_equal(read(), before)


def test_a_groups_name_stands_for_its_bodies():
    with studio() as sim:
        halves = [
            lab.RigidObjectCfg(uid=uid, shape=lab.BoxCfg((1, 2, 0.01)), init_pos=(x, 0, 0))
            for uid, x in (("left", -0.5), ("right", 0.5))
        ]
        sim.add_rigid_object_group(lab.RigidObjectGroupCfg(uid="both", rigid_objects=halves))
        camera = from_above(sim)
        sim.prepare()
        sim.appearance.set_color("both", (1, 0, 0)), sim.appearance.set_color("both/right", (0, 0, 1))
        assert quarters(camera.read().color[0]) == 2 * [RED, BLUE]


def test_each_arena_has_its_own_camera_and_sun():
    with studio(2, ground=True, lit=False) as sim:
        sim.add_light(lab.LightCfg(uid="sun"))
        camera = from_above(sim, 5)
        sim.prepare()
        camera.set_offset([(3, 0, 4)], look_at=(0, 0, 0), env_ids=[1])
        sim.appearance.set_light("sun", direction=[(0, 0, -2), (0.6, 0, -0.8)])
        picture = camera.read()
        assert picture.depth[:, 2, 2] == pytest.approx([2, 5]) and picture.pose[1, :3].tolist() == [3, 0, 4]
        assert picture.color[:, 2, 2, 0].tolist() == [153, 122]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda it: it.set_color("flor", (0, 0, 0)), "there are floor"),
        (lambda it: it.set_color("floor", (0, 255, 0)), "from 0 to 1"),
        (lambda it: it.set_color("floor", (0, np.nan, 0)), "finite"),
        (lambda it: it.set_texture("floor", "q.png"), "a list of image files"),
        (lambda it: it.set_texture("floor", ["q.png"], 1), "indices into the 1 textures"),
        (lambda it: it.set_texture("floor", [np.zeros((4, 4, 3))]), "uint8"),
        (lambda it: it.set_light("sun", intensity=1), "there are air"),
        (lambda it: it.set_light("air", direction=(0, 0, 1)), "has no direction"),
        (lambda it: it.set_light("air", color=(0, 0, 0), intensity=-1), "intensity must be"),
    ],
)
def test_a_bad_change_is_named_and_changes_nothing(floors, change, cause):
    sim, read = floors
    with pytest.raises(PhysXError, match=cause):
        change(sim.appearance)
    assert (read() == RED).all()


def test_a_tasks_events_draw_looks_by_its_seed(folder):
    def pictures(seed, **event):
        eye = lab.CameraCfg(uid="eye", width=8, height=8, offset_pos=(0, -3, 1), look_at=(0, 0, 0))
        cfg = lab.TaskCfg(
            scene=[lab.RobotCfg(uid="robot", fpath=arm()), eye],
            actions={"arm": lab.ActionTermCfg("joint_position")},
            observations={"policy": {"joints": lab.ObservationTermCfg("joint_position")}},
            events={"look": lab.EventTermCfg(**event)},
        )
        with closing(lab.ManagedEnv(3, cfg=cfg, device="cpu")) as env:
            env.reset(seed=seed)
            return [picture.tobytes() for picture in env.sim.get_sensor("eye").read().color]

    for func, params in (
        ("randomize_color", {"name": "ground"}),
        ("randomize_texture", {"name": "ground", "textures": [str(folder / "q.png")], "repeat": (0.1, 1)}),
        ("randomize_light", {"shift": 0.3, "tint": 0.2}),
        ("randomize_camera", {"sensor": "eye", "shift": 0.3, "turn": 0.5}),
    ):
        first = pictures(0, func=func, params=params)
        assert len(set(first)) == 3 and first == pictures(0, func=func, params=params) != pictures(
            1, func=func, params=params
        )


@pytest.mark.parametrize("image", ['"my q.png"', "my q.png ", "-s 1 1 1 -o 0 0 0 my q.png", "-clamp on -bm 0.5 q.png"])
def test_a_materials_file_is_read_as_people_save_it(image, folder):
    (folder / "my q.png").write_bytes((folder / "q.png").read_bytes())
    path = obj(folder, image)
    (folder / "m.mtl").write_text((folder / "m.mtl").read_text(), "utf-8-sig", newline="\r\n")
    assert seen(lab.MeshCfg(path)) == MIRRORED


@pytest.mark.parametrize(("image", "lost"), [("-s 2 2 1 q.png", "the -s"), ("gone.exr", "gone.exr"), ("", "m.mtl")])
def test_what_a_materials_file_loses_is_a_warning(image, lost, folder):
    path = obj(folder, image)
    if not image:
        (folder / "m.mtl").unlink()
    with pytest.warns(PhysXWarning, match=lost):
        seen(lab.MeshCfg(path))


def test_one_object_has_several_materials_and_its_coordinates_take_any_texture(folder):
    path = obj(folder)
    (folder / "m.mtl").write_text("newmtl a\nKd 0 1 0\nnewmtl b\nKd 1 0 0\n")
    assert seen(lab.MeshCfg(path), material=lab.MaterialCfg(texture=folder / "q.png")) == MIRRORED
    path.write_text(path.read_text().replace("4/4\n", "4/4\nusemtl b\n"))
    assert seen(lab.MeshCfg(path)) == seen(urdf(folder, '<geometry><mesh filename="m.obj"/></geometry>')) == 4 * [GREEN]
