// Reads and pushes a mechanism's bodies and joints, one lane at a time, in the working storage of the solver.
#pragma once
#include "mechanisms/mechanism.cuh"
#include "solvers/soft_step/joints/prepare.cuh"
#include "solvers/soft_step/robots/prepare.cuh"

struct MechanismStep {
  int substeps;  // 0 if it takes no part in this step
  float h;
  int is_touched;  // something else may push one of its members
  int first_row;   // of the list of those that act in this substep, or -1
  int is_weighed;  // their laws have been finished in this substep
};

// Where a member's state is.
struct MemberStep {
  int word;  // of a link: that of its lane in its robot's head, counted from the tile's first. Else -1
  int axis;
  int item;  // of a free body that the solver moves: its place in `motion`. Else -1
  int node;
  Response response;  // of such a body, in this substep
  Screw impulse;      // that it has yet to be given
};

DEVICE MechanismStep& step_of(const Fields& f, int index) {
  return *scratch_at<MechanismStep, MECHANISM_STEP_WIDTH>(f.mechanism_step, index);
}
DEVICE MemberStep& member_step(const Mechanism& m, int member) {
  return scratch_at<MemberStep, MEMBER_STEP_WIDTH>(m.f.member_step, m.own.first_member_slot)[member];
}

DEVICE float* robot_words(const Fields& f, const Tile& tile) {
  return f.robot_word + uint64(tile.first_robot_word) * BLOCK;
}

struct RobotLane {
  int lane;
  RobotHead& head;

  DEVICE RobotLane(const Mechanism& m, const Tile& tile, int member)
      : lane(member_step(m, member).word % LANES),
        head(*reinterpret_cast<RobotHead*>(robot_words(m.f, tile) + (member_step(m, member).word - lane))) {}
  DEVICE Frame& frame(int axis) const { return reinterpret_cast<Frame*>(&head + 1)[axis]; }
  DEVICE float operator()(const Column<Real>& column) const { return column.at<float>(lane); }
  DEVICE Float3 vector(const Column<Vec3>& column) const { return column.at<Float3>(lane); }
  DEVICE Screw screw(const Column<Spatial>& column) const { return column.at<Screw>(lane); }
  DEVICE void add(Column<Real>& column, float amount) const { column.put(lane, (*this)(column) + amount); }
};

struct BodyLane {
  int lane;
  const Motion& motion;

  DEVICE BodyLane(const Mechanism& m, int member)
      : lane(member_step(m, member).item % LANES),
        motion(lane_major<Motion, MOTION_WIDTH>(m.f.motion, member_step(m, member).item - lane)) {}
};

DEVICE Screw& node_velocity(const Fields& f, int node) {
  return *reinterpret_cast<Screw*>(f.node_line + uint64(node) * NODE_LINE_WIDTH);
}

// Returns whether the member has contacts or joints that act on it.
DEVICE bool find_member(const Mechanism& m, const Tile& tile, int member) {
  const Fields& f = m.f;
  const int body = m.body(member), flags = f.body_flags[body];
  MemberStep& step = member_step(m, member) = {-1, 0, -1, tile.node_of(body), {}, {}};
  m.member_state(member) = m.stored(member);
  if (has(flags, BodyFlag::LINK)) {
    const int home = f.link[body].lane_slot, slot = are_lanes_sorted(f, tile) ? f.sorted_slot[home] : home;
    const RobotHead& head = robots_at(f, tile, slot - slot % LANES).head;
    step.word = int(reinterpret_cast<const float*>(&head) - robot_words(f, tile)) + slot % LANES;
    step.axis = f.link[body].axis;
    return RobotLane(m, tile, member).frame(0).colors.at<int>(slot % LANES);
  }
  if (has(flags, UNSOLVED)) return false;
  step.item = tile.first_node + upper_bound(f.free_body + tile.first_free_body, tile.free_bodies, body) - 1;
  const BodyLane free(m, member);
  return free.motion.contacts.at<int>(free.lane) || has(flags, BodyFlag::JOINTED);
}

// A link's pivot is the origin of its frame, where the articulated-body algorithm has its twist.
DEVICE void place_link(const Mechanism& m, const Tile& tile, int member) {
  const Fields& f = m.f;
  const RobotLane robot(m, tile, member);
  const int axis = member_step(m, member).axis;
  const Frame& frame = robot.frame(axis);
  const BodyState base = robot.head.base.at<BodyState>(robot.lane);
  const Float3 pivot = robot.vector(robot.head.pivot);
  const Float3 place =
      axis ? f.axis[f.topology[f.robot[m.robot(member)].topology].first_axis + axis].link_position : -pivot;
  MemberState& state = m.member_state(member);
  state.rotation = frame.rotation.at<Rotation>(robot.lane), state.twist = robot.screw(frame.twist);
  state.pivot = (base.position - m.near()) + (base.residual + rotate(base.rotation, pivot)) +
                (robot.vector(robot.head.shift) + robot.vector(frame.origin));
  state.position = state.pivot + rotate(state.rotation, place);
}

SLOW_PATH void place_body(const Mechanism& m, const Tile& tile, int member, float time) {
  const Fields& f = m.f;
  const int body = m.body(member);
  MemberState& state = m.member_state(member) = m.stored(member);
  if (member_step(m, member).item >= 0) {
    const BodyLane free(m, member);
    state.pivot += free.motion.shift.at<Float3>(free.lane);
    state.rotation = free.motion.turn.at<Rotation>(free.lane) * state.rotation;
    state.twist = node_velocity(f, member_step(m, member).node);
    // One with contacts keeps the inertia of the step's start, as they do.
    Response& response = member_step(m, member).response = f.node_response[member_step(m, member).node];
    if (!free.motion.contacts.at<int>(free.lane) &&
        !has(state.flags, BodyFlag::LOCKED_ABOUT_X | BodyFlag::LOCKED_ABOUT_Y | BodyFlag::LOCKED_ABOUT_Z) &&
        time > 0.0f)
      response.inverse_inertia =
          from_principal(basis_of(state.rotation * f.body[body].axes), reciprocals(f.body[body].moments));
  } else if (has(state.flags, BodyFlag::KINEMATIC)) {
    const JointSide start =
        lane(side_at_start(f, tile, m.own.world, in_lanes(m.near()), body, zero3(), {zero3(), 1.0f}), 0);
    state.pivot = start.center + time * start.linear, state.twist = {start.linear, start.angular};
    state.rotation = from_rotation_vector(time * start.angular) * start.rotation;
  }
  state.position = state.pivot - rotate(state.rotation, f.body[body].center);
}

DEVICE void load_state(const Mechanism& m, const Tile& tile, float time) {
  for (int i = 1; i < m.type.stepped_members; ++i)
    member_step(m, i).word >= 0 ? place_link(m, tile, i) : place_body(m, tile, i, time);
  for (int i = 0; i < m.type.stepped_freedoms; ++i) {
    const Freedom& freedom = m.freedom(i);
    if (freedom.dof < 0) continue;
    const RobotLane robot(m, tile, freedom.member);
    const FrameDof& dof = robot.frame(freedom.axis).dof;
    m.freedom_state(i) = {robot(dof.position), robot(dof.residual), robot(dof.speed), 0.0f, 0.0f};
  }
}

// The change of a free body's twist.
DEVICE Screw body_response(const Mechanism& m, int member, const Screw& impulse) {
  const Response& response = member_step(m, member).response;
  return {response.inverse_mass * impulse.linear, response.inverse_inertia * impulse.angular};
}

// A free body's velocity changes at once, and not again by a warm start. A robot's does when it is next solved.
DEVICE void push_member(const Mechanism& m, const Tile& tile, int member, const Screw& impulse) {
  const MemberStep& step = member_step(m, member);
  if (step.word >= 0) {
    const RobotLane robot(m, tile, member);
    FrameLink& link = robot.frame(step.axis).link;
    const Screw central = impulse.wrench_from(-robot.vector(link.arm));
    link.applied.put(robot.lane, robot.screw(link.applied) + central);
    link.coasting.put(robot.lane, robot.screw(link.coasting) + central);
    // The energy check has counted the first half of the substep's work already.
    if (robot.head.checks_energy.at<int>(robot.lane))
      robot.add(robot.head.allowed_energy, 0.5f * impulse.power(m.member_state(member).twist));
    return;
  }
  const Screw change = body_response(m, member, impulse);
  Twist& unconstrained = m.f.node_unconstrained[step.node];
  node_velocity(m.f, step.node) += change;
  unconstrained.linear += change.linear, unconstrained.angular += change.angular;
}

DEVICE void push_length(const Mechanism& m, int index, float impulse, bool is_motor) {
  const int first = m.length(index).first_term, end = first + m.length(index).term_count;
  for (int at = first; at < end; ++at) {
    const Term& term = m.term(at);
    if (term.freedom < 0) continue;
    if (term.site >= 0) {
      member_step(m, m.site(term.site).member).impulse += impulse * m.wrench(at);
    } else {
      FreedomState& joint = m.freedom_state(term.freedom);
      (is_motor ? joint.motor_impulse : joint.impulse) += term.coefficient * impulse;
    }
  }
}

// Impulses are summed first, because the solver's storage is slow to reach one lane at a time.
SLOW_PATH void deliver_impulses(const Mechanism& m, const Tile& tile) {
  for (int i = 1; i < m.type.stepped_members; ++i) {
    Screw& impulse = member_step(m, i).impulse;
    if (m.member(i).is_pushed && impulse.power(impulse) != 0.0f) push_member(m, tile, i, impulse);
    impulse = {};
  }
  for (int i = 0; i < m.type.stepped_freedoms; ++i) {
    FreedomState& joint = m.freedom_state(i);
    if (m.freedom(i).dof < 0 || (joint.impulse == 0.0f && joint.motor_impulse == 0.0f)) continue;
    const RobotLane robot(m, tile, m.freedom(i).member);
    FrameDof& dof = robot.frame(m.freedom(i).axis).dof;
    robot.add(dof.passive_impulse, joint.impulse + joint.motor_impulse);
    if (uses(m.f, Feature::MOTOR_CURVES)) robot.add(dof.motor_impulse, joint.motor_impulse);
    joint.impulse = joint.motor_impulse = 0.0f;
  }
}

// With all impulses so far, but the Jacobian of the substep's start.
DEVICE float present_speed(const Mechanism& m, const Tile& tile, int index) {
  const Length& length = m.length(index);
  float speed = m.length_state(index).carried_speed;
  for (int at = length.first_term; at < length.first_term + length.term_count; ++at) {
    const Term& term = m.term(at);
    if (term.freedom < 0) continue;
    const Freedom& freedom = m.freedom(term.freedom);
    if (const MemberStep& step = member_step(m, freedom.member); step.word < 0) {
      if (step.item >= 0) speed += m.wrench(at).power(node_velocity(m.f, step.node));
      continue;
    }
    const RobotLane robot(m, tile, freedom.member);
    const Frame& frame = robot.frame(freedom.axis);
    speed += term.site < 0 ? term.coefficient * robot(frame.dof.speed) : m.wrench(at).power(robot.screw(frame.twist));
  }
  return speed;
}
