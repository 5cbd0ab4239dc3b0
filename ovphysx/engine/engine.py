"""Runs the programs on one model's buffers, and gives them more room when they ask for it."""

import copy
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ovphysx.config import PhysXConfig
from ovphysx.engine.capacities import first_capacities, grown_capacities, may_run_out
from ovphysx.engine.health import Health
from ovphysx.engine.patches import Patch
from ovphysx.engine.solver_setup import settings_buffers, workspace
from ovphysx.kernels.launcher import Call, Launcher
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.kernels.tiling import Tiling, plan_tiles
from ovphysx.model.buffers.layout import Layout
from ovphysx.model.buffers.packing import model_buffers, other_domains, solver_buffers, with_state_of, without_state
from ovphysx.model.matching import Directory
from ovphysx.model.model import Model
from ovphysx.model.solver_choice import choose, chosen_solver
from ovphysx.model.table import Column, is_blank, starts
from ovphysx.tensors.flags import Attempt, BodyFlag, Event, Feature, Measure, Watch, WorldEdit, WorldStatus
from ovphysx.tensors.foreign import on_host
from ovphysx.tensors.guard import Guard
from ovphysx.tensors.selection import Selection
from ovphysx.tensors.storage import Array, Storage, dtype_of, new_array
from ovphysx.tensors.types import BODY_STATE, LOADS, MASS_PROPERTIES, ROBOT_STATE, STATE

_LOADS, _STATE, _OVERFLOWED, _STATUS_CHANGED = int(LOADS), int(STATE), int(Event.OVERFLOWED), int(Event.STATUS_CHANGED)
_MASS, _BODY_STATE, _ROBOT_STATE = int(MASS_PROPERTIES), int(BODY_STATE), int(ROBOT_STATE)
_MASKED_WORLDS, _SURFACE_VELOCITY, _TRAPPED = int(Watch.MASKED_WORLDS), int(Watch.SURFACE_VELOCITY), int(Event.TRAPPED)
POSE_WORDS = slice(0, 10)  # of a body's state: its position, the residual of that, and its rotation
_FEW_TILES = 1 / 4  # of all: more are quicker on all threads than one after another


class Engine:
    def __init__(self, model: Model, launcher: Launcher, config: PhysXConfig, guard: Guard | None = None) -> None:
        self.retired, self.guard = "", guard or Guard()
        self.solver, self._config = chosen_solver(config, model.stages), config
        self.version = 0  # rises whenever the state may have changed
        self.writes = 0  # rises with every write, also one that still waits to be accepted
        self.layout = Layout(model)
        self.directory = Directory(self.layout)  # a refit keeps the rows and their paths
        self.structure, self._launcher = without_state(model), launcher
        self._health = Health(model.status)
        # Buffers that the kernels look at in every step, and those written since they last looked.
        self._watched = sum(
            int(Watch[name.upper()])
            for name in ("force", "wrench")
            if not is_blank(np.ascontiguousarray(model.bodies[name]))
        )
        self._written = 0
        self._written_tiles: set[int] | None = set()  # where those writes are; None for anywhere
        self._located = -1  # the version
        self._request: tuple[object, ...] = ()
        self._has_shared_bodies = bool(self.layout.shared.any())
        self._shared_shapes_are_placed = False
        self._mirrors: dict[tuple[object, ...], tuple[Selection, Array]] = {}

        self._capacities = first_capacities(
            model, self.layout, self.solver, config.contacts_per_world, launcher.spare_bytes
        )
        self._may_run_out = may_run_out(self._capacities, self.layout)
        tiling = self._tiling = self._planned_tiles(self._capacities)
        buffers, sizes = self._buffers_of(model, self.layout)
        self._features = Feature(int(buffers["scene"]["features"][0]))
        sizes |= other_domains(self.layout) | tiling.domains
        # Queued kernels hold only addresses, so they must finish before a dropped engine's buffers are freed.
        weakref.finalize(self, launcher.wait).atexit = False
        with launcher.active():
            self.storage = Storage(launcher, self.solver.library.fields, sizes, self._features)
            while buffers:
                name, rows = buffers.popitem()
                if not is_blank(rows):  # storage starts as zeros
                    self.storage.upload(**{name: rows})
            self._events = self.storage["events"]
            self._shared_bodies = launcher.xp.asarray(np.flatnonzero(self.layout.shared))
            self._runner = launcher.bind(self.solver, self.storage, tiling)
            self._runner.run(Call("start", "start"))

    def current_model(self) -> Model:
        with self._launcher.active():
            self.accept_writes()
            return with_state_of(self.storage, self.structure, self.layout, self.solver)

    def refit(self, model: Model) -> bool:
        """Loads the current model, edited without a change of rows, into the same buffers, so that views stay valid.

        False if it needs another schedule or another solver.
        """
        layout, storage, launcher = Layout(model), self.storage, self._launcher
        if chosen_solver(self._config, model.stages) is not self.solver or not layout.is_scheduled_like(self.layout):
            return False
        buffers, sizes = self._buffers_of(model, layout)
        for name in ("contact", "contact_history", "first_contact", *self._tiling.buffers):
            buffers.pop(name, None)  # contacts stay, with their mean loads
        features = Feature(int(buffers["scene"]["features"][0])) | self._features
        buffers["scene"]["features"] = int(features)
        # Only what no binding reaches can differ in size: hulls, meshes, forces and the like.
        resized = {domain: size for domain, size in sizes.items() if size != storage.sizes[domain]}
        launcher.wait()
        with launcher.active(), interrupts_deferred():
            with storage.resizing(resized, features):
                storage.upload(**buffers)
            self._runner = launcher.bind(self.solver, storage, self._tiling)
            self.layout, self.structure = layout, without_state(model)
            self._may_run_out = may_run_out(self._capacities, layout)
            self._features = features
            self._shared_shapes_are_placed, self._located = False, -1
            self._health.reported &= model.status
            self.republish(flagged=False)
        return True

    def patch(self, patch: Patch) -> None:
        """As `refit`, for an edit of a few rows."""
        storage, layout = self.storage, copy.copy(self.layout)  # what was derived from the old one is out of date
        layout.flags = patch.flags
        with self._launcher.active():
            self.provide(patch.features)
            staged = [(name, *storage.staged_rows(name, *change)) for name, change in patch.rows.items()]
            with interrupts_deferred():
                for name, rows, words in staged:
                    storage[name][rows] = words
                self.layout, self.structure = layout, patch.structure
                self._shared_shapes_are_placed, self._located = False, -1
                self.switch(patch.features)
                self.republish(False, patch.worlds)

    def prepare_write(self, watch: int, worlds: Column | None = None) -> None:
        """Takes first what this write could overtake or undo.

        Inertia and principal axes depend on each other, and a robot's base is written both as a root and as a body.
        """
        self._check_surfaces(watch)
        if (_MASS if watch & _MASS else _rival_state(watch)) & (self._watched | self._written):
            self.accept_writes()
        self._mark_written(watch & ~_LOADS, worlds)  # already now, in case the write is interrupted

    def note_write(self, watch: int, worlds: Column | None = None) -> None:
        self.writes += 1
        if watch & _LOADS:
            self._watched |= watch
        elif watch:
            self._mark_written(watch, worlds)
            # State waits for the next step, unless a later write through a view could overtake it.
            if not watch & _STATE or _rival_state(watch) & self._watched:
                self.accept_writes()

    def note_export(self, watch: int) -> None:
        self._check_surfaces(watch)
        self._watched |= watch

    def may_have_frozen_worlds(self) -> bool:
        return self._health.has_frozen_worlds or self._launcher.asynchronous

    def accept_writes(self) -> None:
        """Like the other methods that bindings call, this expects the launcher to be active."""
        if watch := self._unseen() & ~_LOADS:
            tiles = None if self._watched & ~_LOADS else self._written_tiles  # a view can be written anywhere
            self._runner.run(Call(None, "accept", watch=watch), tiles)
            self._written, self._written_tiles = 0, set()
            self._finish_run()

    def measure(self, kind: Measure, words: int) -> Array:
        """`words` for each robot, valid until the next call."""
        size = words * self.storage.sizes["robot"]
        if size > self.storage.sizes["measure"]:
            self._launcher.wait()
            with interrupts_deferred(), self.storage.resizing({"measure": size}):
                self._runner = self._launcher.bind(self.solver, self.storage, self._tiling)
        if size:
            self._runner.run(Call(None, "measure", mode=int(kind)))
        return self.storage["measured"][:size]

    def sense(self, with_sensors: bool) -> None:
        """Works out the actuators' forces, and maybe the sensors' readings."""
        if with_sensors and self.layout.mechanisms.casts_rays:
            self.locate_shapes()
        self._runner.run(Call(None, "sense", mode=int(with_sensors)))

    def mirror(self, field: str, selection: Selection) -> Array:
        """A copy of the selection that every step, accepted write and reset brings up to date from now on."""
        key = field, selection.shape, selection.index.tobytes()
        if key not in self._mirrors:
            mirror = new_array(self._launcher, selection.shape, selection.dtype)
            mirror[...] = selection.gather()
            self._mirrors[key] = selection, mirror
        return self._mirrors[key][1]

    def locate_shapes(self) -> None:
        """Brings the shapes' poses and bounds up to date, for queries."""
        self.accept_writes()
        if self._located != self.version:
            self.provide(Feature.QUERIES)
            moves = self._has_shared_bodies or self._located < 0
            self._runner.run(Call("locate" if moves else None, "locate"))
            self._located = self.version

    def serve(self, program: str, *request: Array | int | None) -> None:
        """Runs a program on numbers and contiguous device arrays, in the order of the struct that it reads."""
        address = self._launcher.address
        words = [part if isinstance(part, int) else 0 if part is None else address(part) for part in request]
        self.storage["request"][0, : len(words)] = self._launcher.constant(np.array(words, np.uint64))
        self._request = request  # a queued kernel holds only addresses
        self._runner.spread(program)

    def captured(self, work: Callable[[], object]) -> Callable[[], None]:
        """Makes one graph of `work`: reads, writes, resets, queries and array operations, but no steps.

        It must have run before, so that it allocates no fields. The result repeats it while `graph_key` is the same.
        """

        def whole() -> None:
            self._forget_launches()
            work()
            self.accept_writes()  # the host will not know of the writes in a repeat

        def repeat() -> None:
            self.accept_writes()
            launch()
            self._forget_launches()
            self.handle_events()

        self.accept_writes()
        self._launcher.wait()  # an event that came during the capture could not be handled
        self.handle_events()
        try:
            launch = self._launcher.captured(whole)
        finally:
            self._forget_launches()
        return repeat

    @property
    def graph_key(self) -> tuple[object, ...]:
        """All that the host decides by, and that a graph would freeze."""
        state = self._runner, self.layout, self._watched, self._features
        return *state, len(self._mirrors), len(self.storage.bound_fields)

    def provide(self, features: Feature) -> None:
        """Allocates the fields that these need. If the solver lacks one or memory runs out, nothing has changed."""
        storage = self.storage
        if features not in storage.features:
            self.solver.require(features)
            moves = storage.lacking(storage.features | features)
            with interrupts_deferred(), storage.resizing({}, features):
                if moves:
                    self._launcher.wait()
                    self._runner = self._launcher.bind(self.solver, storage, self._tiling)

    def switch(self, feature: Feature, on: bool = True) -> None:
        features = self._features | feature if on else self._features & ~feature
        if features != self._features:
            self.provide(features)
            self._features, self.storage.member("scene", "features")[...] = features, int(features)

    def wake(self, bodies: Array) -> None:
        """Takes a mask on the device."""
        flags, rest, xp = self.storage["body_flags"], self.storage.member("rest", "time")[:, 0], self._launcher.xp
        flags[...], rest[...] = xp.where(bodies, flags & ~int(BodyFlag.ASLEEP), flags), xp.where(bodies, 0, rest)

    def wake_rested(self, bodies: Array | slice, chosen: Array) -> None:
        """Those of some rows that a mask on the device picks. One that has slept since it was loaded stays so."""
        flags, rest, xp = self.storage["body_flags"], self.storage.member("rest", "time")[:, 0], self._launcher.xp
        held, times = flags[bodies], rest[bodies]
        waking = chosen & (held & int(BodyFlag.ASLEEP) != 0) & (times > 0)
        flags[bodies], rest[bodies] = xp.where(waking, held & ~int(BodyFlag.ASLEEP), held), xp.where(waking, 0, times)

    def jump_to_targets(self, worlds: Column) -> None:
        """The kinematic bodies of a mask of worlds are at once where they were to go, and so push nothing."""
        self.accept_writes()
        xp, start = self._launcher.xp, self.storage["kinematic_start"]
        is_chosen = xp.asarray(self.layout.kinematic & worlds[self.layout.worlds])
        start[...] = xp.where(is_chosen[:, None], self.storage["state"], start)

    def shared_poses(self) -> Array:
        """A copy of where the kinematic bodies are that all worlds share."""
        return self.storage["kinematic_start"][self._shared_bodies][:, POSE_WORDS]

    def warm_up(self) -> None:
        with self._launcher.active():
            self._runner.prepare()

    def step(self, dt: float, count: int, wait: bool, worlds: Array | None = None) -> None:
        """`worlds` is a mask of those that advance.

        An overflow is made good before this returns, even without `wait`. It could not be replayed later: the caller
        may queue work on live views at once, which would see, and act on, a world that is a step behind.
        """
        launcher = self._launcher
        with launcher.active():
            loads = self._watched & _LOADS
            if worlds is not None:
                self.storage["world_is_masked"][:-1] = launcher.xp.asarray(~worlds)
                loads |= _MASKED_WORLDS
            watch = self._unseen() | loads
            shared_poses = self.shared_poses() if worlds is not None and self._has_shared_bodies else None
            while count:
                shared = "step_shared" if self._has_shared_bodies or not self._shared_shapes_are_placed else None
                attempt = Attempt.FIRST if self._may_run_out else Attempt.ONLY
                count -= self._runner.run(Call(shared, "step", dt, watch, loads, attempt, count))
                self._shared_shapes_are_placed, self._written, watch = True, 0, loads
                self._written_tiles = set()
                while attempt == Attempt.FIRST and self._events[_OVERFLOWED] and self._make_room():
                    self._runner.run(Call(None, "step", dt, loads, loads, Attempt.RETRY))
            if shared_poses is not None:  # a sleeper that was held back has missed their move, and would never know
                is_held = self.storage["world_is_masked"][self.storage.member("body", "world")[:, 0]] != 0
                self.wake_rested(slice(None), is_held & (self.shared_poses() != shared_poses).any())
            if wait:
                launcher.wait()
            self._finish_run()

    def routine(self) -> tuple[Any, list[tuple[Selection, Array]], tuple[object, ...]] | None:
        """The runner, the mirrors, and all else that decides which kernels a write, a step or a read runs.

        None while a write is pending or a world is frozen. `ovphysx.jax` repeats calls that leave this as it was.
        """
        if self._written or self.may_have_frozen_worlds():
            return None
        facts = self._watched, self._shared_shapes_are_placed, self._may_run_out, self._features, len(self._mirrors)
        return self._runner, list(self._mirrors.values()), (self._runner, *facts)

    def resume(self, dt: float) -> None:
        """Sees to the events of a run that was made from a tape: a step of `dt`, or with 0 any other."""
        loads = self._watched & _LOADS
        while dt and self._may_run_out and self._events[_OVERFLOWED] and self._make_room():
            self._runner.run(Call(None, "step", dt, loads, loads, Attempt.RETRY))
        self._finish_run()

    def reset(self, chosen: Array, stray_index: Array | None, keyframe: int = 0) -> None:
        """Shared kinematic bodies go back only when every world does. Keyframes are numbered from 1."""
        self.accept_writes()
        xp, edits = self._launcher.xp, self.storage["world_edits"]
        worlds = np.flatnonzero(chosen) if on_host(edits) else None
        if (tiles := None if keyframe else self._tiles_of(worlds)) is not None:
            edits[worlds] = WorldEdit.RESET
        else:
            chosen = xp.asarray(chosen)
            edits[...] = xp.concatenate([chosen, chosen.all()[None]]) * np.int32(WorldEdit.RESET)
        self._runner.run(Call("reset", "reset", watch=self._watched & _LOADS, mode=keyframe), tiles)
        if stray_index is not None:
            self.note_stray_index(stray_index)
        self._finish_run()

    def note_stray_index(self, is_stray: Array) -> None:
        """It names no world, so world 0 takes the flag."""
        self.storage["world_edits"][:1] |= is_stray * np.int32(WorldEdit.BAD_INDEX)
        self._mark_written(_STATE, None)

    def condition(self) -> tuple[Column, Feature, int, bool]:
        """Each world's room for contacts, the features, the loads that may be pending, and whether a flag is known."""
        return self._capacities, self._features, self._watched & _LOADS, bool(self._health.reported.any())

    def reserve_contacts(self, needed: Column) -> None:
        """Grows the storage as if a step had found this many pairs in each world, and last among the shared shapes."""
        self._grow(np.maximum(self._found_pairs(), needed[:-1]))

    def republish(self, flagged: bool, worlds: Column | None = None) -> None:
        """Brings all that follows from the state up to date, after that was replaced with one that may be flagged.

        `worlds` are those that changed, if nothing shared did.
        """
        self._runner.run(Call("start", "start"), self._tiles_of(worlds))
        if flagged or self._health.reported.any():
            self._events[_STATUS_CHANGED] = 1
        self._finish_run()

    def handle_events(self) -> None:
        """Costs nothing, and waits for nothing, unless a kernel has asked for attention."""
        if self._events[_OVERFLOWED]:
            self._make_room()
        if self._events[_STATUS_CHANGED]:
            self._launcher.wait()
            self._events[_STATUS_CHANGED] = 0
            self._health.report(self.storage.download("status")[:-1])
        if self._events[_TRAPPED]:
            self._launcher.wait()
            self._events[_TRAPPED] = 0
            self._health.report_traps(self.storage.download("trap"), self.structure.shapes, self.layout.shape_order)

    def _buffers_of(self, model: Model, layout: Layout) -> tuple[dict[str, Column], dict[str, int]]:
        """With the sizes of their domains."""
        choice = choose(self._config, model.stages)
        buffers = model_buffers(model, layout, self._tiling, self._capacities, choice.substep_range)
        self.solver.require(Feature(int(buffers["scene"]["features"][0])))
        buffers["scene"]["history_words"] = dtype_of(self.solver.history).itemsize // 4
        buffers["scene"]["has_free_links"] = self.solver.has_free_links
        sizes = {
            field.domain: len(buffers[field.name]) for field in self.solver.library.fields if field.name in buffers
        }
        self._room = self.solver.room(buffers) if self.solver.room else {}
        room, domains = workspace(self.solver, self._room, self._tiling, self._capacities)
        settings = settings_buffers(self.solver, choice.options, choice.iterations)
        own = solver_buffers(model, layout, self.solver) | settings | room
        return buffers | own, sizes | domains

    def _check_surfaces(self, watch: int) -> None:
        if watch & _SURFACE_VELOCITY:
            self.solver.require(Feature.SURFACE_VELOCITY)

    def _tiles_of(self, worlds: Column | None) -> set[int] | None:
        """None for all, if these worlds are not in a few."""
        count = self._tiling.narrow.tiles + self._tiling.wide.tiles
        if worlds is None or len(worlds) > count:
            return None
        tiles = set(self._tiling.tiles[worlds].tolist())
        return tiles if len(tiles) <= _FEW_TILES * count else None

    def _mark_written(self, watch: int, worlds: Column | None) -> None:
        if watch and self._written_tiles is not None:
            tiles = self._tiles_of(worlds)
            self._written_tiles = None if tiles is None else self._written_tiles | tiles
        self._written |= watch

    def _unseen(self) -> int:
        """The buffers that may hold writes. Written state revives a frozen world only if all of its state is finite."""
        watch = self._watched | self._written
        return watch | _STATE if watch & _STATE and self.may_have_frozen_worlds() else watch

    def _forget_launches(self) -> None:
        self.version += 1
        self._runner.forget_settings()

    def _finish_run(self) -> None:
        self.version += 1
        for selection, mirror in self._mirrors.values():
            mirror[...] = selection.gather()
        self.handle_events()

    def _planned_tiles(self, capacities: Column) -> Tiling:
        worlds = self.layout.tiled_worlds(capacities)
        return plan_tiles(worlds, self._launcher.policy(int(worlds.sizes().sum())))

    def _found_pairs(self) -> Column:
        self._launcher.wait()
        return np.asarray(self.storage.download("world_step")["pair_count"][:-1])

    def _make_room(self) -> bool:
        """For the pairs that the last step found. False if memory ran out, which the next report of flags will say."""
        needed, self._events[_OVERFLOWED] = self._found_pairs(), 0
        try:
            self._grow(needed)
        except MemoryError as error:
            starved = needed > self._capacities
            self.storage["status"][:-1] |= self._launcher.xp.asarray(starved * np.int32(WorldStatus.OVERFLOW))
            self._health.note_shortage(starved, error)
            self._events[_STATUS_CHANGED] = 1
            return False
        return True

    def _grow(self, needed: Column) -> None:
        storage, old = self.storage, self._capacities
        capacities = grown_capacities(old, needed, self.layout)
        tiling, world = self._planned_tiles(capacities), storage.download("world")
        world["first_contact"], world["contact_capacity"][:-1] = starts(capacities), capacities
        kept = {name: storage[name] for name in ("contact", "contact_load", "contact_history") if storage.has(name)}
        places = self._launcher.xp.asarray(np.arange(old.sum()) + np.repeat(starts(capacities - old)[:-1], old))
        room, sizes = workspace(self.solver, self._room, tiling, capacities)
        sizes |= {"contact": capacities.sum(), "pair": tiling.domains["pair"]}
        with interrupts_deferred(), storage.resizing(sizes):
            for name, rows in kept.items():
                storage[name][places] = rows
            runner = self._launcher.bind(self.solver, storage, tiling)
            storage.upload(world=world, tile=tiling.buffers["tile"], **room)
            self._capacities, self._tiling, self._runner = capacities, tiling, runner
            self._may_run_out = may_run_out(capacities, self.layout)


def _rival_state(watch: int) -> int:
    """The buffers that hold links' state by the other route."""
    return _ROBOT_STATE if watch & _BODY_STATE else _BODY_STATE if watch & _ROBOT_STATE else 0
