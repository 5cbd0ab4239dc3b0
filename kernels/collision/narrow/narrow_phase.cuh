// The narrow phase gives each pair a manifold of up to four points, one kind of pair at a time. A gap is measured at
// the time t of MidStep or of impact, and counted back to the start of the step: gap(0) = gap(t) - t v_n.
#pragma once
#include "collision/narrow/box_box.cuh"
#include "collision/narrow/mesh.cuh"
#include "collision/broad/pairs.cuh"

DEVICE void turning_of(const Fields& f, const Tile& tile, Int shape, Mask lanes, Vec3& angle, Vec3& arm) {
  const Int slot = tile.placed_of(shape);
  const ShapeMotionLanes motion = gather(f.shape_motion, slot);
  const Mask turns = lanes && motion.turns != 0;
  angle = select(turns, Real(tile.launch.dt) * motion.angular, zero3());
  arm = select(turns, gather(f.placed, slot).position - motion.pivot, zero3());
}

// A contact's lever arms and normal are fixed for a step. Taken at its start they would be explicit Euler, and a
// rocking body would gain energy. So a touching pair is collided in mid-step (the midpoint rule), unless that would
// move it far compared with its size. A mesh's parts share one time.
//
// A round shape may roll or slide any distance on something flat and immovable. At a seam it is only rotated, since
// further on it might be past an edge that its other contacts have yet to reach.
struct MidStep {
  Real time;
  Vec3 skipped;  // the part of a's travel in that time that is left out
};

DEVICE MidStep mid_step_of(const Fields& f, const Tile& tile, Int index, int parts, const ShapePair& shapes, Int kind_a,
                           Mask rolls, const ShapeMotionLanes& a, const ShapeMotionLanes& b, Real thickness) {
  const Real span_a = length_squared(shapes.a.half_extents), span_b = length_squared(shapes.b.half_extents);
  const Mask a_is_smaller = span_a < span_b || thickness == INFINITE || rolls;
  const Vec3 at = select(a_is_smaller, shapes.a.position, shapes.b.position);
  const Vec3 velocity = (a.linear + cross(a.angular, at - a.pivot)) - (b.linear + cross(b.angular, at - b.pivot));
  const Vec3 spin = tumbling_part(select(rolls, kind_a, Int(ShapeKind::BOX)), shapes.a.rotation, a.angular - b.angular);
  const Real swing = root(length_squared(spin) * select(a_is_smaller, span_a, span_b));
  Real response_time = INFINITE, closing = 0.0f;
  for (int part = 0; part < parts; ++part) {
    const PairLanes pair = gather(f.pair, index + part);
    const ContactLanes last = gather(f.contact, max_of(pair.previous, Int(tile.first_contact)));
    const Mask touches = pair.previous >= 0 && last.gap < MID_STEP_GAP * shapes.size;
    response_time = select(touches, min_of(response_time, last.response_time), response_time);
    closing = select(touches, max_of(closing, magnitude(dot(velocity, last.normal))), closing);
  }
  const Real sliding = select(rolls, Real(0.0f), greatest(magnitudes(velocity)));
  const Real longest = min_of(MID_STEP_TRAVEL * shapes.size / (sliding + swing + TINY),
                              MID_STEP_DEPTH * thickness / (closing + swing + TINY));
  const Real time = max_of(min_of(0.5f * (tile.launch.dt - response_time), longest), Real(0.0f));
  return {time, select(rolls && gather(f.pair, index).at_seam != 0, time * velocity, zero3())};
}

DEVICE void advance(const ShapeMotionLanes& motion, Real time, PlacedLanes& shape) {
  const Quat turn = normalized(Quat{(0.5f * time) * motion.angular, 1.0f});
  const Mask leads = time > 0.0f;
  const Vec3 shift = time * motion.linear + displacement(turn, shape.position - motion.pivot);
  shape.position = select(leads, shape.position + shift, shape.position);
  shape.rotation = select(leads, turn * shape.rotation, shape.rotation);
}

struct PlacedPair {
  Int index, axis;
  Mask swapped;
  MidStep mid_step;
  ShapePair shapes;
  TurningT<Real, Int> turning;
};

DEVICE PlacedPair placed_pairs(const Fields& f, const Tile& tile, Batch batch, int kind) {
  const Int index = gather(list_of_kind(f, tile, kind), batch.index);
  const PairLanes pair = gather(f.pair, index);
  const Mask swapped = pair.swapped != 0, shared = pair.shape_b >= tile.first_shared_shape;
  const Int a = select(swapped, pair.shape_b, pair.shape_a), b = select(swapped, pair.shape_a, pair.shape_b);
  ShapePair shapes{gather(f.placed, tile.placed_of(a)),
                   gather(f.placed, tile.placed_of(b)),
                   a,
                   b,
                   0.0f,
                   min_of(gather(f.surface, a).size, gather(f.surface, b).size)};
  // Shared shapes are placed in the frame of no world.
  ShapeMotionLanes motion_a = gather(f.shape_motion, tile.placed_of(a)),
                   motion_b = gather(f.shape_motion, tile.placed_of(b));
  if (any(shared)) {
    const Vec3 origin = gather(f.world, pair.world).origin;
    const auto localize = [&](Mask mask, Vec3& point) { point = select(mask, point - origin, point); };
    localize(shared && swapped, shapes.a.position), localize(shared && swapped, motion_a.pivot);
    localize(shared && !swapped, shapes.b.position), localize(shared && !swapped, motion_b.pivot);
  }

  motion_b = with_pivot_on_axis(motion_b, pair.node_b < 0 && !swapped, tile.launch.dt);
  if (any(swapped)) motion_a = with_pivot_on_axis(motion_a, pair.node_b < 0 && swapped, tile.launch.dt);

  const Mask continuous = has(pair.flags, CONTINUOUS);
  look_ahead_together(f, tile, pair.owner_a == pair.owner_b && !continuous, shapes);
  if (uses(f, Feature::CONTACT_LAWS)) shapes.a.rest_offset += extra_margin(f, batch.active, a, b);
  shapes.margin = margin_of(shapes.a, shapes.b);

  const bool on_planes = kind == PairKind::ROUND_PLANE || kind == PairKind::BOX_PLANE || kind == PairKind::CONVEX_PLANE;
  const bool may_roll = kind != PairKind::BOX_PLANE && kind != PairKind::BOX_BOX && kind != PairKind::ROUND_ROUND;
  const ShapeLanes shape_b = on_planes || may_roll ? gather(f.shape, b) : ShapeLanes{};
  const Int kind_a = may_roll ? gather(f.shape, a).kind : Int(ShapeKind::BOX);
  const Mask is_plane = shape_b.kind == int(ShapeKind::PLANE);
  const Mask rolls = pair.node_b < 0 && !swapped && is_round(kind_a) && !is_round(shape_b.kind) &&
                     (pair.at_seam != 0 || shape_b.kind != int(ShapeKind::MESH));
  const Real behind = is_with_mesh(kind) ? Real(0.0f) : least(shapes.b.half_extents) + shapes.b.radius;
  const Real solid =
      kind == PairKind::FIELD ? 2.0f * shapes.size : least(shapes.a.half_extents) + shapes.a.radius + behind;
  const Real thickness = select(is_plane, Real(INFINITE), solid);
  const MidStep ahead =
      mid_step_of(f, tile, index, parts_of(kind), shapes, kind_a, rolls, motion_a, motion_b, thickness);
  const Real mid_step = ahead.time;
  if (any(mid_step > 0.0f)) advance(motion_a, mid_step, shapes.a);
  if (const Mask moves = mid_step > 0.0f && (!is_plane || shape_b.body >= 0); any(moves)) {
    const Vec3 normal = shapes.b.half_extents;
    advance(motion_b, select(moves, mid_step, Real(0.0f)), shapes.b);
    if (any(is_plane))
      shapes.b.half_extents =
          select(is_plane && moves, rotate(from_rotation_vector(mid_step * motion_b.angular), normal), normal);
  }
  shapes.b.position += ahead.skipped;
  const Mask fast = continuous || length_squared(shapes.a.travel - shapes.b.travel) > square(shapes.size);
  TurningT<Real, Int> turning{zero3(), zero3(), zero3(), zero3(), select(fast, MAX_CCD_LOOK_AHEADS, MAX_LOOK_AHEADS)};
  // A plane needs no look ahead for rotation, as nothing can rotate through it.
  if (const Mask turns = has(pair.flags, BodyFlag::SPECULATIVE) && !is_plane; any(turns)) {
    turning_of(f, tile, a, turns, turning.angle_a, turning.arm_a);
    turning_of(f, tile, b, turns, turning.angle_b, turning.arm_b);
  }
  return {index, pair.axis, swapped, ahead, shapes, turning};
}

template <class R, class I> DEVICE void set_mid_step(ManifoldT<R, I>& manifold, R time, Vec3T<R> skipped) {
  manifold.mid_step = time, manifold.across -= skipped;
  UNROLL for (int i = 0; i < 4; ++i) manifold.gaps[i] += dot(skipped, manifold.normal);
}

#define PAIRS_OF_KIND(name, KIND)                                 \
  namespace over {                                                \
  DEVICE Range name##_pairs(const Fields& f, const Tile& tile) {  \
    return {0, counts_of(f, tile).pairs_of_kind[PairKind::KIND]}; \
  }                                                               \
  }

#define NARROW_PHASE(name, KIND, tangent_travel)                                                                     \
  PAIRS_OF_KIND(name, KIND)                                                                                          \
  STAGE void collide_##name##_pairs(const Fields& f, const Tile& tile, Batch batch) {                                \
    const PlacedPair pair = placed_pairs(f, tile, batch, PairKind::KIND);                                            \
    const auto collide = [&](const ShapePair& now, Mask lanes) { return collide_##name(f, now, lanes); };            \
    ManifoldLanes manifold =                                                                                         \
        manifold_at_impact(pair.shapes, pair.turning, batch.active, pair.swapped, tangent_travel, collide);          \
    set_mid_step(manifold, pair.mid_step.time, pair.mid_step.skipped);                                               \
    scatter(f.manifold, pair.index, batch.active, manifold);                                                         \
    if (PairKind::KIND == PairKind::CONVEX)                                                                          \
      cache_axis(f, pair.axis, batch.active && pair.axis >= 0 && manifold.count == 0, pair.shapes, manifold.normal); \
  }

NARROW_PHASE(round_plane, ROUND_PLANE, INFINITE)
NARROW_PHASE(box_plane, BOX_PLANE, INFINITE)
NARROW_PHASE(round_round, ROUND_ROUND, ROUND_TANGENT_TRAVEL)
NARROW_PHASE(sphere_box, SPHERE_BOX, ROUND_TANGENT_TRAVEL)
NARROW_PHASE(capsule_box, CAPSULE_BOX, FLAT_TANGENT_TRAVEL)
NARROW_PHASE(box_box, BOX_BOX, FLAT_TANGENT_TRAVEL)
NARROW_PHASE(convex_plane, CONVEX_PLANE, INFINITE)
NARROW_PHASE(convex, CONVEX, FLAT_TANGENT_TRAVEL)

SLOW_PATH void collide_with_meshes(const Fields& f, const Tile& tile, const Batch& batch, bool round) {
  const PlacedPair pair = placed_pairs(f, tile, batch, round ? PairKind::ROUND_MESH : PairKind::MESH);
  collide_meshes(f, pair.index, pair.shapes, pair.turning, batch.active);
  for_each_lane(batch.active, [&](int i) {
    for (int part = 0; part < MESH_PARTS; ++part)
      set_mid_step(f.manifold[lane(pair.index, i) + part], lane(pair.mid_step.time, i),
                   of_lane(pair.mid_step.skipped, i));
  });
}

PAIRS_OF_KIND(round_mesh, ROUND_MESH)
PAIRS_OF_KIND(mesh, MESH)
STAGE void collide_round_mesh_pairs(const Fields& f, const Tile& tile, Batch batch) {
  collide_with_meshes(f, tile, batch, true);
}
STAGE void collide_mesh_pairs(const Fields& f, const Tile& tile, Batch batch) {
  collide_with_meshes(f, tile, batch, false);
}
