// The slab test (Kay and Kajiya 1986) of rays, ray packets and swept boxes against bounds. Every test is conservative.
#pragma once
#include "core/spatial.cuh"
#include "queries/ray_shapes.cuh"
#include "collision/broad/search.cuh"

template <class T> DEVICE Vec3T<T> inverse_of(Vec3T<T> direction) {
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

// One swept box, against lanes of bounds. It follows its `limit`, which a search may shorten as it goes.
struct BoxCast {
  Float3 low, high, inverse_direction;
  const float& limit;

  DEVICE Mask meets(const float* planes, uint64 stride) const {
    const auto reaches = [&](int axis, bool is_high, float from, float to, float rate) {
      return (load_lanes(planes + (axis + 3 * is_high) * stride) - (is_high ? from : to)) * rate;
    };
    const auto distances = [&](bool leaving) {
      return Vec3{reaches(0, (inverse_direction.x < 0.0f) != leaving, low.x, high.x, inverse_direction.x),
                  reaches(1, (inverse_direction.y < 0.0f) != leaving, low.y, high.y, inverse_direction.y),
                  reaches(2, (inverse_direction.z < 0.0f) != leaving, low.z, high.z, inverse_direction.z)};
    };
    return comes_within(greatest(distances(false)), least(distances(true)), limit);
  }
};

DEVICE BoxCast box_cast_of(Float3 center, Float3 half, Float3 direction, const float& limit) {
  half += slack_at(center);
  return {center - half, center + half, inverse_of(direction), limit};
}

// A packet of rays. `near` alone decides whether a ray meets some bounds; the packet's own test only culls.
struct RayPacket {
  Vec3 low, high, inverse_direction;
  Mask lanes;
  const Real& limits;
  // All rays lie in a box whose six sides each move at their own speed. These are the same in every lane.
  Vec3 box_low, box_high, low_rate, high_rate;
  Real box_limit;

  DEVICE RayPacket(const Rays& rays, Mask lanes_, const Real& limits_, int leaves)
      : low(rays.origin - slack_at(rays.origin)),
        high(rays.origin + slack_at(rays.origin)),
        inverse_direction(inverse_of(rays.direction)),
        lanes(lanes_),
        limits(limits_) {
    if (!is_worth_a_packet(leaves)) return;
    const bool is_full = !any(!lanes);
    const auto least_of = [&](Vec3 a) {
      if (!is_full) a = select(lanes, a, splat<Real>(INFINITE));
      return Vec3{least_lane(a.x), least_lane(a.y), least_lane(a.z)};
    };
    const auto varies = [&](Vec3 a) { return !is_full || any(!(length_squared(a - in_lanes(of_lane(a, 0))) == 0.0f)); };
    box_low = low, box_high = high, low_rate = high_rate = inverse_direction;
    if (varies(rays.origin)) box_low = least_of(low), box_high = -least_of(-high);
    if (varies(rays.direction))
      low_rate = inverse_of(least_of(rays.direction)), high_rate = inverse_of(-least_of(-rays.direction));
    box_limit = -least_lane(select(lanes, -limits, Real(0.0f)));
  }

  DEVICE static bool is_worth_a_packet(int leaves) { return leaves > LEAST_PACKET_LEAVES; }

  DEVICE Mask near(BoundsArray bounds, int index) const {
    const Float3 from = bounds.corner(0, index), to = bounds.corner(3, index);
    if (from.x > to.x) return Mask{};
    const Vec3 a = (in_lanes(from) - high) * inverse_direction, b = (in_lanes(to) - low) * inverse_direction;
    return lanes && comes_within(greatest(Vec3{min_of(a.x, b.x), min_of(a.y, b.y), min_of(a.z, b.z)}),
                                 least(Vec3{max_of(a.x, b.x), max_of(a.y, b.y), max_of(a.z, b.z)}), limits);
  }

  // The box's high side must have reached the low side of the bounds, and its low side must not have passed the high.
  DEVICE Mask meets(const float* planes, uint64 stride) const {
    Real enter = 0.0f, exit = box_limit;
    UNROLL for (int side = 0; side < 6; ++side) {
      const Real rate = component(side < 3 ? high_rate : low_rate, side % 3);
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

// Deep in a tree the rays have diverged, and testing the few that are left culls more than the packet does.
DEVICE unsigned children_hit(BoundsArray bounds, const RayPacket& packet, int node, int first, int count) {
  const Mask near = packet.near(bounds, node);
  if (count_bits(bits(near)) > MOST_LONE_RAYS) return bounds.hits(packet, first, count);
  unsigned found = 0;
  for_each_lane(near, [&](int i) {
    const float limit = lane(packet.limits, i);
    found |= bounds.hits(
        BoxCast{of_lane(packet.low, i), of_lane(packet.high, i), of_lane(packet.inverse_direction, i), limit}, first,
        count);
  });
  return found;
}
