// Spatial algebra (Featherstone, ch. 2): six-vectors and symmetric 6 x 6 matrices, with the linear part first. Moving
// by an arm r, a twist (v, w) becomes (v + w x r, w), and a wrench (f, t) comes back as (f, t + r x f).
#pragma once
#include "core/tile.cuh"

using Spatial = TwistLanes;  // a twist of a point, or a wrench about it

DEVICE Spatial zero6() { return {zero3(), zero3()}; }
DEVICE Spatial operator+(const Spatial& a, const Spatial& b) { return {a.linear + b.linear, a.angular + b.angular}; }
DEVICE Spatial operator-(const Spatial& a, const Spatial& b) { return {a.linear - b.linear, a.angular - b.angular}; }
DEVICE Spatial operator-(const Spatial& a) { return {-a.linear, -a.angular}; }
DEVICE Spatial operator*(Real s, const Spatial& a) { return {s * a.linear, s * a.angular}; }
DEVICE Real dot(const Spatial& a, const Spatial& b) { return dot(a.linear, b.linear) + dot(a.angular, b.angular); }
DEVICE Spatial select(Mask mask, const Spatial& a, const Spatial& b) {
  return {select(mask, a.linear, b.linear), select(mask, a.angular, b.angular)};
}
DEVICE Spatial to_local(const Basis& frame, const Spatial& a) {
  return {frame.to_local(a.linear), frame.to_local(a.angular)};
}
DEVICE Spatial to_world(const Basis& frame, const Spatial& a) {
  return {frame.to_world(a.linear), frame.to_world(a.angular)};
}
DEVICE Real component(Vec3 a, int i) { return i == 0 ? a.x : i == 1 ? a.y : a.z; }
DEVICE Real component(const Spatial& a, int i) { return i < 3 ? component(a.linear, i) : component(a.angular, i - 3); }

// `arm` leads from a near point to a far one. Twists go out along it, and wrenches come back.
DEVICE Spatial twist_at(const Spatial& near, Vec3 arm) {
  return {near.linear + cross(near.angular, arm), near.angular};
}
DEVICE Spatial wrench_from(const Spatial& far, Vec3 arm) { return {far.linear, far.angular + cross(arm, far.linear)}; }

DEVICE Spatial acceleration_at(const Spatial& near, Vec3 spin, Vec3 arm) {
  return {near.linear + cross(near.angular, arm) + cross(spin, cross(spin, arm)), near.angular};
}

struct Sym6 {
  Real upper[21];

  DEVICE static int place(int i, int j) { return i < j ? j * (j + 1) / 2 + i : i * (i + 1) / 2 + j; }
  DEVICE Real& operator()(int i, int j) { return upper[place(i, j)]; }
  DEVICE Real operator()(int i, int j) const { return upper[place(i, j)]; }
  // Three entries of row `i`, from column `j` on.
  DEVICE Vec3 three(int i, int j) const { return {(*this)(i, j), (*this)(i, j + 1), (*this)(i, j + 2)}; }
  DEVICE Real trace(int from) const {
    return (*this)(from, from) + (*this)(from + 1, from + 1) + (*this)(from + 2, from + 2);
  }

  // The product with a vector whose only entries are the three from `from` on.
  DEVICE Spatial times(Vec3 a, int from) const {
    const auto row = [&](int i) { return dot(three(i, from), a); };
    return {{row(0), row(1), row(2)}, {row(3), row(4), row(5)}};
  }
  DEVICE Spatial operator*(const Spatial& a) const { return times(a.linear, 0) + times(a.angular, 3); }
  DEVICE void operator+=(const Sym6& b) { UNROLL for (int i = 0; i < 21; ++i) upper[i] += b.upper[i]; }
};

DEVICE Sym6 select(Mask mask, Sym6 a, const Sym6& b) {
  UNROLL for (int i = 0; i < 21; ++i) a.upper[i] = select(mask, a.upper[i], b.upper[i]);
  return a;
}

// The inertia that is `m` at the far end of `arm`, as the near end feels it: X^T m X, where X is twist_at.
template <int LINEAR = 0, int ANGULAR = 3> DEVICE Sym6 inertia_from(Sym6 m, Vec3 arm) {
  Vec3 before[3], after[3];
  UNROLL for (int k = 0; k < 3; ++k) before[k] = cross(arm, m.three(ANGULAR + k, LINEAR));
  UNROLL for (int i = 0; i < 3; ++i) {
    const Vec3 change = cross(arm, m.three(LINEAR + i, LINEAR));
    UNROLL for (int k = 0; k < 3; ++k) m(LINEAR + i, ANGULAR + k) += component(change, k);
  }
  UNROLL for (int k = 0; k < 3; ++k) after[k] = cross(arm, m.three(ANGULAR + k, LINEAR));
  UNROLL for (int k = 0; k < 3; ++k) {
    UNROLL for (int j = 0; j <= k; ++j) m(ANGULAR + j, ANGULAR + k) += component(after[k], j) + component(before[j], k);
  }
  return m;
}

// X m X^T, which is the same with the two halves exchanged.
DEVICE Sym6 delassus_at(const Sym6& m, Vec3 arm) { return inertia_from<3, 0>(m, -arm); }

DEVICE Sym6 to_local(const Basis& frame, const Sym6& m) {
  const Vec3 axes[3] = {frame.x, frame.y, frame.z};
  Sym6 local;
  UNROLL for (int j = 0; j < 6; ++j) {
    const Spatial column = to_local(frame, m.times(axes[j % 3], j - j % 3));
    UNROLL for (int i = 0; i <= j; ++i) local(i, j) = component(column, i);
  }
  return local;
}

// Inverts a positive definite matrix, by Gauss-Jordan steps that keep it symmetric.
DEVICE Sym6 inverse(Sym6 m) {
  UNROLL for (int k = 0; k < 6; ++k) {
    const Real pivot = 1.0f / m(k, k);
    Real share[6];
    UNROLL for (int i = 0; i < 6; ++i) share[i] = m(i, k) * pivot;
    UNROLL for (int j = 0; j < 6; ++j) {
      UNROLL for (int i = 0; i <= j; ++i) {
        if (i != k && j != k) m(i, j) -= share[i] * m(j, k);
      }
    }
    UNROLL for (int i = 0; i < 6; ++i) m(i, k) = i == k ? -pivot : share[i];
  }
  UNROLL for (int i = 0; i < 21; ++i) m.upper[i] = -m.upper[i];
  return m;
}
