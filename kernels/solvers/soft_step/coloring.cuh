// Graph colouring: no two touching pairs of one colour share a node, so a colour's rows can be solved in parallel.
//
// A pair keeps its colour while it touches. New pairs are coloured in rounds (Jones and Plassmann 1993): each bids for
// its nodes, and one that wins both takes the lowest free colour. Bids are made of numbers within the world, so colours
// are the same in any batch. Pairs with something immovable have colours of their own, which are solved last.
#pragma once
#include "collision/broad/tree.cuh"
#include "collision/contact_laws.cuh"
#include "solvers/soft_step/substep_rate.cuh"

constexpr int KEPT_COLORS = 32;  // a node with more contacts hands out further colours afresh in every step
constexpr uint64 NO_BID = ~uint64(0);

DEVICE SolverPair& solver_pair(const Fields& f, const Pair& pair) { return f.solver_pair[&pair - f.pair]; }

// A body has one palette of colours for its pairs with other nodes, and one for those with immovable things. All links
// of a robot share the palettes of its first.
DEVICE int palette_a(const Pair& pair) { return 2 * pair.owner_a + (pair.node_b < 0); }
DEVICE int palette_b(const Pair& pair) { return pair.node_b < 0 ? palette_a(pair) : 2 * pair.owner_b; }

// How many pairs a node has with other nodes, and with immovable things.
DEVICE Int neighbours_of(const Fields& f, Int node) { return gather(f.palette, 2 * max_of(node, Int(0))).pairs; }
DEVICE Int obstacles_of(const Fields& f, Int node) { return gather(f.palette, 2 * node + 1).pairs; }

// A direct contact is a link's with something immovable or with its own robot. The articulated-body algorithm gives it
// the whole robot's inertia, so unlike a stack it needs no substeps to pass its load on.
template <class R, class I> DEVICE auto is_direct(const PairT<R, I>& pair) {
  return has(pair.flags, BodyFlag::LINK) && (pair.node_b < 0 || pair.owner_a == pair.owner_b);
}

DEVICE int color_count(const SolverCounts& counts) { return counts.dynamic_colors + counts.fixed_colors; }
DEVICE int* bins_of(const Fields& f, const Tile& tile) { return f.bin_end + uint64(tile.first_pair) * BIN_END_WIDTH; }

// Within a colour, rows are binned by cost: by whether they have one point, and whether they take extra substeps. All
// rows of a large world take the same substeps, so it is cut into two regions instead.
constexpr int BINS_PER_COLOR = 4;

DEVICE int first_fixed_row(const Fields& f, const Tile& tile) {
  const int colors = solver_counts(f, tile).dynamic_colors;
  return colors ? bins_of(f, tile)[BINS_PER_COLOR * colors - 1] : tile.first_pair;
}

DEVICE int color_bit(int color) { return int(1u << color % 32); }

// The colours that a body no longer uses with immovable things are closed up, which leaves their order as it is.
DEVICE int bin_of(const Fields& f, const Tile& tile, int item) {
  const int index = f.touching_list[item];
  const SolverCounts& counts = solver_counts(f, tile);
  const Pair& pair = f.pair[index];
  int color = solver_pair(f, pair).color;
  if (pair.node_b < 0 && color > 0 && color < KEPT_COLORS)
    color = count_bits(f.palette[palette_a(pair)].taken & ((1u << color) - 1));
  if (pair.node_b < 0) color += counts.dynamic_colors;
  const int single = f.manifold[index].count == 1;
  if (goes_by_space(tile))
    return BINS_PER_COLOR * color + (2 * (item - tile.first_pair) < counts.touching ? single : 3 - single);
  const int lasts = f.world_step[pair.world].substeps > counts.least_substeps[f.world[pair.world].population],
            place = 2 * lasts + (single ^ lasts);
  return BINS_PER_COLOR * color + (color & 1 ? BINS_PER_COLOR - 1 - place : place);
}

// Relaxing in reverse order (symmetric Gauss-Seidel) favours no body on a crowded tray. Immovable pairs stay last.
DEVICE int mirrored_color(const Fields& f, const Tile& tile, int color) {
  const int dynamic = solver_counts(f, tile).dynamic_colors;
  return color < dynamic ? dynamic - 1 - color : color;
}

namespace over {
DEVICE Range touching_pairs(const Fields& f, const Tile& tile) {
  return {tile.first_pair, tile.first_pair + solver_counts(f, tile).touching};
}
DEVICE Range uncolored_pairs(const Fields& f, const Tile& tile) {
  return {tile.first_pair, tile.first_pair + solver_counts(f, tile).uncolored};
}
DEVICE Range bodies_with_palettes(const Fields& f, const Tile& tile) {
  return tile.free_bodies || counts_of(f, tile).pairs || has_joints(f, tile) || counts_of(f, tile).has_proxies
             ? bodies(f, tile)
             : Range{0, 0};
}
DEVICE Range bins(const Fields& f, const Tile& tile) {
  return {0, BINS_PER_COLOR * color_count(solver_counts(f, tile))};
}
DEVICE Range rows(const Fields& f, const Tile& tile) { return touching_pairs(f, tile); }
DEVICE Range rows_with(const Fields& f, const Tile& tile, int color) {
  const int* ends = bins_of(f, tile) + BINS_PER_COLOR * color;
  return {color ? ends[-1] : tile.first_pair, ends[BINS_PER_COLOR - 1]};
}
DEVICE Range rows_of_color(const Fields& f, const Tile& tile) { return rows_with(f, tile, tile.color); }
DEVICE Range rows_of_mirrored_color(const Fields& f, const Tile& tile) {
  return rows_with(f, tile, mirrored_color(f, tile, tile.color));
}
}  // namespace over

namespace more {
DEVICE bool color_round(const Fields& f, const Tile& tile) {
  return solver_counts(f, tile).colored < solver_counts(f, tile).uncolored;
}
DEVICE bool color(const Fields& f, const Tile& tile) { return tile.color < color_count(solver_counts(f, tile)); }
}  // namespace more

STAGE void clear_palettes(const Fields& f, const Tile& tile, Batch bodies) {
  Mask owners = bodies.active;
  if (has_robots(f, tile)) {
    const Int flags = gather(f.body_flags, bodies.index);
    const Mask held = has(flags, BodyFlag::JOINTED) || has_proxy(f, tile, tile.node_of(bodies.index));
    scatter(f.node_touched, tile.node_of(bodies.index), bodies.active, select(held, ~0, 0));
    owners = owners && (!has(flags, BodyFlag::LINK) || gather(f.link, bodies.index).root == bodies.index);
  }
  for_each_lane(owners, tile.node_of(bodies.index), [&](int node) {
    f.palette[2 * node] = f.palette[2 * node + 1] = {0, KEPT_COLORS, 0, 0, 0};
    f.bid[2 * node] = f.bid[2 * node + 1] = NO_BID;
  });
}

DEVICE void take_color(const Fields& f, const Tile& tile, const Pair& pair, int color) {
  SolverCounts& counts = solver_counts(f, tile);
  solver_pair(f, pair).color = color;
  contended_add(&f.palette[palette_a(pair)].pairs, 1);
  if (pair.node_b >= 0) contended_add(&f.palette[palette_b(pair)].pairs, 1);
  contended_max(pair.node_b < 0 ? &counts.fixed_colors : &counts.dynamic_colors, color + 1);
  if (color < KEPT_COLORS) {
    contended_or(&f.palette[palette_a(pair)].taken, int(1u << color));
    contended_or(&f.palette[palette_b(pair)].taken, int(1u << color));
  } else {
    f.palette[palette_a(pair)].next_spare = f.palette[palette_b(pair)].next_spare = color + 1;
  }
}

DEVICE const Topology& topology_of(const Fields& f, int link) {
  return f.topology[f.robot_block[f.link[link].lane_slot / BLOCK].topology];
}

// Whether an immovable thing could give the body energy, by moving or as a spring.
DEVICE bool gives_energy(const Fields& f, const Pair& pair) {
  return f.shape[pair.shape_b].body >= 0 || has(pair.flags, BodyFlag::BELT) ||
         (uses(f, Feature::COMPLIANCE) &&
          f.softness[pair.shape_a].stiffness + f.softness[pair.shape_b].stiffness > 0.0f) ||
         (has_soft_laws(f) && mixed_law(f, pair.shape_a, pair.shape_b).stiffness > 0.0f);
}

STAGE void keep_color(const Fields& f, const Tile& tile, int item) {
  const int index = f.pair_list[item];
  f.solver_pair[index] = {-1, 0};
  if (!f.manifold[index].count) return;
  SolverCounts& counts = solver_counts(f, tile);
  const Pair& pair = f.pair[index];
  f.touching_list[tile.first_pair + contended_add(&counts.touching, 1)] = index;
  const float least = has(pair.flags, BodyFlag::LINK) ? ROBOT_SUBSTEP_RATE : pair.node_b >= 0 ? MIN_SUBSTEP_RATE : 0.0f;
  const auto request = [&](float rate) { request_substeps(f, tile, pair.world, max_of(rate, least)); };
  if (pair.previous < 0) request(0.0f);
  if (pair.node_b >= 0) {
    const float a = f.body[tile.body_of(pair.node_a)].mass, b = f.body[tile.body_of(pair.node_b)].mass;
    if (max_of(a, b) > HEAVIER * min_of(a, b))
      contended_add(&f.palette[a < b ? palette_a(pair) : palette_b(pair)].heavier, 1);
  }
  if (pair.node_b < 0 && !has(pair.flags, BodyFlag::LINK) && gives_energy(f, pair))
    contended_or(&f.palette[palette_a(pair)].gives_energy, 1);
  if (uses(f, Feature::COMPLIANCE)) {
    const float mass = min_of(f.body[tile.body_of(pair.node_a)].mass,
                              pair.node_b < 0 ? INFINITE : f.body[tile.body_of(pair.node_b)].mass);
    request(max_of(rate_for_spring(f, pair.shape_a, mass), rate_for_spring(f, pair.shape_b, mass)));
  }
  if (has_soft_laws(f)) {
    if (const MixedLaw law = mixed_law(f, pair.shape_a, pair.shape_b); is_bouncy(law))
      request(min_of(SUBSTEPS_PER_RADIAN * root(law.stiffness), MAX_SUBSTEP_RATE));
  }
  if (pair.previous >= 0) request(f.contact_history[pair.previous].substep_rate);
  if (counts.chains && is_direct(pair) && topology_of(f, tile.body_of(pair.node_a)).is_chain)
    return;  // see color_chain
  if (pair.previous >= 0) {
    if (const int color = f.contact_history[pair.previous].color; color < KEPT_COLORS)
      return take_color(f, tile, pair, color);
  } else if (pair.node_b >= 0 && pair.owner_a != pair.owner_b) {
    if (const float rate = rate_for_first_load(f, tile, pair, f.manifold[index]); rate > 0.0f)
      solver_pair(f, pair).expects_load = 1, request(rate);
  }
  f.uncolored_list[tile.first_pair + contended_add(&counts.uncolored, 1)] = index;
}

// No two pairs at a node have the same bid.
DEVICE uint64 bid_of(const Fields& f, const Tile& tile, const Pair& pair) {
  const Shape& shape = f.shape[pair.shape_a];
  const int first = f.world[shape.world].first_shape;
  if (pair.node_b < 0) {
    // Stage order ranks an obstacle alike whether it is shared or belongs to the world; copies of one differ in place.
    const int place = pair.shape_b < tile.first_shared_shape ? pair.shape_b - first : 0;
    const uint64 own = pair.shape_a - (has(pair.flags, BodyFlag::LINK) ? first : f.body_shapes[shape.body].first);
    // A distance field's further parts take the three bits that a world of up to 2^21 shapes leaves.
    const uint64 ranks = uint64(f.shape[pair.shape_b].stage_order) << 24 | place;
    return (own * MESH_PARTS + pair.part % MESH_PARTS) << 48 | (ranks ^ pair.part / MESH_PARTS << 21);
  }
  // Scrambled, so that a chain of pairs is not decided one link a round.
  constexpr uint64 GOLDEN_RATIO = 0x9e3779b97f4a7c15ull;
  return (uint64(pair.part) << 59 | uint64(pair.shape_a - first) << 32 | unsigned(pair.shape_b - first)) * GOLDEN_RATIO;
}

STAGE void bid_for_color(const Fields& f, const Tile& tile, int item) {
  const Pair& pair = f.pair[f.uncolored_list[item]];
  if (solver_pair(f, pair).color >= 0) return;
  const uint64 bid = bid_of(f, tile, pair);
  contended_min(&f.bid[palette_a(pair)], bid);
  contended_min(&f.bid[palette_b(pair)], bid);
}

// Only winners withdraw their bids: a loser would make the same bid again.
STAGE void claim_color(const Fields& f, const Tile& tile, int item) {
  const Pair& pair = f.pair[f.uncolored_list[item]];
  if (solver_pair(f, pair).color >= 0) return;
  const uint64 bid = bid_of(f, tile, pair);
  if (f.bid[palette_a(pair)] != bid || f.bid[palette_b(pair)] != bid) return;
  const Palette a = f.palette[palette_a(pair)], b = f.palette[palette_b(pair)];
  const unsigned free = ~unsigned(a.taken | b.taken);
  take_color(f, tile, pair, free ? lowest_bit(free) : max_of(a.next_spare, b.next_spare));
  f.bid[palette_a(pair)] = f.bid[palette_b(pair)] = NO_BID;
  contended_add(&solver_counts(f, tile).colored, 1);
}

STAGE void clear_bin(const Fields& f, const Tile& tile, int bin) { bins_of(f, tile)[bin] = 0; }

STAGE void count_row(const Fields& f, const Tile& tile, int item) {
  // The list of uncoloured pairs is no longer needed, and is reused for the bins.
  contended_add(&bins_of(f, tile)[f.uncolored_list[item] = bin_of(f, tile, item)], 1);
}

// Turns each bin's count into its first row. Assigning the rows then leaves its end there.
STAGE void sum_bins(const Fields& f, const Tile& tile, int) {
  int* bins = bins_of(f, tile);
  for (int bin = 0, row = tile.first_pair; bin < over::bins(f, tile).end; ++bin) {
    const int count = bins[bin];
    bins[bin] = row, row += count;
  }
}

STAGE void assign_row(const Fields& f, const Tile& tile, int item) {
  const int index = f.touching_list[item], bin = f.uncolored_list[item];
  f.row_pair[contended_add(&bins_of(f, tile)[bin], 1)] = index;
  if (!has_robots(f, tile)) return;
  const Pair& pair = f.pair[index];
  contended_or(&f.node_touched[pair.node_a], color_bit(bin / BINS_PER_COLOR));
  if (pair.node_b >= 0) contended_or(&f.node_touched[pair.node_b], color_bit(bin / BINS_PER_COLOR));
}
