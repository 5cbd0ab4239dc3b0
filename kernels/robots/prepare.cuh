// Gets robots ready for a step, and shows their links to the contacts and joints that act on them.
#pragma once
#include "robots/dof_rows.cuh"
#include "solver/integrate.cuh"

STAGE void demand_for_robot(const Fields& f, const Tile& tile, int index) {
  const float rate = f.robot_rate[index];
  if (rate > MIN_SUBSTEP_RATE && f.world_step[f.robot[index].world].active)
    demand_substeps(f, tile, f.robot[index].world, rate);
}

// Sweeps look at every link, touched or not.
DEVICE Mask is_shown(const Fields& f, const Tile& tile, const Frame& frame, Mask lanes) {
  return counts_of(f, tile).sweeps ? lanes : lanes && frame.link.touched.get() != 0;
}

SLOW_PATH void show_velocities(const Fields& f, const Tile& tile, const Robots& robots, Mask lanes) {
  for (int i = 0; i < robots.count; ++i) {
    if (robots.axes[i].link < 0) continue;
    const Mask touched = lanes && robots.frames[i].link.touched.get() != 0;
    if (any(touched)) scatter(f.node_velocity, tile.node_of(robots.body(i)), touched, link_velocity(robots.frames[i]));
  }
}

// From the world's origin to the base's, at the start of the step.
DEVICE Vec3 base_origin(const RobotHead& head) {
  return head.base.get().position + rotate(head.base.get().rotation, head.pivot.get());
}

DEVICE void load_dofs(const Fields& f, const Robots& robots) {
  const Mask edited = has(gather(f.body_flags, robots.head.root.get()), BodyFlag::EDITED);
  Mask limited{};
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    FrameDof& dof = robots.frames[i].dof;
    const Int slot = robots.dof_slot(f, i);
    const DofLanes law = gather(f.dof, slot);
    dof.law.set(law), dof.actuation.set(gather(f.dof_actuation, slot));
    dof.position_target.set(gather(f.dof_position_target, slot));
    dof.velocity_target.set(gather(f.dof_velocity_target, slot));
    dof.row_impulse.set(select(edited, Real(0.0f), robots.head.h.get() * dof.row_impulse.get()));
    dof.ahead.set(select(edited, Real(0.0f), 0.5f * robots.head.h.get() * dof.ahead.get()));
    dof.saturated.set(edited, 0), dof.drive.set(0.0f), dof.drive_sum.set(0.0f);
    limited = limited || has_effort_limit(law) || dof.saturated.get() != 0;
  }
  robots.head.limited.set(select(limited, 1, 0));
  const Vec3 spin_up = robots.design.floating ? gather(f.acceleration, robots.head.root.get()).angular : zero3();
  robots.head.spin_ahead.set(select(edited, zero3(), (0.5f * robots.head.h.get()) * spin_up));
}

DEVICE void load_links(const Fields& f, const Tile& tile, const Robots& robots, Mask lanes) {
  RobotHead& head = robots.head;
  const Real h = head.h.get();
  const WorldLanes world = gather(f.world, head.world.get());
  const Vec3 origin = base_origin(head);
  const bool may_touch = counts_of(f, tile).touching || has_joints(f, tile);
  Mask touched{};
  Vec3 pull = zero3();
  Real mass = 0.0f;
  for (int i = 0; i < robots.count; ++i) {
    if (robots.axes[i].link < 0) continue;
    FrameLink& link = robots.frames[i].link;
    const Int body = robots.body(i), node = tile.node_of(body);
    const Vec3 center = origin + link.center.get();
    const ExternalLoad load = external_load(f, tile, body, link.mass.get(), link.flags.get(), world, center);
    link.push.set(h * Spatial{link.mass.get() * load.acceleration, load.torque});
    link.linear_drag.set(1.0f - decay(h * link.linear_drag.get()));
    link.angular_drag.set(1.0f - decay(h * link.angular_drag.get()));
    link.first_center.set(link.center.get()), link.contacts.set(zero6()), link.received.set(zero6());
    link.touched.set(may_touch ? gather(f.node_touched, node) : Int(0));
    touched = touched || link.touched.get() != 0, pull += link.push.get().linear, mass += link.mass.get();

    const Mask shown = is_shown(f, tile, robots.frames[i], lanes);
    if (!any(shown)) continue;
    scatter(f.node_frame, node, shown,
            NodeFrameLanes{center, robots.design.floating ? load.acceleration : zero3(), 1.0f});
    scatter(f.node_response, node, shown, ResponseLanes{splat<Real>(1.0f), {1.0f, 1.0f, 1.0f, 0.0f, 0.0f, 0.0f}});
    if (has_joints(f, tile)) scatter(f.node_path, node, shown, NodePathLanes{zero3(), zero3(), {zero3(), 1.0f}});
    scatter(f.node_unconstrained, node, shown, zero6());
  }
  head.touched.set(select(touched, 1, 0));
  // As for a free body, moving by the mean velocity makes a throw an exact parabola.
  head.lag.set(select(touched, zero3(), (0.5f / mass) * pull));
}

// A link's response is taken once, but changes as the frames above it turn: by about the angle squared, as a share of
// the whole. Rows add that doubt to it, because a response that is too small would make them overshoot.
DEVICE void show_mobilities(const Fields& f, const Tile& tile, const Robots& robots, Mask lanes) {
  for (int i = 0; i < robots.count; ++i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    const Real spin = length_squared(frame.twist.get().angular),
               above = i ? robots.frames[axis.parent].kick.get() : Real(0.0f);
    frame.kick.set(max_of(above, spin));
    if (axis.link < 0) continue;
    const FrameLink& link = frame.link;
    const Mask touched = lanes && link.touched.get() != 0;
    if (!any(touched)) continue;
    // A wheel's own spin changes nothing.
    const Real swing = link.mass.get() * length_squared(link.arm.get());
    const Real turn = max_of(above, spin * swing / (swing + least(link.moments.get())));
    LinkMobilityLanes shown{{}, clamp(square(tile.launch.dt) * turn, LEAST_DOUBT, MOST_DOUBT)};
    const Sym6 w = mobility_at(frame.matrix.get(), link.arm.get());
    UNROLL for (int k = 0; k < 21; ++k) shown.upper[k] = w.upper[k];
    scatter(f.node_mobility, tile.node_of(robots.body(i)), touched, shown);
  }
}

STAGE void prepare_robots(const Fields& f, const Tile& tile, Batch seats) {
  const Robots robots = robots_at(f, tile, seats.first);
  if (!any(robots.seated)) return;
  RobotHead& head = robots.head;
  seat_robots(f, robots, seats);
  const WorldStepLanes step = gather(f.world_step, head.world.get());
  const Mask lanes = robots.seated && step.active != 0;
  head.substeps.set(select(lanes, step.substeps, Int(0))), head.h.set(tile.launch.dt / to_real(step.substeps));
  if (!any(lanes)) return;
  load_robots(f, robots);
  load_dofs(f, robots);
  load_links(f, tile, robots, lanes);
  orient_frames(robots);
  if (robots.design.floating) head.momentum.set(whole_of(robots).momentum);
  aim_dofs(f, robots);
  head.factored.set(Factored::NO);

  const Mask touched = lanes && head.touched.get() != 0;
  if (!any(touched)) return;
  for (int side = 0; side < 2; ++side)
    scatter(f.mail, tile.node_of(head.root.get()) * 2 + side, touched, MailLanes{-1, zero3(), zero3()});
  factor(f, robots, true);
  find_mobilities(robots);
  show_mobilities(f, tile, robots, touched);
  show_velocities(f, tile, robots, touched);
}
