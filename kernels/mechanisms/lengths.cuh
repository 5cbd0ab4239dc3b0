// The scalar coordinates that tendons, equalities, actuators and sensors act on. Each has a value L and a sparse
// Jacobian, which is a list of terms: a coefficient on a joint's speed, or a wrench w on a body's twist V. So
//
//   dL/dt = sum(coefficient dq) + sum(w . V),
//
// and a force along the length applies that many times each term.
#pragma once
#include "mechanisms/wrapping.cuh"

// A force at a point, and a torque, about the pivot of a term's member.
DEVICE Screw wrench_of(const Mechanism& m, int term, Float3 point, const Screw& load) {
  return load.wrench_from(point - m.member_state(m.site(m.term(term).site).member).pivot);
}

DEVICE void set_term(const Mechanism& m, int term, Float3 point, const Screw& load) {
  m.wrench(term) = wrench_of(m, term, point, load);
}

DEVICE float measure_path(const Mechanism& m, const Length& path) {
  const int end = path.first_term + path.term_count;
  float sum = 0.0f;
  Float3 last = m.placed(m.term(path.first_term).site).position;
  int last_term = path.first_term;
  Screw arriving{};  // what the stretch before it does to the last term
  for (int at = path.first_term + 1; at < end; ++at) {
    const Term& term = m.term(at);
    const Float3 place = m.placed(term.site).position;
    const Wrap way =
        term.wraps ? wrap(m, term, last, m.placed(m.term(at + 1).site).position) : Wrap{true, place, place, 0.0f};
    if (!way.touches) {
      m.wrench(at) = {};
      continue;
    }
    const float stretch = length(way.from - last);
    const Float3 pull = (term.coefficient / max_of(stretch, TINY)) * (way.from - last);
    m.wrench(last_term) = arriving + wrench_of(m, last_term, last, {-pull, {}});
    arriving = wrench_of(m, at, way.from, {pull, {}});
    sum += term.coefficient * (stretch + way.arc), last = way.to, last_term = at;
  }
  m.wrench(last_term) = arriving;
  return sum;
}

// The first site's position and rotation vector in the second one's frame, along the gear. As in MuJoCo, each
// site takes its force where it is.
DEVICE float measure_frame(const Mechanism& m, const Length& gear) {
  const Placement moving = m.placed(m.term(gear.first_term).site), base = m.placed(m.term(gear.first_term + 1).site);
  const Screw load{rotate(base.rotation, gear.linear), rotate(base.rotation, gear.angular)};
  set_term(m, gear.first_term, moving.position, load);
  set_term(m, gear.first_term + 1, base.position, -1.0f * load);
  const float along = dot(load.linear, moving.position - base.position);
  if (length_squared(gear.angular) == 0.0f) return along;
  return along + dot(gear.angular, rotation_vector(inverse(base.rotation) * moving.rotation));
}

// A rod joins the first site to a slider on the second one's Z axis. With the first at (x, y, z) in that frame, the
// slider is at z - (rod^2 - x^2 - y^2)^(1/2).
DEVICE float measure_slider_crank(const Mechanism& m, const Length& crank) {
  const Float3 pin = m.placed(m.term(crank.first_term).site).position;
  const Placement slider = m.placed(m.term(crank.first_term + 1).site);
  const Float3 local = slider.to_local(pin);
  const float along = root(max_of(square(crank.offset) - square(local.x) - square(local.y), 0.0f));
  const float lean = along > 0.0f ? 1.0f / along : 0.0f;
  const Float3 force = rotate(slider.rotation, Float3{lean * local.x, lean * local.y, 1.0f});
  set_term(m, crank.first_term, pin, {force, {}}), set_term(m, crank.first_term + 1, pin, {-force, {}});
  return local.z - along;
}

DEVICE void measure_thrust(const Mechanism& m, const Length& gear) {
  const Placement at = m.placed(m.term(gear.first_term).site);
  const Rotation fixed = m.member_state(0).rotation;
  set_term(m, gear.first_term, at.position,
           {rotate(gear.kind == LengthKind::THRUST ? at.rotation : fixed, gear.linear),
            rotate(gear.kind == LengthKind::FREE_JOINT_IN_PARENT ? fixed : at.rotation, gear.angular)});
}

SLOW_PATH LengthState measure_between_bodies(const Mechanism& m, const Length& length) {
  const int end = length.first_term + length.term_count;
  LengthState state{};
  if (length.kind == LengthKind::PATH) state.value = measure_path(m, length);
  if (length.kind == LengthKind::FRAME) state.value = measure_frame(m, length);
  if (length.kind == LengthKind::SLIDER_CRANK) state.value = measure_slider_crank(m, length);
  if (length.kind >= LengthKind::THRUST) measure_thrust(m, length);
  for (int at = length.first_term; at < end; ++at) {
    const MemberState& member = m.member_state(m.site(m.term(at).site).member);
    const float speed = m.wrench(at).power(member.twist);
    state.speed += speed, state.is_disabled |= has(member.flags, BodyFlag::DISABLED);
    if (has(member.flags, BodyFlag::KINEMATIC | BodyFlag::ANCHORED)) state.carried_speed += speed;
  }
  return state;
}

// In double precision, so that two wheels stay in mesh after any number of turns.
DEVICE LengthState measure_joints(const Mechanism& m, const Length& length) {
  double value = length.offset;
  float speed = 0.0f;
  for (int at = length.first_term; at < length.first_term + length.term_count; ++at) {
    const Term& term = m.term(at);
    const FreedomState& joint = m.freedom_state(term.freedom);
    value += double(term.coefficient) * (double(joint.position) + double(joint.residual));
    speed += term.coefficient * joint.speed;
  }
  return {float(value), speed, 0.0f, 0.0f, 0};
}

// The states of the members and freedoms must be current.
DEVICE void measure_lengths(const Mechanism& m, int count) {
  for (int i = 0; i < count; ++i) {
    const Length& length = m.length(i);
    m.length_state(i) =
        length.kind == LengthKind::JOINTS ? measure_joints(m, length) : measure_between_bodies(m, length);
  }
}

// The acceleration (dJ/dt) v that a length has although no impulse acts, given that of each member's pivot.
// A kinematic body counts as at rest, as a mocap body does in MuJoCo: it is turned by jumps, at any rate.
template <class Drift> DEVICE float drift_of(const Mechanism& m, const Length& own, Drift of_member) {
  float drift = 0.0f;
  Float3 last_place{}, last_velocity{};
  for (int at = own.first_term; at < own.first_term + own.term_count; ++at) {
    const Term& term = m.term(at);
    const int member = m.site(term.site).member;
    const MemberState& state = m.member_state(member);
    const Screw twist = term.freedom >= 0 ? state.twist : Screw{};
    const Float3 place = m.placed(term.site).position, swing = cross(twist.angular, place - state.pivot);
    drift += dot(m.wrench(at).linear, cross(twist.angular, swing));
    if (term.freedom >= 0) drift += m.wrench(at).power(of_member(member, term.freedom));
    // A piece of a path grows as it is swung round.
    const Float3 velocity = twist.linear + swing, piece = place - last_place;
    if (own.kind == LengthKind::PATH && at > own.first_term)
      drift += term.coefficient * length_squared(cross(normalized(piece), velocity - last_velocity)) /
               max_of(length(piece), TINY);
    last_place = place, last_velocity = velocity;
  }
  return drift;
}

// The share of a row's law that acts on a change of speed, as a mass. MuJoCo leaves other tendons' drift alone.
DEVICE float drifting_mass(const Mechanism& m, const MechanismRow& row, float damping) {
  const int kind = m.length(row.length).kind;
  if (kind == LengthKind::JOINTS) return 0.0f;
  if (row.kind == RowKind::SPRING) return m.tendon(row.item).armature;
  return kind != LengthKind::PATH ? damping : 0.0f;
}
