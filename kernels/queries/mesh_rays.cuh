// Rays against a triangle mesh, by a watertight test (Woop, Benthin and Wald 2013). A ray that crosses only a few cells
// of the mesh's grid takes its triangles from those. The others go through the mesh's tree as a packet.
#pragma once
#include "queries/ray_bounds.cuh"
#include "collision/narrow/grid.cuh"
#include "queries/locate.cuh"

DEVICE Float3 corner_of(const Fields& f, int shape, int triangle, int i) {
  const Mesh& mesh = f.mesh[f.shape[shape].asset];
  return f.sizing[shape].stretch *
         f.mesh_vertex[mesh.first_vertex + f.triangle[mesh.first_triangle + triangle].corners[i]].position;
}

// Rays in the frame of the mesh `shape`. Each has a `view` whose z is its direction.
struct MeshRays : Rays {
  Basis view;
  int shape;
};

// Corners are projected along a ray first: two triangles then agree on which side of their edge it passes, so it cannot
// slip between them. The lanes have a triangle each (T = Real), or share one (T = float).
template <class T> DEVICE void cast_at_triangle(const Fields& f, const MeshRays& rays, Mask lanes, Int triangle,
                                                Vec3T<T> a, Vec3T<T> b, Vec3T<T> c, bool both_sides, Hits& hits) {
  const auto widened = [](Vec3T<T> v) { return Vec3{v.x, v.y, v.z}; };
  const auto seen = [&](Vec3T<T> corner) { return rays.view.to_local(widened(corner) - rays.origin); };
  const Vec3 p = seen(a), q = seen(b), r = seen(c);
  const Vec3 areas{q.x * r.y - q.y * r.x, r.x * p.y - r.y * p.x, p.x * q.y - p.y * q.x};
  const Real area = areas.x + areas.y + areas.z;  // negative from the front
  lanes = lanes && (least(areas) >= 0.0f || greatest(areas) <= 0.0f) && !(area == 0.0f);
  if (!both_sides) lanes = lanes && area < 0.0f;
  if (!any(lanes)) return;
  // Seen edge on, a triangle's areas are all rounding, also from far beside it.
  const Vec3 x{p.x, q.x, r.x}, y{p.y, q.y, r.y};
  lanes = lanes && max_of(least(x), least(y)) <= 0.0f && min_of(greatest(x), greatest(y)) >= 0.0f;
  const Real distance = dot(areas, Vec3{p.z, q.z, r.z}) / area;
  const Vec3 front = in_lanes(axes_of(f.located[rays.shape])).to_world(widened(cross(b - a, c - a)));
  hits.take(lanes && distance >= 0.0f && hits.are_beaten(distance, rays.shape, triangle), distance,
            -sign_of(area) * front, rays.shape, triangle);
}

// Meets triangles from both sides. Returns the lanes that are left for the tree. Which those are depends on each ray
// alone, and not on what it has hit so far, as shapes are met in no fixed order.
DEVICE Mask cast_through_grid(const Fields& f, const MeshRays& rays, Mask lanes, Hits& hits) {
  const Mesh& mesh = f.mesh[f.shape[rays.shape].asset];
  const MeshGrid& grid = f.mesh_grid[f.shape[rays.shape].asset];
  if (!grid.columns) return lanes;
  const Float3 stretch = f.sizing[rays.shape].stretch;
  const Rays plain = rays.scaled(reciprocals(stretch));
  // The part of each ray that is within the mesh's bounds.
  const Vec3 slack = slack_at(magnitudes(plain.origin) + in_lanes(grid.half_extents)),
             inverse_direction = inverse_of(plain.direction);
  const Vec3 reach = signs(plain.direction) * (in_lanes(grid.half_extents) + slack);
  const Real enter = max_of(greatest((-reach - plain.origin) * inverse_direction), Real(0.0f)),
             exit = least((reach - plain.origin) * inverse_direction);
  const Vec3 middle = plain.at(0.5f * (enter + exit)),
             half = magnitudes((0.5f * (exit - enter)) * plain.direction) + slack;
  const Cells cells = cells_under(grid, middle - half, middle + half);
  const Mask crosses = lanes && enter <= exit, too_long = crosses && cells.count() > MOST_GRID_CELLS;
  return too_long || search_grid(f, grid, cells, crosses && !too_long, [&](Int triangle, Mask left) {
           const TriangleLanes corners = gather(f.triangle + mesh.first_triangle, triangle);
           const auto corner = [&](int i) {
             return in_lanes(stretch) * gather(f.mesh_vertex + mesh.first_vertex, corners.corners[i]).position;
           };
           cast_at_triangle(f, rays, left, triangle, corner(0), corner(1), corner(2), true, hits);
         });
}

struct MeshBundle : RayPacket {
  const Triangle* triangles;
  int first_leaf, end_leaf;
};

// A large mesh is not in the cache, so triangles are fetched while their bounds are tested.
DEVICE unsigned children_hit(BoundsArray bounds, const MeshBundle& packet, int node, int first, int count) {
  const Triangle* triangles = packet.triangles + (first - packet.first_leaf);
  if (first < packet.end_leaf && any(packet.near(bounds, node))) prefetch(triangles, triangles + count);
  return children_hit(bounds, static_cast<const RayPacket&>(packet), node, first, count);
}

SLOW_PATH void cast_through_tree(const Fields& f, const MeshRays& rays, Mask lanes, bool both_sides, Hits& hits) {
  const Mesh& mesh = f.mesh[f.shape[rays.shape].asset];
  const MeshBundle packet{
      {rays.scaled(reciprocals(f.sizing[rays.shape].stretch)), lanes, hits.distance, mesh.triangle_count},
      f.triangle + mesh.first_triangle,
      mesh.first_node,
      mesh.first_node + mesh.triangle_count};
  const auto cast = [&](int triangle) {
    const Mask near = packet.near(triangle_bounds(f), mesh.first_node + triangle);
    if (!any(near)) return;
    const auto corner = [&](int i) { return corner_of(f, rays.shape, triangle, i); };
    cast_at_triangle(f, rays, near, triangle, corner(0), corner(1), corner(2),
                     both_sides || f.triangle_has_back[mesh.first_triangle + triangle], hits);
  };
  if (RayPacket::is_worth_a_packet(mesh.triangle_count))
    return search_tree(triangle_bounds(f), mesh.first_node, mesh.triangle_count, packet, cast);
  for (int triangle = 0; triangle < mesh.triangle_count; ++triangle) cast(triangle);
}

// The rays are in the mesh's frame.
SLOW_PATH void cast_at_mesh(const Fields& f, int shape, const Rays& local, Mask lanes, bool both_sides, Hits& hits) {
  const MeshRays rays{local, basis_around(local.direction), shape};
  if (both_sides) lanes = cast_through_grid(f, rays, lanes, hits);
  if (any(lanes)) cast_through_tree(f, rays, lanes, both_sides, hits);
}
