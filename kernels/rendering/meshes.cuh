// One ray against a visual mesh. Its triangles are mostly smaller than a pixel, so neighbouring rays share few nodes,
// and the lanes take a node's children or a leaf's triangles. ovphysx/rendering/meshes.py builds the trees.
#pragma once
#include "rendering/pieces.cuh"

constexpr int MOST_MESH_LEVELS = 6;

struct MeshHit {
  float distance;  // until there is one: how far to look
  int facet;
  float u, v;  // the weights of its second and third corner
};

class MeshRay {
 public:
  DEVICE MeshRay(Float3 origin, Float3 direction) {
    const float from[3] = {origin.x, origin.y, origin.z}, way[3] = {direction.x, direction.y, direction.z};
    const Float3 size = magnitudes(direction), rates = inverse_of(direction);
    const float rate[3] = {rates.x, rates.y, rates.z};
    const int z = size.x > max_of(size.y, size.z) ? 0 : size.y > size.z ? 1 : 2;
    UNROLL for (int i = 0; i < 3; ++i) {
      const int axis = i == 2 ? z : z + i + 1 - 3 * (z + i > 1);
      plane_[i] = axis * FANOUT, near_[i] = (axis + 3 * (rate[axis] < 0.0f)) * FANOUT;
      origin_[i] = from[axis], rate_[i] = rate[axis], shear_[i] = way[axis] * rate[z];
    }
  }

  // A bit for each child that it enters within `limit`, and where it does.
  DEVICE unsigned enters(const float* node, float limit, float* entries) const {
    unsigned found = 0;
    UNROLL for (int first = 0; first < FANOUT; first += LANES) {
      Real enter = 0.0f, exit = limit;
      UNROLL for (int i = 0; i < 3; ++i) {
        const int far = 2 * plane_[i] + 3 * FANOUT - near_[i];
        enter = max_of(enter, (load_lanes(node + near_[i] + first) - origin_[i]) * rate_[i]);
        exit = min_of(exit, (load_lanes(node + far + first) - origin_[i]) * rate_[i]);
      }
      store_lanes(entries + first, !Mask{}, enter);
      found |= bits(enter <= (1.0f + RAY_SLACK) * exit) << first;
    }
    return found;
  }

  // The watertight test of Woop, Benthin and Wald (2013). Of equal hits, the first stays.
  DEVICE bool meets(const float* leaf, int first_facet, bool is_one_sided, MeshHit& hit) const {
    bool found = false;
    UNROLL for (int first = 0; first < FANOUT; first += LANES) {
      const auto corner = [&](int i) {
        const auto part = [&](int axis) {
          return load_lanes(leaf + 3 * i * FANOUT + plane_[axis] + first) - origin_[axis];
        };
        const Real z = part(2);
        return Vec3{part(0) - shear_[0] * z, part(1) - shear_[1] * z, z};
      };
      const Vec3 p = corner(0), q = corner(1), r = corner(2);
      const Vec3 areas{q.x * r.y - q.y * r.x, r.x * p.y - r.y * p.x, p.x * q.y - p.y * q.x};
      Mask lanes = least(areas) >= 0.0f || greatest(areas) <= 0.0f;
      if (!any(lanes)) continue;
      const Real per_area = 1.0f / (areas.x + areas.y + areas.z), rate = per_area * rate_[2];
      const Real distance = dot(areas, Vec3{p.z, q.z, r.z}) * rate;
      if (is_one_sided) lanes = lanes && rate < 0.0f;
      for_each_lane(lanes && distance > 0.0f && distance < hit.distance, [&](int i) {
        if (lane(distance, i) < hit.distance)
          hit = {lane(distance, i), first_facet + first + i, lane(areas.y * per_area, i), lane(areas.z * per_area, i)};
        found = true;
      });
    }
    return found;
  }

 private:
  // By axis, with the one that it mostly runs along last.
  int plane_[3], near_[3];
  float origin_[3], rate_[3], shear_[3];
};

// Nodes are numbered breadth first, and the leaves after them. All but the root have every child.
template <bool ANY> DEVICE bool cast_at_visual(const Picture& picture, const Piece& piece, const MeshRay& ray,
                                               bool is_one_sided, MeshHit& hit) {
  const float* nodes = picture.nodes + uint64(piece.first_node) * 6 * FANOUT;
  float entries[MOST_MESH_LEVELS][FANOUT];
  unsigned pending[MOST_MESH_LEVELS];
  int first_child[MOST_MESH_LEVELS], level = 0;
  bool found = false;
  pending[0] = ray.enters(nodes, hit.distance, entries[0]) & ((1u << piece.root_children) - 1), first_child[0] = 1;
  for (;;) {
    while (!pending[level])
      if (!level--) return found;
    int nearest = lowest_bit(pending[level]);
    for (unsigned left = pending[level] & (pending[level] - 1); !ANY && left; left &= left - 1)
      nearest = entries[level][lowest_bit(left)] < entries[level][nearest] ? lowest_bit(left) : nearest;
    pending[level] &= ~(1u << nearest);
    const int child = first_child[level] + nearest, leaf = child - piece.node_count;
    if (!ANY && entries[level][nearest] > (1.0f + RAY_SLACK) * hit.distance) {
      pending[level] = 0;
    } else if (leaf < 0) {
      ++level, first_child[level] = FANOUT * (child - 1) + 1 + piece.root_children;
      pending[level] = ray.enters(nodes + uint64(child) * 6 * FANOUT, hit.distance, entries[level]);
    } else if (ray.meets(picture.leaves + uint64(piece.first_leaf + leaf) * 9 * FANOUT,
                         piece.first_facet + leaf * piece.leaf_facets, is_one_sided, hit)) {
      if (ANY) return true;
      found = true;
    }
  }
}
