"""What is baked, from clean meshes and from those that CAD programs export."""

import itertools

import numpy as np
import pytest
from pxr import UsdGeom

from ovphysx import PhysXError
from ovphysx.description import ShapeKind
from ovphysx.geometry import distance_field
from ovphysx.tensors.fields import BRICK_CELLS, BRICK_STEPS
from ovphysx.usd import describe
from tests.concave import meshes, scenes
from tests.concave.meshes import Quads, block
from tests.scenes import DT, Scene, author, read, sphere, trajectory

RESOLUTION = 48
RNG = np.random.default_rng(0)


def loaded(quads, resolution=RESOLUTION, scale=None, **options):
    scene = Scene(ground=False)
    body = scenes.body(scene, "it", quads, resolution=resolution, **options)
    body.RemoveProperty("physics:mass")
    if scale:
        UsdGeom.Xformable(body).AddScaleOp().Set(scale)
    return describe(scene.stage)


def fine_nodes(description):
    """The places and the distances of the bricks' nodes, and of the coarse grid's."""
    field, centre = description.meshes[0].field, description.colliders["pose"][0, :3]
    starts = np.column_stack(np.unravel_index(field.places, field.coarse.shape))
    fine = BRICK_CELLS * starts[:, None] + np.indices((BRICK_CELLS + 1,) * 3).reshape(3, -1).T
    nodes = np.vstack([fine.reshape(-1, 3), BRICK_CELLS * np.indices(field.coarse.shape).reshape(3, -1).T])
    values = np.r_[field.bricks.ravel() / BRICK_STEPS, field.coarse.ravel()]
    return centre + field.corner + field.cell * nodes, field.cell * values, field.cell


def from_box(points, half, centre=0):
    heights = abs(points - centre) - half
    return np.linalg.norm(np.maximum(heights, 0), axis=1) + np.minimum(heights.max(axis=1), 0)


def from_ring(points):
    return np.hypot(np.hypot(*points.T[:2]) - 0.03, points[:, 2]) - 0.006


RING = meshes.ring(rows=32, segments=96)
SOME = RNG.random(len(RING.faces))
UNWELDED = RING.points[RING.faces].reshape(-1, 3)
RINGS = {
    "clean": RING,
    "inside out": RING._replace(faces=RING.faces[:, ::-1]),
    "some faces flipped": RING._replace(faces=np.where(SOME[:, None] < 0.3, RING.faces[:, ::-1], RING.faces)),
    "holes": RING._replace(faces=RING.faces[SOME > 0.02]),
    "cracks": Quads(UNWELDED + RNG.normal(0, 5e-6, UNWELDED.shape), np.arange(len(UNWELDED)).reshape(-1, 4)),
    "every face twice": RING._replace(faces=np.vstack([RING.faces, RING.faces])),
    "two-sided": RING._replace(faces=np.vstack([RING.faces, RING.faces[:, [0, 3, 2, 1]]])),
    "some faces with a back": RING._replace(faces=np.vstack([RING.faces, RING.faces[SOME < 0.1][:, [0, 3, 2, 1]]])),
    "faces without area": RING._replace(faces=np.vstack([RING.faces, [[0, 0, 1, 1], [5, 5, 5, 5]]])),
}


@pytest.mark.parametrize("name", RINGS)
def test_a_ring_has_the_distances_and_the_mass_of_a_torus(name):
    description = loaded(RINGS[name])
    points, distances, cell = fine_nodes(description)
    np.testing.assert_allclose(distances, from_ring(points), atol=cell * (0.45 if name == "holes" else 0.05))
    mass, [moments] = 1000 * 2 * np.pi**2 * 0.03 * 0.006**2, description.bodies["principal_inertia"]
    assert description.bodies["mass"][0] == pytest.approx(mass, rel=0.02)
    assert moments.max() == pytest.approx(mass * (0.03**2 + 0.75 * 0.006**2), rel=0.02)
    assert not description.warnings


@pytest.mark.parametrize("shift", [0.04, 0.06], ids=["overlapping", "touching"])
def test_two_blocks_in_one_mesh_are_one_solid_without_a_seam(shift):
    quads = block(0.03, 0.02, 0.02) + block(0.03, 0.02, 0.02).moved((shift, 0, 0))
    description = loaded(quads)
    points, distances, cell = fine_nodes(description)
    exact = from_box(points, (0.03 + shift / 2, 0.02, 0.02), (shift / 2, 0, 0))
    np.testing.assert_allclose(distances, exact, atol=0.05 * cell)
    assert description.bodies["mass"][0] == pytest.approx(1000 * (0.06 + shift) * 0.04**2, rel=0.01)

    scene = Scene(ground=False, friction=0.1)
    scenes.collider(scene, "floor", quads, resolution=RESOLUTION)
    scenes.body(scene, "puck", block(0.005, 0.01, 0.004), (-0.02, 0, 0.024), resolution=24, velocity=(0.35, 0, 0))
    assert trajectory(scene.simulate(), 60)[-1, 0, 0] + 0.02 == pytest.approx(0.35**2 / 2 / 0.981, rel=0.02)


def test_a_bar_through_a_block_weighs_what_both_cover():
    description = loaded(block(0.02, 0.02, 0.02) + block(0.05, 0.007, 0.009).moved((0.01, 0.003, 0)))
    points, distances, cell = fine_nodes(description)
    outside = np.minimum(from_box(points, 0.02), from_box(points, (0.05, 0.007, 0.009), (0.01, 0.003, 0)))
    np.testing.assert_allclose(distances[outside > cell], outside[outside > cell], atol=0.3 * cell)
    assert (distances[outside < -0.01 * cell] < 0).all()
    assert description.bodies["mass"][0] == pytest.approx(1000 * (0.04**3 + 0.06 * 0.014 * 0.018), rel=0.01)


@pytest.mark.parametrize("approximation", ["sdf", "sphereFill"])
@pytest.mark.parametrize("inverted", [0, 1])
def test_so_it_does_if_either_is_inside_out(inverted, approximation):
    parts = [block(0.05, 0.05, 0.05), block(0.1, 0.02, 0.02)]
    parts[inverted] = parts[inverted]._replace(faces=parts[inverted].faces[:, ::-1])
    description = loaded(parts[0] + parts[1], approximation=approximation)
    assert description.bodies["mass"][0] == pytest.approx(1.16, rel=0.01)


@pytest.mark.parametrize(("depth", "warning"), [(0.06, "as a sheet"), (0.8, "has an opening")])
def test_a_cup_of_one_surface_is_named(depth, warning):
    [said] = loaded(meshes.lathe([(0, 0), (0.04, 0), (0.04, depth)], 16)).warnings
    assert warning in str(said)


def test_a_sealed_hollow_stays_empty():
    inner = block(0.01, 0.01, 0.01)
    description = loaded(block(0.02, 0.02, 0.02) + inner._replace(faces=inner.faces[:, ::-1]))
    points, distances, cell = fine_nodes(description)
    np.testing.assert_allclose(distances, np.maximum(from_box(points, 0.02), -from_box(points, 0.01)), atol=0.01 * cell)


def test_a_mirrored_mesh_is_still_solid_inside():
    points, distances, cell = fine_nodes(loaded(block(0.03, 0.02, 0.01).moved((0.01, 0, 0)), scale=(-2, 1, 1)))
    np.testing.assert_allclose(distances, from_box(points, (0.06, 0.02, 0.01), (-0.02, 0, 0)), atol=0.01 * cell)


def test_a_wall_that_is_thinner_than_the_cells_is_named():
    description = loaded(block(0.05, 0.05, 0.0002))
    [warning] = description.warnings
    assert "too thin for its resolution" in str(warning)
    assert description.bodies["mass"][0] == pytest.approx(1000 * 0.01 * 0.0004)


@pytest.fixture
def bakes(monkeypatch, tmp_path):
    monkeypatch.setenv("OVPHYSX_CACHE_DIR", str(tmp_path))
    counts, bake = [], distance_field._bake
    monkeypatch.setattr(distance_field, "_bake", lambda *args: counts.append(args[1]) or bake(*args))
    return counts


def test_a_field_is_baked_once_for_each_mesh_and_resolution(bakes):
    first, again, _ = (fine_nodes(loaded(meshes.ring(), resolution))[1] for resolution in (16, 16, 17))
    assert len(bakes) == 2 and first.tobytes() == again.tobytes()


def test_baking_reports_its_progress(bakes):
    shares = []
    token = distance_field.PROGRESS.set(shares.append)
    loaded(meshes.ring())
    distance_field.PROGRESS.reset(token)
    assert shares == sorted(shares) and shares[0] < 0.5 and shares[-1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("resolution", "message"),
    [(1025, "1,025 cells, and the limit is 1,024"), (2**31 - 1, "the limit is 1,024"), (3, "must be at least 8")],
)
def test_an_impossible_resolution_is_refused_before_baking(bakes, resolution, message):
    with pytest.raises(PhysXError, match=f"it/shape: physxSDFMeshCollision:sdfResolution .*{message}"):
        loaded(meshes.ring(), resolution)
    assert not bakes


def test_a_surface_that_covers_too_many_cells_is_refused_before_it_is_sampled(monkeypatch):
    monkeypatch.setattr(distance_field, "Boundary", None)
    fins = [block(0.05, 0.05, 0.001).moved((0, 0, 0.004 * index)) for index in range(12)]
    with pytest.raises(PhysXError, match=r"of 1024, its surface covers [\d,]+ cells, and the limit is 8,388,608"):
        loaded(sum(fins[1:], fins[0]), 1024)


def test_a_resolution_of_zero_turns_the_field_off():
    description = loaded(meshes.ring(), 0)
    assert description.colliders["kind"].tolist() == [ShapeKind.HULL] and len(description.warnings) == 1


def test_an_immovable_sheet_keeps_to_its_triangles():
    scene = Scene(ground=False)
    scenes.collider(scene, "land", Quads(100 * block(1, 1, 1).points, block(1, 1, 1).faces[-1:]))
    assert describe(scene.stage).meshes[0].field is None


@pytest.mark.parametrize("most", [8, 128])
def test_spheres_fill_a_mesh_from_within(most):
    scene = Scene()
    body = scenes.body(scene, "it", RING, approximation="sphereFill")
    author(body.GetChild("shape"), {"physxSphereFillCollision:maxSpheres": most})
    body.RemoveProperty("physics:mass")
    description = describe(scene.stage)
    balls = description.colliders[description.colliders["kind"] == ShapeKind.SPHERE]
    assert 0.4 * most < len(balls) <= most and not description.warnings
    assert (from_ring(balls["pose"][:, :3]) + balls["radius"]).max() < 5e-5
    assert description.bodies["mass"][0] == pytest.approx(1000 * 2 * np.pi**2 * 0.03 * 0.006**2, rel=0.01)
    grid = np.array(list(itertools.product(*2 * [np.linspace(-0.036, 0.036, 40)], np.linspace(-0.006, 0.006, 9))))
    inside = grid[from_ring(grid) < 0]
    covered = (np.linalg.norm(inside[:, None] - balls["pose"][:, :3], axis=2) < balls["radius"]).any(axis=1)
    assert covered.mean() > (0.85 if most > 100 else 0.25)


def test_a_ball_falls_through_a_ring_of_spheres():
    scene = Scene()
    scenes.body(scene, "ring", RING, (0, 0, 0.01), approximation="sphereFill", mass=0.1)
    scene.body("ball", sphere(0.02), (0, 0, 0.06), mass=0.1)
    physx = scene.simulate()
    physx.step_n_sync(60, DT)
    assert read(physx, "POSE")[:, 2] == pytest.approx([0.006, 0.02], abs=5e-4)


def test_spheres_spread_over_the_whole_of_a_sheet():
    description = loaded(meshes.lathe([(0, 0), (0.04, 0), (0.07, 0.03)], 32), approximation="sphereFill")
    centres = description.colliders["pose"][:, :2]
    assert (centres.min(axis=0) < -0.055).all() and (centres.max(axis=0) > 0.055).all()
