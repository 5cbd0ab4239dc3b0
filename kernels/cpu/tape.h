// Repeats recorded writes, kernel runs and reads without the GIL, as a CUDA graph repeats launches.
//
// The engine's Python decides what a call runs, and ovphysx/jax/tapes.py records that. Whatever a tape does not cover
// goes back to Python: a value that may have to be refused, an event of the kernels, or a scene that was recalled.
#pragma once
#include <nanobind/nanobind.h>

#include <array>
#include <cfloat>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

namespace ovphysx {

// A scene while tapes may use it, and its clock meanwhile.
struct Loan {
  std::mutex mutex;
  long term = 0;  // tapes of this term are valid; 0 while Python has the scene
  long steps = 0;
  double time = 0, last_step = 0;

  void lend(long new_term, double now) {
    const std::lock_guard lock(mutex);
    term = new_term, time = now, steps = 0;
  }

  std::tuple<long, double, double> recall() {
    const std::lock_guard lock(mutex);
    const long taken = steps;
    term = steps = 0;
    return {taken, time, last_step};
  }
};

// Between a compact tensor and the rows of a field. tensors/transfers.py says what the members mean.
struct Transfer {
  std::vector<std::array<std::uintptr_t, 3>> runs;  // address, offset in the tensor, bytes
  std::size_t bytes;
  bool is_padded, is_screened, has_poses;
  float least;

  void scatter(const char* tensor) const {
    for (const auto& [address, offset, size] : runs)
      std::memcpy(reinterpret_cast<char*>(address), tensor + offset, size);
  }

  void gather(char* tensor) const {
    if (is_padded) std::memset(tensor, 0, bytes);
    for (const auto& [address, offset, size] : runs)
      std::memcpy(tensor + offset, reinterpret_cast<char*>(address), size);
  }

  // Stricter than the binding's rules, which have the last word on what fails here.
  bool is_plainly_valid(const char* tensor) const {
    constexpr float LEAST_QUATERNION_SQUARED = 1e-12f;
    if (!is_screened) return true;
    bool holds = true;
    for (const auto& [address, offset, size] : runs) {
      const float *begin = reinterpret_cast<const float*>(tensor + offset), *end = begin + size / sizeof(float);
      for (const float* value = begin; value < end; ++value) holds &= *value >= least && *value <= FLT_MAX;
      for (const float* p = begin; has_poses && p < end; p += 7)
        holds &= p[3] * p[3] + p[4] * p[4] + p[5] * p[5] + p[6] * p[6] > LEAST_QUATERNION_SQUARED;
    }
    return holds;
  }
};

template <class Runner> struct Tape {
  enum Kind { WRITE, READ, SCATTER, GATHER, RUN };  // the third and fourth copy from and to a fixed address
  using Run = std::tuple<int, int, float, int, int, int, int, bool>;  // the arguments of `Runner::run`
  using Entry = std::tuple<int, const Transfer*, std::uintptr_t>;     // its number is a tensor's, an address or a run's
  static constexpr int NOT_STARTED = -1, FINISHED = -2;

  Loan& loan;
  double dt;
  nanobind::handle finish;  // `finish(entry, inputs, outputs)` returns an error's text, or "". Its owner owns this
  std::size_t input_count, output_count;

  long term = -1;
  const Runner* runner = nullptr;
  const int* events = nullptr;
  int event_count = 0, step_entry = 0;
  std::vector<Entry> entries = {};
  std::vector<Run> runs = {};

  // Returns the entry after which Python must go on.
  int play(char* const* inputs, char* const* outputs) const {
    const std::lock_guard lock(loan.mutex);
    if (term != loan.term) return NOT_STARTED;
    for (const auto& [kind, transfer, number] : entries)
      if (kind == WRITE && !transfer->is_plainly_valid(inputs[number])) return NOT_STARTED;
    for (int at = 0; at < int(entries.size()); ++at) {
      const auto& [kind, transfer, number] = entries[at];
      if (kind == WRITE || kind == SCATTER) {
        transfer->scatter(kind == WRITE ? inputs[number] : reinterpret_cast<char*>(number));
      } else if (kind == READ || kind == GATHER) {
        transfer->gather(kind == READ ? outputs[number] : reinterpret_cast<char*>(number));
      } else {
        std::apply([&](auto... arguments) { runner->run(arguments...); }, runs[number]);
        if (at == step_entry) loan.time += dt, loan.last_step = dt, ++loan.steps;
        for (int event = 0; event < event_count; ++event)
          if (events[event]) return at;
      }
    }
    return FINISHED;
  }

  // What XLA's handler calls, on any thread and without the GIL. Returns null, or an error's text.
  static const char* serve(const Tape* tape, char* const* inputs, char* const* outputs) {
    const int entry = tape->play(inputs, outputs);
    if (entry == FINISHED) return nullptr;
    const auto addresses = [](char* const* first, std::size_t count) {
      std::vector<std::uintptr_t> numbers;
      for (std::size_t i = 0; i < count; ++i) numbers.push_back(reinterpret_cast<std::uintptr_t>(first[i]));
      return numbers;
    };
    thread_local std::string error;
    const nanobind::gil_scoped_acquire gil;
    try {
      const auto text =
          tape->finish(entry, addresses(inputs, tape->input_count), addresses(outputs, tape->output_count));
      error = nanobind::str(text).c_str();
    } catch (const std::exception& failure) {
      error = failure.what();
    }
    return error.empty() ? nullptr : error.c_str();
  }
};

template <class Runner> void bind_tapes(nanobind::module_& module) {
  namespace nb = nanobind;
  using Tape = Tape<Runner>;
  // Whoever holds a loan's mutex never wants the GIL, so these may wait for it with the GIL held.
  nb::class_<Loan>(module, "Loan").def(nb::init<>()).def("lend", &Loan::lend).def("recall", &Loan::recall);
  nb::class_<Transfer>(module, "Transfer")
      .def(nb::init<std::vector<std::array<std::uintptr_t, 3>>, std::size_t, bool, bool, bool, float>());
  nb::class_<Tape>(module, "Tape")
      .def(nb::init<Loan&, double, nb::handle, std::size_t, std::size_t>(), nb::keep_alive<1, 2>())
      .def("addresses",
           [](const Tape& tape) {
             return std::tuple(reinterpret_cast<std::uintptr_t>(&Tape::serve), reinterpret_cast<std::uintptr_t>(&tape));
           })
      .def("load", [](Tape& tape, long term, const Runner* runner, std::uintptr_t events, int event_count,
                      int step_entry, std::vector<typename Tape::Entry> entries, std::vector<typename Tape::Run> runs) {
        const std::lock_guard lock(tape.loan.mutex);
        tape.term = term, tape.runner = runner, tape.step_entry = step_entry;
        tape.events = reinterpret_cast<const int*>(events), tape.event_count = event_count;
        tape.entries = std::move(entries), tape.runs = std::move(runs);
      });
}

}  // namespace ovphysx
