// The laws of a mechanism's rows. Each gives the impulse p along its length in a substep h, at the final speed v:
//
//   p = clamp(impulse - damping v, lower, upper).
//
// Limits, friction and equalities are MuJoCo's soft constraints: see core/impedance.cuh.
#pragma once
#include "core/impedance.cuh"
#include "mechanisms/mechanism.cuh"

template <class R, class I> struct RowLawT {
  R impulse, damping, lower, upper;
  R spring;         // h^2 k, of which a solver adds to the damping as much as stability needs
  R other_share;    // of the other length, in the row's Jacobian
  I is_per_weight;  // the impulse and the damping are yet to be divided by the row's inverse mass

  DEVICE auto acts() const { return lower < upper; }
};
using RowLaw = RowLawT<float, int>;

// A soft constraint asks for an acceleration, which takes a solver that converges. Any other is better served by the
// spring and the damper that bear a load alike.
enum class Softening { ACCELERATION, SPRING };

template <Softening AS>
SLOW_PATH RowLaw soft_constraint(const MechanismRow& row, float error, float size, float speed, float h) {
  const int is_per_weight = !(row.inverse_weight > 0.0f);
  if (AS == Softening::SPRING) {
    const SoftPull<float> by_error = soft_pull(row, 1.0f, size, 0.0f, h),
                          by_speed = soft_pull(row, 0.0f, size, 1.0f, h);
    const float pull = by_error.damping * by_error.target;
    return {pull * error, by_speed.damping * (1.0f - by_speed.target), -INFINITE, INFINITE, -h * pull, 0.0f,
            is_per_weight};
  }
  const SoftPull<float> pull = soft_pull(row, error, size, speed, h);
  return {pull.damping * pull.target, pull.damping, -INFINITE, INFINITE, 0.0f, 0.0f, is_per_weight};
}

// The nearer of a row's two limits.
struct LimitGap {
  float gap, side;  // the side is 1 for the lower one
};

DEVICE LimitGap limit_gap(const Mechanism& m, const MechanismRow& row) {
  float value = m.length_state(row.length).value, lower, upper;
  if (row.kind == RowKind::JOINT_LIMIT) {
    const Dof& dof = m.f.dof[m.dof_slot(row.item)];
    lower = dof.lower, upper = dof.upper;
  } else {
    const Tendon& tendon = m.tendon(row.item);
    value += tendon.offset, lower = tendon.limit[0] + row.lower, upper = tendon.limit[1] + row.upper;
  }
  return value - lower < upper - value ? LimitGap{value - lower - row.margin, 1.0f}
                                       : LimitGap{upper - value - row.margin, -1.0f};
}

template <Softening AS> DEVICE RowLaw limit_law(const Mechanism& m, const MechanismRow& row, float h) {
  const LimitGap limit = limit_gap(m, row);
  const float speed = m.length_state(row.length).speed;
  const float stiffness = row.kind == RowKind::TENDON_LIMIT ? row.scale * m.tendon(row.item).limit_stiffness : 0.0f;
  RowLaw law{};
  if (stiffness > 0.0f && limit.gap + 2.0f * h * min_of(limit.side * speed, 0.0f) < 0.0f) {
    law.impulse = -h * stiffness * limit.side * limit.gap, law.damping = h * h * stiffness;
  } else if (limit.gap < 0.0f && row.solref[0] != 0.0f) {
    law = soft_constraint<AS>(row, limit.side * limit.gap, limit.gap, speed, h);
  } else {
    return law;
  }
  law.lower = limit.side > 0.0f ? 0.0f : -INFINITE, law.upper = limit.side > 0.0f ? INFINITE : 0.0f;
  return law;
}

// The spring is slack between its two rest lengths. Armature resists a change of speed as a damper would a speed.
DEVICE RowLaw spring_law(const Mechanism& m, const MechanismRow& row, float h) {
  const Tendon& tendon = m.tendon(row.item);
  if (tendon.stiffness == 0.0f && tendon.damping == 0.0f && tendon.armature == 0.0f) return {};
  const LengthState& length = m.length_state(row.length);
  const float value = (length.value + tendon.offset) - tendon.rest_length;
  const float stretch = value - clamp(value, row.lower, row.upper);
  const float stiffness = stretch != 0.0f || row.lower == row.upper ? row.scale * tendon.stiffness : 0.0f;
  return {tendon.armature * length.speed - h * stiffness * stretch,
          max_of(h * row.scale * tendon.damping + tendon.armature, 0.0f),
          -INFINITE,
          INFINITE,
          max_of(h * h * stiffness, 0.0f),
          0.0f,
          0};
}

// A kinematic body's own speed is left out, as that of a mocap body is in MuJoCo. It is moved by jumps, which the
// damping would turn into blows.
template <Softening AS> DEVICE RowLaw equality_law(const Mechanism& m, const MechanismRow& row, float h) {
  if (row.item >= 0 && !m.f.equality_active[m.own.first_equality + row.item]) return {};
  const LengthState &own = m.length_state(row.length),
                    other = row.other_length < 0 ? LengthState{} : m.length_state(row.other_length);
  float wanted = 0.0f, slope = 0.0f;
  UNROLL for (int k = 4; k >= 0; --k) {
    slope = slope * other.value + wanted;
    wanted = wanted * other.value + row.polynomial[k];
  }
  const float error = own.value - wanted;
  float squared = row.group_size ? 0.0f : square(error);
  for (int i = 0; i < row.group_size; ++i)
    squared += square(m.length_state(m.row(row.first_of_group + i).length).value);
  const float carried = own.carried_speed - slope * other.carried_speed;
  RowLaw law = soft_constraint<AS>(row, error, root(squared), (own.speed - slope * other.speed) - carried, h);
  law.impulse += law.damping * carried, law.other_share = -slope;
  return law;
}

// For all rows but those of actuators. The lengths must be current.
template <Softening AS> DEVICE RowLaw row_law(const Mechanism& m, const MechanismRow& row, float h) {
  if (row.kind == RowKind::SPRING) return spring_law(m, row, h);
  if (row.kind == RowKind::EQUALITY) return equality_law<AS>(m, row, h);
  if (row.kind != RowKind::FRICTION) return limit_law<AS>(m, row, h);
  RowLaw law = soft_constraint<AS>(row, 0.0f, 0.0f, m.length_state(row.length).speed, h);
  law.lower = -h * row.scale, law.upper = h * row.scale;
  return law;
}

// A spring is only as implicit as stability needs, because that damps: a soft one stays as lively as it was authored.
template <class R, class I> DEVICE void weigh(RowLawT<R, I>& law, R inverse_mass) {
  law.damping += law.spring * min_of(SPRING_CAUTION * law.spring * inverse_mass, R(1.0f));
  const R mass = select(inverse_mass > LEAST_INVERSE_MASS, 1.0f / inverse_mass, R(0.0f));
  const R scale = select(law.is_per_weight != 0, mass, R(1.0f));
  law.impulse = scale * law.impulse, law.damping = scale * law.damping;
}
