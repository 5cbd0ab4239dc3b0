// How the scheduler in module.cpp calls a kernel of any library.
#pragma once

namespace ovphysx {

constexpr int SCRATCH_DOMAINS = 7;

struct TileCall {
  const void* fields;
  int tile, threads;
  int slot;
  int scratch[SCRATCH_DOMAINS];  // how far this worker's lies beyond the tile's own, in the order of a TileSpan
  float dt;
  int watch, mode;
  void (*parallel_for)(int chunks, int threads, void (*work)(void* context, int chunk, int worker), void* context);

  template <class Work> void parallel(int chunks, Work work) const {
    parallel_for(
        chunks, threads, [](void* context, int chunk, int worker) { (*static_cast<Work*>(context))(chunk, worker); },
        &work);
  }
};

// Returns whether one of the tile's worlds has overflowed its contact storage.
using TileKernel = bool (*)(const TileCall&);

}  // namespace ovphysx
