// An energy check for fast robots. When a rope snaps taut, its links oscillate faster than any substep that was chosen
// beforehand can follow, and explicit terms gain energy. So the work W done on the robot is summed by the trapezoidal
// rule, and joint speeds are scaled by ((T0 + W) / T)^(1/2) if the kinetic energy T exceeds T0 + W by more than a
// slack. This is done after the step, and after any substep that a joint outruns.
#pragma once
#include "articulation/active_set.cuh"

SLOW_PATH Real kinetic_energy(const Robots robots) {
  Real twice = 0.0f;
  for (int i = 0; i < robots.count; ++i) {
    const Frame& frame = robots.frames[i];
    // The hinges of a gimbal that turns as a ball have no inertia of their own.
    const Mask idle = turns_as_ball(robots, i);
    if (robots.axes[i].dof >= 0)
      twice += select(idle, Real(0.0f), frame.dof.properties.get().armature * square(frame.dof.speed.get()));
    if (!robots.has_link(i)) continue;
    const Real own = dot(link_velocity(frame), link_momentum(frame, link_velocity(frame)));
    twice += robots.axes[i].cardan == 3 ? own : select(idle, Real(0.0f), own);
  }
  return 0.5f * twice;
}

// A base that moves does work through the impulse that it gives: the links' change of momentum, less all other
// impulses. Links may be at rest while it moves, so rounding is allowed for by a share of the energy they would have
// along with it.
DEVICE void add_base_work(const Robots& robots, Mask lanes, bool at_end) {
  const Spatial twist = robots.frames[0].twist.get(),
                jump = robots.head.h.get() * robots.head.base_motion.acceleration.get();
  Real work = 0.0f, along = 0.0f;
  for (int i = 1; i < robots.count; ++i) {
    if (!robots.has_link(i)) continue;
    const Frame& frame = robots.frames[i];
    const Spatial now = twist_at(twist, frame.link.center.get()), change = twist_at(jump, frame.link.center.get());
    const Spatial momentum = link_momentum(frame, link_velocity(frame));
    work +=
        dot(now - 0.5f * change, at_end ? momentum - frame.link.contacts.get() : -momentum - frame.link.coasting.get());
    along += dot(now, link_momentum(frame, now)) + dot(change, link_momentum(frame, change));
  }
  robots.head.allowed_energy.set(
      lanes, robots.head.allowed_energy.get() + work + ENERGY_SLACK * along / to_real(robots.head.substeps.get()));
}

// Adds half of a substep's work on the links. It is called with the starting speeds and again with the final ones.
// Contacts count only at the final speeds, which errs on the generous side.
SLOW_PATH void add_link_work(const Robots robots, Mask lanes, bool at_end) {
  Real work = 0.0f;
  for (int i = 0; i < robots.count; ++i) {
    if (!robots.has_link(i)) continue;
    const FrameLink& link = robots.frames[i].link;
    work += dot(at_end ? link.applied.get() + 2.0f * link.contacts.get() : link.applied.get(),
                link_velocity(robots.frames[i]));
  }
  robots.head.allowed_energy.set(lanes, robots.head.allowed_energy.get() + 0.5f * work);
  if (any(lanes && is_carried(robots))) add_base_work(robots, lanes && is_carried(robots), at_end);
}

// Limits and friction only take energy, and are left out. Returns the lanes in which a joint outruns the substeps.
DEVICE Mask add_dof_work(const Robots& robots, Mask lanes) {
  Real work = 0.0f, fastest = 0.0f;
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    const FrameDof& dof = robots.frames[i].dof;
    const Real impulse = drive_applied(dof) + (dof.passive_impulse.get() - dof.passive_damping.get() * dof.speed.get());
    work += impulse * (dof.start_speed.get() + dof.speed.get());
    if (robots.axes[i].kind != AxisKind::SLIDE) fastest = max_of(fastest, turning_speed(robots, i));
  }
  robots.head.allowed_energy.set(lanes, robots.head.allowed_energy.get() + 0.5f * work);
  return lanes && robots.head.h.get() * fastest > TURN_PER_SUBSTEP && fastest > 2.0f * WHIPPING_SPEED;
}

// Slows the joints of the robots that have more than their allowed energy. Returns those lanes.
SLOW_PATH Mask limit_energy(const Robots robots, Mask lanes, Real slack) {
  const Real energy = kinetic_energy(robots), allowed_energy = max_of(robots.head.allowed_energy.get(), Real(0.0f));
  lanes =
      lanes && energy > (1.0f + max_of(select(robots.touched(), TOUCHED_ENERGY_SLACK, 0.0f), slack)) * allowed_energy;
  if (!any(lanes)) return lanes;
  for (int i = 1; i < robots.count; ++i) {
    if (FrameDof& dof = robots.frames[i].dof; robots.axes[i].dof >= 0)
      dof.speed.set(lanes, root(allowed_energy / energy) * dof.speed.get()), dof.ahead.set(lanes, 0.0f);
  }
  spread_twists(robots, lanes);
  return lanes;
}
