// Every stage, and the programs that Python declares over them. A launcher includes this after its own lane types.
#pragma once
#include "core/timers.cuh"
#include "solvers/soft_step/joints/solve.cuh"
#include "queries/probes.cuh"
#include "queries/sensors.cuh"
#include "articulation/accept.cuh"
#include "articulation/commit.cuh"
#include "articulation/measure.cuh"
#include "solvers/soft_step/commit.cuh"
#include "solvers/soft_step/prepare_rows.cuh"
#include "solvers/soft_step/impacts.cuh"
#include "solvers/soft_step/redo.cuh"
#include "solvers/soft_step/remember.cuh"
#include "solvers/soft_step/resistance.cuh"
#include "solvers/soft_step/sweep.cuh"
#include "state/accept_properties.cuh"
#include "collision/broad/broad_phase.cuh"
#include "collision/narrow/narrow_phase.cuh"
#include "collision/narrow/seams.cuh"
#include "state/sleep.cuh"
#include "generated/programs.cuh"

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
