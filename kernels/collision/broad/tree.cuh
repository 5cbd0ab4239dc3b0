// The broad phase's bounding volume hierarchy: a Hilbert-packed R-tree (Kamel and Faloutsos 1993) with 16 children to a
// node, so that it needs no pointers and a CPU tests a whole node at once. It is refitted in every step, and sorted now
// and then by a bitonic sort. It only ever rules pairs out, so neither its order nor its age shows in a result.
#pragma once
#include "collision/broad/place_shapes.cuh"

constexpr int TREE_FANOUT = 1 << TREE_FANOUT_BITS;
constexpr int LEAF_INDEX_BITS = 25, HILBERT_BITS = 10;

DEVICE int nodes_on_level(int leaves, int level) { return ((leaves - 1) >> (TREE_FANOUT_BITS * level)) + 1; }

// Level 0 holds the leaves' bounds, and each further level follows the one below it.
DEVICE int nodes_below_level(int leaves, int level) {
  int count = 0;
  for (int below = 0; below < level; ++below) count += nodes_on_level(leaves, below);
  return count;
}
DEVICE int first_node_on_level(const World& world, int level) {
  return world.first_tree_node + nodes_below_level(world.shape_count, level);
}

DEVICE int top_level(int leaves) {
  int level = 0;
  while (nodes_on_level(leaves, level) > TREE_FANOUT) ++level;
  return level;
}

DEVICE int shape_of_leaf(const Fields& f, const World& world, int leaf) {
  return world.first_shape + int(f.leaf_key[world.first_shape + leaf] & ((1u << LEAF_INDEX_BITS) - 1));
}

// A tile of one large world takes its shapes in the order of its leaves. Neighbours in space are then neighbours in
// memory, and each thread keeps to a region.
DEVICE bool goes_by_space(const Tile& tile) { return tile.tree_leaves && tile.end_world == tile.first_world + 1; }

DEVICE Int in_order_of_work(const Fields& f, const Tile& tile, Int shapes) {
  if (!goes_by_space(tile)) return shapes;
  return (gather(reinterpret_cast<const int*>(f.leaf_key), shapes * 2) & int((1u << LEAF_INDEX_BITS) - 1)) +
         tile.first_shape;
}

// A bitonic sort is stages of 1, 2, 3, ... passes.
struct SortPass {
  int stage, pass;
};
DEVICE SortPass sort_pass_of(int count) {
  SortPass at{1, count};
  while (at.pass >= at.stage) at.pass -= at.stage++;
  return at;
}

DEVICE bool tree_is_stale(const Fields& f, const Tile& tile) { return tile.tree_leaves && f.tile_age[tile.index] == 0; }

STAGE void age_tree(const Fields& f, const Tile& tile, int) {
  if (tile.tree_leaves) f.tile_age[tile.index] = (f.tile_age[tile.index] + 1) % STEPS_BETWEEN_SORTS;
}

namespace more {
DEVICE bool sort_pass(const Fields&, const Tile& tile) {
  return 1 << (sort_pass_of(tile.sort_pass).stage - 1) < tile.tree_leaves;
}
DEVICE bool tree_level(const Fields&, const Tile& tile) {
  return tile.tree_leaves && tile.tree_level <= top_level(tile.tree_leaves);
}
}  // namespace more

// A cell's place along the Hilbert curve: undo each level's turn and reflection, then decode the Gray code.
DEVICE uint64 hilbert_index(unsigned (&cell)[3]) {
  uint64 gray = 0;
  for (int bit = HILBERT_BITS - 1; bit >= 0; --bit) {
    const unsigned lower = (1u << bit) - 1;
    UNROLL for (int axis = 0; axis < 3; ++axis) {
      const unsigned set = cell[axis] >> bit & 1, swapped = (cell[0] ^ cell[axis]) & lower & (set - 1);
      cell[0] ^= swapped ^ (lower & (0u - set));
      if (axis) cell[axis] ^= swapped;
      gray = gray << 1 | set;
    }
  }
  for (int shift = 1; shift < 3 * HILBERT_BITS; shift *= 2) gray ^= gray >> shift;
  return gray;
}

STAGE void key_leaf(const Fields& f, const Tile&, int shape) {
  const World& world = f.world[f.shape[shape].world];
  if (world.first_tree_node < 0) return;
  constexpr float FAR = 1.0e9f;
  unsigned cell[3];
  UNROLL for (int axis = 0; axis < 3; ++axis) {
    const float middle = 0.5f * bounds_plane(f, axis)[shape] + 0.5f * bounds_plane(f, axis + 3)[shape];
    cell[axis] = unsigned(int(floorf(clamp(middle / world.tree_cell, -FAR, FAR))));
  }
  // The curve fills one region, and regions are hashed. So the tree needs no bounds of the world, which one stray body
  // would ruin. The hash keeps apart 512 regions in a row, or 22 by 22 in a plane; its higher bits are shifted out.
  const uint64 region = (cell[0] >> HILBERT_BITS) + 23 * (cell[1] >> HILBERT_BITS) + 181 * (cell[2] >> HILBERT_BITS);
  f.leaf_key[shape] =
      (region << 3 * HILBERT_BITS | hilbert_index(cell)) << LEAF_INDEX_BITS | unsigned(shape - world.first_shape);
}

STAGE void order_leaves(const Fields& f, const Tile& tile, int shape) {
  const World& world = f.world[f.shape[shape].world];
  const SortPass at = sort_pass_of(tile.sort_pass);
  // A stage's first pass mirrors, so that every comparison ascends and the count need not be a power of two.
  const int leaf = shape - world.first_shape;
  const int other = leaf ^ (at.pass == 0 ? (1 << at.stage) - 1 : 1 << (at.stage - 1 - at.pass));
  if (world.first_tree_node < 0 || other < leaf || other >= world.shape_count) return;
  uint64* keys = f.leaf_key + world.first_shape;
  const uint64 a = keys[leaf], b = keys[other];
  keys[leaf] = a < b ? a : b, keys[other] = a < b ? b : a;
}

// A world's n-th shape fits the n-th node of the level, if there is one.
STAGE void fit_tree_node(const Fields& f, const Tile& tile, int shape) {
  const World& world = f.world[f.shape[shape].world];
  const int level = tile.tree_level, node = shape - world.first_shape;
  if (world.first_tree_node < 0 || node >= nodes_on_level(world.shape_count, level)) return;
  if (level > top_level(world.shape_count)) return;
  Range children;
  if (level == 0) {
    children.begin = shape_of_leaf(f, world, node), children.end = children.begin + 1;
  } else {
    const int below = first_node_on_level(world, level - 1);
    children.begin = below + node * TREE_FANOUT;
    children.end = min_of(children.begin + TREE_FANOUT, below + nodes_on_level(world.shape_count, level - 1));
  }
  const int at = first_node_on_level(world, level) + node;
  UNROLL for (int side = 0; side < 6; ++side) {
    float* plane = bounds_plane(f, side);
    float bound = plane[children.begin];
    for (int child = children.begin + 1; child < children.end; ++child) {
      bound = side < 3 ? min_of(bound, plane[child]) : max_of(bound, plane[child]);
    }
    plane[at] = bound;
  }
  if (!uses(f, Feature::FILTERS)) return;
  GroupRange groups = level ? f.node_groups[children.begin]
                            : GroupRange{f.filter[children.begin].group, f.filter[children.begin].group};
  for (int child = children.begin + 1; child < children.end; ++child)
    groups = {min_of(groups.least, f.node_groups[child].least), max_of(groups.most, f.node_groups[child].most)};
  f.node_groups[at] = groups;
}
