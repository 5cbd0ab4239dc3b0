// One coordinate of a joint: its drive, friction and limits, solved together. With v its speed at the end of the
// substep, w its mobility and p their impulse,
//
//   v = free + w p,    p = clamp(b - drag v, -most, most) + friction + stop,    slowest <= v <= fastest,
//
// where friction opposes v, and `stop` acts only at a bound.
#pragma once
#include "core/tile.cuh"

// A spring and damper, taken at the end of the substep: an impulse of `impulse - drag v`.
struct Implicit {
  Real impulse, drag;
};

DEVICE Implicit implicit_spring(Real stiffness, Real damping, Real stretch, Real target_speed, Real h) {
  return {h * (stiffness * stretch + damping * target_speed), h * (damping + h * stiffness)};
}

DEVICE Implicit passive_spring(const DofLanes& law, Real position, Real h) {
  return implicit_spring(law.spring_stiffness, law.spring_damping + law.viscous_friction,
                         law.spring_position - position, 0.0f, h);
}

struct Friction {
  Real grip, drag;  // the greatest impulse that holds, and the one that acts once that is passed
};

DEVICE Friction friction_at(const DofLanes& law, Real start_speed, Real unit, Real h) {
  const Mask stuck = magnitude(start_speed) < STUCK_SPEED * unit;
  return {h * select(stuck, max_of(law.static_friction, law.dynamic_friction), law.dynamic_friction),
          h * law.dynamic_friction};
}

struct DofImpulse {
  Real total, drive, stop;
};

DEVICE DofImpulse solve_dof(Real free, Real w, Implicit drive, Real most, Friction friction, Real slowest,
                            Real fastest) {
  const Real mass = 1.0f / w, holding = -free * mass - clamp(drive.impulse, -most, most);
  const Real rubbing =
      select(magnitude(holding) <= friction.grip, holding, clamp(holding, -friction.drag, friction.drag));
  const Real braked = free + w * rubbing;
  const Real driving = clamp((drive.impulse - drive.drag * braked) / (1.0f + drive.drag * w), -most, most);
  const Real speed = braked + w * driving, allowed = clamp(speed, slowest, fastest), stop = (allowed - speed) * mass;
  return {rubbing + driving + stop,
          select(allowed == speed, driving, clamp(drive.impulse - drive.drag * allowed, -most, most)), stop};
}
