"""Reads what acts on single bodies: fluids, gravity compensation, and the springs and dampers of free joints."""

import numpy as np

from ovphysx.geometry.poses import Pose
from ovphysx.tensors.flags import LengthKind, RowKind
from ovphysx.usd.mechanisms.builder import Builder, softness
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.tree import Node

_FLUID_GEOM = ("scale", "blunt_drag", "slender_drag", "angular_drag", "kutta_lift", "magnus_lift")


def has_fluid(node: Node) -> bool:
    return bool(node[attributes.FLUID_DENSITY] or node[attributes.FLUID_VISCOSITY])


def has_own_forces(body: Node) -> bool:
    return any(body[each] for each in (attributes.GRAVITY_COMPENSATION, *attributes.FREE_JOINT.values()))


def add_passive_forces(builder: Builder, body: Node, fluid: Node | None) -> None:
    """`fluid` is the prim that has the settings of the one round the body."""
    scene, row = builder.scene, builder.scene.row_of(body)
    builder.push(member := builder.member(row))
    own = builder.rows["member"][member]
    own["gravity_compensation"], builder.is_always_active = body[attributes.GRAVITY_COMPENSATION], True
    if fluid:
        wind = builder.to_own.rotate(scene.pose(fluid).rotate(fluid[attributes.WIND]))
        own |= {
            "density": fluid[attributes.FLUID_DENSITY],
            "viscosity": fluid[attributes.FLUID_VISCOSITY],
            "wind": wind,
        }
        geoms = [node for node in scene.tree.nodes[body.row : body.end] if node.body is body and is_fluid_geom(node)]
        own |= {"first_fluid_geom": len(builder.rows["fluid_geom"]), "fluid_geom_count": len(geoms)}
        for node in geoms:
            values, site = node[attributes.FLUID_COEFFICIENTS], builder.shape(node, along_x=False)
            named = dict(zip(_FLUID_GEOM, values, strict=False))
            builder.add("fluid_geom", site=site, added_mass=values[6:9], added_inertia=values[9:], **named)
        builder.needs_file_rate(fluid)

    gains = {name: body[attribute] for name, attribute in attributes.FREE_JOINT.items()}
    if any(gains.values()):
        rest, friction = Pose.of(scene.bodies["pose"][row].tolist()), gains.pop("friction")
        origin = builder.site_at(row, Pose())
        lengths = builder.frame_lengths(origin, builder.site_at(-1, rest), 1.0)
        tendon = builder.tendon("", "", lengths[0], **gains)
        for length in lengths:
            builder.row(RowKind.SPRING, length, item=tendon)
        for axis in np.eye(6) if friction else ():
            length = builder.length(LengthKind.FREE_JOINT, [{"site": origin}], linear=axis[:3], angular=axis[3:])
            builder.row(RowKind.FRICTION, length, scale=friction, **softness(body, attributes.FRICTION_SOFTNESS, 0.0))


def is_fluid_geom(node: Node) -> bool:
    return attributes.FLUID_COEFFICIENTS.name in node.authored
