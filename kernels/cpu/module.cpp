// The Python module `ovphysx._native`: picks the kernels for this processor, and runs them without the GIL.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "cpu/interrupts.h"
#include "cpu/variant.h"
#include "generated/digest.h"

namespace nb = nanobind;
using namespace ovphysx;

namespace {

struct Variant {
  int lanes;
  int (*run)(const Schedule&, const Call&);
};

// Widest last.
std::vector<Variant> supported_variants() {
  std::vector<Variant> variants{{4, lanes4::run}};
#if defined(OVPHYSX_HAS_AVX_VARIANTS)
  if (__builtin_cpu_supports("avx2")) variants.push_back({8, lanes8::run});
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    variants.push_back({16, lanes16::run});
  }
#endif
  return variants;
}

class Runner {
 public:
  using Triple = std::array<int, 3>;
  using PerWorker = std::array<int, 4>;

  Runner(int lanes, std::vector<std::uintptr_t> addresses, std::array<Triple, 3> groups, int threads,
         PerWorker per_worker)
      : addresses_(std::move(addresses)) {
    for (const Variant& variant : supported_variants()) {
      if (variant.lanes == lanes) run_ = variant.run;
    }
    if (!run_) throw std::invalid_argument("this processor has no kernels of that SIMD width");
    const auto group = [&](int i) { return TileGroup{groups[i][0], groups[i][1], groups[i][2] != 0}; };
    schedule_ = {addresses_.data(), group(0),      group(1),      group(2),     threads,
                 per_worker[0],     per_worker[1], per_worker[2], per_worker[3]};
  }

  int run(int shared_program, int program, float dt, int watch, int watch_after_first, int mode, int repeats) const {
    return run_(schedule_, {shared_program, program, dt, watch, watch_after_first, mode, repeats});
  }

  // One after another: too few are named for threads to pay, except within a wide tile.
  void run_tiles(int program, int watch, const std::vector<int>& tiles) const {
    const int first_wide = schedule_.wide.first;
    for (const int tile : tiles) {
      if (tile < schedule_.narrow.first || tile >= first_wide + schedule_.wide.count)
        throw std::out_of_range("there is no such tile");
      Schedule one = schedule_;
      one.narrow = {tile, 1, tile >= first_wide}, one.wide = {0, 0, true};
      run_(one, {-1, program, 0.0f, watch, 0, 0, 1});
    }
  }

  void spread(int program) const {
    Schedule whole = schedule_;
    whole.narrow = {0, 0, false}, whole.wide = {0, 1, true};
    run_(whole, {-1, program, 0.0f, 0, 0, 0, 1});
  }

 private:
  std::vector<std::uintptr_t> addresses_;  // laid out as the kernels' struct of fields
  int (*run_)(const Schedule&, const Call&) = nullptr;
  Schedule schedule_;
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
  module.attr("LAYOUT_DIGEST") = LAYOUT_DIGEST;
  module.def("supported_lanes", [] {
    std::vector<int> lanes;
    for (const Variant& variant : supported_variants()) lanes.push_back(variant.lanes);
    return lanes;
  });
  nb::class_<InterruptDeferral>(module, "InterruptDeferral")
      .def(nb::init<>())
      .def("__enter__", enter)
      .def("__exit__", [](InterruptDeferral& deferral, const nb::args&) { deferral.end(); });
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<int, std::vector<std::uintptr_t>, std::array<Runner::Triple, 3>, int, Runner::PerWorker>())
      .def("run", &Runner::run, nb::call_guard<nb::gil_scoped_release>())
      .def("run_tiles", &Runner::run_tiles, nb::call_guard<nb::gil_scoped_release>())
      .def("spread", &Runner::spread, nb::call_guard<nb::gil_scoped_release>());
}
