"""From the model to the buffers of the field table, and back."""

from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np

from ovphysx.config import MAX_SUBSTEPS
from ovphysx.description import ShapeKind
from ovphysx.geometry import poses
from ovphysx.kernels.solvers import Solver
from ovphysx.kernels.tiling import Tiling
from ovphysx.model.buffers.assets import body_assets, shape_assets
from ovphysx.model.buffers.deformables import deformable_buffers, with_deformable_state_of
from ovphysx.model.buffers.laws import are_paired, law_buffers, law_features
from ovphysx.model.buffers.layout import Layout, tree_nodes
from ovphysx.model.buffers.mechanisms import mechanism_buffers, with_mechanism_state_of
from ovphysx.model.buffers.robots import joint_buffers, robot_buffers, with_joint_state_of
from ovphysx.model.model import Model
from ovphysx.model.rows import BODY_STATE_FIELDS, OPTIONAL_STATE, SHAPE_STATE_FIELDS, states_at
from ovphysx.model.table import Column, Table, distinct, starts
from ovphysx.tensors.flags import BodyFlag, Event, Feature, Population
from ovphysx.tensors.measures import matrix_size
from ovphysx.tensors.storage import Storage, host_rows

_AXIS_NOISE = 1e-7  # what a quaternion leaves in the normal of a plane that lies along the axes
_GENERAL_KINDS = (ShapeKind.HULL, ShapeKind.CYLINDER, ShapeKind.CONE)
_LOCKS = sum(flag for name, flag in BodyFlag.__members__.items() if name.startswith("LOCKED_"))
_CELLS_PER_SHAPE = 2  # how finely the broad phase's tree tells positions apart


def model_buffers(
    model: Model, layout: Layout, tiling: Tiling, capacities: Column, substeps: tuple[int, int]
) -> dict[str, Column]:
    """Host arrays for the fields that do not start as zeros. `substeps` are the least and the most, or 0."""
    buffers = _bodies(model, layout) | _shapes(model, layout) | _filters(model, layout)
    buffers |= _public_surfaces(layout, buffers["surface"], buffers["sizing"], buffers["body_shapes"])
    buffers |= contact_buffers(model.contacts, layout, capacities)
    buffers |= robot_buffers(model, layout, tiling.lane_slots) | joint_buffers(model, layout) | tiling.buffers
    buffers |= mechanism_buffers(model, layout.mechanisms)
    buffers |= deformable_buffers(
        model, layout.deformables, layout.paths, tree_nodes(np.diff(layout.deformables.first["patch"]))
    )

    world = buffers["world"] = host_rows("world", model.world_count + 1)
    world["origin"], world["gravity"] = model.origins, model.settings.gravity
    if model.gravities is not None:
        world["gravity"][:-1] = model.gravities
    world["first_shape"], world["shape_count"] = layout.first_shape[:-1], np.diff(layout.first_shape)
    world["population"], world["first_mechanism"] = _populations(layout, len(world)), layout.mechanisms.first_of_world
    world["first_deformable"] = layout.deformables.first_of_world
    world["first_tree_node"] = np.where(layout.has_tree, layout.first_tree_node[:-1], -1)
    world["first_contact"], world["contact_capacity"][:-1] = starts(capacities), capacities
    for index in np.flatnonzero(layout.has_tree):
        sizes = buffers["surface"]["size"][layout.first_shape[index] : layout.first_shape[index + 1]]
        world["tree_cell"][index] = 2 * np.median(sizes) / _CELLS_PER_SHAPE
    buffers["status"] = np.append(model.status, 0)

    scene = buffers["scene"] = host_rows("scene", 1)
    scene["meter"], scene["bounce_threshold"] = (
        1 / model.settings.units.meters_per_unit,
        model.settings.bounce_threshold,
    )
    least, most = substeps
    scene["least_substeps"], scene["most_substeps"] = max(least, 1), min(most or MAX_SUBSTEPS, MAX_SUBSTEPS)
    scene["features"], scene["mesh_bounds_stride"] = _features(model, layout, buffers), len(buffers["mesh_bounds"])
    scene["shared_world"], scene["shape_slots"] = model.world_count, layout.shape_counts.max(initial=0)
    scene["bounds_stride"], scene["patch_bounds_stride"] = layout.first_tree_node[-1], len(buffers["patch_bounds"])
    # The pairs that can use separating axes have a link, and a shape that no closed form collides.
    has_axes = len(layout.robots.links) and np.isin(model.shapes["kind"], _GENERAL_KINDS).any()
    scene["has_separating_axes"] = has_axes
    buffers["axis_partner"] = host_rows("axis_partner", len(model.shapes) if has_axes else 0)
    scene["dof_slots"] = layout.robots.dof_counts.max(initial=0)
    scene["measure_rows"], scene["measure_columns"] = matrix_size(layout.robots.outlines)
    return buffers


def _populations(layout: Layout, count: int) -> Column:
    flags = layout.flags
    links, free, jointed = (
        np.bincount(layout.worlds[chosen], minlength=count) > 0
        for chosen in (
            flags & BodyFlag.LINK != 0,
            flags & (BodyFlag.LINK | BodyFlag.KINEMATIC) == 0,
            flags & BodyFlag.JOINTED != 0,
        )
    )
    kinds = [Population.BODIES, Population.ROBOTS_AND_BODIES]
    return np.select([jointed | (free & ~links), free], kinds, Population.ROBOTS)


def solver_buffers(model: Model, layout: Layout, solver: Solver) -> dict[str, Column]:
    """The solver's own state, if the model has been stepped, and the optional state that it has."""
    rows = {
        "body": model.bodies["solver_row"][layout.body_order],
        "robot": model.robots["solver_row"][layout.robots.order],
        "joint": model.joints["solver_row"][layout.joints.order],
        "actuator": model.mechanisms.groups["actuator"]["solver_row"][
            model.mechanisms.rows_in("actuator", layout.mechanisms.order)
        ],
    }
    buffers, slots = {}, layout.robots.dof_counts.max(initial=0)
    for field in (*solver.state, *OPTIONAL_STATE):
        if field.name in model.solver_state:
            kept = buffers[field.name] = model.solver_state[field.name][rows[field.domain]]
            if field.width == "dof_slot":  # the largest robot may have come or gone
                buffers[field.name] = np.zeros((len(kept), slots), kept.dtype)
                buffers[field.name][:, : kept.shape[1]] = kept[:, :slots]
    return buffers


def other_domains(layout: Layout) -> dict[str, int]:
    """The sizes that neither the model's buffers nor the tiling give."""
    return {
        "shape_slot": int(layout.shape_counts.max(initial=0)),
        "bound": int(layout.first_tree_node[-1]),
        "event": len(Event),
        "dof_slot": int(layout.robots.dof_counts.max(initial=0)),
        "measure": 0,  # until something is measured
        **{domain: int(first[-1]) for domain, first in layout.mechanisms.first.items()},
    }


def without_state(model: Model) -> Model:
    """The model less its largest columns, which are out of date once the buffers run. `with_state_of` restores them."""
    bodies, shapes = model.bodies.without(BODY_STATE_FIELDS), model.shapes.without(SHAPE_STATE_FIELDS)
    return replace(model, bodies=bodies, shapes=shapes, solver_state={})


def without_solver_state(model: Model) -> Model:
    """Everything gets the blank row, which is the same in the `solver_state` of any model."""
    tables = {name: getattr(model, name) for name in ("bodies", "robots", "joints")}
    blank = {name: table.having(solver_row=np.zeros_like(table["solver_row"])) for name, table in tables.items()}
    none = np.zeros(len(model.mechanisms.groups["actuator"]), np.int32)
    return replace(
        model, solver_state={}, mechanisms=model.mechanisms.having_parts("actuator", solver_row=none), **blank
    )


def with_state_of(storage: Storage, model: Model, layout: Layout, solver: Solver) -> Model:
    """The model with the state that the buffers have reached."""
    model = with_mechanism_state_of(storage, with_joint_state_of(storage, model, layout), layout.mechanisms)
    model = with_deformable_state_of(storage, model, layout.deformables)
    bodies = {name: storage.download(name)[layout.body_rows[:-1]] for name in BODY_STATE_FIELDS}
    gravities = storage.download("world")["gravity"][:-1]
    is_set = model.gravities is not None or (gravities != model.settings.gravity.astype(np.float32)).any()
    own = {
        field.name: storage.download(field.name)
        for field in (*solver.state, *OPTIONAL_STATE)
        if storage.has(field.name)
    }
    return replace(
        model,
        bodies=model.bodies.having(**bodies, solver_row=1 + layout.body_rows[:-1]),
        shapes=model.shapes.having(
            **{name: storage.download(name)[layout.shape_rows[:-1]] for name in SHAPE_STATE_FIELDS}
        ),
        robots=model.robots.having(solver_row=1 + np.argsort(layout.robots.order)),
        joints=model.joints.having(solver_row=1 + np.argsort(layout.joints.order)),
        contacts=contacts_of(storage, layout),
        status=storage.download("status")[:-1],
        gravities=gravities if is_set else None,
        solver_state={name: np.insert(rows, 0, np.zeros(1, rows.dtype), axis=0) for name, rows in own.items()},
    )


def contacts_of(storage: Storage, layout: Layout, shapes: Column | None = None) -> Table:
    """Follows the lists of all shapes at once, or of these rows of the buffers."""
    owner = np.arange(len(layout.shape_worlds)) if shapes is None else shapes
    at = storage.download("first_contact", owner)
    owner, at = owner[at >= 0], at[at >= 0]
    first = storage.download("world", layout.shape_worlds[owner])["first_contact"]
    owners, rows, found = [owner[:0]], [owner[:0]], [host_rows("contact", 0)]
    while len(owner):
        owners.append(owner)
        rows.append(first + at)
        found.append(storage.download("contact", rows[-1]))
        owner, first, at = (each[found[-1]["next"] >= 0] for each in (owner, first, found[-1]["next"]))
    contact, history = np.concatenate(found), storage.download("contact_history", np.concatenate(rows))
    pairs = np.stack([np.concatenate(owners), contact["partner"]], axis=1)
    return Table(shapes=layout.shape_order[pairs], contact=contact, contact_history=history)


def lasting_contacts(contacts: Table, layout: Layout) -> Table:
    """Those whose shapes can still meet, by owner, with the shapes' rows."""
    pairs = layout.shape_rows[contacts["shapes"]]
    own, other = layout.shape_worlds[pairs].T
    rows = np.flatnonzero((own == other) | (other == len(layout.dynamic_shapes)))
    return contacts.having(shapes=pairs, world=own).take(rows[np.argsort(pairs[rows, 0], kind="stable")])


def contact_buffers(contacts: Table, layout: Layout, capacities: Column) -> dict[str, Column]:
    lasting = lasting_contacts(contacts, layout)
    (owner, partner), world, contact = lasting["shapes"].T, lasting["world"], lasting["contact"]
    place = np.arange(len(world)) - np.searchsorted(world, world)
    contact["partner"], contact["next"] = partner, np.where(np.diff(owner, append=-1) == 0, place + 1, -1)
    contact["sensed"] = 0  # the model keeps no mean loads
    buffers = {"first_contact": np.full(len(layout.shape_order), -1)}
    buffers["first_contact"][owner[::-1]] = place[::-1]
    for name, rows in lasting.without(("shapes", "world")).columns.items():
        buffers[name] = np.zeros(int(capacities.sum()), rows.dtype)
        buffers[name][starts(capacities)[world] + place] = rows
    return buffers


def needed_capabilities(bodies: Table, shapes: Table, joints: Table, mechanisms: Table) -> Feature:
    softness, flags = shapes["softness"], np.bitwise_or.reduce(bodies["body_flags"], initial=0)
    in_use = {
        Feature.ARTICULATIONS: flags & BodyFlag.LINK,
        Feature.JOINTS: len(joints),
        Feature.COMPLIANCE: softness["stiffness"].any(),
        Feature.ROLLING_FRICTION: softness["rolling_friction"].any() or softness["torsional_friction"].any(),
        Feature.SURFACE_VELOCITY: flags & BodyFlag.BELT,
        Feature.DEFORMABLES: (shapes["kind"] == ShapeKind.DEFORMABLE).any(),
        Feature.LOCKED_AXES: flags & _LOCKS,
        Feature.CCD: flags & (BodyFlag.SWEPT | BodyFlag.SPECULATIVE),
    }
    own = Feature(sum(feature for feature, used in in_use.items() if used)) | law_features(shapes)
    return reduce(or_, (each.features() for each in distinct(mechanisms["type"])[1]), own)


def _features(model: Model, layout: Layout, buffers: dict[str, Column]) -> int:
    flags = buffers["body_flags"]
    may_sleep = (buffers["rest"]["threshold"] > 0) & (flags & BodyFlag.KINEMATIC == 0)
    in_use = {
        Feature.DYNAMIC_MESHES: layout.dynamic_meshes.any(),
        Feature.FORCES: len(buffers["authored_force"]),
        Feature.ANIMATION: len(buffers["keyframe"]),
        Feature.FILTERS: len(buffers["excluded"]) or buffers["filter"]["group"].any(),
        Feature.SENSING: not np.isnan(model.shapes["report_threshold"]).all(),
        Feature.SLEEP: may_sleep.any() or (flags & (BodyFlag.STARTS_ASLEEP | BodyFlag.ASLEEP)).any(),
    }
    shared = sum(feature for feature, used in in_use.items() if used)
    optional = reduce(or_, (field.needs for field in OPTIONAL_STATE if field.name in model.solver_state), 0)
    return shared | optional | needed_capabilities(model.bodies, model.shapes, model.joints, model.mechanisms)


def _bodies(model: Model, layout: Layout) -> dict[str, Column]:
    bodies = model.bodies.take(layout.body_order)
    buffers = {name: bodies[name] for name in BODY_STATE_FIELDS}
    buffers["body"]["world"] = layout.worlds
    buffers["body_flags"] = layout.flags
    buffers["free_body"] = np.flatnonzero(layout.flags & BodyFlag.LINK == 0)
    buffers["loaded_state"] = states_at(bodies["loaded_start"], bodies["loaded_velocity"])
    spans = buffers["body_shapes"] = host_rows("body_shapes", len(bodies))
    attached = np.flatnonzero(layout.shape_bodies >= 0)[::-1]
    spans["first"][layout.shape_bodies[attached]], spans["count"] = attached, layout.shape_counts
    return buffers | body_assets(bodies)


def _shapes(model: Model, layout: Layout) -> dict[str, Column]:
    shapes = model.shapes.take(layout.shape_order)
    shape = host_rows("shape", len(shapes))
    shape["position"], shape["rotation"] = shapes["pose"][:, :3], shapes["pose"][:, 3:]
    shape["body"], shape["world"] = layout.shape_bodies, layout.shape_worlds
    for name in ("kind", "stage_order"):
        shape[name] = shapes[name]
    planes = shapes["kind"] == ShapeKind.PLANE
    normals = poses.rotate(shapes["pose"][planes, 3:], np.array([0.0, 0.0, 1.0]))
    shape["half_extents"][planes] = np.where(np.abs(normals) < _AXIS_NOISE, 0, normals)
    shape["asset"], assets = shape_assets(shapes)
    shape["asset"][layout.deformables.shapes] = np.arange(len(layout.deformables.shapes))
    shapes["softness"]["law_row"], assets["contact_law"] = law_buffers(shapes)
    speeds = np.append(model.bodies["max_depenetration_speed"], np.inf)[shapes["body"]]
    shapes["surface"]["max_depenetration_speed"] = np.minimum(speeds, np.finfo(np.float32).max)
    return assets | {"shape": shape} | {name: shapes[name] for name in (*SHAPE_STATE_FIELDS, "softness")}


def _public_surfaces(layout: Layout, surface: Column, sizing: Column, spans: Column) -> dict[str, Column]:
    attached = np.flatnonzero(layout.shape_bodies >= 0)
    body = layout.shape_bodies[attached]
    places, size = (body, attached - spans["first"][body]), (len(spans), layout.shape_counts.max(initial=0))
    buffers = {name: np.zeros(size, np.float32) for name in ("contact_offset", "rest_offset")}
    for name, buffer in buffers.items():
        buffer[places] = surface[name][attached]
    material = np.zeros(size, host_rows("material", 0).dtype)
    for name in material.dtype.names or ():
        material[name][places] = surface[name][attached]
    scale = np.zeros(size, host_rows("shape_scale", 0).dtype)
    scale["position"][places] = sizing["factor"][attached]
    return buffers | {"material": material, "shape_scale": scale}


def _first_partners(layout: Layout) -> Column:
    """A shape skips the rest of its body's, and of its robot's if that never touches itself."""
    links, count = layout.robots.links, len(layout.shape_bodies)
    links = links[layout.flags[links[:, 0]] & BodyFlag.NO_SELF_COLLISION != 0]
    group = np.arange(len(layout.flags) + 1)
    group[links[links >= 0]] = np.broadcast_to(links[:, :1], links.shape)[links >= 0]
    groups = group[layout.shape_bodies]
    starts_of_runs = np.append(np.flatnonzero(np.diff(groups)) + 1, count)
    after = starts_of_runs[np.searchsorted(starts_of_runs, np.arange(count), "right")]
    return np.where(after < layout.first_shape[layout.shape_worlds + 1], after, -1)


def _near_partners(layout: Layout, first_partners: Column, excluded: Column) -> Column:
    nexts, ends = np.arange(1, len(first_partners) + 1), layout.first_shape[layout.shape_worlds + 1]
    lowest_bits = np.array([2**count - 1 for count in range(65)], np.uint64)
    begins = np.where(first_partners < 0, ends, first_partners)
    near = lowest_bits[np.minimum(ends - nexts, 64)] & ~lowest_bits[np.minimum(begins - nexts, 64)]
    earlier, offsets = excluded[:, 0], excluded[:, 1] - excluded[:, 0] - 1
    in_reach = (offsets >= 0) & (offsets < 64)
    np.bitwise_and.at(near, earlier[in_reach], ~(np.uint64(1) << offsets[in_reach].astype(np.uint64)))
    return np.asarray(near)


def _filters(model: Model, layout: Layout) -> dict[str, Column]:
    pairs = np.sort(layout.shape_rows[model.exclusions], axis=1)  # the earlier shape is the one that looks
    own, other = layout.shape_worlds[pairs].T
    pairs = pairs[(own == other) | (other == model.world_count)]
    counts = np.bincount(pairs[:, 0], minlength=len(model.shapes))
    filters = host_rows("filter", len(model.shapes))
    group_numbers, group_ranges = model.groups_collide.as_ranges()
    filters["group"] = group_numbers[model.shapes["group"][layout.shape_order]]
    filters["first_excluded"], filters["excluded_count"] = starts(counts)[:-1], counts
    first_partners = _first_partners(layout)
    apart = pairs[~are_paired(model.shapes, layout.shape_order[pairs])]
    filters["near_partners"] = _near_partners(layout, first_partners, apart).view(np.int32).reshape(-1, 2)
    return {
        "filter": filters,
        "first_partner": first_partners,
        "excluded": pairs[np.lexsort(pairs.T[::-1]), 1],
        "groups_collide": group_ranges,
    }
