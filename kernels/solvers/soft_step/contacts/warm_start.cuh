// Warm starting (Catto 2005): a row starts from the forces of the last step's contact, times the new substep.
#pragma once
#include "collision/contact_cache.cuh"
#include "solvers/soft_step/contacts/row.cuh"

// Each point of the last step hands its force to the nearest point of this one, which needs no feature IDs.
template <int N> DEVICE void inherit_impulses(Row& row, const ContactLanes& last, const ContactHistoryLanes& history,
                                              Mask known, const Vec3 (&points)[N], const Mask (&used)[N], Real h) {
  Real impulses[N] = {};
  UNROLL for (int old = 0; old < POINTS; ++old) {
    const Int heir = nearest_point(points, used, last.points[old]);
    UNROLL for (int i = 0; i < N; ++i) impulses[i] +=
        select(known && used[i] && heir == i, h * last.normal_forces[old], Real(0.0f));
  }
  UNROLL for (int i = 0; i < N; ++i) row.impulse[i].set(impulses[i]);

  const Basis frame = row.frame.get();
  const Mask twists = known && row.count.get() > 1;
  const Vec3 friction = select(known, h * frame.to_local(last.friction), zero3());
  const Vec3 slip = select(known, frame.to_local(history.slip), zero3());
  const Real twist = select(twists, h * history.twist, Real(0.0f));
  row.friction.set({friction.x, friction.y, twist + pressure_of(row, impulses).moment_of(friction)});
  row.slip.set({slip.x, slip.y, select(twists, history.twist_slip, Real(0.0f))});
}

DEVICE void set_stiffness(Row& row, const ContactHistoryLanes& last, Mask known, Mask expects_load, Real dt) {
  const Real rate = row.rate.get(), stiffness = followed_stiffness(last.stiffness, known, rate, dt);
  row.stiffness.set(stiffness);
  // If a contact expects a load, its first load counts at once, or its extra substeps would be taken away again.
  row.last_load.set(select(known, last.last_load, select(expects_load, INFINITE, 0.0f)));
  row.last_rate.set(select(known, last.substep_rate, Real(0.0f)));
  row.preload.set(select(known, last.preload / rate, Real(0.0f)));
  row.bias.set(CONTACT_LEAK * stiffness * stiffness / rate);
}
