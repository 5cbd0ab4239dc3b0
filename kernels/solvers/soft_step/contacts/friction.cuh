// Coulomb friction of one contact: a force f at the centre of pressure and a twist t about the normal, projected onto
// the ellipsoidal limit surface (Howe and Cutkosky 1996)
//
//   |f|^2 + (t / radius)^2 <= (mu N)^2.
//
// A sticking contact has a friction anchor: it is drawn back by its slip as by a stiff spring, so it cannot creep. One
// cone for the whole patch makes the breakaway force exact, where a cone for each point would give way one by one.
#pragma once
#include "solvers/soft_step/contacts/row.cuh"

struct PlanarDelassus {
  Real xx, yy, xy, zz;
  Real xz, yz;  // couple the force and the twist
};

template <int N> DEVICE PlanarDelassus delassus_at(const Pressure& at, const Sym3& w) {
  if (N == 1) return {w.xx, w.yy, w.xy, w.zz, w.xz, w.yz};
  const Real xz = w.xz - at.y * w.zz, yz = w.yz + at.x * w.zz;
  return {w.xx - at.y * (w.xz + xz), w.yy + at.x * (w.yz + yz), w.xy + (at.x * w.xz - at.y * yz), w.zz, xz, yz};
}

// `velocity` and the result are about the row's origin. With SOFT, slip is pulled back; without, it is only stopped.
template <int N, bool SOFT>
DEVICE Planar project_friction(Row& row, Mask lanes, const Pressure& at, Planar velocity, Planar slip, float meter) {
  const PlanarDelassus w = delassus_at<N>(at, row.planar_delassus.get());
  const Real limit = row.friction_coefficient.get() * at.total, bias = row.bias.get();
  Planar old = row.friction.get();
  if (N > 1) {
    // The centre has moved since the last pass: keep the moment about the origin.
    old.z -= at.moment_of(old);
    velocity = at.motion_here(velocity);
  }

  // The impulse that would make it stick.
  const Planar error = SOFT ? velocity + bias * slip : velocity;
  const Planar kept = SOFT ? (1.0f - CONTACT_LEAK) * old : old;
  const Real scale = 1.0f / (w.xx * w.yy - w.xy * w.xy);
  Planar next{kept.x - (w.yy * error.x - w.xy * error.y) * scale, kept.y - (w.xx * error.y - w.xy * error.x) * scale,
              0.0f};
  const Real spare = limit * limit - (next.x * next.x + next.y * next.y);
  Mask slides = spare < 0.0f, spins = slides;
  if (N > 1) {
    const Real most = at.radius * root(max_of(spare, Real(0.0f)));
    const Real twist = kept.z - (error.z + w.xz * (next.x - old.x) + w.yz * (next.y - old.y)) / w.zz;
    next.z = clamp(twist, -most, most);
    spins = spins || magnitude(twist) >= most;
    // A patch that spins about its normal cannot stick in any direction. One that pivots on a corner can.
    slides = slides || (spins && at.radius * magnitude(velocity.z) > SLIDING_SPEED * meter);
  }

  // Sliding is a projected gradient step, with one gain for all directions. Scaling the sticking impulse instead would
  // leave the force askew to the motion wherever the effective mass is anisotropic.
  if (any(lanes && slides)) {
    const Real gain = 1.0f / max_of(max_of(w.xx, w.yy) + magnitude(w.xy), square(at.radius) * w.zz);
    Planar trial{old.x - gain * velocity.x, old.y - gain * velocity.y, 0.0f};
    if (N > 1) {
      const Real rim = select(at.radius > 0.0f, clamp(old.z / at.radius, -limit, limit), Real(0.0f));
      trial.z = rim - gain * at.radius * velocity.z;
    }
    const Planar limited = min_of(limit / max_of(length(trial), Real(TINY)), Real(1.0f)) * trial;
    next = select(slides, Planar{limited.x, limited.y, at.radius * limited.z}, next);
  }

  // Sliding drags the anchor along, and leaves the spring stretched to the present force.
  const Real stretch = -CONTACT_LEAK / bias;
  row.slip.set(lanes, {select(slides, stretch * (w.xx * next.x + w.xy * next.y), slip.x),
                       select(slides, stretch * (w.xy * next.x + w.yy * next.y), slip.y),
                       N == 1 ? Real(0.0f) : select(spins, stretch * w.zz * next.z, slip.z)});
  if (!SOFT) row.slipping.set(lanes, select(slides, 1, 0));
  if (N > 1) next.z += at.moment_of(next);
  return next;
}
