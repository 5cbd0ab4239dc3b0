// Rays, and boxes that move along rays, as queries of bounds. Every test errs on the side of meeting them.
#pragma once
#include "core/spatial.cuh"
#include "queries/ray_shapes.cuh"
#include "collision/broad/search.cuh"

template <class T> DEVICE Vec3T<T> pace_of(Vec3T<T> direction) {
  const Vec3T<T> size = magnitudes(direction);
  return signs(direction) *
         reciprocals(Vec3T<T>{max_of(size.x, T(TINY)), max_of(size.y, T(TINY)), max_of(size.z, T(TINY))});
}

template <class T> DEVICE Vec3T<T> slack_at(Vec3T<T> origin) {
  return splat(RAY_SLACK * greatest(magnitudes(origin)) + LEAST_RAY_SLACK);
}

DEVICE Mask comes_within(Real enter, Real exit, Real limit) {
  return max_of(enter, Real(0.0f)) <= (1.0f + RAY_SLACK) * min_of(exit, limit);
}

// One box on its way, against lanes of bounds. It follows its `limit`, which a search may shorten as it goes.
struct Corridor {
  Float3 low, high, pace;
  const float& limit;

  DEVICE Mask meets(const float* planes, uint64 stride) const {
    const auto reaches = [&](int axis, bool is_high, float from, float to, float rate) {
      return (load_lanes(planes + (axis + 3 * is_high) * stride) - (is_high ? from : to)) * rate;
    };
    const auto distances = [&](bool leaving) {
      return Vec3{reaches(0, (pace.x < 0.0f) != leaving, low.x, high.x, pace.x),
                  reaches(1, (pace.y < 0.0f) != leaving, low.y, high.y, pace.y),
                  reaches(2, (pace.z < 0.0f) != leaving, low.z, high.z, pace.z)};
    };
    return comes_within(greatest(distances(false)), least(distances(true)), limit);
  }
};

DEVICE Corridor corridor_of(Float3 center, Float3 half, Float3 direction, const float& limit) {
  half += slack_at(center);
  return {center - half, center + half, pace_of(direction), limit};
}

// A batch of rays. Whether one meets some bounds is decided by `near` alone; the rest only saves asking.
struct Bundle {
  Vec3 low, high, pace;
  Mask lanes;
  const Real& limits;
  // All the rays lie in a box whose six sides each move at their own pace. These are the same in every lane.
  Vec3 box_low, box_high, low_pace, high_pace;
  Real box_limit;

  DEVICE Bundle(const Rays& rays, Mask lanes_, const Real& limits_, int leaves)
      : low(rays.origin - slack_at(rays.origin)),
        high(rays.origin + slack_at(rays.origin)),
        pace(pace_of(rays.direction)),
        lanes(lanes_),
        limits(limits_) {
    if (!is_worth_bundling(leaves)) return;
    const bool is_full = !any(!lanes);
    const auto least_of = [&](Vec3 a) {
      if (!is_full) a = select(lanes, a, splat<Real>(INFINITE));
      return Vec3{least_lane(a.x), least_lane(a.y), least_lane(a.z)};
    };
    const auto varies = [&](Vec3 a) { return !is_full || any(!(length_squared(a - in_lanes(of_lane(a, 0))) == 0.0f)); };
    box_low = low, box_high = high, low_pace = high_pace = pace;
    if (varies(rays.origin)) box_low = least_of(low), box_high = -least_of(-high);
    if (varies(rays.direction))
      low_pace = pace_of(least_of(rays.direction)), high_pace = pace_of(-least_of(-rays.direction));
    box_limit = -least_lane(select(lanes, -limits, Real(0.0f)));
  }

  DEVICE static bool is_worth_bundling(int leaves) { return leaves > LEAST_BUNDLED_LEAVES; }

  DEVICE Mask near(BoundsArray bounds, int index) const {
    const Float3 from = bounds.corner(0, index), to = bounds.corner(3, index);
    if (from.x > to.x) return Mask{};
    const Vec3 a = (in_lanes(from) - high) * pace, b = (in_lanes(to) - low) * pace;
    return lanes && comes_within(greatest(Vec3{min_of(a.x, b.x), min_of(a.y, b.y), min_of(a.z, b.z)}),
                                 least(Vec3{max_of(a.x, b.x), max_of(a.y, b.y), max_of(a.z, b.z)}), limits);
  }

  // The box's high side must have reached the low side of the bounds, and its low side must not have passed the high.
  DEVICE Mask meets(const float* planes, uint64 stride) const {
    Real enter = 0.0f, exit = box_limit;
    UNROLL for (int side = 0; side < 6; ++side) {
      const Real rate = component(side < 3 ? high_pace : low_pace, side % 3);
      const Real distance =
          (load_lanes(planes + side * stride) - component(side < 3 ? box_high : box_low, side % 3)) * rate;
      if ((lane(rate, 0) > 0.0f) == (side < 3)) {
        enter = max_of(enter, distance);
      } else {
        exit = min_of(exit, distance);
      }
    }
    return enter <= (1.0f + RAY_SLACK) * exit;
  }
};

// Deep in a tree the rays have parted, and the few that are left say more by themselves.
DEVICE unsigned children_hit(BoundsArray bounds, const Bundle& bundle, int node, int first, int count) {
  const Mask near = bundle.near(bounds, node);
  if (count_bits(bits(near)) > MOST_LONE_RAYS) return bounds.hits(bundle, first, count);
  unsigned found = 0;
  for_each_lane(near, lane_numbers(), [&](int i) {
    const float limit = lane(bundle.limits, i);
    found |= bounds.hits(Corridor{of_lane(bundle.low, i), of_lane(bundle.high, i), of_lane(bundle.pace, i), limit},
                         first, count);
  });
  return found;
}
