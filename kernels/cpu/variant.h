// What the Python module needs from the kernels, which are compiled once for each SIMD width.
#pragma once

namespace ovphysx {

// Tiles that are run the same way.
struct TileGroup {
  int first, count;
  bool wide;  // one after another on all threads, not each on one thread
};

struct Schedule {
  const void* fields;
  TileGroup shared, narrow, wide;
  int threads;
  // Narrow tiles reuse their thread's scratch.
  int nodes_per_worker, placed_per_worker, pairs_per_worker, robot_words_per_worker;
};

struct Call {
  int shared_program, program;  // -1 for none
  float dt;
  int watch, watch_after_first, mode;
  int repeats;
};

// Returns the number of repeats made: it stops after one in which a world overflowed.
namespace lanes4 {
int run(const Schedule& schedule, const Call& call);
}
namespace lanes8 {
int run(const Schedule& schedule, const Call& call);
}
namespace lanes16 {
int run(const Schedule& schedule, const Call& call);
}

}  // namespace ovphysx
