// What acts on a robot's degrees of freedom in a substep.
//
// Springs, dampers and drives are folded into the response. A drive that would pass its effort limit is taken out
// again, and joins friction and limits in a row of its own, until it leaves that limit.
#pragma once
#include "robots/response.cuh"
#include "solver/dof_law.cuh"

DEVICE Implicit drive_of(const FrameDof& dof) {
  return {dof.drive_scale.get() * dof.drive_impulse.get(), dof.drive_scale.get() * dof.drive_drag.get()};
}

DEVICE Real unit_of(const Fields& f, const Axis& axis) { return axis.kind == AxisKind::SLIDE ? f.scene->meter : 1.0f; }

DEVICE void aim_dofs(const Fields& f, const Robots& robots) {
  const Real h = robots.head.h.get(), rate = 1.0f / h;
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    FrameDof& dof = robots.frames[i].dof;
    const DofLanes law = dof.law.get();
    const auto way_to = [&](Real position) { return (position - dof.position.get()) - dof.residual.get(); };
    const Implicit passive = passive_spring(law, dof.position.get(), h);
    const Implicit drive =
        implicit_spring(law.stiffness, law.damping, way_to(dof.position_target.get()), dof.velocity_target.get(), h);
    dof.passive_impulse.set(passive.impulse + h * dof.actuation.get()), dof.passive_drag.set(passive.drag);
    dof.drive_impulse.set(drive.impulse), dof.drive_drag.set(drive.drag);
    // A joint that was put outside its limits returns gently.
    const Real recovery = min_of(LIMIT_RECOVERY_SPEED * unit_of(f, robots.axes[i]), law.max_velocity);
    dof.slowest.set(clamp(rate * way_to(law.lower), -law.max_velocity, recovery));
    dof.fastest.set(clamp(rate * way_to(law.upper), -recovery, law.max_velocity));
    dof.start_speed.set(dof.speed.get());
  }
  for (int m = 0; m < robots.design.mimic_count; ++m) {
    const Mimic& mimic = f.mimic[robots.design.first_mimic + m];
    const Real error = (robots.frames[mimic.follower].dof.position.get() - mimic.offset) -
                       mimic.ratio * robots.frames[mimic.leader].dof.position.get();
    const Real most = MIMIC_RECOVERY_SPEED * unit_of(f, robots.axes[mimic.follower]);
    robots.mimic(m).target.set(clamp(-MIMIC_CORRECTION * rate * error, -most, most));
  }
}

// The velocities that all of the substep's impulses so far give, starting from those that the substep began with.
SLOW_PATH void solve_robots(const Robots& robots, Mask lanes) {
  for (int i = 0; i < robots.count; ++i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    const FrameLink& link = frame.link;
    frame.pending.set(axis.link < 0 ? zero6() : wrench_from(link.coasting.get() + link.contacts.get(), link.arm.get()));
    if (axis.dof < 0) continue;
    FrameDof& dof = frame.dof;
    const Real speed = dof.start_speed.get(), shove = drive_of(dof).impulse - drive_of(dof).drag * speed;
    const Mask folded = dof.saturated.get() == 0;
    frame.kick.set((dof.passive_impulse.get() - dof.passive_drag.get() * speed) + dof.row_impulse.get());
    frame.shove.set(select(folded, shove, shove - shove));  // clamping must not hide a target that is not finite
    dof.drive.set(lanes && folded, dof.drive_share.get() * shove);
  }
  speed_up<true>(robots, lanes, pass_up<true>(robots));
}

DEVICE Mask needs_rows(const Robots& robots) {
  Mask needs{};
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    const FrameDof& dof = robots.frames[i].dof;
    const Real speed = dof.speed.get();
    needs = needs || speed < dof.slowest.get() || speed > dof.fastest.get() || dof.saturated.get() != 0 ||
            magnitude(dof.row_impulse.get()) + dof.law.get().static_friction + dof.law.get().dynamic_friction > 0.0f;
  }
  return needs;
}

// Gauss-Seidel over every axis's row, in one walk down and up the tree. A frame's `change` holds what the rows so far
// have done to its twist, and `pending` what its finished subtrees have passed on to it.
DEVICE void solve_dof_rows(const Fields& f, const Robots& robots, Mask lanes) {
  lanes = lanes && needs_rows(robots);
  if (!any(lanes)) return;
  find_mobilities(robots);
  const Real h = robots.head.h.get();
  robots.frames[0].change.set(zero6()), robots.frames[0].pending.set(zero6());
  for (int i = 1; i <= robots.count; ++i) {
    const int parent = i < robots.count ? robots.axes[i].parent : 0;
    for (int done = i - 1; done != parent; done = robots.axes[done].parent) {
      const Spatial passed = pass_one_up(robots, done);
      Frame& above = robots.frames[parent];
      if (robots.axes[done].parent == parent && i < robots.count)
        above.change.set(above.change.get() + above.matrix.get() * passed);
    }
    if (i == robots.count) break;

    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    Spatial change = twist_at(robots.frames[parent].change.get(), frame.offset.get());
    if (axis.dof >= 0) {
      FrameDof& dof = frame.dof;
      const Real w = frame.mobility.get(), before = dof.row_impulse.get(), carried = -dot(frame.reaction.get(), change);
      const Real most = select(dof.saturated.get() != 0, h * dof.law.get().max_force, Real(0.0f));
      const DofImpulse impulse = solve_dof((dof.speed.get() + carried) - w * before, w, drive_of(dof), most,
                                           friction_at(dof.law.get(), dof.start_speed.get(), unit_of(f, axis), h),
                                           dof.slowest.get(), dof.fastest.get());
      const Real kick = impulse.total - before;
      dof.row_impulse.set(lanes, impulse.total), dof.drive.set(lanes && dof.saturated.get() != 0, impulse.drive),
          frame.kick.set(kick);
      change = Screw(axis, frame).moved(change - kick * frame.parent_response.get(), carried + w * kick);
    }
    frame.change.set(change), frame.pending.set(zero6());
  }
  speed_up(robots, lanes, robots.frames[0].pending.get());
}

// Takes out the drives that are furthest past their limits. The others may only have been holding out against those.
// Returns the lanes that had any.
DEVICE Mask saturate_drives(const Robots& robots, Mask lanes) {
  const Real h = robots.head.h.get();
  // A drive that leans on a joint limit is judged at the speed which that allows.
  const auto impulse_of = [](const FrameDof& dof) {
    const Real now = dof.drive.get(), speed = dof.speed.get();
    const Real held = now - dof.folded_drag.get() * (clamp(speed, dof.slowest.get(), dof.fastest.get()) - speed);
    return select(magnitude(held) > magnitude(now), held, now);
  };
  const auto overload_of = [&](const FrameDof& dof) {
    const Real most = h * dof.law.get().max_force, impulse = magnitude(impulse_of(dof));
    return select(dof.saturated.get() == 0 && has_effort_limit(dof.law.get()) && impulse > most,
                  1.0f + impulse / max_of(most, Real(TINY)), Real(0.0f));
  };
  Real worst = 0.0f;
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof >= 0) worst = max_of(worst, overload_of(robots.frames[i].dof));
  }
  lanes = lanes && worst > 0.0f;
  for (int i = 1; any(lanes) && i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    FrameDof& dof = robots.frames[i].dof;
    const Mask gives = lanes && overload_of(dof) >= SATURATE_TOGETHER * worst;
    const Real limit = sign_of(impulse_of(dof)) * h * dof.law.get().max_force;
    dof.saturated.set(gives, 1), dof.row_impulse.set(gives, limit), dof.drive.set(gives, limit);
  }
  return lanes;
}

// Afterwards every mimic holds, and no drive is past its limit.
SLOW_PATH void settle_dofs(const Fields& f, const Robots& robots, Mask lanes, bool with_rows) {
  while (any(lanes)) {
    if (with_rows) solve_dof_rows(f, robots, lanes);
    if (robots.design.mimic_count) hold_mimics(f, robots, lanes);
    if (!any(robots.head.limited.get() != 0)) return;
    lanes = saturate_drives(robots, lanes);
    if (!any(lanes)) return;
    factor(f, robots, false);
    robots.frames[0].twist.set(lanes, robots.head.start_twist.get());
    for (int i = 1; i < robots.count; ++i) {
      if (FrameDof& dof = robots.frames[i].dof; robots.axes[i].dof >= 0) dof.speed.set(lanes, dof.start_speed.get());
    }
    spread_twists(robots, lanes);
    solve_robots(robots, lanes);
  }
}
