"""Reads back the poses that a stage shows for its bodies, whichever engine wrote them."""

import re
from collections.abc import Sequence

import numpy as np
from pxr import Usd, UsdGeom

from ovphysx.description import Floats
from ovphysx.geometry.poses import quaternions_of
from ovphysx.usd.stage.instancers import instance_matrices
from ovphysx.usd.stage.transforms import check_finite, factor

_INSTANCE = re.compile(r"(.*?)\[(\d+)\]")


def shown_poses(stage: Usd.Stage, paths: Sequence[str]) -> Floats:
    """[bodies, 7] in the world. A body in a point instance has that instance's pose, which is all that USD keeps."""
    time = Usd.TimeCode(stage.GetStartTimeCode())
    cache, instancers, matrices = UsdGeom.XformCache(time), dict[str, Floats](), np.empty((len(paths), 4, 4))
    for matrix, path in zip(matrices, paths, strict=True):
        if not (instance := _INSTANCE.match(path)):
            matrix[:] = np.frombuffer(cache.GetLocalToWorldTransform(stage.GetPrimAtPath(path))).reshape(4, 4)
            continue
        if instance[1] not in instancers:
            instancers[instance[1]] = instance_matrices(stage.GetPrimAtPath(instance[1]), cache)
        matrix[:] = instancers[instance[1]][int(instance[2])]
    check_finite(matrices, paths)
    linear = matrices[:, :3, :3].swapaxes(1, 2)
    linear[np.linalg.det(linear) < 0] *= -1  # else `factor` would choose an axis to mirror anew for each pose
    return np.hstack([matrices[:, 3, :3], quaternions_of(factor(linear)[0])])
