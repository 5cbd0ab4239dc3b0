"""An edit of a few prims, as the few words of the buffers that it changes.

The edited rows are cut out as a small model, and revised as any model is. Buffers are made of that before and after,
and the words that differ go into the real ones. Words that number other rows would be wrong there, so an edit that
changes any gets no patch.
"""

from dataclasses import dataclass, replace

import numpy as np

from ovphysx.description import SceneDescription
from ovphysx.kernels.tiling import Policy, plan_tiles
from ovphysx.model import paths
from ovphysx.model.buffers.layout import Layout
from ovphysx.model.buffers.packing import model_buffers
from ovphysx.model.joints import JOINT_ROW_STATE_FIELDS, JOINT_STATE_FIELDS
from ovphysx.model.model import Model
from ovphysx.model.revision.bodies import Intent
from ovphysx.model.revision.differences import same
from ovphysx.model.revision.revise import revised
from ovphysx.model.revision.submodel import Region, Submodel, affected_neighbours, sliced, whole
from ovphysx.model.robots import DOF_STATE_FIELDS, ROBOT_STATE_FIELDS
from ovphysx.model.rows import SHARED
from ovphysx.model.table import AnyTable, Column, NestedTable, Table, runs, starts
from ovphysx.tensors.flags import BodyFlag, Feature, WorldStatus
from ovphysx.tensors.storage import FIELD_BY_NAME, Storage, dtype_of

_NUMBERING = {"filter", "first_partner", "first_contact", "link", "robot", "body_shapes", "body_joints", "joint_order"}
_STALE = {*ROBOT_STATE_FIELDS, *DOF_STATE_FIELDS, *JOINT_STATE_FIELDS, *JOINT_ROW_STATE_FIELDS}  # in a structure
_ANY_POLICY = Policy(256, 2**31 - 1, 1, 1)  # the small model never runs


@dataclass(frozen=True)
class Patch:
    structure: Model
    flags: Column  # for the layout
    rows: dict[str, tuple[Column, Column]]  # by field: some of its rows, and their new values
    features: Feature
    worlds: Column | None  # that it changes; None if also something that they share


def planned_patch(
    structure: Model,
    layout: Layout,
    storage: Storage,
    handle: int,
    prefix: str,
    region: Region,
    description: SceneDescription,
    after: SceneDescription,
    intent: Intent,
) -> Patch | None:
    """`after` is a new description of the region. None if the edit is more than new values in its rows."""
    if not region.holds_all_of(after, description) or (region.is_whole and not _keeps_groups(description, after)):
        return None
    if description.deformables or after.deformables or not region.keeps_mechanisms(after, description):
        return None
    before, after = sliced(description, region, after), sliced(after, whole(after), after)
    submodel = Submodel(structure, layout, storage, handle, region, before)
    if not np.array_equal(before.filtered_pairs, after.filtered_pairs):
        return None
    if (submodel.model.status & WorldStatus.NON_FINITE).any():  # whether it revives depends on all of its bodies
        return None
    result = revised(submodel.model, handle, prefix, before, after, intent)
    old, new = submodel.model, result.model
    if not (result.keeps_rows and _keeps_references(old, new) and same(old.stages[handle], new.stages[handle])):
        return None
    if _moves_anchor_of_others(structure, submodel, new):
        return None
    if not (found := _changed_rows(storage, submodel, new)):
        return None

    rows, features = found
    woken, displaced = affected_neighbours(structure, layout, storage, submodel, result)
    own, own_flags = rows.get("body_flags", (woken[:0], layout.flags[:0]))
    bodies = np.union1d(own, np.append(woken, displaced))
    flags, layout_flags = storage.download("body_flags", bodies), layout.flags.copy()
    flags[np.searchsorted(bodies, own)] = layout_flags[own] = own_flags
    flags[np.searchsorted(bodies, woken)] |= BodyFlag.EDITED
    flags[np.searchsorted(bodies, displaced)] |= BodyFlag.EDITED | BodyFlag.DISPLACED
    rows["body_flags"] = bodies, flags

    patched = replace(
        structure,
        bodies=_patched(structure.bodies, submodel.bodies, old.bodies, new.bodies),
        shapes=_patched(structure.shapes, submodel.shapes, old.shapes, new.shapes),
        robots=_patched(structure.robots, submodel.robots, old.robots, new.robots),
        joints=_patched(structure.joints, submodel.joints, old.joints, new.joints),
        frames=_patched_frames(structure.frames, handle, prefix, before, after),
    )
    is_shared = (new.shape_worlds()[result.changed] == SHARED).any() or layout.shared[bodies].any()
    return Patch(patched, layout_flags, rows, features, None if is_shared else submodel.worlds)


def _keeps_groups(old: SceneDescription, new: SceneDescription) -> bool:
    return same(old.groups_collide, new.groups_collide) and same(old.colliders["group"], new.colliders["group"])


def _keeps_references(old: Model, new: Model) -> bool:
    """To hulls, meshes, trees and the like, and all else that decides the size of a buffer."""
    for one, other in (
        (old.bodies, new.bodies),
        (old.shapes, new.shapes),
        (old.robots, new.robots),
        (old.joints, new.joints),
    ):
        for name, column in one.columns.items():
            is_reference = column.dtype.hasobject and name != "material"
            if (is_reference or name in ("kind", "part_count")) and not all(map(_is_same_item, column, other[name])):
                return False
    return all(same(old.joints["joint"][end], new.joints["joint"][end]) for end in ("first_anchor", "end_anchor"))


def _is_same_item(one: object, other: object) -> bool:
    return one is other or (np.isscalar(one) and bool(one == other))


def _moves_anchor_of_others(structure: Model, submodel: Submodel, new: Model) -> bool:
    """The joints of clones may hang on a kinematic body, and their frames are worked out from where it was loaded."""
    moved = submodel.bodies[
        new.kinematic() & _differing(submodel.model.bodies["loaded_pose"], new.bodies["loaded_pose"])
    ]
    if not len(moved):
        return False
    return bool(len(np.setdiff1d(np.nonzero(np.isin(structure.joints["bodies"], moved))[0], submodel.joints)))


def _changed_rows(
    storage: Storage, submodel: Submodel, new: Model
) -> tuple[dict[str, tuple[Column, Column]], Feature] | None:
    layout, new_layout = Layout(submodel.model), Layout(new)
    if not new_layout.is_scheduled_like(layout):
        return None
    room = np.zeros(new.world_count, np.int64)
    tiling = plan_tiles(layout.tiled_worlds(room), _ANY_POLICY)
    before, after = (
        model_buffers(submodel.model, layout, tiling, room, (0, 0)),
        model_buffers(new, new_layout, tiling, room, (0, 0)),
    )
    features = Feature(int(after["scene"]["features"][0]))
    after["scene"]["features"] = before["scene"]["features"]
    after["world"]["tree_cell"] = before["world"]["tree_cell"]  # it decides only speed

    counts = new.joints["part_count"]
    orders = {
        "body": layout.body_order,
        "shape": layout.shape_order,
        "robot": layout.robots.order,
        "joint": layout.joints.order,
        "joint_row": runs(starts(counts)[layout.joints.order], counts[layout.joints.order]),
    }
    changes = {}
    for name, rows in after.items():
        field = FIELD_BY_NAME[name]
        earlier, later = (np.ascontiguousarray(each, dtype_of(field.element)) for each in (before[name], rows))
        if earlier.tobytes() == later.tobytes():
            continue
        if field.domain not in orders or name in _NUMBERING or earlier.shape != later.shape:
            return None
        changed = _differing(earlier, later)
        stored = submodel.stored[field.domain][orders[field.domain]][changed]
        values = storage.download(name, stored)
        # The small model's rows may have fewer slots, which are the first.
        earlier, later = (_words(each[changed]) for each in (earlier, later))
        np.copyto(_words(values)[:, : later.shape[1]], later, where=earlier != later)
        changes[name] = stored, values
    return changes, features


def _patched(table: AnyTable, rows: Column, old: Table, new: Table) -> AnyTable:
    """Only the members that differ between `old` and `new` are taken. State is left to the buffers."""
    columns = {}
    for name, column in table.columns.items():
        if name in _STALE:
            continue
        for member in column.dtype.names or (...,):
            if (changed := _differing(old[name][member], new[name][member])).any():
                if name not in columns:
                    columns[name] = column.copy()
                columns[name][member][rows[changed]] = new[name][member][changed]
    patched = table.having(**columns)
    if isinstance(patched, NestedTable) and isinstance(old, NestedTable) and isinstance(new, NestedTable):
        parts = runs(starts(table["part_count"])[rows], table["part_count"][rows])
        return patched.having_parts(**_patched(patched.parts, parts, old.parts, new.parts).columns)
    return patched


def _patched_frames(
    frames: Table, handle: int, prefix: str, before: SceneDescription, after: SceneDescription
) -> Table:
    bodies = set(after.bodies["path"])  # which have no row among the frames
    moved = {
        (prefix + path).rstrip("/") or "/": pose
        for path, pose in after.frames.items()
        if path not in bodies and (pose != before.frames[path]).any()
    }
    if not moved:
        return frames
    rows, poses = (
        np.flatnonzero(paths.among(frames["path"], moved) & (frames["handle"] == handle)),
        frames["pose"].copy(),
    )
    poses[rows] = np.reshape([moved[path] for path in frames["path"][rows]], (-1, 7))
    return frames.having(pose=poses)


def _differing(old: Column, new: Column) -> Column:
    """For each row, whether any bit does."""
    if old.dtype.hasobject:
        return ~np.fromiter(map(_is_same_item, old, new), bool, len(old))
    return np.asarray((_words(np.ascontiguousarray(old)) != _words(np.ascontiguousarray(new, old.dtype))).any(axis=1))


def _words(rows: Column) -> Column:
    """A view of contiguous rows, as integers."""
    word = np.uint8 if rows.itemsize % 4 else np.uint32
    return rows.reshape(-1).view(word).reshape(len(rows), -1 if rows.size else 0)
