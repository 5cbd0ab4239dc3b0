// Reading and publishing a body's state. A position is a compensated sum: `position` plus its rounding error
// `residual`.
#pragma once
#include "core/angles.cuh"
#include "core/tile.cuh"

DEVICE PoseLanes public_pose(const BodyStateLanes& state, Vec3 origin) {
  const auto position = exact_sum(origin, state.position);
  return {position.sum + (position.error + state.residual), state.rotation};
}

DEVICE void publish(const Fields& f, Int body, Mask mask, const BodyStateLanes& state, Vec3 origin) {
  scatter(f.pose, body, mask, public_pose(state, origin));
  scatter(f.velocity, body, mask, TwistLanes{state.linear, state.angular});
}

DEVICE void store_and_publish(const Fields& f, Int body, Mask mask, const BodyStateLanes& state, Vec3 origin) {
  scatter(f.state, body, mask, state);
  publish(f, body, mask, state, origin);
}

constexpr int CONTINUOUS = BodyFlag::SWEPT | BodyFlag::SPECULATIVE;
constexpr int SWEEPING = Ccd::REQUESTED | Ccd::FAST;
constexpr int UNSOLVED = BodyFlag::KINEMATIC | BodyFlag::DISABLED | BodyFlag::ASLEEP;  // no solver moves these
constexpr int EDITS = BodyFlag::EDITED | BodyFlag::DISPLACED;

// Skipped work may leave a zero of either sign, depending on the other lanes.
DEVICE Vec3 without_negative_zero(Vec3 a) { return a + zero3(); }
DEVICE BodyStateLanes without_negative_zero(const BodyStateLanes& s) {
  return {s.position + zero3(),
          s.residual + zero3(),
          {s.rotation.v + zero3(), s.rotation.w + 0.0f},
          s.linear + zero3(),
          s.angular + zero3()};
}

// The state that a step starts from. A kinematic body starts where it was, at the velocity that reaches its target.
DEVICE BodyStateLanes state_at_start(const Fields& f, const Tile& tile, Int body, Int flags, Vec3 center) {
  const BodyStateLanes state = gather(f.state, body);
  const Mask kinematic = has(flags, BodyFlag::KINEMATIC);
  if (!any(kinematic)) return state;
  const BodyStateLanes start = gather(f.kinematic_start, body);
  const Vec3 shift = (state.position - start.position) + (state.residual - start.residual) +
                     (rotate(state.rotation, center) - rotate(start.rotation, center));
  // The turn is 1 + (q1 - q0) q0*, which is exactly no turn for equal rotations.
  const Quat change = Quat{state.rotation.v - start.rotation.v, state.rotation.w - start.rotation.w};
  const Quat turn = change * inverse(start.rotation);
  const Real rate = 1.0f / tile.launch.dt;
  return {select(kinematic, start.position, state.position), select(kinematic, start.residual, state.residual),
          select(kinematic, start.rotation, state.rotation), select(kinematic, rate * shift, state.linear),
          select(kinematic, rate * rotation_vector(Quat{turn.v, turn.w + 1.0f}), state.angular)};
}

// The same as `world` sees it, with the centre of mass taken from a point that is `near`.
struct BodyAtStart {
  Int flags;
  Vec3 center, local_center;
  Quat rotation;
  TwistLanes twist;

  DEVICE BodyAtStart(const Fields& f, const Tile& tile, Int world, Vec3 near, Int index)
      : flags(gather(f.body_flags, index)) {
    const BodyLanes body = gather(f.body, index);
    const BodyStateLanes state = state_at_start(f, tile, index, flags, body.center);
    center = (state.position - near) + (state.residual + rotate(state.rotation, body.center));
    local_center = body.center, rotation = state.rotation, twist = {state.linear, state.angular};
    // A body that all worlds share has already taken this step, in the frame of world 0.
    const Mask shared = has(flags, BodyFlag::SHARED);
    if (!any(shared)) return;
    const TwistLanes way = gather(f.velocity, index);
    const Real back = -tile.launch.dt;
    const Vec3 origin = gather(f.world, body.world).origin - gather(f.world, world).origin;
    center = select(shared, center + origin + back * way.linear, center);
    rotation = select(shared, exact_turn(back * way.angular) * rotation, rotation);
    twist = {select(shared, way.linear, twist.linear), select(shared, way.angular, twist.angular)};
  }
};

struct ExternalLoad {
  Vec3 acceleration, torque;
};

// Gravity and the written forces, about the centre of mass.
DEVICE ExternalLoad external_load(const Fields& f, const Tile& tile, Int index, Real mass, Int flags,
                                  const WorldLanes& world, Vec3 center) {
  Vec3 force = zero3(), torque = zero3();
  if (tile.watches(Watch::FORCE)) force = gather(f.force, index).force;
  if (tile.watches(Watch::WRENCH)) {
    const WrenchLanes wrench = gather(f.wrench, index);
    force += wrench.force;
    torque = wrench.torque + cross((wrench.point - world.origin) - center, wrench.force);
  }
  if (uses(f, Feature::FORCES)) {
    const WrenchLanes authored = gather(f.authored_load, index);
    force += authored.force, torque += authored.torque;
  }
  return {select(has(flags, BodyFlag::NO_GRAVITY), zero3(), world.gravity) + (1.0f / mass) * force, torque};
}

DEVICE void clear_forces(const Fields& f, const Tile& tile, Int body, Mask mask) {
  if (tile.watches(Watch::FORCE)) scatter(f.force, body, mask, ForceLanes{zero3()});
  if (tile.watches(Watch::WRENCH)) scatter(f.wrench, body, mask, WrenchLanes{zero3(), zero3(), zero3()});
}

// Shared kinematic bodies are listed in world 0, but move with the tile of the shared shapes.
DEVICE bool takes_part(const Fields& f, const Tile& tile, int body) {
  const bool shared = has(f.body_flags[body], BodyFlag::SHARED);
  return shared == is_shared_tile(f, tile) && (shared || f.world_step[f.body[body].world].active);
}

// A world of robots alone has nothing to sweep.
DEVICE void request_ccd(const Fields& f, const Tile& tile, int world, int ccd) {
  if (f.world[world].population == Population::ROBOTS) ccd &= Ccd::TURNING;
  atomic_or(&f.world_step[world].ccd, ccd);
  if (has(ccd, SWEEPING)) atomic_or(&counts_of(f, tile).sweeps, 1);
}

DEVICE void flag_world(const Fields& f, int world, int status) {
  atomic_or(&f.status[world], status);
  atomic_write(&f.events[Event::STATUS_CHANGED], 1);
}

DEVICE void unflag_world(const Fields& f, int world, int status) {
  if (!has(f.status[world], status)) return;
  f.status[world] &= ~status;
  atomic_write(&f.events[Event::STATUS_CHANGED], 1);
}
