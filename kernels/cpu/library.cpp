// One library of kernels for one SIMD width. It exports a table of them, in the order that Python lists them.
#include <math.h>
#include <string.h>

#include <chrono>

#if defined(__SSE4_1__)
#include <immintrin.h>
#endif

#include "cpu/tile_call.h"

// With a sanitizer's checks, flattened and unrolled stages take very long to compile.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define DEVICE inline
#define SLOW_PATH __attribute__((noinline))
#define UNROLL
#else
#define DEVICE __attribute__((always_inline)) inline
#define SLOW_PATH __attribute__((noinline, flatten))
#define UNROLL _Pragma("GCC unroll 32")
#endif
#define STAGE inline
#define ROLLED _Pragma("GCC unroll 1")

namespace {

DEVICE bool contains(int) { return true; }  // one library serves every scene

#include "cpu/lanes.h"
#include "generated/kernels.cuh"

template <auto stage>
SLOW_PATH void run_stage(const Fields& __restrict f, const Tile& __restrict tile, Range range, int begin, int end) {
  run_units<stage>(f, tile, range, begin, end);
}

// One thread for a tile of small worlds, which then stays in that core's cache; all threads for a large world.
struct Team {
  const ovphysx::TileCall& call;

  bool is_leader() const { return true; }
  bool agree(bool test) const { return test; }

  template <auto stage, bool contended> void each(const Fields& f, const Tile& tile, Range range) const {
    constexpr int LEAST_ITEMS = 48, ITEMS_PER_CHUNK = 512, MOST_CHUNKS_PER_THREAD = 4;
    const int units = unit_count(stage, range), items = range.end - range.begin;
    // As many for each thread, so that a thread keeps to its own part of the world.
    const int busy = contended ? 1 : min_of(items / LEAST_ITEMS, call.threads);
    const int chunks = busy <= 1 ? 1 : busy * clamp(items / (busy * ITEMS_PER_CHUNK), 1, MOST_CHUNKS_PER_THREAD);
    if (chunks <= 1) return units > 0 ? run_stage<stage>(f, tile, range, 0, units) : void();
    call.parallel(chunks, [&](int chunk, int) {
      run_stage<stage>(f, tile, range, int(long(units) * chunk / chunks), int(long(units) * (chunk + 1) / chunks));
    });
  }
};

template <void (*kernel)(Team&, const Fields&, Tile&)> bool run_tile(const ovphysx::TileCall& call) {
  const Fields& f = *static_cast<const Fields*>(call.fields);
  Tile tile = open_tile(f, call.tile, call.threads > 1, {call.dt, call.watch, call.mode});
  const int* offset = call.scratch;
  tile.slot += call.slot, tile.first_node += offset[0], tile.first_placed += offset[1], tile.first_pair += offset[2];
  tile.first_robot_word += offset[3], tile.first_moving_particle += offset[4], tile.first_moving_element += offset[5];
  tile.first_moving_patch += offset[6];
  Team team{call};
  kernel(team, f, tile);
  return counts_of(f, tile).overflowed;
}

}  // namespace

#define EXPORT extern "C" __attribute__((visibility("default")))
#define ENTRY(name) run_tile<run_##name<Team>>,
EXPORT const ovphysx::TileKernel ovphysx_kernels[] = {FOR_EACH_KERNEL(ENTRY)};
EXPORT const char* const ovphysx_digest = DIGEST;
