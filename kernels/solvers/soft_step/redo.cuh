// Substeps are chosen from the last step's loads. A sudden one, as when a press comes down on something light, would
// go right through before they could rise. So a world in which a contact has collapsed is solved again, with the most.
// The rest of its tile is too, and comes out the same.
#pragma once
#include "solvers/soft_step/row.cuh"

STAGE void note_solved(const Fields& f, const Tile& tile, int) { counts_of(f, tile).solving = 0; }

STAGE void find_collapses(const Fields& f, const Tile& tile, Batch rows) {
  const Row& row = row_at(f, rows);
  const auto sunk = [&](int i) { return row.gap[i].get() < row.collapse.get() && row.impulse[i].get() > 0.0f; };
  Mask collapsed = sunk(0);
  for (int i = 1; i < POINTS && has_patches(row, rows.active); ++i) collapsed = collapsed || sunk(i);
  const int most = substeps_at_rate(f, tile, MAX_SUBSTEP_RATE);
  for_each_lane(rows.active && collapsed && row.substeps.get() * 2 < most, rows.index, [&](int at) {
    const int world = f.pair[f.row_pair[at]].world;
    f.world_step[world].substeps = counts_of(f, tile).substeps = most;
    f.world_step[world].redone = counts_of(f, tile).solving = 1;
  });
}
