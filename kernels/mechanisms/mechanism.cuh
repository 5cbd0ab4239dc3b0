// One mechanism, as its stages see it. Mechanisms are irregular, so a thread takes a whole one and works on single
// values. docs/design/mechanisms.md explains the terms.
//
// Positions are taken from where member 1 is at the start of the step, so a tendon far from its world's origin is
// measured as finely as any.
#pragma once
#include "core/bodies.cuh"

// A twist or a wrench of single values: see core/spatial.cuh.
struct Screw {
  Float3 linear, angular;

  friend DEVICE Screw operator+(const Screw& a, const Screw& b) { return {a.linear + b.linear, a.angular + b.angular}; }
  friend DEVICE Screw operator*(float s, const Screw& a) { return {s * a.linear, s * a.angular}; }
  DEVICE void operator+=(const Screw& b) { *this = *this + b; }
  DEVICE float power(const Screw& twist) const { return dot(linear, twist.linear) + dot(angular, twist.angular); }
  DEVICE Screw twist_at(Float3 arm) const { return {linear + cross(angular, arm), angular}; }
  DEVICE Screw wrench_from(Float3 arm) const { return {linear, angular + cross(arm, linear)}; }
};

using Rotation = QuatT<float>;

struct MemberState {
  Float3 position;  // of its prim frame
  Rotation rotation;
  Float3 pivot;  // the point that its twist and its wrenches are about
  Screw twist;
  int flags;
};

struct FreedomState {
  float position, residual, speed;
  float impulse, motor_impulse;  // that a solver has yet to give it
};

struct LengthState {
  float value, speed;
  float carried_speed;  // the part of `speed` that comes from kinematic bodies
  float actuation;      // the force of all its actuators
  int is_disabled;      // as one of its bodies is
};

template <class Struct, int WORDS> DEVICE Struct* scratch_at(float* words, int first) {
  static_assert(sizeof(Struct) == 4 * WORDS, "the field table gives this struct another number of words");
  return reinterpret_cast<Struct*>(words) + first;
}

// A site where it is now.
struct Placement {
  Float3 position;
  Rotation rotation;

  DEVICE Float3 to_local(Float3 point) const { return rotate(inverse(rotation), point - position); }
  DEVICE Float3 to_world(Float3 point) const { return position + rotate(rotation, point); }
};

struct Mechanism {
  const Fields& f;
  const MechanismSpan& own;
  const MechanismType& type;

  DEVICE Mechanism(const Fields& fields, int index)
      : f(fields), own(fields.mechanism[index]), type(fields.mechanism_type[own.type]) {}

  DEVICE const Member& member(int i) const { return f.member[type.first_member + i]; }
  DEVICE const Site& site(int i) const { return f.site[type.first_site + i]; }
  DEVICE const Freedom& freedom(int i) const { return f.freedom[type.first_freedom + i]; }
  DEVICE const Length& length(int i) const { return f.length[type.first_length + i]; }
  DEVICE const Term& term(int i) const { return f.term[type.first_term + i]; }
  DEVICE const MechanismRow& row(int i) const { return f.mechanism_row[type.first_mechanism_row + i]; }
  DEVICE const Transmission& transmission(int i) const { return f.transmission[type.first_transmission + i]; }
  DEVICE const int* listed(int first) const { return f.listed + type.first_listed + first; }
  DEVICE int actuator_count() const { return type.transmission_count; }

  DEVICE int body(int member) const { return f.member_body[own.first_member_slot + member]; }
  DEVICE Actuator& actuator(int i) const { return f.actuator[own.first_actuator + i]; }
  DEVICE ActuatorState& actuator_state(int i) const { return f.actuator_state[own.first_actuator + i]; }
  DEVICE const Tendon& tendon(int i) const { return f.tendon[own.first_tendon + i]; }
  DEVICE float& row_force(int i) const { return f.row_force[own.first_row_slot + i]; }
  DEVICE MemberState& member_state(int i) const {
    return scratch_at<MemberState, MEMBER_STATE_WIDTH>(f.member_state, own.first_member_slot)[i];
  }
  DEVICE FreedomState& freedom_state(int i) const {
    return scratch_at<FreedomState, FREEDOM_STATE_WIDTH>(f.freedom_state, own.first_freedom_slot)[i];
  }
  DEVICE LengthState& length_state(int i) const {
    return scratch_at<LengthState, LENGTH_STATE_WIDTH>(f.length_state, own.first_length_slot)[i];
  }
  // What a unit force along its length does to a term's member, about that one's pivot.
  DEVICE Screw& wrench(int term) const {
    return scratch_at<Screw, TERM_WRENCH_WIDTH>(f.term_wrench, own.first_term_slot)[term];
  }

  DEVICE int robot(int member) const { return f.slot_robot[f.link[body(member)].lane_slot]; }
  DEVICE uint64 dof_slot(int i) const { return uint64(robot(freedom(i).member)) * f.scene->dof_slots + freedom(i).dof; }

  DEVICE Placement placed(int i) const {
    const MemberState& on = member_state(site(i).member);
    return {on.position + rotate(on.rotation, site(i).position), on.rotation * site(i).rotation};
  }

  DEVICE Float3 near() const { return f.state[body(1)].position; }
  // From the origin of the mechanism's world to that of a body's. A body that all worlds share is kept in world 0.
  DEVICE Float3 origin_of(int of_body) const {
    return f.world[f.body[of_body].world].origin - f.world[own.world].origin;
  }
  // Its own frame, about its world's origin. It follows a clone, and then stays where it is.
  DEVICE Placement frame() const {
    const BodyState& loaded = f.loaded_state[body(1)];
    return {loaded.position + rotate(loaded.rotation, type.position), loaded.rotation * type.rotation};
  }

  DEVICE MemberState ground() const {
    const Placement own_frame = frame();
    return {own_frame.position - near(), own_frame.rotation, own_frame.position - near(), {}, 0};
  }
  // As the last step, or a write since then, has left it.
  DEVICE MemberState stored(int member) const {
    const int index = body(member);
    const BodyState& state = f.state[index];
    const Float3 position = (state.position - near()) + (state.residual + origin_of(index));
    return {position, state.rotation, position + rotate(state.rotation, f.body[index].center),
            Screw{state.linear, state.angular}, f.body_flags[index]};
  }
};
