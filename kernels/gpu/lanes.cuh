// The lane types of a GPU: each thread is one lane.
#pragma once
#include "core/scalar.cuh"

constexpr int LANES = 1;
constexpr int COLUMN_STRIDE = 32;  // a warp reads one word of 32 neighbouring items in one transaction

using Real = float;
using Int = int;
using Mask = bool;

DEVICE Int lane_numbers() { return 0; }
DEVICE unsigned bits(Mask mask) { return mask; }
DEVICE int lowest_bit(unsigned set) { return __ffs(set) - 1; }
DEVICE int lowest_bit(uint64 set) { return __ffsll(set) - 1; }
DEVICE int count_bits(unsigned set) { return __popc(set); }
DEVICE int lane(Int value, int) { return value; }
DEVICE float lane(Real value, int) { return value; }
DEVICE Real least_lane(Real value) { return value; }
DEVICE void prefetch(const void*, const void*) {}  // other warps hide the wait
template <template <class, class> class Record> DEVICE Record<float, int> lane(const Record<Real, Int>& value, int) {
  return value;
}
template <class T> DEVICE void set_lane(T& lanes, int, const T& value) { lanes = value; }
template <class T> DEVICE T load_lanes(const T* first) { return *first; }
template <class T> DEVICE void store_lanes(T* first, Mask mask, T value) {
  if (mask) *first = value;
}

template <class T> DEVICE T gather(const T* items, Int index) { return items[index]; }
DEVICE void gather_two(const short* items, Int index, Real (&values)[2]) {
  values[0] = items[index], values[1] = items[index + 1];
}
template <class T> DEVICE void scatter(T* items, Int index, Mask mask, const T& value) {
  if (mask) items[index] = value;
}

template <class T, int STRIDE> DEVICE T gather(Spaced<T, STRIDE> items, Int index) {
  return *reinterpret_cast<const T*>(items.words + uint64(index) * STRIDE);
}
template <class T, int STRIDE> DEVICE void scatter(Spaced<T, STRIDE> items, Int index, Mask mask, const T& value) {
  if (mask) *reinterpret_cast<T*>(items.words + uint64(index) * STRIDE) = value;
}

// One member of a lane-major struct. The struct's address already includes the thread's place in its warp.
// Words pass through a local: given memory itself, memcpy knows no alignment and moves one byte at a time.
template <class T> class Column {
 public:
  DEVICE T get() const { return at<T>(0); }
  template <class One> DEVICE One at(int) const {
    One value;
    UNROLL for (int i = 0; i < WORDS; ++i) {
      const unsigned word = words_[i][0];
      memcpy(reinterpret_cast<char*>(&value) + 4 * i, &word, 4);
    }
    return value;
  }
  DEVICE void set(const T& value) { put(0, value); }
  template <class One> DEVICE void put(int, const One& value) {
    UNROLL for (int i = 0; i < WORDS; ++i) {
      unsigned word;
      memcpy(&word, reinterpret_cast<const char*>(&value) + 4 * i, 4);
      words_[i][0] = word;
    }
  }
  DEVICE void set(Mask mask, const T& value) {
    if (mask) set(value);
  }

 private:
  static constexpr int WORDS = sizeof(T) / 4;
  unsigned words_[WORDS][COLUMN_STRIDE];
};

DEVICE uint64 nanoseconds() {
#ifdef __CUDA_ARCH__
  uint64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
#else
  return host_nanoseconds();
#endif
}

// Integer atomics only: their outcome does not depend on the order of the threads.
DEVICE int atomic_read(const int* value) { return *static_cast<const volatile int*>(value); }
DEVICE void atomic_write(int* value, int to) { *static_cast<volatile int*>(value) = to; }
DEVICE int atomic_add(int* counter, int amount, bool) { return atomicAdd(counter, amount); }
DEVICE void atomic_or(int* set, int members) { atomicOr(set, members); }
DEVICE void atomic_max(int* most, int value) { atomicMax(most, value); }
DEVICE int atomic_clear(int* set, int members) { return atomicAnd(set, ~members); }
DEVICE int contended_add(int* counter, int amount) { return atomicAdd(counter, amount); }
DEVICE void contended_or(int* set, int members) { atomicOr(set, members); }
DEVICE void contended_max(int* most, int value) { atomicMax(most, value); }
DEVICE void contended_min(uint64* least, uint64 value) { atomicMin(least, value); }
