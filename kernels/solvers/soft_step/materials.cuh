// What two materials make together.
#pragma once
#include "core/tile.cuh"

// Of two combine modes (average, min, multiply, max) the later wins.
template <class R, class I> DEVICE R combine(R a, R b, I mode_a, I mode_b) {
  const I mode = max_of(mode_a, mode_b);
  return select(mode > 1, select(mode == 2, a * b, max_of(a, b)), select(mode == 0, 0.5f * (a + b), min_of(a, b)));
}

template <class R, class I> DEVICE R restitution_of(const SurfaceT<R, I>& a, const SurfaceT<R, I>& b) {
  return combine(a.restitution, b.restitution, a.restitution_mode, b.restitution_mode);
}

template <class R, class I, class M> DEVICE R friction_of(const SurfaceT<R, I>& a, const SurfaceT<R, I>& b, M sliding) {
  const auto own = [&](const SurfaceT<R, I>& s) {
    return select(sliding, s.dynamic_friction, max_of(s.static_friction, s.dynamic_friction));
  };
  return combine(own(a), own(b), a.friction_mode, b.friction_mode);
}

struct Spring {
  Real stiffness, damping;  // no stiffness means a rigid contact
  Mask per_mass;
};

// Against a rigid material a compliant one decides alone, and so does an acceleration spring against a force spring.
DEVICE Spring spring_of(const SoftnessLanes& a, const SoftnessLanes& b, Int mode_a, Int mode_b) {
  const auto rank = [](const SoftnessLanes& s) {
    return select(s.stiffness > 0.0f, s.acceleration_spring + 1, Int(0));
  };
  const Int rank_a = rank(a), rank_b = rank(b);
  const auto pick = [&](Real both, Real of_a, Real of_b) {
    return select(rank_a == rank_b, both, select(rank_a > rank_b, of_a, of_b));
  };
  return {pick(combine(a.stiffness, b.stiffness, mode_a, mode_b), a.stiffness, b.stiffness),
          pick(combine(a.damping, b.damping, a.damping_mode, b.damping_mode), a.damping, b.damping),
          max_of(rank_a, rank_b) > 1};
}
