// Projects all contacts at once (Jacobi), after which each node sums its own. With constraint weighting, each contact
// of a body that has n of them sees 1 / n of its mass (Tonge 2012), so that together they cannot overshoot.
//
// Friction is one force at the centre of pressure and one twist. It holds a contact to an anchor, which it drags along
// once it slips. Without an anchor, a load would creep by whatever the iterations leave unsolved.
#pragma once
#include "maximal/contacts.cuh"
#include "maximal/responses.cuh"
#include "solvers/xpbd/joints.cuh"

struct Row : ContactRow {
  Column<Delassus> delassus;
  Column<Real> forgiven[POINTS];  // the part of an overlap that no load has caused
  Column<Real> sag;               // the greatest other part
  Column<Int> is_alone;           // it is all that holds its body, so no load but that body's own can press it in
  Column<Int> is_jointed;         // one of its bodies is, so it cannot rebound in a pass over contacts alone
  Column<Vec3> slip;              // along x and y, and about z, at the origin
  Column<Vec3> grip;              // the impulse of friction, likewise
  Column<Vec3> resistance;        // and against rolling and spinning
  Column<Real> most_slip;         // INFINITE while it sticks
  Column<Real> free_speed[POINTS], rebound[POINTS];  // these two are kept only for restitution
};

DEVICE Row& row_at(const Fields& f, Batch contacts) { return lane_major<Row, ROW_WIDTH>(f.row, contacts.first); }

namespace over {
DEVICE Range touched_nodes(const Fields& f, const Tile& tile) {
  return solver_counts(f, tile).contacts ? all_nodes(f, tile) : Range{0, 0};
}
}  // namespace over
namespace more {
DEVICE bool rebound(const Fields& f, const Tile& tile) { return tile.rebound < f.settings->iterations; }
}  // namespace more
DEVICE bool has_bounce(const Fields& f, const Tile& tile) { return solver_counts(f, tile).bouncy; }

STAGE void prepare_contacts(const Fields& f, const Tile& tile, Batch contacts) {
  Row& row = row_at(f, contacts);
  const Inheritance last = prepare_contact(f, tile, contacts, row);
  const Real sag = select(last.known, last.history.sag, Real(0.0f));
  UNROLL for (int i = 0; i < POINTS; ++i) row.forgiven[i].set(max_of(-row.points[i].gap.get() - sag, Real(0.0f)));
  const auto flags_of = [&](Int node) {
    return select(node < 0, Int(0), gather(f.body_flags, tile.body_of(max_of(node, Int(tile.first_node)))));
  };
  const Int flags = flags_of(row.node_a.get()) | flags_of(row.node_b.get());
  const Mask is_jointed = has(flags, BodyFlag::LINK | BodyFlag::JOINTED),
             is_held = is_jointed || has(flags, BodyFlag::COUPLED);
  row.is_jointed.set(select(is_jointed, 1, 0));
  row.is_alone.set(
      select(!is_held && row.node_b.get() < 0 && gather(f.node_contacts, row.node_a.get()).count == 1, 1, 0));
  row.sag.set(sag);
  const Vec3 slip = row.frame.get().to_local(last.history.slip);
  row.slip.set(select(last.known, Vec3{slip.x, slip.y, last.history.twist}, zero3()));
  if (f.settings->has_restitution && any(row.restitution.get() > 0.0f)) atomic_or(&solver_counts(f, tile).bouncy, 1);
}

// Where the normal impulses act together, and their mean distance from there.
struct Pressure {
  Real total, x, y, radius;

  DEVICE Pressure(const Row& row, int extent) : total(0.0f), x(0.0f), y(0.0f), radius(0.0f) {
    for (int i = 0; i < extent; ++i) {
      const ContactPoint& point = row.points[i];
      total += point.impulse.get(), x += point.impulse.get() * point.x.get(), y += point.impulse.get() * point.y.get();
    }
    if (extent == 1) return;
    const Real share = 1.0f / max_of(total, Real(TINY));
    x = share * x, y = share * y;
    for (int i = 0; i < extent; ++i)
      radius += share * row.points[i].impulse.get() *
                root(square(row.points[i].x.get() - x) + square(row.points[i].y.get() - y));
    radius = select(radius > LEAST_PATCH * row.size.get(), row.spread.get() * radius, Real(0.0f));
  }

  // A planar motion of the origin, at the centre and with its turn as a length.
  DEVICE Vec3 scaled(Vec3 motion) const {
    return {motion.x - y * motion.z, motion.y + x * motion.z, radius * motion.z};
  }
  // The reverse, for an impulse.
  DEVICE Vec3 at_origin(Vec3 impulse) const {
    return {impulse.x, impulse.y, radius * impulse.z + (x * impulse.y - y * impulse.x)};
  }
};

DEVICE Vec3 planar_part(const Spatial& twist) { return {twist.linear.x, twist.linear.y, twist.angular.z}; }
DEVICE Spatial planar_wrench(Vec3 impulse) { return {{impulse.x, impulse.y, 0.0f}, {0.0f, 0.0f, impulse.z}}; }

// Counts the last substep, whose impulses are still in the row.
DEVICE void advance_row(const Fields& f, const Tile& tile, Row& row, bool has_moved) {
  const Spatial twist = advance_contact(f, tile, row, has_moved);
  if (!has_moved) return;
  const Pressure pressure(row, row.extent());
  const Vec3 slip = row.slip.get() + Real(solver_counts(f, tile).h) * planar_part(twist);
  const Vec3 kept = limit_length(pressure.scaled(slip), row.most_slip.get());
  const Real turn = select(pressure.radius > 0.0f, kept.z / pressure.radius, Real(0.0f));
  row.slip.set({kept.x + pressure.y * turn, kept.y - pressure.x * turn, turn});
}

DEVICE Delassus scaled(Delassus w, Real factor) {
  UNROLL for (int i = 0; i < 21; ++i) w.upper[i] = factor * w.upper[i];
  return w;
}

// A link's response has two bounds: that of its own mass, shared among its own contacts, and that of its robot, shared
// among all of the robot's. The lesser converges sooner. With the first alone, a light foot would sink like a spring.
SLOW_PATH void prefer_robot(const Fields& f, const Row& row, Mask lanes, const Int& node, const Vec3& arm,
                            Delassus& w) {
  const LinkResponseLanes response = gather(f.link_response, node);
  Delassus whole = to_local(row.frame.get(), delassus_at(matrix_of(response), arm));
  // Nor may it be less than the whole robot's would be if it were free, since a fixed base can leave it no way out.
  const Real linear = max_of(response.doubt * whole.trace(0), response.inverse_mass - whole(2, 2)),
             angular = response.doubt * max_of(whole.trace(3), Real(0.0f));
  UNROLL for (int i = 0; i < 6; ++i) whole(i, i) += i < 3 ? linear : angular;
  whole = scaled(whole, to_real(response.contacts));
  w = select(lanes && whole(2, 2) < w(2, 2), whole, w);
}

DEVICE Delassus shared_delassus(const Fields& f, const Tile& tile, const Row& row, Int node, Vec3 arm) {
  Delassus w = endpoint_of(f, tile, node, arm).delassus(row.frame.get());
  const Int own = max_of(node, Int(tile.first_node));
  if (f.settings->weighs_contacts) w = scaled(w, to_real(gather(f.node_contacts, own).count));
  if (!has_robots(f, tile) || has_compliant_locks(f)) return w;
  if (const Mask is_link = node >= 0 && has(gather(f.body_flags, tile.body_of(own)), BodyFlag::LINK); any(is_link))
    prefer_robot(f, row, is_link, own, arm, w);
  return w;
}

DEVICE void find_delassus(const Fields& f, const Tile& tile, Row& row) {
  Delassus w = shared_delassus(f, tile, row, row.node_a.get(), row.arm_a.get());
  if (any(row.node_b.get() >= 0)) w += shared_delassus(f, tile, row, row.node_b.get(), row.arm_b.get());
  row.delassus.set(w);
}

DEVICE void begin_row(const Fields& f, const Tile& tile, Row& row) {
  const float h = solver_counts(f, tile).h;
  advance_row(f, tile, row, tile.substep > 0);
  find_delassus(f, tile, row);
  const Real most = h * min_of(row.most_recovery.get(), Real(MOST_DEPENETRATION * f.scene->meter));
  // A load presses a contact in gradually. A sudden overlap is an error, which would throw its bodies apart.
  const Real deepest =
      select(row.is_alone.get() != 0, Real(0.0f), row.sag.get()) + h * (MOST_DEPENETRATION * f.scene->meter);
  Real sag = 0.0f;
  for (int i = 0, extent = row.extent(); i < extent; ++i) {
    ContactPoint& point = row.points[i];
    const Real depth = max_of(-point.gap.get(), Real(0.0f)), owed = min_of(row.forgiven[i].get(), depth);
    row.forgiven[i].set(max_of(owed - min_of(min_of(h / RECOVERY_TIME, 1.0f) * owed, most), depth - deepest));
    sag = max_of(sag, depth - row.forgiven[i].get());
    aim_point(f, point, select(row.uses(i), (-1.0f / h) * (point.gap.get() + row.forgiven[i].get()), Real(-INFINITE)),
              h);
    point.impulse.set(0.0f);
  }
  row.sag.set(sag);
  if (has_bounce(f, tile)) {
    const Spatial free = row.twist(f.node_twist, tile);
    UNROLL for (int i = 0; i < POINTS; ++i) {
      ContactPoint& point = row.points[i];
      const Real speed = row.velocity(i, free).z, rebound = rebound_speed(f, row, speed, point.gap.get(), h);
      point.target.set(row.is_jointed.get() != 0 && row.uses(i) && rebound > 0.0f, max_of(point.target.get(), rebound));
      row.free_speed[i].set(speed), row.rebound[i].set(0.0f);
    }
  }
  row.grip.set(zero3()), row.resistance.set(zero3()), row.wrench.set(zero6());
}

// One contact's own view of its two bodies, while it is solved.
struct Patch {
  Delassus w;
  Spatial twist, given;

  DEVICE Patch(const Fields& f, const Tile& tile, const Row& row, float relaxation)
      : w(scaled(row.delassus.get(), 1.0f / max_of(relaxation, LEAST_RELAXATION))),
        twist(row.twist(f.node_twist, tile)),
        given(zero6()) {}
  DEVICE Spatial column(int i) const { return {w.three(i, 0), w.three(i, 3)}; }

  // Returns the change of a normal impulse that has been `before` so far.
  DEVICE Real press(const ContactPoint& point, Mask lanes, Real target, Real compliance, Real before) {
    const Real x = point.x.get(), y = point.y.get();
    const auto along = [&](const Spatial& v) { return v.linear.z + (y * v.angular.x - x * v.angular.y); };
    const Spatial response = column(2) + (y * column(3) - x * column(4));
    const Real wanted = (target - along(twist) - compliance * before) / (along(response) + compliance);
    const Real change = select(lanes && along(response) > LEAST_INVERSE_MASS, max_of(wanted, -before), Real(0.0f));
    twist = twist + change * response;
    given.linear.z += change, given.angular.x += y * change, given.angular.y -= x * change;
    return change;
  }

  DEVICE Spatial planar_response(Vec3 impulse) const {
    return impulse.x * column(0) + impulse.y * column(1) + impulse.z * column(5);
  }
};

// One inverse mass serves all three directions, so that a contact that slips is braked against its slip.
DEVICE void solve_friction(Row& row, Patch& patch, const Pressure& pressure, Mask lanes, float h) {
  const auto column = [&](Vec3 unit) {
    return magnitudes(pressure.scaled(planar_part(patch.planar_response(pressure.at_origin(unit)))));
  };
  const Real w = greatest(column({1.0f, 0.0f, 0.0f}) + column({0.0f, 1.0f, 0.0f}) + column({0.0f, 0.0f, 1.0f})) +
                 LEAST_INVERSE_MASS;
  const Vec3 before = row.grip.get();
  const Real turning = before.z - (pressure.x * before.y - pressure.y * before.x);
  const Vec3 own{before.x, before.y, select(pressure.radius > 0.0f, turning / pressure.radius, Real(0.0f))};
  const Vec3 wanted = own - (1.0f / w) * pressure.scaled(planar_part(patch.twist) + Real(1.0f / h) * row.slip.get());
  const Real most = row.friction.get() * pressure.total;
  const Vec3 change = select(lanes, pressure.at_origin(limit_length(wanted, most)) - before, zero3());
  row.most_slip.set(lanes, select(length_squared(wanted) >= square(most), h * w * most, Real(INFINITE)));
  row.grip.set(before + change);
  patch.twist = patch.twist + patch.planar_response(change), patch.given = patch.given + planar_wrench(change);
}

DEVICE void solve_rolling_friction(Row& row, Patch& patch, Real load) {
  const Vec3 before = row.resistance.get(), most = load * row.rolling.get(), spin = patch.twist.angular;
  const Real rolling = max_of(patch.w(3, 3), patch.w(4, 4)) + magnitude(patch.w(3, 4)) + LEAST_INVERSE_MASS;
  Vec3 after = limit_length(Vec3{before.x - spin.x / rolling, before.y - spin.y / rolling, 0.0f}, most.x);
  after.z = clamp(before.z - spin.z / (patch.w(5, 5) + LEAST_INVERSE_MASS), -most.z, most.z);
  row.resistance.set(after), patch.given.angular += after - before;
  patch.twist = patch.twist + patch.w.times(after - before, 3);
}

STAGE void project_contacts(const Fields& f, const Tile& tile, Batch contacts) {
  Row& row = row_at(f, contacts);
  if (!tile.iteration) begin_row(f, tile, row);
  Patch patch(f, tile, row, f.settings->contact_relaxation);
  const int extent = row.extent();
  const int sweeps = extent > 1 ? PATCH_SWEEPS : 1;
  ROLLED for (int sweep = 0; sweep < sweeps; ++sweep) {
    const Mask lanes = row.count.get() > min_of(sweep, 1);
    for (int turn = 0; turn < extent; ++turn) {
      const int i = (sweep + tile.iteration) % 2 ? extent - 1 - turn : turn;
      ContactPoint& point = row.points[i];
      point.impulse.set(point.impulse.get() + patch.press(point, lanes && row.uses(i), point.target.get(),
                                                          point.compliance.get(), point.impulse.get()));
    }
    const Pressure pressure(row, extent);
    if (uses(f, Feature::ROLLING_FRICTION) && !sweep) solve_rolling_friction(row, patch, pressure.total);
    solve_friction(row, patch, pressure, lanes, solver_counts(f, tile).h);
  }
  row.wrench.set(row.wrench.get() + patch.given);
  send_impulse(f, row, contacts, patch.given);
}

// The velocity pass: a point that was pressed in this substep leaves at its share of the speed that it came with.
STAGE void apply_restitution(const Fields& f, const Tile& tile, Batch contacts) {
  Row& row = row_at(f, contacts);
  if (!tile.rebound) find_delassus(f, tile, row);  // the bodies have turned
  Patch patch(f, tile, row, 1.0f);
  const int extent = row.extent();
  // No more speed counts than the normal impulses account for (Poisson's law), or a thin rod would gain energy.
  const Spatial pressing = row.wrench.get();
  const Spatial unpressed =
      patch.twist - patch.w * Spatial{{0.0f, 0.0f, pressing.linear.z}, {pressing.angular.x, pressing.angular.y, 0.0f}};
  for (int i = 0; !tile.rebound && i < extent; ++i)
    row.free_speed[i].set(max_of(row.free_speed[i].get(), row.velocity(i, unpressed).z));
  ROLLED for (int sweep = 0; sweep < PATCH_SWEEPS; ++sweep) {
    for (int i = 0; i < extent; ++i) {
      ContactPoint& point = row.points[i];
      const Real squared = rebound_squared(f, row, row.free_speed[i].get(), point.gap.get(), solver_counts(f, tile).h);
      const Real change = patch.press(point, row.is_jointed.get() == 0 && point.impulse.get() > 0.0f && squared > 0.0f,
                                      root(squared), 0.0f, row.rebound[i].get());
      row.rebound[i].set(row.rebound[i].get() + change), point.impulse_sum.set(point.impulse_sum.get() + change);
    }
  }
  row.wrench.set(row.wrench.get() + patch.given);
  send_impulse(f, row, contacts, patch.given);
}

// A link's go into the projection of its tree.
STAGE void apply_contact_impulses(const Fields& f, const Tile& tile, Batch nodes) {
  const Mask touched = nodes.active && gather(f.node_contacts, nodes.index).count > 0 &&
                       !has(motion_at(f, nodes).flags.get(), BodyFlag::LINK);
  if (!any(touched)) return;
  const Endpoint center{nodes.index, zero3(), gather(f.node_response, nodes.index)};
  scatter(f.node_twist, nodes.index, touched,
          center.pushed(gather(f.node_twist, nodes.index), collect_impulses(f, tile, nodes.index, touched)));
}

STAGE void store_row_contacts(const Fields& f, const Tile& tile, Batch contacts) {
  Row& row = row_at(f, contacts);
  advance_row(f, tile, row, true);
  Real sag = 0.0f;
  UNROLL for (int i = 0; i < POINTS; ++i) sag = max_of(sag, -(row.points[i].gap.get() + row.forgiven[i].get()));
  const Vec3 slip = row.slip.get();
  const ContactHistoryLanes history{select(row.most_slip.get() < INFINITE, 1, 0), sag + 0.0f,
                                    without_negative_zero(row.frame.get().to_world({slip.x, slip.y, 0.0f})),
                                    slip.z + 0.0f};
  store_contact(f, tile, contacts, row, history);
}
