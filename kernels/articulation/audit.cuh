// Keeps a whipping chain from making energy. When a rope snaps taut, its links shake faster than any substep that was
// chosen beforehand can follow. So a robot that is fast counts the work done on it, and
// may not end the step with much more.
#pragma once
#include "articulation/dof_modes.cuh"

SLOW_PATH Real kinetic_energy(const Robots robots) {
  Real twice = 0.0f;
  for (int i = 0; i < robots.count; ++i) {
    const Frame& frame = robots.frames[i];
    if (robots.axes[i].dof >= 0) twice += frame.dof.law.get().armature * square(frame.dof.speed.get());
    if (robots.has_link(i)) twice += dot(link_velocity(frame), link_momentum(frame, link_velocity(frame)));
  }
  return 0.5f * twice;
}

// Half of a substep's work on the links: once at the speeds that it starts with, and once at those that it ends with.
// Contacts are counted at the second alone, which errs on the generous side.
SLOW_PATH void audit_links(const Robots robots, Mask lanes, bool at_end) {
  Real work = 0.0f;
  for (int i = 0; i < robots.count; ++i) {
    if (!robots.has_link(i)) continue;
    const FrameLink& link = robots.frames[i].link;
    work += dot(at_end ? link.applied.get() + 2.0f * link.contacts.get() : link.applied.get(),
                link_velocity(robots.frames[i]));
  }
  robots.head.budget.set(lanes, robots.head.budget.get() + 0.5f * work);
}

// Limits and friction only take energy, and are left out.
DEVICE void audit_dofs(const Robots& robots, Mask lanes) {
  Real work = 0.0f;
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    const FrameDof& dof = robots.frames[i].dof;
    const Real impulse = drive_applied(dof) + (dof.passive_impulse.get() - dof.passive_drag.get() * dof.speed.get());
    work += impulse * (dof.start_speed.get() + dof.speed.get());
  }
  robots.head.budget.set(lanes, robots.head.budget.get() + 0.5f * work);
}

// Slows the joints of the robots that have overspent. Returns those lanes.
DEVICE Mask settle_budget(const Robots& robots, Mask lanes) {
  const Real energy = kinetic_energy(robots), budget = max_of(robots.head.budget.get(), Real(0.0f));
  lanes = lanes && energy > (1.0f + select(robots.touched(), TOUCHED_ENERGY_SLACK, ENERGY_SLACK)) * budget;
  if (!any(lanes)) return lanes;
  for (int i = 1; i < robots.count; ++i) {
    if (FrameDof& dof = robots.frames[i].dof; robots.axes[i].dof >= 0)
      dof.speed.set(lanes, root(budget / energy) * dof.speed.get()), dof.ahead.set(lanes, 0.0f);
  }
  spread_twists(robots, lanes);
  return lanes;
}
