// Rolling and torsional friction: a torque against the relative spin, of at most a length times the normal force.
#pragma once
#include "solvers/soft_step/solve_rows.cuh"

DEVICE bool has_resistance(const Fields& f, const Tile&) { return uses(f, Feature::RESISTANCE); }

STAGE void resist(const Fields& f, const Tile& tile, Batch rows) {
  Row& row = row_at(f, rows);
  const Sides sides(f, tile, row, rows);
  const Vec3 lengths = row.resistance_lengths.get();
  const Mask lanes = sides.lanes && lengths.x + lengths.z > 0.0f;
  if (!any(lanes)) return;
  const Sides::Twists twists = sides.read(velocities(f));
  const Real normal = (has_patches(row, lanes) ? total_impulse<POINTS>(row) : total_impulse<1>(row)).linear.z;
  const Vec3 before = row.resistance.get(),
             wanted = before - row.spin_mass.get() * sides.relative(twists, 1.0f).angular;
  Vec3 after = limit_length(Vec3{wanted.x, wanted.y, 0.0f}, lengths.x * normal);
  after.z = clamp(wanted.z, -lengths.z * normal, lengths.z * normal);
  row.resistance.set(lanes, after);
  sides.apply(twists, lanes, {zero3(), after - before});
}
