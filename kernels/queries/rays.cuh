// Batched ray casts against the shapes of a world, with one ray in each lane.
#pragma once
#include "queries/deformable_rays.cuh"

// Zero stays zero. A tiny triangle's normal would vanish if it were squared as it is.
DEVICE Vec3 unit_vector(Vec3 a) {
  const Real squared = length_squared(a);
  if (const Mask extreme = !(squared > TINY && squared < INFINITE) && greatest(magnitudes(a)) > 0.0f; any(extreme))
    a = select(extreme, (1.0f / greatest(magnitudes(a))) * a, a);
  return normalized(a);
}

struct RayRules {
  bool both_sides, ignore_inside;
};

// A ray that starts inside a solid hits it at once, against its own direction. `normal` gives the crossing's.
template <class Normal> DEVICE void take_crossing(const Crossing& crossing, int shape, const Rays& rays, Mask lanes,
                                                  RayRules rules, Hits& hits, Normal normal) {
  const Mask inside = crossing.enter < 0.0f;
  const Real distance = max_of(crossing.enter, Real(0.0f));
  lanes = lanes && crossing.enter <= crossing.exit && crossing.exit > 0.0f && hits.are_beaten(distance, shape, -1);
  if (rules.ignore_inside) lanes = lanes && !inside;
  if (any(lanes))
    hits.take(lanes, distance, any(inside) ? select(inside, -rays.direction, normal()) : normal(), shape, -1);
}

DEVICE void cast_at_plane(const Fields& f, int shape, const Rays& rays, Mask lanes, RayRules rules, Hits& hits) {
  const Vec3 normal = in_lanes(f.located[shape].z);
  Crossing crossing = whole_ray();
  crossing.clip(normal, dot(normal, rays.origin - in_lanes(f.located[shape].position)), dot(normal, rays.direction));
  take_crossing(crossing, shape, rays, lanes, rules, hits, [&] { return normal; });
}

DEVICE void cast_at(const Fields& f, int shape, const Rays& rays, Mask lanes, RayRules rules, Hits& hits) {
  if (f.shape[shape].kind == ShapeKind::PLANE) return cast_at_plane(f, shape, rays, lanes, rules, hits);
  if (f.shape[shape].kind == ShapeKind::DEFORMABLE) return cast_at_deformable(f, shape, rays, lanes, hits);
  const Basis axes = in_lanes(axes_of(f.located[shape]));
  const Rays local{axes.to_local(rays.origin - in_lanes(f.located[shape].position)), axes.to_local(rays.direction)};
  if (f.shape[shape].kind == ShapeKind::MESH) return cast_at_mesh(f, shape, local, lanes, rules.both_sides, hits);
  const Crossing crossing = cross_shape(f, shape, local);
  // A sensor that is mounted on a surface starts inside it or outside, as rounding has it.
  if (rules.ignore_inside && any(lanes = lanes && crossing.enter <= crossing.exit)) {
    const Real height = -crossing.enter * dot(local.direction, crossing.normal);
    const Real slack = RAY_SLACK * (greatest(magnitudes(rays.origin)) + greatest(magnitudes(local.origin)));
    lanes = lanes && square(height) > square(slack) * length_squared(crossing.normal);
  }
  take_crossing(crossing, shape, rays, lanes, rules, hits, [&] { return axes.to_world(crossing.normal); });
}

SLOW_PATH void cast_if_near(const Fields& f, int shape, const Rays& rays, const RayPacket& packet, RayRules rules,
                            Hits& hits) {
  if (const Mask near = packet.near(shape_bounds(f), shape); any(near)) cast_at(f, shape, rays, near, rules, hits);
}

// Only the shapes for which `counts(shape)` holds are met.
template <class Counts> DEVICE void cast_in_world(const Fields& f, const World& world, const Rays& rays, Mask lanes,
                                                  RayRules rules, Hits& hits, Counts counts) {
  if (!world.shape_count) return;
  // The usual shared world, which needs no bounds.
  if (world.shape_count == 1 && f.shape[world.first_shape].kind == ShapeKind::PLANE &&
      f.shape[world.first_shape].body < 0 && counts(world.first_shape))
    return cast_at_plane(f, world.first_shape, rays, lanes, rules, hits);
  const RayPacket packet(rays, lanes, hits.distance, world.shape_count);
  const auto cast = [&](int shape) {
    if (counts(shape)) cast_if_near(f, shape, rays, packet, rules, hits);
  };
  if (RayPacket::is_worth_a_packet(world.shape_count)) return search_world(f, world, world.first_shape, packet, cast);
  for (int shape = world.first_shape; shape < world.first_shape + world.shape_count; ++shape) cast(shape);
}

constexpr int MOST_SCANNED_SHAPES = 64;  // beyond, a search of the tree is quicker than a look at every flag

struct RayRequest {
  // [worlds, rays, 3], with a stride of 0 for what is the same in all.
  struct Input {
    const float* words;
    uint64 world_stride, ray_stride;

    DEVICE Vec3 at(int world, const Batch& rays, int count) const {
      const float* first = words + world * world_stride;
      if (!ray_stride) return {first[0], first[1], first[2]};
      // This reads a word past the last, which may be the end of the caller's memory.
      if (rays.first + LANES < count)
        return gather(reinterpret_cast<const Vertex*>(first) + rays.first, lane_numbers()).position;
      const Int word = rays.index * 3;
      return {gather(first, word), gather(first + 1, word), gather(first + 2, word)};
    }
  } origins, directions;
  const float* limit;
  uint64 rays, ignore_inside;
  const byte* ignored;  // a flag for each shape, or null
  float* distances;
  Vertex* normals;
  int* shapes;

  DEVICE bool ignores_all_of(const World& world) const {
    if (!ignored || world.shape_count > MOST_SCANNED_SHAPES) return false;
    for (int shape = world.first_shape; shape < world.first_shape + world.shape_count; ++shape)
      if (!ignored[shape]) return false;
    return true;
  }

  DEVICE int padded() const { return (int(rays) + LANES - 1) / LANES * LANES; }  // a batch is within one world
};

namespace over {
DEVICE Range rays(const Fields& f, const Tile&) {
  return {0, f.scene->shared_world * request_of<RayRequest>(f).padded()};
}
}  // namespace over

STAGE void cast_rays(const Fields& f, const Tile&, Batch padded) {
  const RayRequest& request = request_of<RayRequest>(f);
  const int world = padded.first / request.padded(), count = int(request.rays);
  const Batch batch = batch_at(padded.first % request.padded(), {0, count});
  const Vec3 origin = request.origins.at(world, batch, count), way = request.directions.at(world, batch, count);
  const Vec3 direction = unit_vector(way);
  const Mask is_ray = is_finite(origin) && length_squared(direction) > 0.0f;
  Hits hits{*request.limit, zero3(), -1, -1};
  UNROLL for (int own = 0; own < 2; ++own) {
    const World& searched = f.world[own ? world : f.scene->shared_world];
    if (request.ignores_all_of(searched)) continue;  // as the scan of a robot that is alone on a shared terrain does
    cast_in_world(f, searched, {origin - in_lanes(searched.origin), direction}, batch.active && is_ray,
                  {true, request.ignore_inside != 0}, hits,
                  [&](int shape) { return !request.ignored || !request.ignored[shape]; });
  }
  const Real infinity = (hits.distance + 2.0f) * INFINITE;
  const int first = world * count + batch.first;
  store_lanes(request.distances + first, batch.active,
              select(hits.shape < 0, select(is_ray, infinity, infinity - infinity), hits.distance + 0.0f));
  scatter(request.normals + first, lane_numbers(), batch.active,
          VertexLanes{without_negative_zero(unit_vector(hits.normal))});
  store_lanes(request.shapes + first, batch.active, hits.shape);
}
