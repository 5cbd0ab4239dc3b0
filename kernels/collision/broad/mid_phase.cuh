// The mid phase rules out pairs whose bounds overlap but whose shapes are too far apart to get a contact. A robot's
// links nest in each other's bounds, so that is most of their pairs.
//
// It is the separating axis test, in lanes: first on the face axes of the oriented boxes (Gottschalk 1996), and then on
// the axis that GJK last found for the pair (van den Bergen 1999). That cache is no part of the state. It rules out
// only pairs to which the narrow phase would give no points, so a result never depends on it.
#pragma once
#include "collision/narrow/core.cuh"
#include "collision/narrow/mesh_search.cuh"

DEVICE Real margin_of(const PlacedLanes& a, const PlacedLanes& b) {
  return (a.reach + b.reach) + (a.rest_offset + b.rest_offset) + (length(a.travel) + length(b.travel));
}

DEVICE Mask is_smaller(const PlacedLanes& a, const PlacedLanes& b) {
  return length_squared(a.half_extents) < length_squared(b.half_extents);
}

// Any shape might be stopped within the step, so its speculative margin is its travel in the world. Links of one robot
// move together, and would then always be in contact. Their margin is only their relative travel.
DEVICE void look_ahead_together(const Fields& f, const Tile& tile, Mask lanes, ShapePair& pair) {
  if (!any(lanes)) return;
  const ShapeMotionLanes a = gather(f.shape_motion, tile.placed_of(pair.shape_a)),
                         b = gather(f.shape_motion, tile.placed_of(pair.shape_b));
  const Mask on_a = is_smaller(pair.a, pair.b);
  const Vec3 at = select(on_a, pair.a.position, pair.b.position);
  const Vec3 velocity = (a.linear + cross(a.angular, at - a.pivot)) - (b.linear + cross(b.angular, at - b.pivot));
  const Real dt = tile.launch.dt, farthest = (MAX_ANTICIPATED_SPEED * f.scene->meter) * dt;
  const Real span = length_squared(select(on_a, pair.a.half_extents, pair.b.half_extents));
  const Real swing = min_of(dt * root(span * length_squared(a.angular - b.angular)), farthest);
  pair.a.travel = select(lanes, limit_length(dt * velocity, farthest), pair.a.travel);
  pair.b.travel = select(lanes, zero3(), pair.b.travel);
  pair.a.reach = select(lanes, gather(f.surface, pair.shape_a).contact_offset + swing, pair.a.reach);
  pair.b.reach = select(lanes, gather(f.surface, pair.shape_b).contact_offset, pair.b.reach);
  if (!uses(f, Feature::CONTACT_LAWS)) return;
  Real margins = 0.0f, reaches = 0.0f;
  add_margins(f, pair.shape_a, margins, reaches), add_margins(f, pair.shape_b, margins, reaches);
  pair.a.reach = select(lanes, pair.a.reach + reaches, pair.a.reach);
}

// The bounds of fast bodies overlap many that they pass at another time. Only their bounding balls are tested here.
DEVICE Mask pass_each_other(const Fields& f, const Tile& tile, const PlacedLanes& a, const PlacedLanes& b) {
  const Vec3 offset = a.position - b.position, way = a.travel - b.travel;
  const Vec3 nearest = offset + clamp(-dot(offset, way) / max_of(length_squared(way), Real(TINY)), 0.0f, 1.0f) * way;
  const auto radius = [](const PlacedLanes& s) { return length(s.half_extents) + s.radius + s.rest_offset + s.reach; };
  return length(nearest) > radius(a) + radius(b) + (2.0f * ORDINARY_SPEED * f.scene->meter) * tile.launch.dt;
}

// The widest gap between the cores' oriented boxes along one of their six axes.
DEVICE Real gap_between_boxes(const ShapePair& pair) {
  const Quat back = inverse(pair.a.rotation);
  const Basis axes = basis_of(back * pair.b.rotation);
  const Vec3 offset = rotate(back, pair.b.position - pair.a.position), a = pair.a.half_extents, b = pair.b.half_extents;
  const Basis spans{magnitudes(axes.x), magnitudes(axes.y), magnitudes(axes.z)};
  return max_of(greatest(magnitudes(offset) - (a + spans.to_world(b))),
                greatest(magnitudes(axes.to_local(offset)) - (b + spans.to_local(a))));
}

// A core lies in its box, so its support function h changes by no more than the box's does:
//
//   h(d) <= h(d0) + |half * (d - d0)|_1.
//
// With h(d0) remembered, an axis that has turned a little needs no new support point. The axis turns with the larger
// shape. Directions are kept times the half extents, which makes the bound hold through a change of scale too.
DEVICE Real gap_along(const CachedAxisLanes& axis, const ShapePair& pair) {
  const Vec3 normal = rotate(select(is_smaller(pair.a, pair.b), pair.b.rotation, pair.a.rotation), axis.normal);
  const auto extent = [](const PlacedLanes& shape, Vec3 direction, Vec3 known, Real support) {
    const Vec3 change = magnitudes(shape.half_extents * rotate(inverse(shape.rotation), direction) - known);
    return support + (change.x + change.y + change.z) + AXIS_SLACK * (greatest(shape.half_extents) + shape.radius);
  };
  return dot(pair.a.position - pair.b.position, normal) - extent(pair.a, -normal, axis.direction_a, axis.support_a) -
         extent(pair.b, normal, axis.direction_b, axis.support_b);
}

// `normal` leads from b to a.
DEVICE void cache_axis(const Fields& f, Int slot, Mask lanes, const ShapePair& pair, Vec3 normal) {
  if (!any(lanes)) return;
  const CoreLanes a(f, pair.shape_a, pair.a, pair.a.position), b(f, pair.shape_b, pair.b, pair.b.position);
  const CachedAxisLanes axis{
      select(is_smaller(pair.a, pair.b), b.axes.to_local(normal), a.axes.to_local(normal)),
      a.half * a.axes.to_local(-normal),
      b.half * b.axes.to_local(normal),
      -dot(a.support(-normal, lanes), normal),
      dot(b.support(normal, lanes), normal),
  };
  scatter(f.separating_axis, slot, lanes, axis);
}

// The slot of a's axis towards b, or -1. A new pair gets one that is not among those `taken` in this step, so that
// each slot has one writer. An axis of zeros rules nothing out.
DEVICE int claim_axis(const Fields& f, int a, int b, unsigned& taken) {
  if (!f.scene->has_separating_axes) return -1;
  const int first = a * AXIS_PARTNER_WIDTH;
  unsigned found = 0;
  for (int i = 0; i < AXIS_PARTNER_WIDTH; i += LANES) found |= bits(load_lanes(f.axis_partner + first + i) == b) << i;
  found &= (1u << AXIS_PARTNER_WIDTH) - 1;
  if (!found) {
    const unsigned free = ~taken & ((1u << AXIS_PARTNER_WIDTH) - 1), later = free & (~0u << b % AXIS_PARTNER_WIDTH);
    if (!free) return -1;
    const int slot = first + lowest_bit(found = later ? later : free);
    f.axis_partner[slot] = b, f.separating_axis[slot] = {};
  }
  taken |= 1u << lowest_bit(found);
  return first + lowest_bit(found);
}
