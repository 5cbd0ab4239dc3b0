// Island sleeping. A body is ready to sleep once its kinetic energy over its mass has stayed below a threshold for
// TIME_TO_SLEEP. An island is the bodies whose bounds overlap, and it sleeps and wakes as one. Islands are never
// listed: waking and keeping awake are flood fills, which end the same in any order.
#pragma once
#include "state/worlds.cuh"
#include "state/accept_state.cuh"
#include "state/authored.cuh"
#include "collision/broad/search.cuh"

namespace over {
DEVICE Range bodies_that_may_sleep(const Fields& f, const Tile& tile) {
  return uses(f, Feature::SLEEP) ? bodies(f, tile) : Range{0, 0};
}
DEVICE Range nodes_that_may_sleep(const Fields& f, const Tile& tile) {
  return uses(f, Feature::SLEEP) ? nodes(f, tile) : Range{0, 0};
}
}  // namespace over

namespace more {
DEVICE bool waking(const Fields& f, const Tile& tile) {
  return counts_of(f, tile).sleepers && counts_of(f, tile).last_waking == tile.waking;
}
DEVICE bool keep_awake(const Fields& f, const Tile& tile) {
  return counts_of(f, tile).ready_to_sleep && counts_of(f, tile).last_keep_awake == tile.keep_awake;
}
}  // namespace more

DEVICE bool is_zero(Float3 a) { return length_squared(a) == 0.0f; }

DEVICE bool is_forced(const Fields& f, const Tile& tile, int body) {
  if (tile.watches(Watch::FORCE) && !is_zero(f.force[body].force)) return true;
  if (tile.watches(Watch::WRENCH) && !(is_zero(f.wrench[body].force) && is_zero(f.wrench[body].torque))) return true;
  return uses(f, Feature::FORCES) && f.extras[body].force_count;
}

// Coming to a stop counts too, until the body reports neither a velocity nor an acceleration.
DEVICE bool is_moving(const Fields& f, const Tile& tile, int body) {
  const BodyState &start = f.kinematic_start[body], &target = f.state[body];
  return differs(start.position, target.position) || differs(start.residual, target.residual) ||
         differs(start.rotation, target.rotation) || !is_zero(target.linear) || !is_zero(target.angular) ||
         !is_zero(start.linear) || !is_zero(start.angular) || !is_zero(f.acceleration[body].linear) ||
         !is_zero(f.acceleration[body].angular) || (uses(f, Feature::ANIMATION) && is_playing(f, tile, body));
}

// A shared support moves on while a world is masked out. What sleeps on it must wake when that world is stepped again.
DEVICE void wake_masked_body(const Fields& f, const Tile& tile, int body) {
  if (is_shared_tile(f, tile) || !is_masked(f, tile, f.body[body].world) || !has(f.body_flags[body], BodyFlag::ASLEEP))
    return;
  const Contact* contacts = f.contact + f.world[f.body[body].world].first_contact;
  const Span shapes = f.body_shapes[body];
  for (int shape = shapes.first; shape < shapes.first + shapes.count; ++shape) {
    for (int at = f.first_contact[shape]; at >= 0; at = contacts[at].next) {
      const int other = f.shape[contacts[at].partner].body;
      if (other >= 0 && has(f.body_flags[other], BodyFlag::SHARED) && has(f.body_flags[other], BodyFlag::MOVING))
        f.body_flags[body] |= BodyFlag::EDITED;
    }
  }
}

DEVICE void wake_if_disturbed(const Fields& f, const Tile& tile, int body) {
  if (!takes_part(f, tile, body)) return wake_masked_body(f, tile, body);
  int flags = f.body_flags[body];
  const bool disturbed = has(flags, BodyFlag::EDITED | BodyFlag::BELT) || is_forced(f, tile, body);
  bool is_awake = disturbed;
  if (has(flags, BodyFlag::KINEMATIC)) {
    is_awake = disturbed || is_moving(f, tile, body);
    flags = is_awake ? flags | BodyFlag::MOVING : flags & ~BodyFlag::MOVING;
  } else if (disturbed) {
    flags &= ~BodyFlag::ASLEEP, f.rest[body].time = 0.0f;
  } else if (has(flags, BodyFlag::ASLEEP)) {
    atomic_or(&counts_of(f, tile).sleepers, 1);
  } else {
    is_awake = !has(flags, BodyFlag::DISABLED);
  }
  f.body_flags[body] = flags;
  if (is_awake) atomic_or(&f.world_step[is_shared_tile(f, tile) ? tile.first_world : f.body[body].world].is_awake, 1);
}

// Finds what keeps a world from sleeping through this step, and wakes the bodies that were written to.
STAGE void wake_disturbed_bodies(const Fields& f, const Tile& tile, Batch bodies) {
  const Int flags = gather(f.body_flags, bodies.index), world = gather(f.body, bodies.index).world;
  const Mask links = has(flags, BodyFlag::LINK);  // they never sleep
  if (!is_shared_tile(f, tile))
    scatter(f.node_stays_awake, tile.node_of(bodies.index), bodies.active, select(links, 1, 0));
  if (uses(f, Feature::SINGLE_ISLAND) && !is_shared_tile(f, tile))
    for_each_lane(bodies.active && links, world, [&](int index) { atomic_or(&f.world_step[index].stays_awake, 1); });
  // A body that is merely awake only has to keep its world awake.
  constexpr int SPECIAL =
      BodyFlag::KINEMATIC | BodyFlag::EDITED | BodyFlag::BELT | BodyFlag::ASLEEP | BodyFlag::DISABLED;
  const bool forces = tile.watches(Watch::FORCE | Watch::WRENCH) || uses(f, Feature::FORCES);
  const Mask plain =
      is_shared_tile(f, tile) ? Mask{} : bodies.active && !has(flags, SPECIAL) && (forces ? links : bodies.active);
  for (unsigned left = bits(plain); left;) {
    const int index = lane(world, lowest_bit(left));
    if (f.world_step[index].active) atomic_or(&f.world_step[index].is_awake, 1);
    left &= ~bits(world == index);
  }
  for_each_lane(bodies.active && !plain, bodies.index, [&](int body) { wake_if_disturbed(f, tile, body); });
}

DEVICE void wake(const Fields& f, const Tile& tile, int body) {
  if (body < 0 || !has(atomic_read(&f.body_flags[body]), BodyFlag::ASLEEP)) return;
  if (!has(atomic_clear(&f.body_flags[body], BodyFlag::ASLEEP), BodyFlag::ASLEEP)) return;  // another thread was first
  f.rest[body].time = 0.0f;
  atomic_write(&counts_of(f, tile).last_waking, tile.waking + 1);
}

STAGE void propagate_waking(const Fields& f, const Tile& tile, int a) {
  const Shape& shape = f.shape[a];
  if (shape.body < 0 || !f.world_step[shape.world].active) return;
  const World& world = f.world[shape.world];
  const auto flags_of = [&](int other) {
    return f.shape[other].body < 0 ? int(BodyFlag::KINEMATIC) : atomic_read(&f.body_flags[f.shape[other].body]);
  };
  // A support that was teleported, shrunk or switched off overlaps nothing any more, but its contacts remember it.
  for (int at = f.first_contact[a]; tile.waking == 0 && at >= 0; at = f.contact[world.first_contact + at].next) {
    const int b = f.contact[world.first_contact + at].partner;
    if (has(flags_of(a) | flags_of(b), BodyFlag::EDITED | BodyFlag::MOVING))
      wake(f, tile, shape.body), wake(f, tile, f.shape[b].body);
  }
  if (uses(f, Feature::SINGLE_ISLAND) && f.world_step[shape.world].is_awake) wake(f, tile, shape.body);
  if (!has(flags_of(a), BodyFlag::ASLEEP)) return;
  search_neighbours(f, a, bounds_of(f, a), [&](int b) {
    if (has(flags_of(b), BodyFlag::MOVING) || !has(flags_of(b), BodyFlag::KINEMATIC | BodyFlag::ASLEEP))
      wake(f, tile, shape.body);
  });
}

// A solver that lets bodies sleep calls this with their new velocities and principal axes. `push` is the velocity that
// external forces add in the time `h`.
DEVICE void update_sleep_timers(const Fields& f, const Tile& tile, Nodes nodes, Mask moved, Mask has_contacts,
                                const TwistLanes& velocity, Quat axes, Vec3 push, Real h) {
  const Int index = tile.body_of(nodes.index);
  const BodyLanes body = gather(f.body, index);
  moved = moved && gather(f.world_step, body.world).active != 0;
  const Vec3 spin = rotate(inverse(axes), velocity.angular);
  const Real energy = 0.5f * (length_squared(velocity.linear) + dot(spin, body.moments * spin) / body.mass);
  RestLanes rest = gather(f.rest, index);
  // A slow body is not at rest if nothing carries it, or if it steadily speeds up or slows down. Trembling is not
  // steady, and settling into its contacts is along the external force, so only what is across that counts.
  const Vec3 down = normalized(push);
  const Vec3 acceleration = cross(down, (1.0f / tile.launch.dt) * (velocity.linear - gather(f.state, index).linear)),
             before = cross(down, gather(f.acceleration, index).linear);
  const Real external = length(push) / h;
  const Mask steady = length(acceleration) > RESTING_ACCELERATION * external &&
                      length_squared(acceleration - before) < 0.25f * length_squared(acceleration);
  const Mask supported = has_contacts && external > 0.0f;
  const Mask slow = energy < select(supported, rest.threshold, UNSUPPORTED_REST * rest.threshold);
  const Real time = select(steady && supported, rest.time - tile.launch.dt, rest.time + tile.launch.dt);
  rest.time = select(slow, clamp(time, 0.0f, 2.0f * TIME_TO_SLEEP), Real(0.0f));
  scatter(f.rest, index, moved, rest);
  const Mask ready_to_sleep = moved && rest.time >= TIME_TO_SLEEP;
  scatter(f.node_stays_awake, nodes.index, nodes.active && !ready_to_sleep, Int(1));
  if (any(ready_to_sleep)) atomic_or(&counts_of(f, tile).ready_to_sleep, 1);
  if (!uses(f, Feature::SINGLE_ISLAND)) return;
  const Mask keeps_awake =
      (moved && !ready_to_sleep) || has(gather(f.body_flags, index), BodyFlag::MOVING | BodyFlag::BELT);
  for_each_lane(keeps_awake, body.world, [&](int world) { atomic_or(&f.world_step[world].stays_awake, 1); });
}

STAGE void propagate_keep_awake(const Fields& f, const Tile& tile, int item) {
  const Pair& pair = f.pair[f.pair_list[item]];
  const int a = f.node_stays_awake[pair.node_a];
  const int b = pair.node_b < 0 ? a || has(pair.flags, BodyFlag::MOVING) : f.node_stays_awake[pair.node_b];
  if (a == b) return;
  f.node_stays_awake[a ? pair.node_b : pair.node_a] = 1;
  counts_of(f, tile).last_keep_awake = tile.keep_awake + 1;
}
