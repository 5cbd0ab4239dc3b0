"""Each kind against closed forms, under the default settings, and as its mesh is refined."""

import numpy as np
import pytest
from scipy.optimize import brentq

from ovphysx.geometry.simplices import measures
from tests.deformables.scenes import bind_soft, block, line, nodes, run, sheet, soft
from tests.scenes import G, Scene

FAST = {"ovphysx:deformationDamping": 30.0}  # which changes no state of rest


def alone(shape, gravity=(0, 0, -G), config=(), **settings):
    scene = Scene(gravity, ground=False)
    soft(scene, "it", shape, **settings)
    return scene.simulate(**dict(config))


def hanging_bar(cells=10, **settings):
    shape = block((0.1, 0.1, 1), (1, 1, cells))
    physx = alone(shape, pins=shape[0][:, 2] > 0.499, youngsModulus=1e6, poissonsRatio=0, density=1000, **settings)
    return -0.5 - nodes(run(physx, 4))[0][shape[0][:, 2] < -0.499, 2].mean()


@pytest.mark.parametrize("solver", ["soft_step", "xpbd", "padmm"])
def test_a_hanging_bar_lengthens_by_its_weight(solver):
    assert hanging_bar(config={"solver": solver}) == pytest.approx(4.905e-3, rel=0.03)


def test_soft_body_relaxation_leaves_a_share_of_the_stiffness_under_xpbd():
    config = {"solver": "xpbd", "iterations": 2, "solver_options": {"softBodyRelaxation": 0.3}}
    assert hanging_bar(config=config) == pytest.approx(4.905e-3 / (1 - 0.7**2), rel=0.03)


def cantilever(cells):
    shape = block((0.2, 0.02, 0.02), (10 * cells, cells, cells))
    physx = alone(shape, pins=shape[0][:, 0] < -0.0999, youngsModulus=1e7, poissonsRatio=0, density=1000)
    tips = np.array([nodes(run(physx, 1 / 480, 1 / 480))[0][shape[0][:, 0] > 0.0999, 2].mean() for _ in range(160)])
    lows = np.flatnonzero((tips[1:-1] < tips[:-2]) & (tips[1:-1] < tips[2:])) + 1
    return -tips[lows[0] : lows[1]].mean(), 480 / (lows[1] - lows[0])


def test_a_cantilever_converges_to_the_sag_and_the_frequency_of_a_beam():
    (coarse, _), (finer, _), (sag, frequency) = map(cantilever, (2, 4, 6))
    assert (sag, frequency) == pytest.approx((5.886e-3, 8.08), rel=0.1)
    assert 5.886e-3 - coarse > 2 * (5.886e-3 - finer) > 3 * abs(5.886e-3 - sag)


def rope_sag(count, **settings):
    along = np.linspace(-1, 1, count)
    shape = line(np.c_[along / 2, 0 * along, (abs(along) - 1) * np.sqrt(0.6**2 - 0.5**2)])
    return -nodes(run(alone(shape, pins=[0, count - 1], **settings), 12))[0][:, 2].min()


def test_a_rope_converges_to_the_catenary():
    errors = [abs(rope_sag(count, youngsModulus=1e8, curvesBendStiffness=0) - 0.2923) for count in (5, 9, 17, 33)]
    assert errors[0] > 3 * errors[1] > 9 * errors[2]
    assert errors[3] < 5e-4


def test_a_rope_of_the_default_material_sags_as_an_elastic_catenary():
    def span(tension):  # over the weight of a metre, as the stretch below is
        return 2 * tension * np.arcsinh(0.6 / tension) + 1.2 * tension * stretch

    stretch = 1000 * G / 1e6
    tension = brentq(lambda tension: span(tension) - 1, 0.1, 10)
    assert rope_sag(41) == pytest.approx(np.hypot(tension, 0.6) - tension + stretch * 0.18, rel=0.01)


def test_a_clamped_rope_converges_to_the_sag_of_a_rod():
    def error(count):
        step = 0.1 / (count - 1.5)  # the clamp is in the middle of the first segment
        shape = line(np.outer(np.arange(count) * step, (1, 0, 0)))
        physx = alone(shape, pins=[0, 1], youngsModulus=1e7, attributes={"ovphysx:deformationDamping": 100.0})
        return abs(-nodes(run(physx, 0.5))[0, -1, 2] / (1000 * G * 0.1**4 / (8 * 1e7 * 0.01**2 / 16)) - 1)

    assert error(4) > 3 * error(8) and error(16) < 0.01


def test_a_hanging_cloth_lengthens_by_its_weight():
    shape = sheet((1, 0.2), (11, 3))
    physx = alone(shape, (G, 0, 0), pins=shape[0][:, 0] < -0.499, poissonsRatio=0, attributes=FAST)
    assert nodes(run(physx, 2))[0, -3:, 0].mean() - 0.5 == pytest.approx(4.905e-3, rel=0.01)


@pytest.mark.parametrize("rate", [700, 850, 960, 1100, 1500])
def test_a_cloth_is_stable_in_steps_that_are_only_a_few_microsteps_long(rate):
    shape = sheet(1, 32)
    physx = alone(shape, (G, 0, 0), pins=shape[0][:, 0] < -0.499, poissonsRatio=0)
    assert abs(nodes(run(physx, 0.3, 1 / rate), "VELOCITY")).max() < 0.35  # its swing starts with g L / c


def test_a_drumhead_converges_to_the_sag_of_a_membrane():
    """A square under an even tension T sags 0.07367 p a^2 / T."""

    def error(count):
        shape = sheet(1, count)
        rim = abs(shape[0]).max(axis=1) > 0.499
        physx = alone(shape, (0, 0, -0.1), pins=rim, poissonsRatio=0, surfaceBendStiffness=0, attributes=FAST)
        bind_soft(physx, "POSITION").write(1.01 * shape[0][None])
        bind_soft(physx, "SIM_KINEMATIC_TARGET").write(np.c_[1.01 * shape[0], ~rim][None])
        tension = 1e6 / 2 * 1e-3 * (1 - 1.01**-2)
        return abs(-nodes(run(physx, 3))[0, :, 2].min() / (0.07367 * 0.1 / tension) - 1)

    coarse, fine = error(5), error(17)
    assert coarse > 3 * fine and fine < 0.02


def test_a_wide_strip_sags_as_a_plate():
    shape = sheet((0.1, 0.3), (11, 31))
    physx = alone(
        shape,
        (0, 0, -0.1),
        pins=shape[0][:, 0] < -0.0399,
        poissonsRatio=0,
        attributes={"ovphysx:deformationDamping": 10.0},
    )
    stiffness = 1e6 * 1e-3**3 / 12
    assert -nodes(run(physx, 3))[0, -16, 2] == pytest.approx(0.1 * 0.095**4 / (8 * stiffness), rel=0.1)


def test_a_bar_narrows_by_poissons_ratio():
    shape = block((0.1, 0.1, 1), (2, 2, 20))
    physx = alone(shape, pins=shape[0][:, 2] > 0.499, poissonsRatio=0.4, attributes=FAST)
    middle = nodes(run(physx, 2))[0][abs(shape[0][:, 2]) < 1e-6]
    assert 1 - np.ptp(middle[:, 0].reshape(3, 3), axis=0).mean() / 0.1 == pytest.approx(0.4 * 4.905e-3, rel=0.05)


@pytest.mark.parametrize("squash", [(1, 1, 0), (0, 1, 1), (1, 1, -1), (-1, 1, 1), (-1, -1, -1)], ids=str)
@pytest.mark.parametrize(("cells", "ratio"), [(1, 0.3), (3, 0.3), (4, 0.0), (4, 0.45), (5, 0.3)])
def test_a_cube_that_was_flat_or_inside_out_regains_its_volume(squash, cells, ratio):
    points, elements = block(0.1, cells)
    physx = alone((points, elements), (0, 0, 0), youngsModulus=1e5, poissonsRatio=ratio)
    bind_soft(physx, "POSITION").write(points[None] * squash)
    volumes = measures(nodes(run(physx, 0.7))[0].astype(float), elements)
    assert volumes.sum() == pytest.approx(1e-3, rel=0.02) and volumes.min() > 0


@pytest.mark.parametrize("shape", [block(0.1, 2), sheet(0.1, 4), line(np.eye(3) / 20)], ids=["cube", "cloth", "rope"])
def test_what_tumbles_keeps_its_momentum_and_converges_to_keeping_its_angular_one(shape):
    def losses(dt):
        physx = alone(shape, (0, 0, 0), velocity=np.cross((1, 2, 3), shape[0]) + 0.1, youngsModulus=1e5)

        def momenta():
            moving = nodes(physx, "NODAL_MASS")[0, :, None] * nodes(physx, "VELOCITY")[0].astype(float)
            return np.array([moving.sum(axis=0), np.cross(nodes(physx)[0], moving).sum(axis=0)])

        before = momenta()
        run(physx, 1, dt)
        return np.linalg.norm(momenta() - before, axis=1) / np.linalg.norm(before, axis=1)

    (linear, coarse), (_, fine) = losses(1 / 60), losses(1 / 8000)
    assert linear < 1e-4 and coarse > 3 * fine and fine < 0.003
