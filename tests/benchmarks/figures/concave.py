"""Nuts that turn on bolts, here and with MuJoCo's SDF plugin, and what baking a distance field costs."""

import os
import tempfile
import time
from unittest import mock

import mujoco
import numpy as np
from mujoco.batch import Batch

from ovphysx.usd import describe
from tests.concave import meshes, scenes
from tests.scenes import DT, Scene, bind, read

THREADS, SPIN, STEPS, ROUNDS = 2, -6.0, 60, 3
# The plugin's parts have a size of their own: the nut is 1 m across its flats, and the pitch is 1/12 m.
PLUGIN_PITCH = 1 / 12
PLUGIN_SCENE = f"""<mujoco><option timestep="{DT}" integrator="implicitfast"/>
<default><geom type="sdf" friction="0.1"/></default>
<extension>
  <plugin plugin="mujoco.sdf.bolt"><instance name="bolt"><config key="radius" value="0.255"/></instance></plugin>
  <plugin plugin="mujoco.sdf.nut"><instance name="nut"><config key="radius" value="0.26"/></instance></plugin>
</extension>
<asset><mesh name="bolt"><plugin instance="bolt"/></mesh><mesh name="nut"><plugin instance="nut"/></mesh></asset>
<worldbody>
  <geom mesh="bolt" euler="180 0 0"><plugin instance="bolt"/></geom>
  <body euler="180 0 0"><freejoint/><geom mesh="nut"><plugin instance="nut"/></geom></body>
</worldbody></mujoco>"""


class Ours:
    name, pitch = "here", meshes.PITCH

    def __init__(self, worlds):
        self.physx = scenes.nut_on_bolt().simulate(worlds, num_threads=THREADS)
        self.wrench, self.velocity = (bind(self.physx, name).view() for name in ("WRENCH", "VELOCITY"))

    def step(self):
        self.wrench[:, 5] = np.clip(1e-4 * (SPIN - self.velocity[:, 5]), -5e-3, 5e-3)
        self.physx.step_sync(DT)
        return self.velocity[:, 5].mean()

    def height(self):
        return read(self.physx, "POSE")[:, 2].mean()


class Plugin:
    name, pitch = "MuJoCo", PLUGIN_PITCH

    def __init__(self, worlds):
        model = mujoco.MjModel.from_xml_string(PLUGIN_SCENE)
        data, depths = mujoco.MjData(model), {}
        for data.qpos[2] in 0.8 + np.linspace(0, PLUGIN_PITCH, 24):  # to find where the threads mesh
            mujoco.mj_forward(model, data)
            depths[data.qpos[2]] = data.contact.dist.min(initial=0)
        self.batch, self.gain = Batch(model, worlds, nthread=THREADS), 30 * model.body_inertia[1].max()
        self.qpos, self.qvel, self.forces = map(self.batch.bind, ("qpos", "qvel", "qfrc_applied"))
        self.qpos[:, 2] = max(depths, key=depths.get)

    def step(self):
        self.forces[:, 5] = self.gain * (-SPIN - self.qvel[:, 5])  # about the nut's own z, which points down
        self.batch.step()
        return -self.qvel[:, 5].mean()

    def height(self):
        return self.qpos[:, 2].mean()


def nuts(sized):
    worlds = sized(64)
    engines = Ours(worlds), Plugin(worlds)
    rounds = {engine: [] for engine in engines}
    for engine in (1 + ROUNDS) * engines:
        before, start = engine.height(), time.perf_counter()
        turns = sum(engine.step() for _ in range(STEPS)) * DT / (2 * np.pi)
        rounds[engine].append((time.perf_counter() - start, turns, engine.height() - before))
    rates = []
    for engine, (_, *timed) in rounds.items():
        seconds, turns, travel = np.transpose(timed)
        rates.append(worlds * STEPS / np.median(seconds))
        yield (
            f"{engine.name}: {rates[-1]:,.0f} steps/s, {rates[-1] / worlds * DT:.2f} x real time for {worlds} worlds; "
            f"{abs(turns.sum()):.2f} turns of {travel.sum() / turns.sum() / engine.pitch:.3f} pitches each"
        )
    yield f"ratio {rates[0] / rates[1]:.1f}"


def baking(sized):
    shapes = {name: getattr(meshes, name)() for name in ("bolt", "nut", "cup", "bowl")}
    shapes["two cups that overlap"] = meshes.cup() + meshes.cup().moved((0.03, 0.01, 0.01))
    for name, quads in shapes.items():
        scene = Scene()
        scenes.body(scene, "it", quads, resolution=max(sized(256), 64))
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, OVPHYSX_CACHE_DIR=folder):
            times = [time.perf_counter()]
            for _ in range(2):
                [mesh] = describe(scene.stage).meshes
                times.append(time.perf_counter())
        field = mesh.field
        size = 2 * field.coarse.nbytes + field.bricks.nbytes + field.ridges.nbytes  # a node also names its brick
        first, again = np.diff(times)
        yield f"{name}, {len(mesh.triangles):,} triangles: {first:.1f} s, {again:.2f} s cached, {size / 1e6:.1f} MB"
