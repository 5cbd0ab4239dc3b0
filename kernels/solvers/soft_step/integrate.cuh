// Integrates free bodies by semi-implicit Euler: v += h (g + F / m) before the constraints, and x += h v after them.
// Gyroscopic forces use the implicit midpoint rule, and a body that touches nothing moves by its mean velocity.
#pragma once
#include "core/free_motion.cuh"
#include "solvers/soft_step/coloring.cuh"
#include "solvers/soft_step/endpoint.cuh"

struct Motion {
  Column<Int> substeps;  // 0 for a body that does not move in this step
  Column<Real> h;
  Column<TwistLanes> push;  // what external forces add in a substep
  Column<Real> linear_keep, angular_keep, max_linear_speed, max_angular_speed;
  Column<Real> lag_share;                    // 1/2 if nothing touches the body, else 0
  Column<Int> contacts, jointed, deflected;  // `deflected` counts the hits of its sweeps
  Column<Int> is_passive;                    // it has contacts, and none that could give it energy
  Column<Quat> principal_axes;               // at the start of the step
  Column<Vec3> moments;
  Column<Real> unseen_energy;  // the true spin_energy, less what the contacts take it for
  Column<Vec3> euler;          // (I_y - I_z) / I_x and so on; zero without gyroscopic forces
  Column<TwistLanes> lag;  // the velocity at the end of the substep, less the one that it moves by and its contacts see
  Column<Vec3> center;     // at the start of the step
  Column<Vec3> shift;      // since the start of the step
  Column<Quat> turn;
};

DEVICE Motion& motion_at(const Fields& f, Nodes nodes) {
  return lane_major<Motion, MOTION_WIDTH>(f.motion, nodes.first);
}

// Jointed, and without contacts. Its gyroscopic forces are left to joints/bodies.cuh.
DEVICE Mask is_swinging(const Motion& motion) { return motion.jointed.get() != 0 && motion.contacts.get() == 0; }

namespace more {
DEVICE bool substep(const Fields& f, const Tile& tile) { return tile.substep < solver_counts(f, tile).substeps; }
}  // namespace more
DEVICE bool is_first_substep(const Fields&, const Tile& tile) { return tile.substep == 0; }

// The midpoint rule and the lever arms of contacts both need a substep's turn to be small.
STAGE void request_substeps_for_spin(const Fields& f, const Tile& tile, Nodes nodes) {
  const Int index = tile.body_of(nodes.index);
  const Real spin_squared = length_squared(gather(f.state, index).angular);
  for_each_lane(nodes.active && spin_squared > square(FREE_TURN * MIN_SUBSTEP_RATE), index, [&](int body) {
    const int world = f.body[body].world;
    if (has(f.body_flags[body], BodyFlag::KINEMATIC | BodyFlag::DISABLED) || !f.world_step[world].active) return;
    request_substeps(
        f, tile, world,
        min_of(length(f.state[body].angular) / (has(f.body_flags[body], BodyFlag::JOINTED) ? JOINT_SWING : FREE_TURN),
               MAX_SUBSTEP_RATE));
  });
}

STAGE void prepare_nodes(const Fields& f, const Tile& tile, Nodes nodes) {
  const Int index = tile.body_of(nodes.index), flags = gather(f.body_flags, index);
  const BodyLanes body = gather(f.body, index);
  const BodyStateLanes state = gather(f.state, index);
  const WorldStepLanes world = gather(f.world_step, body.world);
  const Vec3 center = state.position + rotate(state.rotation, body.center), moments = body.moments;
  const ExternalLoad load = external_load(f, tile, index, body.mass, flags, gather(f.world, body.world), center);
  const Quat axes = state.rotation * body.axes;
  const Vec3 may_move = free_axes(flags, BodyFlag::LOCKED_X), may_turn = free_axes(flags, BodyFlag::LOCKED_ABOUT_X);
  const Vec3 acceleration = may_move * load.acceleration;
  const Sym3 inverse_inertia = inverse_inertia_of(axes, reciprocals(moments), may_turn);
  // Mass splitting (Tonge 2012): each contact of a body with many neighbours sees only a share of its mass. Otherwise
  // the first contact in a sweep takes up all the motion of a light tray, and is thrown off it.
  const Int neighbours = neighbours_of(f, nodes.index), obstacles = obstacles_of(f, nodes.index);
  const Real mass_split = max_of(
      (to_real(neighbours) + 0.5f * to_real(gather(f.palette, nodes.index * 2).heavier)) * (1.0f / UNSPLIT_PAIRS),
      Real(1.0f));
  const Mask held = has(flags, BodyFlag::JOINTED | BodyFlag::COUPLED) || has_proxy(f, tile, nodes.index);
  const Mask touched = neighbours + obstacles > 0 || held;
  if (const Mask shown = nodes.active && (touched || has(world.ccd, SWEEPING)); any(shown)) {
    scatter(f.node_frame, nodes.index, shown, NodeFrameLanes{center, acceleration, mass_split, 0.0f});
    scatter(f.node_response, nodes.index, shown, ResponseLanes{(1.0f / body.mass) * may_move, inverse_inertia});
  }
  const TwistLanes velocity{may_move * state.linear, may_turn * state.angular};
  scatter(velocities(f), nodes.index, nodes.active, velocity);
  if (any(touched)) scatter(f.node_unconstrained, nodes.index, nodes.active && touched, velocity);

  const Mask moves = nodes.active && world.active != 0 && !has(flags, UNSOLVED);
  const Vec3 gyroscopic =
      select(least(may_turn) > 0.0f && has(flags, BodyFlag::GYROSCOPIC), euler_coefficients(moments), zero3());
  const Vec3 spin_up = inverse_inertia * load.torque;
  const Real dt = tile.launch.dt, turn = dt * (length(state.angular) + dt * length(spin_up));
  const Mask calm = !touched && !has(world.ccd, SWEEPING) &&
                    dt * max_of(body.linear_damping, body.angular_damping) < CALM_DAMPING &&
                    turn < select(length_squared(gyroscopic) > 0.0f, CALM_TURN, STEADY_TURN);
  const Int substeps = select(calm, Int(f.scene->least_substeps), world.substeps);
  const Real h = dt / to_real(substeps);
  Motion& motion = motion_at(f, nodes);
  motion.substeps.set(select(moves, substeps, Int(0)));
  motion.center.set(center);
  motion.h.set(h);
  motion.push.set(h * TwistLanes{acceleration, spin_up});
  motion.linear_keep.set(decay(h * body.linear_damping));
  motion.angular_keep.set(decay(h * body.angular_damping));
  motion.max_linear_speed.set(body.max_linear_speed);
  // Contacts keep the lever arms of the start of the step. If they spun a thin rod up about its length without bound,
  // they would take that spin for a swing of its ends once it had turned, and make energy.
  const Mask is_needle = (touched || has(world.ccd, SWEEPING)) && !has(flags, BodyFlag::JOINTED) &&
                         -least(-moments) > NEEDLE_MOMENTS * least(moments);
  const Real followed = select(is_needle, max_of(turn / dt, Real(NEEDLE_SPIN)), Real(INFINITE));
  motion.max_angular_speed.set(min_of(body.max_angular_speed, followed));
  motion.lag_share.set(select(touched, 0.0f, 0.5f));
  motion.contacts.set(neighbours + obstacles), motion.jointed.set(flags & int(BodyFlag::JOINTED));
  motion.is_passive.set(
      select(obstacles > 0 && !held && (neighbours | gather(f.palette, nodes.index * 2 + 1).gives_energy) == 0, 1, 0));
  motion.lag.set(zero6()), motion.deflected.set(0);
  motion.principal_axes.set(axes), motion.moments.set(moments);
  motion.euler.set(gyroscopic);
  motion.shift.set(zero3());
  motion.turn.set({zero3(), 1.0f});
}

// A joint would undo the limit on spin in every substep, with ever greater impulses, so it is only applied `at_last`.
DEVICE TwistLanes limit_speeds(const Motion& motion, const TwistLanes& velocity, bool at_last = false) {
  const Real most_spin = motion.max_angular_speed.get();
  return {limit_length(velocity.linear, motion.max_linear_speed.get()),
          limit_length(velocity.angular,
                       at_last ? most_spin : select(motion.jointed.get() != 0, Real(INFINITE), most_spin))};
}

// Twice the energy of a spin, for a body whose principal axes are these.
DEVICE Real spin_energy(const Motion& motion, Quat axes, Vec3 spin) {
  const Vec3 local = rotate(inverse(axes), spin);
  return dot(local, motion.moments.get() * local);
}

DEVICE Mask has_stale_inertia(const Motion& motion, Real angle_squared) {
  return angle_squared > square(STALE_INERTIA_ANGLE) && motion.contacts.get() > 0 &&
         length_squared(motion.euler.get()) > 0.0f;
}

// Contacts use the inertia of the start of the step. If a body has turned far since then, its rotational energy is
// limited to what their impulses would have given it with that inertia.
DEVICE TwistLanes without_false_energy(const Motion& motion, TwistLanes solved) {
  const Quat turn = motion.turn.get(), then = motion.principal_axes.get();
  const Mask stale = has_stale_inertia(motion, 4.0f * length_squared(turn.v));
  if (!any(stale)) return solved;
  const Real allowed = max_of(motion.unseen_energy.get() + spin_energy(motion, then, solved.angular), Real(0.0f));
  const Real held = spin_energy(motion, turn * then, solved.angular);
  solved.angular = select(stale && held > allowed, root(allowed / held) * solved.angular, solved.angular);
  return solved;
}

STAGE void integrate_velocities(const Fields& f, const Tile& tile, Nodes nodes) {
  Motion& motion = motion_at(f, nodes);
  const Mask moving = motion.substeps.get() > tile.substep;
  if (!any(moving)) return;
  // Within a step, repeating the last substep's contact impulses just repeats their change of velocity. So warm
  // starting needs no pass over the contacts but the one before the first.
  const Mask touched = motion.lag_share.get() == 0.0f;
  const TwistLanes solved = gather(velocities(f), nodes.index);
  const TwistLanes unconstrained =
      any(touched) ? select(touched, gather(f.node_unconstrained, nodes.index), solved) : solved;
  const TwistLanes warm = solved - unconstrained;
  const TwistLanes start =
      limit_speeds(motion, without_false_energy(motion, tile.substep ? solved + motion.lag.get() : unconstrained));
  FreeSpin spin{start.angular, start.angular};
  const Vec3 euler = motion.euler.get();
  const Mask precesses = length_squared(euler) > 0.0f && !is_swinging(motion);
  if (any(precesses)) {
    // The contacts' impulses come at the start of the substep. Leaving them out here is first order: a disc falls over.
    const Vec3 kick = limit_length(warm.angular, MOST_GYROSCOPIC_KICK * length(start.angular));
    const FreeSpin free =
        spin_freely(motion.turn.get() * motion.principal_axes.get(), euler, start.angular + kick, motion.h.get());
    spin = {select(precesses, free.middle - kick, spin.middle), select(precesses, free.end - kick, spin.end)};
  }
  const Real angle = 2.0f * length(motion.turn.get().v) + motion.h.get() * length(start.angular);
  Real unseen = 0.0f;
  if (const Mask stale = has_stale_inertia(motion, 4.0f * angle * angle); any(stale)) {
    const Quat then = motion.principal_axes.get();
    unseen = select(stale,
                    spin_energy(motion, motion.turn.get() * then, start.angular) - spin_energy(motion, then, spin.end),
                    unseen);
  }
  motion.unseen_energy.set(moving, unseen);
  const TwistLanes coasting{start.linear, spin.end}, push = motion.push.get();
  const TwistLanes end = limit_speeds(motion, {motion.linear_keep.get() * coasting.linear + push.linear,
                                               motion.angular_keep.get() * coasting.angular + push.angular});
  // A body in flight moves by its mean velocity, which makes a throw an exact parabola. One in contact must move by
  // the velocity that the contacts leave it.
  const TwistLanes lag = motion.lag_share.get() * (end - coasting) + TwistLanes{zero3(), spin.end - spin.middle};
  motion.lag.set(moving, lag);
  if (any(moving && touched)) scatter(f.node_unconstrained, nodes.index, moving && touched, end - lag);
  scatter(velocities(f), nodes.index, moving, (end - lag) + warm);
}

// The contacts' gaps have the delay already: see impacts.cuh.
DEVICE TwistLanes whole_travel(const Fields& f, const Tile& tile, Nodes nodes, const TwistLanes& travel) {
  return solver_counts(f, tile).impacts ? travel + gather(f.node_delay, nodes.index) : travel;
}

STAGE void integrate_poses(const Fields& f, const Tile& tile, Nodes nodes) {
  Motion& motion = motion_at(f, nodes);
  const Mask moving = motion.substeps.get() > tile.substep;
  if (!any(moving)) return;
  TwistLanes travel = motion.h.get() * gather(velocities(f), nodes.index);
  if (has_joints(f, tile)) travel = select(is_swinging(motion), gather(travels(f), nodes.index), travel);
  if (any(motion.lag_share.get() == 0.0f) || counts_of(f, tile).sweeps)
    scatter(travels(f), nodes.index, moving, travel);
  travel = whole_travel(f, tile, nodes, travel);
  motion.shift.set(moving, motion.shift.get() + travel.linear);
  motion.turn.set(moving, normalized(turn_by(travel.angular) * motion.turn.get()));
}
