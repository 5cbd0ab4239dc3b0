"""From a snapshot to an engine's buffers, if it suits the worlds that are to take it."""

from typing import Any

import numpy as np

from ovphysx.description import ShapeKind
from ovphysx.engine import Engine
from ovphysx.engine.engine import POSE_WORDS
from ovphysx.kernels.launcher import Launcher
from ovphysx.model.rows import OPTIONAL_STATE
from ovphysx.model.table import Column, places_among, runs, starts
from ovphysx.runtime.states.atlas import Atlas, Move, atlas_of
from ovphysx.runtime.states.contacts import PARTNER, SENSED, listed, on_gpu, on_host
from ovphysx.runtime.states.contents import CHANGING_FLAGS, DOMAINS, MECHANISM_DOMAINS, Contents, Outline, column_of
from ovphysx.runtime.states.fingerprint import ASPECTS
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import BodyFlag, Feature, Watch
from ovphysx.tensors.storage import Array, Storage

_CHANGING, _WORLD, _POINT = int(CHANGING_FLAGS), column_of("body", "world"), column_of("wrench", "point")
_LOAD_WATCHES = {"force": int(Watch.FORCE), "wrench": int(Watch.WRENCH)}
# The tensors with a column for each of a body's shapes, which no kernel republishes: their part, word and width.
_SHAPE_TENSORS = {
    "material": ("surface", column_of("surface", "static_friction"), 3),
    "contact_offset": ("surface", column_of("surface", "contact_offset"), 1),
    "rest_offset": ("surface", column_of("surface", "rest_offset"), 1),
    "shape_scale": ("sizing", 0, 3),
}
_COUNTED = {
    "body": "bodies",
    "shape": "shapes",
    "robot": "articulations",
    "dof": "degrees of freedom",
    "joint": "joints",
    "joint_row": "joint coordinates",
    "mechanism": "mechanisms",
    "actuator": "actuators",
    "tendon": "tendons",
    "equality": "equalities",
    "row_slot": "rows of mechanisms",
    "deformable": "deformables",
    "particle": "places for nodes",
    "deformable_load": "places for deformables' loads",
}
_PROPERTIES = ("actuator", "tendon", "equality_active")  # these stay as they are if a snapshot lacks them
_SHARING = (
    ". Static and kinematic colliders are shared unless they are in a subtree given to clone or assign_worlds,"
    " also in a scene of one world"
)


class Restore:
    """Puts `sources`, sections of snapshots with one outline, into the `targets` worlds. One source may serve all."""

    def __init__(self, atlas: Atlas, xp: Any, contents: Contents, sources: Column, targets: Column) -> None:
        outline, layout = contents.outline, atlas.layout
        check_alike(atlas, outline, sources, targets)
        if contents.is_from_file:
            check_fit(atlas, on_host(contents), sources, targets)
        self._xp, self._sources, self._targets = xp, sources, targets
        taken = {domain: runs(outline.first[domain][sources], outline.counts[domain][sources]) for domain in DOMAINS}
        given = {domain: atlas.owned[domain].rows_of(targets) for domain in DOMAINS}
        self._moves = {domain: Move(xp, taken[domain], given[domain]) for domain in _known_domains(outline)}
        self._given = given
        self._body_worlds = self._moves["body"].spread(layout.worlds[given["body"]])

        # The per-shape tensors are laid out for the sources' bodies, padding and all, and then copied as whole rows.
        self._body_count, shapes = len(taken["body"]), given["shape"][: len(taken["shape"])]
        carriers = places_among(layout.shape_bodies[shapes], given["body"][: self._body_count])
        slots = carriers * atlas.shape_slots + atlas.shape_columns[shapes]
        self._slots = Move(xp, taken["shape"][carriers >= 0], slots[carriers >= 0])

        origins = np.broadcast_arrays(outline.origins[sources], atlas.origins[targets])
        self._origins: list[Array] = []
        if (origins[0] != origins[1]).any():
            bodies = atlas.owned["body"].counts[targets]
            self._origins = [self._moves["body"].spread(np.repeat(origin, bodies, axis=0)) for origin in origins]
        self._first_shapes, self._first_shared = layout.first_shape[targets], int(layout.first_shape[-2])
        # Shared bodies that stay as they are, as the snapshot's rows, and the bodies that may have rested on them.
        count, first = atlas.owned["body"].counts[-1], outline.first["body"][-2]
        stay = count and count == outline.counts["body"][-1] and targets[-1] < atlas.world_count
        self._left_behind = (slice(first, first + count), xp.asarray(given["body"])) if stay else None
        self._contact_plan: tuple[Column, bytes, Move, Array] | None = None

    def __call__(self, engine: Engine, launcher: Launcher, contents: Contents) -> None:
        """Takes contents that are where the engine is."""
        contents = self._fitted(engine, launcher, contents)
        views, parts = atlas_of(engine).views(engine.storage), atlas_of(engine).parts
        arrays, needs, bodies = contents.arrays, contents.needs, self._moves["body"]
        capacities, features, loads, _ = engine.condition()
        unused = [name for name, watch in _LOAD_WATCHES.items() if not watch & (loads | needs.loads)]
        for name, view in views.items():
            if name not in arrays or parts[name].domain not in self._moves:
                if name not in _PROPERTIES:
                    view[self._xp.asarray(self._given[parts[name].domain])] = 0
            elif name not in unused and name != "body_flags":
                self._moves[parts[name].domain].copy(view, arrays[name])
        bodies.put(views["body"][:, _WORLD], self._body_worlds)
        flags = views["body_flags"]
        bodies.put(flags, bodies.held(flags) & ~_CHANGING | bodies.sources.of(arrays["body_flags"]) & _CHANGING)
        if self._origins and needs.loads & Watch.WRENCH:
            self._shift_wrenches(views["wrench"].view(np.float32))
        self._copy_shape_tensors(engine.storage, arrays)
        self._copy_contacts(engine, contents, capacities, Feature.SENSING in features)
        if self._left_behind and needs.sleep:
            shared, restored = self._left_behind
            then = arrays["kinematic_start"][shared].view(np.float32)[:, POSE_WORDS]
            engine.wake_rested(restored, (then != engine.shared_poses()).any())

        engine.note_write(needs.loads)
        if needs.sleep:
            engine.switch(Feature.SLEEP)
        if needs.stretching:
            engine.storage.bound_fields.add("shape_scale")

    def _fitted(self, engine: Engine, launcher: Launcher, contents: Contents) -> Contents:
        """Makes room for the contacts. A GPU's empty slots are dropped first: another scene may have very many."""

        def lacks_room() -> bool:
            room = atlas_of(engine).contact_room(engine.condition()[0], self._targets)[1]
            return bool((contents.contact_counts[self._sources] > room).any())

        if contents.needs.sleep:
            engine.provide(Feature.SLEEP)
        for field in OPTIONAL_STATE:
            if field.name in contents.arrays:
                engine.switch(field.needs)
        if contents.gpu and lacks_room():
            contents = on_gpu(on_host(contents), launcher)
        if lacks_room():
            needed = np.zeros(engine.structure.world_count + 1, np.int32)
            needed[self._targets] = contents.contact_counts[self._sources]
            engine.reserve_contacts(needed)
        return contents

    def _shift_wrenches(self, wrenches: Array) -> None:
        """Points of application are not kept about their world's origin, as all other positions are."""
        bodies, (old, new) = self._moves["body"], self._origins
        held = bodies.held(wrenches)
        points, acts = held[..., _POINT : _POINT + 3], (held[..., :3] != 0).any(axis=2, keepdims=True)
        with np.errstate(all="ignore"):
            shifted = self._xp.where(acts & (old != new), points - old + new, points)
        bodies.put(wrenches[:, _POINT : _POINT + 3], shifted)

    def _copy_shape_tensors(self, storage: Storage, arrays: dict[str, Array]) -> None:
        if not (slots := storage.sizes["shape_slot"]):
            return
        for name, (part, first, width) in _SHAPE_TENSORS.items():
            padded = self._xp.zeros((self._body_count * slots, width), np.int32)
            self._slots.copy(padded, arrays[part][:, first : first + width])
            rows = (array.reshape(-1, slots * width) for array in (storage[name].view(np.int32), padded))
            self._moves["body"].put(*rows)

    def _copy_contacts(self, engine: Engine, contents: Contents, capacities: Column, senses: bool) -> None:
        storage, counts, plan = engine.storage, contents.contact_counts, self._contact_plan
        sources, taken = contents.first_contacts[self._sources], counts[self._sources]
        key = sources.tobytes() + taken.tobytes()
        if plan is None or plan[0] is not capacities or plan[1] != key:
            given = np.broadcast_to(taken, self._targets.shape)
            first = atlas_of(engine).contact_room(capacities, self._targets)[0]
            rows = runs(sources, taken), runs(first, given)
            move = Move(self._xp, *rows)
            first_shapes = move.spread(np.repeat(self._first_shapes, given).astype(np.int32))
            plan = self._contact_plan = capacities, key, move, first_shapes
        move, first_shapes = plan[2:]
        if not first_shapes.size:
            return
        parts = atlas_of(engine).parts
        move.copy(parts["contact_history"].rows_in(storage), contents.arrays["contact_history"])
        stored, contacts = parts["contact"].rows_in(storage), move.sources.copy_of(contents.arrays["contact"])
        if senses:
            move.copy(parts["contact_load"].rows_in(storage), contents.arrays["contact_load"])
        else:  # such an engine does not look after mean loads
            contacts[:, SENSED] = 0
        move.put(stored, contacts)
        partners = contacts[:, PARTNER]
        rebased = self._xp.where(partners < 0, self._first_shared - 1 - partners, partners + first_shapes)
        move.put(stored[:, PARTNER], rebased)


def _known_domains(outline: Outline) -> list[str]:
    return [domain for domain in DOMAINS if outline.knows_mechanisms or domain not in MECHANISM_DOMAINS]


def check_alike(atlas: Atlas, outline: Outline, sources: Column, targets: Column) -> None:
    """The last pair may be that of the shared bodies."""
    if outline.solver is not atlas.solver:
        raise PhysXValueError(
            f"the state is from the solver {outline.solver.name!r}, and this scene has {atlas.solver.name!r}: "
            f"restore it into one with PhysXConfig(solver={outline.solver.name!r})"
        )
    sources = np.broadcast_to(sources, targets.shape)
    own = targets < atlas.world_count
    differs = np.zeros((len(targets), len(ASPECTS)), bool)
    differs[own] = outline.fingerprints[sources[own]] != atlas.fingerprints[targets[own]]
    differs[:, ASPECTS.index("mechanisms")] &= outline.knows_mechanisms
    # Equal fingerprints imply equal counts, but memory is not to be safe on a file's word.
    counts = {
        name: (outline.counts[of][sources], atlas.owned[of].counts[targets])
        for of, name in _COUNTED.items()
        if of in _known_domains(outline)
    }
    unlike = differs.any(axis=1) | np.any([theirs != ours for theirs, ours in counts.values()], axis=0)
    if not unlike.any():
        return
    pair = unlike.argmax()
    if not own[pair]:
        raise PhysXValueError("the state is from a different scene: it has other shared bodies")
    aspects = [aspect.replace("_", " ") for aspect, found in zip(ASPECTS, differs[pair], strict=True) if found]
    numbers = [f"{a[pair]} {name} against {b[pair]}" for name, (a, b) in counts.items() if a[pair] != b[pair]]
    raise PhysXValueError(
        f"the state is from a different scene: its world {outline.worlds[sources[pair]]} and world {targets[pair]} "
        f"here differ in their {', '.join(aspects) or 'sizes'}"
        + (f" ({', '.join(numbers)})" if numbers else "")
        + (_SHARING if "shared colliders" in aspects and "shapes" in aspects else "")
    )


def check_fit(atlas: Atlas, contents: Contents, sources: Column, targets: Column) -> None:
    """What a file must get right, but only the scene can tell. The worlds are alike, and the contents on the host."""
    sources, examples = np.unique(sources, return_index=True)
    outline, arrays, layout, targets = contents.outline, contents.arrays, atlas.layout, targets[examples]

    def require(holds: Column, what: str) -> None:
        if not holds.all():
            raise PhysXValueError(f"the state's file is damaged: {what}")

    flags = arrays["body_flags"][runs(outline.first["body"][sources], outline.counts["body"][sources]), 0]
    kinds = layout.flags[atlas.owned["body"].rows_of(targets)]
    require((kinds & BodyFlag.LINK == 0) | (flags & (BodyFlag.ASLEEP | BodyFlag.DISABLED) == 0), "a link is not active")
    require((kinds & BodyFlag.KINEMATIC == 0) | (flags & BodyFlag.ASLEEP == 0), "a kinematic body is asleep")

    shape_counts, counts = outline.counts["shape"][sources], contents.contact_counts
    require(counts[sources] <= np.append(layout.most_pairs(), 0)[targets], "it has more contacts than can exist")
    heads = arrays["first_contact"][runs(outline.first["shape"][sources], shape_counts), 0]
    owners, rows = listed(heads, np.repeat(starts(counts)[sources], shape_counts), arrays["contact"])
    partners, parts = (arrays["contact"][rows, at].astype(int) for at in (PARTNER, column_of("contact", "part")))
    first = layout.first_shape[np.repeat(targets, shape_counts)[owners]]
    shapes = np.where(partners < 0, layout.first_shape[-2] - 1 - partners, first + partners)
    require(shapes < layout.first_shape[-1], "a contact is with a shared shape that does not exist")
    own = runs(layout.first_shape[targets], shape_counts)[owners]
    with_mesh = (atlas.shape_kinds[shapes] == ShapeKind.MESH) | (atlas.shape_kinds[own] == ShapeKind.MESH)
    require((parts == 0) | with_mesh, "a contact is with a part of what is no mesh")
