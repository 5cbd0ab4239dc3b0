// A base that a kinematic body carries. Its motion is prescribed, and its acceleration enters the tree's dynamics at
// the root, as in the recursive Newton-Euler algorithm. The robot's `mount` is a joint without rows from that body.
//
// A kinematic body has only its mean twist V for each step. The base's twist is V + (t - dt / 2) A, with A from the
// last step, so that a smooth path does not shake the joints. What is left of a jump is an impulse in the first
// substep.
#pragma once
#include "articulation/robot.cuh"
#include "core/angles.cuh"

DEVICE Mask is_carried(const Robots& robots) { return robots.occupied && robots.head.mount.get() >= 0; }

// Where bases belong on bodies that have these states.
DEVICE BodyStateLanes mounted_base(const Fields& f, Int joint, Int world, const BodyState* states,
                                   const Spatial& twist) {
  const JointLanes mount = gather(f.joint, max_of(joint, Int(0)));
  const Int carrier = max_of(mount.body_a, Int(0));
  const BodyStateLanes state = gather(states, carrier);
  // A body that all worlds share is in the frame of world 0.
  const Vec3 origin = gather(f.world, gather(f.body, carrier).world).origin - gather(f.world, world).origin;
  const auto position = exact_sum(state.position, state.residual + (origin + rotate(state.rotation, mount.position_a)));
  return without_negative_zero(
      BodyStateLanes{position.sum, position.error, state.rotation * mount.rotation_a, twist.linear, twist.angular});
}

SLOW_PATH void mount_bases(const Fields& f, const Robots robots, Mask lanes, const BodyState* states) {
  RobotHead& head = robots.head;
  const BodyStateLanes base = mounted_base(f, head.mount.get(), head.world.get(), states, robots.frames[0].twist.get());
  head.base.set(lanes, base), robots.frames[0].rotation.set(lanes, base.rotation);
}

SLOW_PATH void plan_base_motion(const Fields& f, const Tile& tile, const Robots robots) {
  RobotHead& head = robots.head;
  const JointLanes mount = gather(f.joint, max_of(head.mount.get(), Int(0)));
  const Int carrier = max_of(mount.body_a, Int(0)), flags = gather(f.body_flags, carrier);
  const Vec3 center = gather(f.body, carrier).center;
  const BodyStateLanes way = state_at_start(f, tile, carrier, flags, center),
                       start = gather(f.kinematic_start, carrier);
  const Real dt = tile.launch.dt;
  // A shared body has already taken this step.
  const Mask shared = has(flags, BodyFlag::SHARED);
  const Spatial stored{start.linear, start.angular},
      mean = select(shared, stored, Spatial{way.linear, way.angular}),
      last = select(shared, stored - dt * gather(f.acceleration, carrier), stored);
  // Starting and stopping are jumps: the change must not turn the velocity round within the step.
  const auto evenly = [&](Vec3 now, Vec3 before) {
    return (1.0f / dt) * limit_length(now - before, 2.0f * root(min_of(length_squared(now), length_squared(before))));
  };
  head.base_motion.mean.set(mean);
  head.base_motion.change.set({evenly(mean.linear, last.linear), evenly(mean.angular, last.angular)});
  head.base_motion.arm.set(rotate(head.base.get().rotation * inverse(mount.rotation_a), mount.position_a - center));
}

DEVICE Spatial travel_until(const BaseMotion& base_motion, Real time, float dt) {
  return time * (base_motion.mean.get() + (0.5f * (time - dt)) * base_motion.change.get());
}

// Gives the bases their twists for this substep, and the accelerations that lead there.
SLOW_PATH void drive_bases(const Tile& tile, int substep, const Robots robots, Mask lanes) {
  BaseMotion& base_motion = robots.head.base_motion;
  const Real h = robots.head.h.get(), middle = (float(substep) + 0.5f) * h;
  const Vec3 arm = rotate(exact_turn(travel_until(base_motion, middle, tile.launch.dt).angular), base_motion.arm.get());
  const Spatial twist =
      twist_at(base_motion.mean.get() + (middle - 0.5f * tile.launch.dt) * base_motion.change.get(), arm);
  base_motion.acceleration.set(lanes, (1.0f / h) * (twist - robots.frames[0].twist.get()));
  robots.frames[0].twist.set(lanes, twist);
}

// Moves the bases to the end of this substep, and returns their rotations.
SLOW_PATH Quat move_bases(const Tile& tile, int substep, const Robots robots, Mask lanes) {
  RobotHead& head = robots.head;
  const Spatial travel = travel_until(head.base_motion, float(substep + 1) * head.h.get(), tile.launch.dt);
  const Quat turn = exact_turn(travel.angular);
  head.shift.set(lanes, travel.linear + displacement(turn, head.base_motion.arm.get()));
  return turn * head.base.get().rotation;
}
