// Builds the rows of joints in maximal coordinates: once for a step, and their Jacobians again in each substep.
//
// A joint has a row for each coordinate that it acts on. Each row's impulse direction d is made conjugate to the locked
// rows J before it, J W d = 0, which is an LDL^T factorisation of the joint's block. So one pass solves the locks
// exactly, and a drive feels the inertia that the locks leave it.
#pragma once
#include "joints/coordinates.cuh"
#include "solvers/soft_step/robots/delassus.cuh"
#include "solvers/soft_step/joints/bodies.cuh"

constexpr int MAX_LOCKS = 6;

namespace more {
DEVICE bool joint_color(const Fields&, const Tile& tile) { return tile.joint_color < tile.joint_colors; }
}  // namespace more

// A batch of joints, which come by colour so that a pass skips most batches whole.
struct Joints {
  Int index;
  JointLanes joint;
  JointStepLanes step;
  Mask lanes;  // those that take part in this substep

  DEVICE Joints(const Fields& f, const Tile& tile, Batch batch)
      : index(gather(f.joint_order, batch.index)),
        joint(gather(f.joint, index)),
        step(gather(f.joint_step, index)),
        lanes(batch.active && step.substeps > tile.substep) {}

  // Calls `visit(place, row, lanes)` for each of their rows.
  template <class Visit> DEVICE void for_each_row(Visit visit) const {
    for (int i = 0; any(lanes && joint.row_count > i); ++i)
      visit(i, select(joint.row_count > i, joint.first_row + i, Int(0)), lanes && joint.row_count > i);
  }
};

DEVICE Real allowed_error(const Fields& f, Int coordinate) {
  return select(is_angle(coordinate), JOINT_BEND, JOINT_SAG * f.scene->meter);
}

STAGE void request_substeps_for_joint(const Fields& f, const Tile& tile, int index) {
  if (f.world_step[f.joint[index].world].active)
    request_substeps(f, tile, f.joint[index].world, f.joint_history[index].substep_rate);
}

// Centres are taken from a point that is `near`, so that a joint far from its world's origin is as tight as any.
DEVICE JointSideLanes side_at_start(const Fields& f, const Tile& tile, Int world, Vec3 near, Int index, Vec3 position,
                                    Quat rotation) {
  const Mask attached = index >= 0;
  index = select(attached, index, Int(tile.first_body));
  const BodyAtStart body(f, tile, world, near, index);
  const Mask moved = attached && !has(body.flags, BodyFlag::KINEMATIC);
  return {select(moved, tile.node_of(index), Int(-1)),
          select(attached, body.center, position - near),
          select(attached, rotate(body.rotation, position - body.local_center), zero3()),
          select(attached, body.rotation * rotation, rotation),
          select(attached, body.twist.linear, zero3()),
          select(attached, body.twist.angular, zero3())};
}

DEVICE Endpoint endpoint_of(const Fields& f, const Tile& tile, Int node, Vec3 arm) {
  return {node, arm, gather(f.node_turned_response, max_of(node, Int(tile.first_node)))};
}

STAGE void prepare_joints(const Fields& f, const Tile& tile, Batch batch) {
  Joints joints(f, tile, batch);
  const JointLanes& joint = joints.joint;
  const WorldStepLanes world = gather(f.world_step, joint.world);
  const JointHistoryLanes last = gather(f.joint_history, joints.index);
  const auto flags_of = [&](Int body) {
    const Int flags = gather(f.body_flags, max_of(body, Int(0)));
    return select(body < 0, Int(0), select(has(flags, BodyFlag::KINEMATIC), flags & int(BodyFlag::DISABLED), flags));
  };
  const Int flags = flags_of(joint.body_a) | flags_of(joint.body_b);
  joints.lanes = batch.active && world.active != 0 &&
                 (gather(f.joint_state, joints.index).broken | joint.is_soft) == 0 && !has(flags, BodyFlag::DISABLED);
  const Mask known = !has(flags, BodyFlag::DISPLACED);
  const Real dt = tile.launch.dt, h = dt / to_real(world.substeps);
  const Real stiffness = followed_stiffness(last.stiffness, known && last.stiffness > 0.0f, 1.0f / h, dt);
  scatter(f.joint_step, joints.index, batch.active,
          JointStepLanes{select(joints.lanes, world.substeps, Int(0)), h, stiffness, 0.0f, 0.0f, zero3(), zero3()});

  scatter(f.island_is_disturbed, joints.index, batch.active, Int(0));

  const Vec3 near = gather(f.state, max_of(joint.body_a, joint.body_b)).position;
  const JointSideLanes a = side_at_start(f, tile, joint.world, near, joint.body_a, joint.position_a, joint.rotation_a);
  const JointSideLanes b = side_at_start(f, tile, joint.world, near, joint.body_b, joint.position_b, joint.rotation_b);
  // Idle joints too: their lanes read the nodes named here.
  scatter(f.joint_side, joints.index * 2, batch.active, a),
      scatter(f.joint_side, joints.index * 2 + 1, batch.active, b);
  for (int side = 0; side < 2; ++side)
    scatter(f.joint_impulse, joints.index * 2 + side, joints.lanes, JointImpulseLanes{zero3(), zero3(), zero3()});
  joints.for_each_row([&](int, Int row, Mask lanes) {
    const JointRowStateLanes state = gather(f.joint_row_state, row);
    scatter(f.joint_row_step, row, lanes,
            JointRowStepLanes{state.position, select(known, h * state.force, Real(0.0f)), 0.0f});
  });
  if (!has_robots(f, tile)) return;

  const RegularizedDelassus links = delassus_of_links(
      f, tile, joints.lanes, endpoint_of(f, tile, a.node, (b.center - a.center) + b.lever),
      link_ref_of(f, tile, a.node, 0), endpoint_of(f, tile, b.node, b.lever), link_ref_of(f, tile, b.node, 1));
  DelassusBlockLanes kept = packed(links.w, 0.0f);
  UNROLL for (int k = 0; k < 6; ++k) kept.upper[Sym6::place(k, k)] += links.margin(k / 3);
  scatter(f.joint_delassus, joints.index, joints.lanes, kept);
}

// The leapfrog half step needs velocities that keep the joints closed, and that nothing else is about to change.
STAGE void find_disturbances(const Fields& f, const Tile& tile, Batch batch) {
  const Joints joints(f, tile, batch);
  const auto is_disturbed = [&](Int body) {
    const Int own = select(body < 0, Int(tile.first_body), body);
    const Mask special =
        has(gather(f.body_flags, own), BodyFlag::KINEMATIC | BodyFlag::LINK | BodyFlag::COUPLED | CONTINUOUS);
    const Int palette = 2 * tile.node_of(select(special, Int(tile.first_body), own));
    return body >= 0 && (special || gather(f.palette, palette).pairs + gather(f.palette, palette + 1).pairs > 0);
  };
  Mask disturbed = is_disturbed(joints.joint.body_a) || is_disturbed(joints.joint.body_b);
  if (any(joints.lanes && !disturbed)) {
    const JointSideLanes a = gather(f.joint_side, joints.index * 2), b = gather(f.joint_side, joints.index * 2 + 1);
    const Vec3 arm_a = (b.center - a.center) + b.lever;
    const JointPose pose(a.rotation, b.rotation, arm_a - a.lever);
    const Spatial velocity = twist_at({b.linear, b.angular}, b.lever) - twist_at({a.linear, a.angular}, arm_a);
    joints.for_each_row([&](int, Int index, Mask lanes) {
      const JointRowLanes row = gather(f.joint_row, index);
      const Real opening = 0.5f * joints.step.h * dot(pose.read(row.coordinate, 0.0f, joints.joint).jacobian, velocity);
      disturbed = disturbed || (lanes && row.locked != 0 && magnitude(opening) > allowed_error(f, row.coordinate));
    });
  }
  for_each_lane(batch.active && disturbed, joints.joint.island,
                [&](int island) { atomic_write(&f.island_is_disturbed[island], 1); });
}

// One side of a joint in this substep.
struct SideNow {
  Vec3 center, lever;
  Quat rotation;
  Spatial twist;  // of the centre
  Mask is_free;

  DEVICE SideNow(const Fields& f, const Tile& tile, const JointSideLanes& side, Real time) {
    const Mask moved = side.node >= 0, is_link = link_ref_of(f, tile, side.node, 0).axis >= 0;
    const Int node = max_of(side.node, Int(tile.first_node));
    const NodePathLanes path = gather(f.node_path, node);
    Quat turn = select(moved, path.turn, Quat{zero3(), 1.0f});
    if (const Mask turns = !moved && length_squared(side.angular) > 0.0f; any(turns))
      turn = select(turns, exact_turn(time * side.angular), turn);
    center = side.center + select(moved, path.start + path.travel, time * side.linear);
    lever = rotate(turn, side.lever), rotation = turn * side.rotation, is_free = moved && !is_link;
    twist = select(moved, gather(velocities(f), node), Spatial{side.linear, side.angular});
  }

  DEVICE Delassus delassus(const Endpoint& endpoint) const { return select(is_free, endpoint.delassus(), Delassus{}); }
};

STAGE void linearize_joints(const Fields& f, const Tile& tile, Batch batch) {
  Joints joints(f, tile, batch);
  if (!any(joints.lanes)) return;
  const Real time = float(tile.substep) * joints.step.h;
  const JointSideLanes start_a = gather(f.joint_side, joints.index * 2),
                       start_b = gather(f.joint_side, joints.index * 2 + 1);
  const SideNow a(f, tile, start_a, time), b(f, tile, start_b, time);
  const Vec3 arm_a = (b.center - a.center) + b.lever;
  const JointPose pose(a.rotation, b.rotation, arm_a - a.lever);
  for (int side = 0; side < 2; ++side) {
    JointImpulseLanes push = gather(f.joint_impulse, joints.index * 2 + side);
    push.arm = side ? b.lever : arm_a;
    scatter(f.joint_impulse, joints.index * 2 + side, joints.lanes, push);
  }
  Delassus w = a.delassus(endpoint_of(f, tile, start_a.node, arm_a));
  w += b.delassus(endpoint_of(f, tile, start_b.node, b.lever));
  if (has_robots(f, tile)) w += matrix_of(gather(f.joint_delassus, joints.index));

  const Spatial velocity = twist_at(b.twist, b.lever) - twist_at(a.twist, arm_a);
  joints.for_each_row([&](int place, Int row, Mask lanes) {
    const JointRowLanes kind = gather(f.joint_row, row);
    JointRowStepLanes step = gather(f.joint_row_step, row);
    const Reading reading = pose.read(kind.coordinate, step.position, joints.joint);
    Spatial direction = reading.jacobian, response = w * direction;
    const Real alone = dot(direction, response), speed = dot(direction, velocity);
    ROLLED for (int earlier = 0; earlier < min_of(place, MAX_LOCKS); ++earlier) {
      const JointJacobianLanes lock = gather(f.joint_jacobian, select(lanes, joints.joint.first_row + earlier, Int(0)));
      const Real share = lock.lock_mass * dot(Spatial{lock.linear, lock.angular}, response);
      direction = direction - share * Spatial{lock.force, lock.torque};
      response = response - share * Spatial{lock.linear_response, lock.angular_response};
    }
    const Real inverse_mass = dot(reading.jacobian, response);
    const Mask acts = inverse_mass > max_of(REDUNDANT * alone, Real(LEAST_INVERSE_MASS));
    scatter(f.joint_jacobian, row, lanes,
            JointJacobianLanes{reading.jacobian.linear, reading.jacobian.angular, direction.linear, direction.angular,
                               response.linear, response.angular, select(acts, inverse_mass, Real(0.0f)),
                               select(acts && kind.locked != 0, 1.0f / inverse_mass, Real(0.0f)), speed, 0.0f});
    step.position = reading.position, step.impulse = select(acts, step.impulse, Real(0.0f));
    scatter(f.joint_row_step, row, lanes, step);
  });
}

// Moving along the tangent for a substep would leave the constraint's curve. Adding h dJ/dt v / 2 aims along the chord
// instead, which keeps the energy that the bias would lose. It uses the warm-started velocities, which are nearly
// final.
STAGE void add_curvature_terms(const Fields& f, const Tile& tile, Batch batch) {
  Joints joints(f, tile, batch);
  if (!any(joints.lanes)) return;
  Spatial velocity = zero6(), bias_acceleration = zero6();
  Vec3 spin = zero3();
  ROLLED for (int side = 1; side >= 0; --side) {
    const JointSideLanes start = gather(f.joint_side, joints.index * 2 + side);
    const Int node = max_of(start.node, Int(tile.first_node));
    const Mask moved = start.node >= 0;
    const Vec3 arm = gather(f.joint_impulse, joints.index * 2 + side).arm;
    const Spatial twist = select(moved, gather(velocities(f), node), Spatial{start.linear, start.angular});
    const Real sign = side ? 1.0f : -1.0f;
    spin = twist.angular, velocity = velocity + sign * twist_at(twist, arm);
    bias_acceleration =
        bias_acceleration +
        sign * acceleration_at(select(moved, gather(f.node_bias_acceleration, node), zero6()), spin, arm);

    // How fast its centre of mass goes round the joint: a wheel's own spin does not count.
    const ResponseLanes response = gather(f.node_turned_response, node);
    const Sym3 turning = response.inverse_inertia;
    const Real gyration = 3.0f * greatest(response.inverse_mass) / (turning.xx + turning.yy + turning.zz + TINY);
    const Real swing = length_squared(cross(spin, arm)) / (length_squared(arm) + gyration + TINY);
    const Mask is_free = moved && link_ref_of(f, tile, start.node, 0).axis < 0;
    joints.step.swing = select(is_free, max_of(joints.step.swing, swing), joints.step.swing);
  }
  scatter(f.joint_step, joints.index, joints.lanes, joints.step);
  bias_acceleration = bias_acceleration - Spatial{2.0f * cross(spin, velocity.linear), cross(spin, velocity.angular)};
  joints.for_each_row([&](int, Int row, Mask lanes) {
    JointJacobianLanes linearized = gather(f.joint_jacobian, row);
    const Spatial jacobian{linearized.linear, linearized.angular};
    const Real orbit = (length_squared(velocity.linear) - square(dot(jacobian, velocity))) /
                       max_of(gather(f.joint_row_step, row).position, Real(JOINT_SAG * f.scene->meter));
    const Mask is_distance = gather(f.joint_row, row).coordinate == int(Coordinate::DISTANCE);
    linearized.chord =
        0.5f * joints.step.h * (dot(jacobian, bias_acceleration) + select(is_distance, orbit, Real(0.0f)));
    scatter(f.joint_jacobian, row, lanes, linearized);
  });
}
