"""Fills the table of rigid bodies."""

import itertools
from collections.abc import Sequence

import numpy as np

from ovphysx.description import BODY, Floats, Table
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd import attributes
from ovphysx.usd.colliders import Collider
from ovphysx.usd.frames import Frames
from ovphysx.usd.masses import fill_masses
from ovphysx.usd.scene import Units
from ovphysx.usd.tree import Node, Tree
from ovphysx.usd.values import FLOAT32_MAX

_FIELDS = {
    "kinematic": attributes.KINEMATIC,
    "linear_damping": attributes.LINEAR_DAMPING,
    "angular_damping": attributes.ANGULAR_DAMPING,
    "max_linear_speed": attributes.MAX_LINEAR_SPEED,
    "max_angular_speed": attributes.MAX_ANGULAR_SPEED,
    "disable_gravity": attributes.DISABLE_GRAVITY,
    "gyroscopic": attributes.GYROSCOPIC,
    "sweep_ccd": attributes.SWEEP_CCD,
    "speculative_ccd": attributes.SPECULATIVE_CCD,
    "retain_forces": attributes.RETAIN_FORCES,
    "starts_asleep": attributes.STARTS_ASLEEP,
}


def body_table(
    tree: Tree,
    bodies: Sequence[Node],
    colliders: Sequence[Collider],
    frames: Frames,
    poses: dict[str, Floats],
    scene: Node | None,
    units: Units,
) -> Table:
    table = np.zeros(len(bodies), BODY)
    if not bodies:
        return table
    table["path"] = [body.path for body in bodies]
    table["pose"] = [poses[body.path] for body in bodies]
    for field, attribute in _FIELDS.items():
        table[field] = [body[attribute] for body in bodies]
    table["max_angular_speed"] = np.radians(table["max_angular_speed"])
    table["max_depenetration_speed"] = [units.read(body, attributes.MAX_DEPENETRATION_SPEED) for body in bodies]
    table["sleep_threshold"] = [units.read(body, attributes.SLEEP_THRESHOLD) for body in bodies]
    table["locked_axes"] = [body[attributes.LOCKED_POSITION] | body[attributes.LOCKED_ROTATION] << 3 for body in bodies]
    table["belt"] = table["animation"] = table["forces"] = -1
    table["velocity"][:, :3] = [body[attributes.VELOCITY] for body in bodies]
    table["velocity"][:, 3:] = np.radians([body[attributes.ANGULAR_VELOCITY] for body in bodies])

    for body in itertools.compress(bodies, table["kinematic"] & table["velocity"].any(axis=1)):
        tree.warn(body, "a kinematic body moves only by its pose; its authored velocity is ignored")
    table["velocity"][table["kinematic"]] = 0.0

    for body in itertools.compress(bodies, table["sweep_ccd"] & table["kinematic"]):
        tree.warn(body, f"a kinematic body is not swept; use {attributes.SPECULATIVE_CCD.name}")
    table["sweep_ccd"] &= ~table["kinematic"]
    if not (scene and scene[attributes.SCENE_CCD]):
        for body in itertools.compress(bodies, table["sweep_ccd"]):
            tree.warn(body, f"is not swept, because no physics scene sets {attributes.SCENE_CCD.name}")
        table["sweep_ccd"] = False

    fill_masses(table, tree, bodies, colliders, frames, units)
    _check_masses(table)
    return table


def _check_masses(table: Table) -> None:
    """The kernels need each mass and moment, and its inverse, in float32."""
    values = np.column_stack([table["mass"], table["principal_inertia"]])
    usable = ((values >= 1 / FLOAT32_MAX) & (values <= FLOAT32_MAX)).all(axis=1)
    if not usable.all():
        row = usable.argmin()
        mass, *moments = (f"{value:g}" for value in values[row])
        raise PhysXValueError(
            f"{table['path'][row]}: a mass of {mass} with an inertia of ({', '.join(moments)}) cannot be simulated"
        )
