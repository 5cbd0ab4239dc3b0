"""Tells whether two worlds are built alike, so that one can take the other's state.

Files hold these numbers, so what goes into them must never change without a new version of the format. That is why
every quantity is listed here and goes in by its name, and why nothing depends on a path, a slot or a struct's layout.
"""

import zlib
from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from ovphysx.deformables import DeformableType
from ovphysx.description import CombineMode, ShapeKind
from ovphysx.mechanisms import MechanismType
from ovphysx.model.buffers.layout import Layout
from ovphysx.model.model import Model
from ovphysx.model.table import Column, runs
from ovphysx.runtime.states.ownership import Owned
from ovphysx.tensors.flags import AxisKind, BodyFlag, Coordinate, LengthKind, RowKind
from ovphysx.tensors.storage import Storage

ASPECTS = ("units", "bodies", "shapes", "articulations", "joints", "shared_colliders", "mechanisms")

_GRID = 2.0**-16  # numbers are rounded to this, since loading leaves noise such as 1e-17 that differs between machines
_LARGEST = 2.0**40
_NO_SPEED_LIMIT = 100.0  # how version 1 of the format spells that a turn has none
_BODY_KINDS = "KINEMATIC GYROSCOPIC SWEPT SPECULATIVE RETAINS_FORCES LINK NO_SELF_COLLISION"
_LOCKS = "LOCKED_X LOCKED_Y LOCKED_Z LOCKED_ABOUT_X LOCKED_ABOUT_Y LOCKED_ABOUT_Z"


def fingerprints(model: Model, layout: Layout, storage: Storage, owned: Mapping[str, Owned]) -> Column:
    """[worlds, aspects]"""
    count, units, body_places = model.world_count, model.settings.units, owned["body"].places()
    # Of each body, and last of none. A shared body's is below -1.
    body_numbers = np.append(np.where(layout.shared, -2 - body_places, body_places), -1)

    def total(hashes: Column, owners: Column) -> Column:
        return _sums(hashes, owners, count + 1)

    bodies = total(_hash(place=body_places, body=_bodies(layout, storage)), owned["body"].owners)
    shapes = total(_shapes(model, layout, storage, body_numbers), layout.shape_worlds)
    frame = model.origins[:1] * layout.shared.any()  # shared bodies are kept about the origin of world 0
    found = {
        "units": _hash(
            meters=np.log2([units.meters_per_unit]),
            kilograms=np.log2([units.kilograms_per_unit]),
            up_axis=_word(units.up_axis),
        ),
        "bodies": bodies[:-1],
        "shapes": shapes[:-1],
        "articulations": total(_robots(layout, storage, body_numbers), layout.robots.worlds)[:-1],
        "joints": total(_joints(storage, owned["joint"].places(), body_numbers), layout.joints.worlds)[:-1],
        "shared_colliders": _hash(bodies=bodies[-1:], shapes=shapes[-1:], frame=frame),
        "mechanisms": total(_mechanisms(layout, owned["mechanism"].places(), body_numbers), layout.mechanisms.worlds)[
            :-1
        ],
    }
    return np.stack([np.broadcast_to(found[aspect], count) for aspect in ASPECTS], axis=1)


def _bodies(layout: Layout, storage: Storage) -> Column:
    extras, forces = storage.download("extras"), storage.download("authored_force")
    forces["point"][forces["at_center"] != 0] = 0

    def own(item: str, hashes: Column) -> Column:
        return _run_sums(hashes, extras[f"first_{item}"], extras[f"{item}_count"])

    animated, loaded = extras["keyframe_count"] > 0, storage.download("loaded_state")
    return _hash(
        **{name: layout.flags & BodyFlag[name] != 0 for name in f"{_BODY_KINDS} {_LOCKS}".split()},
        forces=own("force", _members(forces, "force torque point at_center in_world_frame is_acceleration")),
        animation=own("keyframe", _members(storage.download("keyframe"), "time position rotation")),
        animated_from=_members(loaded, "position rotation") * animated,
        belt=own("belt_point", _members(storage.download("belt_point"), "position")),
        belt_speed=extras["belt_speed"],
    )


def _shapes(model: Model, layout: Layout, storage: Storage, body_numbers: Column) -> Column:
    shape, sizing, surface = (storage.download(name) for name in ("shape", "sizing", "surface"))
    softness, filters, static = storage.download("softness"), storage.download("filter"), layout.shape_bodies < 0
    is_shared = layout.shape_worlds == model.world_count
    places = np.arange(len(shape)) - layout.first_shape[layout.shape_worlds]
    excluded = _hash(place=np.where(is_shared, -1 - places, places)[storage.download("excluded")])
    material = _hash(
        values=_members(surface, "static_friction dynamic_friction restitution"),
        friction_mode=_names(CombineMode, surface["friction_mode"]),
        restitution_mode=_names(CombineMode, surface["restitution_mode"]),
        rest_offset=surface["rest_offset"],
    )
    return _hash(
        place=places,
        body=body_numbers[layout.shape_bodies],
        kind=_names(ShapeKind, sizing["kind"]),
        position=np.where(static[:, None], shape["position"], sizing["position"]),
        rotation=shape["rotation"],
        size=_members(sizing, "half_extents radius loaded_stretch"),
        points=_points(storage, sizing["kind"], shape["asset"]) + _deformables(layout, storage, body_numbers),
        softness=_members(softness, "stiffness damping acceleration_spring torsional_friction rolling_friction"),
        excluded=_run_sums(excluded, filters["first_excluded"], filters["excluded_count"]),
        avoided_groups=model.groups_collide.avoided_counts()[model.shapes["group"][layout.shape_order]],
        material=material * (static & is_shared),  # every other material is part of the state
    )


def _points(storage: Storage, kinds: Column, assets: Column) -> Column:
    """Of each shape's hull or mesh, in whatever order cooking left the vertices and triangles."""
    hull, mesh, points = storage.download("hull"), storage.download("mesh"), np.zeros(len(kinds), np.uint64)
    hulls = _run_sums(_members(storage.download("hull_vertex"), "position"), hull["first_vertex"], hull["vertex_count"])
    corners = storage.download("triangle")["corners"] + np.repeat(mesh["first_vertex"], mesh["triangle_count"])[:, None]
    triangles = _hash(corners=_members(storage.download("mesh_vertex"), "position")[corners].sum(axis=1))
    meshes = _run_sums(triangles, mesh["first_triangle"], mesh["triangle_count"])
    for kind, hashes in ((ShapeKind.HULL, hulls), (ShapeKind.MESH, meshes)):
        points[kinds == kind] = hashes[assets[kinds == kind]]
    return points


def _deformables(layout: Layout, storage: Storage, body_numbers: Column) -> Column:
    """For each shape: 0 unless it stands for one."""

    def of_type(each: DeformableType) -> Column:
        rest = _hash(place=np.arange(len(each.rest)), position=each.rest).sum(keepdims=True)
        elements = _hash(place=np.arange(len(each.elements)), nodes=each.elements).sum(keepdims=True)
        sizes = np.log2([[each.section, each.density, each.most_rate]])
        return _hash(
            rest=rest,
            elements=elements,
            sizes=sizes,
            switches=np.array([[each.self_collision, each.collides, each.has_gravity]]),
        )

    placed, own, attachment = layout.deformables, storage.download("deformable"), storage.download("attachment")
    counts, hashes = np.diff(own["first_attachment"]), np.zeros(len(layout.shape_paths), np.uint64)
    other = np.where(attachment["other"] < 0, -(2**31), attachment["other"] - np.repeat(np.arange(len(counts)), counts))
    ties = _hash(
        tie=_members(attachment, "particles weights point"), body=body_numbers[attachment["body"]], other=other
    )
    types = np.concatenate([np.zeros(0, np.uint64), *map(of_type, placed.types)])
    hashes[placed.shapes] = _hash(
        type=types[placed.type_index], ties=_run_sums(ties, own["first_attachment"][:-1], counts)
    )
    return hashes


def _robots(layout: Layout, storage: Storage, body_numbers: Column) -> Column:
    topology, axis, links = storage.download("topology"), storage.download("axis"), layout.robots.links
    axes = _hash(
        place=runs(np.zeros(len(topology), int), topology["axis_count"]),
        kind=_names(AxisKind, axis["kind"]),
        tree=_members(axis, "parent dof link"),
        frames=_members(axis, "position rotation direction link_position"),
    )
    mimics = [_members(tree.mimics, "follower leader ratio offset").sum() for tree, _ in layout.robots.topologies]
    topologies = _hash(
        floating=topology["floating"],
        axes=_run_sums(axes, topology["first_axis"], topology["axis_count"]),
        mimics=np.array(mimics, np.uint64),
    )
    robot, link = np.nonzero(links >= 0)
    bodies = _sums(_hash(link=link, body=body_numbers[links[robot, link]]), robot, len(links))
    places = np.arange(len(links)) - layout.robots.first[layout.robots.worlds]
    return _hash(place=places, design=topologies[layout.robots.topology_index], bodies=bodies)


def _joints(storage: Storage, places: Column, body_numbers: Column) -> Column:
    joint, row, law = (storage.download(name) for name in ("joint", "joint_row", "joint_row_dof"))
    is_turn = (row["coordinate"] >= Coordinate.TWIST) & (row["coordinate"] <= Coordinate.SWING_Z) & (row["locked"] == 0)
    law["max_velocity"][is_turn & (law["max_velocity"] >= np.finfo(np.float32).max)] = _NO_SPEED_LIMIT
    rows = _hash(
        place=runs(np.zeros(len(joint), int), joint["row_count"]),
        coordinate=_names(Coordinate, row["coordinate"]),
        aim=_members(row, "locked position_target velocity_target"),
        drive=_members(law, "stiffness damping max_force is_acceleration lower upper max_velocity armature"),
        friction=_members(law, "static_friction dynamic_friction viscous_friction"),
        spring=_members(law, "spring_stiffness spring_damping spring_position"),
    )
    return _hash(
        place=places,
        body_a=body_numbers[joint["body_a"]],
        body_b=body_numbers[joint["body_b"]],
        frames=_members(joint, "position_a rotation_a position_b rotation_b"),
        settings=_members(joint, "cone_y cone_z break_force break_torque collides"),
        rows=_run_sums(rows, joint["first_row"], joint["row_count"]),
    )


def _mechanisms(layout: Layout, places: Column, body_numbers: Column) -> Column:
    def of_type(each: MechanismType) -> Column:
        length, row = each.table("length"), each.table("mechanism_row")
        tables = {
            "sites": _members(each.table("site"), "member position"),
            "freedoms": _members(each.table("freedom"), "member dof"),
            "terms": _members(each.table("term"), "site freedom coefficient"),
            "lengths": _hash(kind=_names(LengthKind, length["kind"]), terms=length["term_count"]),
            "rows": _hash(kind=_names(RowKind, row["kind"]), lengths=_members(row, "length other_length")),
            "actuators": _members(each.table("transmission"), "length"),
        }
        return _hash(
            **{name: _hash(place=np.arange(len(rows)), row=rows).sum(keepdims=True) for name, rows in tables.items()}
        )

    placed = layout.mechanisms
    types, first = np.concatenate([np.zeros(0, np.uint64), *map(of_type, placed.types)]), placed.first["member_slot"]
    members = _hash(place=runs(np.zeros(len(places), int), np.diff(first)), body=body_numbers[placed.bodies])
    return _hash(place=places, type=types[placed.type_index], members=_run_sums(members, first[:-1], np.diff(first)))


def _hash(**quantities: Column) -> Column:
    """A number for each row. Each quantity has a number or a vector in it."""
    total = np.zeros(1, np.uint64)
    for name, values in quantities.items():
        if values.dtype.kind == "f":
            values = np.rint(np.clip(np.nan_to_num(values.astype(float)), -_LARGEST, _LARGEST) / _GRID).astype(np.int64)
        for index, component in enumerate(np.atleast_2d(values.T)):
            total = total + _mixed(component.astype(np.uint64) ^ _mixed(_word(f"{name}[{index}]")))
    return _mixed(total)


def _members(records: Column, names: str) -> Column:
    return _hash(**{name: records[name] for name in names.split()})


def _names(kind: type[IntEnum], values: Column) -> Column:
    words = np.zeros(max(kind) + 1, np.uint64)
    words[list(kind)] = np.concatenate([_word(member.name) for member in kind])
    return np.asarray(words[values])


def _word(text: str) -> Column:
    return np.array([zlib.crc32(text.encode())], np.uint64)


def _mixed(bits: Column) -> Column:
    """SplitMix64."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ bits >> np.uint64(31))


def _sums(hashes: Column, owners: Column, count: int) -> Column:
    sums = np.zeros(count, np.uint64)
    np.add.at(sums, owners, hashes)
    return sums


def _run_sums(hashes: Column, first: Column, counts: Column) -> Column:
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes, dtype=np.uint64)])
    return np.asarray(running[first + counts] - running[first])
