// Finds what was written to the pose and velocity buffers: any component that differs from what was published.
#pragma once
#include "core/bodies.cuh"

namespace over {
DEVICE Range bodies_with_watched_state(const Fields& f, const Tile& tile) {
  return tile.watches(Watch::POSE | Watch::VELOCITY) ? bodies(f, tile) : Range{0, 0};
}
}  // namespace over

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

STAGE void accept_state(const Fields& f, const Tile&, Batch bodies) {
  BodyStateLanes state = gather(f.state, bodies.index);
  const Int world = gather(f.body, bodies.index).world;
  const Vec3 origin = gather(f.world, world).origin;
  const PoseLanes published = public_pose(state, origin), pose = gather(f.pose, bodies.index);
  const TwistLanes velocity = gather(f.velocity, bodies.index);
  const Mask turned = differs(pose.rotation, published.rotation);
  const Mask written =
      bodies.active && (turned || differs(pose.position, published.position) ||
                        differs(velocity.linear, state.linear) || differs(velocity.angular, state.angular));
  if (!any(written)) return;

  const Int flags = gather(f.body_flags, bodies.index);
  const Mask kinematic = has(flags, BodyFlag::KINEMATIC);
  const Real norm = length_squared(pose.rotation);
  const Mask finite =
      is_finite(pose.position) && is_finite(norm) && is_finite(velocity.linear) && is_finite(velocity.angular);
  // A kinematic body may be seen by every world, so it must never carry a NaN.
  const Mask refused = written && (norm < TINY || (kinematic && !finite));
  const Mask accepted = written && !refused;
  accept_position(state, accepted, pose.position, published.position, origin);
  state.rotation = select(accepted && turned, as_unit(pose.rotation), state.rotation);
  state.linear = select(accepted, velocity.linear, state.linear);
  state.angular = select(accepted, velocity.angular, state.angular);
  store_and_publish(f, bodies.index, written, state, origin);
  scatter(f.body_flags, bodies.index, accepted && !kinematic, flags | int(BodyFlag::EDITED));

  for_each_lane(refused, world, [&](int w) { flag_world(f, w, WorldStatus::BAD_INPUT); });
  for_each_lane(accepted && finite && !kinematic, world,
                [&](int w) { atomic_or(&f.world_edits[w], WorldEdit::FINITE); });
  for_each_lane(accepted && !finite, world, [&](int w) { atomic_or(&f.world_edits[w], WorldEdit::NON_FINITE); });
}

// Finite state revives a frozen world. If some of its NaNs are left, the next step freezes it again.
STAGE void judge_edits(const Fields& f, const Tile&, int world) {
  const int edits = f.world_edits[world];
  if (!edits) return;
  if (edits & WorldEdit::FINITE) unflag_world(f, world, WorldStatus::NON_FINITE);
  if (edits & WorldEdit::NON_FINITE) flag_world(f, world, WorldStatus::NON_FINITE);
  if (edits & WorldEdit::BAD_INDEX) flag_world(f, world, WorldStatus::BAD_INPUT);
  f.world_edits[world] = 0;
}
