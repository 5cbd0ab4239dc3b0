// Materials: the combine modes of USD's PhysX schema, compliant contacts' springs, and the surface velocity of
// conveyors.
#pragma once
#include "core/tile.cuh"

// Of two combine modes (average, min, multiply, max) the later wins.
template <class R, class I> DEVICE R combine(R a, R b, I mode_a, I mode_b) {
  const I mode = max_of(mode_a, mode_b);
  return select(mode > 1, select(mode == 2, a * b, max_of(a, b)), select(mode == 0, 0.5f * (a + b), min_of(a, b)));
}

template <class R, class I> DEVICE R restitution_of(const SurfaceT<R, I>& a, const SurfaceT<R, I>& b) {
  return combine(a.restitution, b.restitution, a.restitution_mode, b.restitution_mode);
}

template <class R, class I, class M> DEVICE R friction_of(const SurfaceT<R, I>& a, const SurfaceT<R, I>& b, M sliding) {
  const auto own = [&](const SurfaceT<R, I>& s) {
    return select(sliding, s.dynamic_friction, max_of(s.static_friction, s.dynamic_friction));
  };
  return combine(own(a), own(b), a.friction_mode, b.friction_mode);
}

struct Spring {
  Real stiffness, damping;  // no stiffness means a rigid contact
  Mask per_mass;
};

// Against a rigid material a compliant one decides alone, and so does an acceleration spring against a force spring.
DEVICE Spring spring_of(const SoftnessLanes& a, const SoftnessLanes& b, Int mode_a, Int mode_b) {
  const auto rank = [](const SoftnessLanes& s) {
    return select(s.stiffness > 0.0f, s.acceleration_spring + 1, Int(0));
  };
  const Int rank_a = rank(a), rank_b = rank(b);
  const auto pick = [&](Real both, Real of_a, Real of_b) {
    return select(rank_a == rank_b, both, select(rank_a > rank_b, of_a, of_b));
  };
  return {pick(combine(a.stiffness, b.stiffness, mode_a, mode_b), a.stiffness, b.stiffness),
          pick(combine(a.damping, b.damping, a.damping_mode, b.damping_mode), a.damping, b.damping),
          max_of(rank_a, rank_b) > 1};
}

// The direction of the belt's path where it passes nearest to a point.
SLOW_PATH Vertex belt_velocity(const Fields& f, int body, Vertex at) {
  const BodyExtras& extras = f.extras[body];
  const Vertex* path = f.belt_point + extras.first_belt_point;
  Float3 direction = splat(0.0f);
  float nearest = INFINITE;
  for (int i = 1; i < extras.belt_point_count; ++i) {
    const Float3 along = path[i].position - path[i - 1].position, offset = at.position - path[i - 1].position;
    const float share = clamp(dot(offset, along) / max_of(length_squared(along), TINY), 0.0f, 1.0f);
    const float distance = length_squared(offset - share * along);
    if (distance < nearest) nearest = distance, direction = along;
  }
  return {extras.belt_speed * normalized(direction)};
}

// The twist of a shape's surface at a point, which is given in the frame that the shape is placed in.
DEVICE TwistLanes surface_twist(const Fields& f, const Tile& tile, Int index, Mask lanes, Vec3 point) {
  const ShapeLanes shape = gather(f.shape, index);
  const Int body = max_of(shape.body, Int(0));
  const Mask moves = lanes && shape.body >= 0 && has(gather(f.body_flags, body), BodyFlag::BELT);
  const PlacedLanes placed = gather(f.placed, tile.placed_of(index));
  const Quat rotation = placed.rotation * inverse(shape.rotation);
  const VertexLanes local{shape.position + rotate(inverse(rotation), point - placed.position)};
  VertexLanes along_path{zero3()};
  for_each_lane(moves, [&](int i) { set_lane(along_path, i, belt_velocity(f, lane(body, i), lane(local, i))); });
  const TwistLanes own = gather(f.accepted_surface_velocity, body);
  const Vec3 linear = own.linear + cross(own.angular, local.position) + along_path.position;
  return select(moves, TwistLanes{rotate(rotation, linear), rotate(rotation, own.angular)},
                TwistLanes{zero3(), zero3()});
}
