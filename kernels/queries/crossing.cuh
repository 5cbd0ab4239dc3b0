// The stretch of a ray that lies inside a convex shape, by closed forms in the shape's frame. Rays are single values
// (T = float) or lanes (T = Real); the shape is the same for all.
#pragma once
#include "core/tile.cuh"

template <class T> DEVICE Vec3T<T> widened(Float3 a) { return {a.x, a.y, a.z}; }
template <class T> DEVICE BasisT<T> widened(const BasisT<float>& b) {
  return {widened<T>(b.x), widened<T>(b.y), widened<T>(b.z)};
}

template <class T> struct Ray {
  Vec3T<T> origin, direction;

  DEVICE Vec3T<T> at(T distance) const { return origin + distance * direction; }
  // Distances along it stay what they were.
  DEVICE Ray scaled(Float3 scale) const { return {widened<T>(scale) * origin, widened<T>(scale) * direction}; }
  // The distance to where it passes nearest to the shape's centre. From there, a quadratic is exact however far the
  // ray has come.
  DEVICE T nearest() const { return -dot(origin, direction) / length_squared(direction); }
};

template <class T> struct Crossing {
  T enter, exit;    // it misses if enter > exit
  Vec3T<T> normal;  // where it enters; of any length

  // Cuts away what is outside a plane, which is `height` below the ray's origin.
  DEVICE void clip(Vec3T<T> outwards, T height, T rate) {
    const T distance = -height / rate;
    const auto enters = rate < 0.0f && distance > enter;
    enter = select(enters, distance, enter), normal = select(enters, outwards, normal);
    exit = select(rate > 0.0f, min_of(exit, distance), select(rate == 0.0f && height > 0.0f, T(-INFINITE), exit));
  }
  DEVICE void clip(const Ray<T>& ray, Float3 outwards, float offset) {
    const Vec3T<T> n = widened<T>(outwards);
    clip(n, dot(n, ray.origin) - offset, dot(n, ray.direction));
  }
  DEVICE void clip_to_slab(Float3 axis, T place, T rate, float half) {
    const T side = sign_of(rate);
    clip(-side * widened<T>(axis), -side * place - half, -magnitude(rate));
    clip(side * widened<T>(axis), side * place - half, magnitude(rate));
  }
};

template <class T> DEVICE Crossing<T> whole_ray() { return {-INFINITE, INFINITE, splat<T>(0.0f)}; }

// A capsule is entered through the ball that sits where the ray comes into its endless cylinder.
template <class T> DEVICE Crossing<T> cross_round(const Ray<T>& ray, float half_length, float radius) {
  const T start = ray.nearest();
  Ray<T> near{ray.at(start), ray.direction};
  if (half_length > 0.0f) {
    const Vec3T<T> o = near.origin, d = near.direction;
    const T a = d.y * d.y + d.z * d.z, b = o.y * d.y + o.z * d.z;
    const T room = a * (radius * radius) - square(o.y * d.z - o.z * d.y);
    const T side = select(a > TINY, (-b - root(max_of(room, T(0.0f)))) / a, -start);
    near.origin.x -= clamp(o.x + max_of(side, -start) * d.x, -half_length, half_length);
  }
  const T middle = near.nearest(), room = radius * radius - length_squared(near.at(middle));
  const T half = root(max_of(room, T(0.0f)) / length_squared(ray.direction));
  return {start + (middle - half), select(room >= 0.0f, start + (middle + half), T(-INFINITE)), near.at(middle - half)};
}

// From x = -1 to 1, with the radius w = `waist` - `taper` x. Inside, a t^2 + 2 b t + c = y^2 + z^2 - w^2 <= 0.
template <class T> DEVICE Crossing<T> cross_turned(const Ray<T>& ray, float waist, float taper) {
  const T start = ray.nearest();
  const Vec3T<T> o = ray.at(start), d = ray.direction;
  const T w = waist - taper * o.x, widening = -taper * d.x, square_term = d.y * d.y + d.z * d.z - widening * widening;
  const T a = select(magnitude(square_term) > TINY, square_term, T(TINY));
  const T b = o.y * d.y + o.z * d.z - w * widening, c = o.y * o.y + o.z * o.z - w * w, room = b * b - a * c;
  const T q = -(b + sign_of(b) * max_of(root(max_of(room, T(0.0f))), T(TINY)));
  const T low = min_of(q / a, c / q), high = max_of(q / a, c / q);
  // A ray that is steeper than a cone's side is inside beyond one root; beyond the other lies the cone's mirror image.
  const auto steep = a < 0.0f, widens = widening > 0.0f;
  const T enter = select(steep, select(widens, high, T(-INFINITE)), low);
  const T exit = select(steep, select(widens, T(INFINITE), low), select(room >= 0.0f, high, T(-INFINITE)));
  const Vec3T<T> at = o + enter * d;
  const T radius = root(at.y * at.y + at.z * at.z);
  Crossing<T> crossing{start + enter, start + exit, {select(radius > 0.0f, taper * radius, T(1.0f)), at.y, at.z}};
  crossing.clip_to_slab({1.0f, 0.0f, 0.0f}, ray.origin.x, d.x, 1.0f);
  return crossing;
}

template <class T> DEVICE Crossing<T> cross_box(const Ray<T>& ray, Float3 half) {
  Crossing<T> crossing = whole_ray<T>();
  crossing.clip_to_slab({1.0f, 0.0f, 0.0f}, ray.origin.x, ray.direction.x, half.x);
  crossing.clip_to_slab({0.0f, 1.0f, 0.0f}, ray.origin.y, ray.direction.y, half.y);
  crossing.clip_to_slab({0.0f, 0.0f, 1.0f}, ray.origin.z, ray.direction.z, half.z);
  return crossing;
}

template <class T> DEVICE Crossing<T> cross_hull(const Fields& f, const Ray<T>& ray, const Hull& hull) {
  const HullFace* faces = f.hull_face + hull.first_face;
  const auto corner = [&](const HullFace& face, int i) {
    return f.hull_vertex[hull.first_vertex + f.hull_corner[face.first_corner + i]].position;
  };
  Crossing<T> crossing = whole_ray<T>();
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

// Of any shape but a mesh.
template <class T> DEVICE Crossing<T> cross_shape(const Fields& f, int index, const Ray<T>& ray) {
  const Shape& shape = f.shape[index];
  if (shape.kind <= ShapeKind::CAPSULE) return cross_round(ray, shape.half_extents.x, shape.radius);
  if (shape.kind == ShapeKind::BOX) return cross_box(ray, shape.half_extents);
  Crossing<T> crossing = whole_ray<T>();
  if (shape.kind == ShapeKind::PLANE) return crossing.clip(ray, {0.0f, 0.0f, 1.0f}, 0.0f), crossing;

  const Sizing& sizing = f.sizing[index];
  const bool is_turned = shape.kind == ShapeKind::CYLINDER || shape.kind == ShapeKind::CONE;
  const Float3 shrink = reciprocals(is_turned ? shape.half_extents : sizing.stretch);
  const float taper = shape.kind == ShapeKind::CONE ? 0.5f : 0.0f;
  const Ray<T> plain = ray.scaled(shrink);
  crossing = is_turned                       ? cross_turned(plain, 1.0f - taper, taper)
             : shape.kind == ShapeKind::HULL ? cross_hull(f, plain, f.hull[shape.asset])
                                             : cross_round(plain, sizing.half_extents.x, sizing.radius);
  crossing.normal = widened<T>(shrink) * crossing.normal;
  return crossing;
}
