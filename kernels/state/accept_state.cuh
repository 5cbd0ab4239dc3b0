// Finds what was written to the pose and velocity buffers: any component that differs from what was published.
//
// A buffer that has a view is searched in every step and read, and has seldom been written. So each accept stage first
// screens a batch in lanes, reading only the watched buffers, and goes on only if something may differ.
#pragma once
#include "core/bodies.cuh"

namespace over {
DEVICE Range bodies_with_watched_state(const Fields& f, const Tile& tile) {
  return tile.watches(Watch::POSE | Watch::VELOCITY) ? bodies(f, tile) : Range{0, 0};
}
}  // namespace over

// For screening: cheaper than `differs`, but a NaN matches nothing.
DEVICE Mask matches(Vec3 a, Vec3 b) { return a.x == b.x && a.y == b.y && a.z == b.z; }
DEVICE Mask matches(const PoseLanes& a, const PoseLanes& b) {
  return matches(a.position, b.position) && matches(a.rotation.v, b.rotation.v) && a.rotation.w == b.rotation.w;
}
DEVICE Mask matches(const TwistLanes& a, const TwistLanes& b) {
  return matches(a.linear, b.linear) && matches(a.angular, b.angular);
}

template <class T> DEVICE auto differs(T a, T b) { return !(a == b) && (a == a || b == b); }
template <class T> DEVICE auto differs(Vec3T<T> a, Vec3T<T> b) {
  return differs(a.x, b.x) || differs(a.y, b.y) || differs(a.z, b.z);
}
template <class T> DEVICE auto differs(QuatT<T> a, QuatT<T> b) { return differs(a.v, b.v) || differs(a.w, b.w); }

// Leaves alone what is already a unit quaternion, so that it reads back as written.
template <class T> DEVICE QuatT<T> as_unit(QuatT<T> q) {
  return select(magnitude(length_squared(q) - 1.0f) <= UNIT_QUATERNION_ERROR, q, normalized(q));
}

// Only the written components change: the others keep the precision that the public buffer lacks.
DEVICE void accept_position(BodyStateLanes& state, Mask allowed, Vec3 written, Vec3 published, Vec3 origin) {
  const auto local = exact_sum(written, -origin);
  const auto merge = [&](Vec3 fresh, Vec3 kept) {
    return Vec3{select(allowed && differs(written.x, published.x), fresh.x, kept.x),
                select(allowed && differs(written.y, published.y), fresh.y, kept.y),
                select(allowed && differs(written.z, published.z), fresh.z, kept.z)};
  };
  state.position = merge(local.sum, state.position);
  state.residual = merge(local.error, state.residual);
}

DEVICE Mask is_finite(const PoseLanes& pose) {
  return is_finite(pose.position) && is_finite(length_squared(pose.rotation));
}
DEVICE Mask is_finite(const TwistLanes& velocity) { return is_finite(velocity.linear) && is_finite(velocity.angular); }

DEVICE Mask is_finite(const BodyStateLanes& state) {
  return is_finite(state.position) && length_squared(state.rotation) > TINY &&
         is_finite(TwistLanes{state.linear, state.angular});
}

// What the public buffers hold, against the state that was published in them.
struct Writes {
  Vec3 origin;
  PoseLanes published, pose;
  TwistLanes velocity;
  Mask turned, placed, pushed;

  DEVICE Writes(const BodyStateLanes& state, Vec3 origin_, const PoseLanes& pose_, const TwistLanes& velocity_,
                Mask lanes)
      : origin(origin_),
        published(public_pose(state, origin)),
        pose(pose_),
        velocity(velocity_),
        turned(differs(pose.rotation, published.rotation)),
        placed(lanes && (turned || differs(pose.position, published.position))),
        pushed(lanes && (differs(velocity.linear, state.linear) || differs(velocity.angular, state.angular))) {}

  DEVICE Int edits() const { return select(placed, EDITS, int(BodyFlag::EDITED)); }

  // Flags the worlds whose writes are refused, and returns the lanes whose state has changed. A fixed base accepts any
  // velocity and stays at rest, so that one reset serves fixed and floating robots.
  DEVICE Mask take(const Fields& f, BodyStateLanes& state, Int world, Mask may_place, Mask may_push,
                   Mask is_fixed_base) const {
    const Mask takes_pose = placed && may_place && !(length_squared(pose.rotation) < TINY),
               takes_velocity = pushed && may_push && !is_fixed_base;
    accept_position(state, takes_pose, pose.position, published.position, origin);
    state.rotation = select(takes_pose && turned, as_unit(pose.rotation), state.rotation);
    state.linear = select(takes_velocity, velocity.linear, state.linear);
    state.angular = select(takes_velocity, velocity.angular, state.angular);
    for_each_lane((placed && !takes_pose) || (pushed && !may_push), world,
                  [&](int w) { flag_world(f, w, WorldStatus::BAD_INPUT); });
    return takes_pose || takes_velocity;
  }
};

DEVICE void mark_edits(const Fields& f, Int world, Mask reviving, Mask broken) {
  for_each_lane(reviving, world, [&](int w) { atomic_or(&f.world_edits[w], WorldEdit::FINITE); });
  for_each_lane(broken, world, [&](int w) { atomic_or(&f.world_edits[w], WorldEdit::NON_FINITE); });
}

// Tells `pose_edited_robots` where to look.
DEVICE void mark_robot_edit(const Fields& f, int world) { atomic_or(&f.world_edits[world], WorldEdit::ROBOT); }

DEVICE Mask shows_pose(const Fields& f, const Pose* poses, Int row, const BodyStateLanes& state, Int world) {
  return matches(gather(poses, row), public_pose(state, gather(f.world, world).origin));
}
DEVICE Mask shows_velocity(const Twist* velocities, Int row, const BodyStateLanes& state) {
  return matches(gather(velocities, row), TwistLanes{state.linear, state.angular});
}

STAGE void accept_state(const Fields& f, const Tile& tile, Batch bodies) {
  const Int world = gather(f.body, bodies.index).world;
  const Mask frozen = bodies.active && has(gather(f.status, world), WorldStatus::NON_FINITE);
  Mask unchanged = !frozen;
  if (tile.watches(Watch::POSE))
    unchanged = unchanged && shows_pose(f, f.pose, bodies.index, gather(f.state, bodies.index), world);
  if (tile.watches(Watch::VELOCITY))
    unchanged = unchanged && shows_velocity(f.velocity, bodies.index, gather(f.state, bodies.index));
  if (!any(!unchanged)) return;

  BodyStateLanes state = gather(f.state, bodies.index);
  const Writes writes(state, gather(f.world, world).origin, gather(f.pose, bodies.index),
                      gather(f.velocity, bodies.index), bodies.active && !unchanged);
  const Int flags = gather(f.body_flags, bodies.index);
  // A kinematic body may be seen by every world, so it must never carry a NaN.
  const Mask dynamic = !has(flags, BodyFlag::KINEMATIC), own = !has(flags, BodyFlag::FOLLOWER);
  const Mask taken = writes.take(f, state, world, own && (dynamic || is_finite(writes.pose)),
                                 own && (dynamic || is_finite(writes.velocity)), has(flags, BodyFlag::ANCHORED));
  store_and_publish(f, bodies.index, writes.placed || writes.pushed, state, writes.origin);
  scatter(f.body_flags, bodies.index, dynamic && taken, flags | writes.edits());
  for_each_lane(taken && has(flags, BodyFlag::LINK), world, [&](int w) { mark_robot_edit(f, w); });
  mark_edits(f, world, dynamic && taken && frozen, bodies.active && !unchanged && own && !is_finite(state));
}

// Written state revives a frozen world, once none of its bodies holds a NaN any more.
STAGE void update_world_status(const Fields& f, const Tile&, int world) {
  const int edits = f.world_edits[world];
  if (!edits) return;
  if (edits & WorldEdit::NON_FINITE) {
    if (!has(f.status[world], WorldStatus::NON_FINITE)) flag_world(f, world, WorldStatus::NON_FINITE);
  } else if (edits & WorldEdit::FINITE) {
    unflag_world(f, world, WorldStatus::NON_FINITE);
  }
  if (edits & WorldEdit::BAD_INDEX) flag_world(f, world, WorldStatus::BAD_INPUT);
  f.world_edits[world] = 0;
}
