// The broad phase: each shape of a dynamic body lists the later shapes of its world, and the shared shapes, that it
// may touch in this step. Where a pair is stored depends on timing, so nothing may depend on that.
#pragma once
#include "stages/tree.cuh"

struct PairKind {
  enum : int { ROUND_PLANE, BOX_PLANE, ROUND_ROUND, SPHERE_BOX, CAPSULE_BOX, BOX_BOX, HULL, COUNT };
};
static_assert(PairKind::COUNT == PAIRS_BY_KIND_WIDTH, "the field table must have a list for each kind");

DEVICE int pair_kind(int a, int b) {
  const int first = min_of(a, b), second = max_of(a, b);
  if (first == ShapeKind::HULL || second == ShapeKind::HULL) return PairKind::HULL;
  if (second == ShapeKind::PLANE) return first == ShapeKind::BOX ? PairKind::BOX_PLANE : PairKind::ROUND_PLANE;
  return second == ShapeKind::BOX ? PairKind::SPHERE_BOX + first : PairKind::ROUND_ROUND;
}

DEVICE int* list_of_kind(const Fields& f, const Tile& tile, int kind) {
  return f.pairs_by_kind + uint64(tile.first_pair) * PairKind::COUNT + uint64(kind) * tile.contact_capacity;
}

struct BoundsQuery {
  float low[3], high[3];
  float shift[3];  // from the frame of the searched bounds to that of the query

  // A bit for each of up to 16 neighbouring bounds that overlaps.
  DEVICE unsigned hits(const Fields& f, int first, int count) const {
    unsigned found = 0;
    for (int i = 0; i < count; i += LANES) {
      const auto overlaps = [&](int axis) {
        return load_lanes(bounds_plane(f, axis) + first + i) - shift[axis] <= high[axis] &&
               load_lanes(bounds_plane(f, axis + 3) + first + i) - shift[axis] >= low[axis];
      };
      found |= bits(overlaps(0) && overlaps(1) && overlaps(2)) << i;
    }
    return found & ((1u << count) - 1);
  }
};

// Visits a world's shapes, from `first` on, whose bounds overlap the query.
template <class Visit>
DEVICE void search_world(const Fields& f, const World& world, int first, const BoundsQuery& query, Visit visit) {
  if (world.first_tree_node < 0) {
    for (const int end = world.first_shape + world.shape_count; first < end; first += TREE_FANOUT) {
      unsigned hits = query.hits(f, first, min_of(end - first, TREE_FANOUT));
      for (; hits; hits &= hits - 1) visit(first + lowest_bit(hits));
    }
    return;
  }
  constexpr int MAX_LEVELS = LEAF_INDEX_BITS / TREE_FANOUT_BITS + 1;
  unsigned pending[MAX_LEVELS];
  const int top = top_level(world.shape_count);
  int level = top, parent = 0, level_start = first_node_on_level(world, top);
  pending[top] = query.hits(f, level_start, nodes_on_level(world.shape_count, top));
  while (level <= top) {
    if (!pending[level]) {
      level_start += nodes_on_level(world.shape_count, level++), parent >>= TREE_FANOUT_BITS;
      continue;
    }
    const int node = parent * TREE_FANOUT + lowest_bit(pending[level]);
    pending[level] &= pending[level] - 1;
    if (level == 0) {
      const int shape = shape_of_leaf(f, world, node);
      if (shape >= first) visit(shape);
    } else {
      const int count = nodes_on_level(world.shape_count, --level), child = node * TREE_FANOUT;
      level_start -= count, parent = node;
      pending[level] = query.hits(f, level_start + child, min_of(count - child, TREE_FANOUT));
    }
  }
}

DEVICE bool is_filtered(const Fields& f, int a, int b) {
  const Filter& filter = f.filter[a];
  const int group = f.filter[b].group;
  if (!(f.groups_collide[filter.group * f.scene->group_words + group / 32] >> group % 32 & 1)) return true;
  for (int i = 0; i < filter.excluded_count; ++i) {
    if (f.excluded[filter.first_excluded + i] == b) return true;
  }
  return false;
}

DEVICE int previous_contact(const Fields& f, const World& world, int a, int b) {
  const Contact* contacts = f.contact + world.first_contact;
  int at = f.first_contact[a];
  while (at >= 0 && contacts[at].partner != b) at = contacts[at].next;
  return at < 0 ? -1 : world.first_contact + at;
}

// Stores one shape's pairs as a linked list. It takes storage a handful at a time, to keep threads off the counter.
struct PairWriter {
  static constexpr int HANDFUL = 16;
  const Fields& f;
  const Tile& tile;
  const int a;
  int head = -1, waiting = 0;
  int partners[HANDFUL];

  DEVICE PairWriter(const Fields& fields, const Tile& tile_, int shape) : f(fields), tile(tile_), a(shape) {}

  DEVICE void add(int b) {
    partners[waiting] = b;
    waiting += f.shape[b].body != f.shape[a].body && !is_filtered(f, a, b);
    if (waiting == HANDFUL) flush();
  }

  DEVICE void flush() {
    const Shape& shape = f.shape[a];
    const World& world = f.world[shape.world];
    const int first = atomic_add(&f.world_step[shape.world].pair_count, waiting, tile.concurrent);
    const int flags_a = f.body_flags[shape.body];
    for (int i = 0; i < waiting && first + i < world.contact_capacity; ++i) {
      const int b = partners[i], body_b = f.shape[b].body;
      const int flags_b = body_b < 0 ? int(BodyFlag::KINEMATIC) : f.body_flags[body_b];
      const int node_b = has(flags_b, BodyFlag::KINEMATIC) ? -1 : tile.node_of(body_b);
      const int previous = has(flags_a | flags_b, BodyFlag::EDITED) ? -1 : previous_contact(f, world, a, b);
      const int pair = tile.pair_of(world.first_contact + first + i);
      const int kind = pair_kind(shape.kind, f.shape[b].kind), swapped = shape.kind > f.shape[b].kind;
      f.pair[pair] = {a, b, tile.node_of(shape.body), node_b, head, previous, -1, kind, swapped};
      head = pair;
    }
    waiting = 0;
  }
};

STAGE void find_pairs(const Fields& f, const Tile& tile, int a) {
  const Shape& shape = f.shape[a];
  f.first_pair[tile.placed_of(a)] = -1;
  if (shape.body < 0 || has(f.body_flags[shape.body], BodyFlag::KINEMATIC) || !f.world_step[shape.world].active) return;
  BoundsQuery query;
  UNROLL for (int axis = 0; axis < 3; ++axis) {
    query.low[axis] = bounds_plane(f, axis)[a], query.high[axis] = bounds_plane(f, axis + 3)[a],
    query.shift[axis] = 0.0f;
  }
  if (query.low[0] > query.high[0]) return;

  PairWriter writer(f, tile, a);
  const auto add = [&](int b) { writer.add(b); };
  const World& world = f.world[shape.world];
  search_world(f, world, a + 1, query, add);
  query.shift[0] = world.origin.x, query.shift[1] = world.origin.y, query.shift[2] = world.origin.z;
  search_world(f, f.world[f.scene->shared_world], tile.first_shared_shape, query, add);
  writer.flush();
  f.first_pair[tile.placed_of(a)] = writer.head;
}

// Lists pairs by their kind of shapes, so that all lanes of the narrow phase do the same thing.
STAGE void list_pairs(const Fields& f, const Tile& tile, int shape) {
  if (!f.world_step[f.shape[shape].world].active) return;
  TileCounts& counts = counts_of(f, tile);
  for (int pair = f.first_pair[tile.placed_of(shape)]; pair >= 0; pair = f.pair[pair].next) {
    const int kind = f.pair[pair].kind;
    f.pair_list[tile.first_pair + contended_add(&counts.pairs, 1)] = pair;
    list_of_kind(f, tile, kind)[contended_add(&counts.pairs_of_kind[kind], 1)] = pair;
  }
}
