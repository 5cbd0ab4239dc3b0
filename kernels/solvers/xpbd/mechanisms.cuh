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
  law.damping = min_of(law.damping, 1.0f / max_of(inverse_mass, LEAST_INVERSE_MASS)) + law.spring;
}

STAGE void project_mechanism(const Fields& f, const Tile& tile, int index) {
  if (!takes_step(f, index)) return;
  const Mechanism m(f, index);
  for (int i = 0; i < m.type.mechanism_row_count; ++i) {
    RowLaw& law = row_laws(f)[m.own.first_row_slot + i];
    if (!law.acts()) continue;
    const MechanismRow& row = m.row(i);
    float speed = carried_speed_of(m, row, law), inverse_mass = 0.0f;
    for_each_term(
        m, tile, row, law,
        [&](uint64 slot, float share) {
          speed += share * f.dof_step[slot].speed, inverse_mass += square(share) * f.dof_coupling[slot].inverse_mass;
        },
        [&](int node, const Screw& wrench) {
          speed += wrench.power(node_screw(f.node_twist, node));
          inverse_mass += wrench.power(response_to(f, node, wrench));
        });

    // The bound is loose, so a row that started from zero would lose much of a strong damper or armature. Their share
    // starts from the last impulse, and is corrected only once the trees have been projected and the speeds are true.
    // For the spring's share, that would be unstable.
    float &impulse = row_impulses(m)[i], given = impulse, pace = 1.0f;
    if (!tile.iteration) {
      weigh_row(law, row.kind, inverse_mass);
      const float springy = law.damping > law.spring ? law.spring / law.damping : 1.0f;
      impulse *= 1.0f - springy, given = 0.0f, pace = f.settings->iterations > 1 ? springy : 1.0f;
    }
    const float lacking = (law.impulse - law.damping * (speed + inverse_mass * (impulse - given))) - impulse;
    impulse = clamp(impulse + pace * lacking / (1.0f + law.damping * inverse_mass), law.lower, law.upper) +
              (lacking - lacking);
    const float change = impulse - given;
    for_each_term(
        m, tile, row, law,
        [&](uint64 slot, float share) {
          f.dof_coupling[slot].impulse += share * change;
          f.dof_step[slot].speed += share * change * f.dof_coupling[slot].inverse_mass;
        },
        [&](int node, const Screw& wrench) { push_node(f, node, change * wrench); });
  }
}
