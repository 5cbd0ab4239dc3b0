// The impedance of MuJoCo's soft constraints (Todorov 2014), for one number or for lanes of them.
#pragma once
#include "core/math.cuh"
#include "core/tolerances.cuh"

// For 0 <= base <= 1. Library functions differ between processors, so a fraction takes a root for each of its bits.
template <class T> DEVICE T raised(T base, T power) {
  T result = 1.0f;
  while (any(power >= 1.0f)) {
    result = select(power >= 1.0f, result * base, result), power = select(power >= 1.0f, power - 1.0f, power);
  }
  for (int bit = 0; bit < POWER_BITS && any(power > 0.0f); ++bit) {
    base = root(base), power = power + power;
    result = select(power >= 1.0f, result * base, result), power = select(power >= 1.0f, power - 1.0f, power);
  }
  return result;
}

// Two power curves that meet at the midpoint lead from the near impedance to the far. The arguments are `solimp`.
template <class T> DEVICE T impedance_at(T error, T near_impedance, T far_impedance, T width, T midpoint, T power) {
  const T x = clamp(error / max_of(width, T(TINY)), 0.0f, 1.0f);
  const auto low = x <= midpoint;
  const T span = select(low, midpoint, 1.0f - midpoint), rise = span * raised(select(low, x, 1.0f - x) / span, power);
  const T share = select(width > 0.0f, select(low, rise, 1.0f - rise), T(0.5f));
  return near_impedance + share * (far_impedance - near_impedance);
}
