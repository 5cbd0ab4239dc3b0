"""The loader's own conversions, against SciPy's."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx.geometry.poses import angles_between, matrices_of, quaternions_of

RANDOM = Rotation.from_quat(np.random.default_rng(0).normal(size=(200, 4)))
SQUARE = Rotation.create_group("O").as_matrix().round()  # half turns among them, where w gives no sign


@pytest.mark.parametrize("matrices", [RANDOM.as_matrix(), SQUARE], ids=["random", "square"])
def test_matrices_and_quaternions_convert_both_ways(matrices):
    quaternions = quaternions_of(matrices)
    np.testing.assert_allclose(quaternions, Rotation.from_matrix(matrices).as_quat(canonical=True), atol=1e-15)
    np.testing.assert_allclose(matrices_of(-3 * quaternions), matrices, atol=1e-14)


def test_no_rotations_convert_to_none():
    assert matrices_of(quaternions_of(np.empty((0, 3, 3)))).shape == (0, 3, 3)


@pytest.mark.parametrize("angle", [1e-9, 1.0, 3.1])
def test_the_angle_between_quaternions_ignores_their_length_and_sign(angle):
    turned = RANDOM * Rotation.from_rotvec([0, angle, 0])
    np.testing.assert_allclose(angles_between(RANDOM.as_quat(), -2 * turned.as_quat()), angle, rtol=1e-5)
