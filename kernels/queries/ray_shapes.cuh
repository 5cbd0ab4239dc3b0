// The interval of each ray that lies inside a convex shape, in the shape's frame: quadratics for round shapes, and the
// intersection of half-spaces for boxes and hulls.
#pragma once
#include "core/tile.cuh"

struct Rays {
  Vec3 origin, direction;

  DEVICE Vec3 at(Real distance) const { return origin + distance * direction; }
  // Distances along them stay what they were.
  DEVICE Rays scaled(Float3 scale) const { return {in_lanes(scale) * origin, in_lanes(scale) * direction}; }
  // The distance to where a ray passes nearest to the shape's centre. From there, a quadratic is exact however far the
  // ray has come.
  DEVICE Real nearest() const { return -dot(origin, direction) / length_squared(direction); }
};

struct Crossing {
  Real enter, exit;  // it misses if enter > exit
  Vec3 normal;       // where it enters; of any length

  // Cuts away what is outside a plane, which is `height` below the ray's origin.
  DEVICE void clip(Vec3 outwards, Real height, Real rate) {
    const Real distance = -height / rate;
    const Mask enters = rate < 0.0f && distance > enter;
    enter = select(enters, distance, enter), normal = select(enters, outwards, normal);
    exit = select(rate > 0.0f, min_of(exit, distance), select(rate == 0.0f && height > 0.0f, Real(-INFINITE), exit));
  }
  DEVICE void clip(const Rays& ray, Float3 outwards, float offset) {
    const Vec3 n = in_lanes(outwards);
    clip(n, dot(n, ray.origin) - offset, dot(n, ray.direction));
  }
  DEVICE void clip_to_slab(Float3 axis, Real place, Real rate, float half) {
    const Real side = sign_of(rate), inverse_direction = 1.0f / max_of(magnitude(rate), Real(TINY));
    const Real near = (-half - side * place) * inverse_direction, far = (half - side * place) * inverse_direction;
    const Mask along = rate == 0.0f, enters = !along && near > enter;
    enter = select(enters, near, enter), normal = select(enters, -side * in_lanes(axis), normal);
    exit = select(along, select(magnitude(place) > half, Real(-INFINITE), exit), min_of(exit, far));
  }
};

DEVICE Crossing whole_ray() { return {-INFINITE, INFINITE, zero3()}; }

// A capsule is entered through the ball that sits where the ray comes into its endless cylinder.
DEVICE Crossing cross_round(const Rays& ray, float half_length, float radius) {
  const Real start = ray.nearest();
  Rays near{ray.at(start), ray.direction};
  if (half_length > 0.0f) {
    const Vec3 o = near.origin, d = near.direction;
    const Real a = d.y * d.y + d.z * d.z, b = o.y * d.y + o.z * d.z;
    const Real room = a * (radius * radius) - square(o.y * d.z - o.z * d.y);
    const Real side = select(a > TINY, (-b - root(max_of(room, Real(0.0f)))) / a, -start);
    near.origin.x -= clamp(o.x + max_of(side, -start) * d.x, -half_length, half_length);
  }
  const Real middle = near.nearest(), room = radius * radius - length_squared(near.at(middle));
  const Real half = root(max_of(room, Real(0.0f)) / length_squared(ray.direction));
  return {start + (middle - half), select(room >= 0.0f, start + (middle + half), Real(-INFINITE)),
          near.at(middle - half)};
}

// From x = -1 to 1, with the radius w = `waist` - `taper` x. Inside, a t^2 + 2 b t + c = y^2 + z^2 - w^2 <= 0.
DEVICE Crossing cross_turned(const Rays& ray, float waist, float taper) {
  const Real start = ray.nearest();
  const Vec3 o = ray.at(start), d = ray.direction;
  const Real w = waist - taper * o.x, widening = -taper * d.x,
             square_term = d.y * d.y + d.z * d.z - widening * widening;
  const Real a = select(magnitude(square_term) > TINY, square_term, Real(TINY));
  const Real b = o.y * d.y + o.z * d.z - w * widening, c = o.y * o.y + o.z * o.z - w * w, room = b * b - a * c;
  const Real q = -(b + sign_of(b) * max_of(root(max_of(room, Real(0.0f))), Real(TINY)));
  const Real low = min_of(q / a, c / q), high = max_of(q / a, c / q);
  // A ray that is steeper than a cone's side is inside beyond one root; beyond the other lies the cone's mirror image.
  const Mask steep = a < 0.0f, widens = widening > 0.0f;
  const Real enter = select(steep, select(widens, high, Real(-INFINITE)), low);
  const Real exit = select(steep, select(widens, Real(INFINITE), low), select(room >= 0.0f, high, Real(-INFINITE)));
  const Vec3 at = o + enter * d;
  const Real radius = root(at.y * at.y + at.z * at.z);
  Crossing crossing{start + enter, start + exit, {select(radius > 0.0f, taper * radius, Real(1.0f)), at.y, at.z}};
  crossing.clip_to_slab({1.0f, 0.0f, 0.0f}, ray.origin.x, d.x, 1.0f);
  return crossing;
}

DEVICE Crossing cross_box(const Rays& ray, Float3 half) {
  Crossing crossing = whole_ray();
  crossing.clip_to_slab({1.0f, 0.0f, 0.0f}, ray.origin.x, ray.direction.x, half.x);
  crossing.clip_to_slab({0.0f, 1.0f, 0.0f}, ray.origin.y, ray.direction.y, half.y);
  crossing.clip_to_slab({0.0f, 0.0f, 1.0f}, ray.origin.z, ray.direction.z, half.z);
  return crossing;
}

DEVICE Crossing cross_hull(const Fields& f, const Rays& ray, const Hull& hull) {
  const HullFace* faces = f.hull_face + hull.first_face;
  const auto corner = [&](const HullFace& face, int i) {
    return f.hull_vertex[hull.first_vertex + f.hull_corner[face.first_corner + i]].position;
  };
  Crossing crossing = whole_ray();
  if (hull.face_count > 2) {
    for (int i = 0; i < hull.face_count && any(crossing.enter <= crossing.exit); ++i)
      crossing.clip(ray, faces[i].normal, dot(faces[i].normal, corner(faces[i], 0)));
    return crossing;
  }
  // A flat hull has no faces along its rim.
  const float level = dot(faces->normal, corner(*faces, 0));
  crossing.clip(ray, faces->normal, level), crossing.clip(ray, -faces->normal, -level);
  for (int i = 0, before = faces->corner_count - 1; i < faces->corner_count; before = i++) {
    const Float3 outwards = cross(corner(*faces, i) - corner(*faces, before), faces->normal);
    crossing.clip(ray, outwards, dot(outwards, corner(*faces, i)));
  }
  return crossing;
}

// Of any shape but a plane or a mesh.
DEVICE Crossing cross_shape(const Fields& f, int index, const Rays& ray) {
  const Shape& shape = f.shape[index];
  if (shape.kind <= ShapeKind::CAPSULE) return cross_round(ray, shape.half_extents.x, shape.radius);
  if (shape.kind == ShapeKind::BOX) return cross_box(ray, shape.half_extents);
  const Sizing& sizing = f.sizing[index];
  const bool is_turned = shape.kind == ShapeKind::CYLINDER || shape.kind == ShapeKind::CONE;
  const Float3 shrink = reciprocals(is_turned ? shape.half_extents : sizing.stretch);
  const float taper = shape.kind == ShapeKind::CONE ? 0.5f : 0.0f;
  const Rays plain = ray.scaled(shrink);
  Crossing crossing = is_turned                       ? cross_turned(plain, 1.0f - taper, taper)
                      : shape.kind == ShapeKind::HULL ? cross_hull(f, plain, f.hull[shape.asset])
                                                      : cross_round(plain, sizing.half_extents.x, sizing.radius);
  crossing.normal = in_lanes(shrink) * crossing.normal;
  return crossing;
}

// The nearest hit so far of each ray in a batch.
struct Hits {
  Real distance;  // until there is a hit: how far to look
  Vec3 normal;    // of any length
  Int shape, triangle;

  // Shapes and triangles are met in no fixed order, so a tie goes to the first.
  DEVICE Mask are_beaten(Real by, int other, Int part) const {
    return by < distance || (by == distance && (shape < 0 || shape > other || (shape == other && triangle > part)));
  }

  DEVICE void take(Mask lanes, Real by, Vec3 facing, int other, Int part) {
    distance = select(lanes, by, distance), normal = select(lanes, facing, normal);
    shape = select(lanes, Int(other), shape), triangle = select(lanes, part, triangle);
  }
};
