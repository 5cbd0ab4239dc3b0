// Gets robots ready for a step, and shows their links to the contacts and joints that act on them.
#pragma once
#include "articulation/energy_check.cuh"
#include "solvers/soft_step/robots/scheduling.cuh"
#include "solvers/soft_step/integrate.cuh"

// Sweeps look at every link, touched or not.
DEVICE Mask is_shown(const Fields& f, const Tile& tile, const Frame& frame, Mask lanes) {
  return counts_of(f, tile).sweeps ? lanes : lanes && frame.link.touched.get() != 0;
}

SLOW_PATH void show_velocities(const Fields& f, const Tile& tile, const Robots robots, Mask lanes) {
  for (int i = 0; i < robots.count; ++i) {
    if (!robots.has_link(i)) continue;
    const Mask touched = lanes && robots.frames[i].link.touched.get() != 0;
    if (any(touched)) scatter(velocities(f), tile.node_of(robots.body(i)), touched, link_velocity(robots.frames[i]));
  }
}

// Returns the lanes in which a drive could saturate.
DEVICE Mask load_dofs(const Fields& f, const Robots& robots) {
  const Mask edited = has(gather(f.body_flags, robots.head.root.get()), BodyFlag::DISPLACED);
  Mask limited{};
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    FrameDof& dof = robots.frames[i].dof;
    const Int slot = robots.dof_slot(f, i);
    DofLanes law = gather(f.dof, slot);
    // Skew hinges lock at the edge of their reach, where the link turns back: at once, if nothing has inertia.
    if (robots.axes[i].crossed_hinges == 3 && !robots.axes[i].cardan)
      law.armature = max_of(law.armature, LEAST_SKEW_ARMATURE * own_inertia(robots, i + 2));
    dof.law.set(law), dof.actuation.set(gather(f.dof_actuation, slot));
    dof.position_target.set(gather(f.dof_position_target, slot));
    dof.velocity_target.set(gather(f.dof_velocity_target, slot));
    dof.ahead.set(select(edited, Real(0.0f), 0.5f * robots.head.h.get() * dof.ahead.get()));
    dof.held.set(edited, Held::NO), dof.saturation.set(edited || !has_effort_limit(law), 0.0f);
    dof.most_drive.set(select(has_effort_limit(law), robots.head.h.get() * law.max_force, Real(UNLIMITED)));
    dof.drive_sum.set(0.0f), limited = limited || has_effort_limit(law);
  }
  const Vec3 spin_up = robots.design.floating ? gather(f.acceleration, robots.head.root.get()).angular : zero3();
  robots.head.spin_ahead.set(select(edited, zero3(), (0.5f * robots.head.h.get()) * spin_up));
  return limited;
}

DEVICE void load_colors(const Fields& f, const Tile& tile, const Robots& robots) {
  const bool is_touched = solver_counts(f, tile).touching || has_joints(f, tile);
  for (int i = 0; i < robots.count; ++i) {
    const Int touched =
        is_touched && robots.has_link(i) ? gather(f.node_touched, tile.node_of(robots.body(i))) : Int(0);
    robots.frames[i].link.touched.set(touched), robots.frames[i].colors.set(touched);
  }
  for (int i = robots.count - 1; is_touched && i > 0; --i) {
    Column<Int>& above = robots.frames[robots.axes[i].parent].colors;
    above.set(above.get() | robots.frames[i].colors.get());
  }
}

DEVICE void load_links(const Fields& f, const Tile& tile, const Robots& robots, Mask lanes) {
  RobotHead& head = robots.head;
  const Real h = head.h.get();
  const WorldLanes world = gather(f.world, head.world.get());
  const Vec3 origin = base_origin(head);
  Real mass = 0.0f;
  for (int i = !robots.design.floating; i < robots.count; ++i) {
    if (robots.has_link(i)) mass += robots.frames[i].link.mass.get();
  }
  for (int i = 0; i < robots.count; ++i) {
    if (!robots.has_link(i)) continue;
    FrameLink& link = robots.frames[i].link;
    const Int body = robots.body(i), node = tile.node_of(body);
    const Vec3 center = origin + link.center.get();
    const ExternalLoad load = external_load(f, tile, body, link.mass.get(), link.flags.get(), world, center);
    link.push.set(h * Spatial{link.mass.get() * load.acceleration, load.torque});
    const auto per_substep = [&](Column<Real>& drag) {
      if (any(drag.get() > 0.0f)) drag.set(1.0f - decay(h * drag.get()));
    };
    per_substep(link.linear_drag), per_substep(link.angular_drag);
    link.first_center.set(link.center.get()), link.contacts.set(zero6());
    if (!tile.watches(Watch::NOBODY_LOOKS)) link.received.set(zero6());

    const Mask shown = is_shown(f, tile, robots.frames[i], lanes);
    if (!any(shown)) continue;
    scatter(f.node_frame, node, shown,
            NodeFrameLanes{center, robots.design.floating ? load.acceleration : zero3(), 1.0f, mass});
    scatter(f.node_response, node, shown, ResponseLanes{splat<Real>(1.0f), {1.0f, 1.0f, 1.0f, 0.0f, 0.0f, 0.0f}});
    if (has_joints(f, tile)) scatter(f.node_path, node, shown, NodePathLanes{zero3(), zero3(), {zero3(), 1.0f}});
    scatter(f.node_unconstrained, node, shown, zero6());
  }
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
    if (!robots.has_link(i)) continue;
    const FrameLink& link = frame.link;
    const Mask touched = lanes && link.touched.get() != 0;
    if (!any(touched)) continue;
    // A wheel's own spin changes nothing.
    const Real swing = link.mass.get() * length_squared(link.arm.get());
    const Real turn = max_of(above, spin * swing / (swing + least(link.moments.get())));
    const Real doubt = clamp(square(tile.launch.dt) * turn, LEAST_DOUBT, MOST_DOUBT);
    scatter(f.node_mobility, tile.node_of(robots.body(i)), touched,
            packed(mobility_at(frame.matrix.get(), link.arm.get()), doubt));
  }
}

// A robot that touches nothing glides: it moves for half a substep before the first and after the last, so that forces
// are taken in the middle of each. That is second order, and makes a throw an exact parabola. One that touches
// something must move by the speeds that its contacts leave it.
STAGE void prepare_robots(const Fields& f, const Tile& tile, Batch seats) {
  const Robots robots = stepped_robots(f, tile, seats.first);
  RobotHead& head = robots.head;
  if (!any(robots.seated)) return;
  seat_robots(f, robots, gather(is_reseated(f, tile) ? f.seating : f.seated_robot, seats.index));
  const WorldStepLanes step = gather(f.world_step, head.world.get());
  const Mask lanes = robots.seated && step.active != 0;
  head.substeps.set(select(lanes, step.substeps, Int(0))), head.h.set(tile.launch.dt / to_real(step.substeps));
  if (!any(lanes)) return;
  load_robots(f, robots);
  const Mask limited = load_dofs(f, robots);
  load_colors(f, tile, robots);
  const Mask touched = lanes && robots.touched(), glides = lanes && !touched;
  if (robots.design.has_gimbals) choose_balls(robots, lanes);
  if (any(lanes && is_carried(robots))) plan_carriage(f, tile, robots);
  const Mask audited =
      lanes && gather(f.robot_rate, head.robot.get()) > select(touched, MIN_SUBSTEP_RATE, GLIDING_SUBSTEP_RATE);
  head.audited.set(select(audited, 1, 0));
  // These need to know where the links are before they glide.
  const bool looks_first = any(audited) || tile.watches(Watch::WRENCH) || counts_of(f, tile).sweeps;
  const auto glide = [&] {
    robots.frames[0].rotation.set(drift(robots, glides, 0.5f * head.h.get()));
    if (robots.design.has_gimbals) carry_spins(robots, glides);
  };
  if (any(glides) && !looks_first) glide();
  place_frames(robots);
  load_links(f, tile, robots, lanes);
  if (any(audited)) orient_frames(robots), head.budget.set(kinetic_energy(robots));
  if (any(glides) && looks_first) glide(), place_frames(robots);
  orient_frames(robots);
  if (robots.design.floating) head.momentum.set(gather(f.robot_momentum, head.robot.get()));
  aim_dofs(f, robots, lanes);
  if (robots.design.has_gimbals) choose_balls(robots, lanes);
  head.factored.set(any(touched) && !any(lanes && (limited || head.holds.get() != 0))), head.kicked.set(0);
  head.limited.set(select(limited, 1, 0));

  if (!any(touched)) return;
  for (int side = 0; side < 2; ++side) {
    const Int mailbox = tile.node_of(head.root.get()) * 2 + side;
    scatter(f.mail, mailbox, touched, MailLanes{-1, zero3(), zero3()});
    if (robots.design.is_chain) scatter(f.wanted_axis, mailbox, touched, Int(-1));
  }
  factor(f, robots, true);
  if (!robots.design.is_chain) find_mobilities(robots);
  show_mobilities(f, tile, robots, touched);
  show_velocities(f, tile, robots, touched);
}
