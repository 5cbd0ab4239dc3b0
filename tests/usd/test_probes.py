import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.colliders.primitives import probe_of
from tests.usd.authoring import COLLIDER, TETRAHEDRON, close, load, mesh, prim, reach, stage, xform

DIRECTIONS = Rotation.random(300, rng=0).apply([0, 0, 1])


@pytest.mark.parametrize("axis", "XYZ")
@pytest.mark.parametrize("scale", [(2, 2, -2), (1, -3, 0.5)])
@pytest.mark.parametrize("kind", ["Sphere", "Cube", "Capsule", "Cylinder", "Cone", "Mesh"])
def test_a_probe_reaches_as_far_as_the_same_prim_would_as_a_collider(kind, scale, axis):
    lines = "double radius = 0.7", "double height = 3", f'token axis = "{axis}"', mesh(*TETRAHEDRON), xform(scale=scale)
    probed, colliding = (
        prim("Xform", "a", "", xform((1, 2, 3), (10, 20, 30)), prim(kind, "b", api, *lines)) for api in ("", COLLIDER)
    )
    (points, radius), scene = probe_of(stage(probed), "/a/b"), load(colliding)
    exact, behind = np.array([[reach(scene, scene.colliders[0], way) for way in (d, -d)] for d in DIRECTIONS]).T
    short = exact - ((points @ DIRECTIONS.T).max(axis=0) + radius)
    assert short.min() > -1e-6 and (short <= 1e-3 * (exact + behind) / 2).all()


@pytest.mark.parametrize(("kind", "count", "radius"), [("Sphere", 1, 3), ("Capsule", 2, 1.5), ("Cube", 8, 0)])
def test_evenly_scaled_shapes_need_few_points(kind, count, radius):
    points, found = probe_of(stage(prim(kind, "a", "", xform((1, 2, 3), (5, 6, 7), (3, 3, 3)))), "/a")
    assert (points.shape, points.dtype, found) == ((count, 3), np.float64, close(radius))


def test_a_tapered_capsule_is_the_hull_of_its_two_balls():
    lines = "double radiusBottom = 2", "double radiusTop = 0.5", "double height = 2"
    points, radius = probe_of(stage(prim("Capsule_1", "a", "", *lines)), "/a")
    exact = np.maximum(2 - DIRECTIONS[:, 2], 0.5 + DIRECTIONS[:, 2])
    assert (points @ DIRECTIONS.T).max(axis=0) + radius == pytest.approx(exact, abs=2e-3)


@pytest.mark.parametrize("path", ["/absent", "/group", "/plane", "/empty", "/off", "/bad", "/", "/a b", "/bad.radius"])
def test_any_other_prim_is_refused_by_name(path, capfd):
    prims = prim("Xform", "group"), prim("Plane", "plane"), prim("Mesh", "empty")
    others = prim("Cube", "off", metadata="active = false"), prim("Sphere", "bad", "", "double radius = -1")
    with pytest.raises(PhysXValueError, match=f"^{path}: "):
        probe_of(stage(*prims, *others), path)
    assert capfd.readouterr().err == ""
