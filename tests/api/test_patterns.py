import pytest
from pxr import Sdf

from tests.api.helpers import env, refused, space
from tests.scenes import bind

PATHS = ["/a/cube", "/a/cube_1", "/a/cube_2", "/a/arm/hand", "/a/arm/tool/cube", "/b/ball", "/b/cube", "/top"]


@pytest.fixture(scope="module")
def physx():
    with space(*PATHS).simulate() as physx:
        yield physx


@pytest.mark.parametrize(
    ("pattern", "rows"),
    [
        ("/**", range(8)),
        ("/**/**/*", range(8)),
        ("/*", [7]),
        ("/a/*", [0, 1, 2]),
        ("/*/*", [0, 1, 2, 5, 6]),
        ("/a/**", range(5)),
        ("/a/cube", [0, 4]),
        ("/cube", [0, 4, 6]),
        ("/a/cube*", [0, 1, 2, 4]),
        ("/a/cube_?", [1, 2]),
        ("/a/cube_[2-9]", [2]),
        ("/a/cube_[!2]", [1]),
        ("/(a|b)/(hand|ball)", [3, 5]),
        ("/a/cube(|_1)", [0, 1, 4]),
        ("/**/tool/*", [4]),
        ("/a/**/arm/hand", [3]),
        ("/arm/hand", []),
        ("/a?cube", []),
        ("/a[!x]cube", []),
        ("/a/cub", []),
        ("/a/arm", []),
        ("/a/cube/shape", []),
    ],
)
def test_a_pattern_matches_level_by_level_and_its_last_name_at_any_depth(physx, pattern, rows):
    assert bind(physx, "POSE", pattern).prim_paths == [PATHS[row] for row in rows]


@pytest.mark.parametrize(
    "pattern", ["", "cube", "/", "/a/", "/a//b", "/[0-9", "/a]", "/[]", "/[9-0]", "/(a|b", "/a)", "/a**", "/a_.*", 3]
)
def test_a_malformed_pattern_is_refused(physx, pattern):
    with refused(physx, "pattern"):
        physx.create_tensor_binding(pattern)


def test_no_match_is_an_empty_binding_unless_asked_to_raise(physx):
    binding = physx.create_tensor_binding("/nothing")
    binding.write(binding.read())
    assert (binding.count, binding.read().shape, binding.view().shape) == (0, (0, 7), (0, 7))
    with refused(physx, "/nothing"):
        physx.create_tensor_binding("/nothing", raise_if_empty=True)


def test_prim_paths_keep_their_order(physx):
    binding = physx.create_tensor_binding(prim_paths=["/top", Sdf.Path("/a/cube"), "/b/ball"])
    assert binding.prim_paths == ["/top", "/a/cube", "/b/ball"]
    assert binding.read()[:, 0].tolist() == [7, 0, 5]


def test_rows_come_by_world_then_in_stage_order():
    physx = space("zebra", "ant").simulate()
    physx.clone(env(0), [env(1), env(10), env(2)], env_ids=[3, 1, 2])
    binding = bind(physx, "POSE", "/World/envs/*/*")
    assert binding.prim_paths == [f"{env(i)}/{name}" for i in (0, 10, 2, 1) for name in ("zebra", "ant")]
    assert binding.worlds.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
