// The lane types of a CPU: a SIMD register holds one value for each of several independent items.
#pragma once
#include "core/scalar.cuh"
#include "cpu/simd.h"

constexpr int COLUMN_STRIDE = LANES;

struct Mask {
  MaskVector v;
  friend DEVICE Mask operator&&(Mask a, Mask b) { return {MaskVector(a.v & b.v)}; }
  friend DEVICE Mask operator||(Mask a, Mask b) { return {MaskVector(a.v | b.v)}; }
  friend DEVICE Mask operator!(Mask a) { return {MaskVector(~a.v)}; }
};

struct Real {
  FloatVector v;
  Real() = default;
  DEVICE Real(FloatVector value) : v(value) {}
  DEVICE Real(float value) : v(value - FloatVector{}) {}
  friend DEVICE Real operator+(Real a, Real b) { return a.v + b.v; }
  friend DEVICE Real operator-(Real a, Real b) { return a.v - b.v; }
  friend DEVICE Real operator*(Real a, Real b) { return a.v * b.v; }
  friend DEVICE Real operator/(Real a, Real b) { return a.v / b.v; }
  friend DEVICE Real operator-(Real a) { return -a.v; }
  friend DEVICE Mask operator<(Real a, Real b) { return {less(a.v, b.v)}; }
  friend DEVICE Mask operator>(Real a, Real b) { return {less(b.v, a.v)}; }
  friend DEVICE Mask operator<=(Real a, Real b) { return {at_most(a.v, b.v)}; }
  friend DEVICE Mask operator>=(Real a, Real b) { return {at_most(b.v, a.v)}; }
  friend DEVICE Mask operator==(Real a, Real b) { return {equal(a.v, b.v)}; }
  DEVICE void operator+=(Real b) { v += b.v; }
  DEVICE void operator-=(Real b) { v -= b.v; }
};

struct Int {
  IntVector v;
  Int() = default;
  DEVICE Int(IntVector value) : v(value) {}
  DEVICE Int(int value) : v(value - IntVector{}) {}
  friend DEVICE Int operator+(Int a, Int b) { return a.v + b.v; }
  friend DEVICE Int operator-(Int a, Int b) { return a.v - b.v; }
  friend DEVICE Int operator*(Int a, Int b) { return a.v * b.v; }
  friend DEVICE Int operator&(Int a, Int b) { return a.v & b.v; }
  friend DEVICE Int operator|(Int a, Int b) { return a.v | b.v; }
  friend DEVICE Mask operator<(Int a, Int b) { return {less(a.v, b.v)}; }
  friend DEVICE Mask operator>(Int a, Int b) { return b < a; }
  friend DEVICE Mask operator>=(Int a, Int b) { return !(a < b); }
  friend DEVICE Mask operator==(Int a, Int b) { return {equal(a.v, b.v)}; }
  friend DEVICE Mask operator!=(Int a, Int b) { return !(a == b); }
};

DEVICE Real select(Mask mask, Real a, Real b) { return blend(mask.v, a.v, b.v); }
DEVICE Int select(Mask mask, Int a, Int b) { return IntVector(blend(mask.v, FloatVector(a.v), FloatVector(b.v))); }
DEVICE Real select(Mask mask, float a, float b) { return select(mask, Real(a), Real(b)); }
DEVICE Int select(Mask mask, int a, int b) { return select(mask, Int(a), Int(b)); }
DEVICE Real min_of(Real a, Real b) { return vector_min(a.v, b.v); }
DEVICE Real max_of(Real a, Real b) { return vector_max(a.v, b.v); }
DEVICE Int min_of(Int a, Int b) { return a.v < b.v ? a.v : b.v; }
DEVICE Int max_of(Int a, Int b) { return a.v > b.v ? a.v : b.v; }
DEVICE Real magnitude(Real a) { return FloatVector(IntVector(a.v) & 0x7fffffff); }
DEVICE Real root(Real a) { return vector_root(a.v); }
DEVICE Real to_real(Int a) { return __builtin_convertvector(a.v, FloatVector); }
DEVICE Int truncated(Real a) { return __builtin_convertvector(a.v, IntVector); }
DEVICE unsigned bits(Mask mask) { return mask_bits(mask.v); }
DEVICE bool any(Mask mask) { return bits(mask) != 0; }
DEVICE int lowest_bit(unsigned set) { return __builtin_ctz(set); }
DEVICE int lowest_bit(uint64 set) { return __builtin_ctzll(set); }
DEVICE int count_bits(unsigned set) { return __builtin_popcount(set); }
DEVICE int lane(const Int& value, int index) { return value.v[index]; }
DEVICE float lane(const Real& value, int index) { return value.v[index]; }

template <template <class, class> class Record>
DEVICE Record<float, int> lane(const Record<Real, Int>& lanes, int index) {
  Record<float, int> value;
  for (unsigned i = 0; i < sizeof value / 4; ++i)
    reinterpret_cast<float*>(&value)[i] = reinterpret_cast<const float*>(&lanes)[i * LANES + index];
  return value;
}

template <template <class, class> class Record>
DEVICE void set_lane(Record<Real, Int>& lanes, int index, const Record<float, int>& value) {
  for (unsigned i = 0; i < sizeof value / 4; ++i)
    reinterpret_cast<float*>(&lanes)[i * LANES + index] = reinterpret_cast<const float*>(&value)[i];
}

DEVICE Int lane_numbers() {
  IntVector numbers{};
  UNROLL for (int i = 0; i < LANES; ++i) numbers[i] = i;
  return numbers;
}

// In every lane.
DEVICE Real least_lane(Real a) {
  UNROLL for (int step = LANES / 2; step; step /= 2) {
    FloatVector other;
    UNROLL for (int i = 0; i < LANES; ++i) other[i] = a.v[i ^ step];
    a = min_of(a, Real(other));
  }
  return a;
}

// May read up to LANES - 1 words past a field's end: allocations are padded for it.
LOADS_SPARE_WORDS Real load_lanes(const float* first) {
  FloatVector value;
  memcpy(&value, first, sizeof value);
  return value;
}

DEVICE Int load_lanes(const int* first) { return IntVector(load_lanes(reinterpret_cast<const float*>(first)).v); }

DEVICE void store_lanes(float* first, Mask mask, Real value) {
  if (bits(mask) == (1u << LANES) - 1) return void(memcpy(first, &value, sizeof value));
  for (unsigned left = bits(mask); left; left &= left - 1) first[lowest_bit(left)] = value.v[lowest_bit(left)];
}

DEVICE void store_lanes(int* first, Mask mask, Int value) {
  store_lanes(reinterpret_cast<float*>(first), mask, Real(FloatVector(value.v)));
}

// Records move between memory and lanes four words at a time, which is much faster than a hardware gather. The last
// four overlap the four before if need be. Words that the caller does not use are optimised away.
template <int WORDS, int STRIDE = WORDS> DEVICE void gather_words(const float* items, Int index, FloatVector* words) {
  const float* rows[LANES];
  UNROLL for (int i = 0; i < LANES; ++i) rows[i] = items + size_t(unsigned(index.v[i])) * STRIDE;
  UNROLL for (int next = 0; next < WORDS; next += 4) {
    const int word = WORDS < 4 || next + 4 <= WORDS ? next : WORDS - 4;
    FloatVector quad[4];
    UNROLL for (int i = 0; i < 4; ++i) quad[i] = join_quads(rows + i, word);
    transpose(quad);
    UNROLL for (int i = 0; i < 4; ++i) {
      if (word + i >= next && word + i < WORDS) words[word + i] = quad[i];
    }
  }
}

template <int WORDS, int STRIDE = WORDS>
DEVICE void scatter_words(float* items, Int index, Mask mask, const FloatVector* words) {
  constexpr int QUADS = (WORDS + 3) / 4, WIDTH = WORDS < 4 ? WORDS : 4;
  FloatVector quads[QUADS][4];
  UNROLL for (int q = 0; q < QUADS; ++q) {
    UNROLL for (int i = 0; i < 4; ++i) quads[q][i] = words[min_of(4 * q, WORDS - WIDTH) + i % WIDTH];
    transpose(quads[q]);
  }
  const auto store = [&](int i) __attribute__((always_inline)) {
    float* row = items + size_t(unsigned(index.v[i])) * STRIDE;
    UNROLL for (int q = 0; q < QUADS; ++q) {
      memcpy(row + min_of(4 * q, WORDS - WIDTH), reinterpret_cast<float*>(&quads[q][i & 3]) + (i & ~3), 4 * WIDTH);
    }
  };
  if (bits(mask) == (1u << LANES) - 1) {
    UNROLL for (int i = 0; i < LANES; ++i) store(i);
  } else {
    for (unsigned left = bits(mask); left; left &= left - 1) store(lowest_bit(left));
  }
}

template <template <class, class> class Record>
DEVICE Record<Real, Int> gather(const Record<float, int>* items, Int index) {
  Record<Real, Int> value;
  gather_words<sizeof *items / 4>(reinterpret_cast<const float*>(items), index, reinterpret_cast<FloatVector*>(&value));
  return value;
}

template <template <class, class> class Record>
DEVICE void scatter(Record<float, int>* items, Int index, Mask mask, const Record<Real, Int>& value) {
  scatter_words<sizeof *items / 4>(reinterpret_cast<float*>(items), index, mask,
                                   reinterpret_cast<const FloatVector*>(&value));
}

template <template <class, class> class Record, int STRIDE>
DEVICE Record<Real, Int> gather(Spaced<Record<float, int>, STRIDE> items, Int index) {
  Record<Real, Int> value;
  gather_words<sizeof(Record<float, int>) / 4, STRIDE>(items.words, index, reinterpret_cast<FloatVector*>(&value));
  return value;
}

template <template <class, class> class Record, int STRIDE>
DEVICE void scatter(Spaced<Record<float, int>, STRIDE> items, Int index, Mask mask, const Record<Real, Int>& value) {
  scatter_words<sizeof(Record<float, int>) / 4, STRIDE>(items.words, index, mask,
                                                        reinterpret_cast<const FloatVector*>(&value));
}

// Each lane's sum of the `count` items that its list names. Lists are interleaved. Lane by lane, no long list holds the
// others up, and the words are transposed only once.
template <template <class, class> class Record>
LOADS_SPARE_WORDS Record<Real, Int> sum_listed(const Record<float, int>* items, const int* lists, int stride,
                                               Int count) {
  using Quad = float __attribute__((vector_size(16), aligned(4)));
  constexpr int WORDS = sizeof *items / 4;
  static_assert(WORDS <= 4);
  Quad sums[LANES];
  ROLLED for (int lane = 0; lane < LANES; ++lane) {
    Quad sum{};
    for (int i = 0; i < count.v[lane]; ++i) sum += *reinterpret_cast<const Quad*>(items + lists[lane + i * stride]);
    sums[lane] = sum;
  }
  Record<Real, Int> value;
  gather_words<WORDS, 4>(reinterpret_cast<const float*>(sums), lane_numbers(), reinterpret_cast<FloatVector*>(&value));
  return value;
}

template <class T> DEVICE T gather(const T* items, int index) { return items[index]; }

DEVICE Int gather(const int* items, Int index) {
  IntVector value{};
  UNROLL for (int i = 0; i < LANES; ++i) value[i] = items[index.v[i]];
  return value;
}

DEVICE Real gather(const float* items, Int index) {
  return FloatVector(gather(reinterpret_cast<const int*>(items), index).v);
}

// The item at each index, and the next.
DEVICE void gather_two(const short* items, Int index, Real (&values)[2]) {
  using Unsigned = unsigned __attribute__((vector_size(sizeof(IntVector))));
  IntVector both{};
  UNROLL for (int i = 0; i < LANES; ++i) {
    int word;
    memcpy(&word, items + index.v[i], sizeof word);
    both[i] = word;
  }
  values[0] = to_real(IntVector(Unsigned(both) << 16) >> 16), values[1] = to_real(both >> 16);
}

DEVICE void scatter(float* items, Int index, Mask mask, Real value) {
  for (unsigned left = bits(mask); left; left &= left - 1) items[index.v[lowest_bit(left)]] = value.v[lowest_bit(left)];
}

DEVICE void scatter(int* items, Int index, Mask mask, Int value) {
  for (unsigned left = bits(mask); left; left &= left - 1) items[index.v[lowest_bit(left)]] = value.v[lowest_bit(left)];
}

// One member of a lane-major struct.
template <class T> class Column {
 public:
  DEVICE T get() const {
    T value;
    UNROLL for (int i = 0; i < WORDS; ++i) reinterpret_cast<FloatVector*>(&value)[i] = words_[i];
    return value;
  }
  DEVICE void set(const T& value) {
    UNROLL for (int i = 0; i < WORDS; ++i) words_[i] = reinterpret_cast<const FloatVector*>(&value)[i];
  }
  DEVICE void set(Mask mask, const T& value) {
    const auto* words = reinterpret_cast<const FloatVector*>(&value);
    UNROLL for (int i = 0; i < WORDS; ++i) words_[i] = blend(mask.v, words[i], words_[i]);
  }
  // One lane, as a struct of single values with the same layout.
  template <class One> DEVICE One at(int lane) const {
    static_assert(sizeof(One) == 4 * WORDS);
    One value;
    UNROLL for (int i = 0; i < WORDS; ++i) reinterpret_cast<float*>(&value)[i] =
        reinterpret_cast<const float*>(words_ + i)[lane];
    return value;
  }
  template <class One> DEVICE void put(int lane, const One& value) {
    static_assert(sizeof(One) == 4 * WORDS);
    UNROLL for (int i = 0; i < WORDS; ++i) reinterpret_cast<float*>(words_ + i)[lane] =
        reinterpret_cast<const float*>(&value)[i];
  }

 private:
  static constexpr int WORDS = sizeof(T) / sizeof(FloatVector);
  FloatVector words_[WORDS];
};

DEVICE void prefetch(const void* begin, const void* end) {
  for (auto at = static_cast<const char*>(begin); at < end; at += 64) __builtin_prefetch(at, 1, 2);
}

DEVICE uint64 nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

DEVICE int atomic_read(const int* value) { return __atomic_load_n(value, __ATOMIC_RELAXED); }
DEVICE void atomic_write(int* value, int to) { __atomic_store_n(value, to, __ATOMIC_RELAXED); }
DEVICE int atomic_add(int* counter, int amount, bool concurrent) {
  return concurrent ? __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED) : (*counter += amount) - amount;
}
DEVICE void atomic_or(int* set, int members) {
  if (~atomic_read(set) & members) __atomic_fetch_or(set, members, __ATOMIC_RELAXED);
}
DEVICE void atomic_max(int* most, int value) {
  int seen = atomic_read(most);
  while (seen < value && !__atomic_compare_exchange_n(most, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}
DEVICE int atomic_clear(int* set, int members) { return __atomic_fetch_and(set, ~members, __ATOMIC_RELAXED); }

// For stages that are declared contended, which a CPU gives to one thread.
DEVICE int contended_add(int* counter, int amount) { return (*counter += amount) - amount; }
DEVICE void contended_or(int* set, int members) { *set |= members; }
DEVICE void contended_max(int* most, int value) { *most = max_of(*most, value); }
DEVICE void contended_min(uint64* least, uint64 value) { *least = value < *least ? value : *least; }
