// The words of CUDA C++ that the kernels use, for a host compiler.
#pragma once
#include <math.h>
#include <string.h>

#include <algorithm>
#include <chrono>

#include "device.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(threads)

inline void __threadfence() {}
inline void __nanosleep(unsigned) { sleep_thread(); }
inline long host_nanoseconds() { return std::chrono::steady_clock::now().time_since_epoch().count(); }
inline int __popc(unsigned set) { return __builtin_popcount(set); }
inline int __ffsll(unsigned long long set) { return __builtin_ffsll(set); }
inline int __ffs(unsigned set) { return __builtin_ffs(set); }

// Threads meet at atomics, so that is where another gets its turn in the middle of a stage.
template <class T, class Change> T atomically(T* address, Change change) {
  const T old = *address;
  *address = change(old);
  yield_thread();
  return old;
}

inline int atomicAdd(int* address, int value) {
  return atomically(address, [=](int old) { return old + value; });
}
inline int atomicOr(int* address, int value) {
  return atomically(address, [=](int old) { return old | value; });
}
inline int atomicAnd(int* address, int value) {
  return atomically(address, [=](int old) { return old & value; });
}
inline int atomicExch(int* address, int value) {
  return atomically(address, [=](int) { return value; });
}
template <class T> T atomicMax(T* address, T value) {
  return atomically(address, [=](T old) { return std::max(old, value); });
}
template <class T> T atomicMin(T* address, T value) {
  return atomically(address, [=](T old) { return std::min(old, value); });
}
