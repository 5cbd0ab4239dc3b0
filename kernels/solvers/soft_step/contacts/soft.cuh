// MuJoCo's soft contacts (Todorov 2014). A point that overlaps has the acceleration a and the force f >= 0 of
//
//   a + b v + d k gap + R f = 0,   R = W (1 - d) / d,
//
// where the impedance d follows the depth and W is the bodies' mean inverse mass. Over a substep h, with the speed v0
// before it, the impulse p = h f, and D = m + h b + T h^2 d k for the implicitness T of add_compliance, that is
//
//   v + (h d k gap - m v0) / D + (R / D) p = 0.
//
// m is 1 in MuJoCo. Gauss-Seidel passes a load on with a delay, which is stable if (R / W) (D - m) / D >= h^2 d k. So m
// is lowered as far as that needs, which leaves the resting depth as it is, and past m = 0 the stiffness is.
//
// That is not enough in a stack or a grasp, which needs the rigid contact's relaxing, substeps and preload. There the
// spring R / (d k) is put in series with a rigid contact: it rests as deep, but is damped more. A contact that is
// stiffer than a rigid one even where it is softest stays rigid.
#pragma once
#include "collision/contact_laws.cuh"
#include "solvers/soft_step/contacts/row.cuh"

struct SoftKind {
  enum : int { NONE, ALONE, IN_SERIES };
};

struct SoftRow {
  Column<Int> kind;
  Column<Real> spring[POINTS];                  // h d k / D; in series, its share of the rigid contact's bias
  Column<Real> inertia[POINTS], speed[POINTS];  // m / D and v0
};

DEVICE SoftRow& soft_row_at(const Fields& f, Batch rows) {
  return lane_major<SoftRow, SOFT_ROW_WIDTH>(f.soft_row, rows.first);
}

// Whether no load comes to the contact through other bodies. A bouncy one may be between two of like mass.
DEVICE Mask stands_alone(const Fields& f, const PairLanes& pair, Mask bouncy) {
  const auto has_few = [&](Int owner) {
    const PaletteLanes palette = gather(f.palette, 2 * owner);
    return palette.pairs == 0 || (bouncy && pair.node_b >= 0 && palette.pairs == 1 && palette.heavier == 0);
  };
  return has_few(pair.owner_a) && has_few(select(pair.node_b < 0, pair.owner_a, pair.owner_b));
}

// Follows add_compliance, and returns each lane's SoftKind. `relative` is the twist at the start of the step, and
// `bias` that of a rigid contact.
template <int N> DEVICE Int add_softness(const Fields& f, const Tile& tile, Row& row, SoftRow& soft_row,
                                         const PairLanes& pair, const MixedLawLanes& law, const ManifoldLanes& manifold,
                                         const Mask (&used)[N], const TwistLanes& relative, Real bias, Real h) {
  // The test for rigidity takes the longest substep, since a contact must not change its kind with its load.
  const Real dt = tile.launch.dt, softest = min_of(law.near_impedance, law.far_impedance);
  const Real longest =
      min_of(dt, select(has(pair.flags, BodyFlag::LINK), 1.0f / ROBOT_SUBSTEP_RATE, 1.0f / MIN_SUBSTEP_RATE));
  const Mask bouncy = is_bouncy(law);
  const Mask soft =
      law.stiffness > 0.0f && (bouncy || square(longest) * softest * law.stiffness < yielding_at(law, softest));
  const Mask alone = soft && stands_alone(f, pair, bouncy), in_series = soft && !alone;
  const Int kind = select(soft, select(alone, int(SoftKind::ALONE), int(SoftKind::IN_SERIES)), Int(SoftKind::NONE));
  soft_row.kind.set(kind);
  if (!any(soft)) return kind;
  const Real given =
      inverse_weight(f, tile, pair.shape_a, pair.node_a) + inverse_weight(f, tile, pair.shape_b, pair.node_b);
  row.spring.set(alone, 1.0f);
  Real evenly[N];
  UNROLL for (int i = 0; i < N; ++i) evenly[i] = select(used[i], 1.0f, 0.0f);
  UNROLL for (int i = 0; i < N; ++i) {
    // The impedance is that of the middle of the step.
    const Real speed = along_normal<N>(row, i, relative), own = row.coupling[symmetric(i, i)].get();
    const Real depth = -(manifold.gaps[i] + (0.5f * dt - manifold.mid_step) * speed), d = impedance_at(law, depth);
    const Real yielding = yielding_at(law, d), weight = select(given > 0.0f, given, own);
    const Real wanted = h * h * d * law.stiffness, stiffness = select(bouncy, wanted, min_of(wanted, yielding));
    const Real damping = h * law.damping + min_of(stiffness, Real(1.0f)) * stiffness;
    const Real inertia = select(bouncy, Real(1.0f), clamp(damping * (yielding / stiffness - 1.0f), 0.0f, 1.0f));
    const Real scale = 1.0f / (inertia + damping);
    Real spring = scale * stiffness / h, compliance = scale * yielding * weight;
    if (any(in_series)) {
      // The spring stiffens with its depth, but only from step to step. It has to settle slowly enough for that.
      const Real deeper = impedance_at(law, (1.0f + DEPTH_PROBE) * depth);
      const Real stiffening = 1.0f + magnitude(yielding * deeper / (yielding_at(law, deeper) * d) - 1.0f) / DEPTH_PROBE;
      const Real rate = min_of(min_of(bias, wanted / (h * damping)), SETTLING / (dt * stiffening));
      const Real rigid = CONTACT_LEAK * max_of(coupled(row.coupling, i, evenly), Real(0.0f)) / bias;
      spring = select(in_series, rate / bias, spring);
      compliance = select(in_series, rate * max_of(h * yielding * weight / wanted - rigid, Real(0.0f)), compliance);
    }
    soft_row.spring[i].set(spring), soft_row.inertia[i].set(scale * inertia), soft_row.speed[i].set(speed);
    row.compliance[i].set(soft, compliance), row.coupling[symmetric(i, i)].set(soft, own + compliance);
  }
  return kind;
}

// How much faster than required a point separates, for the rows that are soft. `rigid` is a rigid contact's allowance.
DEVICE Real soft_excess(const Row& row, const SoftRow& soft, int i, Real speed, Real impulse, Real rigid) {
  const Real gap = row.gap[i].get(), spring = soft.spring[i].get(), yield = row.compliance[i].get() * impulse;
  // Alone, a point that is apart lets go, and is not slowed ahead of its arrival.
  const Real pressed = speed + (spring * gap - soft.inertia[i].get() * soft.speed[i].get()) + yield;
  const Real apart = magnitude(speed) + gap * row.rate.get() + row.coupling[symmetric(i, i)].get() * impulse;
  const Real in_series = speed + select(gap > 0.0f, rigid, spring * (rigid - CONTACT_LEAK * yield)) + yield;
  return select(soft.kind.get() == int(SoftKind::ALONE), select(gap > 0.0f, apart, pressed), in_series);
}
