// Sequential impulses for joints outside the robots' trees. As with contacts, a lock is a soft constraint,
//
//   v + bias C + LEAK K p = 0,
//
// in the pass with bias, and rigid while relaxing. Drives, friction and limits follow `solve_dof`.
#pragma once
#include "solvers/soft_step/joints/prepare.cuh"
#include "solvers/soft_step/commit.cuh"
#include "joints/dof_forces.cuh"

DEVICE bool has_joints_of_color(const Fields& f, const Tile& tile, Batch batch) {
  return any(batch.active && gather(f.joint, gather(f.joint_order, batch.index)).color == tile.joint_color);
}

DEVICE Spatial total_impulse(const Fields& f, const Joints& joints) {
  Spatial sum = zero6();
  joints.for_each_row([&](int, Int row, Mask lanes) {
    const JointJacobianLanes linearized = gather(f.joint_jacobian, row);
    sum =
        select(lanes, sum + gather(f.joint_row_step, row).impulse * Spatial{linearized.force, linearized.torque}, sum);
  });
  return sum;
}

// Sets the joints' accumulated impulse on b, and its opposite on a, to `total`. A link is warm-started by the last
// substep's impulses. A free body would repeat their change of velocity, which is stale once it has turned. So that
// change goes into its unconstrained velocity too.
DEVICE void apply_total(const Fields& f, const Tile& tile, const Joints& joints, const Spatial& total, bool is_first) {
  ROLLED for (int side = 0; side < 2; ++side) {
    const Int slot = joints.index * 2 + side, node = gather(f.joint_side, slot).node;
    const Mask lanes = joints.lanes && node >= 0;
    if (!any(lanes)) continue;
    const JointImpulseLanes before = gather(f.joint_impulse, slot);
    const Spatial after = wrench_from(side ? total : -total, before.arm),
                  change = after - Spatial{before.force, before.torque};
    scatter(f.joint_impulse, slot, lanes, JointImpulseLanes{before.arm, after.linear, after.angular});
    const Mask is_free = apply_to_link(f, link_ref_of(f, tile, node, side), lanes, change);
    if (!any(is_free)) continue;
    const Int safe = max_of(node, Int(tile.first_node));
    const Spatial kick = endpoint_of(f, tile, node, zero3()).pushed(zero6(), is_first ? after : change);
    scatter(velocities(f), node, is_free, gather(velocities(f), safe) + kick);
    scatter(f.node_unconstrained, node, is_free, gather(f.node_unconstrained, safe) + kick);
  }
}

STAGE void warm_start_joints(const Fields& f, const Tile& tile, Batch batch) {
  if (!has_joints_of_color(f, tile, batch)) return;
  Joints joints(f, tile, batch);
  joints.lanes = joints.lanes && joints.joint.color == tile.joint_color;
  apply_total(f, tile, joints, total_impulse(f, joints), true);
}

DEVICE Spatial relative_twist(const Fields& f, const Tile& tile, Int joint) {
  const auto twist_of = [&](Int slot) {
    const JointSideLanes side = gather(f.joint_side, slot);
    const Spatial own = gather(velocities(f), max_of(side.node, Int(tile.first_node)));
    return twist_at(select(side.node >= 0, own, Spatial{side.linear, side.angular}), gather(f.joint_impulse, slot).arm);
  };
  return twist_of(joint * 2 + 1) - twist_of(joint * 2);
}

// Sets the impulse of a row that is not locked, whose coordinate would move at `free` without it.
DEVICE void solve_free_row(const Fields& f, const JointStepLanes& joint, const JointRowLanes& row,
                           const DofLanes& properties, const JointJacobianLanes& linearized, Real free, bool pushing,
                           JointRowStepLanes& step) {
  const Real h = joint.h, rate = 1.0f / h, bias = CONTACT_LEAK * square(joint.stiffness) * h;
  Implicit passive = passive_spring(properties, step.position, h);
  passive = {passive.impulse + properties.armature * linearized.start_speed, passive.damping + properties.armature};
  const Real yield = 1.0f / (1.0f + passive.damping * linearized.inverse_mass), w = yield * linearized.inverse_mass;
  const Real scale =
      select(properties.is_acceleration != 0, 1.0f / linearized.inverse_mass + properties.armature, Real(1.0f));
  // A swing comes round again after half a turn.
  const Mask swings = row.coordinate == int(Coordinate::SWING_Y) || row.coordinate == int(Coordinate::SWING_Z);
  const Real way = row.position_target - step.position, stretch = select(swings, wrapped(way, 0.0f), way);
  const Implicit drive =
      implicit_spring(scale * properties.stiffness, scale * properties.damping, stretch, row.velocity_target, h);
  // The fastest that a bound may be approached. Past it, it is a spring as the locks are.
  const auto approach = [&](Real gap, Real stop) {
    return min_of(
        select(gap > 0.0f, rate * gap, pushing ? bias * gap + CONTACT_LEAK * w * max_of(stop, Real(0.0f)) : Real(0.0f)),
        properties.max_velocity);
  };
  const Real position =
      pushing ? step.position : step.position + h * (free + linearized.inverse_mass * step.impulse + linearized.chord);
  const Real coasting = yield * (free + linearized.inverse_mass * passive.impulse);
  const DofImpulse impulse = solve_dof(
      coasting, w, drive, {-h * properties.max_force, h * properties.max_force},
      friction_at(properties, linearized.start_speed, select(is_angle(row.coordinate), 1.0f, f.scene->meter), h),
      -approach(position - properties.lower, step.stop) - linearized.chord,
      approach(properties.upper - position, -step.stop) - linearized.chord);
  step.impulse = yield * (impulse.total + (passive.impulse - passive.damping * free)), step.stop = impulse.stop;
}

DEVICE void solve_joints(const Fields& f, const Tile& tile, Batch batch, bool pushing) {
  if (!has_joints_of_color(f, tile, batch)) return;
  Joints joints(f, tile, batch);
  joints.lanes = joints.lanes && joints.joint.color == tile.joint_color;
  if (!any(joints.lanes)) return;
  JointStepLanes& joint = joints.step;
  const Real bias = pushing ? CONTACT_LEAK * square(joint.stiffness) * joint.h : Real(0.0f);
  // The locks are solved as if rigid, and what they leak is seen only by the other rows.
  Spatial twist = relative_twist(f, tile, joints.index), leaked = zero6(), total = zero6();
  Real sag = 0.0f;
  joints.for_each_row([&](int, Int index, Mask lanes) {
    const JointRowLanes row = gather(f.joint_row, index);
    const JointJacobianLanes linearized = gather(f.joint_jacobian, index);
    JointRowStepLanes step = gather(f.joint_row_step, index);
    const Spatial jacobian{linearized.linear, linearized.angular},
        response{linearized.linear_response, linearized.angular_response};
    const Mask acts = lanes && linearized.inverse_mass > 0.0f, locked = acts && row.locked != 0,
               is_free = acts && row.locked == 0;
    const Real before = step.impulse, leak = pushing ? CONTACT_LEAK * before : Real(0.0f);
    Real change = -linearized.lock_mass * (dot(jacobian, twist) + linearized.chord + bias * step.position),
         error = magnitude(step.position);
    Real impulse = before + change - leak;
    if (any(is_free)) {
      const DofLanes properties = gather(f.joint_row_dof, index);
      solve_free_row(f, joint, row, properties, linearized,
                     dot(jacobian, twist - leaked) - linearized.inverse_mass * before, pushing, step);
      impulse = select(is_free, step.impulse, impulse), change = select(is_free, step.impulse - before, change);
      error = select(is_free, max_of(properties.lower - step.position, step.position - properties.upper), error);
    }
    scatter(f.joint_row_step, index, acts,
            JointRowStepLanes{step.position, impulse, select(is_free, step.stop, Real(0.0f))});
    twist = select(acts, twist + change * response, twist), leaked = select(locked, leaked + leak * response, leaked);
    total = select(acts, total + impulse * Spatial{linearized.force, linearized.torque}, total);
    sag = select(acts, max_of(sag, error / allowed_error(f, row.coordinate)), sag);
  });
  apply_total(f, tile, joints, total, false);
  if (pushing) return;
  joint.force += total.linear, joint.torque += total.angular, joint.sag = sag;
  scatter(f.joint_step, joints.index, joints.lanes, joint);
}

STAGE void solve_joints_with_bias(const Fields& f, const Tile& tile, Batch batch) {
  solve_joints(f, tile, batch, true);
}
STAGE void relax_joints(const Fields& f, const Tile& tile, Batch batch) { solve_joints(f, tile, batch, false); }

// A joint breaks if its mean load over a step is too great. One that sags asks for more substeps, as a contact does.
// So does one that swings fast, since its spring is damped and would take energy as its load changes.
STAGE void commit_joint(const Fields& f, const Tile& tile, int index) {
  const Joint& joint = f.joint[index];
  const JointStep& step = f.joint_step[index];
  if (!step.substeps || !f.world_step[joint.world].active) return;
  const float dt = tile.launch.dt;
  const bool broken = length(step.force) > dt * joint.break_force || length(step.torque) > dt * joint.break_torque;
  const float needed = max_of(step.stiffness * root(step.sag), root(step.swing) * (1.0f / JOINT_SWING));
  const float rate = max_of(min_of(needed, MAX_SUBSTEP_RATE),
                            decayed_rate(f.joint_history[index].substep_rate, dt, JOINT_RATE_DECAY_TIME));
  f.joint_state[index] = {broken}, f.joint_history[index] = {broken ? 0.0f : rate, step.stiffness};
  for (int row = joint.first_row; row < joint.first_row + joint.row_count; ++row)
    f.joint_row_state[row] = {f.joint_row_step[row].position + 0.0f, f.joint_row_step[row].impulse / step.h + 0.0f};
}

STAGE void reset_joint_history(const Fields& f, const Tile&, int index) {
  if (has(f.world_edits[f.joint[index].world], WorldEdit::RESET)) f.joint_history[index] = {};
}
