// The distance between two convex cores by GJK (Gilbert, Johnson and Keerthi 1988), on one pair or on lanes of pairs.
// It finds the point v of the Minkowski difference a - b nearest to the origin. Each iteration adds the support point
// w = s(-v) to a simplex, and it stops when the bounds |v| and v.w / |v| on the distance meet.
#pragma once
#include "collision/narrow/core.cuh"

// Vertices keep their slots, so that lanes need no shuffling. The fourth is filled only round the origin.
template <class R, class I> struct SimplexT {
  Vec3T<R> vertices[4];  // of a - b
  R weights[4];          // of the nearest point; zero for an empty slot
};
using Simplex = SimplexT<float, int>;

template <class R> struct Nearest {
  Vec3T<R> point;
  R squared;
  R weights[3];  // of the old vertices; the new one has the rest
};

// The nearest point among the edges, the triangles and the tetrahedron that a new vertex makes with the old ones.
// Points are projections, not weighted sums, which would tilt a short distance between large shapes.
template <class R, class I> DEVICE Nearest<R> nearest_with(const SimplexT<R, I>& old, Vec3T<R> tip, MaskOf<R> lanes) {
  Nearest<R> best{tip, length_squared(tip), {0.0f, 0.0f, 0.0f}};
  const auto take = [&](MaskOf<R> better, Vec3T<R> point, R squared, int i, R first, R second, R third) {
    best.point = select(better, point, best.point), best.squared = select(better, squared, best.squared);
    const R weights[3] = {first, second, third};
    UNROLL for (int k = 0; k < 3; ++k) best.weights[(i + k) % 3] =
        select(better, weights[k], best.weights[(i + k) % 3]);
  };
  Vec3T<R> edges[3], moments[3];
  MaskOf<R> used[3];
  UNROLL for (int i = 0; i < 3; ++i) {
    used[i] = lanes && old.weights[i] > 0.0f, edges[i] = old.vertices[i] - tip, moments[i] = cross(edges[i], tip);
    if (!any(used[i])) continue;
    const R scale = 1.0f / max_of(length_squared(edges[i]), R(TINY)), along = -dot(tip, edges[i]) * scale;
    const Vec3T<R> point = scale * cross(moments[i], edges[i]);
    const R squared = length_squared(point);
    take(used[i] && along > 0.0f && along < 1.0f && squared < best.squared, point, squared, i, along, 0.0f, 0.0f);
  }
  R heights[3] = {}, volumes[3] = {};
  UNROLL for (int i = 0; i < 3; ++i) {
    const int j = (i + 1) % 3, k = (i + 2) % 3;
    if (!any(used[i] && used[j])) continue;
    const Vec3T<R> normal = cross(edges[i], edges[j]);
    const R scale = 1.0f / length_squared(normal), u = dot(moments[j], normal) * scale,
            v = -dot(moments[i], normal) * scale;
    heights[k] = dot(tip, normal), volumes[k] = dot(edges[k], normal);
    const Vec3T<R> point = (heights[k] * scale) * normal;
    // The inside of a triangle is nearer than its edges, even where rounding hides that.
    const R squared = length_squared(point);
    const MaskOf<R> holds_best = best.weights[k] == 0.0f || squared < best.squared;
    take(used[i] && used[j] && u > 0.0f && v > 0.0f && u + v < 1.0f && holds_best, point, squared, i, u, v, 0.0f);
  }
  if (const MaskOf<R> solid = used[0] && used[1] && used[2]; any(solid)) {
    const R u = -heights[0] / volumes[0], v = -heights[1] / volumes[1], w = -heights[2] / volumes[2];
    take(solid && u > 0.0f && v > 0.0f && w > 0.0f && u + v + w <= 1.0f, splat(R(0.0f)), 0.0f, 0, u, v, w);
  }
  return best;
}

template <class R, class I> struct ApproachT {
  Vec3T<R> apart;  // from b to a; shorter than the precision if the cores overlap
  Vec3T<R> on_a;
};
using Approach = ApproachT<float, int>;

// Leaves the vertices that span the nearest point. `placed(i, lanes)` is told where the tip goes.
template <class R, class I, class Told> DEVICE void keep_nearest(SimplexT<R, I>& simplex, const Nearest<R>& nearest,
                                                                 const Vec3T<R>& tip, MaskOf<R> lanes, Told placed) {
  const R rest = max_of(1.0f - (nearest.weights[0] + nearest.weights[1] + nearest.weights[2]), R(TINY));
  MaskOf<R> homeless = lanes;
  UNROLL for (int i = 0; i < 4; ++i) {
    const R weight = i < 3 ? nearest.weights[i] : R(0.0f);
    const MaskOf<R> home = homeless && weight == 0.0f;
    simplex.vertices[i] = select(home, tip, simplex.vertices[i]), placed(i, home);
    simplex.weights[i] = select(lanes, select(home, rest, weight), simplex.weights[i]), homeless = homeless && !home;
  }
}

// Cores that are further apart than `far` get only a rough answer, whose length is never more than their distance.
template <class R, class I, class Other>
DEVICE ApproachT<R, I> closest_approach(const CoreT<R, I>& a, const Other& b, R precision, SimplexT<R, I>& simplex,
                                        Like<R> far = INFINITE, MaskOf<R> lanes = !MaskOf<R>{}) {
  const auto support_of_b = [&](Vec3T<R> direction) {
    if constexpr (sizeof(R) == sizeof(float))
      return b.support(direction);
    else
      return b.support(direction, lanes);
  };
  Vec3T<R> apart = a.position - b.position, on_a[4] = {a.support(-apart, lanes), {}, {}, {}};
  apart = on_a[0] - support_of_b(apart);
  simplex = {{apart, {}, {}, {}}, {1.0f, 0.0f, 0.0f, 0.0f}};
  ROLLED for (int iteration = 1; iteration < MAX_CONVEX_ITERATIONS; ++iteration) {
    const R squared = length_squared(apart), upper = root(squared);
    if (!any(lanes = lanes && upper > precision)) break;
    const Vec3T<R> new_on_a = a.support(-apart, lanes), tip = new_on_a - support_of_b(apart);
    const R lower = dot(apart, tip) / upper;
    const MaskOf<R> is_far = lanes && lower > max_of(far + precision, ROUGH_DISTANCE * upper);
    apart = select(is_far, (lower / upper) * apart, apart);
    if (!any(lanes = lanes && !is_far && upper - lower > precision)) break;
    const Nearest<R> nearest = nearest_with(simplex, tip, lanes);
    lanes = lanes && nearest.squared < squared;  // stop once rounding prevents progress
    apart = select(lanes, nearest.point, apart);
    keep_nearest(simplex, nearest, tip, lanes,
                 [&](int i, MaskOf<R> home) { on_a[i] = select(home, new_on_a, on_a[i]); });
  }
  Vec3T<R> witness = simplex.weights[0] * on_a[0];
  UNROLL for (int i = 1; i < 4; ++i) witness += simplex.weights[i] * on_a[i];
  return {apart, witness};
}
