// Finds the triangles under a box in a mesh's uniform 2D grid, which ovphysx/model/buffers/mesh_grids.py builds. Unlike
// a tree, a grid takes the same few loads in every lane.
#pragma once
#include "core/tile.cuh"

// A rectangle of cells. The last column and row are part of it.
struct Cells {
  Int first_column, last_column, first_row, last_row;

  DEVICE Int count() const { return (last_column - first_column + 1) * (last_row - first_row + 1); }
};

// The cells that list every triangle whose bounds overlap the box, which is in the mesh's frame before scaling. A box
// beside the grid gets cells on its rim.
DEVICE Cells cells_under(const MeshGrid& grid, Vec3 low, Vec3 high) {
  const auto cell = [&](Vec3 point, Float3 to_cell, float margin, int count) {
    const Real place = dot(point, in_lanes(to_cell)) + (dot(grid.half_extents, to_cell) + margin);
    return truncated(clamp(place, 0.0f, float(count - 1)));
  };
  return {cell(low, grid.to_column, -grid.margin, grid.columns), cell(high, grid.to_column, grid.margin, grid.columns),
          cell(low, grid.to_row, -grid.margin, grid.rows), cell(high, grid.to_row, grid.margin, grid.rows)};
}

// Calls `visit(triangles, lanes)` with the next triangle of each lane that has one left, counted from the mesh's first.
// One that is in several cells comes as often. Returns the lanes that it gave up on, as the tree is faster for them.
template <class Visit>
DEVICE Mask search_grid(const Fields& f, const MeshGrid& grid, const Cells& cells, Mask lanes, Visit visit) {
  Mask given_up{};
  for (Int row = cells.first_row; any(lanes); row = row + 1, lanes = lanes && cells.last_row >= row) {
    const Int row_start = min_of(row, cells.last_row) * grid.columns + grid.first_cell;
    Int entry = gather(f.cell_start, row_start + cells.first_column);
    const Int end = gather(f.cell_start, row_start + cells.last_column + 1);
    given_up = given_up || (lanes && end - entry > MOST_GRID_TRIANGLES);
    lanes = lanes && !given_up;
    for (Mask left = lanes && entry < end; any(left); entry = entry + 1, left = left && entry < end)
      visit(select(left, gather(f.cell_triangle, select(left, entry, Int(0))), Int(0)), left);
  }
  return given_up;
}
