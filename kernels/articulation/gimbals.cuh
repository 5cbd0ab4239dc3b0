// Hinges that cross in one point, and gimbal lock: the pose in which the first lines up with the last.
//
// Passing it at a distance d and a spin w, those two turn at w / d. Inertia on the hinges themselves, such as armature,
// bounds that, and enough substeps can then follow it. Without any, no rate is enough, though the link moves smoothly.
// So three such hinges at right angles, a Cardan joint, are integrated as the ball joint that they amount to: the spin
//
//   w = a s1 + b s2 + c s3,    for axes a, b, c and speeds s,
//
// turns the link and is carried over to the next substep, and the angles and the speeds are solved for.
#pragma once
#include "articulation/robot.cuh"
#include "core/angles.cuh"

// In the frame of the first hinge.
struct GimbalAxes {
  Vec3 a, b, c;

  DEVICE GimbalAxes(const Robots& robots, int first, Real middle_angle) {
    const Axis *axes = robots.axes + first, &last = axes[2];
    a = in_lanes(axes[0].direction), b = in_lanes(rotate(axes[1].rotation, axes[1].direction));
    c = rotate(turn_about(b, middle_angle, 0.0f), in_lanes(rotate(axes[1].rotation * last.rotation, last.direction)));
  }
  DEVICE Vec3 spin(Vec3 speeds) const { return speeds.x * a + speeds.y * b + speeds.z * c; }
  DEVICE Vec3 speeds(Vec3 spin) const {
    const Vec3 across = cross(a, b);
    const Real sine = dot(c, across), last = dot(spin, across) * sine / max_of(sine * sine, Real(square(LOCKED_SINE)));
    return {dot(spin, a) - last * dot(c, a), dot(spin, b), last};
  }
};

template <class Get> DEVICE Vec3 of_gimbal(const Robots& robots, int first, Get get) {
  return {get(robots.frames[first].dof), get(robots.frames[first + 1].dof), get(robots.frames[first + 2].dof)};
}

DEVICE Mask turns_as_ball(const Robots& robots, int i) {
  return robots.axes[i].cardan ? robots.frames[i + 1 - robots.axes[i].cardan].dof.as_ball.get() != 0 : Mask{};
}

// The speed of a turn that substeps have to follow: its own, or that of the ball which it is part of.
DEVICE Real turning_speed(const Robots& robots, int i) {
  const Real own = magnitude(robots.frames[i].dof.speed.get());
  const int first = i + 1 - robots.axes[i].cardan;
  if (!any(turns_as_ball(robots, i))) return own;
  const Spatial twist = robots.frames[first + 2].twist.get() - robots.frames[robots.axes[first].parent].twist.get();
  return select(turns_as_ball(robots, i), length(twist.angular), own);
}

// An upper bound of the link's moments of inertia about its frame's origin.
DEVICE Real own_inertia(const Robots& robots, int i) {
  if (robots.axes[i].link < 0) return 0.0f;
  const FrameLink& link = robots.frames[i].link;
  return greatest(link.moments.get()) + link.mass.get() * length_squared(link.local_center.get());
}

DEVICE Mask has_active_hinge(const Robots& robots, int first) {
  return greatest(of_gimbal(robots, first, [](const FrameDof& dof) { return to_real(dof.active.get()); })) > 0.0f;
}

// A gimbal is integrated as a ball joint only if no armature, drive, friction or active limit acts on its hinges.
SLOW_PATH void choose_balls(const Robots robots, Mask lanes) {
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].cardan != 1) continue;
    const Real armature =
        greatest(of_gimbal(robots, i, [](const FrameDof& dof) { return dof.properties.get().armature; }));
    Mask loose = armature + own_inertia(robots, i) + own_inertia(robots, i + 1) <=
                 NEGLIGIBLE_GIMBAL * own_inertia(robots, i + 2);
    if (any(loose)) {
      const Vec3 resistances = of_gimbal(robots, i, [](const FrameDof& dof) {
        const DofLanes properties = dof.properties.get();
        return properties.stiffness + properties.damping + properties.static_friction + properties.dynamic_friction;
      });
      loose = loose && greatest(resistances) == 0.0f && !has_active_hinge(robots, i);
    }
    robots.frames[i].dof.as_ball.set(lanes, select(loose, 1, 0));
  }
}

// I a, for the articulated inertia I that the first hinge carries. Near the lock, a plain product would be all
// rounding: I c is zero but for the last hinge's damping. So a is split into its parts along c and square to both other
// axes.
SLOW_PATH Spatial gimbal_momentum(const Frame* frames, const Sym6& inertia) {
  const Vec3 a = frames[0].direction.get(), b = frames[1].direction.get(), c = frames[2].direction.get(),
             n = cross(b, c);
  const Spatial reaction = frames[2].reaction.get();
  const Real damping = frames[2].dof.passive_damping.get() + frames[2].dof.folded_damping.get();
  return dot(a, n) * inertia.times(n, 3) +
         (dot(a, c) * damping) * (reaction - dot(reaction.angular, b) * frames[1].reaction.get());
}

// The angle between two unit vectors that are at right angles to the axis and less than half a turn apart.
DEVICE Real angle_about(Vec3 axis, Vec3 from, Vec3 to) {
  return dot(axis, rotation_vector(normalized(Quat{cross(from, to), 1.0f + dot(from, to)})));
}

// Returns the change of the three angles as the link turns at its spin. Lanes that hit a limit stop being balls.
SLOW_PATH Vec3 turn_as_ball(const Robots robots, int first, Mask lanes, Real time) {
  FrameDof &outer = robots.frames[first].dof, &middle = robots.frames[first + 1].dof;
  const Vec3 angles = of_gimbal(robots, first, [](const FrameDof& dof) { return dof.position.get(); });
  const GimbalAxes axes(robots, first, angles.y);
  const Quat turn =
      exact_turn(time * axes.spin(of_gimbal(robots, first, [](const FrameDof& dof) { return dof.speed.get(); })));
  // The middle axis stays square to the other two. Of the two ways that it can point, it takes the nearer.
  const Vec3 c = rotate(turn, axes.c), square_to_both = cross(axes.a, c);
  const Vec3 b = select(length_squared(square_to_both) > square(LOCKED_SINE),
                        sign_of(dot(square_to_both, axes.b)) * normalized(square_to_both), axes.b);
  Vec3 gain{angle_about(axes.a, axes.b, b), 0.0f, 0.0f};
  gain.y = angle_about(b, rotate(turn_about(axes.a, gain.x, 0.0f), axes.c), c);
  gain.z = angle_about(c, b, rotate(turn, axes.b));

  const Vec3 lower = of_gimbal(robots, first, [](const FrameDof& dof) { return dof.properties.get().lower; }),
             upper = of_gimbal(robots, first, [](const FrameDof& dof) { return dof.properties.get().upper; });
  const Mask stopped = least(angles + gain - lower) < 0.0f || least(upper - angles - gain) < 0.0f;
  outer.as_ball.set(lanes && (stopped || has_active_hinge(robots, first)), 0);
  outer.behind.set(gain.x), middle.behind.set(angles.y);
  return gain;
}

// Re-expresses each ball's spin as speeds about the new axes. Call it once nothing needs the old axes any more.
SLOW_PATH void carry_spins(const Robots robots, Mask lanes) {
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].cardan != 1) continue;
    const Mask balls = lanes && turns_as_ball(robots, i);
    if (!any(balls)) continue;
    Frame* frames = robots.frames + i;
    const GimbalAxes before(robots, i, frames[1].dof.behind.get()), now(robots, i, frames[1].dof.position.get());
    const Quat back = turn_about(now.a, -frames[0].dof.behind.get(), 0.0f);
    const auto carry = [&](Column<Real> FrameDof::* rate) {
      const Vec3 rates = of_gimbal(robots, i, [&](const FrameDof& dof) { return (dof.*rate).get(); });
      const Vec3 carried = now.speeds(rotate(back, before.spin(rates)));
      UNROLL for (int k = 0; k < 3; ++k)(frames[k].dof.*rate).set(balls, component(carried, k));
    };
    carry(&FrameDof::speed), carry(&FrameDof::ahead);
  }
}

// The substep rate for gimbals that are not balls and may come near their lock within the next step. Two hinges lock
// when the first lines up with a thin link, whose inertia about its length is then all that bounds their speeds.
SLOW_PATH Real rate_for_gimbals(const Robots robots, float dt) {
  Real rate = 0.0f;
  for (int i = 1; i < robots.count; ++i) {
    const int count = robots.axes[i].crossed_hinges;
    if (!count) continue;
    const Frame* frames = robots.frames + i;
    const auto resistance = [&](int k) {
      const FrameDof& dof = frames[k].dof;
      return dof.properties.get().armature + dof.passive_damping.get() + dof.folded_damping.get();
    };
    const Vec3 last = count == 3 ? frames[2].direction.get() : normalized(frames[1].link.arm.get());
    const Real sine = magnitude(dot(cross(frames[0].direction.get(), frames[1].direction.get()), last));
    const Real rotor = resistance(0) + own_inertia(robots, i) +
                       (count == 3 ? resistance(2) + own_inertia(robots, i + 1) : least(frames[1].link.moments.get()));
    const Real spin =
        length(frames[count - 1].twist.get().angular - robots.frames[robots.axes[i].parent].twist.get().angular);
    const Real load =
        max_of(own_inertia(robots, i + count - 1), frames[1].dof.folded_share.get() / frames[1].inverse_inertia.get());
    const Real closing = max_of(spin, magnitude(frames[1].dof.speed.get()));
    const Real nearest = root(square(max_of(sine - (GIMBAL_FORESIGHT * dt) * closing, Real(0.0f))) + rotor / load);
    const Mask near = nearest < NEAR_LOCK && frames[1].dof.active.get() == int(Active::NO) && !turns_as_ball(robots, i);
    rate = select(
        near,
        max_of(rate, spin * (1.0f / GIMBAL_TURN) * (1.0f / max_of(nearest, Real(LOCKED_SINE)) - 1.0f / NEAR_LOCK)),
        rate);
  }
  return min_of(rate, Real(MAX_SUBSTEP_RATE));
}
