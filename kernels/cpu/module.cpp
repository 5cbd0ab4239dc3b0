// The Python module `ovphysx._native`: schedules tiles on threads, and runs their kernels without the GIL.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "cpu/interrupts.h"
#include "cpu/pool.h"
#include "cpu/tape.h"
#include "cpu/tile_call.h"

namespace nb = nanobind;
using namespace ovphysx;

namespace {

// Widest last.
std::vector<int> supported_lanes() {
  std::vector<int> lanes{4};
#if defined(OVPHYSX_HAS_AVX_KERNELS)
  if (__builtin_cpu_supports("avx2")) lanes.push_back(8);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    lanes.push_back(16);
#endif
  return lanes;
}

using Address = std::uintptr_t;
using Program = std::vector<Address>;  // of its TileKernels
using Tiles = std::array<int, 3>;      // the first, how many, and whether each is wide: worked on by all threads
using Strides = std::array<int, SCRATCH_DOMAINS>;

// kernels/cpu/launcher.py says what the arguments mean.
struct Runner {
  std::vector<Address> fields;  // laid out as the kernels' struct
  std::vector<Program> programs;
  Tiles shared, narrow, wide;
  int threads;
  Strides per_worker;  // narrow tiles reuse their thread's scratch
  Address tile_lead, overflowed;
  int unobserved;

  // Returns the number of repeats made: it stops after one in which a world overflowed.
  int run(int shared_program, int program, float dt, int watch, int later_watch, int mode, int repeats,
          bool tiles_are_independent) const {
    const FlushDenormals flush;
    const auto run_repeat = [&](int which, TileCall call, int repeat) {
      call.dt = dt, call.watch = (repeat ? later_watch : watch) | (repeat + 1 < repeats ? unobserved : 0),
      call.mode = mode;
      return run_program(which, call);
    };
    if (tiles_are_independent)
      return run_tile_by_tile(repeats,
                              [&](const TileCall& call, int repeat) { return run_repeat(program, call, repeat); });
    int done = 0;
    do {
      if (shared_program >= 0)
        for_each_tile(shared, [&](const TileCall& call) { run_repeat(shared_program, call, done); });
      for (const Tiles& tiles : {narrow, wide})
        for_each_tile(tiles, [&](const TileCall& call) { run_repeat(program, call, done); });
    } while (++done < repeats && !*reinterpret_cast<const int*>(overflowed));
    return done;
  }

  // One after another: too few are named for threads to pay, except within a wide tile.
  void run_tiles(int program, int watch, const std::vector<int>& tiles) const {
    const FlushDenormals flush;
    for (const int tile : tiles) {
      if (tile < narrow[0] || tile >= wide[0] + wide[1]) throw std::out_of_range("there is no such tile");
      TileCall call = call_for(tile, tile >= wide[0] ? threads : 1, 0);
      call.watch = watch, run_program(program, call);
    }
  }

  void spread(int program) const {
    const FlushDenormals flush;
    run_program(program, call_for(0, threads, 0));
  }

  // Each tile takes all of its steps while it is in the cache. One that overflows stops there, and the others remember
  // how far ahead of it they are.
  template <class Step> int run_tile_by_tile(int repeats, Step step) const {
    int* lead = reinterpret_cast<int*>(tile_lead);
    for (const Tiles& tiles : {narrow, wide}) {
      for_each_tile(tiles, [&](const TileCall& call) {
        int done = lead[call.tile];
        for (bool stopped = false; done < repeats && !stopped; ++done) stopped = step(call, done);
        lead[call.tile] = done;
      });
    }
    int done = repeats;
    for (int tile = narrow[0]; tile < wide[0] + wide[1]; ++tile) done = std::min(done, lead[tile]);
    for (int tile = narrow[0]; tile < wide[0] + wide[1]; ++tile) lead[tile] -= done;
    return done;
  }

  template <class Visit> void for_each_tile(const Tiles& tiles, Visit visit) const {
    const int first = tiles[0], count = tiles[1], is_wide = tiles[2];
    if (!is_wide)
      return call_for(0, threads, 0).parallel(count, [&](int i, int worker) { visit(call_for(first + i, 1, worker)); });
    for (int i = 0; i < count; ++i) visit(call_for(first + i, threads, 0));
  }

  TileCall call_for(int tile, int team, int worker) const {
    TileCall call{fields.data(), tile, team, worker, {}, 0.0f, 0, 0, parallel_for};
    for (int domain = 0; domain < SCRATCH_DOMAINS; ++domain) call.scratch[domain] = worker * per_worker[domain];
    return call;
  }

  bool run_program(int program, const TileCall& call) const {
    bool has_overflowed = false;
    for (const Address kernel : programs[program]) has_overflowed = reinterpret_cast<TileKernel>(kernel)(call);
    return has_overflowed;
  }
};

// An interrupt that came just before is raised here, and not at some point of the block.
void enter(InterruptDeferral& deferral) {
  deferral.begin();
  if (PyErr_CheckSignals() == 0) return;
  deferral.end();
  throw nb::python_error();
}

}  // namespace

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);  // a scene that a server's thread still refers to at exit is no leak
  module.def("supported_lanes", supported_lanes);
  nb::class_<InterruptDeferral>(module, "InterruptDeferral")
      .def(nb::init<>())
      .def("__enter__", enter)
      .def("__exit__", [](InterruptDeferral& deferral, const nb::args&) { deferral.end(); });
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<std::vector<Address>, std::vector<Program>, Tiles, Tiles, Tiles, int, Strides, Address, Address,
                    int>())
      .def("run", &Runner::run, nb::call_guard<nb::gil_scoped_release>())
      .def("run_tiles", &Runner::run_tiles, nb::call_guard<nb::gil_scoped_release>())
      .def("spread", &Runner::spread, nb::call_guard<nb::gil_scoped_release>());
  bind_tapes<Runner>(module);
}
