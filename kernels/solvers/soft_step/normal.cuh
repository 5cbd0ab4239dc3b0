// The points of one contact, solved together: find impulses p >= 0 with r = r0 + K (p - p0) >= 0, and r = 0 wherever
// p > 0. Here p0 are the impulses so far, and r0 is how much faster than required each point separates with them.
#pragma once
#include "solvers/soft_step/row.cuh"

// If every point stays pressed, one product gives the answer, and it favours no point: a box that lands flat does not
// start to turn. So go that way until a point lets go. A sweep of Gauss-Seidel then sees to the rest, and to what the
// product cannot: unequal gaps that no tilt can even out.
template <int N> DEVICE void solve_normals(const Row& row, Real (&excess)[N], Real (&impulses)[N]) {
  Real step[N];
  if (N > 1) {
    Real share = select(row.count.get() > 1, 1.0f, 0.0f);
    UNROLL for (int i = 0; i < N; ++i) {
      step[i] = coupled(row.pseudo_inverse, i, excess);
      share = select(step[i] > impulses[i], min_of(share, impulses[i] / step[i]), share);
    }
    UNROLL for (int i = 0; i < N; ++i) step[i] = share * step[i], impulses[i] -= step[i];
    UNROLL for (int i = 0; i < N; ++i) excess[i] -= coupled(row.coupling, i, step);
  }
  UNROLL for (int i = 0; i < N; ++i) {
    UNROLL for (int j = 0; j < i; ++j) excess[i] += row.coupling[symmetric(i, j)].get() * step[j];
    const Real impulse = max_of(impulses[i] - row.point_mass[i].get() * excess[i], Real(0.0f));
    step[i] = impulse - impulses[i], impulses[i] = impulse;
  }
}
