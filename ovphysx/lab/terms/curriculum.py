"""Curriculum terms: `func(env, rows, **params)` sees a `Subset` at the end of its episodes."""

from ovphysx.lab.envs.subset import Subset
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.lab.terms.events import tile_origins, tiles
from ovphysx.lab.terms.maths import length
from ovphysx.lab.terms.observations import command_of

__all__ = ["terrain_levels"]


def terrain_levels(
    env: ManagedEnv, rows: Subset, terrain: str = "ground", body: str = "robot", command: str = "velocity"
) -> None:
    """Move up a level after leaving the tile, and down after getting less than half as far as commanded.

    That is the rule of Rudin et al. (2022). After the last level comes a random one, so that none is forgotten.
    """
    xp, shape, chosen = env.xp, env.scene.terrain(terrain)[1], rows.take(tiles(env))
    walked = length((rows.take(env.scene.body(body).position) - tile_origins(env, rows, terrain))[:, :2])
    asked = length(rows.take(command_of(env, command, 3))[:, :2]) * (env.max_episode_steps * env.step_dt)
    is_promoted = walked > shape.tile_size / 2
    change = xp.where(is_promoted, 1, -(walked < asked / 2).astype(xp.int64))
    levels = xp.maximum(chosen[:, 0] + change, 0)
    chosen[:, 0] = xp.where(levels < shape.levels, levels, rows.integers(0, shape.levels - 1))
    rows.put(tiles(env), chosen)
