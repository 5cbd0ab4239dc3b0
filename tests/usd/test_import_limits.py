"""A small file that asks for more than a scene may hold is refused before the memory is spent."""

import subprocess
import sys

import pytest

PROGRAM = """
import resource, sys
import mujoco, trimesh, yourdfpy
from ovphysx import PhysXError
from ovphysx.usd import open_stage

with open("/proc/self/statm") as file:
    used = int(file.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
for name in sys.argv[1:]:
    try:
        open_stage(name)
    except PhysXError as error:
        print(error)
"""
ENTITIES = "".join(f'<!ENTITY e{level + 1} "{10 * f"&e{level};"}">' for level in range(12))
COPIES = 2 * '<replicate count="10000">' + "{}" + 2 * "</replicate>"
LINK = '<link name="{1}"/><joint name="{1}" type="spherical"><parent link="{0}"/><child link="{1}"/></joint>'
BALL = '<body><joint type="ball"/><geom size="1"/></body>'
FILES = {
    "deep.urdf": ("<robot>" + 200_000 * "<gazebo>", "1,001 levels of nesting"),
    "entities.urdf": (f'<!DOCTYPE r [<!ENTITY e0 "{999 * "a"}">{ENTITIES}]><robot name="&e12;"/>', "amplification"),
    "mesh.urdf": (
        '<robot><link name="a"><visual><geometry><mesh filename="huge.stl"/></geometry></visual></link></robot>',
        "40,000,000 triangles",
    ),
    "long.urdf": (
        '<robot><link name="0"><visual><geometry><mesh filename="never_read.stl"/></geometry></visual></link>'
        + "".join(LINK.format(number, number + 1) for number in range(683))
        + "</robot>",
        "2,049 degrees of freedom",
    ),
    "wide.xml": (
        f"<mujoco><worldbody><body>{683 * BALL}</body></worldbody></mujoco>",
        "2,049 degrees of freedom",
    ),
    "deep.xml": (f"<mujoco>{900 * '<body>'}{900 * '</body>'}</mujoco>", "501 levels of nesting"),
    "bodies.xml": (f"<mujoco><worldbody>{COPIES.format('<body/>')}</worldbody></mujoco>", "100,000,000 bodies"),
    "geoms.xml": (f"<mujoco><worldbody>{COPIES.format('<geom/>')}</worldbody></mujoco>", "100,000,000 colliders"),
    "hills.xml": ('<mujoco><asset><hfield nrow="30001" ncol="30001"/></asset></mujoco>', "1,800,000,000 triangles"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="caps its address space")
def test_each_is_refused_in_one_line_under_a_memory_cap(tmp_path):
    for library in ("mujoco", "yourdfpy"):
        pytest.importorskip(library)
    for name, (text, _) in FILES.items():
        (tmp_path / name).write_text(text)
    with (tmp_path / "huge.stl").open("wb") as file:
        file.write(bytes(80) + (40_000_000).to_bytes(4, "little"))
        file.truncate(84 + 50 * 40_000_000)  # sparse
    lines = subprocess.check_output([sys.executable, "-c", PROGRAM, *FILES], cwd=tmp_path, text=True).splitlines()
    for line, (name, (_, cause)) in zip(lines, FILES.items(), strict=True):
        assert line.startswith(f"{name}: ") and cause in line
