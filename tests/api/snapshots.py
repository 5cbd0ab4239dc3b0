"""What the tests of snapshots share."""

import numpy as np

from ovphysx import PhysX
from ovphysx.tensors.schema import Role
from tests.api.helpers import env, envs
from tests.api.mechanisms import workshop
from tests.gpu.robot_scenarios import walker
from tests.robots import bind_robots
from tests.scenes import DT, ENV, bind, jumble
from tests.showcase import showcase

SCENES = {"pile": lambda: jumble(12, restitution=0.3), "showcase": showcase, "workshop": workshop, "walker": walker}


def batch(scene, worlds, places=None, device="cpu", **config):
    """Unlike `simulate`, this makes a world of ENV also when there is only one."""
    physx = scene.simulate(1, device=device, **config)
    physx.assign_worlds([ENV])
    physx.clone(ENV, envs(1, worlds), places)
    return physx


def from_file(path, worlds, device="cpu"):
    physx = PhysX(device=device)
    physx.add_usd(path)
    physx.clone(ENV, envs(1, worlds))
    return physx


def stirred(physx, steps=50):
    """Every world goes its own way."""
    rng = np.random.default_rng(0)
    for binding, size in ((bind(physx, "FORCE"), 5), (bind_robots(physx, "DOF_POSITION_TARGET"), 1)):
        values = rng.uniform(-size, size, binding.shape)
        binding.write(values, mask=[not path.endswith("hanging") for path in binding.prim_paths])
    physx.step_n_sync(steps, DT)
    return physx


def motion(physx, world):
    """The bodies' state about the world's origin, which public poses round."""
    engine = physx._core.ensure_engine()
    rows = np.char.startswith(engine.layout.paths.astype(str), f"{env(world)}/")
    return engine.storage.download("state")[rows].view(np.float32).reshape(-1, 16)


def future(physx, world, steps=40):
    physx.step_n_sync(steps, DT)
    return motion(physx, world)


def buffers(physx):
    """The bytes of all that lasts between steps, but for the contacts' slots, which mean nothing."""
    storage = physx._core.ensure_engine().storage
    names = {field.name for field in storage.fields.values() if field.role is not Role.SCRATCH}
    return {
        name: storage.download(name).tobytes()
        for name in names - {"contact", "contact_load", "contact_history", "first_contact"}
    }


def differences(before, after):
    return sorted(name for name in before if before[name] != after[name])
