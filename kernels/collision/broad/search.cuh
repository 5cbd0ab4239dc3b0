// Box queries, by depth-first traversal of a packed tree or by a linear scan, and the collision filters.
#pragma once
#include "collision/broad/tree.cuh"

// Six planes of bounds: the low x, y and z, then the high.
struct BoundsArray {
  const float* planes;
  uint64 stride;

  DEVICE Float3 corner(int side, int index) const {
    const float* at = planes + side * stride + index;
    return {at[0], at[stride], at[2 * stride]};
  }

  // A bit for each of up to 32 neighbouring bounds that the query meets.
  template <class Query> DEVICE unsigned hits(const Query& query, int first, int count) const {
    unsigned found = 0;
    for (int i = 0; i < count; i += LANES) found |= bits(query.meets(planes + first + i, stride)) << i;
    return found & unsigned((uint64(1) << count) - 1);
  }
};

DEVICE BoundsArray shape_bounds(const Fields& f) { return {f.bounds, uint64(f.scene->bounds_stride)}; }
DEVICE BoundsArray triangle_bounds(const Fields& f) { return {f.mesh_bounds, uint64(f.scene->mesh_bounds_stride)}; }

struct BoundsQuery {
  Float3 low, high;
  Float3 shift;  // from the frame of the searched bounds to that of the query

  DEVICE Mask meets(const float* planes, uint64 stride) const {
    const auto overlaps = [&](int axis, float from, float to, float by) {
      const float* at = planes + axis * stride;
      return load_lanes(at) - by <= to && load_lanes(at + 3 * stride) - by >= from;
    };
    return overlaps(0, low.x, high.x, shift.x) && overlaps(1, low.y, high.y, shift.y) &&
           overlaps(2, low.z, high.z, shift.z);
  }
};

// A query may overload this, to use what it knows of the parent node.
template <class Query> DEVICE unsigned children_hit(BoundsArray bounds, const Query& query, int, int first, int count) {
  return bounds.hits(query, first, count);
}

// The groups that one group collides with, as the ascending bounds of half-open ranges: see ovphysx/groups.py.
struct PartnerGroups {
  const int* bounds;
  int count;

  DEVICE PartnerGroups(const Fields& f, int group)
      : bounds(f.groups_collide + f.groups_collide[group]),
        count(f.groups_collide[group + 1] - f.groups_collide[group]) {}

  DEVICE bool has_any_of(GroupRange groups) const {
    const int passed = upper_bound(bounds, count, groups.least);
    return passed % 2 || (passed < count && bounds[passed] <= groups.most);
  }
};

// A shape's search for partners. It skips subtrees that hold no collision group that it collides with.
struct PartnerQuery : BoundsQuery {
  const GroupRange* node_groups;  // null without filters
  PartnerGroups partners;

  DEVICE PartnerQuery(const Fields& f, int shape, const BoundsQuery& box)
      : BoundsQuery(box),
        node_groups(uses(f, Feature::FILTERS) ? f.node_groups : nullptr),
        partners(f, f.filter[shape].group) {}
};

DEVICE unsigned children_hit(BoundsArray bounds, const PartnerQuery& query, int node, int first, int count) {
  return query.node_groups && !query.partners.has_any_of(query.node_groups[node]) ? 0
                                                                                  : bounds.hits(query, first, count);
}

// Visits the leaves that overlap, in their order.
template <class Query, class Visit>
DEVICE void search_tree(BoundsArray bounds, int first_node, int leaves, const Query& query, Visit visit) {
  constexpr int MAX_LEVELS = 32 / TREE_FANOUT_BITS;
  unsigned pending[MAX_LEVELS];
  const int top = top_level(leaves);
  int level = top, parent = 0, level_start = first_node + nodes_below_level(leaves, top);
  pending[top] = bounds.hits(query, level_start, nodes_on_level(leaves, top));
  while (level <= top) {
    if (!pending[level]) {
      level_start += nodes_on_level(leaves, level++), parent >>= TREE_FANOUT_BITS;
      continue;
    }
    const int node = parent * TREE_FANOUT + lowest_bit(pending[level]);
    pending[level] &= pending[level] - 1;
    if (level == 0) {
      visit(node);
    } else {
      const int count = nodes_on_level(leaves, --level), child = node * TREE_FANOUT;
      pending[level] = children_hit(bounds, query, level_start + node, level_start - count + child,
                                    min_of(count - child, TREE_FANOUT));
      level_start -= count, parent = node;
    }
  }
}

// Visits a world's shapes from `first` on, in no fixed order.
template <class Query, class Visit>
DEVICE void search_world(const Fields& f, const World& world, int first, const Query& query, Visit visit) {
  const BoundsArray bounds = shape_bounds(f);
  if (world.first_tree_node >= 0) {
    return search_tree(bounds, world.first_tree_node, world.shape_count, query, [&](int leaf) {
      if (const int shape = shape_of_leaf(f, world, leaf); shape >= first) visit(shape);
    });
  }
  constexpr int RUN = 32;
  for (const int end = world.first_shape + world.shape_count; first < end; first += RUN) {
    unsigned hits = bounds.hits(query, first, min_of(end - first, RUN));
    for (; hits; hits &= hits - 1) visit(first + lowest_bit(hits));
  }
}

DEVICE BoundsQuery bounds_of(const Fields& f, int shape) {
  const BoundsArray bounds = shape_bounds(f);
  return {bounds.corner(0, shape), bounds.corner(3, shape), splat(0.0f)};
}

constexpr int NEAR_SHAPES = 64;  // see `near_partners`

// Of two shapes that are kept apart, the earlier lists the later. An explicit pair overrules that list.
DEVICE bool is_filtered(const Fields& f, int earlier, int later) {
  if (!uses(f, Feature::FILTERS)) return false;
  const Filter& filter = f.filter[earlier];
  const int group = f.filter[later].group, offset = later - earlier - 1;
  if (!PartnerGroups(f, filter.group).has_any_of({group, group})) return true;
  if (offset < NEAR_SHAPES && f.shape[later].world == f.shape[earlier].world)
    return !(filter.near_partners[offset / 32] >> offset % 32 & 1);
  for (int i = 0; i < filter.excluded_count; ++i) {
    if (f.excluded[filter.first_excluded + i] == later)
      return !(uses(f, Feature::CONTACT_LAWS) && pair_law(f, law_of(f, earlier), law_of(f, later)));
  }
  return false;
}

DEVICE bool are_joined(const Fields& f, int body, const Shape& other) {
  const Span joints = f.body_joints[body];
  for (int i = joints.first; i < joints.first + joints.count; ++i) {
    const Joint& joint = f.joint[f.body_joint[i]];
    if (joint.collides || f.joint_state[f.body_joint[i]].broken || joint.body_a + joint.body_b - body != other.body)
      continue;
    if (other.body >= 0 || (other.stage_order >= joint.first_anchor && other.stage_order < joint.end_anchor))
      return true;
  }
  return false;
}

// Whether joints keep a dynamic body, which has these flags, from touching a shape.
DEVICE bool is_filtered_by_joints(const Fields& f, int body, int flags, const Shape& other) {
  if (!has(flags, BodyFlag::LINK | BodyFlag::JOINTED)) return false;
  if (has(flags, BodyFlag::NO_SELF_COLLISION) && other.body >= 0 && f.link[other.body].root == f.link[body].root)
    return true;
  if (has(flags, BodyFlag::ANCHORED) &&
      (other.body < 0 || has(atomic_read(&f.body_flags[other.body]), BodyFlag::KINEMATIC | BodyFlag::ANCHORED)))
    return true;
  return has(flags, BodyFlag::JOINTED) && are_joined(f, body, other);
}

DEVICE bool may_collide(const Fields& f, int a, int b) {
  const int body = f.shape[a].body, flags = atomic_read(&f.body_flags[body]);  // other threads may be waking it
  return f.shape[b].body != body && !is_filtered_by_joints(f, body, flags, f.shape[b]) &&
         !is_filtered(f, min_of(a, b), max_of(a, b));
}

// Visits what shape `a` may collide with inside the query, among its world's shapes and the shared ones.
template <class Visit> DEVICE void search_neighbours(const Fields& f, int a, const BoundsQuery& box, Visit visit) {
  PartnerQuery query(f, a, box);
  if (!(query.low.x <= query.high.x)) return;
  const World& own = f.world[f.shape[a].world];
  ROLLED for (int shared = 0; shared < 2; ++shared) {
    if (shared) query.shift = own.origin;
    const World& world = shared ? f.world[f.scene->shared_world] : own;
    search_world(f, world, world.first_shape, query, [&](int b) {
      if (may_collide(f, a, b)) visit(b);
    });
  }
}
