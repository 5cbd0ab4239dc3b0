"""Arrays of xyzw quaternions and rotation matrices. SciPy has these, but importing it would double start-up time."""

import numpy as np

from ovphysx.description import Floats


def matrices_of(quaternions: Floats) -> Floats:
    """[n, 3, 3], for column vectors. The quaternions may have any length but zero."""
    x, y, z, w = (quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)).T
    xx, yy, zz, ww = x * x, y * y, z * z, w * w
    # Unlike in `quaternions.to_matrix`, the diagonal has no constant, so a quarter turn gives exact zeros.
    rows = [
        [xx - yy - zz + ww, 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), -xx + yy - zz + ww, 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), -xx - yy + zz + ww],
    ]
    return np.ascontiguousarray(np.moveaxis(np.array(rows), 2, 0))


def quaternions_of(matrices: Floats) -> Floats:
    """[n, 4], of proper rotations. The first of w, x, y and z that is not zero is positive."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = np.moveaxis(matrices, 0, 2)
    trace, each = xx + yy + zz, np.arange(len(matrices))
    # Row i is the quaternion times four times its component i. The greatest component gives the most precise row.
    multiples = np.array(
        [
            [1 - trace + 2 * xx, xy + yx, xz + zx, zy - yz],
            [xy + yx, 1 - trace + 2 * yy, yz + zy, xz - zx],
            [xz + zx, yz + zy, 1 - trace + 2 * zz, yx - xy],
            [zy - yz, xz - zx, yx - xy, 1 + trace],
        ]
    )
    chosen = multiples[np.argmax([xx, yy, zz, trace], axis=0), :, each]
    w_first = np.roll(chosen, 1, axis=1)
    signs = np.sign(w_first[each, (w_first != 0).argmax(axis=1)])
    quaternions: Floats = chosen / (signs * np.linalg.norm(chosen, axis=1))[:, None]
    return quaternions


def turns_of(linear: Floats) -> Floats:
    """The rotation in each [..., 3, 3] map. A mirror is a rotation times -1, a factor that commutes with every turn."""
    left, _, right = np.linalg.svd(linear)
    nearest = left @ right
    turns: Floats = nearest * np.linalg.det(nearest)[..., None, None]
    return turns


def angles_between(first: Floats, second: Floats) -> Floats:
    """Of the shortest turns. Chords keep small angles precise, where a cosine would not."""
    a, b = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (first, second))
    short, long = np.sort(np.linalg.norm([a - b, a + b], axis=2), axis=0)
    angles: Floats = 4 * np.arctan2(short, long)
    return angles
