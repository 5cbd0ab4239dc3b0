// The torque-speed curve of a DC motor. With the stall force S and the no-load speed v0, all that drives a joint is
// bounded at the speed v by
//
//   max(-S, -S (1 + v / v0)) <= force <= min(S, S (1 - v / v0)).
//
// A drive's own bound is symmetric. But clamp(x, lower, upper) is the middle of that range plus a symmetric clamp.
#pragma once
#include "articulation/active_set.cuh"

template <class R, class I> DEVICE auto has_curve(const MotorCurveT<R, I>& curve) {
  return curve.stall_force > 0.0f && curve.no_load_speed > 0.0f;
}

template <class R, class I> DEVICE IntervalT<R, I> motor_range(const MotorCurveT<R, I>& curve, R speed) {
  const R share = speed / curve.no_load_speed;
  return {-curve.stall_force * clamp(1.0f + share, -1.0f, 1.0f), curve.stall_force * clamp(1.0f - share, -1.0f, 1.0f)};
}

DEVICE Real most_drive_of(const DofLanes& properties, Real h) {
  return select(has_effort_limit(properties), h * properties.max_force, Real(UNLIMITED));
}

// Undoes what the last substep's curves did to the drives' bounds.
SLOW_PATH void restore_drive_bounds(const Robots robots) {
  for (int i = 1; i < robots.count; ++i) {
    if (FrameDof& dof = robots.frames[i].dof; robots.axes[i].dof >= 0)
      dof.most_drive.set(most_drive_of(dof.properties.get(), robots.head.h.get())), dof.motor_impulse.set(0.0f);
  }
}

// While a motor runs on the slope of its curve it acts as a damper, which a light rotor needs to have implicit.
SLOW_PATH void apply_motor_curves(const Fields& f, const Robots robots, Mask lanes) {
  const Real h = robots.head.h.get();
  Mask is_damped{};
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    FrameDof& dof = robots.frames[i].dof;
    const MotorCurveLanes curve = gather(f.dof_motor_curve, robots.dof_slot(f, i));
    const Mask bounded = lanes && has_curve(curve);
    if (!any(bounded)) continue;
    const Real speed = dof.start_speed.get(), steady = h * dof.actuation.get() + dof.motor_impulse.get();
    const IntervalLanes range = motor_range(curve, speed);
    const Real least = h * range.lower - steady, most = h * range.upper - steady, own = dof.most_drive.get();
    const Real lower = clamp(-own, least, most), upper = clamp(own, least, most), middle = 0.5f * (lower + upper);
    const Real wanted = clamp(drive_at(dof, speed), -own, own);
    const Mask sloping = bounded && ((wanted >= most && speed >= 0.0f) || (wanted <= least && speed <= 0.0f));
    const Real damping = select(sloping, h * curve.stall_force / curve.no_load_speed, Real(0.0f));
    dof.most_drive.set(bounded, 0.5f * (upper - lower));
    dof.drive_impulse.set(bounded, dof.drive_impulse.get() - middle / dof.drive_scale.get());
    dof.drive_sum.set(bounded, dof.drive_sum.get() + middle);
    dof.passive_impulse.set(bounded, dof.passive_impulse.get() + (middle + damping * speed));
    dof.passive_damping.set(sloping, dof.passive_damping.get() + damping), is_damped = is_damped || sloping;
  }
  if (any(is_damped)) factor(f, robots, false);
}
