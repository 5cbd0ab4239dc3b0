// The mid phase for meshes: finds the triangles that a shape's swept, oriented box may touch, by grid or by tree.
#pragma once
#include "collision/narrow/grid.cuh"
#include "collision/narrow/manifold.cuh"
#include "collision/broad/search.cuh"

template <class R, class I> DEVICE R reach_of(const ShapePairT<R, I>& pair) {
  return (pair.a.reach + pair.b.reach) + (pair.a.rest_offset + pair.b.rest_offset);
}

// Before stretching. `triangle` counts among those of all meshes.
DEVICE Float3 corner_of(const Fields& f, const Mesh& mesh, int triangle, int corner) {
  return f.mesh_vertex[mesh.first_vertex + f.triangle[triangle].corners[corner]].position;
}

// The oriented box of a pair's shape a on its way, in the frame of the mesh b.
template <class R> struct SweptBox {
  Vec3T<R> middle, way, half, stretch;  // it goes by `way` to either side of the middle
  BasisT<R> axes;
  R growth;
  Vec3T<R> low, high;  // its bounds, in the mesh before stretching

  template <class I> DEVICE SweptBox(const Fields& f, const ShapePairT<R, I>& pair, Vec3T<R> travel, R margin) {
    const QuatT<R> to_mesh = inverse(pair.b.rotation);
    way = 0.5f * rotate(to_mesh, travel), middle = rotate(to_mesh, pair.a.position - pair.b.position) + way;
    half = pair.a.half_extents, stretch = gather(f.sizing, pair.shape_b).stretch;
    axes = basis_of(to_mesh * pair.a.rotation), growth = pair.a.radius + margin;
    const Vec3T<R> extent = axes.extent_of(half) + splat(growth) + magnitudes(way), shrink = reciprocals(stretch);
    low = shrink * (middle - extent), high = shrink * (middle + extent);
  }

  // By the axes of the mesh and the triangle's normal. `index` counts from the mesh's first triangle.
  template <class I> DEVICE auto meets(const Fields& f, const Mesh& mesh, I index) const {
    const auto triangle = gather(f.triangle + mesh.first_triangle, index);
    const auto corner = [&](int i) { return gather(f.mesh_vertex + mesh.first_vertex, triangle.corners[i]).position; };
    const Vec3T<R> a = corner(0), b = corner(1), c = corner(2);
    const auto overlaps = [](R p, R q, R r, R from, R to) {
      return min_of(min_of(p, q), r) <= to && max_of(max_of(p, q), r) >= from;
    };
    const auto in_bounds = overlaps(a.z, b.z, c.z, low.z, high.z) && overlaps(a.y, b.y, c.y, low.y, high.y) &&
                           overlaps(a.x, b.x, c.x, low.x, high.x);
    if (!any(in_bounds)) return in_bounds;
    const Vec3T<R> normal = cross(stretch * (b - a), stretch * (c - a));
    return in_bounds && magnitude(dot(middle - stretch * a, normal)) <= extent_along(normal);
  }

  // All below a height field's slab is solid too.
  template <class I> DEVICE auto meets(const SlabT<R, I>& slab, bool solid) const {
    const Vec3T<R> normal = reciprocals(stretch) * slab.normal;
    const R height = dot(middle, normal) - slab.middle;
    return (solid ? height : magnitude(height)) <= slab.half_thickness + extent_along(normal);
  }

  DEVICE R extent_along(Vec3T<R> normal) const {
    return dot(half, magnitudes(axes.to_local(normal))) + magnitude(dot(way, normal)) + growth * length(normal);
  }
};

// Calls `search(box, mesh, grid, cells, lanes)` for each mesh among the lanes, and joins the masks that it returns. The
// lanes that a grid is of no use to are part of the result as well.
template <class Search> DEVICE Mask for_each_grid(const Fields& f, const ShapePair& pair, Mask lanes, Search search) {
  const SweptBox<Real> box(f, pair, pair.a.travel - pair.b.travel, reach_of(pair));
  const Int meshes = gather(f.shape, pair.shape_b).asset;
  Mask joined{};
  for (Mask same; any(lanes); lanes = lanes && !same) {
    const int index = lane(meshes, lowest_bit(bits(lanes)));
    const MeshGrid& grid = f.mesh_grid[index];
    same = lanes && meshes == index;
    const Cells cells = cells_under(grid, box.low, box.high);
    const Mask unfit = grid.columns ? same && cells.count() > MOST_CELLS_UNDER_SHAPE : same;
    joined = joined || unfit || search(box, f.mesh[index], grid, cells, same && !unfit);
  }
  return joined;
}

// Whether shape a may be near a triangle of the mesh b, as far as the slabs of its grid tell.
DEVICE Mask may_meet_mesh(const Fields& f, const ShapePair& pair, Mask lanes) {
  return for_each_grid(
      f, pair, lanes,
      [&](const SweptBox<Real>& box, const Mesh& mesh, const MeshGrid& grid, const Cells& cells, Mask left) {
        Mask near{};
        for (Int row = cells.first_row, column = cells.first_column; any(left);
             left = left && !near && cells.last_row >= row) {
          near = near || (left && box.meets(gather(f.cell_slab,
                                                   select(left, row * grid.columns + column + grid.first_cell, Int(0))),
                                            mesh.solid_up != 0.0f));
          const Mask wraps = column == cells.last_column;
          row = select(wraps, row + 1, row), column = select(wraps, cells.first_column, column + 1);
        }
        return near;
      });
}

// Calls `visit(triangles, lanes)` with those in the mesh's grid that each lane's shape may touch, some more than once.
// Returns the lanes that must search the tree instead.
template <class Visit> DEVICE Mask search_mesh_grids(const Fields& f, const ShapePair& pair, Mask lanes, Visit visit) {
  return for_each_grid(
      f, pair, lanes,
      [&](const SweptBox<Real>& box, const Mesh& mesh, const MeshGrid& grid, const Cells& cells, Mask same) {
        return search_grid(f, grid, cells, same, [&](Int triangle, Mask left) {
          if (any(left = left && box.meets(f, mesh, triangle))) visit(triangle + mesh.first_triangle, left);
        });
      });
}

// Visits, in their order, the triangles of the pair's shape b that may come within `margin` of shape a while it moves
// by `travel`.
template <class Visit>
DEVICE void search_mesh(const Fields& f, const ScalarPair& pair, Float3 travel, float margin, Visit visit) {
  const Mesh& mesh = f.mesh[f.shape[pair.shape_b].asset];
  const SweptBox<float> box(f, pair, travel, margin);
  const BoundsArray bounds = triangle_bounds(f);
  const float radius = length(box.half) + box.growth, squared = length_squared(box.way);
  search_tree(bounds, mesh.first_node, mesh.triangle_count, BoundsQuery{box.low, box.high, splat(0.0f)}, [&](int leaf) {
    if (squared > radius * radius) {
      // The box round a long, slanting way holds many triangles that the way passes by.
      const Float3 low = box.stretch * bounds.corner(0, mesh.first_node + leaf),
                   high = box.stretch * bounds.corner(3, mesh.first_node + leaf);
      const Float3 offset = 0.5f * (low + high) - box.middle,
                   aside = offset - clamp(dot(offset, box.way) / squared, -1.0f, 1.0f) * box.way;
      if (length(aside) > radius + 0.5f * length(high - low)) return;
    }
    if (box.meets(f, mesh, leaf)) visit(mesh.first_triangle + leaf);
  });
}
