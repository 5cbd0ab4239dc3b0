// What robots do in a substep. Their dynamics are worked out afresh in each, from where they have got to.
#pragma once
#include "robots/prepare.cuh"

DEVICE Spatial limit_base_speeds(const RobotHead& head, const Spatial& twist) {
  return {limit_length(twist.linear, head.max_linear_speed.get()),
          limit_length(twist.angular, head.max_angular_speed.get())};
}

// Everything that depends only on where the robots are and how fast they move.
STAGE void orient_robots(const Fields& f, const Tile& tile, Batch seats) {
  const Robots robots = robots_at(f, tile, seats.first);
  const Mask lanes = robots.moving(tile);
  if (!any(lanes)) return;
  if (tile.substep) orient_frames(robots), aim_dofs(f, robots);
  if (tile.substep || any(robots.head.limited.get() != 0 || robots.head.factored.get() == int(Factored::NO)))
    factor(f, robots, false);
  robots.head.start_twist.set(robots.frames[0].twist.get());
  find_swerves(robots, [&](int i, const Spatial& swerve, Vec3 spin) {
    Frame& frame = robots.frames[i];
    FrameLink& link = frame.link;
    const Spatial momentum = link_momentum(frame, link_velocity(frame));
    const Spatial applied =
        link.push.get() - Spatial{link.linear_drag.get() * momentum.linear, link.angular_drag.get() * momentum.angular};
    link.applied.set(applied);
    link.coasting.set(applied - robots.head.h.get() * inertial_load(frame, swerve, spin));
    if (has_joints(f, tile))
      scatter(f.node_swerve, tile.node_of(robots.body(i)), lanes && link.touched.get() != 0, swerve);
  });
  if (tile.substep && (counts_of(f, tile).bouncy || has_joints(f, tile))) show_velocities(f, tile, robots, lanes);
}

// Calls `take(axis, impulse, is first)` for each mailbox that any lane has a letter in. Returns those lanes.
template <class Take> DEVICE Mask read_mail(const Fields& f, const Tile& tile, const Robots& robots, Take take) {
  const Mask touched = robots.moving(tile) && robots.head.touched.get() != 0;
  Mask received{};
  if (!any(touched)) return received;
  ROLLED for (int side = 0; side < 2; ++side) {
    const Int mailbox = tile.node_of(robots.head.root.get()) * 2 + side;
    const MailLanes mail = gather(f.mail, mailbox);
    const Mask full = touched && mail.axis >= 0;
    if (!any(full)) continue;
    scatter(&f.mail->axis, mailbox * int(sizeof(Mail) / 4), full, Int(-1));
    take(select(full, mail.axis, Int(-1)), Spatial{mail.linear, mail.angular}, !any(received));
    received = received || full;
  }
  return received;
}

DEVICE void add_contact(FrameLink& link, Mask lanes, const Spatial& impulse) {
  link.contacts.set(lanes, link.contacts.get() + impulse);
}

// Warm starts are only collected. They act when the robots accelerate.
STAGE void collect_impulses(const Fields& f, const Tile& tile, Batch seats) {
  const Robots robots = robots_at(f, tile, seats.first);
  read_mail(f, tile, robots, [&](Int axis, const Spatial& impulse, bool) {
    for (int i = 0; i < robots.count; ++i) {
      if (any(axis == i)) add_contact(robots.frames[i].link, axis == i, impulse);
    }
  });
}

STAGE void accelerate_robots(const Fields& f, const Tile& tile, Batch seats) {
  const Robots robots = robots_at(f, tile, seats.first);
  const Mask lanes = robots.moving(tile);
  if (!any(lanes)) return;
  solve_robots(robots, lanes);
  settle_dofs(f, robots, lanes, false);
  if (any(robots.head.touched.get() != 0)) show_velocities(f, tile, robots, lanes);
}

// An impulse on one link reaches only the axes above it, which each lane follows for itself.
STAGE void take_impulses(const Fields& f, const Tile& tile, Batch seats) {
  const Robots robots = robots_at(f, tile, seats.first);
  Spatial base_impulse = zero6();
  const Mask lanes = read_mail(f, tile, robots, [&](const Int hit, const Spatial& impulse, bool first) {
    Int at = hit;
    Spatial passed = zero6();
    for (int i = robots.count - 1; i >= 0; --i) {
      const Axis& axis = robots.axes[i];
      Frame& frame = robots.frames[i];
      if (first) frame.kick.set(0.0f);
      const Mask here = at == i;
      if (!any(here)) continue;
      if (any(hit == i)) {
        add_contact(frame.link, hit == i, impulse);
        passed = select(hit == i, wrench_from(impulse, frame.link.arm.get()), passed);
      }
      if (i == 0) break;
      Spatial onwards = passed;
      if (axis.dof >= 0) {
        const Real kick = Screw(axis, frame).effort(passed);
        frame.kick.set(here, frame.kick.get() + kick), onwards = passed - kick * frame.reaction.get();
      }
      passed = select(here, wrench_from(onwards, frame.offset.get()), passed), at = select(here, Int(axis.parent), at);
    }
    base_impulse = base_impulse + passed;
  });
  if (!any(lanes)) return;
  speed_up(robots, lanes, base_impulse);
  if (robots.design.mimic_count) hold_mimics(f, robots, lanes);
  show_velocities(f, tile, robots, lanes);
}

// No limit is ever passed: what the rows have left undone is cut off here, and contacts see the travel that remains.
DEVICE void move_dof(FrameDof& dof, Mask lanes, Real position, Real residual) {
  const DofLanes law = dof.law.get();
  const Real allowed =
      min_of(max_of(law.upper, dof.position.get()), max_of(min_of(law.lower, dof.position.get()), position));
  const Mask stopped = allowed <= law.lower || allowed >= law.upper;
  dof.position.set(lanes, allowed), dof.residual.set(lanes, select(stopped, Real(0.0f), residual));
}

DEVICE void move_dofs(const Robots& robots, Mask lanes) {
  const Real h = robots.head.h.get();
  for (int i = 1; i < robots.count; ++i) {
    const int kind = robots.axes[i].kind;
    if (FrameDof& dof = robots.frames[i].dof; kind == AxisKind::SLIDE || kind == AxisKind::HINGE) {
      const auto position = exact_sum(dof.position.get(), dof.residual.get() + h * dof.speed.get());
      move_dof(dof, lanes, position.sum, position.error);
    } else if (kind == AxisKind::BALL) {
      const Vec3 spin = ball_vector(robots, i, [](const FrameDof& part) { return part.speed.get(); });
      const Vec3 angle = rotation_vector(normalized(ball_turn(robots, i) * turn_by(h * spin)));
      for (int k = i; k < i + 3; ++k) {
        move_dof(robots.frames[k].dof, lanes && length_squared(spin) > 0.0f,
                 dot(angle, in_lanes(robots.axes[k].direction)), 0.0f);
      }
    }
  }
}

STAGE void move_robots(const Fields& f, const Tile& tile, Batch seats) {
  const Robots robots = robots_at(f, tile, seats.first);
  const Mask lanes = robots.moving(tile);
  if (!any(lanes)) return;
  RobotHead& head = robots.head;
  settle_dofs(f, robots, lanes, true);
  move_dofs(robots, lanes);

  Quat rotation = robots.frames[0].rotation.get();
  Vec3 travel = zero3();
  if (robots.design.floating) {
    const Spatial twist = robots.frames[0].twist.get();
    const Vec3 angle = head.h.get() * twist.angular;
    rotation = select(lanes && length_squared(angle) > 0.0f, normalized(turn_by(angle) * rotation), rotation);
    travel = head.h.get() * (twist.linear - head.lag.get());
  }
  const Vec3 shift = head.shift.get();
  head.shift.set(lanes, shift + travel);
  place_frames(robots, rotation, [&](int i, Vec3 center, Quat now) {
    const Frame& frame = robots.frames[i];
    const Mask shown = is_shown(f, tile, frame, lanes);
    if (!any(shown)) return;
    const Int body = robots.body(i);
    const Vec3 way = travel + (center - frame.link.center.get());
    const Quat before = frame.rotation.get();
    const Quat turn = Quat{now.v - before.v, now.w - before.w} * inverse(before);  // less 1, so that none is exactly 0
    scatter(f.node_travel, tile.node_of(body), shown,
            Spatial{way, (2.0f + length_squared(turn.v) * (1.0f / 3.0f)) * turn.v});
    if (!counts_of(f, tile).sweeps && !has_joints(f, tile)) return;
    const Vec3 start = shift + (frame.link.center.get() - frame.link.first_center.get());
    scatter(f.node_path, tile.node_of(body), shown,
            NodePathLanes{start, way, now * inverse(gather(f.state, body).rotation)});
  });
  if (any(head.touched.get() != 0)) show_velocities(f, tile, robots, lanes);
  for (int m = 0; m < robots.design.mimic_count; ++m) robots.mimic(m).target.set(0.0f);
}

// What the rows have left above a speed limit is taken from all joints alike. Taken from one, it could add energy.
DEVICE void limit_joint_speeds(const Robots& robots, Mask lanes) {
  Real share = 1.0f;
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    const Real speed = magnitude(robots.frames[i].dof.speed.get()), most = robots.frames[i].dof.law.get().max_velocity;
    if (const Mask over = speed > most + STUCK_SPEED; any(over))
      share = select(over, min_of(share, (most + STUCK_SPEED) / speed), share);
  }
  for (int i = 1; any(share < 1.0f) && i < robots.count; ++i) {
    if (Column<Real>& speed = robots.frames[i].dof.speed; robots.axes[i].dof >= 0)
      speed.set(lanes, share * speed.get());
  }
}

DEVICE void count_drives(const Robots& robots, Mask lanes) {
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    FrameDof& dof = robots.frames[i].dof;
    const Mask saturated = lanes && dof.saturated.get() != 0;
    const Real drive = dof.drive.get(), speed = dof.speed.get();
    // A joint that has just been stopped is not about to go back.
    dof.ahead.set(lanes, clamp(0.5f * (speed - dof.start_speed.get()), -magnitude(speed), magnitude(speed)));
    dof.drive_sum.set(lanes, dof.drive_sum.get() + drive);
    if (!any(saturated)) continue;
    const Mask recovers = saturated && magnitude(drive) < robots.head.h.get() * dof.law.get().max_force;
    dof.saturated.set(recovers, 0), dof.row_impulse.set(recovers, dof.row_impulse.get() - drive);
  }
}

DEVICE void count_impulses(const Fields& f, const Tile& tile, const Robots& robots, Mask lanes) {
  Spatial sum = zero6();
  Vec3 moment = zero3();
  Real mass = 0.0f;
  for (int i = 0; i < robots.count; ++i) {
    if (robots.axes[i].link < 0) continue;
    FrameLink& link = robots.frames[i].link;
    const Spatial impulse = link.applied.get() + link.contacts.get();
    link.received.set(lanes, link.received.get() + impulse);
    if (robots.design.floating) {
      sum = sum + wrench_from(impulse, link.center.get());
      mass += link.mass.get(), moment += link.mass.get() * link.center.get();
    }
    if (const Mask touched = lanes && link.touched.get() != 0; counts_of(f, tile).bouncy && any(touched)) {
      const Int node = tile.node_of(robots.body(i));
      add_contact(link, touched, -gather(f.node_unconstrained, node));
      scatter(f.node_unconstrained, node, touched, zero6());
    }
  }
  if (robots.design.floating)
    robots.head.momentum.set(lanes, robots.head.momentum.get() + wrench_from(sum, (-1.0f / mass) * moment));
}

// Takes the corrections of position back out of the speeds, and counts up the substep's impulses.
STAGE void relax_robots(const Fields& f, const Tile& tile, Batch seats) {
  const Robots robots = robots_at(f, tile, seats.first);
  const Mask lanes = robots.moving(tile);
  if (!any(lanes)) return;
  Mask disturbed = robots.design.mimic_count ? lanes : robots.head.touched.get() != 0;
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    FrameDof& dof = robots.frames[i].dof;
    disturbed = disturbed || dof.slowest.get() > 0.0f || dof.fastest.get() < 0.0f;
    dof.slowest.set(min_of(dof.slowest.get(), Real(0.0f))), dof.fastest.set(max_of(dof.fastest.get(), Real(0.0f)));
  }
  if (any(lanes && disturbed)) settle_dofs(f, robots, lanes && disturbed, true);
  limit_joint_speeds(robots, lanes);
  count_drives(robots, lanes);
  count_impulses(f, tile, robots, lanes);
  if (!robots.design.floating) return;
  const Spatial twist = limit_base_speeds(robots.head, robots.frames[0].twist.get());
  robots.frames[0].twist.set(lanes, twist);
  robots.head.spin_ahead.set(0.5f * (twist.angular - robots.head.start_twist.get().angular));
}
