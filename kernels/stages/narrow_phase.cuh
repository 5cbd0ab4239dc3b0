// The narrow phase: a manifold of up to four points for each pair. It knows geometry only, nothing of the solver.
//
// Shapes that are still apart get points too, so that the solver can stop them just as they meet. If they will have
// moved sideways by then, the normal of today would deflect a near miss and spoil a glancing hit. So the pair is
// looked at again where it is due to meet, and the gaps are counted back from there.
#pragma once
#include "collide/box_box.cuh"
#include "collide/hull.cuh"
#include "stages/pairs.cuh"

DEVICE ShapePair shapes_of(const Fields& f, const Tile& tile, const PairLanes& pair) {
  const Mask swapped = pair.swapped != 0, shared = pair.shape_b >= tile.first_shared_shape;
  const Int a = select(swapped, pair.shape_b, pair.shape_a), b = select(swapped, pair.shape_a, pair.shape_b);
  ShapePair shapes{gather(f.placed, tile.placed_of(a)),
                   gather(f.placed, tile.placed_of(b)),
                   a,
                   b,
                   0.0f,
                   min_of(gather(f.surface, a).size, gather(f.surface, b).size)};
  if (any(shared)) {
    const Vec3 origin = gather(f.world, gather(f.shape, pair.shape_a).world).origin;
    shapes.a.position = select(shared && swapped, shapes.a.position - origin, shapes.a.position);
    shapes.b.position = select(shared && !swapped, shapes.b.position - origin, shapes.b.position);
  }
  shapes.margin = (shapes.a.reach + shapes.b.reach) + (shapes.a.rest_offset + shapes.b.rest_offset) +
                  (length(shapes.a.travel) + length(shapes.b.travel));
  return shapes;
}

DEVICE Touch select(Mask mask, const Touch& a, const Touch& b) {
  Touch touch{select(mask, a.normal, b.normal), select(mask, a.distance, b.distance), {}, {}};
  UNROLL for (int i = 0; i < 4; ++i) {
    touch.points[i] = select(mask, a.points[i], b.points[i]), touch.gaps[i] = select(mask, a.gaps[i], b.gaps[i]);
  }
  return touch;
}

// `sidestep` is the sideways travel, in sizes, from which a second look is worth its cost; a plane never needs one.
template <Touch (*collide)(const Fields&, const ShapePair&, Mask)>
DEVICE void touch_pairs(const Fields& f, const Tile& tile, Batch batch, int kind, float sidestep) {
  const Int index = gather(list_of_kind(f, tile, kind), batch.index);
  const PairLanes pair = gather(f.pair, index);
  ShapePair shapes = shapes_of(f, tile, pair);
  const Vec3 start = shapes.a.position, travel = shapes.a.travel - shapes.b.travel;
  const Real rest = shapes.a.rest_offset + shapes.b.rest_offset;

  Touch touch;
  Real time = 0.0f;  // in steps
  Mask looking = batch.active;
  ROLLED for (int look = 0; look <= MAX_LOOK_AHEADS; ++look) {
    const Touch seen = collide(f, shapes, looking);
    touch = look ? select(looking, seen, touch) : seen;
    if (sidestep == INFINITE || look == MAX_LOOK_AHEADS) break;
    const Real closing = -dot(travel, touch.normal), gap = touch.distance - rest, wait = gap / closing;
    looking = looking && gap > 0.0f && gap < (1.0f - time) * closing &&
              wait * wait * (length_squared(travel) - closing * closing) > square(sidestep * shapes.size);
    if (!any(looking)) break;
    time = select(looking, time + wait, time);
    shapes.a.position = start + time * travel;
  }

  const Real closing = -dot(travel, touch.normal);
  const Real margin = (shapes.a.reach + shapes.b.reach) +
                      (magnitude(dot(shapes.a.travel, touch.normal)) + magnitude(dot(shapes.b.travel, touch.normal)));
  const Mask swapped = pair.swapped != 0, missed = time > 0.0f && closing <= 0.0f;
  const Vec3 across = time * travel - touch.distance * touch.normal;
  ManifoldLanes manifold{select(swapped, -touch.normal, touch.normal), 0, {}, {}, select(swapped, -across, across)};
  UNROLL for (int i = 0; i < 4; ++i) {
    const Real gap = (touch.gaps[i] - rest) + time * closing;
    const Mask kept = gap <= margin && !missed;
    const Vec3 point = touch.points[i] - select(swapped, touch.gaps[i] * touch.normal, time * travel);
    manifold.points[i] = select(kept, point, zero3());
    manifold.gaps[i] = select(kept, gap, Real(INFINITE));
    manifold.count = select(kept, Int(i + 1), manifold.count);
  }
  scatter(f.manifold, index, batch.active, manifold);
}

#define NARROW_PHASE(name, KIND, sidestep)                                  \
  namespace over {                                                          \
  DEVICE Range name##_pairs(const Fields& f, const Tile& tile) {            \
    return {0, counts_of(f, tile).pairs_of_kind[PairKind::KIND]};           \
  }                                                                         \
  }                                                                         \
  STAGE void touch_##name(const Fields& f, const Tile& tile, Batch batch) { \
    touch_pairs<collide_##name>(f, tile, batch, PairKind::KIND, sidestep);  \
  }

NARROW_PHASE(round_plane, ROUND_PLANE, INFINITE)
NARROW_PHASE(box_plane, BOX_PLANE, INFINITE)
NARROW_PHASE(round_round, ROUND_ROUND, ROUND_SIDESTEP)
NARROW_PHASE(sphere_box, SPHERE_BOX, ROUND_SIDESTEP)
NARROW_PHASE(capsule_box, CAPSULE_BOX, FLAT_SIDESTEP)
NARROW_PHASE(box_box, BOX_BOX, FLAT_SIDESTEP)
NARROW_PHASE(hull, HULL, FLAT_SIDESTEP)
