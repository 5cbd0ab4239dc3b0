// The time that each kernel of a step takes. Only a sample of the tiles is timed, so that it costs next to nothing.
#pragma once
#include "core/tile.cuh"

DEVICE bool is_timed(const Tile& tile) {
  constexpr int ONE_IN = 16;
  return tile.index && tile.launch.dt > 0.0f && !tile.watches(Watch::NOBODY_LOOKS) &&
         (tile.index % ONE_IN == 1 || tile.tree_leaves);
}

// A step's first kernel is number 0. The start is kept in memory, where it takes no register from a GPU.
DEVICE void start_timer(const Fields& f, const Tile& tile, int kernel) {
  uint64* times = f.kernel_time + uint64(tile.index) * KERNEL_TIME_WIDTH;
  for (int i = 0; kernel == 0 && i < KERNEL_TIME_WIDTH; ++i) times[i] = 0;
  times[kernel] -= nanoseconds();
}

DEVICE void stop_timer(const Fields& f, const Tile& tile, int kernel) {
  f.kernel_time[uint64(tile.index) * KERNEL_TIME_WIDTH + kernel] += nanoseconds();
}
