// The points of one contact, solved together: find impulses p >= 0 with r = r0 + K (p - p0) >= 0, and r = 0 wherever
// p > 0. Here p0 are the impulses so far, and r0 is how much faster than required each point separates with them.
#pragma once
#include "solver/row.cuh"

template <int N> DEVICE void solve_normals(const Row& row, Mask lanes, const Real (&excess)[N], Real (&impulses)[N]) {
  // If every point stays pressed, one product gives the answer, and it favours no point: a box that lands flat does not
  // start to turn.
  Real direct[N];
  Mask pressed = row.count.get() > 1;
  if (N > 1) {
    UNROLL for (int i = 0; i < N; ++i) {
      direct[i] = impulses[i] - coupled(row.pseudo_inverse, i, excess);
      pressed = pressed && direct[i] >= 0.0f;
    }
  }
  // Otherwise, a sweep of Gauss-Seidel.
  if (N == 1 || any(lanes && !pressed)) {
    Real change[N];
    UNROLL for (int i = 0; i < N; ++i) {
      Real residual = excess[i];
      UNROLL for (int j = 0; j < i; ++j) residual += row.coupling[symmetric(i, j)].get() * change[j];
      const Real impulse = max_of(impulses[i] - row.point_mass[i].get() * residual, Real(0.0f));
      change[i] = impulse - impulses[i], impulses[i] = impulse;
    }
  }
  if (N > 1) {
    UNROLL for (int i = 0; i < N; ++i) impulses[i] = select(pressed, direct[i], impulses[i]);
  }
}
