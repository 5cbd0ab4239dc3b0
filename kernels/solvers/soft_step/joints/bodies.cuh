// Leapfrog integration of jointed free bodies that touch nothing, as in SHAKE (Ryckaert et al. 1977): all impulses act
// at the present pose, and free motion leads to the next. That conserves a top's angular momentum.
//
// Such bodies take a half step before the first substep and after the last. So a step ends with poses and velocities of
// one moment, and a change in the number of substeps costs a pendulum no energy. An island of joints does so as one.
#pragma once
#include "solvers/soft_step/integrate.cuh"

// A joint lasts while its body spins, so it uses the rotated inertia. Contacts do not, and on a body that has both they
// must agree, or each would overshoot in undoing the other.
DEVICE void turn_response(const Fields& f, const Tile& tile, Nodes nodes, Mask lanes) {
  const Motion& motion = motion_at(f, nodes);
  ResponseLanes response = gather(f.node_response, nodes.index);
  scatter(f.node_turned_response, nodes.index, lanes, response);
  response.inverse_inertia =
      from_principal(basis_of(motion.turn.get() * motion.principal_axes.get()), reciprocals(motion.moments.get()));
  const Mask locked = has(gather(f.body_flags, tile.body_of(nodes.index)),
                          BodyFlag::LOCKED_ABOUT_X | BodyFlag::LOCKED_ABOUT_Y | BodyFlag::LOCKED_ABOUT_Z);
  scatter(f.node_turned_response, nodes.index, lanes && !locked && motion.contacts.get() == 0, response);
}

DEVICE Mask leapfrogs(const Fields& f, const Tile& tile, Nodes nodes, Mask lanes) {
  const Int first = select(lanes, gather(f.body_joints, tile.body_of(nodes.index)).first, Int(0));
  return lanes && gather(f.island_is_disturbed, gather(f.joint, gather(f.body_joint, first)).island) == 0;
}

// Free rotation from the pose that this turn leads to.
DEVICE FreeSpin coast(const Motion& motion, Quat turn, Vec3 spin, Real time) {
  const Mask precesses = is_swinging(motion) && length_squared(motion.euler.get()) > 0.0f;
  if (!any(precesses)) return {spin, spin};
  const FreeSpin free = spin_freely(turn * motion.principal_axes.get(), motion.euler.get(), spin, time);
  return {select(precesses, free.middle, spin), select(precesses, free.end, spin)};
}

DEVICE void leapfrog_half_step(const Fields& f, Nodes nodes, Mask lanes) {
  Motion& motion = motion_at(f, nodes);
  const Spatial velocity = gather(velocities(f), nodes.index);
  const Real time = 0.5f * motion.h.get();
  const FreeSpin spin = coast(motion, motion.turn.get(), velocity.angular, time);
  motion.shift.set(lanes, time * velocity.linear), motion.turn.set(lanes, normalized(turn_by(time * spin.middle)));
  scatter(velocities(f), nodes.index, lanes, Spatial{velocity.linear, spin.end});
  scatter(f.node_unconstrained, nodes.index, lanes, Spatial{velocity.linear, spin.end});
}

STAGE void record_jointed_poses(const Fields& f, const Tile& tile, Nodes nodes) {
  const Motion& motion = motion_at(f, nodes);
  const Mask lanes = motion.substeps.get() > tile.substep && motion.jointed.get() != 0;
  if (!any(lanes)) return;
  if (!tile.substep) leapfrog_half_step(f, nodes, leapfrogs(f, tile, nodes, lanes));
  scatter(f.node_path, nodes.index, lanes, NodePathLanes{motion.shift.get(), zero3(), motion.turn.get()});
  turn_response(f, tile, nodes, lanes);
}

// The gyroscopic change of the body's spin in this substep, for its joints' curvature terms.
STAGE void predict_gyroscopic_change(const Fields& f, const Tile& tile, Nodes nodes) {
  const Motion& motion = motion_at(f, nodes);
  const Mask lanes = motion.substeps.get() > tile.substep && motion.jointed.get() != 0;
  if (!any(lanes)) return;
  const Vec3 spin = gather(velocities(f), nodes.index).angular;
  const Vec3 gain = coast(motion, motion.turn.get(), spin, motion.h.get()).middle - spin;
  scatter(f.node_bias_acceleration, nodes.index, lanes, Spatial{zero3(), (2.0f / motion.h.get()) * gain});
}

// The share of this substep that it moves for.
DEVICE Real moving_share(const Fields& f, const Tile& tile, Nodes nodes, Mask lanes) {
  const Mask last = lanes && motion_at(f, nodes).substeps.get() == tile.substep + 1;
  return select(any(last) ? leapfrogs(f, tile, nodes, last) : last, 0.5f, 1.0f);
}

STAGE void plan_swinging_travel(const Fields& f, const Tile& tile, Nodes nodes) {
  const Motion& motion = motion_at(f, nodes);
  const Mask lanes = motion.substeps.get() > tile.substep && is_swinging(motion);
  if (!any(lanes)) return;
  const Spatial velocity = gather(velocities(f), nodes.index);
  const Real share = moving_share(f, tile, nodes, lanes);
  const Vec3 middle = coast(motion, motion.turn.get(), velocity.angular, share * motion.h.get()).middle;
  scatter(travels(f), nodes.index, lanes, (share * motion.h.get()) * Spatial{velocity.linear, middle});
}

// Takes the spin from the pose that the substep began in to the one that it has reached.
STAGE void finish_swinging_spin(const Fields& f, const Tile& tile, Nodes nodes) {
  const Motion& motion = motion_at(f, nodes);
  const Mask lanes =
      motion.substeps.get() > tile.substep && is_swinging(motion) && length_squared(motion.euler.get()) > 0.0f;
  if (!any(lanes)) return;
  Spatial velocity = gather(velocities(f), nodes.index);
  const Real time = moving_share(f, tile, nodes, lanes) * motion.h.get();
  velocity.angular = coast(motion, gather(f.node_path, nodes.index).turn, velocity.angular, time).end;
  scatter(velocities(f), nodes.index, lanes, velocity), scatter(f.node_unconstrained, nodes.index, lanes, velocity);
}
