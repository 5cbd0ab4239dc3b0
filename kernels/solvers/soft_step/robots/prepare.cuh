// Loads the robots for a step, and gives each touched link a node: the velocity and Delassus block that rows read.
#pragma once
#include "articulation/delays.cuh"
#include "articulation/energy_check.cuh"
#include "articulation/motor_curves.cuh"
#include "solvers/soft_step/robots/scheduling.cuh"
#include "solvers/soft_step/integrate.cuh"

// Sweeps look at every link, touched or not.
DEVICE Mask needs_node(const Fields& f, const Tile& tile, const Frame& frame, Mask lanes) {
  return counts_of(f, tile).sweeps ? lanes : lanes && frame.link.touched.get() != 0;
}

SLOW_PATH void store_link_velocities(const Fields& f, const Tile& tile, const Robots robots, Mask lanes) {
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
    DofLanes properties = gather(f.dof, slot);
    // Skew hinges lock at the edge of their reach, where the link turns back: at once, if nothing has inertia.
    if (robots.axes[i].crossed_hinges == 3 && !robots.axes[i].cardan)
      properties.armature = max_of(properties.armature, LEAST_SKEW_ARMATURE * own_inertia(robots, i + 2));
    if (uses(f, Feature::MOTOR_CURVES)) {
      const MotorCurveLanes curve = gather(f.dof_motor_curve, slot);
      properties.max_force = min_of(properties.max_force, select(has_curve(curve), curve.stall_force, Real(INFINITE)));
      dof.motor_impulse.set(0.0f);
    }
    const DofCommandLanes command = commands_of(f, slot);
    dof.properties.set(properties), dof.actuation.set(command.force);
    dof.position_target.set(command.position), dof.velocity_target.set(command.velocity);
    dof.ahead.set(select(edited, Real(0.0f), 0.5f * robots.head.h.get() * dof.ahead.get()));
    dof.active.set(edited, Active::NO), dof.saturation.set(edited || !has_effort_limit(properties), 0.0f);
    dof.most_drive.set(most_drive_of(properties, robots.head.h.get()));
    dof.drive_sum.set(0.0f), limited = limited || has_effort_limit(properties);
  }
  const Vec3 spin_up = robots.topology.floating ? gather(f.acceleration, robots.head.root.get()).angular : zero3();
  robots.head.spin_ahead.set(select(edited, zero3(), (0.5f * robots.head.h.get()) * spin_up));
  return limited;
}

DEVICE void load_colors(const Fields& f, const Tile& tile, const Robots& robots) {
  const bool is_touched = solver_counts(f, tile).touching || has_joints(f, tile) || counts_of(f, tile).has_proxies;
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
  for (int i = !robots.topology.floating; i < robots.count; ++i) {
    if (robots.has_link(i)) mass += robots.frames[i].link.mass.get();
  }
  for (int i = 0; i < robots.count; ++i) {
    if (!robots.has_link(i)) continue;
    FrameLink& link = robots.frames[i].link;
    const Int body = robots.body(i), node = tile.node_of(body);
    const Vec3 center = origin + link.center.get();
    const ExternalLoad load = external_load(f, tile, body, link.mass.get(), link.flags.get(), world, center);
    link.push.set(h * Spatial{link.mass.get() * load.acceleration, load.torque});
    const auto per_substep = [&](Column<Real>& damping) {
      if (any(damping.get() > 0.0f)) damping.set(1.0f - decay(h * damping.get()));
    };
    per_substep(link.linear_damping), per_substep(link.angular_damping);
    link.first_center.set(link.center.get()), link.contacts.set(zero6());
    if (!tile.watches(Watch::UNOBSERVED)) link.received.set(zero6());

    const Mask shown = needs_node(f, tile, robots.frames[i], lanes);
    if (!any(shown)) continue;
    scatter(f.node_frame, node, shown,
            NodeFrameLanes{center, robots.topology.floating ? load.acceleration : zero3(), 1.0f, mass});
    scatter(f.node_response, node, shown, ResponseLanes{splat<Real>(1.0f), {1.0f, 1.0f, 1.0f, 0.0f, 0.0f, 0.0f}});
    if (has_joints(f, tile)) scatter(f.node_path, node, shown, NodePathLanes{zero3(), zero3(), {zero3(), 1.0f}});
    scatter(f.node_unconstrained, node, shown, zero6());
  }
}

// A link's Delassus block is computed once, but changes as the frames above it turn, by a share of about the angle
// squared. Rows add that much to its diagonal, because a block that is too small would make them overshoot.
DEVICE void store_link_delassus(const Fields& f, const Tile& tile, const Robots& robots, Mask lanes) {
  for (int i = 0; i < robots.count; ++i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    const Real spin = length_squared(frame.twist.get().angular),
               above = i ? robots.frames[axis.parent].joint_impulse.get() : Real(0.0f);
    frame.joint_impulse.set(max_of(above, spin));
    if (!robots.has_link(i)) continue;
    const FrameLink& link = frame.link;
    const Mask touched = lanes && link.touched.get() != 0;
    if (!any(touched)) continue;
    // A wheel's own spin changes nothing.
    const Real swing = link.mass.get() * length_squared(link.arm.get());
    const Real turn = max_of(above, spin * swing / (swing + least(link.moments.get())));
    const Real regularization = clamp(square(tile.launch.dt) * turn, LEAST_REGULARIZATION, MOST_REGULARIZATION);
    scatter(f.link_delassus, tile.node_of(robots.body(i)), touched,
            packed(delassus_at(frame.matrix.get(), link.arm.get()), regularization));
  }
}

// A robot that touches nothing is integrated by leapfrog, with a half step before the first substep and after the last.
// That is second order, and makes a throw an exact parabola. A touched robot must move by the speeds that its contacts
// leave it.
STAGE void prepare_robots(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  RobotHead& head = robots.head;
  if (!any(robots.occupied)) return;
  assign_lanes(f, robots, gather(are_lanes_sorted(f, tile) ? f.sorted_robot : f.slot_robot, slots.index));
  const WorldStepLanes step = gather(f.world_step, head.world.get());
  const Mask lanes = robots.occupied && step.active != 0;
  head.substeps.set(select(lanes, step.substeps, Int(0))), head.h.set(tile.launch.dt / to_real(step.substeps));
  if (!any(lanes)) return;
  load_robots(f, robots);
  const Mask limited = load_dofs(f, robots);
  load_colors(f, tile, robots);
  const Mask touched = lanes && robots.touched(), leapfrogs = lanes && !touched;
  if (robots.topology.has_gimbals) choose_balls(robots, lanes);
  if (any(lanes && is_carried(robots))) plan_base_motion(f, tile, robots);
  const Mask checks_energy =
      lanes && gather(f.robot_rate, head.robot.get()) > select(touched, MIN_SUBSTEP_RATE, LEAPFROG_SUBSTEP_RATE);
  head.checks_energy.set(select(checks_energy, 1, 0));
  // These need the links' poses from before the half step.
  const bool looks_first = any(checks_energy) || tile.watches(Watch::WRENCH) || counts_of(f, tile).sweeps;
  const auto half_step = [&] {
    robots.frames[0].rotation.set(drift(robots, leapfrogs, 0.5f * head.h.get()));
    if (robots.topology.has_gimbals) carry_spins(robots, leapfrogs);
  };
  if (any(leapfrogs) && !looks_first) half_step();
  place_frames(robots);
  load_links(f, tile, robots, lanes);
  if (any(checks_energy)) orient_frames(robots), head.allowed_energy.set(kinetic_energy(robots));
  if (any(leapfrogs) && looks_first) half_step(), place_frames(robots);
  orient_frames(robots);
  if (robots.topology.floating) head.momentum.set(gather(f.robot_momentum, head.robot.get()));
  linearize_dofs(f, robots, lanes);
  if (robots.topology.has_gimbals) choose_balls(robots, lanes);
  head.factored.set(any(touched) && !any(lanes && (limited || head.has_active.get() != 0))), head.has_impulses.set(0);
  head.limited.set(select(limited, 1, 0)), head.coupling.set(0);

  if (!any(touched)) return;
  for (int side = 0; side < 2; ++side) {
    const Int impulse_slot = tile.node_of(head.root.get()) * 2 + side;
    scatter(f.link_impulse, impulse_slot, touched, LinkImpulseLanes{-1, zero3(), zero3()});
    if (robots.topology.is_chain) scatter(f.requested_axis, impulse_slot, touched, Int(-1));
  }
  factor(f, robots, true);
  if (!robots.topology.is_chain) compute_delassus(robots);
  store_link_delassus(f, tile, robots, touched);
  store_link_velocities(f, tile, robots, touched);
}
