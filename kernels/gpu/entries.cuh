// The GPU's entry points: one for each kernel of the programs. A block carries a tile of small worlds through a
// kernel's stages. For a large world the whole grid is one team, launched cooperatively so that all of it is resident.
#pragma once

#define DEVICE __device__ __forceinline__
#define STAGE __device__ __forceinline__
#define SLOW_PATH __device__ __noinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

#include "gpu/lanes.cuh"

// A module holds its ENTRIES, without the stages that a scene of these CONTENTS can do without.
DEVICE bool contains(int needs) { return (CONTENTS & needs) == needs; }

#include "generated/kernels.cuh"

struct Team {
  bool is_grid;
  int* barrier;  // null unless blocks wait for each other

  DEVICE bool is_leader() const { return threadIdx.x == 0 && (!is_grid || blockIdx.x == 0); }

  // The last block to arrive starts the next generation, which the others wait for.
  DEVICE void wait() const {
    __syncthreads();
    if (!barrier) return;
    if (threadIdx.x == 0) {
      __threadfence();
      const int generation = atomicAdd(&barrier[1], 0);
      __threadfence();
      if (atomicAdd(&barrier[0], 1) == int(gridDim.x) - 1) {
        atomicExch(&barrier[0], 0);
        __threadfence();
        atomicAdd(&barrier[1], 1);
      }
      while (atomicAdd(&barrier[1], 0) == generation) __nanosleep(32);
      __threadfence();
    }
    __syncthreads();
  }

  // No thread may go on to change what a slower one has yet to test.
  DEVICE bool agree(bool test) const {
    wait();
    return test;
  }

  template <auto stage, bool contended> DEVICE void each(const Fields& f, const Tile& tile, Range range) const {
    const int units = unit_count(stage, range);
    const int rank = is_grid ? blockIdx.x * blockDim.x + threadIdx.x : threadIdx.x;
    const int size = is_grid ? gridDim.x * blockDim.x : blockDim.x;
    for (int unit = rank; unit < units; unit += size) run_units<stage>(f, tile, range, unit, unit + 1);
    wait();
  }
};

#ifdef RESIDENT_BLOCKS
#define BOUNDS __launch_bounds__(BLOCK_SIZE, RESIDENT_BLOCKS)
#else
#define BOUNDS __launch_bounds__(BLOCK_SIZE)
#endif

#define ENTRY(name)                                                                                                  \
  extern "C" __global__ void BOUNDS ovphysx_##name(const __grid_constant__ Fields f, int first_tile, int teamwork) { \
    Team team{teamwork != Teamwork::BLOCK, teamwork == Teamwork::GRID ? f.barrier : nullptr};                        \
    Tile tile = open_tile(f, team.is_grid ? first_tile : first_tile + blockIdx.x, true, *f.launch);                  \
    run_##name(team, f, tile);                                                                                       \
  }

// A graph freezes its arguments, so what changes from step to step lives in memory.
#define SET_LAUNCH                                                                                                 \
  extern "C" __global__ void ovphysx_set_launch(const __grid_constant__ Fields f, float dt, int watch, int mode) { \
    *f.launch = {dt, watch, mode};                                                                                 \
  }

ENTRIES
