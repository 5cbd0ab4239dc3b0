// The acceleration (dJ/dt) v that a length has although no impulse acts, because its bodies turn. Connections, welds,
// armature and the friction of a free joint resist it like any other.
#pragma once
#include "mechanisms/lengths.cuh"
#include "solvers/soft_step/mechanisms/members.cuh"

// Of a member's pivot. A link's twist turns with the frames above it. A free body's rows see its mean velocity, and so
// all its precession but half a substep's in each step. They see none of a swinging body's, which comes after them.
DEVICE Screw drift_of_member(const Mechanism& m, const Tile& tile, int member, int freedom) {
  const MemberState& state = m.member_state(member);
  if (member_step(m, member).word < 0) {
    if (member_step(m, member).item < 0 || !has(state.flags, BodyFlag::GYROSCOPIC)) return {};
    const BodyLane free(m, member);
    const bool swings = has(state.flags, BodyFlag::JOINTED) && !free.motion.contacts.at<int>(free.lane);
    const float unseen = swings ? 1.0f : tile.substep ? 0.0f : 0.5f;
    const Body& body = m.f.body[m.body(member)];
    const Rotation axes = state.rotation * body.axes;
    const Float3 spin = rotate(inverse(axes), state.twist.angular);
    return {{}, body_response(m, member, {{}, rotate(axes, unseen * cross(body.moments * spin, spin))}).angular};
  }
  const RobotLane robot(m, tile, member);
  Screw drift{};
  Float3 arm{};
  for (; m.freedom(freedom).component < 0 && m.freedom(freedom).parent >= 0; freedom = m.freedom(freedom).parent) {
    const Frame& frame = robot.frame(m.freedom(freedom).axis);
    const Screw own = robot.screw(frame.twist);
    const Screw above = robot.screw(robot.frame(m.freedom(m.freedom(freedom).parent).axis).twist);
    const Float3 offset = robot.vector(frame.offset), swing = own.linear - above.linear;
    const Screw added{cross(above.angular, 2.0f * swing - cross(above.angular, offset)),
                      cross(above.angular, own.angular)};
    drift += added.twist_at(arm), arm += offset;
  }
  return drift;
}

SLOW_PATH float drift_of(const Mechanism& m, const Tile& tile, const Length& own) {
  return drift_of(m, own, [&](int member, int freedom) { return drift_of_member(m, tile, member, freedom); });
}
