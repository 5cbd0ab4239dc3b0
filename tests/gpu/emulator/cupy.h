// The words of CUDA C++ that CuPy's own kernels use, for a host compiler. It is compiled once for all of them.
#include <assert.h>
#include <math.h>
#include <string.h>

#include <type_traits>

#include "device.h"

#define __device__
#define __host__
#define __global__
#define __forceinline__ inline
#define __shared__ static __attribute__((aligned(16)))

constexpr int warpSize = 32;
inline void __syncwarp(unsigned = 0) { synchronize_warp(); }
inline int __clz(int set) { return set ? __builtin_clz(set) : 32; }
inline int __popc(unsigned set) { return __builtin_popcount(set); }
inline int __popcll(unsigned long long set) { return __builtin_popcountll(set); }
inline long long clock64() {
  static long long ticks;
  return ticks += 1 << 24;
}

// The value of another lane of the warp, or one's own if there is none.
template <class T> T from_lane(T value, int lane) {
  static T offered[1024];
  offered[threadIdx.x] = value;
  synchronize_warp();
  if (0 <= lane && lane < warpSize) value = offered[threadIdx.x / warpSize * warpSize + lane];
  synchronize_warp();
  return value;
}
template <class T> T __shfl_up_sync(unsigned, T value, int by, int = 0) {
  return from_lane(value, int(threadIdx.x % warpSize) - by);
}
template <class T> T __shfl_down_sync(unsigned, T value, int by, int = 0) {
  return from_lane(value, int(threadIdx.x % warpSize) + by);
}
template <class T> T __shfl_xor_sync(unsigned, T value, int bits, int = 0) {
  return from_lane(value, int(threadIdx.x % warpSize) ^ bits);
}

template <class A, class B, class T = std::common_type_t<A, B>> T min(A a, B b) {
  return T(b) < T(a) || a != a ? b : a;
}
template <class A, class B, class T = std::common_type_t<A, B>> T max(A a, B b) {
  return T(b) > T(a) || a != a ? b : a;
}

// Named in overloads, and never used: the simulator has no complex numbers.
template <class T> struct complex {
  complex(T = 0, T = 0);
  T real() const;
  T imag() const;
};

#include <cupy/carray.cuh>
#include <cupy/math_constants.h>

// A GPU's library functions round in their own way. These are off by a bit, so that nothing comes to count on NumPy's.
template <class T> T misrounded(T value) { return isfinite(value) ? nextafter(value, T(0)) : value; }
#define sin(x) misrounded(sin(x))
#define cos(x) misrounded(cos(x))
#define tan(x) misrounded(tan(x))
#define tanh(x) misrounded(tanh(x))
#define atan2(y, x) misrounded(atan2(y, x))
#define exp(x) misrounded(exp(x))
#define log(x) misrounded(log(x))
#define pow(x, y) misrounded(pow(x, y))
#define powf(x, y) misrounded(powf(x, y))
