// MuJoCo's soft constraints (Todorov 2014), for one number or for lanes of them. With the error r, the impedance d and
// the inverse weight w, one asks for an acceleration a and yields to its force f by R = w (1 - d) / d:
//
//   a + R f = -b v - k d r,    where k and b follow from `solref`, and d from `solimp` and r.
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

// Its impulse in a substep is damping (target - v), at the final speed v.
template <class T> struct SoftPull {
  T target, damping;
};

// `law` has the solref, the solimp and the inverse weight, or 0 for 1. `size` is the error that sets the impedance. A
// time constant is at least two substeps, as in MuJoCo.
template <class Law, class T> DEVICE SoftPull<T> soft_pull(const Law& law, T error, T size, T speed, T h) {
  const float most = law.solimp[1];
  const T d = impedance_at<T>(magnitude(size), law.solimp[0], most, law.solimp[2], law.solimp[3], law.solimp[4]);
  const T rate = 1.0f / (most * max_of(T(law.solref[0]), 2.0f * h));
  const bool is_direct = law.solref[0] < 0.0f;
  const T k = is_direct ? T(-law.solref[0] / square(most)) : square(rate) * (1.0f / square(law.solref[1]));
  const T b = is_direct ? T(-law.solref[1] / most) : 2.0f * rate;
  return {speed - min_of(h * b, T(MOST_ROW_DAMPING)) * speed - min_of(h * k * d, 1.0f / h) * error,
          d / ((1.0f - d) * (law.inverse_weight > 0.0f ? law.inverse_weight : 1.0f))};
}
