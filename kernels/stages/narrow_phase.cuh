// The narrow phase: a manifold of up to four points for each pair. It knows geometry only, nothing of the solver.
#pragma once
#include "collide/box_box.cuh"
#include "collide/mesh.cuh"
#include "stages/pairs.cuh"

struct PlacedPair {
  Int index;
  Mask swapped;
  Real lead;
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

// A contact's lever arms and normal are fixed for a step. Taken at its start they would be explicit Euler, and a
// rocking body would gain energy. So a pair that already touches is looked at in the middle of the step's substeps,
// unless that would move it far beside its size. A mesh's parts are looked at together.
DEVICE Real lead_of(const Fields& f, const Tile& tile, Int index, int parts, const ShapePair& shapes, Real offsets) {
  const Real dt = tile.launch.dt, swing = (shapes.a.reach + shapes.b.reach) - offsets;
  const Real way =
      greatest(magnitudes(shapes.a.travel - shapes.b.travel)) * (1.0f / LEAD_TRAVEL) + swing * (1.0f / LEAD_SWING);
  Real stiffness = 0.0f;
  for (int part = 0; part < parts; ++part) {
    const Int previous = gather(f.pair, index + part).previous;
    const ContactLanes last = gather(f.contact, max_of(previous, Int(tile.first_contact)));
    stiffness =
        select(previous >= 0 && last.gap < LEAD_GAP * shapes.size, max_of(stiffness, last.stiffness), stiffness);
  }
  return clamp(0.5f * (dt - 1.0f / stiffness), 0.0f, dt * shapes.size / max_of(way, shapes.size));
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
  const SurfaceLanes surface_a = gather(f.surface, a), surface_b = gather(f.surface, b);
  ShapePair shapes{gather(f.placed, tile.placed_of(a)),   gather(f.placed, tile.placed_of(b)), a, b, 0.0f,
                   min_of(surface_a.size, surface_b.size)};
  Real lead = lead_of(f, tile, index, kind == PairKind::MESH ? MESH_PARTS : 1, shapes,
                      surface_a.contact_offset + surface_b.contact_offset);
  // A plane's normal is not turned with it, so a moving one gets no lead. Nor does anything turn through a plane.
  const bool on_planes = kind == PairKind::ROUND_PLANE || kind == PairKind::BOX_PLANE;
  const ShapeLanes shape_b = on_planes || kind == PairKind::CONVEX ? gather(f.shape, b) : ShapeLanes{};
  const Mask is_plane = shape_b.kind == int(ShapeKind::PLANE);
  lead = select(is_plane && shape_b.body >= 0, Real(0.0f), lead);
  if (any(lead > 0.0f)) {
    advance(f, tile.placed_of(a), lead, shapes.a);
    if (!on_planes) advance(f, tile.placed_of(b), lead, shapes.b);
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
  if (const Mask turns = has(pair.flags, BodyFlag::SPECULATIVE) && !is_plane; any(turns)) {
    turning_of(f, tile, a, turns, turning.angle_a, turning.arm_a);
    turning_of(f, tile, b, turns, turning.angle_b, turning.arm_b);
  }
  return {index, swapped, lead, shapes, turning};
}

#define PAIRS_OF_KIND(name, KIND)                                 \
  namespace over {                                                \
  DEVICE Range name##_pairs(const Fields& f, const Tile& tile) {  \
    return {0, counts_of(f, tile).pairs_of_kind[PairKind::KIND]}; \
  }                                                               \
  }

#define NARROW_PHASE(name, KIND, sidestep)                                                                      \
  PAIRS_OF_KIND(name, KIND)                                                                                     \
  STAGE void touch_##name(const Fields& f, const Tile& tile, Batch batch) {                                     \
    const PlacedPair pair = placed_pairs(f, tile, batch, PairKind::KIND);                                       \
    const auto collide = [&](const ShapePair& now, Mask lanes) { return collide_##name(f, now, lanes); };       \
    ManifoldLanes manifold = meeting(pair.shapes, pair.turning, batch.active, pair.swapped, sidestep, collide); \
    manifold.lead = pair.lead;                                                                                  \
    scatter(f.manifold, pair.index, batch.active, manifold);                                                    \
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
  for_each_lane(batch.active, lane_numbers(), [&](int i) {
    const int first = lane(pair.index, i);
    collide_mesh(f, first, lane(pair.shapes, i), lane(pair.turning, i));
    for (int part = 0; part < MESH_PARTS; ++part) f.manifold[first + part].lead = lane(pair.lead, i);
  });
}
