"""A user who calls anything in any order, with any numbers."""

import contextlib
import functools
import warnings

import numpy as np

from ovphysx import PhysX, PhysXConfig, PhysXError, PhysXWarning, SceneQueryGeometryType, TensorType, WorldStatus
from tests import showcase
from tests.reliability.scenes import workshop
from tests.scenes import DT, ENV, bind, jumble, read

_EXTREMES = np.float32([0, -0.0, 1e-45, 1e-38, 1e-20, 1e-8, 1, 1e8, 1e19, 1e30, 3.4e38, np.inf, np.nan])
_MOST_BODIES = 400
_ACTIONS = {}


@functools.cache
def scenes():
    halves = showcase.FEATURES[:5], showcase.FEATURES[5:]
    return [workshop(), jumble(6), jumble(90, columns=5), *(showcase.showcase(*half) for half in halves)]


def any_numbers(rng, shape):
    """Ordinary ones, extreme ones, or any bits at all."""
    ordinary = np.float32(rng.normal(size=shape) * 10 ** rng.uniform(-2, 2))
    extreme = rng.choice(_EXTREMES, shape) * rng.choice(np.float32([1, 1, -1]), shape)
    bits = rng.integers(2**32, size=shape, dtype=np.uint32).view(np.float32)
    return [ordinary, abs(ordinary), extreme, bits, np.full(shape, rng.choice(_EXTREMES))][rng.integers(5)]


def check_padding(physx):
    """Kernels may read past the end of a buffer, so a sanitizer would not see them write there."""
    if engine := physx._core.engine:
        for field, address in zip(engine.storage.fields.values(), engine.storage.addresses(), strict=True):
            array = engine.storage[field.name]
            end = address + array.nbytes - array.base.ctypes.data
            assert not array.base[end:].any(), f"a kernel wrote past the end of {field.name}"


def action(weight):
    def register(method):
        _ACTIONS[method] = weight
        return method

    return register


class RandomUser:
    """Keeps bindings, views and states in use after changes of structure have invalidated them."""

    def __init__(self, seed):
        self.rng, self.names, self.done = np.random.default_rng(seed), 0, set()
        self.bindings, self.views, self.states, self.sensors = [], [], [], []
        self.start_afresh()

    def act(self):
        weights = np.array(list(_ACTIONS.values()), float)
        method = self.rng.choice(list(_ACTIONS), p=weights / weights.sum())
        with warnings.catch_warnings(), contextlib.suppress(PhysXError):
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", PhysXWarning)
            method(self)
            self.done.add(method.__name__)

    def pick(self, choices):
        if not len(choices):
            raise PhysXError("nothing to pick")
        return choices[self.rng.integers(len(choices))]

    def recent(self, choices):
        return self.pick(choices[-3:] if self.rng.random() < 0.9 else choices)

    def numbers(self, shape):
        return any_numbers(self.rng, shape)

    def some(self, shape):
        return self.rng.random(shape) < self.pick([0.02, 0.2, 1])

    def worlds(self):
        mask = self.some(self.physx.world_count)
        return self.pick([mask, np.flatnonzero(mask), self.rng.integers(-1, len(mask) + 1, 2)])

    def body(self):
        return self.pick(bind(self.physx, "POSE").prim_paths)

    def pattern(self):
        return self.pick(["/**", "/**", "/**", "/*/World/envs/*/robot", "/copy_*/*", self.body()])

    def fresh_path(self, stem):
        self.names += 1
        return f"/{stem}_{self.names}"

    @action(0.3)
    def start_afresh(self):
        config = {"num_threads": self.pick([1, 2, 3]), "contacts_per_world": self.pick([None, 1])}
        self.physx = PhysX(PhysXConfig(substeps=self.pick([None, None, 1]), **config), device="cpu")
        self.handles, self.roots = [], []
        self.load()

    @action(1)
    def load(self):
        if bind(self.physx, "POSE").count < _MOST_BODIES:
            prefix = self.fresh_path("stage")
            self.handles.append(self.physx.add_usd(self.pick(scenes()).stage, prefix)[0])
            self.roots.append(prefix + ENV)

    @action(2)
    def clone(self):
        source, count = self.pick([self.pick(self.roots), self.body()]), self.rng.integers(4)
        targets = [self.fresh_path("copy") for _ in range(count)]
        places, worlds = (
            self.pick([None, self.numbers((count, 7))]),
            self.pick([None, self.rng.integers(5, size=count)]),
        )
        if bind(self.physx, "POSE").count < _MOST_BODIES:
            self.physx.clone(source, targets, places, env_ids=worlds)
            self.roots += targets

    @action(0.3)
    def assign_worlds(self):
        self.physx.assign_worlds([root for root in self.roots if self.rng.random() < 0.7])

    @action(0.5)
    def remove(self):
        self.physx.remove_usd(self.recent(self.handles))

    @action(0.2)
    def release(self):
        self.pick([self.physx.release, self.physx.reset])()
        for _ in range(5):
            self.act()
        self.start_afresh()

    @action(8)
    def bind(self):
        kind = self.pick(list(TensorType))
        self.bindings.append(self.physx.create_tensor_binding(self.pattern(), tensor_type=kind))

    @action(0.3)
    def destroy_binding(self):
        self.recent(self.bindings).destroy()

    @action(4)
    def read(self):
        self.recent(self.bindings).read()

    @action(4)
    def write(self):
        binding = self.recent(self.bindings)
        binding.write(self.numbers(binding.shape), mask=self.some(binding.count))

    @action(10)
    def write_through_a_view(self):
        if self.rng.random() < 0.7:
            self.bind()
            self.views.append(self.bindings[-1].view())
        view = self.recent(self.views)
        with np.errstate(all="ignore"):
            np.copyto(view, self.numbers(view.shape), "unsafe", self.some(view.shape))

    @action(14)
    def step(self):
        dt, worlds = self.pick([DT] * 12 + [0, 1e-9, 1e-4, 0.1, 1e3]), self.pick([None, None, None, self.worlds()])
        self.physx.step_n_sync(self.rng.integers(1, 4), dt, worlds=worlds)
        self.check_containment()

    def check_containment(self):
        healthy = (self.physx.world_status() & WorldStatus.NON_FINITE == 0)[bind(self.physx, "POSE").worlds]
        for name in ("POSE", "VELOCITY"):
            assert np.isfinite(read(self.physx, name)[healthy]).all(), f"a {name} is not finite, and not flagged"

    @action(2)
    def reset_worlds(self):
        self.physx.reset_worlds(self.worlds())

    @action(1)
    def set_gravity(self):
        self.physx.gravity = self.numbers((self.physx.world_count, 3))

    @action(2)
    def capture(self):
        self.states.append(self.physx.capture_state(self.pick([None, self.worlds()])))

    @action(3)
    def restore(self):
        state = self.recent(self.states)
        self.physx.restore_state(state, *self.pick([(), (self.worlds(), state.worlds[:1])]))

    @action(2)
    def handle_a_body(self):
        physx = self.physx
        if self.rng.random() < 0.5:
            return self.pick([physx.wake_up, physx.put_to_sleep, physx.is_sleeping])(self.body())
        physx.add_force_at_pos(self.body(), self.numbers(3), self.numbers(3))

    @action(2)
    def cast_rays(self):
        shape = self.physx.world_count, 9, 3
        self.physx.raycast_batch(self.numbers(shape), self.numbers(shape), abs(self.numbers(1)[0]))

    @action(2)
    def sweep(self):
        shape = {"half_extent": abs(self.numbers(3)), "position": self.numbers(3)}
        self.physx.overlap(SceneQueryGeometryType.BOX, **shape)
        self.physx.sweep(SceneQueryGeometryType.BOX, self.numbers(3), abs(self.numbers(1)[0]), **shape)

    @action(2)
    def sense(self):
        if self.rng.random() < 0.5:
            self.sensors.append(self.physx.create_contact_binding(self.pattern(), ["/*/World/ground", "/copy_*/*"]))
        self.recent(self.sensors).read_force_matrix()
        self.physx.get_contact_report()


ACTIONS = {method.__name__ for method in _ACTIONS}
