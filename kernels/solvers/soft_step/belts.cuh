// Surfaces that move while their bodies do not, as a conveyor's does. Only friction sees them.
#pragma once
#include "solvers/soft_step/endpoint.cuh"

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
  for_each_lane(moves, lane_numbers(),
                [&](int i) { set_lane(along_path, i, belt_velocity(f, lane(body, i), lane(local, i))); });
  const TwistLanes own = gather(f.accepted_surface_velocity, body);
  const Vec3 linear = own.linear + cross(own.angular, local.position) + along_path.position;
  return select(moves, TwistLanes{rotate(rotation, linear), rotate(rotation, own.angular)},
                TwistLanes{zero3(), zero3()});
}
