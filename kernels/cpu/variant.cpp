// The kernels for one SIMD width, and the two ways that a CPU schedules them. Everything but `run` stays private to
// this file, or the linker could hand one width's instructions to a processor that only has another's.
#include "cpu/variant.h"

#include <math.h>
#include <string.h>

#include <chrono>

#if defined(__SSE4_1__)
#include <immintrin.h>
#endif

#include "cpu/pool.h"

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

namespace ovphysx::OVPHYSX_VARIANT {
namespace {

#include "cpu/lanes.h"
#include "programs.cuh"

template <auto stage>
SLOW_PATH void run_stage(const Fields& __restrict f, const Tile& __restrict tile, Range range, int begin, int end) {
  run_units<stage>(f, tile, range, begin, end);
}

template <class Work> void parallel(int chunks, int threads, Work work) {
  parallel_for(
      chunks, threads, [](void* context, int chunk, int worker) { (*static_cast<Work*>(context))(chunk, worker); },
      &work);
}

// One thread for a tile of small worlds, which then stays in that core's cache; all threads for a large world.
struct Team {
  int threads;

  bool is_leader() const { return true; }
  bool agree(bool test) const { return test; }

  template <auto stage, bool contended> void each(const Fields& f, const Tile& tile, Range range) const {
    constexpr int LEAST_ITEMS = 48, ITEMS_PER_CHUNK = 512, MOST_CHUNKS_PER_THREAD = 4;
    const int units = unit_count(stage, range), items = range.end - range.begin;
    // As many for each thread, so that a thread keeps to its own part of the world.
    const int busy = contended ? 1 : min_of(items / LEAST_ITEMS, threads);
    const int chunks = busy <= 1 ? 1 : busy * clamp(items / (busy * ITEMS_PER_CHUNK), 1, MOST_CHUNKS_PER_THREAD);
    if (chunks <= 1) return units > 0 ? run_stage<stage>(f, tile, range, 0, units) : void();
    parallel(chunks, threads, [&](int chunk, int) {
      run_stage<stage>(f, tile, range, int(long(units) * chunk / chunks), int(long(units) * (chunk + 1) / chunks));
    });
  }
};

// Returns whether one of its worlds overflowed.
bool run_tile(const Schedule& schedule, int program, const Launch& launch, int index, int threads, int worker) {
  const Fields& f = *static_cast<const Fields*>(schedule.fields);
  Tile tile = open_tile(f, index, threads > 1, launch);
  tile.slot += worker, tile.first_node += worker * schedule.nodes_per_worker;
  tile.first_placed += worker * schedule.placed_per_worker, tile.first_pair += worker * schedule.pairs_per_worker;
  tile.first_robot_word += worker * schedule.robot_words_per_worker;
  Team team{threads};
  counts_of(f, tile).overflowed = 0;
  run_program(program, team, f, tile);
  return counts_of(f, tile).overflowed;
}

// Calls `run(tile, threads, worker)` for each tile of the group.
template <class Run> void for_each_tile(const Schedule& schedule, TileGroup group, Run run) {
  if (!group.wide)
    return parallel(group.count, schedule.threads, [&](int i, int worker) { run(group.first + i, 1, worker); });
  for (int i = 0; i < group.count; ++i) run(group.first + i, schedule.threads, 0);
}

Launch launch_of(const Call& call, int repeat) {
  const int unseen = repeat + 1 < call.repeats ? Watch::NOBODY_LOOKS : 0;
  return {call.dt, (repeat ? call.watch_after_first : call.watch) | unseen, call.mode};
}

int run_in_step(const Schedule& schedule, const Call& call) {
  const Fields& f = *static_cast<const Fields*>(schedule.fields);
  int done = 0;
  do {
    const auto run_group = [&](int program, TileGroup group) {
      for_each_tile(schedule, group, [&](int tile, int threads, int worker) {
        run_tile(schedule, program, launch_of(call, done), tile, threads, worker);
      });
    };
    if (call.shared_program >= 0) run_group(call.shared_program, schedule.shared);
    run_group(call.program, schedule.narrow), run_group(call.program, schedule.wide);
  } while (++done < call.repeats && !f.events[Event::OVERFLOWED]);
  return done;
}

// With nothing shared that moves, each tile takes all of its steps while it is in the cache. One that overflows stops
// there, and the others remember how far ahead of it they are.
int run_tile_by_tile(const Schedule& schedule, const Call& call) {
  int* lead = static_cast<const Fields*>(schedule.fields)->tile_lead;
  const auto run = [&](int tile, int threads, int worker) {
    int done = lead[tile];
    for (bool overflowed = false; done < call.repeats && !overflowed; ++done)
      overflowed = run_tile(schedule, call.program, launch_of(call, done), tile, threads, worker);
    lead[tile] = done;
  };
  for_each_tile(schedule, schedule.narrow, run), for_each_tile(schedule, schedule.wide, run);
  const int end = schedule.wide.first + schedule.wide.count;
  int done = call.repeats;
  for (int tile = schedule.narrow.first; tile < end; ++tile) done = min_of(done, lead[tile]);
  for (int tile = schedule.narrow.first; tile < end; ++tile) lead[tile] -= done;
  return done;
}

}  // namespace

int run(const Schedule& schedule, const Call& call) {
  const FlushDenormals flush;
  const bool steps_alone = call.dt > 0.0f && call.shared_program < 0 && call.mode != Attempt::RETRY;
  return steps_alone ? run_tile_by_tile(schedule, call) : run_in_step(schedule, call);
}

}  // namespace ovphysx::OVPHYSX_VARIANT
