"""The robots of `example-robot-data`: pip install --no-deps example-robot-data, or set OVPHYSX_ROBOT_DATA."""

import os
import warnings
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx import PhysX, PhysXError, PhysXWarning
from ovphysx.usd.authoring.prims import valid_name
from ovphysx.usd.importing import import_urdf
from tests.robots import bind_robots, get, put

# Files that no reader could load, and what is wrong with them.
BROKEN = {"ur_description/ur3.urdf": "has no links"}
# Its visual meshes are not in the package.
WITHOUT_VISUALS = {"romeo_description/romeo_laas_small.urdf"}


def robot_files():
    if not (folder := os.getenv("OVPHYSX_ROBOT_DATA")):
        try:
            folder = metadata.distribution("example-robot-data").locate_file("cmeel.prefix/share")
        except metadata.PackageNotFoundError:
            pytest.skip("needs example-robot-data, or its folder in OVPHYSX_ROBOT_DATA", allow_module_level=True)
    files = sorted(Path(folder).rglob("*.urdf"))
    assert files, f"{folder} has no URDF files"
    return files


def short_name(path):
    return f"{path.parents[1].name}/{path.name}"


def random_pose(reference, names, limits, rng):
    """Within the limits, and with each follower where its leader puts it, also within its own."""
    joints = {valid_name(joint.name): joint for joint in reference.robot.joints}
    lower, upper = np.clip(limits, -1, 1).T if len(names) else np.zeros((2, 0))
    lower, upper = np.clip(lower, *limits.T), np.clip(upper, *limits.T)
    followers = [
        (row, names.index(valid_name(mimic.joint)), mimic)
        for row, name in enumerate(names)
        if (mimic := joints[name].mimic) and valid_name(mimic.joint) in names
    ]
    for row, leader, mimic in followers:
        if mimic.multiplier:
            least, most = sorted((limits[row] - mimic.offset) / mimic.multiplier)
            lower[leader], upper[leader] = max(lower[leader], least), min(upper[leader], most)
    pose = lower + rng.uniform(0.1, 0.9, len(names)) * (upper - lower)
    for row, leader, mimic in followers:
        pose[row] = mimic.offset + mimic.multiplier * pose[leader]
    return pose, {joints[name].name: value for name, value in zip(names, pose, strict=True) if not joints[name].mimic}


@pytest.mark.parametrize("path", robot_files(), ids=short_name)
def test_a_real_robot_agrees_with_yourdfpy_and_holds_a_pose(path, record_property):
    yourdfpy = pytest.importorskip("yourdfpy")
    if cause := BROKEN.get(short_name(path)):
        with pytest.raises(PhysXError, match=cause):
            import_urdf(path)
        return
    reference = yourdfpy.URDF.load(str(path), load_meshes=False)
    for joint in reference.robot.joints:  # yourdfpy freezes a joint whose leader does not exist, and we leave it free
        if joint.mimic and joint.mimic.joint not in reference.joint_map:
            joint.mimic = None
    reference = yourdfpy.URDF(reference.robot, load_meshes=False)
    with PhysX(device="cpu") as physx, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PhysXWarning)
        physx.add_usd(import_urdf(path, fixed_base=True, visuals=short_name(path) not in WITHOUT_VISUALS))
        record_property("warnings", [str(each.message) for each in caught])
        robot = bind_robots(physx, "DOF_POSITION")
        links = {valid_name(name): name for name in reference.link_map}
        assert set(robot.body_names) == links.keys() - {"world"}

        pose, named = random_pose(reference, robot.dof_names, get(physx, "DOF_LIMIT"), np.random.default_rng(0))
        put(physx, "DOF_POSITION", pose)
        reference.update_cfg(named)
        expected = np.array([reference.get_transform(links[name]) for name in robot.body_names])
        found = get(physx, "LINK_POSE")
        apart = np.linalg.norm(found[:, :3] - expected[:, :3, 3], axis=1).max()
        turned = (Rotation.from_quat(found[:, 3:]).inv() * Rotation.from_matrix(expected[:, :3, :3])).magnitude().max()
        record_property("errors", (apart, turned))
        assert apart < 1e-5 and turned < 1e-5

        # Not every robot's motors can hold every pose. Those that cannot are given twice what it takes.
        efforts, weights = get(physx, "DOF_MAX_FORCE"), np.abs(get(physx, "GRAVITY_FORCE"))
        record_property("weak", int((efforts < 2 * weights).sum()))
        put(physx, "DOF_MAX_FORCE", np.maximum(efforts, 2 * weights))
        for name, value in {"STIFFNESS": 1e6, "DAMPING": 1e4, "POSITION_TARGET": pose}.items():
            put(physx, f"DOF_{name}", value)
        physx.step_n_sync(120, 1 / 60)
        sag = np.abs(get(physx, "DOF_POSITION") - pose).max(initial=0)
        record_property("sag", sag)
        assert sag < 2e-3 and not physx.world_status().any()
