"""Reads MuJoCo's flexes. The bodies that only carry their vertices become nodes, and all else on them attachments."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.poses import Pose
from ovphysx.geometry.simplices import measures, outer_faces
from ovphysx.importing.blueprint import Color, Flex, Friction, Link, Paint, Shape, Tie, Triangles, listed
from ovphysx.importing.mjcf.geoms import color_of
from ovphysx.importing.mjcf.parts import Parts

_BENDS, _STRETCHES = 1, 2  # the bits of elastic2d
_LATTICE_RATIOS = (0.0, 1 / 3, 1 / 4)  # Poisson's, of springs along the edges
_NEAR = 1e-6  # of a flex's size


def read_flexes(parts: Parts) -> None:
    compiled, model = parts.compiled, parts.compiled.model
    left_out = defaultdict(list)
    for index, spec in enumerate(compiled.flexes):
        name, corners = compiled.name("flex", index), model.flex_dim[index] + 1
        points = _own(model, index, "vert", compiled.start.flexvert_xpos)
        elements = model.flex_elem[model.flex_elemdataadr[index] :][: corners * model.flex_elemnum[index]]
        elements = _right_side_out(points, elements.reshape(-1, corners).astype(np.intp))
        if model.flex_rigid[index] and corners > 2:
            parts.flexes.append(_rigid(parts, index, points, elements))
            continue
        is_filled = corners == 3 and model.flex_interp[index] > 0 and not spec.elastic2d
        flex = Flex(name, points, elements, is_filled, _color(model, index))
        flex.collides = bool(spec.contype or spec.conaffinity) and compiled.is_on("contact", "constraint")
        _read_constants(parts, index, spec, flex)
        _read_pins(parts, index, flex)
        parts.flexes.append(flex)
        parts.blueprint.flexes.append(flex)
        for text in _differences(parts, index, spec, flex):
            left_out[text].append(name)
    for text, names in left_out.items():
        parts.blueprint.note(None, f"{text}: {listed(names)}")


def _own(model: Any, index: int, kind: str, array: Any) -> Any:
    return np.array(array[getattr(model, f"flex_{kind}adr")[index] :][: getattr(model, f"flex_{kind}num")[index]])


def _color(model: Any, index: int) -> Color:
    return color_of(model, model.flex_rgba[index], model.flex_matid[model.flex_elemadr[index]])


def _right_side_out(points: Floats, elements: Indices) -> Indices:
    if elements.shape[1] < 4:
        return elements
    return np.where(measures(points, elements)[:, None] < 0, elements[:, [1, 0, 2, 3]], elements)


def _rigid(parts: Parts, index: int, points: Floats, elements: Indices) -> Shape:
    """MuJoCo's way to give one body a concave mesh."""
    model = parts.compiled.model
    link = parts.links[max(model.flex_vertbodyid[model.flex_vertadr[index]], 0)]
    triangles = Triangles(points, outer_faces(elements) if elements.shape[1] == 4 else elements)
    shape = Shape(parts.compiled.name("flex", index), "Mesh", link.pose.inverse(), triangles=triangles)
    shape.collides = bool(model.flex_contype[index] or model.flex_conaffinity[index])
    shape.approximation = "sdf" if link.motion == "dynamic" else "none"
    shape.paint = Paint(_color(model, index))
    shape.friction = Friction(float(model.flex_friction[index, 0]), 0.0, 0.0)
    link.shapes.append(shape)
    return shape


def _holders(model: Any, index: int) -> Indices:
    """The body of each vertex, or of each node of the lattice that the vertices are interpolated in."""
    kind = "node" if model.flex_interp[index] else "vert"
    return np.asarray(_own(model, index, kind, getattr(model, f"flex_{kind}bodyid")))


def _read_constants(parts: Parts, index: int, spec: Any, flex: Flex) -> None:
    model, dimension, thickness = parts.compiled.model, flex.dimension, 2 * spec.radius
    holders = _holders(model, index)
    masses = model.body_mass[holders[parts.compiled.carriers[holders]]]
    # MuJoCo drops the share of a pinned vertex. It belongs to the density, but must not load a body that moves.
    count = len(masses) if model.flex_interp[index] else sum(parts.links[body].motion != "dynamic" for body in holders)
    mass = float(masses.mean() * count) if len(masses) else None
    edges = _own(model, index, "edge", model.flex_edge)
    spring = spec.edgestiffness + _equality_stiffness(
        parts, index, (mass or 0.0) / (len(flex.points) if model.flex_interp[index] else max(count, 1))
    )
    # Springs along the edges store as much energy in an even swelling as the solid that stands for them.
    ratio, stiffness = _LATTICE_RATIOS[dimension - 1], 0.0
    if spring:
        a, b, c = flex.points[flex.elements[:, [0, 1, -1]]].swapaxes(0, 1)
        size = abs(np.sum(np.cross(a, b) * c)) / 6 if flex.is_filled else measures(flex.points, flex.elements).sum()
        lengths = np.sum(measures(flex.points, edges) ** 2)
        stiffness = float(spring * lengths * (1 - (dimension - 1) * ratio) / (dimension * size))
    if spec.young and (dimension == 3 or (dimension == 2 and spec.elastic2d & _STRETCHES)):
        ratio, stiffness = spec.poisson, stiffness + spec.young * (spec.thickness if dimension == 2 else 1)
    friction = float(model.flex_friction[index, 0]) * (spec.condim >= 3)
    flex.values = {
        "physics:mass": mass,
        "physxDeformableBody:selfCollision": bool(model.flex_selfcollide[index] and spec.contype & spec.conaffinity),
        "physxCollision:restOffset": spec.radius if dimension == 3 else None,
    }
    flex.material = {
        "physics:poissonsRatio": ratio,
        "physics:staticFriction": friction,
        "physics:dynamicFriction": friction,
        "physxMaterial:frictionCombineMode": "max",
        "physxDeformableMaterial:elasticityDamping": spec.damping or (spring and spec.edgedamping / spring) or None,
    }
    if dimension == 3:
        flex.material["physics:youngsModulus"] = stiffness or None
        return
    plate = bool(spec.elastic2d & _BENDS) * spec.thickness**3 / (12 * (1 - spec.poisson**2))
    prefix, moment = ("surface", plate) if dimension == 2 else ("curves", np.pi / 4 * spec.radius**4)
    flex.material |= {
        f"physics:{prefix}Thickness": thickness,
        f"physics:{prefix}StretchStiffness": stiffness or None,
        f"physics:{prefix}BendStiffness": abs(spec.young * moment),
    }


def _equality_stiffness(parts: Parts, index: int, vertex_mass: float) -> float:
    """Of the spring that a soft equality amounts to, between two vertices."""
    compiled, model = parts.compiled, parts.compiled.model
    for row in np.flatnonzero(model.eq_active0 & (model.eq_obj1id == index) & compiled.is_on("equality", "constraint")):
        if compiled.word("Eq", model.eq_type[row]).startswith("flex"):
            (first, second), impedance = parts.softness(model.eq_solref[row], model.eq_solimp[row]).values()
            rate_squared = (first * second) ** -2 if first > 0 else -first
            return float(vertex_mass * rate_squared / (1 - min(impedance[1], 0.9999)))
    return 0.0


def _read_pins(parts: Parts, index: int, flex: Flex) -> None:
    """The pinned nodes of a lattice hold the vertices between them, or else the nearest."""
    model, holders = parts.compiled.model, _holders(parts.compiled.model, index)
    is_pinned = ~parts.compiled.carriers[holders]
    for body in np.unique(holders[is_pinned]).tolist():
        nodes = np.flatnonzero(holders == body)
        if model.flex_interp[index]:
            pose = parts.links[body].pose.inverse()
            local = np.array([(pose @ Pose(tuple(point))).position for point in flex.points.tolist()])
            box = _own(model, index, "node", model.flex_node)[nodes]
            gaps = np.linalg.norm(local - local.clip(box.min(axis=0), box.max(axis=0)), axis=1)
            nodes = np.flatnonzero(gaps <= gaps.min() + _NEAR * np.ptp(local, axis=0).max())
        flex.ties.append(Tie(nodes.tolist(), parts.links[body]))


def tie(parts: Parts, bodies: list[int]) -> bool:
    """Makes an attachment of an equality between two bodies, of which one or both are vertices. Says if it could."""
    model, ends = parts.compiled.model, list[tuple[Link | Flex | Shape, list[int]]]()
    for body in sorted(bodies, key=lambda body: not parts.compiled.carriers[body]):
        if not parts.compiled.carriers[body]:
            ends.append((parts.links[body], []))
        elif len(found := np.flatnonzero(model.flex_vertbodyid == body)):
            index = np.searchsorted(model.flex_vertadr, found[0], "right") - 1
            ends.append((parts.flexes[index], [int(found[0] - model.flex_vertadr[index])]))
        else:
            return False
    (flex, nodes), (target, others) = ends
    assert isinstance(flex, Flex)
    assert isinstance(target, Flex | Link)
    flex.ties.append(Tie(nodes, target, others or None))
    return True


def _differences(parts: Parts, index: int, spec: Any, flex: Flex) -> Iterator[str]:
    model, holders = parts.compiled.model, _holders(parts.compiled.model, index)
    if model.flex_interp[index] or (model.body_dofnum[holders[parts.compiled.carriers[holders]]] < 3).any():
        yield "each vertex of a flex moves freely, whatever its dof"
    if model.flex_yield[index].any():
        yield "a flex never yields"
    if model.opt.density > 0 or model.opt.viscosity > 0:
        yield "the medium's density, viscosity and wind do not act on a flex"
    if spec.adhesion or spec.margin or spec.gap:
        yield "the adhesion, margin and gap of a flex are left out"
    if flex.dimension == 1 and spec.young:
        yield "a rope is round, is straight at rest, and turns freely about itself"
    if flex.dimension == 2 and spec.shear:
        yield "a cloth's shear follows from its Poisson's ratio"
    if not any(value for name, value in flex.material.items() if name.endswith(("Modulus", "StretchStiffness"))):
        yield "nothing resists the stretching of this flex, so it has the default modulus"
    if not flex.values["physics:mass"]:
        yield "no vertex of this flex has a body to itself, so it adds the mass of the default density"
