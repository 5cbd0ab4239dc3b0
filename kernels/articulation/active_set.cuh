// An active-set method for a robot's drives, friction, and limits of position and speed: block principal pivoting, with
// Murty's least-index rule as the fallback that cannot cycle (Judice and Pires 1994).
//
// Each force is piecewise linear in the joint's speed v. A drive gives clamp(b - damping v, -most, most). Friction
// opposes v, or its constraint v = 0 is active, as a limit's v = bound may be. An active constraint is a very large
// implicit damping, so for a given active set one pass of aba.cuh solves the whole tree exactly. Projected Gauss-Seidel
// would be cheaper, but leaves a chain that rests on its limits rattling.
#pragma once
#include "articulation/aba.cuh"
#include "articulation/soft_limits.cuh"
#include "joints/dof_forces.cuh"

DEVICE float unit_of(const Fields& f, const Axis& axis) { return axis.kind == AxisKind::SLIDE ? f.scene->meter : 1.0f; }

DEVICE Real active_speed(const FrameDof& dof) {
  const Int active = dof.active.get();
  return select(active == int(Active::LOWER), dof.min_speed.get(),
                select(active == int(Active::UPPER), dof.max_speed.get(), Real(0.0f)));
}

// The drive's impulse before its effort limit.
DEVICE Real drive_at(const FrameDof& dof, Real speed) {
  return dof.drive_scale.get() * (dof.drive_impulse.get() - dof.drive_damping.get() * speed);
}

DEVICE Real drive_applied(const FrameDof& dof) {
  const Real most = dof.most_drive.get(), side = dof.saturation.get();
  const Real free = select(side == 0.0f, dof.folded.get(), side * most);
  const Mask is_active = dof.active.get() != int(Active::NO);
  return any(is_active) ? select(is_active, clamp(drive_at(dof, active_speed(dof)), -most, most), free) : free;
}

// A ball's springs pull the shortest way round, in the axes that its speeds are about.
DEVICE void linearize_ball(const Robots& robots, int first) {
  const Quat back = inverse(ball_turn(robots, first));
  const auto way_to = [&](auto get) { return rotation_vector(back * exact_turn(ball_vector(robots, first, get))); };
  const Vec3 to_target = way_to([](const FrameDof& dof) { return dof.position_target.get(); });
  const Vec3 to_rest = way_to([](const FrameDof& dof) { return dof.properties.get().spring_position; });
  const Real h = robots.head.h.get();
  for (int i = first; i < first + 3; ++i) {
    FrameDof& dof = robots.frames[i].dof;
    const DofLanes properties = dof.properties.get();
    const Vec3 direction = in_lanes(robots.axes[i].direction);
    dof.drive_impulse.set(implicit_spring(properties.stiffness, properties.damping, dot(to_target, direction),
                                          dof.velocity_target.get(), h)
                              .impulse);
    dof.passive_impulse.set(h * (properties.spring_stiffness * dot(to_rest, direction) + dof.actuation.get()));
  }
}

// Two active constraints on one motion would be redundant, so a leader takes over its followers' bounds and friction.
DEVICE void linearize_mimics(const Fields& f, const Robots& robots) {
  const int count = robots.topology.mimic_count;
  for (int m = 0; m < count * count; ++m) {  // repeated, since a leader may be a follower too
    const Mimic& mimic = f.mimic[robots.topology.first_mimic + m % count];
    FrameDof &follower = robots.frames[mimic.follower].dof, &leader = robots.frames[mimic.leader].dof;
    if (m < count) {
      const Real error = (follower.position.get() - mimic.offset) - mimic.ratio * leader.position.get();
      const Real most = MIMIC_RECOVERY_SPEED * unit_of(f, robots.axes[mimic.follower]);
      robots.mimic(m).target.set(clamp(-MIMIC_CORRECTION * error / robots.head.h.get(), -most, most));
    }
    if (mimic.ratio != 0.0f) {
      const Real one = (1.0f / mimic.ratio) * follower.min_speed.get(),
                 other = (1.0f / mimic.ratio) * follower.max_speed.get();
      const Real min_speed = leader.min_speed.get(), max_speed = leader.max_speed.get();
      leader.min_speed.set(clamp(min_of(one, other), min_speed, max_speed)),
          leader.max_speed.set(clamp(max_of(one, other), min_speed, max_speed));
    }
    leader.static_friction.set(leader.static_friction.get() + magnitude(mimic.ratio) * follower.static_friction.get());
    leader.dynamic_friction.set(leader.dynamic_friction.get() +
                                magnitude(mimic.ratio) * follower.dynamic_friction.get());
    follower.min_speed.set(-INFINITE), follower.max_speed.set(INFINITE), follower.static_friction.set(0.0f),
        follower.dynamic_friction.set(0.0f);
  }
}

// Warm-starts the active set from the last substep's. Returns the lanes in which a constraint is active.
DEVICE Mask guess_active_set(FrameDof& dof, Mask lanes, float unit) {
  const Real speed = dof.speed.get(), slack = STUCK_SPEED * unit;
  const Int last = dof.active.get();
  const auto reaches = [&](int bound, Real room, Real gain) { return room < select(last == bound, slack, gain); };
  const Int active = select(
      reaches(Active::LOWER, speed - dof.min_speed.get(), -2.0f * dof.ahead.get()), Int(Active::LOWER),
      select(
          reaches(Active::UPPER, dof.max_speed.get() - speed, 2.0f * dof.ahead.get()), Int(Active::UPPER),
          select(dof.static_friction.get() > 0.0f && magnitude(speed) < slack, int(Active::STILL), int(Active::NO))));
  dof.active.set(lanes, active), dof.slip.set(sign_of(speed));
  return active != int(Active::NO);
}

SLOW_PATH void linearize_dofs(const Fields& f, const Robots robots, Mask lanes) {
  const Real h = robots.head.h.get(), rate = 1.0f / h;
  Mask has_active{};
  for (int i = robots.count - 1; i > 0; --i) {
    if (robots.axes[i].dof < 0) continue;
    FrameDof& dof = robots.frames[i].dof;
    const DofLanes properties = dof.properties.get();
    const auto way_to = [&](Real position) { return (position - dof.position.get()) - dof.residual.get(); };
    const Implicit passive = passive_spring(properties, dof.position.get(), h);
    const Implicit drive = implicit_spring(properties.stiffness, properties.damping, way_to(dof.position_target.get()),
                                           dof.velocity_target.get(), h);
    const Friction friction = friction_at(properties, dof.speed.get(), unit_of(f, robots.axes[i]), h);
    dof.passive_impulse.set(passive.impulse + h * dof.actuation.get()), dof.passive_damping.set(passive.damping);
    dof.drive_impulse.set(drive.impulse), dof.drive_damping.set(drive.damping);
    dof.static_friction.set(friction.static_friction), dof.dynamic_friction.set(friction.dynamic_friction);
    // A joint that was put outside its limits returns gently.
    const Real recovery = min_of(Real(LIMIT_RECOVERY_SPEED * unit_of(f, robots.axes[i])), properties.max_velocity);
    // Conflicting contacts would drive a hinge's speed to infinity.
    const Real runaway =
        select(robots.touched(), max_of(magnitude(dof.speed.get()), Real(RUNAWAY_SPIN)), Real(INFINITE));
    const Real most =
        robots.axes[i].kind == AxisKind::SLIDE ? properties.max_velocity : min_of(properties.max_velocity, runaway);
    Real down = way_to(properties.lower), up = way_to(properties.upper);
    if (robots.axes[i].has_soft_limits) {
      if (has_own_soft_limits(robots.axes[i]))
        has_active = linearize_soft_limit(robots.axes[i], dof, -down, up, h) || has_active;
      down = -INFINITE, up = INFINITE;
    }
    dof.min_speed.set(clamp(rate * down, -most, recovery)), dof.max_speed.set(clamp(rate * up, -recovery, most));
    dof.start_speed.set(dof.speed.get());
    if (robots.axes[i].kind == AxisKind::BALL) linearize_ball(robots, i);
  }
  if (robots.topology.mimic_count) linearize_mimics(f, robots);
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof >= 0)
      has_active = guess_active_set(robots.frames[i].dof, lanes, unit_of(f, robots.axes[i])) || has_active;
  }
  robots.head.has_active.set(select(has_active, 1, 0));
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
    const Mask is_active = dof.active.get() != int(Active::NO);
    const Real folded_impulse = select(is_active, dof.folded_damping.get() * (active_speed(dof) - speed),
                                       select(side == 0.0f, drive, Real(0.0f)));
    const Real steady =
        select(is_active, Real(0.0f), side * dof.most_drive.get() - dof.slip.get() * dof.dynamic_friction.get());
    // `drive - drive` lets a non-finite target through the limits, so that its world is flagged.
    frame.joint_impulse.set((dof.passive_impulse.get() - dof.passive_damping.get() * speed) +
                            (steady + (drive - drive)));
    frame.folded_impulse.set(folded_impulse);
  }
  pass_down<true>(robots, pass_up<true>(robots), [&](int i, const Change& change) {
    Frame& frame = robots.frames[i];
    if (FrameDof& dof = frame.dof; robots.axes[i].dof >= 0) {
      dof.speed.set(lanes, dof.start_speed.get() + change.speed);
      dof.folded.set(lanes,
                     dof.folded_share.get() * frame.folded_impulse.get() - dof.folded_damping.get() * change.yielded);
    }
    frame.twist.set(lanes, i ? twist_from_parent(robots, i) : robots.head.start_twist.get() + change.twist);
  });
}

// Pivots a joint whose solution has left its linear piece, and returns those lanes. Constraints and saturated drives
// are only released if `may_free`.
DEVICE Mask update_active_set(FrameDof& dof, Mask lanes, bool may_free, float unit) {
  const Real speed = dof.speed.get(), slack = ACTIVE_SET_SLACK * unit, most = dof.most_drive.get(),
             side = dof.saturation.get();
  const Int active = dof.active.get();
  const Mask is_free = lanes && active == int(Active::NO), is_active = lanes && !is_free;
  const Mask too_slow = is_free && speed < dof.min_speed.get() - slack,
             too_fast = is_free && speed > dof.max_speed.get() + slack;
  const Mask reversed = is_free && dof.static_friction.get() > 0.0f && speed * dof.slip.get() < -slack &&
                        dof.min_speed.get() <= 0.0f && dof.max_speed.get() >= 0.0f;
  const Mask overloaded = is_free && side == 0.0f && magnitude(dof.folded.get()) > (1.0f + EFFORT_SLACK) * most;
  const Mask relieved = may_free ? is_free && !(side == 0.0f) && side * drive_at(dof, speed) < most : Mask{};
  Mask changed = too_slow || too_fast || reversed || overloaded || relieved;
  if (any(changed)) {
    dof.active.set(too_slow, Active::LOWER), dof.active.set(too_fast, Active::UPPER),
        dof.active.set(reversed, Active::STILL);
    dof.slip.set(too_slow || too_fast, sign_of(speed));
    dof.saturation.set(overloaded, sign_of(dof.folded.get())), dof.saturation.set(relieved, 0.0f);
  }
  if (!may_free || !any(is_active)) return changed;

  // An active limit is unilateral: beyond the drive and the friction, it may only push away from its bound.
  const Real at = active_speed(dof), drive = drive_at(dof, at), needed = dof.folded.get() - clamp(drive, -most, most);
  const Mask rests = magnitude(at) <= slack;
  const Real friction_impulse = -sign_of(at) * dof.dynamic_friction.get();
  const Mask speeds_up =
      is_active && active != int(Active::UPPER) && needed < select(rests, -dof.static_friction.get(), friction_impulse);
  const Mask slows_down =
      is_active && active != int(Active::LOWER) && needed > select(rests, dof.static_friction.get(), friction_impulse);
  const Mask freed = (speeds_up || slows_down) && dof.min_speed.get() < dof.max_speed.get();
  if (!any(freed)) return changed;
  dof.active.set(freed, Active::NO), dof.slip.set(freed, select(rests, select(speeds_up, 1.0f, -1.0f), sign_of(at)));
  dof.saturation.set(freed, select(magnitude(drive) > most, sign_of(drive), Real(0.0f)));
  return changed || freed;
}

// Pivots the joints that are past a limit, and solves again. Returns the lanes that changed. Pivoting all of them at
// once usually ends in a round or two, but can cycle. Pivoting only the first cannot.
DEVICE Mask pivot_active_set(const Fields& f, const Robots& robots, Mask lanes, int round) {
  if (robots.topology.mimic_count) enforce_mimics(f, robots, lanes);
  const bool may_free = round < MOST_RELEASE_ROUNDS, one_at_a_time = may_free && round >= BLOCK_PIVOT_ROUNDS;
  Mask changed{};
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    changed = update_active_set(robots.frames[i].dof, one_at_a_time ? lanes && !changed : lanes, may_free,
                                unit_of(f, robots.axes[i])) ||
              changed;
    if (has_own_soft_limits(robots.axes[i]))
      changed = pivot_soft_limit(robots.frames[i].dof, one_at_a_time ? lanes && !changed : lanes, may_free,
                                 ACTIVE_SET_SLACK * unit_of(f, robots.axes[i])) ||
                changed;
  }
  if (any(changed)) factor(f, robots, false), solve_robots(robots, changed);
  return changed;
}

// Pivots until every mimic holds and no drive or speed is past its limit.
SLOW_PATH void solve_active_set(const Fields& f, const Robots robots, Mask lanes) {
  for (int round = 0; any(lanes = pivot_active_set(f, robots, lanes, round));) ++round;
}
