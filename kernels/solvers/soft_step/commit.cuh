// Ends a step for the free bodies: the energy check, the check for non-finite values, and the new state.
#pragma once
#include "state/commit.cuh"
#include "state/sleep.cuh"
#include "solvers/soft_step/integrate.cuh"

// The energy check. Contacts can add energy, through lever arms that stay fixed while a body turns far, and through
// friction in a bounce (Kane's paradox). If all that a body touches is still and rigid, its final energy is limited to
// the initial plus the external work. Spin is reduced first, so that contact forces still match the change of momentum.
DEVICE TwistLanes within_energy(const Motion& motion, const BodyStateLanes& start, Real mass, float bounce,
                                const TwistLanes& end) {
  const Quat turn = motion.turn.get(), axes = motion.principal_axes.get();
  const TwistLanes push = motion.push.get();
  const Mask checked = motion.is_passive.get() != 0 &&
                       (4.0f * length_squared(turn.v) > square(STALE_INERTIA_ANGLE) ||
                        length_squared(end.linear - start.linear) > square(bounce)) &&
                       length_squared(push.angular) == 0.0f;
  if (!any(checked)) return end;
  const Real before = length_squared(start.linear) + spin_energy(motion, axes, start.angular) / mass;
  const Real work = 2.0f * dot(push.linear, motion.shift.get()) / motion.h.get();
  const Real allowed = max_of((1.0f + TURNING_ENERGY_SLACK) * before + work, Real(0.0f));
  const Real moving = length_squared(end.linear), spinning = spin_energy(motion, turn * axes, end.angular) / mass;
  const Real kept = max_of(allowed - moving, (1.0f - MOST_SPIN_TAKEN) * spinning);
  const Real scale = min_of(root(allowed / (moving + kept)), Real(1.0f));
  const Vec3 linear = select(kept > allowed - moving, scale * end.linear, end.linear);
  return select(checked && moving + spinning > allowed,
                TwistLanes{linear, scale * root(kept / max_of(spinning, Real(TINY))) * end.angular}, end);
}

DEVICE BodyStateLanes moved_state(const Fields& f, Nodes nodes, const BodyStateLanes& start, const BodyLanes& body) {
  const Motion& motion = motion_at(f, nodes);
  const TwistLanes solved = without_false_energy(motion, gather(velocities(f), nodes.index) + motion.lag.get());
  const TwistLanes velocity =
      limit_speeds(motion, within_energy(motion, start, body.mass, f.scene->bounce_threshold, solved), true);
  return state_after(start, body.center, motion.shift.get(), motion.turn.get(), velocity);
}

STAGE void check_finite(const Fields& f, const Tile& tile, Nodes nodes) {
  const Motion& motion = motion_at(f, nodes);
  const TwistLanes velocity = gather(velocities(f), nodes.index);
  const Vec3 center = motion.center.get() + motion.shift.get();
  const Real sum =
      length_squared(velocity.linear) + length_squared(velocity.angular) + length_squared(motion.turn.get());
  const Mask failed = motion.substeps.get() > 0 && !(is_finite(sum) && is_finite(center));
  for_each_lane(failed, tile.body_of(nodes.index), [&](int body) { freeze_world(f, f.body[body].world); });
}

STAGE void advance_sleep_timers(const Fields& f, const Tile& tile, Nodes nodes) {
  const Motion& motion = motion_at(f, nodes);
  update_sleep_timers(f, tile, nodes, motion.substeps.get() > 0, motion.contacts.get() > 0,
                      gather(velocities(f), nodes.index), motion.turn.get() * motion.principal_axes.get(),
                      motion.push.get().linear, motion.h.get());
}

STAGE void commit_bodies(const Fields& f, const Tile& tile, Nodes nodes) {
  const Motion& motion = motion_at(f, nodes);
  commit_nodes(f, tile, nodes, motion.substeps.get() > 0, motion.shift.get(),
               [&](const BodyStateLanes& start, const BodyLanes& body) { return moved_state(f, nodes, start, body); });
}
