// A tile is a run of whole worlds that one team of threads carries through a program. No result depends on the tiling.
//
// A stage takes one item (an int), a Batch of lanes, or a Range of as many batches as its thread has. It may skip work
// with any(mask) only if the lanes outside the mask would come out the same. That keeps the bits equal in every width.
#pragma once
#include "core/math.cuh"
#include "core/tolerances.cuh"
#include "generated/fields.cuh"

struct ShapeKind {
  enum : int {
    SPHERE,
    CAPSULE,
    BOX,
    HULL,
    CYLINDER,
    CONE,
    PLANE,
    MESH,
    DEFORMABLE,
    OVAL,
    TRIANGLE
  };  // an oval is a stretched sphere or capsule
};

struct PairKind {
  enum : int {
    ROUND_PLANE,
    BOX_PLANE,
    ROUND_ROUND,
    SPHERE_BOX,
    CAPSULE_BOX,
    BOX_BOX,
    CONVEX,
    CONVEX_PLANE,
    FIELD,       // of a dynamic mesh and anything else
    ROUND_MESH,  // apart from the others, which keep the lanes of GJK busy for far longer
    MESH,
    COUNT,
    ASLEEP = COUNT
  };
};
static_assert(PairKind::COUNT == PAIRS_BY_KIND_WIDTH, "the field table must have a list for each kind");

DEVICE Mask is_round(Int kind) {
  return kind < int(ShapeKind::BOX) || kind == int(ShapeKind::CYLINDER) || kind == int(ShapeKind::CONE) ||
         kind == int(ShapeKind::OVAL);
}

struct Range {
  int begin, end;
};

struct Batch {
  int first;    // a multiple of LANES
  Int index;    // always inside the range, so that idle lanes can read
  Mask active;  // the lanes that may write
};

DEVICE Batch batch_at(int first, Range range) {
  const Int index = lane_numbers() + first;
  return {first, min_of(max_of(index, Int(range.begin)), Int(range.end - 1)),
          index >= range.begin && index < range.end};
}

DEVICE int batch_count(Range range) {
  return range.end > range.begin ? (range.end - 1) / LANES - range.begin / LANES + 1 : 0;
}

struct Tile : TileSpan, LoopCounters {
  int index;
  bool concurrent;  // several threads work on it
  int first_shared_shape;
  Launch launch;

  DEVICE bool watches(int buffers) const { return launch.watch & buffers; }
  // Where bodies, shapes and contacts keep their scratch. Shared shapes keep theirs in front of every tile's.
  template <class I> DEVICE I node_of(I body) const { return body + (first_node - first_body); }
  template <class I> DEVICE I body_of(I node) const { return node - (first_node - first_body); }
  template <class I> DEVICE I placed_of(I shape) const {
    return select(shape >= first_shared_shape, shape - first_shared_shape, shape + (first_placed - first_shape));
  }
  template <class I> DEVICE I pair_of(I contact) const { return contact + (first_pair - first_contact); }
  template <class I> DEVICE I contact_of(I pair) const { return pair - (first_pair - first_contact); }
};

// A batch of free bodies: those that are not links. `index` holds their nodes, which number a tile's bodies in its
// scratch. `first` counts free bodies alone.
struct Nodes : Batch {};

DEVICE Nodes nodes_of(const Fields& f, const Tile& tile, Batch batch) {
  if (tile.free_bodies < tile.end_body - tile.first_body)
    batch.index = tile.node_of(gather(f.free_body, batch.index + (tile.first_free_body - tile.first_node)));
  return {batch};
}

DEVICE Tile open_tile(const Fields& f, int index, bool concurrent, const Launch& launch) {
  return {f.tile[index], {}, index, concurrent, f.world[f.scene->shared_world].first_shape, launch};
}

DEVICE TileCounts& counts_of(const Fields& f, const Tile& tile) { return f.counts[tile.slot]; }
DEVICE bool is_shared_tile(const Fields& f, const Tile& tile) { return tile.first_world == f.scene->shared_world; }

// Shared shapes are placed in the frame of no world. Taking this away brings a shape into that of `world`.
template <class I> DEVICE auto origin_of(const Fields& f, const Tile& tile, I shape, I world) {
  const auto origin = gather(f.world, world).origin;
  return select(shape >= tile.first_shared_shape, origin, decltype(origin){});
}

DEVICE bool has_robots(const Fields&, const Tile& tile) { return tile.end_robot > tile.first_robot; }
DEVICE bool has_joints(const Fields&, const Tile& tile) { return tile.end_joint > tile.first_joint; }

DEVICE Range mechanisms_of(const Fields& f, const Tile& tile) {
  if (is_shared_tile(f, tile)) return {0, 0};
  return {f.world[tile.first_world].first_mechanism, f.world[tile.end_world].first_mechanism};
}
DEVICE bool has_mechanisms(const Fields& f, const Tile& tile) {
  return mechanisms_of(f, tile).end > mechanisms_of(f, tile).begin;
}

DEVICE Range deformables_of(const Fields& f, const Tile& tile) {
  if (is_shared_tile(f, tile)) return {0, 0};
  return {f.world[tile.first_world].first_deformable, f.world[tile.end_world].first_deformable};
}
DEVICE bool has_deformables(const Fields& f, const Tile& tile) {
  return deformables_of(f, tile).end > deformables_of(f, tile).begin;
}

// Whether a deformable may push a body in this step.
DEVICE Mask has_proxy(const Fields& f, const Tile& tile, Int node) {
  return counts_of(f, tile).has_proxies ? gather(f.has_proxy, node) != 0 : Mask{};
}

// Shared stages carry a contact's history along as plain words. Only the solver knows what they mean.
DEVICE int* history_at(const Fields& f, void* histories, int contact) {
  return static_cast<int*>(histories) + uint64(contact) * f.scene->history_words;
}

DEVICE bool uses(const Fields& f, int feature) { return f.scene->features & feature; }

// The struct of Columns that holds a batch's items.
template <class Struct, int WORDS> DEVICE Struct& lane_major(float* storage, int first) {
  static_assert(sizeof(Struct) <= 4 * WORDS * COLUMN_STRIDE, "the field table gives this struct too few words");
  const uint64 block = first / COLUMN_STRIDE;
  return *reinterpret_cast<Struct*>(storage + block * (sizeof(Struct) / 4) + first % COLUMN_STRIDE);
}

template <class I> DEVICE auto has(I set, int members) { return (set & members) != 0; }

// How many of some ascending numbers are at most `value`, by bisection.
DEVICE int upper_bound(const int* numbers, int count, int value) {
  int low = 0;
  for (int high = count; low < high;) {
    const int middle = low + (high - low) / 2;
    if (numbers[middle] <= value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

template <class Action> DEVICE void for_each_lane(Mask mask, Int values, Action action) {
  for (unsigned left = bits(mask); left; left &= left - 1) action(lane(values, lowest_bit(left)));
}

template <class Action> DEVICE void for_each_lane(Mask mask, Action action) {
  for (unsigned left = bits(mask); left; left &= left - 1) action(lowest_bit(left));
}

// Calls `visit(value, lanes)` once for each value that the lanes have.
template <class Visit> DEVICE void for_each_value(Mask mask, Int values, Visit visit) {
  for (unsigned left = bits(mask); left;) {
    const int value = lane(values, lowest_bit(left));
    const Mask same = mask && values == value;
    left &= ~bits(same), visit(value, same);
  }
}

namespace over {
DEVICE Range once(const Fields&, const Tile&) { return {0, 1}; }
DEVICE Range worlds(const Fields&, const Tile& tile) { return {tile.first_world, tile.end_world}; }
DEVICE Range bodies(const Fields&, const Tile& tile) { return {tile.first_body, tile.end_body}; }
DEVICE Range shapes(const Fields&, const Tile& tile) { return {tile.first_shape, tile.end_shape}; }
DEVICE Range joints(const Fields&, const Tile& tile) { return {tile.first_joint, tile.end_joint}; }
DEVICE Range mechanisms(const Fields& f, const Tile& tile) { return mechanisms_of(f, tile); }
DEVICE Range pairs(const Fields& f, const Tile& tile) {
  return {tile.first_pair, tile.first_pair + counts_of(f, tile).pairs};
}
DEVICE Range nodes(const Fields&, const Tile& tile) { return {tile.first_node, tile.first_node + tile.free_bodies}; }
}  // namespace over
