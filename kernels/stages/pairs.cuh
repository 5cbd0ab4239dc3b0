// The broad phase: each shape of a dynamic body lists the later shapes of its world, and the shared shapes, that it
// may touch in this step. Where a pair is stored depends on timing, so nothing may depend on that.
#pragma once
#include "stages/search.cuh"

struct PairKind {
  enum : int {
    ROUND_PLANE,
    BOX_PLANE,
    ROUND_ROUND,
    SPHERE_BOX,
    CAPSULE_BOX,
    BOX_BOX,
    CONVEX,
    MESH,
    COUNT,
    ASLEEP = COUNT
  };
};
static_assert(PairKind::COUNT == PAIRS_BY_KIND_WIDTH, "the field table must have a list for each kind");

DEVICE int pair_kind(int a, int b) {
  const int first = min_of(a, b), second = max_of(a, b);
  if (b == ShapeKind::MESH) return PairKind::MESH;
  if (first > ShapeKind::BOX || (second > ShapeKind::BOX && second != ShapeKind::PLANE)) return PairKind::CONVEX;
  if (second == ShapeKind::PLANE) return first == ShapeKind::BOX ? PairKind::BOX_PLANE : PairKind::ROUND_PLANE;
  return second == ShapeKind::BOX ? PairKind::SPHERE_BOX + first : PairKind::ROUND_ROUND;
}

DEVICE int* list_of_kind(const Fields& f, const Tile& tile, int kind) {
  return f.pairs_by_kind + uint64(tile.first_pair) * PairKind::COUNT + uint64(kind) * tile.contact_capacity;
}

DEVICE int previous_contact(const Fields& f, const World& world, int a, int b, int part) {
  const Contact* contacts = f.contact + world.first_contact;
  int at = f.first_contact[a];
  while (at >= 0 && (contacts[at].partner != b || contacts[at].part != part)) at = contacts[at].next;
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

  DEVICE int* pair_count() const { return &f.world_step[f.shape[a].world].pair_count; }
  DEVICE bool is_hopeless() const { return atomic_read(pair_count()) > MOST_PAIRS; }

  // A mesh takes a slot for each of its parts, side by side.
  DEVICE void add(int b) {
    const int parts = f.shape[b].kind == ShapeKind::MESH ? MESH_PARTS : 1;
    if (waiting + parts > HANDFUL) flush();
    for (int part = 0; part < parts; ++part) partners[waiting++] = b;
  }

  DEVICE void flush() {
    const Shape& shape = f.shape[a];
    const World& world = f.world[shape.world];
    const int first = is_hopeless() ? MOST_PAIRS : atomic_add(pair_count(), waiting, tile.concurrent);
    const int flags_a = f.body_flags[shape.body];
    const int owner_a = tile.node_of(has(flags_a, BodyFlag::LINK) ? f.link[shape.body].root : shape.body);
    for (int i = 0, part = 0; i < waiting && first + i < world.contact_capacity; ++i) {
      part = i && partners[i] == partners[i - 1] ? part + 1 : 0;
      const int b = partners[i], body_b = f.shape[b].body;
      const int flags_b = body_b < 0 ? int(BodyFlag::KINEMATIC) : f.body_flags[body_b];
      const int node_b = has(flags_b, BodyFlag::KINEMATIC) ? -1 : tile.node_of(body_b);
      const bool edited = has(flags_a | (node_b < 0 ? 0 : flags_b), BodyFlag::DISPLACED);
      const int previous = edited ? -1 : previous_contact(f, world, a, b, part);
      const int pair = tile.pair_of(world.first_contact + first + i);
      const int kind = pair_kind(shape.kind, f.shape[b].kind);
      const int swapped = (kind < PairKind::CONVEX) & (shape.kind > f.shape[b].kind);
      const int owner_b = has(flags_b, BodyFlag::LINK) ? tile.node_of(f.link[body_b].root) : node_b;
      f.pair[pair] = {
          a,    b,       tile.node_of(shape.body), node_b, owner_a, owner_b, shape.world, head, previous, -1,
          kind, swapped, flags_a | flags_b,        part,   0,       0.0f};
      head = pair;
    }
    waiting = 0;
  }
};

// A sleeping shape looks for nothing, but keeps its contacts: they hold its load when it wakes.
DEVICE int keep_contacts(const Fields& f, const Tile& tile, int a) {
  const World& world = f.world[f.shape[a].world];
  int head = -1;
  for (int at = f.first_contact[a]; at >= 0; at = f.contact[world.first_contact + at].next) {
    const int slot = atomic_add(&f.world_step[f.shape[a].world].pair_count, 1, tile.concurrent);
    if (slot >= world.contact_capacity) continue;
    const int pair = tile.pair_of(world.first_contact + slot);
    f.kept_contact[pair] = f.contact[world.first_contact + at];
    if (f.kept_contact[pair].sensed) f.kept_load[pair] = f.contact_load[world.first_contact + at];
    f.pair[pair].next = head, f.pair[pair].kind = PairKind::ASLEEP, f.pair[pair].color = 0;
    head = pair;
  }
  return head;
}

// Whether each of these shapes may overlap one that all worlds share. Most of a robot's do not.
DEVICE Mask may_meet_shared(const Fields& f, Batch shapes, Int world) {
  constexpr int FEW = 4;
  const World& shared = f.world[f.scene->shared_world];
  if (shared.shape_count > FEW) return shapes.active;
  const Vec3 origin = gather(f.world, world).origin;
  Mask meets{};
  for (int other = shared.first_shape; other < shared.first_shape + shared.shape_count; ++other) {
    const auto overlaps = [&](int axis, Real shift) {
      const float *low = bounds_plane(f, axis), *high = bounds_plane(f, 3 + axis);
      return low[other] - shift <= load_lanes(high + shapes.first) &&
             high[other] - shift >= load_lanes(low + shapes.first);
    };
    meets = meets || (overlaps(0, origin.x) && overlaps(1, origin.y) && overlaps(2, origin.z));
  }
  return meets;
}

STAGE void find_pairs(const Fields& f, const Tile& tile, Batch shapes) {
  shapes.index = in_order_of_work(f, tile, shapes.index);
  const ShapeLanes shape = gather(f.shape, shapes.index);
  const Int flags = gather(f.body_flags, max_of(shape.body, Int(0)));
  scatter(f.first_pair, tile.placed_of(shapes.index), shapes.active, Int(-1));
  const Mask dynamic = shapes.active && shape.body >= 0 && gather(f.world_step, shape.world).active != 0 &&
                       !has(flags, BodyFlag::KINEMATIC | BodyFlag::DISABLED);
  const Mask asleep = has(flags, BodyFlag::ASLEEP);
  for_each_lane(dynamic && asleep, shapes.index,
                [&](int a) { f.first_pair[tile.placed_of(a)] = keep_contacts(f, tile, a); });
  Mask seeks = gather(f.first_partner, shapes.index) >= 0;
  if (any(dynamic && !seeks)) seeks = goes_by_space(tile) ? dynamic : seeks || may_meet_shared(f, shapes, shape.world);
  for_each_lane(dynamic && !asleep && seeks, shapes.index, [&](int a) {
    PairWriter writer(f, tile, a);
    if (writer.is_hopeless()) return;
    search_neighbours(f, tile, a, f.first_partner[a], bounds_of(f, a), [&](int b) { writer.add(b); });
    writer.flush();
    f.first_pair[tile.placed_of(a)] = writer.head;
  });
}

// Lists pairs by their kind of shapes, so that all lanes of the narrow phase do the same thing.
DEVICE void list_pairs_of(const Fields& f, const Tile& tile, int shape) {
  if (!f.world_step[f.shape[shape].world].active) return;
  TileCounts& counts = counts_of(f, tile);
  for (int pair = f.first_pair[tile.placed_of(shape)]; pair >= 0; pair = f.pair[pair].next) {
    const int kind = f.pair[pair].kind;
    if (kind == PairKind::ASLEEP) return;
    f.pair_list[tile.first_pair + contended_add(&counts.pairs, 1)] = pair;
    if (f.pair[pair].part == 0) list_of_kind(f, tile, kind)[contended_add(&counts.pairs_of_kind[kind], 1)] = pair;
  }
}

STAGE void list_pairs(const Fields& f, const Tile& tile, Batch shapes) {
  shapes.index = in_order_of_work(f, tile, shapes.index);
  for_each_lane(shapes.active && gather(f.first_pair, tile.placed_of(shapes.index)) >= 0, shapes.index,
                [&](int shape) { list_pairs_of(f, tile, shape); });
}
