import itertools

import numpy as np
import pytest
from pxr import UsdPhysics

from tests.scenes import Scene, sphere
from tests.usd.authoring import BODY, BOTH, COLLIDER, load, prim, warned


def targets(paths):
    return "[" + ", ".join(f"<{path}>" for path in paths) + "]"


def group(name, includes, filters=(), *lines):
    members = f"rel collection:colliders:includes = {targets(includes)}"
    return prim("PhysicsCollisionGroup", name, "", members, f"rel physics:filteredGroups = {targets(filters)}", *lines)


def collide(scene):
    """Which colliders the groups let touch."""
    return scene.groups_collide[np.ix_(scene.colliders["group"], scene.colliders["group"])]


@pytest.mark.parametrize("seed", range(10))
def test_groups_agree_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    members, filters, inverted = rng.random((5, 12)) < 0.2, rng.random((5, 5)) < 0.3, rng.random(5) < 0.3
    groups = [
        group(
            f"g{g}",
            [f"/c{i}" for i in np.flatnonzero(members[g])],
            [f"/g{i}" for i in np.flatnonzero(filters[g])],
            f"bool physics:invertFilteredGroups = {int(inverted[g])}",
        )
        for g in range(5)
    ]
    scene = load(*(prim("Cube", f"c{i}", BOTH) for i in range(12)), *groups)

    def refuses(a, b):
        return any(members[g, a] and (filters[g] & members[:, b]).any() != inverted[g] for g in range(5))

    for a, b in itertools.product(range(12), repeat=2):
        assert collide(scene)[a, b] == (not refuses(a, b) and not refuses(b, a))
    assert ((scene.colliders["group"] == 0) == ~members.any(axis=0)).all()


@pytest.mark.parametrize("groups", [3, 70])
def test_a_large_world_finds_the_pairs_that_its_groups_allow(groups):
    """Its tree skips the nodes that hold no group to collide with."""
    rng, scene = np.random.default_rng(groups), Scene(gravity=(0, 0, 0), ground=False)
    places = rng.uniform(0, 1, (700, 3))
    members = (groups * places[:, 0]).astype(int)
    allowed = np.triu(rng.random((groups, groups)) < 0.3) | np.eye(groups, k=1, dtype=bool)
    allowed |= allowed.T
    balls = [scene.body(f"ball_{i}", sphere(0.05), place).GetPath() for i, place in enumerate(places)]
    for index in range(groups):
        one = UsdPhysics.CollisionGroup.Define(scene.stage, f"/World/g{index}")
        one.GetCollidersCollectionAPI().CreateIncludesRel().SetTargets(
            [balls[i] for i in np.flatnonzero(members == index)]
        )
        one.CreateFilteredGroupsRel().SetTargets([f"/World/g{other}" for other in np.flatnonzero(~allowed[index])])
    physx = scene.simulate()
    physx.step(1e-6)
    overlap = np.linalg.norm(places[:, None] - places, axis=2) < 0.1 + 5e-6  # what is this near touches
    assert physx.get_solver_stats().contact_pairs == np.triu(overlap & allowed[np.ix_(members, members)], 1).sum()


def test_merged_groups_share_members_and_filters():
    merge = 'string physics:mergeGroup = "one"'
    groups = group("g0", ["/a"], ["/g2"], merge), group("g1", ["/b"], [], merge), group("g2", ["/c"])
    scene = load(*(prim("Cube", name, BOTH) for name in "abc"), *groups)
    assert collide(scene).tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("includes", "line", "expected"),
    [
        (["/a"], "", [1, 1, 1, 0]),
        ([], "uniform bool collection:colliders:includeRoot = 1", [1, 1, 1, 1]),
        (["/a", "/a/b/y"], "rel collection:colliders:excludes = </a/b>", [1, 0, 1, 0]),
        (["/a", "/a/b/y"], 'uniform token collection:colliders:expansionRule = "explicitOnly"', [0, 0, 1, 0]),
        ([], 'uniform pathExpression collection:colliders:membershipExpression = "//x"', [1, 1, 0, 0]),
    ],
)
def test_collection_rules(includes, line, expected):
    x, y = prim("Cube", "x", COLLIDER), prim("Cube", "y", COLLIDER)
    tree = prim("Xform", "a", "", x, prim("Xform", "b", "", x, y))
    scene = load(tree, prim("Cube", "ab", COLLIDER), group("g", includes, [], line))
    assert scene.colliders["group"].tolist() == expected


def test_a_thousand_groups():
    count = 1000
    bodies = [prim("Cube", f"c{i}", BOTH) for i in range(count)]
    invert = "bool physics:invertFilteredGroups = 1"
    scene = load(*bodies, *(group(f"g{i}", [f"/c{i}"], [f"/g{i}"], invert) for i in range(count)))
    assert (collide(scene) == np.eye(count)).all()


def test_filtered_pairs_expand_to_colliders():
    def pairs(*paths):
        return f"rel physics:filteredPairs = {targets(paths)}"

    x, y = prim("Cube", "x", COLLIDER), prim("Cube", "y", COLLIDER)
    outer = prim("Xform", "outer", BODY, pairs("/ground", "/absent"), x, y, prim("Cube", "nested", BOTH))
    scene = load(
        prim("Xform", "robot", "PhysicsArticulationRootAPI", outer),
        prim("Cube", "ground", COLLIDER, pairs("/robot/outer/x")),
        prim("Cube", "ball", BOTH, pairs("/robot")),
    )
    assert scene.filtered_pairs.tolist() == [[0, 3], [0, 4], [1, 3], [1, 4], [2, 4]]
    assert warned(scene) == ["/robot", "/robot/outer"]
