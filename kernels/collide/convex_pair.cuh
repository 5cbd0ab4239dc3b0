// Any two convex shapes: find the normal, then clip the two faces that meet, as seen along it.
#pragma once
#include "collide/epa.cuh"

using ScalarTouch = TouchT<float, int>;
using ScalarPair = ShapePairT<float, int>;

// Corners in the contact frame, whose z is the normal.
struct Outline {
  static constexpr int MAX_CORNERS = 2 * Polygon::MAX_CORNERS + 1;
  Candidate<float> corners[MAX_CORNERS];
  int count = 0;

  DEVICE void add(Float3 point, float gap) {
    if (count < MAX_CORNERS) corners[count++] = {point, gap};
  }
};

// Keeps what lies to the left of the line from `start` to `end`.
DEVICE void clip_to_left(const Outline& outline, Float3 start, Float3 end, float slack, Outline& clipped) {
  const Float3 inwards = normalized(Float3{start.y - end.y, end.x - start.x, 0.0f});
  clipped.count = 0;
  for (int i = 0, before = outline.count - 1; i < outline.count; before = i++) {
    const Float3 p = outline.corners[before].point, q = outline.corners[i].point;
    const float depth_p = dot(p - start, inwards) + slack, depth_q = dot(q - start, inwards) + slack;
    if ((depth_p < 0.0f) != (depth_q < 0.0f)) clipped.add(p + (depth_p / (depth_p - depth_q)) * (q - p), 0.0f);
    if (depth_q >= 0.0f) clipped.add(q, 0.0f);
  }
}

// The stretch that two lines share, if they lie side by side.
DEVICE void overlap_lines(const Polygon& a, const Polygon& b, const BasisT<float>& frame, Outline& overlap) {
  const Float3 start = frame.to_local(a.corners[0]), along = frame.to_local(a.corners[1]) - start;
  const Float3 other = frame.to_local(b.corners[0]), other_along = frame.to_local(b.corners[1]) - other;
  const float squared = length_squared(along), other_squared = length_squared(other_along);
  if (length_squared(cross(along, other_along)) > SIDE_BY_SIDE_SINE_SQUARED * squared * other_squared) return;
  for (int end = 0; end < 2; ++end) {
    const Float3 point =
        start + clamp(dot(other + float(end) * other_along - start, along) / squared, 0.0f, 1.0f) * along;
    const Float3 apart =
        point - (other + clamp(dot(point - other, other_along) / other_squared, 0.0f, 1.0f) * other_along);
    overlap.add(point, apart.z + (square(apart.x) + square(apart.y)) / root(min_of(squared, other_squared)));
  }
}

// The overlap of two faces, with each corner on a's and its gap to b's.
DEVICE Outline& overlap_of(const Polygon& a, const Polygon& b, const BasisT<float>& frame, float slack,
                           Outline (&work)[2]) {
  if (a.count == 2 && b.count == 2) overlap_lines(a, b, frame, work[0]);
  const bool on_a = -dot(a.normal, frame.z) > dot(b.normal, frame.z);
  const Polygon &reference = on_a ? a : b, &incident = on_a ? b : a;
  const Float3 normal = frame.to_local(reference.normal), anchor = frame.to_local(reference.corners[0]);
  if (magnitude(normal.z) < EDGE_ON_COSINE) return work[0];
  for (int i = 0; i < incident.count; ++i) work[0].add(frame.to_local(incident.corners[i]), 0.0f);
  for (int i = 0; i < reference.count; ++i) {
    const Float3 p = frame.to_local(reference.corners[i]),
                 q = frame.to_local(reference.corners[(i + 1) % reference.count]);
    clip_to_left(work[i % 2], on_a ? q : p, on_a ? p : q, slack, work[1 - i % 2]);  // a's face is seen from behind
  }
  Outline& overlap = work[reference.count % 2];
  for (int i = 0; i < overlap.count; ++i) {
    Candidate<float>& corner = overlap.corners[i];
    const float height = dot(corner.point - anchor, normal) / normal.z;
    corner.gap = on_a ? -height : height;
    if (on_a) corner.point.z -= height;
  }
  return overlap;
}

DEVICE ScalarTouch touch_of_outline(Outline& outline, const BasisT<float>& frame, float distance,
                                    const ScalarPair& pair) {
  const float radii = pair.a.radius + pair.b.radius;
  for (int i = 0; i < outline.count; ++i) {
    const float gap = max_of(outline.corners[i].gap, distance) - radii;
    outline.corners[i].gap = gap < pair.margin ? gap : INFINITE;
  }
  Candidate<float> kept[4];
  keep_four(outline.corners, outline.count, pair.size, kept);
  ScalarTouch touch{frame.z, distance - radii, {}, {}};
  for (int i = 0; i < 4; ++i) {
    touch.points[i] = pair.a.position + (frame.to_world(kept[i].point) - pair.a.radius * frame.z);
    touch.gaps[i] = kept[i].gap;
  }
  return touch;
}

// Where the faces that meet along a normal overlap. Corners and rims can meet where no faces do, so a `witness`, which
// is a nearest point on a, stands in if the overlap has nothing as deep.
SLOW_PATH ScalarTouch touch_along(const Convex& a, const Convex& b, Separation along, const Float3* witness,
                                  const ScalarPair& pair) {
  Polygon face_a, face_b;
  Outline work[2];
  const BasisT<float> frame = basis_around(along.normal);
  a.support_face(-along.normal, face_a);
  if (b.kind == ShapeKind::PLANE) {
    for (int i = 0; i < face_a.count; ++i) {
      work[0].add(frame.to_local(face_a.corners[i]), dot(face_a.corners[i] - b.position, frame.z));
    }
    return touch_of_outline(work[0], frame, along.distance, pair);
  }
  b.support_face(along.normal, face_b);
  Outline& overlap = overlap_of(face_a, face_b, frame, CLIP_SLACK * pair.size, work);
  float deepest = INFINITE;
  for (int i = 0; i < overlap.count; ++i) deepest = min_of(deepest, overlap.corners[i].gap);
  if (witness && deepest > along.distance + 2.0f * FACE_PREFERENCE * pair.size) {
    overlap.count = min_of(overlap.count, Outline::MAX_CORNERS - 1);
    overlap.add(frame.to_local(*witness), along.distance);
  }
  return touch_of_outline(overlap, frame, along.distance, pair);
}

// A face's own normal is exact, and steady from step to step. Takes one that is nearly as good as the best.
SLOW_PATH Separation prefer_face(const Convex& a, const Convex& b, Separation best, float preference) {
  Polygon face;
  for (int side = 0; side < 2; ++side) {
    side ? a.support_face(-best.normal, face) : b.support_face(best.normal, face);
    if (face.count < 3) continue;
    const Separation along_face = separation_along(a, b, side ? -face.normal : face.normal);
    if (along_face.distance >= best.distance - preference) return along_face;
  }
  return best;
}

// The search stops a little short on a curved side, which would set stacked logs rolling. A cylinder's side meets
// another round shape along one of these lines.
DEVICE Separation prefer_axes(const Convex& a, const Convex& b, Separation best, float precision) {
  const Float3 offset = a.position - b.position;
  const Float3 lines[3] = {offset - dot(offset, a.axes.x) * a.axes.x, offset - dot(offset, b.axes.x) * b.axes.x,
                           cross(a.axes.x, b.axes.x)};
  float least = best.distance - precision;
  for (const Float3& line : lines) {
    if (!(length_squared(line) > TINY)) continue;
    const Separation along = separation_along(a, b, sign_of(dot(line, best.normal)) * normalized(line));
    if (along.distance > least) best = along, least = along.distance;
  }
  return best;
}

struct Nearness {
  Separation best;
  Float3 witness;
};

// The cores are placed relative to the position of the pair's shape a.
DEVICE Nearness nearness_from(const Convex& a, const Convex& b, const Approach& approach, const Simplex& simplex,
                              const ScalarPair& pair) {
  const float precision = CONVEX_PRECISION * pair.size;
  const Separation apart{normalized(approach.apart), length(approach.apart)};
  return {apart.distance > precision ? apart : shallowest_overlap(a, b, simplex, precision), approach.on_a};
}

SLOW_PATH Nearness nearness_of(const Convex& a, const Convex& b, const ScalarPair& pair) {
  Simplex simplex;
  const Approach approach = closest_approach(a, b, CONVEX_PRECISION * pair.size, simplex);
  return nearness_from(a, b, approach, simplex, pair);
}

DEVICE ScalarTouch without_points(Separation along, const ScalarPair& pair) {
  ScalarTouch touch = touch_at_point<int>(along.normal, pair.a.position, INFINITE);
  touch.distance = along.distance - (pair.a.radius + pair.b.radius);
  return touch;
}

DEVICE ScalarTouch touch_near(const Convex& a, const Convex& b, const Nearness& near, const ScalarPair& pair) {
  const float radii = pair.a.radius + pair.b.radius;
  if (!(near.best.distance - radii < pair.margin)) return without_points(near.best, pair);
  const float preference = (a.is_curved() || b.is_curved() ? CONVEX_PRECISION : FACE_PREFERENCE) * pair.size;
  const bool rolls = (a.kind == ShapeKind::CYLINDER && b.is_round()) || (b.kind == ShapeKind::CYLINDER && a.is_round());
  const Separation best = rolls ? prefer_axes(a, b, near.best, CONVEX_PRECISION * pair.size) : near.best;
  return touch_along(a, b, prefer_face(a, b, best, preference), &near.witness, pair);
}

DEVICE ScalarTouch touch_plane(const Convex& a, const Convex& plane, const ScalarPair& pair) {
  return touch_along(a, plane, {plane.half, dot(a.support(-plane.half) - plane.position, plane.half)}, nullptr, pair);
}

// Finishes a pair that GJK has found to be near.
SLOW_PATH ScalarTouch touch_after(const Fields& f, const ScalarPair& pair, const Approach& approach,
                                  const Simplex& simplex) {
  const Convex a(f, pair.shape_a, pair.a, pair.a.position), b(f, pair.shape_b, pair.b, pair.a.position);
  if (b.kind == ShapeKind::PLANE) return touch_plane(a, b, pair);
  return touch_near(a, b, nearness_from(a, b, approach, simplex, pair), pair);
}

SLOW_PATH ScalarTouch collide_one_pair(const Fields& f, const ScalarPair& pair) {
  const Convex a(f, pair.shape_a, pair.a, pair.a.position), b(f, pair.shape_b, pair.b, pair.a.position);
  return b.kind == ShapeKind::PLANE ? touch_plane(a, b, pair) : touch_near(a, b, nearness_of(a, b, pair), pair);
}

// GJK runs in lanes, and settles the pairs that are far apart.
SLOW_PATH Touch collide_convex(const Fields& f, const ShapePair& pair, Mask wanted) {
  const CoreLanes a(f, pair.shape_a, pair.a, pair.a.position), b(f, pair.shape_b, pair.b, pair.a.position);
  const Real radii = pair.a.radius + pair.b.radius, precision = CONVEX_PRECISION * pair.size;
  const Real far = max_of(pair.margin + radii, precision);
  SimplexT<Real, Int> simplex;
  const Mask solid = wanted && !b.is(ShapeKind::PLANE);
  const ApproachT<Real, Int> approach = closest_approach(a, b, precision, simplex, far, solid);
  const Real distance = length(approach.apart);
  Touch touch = touch_at_point<Int>(normalized(approach.apart), pair.a.position, Real(INFINITE));
  touch.distance = distance - radii;
  for_each_lane(wanted && !(solid && distance > far), lane_numbers(), [&](int i) {
    set_lane(touch, i, touch_after(f, lane(pair, i), lane(approach, i), lane(simplex, i)));
  });
  return touch;
}
