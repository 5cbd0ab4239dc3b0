// Soft joint limits. Beyond one, a joint feels the one-sided damper of core/impedance.cuh. While that presses, it is
// part of the joint's passive terms, and the active set decides whether it does.
#pragma once
#include "core/impedance.cuh"
#include "articulation/robot.cuh"

DEVICE void toggle_soft_limit(FrameDof& dof, Mask lanes) {
  const Real damping = select(dof.pressing.get() > 0.0f, -dof.limit_damping.get(), dof.limit_damping.get());
  dof.passive_impulse.set(lanes, dof.passive_impulse.get() + damping * dof.limit_speed.get());
  dof.passive_damping.set(lanes, max_of(dof.passive_damping.get() + damping, Real(0.0f)));
  dof.pressing.set(lanes, max_of(damping, Real(0.0f)));
}

// Positive if it would push the joint back.
DEVICE Real soft_limit_urge(const FrameDof& dof) {
  return dof.limit_side.get() * (dof.limit_speed.get() - dof.speed.get());
}

// Returns the lanes in which it starts the substep pressing.
DEVICE Mask linearize_soft_limit(const Axis& axis, FrameDof& dof, Real below, Real above, Real h) {
  const Real gap = min_of(below, above) - axis.margin;
  const Real side = select(gap < 0.0f, select(below < above, 1.0f, -1.0f), Real(0.0f));
  dof.limit_side.set(side), dof.pressing.set(0.0f);
  if (!any(gap < 0.0f)) return Mask{};
  const SoftPull<Real> pull = soft_pull(axis, side * gap, gap, dof.speed.get(), h);
  dof.limit_speed.set(pull.target), dof.limit_damping.set(pull.damping);
  const Mask presses = soft_limit_urge(dof) > 0.0f;
  toggle_soft_limit(dof, presses);
  return presses;
}

// Returns the lanes that changed.
DEVICE Mask pivot_soft_limit(FrameDof& dof, Mask lanes, bool may_free, float slack) {
  if (!any(lanes = lanes && !(dof.limit_side.get() == 0.0f))) return lanes;
  const Mask presses = dof.pressing.get() > 0.0f;
  const Real urge = soft_limit_urge(dof);
  const Mask changed = lanes && ((!presses && urge > slack) || (may_free ? presses && urge < 0.0f : Mask{}));
  if (any(changed)) toggle_soft_limit(dof, changed);
  return changed;
}
