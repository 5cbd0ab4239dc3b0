// Vectors, quaternions and symmetric matrices, of single values (T = float) or of lanes (T = Real).
#pragma once

template <class T> struct Identity {
  using Type = T;
};
template <class T> using Like = typename Identity<T>::Type;  // takes T from the other arguments

template <class T> DEVICE T clamp(T value, Like<T> low, Like<T> high) { return min_of(max_of(value, low), high); }
template <class T> DEVICE T square(T value) { return value * value; }
template <class T> DEVICE T sign_of(T value) { return select(value < 0.0f, -1.0f, 1.0f); }
template <class T> DEVICE auto is_finite(T value) { return value - value == 0.0f; }

template <class T> struct Vec3T {
  T x, y, z;
  friend DEVICE Vec3T operator+(Vec3T a, Vec3T b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
  friend DEVICE Vec3T operator-(Vec3T a, Vec3T b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
  friend DEVICE Vec3T operator-(Vec3T a) { return {-a.x, -a.y, -a.z}; }
  friend DEVICE Vec3T operator*(Vec3T a, Vec3T b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
  friend DEVICE Vec3T operator*(T s, Vec3T a) { return {s * a.x, s * a.y, s * a.z}; }
  DEVICE void operator+=(Vec3T b) { *this = *this + b; }
  DEVICE void operator-=(Vec3T b) { *this = *this - b; }
};
using Vec3 = Vec3T<Real>;
using Float3 = Vec3T<float>;

template <class T> DEVICE Vec3T<T> splat(T value) { return {value, value, value}; }
DEVICE Vec3 zero3() { return splat<Real>(0.0f); }
template <class T> DEVICE T dot(Vec3T<T> a, Vec3T<T> b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
template <class T> DEVICE Vec3T<T> cross(Vec3T<T> a, Vec3T<T> b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
template <class T> DEVICE T length_squared(Vec3T<T> a) { return dot(a, a); }
template <class T> DEVICE T length(Vec3T<T> a) { return root(dot(a, a)); }
template <class T> DEVICE Vec3T<T> normalized(Vec3T<T> a) { return (1.0f / root(max_of(dot(a, a), T(TINY)))) * a; }
template <class T> DEVICE Vec3T<T> magnitudes(Vec3T<T> a) { return {magnitude(a.x), magnitude(a.y), magnitude(a.z)}; }
template <class T> DEVICE Vec3T<T> signs(Vec3T<T> a) { return {sign_of(a.x), sign_of(a.y), sign_of(a.z)}; }
template <class T> DEVICE Vec3T<T> reciprocals(Vec3T<T> a) { return {1.0f / a.x, 1.0f / a.y, 1.0f / a.z}; }
template <class T> DEVICE Vec3T<T> roots(Vec3T<T> a) { return {root(a.x), root(a.y), root(a.z)}; }
template <class T> DEVICE Vec3T<T> greater(Vec3T<T> a, Vec3T<T> b) {
  return {max_of(a.x, b.x), max_of(a.y, b.y), max_of(a.z, b.z)};
}
template <class T> DEVICE T least(Vec3T<T> a) { return min_of(min_of(a.x, a.y), a.z); }
template <class T> DEVICE T greatest(Vec3T<T> a) { return max_of(max_of(a.x, a.y), a.z); }
template <class T> DEVICE auto is_finite(Vec3T<T> a) { return is_finite(a.x) && is_finite(a.y) && is_finite(a.z); }
template <class T, class M> DEVICE Vec3T<T> select(M mask, Vec3T<T> a, Vec3T<T> b) {
  return {select(mask, a.x, b.x), select(mask, a.y, b.y), select(mask, a.z, b.z)};
}
template <class T> DEVICE Vec3T<T> clamp_to_box(Vec3T<T> a, Vec3T<T> half) {
  return {clamp(a.x, -half.x, half.x), clamp(a.y, -half.y, half.y), clamp(a.z, -half.z, half.z)};
}
template <class T> DEVICE Vec3T<T> limit_length(Vec3T<T> a, Like<T> limit) {
  const T squared = dot(a, a);
  const auto over = squared > limit * limit;
  return any(over) ? select(over, (limit / root(squared)) * a, a) : a;
}

// The coordinate axis nearest to a direction, as a vector with one 1 and two 0s.
template <class T> DEVICE Vec3T<T> dominant_axis(Vec3T<T> direction) {
  const Vec3T<T> a = magnitudes(direction);
  const auto x = a.x >= a.y && a.x >= a.z;
  const auto y = !x && a.y >= a.z;
  return {select(x, 1.0f, 0.0f), select(y, 1.0f, 0.0f), select(x || y, 0.0f, 1.0f)};
}
template <class T> DEVICE Vec3T<T> next_axis(Vec3T<T> axis) { return {axis.z, axis.x, axis.y}; }

// A unit vector at right angles to a unit vector.
template <class T> DEVICE Vec3T<T> perpendicular(Vec3T<T> n) {
  const T sign = sign_of(n.z), scale = -1.0f / (sign + n.z);
  return {1.0f + sign * n.x * n.x * scale, sign * n.x * n.y * scale, -sign * n.x};
}

template <class T> struct QuatT {
  Vec3T<T> v;
  T w;
  friend DEVICE QuatT operator*(QuatT a, QuatT b) {
    return {a.w * b.v + b.w * a.v + cross(a.v, b.v), a.w * b.w - dot(a.v, b.v)};
  }
};
using Quat = QuatT<Real>;

template <class T> DEVICE QuatT<T> inverse(QuatT<T> q) { return {-q.v, q.w}; }
template <class T> DEVICE T length_squared(QuatT<T> q) { return dot(q.v, q.v) + q.w * q.w; }
template <class T> DEVICE QuatT<T> normalized(QuatT<T> q) {
  const T scale = 1.0f / root(length_squared(q));
  return {scale * q.v, scale * q.w};
}
template <class T, class M> DEVICE QuatT<T> select(M mask, QuatT<T> a, QuatT<T> b) {
  return {select(mask, a.v, b.v), select(mask, a.w, b.w)};
}
// How far the rotation moves a point: exact for small angles, where subtracting the point would leave only noise.
template <class T> DEVICE Vec3T<T> displacement(QuatT<T> q, Vec3T<T> point) {
  const Vec3T<T> t = 2.0f * cross(q.v, point);
  return q.w * t + cross(q.v, t);
}
template <class T> DEVICE Vec3T<T> rotate(QuatT<T> q, Vec3T<T> a) { return a + displacement(q, a); }

// The axis times the angle, for the shorter way round.
template <class T> DEVICE Vec3T<T> rotation_vector(QuatT<T> q) {
  // Each halving takes tan(a) to tan(a / 2), until a short series gives the arctangent to float precision.
  Vec3T<T> tangent = (sign_of(q.w) / (1.0f + magnitude(q.w))) * q.v;
  UNROLL for (int i = 0; i < 3; ++i) tangent = (1.0f / (1.0f + root(1.0f + dot(tangent, tangent)))) * tangent;
  const T t2 = dot(tangent, tangent);
  return (32.0f * (1.0f - t2 * (1.0f / 3.0f - t2 * 0.2f))) * tangent;
}

// The rotation by this axis times angle, good to a thousandth up to half a turn: a quarter of it, four times.
template <class T> DEVICE QuatT<T> from_rotation_vector(Vec3T<T> angle) {
  QuatT<T> q = normalized(QuatT<T>{(0.125f + length_squared(angle) * (1.0f / 1536.0f)) * angle, 1.0f});
  q = q * q;
  return q * q;
}

// Three orthonormal axes.
template <class T> struct BasisT {
  Vec3T<T> x, y, z;
  DEVICE Vec3T<T> to_world(Vec3T<T> a) const { return a.x * x + a.y * y + a.z * z; }
  // Half the size of the box along the world's axes that holds a box along these.
  DEVICE Vec3T<T> extent_of(Vec3T<T> half) const {
    return half.x * magnitudes(x) + half.y * magnitudes(y) + half.z * magnitudes(z);
  }
  DEVICE Vec3T<T> to_local(Vec3T<T> a) const { return {dot(a, x), dot(a, y), dot(a, z)}; }
};
using Basis = BasisT<Real>;

template <class T> DEVICE BasisT<T> basis_of(QuatT<T> q) {
  const Vec3T<T> d = q.v + q.v, w = q.w * d, s = q.v * d;
  const T xy = q.v.x * d.y, xz = q.v.x * d.z, yz = q.v.y * d.z;
  return {{1.0f - (s.y + s.z), xy + w.z, xz - w.y},
          {xy - w.z, 1.0f - (s.x + s.z), yz + w.x},
          {xz + w.y, yz - w.x, 1.0f - (s.x + s.y)}};
}
template <class T> DEVICE BasisT<T> basis_around(Vec3T<T> normal) {
  const Vec3T<T> tangent = perpendicular(normal);
  return {tangent, cross(normal, tangent), normal};
}

DEVICE Vec3 in_lanes(Float3 a) { return {a.x, a.y, a.z}; }
DEVICE Quat in_lanes(QuatT<float> q) { return {in_lanes(q.v), q.w}; }
DEVICE Basis in_lanes(const BasisT<float>& b) { return {in_lanes(b.x), in_lanes(b.y), in_lanes(b.z)}; }
DEVICE Float3 of_lane(const Vec3& a, int i) { return {lane(a.x, i), lane(a.y, i), lane(a.z, i)}; }

template <class T> struct Sym3T {
  T xx, yy, zz, xy, xz, yz;
  friend DEVICE Vec3T<T> operator*(const Sym3T& m, Vec3T<T> a) {
    return {m.xx * a.x + m.xy * a.y + m.xz * a.z, m.xy * a.x + m.yy * a.y + m.yz * a.z,
            m.xz * a.x + m.yz * a.y + m.zz * a.z};
  }
};
using Sym3 = Sym3T<Real>;

// The matrix with these eigenvectors and eigenvalues.
template <class T> DEVICE Sym3T<T> from_principal(const BasisT<T>& b, Vec3T<T> values) {
  const Vec3T<T> x{b.x.x, b.y.x, b.z.x}, y{b.x.y, b.y.y, b.z.y}, z{b.x.z, b.y.z, b.z.z};
  const Vec3T<T> vx = values * x, vy = values * y;
  return {dot(vx, x), dot(vy, y), dot(values * z, z), dot(vx, y), dot(vx, z), dot(vy, z)};
}

// A sum and its exact rounding error.
template <class V> struct ExactSum {
  V sum, error;
};
template <class V> DEVICE ExactSum<V> exact_sum(V a, V b) {
  const V sum = a + b, b_part = sum - a;
  return {sum, (a - (sum - b_part)) + (b - b_part)};
}
