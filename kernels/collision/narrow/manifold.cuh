// The input and output of every pair function, and the reduction of a manifold to four points: the deepest, the
// farthest from that, and the two that add the most area (Gregorius, "Robust Contact Creation", 2015).
#pragma once
#include "core/tile.cuh"

template <class R, class I> struct ShapePairT {
  PlacedT<R, I> a, b;  // a's kind is not greater than b's
  I shape_a, shape_b;
  R margin;  // points further apart than this are of no interest
  R size;    // of the smaller shape
};
using ShapePair = ShapePairT<Real, Int>;
using ScalarPair = ShapePairT<float, int>;

template <class R, class I> struct ContactPointsT {
  Vec3T<R> normal;     // from b to a
  R distance;          // along the normal; never more than the true distance, and given even if there are no points
  Vec3T<R> points[4];  // on a's surface
  R gaps[4];           // INFINITE for an empty slot
  R spread;            // see spread_of
};
using ContactPoints = ContactPointsT<Real, Int>;
using ScalarContactPoints = ContactPointsT<float, int>;

// The mean radius of an evenly loaded face, over the radius of its corners: 2 / 3 - 2 / n^2 for a regular polygon of n
// corners, to within 4 %, and 1 / 2 for a line. It scales torsional friction.
template <class R> DEVICE R spread_of(R corners) {
  return select(corners > 2.0f, 2.0f / 3.0f - 2.0f / square(corners), R(0.5f));
}

template <class I, class R> DEVICE ContactPointsT<R, I> single_point(Vec3T<R> normal, Vec3T<R> point, R gap) {
  return {normal, gap, {point, point, point, point}, {gap, INFINITE, INFINITE, INFINITE}, spread_of(R(2.0f))};
}

// A possible contact point, in a frame whose z is about the normal.
template <class T> struct Candidate {
  Vec3T<T> point;
  T gap;  // INFINITE if there is no such point
};

// The candidate with the highest score, or none if no score passes `least`.
template <class T, class Score>
DEVICE Candidate<T> best_candidate(const Candidate<T>* candidates, int count, T least, Score score) {
  Candidate<T> best{candidates[0].point, INFINITE};
  for (int i = 0; i < count; ++i) {
    const T value = score(candidates[i]);
    const auto better = candidates[i].gap < INFINITE && value > least;
    best = {select(better, candidates[i].point, best.point), select(better, candidates[i].gap, best.gap)};
    least = select(better, value, least);
  }
  return best;
}

// Keeps the deepest point and the three that span the most area with it.
template <class T>
DEVICE void reduce_to_four(const Candidate<T>* candidates, int count, T size, Candidate<T> (&kept)[4]) {
  const auto area = [](Vec3T<T> a, Vec3T<T> b, Vec3T<T> c) {
    return (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x);
  };
  kept[0] = best_candidate(candidates, count, T(-INFINITE), [](const Candidate<T>& c) {
    return DEEPEST_POINT_SLOPE * (c.point.x + 0.6f * c.point.y) - c.gap;
  });
  const Vec3T<T> a = kept[0].point;
  const auto spread = [&](const Candidate<T>& c) { return square(c.point.x - a.x) + square(c.point.y - a.y); };
  const T apart = SAME_POINT * size;
  kept[1] = best_candidate(candidates, count, apart * apart, spread);
  kept[2] = kept[3] = {a, INFINITE};
  if (!any(kept[1].gap < INFINITE)) return;
  const Vec3T<T> b = kept[1].point;
  const T sliver = select(kept[1].gap < INFINITE, apart * root(spread(kept[1])), T(INFINITE));
  kept[2] =
      best_candidate(candidates, count, sliver, [&](const Candidate<T>& c) { return magnitude(area(a, b, c.point)); });
  const Vec3T<T> c = kept[2].point;
  const T outwards = -sign_of(area(a, b, c));
  kept[3] = best_candidate(candidates, count, select(kept[2].gap < INFINITE, sliver, T(INFINITE)),
                           [&](const Candidate<T>& d) {
                             return max_of(max_of(outwards * area(a, b, d.point), outwards * area(b, c, d.point)),
                                           outwards * area(c, a, d.point));
                           });
}
