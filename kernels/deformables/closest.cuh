// The nearest points of a point and a triangle, and of two segments (Ericson 2005, ch. 5), in lanes.
#pragma once
#include "core/math.cuh"

DEVICE Real nearest_along(Vec3 offset, Vec3 edge) {
  return clamp(dot(offset, edge) / max_of(length_squared(edge), Real(TINY)), 0.0f, 1.0f);
}

// The barycentric weights of the point's projection.
DEVICE Vec3 projected_weights(Vec3 point, const Vec3 (&corners)[3], Vec3 across) {
  const Vec3 offset = point - corners[0], scaled = (1.0f / max_of(length_squared(across), Real(TINY))) * across;
  const Real b = dot(cross(offset, corners[2] - corners[0]), scaled),
             c = dot(cross(corners[1] - corners[0], offset), scaled);
  return {select(length_squared(across) > TINY, 1.0f - b - c, Real(-1.0f)), b, c};
}

struct NearestOnFace {
  Vec3 weights, apart, normal;  // `apart` leads to the point
  Mask is_inside;

  DEVICE NearestOnFace(Vec3 point, const Vec3 (&corners)[3]) {
    const Vec3 across = cross(corners[1] - corners[0], corners[2] - corners[0]);
    weights = projected_weights(point, corners, across), normal = normalized(across),
    is_inside = least(weights) >= 0.0f;
    apart = dot(point - corners[0], normal) * normal;
    Real nearest = select(is_inside, -1.0f, INFINITE);
    UNROLL for (int i = 0; i < 3; ++i) {
      const Vec3 edge = corners[(i + 1) % 3] - corners[i], offset = point - corners[i];
      const Real t = nearest_along(offset, edge), s = 1.0f - t;
      const Vec3 way = offset - t * edge, own = i == 0   ? Vec3{s, t, 0.0f}
                                                : i == 1 ? Vec3{0.0f, s, t}
                                                         : Vec3{t, 0.0f, s};
      const Mask nearer = length_squared(way) < nearest;
      nearest = select(nearer, length_squared(way), nearest);
      weights = select(nearer, own, weights), apart = select(nearer, way, apart);
    }
  }
};

// Whether the nearest points of the two lines are within the segments.
DEVICE Mask pass_each_other(const Vec3 (&first)[2], const Vec3 (&second)[2]) {
  const Vec3 a = first[1] - first[0], b = second[1] - second[0], across = cross(a, b);
  const Vec3 lever = cross(first[0] - second[0], across);
  const Real s = dot(b, lever), t = dot(a, lever);
  return min_of(s, t) > 0.0f && max_of(s, t) < length_squared(across);
}

struct NearestOnEdges {
  Real s, t;
  Vec3 apart;  // from the second to the first

  DEVICE NearestOnEdges(const Vec3 (&first)[2], const Vec3 (&second)[2]) {
    const Vec3 a = first[1] - first[0], b = second[1] - second[0], offset = first[0] - second[0], across = cross(a, b);
    // Parallel segments have many nearest points, and any start leads to one.
    s = clamp(dot(cross(b, offset), across) / max_of(length_squared(across), Real(TINY)), 0.0f, 1.0f);
    t = nearest_along(offset + s * a, b), s = nearest_along(t * b - offset, a);
    apart = offset + s * a - t * b;
  }
};
