// Spheres, capsules and boxes against a plane, in closed form: gap = n.(p - p0) - radius at each end or corner. A plane
// keeps its normal n in place of half extents.
#pragma once
#include "collision/narrow/manifold.cuh"

DEVICE Real height_above(const PlacedLanes& plane, Vec3 point) {
  return dot(point - plane.position, plane.half_extents);
}

DEVICE ContactPoints collide_round_plane(const Fields&, const ShapePair& pair, Mask) {
  const Vec3 normal = pair.b.half_extents, axis = pair.a.half_extents.x * basis_of(pair.a.rotation).x;
  const Real rise = dot(axis, normal), gap = height_above(pair.b, pair.a.position) - pair.a.radius;
  const Vec3 up = sign_of(rise) * axis, middle = pair.a.position - pair.a.radius * normal;
  ContactPoints contacts = single_point<Int>(normal, middle - up, gap - magnitude(rise));
  contacts.points[1] = middle + up;
  contacts.gaps[1] = select(pair.a.half_extents.x > 0.0f, gap + magnitude(rise), Real(INFINITE));
  return contacts;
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

DEVICE ContactPoints collide_box_plane(const Fields&, const ShapePair& pair, Mask) {
  const Vec3 normal = pair.b.half_extents;
  const BoxFace face = face_towards(basis_of(pair.a.rotation), pair.a.half_extents, -normal);
  // Both edges point down, so the deepest corner comes first.
  const Vec3 u = -sign_of(dot(face.u, normal)) * face.u, v = -sign_of(dot(face.v, normal)) * face.v;
  const Vec3 corners[4] = {face.center + u + v, face.center + u - v, face.center - u + v, face.center - u - v};
  const Real height = height_above(pair.b, pair.a.position);
  ContactPoints contacts;
  UNROLL for (int i = 0; i < 4; ++i) {
    contacts.points[i] = pair.a.position + corners[i];
    contacts.gaps[i] = height + dot(corners[i], normal);
  }
  contacts.normal = normal, contacts.distance = contacts.gaps[0], contacts.spread = spread_of(Real(4.0f));
  return contacts;
}
