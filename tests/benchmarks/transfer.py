"""Runs an exported policy of `Velocity` in MuJoCo, knowing only the ONNX file and the robot's MJCF file."""

import argparse
import json

import mujoco
import numpy as np
import onnxruntime

_SETTLING, _SECONDS = 1.0, 3.5  # before the error counts, and in all: at 1 m/s a robot stays on a ground of 8 m
_FALLEN = 0.54  # the cosine of the tilt


def load(robot, physics_dt, is_flat):
    """With the file's own ground, unless it has none or `is_flat`."""
    spec = mujoco.MjSpec.from_file(str(robot))
    for geom in list(spec.worldbody.geoms) if is_flat else ():
        spec.delete(geom)
    if not spec.worldbody.geoms:
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), friction=(0, 0, 0), conaffinity=1)
    spec.option.timestep = physics_dt
    return spec.compile()


def episodes(policy, robot, count, is_flat=False):
    """Yield each one's mean error of the velocity in m/s, and whether it fell. The joints must have position servos."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(policy), options, providers=["CPUExecutionProvider"])
    about = json.loads(session.get_modelmeta().custom_metadata_map["description"])
    (action,), dt, model = about["actions"], about["step_dt"], load(robot, about["physics_dt"], is_flat)
    joints, default = [model.joint(name) for name in action["joints"]], np.array(action["default"])
    positions, speeds = ([getattr(joint, name)[0] for joint in joints] for name in ("qposadr", "dofadr"))
    servos, random = [list(model.actuator_trnid[:, 0]).index(joint.id) for joint in joints], np.random.default_rng(0)
    for _ in range(count):
        data, command, yaw = mujoco.MjData(model), random.uniform(-1, 1, 3), random.uniform(-np.pi, np.pi)
        data.qpos[positions], data.qpos[3:7] = default, (np.cos(yaw / 2), 0, 0, np.sin(yaw / 2))
        actions, errors, velocity, fell = np.zeros(len(joints)), [], np.zeros(6), False
        for _ in range(round(_SECONDS / dt)):
            mujoco.mj_forward(model, data)
            mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_BODY, 1, velocity, 0)  # at the centre of mass
            axes = data.xmat[1].reshape(3, 3)
            terms = {
                "linear_velocity": velocity[3:] @ axes,
                "angular_velocity": velocity[:3] @ axes,
                "gravity": -axes[2],
                "command": command,
                "joint_position": data.qpos[positions] - default,
                "joint_velocity": data.qvel[speeds],
                "last_action": actions,
            }
            seen = np.concatenate([terms[term["name"]] for term in about["observations"]["policy"]])
            actions = session.run(["actions"], {"policy": seen[None].astype(np.float32)})[0][0]
            data.ctrl[servos] = default + action["params"]["scale"] * actions
            mujoco.mj_step(model, data, round(dt / about["physics_dt"]))
            errors.append(np.linalg.norm(command[:2] - terms["linear_velocity"][:2]))
            fell |= axes[2, 2] < _FALLEN
        yield np.mean(errors[round(_SETTLING / dt) :]), fell


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.transfer", description=__doc__)
    parser.add_argument("policy")
    parser.add_argument("robot")
    parser.add_argument("--episodes", type=int, default=100)
    options = parser.parse_args()
    for ground, is_flat in (("the file's own ground", False), ("a plane", True)):
        errors, falls = np.array(list(episodes(options.policy, options.robot, options.episodes, is_flat))).T
        print(f"on {ground}: {errors.mean():.3f} m/s from the command, and {falls.mean():.0%} fell")


if __name__ == "__main__":
    main()
