"""What holds for the whole stage: its units, and the settings of its physics scene."""

import math
from typing import NamedTuple

import numpy as np
from pxr import Usd, UsdGeom, UsdPhysics

from ovphysx.description import Floats
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.diagnostics import stage_name
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute
from ovphysx.usd.stage.tree import Node, Tree

_EARTH_GRAVITY = 9.81  # m/s²


class Units(NamedTuple):
    meters_per_unit: float
    kilograms_per_unit: float
    up_axis: str

    def length(self, meters: float) -> float:
        return meters / self.meters_per_unit

    def mass(self, kilograms: float) -> float:
        return kilograms / self.kilograms_per_unit

    def density(self, kilograms_per_cubic_meter: float) -> float:
        return self.mass(kilograms_per_cubic_meter) * self.meters_per_unit**3

    def default(self, attribute: Attribute) -> float:
        return float(attribute.default / self.meters_per_unit**attribute.length_power)

    def read(self, node: Node | None, attribute: Attribute) -> float:
        """Reads an attribute whose default is in metres."""
        return float(node[attribute]) if node and node.has(attribute) else self.default(attribute)


def read_units(stage: Usd.Stage) -> Units:
    units = Units(
        UsdGeom.GetStageMetersPerUnit(stage),
        UsdPhysics.GetStageKilogramsPerUnit(stage),
        UsdGeom.GetStageUpAxis(stage).upper(),
    )
    for name, value in (("metersPerUnit", units.meters_per_unit), ("kilogramsPerUnit", units.kilograms_per_unit)):
        if not 0 < value < math.inf:
            raise PhysXValueError(f"{stage_name(stage)}: {name} must be positive and finite, not {value:g}")
    if units.up_axis not in ("X", "Y", "Z"):
        raise PhysXValueError(f"{stage_name(stage)}: upAxis must be X, Y or Z, not {units.up_axis!r}")
    return units


def find_scene(tree: Tree) -> Node | None:
    scenes = tree.of_type("PhysicsScene")
    for scene in scenes:
        scene.roles |= attributes.Role.SCENE
    for scene in scenes[1:]:
        tree.warn(scene, f"only the first physics scene is used: all bodies belong to {scenes[0].path}")
    used = scenes[0] if scenes else None
    for node in tree.nodes:
        if (owners := node[attributes.SIMULATION_OWNER]) and not (used and used.path in owners):
            tree.warn(node, f"belongs to {owners[0]}, which is not the physics scene in use, but is simulated anyway")
    return used


def read_gravity(tree: Tree, scene: Node | None, units: Units) -> Floats:
    direction = np.where([axis == units.up_axis for axis in "XYZ"], -1.0, 0.0)
    magnitude = units.length(_EARTH_GRAVITY)
    if scene:
        if not scene[attributes.GRAVITY_ENABLED]:
            return np.zeros(3)
        if any(authored := scene[attributes.GRAVITY_DIRECTION]):
            direction = np.array(authored) / math.hypot(*authored)
        if (given := scene[attributes.GRAVITY_MAGNITUDE]) >= 0:
            magnitude = given
        elif given > -math.inf:
            x, y, z = direction * magnitude
            tree.warn(
                scene,
                f"a negative gravityMagnitude ({given:g}) stands for the Earth's and reverses nothing, so gravity is "
                f"({x:zg}, {y:zg}, {z:zg}); give a positive one along gravityDirection",
            )
    return direction * magnitude


def read_step_rate(scene: Node | None) -> float | None:
    rates: tuple[float, ...] = (scene[attributes.PHYSX_STEP_RATE], scene[attributes.NEWTON_STEP_RATE]) if scene else ()
    if scene and scene.has(attributes.TIME_STEP):
        rates += (1 / scene[attributes.TIME_STEP],)
    fallback = attributes.fallback(attributes.NEWTON_STEP_RATE, scene.schemas) if scene else 0
    return next((rate for rate in (*rates, fallback) if rate > 0), None)


def read_substep_range(tree: Tree, scene: Node | None) -> tuple[int, int]:
    """Each of PhysX's position iterations is a substep. The schemas' defaults stand for no bound, which is 0."""
    if scene is None:
        return 0, 0
    least, most = (
        0 if scene[attribute] == attribute.default else scene[attribute]
        for attribute in (attributes.MIN_ITERATIONS, attributes.MAX_ITERATIONS)
    )
    if 0 < most < least:
        tree.warn(scene, f"asks for at least {least} iterations and at most {most}; {most} are used")
        least = most
    return least, most
