// Inverse kinematics by damped least squares within joint limits. The lanes try different starts, and the first that
// succeeds counts, so their number does not matter.
#pragma once
#include "motion/clearance.cuh"

// From 0 to 1, by the finaliser of MurmurHash3.
DEVICE float drawn(unsigned seed, unsigned count) {
  unsigned bits = seed * 0x9e3779b9u + count * 0x7f4a7c15u + 0x165667b1u;
  bits = (bits ^ bits >> 16) * 0x85ebca6bu, bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
  return float((bits ^ bits >> 16) >> 8) * (1.0f / (1 << 24));
}

// A share of a joint's range, or of the part of a wide one that is around `near`.
DEVICE float within_range(const Chain& chain, int j, float near, float share) {
  const float low = max_of(chain.lower[j], min_of(near - 0.5f * WIDEST_RANGE, chain.upper[j] - WIDEST_RANGE));
  return low + share * (min_of(chain.upper[j], low + WIDEST_RANGE) - low);
}

class Reaching {
 public:
  DEVICE explicit Reaching(const Chain& chain_) : chain(chain_), has_turn(chain.motion.target_size == 7) {}

  DEVICE void measure(const float* target) {
    const ChainFrame tool = chain.differentiate(qpos, columns);
    error[0] = Vec3{target[0], target[1], target[2]} - tool.position, error[1] = zero3();
    if (has_turn)
      error[1] = rotation_vector(Quat{{target[3], target[4], target[5]}, target[6]} * inverse(tool.rotation));
    cost = length_squared(error[0]) + length_squared(error[1]);
  }
  DEVICE Mask is_met() const {
    return length(error[0]) <= chain.motion.position_tolerance && length(error[1]) <= chain.motion.rotation_tolerance;
  }

  // qpos + J' (J J' + damping^2 I)^-1 error, after a pull towards the posture, which that partly takes back. Joints
  // that would pass a limit stop there, and the others are solved again. Clipping alone would stall.
  SLOW_PATH void step(Mask lanes, const float* posture) {
    const Real damping = chain.motion.damping > 0.0f ? Real(square(chain.motion.damping)) : DAMPING_PER_ERROR * cost;
    Real moved[MOST_JOINTS], free[MOST_JOINTS];
    for (int j = 0; j < chain.joints; ++j)
      moved[j] = posture ? POSTURE_PULL * (posture[j] - qpos[j]) : Real(0.0f), free[j] = 1.0f;
    ROLLED for (int pass = 0; pass < 2; ++pass) {
      Real force[6];
      solve(moved, free, damping, force);
      for (int j = 0; j < chain.joints; ++j) {
        const Real along =
            dot(columns[j][0], {force[0], force[1], force[2]}) + dot(columns[j][1], {force[3], force[4], force[5]});
        const Real wanted = qpos[j] + moved[j] + free[j] * along,
                   bounded = clamp(wanted, chain.lower[j], chain.upper[j]);
        if (pass) {
          qpos[j] = select(lanes && is_finite(wanted), bounded, qpos[j]);
        } else {
          free[j] = select(wanted == bounded, 1.0f, 0.0f),
          moved[j] = select(wanted == bounded, moved[j], bounded - qpos[j]);
        }
      }
    }
  }

  Real qpos[MOST_JOINTS], cost;
  Vec3 error[2];

 private:
  // By LDL'. The damping is at least what keeps a singular arm's matrix definite in single precision.
  DEVICE void solve(const Real* moved, const Real* free, Real damping, Real (&force)[6]) const {
    Real matrix[6][6] = {}, trace = 0.0f;
    Vec3 left[2] = {error[0], error[1]};
    for (int j = 0; j < chain.joints; ++j) {
      const Vec3 linear = columns[j][0], angular = has_turn ? columns[j][1] : zero3();
      const Real column[6] = {linear.x, linear.y, linear.z, angular.x, angular.y, angular.z};
      left[0] -= moved[j] * linear, left[1] -= moved[j] * angular;
      UNROLL for (int r = 0; r < 6; ++r) {
        UNROLL for (int c = 0; c <= r; ++c) matrix[r][c] += (free[j] * column[r]) * column[c];
      }
    }
    const Real wanted[6] = {left[0].x, left[0].y, left[0].z, left[1].x, left[1].y, left[1].z};
    UNROLL for (int r = 0; r < 6; ++r) trace += matrix[r][r];
    damping = max_of(damping, LEAST_DAMPING * trace + square(LEAST_DAMPING));
    Real pivots[6], per_pivot[6];
    UNROLL for (int r = 0; r < 6; ++r) {
      force[r] = wanted[r], pivots[r] = matrix[r][r] + damping;
      UNROLL for (int c = 0; c < r; ++c) {
        UNROLL for (int k = 0; k < c; ++k) matrix[r][c] -= matrix[r][k] * matrix[c][k] * pivots[k];
        const Real factor = matrix[r][c] * per_pivot[c];
        pivots[r] -= factor * matrix[r][c], matrix[r][c] = factor, force[r] -= factor * force[c];
      }
      pivots[r] = max_of(pivots[r], 0.5f * damping), per_pivot[r] = 1.0f / pivots[r];
    }
    UNROLL for (int r = 5; r >= 0; --r) {
      force[r] = force[r] * per_pivot[r];
      UNROLL for (int k = r + 1; k < 6; ++k) force[r] -= matrix[k][r] * force[k];
    }
    if (!has_turn) force[3] = force[4] = force[5] = 0.0f;
  }

  const Chain& chain;
  bool has_turn;
  Vec3 columns[MOST_JOINTS][2];
};

// Each of a query's `count` targets is sought from the solution of the one before. A result is the first that meets its
// target and is clear, or else the closest. `details` get its distance and its angle.
STAGE void solve_inverse(const Fields& f, const Tile&, int query) {
  const Chain chain(f, query);
  const MotionJob& motion = chain.motion;
  const float* start = chain.request.starts + uint64(query) * chain.joints;
  const float* posture = chain.request.postures ? chain.request.postures + uint64(query) * chain.joints : nullptr;
  const int pulled = posture ? motion.iterations : 0;
  Clearance clearance(f, chain);
  Reaching reaching(chain);
  for (uint64 at = uint64(query) * motion.count; at < uint64(query + 1) * motion.count; ++at) {
    const float* target = chain.request.goals + at * motion.target_size;
    float *result = chain.request.results + at * chain.joints, least = INFINITE;
    int outcome = Verdict::OUT_OF_REACH;
    for (int first = 0; first <= motion.restarts && outcome != Verdict::FOUND; first += LANES) {
      for (int j = 0; j < chain.joints; ++j) {
        bool moves_tool = false;
        for (int i = 0; i < motion.axes; ++i) moves_tool |= chain.request.axes[i].column == j;
        float values[LANES];
        for (int i = 0; i < LANES; ++i)
          values[i] = first + i && first + i <= motion.restarts && moves_tool
                          ? within_range(chain, j, start[j], drawn(first + i, j))
                          : clamp(start[j], chain.lower[j], chain.upper[j]);
        reaching.qpos[j] = load_lanes(values);
      }
      const Mask tried = lane_numbers() + first < motion.restarts + 1;
      Mask going = tried, met{}, clear{};
      for (int iteration = 0;; ++iteration) {
        reaching.measure(target);
        const bool is_last = iteration - pulled >= motion.iterations;
        if (const Mask more = going && reaching.is_met();
            any(more) && iteration >= pulled && (is_last || !(motion.damping > 0.0f))) {
          met = met || more, going = going && !more;
          clear = clear || (more && clearance.first_touch<false>(reaching.qpos, more, motion.clearance) < 0);
          if (any(clear)) going = going && lane_numbers() < lowest_bit(bits(clear));
        }
        if (is_last || !any(going)) break;
        reaching.step(going, iteration < pulled ? posture : nullptr);
      }
      const Real rank = select(clear, Real(-2.0f), select(met, Real(-1.0f), reaching.cost));
      for_each_lane(tried, [&](int i) {
        if (first + i && !(lane(rank, i) < min_of(least, CLOSER_SHARE * least))) return;
        least = lane(rank, i);
        outcome = least == -2.0f ? Verdict::FOUND : least == -1.0f ? Verdict::GOAL_COLLIDES : Verdict::OUT_OF_REACH;
        for (int j = 0; j < chain.joints; ++j) result[j] = lane(reaching.qpos[j], i);
        UNROLL for (int k = 0; k < 2; ++k) chain.request.details[2 * at + k] = lane(length(reaching.error[k]), i);
      });
    }
    chain.request.outcomes[at] = outcome, start = result;
  }
}
