// Rotations by any angle, from range reduction (Cody and Waite 1980) and Taylor series. Library functions would not
// give the same bits on every processor.
#pragma once
#include "core/math.cuh"

// The same angle within half a turn of zero. A turn is taken away in pieces whose multiples are exact, so a wheel is
// placed as well after a million radians as after one.
DEVICE Real wrapped(Real angle, Real residual) {
  constexpr float ROUNDER = 12582912.0f;  // 1.5 * 2^23: a sum with it has no fraction
  const Real turns = (angle * 0.159154943f + ROUNDER) - ROUNDER;
  return ((angle - 6.25f * turns) - 0.033203125f * turns) + (residual + 1.78178204e-5f * turns);
}

// The sine and cosine of half an angle, for angles of up to half a turn.
struct HalfAngle {
  Real sine_over_angle, cosine;
};

DEVICE HalfAngle half_of(Real angle_squared) {
  constexpr float SINE[] = {1.0f,          -1.0f / 6,        1.0f / 120,          -1.0f / 5040,
                            1.0f / 362880, -1.0f / 39916800, 1.0f / 6227020800.0f};
  constexpr float COSINE[] = {1.0f, -0.5f, 1.0f / 24, -1.0f / 720, 1.0f / 40320, -1.0f / 3628800, 1.0f / 479001600};
  const Real x = 0.25f * angle_squared;
  Real sine = SINE[6], cosine = COSINE[6];
  UNROLL for (int i = 5; i >= 0; --i) sine = sine * x + SINE[i], cosine = cosine * x + COSINE[i];
  return {0.5f * sine, cosine};
}

DEVICE Quat turn_about(Vec3 direction, Real angle, Real residual) {
  angle = wrapped(angle, residual);
  const HalfAngle half = half_of(angle * angle);
  return {(half.sine_over_angle * angle) * direction, half.cosine};
}

DEVICE Quat exact_turn(Vec3 angle) { return turn_about(normalized(angle), length(angle), 0.0f); }
