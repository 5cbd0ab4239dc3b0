// A contact's constraint row: up to four normal constraints, and three of friction. Everything is in the contact's
// frame, whose z is the normal from b to a, and about the middle of its points. Velocities are a's relative to b's, and
// impulses act on a.
#pragma once
#include "solvers/soft_step/coloring.cuh"
#include "solvers/soft_step/endpoint.cuh"

DEVICE int symmetric(int i, int j) { return Delassus::place(i, j); }

// Three numbers in the plane of contact: along x, along y, and about z.
using Planar = Vec3;
DEVICE Planar planar_part(const TwistLanes& twist) { return {twist.linear.x, twist.linear.y, twist.angular.z}; }

// What the passes over single points use comes first, so that they read one run of memory.
struct Row {
  Column<Int> count, substeps;
  Column<Real> rate, bias;  // of substeps; see set_stiffness
  Column<Basis> frame;
  Column<Endpoint> a, b;
  Column<Sym3> planar_delassus;
  Column<Real> friction_coefficient;
  Column<Planar> friction;
  Column<Planar> slip;  // of the surfaces since they stuck, at the centre of pressure
  Column<Vec3> surface_velocity,
      surface_change;  // the surfaces' own velocity at the start of the step, and what each substep adds to it
  Column<Real> surface_spin;
  Column<Int> slipping;
  Column<Real> max_depenetration_speed;
  Column<Real> preload;  // as a change of speed in a substep; see lasting_preload

  Column<Planar> normal_to_planar[3];  // what the normal impulse and its two moments do to the planar velocity
  Column<Real> gap[POINTS], impulse[POINTS];
  Column<Real> point_mass[POINTS];    // 1 / K_ii; zero for an empty slot
  Column<Real> coupling[10];          // K: what an impulse at one point does to the velocity of another
  Column<Real> pseudo_inverse[10];    // of K
  Column<Real> spread, even_spread;   // see spread_of
  Column<Real> x[POINTS], y[POINTS];  // a point's velocity along the normal is v_z + y w_x - x w_y

  Column<TwistLanes> carried;              // the twist of an immovable b
  Column<LinkRef> link_ref_a, link_ref_b;  // set only in a tile with robots
  Column<Real> stiffness;
  Column<Real> restitution, closing_acceleration, rebound[POINTS];
  Column<Real> spring, compliance[POINTS];  // see add_compliance
  Column<Vec3> resistance, rolling_coefficients, spin_mass;
  Column<Real> last_load, last_rate;                  // see requested_rate
  Column<Real> collapse;                              // the gap below which the step is solved again
  Column<Real> impulse_sum[POINTS], friction_sum[2];  // over the step, if contacts are sensed
};

DEVICE Row& row_at(const Fields& f, Batch rows) { return lane_major<Row, ROW_WIDTH>(f.row, rows.first); }

// Batches of single points are common, and skip the other slots. Empty slots must therefore change nothing.
DEVICE bool has_patches(const Row& row, Mask lanes) { return any(lanes && row.count.get() > 1); }

template <int N> DEVICE Real along_normal(const Row& row, int i, const TwistLanes& twist) {
  if (N == 1) return twist.linear.z;
  return twist.linear.z + (row.y[i].get() * twist.angular.x - row.x[i].get() * twist.angular.y);
}

// The sum of impulses at the points, and their moments about x and y.
template <int N> DEVICE Vec3 resultant(const Row& row, const Real (&impulses)[N]) {
  Vec3 sum{impulses[0], 0.0f, 0.0f};
  if (N == 1) return sum;
  UNROLL for (int i = 0; i < N; ++i) {
    if (i) sum.x += impulses[i];
    sum.y += row.y[i].get() * impulses[i], sum.z -= row.x[i].get() * impulses[i];
  }
  return sum;
}

template <int N> DEVICE Real coupled(const Column<Real> (&matrix)[10], int i, const Real (&values)[N]) {
  Real sum = matrix[symmetric(i, 0)].get() * values[0];
  UNROLL for (int j = 1; j < N; ++j) sum += matrix[symmetric(i, j)].get() * values[j];
  return sum;
}

DEVICE Impulse impulse_of(Vec3 normal, Planar friction) {
  return {{friction.x, friction.y, normal.x}, {normal.y, normal.z, friction.z}};
}

// The centre of pressure and the mean radius of the normal impulses. Friction acts there.
struct Pressure {
  Real total, x, y, radius;

  DEVICE Real moment_of(Planar friction) const { return x * friction.y - y * friction.x; }
  DEVICE Planar motion_here(Planar motion) const {
    return {motion.x - y * motion.z, motion.y + x * motion.z, motion.z};
  }
};

template <int N> DEVICE Pressure pressure_of(const Row& row, const Real (&impulses)[N]) {
  if (N == 1) return {impulses[0], 0.0f, 0.0f, 0.0f};
  const Vec3 sum = resultant(row, impulses);
  const Real scale = 1.0f / max_of(sum.x, Real(TINY)), x = -sum.z * scale, y = sum.y * scale;
  Real spread = 0.0f;
  UNROLL for (int i = 0; i < N; ++i) spread += impulses[i] * (square(row.x[i].get() - x) + square(row.y[i].get() - y));
  // Each of several patches under one face puts its load nearest the centre of mass, but the whole face is loaded.
  const Real even = row.even_spread.get();
  return {sum.x, x, y,
          root(select(even > 0.0f, even + MEAN_RADIUS_SQUARED * (x * x + y * y),
                      square(row.spread.get()) * (spread * scale)))};
}

template <int N> DEVICE void load_impulses(const Row& row, Real (&impulses)[N]) {
  UNROLL for (int i = 0; i < N; ++i) impulses[i] = row.impulse[i].get();
}
