"""Write a small physics engine, register it with the umbrella, and drive it as any other: a ball falls and is found.

The engine knows spheres, gravity, and a floor at z = 0. It fills in the functions that it can, and leaves the rest.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom, UsdPhysics, UsdUtils

from ovphysx import umbrella

GRAVITY = 9.81
Vector = tuple[float, float, float]
OnStep = Callable[[float, umbrella.PhysicsStepContext], object]


class Ball:
    """A Sphere that is a rigid body, with a translate op, below prims that are not transformed."""

    def __init__(self, prim: Usd.Prim) -> None:
        self.path = str(prim.GetPath())
        self.translate = prim.GetAttribute("xformOp:translate")
        self.radius = float(prim.GetAttribute("radius").Get())
        self.position = np.array(self.translate.Get(), float)
        self.speed = 0.0  # upwards


class BallEngine:
    def __init__(self) -> None:
        self.stage_id = self.steps = self.timestamp = 0
        self.stage: Usd.Stage = None
        self.balls: list[Ball] = []
        self.layer = Sdf.Layer.CreateAnonymous()  # all that we write goes here, so stopping only has to take it away
        self.callbacks: dict[int, tuple[bool, OnStep]] = {}
        self.ids = itertools.count()

    def initialize(self, stage_id: int) -> bool:
        self.close()
        self.stage = UsdUtils.StageCache.Get().Find(Usd.StageCache.Id.FromLongInt(stage_id))
        if not self.stage:
            return False
        self.stage_id = stage_id
        self.start()
        return True

    def close(self) -> None:
        self.stop()
        self.stage_id, self.stage = 0, None

    def start(self, current_time: float = 0.0) -> None:
        if self.stage and not self.balls:
            bodies = (prim for prim in self.stage.Traverse() if prim.HasAPI(UsdPhysics.RigidBodyAPI))
            self.balls = [Ball(prim) for prim in bodies if prim.IsA(UsdGeom.Sphere)]

    def stop(self) -> None:
        if self.stage and self.layer.identifier in self.stage.GetSessionLayer().subLayerPaths:
            self.stage.GetSessionLayer().subLayerPaths.remove(self.layer.identifier)
        self.layer.Clear()
        self.balls, self.steps = [], 0

    def simulate(self, dt: float, current_time: float) -> None:
        self.start()
        self.notify(True, dt)
        for ball in self.balls:
            ball.position[2] += ball.speed * dt - GRAVITY * dt**2 / 2
            ball.speed -= GRAVITY * dt
            if ball.position[2] < ball.radius:
                ball.position[2], ball.speed = ball.radius, 0.0
        self.steps, self.timestamp = self.steps + 1, self.timestamp + 1
        self.write()
        self.notify(False, dt)

    def write(self) -> None:
        if self.layer.identifier not in (layers := self.stage.GetSessionLayer().subLayerPaths):
            layers.append(self.layer.identifier)
        with Usd.EditContext(self.stage, self.layer):
            for ball in self.balls:
                ball.translate.Set(Gf.Vec3d(*ball.position))

    def subscribe(self, pre_step: bool, order: int, callback: OnStep) -> int:
        # The umbrella sorts its subscribers by their order, and adds our simulation id to the context.
        self.callbacks[number := next(self.ids)] = pre_step, callback
        return number

    def notify(self, pre_step: bool, dt: float) -> None:
        for is_pre_step, callback in list(self.callbacks.values()):
            if is_pre_step == pre_step:
                callback(dt, umbrella.PhysicsStepContext(scene_path=self.stage_id))

    def raycast_closest(
        self, origin: Vector, direction: Vector, distance: float, both_sides: bool
    ) -> tuple[bool, umbrella.RaycastHit]:
        hit = umbrella.RaycastHit(distance=distance)
        for ball in self.balls:
            offset = ball.position - origin
            along = float(offset @ direction)
            inside = ball.radius**2 - (offset @ offset - along**2)
            if inside >= 0 and 0 <= (reach := along - math.sqrt(inside)) <= hit.distance:
                point = np.multiply(direction, reach) + origin
                hit = umbrella.RaycastHit(collision=ball.path, rigid_body=ball.path, distance=reach)
                hit.position, hit.normal = tuple(point), tuple((point - ball.position) / ball.radius)
        return bool(hit.collision), hit


def create() -> umbrella.Simulation:
    """A package would name this function in the entry-point group `ovphysx.engines`, for `register_engine` to find."""
    engine, simulation = BallEngine(), umbrella.Simulation()
    known = {"PhysicsRigidBodyAPI", "PhysicsCollisionAPI", "Sphere"}
    simulation.simulation_fns = umbrella.SimulationFns(
        initialize=engine.initialize,
        close=engine.close,
        get_attached_stage=lambda: engine.stage_id,
        simulate=engine.simulate,
        get_simulation_timestamp=lambda: engine.timestamp,
        get_simulation_step_count=lambda: engine.steps,
        is_capable_of_simulating=lambda names: (True, [name in known for name in names]),
        subscribe_physics_on_step_events=engine.subscribe,
        unsubscribe_physics_on_step_events=engine.callbacks.pop,
    )
    simulation.stage_update_fns.on_resume = engine.start
    simulation.stage_update_fns.on_reset = engine.stop
    simulation.scene_query_fns.raycast_closest = engine.raycast_closest
    return simulation


def drop(stage: Usd.Stage, name: str) -> None:
    """Nothing here depends on the engine."""
    simulation, queries = umbrella.get_physics_simulation_interface(), umbrella.get_physics_scene_query_interface()
    translate = stage.GetAttributeAtPath("/ball.xformOp:translate")
    simulation.initialize(UsdUtils.StageCache.Get().Insert(stage).ToLongInt())
    for step in range(60):
        simulation.simulate(1 / 60, step / 60)
    _, hit = queries.raycast_closest((0, 0, 5), (0, 0, -1), 10.0, both_sides=False)
    print(f"{name}: after a second, height = {translate.Get()[2]:.3f} m")
    print(f"{name}: a ray meets {hit.collision} at z = {hit.position[2]:.3f} m")
    umbrella.get_physics_stage_update_interface().on_reset()
    print(f"{name}: after stopping, height = {translate.Get()[2]:.3f} m")
    simulation.close()


if __name__ == "__main__":
    scene = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(scene, "Z")
    UsdGeom.SetStageMetersPerUnit(scene, 1.0)
    UsdPhysics.Scene.Define(scene, "/physics")
    UsdPhysics.CollisionAPI.Apply(UsdGeom.Plane.Define(scene, "/floor").GetPrim())
    sphere = UsdGeom.Sphere.Define(scene, "/ball")
    sphere.CreateRadiusAttr(0.1)
    sphere.AddTranslateOp().Set((0, 0, 1))
    UsdPhysics.RigidBodyAPI.Apply(sphere.GetPrim())
    UsdPhysics.CollisionAPI.Apply(sphere.GetPrim())

    physics = umbrella.get_physics_interface()
    ours = physics.register_simulation(create(), "balls")
    drop(scene, "balls")

    physics.deactivate_simulation(ours)
    umbrella.register_engine("ovphysx")
    drop(scene, "ovphysx")
