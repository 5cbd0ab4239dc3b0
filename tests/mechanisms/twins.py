"""One MJCF model here and in MuJoCo, stepped side by side."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx import PhysX, PhysXConfig, TensorType
from ovphysx.usd.authoring.prims import valid_name

mujoco = pytest.importorskip("mujoco")


def written(folder, content, *, option="", name="model"):
    path = Path(folder, f"{name}.xml")
    path.write_text(
        f'<mujoco model="{name}"><compiler angle="radian"/><option timestep="0.001" {option}/>{content}</mujoco>'
    )
    return path


def without_contacts(path, folder):
    """A copy of a model with its collisions off, beside links to all that lies beside it."""
    for each in Path(path).parent.iterdir():
        Path(folder, each.name).symlink_to(each)
    head, end, _ = Path(path).read_text().rpartition("</mujoco>")
    copy = Path(folder, "without_contacts.xml")
    copy.write_text(f'{head}<option><flag contact="disable"/></option>{end}')
    return copy


class Twins:
    def __init__(self, path, worlds=1, dt=None, refinement=1, device="cpu", **config):
        """MuJoCo takes `refinement` steps for each of ours."""
        mujoco.set_mju_user_warning(lambda _: None)
        self.model = mujoco.MjModel.from_xml_path(str(path))
        self.data = mujoco.MjData(self.model)
        self.dt, self.refinement = dt or self.model.opt.timestep, refinement
        self.model.opt.timestep = self.dt / refinement
        self.physx = PhysX(PhysXConfig(**config), device=device)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            self.physx.add_usd(str(path))
        self.warnings = [str(each.message) for each in caught]
        self.root = "/" + self.physx.create_tensor_binding("/*/*").prim_paths[0].split("/")[1]
        if worlds > 1:
            self.physx.clone(self.root, [f"{self.root}_{number}" for number in range(1, worlds)])

    def bind(self, kind, below=""):
        return self.physx.create_tensor_binding(f"{self.root}*{below}", tensor_type=TensorType[kind])

    def control(self, values):
        self.data.ctrl[:] = values
        if self.model.nu:
            binding = self.bind("ACTUATOR_CONTROL")
            binding.write(np.broadcast_to(self.data.ctrl, binding.shape).copy())

    def start_at(self, key):
        mujoco.mj_resetDataKeyframe(self.model, self.data, self.model.key(key).id)
        self.physx.reset_worlds(np.arange(self.physx.world_count), keyframe=key)

    def run(self, seconds):
        steps, readings = round(seconds / self.dt), []
        self.physx.step_n_sync(steps, self.dt)
        mujoco.mj_step(self.model, self.data, (steps - 1) * self.refinement)
        for _ in range(self.refinement):
            mujoco.mj_step(self.model, self.data)
            readings.append(self.data.sensordata.copy())
        mujoco.mj_forward(self.model, self.data)
        # Accelerations and forces are means over our last step.
        is_mean = np.repeat(self.model.sensor_needstage == mujoco.mjtStage.mjSTAGE_ACC, self.model.sensor_dim)
        self.data.sensordata[is_mean] = np.mean(readings, axis=0)[is_mean]

    def _poses(self):
        """Of the bodies that move: ours, and their numbers in MuJoCo."""
        poses = self.physx.create_tensor_binding(f"{self.root}/*")
        ours = dict(zip((path.rpartition("/")[2] for path in poses.prim_paths), poses.read(), strict=True))
        moving = np.flatnonzero(self.model.body_weldid)
        return np.array([ours[valid_name(self.model.body(body).name or f"body_{body}")] for body in moving]), moving

    def position_error(self):
        """The greatest distance between a body here and there."""
        poses, bodies = self._poses()
        return np.linalg.norm(poses[:, :3] - self.data.xpos[bodies], axis=1).max()

    def rotation_error(self):
        poses, bodies = self._poses()
        theirs = Rotation.from_quat(self.data.xquat[bodies], scalar_first=True)
        return (Rotation.from_quat(poses[:, 3:]) * theirs.inv()).magnitude().max()

    def sensors(self):
        """Our reading and MuJoCo's, by name. A quaternion's sign means nothing."""
        binding, found = self.bind("SENSOR_DATA"), {}
        readings = binding.read()[0]
        for name, columns in binding.sensor_slices.items():
            ours, theirs = readings[columns], self.data.sensordata[columns]
            found[name] = (-ours if len(ours) == 4 and ours @ theirs < 0 else ours), theirs
        return found
