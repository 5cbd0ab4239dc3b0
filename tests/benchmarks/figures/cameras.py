"""Camera frames a second."""

import os
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import trimesh

from ovphysx import lab
from tests.benchmarks.figures.timing import in_turns

OUTPUTS = (["depth"], ["color"], ["color", "depth", "normals", "segmentation"])


def cluttered(arenas, count=16):
    """Boxes, balls, capsules and cylinders on the ground, ahead of a rover."""
    sim, rng = lab.SimulationManager(lab.SimulationManagerCfg(num_envs=arenas, device="cpu")), np.random.default_rng(0)
    shapes = lab.BoxCfg((0.3, 0.3, 0.4)), lab.SphereCfg(0.2), lab.CapsuleCfg(0.1, 0.2), lab.CylinderCfg(0.15, 0.4)
    for index in range(count):
        place = (*rng.uniform((1.5, -1.5), (4, 1.5)), 0.2)
        sim.add_rigid_object(lab.RigidObjectCfg(uid=f"thing_{index}", shape=shapes[index % 4], init_pos=place))
    sim.add_rigid_object(lab.RigidObjectCfg(uid="rover", shape=shapes[0], init_pos=(0, 0, 0.2)))
    return sim


def cameras(sized):
    for (arenas, side), outputs in product(((256, 64), (64, 128), (4, 512)), OUTPUTS):
        with cluttered(sized(arenas)) as sim:
            view = {"parent": "rover", "offset_pos": (0, 0, 0.8), "look_at": (2.5, 0, 0), "outputs": outputs}
            camera = sim.add_sensor(lab.CameraCfg(uid="camera", width=side, height=side, **view))
            sim.prepare()
            (seconds,) = in_turns(camera.read, repeats=2)
            yield (
                f"{sim.num_envs} arenas of {side} x {side}, {', '.join(outputs)}: {sim.num_envs / seconds:,.0f} frames "
                f"a second ({sim.num_envs * side**2 / seconds / 1e6:.0f} million pixels)"
            )


def housing(length, radius, rng):
    """12,500 triangles of a capsule along Z, with ribs and dents."""
    shell = trimesh.creation.uv_sphere(count=(56, 57))
    x, y, z = shell.vertices.T
    wobble = 1 + 0.08 * np.sin(9 * z + rng.uniform(0, 6)) * np.cos(3 * np.arctan2(y, x))
    girth = radius * wobble / np.maximum(np.hypot(x, y), 1e-9) ** 0.7
    return np.c_[girth * x, girth * y, length / 2 + (length / 2 + radius / 2) * z], shell.faces


def meshed_arm(path):
    """An arm of seven joints, 1.2 m long, on a chequered floor with two objects. Returns its triangles."""
    rng, assets, links, count = np.random.default_rng(0), "", "", 0
    lengths = 0.15, 0.15, 0.2, 0.2, 0.15, 0.15, 0.1, 0.1
    for number, length in enumerate(lengths):
        points, faces = housing(length, 0.09 - 0.006 * number, rng)
        words, count = (" ".join(map(str, each.round(6).ravel())) for each in (points, faces)), count + len(faces)
        assets += '<mesh name="m{}" vertex="{}" face="{}"/>'.format(number, *words)
        joint = f'<joint axis="0 {number % 2 == 0:d} {number % 2}" range="-90 90"/>' * bool(number)
        links += f"""<body pos="0 0 {(0, *lengths)[number]}">{joint}
<geom type="mesh" mesh="m{number}" contype="0" conaffinity="0" rgba="0.9 {0.9 - 0.4 * (number % 2)} 0.4 1"/>
<geom type="capsule" fromto="0 0 0.05 0 0 {length}" size="0.03" group="3"/>"""
    path.write_text(f"""<mujoco><visual><quality offsamples="0" shadowsize="512"/></visual><asset>{assets}
<texture name="t" type="2d" builtin="checker" width="256" height="256" rgb1=".3 .4 .5" rgb2=".6 .7 .8"/>
<material name="floor" texture="t" texrepeat="8 8"/></asset><worldbody>
<light pos="-1 -1.5 2.5" dir="0.3 0.5 -0.8" directional="true"/>
<camera name="eye" pos="0.8 0 0.7" xyaxes="0 1 0 -0.25 0 0.8" fovy="60"/>
<geom type="box" size="2 2 0.01" pos="0 0 -0.01" material="floor"/>{links}{"</body>" * len(lengths)}
<body pos="0.3 0.2 0.04"><freejoint/><geom type="box" size=".04 .04 .04" rgba="1 0 0 1"/></body>
<body pos="0.3 -0.2 0.05"><freejoint/><geom size=".05" rgba="0 0 1 1"/></body></worldbody></mujoco>""")
    return count


def software_frames(path, angles, shadows):
    """Frames a second of MuJoCo's renderer on OSMesa, which takes all cores. One pass gives colour and depth."""
    import mujoco
    from mujoco.osmesa import GLContext

    model, context = mujoco.MjModel.from_xml_path(str(path)), GLContext(64, 64)
    context.make_current()
    data, scene, graphics = mujoco.MjData(model), mujoco.MjvScene(model, 100), mujoco.MjrContext(model, 100)
    camera, frame = mujoco.MjvCamera(), mujoco.MjrRect(0, 0, 64, 64)
    camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
    scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = shadows
    color, depth, times = np.empty((64, 64, 3), np.uint8), np.empty((64, 64), np.float32), []
    for data.qpos[:7] in angles:
        start = time.perf_counter()
        mujoco.mj_kinematics(model, data), mujoco.mj_camlight(model, data)
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
        mujoco.mjr_render(frame, scene, graphics), mujoco.mjr_readPixels(color, depth, frame, graphics)
        times.append(time.perf_counter() - start)
    graphics.free(), context.free()
    return 1 / np.median(times)


def arms(sized):
    """With MUJOCO_GL=osmesa in the environment, MuJoCo renders the same file."""
    angles = np.random.default_rng(0).uniform(-1.2, 1.2, (count := sized(256), 7))
    cfg = lab.SimulationManagerCfg(num_envs=count, device="cpu", num_threads=2, ground_plane=False)
    with tempfile.TemporaryDirectory() as folder, lab.SimulationManager(cfg) as sim:
        triangles = meshed_arm(path := Path(folder, "arm.xml"))
        robot = sim.add_robot(lab.RobotCfg(uid="arm", fpath=path, surroundings=True))
        view = {"width": 64, "height": 64, "offset_pos": (0.8, 0, 0.7), "look_at": (0, 0, 0.45)}
        options = {"shadows": {}, "no shadows": {"shadows": False}, "antialiased": {"antialiasing": 2}}
        made = [sim.add_sensor(lab.CameraCfg(uid=f"c{i}", **view, **each)) for i, each in enumerate(options.values())]
        ids = sim.add_sensor(lab.CameraCfg(uid="ids", outputs=["segmentation"], **view))
        sim.prepare()
        robot.set_qpos(angles)
        start, seen = time.perf_counter(), ids.read().segmentation
        share = np.isin(seen, [ids.labels.index(f"arm/body_{link}") for link in range(1, 9)]).mean()
        yield f"{triangles:,} triangles on {share:.0%} of the pixels; ready in {time.perf_counter() - start:.1f} s"
        for name, seconds in zip(options, in_turns(*(each.read for each in made), repeats=5), strict=True):
            line = f"{name}: {count / seconds:,.0f} frames a second"
            if os.environ.get("MUJOCO_GL") == "osmesa" and name != "antialiased":
                theirs = software_frames(path, angles[:32], name == "shadows")
                line += f"; MuJoCo {theirs:,.0f}; ratio {count / seconds / theirs:.0f}"
            yield line
