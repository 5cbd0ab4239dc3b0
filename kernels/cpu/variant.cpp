// The kernels for one SIMD width, and the two ways that a CPU schedules them. Everything but `run` stays private to
// this file, or the linker could hand one width's instructions to a processor that only has another's.
#include "cpu/variant.h"

#include <math.h>
#include <string.h>

#if OVPHYSX_LANES > 4
#include <immintrin.h>
#endif

#include "cpu/pool.h"

#define DEVICE __attribute__((always_inline)) inline
#define STAGE inline
#define SLOW_PATH __attribute__((noinline))
#define UNROLL _Pragma("GCC unroll 32")
#define ROLLED _Pragma("GCC unroll 1")

namespace ovphysx::OVPHYSX_VARIANT {
namespace {

#include "cpu/lanes.h"
#include "programs.cuh"

template <auto stage>
__attribute__((noinline, flatten)) void run_units(const Fields& f, const Tile& tile, Range range, int begin, int end) {
  for (int unit = begin; unit < end; ++unit) run_unit<stage>(f, tile, range, unit);
}

template <class Work> void parallel(int chunks, int threads, Work work) {
  parallel_for(
      chunks, threads, [](void* context, int chunk, int worker) { (*static_cast<Work*>(context))(chunk, worker); },
      &work);
}

// One thread for a tile of small worlds, which then stays in that core's cache; all threads for a large world.
struct Team {
  int threads;

  bool agree(bool test) const { return test; }

  template <auto stage, bool contended> void each(const Fields& f, const Tile& tile, Range range) const {
    constexpr int LEAST_ITEMS = 256, CHUNKS_PER_THREAD = 4;
    const int units = unit_count(stage, range);
    const int chunks =
        contended || threads == 1 ? 1 : min_of((range.end - range.begin) / LEAST_ITEMS, CHUNKS_PER_THREAD * threads);
    if (chunks <= 1) return units > 0 ? run_units<stage>(f, tile, range, 0, units) : void();
    parallel(chunks, threads, [&](int chunk, int) {
      run_units<stage>(f, tile, range, int(long(units) * chunk / chunks), int(long(units) * (chunk + 1) / chunks));
    });
  }
};

void run_tile(const Schedule& schedule, int program, int index, int threads, int worker) {
  const Fields& f = *static_cast<const Fields*>(schedule.fields);
  Tile tile = open_tile(f, index, threads > 1);
  tile.slot += worker, tile.first_node += worker * schedule.nodes_per_worker;
  tile.first_placed += worker * schedule.placed_per_worker, tile.first_pair += worker * schedule.pairs_per_worker;
  tile.first_robot_word += worker * schedule.robot_words_per_worker;
  Team team{threads};
  run_program(program, team, f, tile);
}

void run_group(const Schedule& schedule, int program, TileGroup group) {
  if (program < 0) return;
  if (group.wide) {
    for (int i = 0; i < group.count; ++i) run_tile(schedule, program, group.first + i, schedule.threads, 0);
  } else {
    parallel(group.count, schedule.threads,
             [&](int i, int worker) { run_tile(schedule, program, group.first + i, 1, worker); });
  }
}

}  // namespace

int run(const Schedule& schedule, const Call& call) {
  const FlushDenormals flush;
  const Fields& f = *static_cast<const Fields*>(schedule.fields);
  int done = 0;
  do {
    *f.launch = {call.dt, done ? call.watch_after_first : call.watch, call.mode};
    run_group(schedule, call.shared_program, schedule.shared);
    run_group(schedule, call.program, schedule.narrow);
    run_group(schedule, call.program, schedule.wide);
  } while (++done < call.repeats && !f.events[Event::OVERFLOWED]);
  return done;
}

}  // namespace ovphysx::OVPHYSX_VARIANT
