// The broad phase: axis-aligned bounds, tested by brute force in small worlds and through a tree in large ones. Each
// shape of a dynamic body looks for the later shapes of its world, and the shared shapes, whose bounds overlap its own.
#pragma once
#include "collision/broad/pairs.cuh"

// The bounds of a batch of consecutive shapes.
DEVICE Box bounds_from(const Fields& f, int first) {
  const auto side = [&](int i) { return load_lanes(bounds_plane(f, i) + first); };
  return {{side(0), side(1), side(2)}, {side(3), side(4), side(5)}};
}

DEVICE Mask overlap(const Box& a, const Box& b) {
  return b.low.x <= a.high.x && b.high.x >= a.low.x && b.low.y <= a.high.y && b.high.y >= a.low.y &&
         b.low.z <= a.high.z && b.high.z >= a.low.z;
}

// Of the 32 shapes from `distance` places on, those that each lane wants and overlaps, as bits. All lanes test the
// shape that is equally far ahead of them, which takes no gathers and no branches.
DEVICE Int overlaps_ahead(const Fields& f, Batch shapes, int distance, Int wanted) {
  unsigned offsets = 0;
  UNROLL for (int i = 0; i < LANES; ++i) offsets |= lane(wanted, i);
  const Box own = bounds_from(f, shapes.first);
  Int found = 0;
  for (; offsets; offsets &= offsets - 1) {
    const Mask meets = overlap(own, bounds_from(f, shapes.first + distance + lowest_bit(offsets)));
    found = found | select(meets, int(offsets & -offsets), 0);
  }
  return found & wanted;
}

// Up to this many shapes that all worlds share are tested in lanes, without a search.
constexpr int FEW_SHARED_SHAPES = 4;

DEVICE Int overlaps_shared(const Fields& f, Batch shapes, Vec3 origin, const World& shared) {
  const Box own = bounds_from(f, shapes.first);
  Int found = 0;
  for (int i = 0; i < shared.shape_count; ++i) {
    const BoundsQuery other = bounds_of(f, shared.first_shape + i);
    found = found | select(overlap(own, {in_lanes(other.low) - origin, in_lanes(other.high) - origin}), 1 << i, 0);
  }
  return found;
}

// Planes, meshes and other partners queue apart, because each sort has tests of its own.
constexpr int QUEUES = 3;

DEVICE void find_candidates(const Fields& f, const Tile& tile, Batch shapes, Candidates (&queues)[QUEUES]) {
  shapes.index = in_order_of_work(f, tile, shapes.index);
  const ShapeLanes shape = gather(f.shape, shapes.index);
  const Int flags = gather(f.body_flags, max_of(shape.body, Int(0)));
  scatter(f.first_pair, tile.placed_of(shapes.index), shapes.active, Int(-1));
  const Mask dynamic = shapes.active && shape.body >= 0 && gather(f.world_step, shape.world).active != 0 &&
                       !has(flags, BodyFlag::KINEMATIC | BodyFlag::DISABLED);
  const Mask asleep = has(flags, BodyFlag::ASLEEP);
  for_each_lane(dynamic && asleep, shapes.index,
                [&](int a) { f.first_pair[tile.placed_of(a)] = keep_contacts(f, tile, a); });
  const World& shared = f.world[f.scene->shared_world];
  const Mask seeks = dynamic && !asleep;
  if (!any(seeks)) return;
  // A world with a tree is searched whole. In any other, only the shapes beyond NEAR_SHAPES need a search.
  const WorldLanes worlds = gather(f.world, shape.world);
  const Mask is_small = seeks && worlds.first_tree_node < 0;
  const Int partner = gather(f.first_partner, shapes.index),
            rest = select(is_small, max_of(partner, shapes.index + (1 + NEAR_SHAPES)), partner);
  const Mask searches_own = partner >= 0 && rest < worlds.first_shape + worlds.shape_count;
  const bool searches_shared = goes_by_space(tile) || shared.shape_count > FEW_SHARED_SHAPES;
  Int hits[3] = {0, 0, searches_shared ? Int(0) : overlaps_shared(f, shapes, worlds.origin, shared)};
  if (any(is_small)) {
    const FilterLanes filter = gather(f.filter, shapes.index);
    UNROLL for (int run = 0; run < 2; ++run) hits[run] =
        overlaps_ahead(f, shapes, 1 + 32 * run, select(is_small, filter.near_partners[run], Int(0)));
  }
  const Mask busy = searches_shared ? seeks : seeks && (searches_own || (hits[0] | hits[1] | hits[2]) != 0);
  for (unsigned left = bits(busy); left; left &= left - 1) {
    const int i = lowest_bit(left), a = lane(shapes.index, i), world = lane(shape.world, i);
    const BoundsQuery box = bounds_of(f, a);
    if (!(box.low.x <= box.high.x) || atomic_read(&f.world_step[world].pair_count) > MOST_PAIRS) continue;
    const auto add = [&](int b) {
      if (!may_collide(f, a, b)) return;
      Candidates& candidates = queues[(f.shape[b].kind == ShapeKind::PLANE) + 2 * (f.shape[b].kind == ShapeKind::MESH)];
      candidates.a[candidates.count] = a, candidates.b[candidates.count] = b;
      if (++candidates.count == LANES) add_pairs(f, tile, candidates);
    };
    for (uint64 near = uint64(unsigned(lane(hits[1], i))) << 32 | unsigned(lane(hits[0], i)); near; near &= near - 1)
      add(a + 1 + (unsigned(near) ? lowest_bit(unsigned(near)) : 32 + lowest_bit(unsigned(near >> 32))));
    for (unsigned near = lane(hits[2], i); near; near &= near - 1) add(shared.first_shape + lowest_bit(near));
    if (!searches_shared && !(bits(searches_own) >> i & 1)) continue;
    PartnerQuery query(f, a, box);
    if (bits(searches_own) >> i & 1) search_world(f, f.world[world], lane(rest, i), query, add);
    query.shift = f.world[world].origin;
    if (searches_shared) search_world(f, shared, shared.first_shape, query, add);
  }
}

STAGE void find_pairs(const Fields& f, const Tile& tile, Range shapes) {
  Candidates queues[QUEUES];
  for (int first = shapes.begin - shapes.begin % LANES; first < shapes.end; first += LANES)
    find_candidates(f, tile, batch_at(first, shapes), queues);
  for (Candidates& candidates : queues) {
    if (candidates.count) add_pairs(f, tile, candidates);
  }
}
