// What each contact hands on to the next step: its forces, its slip, and the rate and preload that its load needs.
#pragma once
#include "collision/broad/pairs.cuh"
#include "solvers/soft_step/row.cuh"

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

// Only a load that has lasted two steps asks for more substeps: an impact is over before they could help. And until it
// has lasted for a while it may sag further.
//
// What touches a link is no tower that could buckle, so its rate falls in proportion to its load. A direct contact sags
// only until that load is taken off its spring, and may sag much further. It still needs a high rate where the link is
// far lighter than its load, as behind a joint at its limit.
DEVICE Real demanded_rate(const Fields& f, const Row& row, const PairLanes& pair, Real load, Real size, float dt) {
  load = min_of(load, row.last_load.get());
  const Real last = row.last_rate.get();
  const Real at_once = rate_for_load(load, select(pair.laden != 0, size, PASSING_SAG * size));
  const Real stacked = max_of(
      at_once,
      min_of(max_of(rate_for_load(load, size), rate_for_column(f, row, pair, load, size)), last + dt * RATE_RISE));
  const Real direct = ROBOT_SUBSTEP_RATE * min_of(Real(DIRECT_SAG * f.scene->meter), DIRECT_SAG_SIZES * size);
  const Real on_link = load / select(is_direct(pair), direct, (MAX_SUBSTEP_RATE * ALLOWED_SAG) * size);
  const Real rate = select(has(pair.flags, BodyFlag::LINK), min_of(on_link, stacked), stacked);
  // In the middle of a stack that has yet to fall into place, the first rate stays until the load has arrived.
  Mask falling = pair.laden != 0 && row.gap[0].get() > 0.0f;
  if (any(falling)) falling = falling && min_of(neighbours_of(f, pair.owner_a), neighbours_of(f, pair.owner_b)) > 1;
  return max_of(rate, decayed_rate(select(falling, row.rate.get(), last), dt));
}

// What would sag by more than is allowed is slowly taken off the spring, because stiffening that would make it
// unstable. Some sag must stay: at a gap of zero a contact chatters. Most contacts first ask for the highest rate of
// substeps.
//
// A direct contact does not. Its preload is integral control of the gap, which is stable if its time is more than
// LEAK K M substeps, where K is the link's mobility and M the mass behind it: at most the robot's.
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

template <int N> DEVICE void remember(const Fields& f, const Tile& tile, Batch rows) {
  const Row& row = row_at(f, rows);
  const Int index = gather(f.row_pair, rows.index);
  const PairLanes pair = gather(f.pair, index);
  const Basis frame = row.frame.get();
  const Real rate = row.rate.get();
  const Planar friction = row.friction.get(), slip = row.slip.get();
  Real impulses[N];
  load_impulses(row, impulses);

  ContactLanes contact{};
  contact.gap = INFINITE, contact.level = pair.level;
  contact.partner = pair.shape_b, contact.part = pair.part, contact.normal = frame.z, contact.color = pair.color,
  contact.slipping = row.slipping.get();
  UNROLL for (int i = 0; i < N; ++i) {
    const Mask used = row.point_mass[i].get() > 0.0f;
    contact.points[i] = row.a.get().arm + (row.x[i].get() * frame.x + row.y[i].get() * frame.y);
    contact.gap = min_of(contact.gap, row.gap[i].get());
    contact.normal_forces[i] = rate * impulses[i];
    contact.last_load = max_of(contact.last_load, select(used, rate * coupled(row.coupling, i, impulses), Real(0.0f)));
  }
  // A compliant contact is meant to sag.
  if (uses(f, Feature::COMPLIANCE)) contact.last_load = select(row.spring.get() > 0.0f, Real(0.0f), contact.last_load);
  if (uses(f, Feature::RESISTANCE)) contact.resistance = rate * frame.to_world(row.resistance.get());
  contact.friction = rate * (friction.x * frame.x + friction.y * frame.y);
  contact.twist = rate * (friction.z - pressure_of(row, impulses).moment_of(friction));
  contact.slip = slip.x * frame.x + slip.y * frame.y, contact.twist_slip = slip.z;
  const Real size = min_of(gather(f.surface, pair.shape_a).size, gather(f.surface, pair.shape_b).size);
  contact.substep_rate = demanded_rate(f, row, pair, contact.last_load, size, tile.launch.dt);
  contact.preload = lasting_preload(f, row, pair, contact.last_load, size, tile.launch.dt);
  contact.stiffness = row.stiffness.get();
  const Mask stepped = gather(f.world_step, pair.world).active != 0;
  contact.sensed = int(uses(f, Feature::SENSING));
  scatter(f.contact, tile.contact_of(index), rows.active && stepped, contact);
  if (uses(f, Feature::SENSING))
    scatter(f.contact_load, tile.contact_of(index), rows.active && stepped, mean_load<N>(row, tile.launch.dt));
}

STAGE void remember_contacts(const Fields& f, const Tile& tile, Batch rows) {
  has_patches(row_at(f, rows), rows.active) ? remember<POINTS>(f, tile, rows) : remember<1>(f, tile, rows);
}

DEVICE void link_contacts_of(const Fields& f, const Tile& tile, int shape) {
  const int world = f.shape[shape].world;
  if (!f.world_step[world].active) return;
  int head = -1;
  for (int pair = f.first_pair[tile.placed_of(shape)]; pair >= 0; pair = f.pair[pair].next) {
    if (f.pair[pair].color < 0) continue;
    if (f.pair[pair].kind == PairKind::ASLEEP) {
      f.contact[tile.contact_of(pair)] = f.kept_contact[pair];
      if (f.kept_contact[pair].sensed) f.contact_load[tile.contact_of(pair)] = f.kept_load[pair];
    }
    f.contact[tile.contact_of(pair)].next = head;
    head = tile.contact_of(pair) - f.world[world].first_contact;
  }
  f.first_contact[shape] = head;
}

STAGE void link_contacts(const Fields& f, const Tile& tile, Batch shapes) {
  shapes.index = in_order_of_work(f, tile, shapes.index);
  const Mask has_any =
      gather(f.first_pair, tile.placed_of(shapes.index)) >= 0 || gather(f.first_contact, shapes.index) >= 0;
  for_each_lane(shapes.active && has_any, shapes.index, [&](int shape) { link_contacts_of(f, tile, shape); });
}
