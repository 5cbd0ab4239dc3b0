// The worker threads, which every scene of a process shares.
#pragma once

namespace ovphysx {

// Calls `work(context, chunk, worker)` once for each chunk, on the caller and on up to `threads - 1` helpers. `worker`
// is below `threads`, and no two threads have the same one at a time. The caller takes chunks too and waits only for
// those under way, so a helper that is asleep or has lost its core delays nothing.
void parallel_for(int chunks, int threads, void (*work)(void* context, int chunk, int worker), void* context);

// Flushes denormals to zero, as GPU code does, until it goes out of scope.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();

 private:
  unsigned long saved_;
};

}  // namespace ovphysx
