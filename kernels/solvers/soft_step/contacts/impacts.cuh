// Impact propagation through clusters of bouncy bodies, by pairwise reflections (as in Smith et al. 2012).
//
// Solved all at once, contacts that were at rest have no speed to return, and Newton's cradle would leave as one lump.
// So before a substep, each contact that hits within it is reflected alone, v' = -e v, in rounds until none does. No
// reflection can gain energy. A hit at the time t changes the velocity at once, and takes t times that change back out
// of the body's travel: its delay. A link has no delay, and so turns back slightly early.
#pragma once
#include "solvers/soft_step/robots/impulses.cuh"
#include "solvers/soft_step/contacts/solve.cuh"

DEVICE bool has_impacts(const Fields& f, const Tile& tile) { return solver_counts(f, tile).impacts; }

namespace more {
DEVICE bool impact(const Fields& f, const Tile& tile) {
  return tile.impact < MOST_IMPACT_ROUNDS && solver_counts(f, tile).last_impact == tile.impact;
}
}  // namespace more

STAGE void clear_delays(const Fields& f, const Tile& tile, Batch bodies) {
  scatter(f.node_delay, tile.node_of(bodies.index), bodies.active, zero6());
  atomic_write(&solver_counts(f, tile).last_impact, 0);
}

// As much friction as stops the sliding, or as the cone allows.
DEVICE Planar impact_friction(const Row& row, Planar velocity, Real normal_impulse) {
  const Sym3 w = row.planar_delassus.get();
  const Planar stopping = (-1.0f / (w.xx * w.yy - w.xy * w.xy)) *
                          Planar{w.yy * velocity.x - w.xy * velocity.y, w.xx * velocity.y - w.xy * velocity.x, 0.0f};
  return min_of(row.friction_coefficient.get() * normal_impulse / max_of(length(stopping), Real(TINY)), Real(1.0f)) *
         stopping;
}

template <int N> DEVICE void reflect_row(const Fields& f, const Tile& tile, Row& row, const Sides& sides, Mask lanes) {
  const Sides::Twists twists = sides.read(velocities(f)), delays = sides.read(f.node_delay);
  // What strikes only something immovable is left to the solver, which takes all of its contacts at once.
  if (!sides.both) lanes = lanes && dot(delays.a, delays.a) > 0.0f;
  const TwistLanes velocity = sides.relative(twists, 1.0f), delay = sides.relative(delays, 0.0f);
  const Real h = 1.0f / row.rate.get();
  Real excess[N], impulses[N] = {}, time = INFINITE;
  UNROLL for (int i = 0; i < N; ++i) {
    const Real gap = max_of(row.gap[i].get() + along_normal<N>(row, i, delay), Real(0.0f));
    const Real opening = along_normal<N>(row, i, velocity);
    const Mask due = gap < magnitude(opening) * h && row.point_mass[i].get() > 0.0f;
    excess[i] = opening + select(due, row.restitution.get() * opening, gap * row.rate.get());
    time = select(due && -opening > f.scene->bounce_threshold, min_of(time, -gap / opening), time);
  }
  if (!any(lanes = lanes && time < INFINITE)) return;
  Vec3 normal = solve_normal_impulses(row, Mask{}, lanes, excess, impulses);
  // Mass splitting makes a body seem lighter than it is, and no later pass would make up for that.
  const Impulse trial = impulse_of(normal, zero3()), in_world = to_world(row.frame.get(), trial);
  const Sides::Twists changes{row.a.get().pushed(zero6(), in_world),
                              sides.both ? row.b.get().pushed(zero6(), -in_world) : zero6()};
  Real expected = 0.0f;
  UNROLL for (int i = 0; i < N; ++i) expected += impulses[i] * coupled(row.coupling, i, impulses);
  const Mask link_a = sides.with_links ? row.link_ref_a.get().axis >= 0 : Mask{},
             link_b = sides.with_links ? row.link_ref_b.get().axis >= 0 : Mask{};
  const Real scale =
      select(link_a || link_b, Real(1.0f), expected / max_of(dot(trial, sides.relative(changes, 0.0f)), Real(TINY)));
  UNROLL for (int i = 0; i < N; ++i) impulses[i] = scale * impulses[i];
  normal = scale * normal;
  Planar sliding = planar_part(velocity) + normal.x * row.normal_to_planar[0].get();
  if (N > 1) sliding += normal.y * row.normal_to_planar[1].get() + normal.z * row.normal_to_planar[2].get();
  const Planar friction = impact_friction(row, sliding, normal.x);
  const Impulse impulse = impulse_of(normal, friction);
  sides.apply(twists, lanes, impulse), sides.forget(lanes, impulse);
  const Impulse late = -max_of(time, LEAST_IMPACT_DELAY * h) * to_world(row.frame.get(), impulse);
  scatter(f.node_delay, row.a.get().node, lanes && !link_a, row.a.get().pushed(delays.a, late));
  if (sides.both) scatter(f.node_delay, row.b.get().node, lanes && !link_b, row.b.get().pushed(delays.b, -late));
  if (uses(f, Feature::SENSING)) sum_impulses(row, lanes, impulses, friction);
  atomic_write(&solver_counts(f, tile).last_impact, tile.impact + 1);
}

STAGE void reflect(const Fields& f, const Tile& tile, Batch rows) {
  Row& row = row_at(f, rows);
  const Sides sides(f, tile, row, rows);
  const PairLanes pair = gather(f.pair, gather(f.row_pair, rows.index));
  // A link's impacts with the ground are no part of a cluster: its whole robot takes them.
  const Mask links = has(pair.flags, BodyFlag::LINK);
  const auto contacts = [&](Int node) { return neighbours_of(f, node) + select(links, Int(0), obstacles_of(f, node)); };
  const Mask lanes = sides.lanes && row.restitution.get() > 0.0f && !is_direct(pair) &&
                     contacts(pair.owner_a) + contacts(select(pair.node_b < 0, pair.owner_a, pair.owner_b)) > 2;
  if (any(lanes))
    has_patches(row, lanes) ? reflect_row<POINTS>(f, tile, row, sides, lanes)
                            : reflect_row<1>(f, tile, row, sides, lanes);
}

// The solver goes on from where the delays put the bodies, so it finds no hit that the reflections have not.
STAGE void delay_gaps(const Fields& f, const Tile& tile, Batch rows) {
  Row& row = row_at(f, rows);
  const Sides sides(f, tile, row, rows);
  const TwistLanes delay = sides.relative(sides.read(f.node_delay), 0.0f);
  const bool patches = has_patches(row, sides.lanes);
  for (int i = 0; i < (patches ? POINTS : 1); ++i)
    row.gap[i].set(sides.lanes,
                   row.gap[i].get() + (patches ? along_normal<POINTS>(row, i, delay) : along_normal<1>(row, i, delay)));
}

STAGE void finish_impacts(const Fields& f, const Tile& tile, Batch slots) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  if (!any(takes_substep(robots, tile))) return;
  if (const Mask changed = flush_impulses(robots); any(changed)) store_link_velocities(f, tile, robots, changed);
}
