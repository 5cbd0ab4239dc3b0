// The pairs of a step, listed by their first shape and by their kind. Where a pair is stored depends on timing, so
// nothing may depend on that.
#pragma once
#include "collision/contact_cache.cuh"
#include "collision/broad/mid_phase.cuh"
#include "collision/broad/search.cuh"

DEVICE Int pair_kind(Int a, Int b) {
  const Int first = min_of(a, b), second = max_of(a, b), box = int(ShapeKind::BOX);
  const Mask on_plane = b == int(ShapeKind::PLANE), general = a > box || (b > box && !on_plane);
  const Int primitive = select(on_plane, select(first == box, int(PairKind::BOX_PLANE), int(PairKind::ROUND_PLANE)),
                               select(second == box, first + int(PairKind::SPHERE_BOX), Int(PairKind::ROUND_ROUND)));
  return select(b == int(ShapeKind::MESH), select(a < box, int(PairKind::ROUND_MESH), int(PairKind::MESH)),
                select(general, select(on_plane, int(PairKind::CONVEX_PLANE), int(PairKind::CONVEX)), primitive));
}

template <class I> DEVICE auto is_with_mesh(I kind) { return kind >= int(PairKind::ROUND_MESH); }

// Each part of a pair is a pair of its own, with one manifold.
template <class I> DEVICE I parts_of(I kind) {
  return select(is_with_mesh(kind), I(MESH_PARTS), select(kind == int(PairKind::FIELD), FIELD_PARTS, 1));
}

DEVICE int* list_of_kind(const Fields& f, const Tile& tile, int kind) {
  return f.pairs_by_kind + uint64(tile.first_pair) * PairKind::COUNT + uint64(kind) * tile.contact_capacity;
}

// Pairs whose bounds overlap, gathered until they fill the lanes. Those of one shape come one after another.
struct Candidates {
  int a[LANES], b[LANES];
  int count = 0;
  int owner = -1;           // the last shape to claim a separating axis,
  unsigned taken_axes = 0;  // and the slots that it has claimed
};

// Returns the lanes that the mid phase rules out, and gives the convex pairs of the others their separating axes.
DEVICE Mask rule_out(const Fields& f, const Tile& tile, Candidates& candidates, Mask lanes, PairLanes& pair) {
  ShapePair shapes{gather(f.placed, tile.placed_of(pair.shape_a)),
                   gather(f.placed, tile.placed_of(pair.shape_b)),
                   pair.shape_a,
                   pair.shape_b,
                   0.0f,
                   0.0f};
  if (any(pair.shape_b >= tile.first_shared_shape)) shapes.b.position -= origin_of(f, tile, pair.shape_b, pair.world);
  look_ahead_together(f, tile, lanes && pair.owner_a == pair.owner_b, shapes);
  const Mask meshes = lanes && is_with_mesh(pair.kind),
             clear = any(meshes) ? meshes && !may_meet_mesh(f, shapes, meshes) : meshes;
  if (!any(lanes = lanes && !meshes)) return clear;
  const Real far = margin_of(shapes.a, shapes.b) + (shapes.a.radius + shapes.b.radius);
  const Mask apart = clear || (lanes && gap_between_boxes(shapes) > far);
  const Mask convex = lanes && !apart && pair.kind == int(PairKind::CONVEX);
  if (!any(convex)) return apart;
  int slots[LANES] = {};
  for_each_lane(convex, [&](int i) {
    if (candidates.a[i] != candidates.owner) candidates.owner = candidates.a[i], candidates.taken_axes = 0;
    slots[i] = claim_axis(f, candidates.a[i], candidates.b[i], candidates.taken_axes);
  });
  pair.axis = select(convex, load_lanes(slots), pair.axis);
  // A pair that had a contact is collided in mid-step, where it may be nearer.
  const Mask known = pair.axis >= 0 && pair.previous < 0;
  return apart || (known && gap_along(gather(f.separating_axis, max_of(pair.axis, Int(0))), shapes) > far);
}

// Adds each pair to its shape a's linked list. A mesh takes a slot for each of its parts, side by side.
DEVICE void store_pairs(const Fields& f, const Tile& tile, Mask lanes, PairLanes pair, Mask afresh) {
  const Int parts = parts_of(pair.kind);
  const unsigned meshes = bits(lanes && is_with_mesh(pair.kind)), fields = bits(pair.kind == int(PairKind::FIELD));
  int slots[LANES] = {}, nexts[LANES] = {};
  for (unsigned left = bits(lanes); left;) {
    // Storage is taken for a whole world at once, to keep threads off its counter.
    const int index = lane(pair.world, lowest_bit(left));
    unsigned same = left & bits(pair.world == index);
    const World& world = f.world[index];
    int* count = &f.world_step[index].pair_count;
    const int needed =
        count_bits(same) + (MESH_PARTS - 1) * count_bits(same & meshes) + (FIELD_PARTS - 1) * count_bits(same & fields);
    int slot = atomic_read(count) > MOST_PAIRS ? MOST_PAIRS : atomic_add(count, needed, tile.concurrent);
    if (slot + needed > world.contact_capacity) lanes = lanes && pair.world != index;
    for (left &= ~same, slot = tile.pair_of(world.first_contact + slot); same; same &= same - 1) {
      const int i = lowest_bit(same);
      int& head = f.first_pair[tile.placed_of(lane(pair.shape_a, i))];
      slots[i] = slot, nexts[i] = head, slot += lane(parts, i), head = slot - 1;
    }
  }
  Int slot = load_lanes(slots);
  pair.next = load_lanes(nexts);
  ROLLED for (int part = 1; part <= FIELD_PARTS; ++part) {
    scatter(f.pair, slot, lanes, pair);
    if (!any(lanes = lanes && parts > part)) return;
    pair.part = part, pair.next = slot, slot = slot + 1, pair.previous = previous_contacts(f, lanes && !afresh, pair);
  }
}

SLOW_PATH void add_pairs(const Fields& f, const Tile& tile, Candidates& candidates) {
  Mask lanes = lane_numbers() < candidates.count;
  const Int a = select(lanes, load_lanes(candidates.a), Int(candidates.a[0])),
            b = select(lanes, load_lanes(candidates.b), Int(candidates.b[0]));
  candidates.count = 0;
  const ShapeLanes shape_a = gather(f.shape, a), shape_b = gather(f.shape, b);
  const Int flags_a = gather(f.body_flags, shape_a.body),
            flags_b =
                select(shape_b.body < 0, Int(BodyFlag::KINEMATIC), gather(f.body_flags, max_of(shape_b.body, Int(0))));
  const Mask fixed = has(flags_b, BodyFlag::KINEMATIC), link_a = has(flags_a, BodyFlag::LINK),
             link_b = has(flags_b, BodyFlag::LINK);
  PairLanes pair{};
  pair.shape_a = a, pair.shape_b = b, pair.world = shape_a.world, pair.flags = flags_a | flags_b;
  // A shape's own surface velocity acts as a belt's, and keeps what lies on it awake.
  if (uses(f, Feature::CONTACT_LAWS) && uses(f, Feature::SURFACE_VELOCITY))
    pair.flags =
        pair.flags | select(has_moving_surface(f, a) || has_moving_surface(f, b), BodyFlag::BELT | BodyFlag::MOVING, 0);
  pair.node_a = pair.owner_a = tile.node_of(shape_a.body), pair.axis = -1;
  pair.node_b = pair.owner_b = select(fixed, Int(-1), tile.node_of(shape_b.body));
  const auto root_of = [&](Int body) { return tile.node_of(gather(f.link, max_of(body, Int(0))).root); };
  if (any(link_a)) pair.owner_a = select(link_a, root_of(shape_a.body), pair.owner_a);
  if (any(link_b)) pair.owner_b = select(link_b, root_of(shape_b.body), pair.owner_b);
  pair.kind = pair_kind(shape_a.kind, shape_b.kind);
  pair.swapped = select(pair.kind < int(PairKind::CONVEX) && shape_a.kind > shape_b.kind, 1, 0);
  const Mask mesh_a = shape_a.kind == int(ShapeKind::MESH), mesh_b = shape_b.kind == int(ShapeKind::MESH) && !fixed;
  pair.kind = select(mesh_a || mesh_b, Int(PairKind::FIELD), pair.kind);
  pair.swapped = select(mesh_b && !mesh_a, Int(1), pair.swapped);
  const Mask afresh = has(flags_a | select(fixed, Int(0), flags_b), BodyFlag::DISPLACED);
  pair.previous = previous_contacts(f, lanes && !afresh, pair);

  const Int ccd = gather(f.world_step, pair.world).ccd;
  if (const Mask turning = has(ccd, Ccd::TURNING) && pair.owner_a != pair.owner_b; any(turning)) {
    const Mask turns =
        (gather(f.shape_motion, tile.placed_of(a)).turns | gather(f.shape_motion, tile.placed_of(b)).turns) != 0;
    pair.flags = pair.flags | select(turning && turns, int(BodyFlag::SPECULATIVE), 0);
  }
  if (const Mask fast = has(ccd, Ccd::FAST) && !fixed && !has(flags_a | flags_b, CONTINUOUS); any(fast))
    lanes = lanes && !(fast && pass_each_other(f, tile, gather(f.placed, tile.placed_of(a)),
                                               gather(f.placed, tile.placed_of(b))));

  const Mask doubtful =
      lanes && shape_b.kind != int(ShapeKind::PLANE) && (link_a || link_b) && !has(pair.flags, CONTINUOUS);
  const Mask apart = any(doubtful) ? rule_out(f, tile, candidates, doubtful, pair) : doubtful;
  // A link keeps a body awake whenever their bounds overlap, even if the pair is ruled out.
  for_each_lane(apart && !fixed && !(link_a && link_b), select(link_a, pair.node_b, pair.node_a),
                [&](int node) { atomic_write(&f.node_stays_awake[node], 1); });
  store_pairs(f, tile, lanes && !apart, pair, afresh);
}

// Lists pairs by their kind of shapes, so that all lanes of the narrow phase do the same thing.
DEVICE void list_pairs_of(const Fields& f, const Tile& tile, int shape) {
  if (!f.world_step[f.shape[shape].world].active) return;
  TileCounts& counts = counts_of(f, tile);
  int obstacles = 0;
  bool on_mesh = false;  // a mesh's own triangles can give a flat face a ghost contact
  for (int pair = f.first_pair[tile.placed_of(shape)]; pair >= 0; pair = f.pair[pair].next) {
    const int kind = f.pair[pair].kind;
    if (kind == PairKind::ASLEEP) return;
    f.pair_list[tile.first_pair + contended_add(&counts.pairs, 1)] = pair;
    if (f.pair[pair].part) continue;
    list_of_kind(f, tile, kind)[contended_add(&counts.pairs_of_kind[kind], 1)] = pair;
    obstacles += f.pair[pair].node_b < 0, on_mesh |= kind == PairKind::MESH;
  }
  for (int pair = f.first_pair[tile.placed_of(shape)]; obstacles > 1 && pair >= 0; pair = f.pair[pair].next)
    f.pair[pair].at_seam = 1;
  if (obstacles > 1 || on_mesh) f.shapes_at_seams[tile.first_pair + contended_add(&counts.shapes_at_seams, 1)] = shape;
}

STAGE void list_pairs(const Fields& f, const Tile& tile, Batch shapes) {
  shapes.index = in_order_of_work(f, tile, shapes.index);
  for_each_lane(shapes.active && gather(f.first_pair, tile.placed_of(shapes.index)) >= 0, shapes.index,
                [&](int shape) { list_pairs_of(f, tile, shape); });
}
