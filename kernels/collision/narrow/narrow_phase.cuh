// The narrow phase: a manifold of up to four points for each pair. It knows geometry only, nothing of the solver.
#pragma once
#include "collision/narrow/box_box.cuh"
#include "collision/narrow/mesh.cuh"
#include "collision/broad/pairs.cuh"

DEVICE void turning_of(const Fields& f, const Tile& tile, Int shape, Mask lanes, Vec3& angle, Vec3& arm) {
  const Int slot = tile.placed_of(shape);
  const CarrierLanes carrier = gather(f.carrier, slot);
  const Mask turns = lanes && carrier.turns != 0;
  angle = select(turns, Real(tile.launch.dt) * carrier.angular, zero3());
  arm = select(turns, gather(f.placed, slot).position - carrier.pivot, zero3());
}

// A contact's lever arms and normal are fixed for a step. Taken at its start they would be explicit Euler, and a
// rocking body would gain energy. So a pair that already touches is looked at in the middle of the step's substeps,
// unless that would move it far beside its size. A mesh's parts are looked at together.
//
// A round shape may roll or slide any way on something flat and immovable. At a seam it is only turned, and looked at
// where it stands: ahead of there it might be past an edge that its other contacts have yet to reach.
struct Lead {
  Real time;
  Vec3 skipped;  // the part of a's way in that time that is left out
};

DEVICE Lead lead_of(const Fields& f, const Tile& tile, Int index, int parts, const ShapePair& shapes, Int kind_a,
                    Mask rolls, const CarrierLanes& a, const CarrierLanes& b, Real thickness) {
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
    const Mask touches = pair.previous >= 0 && last.gap < LEAD_GAP * shapes.size;
    response_time = select(touches, min_of(response_time, last.response_time), response_time);
    closing = select(touches, max_of(closing, magnitude(dot(velocity, last.normal))), closing);
  }
  const Real sliding = select(rolls, Real(0.0f), greatest(magnitudes(velocity)));
  const Real longest =
      min_of(LEAD_TRAVEL * shapes.size / (sliding + swing + TINY), LEAD_DEPTH * thickness / (closing + swing + TINY));
  const Real time = max_of(min_of(0.5f * (tile.launch.dt - response_time), longest), Real(0.0f));
  return {time, select(rolls && gather(f.pair, index).at_seam != 0, time * velocity, zero3())};
}

DEVICE void advance(const CarrierLanes& carrier, Real time, PlacedLanes& shape) {
  const Quat turn = normalized(Quat{(0.5f * time) * carrier.angular, 1.0f});
  const Mask leads = time > 0.0f;
  const Vec3 shift = time * carrier.linear + displacement(turn, shape.position - carrier.pivot);
  shape.position = select(leads, shape.position + shift, shape.position);
  shape.rotation = select(leads, turn * shape.rotation, shape.rotation);
}

struct PlacedPair {
  Int index, axis;
  Mask swapped;
  Lead lead;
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
  CarrierLanes carrier_a = gather(f.carrier, tile.placed_of(a)), carrier_b = gather(f.carrier, tile.placed_of(b));
  if (any(shared)) {
    const Vec3 origin = gather(f.world, pair.world).origin;
    const auto localize = [&](Mask mask, Vec3& point) { point = select(mask, point - origin, point); };
    localize(shared && swapped, shapes.a.position), localize(shared && swapped, carrier_a.pivot);
    localize(shared && !swapped, shapes.b.position), localize(shared && !swapped, carrier_b.pivot);
  }

  carrier_b = about_its_axis(carrier_b, pair.node_b < 0 && !swapped, tile.launch.dt);
  if (any(swapped)) carrier_a = about_its_axis(carrier_a, pair.node_b < 0 && swapped, tile.launch.dt);

  const Mask continuous = has(pair.flags, CONTINUOUS);
  look_ahead_together(f, tile, pair.owner_a == pair.owner_b && !continuous, shapes);
  shapes.margin = margin_of(shapes.a, shapes.b);

  const bool on_planes = kind == PairKind::ROUND_PLANE || kind == PairKind::BOX_PLANE || kind == PairKind::CONVEX_PLANE;
  const bool may_roll = kind != PairKind::BOX_PLANE && kind != PairKind::BOX_BOX && kind != PairKind::ROUND_ROUND;
  const ShapeLanes shape_b = on_planes || may_roll ? gather(f.shape, b) : ShapeLanes{};
  const Int kind_a = may_roll ? gather(f.shape, a).kind : Int(ShapeKind::BOX);
  const Mask is_plane = shape_b.kind == int(ShapeKind::PLANE);
  const Mask rolls = pair.node_b < 0 && !swapped && is_round(kind_a) && !is_round(shape_b.kind) &&
                     (pair.at_seam != 0 || shape_b.kind != int(ShapeKind::MESH));
  const Real behind = is_with_mesh(kind) ? Real(0.0f) : least(shapes.b.half_extents) + shapes.b.radius;
  const Real thickness = select(is_plane, Real(INFINITE), least(shapes.a.half_extents) + shapes.a.radius + behind);
  const Lead ahead = lead_of(f, tile, index, is_with_mesh(kind) ? MESH_PARTS : 1, shapes, kind_a, rolls, carrier_a,
                             carrier_b, thickness);
  const Real lead = ahead.time;
  if (any(lead > 0.0f)) advance(carrier_a, lead, shapes.a);
  if (const Mask moves = lead > 0.0f && (!is_plane || shape_b.body >= 0); any(moves)) {
    const Vec3 normal = shapes.b.half_extents;
    advance(carrier_b, select(moves, lead, Real(0.0f)), shapes.b);
    if (any(is_plane))
      shapes.b.half_extents =
          select(is_plane && moves, rotate(from_rotation_vector(lead * carrier_b.angular), normal), normal);
  }
  shapes.b.position += ahead.skipped;
  const Mask fast = continuous || length_squared(shapes.a.travel - shapes.b.travel) > square(shapes.size);
  TurningT<Real, Int> turning{zero3(), zero3(), zero3(), zero3(), select(fast, MAX_CCD_LOOK_AHEADS, MAX_LOOK_AHEADS)};
  // Nothing turns through a plane.
  if (const Mask turns = has(pair.flags, BodyFlag::SPECULATIVE) && !is_plane; any(turns)) {
    turning_of(f, tile, a, turns, turning.angle_a, turning.arm_a);
    turning_of(f, tile, b, turns, turning.angle_b, turning.arm_b);
  }
  return {index, pair.axis, swapped, ahead, shapes, turning};
}

template <class R, class I> DEVICE void set_lead(ManifoldT<R, I>& manifold, R time, Vec3T<R> skipped) {
  manifold.lead = time, manifold.across -= skipped;
  UNROLL for (int i = 0; i < 4; ++i) manifold.gaps[i] += dot(skipped, manifold.normal);
}

#define PAIRS_OF_KIND(name, KIND)                                 \
  namespace over {                                                \
  DEVICE Range name##_pairs(const Fields& f, const Tile& tile) {  \
    return {0, counts_of(f, tile).pairs_of_kind[PairKind::KIND]}; \
  }                                                               \
  }

#define NARROW_PHASE(name, KIND, sidestep)                                                                \
  PAIRS_OF_KIND(name, KIND)                                                                               \
  STAGE void collide_##name##_pairs(const Fields& f, const Tile& tile, Batch batch) {                     \
    const PlacedPair pair = placed_pairs(f, tile, batch, PairKind::KIND);                                 \
    const auto collide = [&](const ShapePair& now, Mask lanes) { return collide_##name(f, now, lanes); }; \
    ManifoldLanes manifold =                                                                              \
        manifold_at_impact(pair.shapes, pair.turning, batch.active, pair.swapped, sidestep, collide);     \
    set_lead(manifold, pair.lead.time, pair.lead.skipped);                                                \
    scatter(f.manifold, pair.index, batch.active, manifold);                                              \
    if (PairKind::KIND == PairKind::CONVEX)                                                               \
      remember_axis(f, pair.axis, batch.active && pair.axis >= 0 && manifold.count == 0, pair.shapes,     \
                    manifold.normal);                                                                     \
  }

NARROW_PHASE(round_plane, ROUND_PLANE, INFINITE)
NARROW_PHASE(box_plane, BOX_PLANE, INFINITE)
NARROW_PHASE(round_round, ROUND_ROUND, ROUND_SIDESTEP)
NARROW_PHASE(sphere_box, SPHERE_BOX, ROUND_SIDESTEP)
NARROW_PHASE(capsule_box, CAPSULE_BOX, FLAT_SIDESTEP)
NARROW_PHASE(box_box, BOX_BOX, FLAT_SIDESTEP)
NARROW_PHASE(convex_plane, CONVEX_PLANE, INFINITE)
NARROW_PHASE(convex, CONVEX, FLAT_SIDESTEP)

SLOW_PATH void collide_with_meshes(const Fields& f, const Tile& tile, const Batch& batch, bool round) {
  const PlacedPair pair = placed_pairs(f, tile, batch, round ? PairKind::ROUND_MESH : PairKind::MESH);
  collide_meshes(f, pair.index, pair.shapes, pair.turning, batch.active);
  for_each_lane(batch.active, lane_numbers(), [&](int i) {
    for (int part = 0; part < MESH_PARTS; ++part)
      set_lead(f.manifold[lane(pair.index, i) + part], lane(pair.lead.time, i), of_lane(pair.lead.skipped, i));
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
