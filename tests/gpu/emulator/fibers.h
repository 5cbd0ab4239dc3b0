// Runs the threads of a CUDA grid as fibers: one at a time, each until it waits, in a seeded random order.
#pragma once
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "device.h"

struct Grid {
  unsigned blocks, threads;
  unsigned cooperative;  // otherwise a block may count on no other, so they run one after another
  unsigned fibers;       // 0 if no thread waits for another
  unsigned lenient;      // a barrier does not wait for threads that have ended, as some of CuPy's kernels assume
  unsigned barriers;     // 0 breaks __syncthreads, to show that the tests notice
  unsigned seed;
  unsigned contents;  // that the module was compiled for
};

class Scheduler {
 public:
  // Returns what went wrong, or null.
  const char* run(const Grid& grid, std::function<void()> kernel) {
    grid_ = grid, kernel_ = kernel, gridDim.x = grid.blocks, blockDim.x = grid.threads;
    random_.seed(grid.seed);
    std::vector<unsigned> order(grid.blocks);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random_);
    const unsigned resident = grid.cooperative ? grid.blocks : 1;
    for (unsigned first = 0; first < grid.blocks; first += resident) {
      if (const char* error = run_blocks(&order[first], resident)) return error;
    }
    return nullptr;
  }

  void synchronize_block() { grid_.barriers ? meet(arrived_[blockIdx.x], grid_.threads) : yield(); }

  // Only kernels whose blocks run one after another use this.
  void synchronize_warp() { meet(arrived_in_warp_[threadIdx.x / WARP], std::min(WARP, grid_.threads)); }

  void yield() {
    ready_.push_back(current_);
    suspend();
  }

  void sleep() {
    ++idle_sleeps_;
    yield();
  }

 private:
  static constexpr int STACK_BYTES = 1 << 17, HOPELESS_SLEEPS = 1 << 20;
  static constexpr unsigned WARP = 32;

  struct Fiber {
    std::unique_ptr<char[]> stack{new char[STACK_BYTES]};
    jmp_buf place;
    Index thread, block;
    bool parked = false;  // between two kernels, so it can be resumed for the next
  };

  void meet(std::vector<Fiber*>& arrived, unsigned expected) {
    arrived.push_back(current_);
    if (arrived.size() == expected) {
      ready_.insert(ready_.end(), arrived.begin(), arrived.end());
      arrived.clear();
    }
    idle_sleeps_ = 0;
    suspend();
  }

  const char* run_blocks(const unsigned* blocks, unsigned count) {
    unfinished_ = count * grid_.threads, idle_sleeps_ = 0;
    if (fibers_.size() < unfinished_) fibers_.resize(unfinished_);
    arrived_.assign(grid_.blocks, {});
    arrived_in_warp_.assign(grid_.threads / WARP + 1, {});
    ready_.clear();
    for (unsigned i = 0; i < unfinished_; ++i) {
      Fiber& fiber = fibers_[i];
      if (!fiber.parked) start(fiber);
      fiber.thread.x = i % grid_.threads, fiber.block.x = blocks[i / grid_.threads], fiber.parked = false;
      ready_.push_back(&fiber);
    }
    while (!ready_.empty()) {
      if (idle_sleeps_ > HOPELESS_SLEEPS) return "a block waits for one that is not resident";
      std::swap(ready_[random_() % ready_.size()], ready_.back());
      current_ = ready_.back(), threadIdx = current_->thread, blockIdx = current_->block;
      ready_.pop_back();
      jump(home_, current_->place);
      if (ready_.empty() && grid_.lenient) ready_.swap(arrived_[blockIdx.x]);
    }
    return unfinished_ ? "some threads of a block never reach a barrier that the others wait at" : nullptr;
  }

  // A context only gets a fiber onto its stack. Switching contexts would cost a system call each time.
  void start(Fiber& fiber) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fiber.stack.get(), context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, serve, 0);
    current_ = &fiber;
    if (!_setjmp(home_)) setcontext(&context);
  }

  static void serve();

  static void jump(jmp_buf from, jmp_buf to) {
    if (!_setjmp(from)) _longjmp(to, 1);
  }

  void suspend() { jump(current_->place, home_); }

  Grid grid_;
  std::function<void()> kernel_;
  std::minstd_rand random_;
  std::deque<Fiber> fibers_;
  std::vector<Fiber*> ready_;
  std::vector<std::vector<Fiber*>> arrived_, arrived_in_warp_;  // at the barrier of each block, and each warp
  Fiber* current_;
  jmp_buf home_;
  unsigned unfinished_, idle_sleeps_;
};

inline Scheduler scheduler;

inline void Scheduler::serve() {
  for (;; --scheduler.unfinished_) {
    scheduler.current_->parked = true;
    scheduler.suspend();
    scheduler.kernel_();
  }
}
