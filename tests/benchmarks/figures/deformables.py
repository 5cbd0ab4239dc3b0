"""Cloths that drape on a sphere and soft cubes that land, here, as MuJoCo's flexes, and in Newton if it is installed.

Each peer runs with the cheapest of its settings under which the same mesh, hung up, lengthens within 3 % of the closed
form and swings within 10 % of its period, or else with the last.
"""

import importlib.util
import time
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco.batch import Batch

from ovphysx.physx import internals
from tests.deformables import scenes
from tests.scenes import DT, G, Scene, sphere

THREADS, DENSITY, THICKNESS, BALL = 2, 1000.0, 0.001, 0.25


class Case(NamedTuple):
    points: np.ndarray
    elements: np.ndarray
    modulus: float
    ratio: float = 0.3
    is_hung: bool = False

    @property
    def is_cloth(self):
        return self.elements.shape[1] == 3

    @property
    def pins(self):
        return np.flatnonzero(self.is_hung & (self.points[:, 2] > self.points[:, 2].max() - 1e-6))

    @property
    def mass(self):
        return DENSITY * (THICKNESS if self.is_cloth else 0.1**3)

    def hung(self):
        return self._replace(points=self.points[:, ::-1] if self.is_cloth else self.points, ratio=0.0, is_hung=True)

    def depth(self, points):
        return BALL - np.linalg.norm(points, axis=1).min() if self.is_cloth else -points[:, 2].min()


def cloth(nodes=32):
    points, triangles = scenes.sheet(1, nodes)
    return Case(points + np.array([0, 0, BALL + 0.01]), triangles, 1e6)


def cube(cells=6):
    points, tetrahedra = scenes.block(0.1, cells)
    return Case(points + np.array([0, 0, 0.1]), tetrahedra, 1e5)


class Ours:
    name, settings, cores, worlds = "here", ({},), THREADS, 256

    def __init__(self, case, worlds):
        scene = Scene(ground=not (case.is_cloth or case.is_hung))
        if case.is_cloth and not case.is_hung:
            scene.collider("/World/ball", sphere(BALL))
        constants = {"youngsModulus": case.modulus, "poissonsRatio": case.ratio}
        elastic = {"physxDeformableMaterial:elasticityDamping": 0.0}  # as the peers are
        scenes.soft(scene, "it", case[:2], pins=case.pins, attributes=elastic, **constants)
        self.physx = scene.simulate(worlds, num_threads=THREADS)
        self.physx.warmup()

    def run(self, seconds, dt=DT):
        return scenes.nodes(scenes.run(self.physx, seconds, dt), pattern="/**/env_0")[0]


class Flex:
    """Its solver CG is two to four times as fast here as its solver Newton."""

    name, cores, worlds = "MuJoCo", THREADS, 16  # a peer's time is in proportion to its worlds
    settings = tuple({"rate": rate} for rate in (60, 120, 180, 240, 300, 360, 480, 960))

    def __init__(self, case, worlds, rate):
        def words(values):
            return " ".join(map(str, np.ravel(values)))

        obstacle = f'<geom size="{BALL}"/>' if case.is_cloth else '<geom type="plane" size="1 1 1"/>'
        shell = f'thickness="{THICKNESS}" elastic2d="both"' * case.is_cloth
        model = mujoco.MjModel.from_xml_string(f"""<mujoco><size memory="200M"/>
<option timestep="{1 / rate}" integrator="discrete" solver="CG" tolerance="1e-6"/>
<default><geom friction="0.5"/></default><worldbody>{obstacle * (not case.is_hung)}
<flexcomp name="it" type="direct" dim="{case.elements.shape[1] - 1}" radius="{THICKNESS / 2}" mass="{case.mass}"
  point="{words(case.points)}" element="{words(case.elements)}">
  <elasticity young="{case.modulus}" poisson="{case.ratio}" {shell}/><contact friction="0.5"/>
  {f'<pin id="{words(case.pins)}"/>' * case.is_hung}
</flexcomp></worldbody></mujoco>""")
        self.case, self.rate, self.batch = case, rate, Batch(model, worlds, nthread=THREADS)
        self.qpos = self.batch.bind("qpos")

    def run(self, seconds, _=None):
        for _ in range(round(seconds * self.rate)):
            self.batch.step()
        points = self.case.points.copy()
        points[np.setdiff1d(np.arange(len(points)), self.case.pins)] += self.qpos[0].reshape(-1, 3)
        return points


class Vbd:
    """Warp uses one core, so the figure is doubled."""

    name, cores, worlds = "Newton", 1, 1
    settings = tuple({"rate": rate, "iterations": count} for rate, count in ((600, 2), (600, 5), (600, 10)))

    def __init__(self, case, worlds, rate, iterations):
        import newton
        import warp

        warp.config.quiet = True
        mu = case.modulus / (2 + 2 * case.ratio)
        lame = 2 * mu * case.ratio / (1 - (1 if case.is_cloth else 2) * case.ratio)
        one, builder = newton.ModelBuilder(), newton.ModelBuilder()
        mesh = {"vertices": case.points.tolist(), "indices": case.elements.ravel().tolist(), "particle_radius": 0.002}
        mesh |= {"pos": warp.vec3(), "rot": warp.quat_identity(), "scale": 1.0, "vel": warp.vec3()}
        if case.is_cloth:
            moduli = {"tri_ke": mu * THICKNESS, "tri_ka": lame * THICKNESS, "edge_ke": case.modulus * THICKNESS**3 / 12}
            one.add_cloth_mesh(**mesh, **moduli, density=DENSITY * THICKNESS, tri_kd=0.0, edge_kd=0.0)
        else:
            one.add_soft_mesh(**mesh, density=DENSITY, k_mu=mu, k_lambda=lame, k_damp=0.0)
        for pin in case.pins:
            one.particle_mass[pin] = 0.0
        if not case.is_hung:
            one.add_shape_sphere(-1, radius=BALL) if case.is_cloth else one.add_shape_plane()
        one.color(include_bending=case.is_cloth)
        builder.replicate(one, worlds)
        model = builder.finalize(device="cpu")
        model.soft_contact_ke, model.soft_contact_kd, model.soft_contact_mu = 1e4, 0.0, 0.5
        apart = {"particle_self_contact_margin": 0.002, "particle_self_contact_gap": 0.004} if case.is_cloth else {}
        self.solver = newton.solvers.SolverVBD(
            model, iterations=iterations, particle_enable_self_contact=case.is_cloth, **apart
        )
        self.pipeline, self.control = newton.CollisionPipeline(model), model.control()
        self.contacts, self.states = self.pipeline.contacts(), (model.state(), model.state())
        self.rate, self.count = rate, len(case.points)
        self.run(1 / rate)  # which compiles

    def run(self, seconds, _=None):
        for _ in range(round(seconds * self.rate)):
            self.states[0].clear_forces()
            self.pipeline.collide(self.states[0], self.contacts)
            self.solver.step(*self.states, self.control, self.contacts, 1 / self.rate)
            self.states = self.states[::-1]
        return self.states[0].particle_q.numpy()[: self.count]


def errors_of(kind, case, setting):
    """Of its mean lengthening, and of the time of its first swing, which is 2 L / c."""
    hung = case.hung()
    engine, heights, dt = kind(hung, 1, **setting), hung.points[:, 2], 1 / setting.get("rate", 960)
    is_lowest, span = heights < heights.min() + 1e-6, np.ptp(heights)
    drops = heights.min() - np.array([engine.run(dt, dt)[is_lowest, 2].mean() for _ in range(round(1 / dt))])
    static, half_period = DENSITY * G * span**2 / (2 * case.modulus), 2 * span * np.sqrt(DENSITY / case.modulus)
    mean, path = drops[len(drops) // 2 :].mean(), np.append(0, drops)
    passes = np.flatnonzero(np.diff(path > mean))[:2]
    times = dt * (passes + (mean - path[passes]) / (path[passes + 1] - path[passes]))
    return mean / static - 1, np.ptp(times) / half_period - 1 if len(times) == 2 else np.inf


def timed(engine, seconds=1.0):
    start = time.perf_counter()
    points = engine.run(seconds)
    return time.perf_counter() - start, points


def against_peers(case, sized):
    """Simulated seconds of one world in a second, on two cores."""
    speeds = {}
    for kind in (Ours, Flex, *[Vbd] * bool(importlib.util.find_spec("newton"))):
        for setting in kind.settings:
            length, swing = errors_of(kind, case, setting)
            if abs(length) < 0.03 and abs(swing) < 0.1:
                break
        seconds, points = timed(kind(case, worlds := sized(kind.worlds), **setting))
        speeds[kind], depth = worlds / seconds * THREADS / kind.cores, max(case.depth(points), 0)
        errors = f"off by {length:+.1%} and {swing:+.1%}, {1e3 * depth:.1f} mm deep"
        yield f"{kind.name} {setting}: {speeds[kind]:.3g} s/s; {errors}"
    yield f"ratio {speeds.pop(Ours) / max(speeds.values()):.1f}"


def cloths(sized):
    return against_peers(cloth(max(sized(32), 4)), sized)


def soft_cubes(sized):
    return against_peers(cube(max(sized(6), 1)), sized)


def nodes(sized):
    """More worlds, and then finer meshes, which also take shorter microsteps."""
    for name, case, worlds in (
        *(("cloths", cloth(), count) for count in (256, 2560)),
        *(("cubes", cube(), count) for count in (256, 2560)),
        *(("cloths", cloth(count), 8) for count in (32, 101)),
        *(("cubes", cube(count), 8) for count in (6, 14)),
    ):
        engine, count = Ours(case, sized(worlds)), sized(worlds) * len(case.points)
        seconds, storage = timed(engine, 0.125)[0], internals(engine.physx).engine().storage
        size, rate = (
            sum(storage[name].nbytes for name in storage.fields),
            storage.download("deforming_world")["rate"][0],
        )
        yield (
            f"{sized(worlds):,} {name} of {len(case.points):,} nodes: {8e6 * seconds / count:.0f} µs for a second "
            f"and {size / count:.0f} bytes a node, at {rate:,} microsteps a second"
        )
