// A height field is solid below its surface. A shape whose centre is in there has one contact, with the plane of the
// triangle above it, where a mesh's two-sided triangles would push it on down or not find it at all.
#pragma once
#include "collision/narrow/core.cuh"
#include "collision/narrow/mesh_search.cuh"

struct Penetration {
  Float3 normal;  // of the surface above
  float depth;    // of the centre, along that; 0 if it is above the surface
};

// Most centres are above the slab of their cell.
DEVICE bool may_be_below_surface(const Fields& f, int mesh, Float3 center) {
  const MeshGrid& grid = f.mesh_grid[mesh];
  if (!grid.columns) return true;
  const Cells cells = cells_under(grid, in_lanes(center), in_lanes(center));
  const Slab& slab =
      f.cell_slab[grid.first_cell + lane(cells.first_row, 0) * grid.columns + lane(cells.first_column, 0)];
  return dot(center, slab.normal) - slab.middle < slab.half_thickness;
}

SLOW_PATH Penetration height_field_penetration(const Fields& f, const ScalarPair& pair) {
  const int index = f.shape[pair.shape_b].asset;
  const Mesh& mesh = f.mesh[index];
  Penetration penetration{};
  if (mesh.solid_up == 0.0f) return penetration;
  const Float3 stretch = f.sizing[pair.shape_b].stretch;
  const Float3 offset = rotate(inverse(pair.b.rotation), pair.a.position - pair.b.position);
  const Float3 center = reciprocals(stretch) * offset;
  if (magnitude(offset.z) > pair.b.half_extents.z || !may_be_below_surface(f, index, center)) return penetration;
  const BoundsQuery column{{center.x, center.y, -INFINITE}, {center.x, center.y, INFINITE}, splat(0.0f)};
  search_tree(triangle_bounds(f), mesh.first_node, mesh.triangle_count, column, [&](int leaf) {
    const auto corner = [&](int i) { return stretch * corner_of(f, mesh, mesh.first_triangle + leaf, i) - offset; };
    const Float3 a = corner(0), b = corner(1), c = corner(2), areas{cross(a, b).z, cross(b, c).z, cross(c, a).z};
    if (least(areas) < 0.0f && greatest(areas) > 0.0f) return;
    const Float3 front = normalized(cross(b - a, c - a)), normal = sign_of(front.z * mesh.solid_up) * front;
    if (dot(a, normal) > penetration.depth) penetration = {rotate(pair.b.rotation, normal), dot(a, normal)};
  });
  return penetration;
}

DEVICE Manifold manifold_below_surface(const Fields& f, const ScalarPair& pair, const Penetration& penetration) {
  const float extent = pair.a.radius - dot(Core(f, pair.shape_a, pair.a, pair.a.position).support(-penetration.normal),
                                           penetration.normal);
  const float gap = -(penetration.depth + extent) - (pair.a.rest_offset + pair.b.rest_offset);
  return {penetration.normal,
          1,
          {pair.a.position - extent * penetration.normal},
          {gap, INFINITE, INFINITE, INFINITE},
          (penetration.depth + extent) * penetration.normal,
          0.0f,
          0.0f};
}
