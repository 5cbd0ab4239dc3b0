// The narrow phase: a manifold of up to four points for each pair. It knows geometry only, nothing of the solver.
#pragma once
#include "collide/box_box.cuh"
#include "collide/mesh.cuh"
#include "stages/pairs.cuh"

struct PlacedPair {
  Int index;
  Mask swapped;
  ShapePair shapes;
  TurningT<Real, Int> turning;
};

DEVICE void turning_of(const Fields& f, const Tile& tile, Int shape, Mask lanes, Vec3& angle, Vec3& arm) {
  const Int body = gather(f.shape, shape).body, slot = tile.placed_of(shape);
  const Mask turns = lanes && body >= 0 && has(gather(f.body_flags, max_of(body, Int(0))), BodyFlag::SPECULATIVE);
  const CarrierLanes carrier = gather(f.carrier, slot);
  angle = select(turns, Real(tile.launch.dt) * carrier.angular, zero3());
  arm = select(turns, gather(f.placed, slot).position - carrier.pivot, zero3());
}

DEVICE void advance(const Fields& f, Int slot, Real time, PlacedLanes& shape) {
  const CarrierLanes carrier = gather(f.carrier, slot);
  const Quat turn = normalized(Quat{(0.5f * time) * carrier.angular, 1.0f});
  const Mask leads = time > 0.0f;
  shape.position =
      select(leads, shape.position + (time * carrier.linear + displacement(turn, shape.position - carrier.pivot)),
             shape.position);
  shape.rotation = select(leads, turn * shape.rotation, shape.rotation);
}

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
  if (any(pair.lead > 0.0f)) {
    advance(f, tile.placed_of(a), pair.lead, shapes.a);
    if (kind != PairKind::ROUND_PLANE && kind != PairKind::BOX_PLANE)
      advance(f, tile.placed_of(b), pair.lead, shapes.b);
  }
  if (any(shared)) {
    const Vec3 origin = gather(f.world, gather(f.shape, pair.shape_a).world).origin;
    shapes.a.position = select(shared && swapped, shapes.a.position - origin, shapes.a.position);
    shapes.b.position = select(shared && !swapped, shapes.b.position - origin, shapes.b.position);
  }
  shapes.margin = (shapes.a.reach + shapes.b.reach) + (shapes.a.rest_offset + shapes.b.rest_offset) +
                  (length(shapes.a.travel) + length(shapes.b.travel));

  const Mask continuous = has(pair.flags, BodyFlag::SWEPT | BodyFlag::SPECULATIVE);
  TurningT<Real, Int> turning{zero3(), zero3(), zero3(), zero3(),
                              select(continuous, MAX_CCD_LOOK_AHEADS, MAX_LOOK_AHEADS)};
  // A plane's normal is not turned with it, and nothing passes through a plane.
  if (const Mask turns = has(pair.flags, BodyFlag::SPECULATIVE); any(turns)) {
    const Mask bounded = turns && gather(f.shape, b).kind != int(ShapeKind::PLANE);
    turning_of(f, tile, a, bounded, turning.angle_a, turning.arm_a);
    turning_of(f, tile, b, bounded, turning.angle_b, turning.arm_b);
  }
  return {index, swapped, shapes, turning};
}

#define PAIRS_OF_KIND(name, KIND)                                 \
  namespace over {                                                \
  DEVICE Range name##_pairs(const Fields& f, const Tile& tile) {  \
    return {0, counts_of(f, tile).pairs_of_kind[PairKind::KIND]}; \
  }                                                               \
  }

#define NARROW_PHASE(name, KIND, sidestep)                                                                \
  PAIRS_OF_KIND(name, KIND)                                                                               \
  STAGE void touch_##name(const Fields& f, const Tile& tile, Batch batch) {                               \
    const PlacedPair pair = placed_pairs(f, tile, batch, PairKind::KIND);                                 \
    const auto collide = [&](const ShapePair& now, Mask lanes) { return collide_##name(f, now, lanes); }; \
    scatter(f.manifold, pair.index, batch.active,                                                         \
            meeting(pair.shapes, pair.turning, batch.active, pair.swapped, sidestep, collide));           \
  }

NARROW_PHASE(round_plane, ROUND_PLANE, INFINITE)
NARROW_PHASE(box_plane, BOX_PLANE, INFINITE)
NARROW_PHASE(round_round, ROUND_ROUND, ROUND_SIDESTEP)
NARROW_PHASE(sphere_box, SPHERE_BOX, ROUND_SIDESTEP)
NARROW_PHASE(capsule_box, CAPSULE_BOX, FLAT_SIDESTEP)
NARROW_PHASE(box_box, BOX_BOX, FLAT_SIDESTEP)
NARROW_PHASE(convex, CONVEX, FLAT_SIDESTEP)

PAIRS_OF_KIND(mesh, MESH)
STAGE void touch_mesh(const Fields& f, const Tile& tile, Batch batch) {
  const PlacedPair pair = placed_pairs(f, tile, batch, PairKind::MESH);
  for_each_lane(batch.active, lane_numbers(),
                [&](int i) { collide_mesh(f, lane(pair.index, i), lane(pair.shapes, i), lane(pair.turning, i)); });
}
