// Forward kinematics (Featherstone, ch. 4 and 5): poses, twists and bias accelerations from the base and the joints.
//
//   X_i = X_parent X_tree X_joint(q),    v_i = v_parent + S dq,    c_i = c_parent + v_i x S dq.
#pragma once
#include "articulation/gimbals.cuh"
#include "articulation/moving_base.cuh"

DEVICE void assign_lanes(const Fields& f, const Robots& robots, Int index) {
  const RobotLanes robot = gather(f.robot, index);
  robots.head.robot.set(index), robots.head.root.set(robot.root), robots.head.world.set(robot.world);
  robots.head.mount.set(robot.mount);
}

// The rotation vector, or the angular velocity, of the ball joint whose first axis this is.
template <class Get> DEVICE Vec3 ball_vector(const Robots& robots, int first, Get get) {
  Vec3 sum = zero3();
  for (int i = first; i < first + 3; ++i) sum += get(robots.frames[i].dof) * in_lanes(robots.axes[i].direction);
  return sum;
}

DEVICE Quat ball_turn(const Robots& robots, int first) {
  return exact_turn(ball_vector(robots, first, [](const FrameDof& dof) { return dof.position.get(); }));
}

// Finds the frames' poses from the base's rotation and the joints' positions. It calls `moved(axis, center, rotation)`
// for each link before it overwrites that link's last pose.
template <class Moved> DEVICE void place_frames(const Robots& robots, Quat base_rotation, Moved moved) {
  for (int i = 0; i < robots.count; ++i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    Vec3 origin = zero3();
    Quat rotation = base_rotation;
    if (i) {
      const Frame& parent = robots.frames[axis.parent];
      const Vec3 position = in_lanes(axis.position), direction = in_lanes(axis.direction);
      rotation = parent.rotation.get();
      origin = parent.origin.get() + rotate(rotation, axis.parent ? position : position - robots.head.pivot.get());
      rotation = rotation * in_lanes(axis.rotation);
      if (axis.kind == AxisKind::SLIDE) origin += frame.dof.position.get() * rotate(rotation, direction);
      if (axis.kind == AxisKind::HINGE)
        rotation = rotation * turn_about(direction, frame.dof.position.get(), frame.dof.residual.get());
      if (axis.kind == AxisKind::BALL) rotation = rotation * ball_turn(robots, i);
    }
    if (robots.has_link(i)) {
      const Vec3 center = origin + rotate(rotation, frame.link.local_center.get());
      moved(i, center, rotation);
      frame.link.center.set(center);
    }
    frame.origin.set(origin), frame.rotation.set(rotation);
  }
}

SLOW_PATH void place_frames(const Robots robots) {
  place_frames(robots, robots.frames[0].rotation.get(), [](int, Vec3, Quat) {});
}

// From the world's origin to the base's, at the start of the step.
DEVICE Vec3 base_origin(const RobotHead& head) {
  return head.base.get().position + rotate(head.base.get().rotation, head.pivot.get());
}

// Reads the state and the masses.
SLOW_PATH void load_robots(const Fields& f, const Robots robots) {
  RobotHead& head = robots.head;
  head.pivot.set(zero3());
  for (int i = 0; i < robots.count; ++i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    if (axis.dof >= 0) {
      const DofStateLanes state = gather(f.dof_state, robots.dof_slot(f, i));
      frame.dof.position.set(state.position), frame.dof.residual.set(state.residual);
      frame.dof.speed.set(state.velocity), frame.dof.ahead.set(state.acceleration);
      frame.dof.active.set(state.active), frame.dof.saturation.set(state.saturation);
    }
    if (axis.cardan) frame.dof.as_ball.set(0);
    if (!robots.has_link(i)) continue;
    const BodyLanes body = gather(f.body, robots.body(i));
    FrameLink& link = frame.link;
    link.flags.set(gather(f.body_flags, robots.body(i)));
    link.mass.set(body.mass), link.moments.set(body.moments), link.principal_axes.set(body.axes);
    link.linear_damping.set(body.linear_damping), link.angular_damping.set(body.angular_damping);
    link.local_center.set(body.center + in_lanes(axis.link_position));
    if (i == 0 && robots.topology.floating) {
      head.pivot.set(body.center), link.local_center.set(zero3());
      head.max_linear_speed.set(body.max_linear_speed), head.max_angular_speed.set(body.max_angular_speed);
    }
  }
  const BodyStateLanes base = gather(robots.bases(f), head.root.get());
  head.base.set(base), head.shift.set(zero3());
  const Spatial twist{base.linear, base.angular};
  robots.frames[0].twist.set(robots.topology.floating ? twist : select(is_carried(robots), twist, zero6()));
  if (any(is_carried(robots))) head.base_motion.acceleration.set(zero6());
  robots.frames[0].rotation.set(base.rotation);
}

DEVICE Spatial twist_from_parent(const Robots& robots, int i) {
  const Axis& axis = robots.axes[i];
  const Frame& frame = robots.frames[i];
  const Spatial carried = twist_at(robots.frames[axis.parent].twist.get(), frame.offset.get());
  return axis.dof < 0 ? carried : MotionSubspace(axis, frame).moved(carried, frame.dof.speed.get());
}

SLOW_PATH void spread_twists(const Robots robots, Mask lanes) {
  for (int i = 1; i < robots.count; ++i) robots.frames[i].twist.set(lanes, twist_from_parent(robots, i));
}

// Takes the frames' present poses as the geometry to solve with, and finds their twists.
SLOW_PATH void orient_frames(const Robots robots, bool with_inertias = true) {
  for (int i = 0; i < robots.count; ++i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    const Quat rotation = frame.rotation.get();
    if (axis.dof >= 0) frame.direction.set(rotate(rotation, in_lanes(axis.direction)));
    if (i) {
      frame.offset.set(frame.origin.get() - robots.frames[axis.parent].origin.get());
      frame.twist.set(twist_from_parent(robots, i));
    }
    if (!robots.has_link(i)) continue;
    FrameLink& link = frame.link;
    link.arm.set(link.center.get() - frame.origin.get());
    if (i == 0 && !robots.topology.floating) {
      link.inertia.set({});  // nothing turns it
    } else if (with_inertias) {
      link.inertia.set(from_principal(basis_of(rotation * link.principal_axes.get()), link.moments.get()));
    }
  }
}

DEVICE Spatial link_velocity(const Frame& frame) { return twist_at(frame.twist.get(), frame.link.arm.get()); }

DEVICE Spatial link_momentum(const Frame& frame, const Spatial& velocity) {
  return {frame.link.mass.get() * velocity.linear, frame.link.inertia.get() * velocity.angular};
}

// The force and torque that a link needs, to have this acceleration at this spin.
DEVICE Spatial inertial_load(const Frame& frame, const Spatial& acceleration, Vec3 spin) {
  const Spatial load = link_momentum(frame, acceleration);
  return {load.linear, load.angular + cross(spin, frame.link.inertia.get() * spin)};
}

// Calls `visit(axis, acceleration, spin)` with each link's Coriolis and centripetal acceleration at its centre of mass.
//
// A substep's speeds are those of its middle, so they lag half a substep behind the pose. `ahead` extrapolates them by
// the last substep's change. Without it a double pendulum gains or loses energy at first order.
template <class Visit> DEVICE void compute_bias_accelerations(const Robots& robots, Visit visit) {
  Vec3 carrier = zero3();  // the spin of the joint's parent, which is all that turns the three axes of a ball together
  const bool carried = any(is_carried(robots));
  for (int i = 0; i < robots.count; ++i) {
    const Axis& axis = robots.axes[i];
    Frame& frame = robots.frames[i];
    Spatial bias_acceleration = !i && carried ? robots.head.base_motion.acceleration.get() : zero6();
    Vec3 spin = i ? robots.frames[axis.parent].spin.get() : frame.twist.get().angular + robots.head.spin_ahead.get();
    if (i) {
      if (axis.kind != AxisKind::BALL_REST)
        carrier = axis.cardan > 1 ? select(turns_as_ball(robots, i), carrier, spin) : spin;
      if (axis.parent || robots.topology.floating || carried)
        bias_acceleration = acceleration_at(robots.frames[axis.parent].change.get(), carrier, frame.offset.get());
    }
    if (axis.dof >= 0) {
      const Vec3 motion = (frame.dof.speed.get() + frame.dof.ahead.get()) * frame.direction.get(),
                 turning = cross(carrier, motion);
      if (axis.kind == AxisKind::SLIDE) {
        bias_acceleration.linear += turning + turning;
      } else {
        bias_acceleration.angular += turning, spin += motion;
      }
    }
    frame.change.set(bias_acceleration), frame.spin.set(spin);
    if (axis.cardan == 1 || axis.cardan == 2) spin = select(turns_as_ball(robots, i), carrier, spin);
    if (robots.has_link(i)) visit(i, acceleration_at(bias_acceleration, spin, frame.link.arm.get()), spin);
  }
}

// The robot as one rigid body.
struct CompositeBody {
  Real mass;
  Vec3 center;       // from the base's origin
  Spatial momentum;  // this and the inertia are about the centre
  Sym3 inertia;
};

DEVICE Sym3 with_point_mass(const Sym3& m, Real mass, Vec3 at) {
  const Vec3 moment = mass * at, squares = moment * at;
  return {m.xx + (squares.y + squares.z), m.yy + (squares.x + squares.z), m.zz + (squares.x + squares.y),
          m.xy - moment.x * at.y,         m.xz - moment.x * at.z,         m.yz - moment.y * at.z};
}

DEVICE CompositeBody composite_of(const Robots& robots) {
  CompositeBody whole{0.0f, zero3(), zero6(), {0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f}};
  for (int i = 0; i < robots.count; ++i) {
    if (!robots.has_link(i)) continue;
    const FrameLink& link = robots.frames[i].link;
    whole.mass += link.mass.get(), whole.center += link.mass.get() * link.center.get();
  }
  whole.center = (1.0f / whole.mass) * whole.center;
  for (int i = 0; i < robots.count; ++i) {
    if (!robots.has_link(i)) continue;
    const Frame& frame = robots.frames[i];
    const Vec3 arm = frame.link.center.get() - whole.center;
    const Sym3 own = with_point_mass(frame.link.inertia.get(), frame.link.mass.get(), arm), sum = whole.inertia;
    whole.momentum = whole.momentum + wrench_from(link_momentum(frame, link_velocity(frame)), arm);
    whole.inertia = {sum.xx + own.xx, sum.yy + own.yy, sum.zz + own.zz,
                     sum.xy + own.xy, sum.xz + own.xz, sum.yz + own.yz};
  }
  return whole;
}

DEVICE void publish_roots(const Fields& f, Int robot, Mask lanes, const BodyStateLanes& base, Vec3 world_origin) {
  scatter(f.root_pose, robot, lanes, public_pose(base, world_origin));
  scatter(f.root_velocity, robot, lanes, TwistLanes{base.linear, base.angular});
}

// Stores the base, and every link as it follows from that. The public buffers are left alone unless `seen`.
SLOW_PATH void publish_links(const Fields& f, const Robots robots, Mask lanes, bool seen) {
  const RobotHead& head = robots.head;
  const BodyStateLanes base = head.base.get();
  const Vec3 world_origin = seen ? gather(f.world, head.world.get()).origin : zero3();
  const Vec3 start = base.residual + rotate(base.rotation, head.pivot.get());
  if (seen) publish_roots(f, head.robot.get(), lanes, base, world_origin);
  if (any(is_carried(robots))) scatter(f.kinematic_start, head.root.get(), lanes && is_carried(robots), base);
  if (robots.topology.floating)
    scatter(f.robot_momentum, head.robot.get(), lanes, composite_of(robots).momentum + zero6());
  for (int i = !robots.topology.floating; i < robots.count; ++i) {
    const Axis& axis = robots.axes[i];
    if (!robots.has_link(i)) continue;
    const Frame& frame = robots.frames[i];
    BodyStateLanes state = base;
    if (i) {
      const Quat rotation = frame.rotation.get();
      const auto position =
          exact_sum(base.position, start + (frame.origin.get() + rotate(rotation, in_lanes(axis.link_position))));
      const Spatial velocity = link_velocity(frame);
      state = without_negative_zero(
          BodyStateLanes{position.sum, position.error, rotation, velocity.linear, velocity.angular});
    }
    scatter(f.state, robots.body(i), lanes, state);
    if (seen) publish(f, robots.body(i), lanes, state, world_origin);
  }
}

// Forward kinematics of the stored state.
DEVICE void pose_robots(const Fields& f, const Robots& robots) {
  load_robots(f, robots);
  place_frames(robots);
  orient_frames(robots);
}

// Clamps the position to its hard limits, so that none is ever passed. Contacts see the travel that remains.
DEVICE void move_dof(const Axis& axis, FrameDof& dof, Mask lanes, Real position, Real residual) {
  DofLanes properties = dof.properties.get();
  if (axis.has_soft_limits) properties.lower = -INFINITE, properties.upper = INFINITE;
  const Real allowed = min_of(max_of(properties.upper, dof.position.get()),
                              max_of(min_of(properties.lower, dof.position.get()), position));
  const Mask stopped = allowed <= properties.lower || allowed >= properties.upper;
  dof.position.set(lanes, allowed), dof.residual.set(lanes, select(stopped, Real(0.0f), residual));
}

// Moves the joints and the base on at their speeds. Returns the base's new rotation, which is not yet stored.
SLOW_PATH Quat drift(const Robots robots, Mask lanes, Real time) {
  Vec3 gimbal = zero3();
  for (int i = 1; i < robots.count; ++i) {
    const int kind = robots.axes[i].kind, cardan = robots.axes[i].cardan;
    if (FrameDof& dof = robots.frames[i].dof; kind == AxisKind::SLIDE || kind == AxisKind::HINGE) {
      Real travel = time * dof.speed.get();
      if (cardan == 1 && any(turns_as_ball(robots, i))) gimbal = turn_as_ball(robots, i, lanes, time);
      if (cardan) travel = select(turns_as_ball(robots, i), component(gimbal, cardan - 1), travel);
      const auto position = exact_sum(dof.position.get(), dof.residual.get() + travel);
      move_dof(robots.axes[i], dof, lanes, position.sum, position.error);
    } else if (kind == AxisKind::BALL) {
      const Vec3 spin = ball_vector(robots, i, [](const FrameDof& part) { return part.speed.get(); });
      const Vec3 angle = rotation_vector(normalized(ball_turn(robots, i) * exact_turn(time * spin)));
      for (int k = i; k < i + 3; ++k)
        move_dof(robots.axes[k], robots.frames[k].dof, lanes && length_squared(spin) > 0.0f,
                 dot(angle, in_lanes(robots.axes[k].direction)), 0.0f);
    }
  }
  const Quat rotation = robots.frames[0].rotation.get();
  if (!robots.topology.floating) return rotation;
  const Spatial travel = time * robots.frames[0].twist.get();
  robots.head.shift.set(lanes, robots.head.shift.get() + travel.linear);
  return select(lanes && length_squared(travel.angular) > 0.0f, normalized(exact_turn(travel.angular) * rotation),
                rotation);
}
