// Rays against the shapes of a world: in lanes where it has few, and one ray at a time through a tree.
#pragma once
#include "queries/crossing.cuh"
#include "queries/locate.cuh"

// The way of a box along a ray, to be tested against bounds. It errs on the side of meeting them.
template <class T> struct Corridor {
  Vec3T<T> low, high, pace;

  DEVICE Corridor(const Ray<T>& ray, Float3 half) {
    const Vec3T<T> d = ray.direction, size = magnitudes(d);
    const Vec3T<T> margin = widened<T>(half) + splat(RAY_SLACK * greatest(magnitudes(ray.origin)) + LEAST_RAY_SLACK);
    low = ray.origin - margin, high = ray.origin + margin;
    pace = signs(d) * reciprocals(Vec3T<T>{max_of(size.x, T(TINY)), max_of(size.y, T(TINY)), max_of(size.z, T(TINY))});
  }
};

template <class T> DEVICE auto comes_within(Vec3T<T> enter, Vec3T<T> exit, Like<T> limit) {
  return max_of(greatest(enter), T(0.0f)) <= (1.0f + RAY_SLACK) * min_of(least(exit), limit);
}

// One ray against lanes of bounds. It follows its `limit`, which a search may shorten as it goes.
struct RayQuery {
  Corridor<float> way;
  const float& limit;

  DEVICE Mask meets(const float* planes, uint64 stride) const {
    const auto reaches = [&](int axis, bool is_high, float low, float high, float pace) {
      return (load_lanes(planes + (axis + 3 * is_high) * stride) - (is_high ? low : high)) * pace;
    };
    const auto distances = [&](bool leaving) {
      return Vec3{reaches(0, (way.pace.x < 0.0f) != leaving, way.low.x, way.high.x, way.pace.x),
                  reaches(1, (way.pace.y < 0.0f) != leaving, way.low.y, way.high.y, way.pace.y),
                  reaches(2, (way.pace.z < 0.0f) != leaving, way.low.z, way.high.z, way.pace.z)};
    };
    return comes_within(distances(false), distances(true), limit);
  }
};

template <class R, class I> struct HitT {
  R distance;  // until there is a hit: how far to look
  Vec3T<R> normal;
  I shape, triangle;

  // Shapes are met in no fixed order, so a tie goes to the first.
  DEVICE auto is_beaten(R by, int other) const {
    return by < distance || (by == distance && (shape < 0 || shape > other));
  }
};
using RayHit = HitT<float, int>;

// Zero stays zero. A tiny triangle's normal would vanish if it were squared as it is.
template <class T> DEVICE Vec3T<T> unit_normal(Vec3T<T> n) {
  return normalized((1.0f / max_of(greatest(magnitudes(n)), T(TINY))) * n);
}

struct RayRules {
  bool both_sides, ignore_inside;
};

template <class T> DEVICE Ray<T> seen_from(const Pose& pose, const BasisT<T>& axes, const Ray<T>& ray) {
  return {axes.to_local(ray.origin - widened<T>(pose.position)), axes.to_local(ray.direction)};
}

// Visits the triangles near a ray in the mesh's frame, with their corners relative to its origin.
template <class Visit> DEVICE void search_triangles(const Fields& f, int shape, const Ray<float>& ray, Float3 half,
                                                    const float& limit, Visit visit) {
  const Mesh& mesh = f.mesh[f.shape[shape].asset];
  const Float3 stretch = f.sizing[shape].stretch, shrink = reciprocals(stretch);
  search_tree(triangle_bounds(f), mesh.first_node, mesh.triangle_count,
              RayQuery{{ray.scaled(shrink), shrink * half}, limit}, [&](int leaf) {
                const int* corners = f.triangle[mesh.first_triangle + leaf].corners;
                const auto corner = [&](int i) {
                  return stretch * f.mesh_vertex[mesh.first_vertex + corners[i]].position - ray.origin;
                };
                visit(mesh.first_triangle + leaf, corner(0), corner(1), corner(2));
              });
}

// Corners are projected along the ray first. Two triangles then agree on which side of their edge it passes, so it
// cannot slip between them.
SLOW_PATH void cast_at_mesh(const Fields& f, int shape, Ray<float> ray, bool both_sides, RayHit& hit) {
  const BasisT<float> axes = basis_of(f.query_pose[shape].rotation);
  ray = seen_from(f.query_pose[shape], axes, ray);
  const BasisT<float> view = basis_around(ray.direction);
  search_triangles(f, shape, ray, splat(0.0f), hit.distance, [&](int triangle, Float3 a, Float3 b, Float3 c) {
    const Float3 p = view.to_local(a), q = view.to_local(b), r = view.to_local(c);
    const Float3 areas{q.x * r.y - q.y * r.x, r.x * p.y - r.y * p.x, p.x * q.y - p.y * q.x};
    const float area = areas.x + areas.y + areas.z;  // negative from the front
    if ((least(areas) < 0.0f && greatest(areas) > 0.0f) || area == 0.0f) return;
    if (area > 0.0f && !both_sides && !f.triangle_has_back[triangle]) return;
    const float distance = dot(areas, Float3{p.z, q.z, r.z}) / area;
    if (distance >= 0.0f && hit.is_beaten(distance, shape))
      hit = {distance, axes.to_world(-sign_of(area) * cross(b - a, c - a)), shape, triangle};
  });
}

// A ray that starts inside hits at once, against its own direction.
template <class R, class I, class M>
DEVICE void cast_at_solid(const Fields& f, int shape, const Ray<R>& ray, M lanes, RayRules rules, HitT<R, I>& hit) {
  const BasisT<R> axes = widened<R>(basis_of(f.query_pose[shape].rotation));
  const Crossing<R> crossing = cross_shape(f, shape, seen_from(f.query_pose[shape], axes, ray));
  const M inside = crossing.enter < 0.0f;
  const R distance = max_of(crossing.enter, R(0.0f));
  lanes = lanes && crossing.enter <= crossing.exit && crossing.exit > 0.0f && hit.is_beaten(distance, shape);
  if (rules.ignore_inside) lanes = lanes && !inside;
  if (!any(lanes)) return;
  hit.normal = select(lanes, select(inside, -ray.direction, axes.to_world(crossing.normal)), hit.normal);
  hit.distance = select(lanes, distance, hit.distance), hit.shape = select(lanes, I(shape), hit.shape);
}

SLOW_PATH void cast_at(const Fields& f, int shape, const Ray<float>& ray, RayRules rules, RayHit& hit) {
  if (f.shape[shape].kind == ShapeKind::MESH) return cast_at_mesh(f, shape, ray, rules.both_sides, hit);
  cast_at_solid(f, shape, ray, true, rules, hit);
}

DEVICE void cast_in_world(const Fields& f, const World& world, const Ray<Real>& rays, Mask lanes, RayRules rules,
                          HitT<Real, Int>& hits) {
  const auto one_by_one = [&](Mask chosen, auto cast) {
    for_each_lane(chosen, lane_numbers(), [&](int i) {
      RayHit hit = lane(hits, i);
      cast(Ray<float>{lane(VertexLanes{rays.origin}, i).position, lane(VertexLanes{rays.direction}, i).position}, hit);
      set_lane(hits, i, hit);
    });
  };
  if (world.first_tree_node >= 0) {
    return one_by_one(lanes, [&](const Ray<float>& ray, RayHit& hit) {
      search_world(f, world, world.first_shape, RayQuery{{ray, splat(0.0f)}, hit.distance},
                   [&](int shape) { cast_at(f, shape, ray, rules, hit); });
    });
  }
  const Corridor<Real> way(rays, splat(0.0f));
  for (int shape = world.first_shape; shape < world.first_shape + world.shape_count; ++shape) {
    const BoundsQuery box = bounds_of(f, shape);
    if (box.low.x > box.high.x) continue;
    const Vec3 a = (widened<Real>(box.low) - way.high) * way.pace, b = (widened<Real>(box.high) - way.low) * way.pace;
    const Mask near = lanes && comes_within(Vec3{min_of(a.x, b.x), min_of(a.y, b.y), min_of(a.z, b.z)},
                                            Vec3{max_of(a.x, b.x), max_of(a.y, b.y), max_of(a.z, b.z)}, hits.distance);
    if (!any(near)) continue;
    if (f.shape[shape].kind != ShapeKind::MESH) {
      cast_at_solid(f, shape, rays, near, rules, hits);
    } else {
      one_by_one(near, [&](const Ray<float>& ray, RayHit& hit) { cast_at_mesh(f, shape, ray, rules.both_sides, hit); });
    }
  }
}

struct RayRequest {
  // [worlds, rays, 3], with a stride of 0 for what is the same in all.
  struct Input {
    const float* words;
    uint64 world_stride, ray_stride;

    DEVICE Vec3 at(int world, Int ray) const {
      const float* first = words + world * world_stride;
      const Int word = ray * int(ray_stride);
      return {gather(first, word), gather(first + 1, word), gather(first + 2, word)};
    }
  } origins, directions;
  const float* limit;
  uint64 rays, ignore_inside;
  float* distances;
  Vertex* normals;
  int* shapes;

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
  const Vec3 origin = request.origins.at(world, batch.index), way = request.directions.at(world, batch.index);
  const Vec3 direction = unit_normal(way);
  const Mask is_ray = is_finite(origin) && length_squared(direction) > 0.0f;
  HitT<Real, Int> hits{*request.limit, zero3(), -1, -1};
  ROLLED for (int own = 0; own < 2; ++own) {
    const World& searched = f.world[own ? world : f.scene->shared_world];
    cast_in_world(f, searched, {origin - widened<Real>(searched.origin), direction}, batch.active && is_ray,
                  {true, request.ignore_inside != 0}, hits);
  }
  const Real infinity = (hits.distance + 2.0f) * INFINITE;
  const Int at = batch.index + world * count;
  store_lanes(request.distances + world * count + batch.first, batch.active,
              select(hits.shape < 0, select(is_ray, infinity, infinity - infinity), hits.distance + 0.0f));
  scatter(request.normals, at, batch.active, VertexLanes{without_negative_zero(unit_normal(hits.normal))});
  scatter(request.shapes, at, batch.active, hits.shape);
}
