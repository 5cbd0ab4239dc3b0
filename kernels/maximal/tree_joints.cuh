// The joints of an articulation, as constraints between its links. A joint is a chain of up to six axes. At the present
// coordinates they give the child a pose, and a motion subspace S. S is completed to a basis of all twists, whose
// further columns are the directions that the joint locks. The rows J of the inverse take a twist, or the child's error
// of pose, apart into those six. So the joint's own rows move its coordinates on, and the others measure its gap.
#pragma once
#include "articulation/robot.cuh"
#include "maximal/laws.cuh"

// Robots of one topology.
struct Trees {
  const Topology& topology;
  const Axis* axes;
  Int index;
  RobotLanes robot;
  Mask lanes;  // those that take part in the step

  DEVICE Trees(const Fields& f, int kind, Int robots, Mask chosen)
      : topology(f.topology[kind]),
        axes(f.axis + topology.first_axis),
        index(robots),
        robot(gather(f.robot, robots)),
        lanes(chosen && gather(f.world_step, robot.world).active != 0) {}
  DEVICE Trees(const Fields& f, Batch slots)
      : Trees(f, f.robot_block[slots.first / BLOCK].topology, gather(f.slot_robot, slots.index),
              lane_numbers() + slots.first % BLOCK < f.robot_block[slots.first / BLOCK].count) {}

  DEVICE Int body(int axis) const { return robot.root + axes[axis].body; }
  DEVICE Int slot(const Fields& f, int axis) const { return index * f.scene->dof_slots + axes[axis].dof; }
  // The first axis of the joint that ends with this link's. Frames without links have one child, which comes next.
  DEVICE int first_of(int axis) const {
    while (axes[axis].parent > 0 && axes[axes[axis].parent].link < 0) axis = axes[axis].parent;
    return axis;
  }
  // The last, and an axis's place among its joint's rows.
  DEVICE int link_of(int axis) const {
    while (axes[axis].link < 0) ++axis;
    return axis;
  }
  DEVICE int place_of(int axis) const {
    int place = 0;
    for (int i = first_of(axis); i < axis; ++i) place += axes[i].dof >= 0;
    return place;
  }
};

// The frame of axis 0 or of a link.
DEVICE Anchor anchor_of(const Fields& f, const Tile& tile, const Trees& trees, int axis, float time) {
  Int body = trees.body(axis);
  Vec3 position = -in_lanes(trees.axes[axis].link_position);
  Quat rotation{zero3(), 1.0f};
  if (trees.axes[axis].link < 0) {
    const BodyStateLanes base = gather(f.kinematic_start, trees.robot.root);
    const JointLanes mount = gather(f.joint, max_of(trees.robot.mount, Int(0)));
    const Mask carried = trees.robot.mount >= 0;
    body = select(carried, mount.body_a, Int(-1)), position = select(carried, mount.position_a, base.position);
    rotation = select(carried, mount.rotation_a, base.rotation);
  }
  return anchor_at(f, tile, trees.robot.world, body, position, rotation, time);
}

// Its rows are its degrees of freedom, and then its locks. Twists are at the origin of the child's frame.
struct TreeJoint {
  int dofs, axis[6];
  Int node_a, node_b;
  Vec3 arm_a, arm_b;  // from the centres of mass
  Spatial motion[6], jacobian[6];
  Mask is_angle[6];
  Real position[6], residual[6];  // a lock's is its error
  Real curving;
  Spatial bias;  // what the rows' speeds have beside the child's twist less the parent's
};

template <class Get> DEVICE Vec3 ball_vector(const Trees& trees, const TreeJoint& joint, int row, Get get) {
  Vec3 sum = zero3();
  for (int k = row; k < row + 3; ++k) sum += get(k) * in_lanes(trees.axes[joint.axis[k]].direction);
  return sum;
}

DEVICE Quat ball_turn(const Trees& trees, const TreeJoint& joint, int row) {
  return exact_turn(ball_vector(trees, joint, row, [&](int k) { return joint.position[k]; }));
}

// A joint with no axis, or with one at its end.
DEVICE void complete_plain_basis(TreeJoint& joint, const Basis& frame, bool slides) {
  const Vec3 axes[3] = {frame.z, frame.x, frame.y};
  UNROLL for (int k = 0; k < 6; ++k) {
    const bool is_angle = k % 3 == 0 ? (k == 0) != slides : k > 3;
    joint.motion[k] = joint.jacobian[k] = is_angle ? Spatial{zero3(), axes[k % 3]} : Spatial{axes[k % 3], zero3()};
    joint.is_angle[k] = is_angle ? !Mask{} : Mask{};
  }
}

// Any other, by a QR factorisation. It is made in the parent's axes, so that the locks turn with the parent.
SLOW_PATH void complete_basis(TreeJoint& joint, const Basis& frame) {
  Sym6 left{};  // projects onto the directions that no column has taken yet
  UNROLL for (int i = 0; i < 6; ++i) left(i, i) = 1.0f;
  Real upper[6][6];
  ROLLED for (int k = 0; k < 6; ++k) {
    Spatial longest = zero6();
    Real greatest = 0.0f;
    UNROLL for (int i = 0; i < 6; ++i) {
      const Mask longer = left(i, i) > greatest + LEAST_INDEPENDENCE;  // so that rounding breaks no tie
      longest = select(longer, Spatial{left.three(i, 0), left.three(i, 3)}, longest),
      greatest = select(longer, left(i, i), greatest);
    }
    Spatial column = k < joint.dofs ? to_local(frame, joint.motion[k]) : (1.0f / root(greatest)) * longest;
    Spatial own = left * (left * column);
    const Real size = root(dot(own, own));
    const Spatial unit =
        select(size > square(LEAST_INDEPENDENCE), (1.0f / size) * own, (1.0f / root(greatest)) * longest);
    upper[k][k] = max_of(size, Real(LEAST_INDEPENDENCE));
    column = select(size < LEAST_INDEPENDENCE, (column - own) + upper[k][k] * unit, column);
    joint.motion[k] = to_world(frame, column), joint.jacobian[k] = to_world(frame, unit);
    if (k >= joint.dofs) joint.is_angle[k] = length_squared(unit.angular) > 0.5f;
    for (int i = 0; i < k; ++i) upper[i][k] = dot(joint.jacobian[i], joint.motion[k]);
    UNROLL for (int j = 0; j < 6; ++j) {
      UNROLL for (int i = 0; i <= j; ++i) left(i, j) -= component(unit, i) * component(unit, j);
    }
  }
  ROLLED for (int k = joint.dofs - 1; k >= 0; --k) {
    for (int j = k + 1; j < joint.dofs; ++j) joint.jacobian[k] = joint.jacobian[k] - upper[k][j] * joint.jacobian[j];
    joint.jacobian[k] = (1.0f / upper[k][k]) * joint.jacobian[k];
  }
}

// Finds the rows at the joint's coordinates, and takes one of Newton's steps towards those of the child's true pose.
SLOW_PATH void fit_coordinates(const Trees& trees, int first, int last, Quat parent, Quat child, Vec3 apart,
                               TreeJoint& joint) {
  Vec3 origin = zero3();
  Quat rotation = parent, before = parent;
  for (int i = first, k = 0; i <= last; ++i) {
    const Axis& axis = trees.axes[i];
    origin += rotate(rotation, in_lanes(axis.position)), before = rotation = rotation * in_lanes(axis.rotation);
    if (axis.dof < 0) continue;
    if (axis.kind == AxisKind::HINGE)
      rotation = rotation * turn_about(in_lanes(axis.direction), joint.position[k], joint.residual[k]);
    if (axis.kind == AxisKind::BALL) rotation = rotation * ball_turn(trees, joint, k);
    const Vec3 direction = rotate(rotation, in_lanes(axis.direction));
    const bool slides = axis.kind == AxisKind::SLIDE;
    if (slides) origin += joint.position[k] * direction;
    joint.is_angle[k] = slides ? Mask{} : !Mask{};
    joint.motion[k++] = slides ? Spatial{direction, zero3()} : Spatial{cross(origin, direction), direction};
  }
  const Axis& end = trees.axes[last];
  if (joint.dofs == (end.dof >= 0)) {
    const BasisT<float> own = basis_around(joint.dofs ? end.direction : Float3{0.0f, 0.0f, 1.0f});
    const Basis turned = basis_of(before);
    complete_plain_basis(
        joint, {turned.to_world(in_lanes(own.x)), turned.to_world(in_lanes(own.y)), turned.to_world(in_lanes(own.z))},
        end.kind == AxisKind::SLIDE);
  } else {
    for (int k = 0; k < joint.dofs; ++k) joint.motion[k] = twist_at(joint.motion[k], origin);
    complete_basis(joint, basis_of(parent));
  }

  const Spatial error{apart - origin, rotation_vector(child * inverse(rotation))};
  for (int k = joint.dofs; k < 6; ++k) joint.position[k] = dot(joint.jacobian[k], error);
  for (int k = 0; k < joint.dofs; ++k) {
    const int kind = trees.axes[joint.axis[k]].kind;
    if (kind == AxisKind::BALL) {
      const Vec3 way = ball_vector(trees, joint, k, [&](int i) { return dot(joint.jacobian[i], error); });
      const Vec3 angle = rotation_vector(normalized(ball_turn(trees, joint, k) * exact_turn(way)));
      for (int i = k; i < k + 3; ++i) joint.position[i] = dot(angle, in_lanes(trees.axes[joint.axis[i]].direction));
    } else if (kind != AxisKind::BALL_REST) {
      const Real most = kind == AxisKind::HINGE && joint.dofs > 1 ? MOST_COORDINATE_STEP : INFINITE;
      const auto moved =
          exact_sum(joint.position[k], joint.residual[k] + clamp(dot(joint.jacobian[k], error), -most, most));
      joint.position[k] = moved.sum, joint.residual[k] = moved.error;
    }
  }
}

// What the child's twist, less the parent's, gains in unit time while the bodies and the coordinates keep their speeds.
DEVICE Spatial curvature_of(const Trees& trees, const TreeJoint& joint, const Anchor& a, const Anchor& b) {
  Spatial carrier = twist_at(a.last, joint.arm_a), frame = carrier;
  const Spatial relative = twist_at(b.last, joint.arm_b) - carrier;
  Spatial change{cross(a.last.angular, a.last.linear) + acceleration_at(zero6(), b.last.angular, joint.arm_b).linear,
                 zero3()};
  for (int k = 0; k < joint.dofs; ++k) {
    if (trees.axes[joint.axis[k]].kind != AxisKind::BALL_REST) carrier = frame;
    const Spatial own = dot(joint.jacobian[k], relative) * joint.motion[k];
    change = change - Spatial{cross(carrier.angular, own.linear) + cross(carrier.linear, own.angular),
                              cross(carrier.angular, own.angular)};
    frame = frame + own;
  }
  return change - Spatial{cross(frame.angular, frame.linear), zero3()};
}

// Measures the joint above a link, at this time into the step.
SLOW_PATH void measure_joint(const Fields& f, const Tile& tile, const Trees& trees, int link, float time,
                             TreeJoint& joint) {
  const int first = trees.first_of(link);
  const Anchor a = anchor_of(f, tile, trees, trees.axes[first].parent, time), b = anchor_of(f, tile, trees, link, time);
  joint.node_a = a.node, joint.node_b = b.node, joint.arm_a = a.arm_to(b), joint.arm_b = b.lever, joint.dofs = 0;
  for (int i = first; i <= link; ++i) {
    if (trees.axes[i].dof < 0) continue;
    const DofStepLanes step = gather(f.dof_step, trees.slot(f, i));
    // A wheel may have gone more than half a turn.
    const auto position =
        exact_sum(step.position, step.residual + (trees.axes[i].kind < AxisKind::BALL ? step.ahead : Real(0.0f)));
    joint.position[joint.dofs] = position.sum, joint.residual[joint.dofs] = position.error,
    joint.axis[joint.dofs++] = i;
  }
  // One step is exact for a single axis.
  const int passes = 1 + (joint.dofs > 1);
  ROLLED for (int pass = 0; pass < passes; ++pass)
      fit_coordinates(trees, first, link, a.rotation, b.rotation, joint.arm_a - a.lever, joint);
  const Real curving = joint.curving = curving_time(a, b, solver_counts(f, tile).h);
  joint.bias = curving * curvature_of(trees, joint, a, b) - twist_at(a.carried, joint.arm_a);
  joint.bias.linear +=
      chord_shortfall(a.last.angular, joint.arm_a, curving) - chord_shortfall(b.last.angular, joint.arm_b, curving);
}

DEVICE Real lock_speed(const Fields& f, const Tile& tile, const TreeJoint& joint, int row, const Recovery& how) {
  return closing_speed(joint.position[row], select(joint.is_angle[row], 1.0f, f.scene->meter), how,
                       solver_counts(f, tile).h);
}
