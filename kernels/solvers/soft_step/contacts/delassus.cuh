// A contact's Delassus matrix K = J M^-1 J^T, which maps impulses at its points to their velocities. With W the 6 x 6
// block of both sides at the contact, K_ij = n_i . W n_j, for the rows n_i = (0, 0, 1, y_i, -x_i, 0).
#pragma once
#include "collision/materials.cuh"
#include "solvers/soft_step/contacts/row.cuh"

// K has a rank of at most three: a normal force and two moments. Made conjugate under K, each such pattern d adds
// d d^T / (d^T K d) to the pseudo-inverse. Points on a line or in one spot have fewer patterns.
DEVICE void invert_coupling(Row& row, const Mask (&used)[POINTS]) {
  Real patterns[3][POINTS], responses[3][POINTS], masses[3], inverse[10] = {}, spread = 0.0f;
  UNROLL for (int i = 0; i < POINTS; ++i) {
    patterns[0][i] = select(used[i], 1.0f, 0.0f), patterns[1][i] = patterns[0][i] * row.x[i].get(),
    patterns[2][i] = patterns[0][i] * row.y[i].get();
    spread += square(patterns[1][i]) + square(patterns[2][i]);
  }
  const auto inner = [](const Real(&a)[POINTS], const Real(&b)[POINTS]) {
    return (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3]);
  };
  UNROLL for (int p = 0; p < 3; ++p) {
    UNROLL for (int earlier = 0; earlier < p; ++earlier) {
      const Real share = inner(patterns[p], responses[earlier]) * masses[earlier];
      UNROLL for (int i = 0; i < POINTS; ++i) patterns[p][i] -= share * patterns[earlier][i];
    }
    UNROLL for (int i = 0; i < POINTS; ++i) responses[p][i] = coupled(row.coupling, i, patterns[p]);
    const Real inverse_mass = inner(patterns[p], responses[p]), extent = inner(patterns[p], patterns[p]);
    const Mask independent = (p ? extent > FLAT_PATCH * spread : extent > 0.0f) &&
                             inverse_mass > STIFF_PATTERN * extent * row.coupling[0].get();
    masses[p] = select(independent, 1.0f / inverse_mass, Real(0.0f));
    UNROLL for (int j = 0; j < POINTS; ++j) {
      const Real scaled = masses[p] * patterns[p][j];
      UNROLL for (int i = 0; i <= j; ++i) inverse[symmetric(i, j)] += scaled * patterns[p][i];
    }
  }
  UNROLL for (int i = 0; i < 10; ++i) row.pseudo_inverse[i].set(inverse[i]);
}

// A compliant point pushes with k x + c v, where x is its depth a share T into the substep. That makes its impulse p
// satisfy v + spring gap + R p = 0, with spring = k / (T h k + c) and R = 1 / (h (T h k + c)), and R joins K's
// diagonal. T is only as great as stability needs, because it damps: a soft spring is then as lively as it was
// authored.
template <int N> DEVICE void add_compliance(Row& row, const Spring& spring, const Mask (&used)[N], Real h) {
  const Mask compliant = spring.stiffness > 0.0f;
  Real inverse_mass = 0.0f;
  UNROLL for (int i = 0; i < N; ++i) inverse_mass +=
      select(used[i], select(spring.per_mass, Real(1.0f), row.coupling[symmetric(i, i)].get()), Real(0.0f));
  const Real damping =
      clamp(spring.stiffness * inverse_mass * h * h, LEAST_IMPLICITNESS, 1.0f) * h * spring.stiffness + spring.damping;
  row.spring.set(select(compliant, spring.stiffness / damping, Real(0.0f)));
  UNROLL for (int i = 0; i < N; ++i) {
    const Real own = row.coupling[symmetric(i, i)].get();
    row.compliance[i].set(select(compliant, select(spring.per_mass, own, Real(1.0f)) / (h * damping), Real(0.0f)));
    row.coupling[symmetric(i, i)].set(own + row.compliance[i].get());
  }
}

// Points that nothing can move along the normal, because of joints or locked axes, are taken out of `used`.
// `regularization` is how much of the linear and of the angular diagonal does not count for that.
// `soften` may add to K's diagonal.
template <int N, class Soften>
DEVICE void set_delassus(Row& row, const Delassus& w, const Real (&regularization)[2], Mask (&used)[N], Soften soften) {
  const Real locked = LOCKED_DIRECTION * (w(0, 0) + w(1, 1) + w(2, 2)) + LEAST_INVERSE_MASS;
  UNROLL for (int j = 0; j < N; ++j) {
    const Real x = row.x[j].get(), y = row.y[j].get();
    const auto response = [&](int k) { return N == 1 ? w(k, 2) : w(k, 2) + (y * w(k, 3) - x * w(k, 4)); };
    const TwistLanes twist{{0.0f, 0.0f, response(2)}, {response(3), response(4), 0.0f}};
    UNROLL for (int i = 0; i <= j; ++i) row.coupling[symmetric(i, j)].set(along_normal<N>(row, i, twist));
    used[j] =
        used[j] && row.coupling[symmetric(j, j)].get() >
                       locked + (N == 1 ? regularization[0] : regularization[0] + (x * x + y * y) * regularization[1]);
  }
  soften();
  UNROLL for (int i = 0; i < N; ++i) row.point_mass[i].set(
      select(used[i], 1.0f / row.coupling[symmetric(i, i)].get(), Real(0.0f)));
  if constexpr (N > 1) invert_coupling(row, used);
  UNROLL for (int k = 0; k < (N == 1 ? 1 : 3); ++k) row.normal_to_planar[k].set(
      {w(0, 2 + k), w(1, 2 + k), w(5, 2 + k)});
  row.planar_delassus.set(
      {w(0, 0) + locked, w(1, 1) + locked, w(5, 5) + LEAST_INVERSE_MASS, w(0, 1), w(0, 5), w(1, 5)});
}
