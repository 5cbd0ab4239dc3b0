// Operations on single values. Every target has them: they are a GPU's lanes, and what irregular stages use on a CPU.
#pragma once

using byte = unsigned char;
using uint64 = unsigned long long;

constexpr float INFINITE = 3.0e38f;  // finite, so that multiplying it by zero is harmless
constexpr float TINY = 1.0e-30f;     // guards a division

// Records that lie STRIDE words apart.
template <class Record, int STRIDE> struct Spaced {
  float* words;
};

// Spelt out because the library versions differ between targets on NaN and on signed zero.
DEVICE float select(bool mask, float a, float b) { return mask ? a : b; }
DEVICE int select(bool mask, int a, int b) { return mask ? a : b; }
DEVICE float min_of(float a, float b) { return a < b ? a : b; }
DEVICE float max_of(float a, float b) { return a > b ? a : b; }
DEVICE int min_of(int a, int b) { return a < b ? a : b; }
DEVICE int max_of(int a, int b) { return a > b ? a : b; }
DEVICE float magnitude(float a) { return fabsf(a); }
DEVICE float root(float a) { return sqrtf(a); }
DEVICE float to_real(int a) { return float(a); }
DEVICE int truncated(float a) { return int(a); }
DEVICE bool any(bool mask) { return mask; }

template <class T> DEVICE T sum_listed(const T* items, const int* list, int stride, int count) {
  T sum{};
  for (int i = 0; i < count; ++i) {
    UNROLL for (int word = 0; word < int(sizeof(T) / 4); ++word) reinterpret_cast<float*>(&sum)[word] +=
        reinterpret_cast<const float*>(items + list[i * stride])[word];
  }
  return sum;
}
