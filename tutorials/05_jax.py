"""Learn from a thousand worlds with JAX: each finds the shove that slides its box one metre, whatever its friction."""

from pathlib import Path

import jax
import jax.numpy as jnp

import ovphysx.jax
from ovphysx import PhysX, TensorBinding, TensorType

WORLDS = 1024
DT = 1 / 60
GOAL = 1.0  # m


@jax.jit
def improved(speed: jax.Array, distance: jax.Array) -> jax.Array:
    """A box slides as far as the square of its speed."""
    return speed * jnp.sqrt(GOAL / distance)


with PhysX(device="auto" if jax.default_backend() == "gpu" else "cpu") as physx:
    physx.add_usd(Path(__file__).with_name("box.usda"))
    physx.clone("/World/envs/env_0", [f"/World/envs/env_{i}" for i in range(1, WORLDS)])

    def bind(tensor_type: TensorType) -> TensorBinding:
        return physx.create_tensor_binding("/World/envs/*/box", tensor_type=tensor_type)

    pose, velocity = bind(TensorType.RIGID_BODY_POSE), bind(TensorType.RIGID_BODY_VELOCITY)

    # [worlds, shapes, 3]: static friction, dynamic friction and restitution. They outlast a reset.
    friction = jax.random.uniform(jax.random.key(0), (WORLDS, 1, 1), minval=0.1, maxval=0.9)
    bind(TensorType.RIGID_BODY_SHAPE_FRICTION_AND_RESTITUTION).write(friction * jnp.array([1, 1, 0]))

    @jax.jit
    def slide(speed: jax.Array) -> jax.Array:
        """One second of physics, which XLA runs in order and without Python."""
        start = ovphysx.jax.step(physx, DT, [(velocity, jnp.zeros(velocity.shape).at[:, 0].set(speed))], [pose])
        (poses,) = jax.lax.fori_loop(1, 60, lambda *_: ovphysx.jax.step(physx, DT, reads=[pose]), start)
        return jnp.asarray(poses[:, 0])

    speed = jnp.ones(WORLDS)
    for attempt in range(1, 4):
        physx.reset_worlds(jnp.arange(WORLDS))
        physx.step_n_sync(45, DT)  # the boxes land
        distance = slide(speed)
        print(f"attempt {attempt}   worst miss = {jnp.abs(distance - GOAL).max():.4f} m")
        speed = improved(speed, distance)
