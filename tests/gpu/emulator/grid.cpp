// Runs a kernel of any module.
#include "cpu/pool.h"
#include "fibers.h"

Index threadIdx, blockIdx, blockDim, gridDim;
unsigned module_contents;

void __syncthreads() { scheduler.synchronize_block(); }
void synchronize_warp() { scheduler.synchronize_warp(); }
void yield_thread() { scheduler.yield(); }
void sleep_thread() { scheduler.sleep(); }

// Threads that never wait for each other need no stacks of their own. They run forwards or backwards.
static void run_in_turn(const Grid& grid, void (*kernel)(void**), void** arguments) {
  gridDim.x = grid.blocks, blockDim.x = grid.threads;
  const size_t count = size_t(grid.blocks) * grid.threads;
  for (size_t turn = 0; turn < count; ++turn) {
    const size_t thread = grid.seed % 2 ? turn : count - 1 - turn;
    blockIdx.x = thread / grid.threads, threadIdx.x = thread % grid.threads;
    kernel(arguments);
  }
}

// Returns what went wrong, or null.
extern "C" const char* run_grid(const Grid* grid, void (*kernel)(void**), void** arguments) {
  const ovphysx::FlushDenormals flush;  // CuPy compiles everything with -ftz=true
  module_contents = grid->contents;
  if (grid->fibers) return scheduler.run(*grid, [=] { kernel(arguments); });
  run_in_turn(*grid, kernel, arguments);
  return nullptr;
}
