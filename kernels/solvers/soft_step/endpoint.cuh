// One side of a contact or a joint. Rows use it in three ways: they read its twist, get its Delassus block
// W = J M^-1 J^T, and apply an impulse.
//
// A free body's velocity changes at once. A link's impulse is left in `link_impulse`, for its robot to propagate. A
// robot has at most one row in each colour, and propagates before the next. A link's `response` is 1,
// so that `Endpoint::pushed` adds up impulses.
#pragma once
#include "core/endpoint.cuh"

// A node's velocity, and its travel in the substep, have a cache line to themselves. Threads that work on different
// parts of a large world would otherwise keep taking lines from each other.
DEVICE Spaced<Twist, NODE_LINE_WIDTH> velocities(const Fields& f) { return {f.node_line}; }
DEVICE Spaced<Twist, NODE_LINE_WIDTH> travels(const Fields& f) { return {f.node_line + NODE_LINE_WIDTH / 2}; }

DEVICE Sym6 matrix_of(const DelassusBlockLanes& stored) {
  Sym6 w;
  UNROLL for (int k = 0; k < 21; ++k) w.upper[k] = stored.upper[k];
  return w;
}
DEVICE DelassusBlockLanes packed(const Sym6& w, Real regularization) {
  DelassusBlockLanes stored{{}, regularization};
  UNROLL for (int k = 0; k < 21; ++k) stored.upper[k] = w.upper[k];
  return stored;
}

// A robot has an impulse slot for each side, because both sides may be its own links.
struct LinkRef {
  Int impulse_slot, axis;  // the axis is -1 for anything but a link
};

// A negative node is no link.
DEVICE LinkRef link_ref_of(const Fields& f, const Tile& tile, Int node, int side) {
  const LinkLanes link = gather(f.link, select(node < 0, Int(tile.first_body), tile.body_of(node)));
  return {tile.node_of(link.root) * 2 + side, select(node < 0 || link.root < 0, Int(-1), link.axis)};
}

// `impulse` is about the link's centre of mass. Returns the lanes that are not links.
DEVICE Mask apply_to_link(const Fields& f, const LinkRef& link_ref, Mask lanes, const Impulse& impulse) {
  const Mask is_link = link_ref.axis >= 0, sends = lanes && is_link && !(dot(impulse, impulse) == 0.0f);
  if (any(sends))
    scatter(f.link_impulse, link_ref.impulse_slot, sends,
            LinkImpulseLanes{link_ref.axis, impulse.linear, impulse.angular});
  return lanes && !is_link;
}
