// The bodies of a tile, links among them. In each substep a body first gets the twist that it would have on its own.
// The solver then changes that twist, and the body flies freely from there (semi-implicit Euler).
//
// A joint's force turns with the body that it pulls on, which makes a spring of stiffness force x arm. Under a heavy
// load that is far too fast for a light link, which would flail. Such a link gets as much more inertia as keeps it
// stable (Andrews et al. 2017, "Geometric stiffness for real-time constrained multibody dynamics").
#pragma once
#include "core/endpoint.cuh"
#include "core/free_motion.cuh"
#include "maximal/tolerances.cuh"
#include "state/worlds.cuh"

struct Motion {
  Column<Int> flags;
  Column<Int> moves;
  Column<Int> flies;  // no joint holds it and it touches no other dynamic body, so it may follow an exact parabola
  Column<Vec3> acceleration, torque;  // from gravity and the written forces
  Column<Real> linear_keep, angular_keep, max_linear_speed, max_angular_speed;
  Column<Real> mass;
  Column<Vec3> moments;
  Column<Quat> principal_axes;  // at the start of the step
  Column<Vec3> euler;           // zero without gyroscopic forces
  Column<Vec3> free;            // the linear velocity before any constraint acted
  Column<Vec3> free_mean;       // and its mean over the substep
  Column<Vec3> spin_lead;       // of a jointed body: its mean spin in free flight, less the one that it sets out with
  Column<Vec3> shift;           // since the start of the step
  Column<Quat> turn;
};

DEVICE SolverCounts& solver_counts(const Fields& f, const Tile& tile) { return f.solver_counts[tile.slot]; }
DEVICE Motion& motion_at(const Fields& f, Batch nodes) {
  return lane_major<Motion, MOTION_WIDTH>(f.motion, nodes.first);
}

namespace over {
DEVICE Range all_nodes(const Fields&, const Tile& tile) { return {tile.first_node, tile.node_of(tile.end_body)}; }
}  // namespace over
namespace more {
DEVICE bool substep(const Fields& f, const Tile& tile) { return tile.substep < solver_counts(f, tile).substeps; }
}  // namespace more

// All worlds take the same substeps: as many as this rate needs.
DEVICE void begin_counts(const Fields& f, const Tile& tile, float rate) {
  SolverCounts& counts = solver_counts(f, tile) = {};
  counts.substeps = substeps_at_rate(f, tile, rate), counts.h = tile.launch.dt / float(counts.substeps);
}

STAGE void begin_substeps(const Fields& f, const Tile& tile, int world) {
  if (f.world_step[world].active) f.world_step[world].substeps = solver_counts(f, tile).substeps;
}

// Contacts need no poses: their gaps follow the twists.
DEVICE bool needs_poses(const Fields& f, const Tile& tile) {
  return has_robots(f, tile) || has_joints(f, tile) || has_mechanisms(f, tile);
}

DEVICE void place_nodes(const Fields& f, const Tile& tile, Batch nodes) {
  const Motion& motion = motion_at(f, nodes);
  const Int index = tile.body_of(nodes.index);
  const BodyStateLanes start = gather(f.state, index);
  const Vec3 center = start.residual + rotate(start.rotation, gather(f.body, index).center);
  scatter(f.node_pose, nodes.index, nodes.active,
          NodePoseLanes{start.position, center + motion.shift.get(), motion.turn.get() * start.rotation});
}

// The mass and the moments that a solver works with: enough that its joints' loads alone would take a body no further
// in a substep than a metre and a radian.
struct Steadied {
  Real mass;
  Vec3 moments;

  DEVICE Steadied(const Fields& f, const Tile& tile, Int nodes, Real own_mass, Vec3 own_moments)
      : mass(own_mass), moments(own_moments) {
    if (!needs_poses(f, tile)) return;
    const TensionLanes tension = gather(f.node_tension, nodes * 2);
    const float squared = square(solver_counts(f, tile).h);
    mass = max_of(mass, (squared / f.scene->meter) * tension.force),
    moments = greater(moments, Real(squared) * tension.torque);
  }
};

// What does not move has no response.
DEVICE void orient_nodes(const Fields& f, const Tile& tile, Batch nodes) {
  const Motion& motion = motion_at(f, nodes);
  const Steadied body(f, tile, nodes.index, motion.mass.get(), motion.moments.get());
  const Mask moves = motion.moves.get() != 0;
  const Int flags = motion.flags.get();
  const Sym3 turning =
      inverse_inertia_of(motion.turn.get() * motion.principal_axes.get(),
                         select(moves, reciprocals(body.moments), zero3()), free_axes(flags, BodyFlag::LOCKED_ABOUT_X));
  scatter(f.node_response, nodes.index, nodes.active,
          ResponseLanes{select(moves, (1.0f / body.mass) * free_axes(flags, BodyFlag::LOCKED_X), zero3()), turning});
  if (needs_poses(f, tile)) place_nodes(f, tile, nodes);
}

// Adds the impulse of a joint, which acts at `arm`, to what a node bears in this substep.
DEVICE void add_tension(const Fields& f, const Tile& tile, Int node, Mask lanes, const Spatial& impulse, Vec3 arm) {
  if (!any(lanes = lanes && node >= 0)) return;
  node = max_of(node, Int(tile.first_node));
  const Basis axes = basis_of(gather(f.node_pose, node).rotation * gather(f.body, tile.body_of(node)).axes);
  const auto across = [&](Vec3 a) { return a = axes.to_local(a), a = a * a, next_axis(a) + next_axis(next_axis(a)); };
  const Real rate = 1.0f / solver_counts(f, tile).h;
  const Vec3 torque = roots(across(impulse.linear) * across(arm)) + magnitudes(axes.to_local(impulse.angular));
  const TensionLanes own = gather(f.node_tension, node * 2 + 1);
  scatter(f.node_tension, node * 2 + 1, lanes,
          TensionLanes{own.force + rate * length(impulse.linear), own.torque + rate * torque});
}

STAGE void prepare_nodes(const Fields& f, const Tile& tile, Batch nodes) {
  constexpr int LOCKS = 2 * BodyFlag::LOCKED_ABOUT_Z - BodyFlag::LOCKED_X;
  const Int index = tile.body_of(nodes.index), flags = gather(f.body_flags, index);
  const BodyLanes body = gather(f.body, index);
  const BodyStateLanes state = gather(f.state, index);
  const Mask is_link = has(flags, BodyFlag::LINK), follows = has(flags, BodyFlag::FOLLOWER);
  const Mask moves = nodes.active && gather(f.world_step, body.world).active != 0 &&
                     (follows || (is_link && !has(flags, BodyFlag::ANCHORED)) || !(is_link || has(flags, UNSOLVED)));
  const Int locks = select(moves && !is_link, flags & LOCKS, Int(0));
  const Real mobile = select(moves, 1.0f, 0.0f), h = solver_counts(f, tile).h;
  const Vec3 may_move = mobile * free_axes(locks, BodyFlag::LOCKED_X),
             may_turn = mobile * free_axes(locks, BodyFlag::LOCKED_ABOUT_X);
  const ExternalLoad load = external_load(f, tile, index, body.mass, flags, gather(f.world, body.world),
                                          state.position + rotate(state.rotation, body.center));
  Motion& motion = motion_at(f, nodes);
  motion.flags.set((flags & ~LOCKS) | locks), motion.moves.set(select(moves, 1, 0));
  motion.acceleration.set(select(moves, may_move * load.acceleration, zero3()));
  motion.torque.set(select(moves, load.torque, zero3()));
  motion.linear_keep.set(decay(h * body.linear_damping)), motion.angular_keep.set(decay(h * body.angular_damping));
  motion.max_linear_speed.set(select(follows, Real(INFINITE), body.max_linear_speed));
  motion.max_angular_speed.set(select(follows, Real(INFINITE), body.max_angular_speed));
  motion.mass.set(body.mass), motion.moments.set(body.moments);
  motion.principal_axes.set(state.rotation * body.axes);
  const Mask precesses = least(may_turn) > 0.0f && has(flags, BodyFlag::GYROSCOPIC | BodyFlag::LINK);
  motion.euler.set(select(precesses, euler_coefficients(body.moments), zero3()));
  motion.shift.set(zero3()), motion.turn.set({zero3(), 1.0f});

  const Spatial twist = select(moves, Spatial{may_move * state.linear, may_turn * state.angular}, zero6());
  scatter(f.node_twist, nodes.index, nodes.active, twist), scatter(f.node_last_twist, nodes.index, nodes.active, twist);
  scatter(f.node_contacts, nodes.index, nodes.active, SpanLanes{0, 0});
  if (uses(f, Feature::MECHANISMS)) scatter(f.node_load, nodes.index, nodes.active, zero6());
  if (needs_poses(f, tile)) {
    scatter(f.node_tension, nodes.index * 2, nodes.active, gather(f.tension, index));
    scatter(f.node_tension, nodes.index * 2 + 1, nodes.active, TensionLanes{0.0f, zero3()});
  }
  orient_nodes(f, tile, nodes);
}

DEVICE Spatial limit_speeds(const Motion& motion, const Spatial& twist) {
  return {limit_length(twist.linear, motion.max_linear_speed.get()),
          limit_length(twist.angular, motion.max_angular_speed.get())};
}

DEVICE FreeSpin coast(const Motion& motion, Mask lanes, Vec3 spin, Real h) {
  if (!any(lanes = lanes && length_squared(motion.euler.get()) > 0.0f)) return {spin, spin};
  const FreeSpin free = spin_freely(motion.turn.get() * motion.principal_axes.get(), motion.euler.get(), spin, h);
  return {select(lanes, free.middle, spin), select(lanes, free.end, spin)};
}

// Gives the nodes their free twists. `spin_keep` is the solver's own damping.
//
// Joints must see the spin that a body will turn by. Contacts are better off with the spin that it has: their impulses
// then cannot add energy, however fast a thin rod spins.
DEVICE void accelerate_nodes(const Fields& f, const Tile& tile, Batch nodes, float spin_keep) {
  Motion& motion = motion_at(f, nodes);
  const Real h = solver_counts(f, tile).h;
  const Spatial start = limit_speeds(motion, gather(f.node_twist, nodes.index));
  const Real lightness = motion.mass.get() / Steadied(f, tile, nodes.index, motion.mass.get(), zero3()).mass;
  const Vec3 spin_up = gather(f.node_response, nodes.index).inverse_inertia * motion.torque.get();
  const Spatial twist =
      limit_speeds(motion, {motion.linear_keep.get() * start.linear + (h * lightness) * motion.acceleration.get(),
                            (spin_keep * motion.angular_keep.get()) * start.angular + h * spin_up});
  const Vec3 middle =
      coast(motion, has(motion.flags.get(), BodyFlag::LINK | BodyFlag::JOINTED), twist.angular, h).middle;
  motion.free.set(twist.linear), motion.free_mean.set(0.5f * (start.linear + twist.linear));
  motion.spin_lead.set(middle - twist.angular);
  scatter(f.node_twist, nodes.index, nodes.active, Spatial{twist.linear, middle});
}

// Cayley's transform is what keeps a tumbling body's momentum, but a wheel may turn too far for its series.
DEVICE Quat turned(const Motion& motion, Vec3 angle) {
  const Mask far = length_squared(angle) > square(SERIES_TURN);
  return normalized((any(far) ? select(far, exact_turn(angle), turn_by(angle)) : turn_by(angle)) * motion.turn.get());
}

// Takes this substep's loads as the lasting ones, if they are greater. Returns the spin with which a body that gains
// inertia by that keeps its angular momentum.
DEVICE Vec3 follow_tension(const Fields& f, const Tile& tile, Batch nodes, Vec3 spin) {
  const Motion& motion = motion_at(f, nodes);
  const auto moments = [&] { return Steadied(f, tile, nodes.index, 0.0f, motion.moments.get()).moments; };
  const Vec3 before = moments();
  const TensionLanes last = gather(f.node_tension, nodes.index * 2), now = gather(f.node_tension, nodes.index * 2 + 1);
  scatter(f.node_tension, nodes.index * 2, nodes.active,
          TensionLanes{max_of(now.force, TENSION_KEPT * last.force),
                       greater(now.torque, Real(TENSION_KEPT) * last.torque)});
  scatter(f.node_tension, nodes.index * 2 + 1, nodes.active, TensionLanes{0.0f, zero3()});
  const Vec3 after = moments(), gained = greater(after - before, zero3());
  const Mask gains = greatest(gained) > 0.0f;
  if (!any(gains)) return spin;
  const Basis axes = basis_of(motion.turn.get() * motion.principal_axes.get());
  return select(gains, spin - axes.to_world(gained * reciprocals(after) * axes.to_local(spin)), spin);
}

STAGE void integrate_nodes(const Fields& f, const Tile& tile, Batch nodes) {
  Motion& motion = motion_at(f, nodes);
  const Real h = solver_counts(f, tile).h;
  const Spatial solved = gather(f.node_twist, nodes.index);
  const Mask in_flight = motion.flies.get() != 0 && length_squared(solved.linear - motion.free.get()) == 0.0f;
  const Vec3 mean = select(in_flight, motion.free_mean.get(), solved.linear);
  const FreeSpin spin = coast(motion, nodes.active, solved.angular - motion.spin_lead.get(), h);
  const Mask is_jointed = has(motion.flags.get(), BodyFlag::LINK | BodyFlag::JOINTED);
  motion.shift.set(motion.shift.get() + h * mean),
      motion.turn.set(turned(motion, h * select(is_jointed, solved.angular, spin.middle)));
  scatter(f.node_last_twist, nodes.index, nodes.active, Spatial{mean, solved.angular});
  scatter(f.node_twist, nodes.index, nodes.active,
          Spatial{solved.linear, needs_poses(f, tile) ? follow_tension(f, tile, nodes, spin.end) : spin.end});
  const SolverCounts& counts = solver_counts(f, tile);
  if (tile.substep + 1 < counts.substeps || counts.bouncy || needs_poses(f, tile)) orient_nodes(f, tile, nodes);
}

// Zero for a negative node.
DEVICE Spatial twist_of(const Twist* twists, const Tile& tile, Int node) {
  return select(node < 0, zero6(), gather(twists, max_of(node, Int(tile.first_node))));
}

DEVICE Endpoint endpoint_of(const Fields& f, const Tile& tile, Int node, Vec3 arm) {
  const ResponseLanes own = gather(f.node_response, max_of(node, Int(tile.first_node)));
  const auto kept = [&](Real value) { return select(node < 0, Real(0.0f), value); };
  const Sym3 m = own.inverse_inertia;
  return {node,
          arm,
          {select(node < 0, zero3(), own.inverse_mass),
           {kept(m.xx), kept(m.yy), kept(m.zz), kept(m.xy), kept(m.xz), kept(m.yz)}}};
}

// A frame on a body, or on the world, at which a joint acts.
struct Anchor {
  Int node;             // -1 if nothing can move it
  Vec3 origin, center;  // as in NodePose
  Vec3 lever;           // from the centre of mass to the frame
  Quat rotation;
  Spatial carried;  // the twist of a kinematic body's centre of mass
  Spatial last;     // the twist of any body's, in the last substep

  // From its centre of mass to another's frame.
  DEVICE Vec3 arm_to(const Anchor& other) const {
    return ((other.origin - origin) + (other.center - center)) + other.lever;
  }
};

// `time` is how far into the step the nodes have been placed. Without a body, the frame is given in its world.
SLOW_PATH Anchor anchor_at(const Fields& f, const Tile& tile, const Int& world, const Int& body, const Vec3& position,
                           const Quat& rotation, float time) {
  const Mask bare = body < 0;
  const Int own = select(bare, Int(tile.first_body), body);
  const Mask kinematic = !bare && has(gather(f.body_flags, own), BodyFlag::KINEMATIC);
  const Int node = select(bare || kinematic, Int(-1), tile.node_of(own));
  NodePoseLanes pose = gather(f.node_pose, max_of(node, Int(tile.first_node)));
  Spatial carried = zero6();
  if (any(kinematic)) {
    const Vec3 near = gather(f.kinematic_start, own).position;
    const BodyAtStart start(f, tile, world, near, own);
    carried = select(kinematic, start.twist, carried);
    pose = {select(kinematic, near, pose.origin), select(kinematic, start.center + time * carried.linear, pose.center),
            select(kinematic, exact_turn(time * carried.angular) * start.rotation, pose.rotation)};
  }
  return {node,
          select(bare, position, pose.origin),
          select(bare, zero3(), pose.center),
          select(bare, zero3(), rotate(pose.rotation, position - gather(f.body, own).center)),
          select(bare, rotation, pose.rotation * rotation),
          carried,
          twist_of(f.node_last_twist, tile, node) + carried};
}

// The shares of an error that a substep is to take away.
struct Recovery {
  float joints, limits;
  float fastest;  // of a lock, in m/s or rad/s
};

DEVICE float substep_start(const Fields& f, const Tile& tile) { return float(tile.substep) * solver_counts(f, tile).h; }

// Moving along the tangent would leave a joint's curve. Its rows aim along the chord instead, as in SHAKE, by adding
// their acceleration over this time. That is a series in the turn of a substep, which is cut off before it could
// diverge.
DEVICE Real curving_time(const Anchor& a, const Anchor& b, float h) {
  const Real turn_squared = square(h) * max_of(length_squared(a.last.angular), length_squared(b.last.angular));
  return (0.5f * h) / max_of(turn_squared * (1.0f / square(MOST_CURVING_TURN)), Real(1.0f));
}

// The next terms of that series, for a point that turns with its body. Without them, a joint would lag open along its
// curve, and the centripetal force would then speed it up.
DEVICE Vec3 chord_shortfall(Vec3 spin, Vec3 arm, Real time) {
  const Real turn = 4.0f * square(time) * length_squared(spin);  // squared
  const Vec3 along = cross(spin, arm);
  return ((turn / 6.0f) * (1.0f - turn / 20.0f)) * along +
         ((time * turn / 12.0f) * (1.0f - turn / 30.0f)) * cross(spin, along);
}
