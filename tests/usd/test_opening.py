import zipfile

import pytest
from pxr import Sdf, Usd

from ovphysx import PhysX, Recorder
from ovphysx.tensors.errors import PhysXFileNotFoundError, PhysXTypeError, PhysXValueError
from ovphysx.usd import describe, open_stage
from tests.usd.authoring import BOTH, prim, stage, text


def ball(radius):
    return text(prim("Sphere", "ball", BOTH, f"double radius = {radius}"))


def referencing(asset, arc="references"):
    return text(prim("", "ball", BOTH, metadata=f"{arc} = @{asset}@</ball>"))


def radii(source):
    return describe(open_stage(source)).colliders["radius"].tolist()


def package(path, radius):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("root.usda", referencing("./parts/middle.usda"))
        archive.writestr("parts/middle.usda", referencing("./ball.usda", "payload"))
        archive.writestr("parts/ball.usda", ball(radius))


@pytest.mark.parametrize("suffix", [".usda", ".usdc", ".usd"])
def test_formats_load(tmp_path, suffix):
    stage(prim("Sphere", "ball", BOTH)).Export(str(tmp_path / f"scene{suffix}"))
    assert radii(tmp_path / f"scene{suffix}") == [1]


@pytest.mark.parametrize(
    ("name", "prefix", "encoding"),
    [
        ("a.usda", "", "utf-8-sig"),
        ("a.usda", "\r\n", "utf-8"),
        ("a.usd", "\n", "utf-8-sig"),
        ("a.usdc", "", "utf-8"),
        ("a b é 模型.USDA", "", "utf-8"),
    ],
)
def test_text_in_other_forms_loads_with_its_relative_references(tmp_path, capfd, name, prefix, encoding):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / name).write_text(prefix + ball(3), encoding)
    (tmp_path / name).write_text(prefix + referencing(f"./parts/{name}"), encoding)
    assert radii(tmp_path / name) == [3]
    assert capfd.readouterr().err == ""


def binary(content, folder):
    (folder / "text.usda").write_text(content)
    Sdf.Layer.OpenAsAnonymous(str(folder / "text.usda")).Export(str(folder / "binary.usdc"))
    return (folder / "binary.usdc").read_bytes()


FORMS = {
    "windows": ("a.usda", lambda content, _: ("\n" + content).replace("\n", "\r\n").encode("utf-8-sig")),
    "accents": ("a.usda", lambda content, _: (content + "# Größe\n").encode()),
    "text as usdc": ("a.USDC", lambda content, _: content.encode()),
    "binary as usda": ("a.usda", binary),
}
ARCS = {
    "references": referencing,
    "payload": lambda asset: referencing(asset, "payload"),
    "subLayers": lambda asset: text(header=f"subLayers = [@{asset}@]"),
}


@pytest.mark.parametrize("arc", ARCS)
@pytest.mark.parametrize("form", FORMS)
def test_other_forms_and_backslashes_reach_the_stage_and_the_recording(tmp_path, capfd, form, arc):
    name, encode = FORMS[form]
    (tmp_path / "my parts").mkdir()
    (tmp_path / "my parts" / name).write_bytes(encode(ball(3), tmp_path))
    (tmp_path / name).write_bytes(encode(ARCS[arc](f".\\my parts\\{name}"), tmp_path))
    with PhysX(device="cpu") as physx:
        handle, _ = physx.add_usd(tmp_path / name)
        with Recorder(physx, tmp_path / "out.usda"):
            physx.step(0.01)
        assert radii(physx.get_stage(handle)) == radii(tmp_path / "out.usda") == [3]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("opened", ["a.usda", "root.usda"])
@pytest.mark.parametrize(
    ("encoding", "cause"),
    [
        ("latin-1", "line 2 is not UTF-8; save"),
        *((f"utf-16{order}", "UTF-8, not UTF-16") for order in ("", "le", "be")),
    ],
)
def test_text_that_is_not_utf8_is_refused_with_its_name_and_the_remedy(tmp_path, opened, encoding, cause):
    (tmp_path / "a.usda").write_text(ball(3).replace("\n", "\n# Größe\n", 1), encoding)
    (tmp_path / "root.usda").write_text(referencing("./a.usda"))
    with pytest.raises(PhysXValueError, match=rf"a\.usda: .*{cause}"):
        open_stage(tmp_path / opened)


def test_a_chain_of_files_may_be_longer_than_python_recurses(tmp_path):
    for number in range(500):
        (tmp_path / f"{number}.usda").write_text(referencing(f"./{number + 1}.usda"))
    (tmp_path / "500.usda").write_text(ball(3))
    assert radii(tmp_path / "0.usda") == [3]


def test_a_syntax_error_that_quotes_bytes_of_another_encoding_is_a_plain_error(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.usdz", "w") as archive:
        archive.writestr("root.usda", ball("größe").encode("latin-1"))
    with pytest.raises(PhysXValueError, match=r"a\.usdz: cannot be read.*gr"):
        open_stage(tmp_path / "a.usdz")


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_other_line_ends_load(tmp_path, line_end):
    (tmp_path / "a.usda").write_text(ball(3), newline=line_end)
    assert radii(tmp_path / "a.usda") == [3]


@pytest.mark.parametrize("root", [referencing("ball.usda"), text(header="subLayers = [@./ball.usda@]")])
def test_rewritten_files_are_read_afresh_and_other_stages_are_left_alone(tmp_path, root):
    part, scene = tmp_path / "ball.usda", tmp_path / "scene.usda"
    part.write_text(ball(1))
    scene.write_text(root)
    ours, theirs = open_stage(scene), Usd.Stage.Open(str(scene))
    theirs.GetPrimAtPath("/ball").GetAttribute("radius").Set(7)
    part.write_text(ball(2))
    assert (radii(scene), radii(part), radii(ours), radii(theirs)) == ([2], [2], [1], [7])


def test_a_rewritten_package_is_read_afresh(tmp_path):
    package(tmp_path / "old.usdz", 1)
    old = open_stage(tmp_path / "old.usdz")
    package(tmp_path / "new.usdz", 2)
    (tmp_path / "new.usdz").replace(tmp_path / "old.usdz")
    assert (radii(tmp_path / "old.usdz"), radii(old)) == ([2], [1])


def test_a_live_stage_is_returned_and_never_changed():
    live = stage(prim("Sphere", "ball", BOTH))
    before = [layer.ExportToString() for layer in live.GetLayerStack()]
    assert open_stage(live) is live
    describe(live)
    assert [layer.ExportToString() for layer in live.GetLayerStack()] == before


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.usda", "", "empty"),
        ("a.usdc", "version https://git-lfs.github.com/spec/v1\n", "LFS"),
        ("a.usd", "<robot/>", "not a USD file"),
        ("a.sdf", ball(1), r"\.usda"),
        ("a.usda", ball(1)[:-8], "cannot be read"),
        ("a.usda", "\n" + ball(1)[:-8], "cannot be read"),
        ("a.usda", referencing("./absent.usda"), "absent.usda"),
        ("a.usda", referencing("./absent.usda", "payload"), "absent.usda"),
        ("a.usda", text(header="subLayers = [@./absent.usda@]"), "absent.usda"),
        ("a.usda", text(header="subLayers = [@./a.usda@]"), "does not compose"),
        ("a.usda", referencing("./a.usda"), "does not compose"),
        ("a.usda", referencing("./pointer.usd"), "pointer.usd.*LFS"),
        ("a.usda", referencing("pointer.usd"), "pointer.usd.*LFS"),
        ("a.usda", text(header="subLayers = [@.\\pointer.usd@]"), "pointer.usd.*LFS"),
        ("a.usda", referencing("https://assets.invalid/b.usd"), "https://assets.invalid/b.usd: is a URL"),
        ("a.usda", text(header="subLayers = [@omniverse://a.invalid/b.usd@]"), "//a.invalid/b.usd: is a URL"),
    ],
)
def test_a_bad_file_is_one_line_that_names_it(tmp_path, capfd, name, content, cause):
    (tmp_path / "pointer.usd").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / name).write_text(content)
    with pytest.raises(PhysXValueError, match=cause) as error:
        open_stage(tmp_path / name)
    assert str(error.value).startswith(str(tmp_path / name))
    assert "\n" not in str(error.value) and "SDF_FORMAT_ARGS" not in str(error.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("name", ["a.usdc", "a.usdz"])
def test_a_truncated_binary_file_is_refused(tmp_path, capfd, name, share):
    stage(prim("Sphere", "ball", BOTH)).Export(str(tmp_path / "a.usdc"))
    package(tmp_path / "a.usdz", 1)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * share)])
    with pytest.raises(PhysXValueError, match=name):
        open_stage(tmp_path / name)
    assert capfd.readouterr().err == ""


def test_many_broken_references_stay_off_stderr(tmp_path, capfd):
    prims = [prim("Xform", f"p{i}", metadata=f"references = @./absent{i}.usda@") for i in range(200)]
    (tmp_path / "a.usda").write_text(text(*prims))
    with pytest.raises(PhysXValueError, match="absent"):
        open_stage(tmp_path / "a.usda")
    assert capfd.readouterr().err == ""


def test_missing_textures_shaders_and_unselected_variants_are_no_error(tmp_path):
    variants = 'variantSet "look" = {\n"a" {\n}\n"b" (references = @./absent.usda@) {\n}\n}'
    selection = 'variants = {\nstring look = "a"\n}\nvariantSets = "look"'
    lines = "asset texture = @./absent.png@", variants, prim("Material", "m", metadata="references = @./a.mtlx@")
    (tmp_path / "a.usda").write_text(text(prim("Sphere", "ball", BOTH, *lines, metadata=selection)))
    assert radii(tmp_path / "a.usda") == [1]


def test_sources_that_are_no_file(tmp_path):
    with pytest.raises(PhysXFileNotFoundError, match=r"absent\.usda"):
        open_stage(tmp_path / "absent.usda")
    with pytest.raises(PhysXFileNotFoundError, match="is a URL"):
        open_stage("https://assets.invalid/a.usd")
    with pytest.raises(PhysXValueError, match="directory"):
        open_stage(tmp_path)
    with pytest.raises(PhysXTypeError, match="Layer"):
        open_stage(Sdf.Layer.CreateAnonymous())
    with pytest.raises(PhysXValueError, match=r"absent\.usda"):
        open_stage(stage(prim("Xform", "a", metadata="references = @./absent.usda@")))
