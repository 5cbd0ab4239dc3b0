// The motion of a rigid body on its own: damping, locked axes, and rotation by Euler's equations.
#pragma once
#include "core/bodies.cuh"

// exp(-x), by a form that stays positive however strong the damping.
DEVICE Real decay(Real x) { return 1.0f / (1.0f + x * (1.0f + 0.5f * x)); }

// The rotation by `angle` is the Cayley transform of this multiple of it, which has length 2 tan(angle / 2).
DEVICE Real cayley_scale(Vec3 angle) {
  const Real squared = length_squared(angle);
  return 1.0f + squared * (1.0f / 12.0f + squared * (1.0f / 120.0f));
}

DEVICE Quat turn_by(Vec3 angle) { return {(0.5f * cayley_scale(angle)) * angle, 1.0f}; }  // not of unit length

// 1 for each axis that is free, 0 for each that is locked.
DEVICE Vec3 free_axes(Int flags, int locked_x) {
  return {select(has(flags, locked_x), 0.0f, 1.0f), select(has(flags, 2 * locked_x), 0.0f, 1.0f),
          select(has(flags, 4 * locked_x), 0.0f, 1.0f)};
}

// The inverse inertia of a body that cannot turn about `axis`: whatever would turn it that way is taken up by the lock.
DEVICE Sym3 lock_turning(const Sym3& m, Vec3 axis, Mask locked) {
  const Vec3 column = m * axis, share = (1.0f / dot(axis, column)) * column, free = splat<Real>(1.0f) - axis;
  const auto entry = [&](Real value, Real taken, Real kept) { return select(locked, kept * (value - taken), value); };
  return {entry(m.xx, share.x * column.x, free.x),          entry(m.yy, share.y * column.y, free.y),
          entry(m.zz, share.z * column.z, free.z),          entry(m.xy, share.x * column.y, free.x * free.y),
          entry(m.xz, share.x * column.z, free.x * free.z), entry(m.yz, share.y * column.z, free.y * free.z)};
}

// In the world's axes, given the principal ones.
DEVICE Sym3 inverse_inertia_of(Quat axes, Vec3 inverse_moments, Vec3 may_turn) {
  Sym3 inverse_inertia = from_principal(basis_of(axes), inverse_moments);
  if (!any(least(may_turn) == 0.0f)) return inverse_inertia;
  Vec3 axis{1.0f, 0.0f, 0.0f};
  for (int i = 0; i < 3; ++i, axis = next_axis(axis))
    inverse_inertia = lock_turning(inverse_inertia, axis, dot(may_turn, axis) == 0.0f);
  return inverse_inertia;
}

// (I_y - I_z) / I_x and so on. Any real body's lie within these bounds, beyond which `spin_freely` would diverge.
DEVICE Vec3 euler_coefficients(Vec3 moments) {
  return clamp_to_box((next_axis(next_axis(moments)) - next_axis(moments)) * reciprocals(moments), splat<Real>(1.0f));
}

struct FreeSpin {
  Vec3 middle, end;
};

// Euler's equations by the implicit midpoint rule, w' = w + h euler (m_y m_z, m_z m_x, m_x m_y) with m = (w + w') / 2.
// With a Cayley rotation by m it keeps both the energy and the angular momentum; explicit terms would gain energy.
DEVICE FreeSpin spin_freely(Quat axes, Vec3 euler, Vec3 spin, Real h) {
  const Basis basis = basis_of(axes);
  const Vec3 start = basis.to_local(spin);
  const Real span = min_of(h, MAX_GYROSCOPIC_TURN / length(spin));
  const auto euler_step = [&](Vec3 middle) { return euler * next_axis(middle) * next_axis(next_axis(middle)); };
  Vec3 half_change = (0.5f * span) * euler_step(start);
  const Real stretched = span * cayley_scale(span * (start + half_change));
  UNROLL for (int i = 0; i < GYROSCOPIC_ITERATIONS; ++i) half_change =
      (0.5f * stretched) * euler_step(start + half_change);
  const Vec3 change = basis.to_world(half_change), middle = spin + change, end = middle + change;
  // The spin goes along with the whole turn of the pose, however short the span, or its energy would change.
  const Vec3 turn = select(span < h, h * cayley_scale(h * middle), stretched) * middle, swept = cross(turn, end);
  return {middle, end + (1.0f / (1.0f + 0.25f * length_squared(turn))) * (swept + 0.5f * cross(turn, swept))};
}

// The state of a body whose centre of mass has moved by `shift`, and which has turned about that.
DEVICE BodyStateLanes state_after(const BodyStateLanes& start, Vec3 center, Vec3 shift, Quat turn,
                                  const TwistLanes& velocity) {
  const Vec3 way = shift - displacement(turn, rotate(start.rotation, center));
  const auto position = exact_sum(start.position, start.residual + way);
  const Quat rotation = select(length_squared(turn.v) == 0.0f, start.rotation, normalized(turn * start.rotation));
  return without_negative_zero(
      BodyStateLanes{position.sum, position.error, rotation, velocity.linear, velocity.angular});
}
