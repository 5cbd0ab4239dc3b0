// Removes ghost contacts at the seams between immovable shapes, as in a floor of flush tiles.
//
// A contact keeps its shape on one side of its plane for the whole step. What lies flush with that plane, or just
// behind it, is therefore out of reach, and its edges would only be bumps. A step that rises through the plane is felt.
// Matching the shapes' faces at load was the alternative: it cannot follow shapes that move, or meet only in part.
#pragma once
#include "collision/broad/pairs.cuh"

namespace over {
DEVICE Range shapes_at_seams(const Fields& f, const Tile& tile) {
  return {tile.first_pair, tile.first_pair + counts_of(f, tile).shapes_at_seams};
}
}  // namespace over

DEVICE int deepest_point(const Manifold& manifold) {
  int deepest = 0;
  for (int i = 1; i < manifold.count; ++i) deepest = manifold.gaps[i] < manifold.gaps[deepest] ? i : deepest;
  return deepest;
}

// How far the pair's shape b rises along `normal`, from the point `from`. Of a mesh, only the triangles at `at` count.
SLOW_PATH float rise_of(const Fields& f, const Tile& tile, const Pair& pair, Float3 normal, Float3 from, Float3 at,
                        float within) {
  Placed b = f.placed[tile.placed_of(pair.shape_b)];
  b.position -= origin_of(f, tile, pair.shape_b, pair.world);
  const float skin = b.radius + b.rest_offset + f.placed[tile.placed_of(pair.shape_a)].rest_offset;
  if (f.shape[pair.shape_b].kind != ShapeKind::MESH)
    return skin + dot(Core(f, pair.shape_b, b, from).support(normal), normal);
  const Mesh& mesh = f.mesh[f.shape[pair.shape_b].asset];
  const Float3 stretch = f.sizing[pair.shape_b].stretch, shrink = reciprocals(stretch);
  const Float3 middle = rotate(inverse(b.rotation), at - b.position),
               up = stretch * rotate(inverse(b.rotation), normal);
  const BoundsQuery box{shrink * (middle - splat(within + skin)), shrink * (middle + splat(within + skin)),
                        splat(0.0f)};
  float top = -INFINITE;
  search_tree(triangle_bounds(f), mesh.first_node, mesh.triangle_count, box, [&](int leaf) {
    for (int i = 0; i < 3; ++i) top = max_of(top, dot(corner_of(f, mesh, mesh.first_triangle + leaf, i), up));
  });
  return skin + top + dot(b.position - from, normal);
}

// A contact that already carries a load along this normal is real, as under the tip of a plank that overhangs a table.
DEVICE bool carries_load(const Fields& f, const Pair& pair, Float3 normal) {
  return pair.previous >= 0 && f.contact[pair.previous].is_loaded &&
         dot(f.contact[pair.previous].normal, normal) > SAME_PATCH_COSINE;
}

// Only a nearer contact can hide one, so they cannot all hide each other.
DEVICE bool is_ghost(const Fields& f, const Tile& tile, int index) {
  const Pair& pair = f.pair[index];
  const Manifold& manifold = f.manifold[index];
  if (f.shape[pair.shape_b].kind == ShapeKind::PLANE || carries_load(f, pair, manifold.normal)) return false;
  const int point = deepest_point(manifold);
  const bool is_concave = pair.kind == PairKind::FIELD;
  const float own = f.surface[pair.shape_a].size,
              size = is_concave ? max_of(least(f.shape[pair.shape_a].half_extents), own) : own;
  for (int at = f.first_pair[tile.placed_of(pair.shape_a)]; at >= 0; at = f.pair[at].next) {
    const Manifold& floor = f.manifold[at];
    if (f.pair[at].node_b >= 0 || !floor.count) continue;
    const int foot = deepest_point(floor);
    if (!(floor.gaps[foot] < manifold.gaps[point]) ||
        length_squared(floor.normal - manifold.normal) < square(SEAM_SLOPE))
      continue;
    const Float3 level = floor.points[foot] - floor.gaps[foot] * floor.normal,
                 hit = manifold.points[point] + manifold.across;
    // A concave shape may reach round the plane, as a clamp does, or a nut on its bolt.
    if (is_concave && (dot(level - manifold.points[point], floor.normal) > SEAM_DEPTH * own ||
                       (f.pair[at].shape_b == pair.shape_b && f.shape[pair.shape_b].kind == ShapeKind::MESH)))
      continue;
    float rise = rise_of(f, tile, pair, floor.normal, level, hit, SEAM_DEPTH * size);
    // Against a mesh's corner, the point may be anywhere along the shape's edge.
    if (rise == -INFINITE)
      rise = rise_of(f, tile, pair, floor.normal, level, hit, 2.0f * length(f.shape[pair.shape_a].half_extents));
    if (rise < min_of(GRAZE * size, SEAM_HEIGHT * f.scene->meter) && rise > -SEAM_DEPTH * size) return true;
  }
  return false;
}

DEVICE bool shares_face(const Fields& f, int first, int index) {
  for (int at = first; at >= 0; at = f.pair[at].next) {
    if (at != index && f.pair[at].node_b < 0 && f.manifold[at].count > 2 &&
        length_squared(f.manifold[at].normal - f.manifold[index].normal) < square(SEAM_SLOPE))
      return true;
  }
  return false;
}

STAGE void remove_ghost_contacts(const Fields& f, const Tile& tile, int item) {
  const int first = f.first_pair[tile.placed_of(f.shapes_at_seams[item])];
  for (int at = first; at >= 0; at = f.pair[at].next)
    f.pair[at].is_ghost = f.pair[at].node_b < 0 && f.manifold[at].count && is_ghost(f, tile, at);
  for (int at = first; at >= 0; at = f.pair[at].next) {
    if (f.pair[at].is_ghost) f.manifold[at].count = 0;
  }
  for (int at = first; at >= 0; at = f.pair[at].next)
    f.pair[at].shares_face = f.pair[at].node_b < 0 && f.manifold[at].count > 2 && shares_face(f, first, at);
}
