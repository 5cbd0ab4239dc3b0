// Joints outside the articulations: a row for each coordinate that they act on, the locked ones first.
#pragma once
#include "joints/coordinates.cuh"
#include "maximal/laws.cuh"

constexpr int MOST_JOINT_ROWS = Coordinate::DISTANCE + 1;

DEVICE Law* joint_laws(const Fields& f) {
  static_assert(sizeof(Law) == 4 * JOINT_ROW_LAW_WIDTH, "the field table gives a law another number of words");
  return reinterpret_cast<Law*>(f.joint_row_law);
}

struct Joints {
  Int index;
  JointLanes joint;
  JointStepLanes step;
  Mask lanes;  // those that take part in the step

  DEVICE Joints(const Fields& f, Int joints, Mask chosen)
      : index(joints),
        joint(gather(f.joint, index)),
        step(gather(f.joint_step, index)),
        lanes(chosen && step.acts != 0) {}

  // Calls `visit(place, row, lanes)` for each of their rows.
  template <class Visit> DEVICE void for_each_row(Visit visit) const {
    for (int i = 0; any(lanes && joint.row_count > i); ++i)
      visit(i, select(joint.row_count > i, joint.first_row + i, Int(0)), lanes && joint.row_count > i);
  }

  // Of the nodes alone.
  DEVICE Spatial relative_twist(const Fields& f, const Tile& tile) const {
    return twist_at(twist_of(f.node_twist, tile, step.node_b), step.arm_b) -
           twist_at(twist_of(f.node_twist, tile, step.node_a), step.arm_a);
  }

  DEVICE Delassus delassus(const Fields& f, const Tile& tile) const {
    Delassus w = endpoint_of(f, tile, step.node_a, step.arm_a).delassus();
    w += endpoint_of(f, tile, step.node_b, step.arm_b).delassus();
    return w;
  }
};

STAGE void prepare_joints(const Fields& f, const Tile& tile, int index) {
  const Joint& joint = f.joint[index];
  int flags = 0;
  for (int side = 0; side < 2; ++side) {
    const int body = side ? joint.body_b : joint.body_a, own = body < 0 ? 0 : f.body_flags[body];
    flags |= has(own, BodyFlag::KINEMATIC) ? own & BodyFlag::DISABLED : own;
  }
  JointStep& step = f.joint_step[index] = {};
  step.acts = f.world_step[joint.world].active && joint.row_count && !f.joint_state[index].broken && !joint.is_soft &&
              !has(flags, BodyFlag::DISABLED);
  step.node_a = step.node_b = -1;
  const float h = has(flags, BodyFlag::DISPLACED) ? 0.0f : solver_counts(f, tile).h;
  for (int row = joint.first_row; row < joint.first_row + joint.row_count; ++row)
    f.joint_row_step[row] = {{}, {}, 0.0f, f.joint_row_state[row].position, h * f.joint_row_state[row].force};
}

// What is left of a Delassus block once this row is locked.
DEVICE void lock_row(Delassus& w, const Spatial& row, Mask lanes) {
  const Spatial response = w * row;
  const Real inverse_mass = dot(row, response);
  const Spatial share = select(lanes && inverse_mass > LEAST_INVERSE_MASS, (1.0f / inverse_mass) * response, zero6());
  UNROLL for (int j = 0; j < 6; ++j) {
    UNROLL for (int i = 0; i <= j; ++i) w(i, j) -= component(share, i) * component(response, j);
  }
}

// Finds the rows and their laws for a substep.
DEVICE void linearize(const Fields& f, const Tile& tile, Batch batch, const Recovery& how) {
  Joints joints(f, batch.index, batch.active);
  if (!any(joints.lanes)) return;
  const JointLanes& joint = joints.joint;
  const float h = solver_counts(f, tile).h, time = substep_start(f, tile);
  const Anchor a = anchor_at(f, tile, joint.world, joint.body_a, joint.position_a, joint.rotation_a, time),
               b = anchor_at(f, tile, joint.world, joint.body_b, joint.position_b, joint.rotation_b, time);
  const Vec3 arm_a = a.arm_to(b);
  joints.step.node_a = a.node, joints.step.node_b = b.node, joints.step.arm_a = arm_a, joints.step.arm_b = b.lever;
  scatter(f.joint_step, joints.index, joints.lanes, joints.step);

  const JointPose pose(a.rotation, b.rotation, arm_a - a.lever);
  const auto relative = [&](const Spatial& of_a, const Spatial& of_b) {
    return twist_at(of_b, b.lever) - twist_at(of_a, arm_a);
  };
  const Real curving = curving_time(a, b, h);
  const Spatial last = relative(a.last, b.last);
  const Vec3 spin = a.last.angular;
  const Spatial curvature = acceleration_at(zero6(), b.last.angular, b.lever) - acceleration_at(zero6(), spin, arm_a) -
                            Spatial{2.0f * cross(spin, last.linear), cross(spin, last.angular)};
  Spatial bias = relative(a.carried, b.carried) + curving * curvature;
  bias.linear += chord_shortfall(spin, arm_a, curving) - chord_shortfall(b.last.angular, b.lever, curving);
  Mask is_scaled{};
  joints.for_each_row([&](int, Int row, Mask lanes) {
    is_scaled = is_scaled || (lanes && gather(f.joint_row_dof, row).is_acceleration != 0);
  });
  Delassus w = any(is_scaled) ? joints.delassus(f, tile) : Delassus{};

  joints.for_each_row([&](int, Int index, Mask lanes) {
    const JointRowLanes row = gather(f.joint_row, index);
    const JointRowStepLanes before = gather(f.joint_row_step, index);
    const Reading reading = pose.read(row.coordinate, before.position, joint);
    const Spatial& jacobian = reading.jacobian;
    const Real position = reading.position, unit = select(is_angle(row.coordinate), 1.0f, f.scene->meter);
    const Real orbit =
        (length_squared(last.linear) - square(dot(jacobian, last))) / max_of(reading.position, LEAST_ORBIT * unit);
    const Real own =
        dot(jacobian, bias) + select(row.coordinate == int(Coordinate::DISTANCE), curving * orbit, Real(0.0f));
    scatter(f.joint_row_step, index, lanes,
            JointRowStepLanes{jacobian.linear, jacobian.angular, own, reading.position, before.impulse});

    const Mask locked = lanes && row.locked != 0;
    if (any(locked)) scatter(joint_laws(f), index, locked, held_at(closing_speed(position, unit, how, h)));
    if (any(locked && is_scaled)) lock_row(w, jacobian, locked);
    if (!any(lanes = lanes && !locked)) return;
    const DofLanes properties = gather(f.joint_row_dof, index);
    const Real mass = 1.0f / max_of(dot(jacobian, w * jacobian), Real(LEAST_INVERSE_MASS)) + properties.armature;
    // A swing comes round again after half a turn.
    const Mask swings = row.coordinate == int(Coordinate::SWING_Y) || row.coordinate == int(Coordinate::SWING_Z);
    const Real way = row.position_target - position;
    const DofNow now{position,
                     dot(jacobian, last),
                     select(swings, wrapped(way, 0.0f), way),
                     properties.spring_position - position,
                     row.velocity_target,
                     select(properties.is_acceleration != 0, mass, Real(1.0f)),
                     unit};
    scatter(joint_laws(f), index, lanes, dof_law(properties, now, how.limits, h));
  });
}

STAGE void sum_joint_impulses(const Fields& f, const Tile&, Batch batch) {
  Joints joints(f, batch.index, batch.active);
  Spatial total = zero6();
  joints.for_each_row([&](int, Int index, Mask lanes) {
    const JointRowStepLanes row = gather(f.joint_row_step, index);
    total = select(lanes, total + row.impulse * Spatial{row.linear, row.angular}, total);
  });
  JointStepLanes& step = joints.step;
  step.linear = total.linear, step.angular = total.angular;
  step.force += total.linear, step.torque += total.angular;
  step.torque_a += wrench_from(total, step.arm_a).angular, step.torque_b += wrench_from(total, step.arm_b).angular;
  scatter(f.joint_step, joints.index, joints.lanes, step);
}

// Calls `visit(joint, lanes)` for each joint of some nodes that acts.
template <class Visit>
DEVICE void for_each_joint(const Fields& f, const Tile& tile, Int nodes, Mask lanes, Visit visit) {
  const SpanLanes joints = gather(f.body_joints, tile.body_of(nodes));
  for (int i = 0; any(lanes = lanes && joints.count > i); ++i) {
    const JointStepLanes joint = gather(f.joint_step, gather(f.body_joint, select(lanes, joints.first + i, Int(0))));
    visit(joint, lanes && joint.acts != 0);
  }
}

STAGE void sum_joint_tensions(const Fields& f, const Tile& tile, Batch nodes) {
  for_each_joint(f, tile, nodes.index, nodes.active, [&](const JointStepLanes& joint, Mask lanes) {
    add_tension(f, tile, nodes.index, lanes, {joint.linear, joint.angular},
                select(joint.node_b == nodes.index, joint.arm_b, joint.arm_a));
  });
}

// A joint breaks if its mean load over a step is too great.
STAGE void commit_joint(const Fields& f, const Tile& tile, int index) {
  const Joint& joint = f.joint[index];
  const JointStep& step = f.joint_step[index];
  if (!step.acts || !f.world_step[joint.world].active) return;
  const float dt = tile.launch.dt;
  f.joint_state[index] = {length(step.force) > dt * joint.break_force || length(step.torque) > dt * joint.break_torque};
  for (int row = joint.first_row; row < joint.first_row + joint.row_count; ++row)
    f.joint_row_state[row] = {f.joint_row_step[row].position + 0.0f,
                              f.joint_row_step[row].impulse / solver_counts(f, tile).h + 0.0f};
}
