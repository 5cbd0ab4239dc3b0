// Any two convex shapes: GJK or EPA finds the normal, and the two faces that meet along it are clipped.
#pragma once
#include "collision/narrow/clip.cuh"
#include "collision/narrow/epa.cuh"

DEVICE Real distance_along(const CoreLanes& a, const CoreLanes& b, Vec3 normal, Mask lanes) {
  return dot(a.support(-normal, lanes) - b.support(normal, lanes), normal);
}

DEVICE void take_normal(ClosestFeatures& best, Mask lanes, Vec3 normal, Real distance) {
  best.normal = select(lanes, normal, best.normal), best.distance = select(lanes, distance, best.distance);
}

// Just before an edge, a wheel's closest point is ahead of its lowest. With the face's normal, the wheel's spin would
// make a bump there. Returns that offset, which is zero on a cap.
template <class R> DEVICE Vec3T<R> offset_along_wheel(Vec3T<R> arm, Vec3T<R> axis, Vec3T<R> normal) {
  const Vec3T<R> ahead = normalized(cross(axis, normal));
  return select(magnitude(dot(axis, normal)) < EDGE_ON_COSINE, dot(arm, ahead), R(0.0f)) * ahead;
}

// A face's own normal is exact, and steady from step to step, so it is preferred if it is nearly as good as the best.
DEVICE void prefer_face(const CoreLanes& a, const CoreLanes& b, ClosestFeatures& best, Real preference, Mask lanes) {
  Polygon face;
  ROLLED for (int side = 0; side < 2; ++side) {
    if (!any(lanes)) return;
    support_face(side ? a : b, side ? -best.normal : best.normal, lanes, face);
    const Mask flat = lanes && face.count > 2;
    if (!any(flat)) continue;
    const Vec3 normal = side ? -face.normal : face.normal;
    const Real distance = distance_along(a, b, normal, flat);
    const Mask taken = flat && distance >= best.distance - preference;
    take_normal(best, taken, normal, distance), lanes = lanes && !taken;
    const CoreLanes& other = side ? b : a;
    if (const Mask wheel = taken && other.is(ShapeKind::CYLINDER); any(wheel))
      best.witness = select(
          wheel, best.witness - offset_along_wheel(best.witness - other.position, other.axes.x, normal), best.witness);
  }
}

// GJK stops a little short on a curved side, which would set stacked logs rolling. A cylinder's side meets another
// round shape along one of these exact directions.
DEVICE void prefer_axes(const CoreLanes& a, const CoreLanes& b, ClosestFeatures& best, Real precision, Mask lanes) {
  const Vec3 offset = a.position - b.position, found = best.normal;
  Real least = best.distance - precision;
  ROLLED for (int i = 0; i < 3; ++i) {
    const Vec3 axis = i ? b.axes.x : a.axes.x,
               line = i == 2 ? cross(a.axes.x, axis) : offset - dot(offset, axis) * axis;
    const Vec3 normal = sign_of(dot(line, found)) * normalized(line);
    const Real distance = distance_along(a, b, normal, lanes);
    const Mask better = lanes && length_squared(line) > TINY && distance > least;
    take_normal(best, better, normal, distance), least = select(better, distance, least);
  }
}

SLOW_PATH void refine_normal(const CoreLanes& a, const CoreLanes& b, ClosestFeatures& best, const ShapePair& pair,
                             Mask lanes) {
  const auto is_curved = [](const CoreLanes& core) {
    return core.kind < int(ShapeKind::BOX) || core.is(ShapeKind::OVAL);
  };
  const Mask curved = is_curved(a) || is_curved(b), log_a = a.is(ShapeKind::CYLINDER),
             log_b = b.is(ShapeKind::CYLINDER);
  const Mask rolls = lanes && ((log_a && log_b) || (curved && (log_a || log_b)));
  if (any(rolls)) prefer_axes(a, b, best, CONVEX_PRECISION * pair.size, rolls);
  prefer_face(a, b, best, select(curved, CONVEX_PRECISION, FACE_PREFERENCE) * pair.size, lanes);
}

// How far apart the cores must be to get no points.
DEVICE Real far_of(const ShapePair& pair) { return pair.margin + (pair.a.radius + pair.b.radius); }

// Overlapping cores go through EPA one at a time: contacts are shallow, and few pairs get that far.
SLOW_PATH ClosestFeatures nearest_features(const CoreLanes& a, const CoreLanes& b, const ShapePair& pair, Mask lanes) {
  const Real precision = CONVEX_PRECISION * pair.size;
  SimplexT<Real, Int> simplex;
  const auto approach = closest_approach(a, b, precision, simplex, max_of(far_of(pair), precision), lanes);
  SeparationT<Real, Int> best{normalized(approach.apart), length(approach.apart)};
  for_each_lane(lanes && !(best.distance > precision), [&](int i) {
    set_lane(best, i, shallowest_overlap(Core(a, i), Core(b, i), lane(simplex, i), lane(precision, i)));
  });
  return {best.normal, best.distance, approach.on_a, lanes};
}

DEVICE ContactPoints without_points(const ClosestFeatures& along, const ShapePair& pair) {
  ContactPoints contacts = single_point<Int>(along.normal, pair.a.position, Real(INFINITE));
  contacts.distance = along.distance - (pair.a.radius + pair.b.radius);
  return contacts;
}

SLOW_PATH ContactPoints collide_convex(const Fields& f, const ShapePair& pair, Mask lanes) {
  const CoreLanes a(f, pair.shape_a, pair.a, pair.a.position), b(f, pair.shape_b, pair.b, pair.a.position);
  ClosestFeatures along = nearest_features(a, b, pair, lanes);
  if (!any(lanes = lanes && along.distance < far_of(pair))) return without_points(along, pair);
  refine_normal(a, b, along, pair, lanes);
  return clip_faces(a, b, along, pair, lanes);
}

SLOW_PATH ContactPoints collide_convex_plane(const Fields& f, const ShapePair& pair, Mask lanes) {
  const CoreLanes a(f, pair.shape_a, pair.a, pair.a.position), plane(f, pair.shape_b, pair.b, pair.a.position);
  const ClosestFeatures along{plane.half, dot(a.support(-plane.half, lanes) - plane.position, plane.half), zero3(),
                              Mask{}};
  if (!any(lanes = lanes && along.distance < far_of(pair))) return without_points(along, pair);
  return clip_faces(a, plane, along, pair, lanes);
}
