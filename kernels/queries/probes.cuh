// Single queries: every shape that one ray or one swept convex probe hits. Sweeps are conservative advancement on GJK's
// distance, t += gap / closing speed. An overlap is a sweep of no length.
#pragma once
#include "collision/fields/distances.cuh"
#include "collision/narrow/gjk.cuh"
#include "collision/narrow/mesh_search.cuh"
#include "queries/rays.cuh"

struct FoundShape {
  float distance;
  Float3 position, normal;  // the position is in the frame of the shape's world
  int shape, triangle;
};

struct ProbeRequest {
  struct Numbers {
    Float3 origin, residual, direction;
    float distance, radius;
  };
  const Numbers* numbers;
  // The probe is the hull of these points about the origin, or else the colliders, or else a ray.
  const Vertex* points;
  uint64 point_count;
  const int* colliders;
  uint64 collider_count;
  uint64 first_world, world_count, both_sides;
  int* found_count;  // may pass the capacity
  FoundShape* found;
  uint64 capacity;
};

// A core that starts about zero.
struct Probe {
  const Core* solid;
  const Vertex* points;  // if it is not solid
  int count;
  BasisT<float> axes;  // of the points, with their scale
  float radius;
  Float3 position;
  int concave = -1;  // the mesh with a distance field that the points belong to, which is more than their hull

  SLOW_PATH Float3 support(Float3 direction) const {
    if (solid) return position + solid->support(direction);
    const Float3 local = axes.to_local(direction);
    int best = 0;
    for (int i = 1; i < count; ++i)
      best = dot(points[i].position, local) > dot(points[best].position, local) ? i : best;
    return position + axes.to_world(points[best].position);
  }

  // Its bounds along some axes.
  DEVICE void bound(const BasisT<float>& frame, Float3& middle, Float3& half) const {
    const auto reach = [&](Float3 axis) { return dot(support(axis), axis) + radius; };
    const Float3 high{reach(frame.x), reach(frame.y), reach(frame.z)},
        low{-reach(-frame.x), -reach(-frame.y), -reach(-frame.z)};
    middle = 0.5f * (high + low), half = 0.5f * (high - low);
  }
};

DEVICE Core convex_at(const Fields& f, int shape, Float3 origin) {
  Core convex(f, shape, {f.located[shape].position, 0.0f, {}, f.shape[shape].half_extents, 0.0f, {}, 0.0f}, origin);
  convex.axes = axes_of(f.located[shape]);
  return convex;
}

// Advances as far as a separating plane allows, again and again. Takes the hit if it is nearer than the `found` one.
SLOW_PATH bool sweep_to(const Core& target, float radius, Probe probe, Float3 direction, float precision,
                        FoundShape& found) {
  Float3 normal = -direction;
  float distance = 0.0f;
  for (int advance = 0; distance <= found.distance; ++advance) {
    probe.position = distance * direction;
    Approach near;
    float apart;
    if (target.kind == ShapeKind::PLANE) {
      const Float3 lowest = probe.support(-target.axes.z);
      apart = dot(lowest - target.position, target.axes.z);
      normal = target.axes.z, near.on_a = lowest - apart * normal;
    } else {
      Simplex simplex;
      near = closest_approach(target, probe, precision, simplex);
      apart = length(near.apart);
      if (apart > (advance ? TRUSTED_GAP : 1.0f) * precision) normal = (-1.0f / apart) * near.apart;
    }
    const float gap = apart - (radius + probe.radius), closing = -dot(normal, direction);
    if (gap <= precision || advance == MAX_QUERY_ADVANCES) {
      found.distance = distance, found.position = near.on_a + min_of(radius, apart) * normal;
      found.normal = advance ? normal : -direction;
      return true;
    }
    if (!(closing > 0.0f)) break;
    distance += gap / closing;
  }
  return false;
}

// Whether a point is in the solid of a mesh that has a distance field, clear of its triangles.
SLOW_PATH bool is_buried(const Fields& f, int shape, Float3 point) {
  if (!has_field(f, shape)) return false;
  const FieldDistances field(f, shape, {}, axes_of(f.located[shape]));
  return lane(field(in_lanes(point), zero3()).value, 0) < -field.cell;
}

DEVICE bool sweep_at_deformable(const Fields& f, int shape, const Probe& probe, Float3 start, Float3 direction,
                                float precision, FoundShape& found) {
  const SoftBody body(f, f.shape[shape].asset);
  Float3 middle, half;
  probe.bound(basis_of(QuatT<float>{{}, 1.0f}), middle, half);
  search_surface(body, box_cast_of(start + middle, half, direction, found.distance), [&](int index, Facet s) {
    const auto corner = [&](int i) { return body.place(s.particles[i]) - start; };
    FoundShape own = found;
    if (!sweep_to(Core(f, corner(0), corner(1), corner(2)), body.type.radius, probe, direction, precision, own)) return;
    if (found.triangle < 0 || own.distance < found.distance) found = own, found.triangle = index;
  });
  return found.triangle >= 0;
}

// The probe starts at `start`, in the frame of the shape's world.
DEVICE bool sweep_at(const Fields& f, int shape, const Probe& probe, Float3 start, Float3 direction, float size,
                     FoundShape& found) {
  const float precision = QUERY_PRECISION * min_of(size, f.surface[shape].size);
  if (f.shape[shape].kind == ShapeKind::DEFORMABLE)
    return sweep_at_deformable(f, shape, probe, start, direction, precision, found);
  if (f.shape[shape].kind != ShapeKind::MESH)
    return sweep_to(convex_at(f, shape, start), f.shape[shape].radius, probe, direction, precision, found);
  if (const Float3 point = probe.support(direction); is_buried(f, shape, start - f.located[shape].position + point))
    return found = {0.0f, point, -direction, shape, -1}, true;
  const Mesh& mesh = f.mesh[f.shape[shape].asset];
  const BasisT<float> axes = axes_of(f.located[shape]);
  const Float3 local = axes.to_local(start - f.located[shape].position), shrink = reciprocals(f.sizing[shape].stretch);
  Float3 middle, half;
  probe.bound(axes, middle, half);
  const BoxCast way =
      box_cast_of(shrink * (local + middle), shrink * half, shrink * axes.to_local(direction), found.distance);
  search_tree(triangle_bounds(f), mesh.first_node, mesh.triangle_count, way, [&](int triangle) {
    if (found.triangle >= 0 && found.distance == 0.0f) return;
    const auto corner = [&](int i) { return axes.to_world(corner_of(f, shape, triangle, i) - local); };
    if (sweep_to(Core(f, corner(0), corner(1), corner(2)), 0.0f, probe, direction, precision, found))
      found.triangle = triangle;
  });
  return found.triangle >= 0;
}

// A concave probe is swept one triangle at a time.
DEVICE bool sweep_pieces(const Fields& f, int shape, Probe probe, Float3 start, Float3 direction, float size,
                         FoundShape& found) {
  const Mesh* mesh = probe.concave < 0 ? nullptr : f.mesh + f.shape[probe.concave].asset;
  Float3 inner = f.located[shape].position - start;
  if (mesh && f.shape[shape].kind == ShapeKind::MESH)
    inner += axes_of(f.located[shape]).to_world(corner_of(f, shape, 0, 0));
  if (mesh && f.shape[shape].kind != ShapeKind::PLANE && is_buried(f, probe.concave, inner))
    return found = {0.0f, inner, -direction, shape, -1}, true;
  bool hits = false;
  Vertex corners[3];
  for (int piece = 0; piece < (mesh ? mesh->triangle_count : 1) && !(hits && found.distance == 0.0f); ++piece) {
    if (mesh) {
      for (int i = 0; i < 3; ++i) corners[i].position = corner_of(f, *mesh, mesh->first_triangle + piece, i);
      probe.points = corners, probe.count = 3;
    }
    FoundShape own{found.distance, {}, {}, shape, -1};
    if (sweep_at(f, shape, probe, start, direction, size, own)) found = own, hits = true;
  }
  return hits;
}

DEVICE void report(const ProbeRequest& request, const FoundShape& found) {
  const int slot = atomic_add(request.found_count, 1, true);
  if (slot < int(request.capacity)) request.found[slot] = found;
}

DEVICE void sweep_in_world(const Fields& f, const ProbeRequest& request, const World& world, const Probe& probe,
                           Float3 start) {
  const ProbeRequest::Numbers& numbers = *request.numbers;
  Float3 middle, half;
  probe.bound(basis_of(QuatT<float>{{}, 1.0f}), middle, half);
  const float size = max_of(greatest(half), TINY);
  search_world(f, world, world.first_shape, box_cast_of(start + middle, half, numbers.direction, numbers.distance),
               [&](int shape) {
                 FoundShape found{numbers.distance, {}, {}, shape, -1};
                 if (!sweep_pieces(f, shape, probe, start, numbers.direction, size, found)) return;
                 found.position += start;
                 report(request, found);
               });
}

DEVICE void cast_one_ray(const Fields& f, const ProbeRequest& request, const World& world, Float3 start) {
  const ProbeRequest::Numbers& numbers = *request.numbers;
  const Rays ray{in_lanes(start), in_lanes(numbers.direction)};
  search_world(f, world, world.first_shape, box_cast_of(start, {}, numbers.direction, numbers.distance),
               [&](int shape) {
                 Hits hit{numbers.distance, zero3(), -1, -1};
                 cast_at(f, shape, ray, lane_numbers() == 0, {request.both_sides != 0, false}, hit);
                 if (lane(hit.shape, 0) < 0) return;
                 report(request, {lane(hit.distance, 0), of_lane(ray.at(hit.distance), 0),
                                  of_lane(unit_vector(hit.normal), 0), shape, lane(hit.triangle, 0)});
               });
}

namespace over {
// The last stands for the shared shapes.
DEVICE Range probed_worlds(const Fields& f, const Tile&) {
  return {0, int(request_of<ProbeRequest>(f).world_count) + 1};
}
}  // namespace over

STAGE void probe_world(const Fields& f, const Tile&, int item) {
  const ProbeRequest& request = request_of<ProbeRequest>(f);
  const ProbeRequest::Numbers& numbers = *request.numbers;
  const World& world =
      f.world[item < int(request.world_count) ? int(request.first_world) + item : f.scene->shared_world];
  const Float3 start = (numbers.origin - world.origin) + numbers.residual;
  if (!request.point_count && !request.collider_count) return cast_one_ray(f, request, world, start);
  if (request.point_count) {
    const BasisT<float> axes = basis_of(QuatT<float>{{}, 1.0f});
    return sweep_in_world(f, request, world,
                          {nullptr, request.points, int(request.point_count), axes, numbers.radius, {}}, start);
  }
  for (int i = 0; i < int(request.collider_count); ++i) {
    const int index = request.colliders[i];
    const Shape& shape = f.shape[index];
    const Float3 position = f.located[index].position;
    const Core solid = convex_at(f, index, position);
    Probe probe{&solid, nullptr, 0, solid.axes, shape.radius, {}};
    if (shape.kind == ShapeKind::MESH) {
      const Mesh& mesh = f.mesh[shape.asset];
      probe.solid = nullptr, probe.points = f.mesh_vertex + mesh.first_vertex, probe.count = mesh.vertex_count;
      probe.axes = {solid.stretch.x * solid.axes.x, solid.stretch.y * solid.axes.y, solid.stretch.z * solid.axes.z};
      if (has_field(f, index)) probe.concave = index;
    }
    if (is_finite(position))
      sweep_in_world(f, request, world, probe, (f.world[shape.world].origin - world.origin) + position);
  }
}
