// A mechanism's start of a substep: it measures its lengths, applies its explicit forces, and leaves the law of each
// row.
#pragma once
#include "maximal/responses.cuh"
#include "mechanisms/actuation.cuh"

namespace over {
DEVICE Range active_mechanisms(const Fields& f, const Tile& tile) {
  return solver_counts(f, tile).mechanisms ? mechanisms(f, tile) : Range{0, 0};
}
}  // namespace over

DEVICE bool takes_step(const Fields& f, int index) {
  return f.mechanism_is_active[index] && f.world_step[f.mechanism[index].world].active;
}
DEVICE RowLaw* row_laws(const Fields& f) { return scratch_at<RowLaw, ROW_LAW_WIDTH>(f.row_law, 0); }
DEVICE Screw& node_screw(Twist* field, int node) { return reinterpret_cast<Screw&>(field[node]); }

// The change of a node's twist.
DEVICE Screw response_to(const Fields& f, int node, const Screw& impulse) {
  return {f.node_response[node].inverse_mass * impulse.linear, f.node_response[node].inverse_inertia * impulse.angular};
}

DEVICE void push_node(const Fields& f, int node, const Screw& impulse) {
  node_screw(f.node_twist, node) += response_to(f, node, impulse), node_screw(f.node_load, node) += impulse;
}

// Calls `on_joint(freedom, coefficient)` or `on_body(node, wrench)` for each term of a length that can move.
template <class OnJoint, class OnBody>
DEVICE void for_each_term(const Mechanism& m, const Tile& tile, int length, OnJoint on_joint, OnBody on_body) {
  const int first = m.length(length).first_term, end = first + m.length(length).term_count;
  for (int at = first; at < end; ++at) {
    const Term& term = m.term(at);
    if (term.freedom < 0) continue;
    if (term.site < 0) {
      on_joint(term.freedom, term.coefficient);
    } else if (const int member = m.site(term.site).member; !has(m.member_state(member).flags, BodyFlag::KINEMATIC)) {
      on_body(tile.node_of(m.body(member)), m.wrench(at));
    }
  }
}

// The same for a row. Neighbouring terms on one body are summed first: a path that runs along a body does nothing to
// it.
template <class OnJoint, class OnBody> DEVICE void for_each_term(const Mechanism& m, const Tile& tile,
                                                                 const MechanismRow& row, const RowLaw& law,
                                                                 OnJoint on_joint, OnBody on_body) {
  int last = -1;
  Screw sum{};
  for (int side = 0; side < 1 + (row.other_length >= 0); ++side) {
    const float share = side ? law.other_share : 1.0f;
    for_each_term(
        m, tile, side ? row.other_length : row.length,
        [&](int freedom, float coefficient) { on_joint(m.dof_slot(freedom), share * coefficient); },
        [&](int node, const Screw& wrench) {
          if (node != last && last >= 0) on_body(last, sum), sum = {};
          sum += share * wrench, last = node;
        });
  }
  if (last >= 0) on_body(last, sum);
}

// A soft constraint without an inverse weight takes that of its terms, each with its whole robot behind it.
SLOW_PATH void weigh_by_terms(const Mechanism& m, const Tile& tile, const MechanismRow& row, RowLaw& law) {
  const Fields& f = m.f;
  float inverse_mass = 0.0f;
  for_each_term(
      m, tile, row, law,
      [&](uint64 slot, float share) { inverse_mass += square(share) * f.dof_input[slot].inverse_mass; },
      [&](int node, const Screw& wrench) {
        const Spatial push{in_lanes(wrench.linear), in_lanes(wrench.angular)};
        inverse_mass += has(f.body_flags[tile.body_of(node)], BodyFlag::LINK)
                            ? lane(dot(push, matrix_of(gather(f.link_response, Int(node))) * push), 0)
                            : wrench.power(response_to(f, node, wrench));
      });
  const float mass = inverse_mass > LEAST_INVERSE_MASS ? 1.0f / inverse_mass : 0.0f;
  law.impulse *= mass, law.damping *= mass, law.spring *= mass, law.is_per_weight = 0;
}

DEVICE float carried_speed_of(const Mechanism& m, const MechanismRow& row, const RowLaw& law) {
  const float other = row.other_length < 0 ? 0.0f : m.length_state(row.other_length).carried_speed;
  return m.length_state(row.length).carried_speed + law.other_share * other;
}

STAGE void prepare_mechanism(const Fields& f, const Tile& tile, int index) {
  if (!takes_step(f, index)) return;
  const Mechanism m(f, index);
  atomic_or(&solver_counts(f, tile).mechanisms, 1);
  m.member_state(0) = m.ground();
  for (int i = 1; i < m.type.stepped_members; ++i) m.member_state(i) = m.stored(i);
  begin_actuation(m, solver_counts(f, tile).h);
}

// A member's pivot is its centre of mass.
DEVICE void place_member(const Mechanism& m, const Tile& tile, int member, float time) {
  const Fields& f = m.f;
  const int body = m.body(member), node = tile.node_of(body);
  MemberState& state = m.member_state(member);
  if (has(state.flags, BodyFlag::KINEMATIC)) {
    const Anchor own = anchor_at(f, tile, m.own.world, body, zero3(), {zero3(), 1.0f}, time);
    state.pivot = (of_lane(own.origin, 0) - m.near()) + of_lane(own.center, 0);
    state.rotation = {of_lane(own.rotation.v, 0), lane(own.rotation.w, 0)};
    state.twist = {of_lane(own.carried.linear, 0), of_lane(own.carried.angular, 0)};
  } else {
    const NodePose& pose = f.node_pose[node];
    state.pivot = (pose.origin - m.near()) + pose.center, state.rotation = pose.rotation,
    state.twist = node_screw(f.node_twist, node);
  }
  state.position = state.pivot - rotate(state.rotation, f.body[body].center);
}

struct ActuatorSink {
  const Mechanism& m;
  const Tile& tile;

  DEVICE void adjust_drive(int i, float input, Interval range) const {
    const Transmission& transmission = m.transmission(i);
    const uint64 slot = m.dof_slot(transmission.freedom);
    const Dof& drive = m.f.dof[slot];
    DofPush& push = m.f.dof_push[slot];
    if (transmission.dynamics != Dynamics::NONE)
      push.servo += servo_impulse(m, i, drive, input, solver_counts(m.f, tile).h);
    if (drive.max_force >= UNLIMITED || transmission.shares_drive) return;
    range = servo_range(m, i, drive, range), push.effort[0] = range.lower, push.effort[1] = range.upper;
  }
  DEVICE void push(int length, float impulse) const {
    for_each_term(
        m, tile, length, [&](int freedom, float share) { m.freedom_state(freedom).motor_impulse += share * impulse; },
        [&](int node, const Screw& wrench) { push_node(m.f, node, impulse * wrench); });
  }
  DEVICE void start_row(int row, const RowLaw& law) const { row_laws(m.f)[m.own.first_row_slot + row] = law; }
};

template <Softening AS> DEVICE void linearize(const Fields& f, const Tile& tile, int index) {
  if (!takes_step(f, index)) return;
  const Mechanism m(f, index);
  const float h = solver_counts(f, tile).h;
  for (int i = 1; i < m.type.stepped_members; ++i) place_member(m, tile, i, substep_start(f, tile));
  for (int i = 0; i < m.type.stepped_freedoms; ++i) {
    if (m.freedom(i).dof < 0) continue;
    const DofStep& dof = f.dof_step[m.dof_slot(i)];
    const auto position = exact_sum(dof.position, dof.residual + dof.ahead);
    m.freedom_state(i) = {position.sum, position.error, dof.speed, 0.0f, 0.0f};
  }
  measure_lengths(m, m.type.stepped_lengths);
  for (int i = 1; i < m.type.stepped_members; ++i) {
    const int flags = m.member_state(i).flags;
    if (has_passive_load(m.member(i)) && !has(flags, UNSOLVED))
      push_node(f, tile.node_of(m.body(i)), passive_impulse(m, i, !has(flags, BodyFlag::LINK), h));
  }
  for (int i = 0; i < m.type.mechanism_row_count; ++i) {
    const MechanismRow& row = m.row(i);
    RowLaw& law = row_laws(f)[m.own.first_row_slot + i] = {};
    if (row.kind == RowKind::ACTUATOR) continue;
    if (!m.length_state(row.length).is_disabled) law = row_law<AS>(m, row, h);
    if (!law.acts()) row_impulses(m)[i] = 0.0f;
    const float mass = law.acts() ? drifting_mass(m, row, AS == Softening::SPRING ? 0.0f : law.damping) : 0.0f;
    if (mass > 0.0f) law.impulse -= h * mass * drift_of(m, m.length(row.length), [](int, int) { return Screw{}; });
    if (law.acts() && law.is_per_weight) weigh_by_terms(m, tile, row, law);
  }
  linearize_actuators(m, ActuatorSink{m, tile}, h), bound_motors(m, h);
  for (int i = 0; i < m.type.stepped_freedoms; ++i) {
    if (m.freedom(i).dof >= 0) f.dof_push[m.dof_slot(i)].motor += m.freedom_state(i).motor_impulse;
  }
}

STAGE void commit_mechanism(const Fields& f, const Tile& tile, int index) {
  if (takes_step(f, index)) commit_actuation(Mechanism(f, index), solver_counts(f, tile).h);
}
