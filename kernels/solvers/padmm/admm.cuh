// Proximal ADMM on the dual problem (Carpentier et al. 2024; Tsounis et al. 2025). With u the rows' speeds, s De
// Saxce's correction and P the penalties, an iteration finds
//
//   x = y + P (z - u(x) - s),           the impulses that the bodies get, by one linear solve;
//   y, z = prox(x - P z),               the nearest impulses and speeds that obey each row's law.
//
// Its residuals are x - y (primal), u + s - z (dual), and x . z in each cone (complementarity). Nesterov's acceleration
// extrapolates y and z, and starts again whenever their combined change fails to fall (Goldstein et al. 2014).
//
// ADMM is quick only if each penalty suits its row: stiff where the speed is held, and soft where the impulse is. The
// warm start tells which, so one factorisation serves a step in which little changes. A world that has not converged
// after some iterations moves its penalties towards what they have shown, and is factorised again.
#pragma once
#include "solvers/padmm/contacts.cuh"
#include "solvers/padmm/factorization.cuh"

struct Residuals {
  Real primal, dual, complementarity;
  Real combined;

  // What rounding may have caused counts as none. A NaN stays.
  DEVICE static Real add(Real& greatest, Mask lanes, Real error, Real noise) {
    const Real own = max_of(magnitude(error) - noise, Real(0.0f)) + (error - error);
    greatest = select(lanes && !(own <= greatest) && greatest == greatest, own, greatest);
    return own;
  }
  // 1 at the tolerances.
  DEVICE Real measure(const Settings& settings) const {
    return max_of(max_of(primal / settings.primal_tolerance, dual / settings.dual_tolerance),
                  complementarity / settings.complementarity_tolerance) +
           0.0f * (primal + dual + complementarity);
  }
};

DEVICE Mask acts(const Row& row) { return row.inverse_mass.get() > LEAST_INVERSE_MASS; }

DEVICE void move_to(Row& row, Real y, Real z, Mask lanes, Residuals& residuals) {
  const Real y_moved = square(y - row.y_ahead.get()), z_moved = square(z - row.z_ahead.get());
  row.y_moved.set(MOVES_KEPT * row.y_moved.get() + y_moved), row.z_moved.set(MOVES_KEPT * row.z_moved.get() + z_moved);
  residuals.combined += select(lanes, y_moved / row.penalty.get() + z_moved * row.penalty.get(), Real(0.0f));
  row.y_change.set(y - row.y.get()), row.z_change.set(z - row.z.get()), row.y.set(y), row.z.set(z);
}

// The penalty that suits a law of this slope.
DEVICE Real penalty_for(const Row& row, Real slope, float stiffest) {
  const Real mass = 1.0f / row.inverse_mass.get();
  return clamp(slope, SOFTEST * mass, stiffest * mass);
}

// Rounding and drift make redundant locks disagree a little. Their impulses would then strain against each other ever
// more, and move nothing. So a lock whose error no longer changes takes back what it has gained by that, and accepts
// its speed.
DEVICE void excuse_redundant_lock(LawRow& row, Mask lanes) {
  LawLanes law = row.law.get();
  const Real speed = row.speed.get(), error = speed - law.min_speed;
  lanes = lanes && law.min_speed == law.max_speed && row.lags.get() != 0 &&
          magnitude(speed - row.last_speed.get()) < STALLED * magnitude(error);
  row.gain.set(row.gain.get() + row.penalty.get()), row.last_speed.set(speed);
  if (!any(lanes)) return;
  row.y.set(lanes, row.y.get() - (row.gain.get() / row.penalty.get()) * (row.x.get() - row.y_ahead.get()));
  row.z.set(lanes, speed), row.gain.set(lanes, 0.0f), row.excused.set(lanes, row.excused.get() + error);
  law.min_speed = law.max_speed = speed, row.law.set(lanes, law);
}

// A speed that is held counts as met within half the tolerance, or redundant rows would strain against each other.
// Where a law is linear and its slope is the penalty, the linear solve has been exact, and is taken as it is.
DEVICE void project_law(const Settings& settings, LawRow& row, Mask lanes, Residuals& residuals) {
  const LawLanes law = row.law.get();
  const Real x = row.x.get(), u = row.speed.get(), w = row.inverse_mass.get();
  const Mask locked = law.min_speed == law.max_speed;
  Real y = x, z = law.min_speed, primal = 0.0f, dual = u - z, primal_noise = 0.0f, dual_noise = row.noise.get();
  Mask held = locked, is_exact{};
  if (any(lanes && !locked)) {
    const Outcome near = nearest_to(law, x, u, w, row.penalty.get() * w > 1.0f);
    held = locked || near.is_held();
    const Real lawful = near.impulse + near.slope * (near.speed - u);
    // The distance from the law is taken along the impulse or along the speed, whichever is the shorter way. A light
    // body feels the least impulse, so the first also counts as the speed that it would give.
    const Mask steep = !held && near.slope > 1.0f, flat = !held && !steep;
    primal_noise =
        ROUNDING * (magnitude(law.impulse) + magnitude(x) * (1.0f + w * near.slope)) + near.slope * row.noise.get();
    primal = select(flat, x - lawful, primal), primal_noise = select(held, Real(0.0f), primal_noise);
    dual = select(locked, dual, select(held, u - near.speed, select(steep, (x - lawful) / near.slope, w * primal)));
    dual_noise += select(steep, ROUNDING * magnitude(x) / near.slope, w * primal_noise);
    row.pivots.set(!locked && !(near.slope == row.slope.get()), 1), row.slope.set(!locked, near.slope);
    is_exact = !held && near.slope <= row.penalty.get() && row.penalty.get() == penalty_for(row, near.slope, STIFFEST);
    y = select(is_exact, lawful, y), z = select(is_exact, u, select(locked, z, near.speed));
    if (const Mask general = lanes && !held && !is_exact; any(general)) {
      const Real give = 1.0f / row.penalty.get();
      const Outcome next = respond(law, row.z_ahead.get() - give * x, give);
      y = select(general, next.impulse, y), z = select(general, next.speed, z);
    }
  }
  Residuals::add(residuals.primal, lanes, primal, primal_noise);
  row.lags.set(select(Residuals::add(residuals.dual, lanes, dual, dual_noise) > settings.dual_tolerance, 1, 0));
  const Real slack = row.noise.get() + 0.5f * settings.dual_tolerance;
  move_to(row, y, select(held, clamp(u, z - slack, z + slack), z), lanes && !is_exact, residuals);
  row.y_change.set(is_exact || locked, 0.0f), row.z_change.set(is_exact || held, 0.0f);
}

DEVICE Vec3 vector_of(const Cone& cone, Column<Real> Row::* member) {
  return {(cone.rows[0].*member).get(), (cone.rows[1].*member).get(), (cone.rows[2].*member).get()};
}
DEVICE Real planar_length(Vec3 a) { return root(square(a.x) + square(a.y)); }

// Adding this to the normal speed turns Coulomb's law into a complementarity between a cone and its dual.
DEVICE Real de_saxce(const Cone& cone, Vec3 speed) {
  return select(cone.resists.get() != 0, Real(0.0f), cone.friction.get() * planar_length(speed));
}

struct Projection {
  Vec3 point;
  Mask is_inside, is_zero;
};

// `load` is the normal impulse of the whole contact, for one that resists rolling.
DEVICE Projection project_onto(const Cone& cone, Vec3 a, Real load) {
  const Real friction = cone.friction.get(), across = planar_length(a);
  const Mask resists = cone.resists.get() != 0;
  const Real normal = max_of((a.z + friction * across) / (1.0f + square(friction)), Real(0.0f));
  const Real radius = friction * select(resists, load, max_of(a.z, normal)), most = cone.spin_friction.get() * load;
  const Mask within = across <= friction * select(resists, load, a.z);
  const Real share = select(within, Real(1.0f), min_of(radius / max_of(across, Real(TINY)), Real(1.0f)));
  const Mask is_inside = within && ((resists && magnitude(a.z) <= most) || (!resists && a.z > 0.0f));
  const Vec3 point{share * a.x, share * a.y, select(resists, clamp(a.z, -most, most), select(is_inside, a.z, normal))};
  return {point, is_inside, length_squared(point) == 0.0f};
}

DEVICE void project_cone(Cone& cone, Mask lanes, Real& load, Residuals& residuals) {
  const Vec3 x = vector_of(cone, &Row::x), ahead = vector_of(cone, &Row::z_ahead);
  const Real penalty = cone.rows[2].penalty.get();
  const Mask resists = cone.resists.get() != 0;
  load = select(cone.is_first.get() != 0, Real(0.0f), load);
  const Projection y = project_onto(cone, x - penalty * ahead, load);
  load += select(lanes, y.point.z, Real(0.0f));
  const Vec3 z = select(y.is_inside, zero3(), ahead + (1.0f / penalty) * (y.point - x));
  Vec3 speed = vector_of(cone, &Row::speed);
  speed.z += cone.rows[2].compliance.get() * x.z + de_saxce(cone, z);

  const Real primal = greatest(magnitudes(x - y.point)), dual = greatest(magnitudes(speed - z));
  const Real noise = greatest(vector_of(cone, &Row::noise)) + ROUNDING * length(z);
  Residuals::add(residuals.primal, lanes, primal + 0.0f * dot(x, x), ROUNDING * length(x));
  Residuals::add(residuals.dual, lanes, dual, noise);
  Residuals::add(residuals.complementarity, lanes && !resists, dot(x, z), length(x) * noise);
  cone.is_inside.set(select(y.is_inside, 1, 0)), cone.is_zero.set(select(y.is_zero, 1, 0));
  UNROLL for (int k = 0; k < 3; ++k) move_to(cone.rows[k], component(y.point, k), component(z, k), lanes, residuals);
}

// Without preconditioning, every row counts as light as the lightest of its world.
DEVICE void share_scale(const Problem& problem) {
  Real most = 0.0f;
  problem.for_each_row(
      [&](const Row& row, Mask lanes) { most = select(lanes, max_of(most, row.inverse_mass.get()), most); });
  problem.for_each_row([&](Row& row, Mask) { row.inverse_mass.set(acts(row), most); });
}

// Puts y and z on each law, chooses the penalties, and gives the bodies the warm start's impulses.
SLOW_PATH void start_iterations(const Fields& f, const Problem& problem) {
  const bool is_warm = f.settings->warm_start != WarmStart::NONE;
  if (!f.settings->preconditions) share_scale(problem);
  for (int i = 0; i < problem.rows; ++i) {
    LawRow& row = problem.row[i];
    const Real w = row.inverse_mass.get(), last = is_warm ? row.y.get() : Real(0.0f);
    const LawLanes law = row.law.get();
    const Mask locked = law.min_speed == law.max_speed;
    row.slope.set(INFINITE), row.pivots.set(0), row.gain.set(0.0f), row.last_speed.set(INFINITE), row.excused.set(0.0f);
    row.y.set(last), row.z.set(law.min_speed), row.penalty.set(LOCK_STIFFNESS / w);
    if (!any(problem.has_row(i) && !locked)) continue;
    const Outcome near = respond(law, row.speed.get() - w * last, w);
    row.slope.set(!locked, near.slope), row.y.set(!locked, near.impulse), row.z.set(!locked, near.speed);
    row.penalty.set(!locked, penalty_for(row, near.slope, STIFFEST)),
        row.penalty.set(!locked && near.is_held(), STICKING_STIFFNESS / w);
  }
  Real load = 0.0f;
  for (int i = 0; i < problem.cones; ++i) {
    Cone& cone = problem.cone[i];
    const Real w = cone.rows[2].inverse_mass.get(), known = is_warm ? cone.last_stiffness.get() : Real(0.0f);
    load = select(cone.is_first.get() != 0, Real(0.0f), load);
    const Vec3 y = project_onto(cone, is_warm ? vector_of(cone, &Row::y) : zero3(), load).point,
               speed = vector_of(cone, &Row::speed);
    load += y.z;
    const Mask loaded = length_squared(y) > 0.0f, opens = !loaded && speed.z > 0.0f;
    const Mask slides = planar_length(y) >= SLIPPING * cone.friction.get() * y.z && cone.resists.get() == 0;
    const Vec3 z = select(opens || slides,
                          Vec3{speed.x, speed.y, select(opens, speed.z, Real(0.0f)) + de_saxce(cone, speed)}, zero3());
    const Real stiffness =
        select(opens, Real(SOFTEST),
               select(loaded && known > 0.0f, known, select(loaded && !slides, STICKING_STIFFNESS, FIRST_STIFFNESS)));
    UNROLL for (int k = 0; k < 3; ++k) cone.rows[k].y.set(component(y, k)), cone.rows[k].z.set(component(z, k)),
        cone.rows[k].penalty.set(stiffness / w);
  }
  problem.for_each_row([](Row& row, Mask) {
    row.y.set(!acts(row), 0.0f), row.z.set(!acts(row), 0.0f), row.penalty.set(!acts(row), 0.0f);
    row.x.set(row.y.get()), row.y_change.set(0.0f), row.z_change.set(0.0f), row.y_moved.set(0.0f),
        row.z_moved.set(0.0f);
    row.best_impulse.set(0.0f), row.best_speed.set(row.speed.get());
  });
  for (int i = 0; i < problem.bodies; ++i)
    problem.body[i].change.set(zero6()), problem.body[i].work.set(zero6()), problem.body[i].best.set(zero6());
  problem.apply_impulses();
  problem.apply_work([](Row& row, Real change) { row.speed.set(row.speed.get() + change); });
}

SLOW_PATH Residuals iterate(const Settings& settings, const Problem& problem, const Real& momentum) {
  const auto aim = [&](Row& row, Real correction) {
    const Real penalty = row.penalty.get();
    const Real x = (row.y_ahead.get() + penalty * ((row.z_ahead.get() - correction) - row.speed.get())) /
                   (1.0f + penalty * row.compliance.get());
    row.x.set(select(acts(row), x, Real(0.0f)));
  };
  problem.for_each_row([&](Row& row, Mask) {
    row.y_ahead.set(row.y.get() + momentum * row.y_change.get()),
        row.z_ahead.set(row.z.get() + momentum * row.z_change.get());
  });
  for (int i = 0; i < problem.rows; ++i) aim(problem.row[i], 0.0f);
  for (int i = 0; i < problem.cones; ++i) {
    Cone& cone = problem.cone[i];
    aim(cone.rows[0], 0.0f), aim(cone.rows[1], 0.0f), aim(cone.rows[2], de_saxce(cone, vector_of(cone, &Row::z_ahead)));
  }
  // The right side is what the bodies lack of these impulses, so each solve also mends the rounding of those before.
  for (int i = 0; i < problem.bodies; ++i) problem.body[i].work.set(-problem.body[i].change.get());
  problem.apply_impulses();
  substitute(problem);
  problem.apply_work([](Row& row, Real change) {
    row.speed.set(row.speed.get() + change), row.x.set(row.x.get() - row.weight() * change);
  });

  Residuals residuals{0.0f, 0.0f, 0.0f, 0.0f};
  for (int i = 0; i < problem.rows; ++i) {
    LawRow& row = problem.row[i];
    const Mask lanes = problem.has_row(i) && !problem.is_terms(i) && acts(row);
    project_law(settings, row, lanes, residuals);
    if (!any(lanes && problem.may_loop)) continue;
    excuse_redundant_lock(row, lanes && problem.may_loop);
    Residuals::add(residuals.dual, lanes, row.excused.get(), MOST_EXCUSED);
  }
  Real load = 0.0f;
  for (int i = 0; i < problem.cones; ++i)
    project_cone(problem.cone[i], problem.has_cone(i) && acts(problem.cone[i].rows[2]), load, residuals);
  return residuals;
}

DEVICE Real secant_of(Real y_moved, Real z_moved) { return root((y_moved + TINY) / (z_moved + TINY)); }

// A row that is held gets stiffer only if it lags. A cone that slides balances the changes of its impulse and its
// speed.
SLOW_PATH void reweigh(const Problem& problem, const Mask& lanes, float most) {
  const auto move = [&](Row& row, Mask chosen, Real wanted) {
    row.penalty.set(chosen && acts(row), clamp(wanted, (1.0f / most) * row.penalty.get(), most * row.penalty.get()));
    row.y_moved.set(0.0f), row.z_moved.set(0.0f);
  };
  for (int i = 0; i < problem.rows; ++i) {
    LawRow& row = problem.row[i];
    const Mask pivots = row.pivots.get() != 0;
    const Real slope = select(pivots, secant_of(row.y_moved.get(), row.z_moved.get()), row.slope.get());
    move(row, lanes && (slope < INFINITE || row.lags.get() != 0), penalty_for(row, slope, STIFFEST));
    row.pivots.set(0);
  }
  for (int i = 0; i < problem.cones; ++i) {
    Cone& cone = problem.cone[i];
    const Real secant = secant_of(dot(vector_of(cone, &Row::y_moved), splat<Real>(1.0f)),
                                  dot(vector_of(cone, &Row::z_moved), splat<Real>(1.0f)));
    const Real slope =
        select(cone.is_zero.get() != 0, Real(0.0f), select(cone.is_inside.get() != 0, Real(INFINITE), secant));
    UNROLL for (Row& row : cone.rows) move(row, lanes, penalty_for(row, slope, STIFFEST_CONE));
  }
}

DEVICE void keep_best(const Problem& problem, Mask lanes) {
  problem.for_each_row([&](Row& row, Mask) {
    row.best_impulse.set(lanes && acts(row), row.y.get()), row.best_speed.set(lanes, row.speed.get());
  });
  for (int i = 0; i < problem.bodies; ++i) problem.body[i].best.set(lanes, problem.body[i].change.get());
}

// Each world stops by itself, and keeps the iterate that came nearest to the tolerances.
DEVICE ConvergenceLanes converge(const Fields& f, Problem& problem) {
  const Settings& settings = *f.settings;
  Mask lanes = problem.lanes && problem.row_count + problem.survey.cone_count > 0;
  ConvergenceLanes outcome{0, 0, 0.0f, 0.0f, 0.0f, 0};
  start_iterations(f, problem);
  Real best = INFINITE, last = INFINITE, pace = 1.0f, momentum = 0.0f;
  float reweighing = FIRST_REWEIGHING;
  for (int iteration = 0; iteration < settings.iterations && any(lanes); ++iteration) {
    if (iteration % ITERATIONS_PER_FACTORIZATION == 0) {
      if (iteration)
        reweigh(problem, lanes, reweighing), reweighing = max_of(root(reweighing * LAST_REWEIGHING), LAST_REWEIGHING);
      factorize(problem);
      outcome.factorizations = outcome.factorizations + select(lanes, 1, 0), last = INFINITE, pace = 1.0f,
      momentum = 0.0f;
    }
    const Residuals residuals = iterate(settings, problem, momentum);
    const Real measure = residuals.measure(settings);
    const Mask better = lanes && measure < best;
    if (any(better)) keep_best(problem, better);
    best = select(better, measure, best), outcome.iterations = outcome.iterations + select(lanes, 1, 0);
    outcome.primal_residual = select(better, residuals.primal, outcome.primal_residual);
    outcome.dual_residual = select(better, residuals.dual, outcome.dual_residual);
    outcome.complementarity_residual = select(better, residuals.complementarity, outcome.complementarity_residual);
    lanes = lanes && !(measure <= 1.0f);
    if (!settings.accelerates) continue;
    const Mask falls = residuals.combined < RESTART * last;
    const Real next = select(falls, 0.5f * (1.0f + root(1.0f + 4.0f * square(pace))), Real(1.0f));
    momentum = select(falls, (pace - 1.0f) / next, Real(0.0f)), pace = next, last = residuals.combined;
  }
  outcome.has_failed = select(lanes, 1, 0);
  return outcome;
}
