import io
import itertools
import sys
import threading

import coacd
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ovphysx.description import ShapeKind
from ovphysx.usd.colliders import progress
from tests.usd.authoring import (
    BOTH,
    COLLIDER,
    ELL,
    SQUARE,
    TETRAHEDRON,
    close,
    in_world,
    load,
    mesh,
    prim,
    prism,
    warned,
    xform,
)

CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
BALL = Rotation.random(500, rng=0).apply([0, 0, 1])
HOOK = prism([(0, 0), (3, 0), (3, 2), (2, 2), (2, 1), (1, 1), (1, 2), (0, 2)])
PHYSX_LIMIT, NEWTON_LIMIT = "int physxConvexHullCollision:hullVertexLimit", "int newton:maxHullVertices"


def pieces(scene):
    return [in_world(scene, collider, scene.hulls[collider["hull"]].vertices) for collider in scene.colliders]


def covers(scene, point):
    return any((ConvexHull(piece).equations @ [*point, 1]).max() < 0 for piece in pieces(scene))


def ell(name="a", *lines):
    return prim("Mesh", name, BOTH, mesh(*ELL, "convexDecomposition"), *lines)


@pytest.fixture
def coacd_runs(monkeypatch):
    runs, run = [], coacd.run_coacd
    monkeypatch.setattr(coacd, "run_coacd", lambda *args, **settings: runs.append(settings) or run(*args, **settings))
    return runs


@pytest.mark.parametrize(
    ("api", "lines", "count"),
    [
        ("", [], 500),
        ("PhysxConvexHullCollisionAPI", [], 64),
        ("PhysxConvexHullCollisionAPI", [f"{NEWTON_LIMIT} = -1"], 500),
        ("PhysxConvexHullCollisionAPI", [f"{NEWTON_LIMIT} = 100"], 100),
        ("", [f"{NEWTON_LIMIT} = 10", f"{PHYSX_LIMIT} = 20"], 20),
        ("", [f"{NEWTON_LIMIT} = 2"], 4),
    ],
)
def test_which_vertex_limit_wins_and_that_none_changes_the_mass(api, lines, count):
    scene = load(prim("Mesh", "a", f"{BOTH} {api}", mesh(BALL, []), *lines))
    assert (len(scene.hulls[0].vertices), warned(scene)) == (count, ["/a"] * (count == 4))
    assert scene.bodies["mass"][0] == close(1000 * ConvexHull(BALL).volume)


def test_a_vertex_limit_keeps_the_points_that_matter():
    bumps = 1.01 * np.vstack([np.eye(3), -np.eye(3)])
    (box,) = pieces(load(prim("Mesh", "a", BOTH, mesh(np.vstack([bumps, CORNERS]) + 5, []), f"{NEWTON_LIMIT} = 8")))
    assert ConvexHull(box).volume == close(8)
    (ball,) = pieces(load(prim("Mesh", "a", BOTH, mesh(BALL, []), f"{NEWTON_LIMIT} = 64")))
    assert -ConvexHull(ball).equations[:, 3].max() > 0.92


def test_a_vertex_limit_makes_a_disc_a_regular_polygon():
    disc = Rotation.from_euler("z", np.arange(64)[:, None] * np.pi / 32).apply([1, 0, 0])
    (octagon,) = pieces(load(prim("Mesh", "a", BOTH, mesh(disc, []), f"{NEWTON_LIMIT} = 8")))
    assert ConvexHull(octagon[:, :2]).volume == close(8**0.5)


@pytest.mark.parametrize("seed", range(6))
def test_a_bounding_sphere_is_the_smallest_round_the_scaled_points(seed):
    points = np.random.default_rng(seed).normal(size=(40, 3)) * [1, 1, seed % 3]
    scales = (1, 2, 3), (2, 2, 2)
    scene = load(*(prim("Mesh", f"m{s[0]}", BOTH, mesh(points, [], "boundingSphere"), xform(scale=s)) for s in scales))
    for collider, scaled in zip(scene.colliders, [points * scale for scale in scales], strict=True):
        holds = {"type": "ineq", "fun": lambda ball, at=scaled: ball[3] - np.linalg.norm(at - ball[:3], axis=1)}
        best = minimize(lambda ball: ball[3], [0, 0, 0, 20], constraints=holds, tol=1e-10).x
        assert [*collider["pose"][:3], collider["radius"]] == pytest.approx(best, abs=1e-3)
        assert (collider["kind"], *collider["stretch"]) == (ShapeKind.SPHERE, 1, 1, 1)


@pytest.mark.parametrize("turn", [Rotation.identity(), *Rotation.random(3, rng=0)])
def test_a_bounding_cube_finds_a_turned_box(turn):
    points = turn.apply(np.vstack([CORNERS, BALL]) * [1, 2, 3]) + 4
    scene = load(prim("Mesh", "a", BOTH, mesh(points, [], "boundingCube")))
    (box,) = scene.colliders
    assert (box["kind"], scene.bodies["mass"][0]) == (ShapeKind.BOX, pytest.approx(48000, rel=1e-5))
    corners = turn.inv().apply(in_world(scene, box, CORNERS * box["half_extents"]) - 4)
    assert np.abs(corners) == pytest.approx(np.tile([1, 2, 3], (8, 1)), abs=1e-5)


@pytest.mark.parametrize("approximation", ["convexHull", "boundingCube", "convexDecomposition"])
def test_a_flat_mesh_is_a_sheet_as_thick_at_any_scale(approximation):
    scales = (2, 3, 7), (1, 1, 1)
    scene = load(*(prim("Mesh", f"m{s[0]}", BOTH, mesh(*SQUARE, approximation), xform(scale=s)) for s in scales))
    assert scene.bodies["mass"] == close([24, 4]) and len(scene.hulls[0].faces) == 2
    assert bool(scene.warnings) == (approximation == "convexDecomposition")


def test_a_decomposition_stays_concave_and_weighs_what_the_mesh_encloses(capfd):
    scene = load(prim("Mesh", "a", BOTH, mesh(*HOOK, "convexDecomposition"), xform((0, 0, 5), scale=(-2, 1, 1))))
    assert set(scene.colliders["path"]) == {"/a"} and len(scene.colliders) >= 3
    for x, y in itertools.product((0.4, 1.4, 2.4), (0.4, 1.4)):
        assert covers(scene, (-2 * x, y, 5.4)) == ((x, y) != (1.4, 1.4))
    assert (scene.bodies["mass"][0], scene.bodies["com_pose"][0, :3]) == (close(10000), close([-3, 0.9, 0.5]))
    assert warned(scene) == [] and capfd.readouterr() == ("", "")


def test_an_open_mesh_is_decomposed_as_a_skin():
    points = [(0, 0, 0), (0, 1, 0), (1, 0, 0), (1, 1, 0), (0, 0, 1), (0, 1, 1)]
    scene = load(prim("Mesh", "a", BOTH, mesh(points, [(0, 2, 3, 1), (0, 1, 5, 4)], "convexDecomposition")))
    assert covers(scene, (0.5, 0.5, 0)) and covers(scene, (0, 0.5, 0.5)) and not covers(scene, (0.2, 0.5, 0.2))
    assert scene.bodies["mass"][0] == pytest.approx(1000 * 2 * 0.01, rel=0.3)


def test_a_decomposition_keeps_to_its_limits():
    limits = (
        f"int physxConvexDecompositionCollision:{limit}" for limit in ("maxConvexHulls = 2", "hullVertexLimit = 6")
    )
    scene = load(prim("Mesh", "a", BOTH, mesh(*HOOK, "convexDecomposition"), *limits))
    assert len(scene.hulls) == 2 and max(len(hull.vertices) for hull in scene.hulls) <= 6


def test_convex_shells_need_no_search(coacd_runs):
    points, faces = map(np.array, TETRAHEDRON)
    scene = load(
        prim("Mesh", "a", COLLIDER, mesh([*points, *(points + 9)], [*faces, *(faces + 4)], "convexDecomposition"))
    )
    assert ([ConvexHull(piece).volume for piece in pieces(scene)], coacd_runs) == (close([1, 1]), [])


def test_a_mesh_is_decomposed_once_and_again_only_if_its_cache_is_damaged(coacd_runs, cache_folder):
    first = np.vstack(pieces(load(ell())))
    assert np.array_equal(np.vstack(pieces(load(ell()))), first) and len(coacd_runs) == 1
    (file,) = cache_folder.iterdir()
    whole = file.read_bytes()
    for runs, damaged in enumerate((b"", whole[:-9], whole[:300] + b"?" + whole[301:]), 2):
        file.write_bytes(damaged)
        assert np.array_equal(np.vstack(pieces(load(ell()))), first) and len(coacd_runs) == runs


def test_without_a_writable_cache_copies_still_share_one_decomposition(coacd_runs, cache_folder, monkeypatch):
    (cache_folder / "file").touch()
    monkeypatch.setenv("OVPHYSX_CACHE_DIR", str(cache_folder / "file" / "below"))
    scene = load(ell("a"), ell("b", xform(scale=(2, 1, 1))), ell("c", xform(scale=(-1, 1, 1))))
    assert (len(coacd_runs), len(scene.colliders), len(scene.hulls)) == (1, 6, 4)


def test_the_cache_is_in_the_xdg_folder_by_default(cache_folder, monkeypatch):
    monkeypatch.delenv("OVPHYSX_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_folder))
    load(ell())
    assert len(list((cache_folder / "ovphysx").iterdir())) == 1


@pytest.mark.parametrize(("is_terminal", "patience"), [(True, 0), (False, 0), (True, 999)])
def test_progress_shows_only_on_a_terminal_and_only_when_slow(monkeypatch, is_terminal, patience):
    shown = threading.Event()

    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

        def write(self, text):
            if "Cooking /a[b]" in text:
                shown.set()
            return super().write(text)

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Stream())
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    expected = is_terminal and not patience
    with progress.cooking_progress(["/a[b]"]):
        assert shown.wait(30 * expected) == expected
    assert bool(sys.stderr.getvalue()) == expected
