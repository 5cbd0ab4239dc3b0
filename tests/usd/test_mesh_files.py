"""Mesh files as other locales, exporters and transfers leave them, named by a URDF or by an MJCF model."""

import re
from pathlib import Path

import pytest

from ovphysx import PhysXError
from ovphysx.usd import describe, open_stage

trimesh = pytest.importorskip("trimesh")

MODELS = {
    "yourdfpy": '<robot><link name="a"><collision>'
    '<geometry><mesh filename="{}"/></geometry></collision></link></robot>',
    "mujoco": '<mujoco><asset><mesh name="m" file="{}"/></asset>'
    '<worldbody><body><freejoint/><geom type="mesh" mesh="m"/></body></worldbody></mujoco>',
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cube(kind, **options):
    """Of 1 kg, at the density of water."""
    content = trimesh.creation.box((0.1, 0.1, 0.1)).export(file_type=kind, **options)
    return content.encode() if isinstance(content, str) else content


def mass_of(name, content, reader="yourdfpy"):
    pytest.importorskip(reader)
    Path(name).write_bytes(content)
    Path("model.xml").write_text(MODELS[reader].format(name))
    return describe(open_stage("model.xml")).bodies["mass"][0]


def with_commas(content):
    return re.sub(rb"(?<=0)\.(?=0[45])", b",", content)


@pytest.mark.parametrize(
    ("name", "content", "reader"),
    [
        ("a.obj", cube("obj"), "yourdfpy"),
        ("a.obj", cube("obj"), "mujoco"),
        ("a.stl", cube("stl_ascii"), "yourdfpy"),
        ("a.dae", cube("dae"), "yourdfpy"),
        ("a.ply", cube("ply", encoding="ascii"), "yourdfpy"),
        ("a.off", cube("off"), "yourdfpy"),
    ],
    ids=range(6),
)
def test_a_decimal_comma_is_named_as_the_cause(name, content, reader):
    assert mass_of(name, content, reader) == pytest.approx(1, rel=1e-5)
    with pytest.raises(PhysXError, match=rf"{name}: .* has -0,0\d+, but numbers need a decimal point"):
        mass_of(name, with_commas(content), reader)


def test_a_comma_in_a_name_or_a_comment_is_no_number():
    assert mass_of("a.obj", b"# scaled by 0,5\no part 1,2\n" + cube("obj")) == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize(
    ("unit", "cause"), [("0,001", "decimal point"), ("mm", "positive"), ("0", "positive"), ("-1", "positive")]
)
def test_a_collada_unit_that_cannot_be_read_is_never_taken_for_a_metre(unit, cause):
    content = cube("dae").replace(b"<up_axis>", f'<unit meter="{unit}"/><up_axis>'.encode())
    with pytest.raises(PhysXError, match=rf'a\.dae: .*<unit meter="{unit}">.*{cause}'):
        mass_of("a.dae", content)


@pytest.mark.parametrize("reader", MODELS)
@pytest.mark.parametrize("spare", [b"\r\n", b"\x1a", bytes(340)], ids=len)
@pytest.mark.parametrize("title", [b"solid", bytes(5)], ids=["titled", "blank"])
def test_padding_after_a_binary_stl_is_no_part_of_it(reader, spare, title):
    assert mass_of("a.stl", title + cube("stl")[5:] + spare, reader) == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize("reader", MODELS)
@pytest.mark.parametrize("count", [0, 11, 13])
def test_a_binary_stl_that_miscounts_its_triangles_loses_none_in_silence(reader, count):
    content = cube("stl")
    with pytest.raises(PhysXError, match=f"counts {count} triangles, but it holds 12"):
        mass_of("a.stl", content[:80] + count.to_bytes(4, "little") + content[84:], reader)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_text_stl_is_read_however_it_was_saved(encoding):
    text = cube("stl_ascii").decode().replace("solid", "solid Würfel").replace("\n", "\r")
    assert mass_of("a.stl", text.encode(encoding)) == pytest.approx(1, rel=1e-5)


def test_a_collada_file_is_read_with_a_comment_in_another_encoding():
    content = cube("dae").replace(b"<up_axis>", "<!-- Größe --><up_axis>".encode("latin-1"))
    assert mass_of("a.dae", content) == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize(("name", "kind"), [("a.stl", "stl_ascii"), ("a.obj", "obj"), ("a.dae", "dae")])
def test_a_mesh_in_utf16_is_refused_with_the_remedy(name, kind):
    with pytest.raises(PhysXError, match=f"{name}: .*UTF-16; save it as UTF-8"):
        mass_of(name, cube(kind).decode().encode("utf-16"))
