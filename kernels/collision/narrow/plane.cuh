// Spheres, capsules and boxes on a plane, whose normal stands in for its half extents.
#pragma once
#include "collision/narrow/manifold.cuh"

DEVICE Real height_above(const PlacedLanes& plane, Vec3 point) {
  return dot(point - plane.position, plane.half_extents);
}

DEVICE Touch collide_round_plane(const Fields&, const ShapePair& pair, Mask) {
  const Vec3 normal = pair.b.half_extents, axis = pair.a.half_extents.x * basis_of(pair.a.rotation).x;
  const Real rise = dot(axis, normal), gap = height_above(pair.b, pair.a.position) - pair.a.radius;
  const Vec3 up = sign_of(rise) * axis, middle = pair.a.position - pair.a.radius * normal;
  Touch touch = touch_at_point<Int>(normal, middle - up, gap - magnitude(rise));
  touch.points[1] = middle + up;
  touch.gaps[1] = select(pair.a.half_extents.x > 0.0f, gap + magnitude(rise), Real(INFINITE));
  return touch;
}

// A box's face: its centre from the box's, and half of each edge.
struct BoxFace {
  Vec3 center, u, v;
};

DEVICE BoxFace face_towards(const Basis& axes, Vec3 half, Vec3 direction) {
  const Vec3 local = axes.to_local(direction), axis = dominant_axis(local);
  return {axes.to_world(signs(local) * axis * half), axes.to_world(next_axis(axis) * half),
          axes.to_world(next_axis(next_axis(axis)) * half)};
}

DEVICE Touch collide_box_plane(const Fields&, const ShapePair& pair, Mask) {
  const Vec3 normal = pair.b.half_extents;
  const BoxFace face = face_towards(basis_of(pair.a.rotation), pair.a.half_extents, -normal);
  // Both edges point down, so the deepest corner comes first.
  const Vec3 u = -sign_of(dot(face.u, normal)) * face.u, v = -sign_of(dot(face.v, normal)) * face.v;
  const Vec3 corners[4] = {face.center + u + v, face.center + u - v, face.center - u + v, face.center - u - v};
  const Real height = height_above(pair.b, pair.a.position);
  Touch touch;
  UNROLL for (int i = 0; i < 4; ++i) {
    touch.points[i] = pair.a.position + corners[i];
    touch.gaps[i] = height + dot(corners[i], normal);
  }
  touch.normal = normal, touch.distance = touch.gaps[0], touch.spread = spread_of(Real(4.0f));
  return touch;
}
