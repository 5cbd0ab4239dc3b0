#include "cpu/pool.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace ovphysx {
namespace {

// Long enough to bridge the gap between two stages or two calls; short enough to leave idle cores to others.
constexpr auto SPIN_TIME = std::chrono::microseconds(200);
constexpr int MAX_JOBS = 16;

void pause() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Returns false if `done` did not come true within the spin time.
template <class Done> bool spin_until(Done done) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + SPIN_TIME;
  do {
    for (int i = 0; i < 32; ++i, pause()) {
      if (done()) return true;
    }
    std::this_thread::yield();  // to any thread that has work and no core
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

struct alignas(64) Job {
  std::atomic<bool> taken{false};
  std::atomic<int> seats{0};   // for helpers; each seat's number is a `worker`
  std::atomic<int> inside{0};  // helpers that may be reading the members below
  std::atomic<int> front{0}, back{0}, left{0};
  void (*work)(void*, int, int) = nullptr;
  void* context = nullptr;

  // The caller works from the front and helpers from the back, so that from one call to the next a chunk tends to stay
  // with the core that has it in cache.
  void work_as(int worker) {
    while (left.fetch_sub(1) > 0) work(context, worker ? back.fetch_sub(1) - 1 : front.fetch_add(1), worker);
  }

  void help() {
    inside.fetch_add(1);
    int seat = seats.load();
    while (seat > 0 && !seats.compare_exchange_weak(seat, seat - 1)) continue;
    if (seat > 0) work_as(seat);
    inside.fetch_sub(1);
  }
};

class Pool {
 public:
  void run(int chunks, int threads, void (*work)(void*, int, int), void* context) {
    Job* job = take_job();
    if (!job) {
      for (int chunk = 0; chunk < chunks; ++chunk) work(context, chunk, 0);
      return;
    }
    hire(threads - 1);
    job->work = work, job->context = context;
    job->front.store(0, std::memory_order_relaxed), job->back.store(chunks, std::memory_order_relaxed);
    job->left.store(chunks, std::memory_order_relaxed);
    job->seats = threads - 1;
    wake(wanted_ += threads - 1);
    job->work_as(0);
    job->seats = 0, wanted_ -= threads - 1;
    while (!spin_until([&] { return job->inside == 0; })) std::this_thread::yield();
    job->taken.store(false, std::memory_order_release);
  }

 private:
  Job* take_job() {
    for (Job& job : jobs_) {
      if (!job.taken.exchange(true, std::memory_order_acquire)) return &job;
    }
    return nullptr;
  }

  Job* open_job() {
    for (Job& job : jobs_) {
      if (job.seats > 0 && job.left > 0) return &job;
    }
    return nullptr;
  }

  // Only as many as the open jobs have seats for: the pool may be larger, from another scene.
  void wake(int wanted) {
    if (sleepers_ == 0 || hired_ - sleepers_ >= wanted) return;
    const std::lock_guard lock(mutex_);
    for (int awake = hired_ - sleepers_; awake < wanted && awake < hired_; ++awake) wake_.notify_one();
  }

  void hire(int helpers) {
    if (hired_ >= helpers) return;
    const std::lock_guard lock(mutex_);
    try {
      for (; hired_ < helpers; ++hired_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      hired_ = helpers;  // the system allows no more threads; results do not depend on their number
    }
  }

  [[noreturn]] void serve() {
    const FlushDenormals flush;
    for (;;) {
      Job* job = nullptr;
      const auto found = [&] { return (job = open_job()) != nullptr; };
      if (!spin_until(found)) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        if (!found()) wake_.wait(lock);
        --sleepers_;
      }
      if (job) job->help();
    }
  }

  Job jobs_[MAX_JOBS];
  std::atomic<int> hired_{0}, sleepers_{0}, wanted_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
};

// Never destroyed, because its threads are never joined. A forked child has none of them, and starts a pool of its own.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
  return new Pool;
}();

}  // namespace

void parallel_for(int chunks, int threads, void (*work)(void*, int, int), void* context) {
  if (threads > 1 && chunks > 1) return pool->run(chunks, threads, work, context);
  for (int chunk = 0; chunk < chunks; ++chunk) work(context, chunk, 0);
}

#if defined(__x86_64__)
FlushDenormals::FlushDenormals() : saved_(_mm_getcsr()) {
  _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
}
FlushDenormals::~FlushDenormals() { _mm_setcsr(saved_); }
#elif defined(__aarch64__)
FlushDenormals::FlushDenormals() {
  constexpr unsigned long FLUSH_TO_ZERO = 1ul << 24;
  asm volatile("mrs %0, fpcr" : "=r"(saved_));
  asm volatile("msr fpcr, %0" : : "r"(saved_ | FLUSH_TO_ZERO));
}
FlushDenormals::~FlushDenormals() { asm volatile("msr fpcr, %0" : : "r"(saved_)); }
#else
#error "ovphysx needs an x86-64 or AArch64 processor"
#endif

}  // namespace ovphysx
