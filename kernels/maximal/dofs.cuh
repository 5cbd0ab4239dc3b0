// The degrees of freedom of articulations: their laws in each substep, and their state before and after a step.
#pragma once
#include "articulation/delays.cuh"
#include "articulation/motor_curves.cuh"
#include "maximal/responses.cuh"
#include "state/commit.cuh"

// In two pieces, of which the multiples of the first are exact.
DEVICE ExactSum<Real> with_turns(Real position, Real residual, Real turns) {
  const auto coarse = exact_sum(position, 6.25f * turns);
  const auto fine = exact_sum(coarse.sum, (coarse.error + residual) + 0.0331853072f * turns);
  return {select(turns == 0.0f, position, fine.sum), select(turns == 0.0f, residual, fine.error)};
}

DEVICE DofPushLanes no_push() { return {0.0f, 0.0f, {-INFINITE, INFINITE}}; }

STAGE void prepare_dofs(const Fields& f, const Tile& tile, Batch slots) {
  const Trees trees(f, slots);
  if (!any(trees.lanes)) return;
  const Real h =
      select(has(gather(f.body_flags, trees.robot.root), BodyFlag::DISPLACED), 0.0f, solver_counts(f, tile).h);
  for (int i = 1; i < trees.topology.axis_count; ++i) {
    if (trees.axes[i].dof < 0) continue;
    const Int slot = trees.slot(f, i);
    const DofStateLanes state = gather(f.dof_state, slot);
    const DofMemoryLanes memory = gather(f.dof_memory, slot);
    const DofCommandLanes command = commands_of(f, slot);
    const auto position =
        with_turns(state.position, state.residual, select(memory.position == state.position, memory.turns, Real(0.0f)));
    // A command that is not finite may be clamped away, so it goes into the sum, which freezes its world.
    const Real commands = command.position + command.velocity + command.force;
    scatter(f.dof_step, slot, trees.lanes,
            DofStepLanes{position.sum, position.error, 0.0f, state.velocity, h * memory.force, h * memory.mimic_force,
                         commands - commands});
    scatter(f.dof_input, slot, trees.lanes,
            DofInputLanes{command.position, command.velocity, command.force, 1.0f, 0.0f});
    if (uses(f, Feature::MECHANISMS)) scatter(f.dof_push, slot, trees.lanes, no_push());
  }
}

// A ball's springs pull the shortest way round, in the axes that its speeds are about.
DEVICE void pull_ball(const Fields& f, const Trees& trees, const TreeJoint& joint, int row, DofNow& now) {
  int first = row;
  while (trees.axes[joint.axis[first]].kind != AxisKind::BALL) --first;
  const Quat back = inverse(ball_turn(trees, joint, first));
  const auto way_to = [&](auto get) {
    const Vec3 wanted = ball_vector(trees, joint, first, [&](int k) { return get(trees.slot(f, joint.axis[k])); });
    return dot(rotation_vector(back * exact_turn(wanted)), in_lanes(trees.axes[joint.axis[row]].direction));
  };
  now.to_target = way_to([&](Int slot) { return gather(f.dof_input, slot).position; });
  now.to_rest = way_to([&](Int slot) { return gather(f.dof, slot).spring_position; });
}

// As in articulation/motor_curves.cuh. `steady` is what the motor gives beside its drive.
DEVICE void follow_curve(const MotorCurveLanes& curve, Real speed, Real steady, float h, LawLanes& law) {
  const Mask bounded = has_curve(curve);
  const IntervalLanes range = motor_range(curve, speed);
  const Real least = h * range.lower - steady, most = h * range.upper - steady;
  const Real lower = max_of(law.least_drive, -h * curve.stall_force),
             upper = min_of(law.most_drive, h * curve.stall_force);
  const Real wanted = clamp(law.drive_impulse - law.drive_damping * speed, lower, upper);
  const Mask sloping = bounded && ((wanted >= most && speed >= 0.0f) || (wanted <= least && speed <= 0.0f));
  const Real damping = select(sloping, h * curve.stall_force / curve.no_load_speed, Real(0.0f));
  law.least_drive = select(bounded, clamp(lower, least, most), law.least_drive);
  law.most_drive = select(bounded, clamp(upper, least, most), law.most_drive);
  law.impulse += damping * speed, law.damping += damping;
}

// A stop pushes a joint that is past it back ever more slowly, but cannot pull. So while the joint moves at the stop's
// pace, a damper takes away the speed that it would otherwise coast on with.
DEVICE void brake_recovery(LawLanes& law, Real speed, Real inverse_mass, float recovery) {
  const Real pace = max_of(law.min_speed, Real(0.0f)) + min_of(law.max_speed, Real(0.0f));
  const float slowing = recovery / max_of(1.0f - recovery, recovery);
  const Mask follows = speed * pace > 0.0f && magnitude(speed) < (1.0f + RECOVERY_BRAKE * slowing) * magnitude(pace);
  law.damping += select(follows, (RECOVERY_BRAKE * slowing) / inverse_mass, Real(0.0f));
}

// Returns the law of one of a measured joint's own rows, and notes where that coordinate is.
SLOW_PATH LawLanes begin_dof(const Fields& f, const Tile& tile, const Trees& trees, const TreeJoint& joint, int row,
                             const Recovery& how) {
  const Axis& axis = trees.axes[joint.axis[row]];
  const Int slot = trees.slot(f, joint.axis[row]);
  const float h = solver_counts(f, tile).h;
  const DofInputLanes input = gather(f.dof_input, slot);
  DofLanes properties = gather(f.dof, slot);
  DofStepLanes step = gather(f.dof_step, slot);
  step.position = joint.position[row], step.residual = joint.residual[row], step.ahead = 0.0f;

  const auto way_to = [&](Real position) { return (position - step.position) - step.residual; };
  DofNow now{step.position,  step.speed,        way_to(input.position), way_to(properties.spring_position),
             input.velocity, input.drive_scale, unit_of(f, axis)};
  if (axis.kind >= AxisKind::BALL) pull_ball(f, trees, joint, row, now);
  const Real below = now.position - properties.lower, above = properties.upper - now.position;
  if (axis.has_soft_limits) properties.lower = -INFINITE, properties.upper = INFINITE;
  LawLanes law = dof_law(properties, now, how.limits, h);
  brake_recovery(law, step.speed, input.inverse_mass, how.limits);
  if (const Real gap = min_of(below, above) - axis.margin; has_own_soft_limits(axis) && any(gap < 0.0f)) {
    law.soft_side = select(gap < 0.0f, select(below < above, 1.0f, -1.0f), Real(0.0f));
    const SoftPull<Real> pull = soft_pull(axis, law.soft_side * gap, gap, step.speed, Real(h));
    law.soft_speed = select(gap < 0.0f, pull.target, Real(0.0f)),
    law.soft_damping = select(gap < 0.0f, pull.damping, Real(0.0f));
  }

  Real steady = h * input.force;
  if (uses(f, Feature::MECHANISMS)) {
    const DofPushLanes push = gather(f.dof_push, slot);
    steady += push.motor, law.drive_impulse += push.servo;
    law.least_drive = max_of(law.least_drive, h * push.effort[0]),
    law.most_drive = min_of(law.most_drive, h * push.effort[1]);
    const Real all = push.motor + push.servo;
    step.drive_sum += all - all;
    scatter(f.dof_push, slot, trees.lanes, no_push());
  }
  law.impulse += steady;
  if (uses(f, Feature::MOTOR_CURVES)) follow_curve(gather(f.dof_motor_curve, slot), step.speed, steady, h, law);
  scatter(f.dof_step, slot, trees.lanes, step);
  return law;
}

// Notes the outcome of a substep.
DEVICE void end_dof(const Fields& f, const Tile& tile, Int slot, Mask lanes, const LawLanes& law, Real impulse,
                    Real speed, Mask is_held) {
  DofStepLanes step = gather(f.dof_step, slot);
  step.ahead += solver_counts(f, tile).h * speed, step.speed = speed, step.impulse = impulse;
  step.drive_sum += drive_share(law, impulse, speed, is_held);
  scatter(f.dof_step, slot, lanes, step);
}

// Between begin_dof and end_dof: the speed that a mimic's follower is to have, less the ratio times its leader's.
DEVICE Real mimic_speed(const Fields& f, const Tile& tile, const Trees& trees, const Mimic& mimic, float recovery) {
  const DofStepLanes follower = gather(f.dof_step, trees.slot(f, mimic.follower)),
                     leader = gather(f.dof_step, trees.slot(f, mimic.leader));
  const Real error = ((follower.position - mimic.offset) - mimic.ratio * leader.position) +
                     (follower.residual - mimic.ratio * leader.residual);
  return closing_speed(error, unit_of(f, trees.axes[mimic.follower]), {recovery, 0.0f, MIMIC_RECOVERY_SPEED},
                       solver_counts(f, tile).h);
}

// Measures the coordinates at the end of the step.
STAGE void finish_dofs(const Fields& f, const Tile& tile, Batch slots) {
  const Trees trees(f, slots);
  if (!any(trees.lanes)) return;
  Real sum = 0.0f;
  for (int i = 1; i < trees.topology.axis_count; ++i) {
    if (trees.axes[i].link < 0 || (trees.axes[i].dof < 0 && trees.first_of(i) == i)) continue;
    TreeJoint joint;
    measure_joint(f, tile, trees, i, tile.launch.dt, joint);
    for (int k = 0; k < joint.dofs; ++k) {
      DofStepLanes step = gather(f.dof_step, trees.slot(f, joint.axis[k]));
      step.position = joint.position[k], step.residual = joint.residual[k];
      scatter(f.dof_step, trees.slot(f, joint.axis[k]), trees.lanes, step);
      sum += (step.position + step.speed) + (step.impulse + step.drive_sum);
    }
  }
  for_each_lane(trees.lanes && !is_finite(sum), trees.robot.world, [&](int world) { freeze_world(f, world); });
}

// After the links. `whole_turns(angle)` is what the solver takes off an unlimited hinge's published angle.
template <class Turns>
DEVICE void commit_trees(const Fields& f, const Tile& tile, const Trees& trees, Turns whole_turns) {
  if (!any(trees.lanes)) return;
  const Real rate = 1.0f / solver_counts(f, tile).h, dt = tile.launch.dt;
  for (int i = 1; i < trees.topology.axis_count; ++i) {
    if (trees.axes[i].dof < 0) continue;
    const Int slot = trees.slot(f, i);
    const DofStepLanes step = gather(f.dof_step, slot);
    const DofLanes properties = gather(f.dof, slot);
    const Mask is_endless = properties.lower <= -UNLIMITED && properties.upper >= UNLIMITED;
    const Real turns =
        trees.axes[i].kind == AxisKind::HINGE ? select(is_endless, whole_turns(step.position), Real(0.0f)) : Real(0.0f);
    const auto shown = with_turns(step.position, step.residual, -turns);
    const DofStateLanes state{shown.sum + 0.0f, shown.error + 0.0f, step.speed + 0.0f, 0.0f, Active::NO, 0.0f};
    const Real most = properties.max_force;
    scatter(f.dof_state, slot, trees.lanes, state);
    scatter(f.dof_memory, slot, trees.lanes,
            DofMemoryLanes{rate * step.impulse + 0.0f, rate * step.mimic_impulse + 0.0f, state.position, turns + 0.0f});
    scatter(f.dof_position, slot, trees.lanes, state.position),
        scatter(f.dof_velocity, slot, trees.lanes, state.velocity);
    scatter(f.dof_drive_force, slot, trees.lanes, clamp(step.drive_sum / dt, -most, most) + 0.0f);
  }
  const RobotLanes& robot = trees.robot;
  if (const Mask carried = trees.lanes && robot.mount >= 0; any(carried)) {
    const JointLanes mount = gather(f.joint, max_of(robot.mount, Int(0)));
    const Int carrier = max_of(mount.body_a, Int(0));
    const BodyStateLanes moved = gather(f.kinematic_start, carrier);
    const Spatial twist = twist_at({moved.linear, moved.angular},
                                   rotate(moved.rotation, mount.position_a - gather(f.body, carrier).center));
    scatter(f.kinematic_start, robot.root, carried,
            mounted_base(f, robot.mount, robot.world, f.kinematic_start, twist));
  }
  publish_roots(f, trees.index, trees.lanes, gather(trees.axes[0].link < 0 ? f.kinematic_start : f.state, robot.root),
                gather(f.world, robot.world).origin);
  scatter(f.robot_dt, trees.index, trees.lanes, dt);
}

STAGE void reset_dof_memory(const Fields& f, const Tile&, int robot) {
  if (!has(f.world_edits[f.robot[robot].world], WorldEdit::RESET)) return;
  for (int i = 0; i < f.scene->dof_slots; ++i) f.dof_memory[uint64(robot) * f.scene->dof_slots + i] = {};
}
