// The points of one contact, solved together: find impulses p >= 0 with r = r0 + K (p - p0) >= 0, and r = 0 wherever
// p > 0. Here p0 are the impulses so far, and r0 is how much faster than required each point separates with them.
#pragma once
#include "solver/row.cuh"

// `done` marks the lanes to leave alone.
template <int N> DEVICE void sweep(const Row& row, Mask done, const Real (&excess)[N], Real (&impulses)[N]) {
  Real change[N];
  UNROLL for (int i = 0; i < N; ++i) {
    Real residual = excess[i];
    UNROLL for (int j = 0; j < i; ++j) residual += row.coupling[symmetric(i, j)].get() * change[j];
    const Real impulse = max_of(impulses[i] - row.point_mass[i].get() * residual, Real(0.0f));
    change[i] = impulse - impulses[i], impulses[i] = N == 1 ? impulse : select(done, impulses[i], impulse);
  }
}

// If every point stays pressed, one product gives the answer, and it favours no point: a box that lands flat does not
// start to turn. Otherwise go that way until a point lets go, and leave the rest to a sweep of Gauss-Seidel.
template <int N> DEVICE void solve_normals(const Row& row, Mask lanes, Real (&excess)[N], Real (&impulses)[N]) {
  Mask pressed = row.count.get() > 1;
  if (N > 1) {
    Real step[N], share = select(pressed, 1.0f, 0.0f);
    UNROLL for (int i = 0; i < N; ++i) {
      step[i] = coupled(row.pseudo_inverse, i, excess);
      pressed = pressed && step[i] <= impulses[i];
    }
    if (!any(lanes && !pressed)) {
      UNROLL for (int i = 0; i < N; ++i) impulses[i] -= step[i];
      return;
    }
    UNROLL for (int i = 0; i < N; ++i) share =
        select(step[i] > impulses[i], min_of(share, impulses[i] / step[i]), share);
    UNROLL for (int i = 0; i < N; ++i) step[i] = share * step[i], impulses[i] -= step[i];
    UNROLL for (int i = 0; i < N; ++i) excess[i] -= coupled(row.coupling, i, step);
  }
  sweep(row, pressed, excess, impulses);
}
