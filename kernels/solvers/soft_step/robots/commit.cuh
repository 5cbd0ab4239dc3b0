// Ends a step for the robots: the momentum correction, the energy check, and the new state.
#pragma once
#include "articulation/accept.cuh"
#include "solvers/soft_step/robots/substep.cuh"
#include "solvers/soft_step/commit.cuh"

// Stepping in joint coordinates lets momentum drift by the integrator's error. A rigid motion of the robot corrects it.
SLOW_PATH void restore_momentum(const Robots robots, Mask lanes) {
  const CompositeBody whole = composite_of(robots);
  const Spatial missing = robots.head.momentum.get() - whole.momentum;
  // Scaled to unit trace, so that a tiny robot's determinant does not vanish.
  const Sym3 m = whole.inertia;
  const Real scale = 1.0f / (m.xx + m.yy + m.zz);
  const Vec3 x = scale * Vec3{m.xx, m.xy, m.xz}, y = scale * Vec3{m.xy, m.yy, m.yz}, z = scale * Vec3{m.xz, m.yz, m.zz};
  const Vec3 spin = (scale / max_of(dot(x, cross(y, z)), Real(LEAST_AXIS_INERTIA))) *
                    Basis{cross(y, z), cross(z, x), cross(x, y)}.to_local(missing.angular);
  const Spatial change = twist_at({(1.0f / whole.mass) * missing.linear, spin}, -whole.center);
  robots.frames[0].twist.set(lanes, limit_base_speeds(robots.head, robots.frames[0].twist.get() + change));
  spread_twists(robots, lanes);
}

STAGE void finish_robots(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  RobotHead& head = robots.head;
  const Mask lanes = robots.occupied && head.substeps.get() > 0;
  if (!any(lanes)) return;
  if (const Mask carried = lanes && is_carried(robots); any(carried))
    mount_bases(f, robots, carried, f.state), place_frames(robots);
  orient_frames(robots, robots.topology.floating || any(head.checks_energy.get() != 0));
  if (robots.topology.floating) restore_momentum(robots, lanes);
  const Mask near_lock = robots.topology.has_gimbals ? head.gimbal_rate.get() > 0.0f : Mask{};
  const Mask checks_energy = lanes && head.checks_energy.get() != 0,
             slowed = any(checks_energy)
                          ? limit_energy(robots, checks_energy, select(near_lock, GIMBAL_ENERGY_SLACK, ENERGY_SLACK))
                          : checks_energy;
  head.checks_energy.set(select(slowed, 1, 0));
  if (robots.topology.floating) {
    if (any(slowed)) restore_momentum(robots, slowed);
    const BodyStateLanes start = head.base.get();
    const Quat rotation = robots.frames[0].rotation.get();
    const Vec3 swing = rotate(rotation, head.pivot.get()) - rotate(start.rotation, head.pivot.get());
    const auto position = exact_sum(start.position, start.residual + (head.shift.get() - swing));
    const Spatial twist = robots.frames[0].twist.get();
    head.base.set(
        without_negative_zero(BodyStateLanes{position.sum, position.error, rotation, twist.linear, twist.angular}));
  }
  Real sum = 0.0f;
  for (int i = 0; i < robots.count; ++i) {
    const Frame& frame = robots.frames[i];
    sum += dot(frame.twist.get(), frame.twist.get()) + frame.rotation.get().w + frame.origin.get().x;
  }
  for_each_lane(lanes && !(is_finite(sum) && is_finite(head.base.get().position)), head.world.get(),
                [&](int world) { freeze_world(f, world); });
}

DEVICE void commit_dofs(const Fields& f, const Tile& tile, const Robots& robots, Mask lanes) {
  const Real rate = 1.0f / robots.head.h.get();
  Real fastest = length(robots.frames[0].twist.get().angular);
  Mask passive = !robots.touched();
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    const FrameDof& dof = robots.frames[i].dof;
    const Int slot = robots.dof_slot(f, i);
    if (robots.axes[i].kind != AxisKind::SLIDE) fastest = max_of(fastest, turning_speed(robots, i));
    passive = passive && dof.actuation.get() == 0.0f;
    const DofStateLanes state{dof.position.get() + 0.0f, dof.residual.get() + 0.0f,
                              dof.speed.get() + 0.0f,    2.0f * rate * dof.ahead.get() + 0.0f,
                              dof.active.get(),          dof.saturation.get()};
    scatter(f.dof_state, slot, lanes, state);
    if (tile.watches(Watch::UNOBSERVED)) continue;
    const Real most = dof.properties.get().max_force;
    scatter(f.dof_position, slot, lanes, state.position), scatter(f.dof_velocity, slot, lanes, state.velocity);
    scatter(f.dof_drive_force, slot, lanes, clamp(dof.drive_sum.get() / tile.launch.dt, -most, most) + 0.0f);
  }
  const Int robot = robots.head.robot.get();
  Real needed = max_of(rate_for_spin(fastest), robots.head.tension_rate.get());
  if (robots.topology.has_gimbals) needed = max_of(needed, robots.head.gimbal_rate.get());
  // A robot that swings freely will be as fast again, and would gain energy if its substeps changed with each swing.
  const Real last = gather(f.robot_rate, robot);
  passive = passive && last < STEADY_SWING_RATE && gather(f.robot_is_sprung, robot) == 0;
  const Real fading = select(passive, decayed_rate(last, tile.launch.dt, SWING_RATE_DECAY_TIME),
                             decayed_rate(last, tile.launch.dt, SPIN_RATE_DECAY_TIME));
  scatter(f.robot_rate, robot, lanes,
          select(robots.head.checks_energy.get() != 0, min_of(2.0f * rate, Real(MAX_SUBSTEP_RATE)),
                 max_of(needed, fading)));
  scatter(f.robot_dt, robot, lanes, Real(tile.launch.dt));
}

DEVICE void commit_links(const Fields& f, const Tile& tile, const Robots& robots, Mask lanes) {
  const Real rate = 1.0f / tile.launch.dt;
  const bool seen = !tile.watches(Watch::UNOBSERVED);
  if (robots.skips_base) {
    const Int root = robots.head.root.get(), flags = gather(f.body_flags, root);
    scatter(f.body_flags, root, lanes && has(flags, BodyFlag::EDITED), flags & ~EDITS);
  }
  for (int i = 0; i < robots.count; ++i) {
    if (!robots.has_link(i)) continue;
    const FrameLink& link = robots.frames[i].link;
    const Int body = robots.body(i), flags = link.flags.get();
    if (seen || (i == 0 && robots.topology.floating)) {  // the next step reads a base's
      const BodyStateLanes before = gather(f.state, body);
      scatter(f.acceleration, body, lanes,
              rate * (link_velocity(robots.frames[i]) - Spatial{before.linear, before.angular}) + zero6());
    }
    if (seen) scatter(f.link_load, body, lanes, rate * link.received.get() + zero6());
    scatter(f.body_flags, body, lanes && has(flags, BodyFlag::EDITED), flags & ~EDITS);
    if (!tile.watches(Watch::WRENCH)) continue;
    carry_wrench(f, body, lanes && has(flags, BodyFlag::RETAINS_FORCES),
                 robots.head.shift.get() + (link.center.get() - link.first_center.get()));
  }
  publish_links(f, robots, lanes, seen);
}

STAGE void commit_robots(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  if (!any(robots.occupied)) return;
  const Mask lanes = robots.occupied && gather(f.world_step, robots.head.world.get()).active != 0;
  if (any(lanes)) commit_dofs(f, tile, robots, lanes), commit_links(f, tile, robots, lanes);
  // A world that has just frozen keeps the state of the step before, which may never have been published.
  const Mask frozen = robots.occupied && !lanes && robots.head.substeps.get() > 0;
  if (!any(frozen)) return;
  pose_links(f, robots, frozen);
  for_each_lane(frozen, robots.head.robot.get(), [&](int robot) { publish_dofs(f, tile, robot); });
}

STAGE void reset_robot_rate(const Fields& f, const Tile&, int index) {
  if (has(f.world_edits[f.robot[index].world], WorldEdit::RESET)) f.robot_rate[index] = 0.0f;
}
