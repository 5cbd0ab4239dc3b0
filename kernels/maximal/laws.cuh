// The law of one row: the impulse p that it gives in a substep, as a falling function of its speed v in that substep.
//
//   p = passive(v) + clamp(drive(v), effort) + friction + soft limit + stop,    min_speed <= v <= max_speed.
//
// A joint's coordinate may have all of these. A lock has only its two bounds, which are equal, and a mechanism's row
// only the drive. `respond` is the law's proximal operator, which both a projection and a step of ADMM need.
#pragma once
#include "core/impedance.cuh"
#include "joints/dof_forces.cuh"
#include "maximal/nodes.cuh"

template <class R, class I> struct LawT {
  R impulse, damping;  // passive
  R drive_impulse, drive_damping, least_drive, most_drive;
  R static_friction, dynamic_friction;
  R min_speed, max_speed;
  R soft_side, soft_speed, soft_damping;  // a one-sided damper: see articulation/soft_limits.cuh
};
using Law = LawT<float, int>;
using LawLanes = LawT<Real, Int>;

constexpr int STUCK = -3;  // the piece on which friction holds a row still

// Where the law meets the line v = free + w p.
struct Outcome {
  Real impulse, speed;
  Real slope;  // -dp/dv there, or INFINITE where the speed is held
  Int piece;   // tells the law's linear pieces apart

  DEVICE Mask is_held() const { return slope == INFINITE; }
};

DEVICE Outcome respond_with(const LawLanes& law, Implicit passive, Real free, Real w) {
  const Real yield = 1.0f / (1.0f + passive.damping * w), coasting = yield * (free + w * passive.impulse);
  const DofImpulse own =
      solve_dof(coasting, yield * w, {law.drive_impulse, law.drive_damping}, {law.least_drive, law.most_drive},
                {law.static_friction, law.dynamic_friction}, law.min_speed, law.max_speed);
  const Mask stopped = !(own.stop == 0.0f) || law.min_speed == law.max_speed;
  const Mask sticks = own.sticks && law.static_friction > 0.0f && !stopped;
  const Real moved = coasting + yield * w * own.total;
  const Real speed =
      select(stopped, select(own.stop > 0.0f, law.min_speed, law.max_speed), select(sticks, Real(0.0f), moved));
  const Int saturation =
      select(law.least_drive == law.most_drive, Int(0),
             select(own.drive >= law.most_drive, Int(1), select(own.drive <= law.least_drive, 2, 0)));
  const Mask is_driven = saturation == 0 && law.least_drive < law.most_drive;
  const Real slope = passive.damping + select(is_driven, law.drive_damping, Real(0.0f));
  const Int moving = saturation + select(law.dynamic_friction > 0.0f && speed < 0.0f, 3, 0);
  return {yield * (own.total + (passive.impulse - passive.damping * free)), speed,
          select(stopped || sticks, Real(INFINITE), slope),
          select(stopped, select(own.stop > 0.0f, -1, -2), select(sticks, Int(STUCK), moving))};
}

DEVICE Mask presses(const LawLanes& law, Real speed) { return law.soft_side * (law.soft_speed - speed) > 0.0f; }

DEVICE Outcome respond(const LawLanes& law, Real free, Real w) {
  const Outcome alone = respond_with(law, {law.impulse, law.damping}, free, w);
  const Mask pressed = presses(law, alone.speed);
  if (!any(pressed)) return alone;
  const Outcome soft =
      respond_with(law, {law.impulse + law.soft_damping * law.soft_speed, law.damping + law.soft_damping}, free, w);
  return {select(pressed, soft.impulse, alone.impulse), select(pressed, soft.speed, alone.speed),
          select(pressed, soft.slope, alone.slope), select(pressed, soft.piece + 16, alone.piece)};
}

// The point of the law to go on from, for a row that has left one of its pieces. From a flat piece the speed gives way,
// by the inverse mass `w`. From a steep one the impulse does, or a great overload would seem to lead past several
// pieces.
DEVICE Outcome nearest_to(const LawLanes& law, Real impulse, Real speed, Real w, Mask is_steep) {
  w = select(is_steep, min_of(w, NEARBY_SPEED / (magnitude(impulse) + TINY)), w);
  return respond(law, speed - w * impulse, w);
}

// The drive's part of an impulse. For a stiff drive, the impulse tells that far more precisely than the speed does.
DEVICE Real drive_share(const LawLanes& law, Real impulse, Real speed, Mask is_held) {
  const Real rest = (law.impulse - law.damping * speed) - sign_of(speed) * law.dynamic_friction;
  const Real by_speed = law.drive_impulse - law.drive_damping * speed;
  const Mask is_plain = !is_held && !presses(law, speed) && law.drive_damping > law.damping;
  return clamp(select(is_plain, impulse - rest, by_speed), law.least_drive, law.most_drive);
}

DEVICE LawLanes held_at(Real speed) {
  LawLanes law{};
  law.min_speed = law.max_speed = speed;
  return law;
}

// The speed at which a lock takes its share of an error away.
DEVICE Real closing_speed(Real error, Real unit, const Recovery& how, float h) {
  return clamp((-how.joints / h) * error, -how.fastest * unit, how.fastest * unit);
}

// A joint's coordinate at the start of a substep.
struct DofNow {
  Real position, speed;
  Real to_target, to_rest;  // the ways to where its drive and its spring pull it
  Real velocity_target, drive_scale, unit;
};

DEVICE LawLanes dof_law(const DofLanes& properties, const DofNow& now, float limit_recovery, float h) {
  const Implicit passive = implicit_spring(
      properties.spring_stiffness, properties.spring_damping + properties.viscous_friction, now.to_rest, 0.0f, h);
  const Implicit drive = implicit_spring(now.drive_scale * properties.stiffness, now.drive_scale * properties.damping,
                                         now.to_target, now.velocity_target, h);
  const Friction friction = friction_at(properties, now.speed, now.unit, h);
  const Real most = h * min_of(properties.max_force, Real(UNLIMITED)),
             fastest = min_of(properties.max_velocity, Real(UNLIMITED));
  // The fastest that a limit may be approached.
  const auto approach = [&](Real gap) {
    const Real recovery = max_of((limit_recovery / h) * gap, -LIMIT_RECOVERY_SPEED * now.unit);
    return clamp(select(gap > 0.0f, (1.0f / h) * gap, recovery), -fastest, fastest);
  };
  return {passive.impulse + properties.armature * now.speed,
          passive.damping + properties.armature,
          drive.impulse,
          drive.damping,
          -most,
          most,
          friction.static_friction,
          friction.dynamic_friction,
          -approach(now.position - properties.lower),
          approach(properties.upper - now.position),
          0.0f,
          0.0f,
          0.0f};
}
