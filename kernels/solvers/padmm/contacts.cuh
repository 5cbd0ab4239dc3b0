// Contacts as cones: one for each point, and one for the resistance to rolling and spinning.
//
// A point that is apart may close its gap, and one that overlaps opens by its share of the overlap. One that would land
// within a substep rebounds from where it is.
#pragma once
#include "maximal/contacts.cuh"
#include "solvers/padmm/workspace.cuh"

struct WarmStart {
  enum : int { NONE, INTERNAL, CONTAINERS };
};

struct ConeRow : ContactRow {
  Column<ConeStateLanes> cones[CONES];
  Column<Vec3> center;  // of pressure, in the last substep
};

DEVICE ConeRow& row_at(const Fields& f, Batch contacts) {
  return lane_major<ConeRow, ROW_WIDTH>(f.row, contacts.first);
}

// "internal" gives each slot its own last impulse. "containers" follows each point to the nearest, with its penalty.
STAGE void prepare_contacts(const Fields& f, const Tile& tile, Batch contacts) {
  ConeRow& row = row_at(f, contacts);
  const Inheritance last = prepare_contact(f, tile, contacts, row);
  const Basis frame = row.frame.get();
  const Real h = solver_counts(f, tile).h;
  const bool follows = f.settings->warm_start == WarmStart::CONTAINERS;
  Vec3 points[POINTS];
  Mask used[POINTS];
  UNROLL for (int i = 0; i < POINTS; ++i) {
    points[i] = row.arm_a.get() + frame.to_world({row.points[i].x.get(), row.points[i].y.get(), 0.0f}),
    used[i] = row.uses(i);
    row.cones[i].set({zero3(), 0.0f});
  }
  UNROLL for (int old = 0; old < POINTS; ++old) {
    const Int heir = follows ? nearest_point(points, used, last.contact.points[old]) : Int(old);
    UNROLL for (int i = 0; i < POINTS; ++i) {
      const ConeStateLanes own = row.cones[i].get();
      row.cones[i].set(last.known && used[i] && heir == i,
                       {own.impulse + h * frame.to_local(last.history.forces[old]),
                        follows ? max_of(own.stiffness, last.history.stiffness[old]) : own.stiffness});
    }
  }
  row.cones[POINTS].set({select(last.known, h * frame.to_local(last.history.resistance), zero3()), 0.0f});
}

DEVICE Real open_gap(const ConeRow& row, int i) {
  const Real gap = row.points[i].gap.get(), slack = TOUCHING * row.size.get();
  return gap - clamp(gap, -slack, slack);
}

// A face rubs with all of its area, and not just with its corners. So their friction acts nearer to the centre of
// pressure.
DEVICE Vec3 inward(const ConeRow& row, int i) {
  return (1.0f - row.spread.get()) * (row.center.get() - Vec3{row.points[i].x.get(), row.points[i].y.get(), 0.0f});
}

DEVICE void find_center(ConeRow& row) {
  Vec3 moment = zero3();
  Real total = 0.0f;
  UNROLL for (int i = 0; i < POINTS; ++i) {
    const Real load = max_of(row.cones[i].get().impulse.z, Real(0.0f));
    moment += load * Vec3{row.points[i].x.get(), row.points[i].y.get(), 0.0f}, total += load;
  }
  row.center.set((1.0f / max_of(total, Real(TINY))) * moment);
}

STAGE void pose_cones(const Fields& f, const Tile& tile, Batch contacts) {
  ConeRow& row = row_at(f, contacts);
  const float h = solver_counts(f, tile).h;
  advance_contact(f, tile, row, tile.substep > 0), find_center(row);
  const Spatial twist = row.twist(f.node_twist, tile);
  const Basis frame = row.frame.get();
  ConeInputLanes cone{contacts.index,
                      0,
                      row.node_a.get(),
                      row.node_b.get(),
                      frame.x,
                      frame.z,
                      zero3(),
                      zero3(),
                      zero3(),
                      zero3(),
                      0.0f,
                      row.friction.get(),
                      0.0f};
  const auto offer = [&](int i, Mask lanes) {
    scatter(f.cone_input, contacts.index * CONES + i, lanes, cone),
        scatter(f.cone_state, contacts.index * CONES + i, lanes, row.cones[i].get());
  };
  for (int i = 0, extent = row.extent(); i < extent; ++i) {
    ContactPoint& point = row.points[i];
    const Real gap = select(row.uses(i), open_gap(row, i), Real(0.0f));
    Real target = select(gap > 0.0f, (-1.0f / h) * gap,
                         min_of((-f.settings->contact_recovery / h) * gap, row.most_recovery.get()));
    if (any(row.restitution.get() > 0.0f)) {
      const Real rebound = rebound_speed(f, row, row.velocity(i, twist).z, gap, h);
      target = select(rebound > 0.0f, max_of(target, rebound), target);
    }
    aim_point(f, point, target, h);
    const Vec3 offset = frame.to_world({point.x.get(), point.y.get(), 0.0f});
    cone.arm_a = row.arm_a.get() + offset, cone.arm_b = row.arm_b.get() + offset;
    cone.inward = frame.to_world(inward(row, i));
    cone.speed = row.velocity(i, twist) +
                 Vec3{-twist.angular.z * inward(row, i).y, twist.angular.z * inward(row, i).x, -point.target.get()},
    cone.compliance = point.compliance.get();
    offer(i, contacts.active && row.uses(i));
  }
  if (!uses(f, Feature::ROLLING_FRICTION)) return;
  cone.resists = 1, cone.inward = zero3(), cone.speed = twist.angular, cone.compliance = 0.0f,
  cone.friction = row.rolling.get().x, cone.spin_friction = row.rolling.get().z;
  offer(POINTS, contacts.active);
}

DEVICE Mask resists_rolling(const ConeRow& row) { return greatest(row.rolling.get()) > 0.0f; }

STAGE void read_cones(const Fields& f, const Tile&, Batch contacts) {
  ConeRow& row = row_at(f, contacts);
  Spatial wrench = zero6();
  for (int i = 0, extent = row.extent(); i < extent; ++i) {
    ContactPoint& point = row.points[i];
    row.cones[i].set(row.uses(i), gather(f.cone_state, contacts.index * CONES + i));
    const Vec3 impulse = row.cones[i].get().impulse;
    point.impulse.set(impulse.z),
        wrench = wrench + wrench_from({impulse, zero3()}, {point.x.get(), point.y.get(), 0.0f});
    wrench.angular.z += cross(inward(row, i), impulse).z;
  }
  row.cones[POINTS].set(resists_rolling(row), gather(f.cone_state, contacts.index * CONES + POINTS));
  row.wrench.set(
      {wrench.linear, wrench.angular + select(resists_rolling(row), row.cones[POINTS].get().impulse, zero3())});
}

STAGE void store_row_contacts(const Fields& f, const Tile& tile, Batch contacts) {
  ConeRow& row = row_at(f, contacts);
  const Spatial twist = advance_contact(f, tile, row, true);
  const auto force_of = [&](int i) {
    return without_negative_zero(Real(1.0f / solver_counts(f, tile).h) *
                                 row.frame.get().to_world(row.cones[i].get().impulse));
  };
  ContactHistoryLanes history{};
  UNROLL for (int i = 0; i < POINTS; ++i) {
    history.forces[i] = force_of(i), history.stiffness[i] = row.cones[i].get().stiffness;
    const Vec3 velocity = row.velocity(i, twist);
    history.slipping =
        select(row.uses(i) && square(velocity.x) + square(velocity.y) > square(SLIDING_SPEED * f.scene->meter), Int(1),
               history.slipping);
  }
  history.resistance = force_of(POINTS);
  store_contact(f, tile, contacts, row, history);
}

// Lists a node's own cones, in the order of its contacts. Returns where the list ends.
DEVICE int list_cones(const Fields& f, int node, int end) {
  const Span contacts = f.node_contacts[node];
  for (int at = contacts.first; at < contacts.first + contacts.count; ++at) {
    if (f.node_contact[at] % 2) continue;
    const int contact = f.node_contact[at] / 2, own = contact % LANES;
    const ConeRow& row = lane_major<ConeRow, ROW_WIDTH>(f.row, contact - own);
    for (int i = 0; i < POINTS; ++i) {
      if (row.points[i].gap.at<float>(own) < INFINITE) f.cone_list[end++] = contact * CONES + i;
    }
    if (greatest(row.rolling.at<Float3>(own)) > 0.0f) f.cone_list[end++] = contact * CONES + POINTS;
  }
  return end;
}
