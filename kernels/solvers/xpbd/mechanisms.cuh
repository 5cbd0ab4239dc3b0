// Projects a mechanism's rows, one after another. Impulses on joints wait for the projection of their trees, which
// comes next. Until then a bound on each joint's response stands in for it.
#pragma once
#include "maximal/mechanisms.cuh"

STAGE void linearize_mechanism(const Fields& f, const Tile& tile, int index) {
  linearize<Softening::SPRING>(f, tile, index);
}

// A constraint's damper would use up the few iterations, and leave none for its spring. Those damp enough by
// themselves.
DEVICE void weigh_row(RowLaw& law, int kind, float inverse_mass) {
  if (kind == RowKind::SPRING || kind == RowKind::ACTUATOR || law.spring == 0.0f) return weigh(law, inverse_mass);
  const float mass = 1.0f / max_of(inverse_mass, LEAST_INVERSE_MASS), scale = law.is_per_weight ? mass : 1.0f;
  law.impulse *= scale, law.damping = min_of(scale * law.damping, mass) + scale * law.spring;
}

STAGE void project_mechanism(const Fields& f, const Tile& tile, int index) {
  if (!takes_step(f, index)) return;
  const Mechanism m(f, index);
  for (int i = 0; i < m.type.mechanism_row_count; ++i) {
    RowLaw& law = row_laws(f)[m.own.first_row_slot + i];
    if (!law.acts()) continue;
    const MechanismRow& row = m.row(i);
    const auto for_each = [&](auto on_joint, auto on_body) {
      for (int side = 0; side < 1 + (row.other_length >= 0); ++side) {
        const float share = side ? law.other_share : 1.0f;
        for_each_term(
            m, tile, side ? row.other_length : row.length,
            [&](int freedom, float coefficient) { on_joint(m.dof_slot(freedom), share * coefficient); },
            [&](int node, const Screw& wrench) { on_body(node, share * wrench); });
      }
    };
    // Neighbouring terms on one body are summed first: a path that runs along a body does nothing to it.
    float speed = carried_speed_of(m, row, law), inverse_mass = 0.0f;
    int last = -1;
    Screw sum{};
    const auto count_sum = [&] { inverse_mass += last < 0 ? 0.0f : sum.power(response_to(f, last, sum)), sum = {}; };
    for_each(
        [&](uint64 slot, float share) {
          speed += share * f.dof_step[slot].speed, inverse_mass += square(share) * f.dof_coupling[slot].inverse_mass;
        },
        [&](int node, const Screw& wrench) {
          if (node != last) count_sum();
          speed += wrench.power(node_screw(f.node_twist, node)), sum += wrench, last = node;
        });
    count_sum();

    float& impulse = row_impulses(m)[i];
    if (!tile.iteration) weigh_row(law, row.kind, inverse_mass), impulse = 0.0f;
    const float lacking = (law.impulse - law.damping * speed) - impulse;
    const float change = clamp(impulse + lacking / (1.0f + law.damping * inverse_mass), law.lower, law.upper) -
                         impulse + (lacking - lacking);
    impulse += change;
    for_each(
        [&](uint64 slot, float share) {
          f.dof_coupling[slot].impulse += share * change;
          f.dof_step[slot].speed += share * change * f.dof_coupling[slot].inverse_mass;
        },
        [&](int node, const Screw& wrench) { push_node(f, node, change * wrench); });
  }
}
