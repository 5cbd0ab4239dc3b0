// Projects the joints outside the articulations, one colour after another. A joint's locks are solved as one block, and
// its drives and limits feel the inertia that the locks leave them.
#pragma once
#include "maximal/joints.cuh"
#include "solvers/xpbd/tolerances.cuh"

namespace more {
DEVICE bool joint_color(const Fields&, const Tile& tile) { return tile.joint_color < tile.joint_colors; }
}  // namespace more

// A lock asks for speed = share (target - compliance p), where `target` would close its gap. Each iteration adds the
// relaxation's share of what is left. The speed itself is not relaxed, or a joint would yield as far as its lighter
// link does on its own. So at rest, a joint is open by exactly its compliance times its load.
struct Lock {
  Real share, compliance;

  DEVICE Lock(const Fields& f, const Tile& tile, Mask is_angle) {
    const Settings& settings = *f.settings;
    const auto share_of = [&](float relaxation) {
      return 1.0f - raised(1.0f - relaxation, float(min_of(tile.iteration + 1, MOST_RELAXED)));
    };
    share = select(is_angle, share_of(settings.angular_relaxation), share_of(settings.linear_relaxation));
    compliance = select(is_angle, settings.angular_compliance, settings.linear_compliance) *
                 (share / square(solver_counts(f, tile).h));
  }
  DEVICE Real wanted(Real target, Real speed, Real impulse) const {
    return (share * target - speed) - compliance * impulse;
  }
};

DEVICE bool has_compliant_locks(const Fields& f) {
  return f.settings->linear_compliance + f.settings->angular_compliance > 0.0f;
}

// A compliant lock's error is its load, which must not be cut short.
DEVICE Recovery recovery_of(const Fields& f, float limit_recovery) {
  return {1.0f, limit_recovery, has_compliant_locks(f) ? UNLIMITED : MOST_RECOVERY_SPEED};
}

STAGE void linearize_joints(const Fields& f, const Tile& tile, Batch batch) {
  linearize(f, tile, batch, recovery_of(f, 1.0f));
}

STAGE void project_joints(const Fields& f, const Tile& tile, Batch batch) {
  const Int index = gather(f.joint_order, batch.index);
  const Mask chosen = batch.active && gather(f.joint, index).color == tile.joint_color;
  if (!any(chosen)) return;
  const Joints joints(f, index, chosen);
  if (!any(joints.lanes)) return;
  const Delassus w = joints.delassus(f, tile);
  const Spatial twist = joints.relative_twist(f, tile);

  // An LDL^T factorisation, whose pivots are the locks. `shares` is L.
  Spatial jacobian[MOST_JOINT_ROWS];
  Real shares[MOST_JOINT_ROWS][MOST_JOINT_ROWS], coupling[MOST_JOINT_ROWS], pivot[MOST_JOINT_ROWS],
      change[MOST_JOINT_ROWS];
  int count = 0;
  joints.for_each_row([&](int i, Int at, Mask lanes) {
    const JointRowStepLanes step = gather(f.joint_row_step, at);
    const JointRowLanes row = gather(f.joint_row, at);
    const LawLanes law = gather(joint_laws(f), at);
    jacobian[count++] = select(lanes, Spatial{step.linear, step.angular}, zero6());
    const Spatial response = w * jacobian[i];
    const Real alone = dot(jacobian[i], response), speed = dot(jacobian[i], twist) + step.bias;
    const Real before = tile.iteration ? step.impulse : Real(0.0f);
    Real inverse_mass = alone, moved = 0.0f;
    for (int k = 0; k < i; ++k) {
      coupling[k] = dot(jacobian[k], response);
      for (int j = 0; j < k; ++j) coupling[k] -= shares[k][j] * coupling[j];
      shares[i][k] = pivot[k] * coupling[k], inverse_mass -= shares[i][k] * coupling[k],
      moved += coupling[k] * change[k];
    }
    const Lock lock(f, tile, is_angle(row.coordinate));
    const Mask acts = lanes && inverse_mass > max_of(REDUNDANT * alone, Real(LEAST_INVERSE_MASS)),
               locked = acts && row.locked != 0;
    pivot[i] = select(locked, 1.0f / (inverse_mass + lock.compliance), Real(0.0f));
    change[i] = select(locked, pivot[i] * (lock.wanted(law.min_speed, speed, before) - moved), Real(0.0f));
    if (any(acts && !locked))
      change[i] =
          select(acts && !locked, respond(law, (speed + moved) - inverse_mass * before, inverse_mass).impulse - before,
                 change[i]);
  });

  Spatial total = zero6();
  ROLLED for (int i = count - 1; i >= 0; --i) {
    for (int k = 0; k < i; ++k) change[k] -= shares[i][k] * change[i];
    total = total + change[i] * jacobian[i];
    const Mask lanes = joints.lanes && joints.joint.row_count > i;
    const Int at = select(lanes, joints.joint.first_row + i, Int(0));
    JointRowStepLanes step = gather(f.joint_row_step, at);
    step.impulse = (tile.iteration ? step.impulse : Real(0.0f)) + change[i];
    scatter(f.joint_row_step, at, lanes, step);
  }
  ROLLED for (int side = 0; side < 2; ++side) {
    const Int node = side ? joints.step.node_b : joints.step.node_a;
    const Endpoint end = endpoint_of(f, tile, node, side ? joints.step.arm_b : joints.step.arm_a);
    scatter(f.node_twist, node, joints.lanes && node >= 0,
            end.pushed(twist_of(f.node_twist, tile, node), side ? total : -total));
  }
}
