"""Just under a limit a stage loads and steps. Past it, it is refused before its memory is spent."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from pxr import Sdf, Usd

from ovphysx import PhysX, Recorder, TensorType, limits
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd import describe, open_stage
from ovphysx.usd.visuals import Visuals
from tests.usd.authoring import BOTH, COLLIDER, load, prim, stage, text
from tests.usd.jointing import ROOT, joint, link

UNDER_A_CAP = """
import json, resource, sys
from ovphysx import PhysXError
from ovphysx.usd import describe, open_stage

describe(open_stage(sys.argv[1]))  # starts the libraries' threads, whose stacks count
with open("/proc/self/statm") as status:
    cap = int(status.read().split()[0]) * resource.getpagesize() + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[2:]:
    try:
        describe(open_stage(path))
    except PhysXError as error:
        print(json.dumps(str(error)))
"""


def nested(levels):
    return 'def Xform "a" {\n' * (levels - 1) + prim("Sphere", "ball", BOTH) + "}\n" * (levels - 1)


def instancers(schemas, levels, count, prototypes=1):
    """Each holds `count` instances of the one before it, which it reaches by several prototypes."""
    prims = [prim("Sphere", "p0", schemas)]
    for level in range(1, levels + 1):
        names = [f"p{level - 1}"] if prototypes == 1 else [f"p{level}_{number}" for number in range(prototypes)]
        arrays = f"int[] protoIndices = {[0] * count}", f"point3f[] positions = {[(0, 0, 0)] * count}"
        targets = ", ".join(f"</{name}>" for name in names)
        prims.append(prim("PointInstancer", f"p{level}", "", f"rel prototypes = [{targets}]", *arrays))
        if prototypes > 1:
            prims += [prim("PointInstancer", name, "", f"rel prototypes = </p{level - 1}>") for name in names]
    return "".join(prims)


def scenegraph_instances(levels):
    prims = [prim("Xform", "p0", "", prim("Sphere", "ball", BOTH), specifier="class")]
    for level in range(1, levels + 1):
        arc = f"instanceable = true\nreferences = </p{level - 1}>"
        children = [prim("Xform", f"c{number}", metadata=arc) for number in range(10)]
        prims.append(prim("Xform", f"p{level}", "", *children, specifier="def" if level == levels else "class"))
    return "".join(prims)


def chain(ball_joints, hinges):
    kinds = ["Spherical"] * ball_joints + ["Revolute"] * hinges
    links = [link(f"l{number}", (number, 0, 0)) for number in range(len(kinds))]
    joints = [
        joint(kind, f"j{number}", f"l{number - 1}" if number else None, f"l{number}", at0=(min(number, 1), 0, 0))
        for number, kind in enumerate(kinds)
    ]
    return prim("Xform", "robot", ROOT, *links, *joints)


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_small_files_that_stand_for_huge_scenes_are_refused_under_a_memory_cap(tmp_path):
    cases = [
        (instancers(BOTH, 3, 1000), "/p3: brings the point instances to 1,000,000,000 bodies"),
        (instancers(COLLIDER, 3, 1000), "/p3: brings the point instances to 1,000,000,000 colliders"),
        (instancers(BOTH, 30, 1, prototypes=3), "prims, and the limit is 16,777,216"),
        (scenegraph_instances(12), "has 2,111,111,111,111 prims"),
        (prim("Mesh", "m", COLLIDER, "int[] faceVertexCounts = [2000000002]"), "/m: has 2,000,000,000 triangles"),
        (nested(50_000), "has 50,000 levels of nesting"),
        (prim("Xform", "a", "", f"float[] x = {'[' * 200_000}1{']' * 200_000}"), "has 200,000 levels of nesting"),
        (prim("Xform", "a", "", f"float3 x = {'(' * 200_000}1{')' * 200_000}"), "has 200,000 levels of nesting"),
    ]
    files = [tmp_path / f"{number}.usda" for number in range(len(cases) + 1)]
    for file, content in zip(files, [nested(1), *(content for content, _ in cases)], strict=True):
        file.write_text(text(content))
    run = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *files], capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")
    for line, (_, cause) in zip(run.stdout.splitlines(), cases, strict=True):
        assert cause in json.loads(line)


def test_the_deepest_body_falls_and_is_written_recorded_and_drawn(tmp_path):
    (tmp_path / "deep.usda").write_text(text(nested(limits.NESTING.most)))
    with PhysX(device="cpu") as physx:
        handle, _ = physx.add_usd(tmp_path / "deep.usda")
        with Recorder(physx, tmp_path / "out.usdc"):
            physx.step(0.1)
        physx.write_to_stage()
        written = Visuals(physx.get_stage(handle))
    recorded = Visuals(Usd.Stage.Open(str(tmp_path / "out.usdc")))
    assert recorded.may_move() == [True]
    assert recorded.poses(recorded.end)[0, 2] == pytest.approx(written.poses(0)[0, 2]) and written.poses(0)[0, 2] < 0


@pytest.mark.parametrize("arc", ["references", "payload"])
def test_text_that_is_referred_to_is_refused_before_it_is_parsed(tmp_path, arc):
    (tmp_path / "deep.usda").write_text(text(nested(limits.NESTING.most + 1)))
    (tmp_path / "root.usda").write_text(text(f'def "a" ({arc} = @./deep.usda@</a>) {{}}'))
    with pytest.raises(PhysXValueError, match=r"deep\.usda: has 1,001 levels of nesting"):
        open_stage(tmp_path / "root.usda")


@pytest.mark.parametrize("root", [None, "./deep.usda", "./inner.usdz", "./inner.usdz[deep.usda]"])
def test_text_inside_a_package_is_refused_before_it_is_parsed(tmp_path, root):
    deep = text(nested(limits.NESTING.most + 1))
    with zipfile.ZipFile(tmp_path / "inner.usdz", "w") as archive:
        archive.writestr("deep.usda", deep)
    with zipfile.ZipFile(tmp_path / "outer.usdz", "w") as archive:
        if root:
            archive.writestr("root.usda", text(header=f"subLayers = [@{root}@]"))
        archive.writestr("deep.usda", deep)
        archive.write(tmp_path / "inner.usdz", "inner.usdz")
    with pytest.raises(PhysXValueError, match=r"deep\.usda\]+: has 1,001 levels of nesting"):
        open_stage(tmp_path / "outer.usdz")


@pytest.mark.parametrize(
    "form",
    ["# %s", "// %s", "/*\n%s\n*/", 'string s = "\\"%s"', "string s = '%s'", 'string s = """\n%s"""', "asset a = @%s@"],
)
def test_brackets_in_strings_and_comments_are_no_nesting(tmp_path, form):
    (tmp_path / "a.usda").write_text(text(prim("Sphere", "ball", BOTH, form % ("{[(" * 2000))))
    assert len(describe(open_stage(tmp_path / "a.usda")).bodies) == 1


def test_a_live_stage_one_level_deeper_is_refused():
    live = stage()
    live.DefinePrim(Sdf.Path("/a" * (limits.NESTING.most + 1)))
    with pytest.raises(PhysXValueError, match=r"^/a/a.{,420} 1,001 levels of nesting"):
        describe(live)


def test_instancers_may_be_nested_deeper_than_python_recurses():
    assert load(instancers(BOTH, 400, 1)).bodies["path"].tolist() == ["/p400" + "[0]" * 400]


def test_the_longest_chain_swings_and_a_longer_one_is_refused():
    ball_joints, hinges = divmod(limits.DEGREES_OF_FREEDOM.most, 3)
    with PhysX(device="cpu") as physx:
        physx.add_usd(stage(chain(ball_joints, hinges)))
        physx.step(0.01)
        binding = physx.create_tensor_binding("/robot", tensor_type=TensorType.ARTICULATION_DOF_VELOCITY)
        speeds = binding.read(np.empty(binding.shape, np.float32))
    assert speeds.shape == (1, 2048) and np.isfinite(speeds).all() and speeds.any()
    with pytest.raises(PhysXValueError, match="/robot: has 2,049 degrees of freedom"):
        load(chain(ball_joints, hinges + 1))
