// What acts on a robot's degrees of freedom in a substep: drives, friction, and limits of position and speed.
//
// Each is linear in pieces. A drive is a spring and damper, or saturated. A joint slips, or is held at a speed: a
// bound, or zero by its friction. Given the pieces, one pass of articulation/aba.cuh solves the whole tree
// exactly, since a hold is only an endless drag. So the last substep's pieces are tried, and changed until the answer
// fits them. Rows solved one at a time would be cheaper, but leave a chain that rests on its limits rattling for ever.
#pragma once
#include "articulation/aba.cuh"
#include "joints/dof_forces.cuh"

DEVICE float unit_of(const Fields& f, const Axis& axis) { return axis.kind == AxisKind::SLIDE ? f.scene->meter : 1.0f; }

DEVICE Real held_speed(const FrameDof& dof) {
  const Int held = dof.held.get();
  return select(held == int(Held::SLOWEST), dof.slowest.get(),
                select(held == int(Held::FASTEST), dof.fastest.get(), Real(0.0f)));
}

// Before its effort limit.
DEVICE Real drive_at(const FrameDof& dof, Real speed) {
  return dof.drive_scale.get() * (dof.drive_impulse.get() - dof.drive_drag.get() * speed);
}

DEVICE Real drive_applied(const FrameDof& dof) {
  const Real most = dof.most_drive.get(), side = dof.saturation.get();
  const Real free = select(side == 0.0f, dof.folded.get(), side * most);
  const Mask is_held = dof.held.get() != int(Held::NO);
  return any(is_held) ? select(is_held, clamp(drive_at(dof, held_speed(dof)), -most, most), free) : free;
}

// A ball's springs pull the shortest way round, in the axes that its speeds are about.
DEVICE void aim_ball(const Robots& robots, int first) {
  const Quat back = inverse(ball_turn(robots, first));
  const auto way_to = [&](auto get) { return rotation_vector(back * exact_turn(ball_vector(robots, first, get))); };
  const Vec3 to_target = way_to([](const FrameDof& dof) { return dof.position_target.get(); });
  const Vec3 to_rest = way_to([](const FrameDof& dof) { return dof.law.get().spring_position; });
  const Real h = robots.head.h.get();
  for (int i = first; i < first + 3; ++i) {
    FrameDof& dof = robots.frames[i].dof;
    const DofLanes law = dof.law.get();
    const Vec3 direction = in_lanes(robots.axes[i].direction);
    dof.drive_impulse.set(
        implicit_spring(law.stiffness, law.damping, dot(to_target, direction), dof.velocity_target.get(), h).impulse);
    dof.passive_impulse.set(h * (law.spring_stiffness * dot(to_rest, direction) + dof.actuation.get()));
  }
}

// Two holds on one motion would fight, so a leader takes over its followers' bounds and friction.
DEVICE void aim_mimics(const Fields& f, const Robots& robots) {
  const int count = robots.design.mimic_count;
  for (int m = 0; m < count * count; ++m) {  // again and again, since a leader may be a follower too
    const Mimic& mimic = f.mimic[robots.design.first_mimic + m % count];
    FrameDof &follower = robots.frames[mimic.follower].dof, &leader = robots.frames[mimic.leader].dof;
    if (m < count) {
      const Real error = (follower.position.get() - mimic.offset) - mimic.ratio * leader.position.get();
      const Real most = MIMIC_RECOVERY_SPEED * unit_of(f, robots.axes[mimic.follower]);
      robots.mimic(m).target.set(clamp(-MIMIC_CORRECTION * error / robots.head.h.get(), -most, most));
    }
    if (mimic.ratio != 0.0f) {
      const Real one = (1.0f / mimic.ratio) * follower.slowest.get(),
                 other = (1.0f / mimic.ratio) * follower.fastest.get();
      const Real slowest = leader.slowest.get(), fastest = leader.fastest.get();
      leader.slowest.set(clamp(min_of(one, other), slowest, fastest)),
          leader.fastest.set(clamp(max_of(one, other), slowest, fastest));
    }
    leader.grip.set(leader.grip.get() + magnitude(mimic.ratio) * follower.grip.get());
    leader.rub.set(leader.rub.get() + magnitude(mimic.ratio) * follower.rub.get());
    follower.slowest.set(-INFINITE), follower.fastest.set(INFINITE), follower.grip.set(0.0f), follower.rub.set(0.0f);
  }
}

// A good guess saves solving again.
DEVICE Mask guess_hold(FrameDof& dof, Mask lanes, float unit) {
  const Real speed = dof.speed.get(), slack = STUCK_SPEED * unit;
  const Int last = dof.held.get();
  const auto reaches = [&](int bound, Real room, Real gain) { return room < select(last == bound, slack, gain); };
  const Int held =
      select(reaches(Held::SLOWEST, speed - dof.slowest.get(), -2.0f * dof.ahead.get()), Int(Held::SLOWEST),
             select(reaches(Held::FASTEST, dof.fastest.get() - speed, 2.0f * dof.ahead.get()), Int(Held::FASTEST),
                    select(dof.grip.get() > 0.0f && magnitude(speed) < slack, int(Held::STILL), int(Held::NO))));
  dof.held.set(lanes, held), dof.slip.set(sign_of(speed));
  return held != int(Held::NO);
}

SLOW_PATH void aim_dofs(const Fields& f, const Robots robots, Mask lanes) {
  const Real h = robots.head.h.get(), rate = 1.0f / h;
  for (int i = robots.count - 1; i > 0; --i) {
    if (robots.axes[i].dof < 0) continue;
    FrameDof& dof = robots.frames[i].dof;
    const DofLanes law = dof.law.get();
    const auto way_to = [&](Real position) { return (position - dof.position.get()) - dof.residual.get(); };
    const Implicit passive = passive_spring(law, dof.position.get(), h);
    const Implicit drive =
        implicit_spring(law.stiffness, law.damping, way_to(dof.position_target.get()), dof.velocity_target.get(), h);
    const Friction friction = friction_at(law, dof.speed.get(), unit_of(f, robots.axes[i]), h);
    dof.passive_impulse.set(passive.impulse + h * dof.actuation.get()), dof.passive_drag.set(passive.drag);
    dof.drive_impulse.set(drive.impulse), dof.drive_drag.set(drive.drag);
    dof.grip.set(friction.grip), dof.rub.set(friction.drag);
    // A joint that was put outside its limits returns gently.
    const Real recovery = min_of(Real(LIMIT_RECOVERY_SPEED * unit_of(f, robots.axes[i])), law.max_velocity);
    // Contacts that contradict each other would drive a turn to infinity.
    const Real runaway =
        select(robots.touched(), max_of(magnitude(dof.speed.get()), Real(RUNAWAY_SPIN)), Real(INFINITE));
    const Real most = robots.axes[i].kind == AxisKind::SLIDE ? law.max_velocity : min_of(law.max_velocity, runaway);
    dof.slowest.set(clamp(rate * way_to(law.lower), -most, recovery));
    dof.fastest.set(clamp(rate * way_to(law.upper), -recovery, most));
    dof.start_speed.set(dof.speed.get());
    if (robots.axes[i].kind == AxisKind::BALL) aim_ball(robots, i);
  }
  if (robots.design.mimic_count) aim_mimics(f, robots);
  Mask holds{};
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof >= 0) holds = guess_hold(robots.frames[i].dof, lanes, unit_of(f, robots.axes[i])) || holds;
  }
  robots.head.holds.set(select(holds, 1, 0));
}

// The velocities that all of the substep's impulses so far give, starting from those that the substep began with.
SLOW_PATH void solve_robots(const Robots robots, Mask lanes) {
  for (int i = 0; i < robots.count; ++i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    const FrameLink& link = frame.link;
    frame.pending.set(!robots.has_link(i) ? zero6()
                                          : wrench_from(link.coasting.get() + link.contacts.get(), link.arm.get()));
    if (axis.dof < 0) continue;
    FrameDof& dof = frame.dof;
    const Real speed = dof.start_speed.get(), drive = drive_at(dof, speed), side = dof.saturation.get();
    const Mask is_held = dof.held.get() != int(Held::NO);
    const Real shove =
        select(is_held, dof.folded_drag.get() * (held_speed(dof) - speed), select(side == 0.0f, drive, Real(0.0f)));
    const Real steady = select(is_held, Real(0.0f), side * dof.most_drive.get() - dof.slip.get() * dof.rub.get());
    // No limit may hide a target that is not finite.
    frame.kick.set((dof.passive_impulse.get() - dof.passive_drag.get() * speed) + (steady + (drive - drive)));
    frame.shove.set(shove);
  }
  pass_down<true>(robots, pass_up<true>(robots), [&](int i, const Change& change) {
    Frame& frame = robots.frames[i];
    if (FrameDof& dof = frame.dof; robots.axes[i].dof >= 0) {
      dof.speed.set(lanes, dof.start_speed.get() + change.speed);
      dof.folded.set(lanes, dof.folded_share.get() * frame.shove.get() - dof.folded_drag.get() * change.yielded);
    }
    frame.twist.set(lanes, i ? twist_from_parent(robots, i) : robots.head.start_twist.get() + change.twist);
  });
}

// Moves a joint on to the next piece where the answer has left its own. Returns the lanes that it has done so for.
// What only frees the joint is done if it `may_free`.
DEVICE Mask review_mode(FrameDof& dof, Mask lanes, bool may_free, float unit) {
  const Real speed = dof.speed.get(), slack = HOLD_SLACK * unit, most = dof.most_drive.get(),
             side = dof.saturation.get();
  const Int held = dof.held.get();
  const Mask is_free = lanes && held == int(Held::NO), is_held = lanes && !is_free;
  const Mask too_slow = is_free && speed < dof.slowest.get() - slack,
             too_fast = is_free && speed > dof.fastest.get() + slack;
  const Mask reversed = is_free && dof.grip.get() > 0.0f && speed * dof.slip.get() < -slack &&
                        dof.slowest.get() <= 0.0f && dof.fastest.get() >= 0.0f;
  const Mask overloaded = is_free && side == 0.0f && magnitude(dof.folded.get()) > (1.0f + EFFORT_SLACK) * most;
  const Mask relieved = may_free ? is_free && !(side == 0.0f) && side * drive_at(dof, speed) < most : Mask{};
  Mask changed = too_slow || too_fast || reversed || overloaded || relieved;
  if (any(changed)) {
    dof.held.set(too_slow, Held::SLOWEST), dof.held.set(too_fast, Held::FASTEST), dof.held.set(reversed, Held::STILL);
    dof.slip.set(too_slow || too_fast, sign_of(speed));
    dof.saturation.set(overloaded, sign_of(dof.folded.get())), dof.saturation.set(relieved, 0.0f);
  }
  if (!may_free || !any(is_held)) return changed;

  // Beyond its drive and its friction, a hold at a bound may only push away from it.
  const Real at = held_speed(dof), drive = drive_at(dof, at), needed = dof.folded.get() - clamp(drive, -most, most);
  const Mask rests = magnitude(at) <= slack;
  const Real rubbing = -sign_of(at) * dof.rub.get();
  const Mask speeds_up = is_held && held != int(Held::FASTEST) && needed < select(rests, -dof.grip.get(), rubbing);
  const Mask slows_down = is_held && held != int(Held::SLOWEST) && needed > select(rests, dof.grip.get(), rubbing);
  const Mask freed = (speeds_up || slows_down) && dof.slowest.get() < dof.fastest.get();
  if (!any(freed)) return changed;
  dof.held.set(freed, Held::NO), dof.slip.set(freed, select(rests, select(speeds_up, 1.0f, -1.0f), sign_of(at)));
  dof.saturation.set(freed, select(magnitude(drive) > most, sign_of(drive), Real(0.0f)));
  return changed || freed;
}

// Afterwards every mimic holds, and no drive or speed is past its limit.
//
// Changing all misfits at once usually ends in a round or two, but can go in circles. Changing only the first cannot.
SLOW_PATH void settle_dofs(const Fields& f, const Robots robots, Mask lanes) {
  for (int round = 0;; ++round) {
    if (robots.design.mimic_count) hold_mimics(f, robots, lanes);
    const bool may_free = round < MOST_FREEING_ROUNDS, one_at_a_time = may_free && round >= BOLD_ROUNDS;
    Mask changed{};
    for (int i = 1; i < robots.count; ++i) {
      if (robots.axes[i].dof < 0) continue;
      changed = review_mode(robots.frames[i].dof, one_at_a_time ? lanes && !changed : lanes, may_free,
                            unit_of(f, robots.axes[i])) ||
                changed;
    }
    if (!any(lanes = changed)) return;
    factor(f, robots, false);
    solve_robots(robots, lanes);
  }
}
