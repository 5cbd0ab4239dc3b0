// Stores each row in the contact cache: its forces and friction anchor, and the substep rate and preload that its load
// needs. Under an acceleration a, a contact of stiffness w sags by (a - preload) / w^2.
#pragma once
#include "collision/contact_cache.cuh"
#include "solvers/soft_step/contacts/row.cuh"

// A free-standing column of n cubes of side a buckles on springs softer than 1.24 (g n^3 / a)^(1/2), by Greenhill's
// formula. The load between two of them is 2 n g.
DEVICE Real rate_for_column(const Fields& f, const Row& row, const PairLanes& pair, Real load, Real size) {
  const Mask flat = pair.node_b >= 0 && row.count.get() > 2 && !has(pair.flags, BodyFlag::LINK);
  if (!any(flat)) return 0.0f;
  const Real gravity = length(gather(f.world, pair.world).gravity), height = 0.5f * load / gravity;
  const Int neighbours = max_of(neighbours_of(f, pair.owner_a), neighbours_of(f, pair.owner_b));
  const Real rate = (BUCKLING_MARGIN * 1.24f) * height * root(0.25f * load / size);
  return select(flat && neighbours < 3 && gravity > 0.0f, min_of(rate, Real(MAX_SUBSTEP_RATE)), Real(0.0f));
}

// A load asks for more substeps only once it has lasted two steps, because an impact is over before they could help.
// Until it has lasted for a while, it may sag further.
//
// A link's contact cannot buckle like a tower, so its rate is only proportional to its load. A direct contact sags only
// until its preload has built up, and may sag much further. It still needs a high rate where the link is far lighter
// than its load, as behind a joint at its limit.
DEVICE Real requested_rate(const Fields& f, const Row& row, const PairLanes& pair, Mask expects_load, Real load,
                           Real size, float dt) {
  load = min_of(load, row.last_load.get());
  const Real last = row.last_rate.get();
  const Real at_once = rate_for_load(load, select(expects_load, size, PASSING_SAG * size));
  const Real stacked = max_of(
      at_once,
      min_of(max_of(rate_for_load(load, size), rate_for_column(f, row, pair, load, size)), last + dt * RATE_RISE));
  const Real direct = ROBOT_SUBSTEP_RATE * min_of(Real(DIRECT_SAG * f.scene->meter), DIRECT_SAG_SIZES * size);
  const Real on_link = load / select(is_direct(pair), direct, (MAX_SUBSTEP_RATE * ALLOWED_SAG) * size);
  const Real rate = select(has(pair.flags, BodyFlag::LINK), min_of(on_link, stacked), stacked);
  // In the middle of a stack that has yet to fall into place, the first rate stays until the load has arrived.
  Mask falling = expects_load && row.gap[0].get() > 0.0f;
  if (any(falling)) falling = falling && min_of(neighbours_of(f, pair.owner_a), neighbours_of(f, pair.owner_b)) > 1;
  return max_of(rate, decayed_rate(select(falling, row.rate.get(), last), dt));
}

// The preload slowly takes excess load off the spring, because stiffening the spring would make it unstable. Some sag
// must stay, as a contact chatters at a gap of zero. Most contacts first ask for the highest substep rate.
//
// A direct contact does not. Its preload is integral control of the gap, which is stable if its time is more than LEAK
// K M substeps, where K is the link's inverse effective mass and M the mass behind it: at most the robot's.
DEVICE Real lasting_preload(const Fields& f, const Row& row, const PairLanes& pair, Real load, Real size, float dt) {
  const Mask direct = is_direct(pair);
  const Real stiffness = select(direct, row.stiffness.get(), Real(MAX_SUBSTEP_RATE));
  const Real excess = max_of(load - ALLOWED_SAG * square(stiffness) * size, Real(0.0f));
  Real time = PRELOAD_TIME;
  if (any(direct)) {
    const Real least =
        CONTACT_LEAK * row.coupling[0].get() * gather(f.node_frame, pair.node_a).robot_mass / row.rate.get();
    time = select(direct, max_of(PRELOAD_MARGIN * least, Real(DIRECT_PRELOAD_TIME)), time);
  }
  const Real last = row.rate.get() * row.preload.get();
  return min_of(last + (dt / (dt + time)) * (excess - last), load);
}

template <int N> DEVICE ContactLoadLanes mean_load(const Row& row, float dt) {
  const Real rate = 1.0f / dt;
  const Basis frame = row.frame.get();
  const Vec3 friction = row.friction_sum[0].get() * frame.x + row.friction_sum[1].get() * frame.y;
  ContactLoadLanes load{{}, {INFINITE, INFINITE, INFINITE, INFINITE}, without_negative_zero(rate * friction), dt};
  UNROLL for (int i = 0; i < N; ++i) load.normal_forces[i] = rate * row.impulse_sum[i].get(),
                                     load.gaps[i] = row.gap[i].get() + 0.0f;
  return load;
}

template <int N> DEVICE void store_row(const Fields& f, const Tile& tile, Batch rows) {
  const Row& row = row_at(f, rows);
  const Int index = gather(f.row_pair, rows.index);
  const PairLanes pair = gather(f.pair, index);
  const Basis frame = row.frame.get();
  const Real rate = row.rate.get();
  const Planar friction = row.friction.get(), slip = row.slip.get();
  Real impulses[N];
  load_impulses(row, impulses);

  const SolverPairLanes own = gather(f.solver_pair, index);
  ContactLanes contact{};
  ContactHistoryLanes history{};
  contact.gap = INFINITE, contact.level = pair.level;
  contact.partner = pair.shape_b, contact.part = pair.part, contact.normal = frame.z, history.color = own.color,
  history.slipping = row.slipping.get();
  UNROLL for (int i = 0; i < N; ++i) {
    const Mask used = row.point_mass[i].get() > 0.0f;
    contact.points[i] = row.a.get().arm + (row.x[i].get() * frame.x + row.y[i].get() * frame.y);
    contact.gap = min_of(contact.gap, row.gap[i].get());
    contact.normal_forces[i] = rate * impulses[i];
    Real load = coupled(row.coupling, i, impulses);
    if (has_soft_laws(f)) load -= row.compliance[i].get() * impulses[i];
    history.last_load = max_of(history.last_load, select(used, rate * load, Real(0.0f)));
  }
  // A compliant contact is meant to sag.
  if (uses(f, Feature::COMPLIANCE)) history.last_load = select(row.spring.get() > 0.0f, Real(0.0f), history.last_load);
  if (uses(f, Feature::ROLLING_FRICTION)) history.resistance = rate * frame.to_world(row.resistance.get());
  contact.friction = rate * (friction.x * frame.x + friction.y * frame.y);
  history.twist = rate * (friction.z - pressure_of(row, impulses).moment_of(friction));
  history.slip = slip.x * frame.x + slip.y * frame.y, history.twist_slip = slip.z;
  const Real size = min_of(gather(f.surface, pair.shape_a).size, gather(f.surface, pair.shape_b).size);
  history.substep_rate = requested_rate(f, row, pair, own.expects_load != 0, history.last_load, size, tile.launch.dt);
  history.preload = lasting_preload(f, row, pair, history.last_load, size, tile.launch.dt);
  history.stiffness = row.stiffness.get();
  contact.response_time = 1.0f / history.stiffness, contact.is_loaded = select(history.last_load > 0.0f, 1, 0);
  const Mask stepped = gather(f.world_step, pair.world).active != 0;
  contact.sensed = int(uses(f, Feature::SENSING));
  store_contacts(f, tile, index, rows.active && stepped, contact, history);
  if (uses(f, Feature::SENSING))
    scatter(f.contact_load, tile.contact_of(index), rows.active && stepped, mean_load<N>(row, tile.launch.dt));
}

STAGE void store_row_contacts(const Fields& f, const Tile& tile, Batch rows) {
  has_patches(row_at(f, rows), rows.active) ? store_row<POINTS>(f, tile, rows) : store_row<1>(f, tile, rows);
}

STAGE void mark_solved(const Fields& f, const Tile& tile, int) { solver_counts(f, tile).solving = 0; }

// Substeps are chosen from the last step's loads, so a sudden load, as from a press, would go right through before they
// could rise. A world in which a contact has collapsed is therefore solved again with the most substeps. The rest of
// its tile is too, and comes out the same.
STAGE void find_collapses(const Fields& f, const Tile& tile, Batch rows) {
  const Row& row = row_at(f, rows);
  const auto sunk = [&](int i) {
    const Mask deep = row.gap[i].get() < row.collapse.get();
    if (!any(deep)) return deep;
    // The many parts of a concave mesh take turns to carry its load.
    const Mask is_part = gather(f.pair, gather(f.row_pair, rows.index)).kind == int(PairKind::FIELD);
    return deep && (row.impulse[i].get() > 0.0f || is_part);
  };
  Mask collapsed = sunk(0);
  for (int i = 1; i < POINTS && has_patches(row, rows.active); ++i) collapsed = collapsed || sunk(i);
  const int most = substeps_at_rate(f, tile, MAX_SUBSTEP_RATE);
  for_each_lane(rows.active && collapsed && row.substeps.get() * 2 < most, rows.index, [&](int at) {
    const int world = f.pair[f.row_pair[at]].world;
    f.world_step[world].substeps = solver_counts(f, tile).substeps = most;
    f.world_is_redone[world] = solver_counts(f, tile).solving = 1;
  });
}
