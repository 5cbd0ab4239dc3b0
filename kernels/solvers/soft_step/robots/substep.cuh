// A robot's substep: semi-implicit Euler in joint coordinates, M(q) (v' - v) = h (tau - c(q, v)) + J^T p and q += h v'.
// The articulated inertias are factored again in each substep.
#pragma once
#include "solvers/soft_step/robots/impulses.cuh"

DEVICE Spatial limit_base_speeds(const RobotHead& head, const Spatial& twist) {
  return {limit_length(twist.linear, head.max_linear_speed.get()),
          limit_length(twist.angular, head.max_angular_speed.get())};
}

// Coriolis and centrifugal forces are explicit and grow with the square of the speed, so a spin that has outrun the
// substeps would feed on itself. Past that point they grow no further, which leaves a balanced rotor exact.
DEVICE Real inertial_time(const Robots& robots) {
  Real fastest_squared = 0.0f;
  for (int i = 0; i < robots.count; ++i) {
    if (robots.has_link(i))
      fastest_squared = max_of(fastest_squared, length_squared(robots.frames[i].twist.get().angular));
  }
  const Real h = robots.head.h.get();
  return h / max_of(square(h * (1.0f / MAX_GYROSCOPIC_TURN)) * fastest_squared, Real(1.0f));
}

// Everything that depends only on where the robots are and how fast they move.
STAGE void orient_robots(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  const Mask lanes = takes_substep(robots, tile);
  if (!any(lanes)) return;
  if (tile.substep) orient_frames(robots), linearize_dofs(f, robots, lanes);
  if (tile.substep && uses(f, Feature::MOTOR_CURVES)) restore_drive_bounds(robots);
  if (const Mask carried = lanes && is_carried(robots); any(carried))
    drive_bases(tile, tile.substep, robots, carried), spread_twists(robots, carried);
  if (tile.substep && robots.topology.has_gimbals) choose_balls(robots, lanes);
  if (tile.substep || !any(robots.head.factored.get() != 0)) factor(f, robots, false);
  robots.head.start_twist.set(robots.frames[0].twist.get());
  const Real time = inertial_time(robots);
  compute_bias_accelerations(robots, [&](int i, const Spatial& bias_acceleration, Vec3 spin) {
    Frame& frame = robots.frames[i];
    FrameLink& link = frame.link;
    const Spatial momentum = link_momentum(frame, link_velocity(frame));
    const Spatial applied = link.push.get() - Spatial{link.linear_damping.get() * momentum.linear,
                                                      link.angular_damping.get() * momentum.angular};
    link.applied.set(applied);
    link.coasting.set(applied - time * inertial_load(frame, bias_acceleration, spin));
    if (has_joints(f, tile))
      scatter(f.node_bias_acceleration, tile.node_of(robots.body(i)), lanes && link.touched.get() != 0,
              bias_acceleration);
  });
  if (any(robots.head.checks_energy.get() != 0)) add_link_work(robots, lanes, false);
  if (tile.substep && (solver_counts(f, tile).bouncy || has_joints(f, tile)))
    store_link_velocities(f, tile, robots, lanes);
}

STAGE void accelerate_robots(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  const Mask lanes = takes_substep(robots, tile);
  if (!any(lanes)) return;
  if (uses(f, Feature::MOTOR_CURVES)) apply_motor_curves(f, robots, lanes);
  solve_robots(robots, lanes);
  solve_active_set(f, robots, lanes);
  if (any(robots.touched())) store_link_velocities(f, tile, robots, lanes);
}

STAGE void move_robots(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  const Mask lanes = takes_substep(robots, tile);
  if (!any(lanes)) return;
  RobotHead& head = robots.head;
  flush_impulses(robots);
  if (any(lanes && robots.touched())) solve_active_set(f, robots, lanes && robots.touched());
  const Real time =
      select(!robots.touched() && head.substeps.get() == tile.substep + 1, 0.5f * head.h.get(), head.h.get());
  const Vec3 shift = head.shift.get();
  Vec3 travel = time * robots.frames[0].twist.get().linear;
  Quat rotation = drift(robots, lanes, time);
  if (const Mask carried = lanes && is_carried(robots); any(carried)) {
    rotation = select(carried, move_bases(tile, tile.substep, robots, carried), rotation);
    travel = select(carried, head.shift.get() - shift, travel);
  }
  place_frames(robots, rotation, [&](int i, Vec3 center, Quat now) {
    const Frame& frame = robots.frames[i];
    const Mask shown = needs_node(f, tile, frame, lanes);
    if (!any(shown)) return;
    const Int body = robots.body(i);
    const Vec3 way = travel + (center - frame.link.center.get());
    const Quat before = frame.rotation.get();
    const Quat turn = Quat{now.v - before.v, now.w - before.w} * inverse(before);  // less 1, so that none is exactly 0
    scatter(travels(f), tile.node_of(body), shown,
            Spatial{way, (2.0f + length_squared(turn.v) * (1.0f / 3.0f)) * turn.v});
    if (!counts_of(f, tile).sweeps && !has_joints(f, tile)) return;
    const Vec3 start = shift + (frame.link.center.get() - frame.link.first_center.get());
    scatter(f.node_path, tile.node_of(body), shown,
            NodePathLanes{start, way, now * inverse(gather(f.state, body).rotation)});
  });
  if (any(robots.touched())) store_link_velocities(f, tile, robots, lanes);
  for (int m = 0; m < robots.topology.mimic_count; ++m) robots.mimic(m).target.set(0.0f);
}

DEVICE void count_drives(const Tile& tile, const Robots& robots, Mask lanes) {
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    FrameDof& dof = robots.frames[i].dof;
    const Real speed = dof.speed.get();
    // A joint that has just been stopped is not about to go back.
    const Real most = select(turns_as_ball(robots, i), Real(INFINITE), magnitude(speed));
    dof.ahead.set(lanes, clamp(0.5f * (speed - dof.start_speed.get()), -most, most));
    if (!tile.watches(Watch::UNOBSERVED)) dof.drive_sum.set(lanes, dof.drive_sum.get() + drive_applied(dof));
  }
}

DEVICE void count_impulses(const Fields& f, const Tile& tile, const Robots& robots, Mask lanes) {
  Spatial sum = zero6();
  Vec3 moment = zero3();
  Real mass = 0.0f;
  for (int i = 0; i < robots.count; ++i) {
    if (!robots.has_link(i)) continue;
    FrameLink& link = robots.frames[i].link;
    const Spatial impulse = link.applied.get() + link.contacts.get();
    if (!tile.watches(Watch::UNOBSERVED)) link.received.set(lanes, link.received.get() + impulse);
    if (robots.topology.floating) {
      sum = sum + wrench_from(impulse, link.center.get());
      mass += link.mass.get(), moment += link.mass.get() * link.center.get();
    }
    if (const Mask touched = lanes && link.touched.get() != 0; solver_counts(f, tile).bouncy && any(touched)) {
      const Int node = tile.node_of(robots.body(i));
      add_contact(link, touched, -gather(f.node_unconstrained, node));
      scatter(f.node_unconstrained, node, touched, zero6());
    }
  }
  if (robots.topology.floating)
    robots.head.momentum.set(lanes, robots.head.momentum.get() + wrench_from(sum, (-1.0f / mass) * moment));
}

// Takes the corrections of position back out of the speeds, and counts up the substep's impulses.
STAGE void relax_robots(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  const Mask lanes = takes_substep(robots, tile);
  if (!any(lanes)) return;
  flush_impulses(robots);
  Mask recovering{};
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    FrameDof& dof = robots.frames[i].dof;
    const Mask outside = dof.min_speed.get() > 0.0f || dof.max_speed.get() < 0.0f;
    if (!any(outside)) continue;
    dof.min_speed.set(min_of(dof.min_speed.get(), Real(0.0f))),
        dof.max_speed.set(max_of(dof.max_speed.get(), Real(0.0f)));
    recovering = recovering || (lanes && outside);
  }
  if (any(recovering)) solve_robots(robots, recovering);
  // The next substep sees to the limits anyway, but could not take back what a drive has given.
  const Mask is_last = robots.head.substeps.get() == tile.substep + 1;
  const Mask disturbed = robots.topology.mimic_count
                             ? lanes
                             : recovering || (lanes && robots.touched() && (is_last || robots.head.limited.get() != 0));
  if (any(disturbed)) solve_active_set(f, robots, disturbed);
  const Mask checks_energy = lanes && robots.head.checks_energy.get() != 0;
  if (any(checks_energy)) add_link_work(robots, checks_energy, true);
  const Mask racing = any(checks_energy) ? add_dof_work(robots, checks_energy) && !is_last : checks_energy;
  count_drives(tile, robots, lanes);
  if (any(racing)) limit_energy(robots, racing, RUNAWAY_SLACK);
  // These cannot wait for the end of the step: lanes that have more substeps go on to overwrite what they read.
  if (any(is_last)) robots.head.tension_rate.set(is_last, rate_for_tension(robots));
  if (robots.topology.has_gimbals) {
    if (any(is_last)) robots.head.gimbal_rate.set(is_last, rate_for_gimbals(robots, tile.launch.dt));
    carry_spins(robots, lanes);
  }
  if (!robots.skips_base) count_impulses(f, tile, robots, lanes);
  if (!robots.topology.floating) return;
  const Spatial twist = limit_base_speeds(robots.head, robots.frames[0].twist.get());
  robots.frames[0].twist.set(lanes, twist);
  robots.head.spin_ahead.set(0.5f * (twist.angular - robots.head.start_twist.get().angular));
}
