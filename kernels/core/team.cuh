// What the generated kernels need of every team of threads: running a stage over its units of work, and timing.
#pragma once
#include "core/tile.cuh"

// A team runs a stage through one of these, according to what the stage takes.
DEVICE int unit_count(void (*)(const Fields&, const Tile&, int), Range range) { return range.end - range.begin; }
DEVICE int unit_count(void (*)(const Fields&, const Tile&, Batch), Range range) { return batch_count(range); }
DEVICE int unit_count(void (*)(const Fields&, const Tile&, Nodes), Range range) { return batch_count(range); }
DEVICE int unit_count(void (*)(const Fields&, const Tile&, Range), Range range) { return batch_count(range); }

template <void (*stage)(const Fields&, const Tile&, int)>
DEVICE void run_units(const Fields& f, const Tile& tile, Range range, int begin, int end) {
  for (int unit = begin; unit < end; ++unit) stage(f, tile, range.begin + unit);
}
template <void (*stage)(const Fields&, const Tile&, Batch)>
DEVICE void run_units(const Fields& f, const Tile& tile, Range range, int begin, int end) {
  for (int unit = begin; unit < end; ++unit) stage(f, tile, batch_at((range.begin / LANES + unit) * LANES, range));
}
template <void (*stage)(const Fields&, const Tile&, Nodes)>
DEVICE void run_units(const Fields& f, const Tile& tile, Range range, int begin, int end) {
  for (int unit = begin; unit < end; ++unit)
    stage(f, tile, nodes_of(f, tile, batch_at((range.begin / LANES + unit) * LANES, range)));
}
template <void (*stage)(const Fields&, const Tile&, Range)>
DEVICE void run_units(const Fields& f, const Tile& tile, Range range, int begin, int end) {
  const int first = range.begin / LANES;
  stage(f, tile, {max_of((first + begin) * LANES, range.begin), min_of((first + end) * LANES, range.end)});
}

// Only a sample of the tiles is timed, so that timing costs next to nothing.
DEVICE bool is_timed(const Tile& tile) {
  constexpr int ONE_IN = 16;
  return tile.index && tile.launch.dt > 0.0f && !tile.watches(Watch::UNOBSERVED) &&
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
