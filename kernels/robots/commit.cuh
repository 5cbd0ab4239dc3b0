// Makes the outcome of a step the robots' state.
#pragma once
#include "robots/substep.cuh"
#include "solver/commit.cuh"

// Stepping in joint coordinates lets momentum drift by the integrator's error. A rigid motion puts that right.
DEVICE void restore_momentum(const Robots& robots, Mask lanes) {
  const Whole whole = whole_of(robots);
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

STAGE void finish_robots(const Fields& f, const Tile& tile, Batch seats) {
  const Robots robots = robots_at(f, tile, seats.first);
  RobotHead& head = robots.head;
  const Mask lanes = robots.seated && head.substeps.get() > 0;
  if (!any(lanes)) return;
  orient_frames(robots);
  if (robots.design.floating) {
    restore_momentum(robots, lanes);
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

STAGE void commit_robots(const Fields& f, const Tile& tile, Batch seats) {
  const Robots robots = robots_at(f, tile, seats.first);
  const RobotHead& head = robots.head;
  if (!any(robots.seated)) return;
  const Mask lanes = robots.seated && gather(f.world_step, head.world.get()).active != 0;
  if (!any(lanes)) return;
  const Real rate = 1.0f / tile.launch.dt, substep_rate = 1.0f / head.h.get();
  Real fastest = length(robots.frames[0].twist.get().angular);
  for (int i = 0; i < robots.count; ++i) {
    const Frame& frame = robots.frames[i];
    if (robots.axes[i].dof >= 0) {
      if (robots.axes[i].kind != AxisKind::SLIDE) fastest = max_of(fastest, magnitude(frame.dof.speed.get()));
      const FrameDof& dof = frame.dof;
      const Int slot = robots.dof_slot(f, i);
      const Real most = dof.law.get().max_force;
      const DofStateLanes state{dof.position.get() + 0.0f,
                                dof.residual.get() + 0.0f,
                                dof.speed.get() + 0.0f,
                                2.0f * substep_rate * dof.ahead.get() + 0.0f,
                                substep_rate * dof.row_impulse.get() + 0.0f,
                                dof.saturated.get()};
      scatter(f.dof_state, slot, lanes, state);
      scatter(f.dof_position, slot, lanes, state.position), scatter(f.dof_velocity, slot, lanes, state.velocity);
      scatter(f.dof_drive_force, slot, lanes, clamp(rate * dof.drive_sum.get(), -most, most) + 0.0f);
    }
    if (robots.axes[i].link < 0) continue;
    const FrameLink& link = frame.link;
    const Int body = robots.body(i), flags = link.flags.get();
    scatter(f.acceleration, body, lanes, rate * (link_velocity(frame) - gather(f.velocity, body)) + zero6());
    scatter(f.link_load, body, lanes, rate * link.received.get() + zero6());
    scatter(f.body_flags, body, lanes && has(flags, BodyFlag::EDITED), flags & ~BodyFlag::EDITED);
    if (tile.watches(Watch::WRENCH))
      carry_wrench(f, body, lanes && has(flags, BodyFlag::RETAINS_FORCES),
                   head.shift.get() + (link.center.get() - link.first_center.get()));
  }
  scatter(f.robot_dt, head.robot.get(), lanes, Real(tile.launch.dt));
  // Forces that depend on speed are explicit, so a fast robot asks for more substeps.
  const Real wanted =
      min_of((1.0f / TURN_PER_SUBSTEP) * fastest * max_of((1.0f / WHIPPING_SPEED) * fastest, Real(1.0f)),
             Real(MAX_SUBSTEP_RATE));
  scatter(f.robot_rate, head.robot.get(), lanes,
          max_of(wanted, decayed_rate(gather(f.robot_rate, head.robot.get()), tile.launch.dt, JOINT_RATE_DECAY_TIME)));
  publish_links(f, robots, lanes);
}
