// The dynamics tensors, computed when they are read. Each robot gets one matrix in `measured`, padded with zeros.
// Forces come from the recursive Newton-Euler algorithm, tau_i = S_i . (sum of the subtree's wrenches). The Jacobian
// and the mass matrix come column by column, from unit speeds (Walker and Orin 1982, method 1).
#pragma once
#include "articulation/kinematics.cuh"

struct Output {
  float* words;
  int size;  // of each robot's matrix
  Int robot;
  Mask lanes;

  DEVICE void put(int at, Real value) const {
    for_each_lane(lanes, [&](int i) { words[uint64(lane(robot, i)) * size + at] = lane(value, i) + 0.0f; });
  }
  DEVICE void put(int at, int stride, const Spatial& value, int count = 6) const {
    UNROLL for (int k = 0; k < 6; ++k) {
      if (k < count) put(at + k * stride, component(value, k));
    }
  }
};

DEVICE int output_size(const Scene& scene, int measure) {
  if (measure == Measure::JACOBIAN) return scene.measure_rows * scene.measure_columns;
  if (measure == Measure::MASS_MATRIX) return scene.measure_columns * scene.measure_columns;
  if (measure == Measure::JOINT_FORCE) return scene.measure_rows;
  return measure <= Measure::MASS_CENTER_LOCAL ? 3 : scene.measure_columns;
}

// Turns each link's `coasting`, a load about its centre of mass, into each frame's `pending`: that of its subtree.
SLOW_PATH void sum_subtrees(const Robots robots) {
  for (int i = 0; i < robots.count; ++i) {
    Frame& frame = robots.frames[i];
    frame.pending.set(robots.axes[i].link < 0 ? zero6() : wrench_from(frame.link.coasting.get(), frame.link.arm.get()));
  }
  for (int i = robots.count - 1; i > 0; --i) {
    Column<Spatial>& above = robots.frames[robots.axes[i].parent].pending;
    above.set(above.get() + wrench_from(robots.frames[i].pending.get(), robots.frames[i].offset.get()));
  }
}

// The generalised forces that carry those loads. Armature takes its own share at the present speeds.
SLOW_PATH void put_efforts(const Fields& f, const Robots robots, const Output& output, int at, bool with_base,
                           bool with_armature) {
  sum_subtrees(robots);
  if (with_base) output.put(at, 1, robots.frames[0].pending.get()), at += 6;
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof < 0) continue;
    const Frame& frame = robots.frames[i];
    Real effort = MotionSubspace(robots.axes[i], frame).effort(frame.pending.get());
    if (with_armature) effort += gather(f.dof, robots.dof_slot(f, i)).armature * frame.dof.speed.get();
    output.put(at + robots.axes[i].dof, effort);
  }
}

template <class Visit> DEVICE void for_each_link(const Robots& robots, Visit visit) {
  for (int i = 0; i < robots.count; ++i) {
    if (robots.axes[i].link >= 0) visit(i, robots.frames[i]);
  }
}

// A column of either matrix is what a unit speed of one coordinate gives: the links' velocities, or the momenta.
DEVICE void put_matrix(const Fields& f, const Robots& robots, const Output& output, bool is_jacobian) {
  const bool floating = robots.topology.floating;
  const int base = floating ? 6 : 0, columns = f.scene->measure_columns,
            first_link = !floating && robots.axes[0].link == 0;
  for (int column = 0; column < base + robots.topology.dof_count; ++column) {
    const auto unit = [&](int k) { return Real(k == column && floating ? 1.0f : 0.0f); };
    robots.frames[0].twist.set({{unit(0), unit(1), unit(2)}, {unit(3), unit(4), unit(5)}});
    for (int i = 1; i < robots.count; ++i)
      robots.frames[i].dof.speed.set(base + robots.axes[i].dof == column ? 1.0f : 0.0f);
    spread_twists(robots, robots.occupied);
    for_each_link(robots, [&](int i, Frame& frame) {
      const int row = 6 * (robots.axes[i].link - first_link);
      if (is_jacobian && row >= 0) output.put(row * columns + column, columns, link_velocity(frame));
      if (!is_jacobian) frame.link.coasting.set(link_momentum(frame, link_velocity(frame)));
    });
    if (!is_jacobian) put_efforts(f, robots, output, column * columns, floating, true);
  }
}

// What a link's joints gave it in the last step is its change of momentum, less all that came from elsewhere. Those
// are means over the step, so they are taken in the pose of its middle.
DEVICE void find_joint_loads(const Fields& f, const Robots& robots) {
  const Real dt = gather(f.robot_dt, robots.head.robot.get()), back = -0.5f * dt;
  for (int i = 1; i < robots.count; ++i) {
    if (robots.axes[i].dof >= 0) robots.frames[i].dof.properties.set(gather(f.dof, robots.dof_slot(f, i)));
  }
  robots.frames[0].rotation.set(drift(robots, robots.occupied, back));
  place_frames(robots);
  orient_frames(robots);
  for_each_link(robots, [&](int i, Frame& frame) {
    const Spatial acceleration = gather(f.acceleration, robots.body(i));
    const Vec3 spin = gather(f.state, robots.body(i)).angular + back * acceleration.angular;
    frame.link.coasting.set(
        select(dt > 0.0f, inertial_load(frame, acceleration, spin) - gather(f.link_load, robots.body(i)), zero6()));
  });
}

DEVICE void put_joint_forces(const Robots& robots, const Output& output) {
  sum_subtrees(robots);
  for_each_link(robots, [&](int i, Frame& frame) {
    const Axis& axis = robots.axes[i];
    if (i == 0) return;  // the base: a weld to the world is none of the articulation's joints
    const Quat rotation = frame.rotation.get();
    const Vec3 anchor = rotate(rotation, in_lanes(axis.link_position + axis.joint_position));
    output.put(6 * axis.link, 1,
               to_local(basis_of(rotation * in_lanes(axis.joint_rotation)), wrench_from(frame.pending.get(), -anchor)));
  });
}

STAGE void measure_robots(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = robots_at(f, tile, slots.first);
  if (!any(robots.occupied)) return;
  const RobotHead& head = robots.head;
  assign_lanes(f, robots, gather(f.slot_robot, slots.index));
  pose_robots(f, robots);
  const int measure = tile.launch.mode;
  const Output output{f.measured, output_size(*f.scene, measure), head.robot.get(), robots.occupied};
  for_each_lane(output.lanes, output.robot, [&](int robot) {
    for (int at = 0; at < output.size; ++at) output.words[uint64(robot) * output.size + at] = 0.0f;
  });
  const WorldLanes world = gather(f.world, head.world.get());

  if (measure <= Measure::MASS_CENTER_LOCAL) {
    const Vec3 center = composite_of(robots).center;
    const Vec3 local = head.pivot.get() + rotate(inverse(head.base.get().rotation), center);
    output.put(0, 1,
               {measure == Measure::MASS_CENTER_LOCAL ? local : world.origin + (base_origin(head) + center), zero3()},
               3);
  } else if (measure <= Measure::MASS_MATRIX) {
    put_matrix(f, robots, output, measure == Measure::JACOBIAN);
  } else if (measure == Measure::CORIOLIS_FORCE) {
    robots.head.spin_ahead.set(zero3());
    for (int i = 1; i < robots.count; ++i) robots.frames[i].dof.ahead.set(0.0f);
    compute_bias_accelerations(robots, [&](int i, const Spatial& bias_acceleration, Vec3 spin) {
      robots.frames[i].link.coasting.set(inertial_load(robots.frames[i], bias_acceleration, spin));
    });
    put_efforts(f, robots, output, 0, robots.topology.floating, false);
  } else if (measure == Measure::GRAVITY_FORCE) {
    for_each_link(robots, [&](int, Frame& frame) {
      const Mask weightless = has(frame.link.flags.get(), BodyFlag::NO_GRAVITY);
      frame.link.coasting.set({select(weightless, zero3(), -(frame.link.mass.get() * world.gravity)), zero3()});
    });
    put_efforts(f, robots, output, 0, robots.topology.floating, false);
  } else {
    find_joint_loads(f, robots);
    measure == Measure::JOINT_FORCE ? put_joint_forces(robots, output)
                                    : put_efforts(f, robots, output, 0, false, false);
  }
}
