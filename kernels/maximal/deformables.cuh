// Couples deformables to a solver in maximal coordinates: see deformables/proxies.cuh.
#pragma once
#include "deformables/solve.cuh"
#include "maximal/nodes.cuh"

STAGE void prepare_proxies(const Fields& f, const Tile& tile, int world) {
  prepare_coupling(f, tile, world, [&](int node, Proxy& proxy) {
    const bool is_link = has(f.body_flags[tile.body_of(node)], BodyFlag::LINK);
    is_link ? set_response(proxy, f.link_response[node].upper) : set_free_response(proxy, f.node_response[node]);
  });
}

STAGE void begin_microsteps(const Fields& f, const Tile& tile, int world) {
  begin_coupling(
      f, tile, world, [&](int node) { return f.node_twist[node]; },
      [&](int node) { return plus({}, solver_counts(f, tile).h, f.node_last_twist[node]); });
}

STAGE void push_nodes(const Fields& f, const Tile& tile, Batch nodes) {
  Motion& motion = motion_at(f, nodes);
  const Mask pushed = has_proxy(f, tile, nodes.index) && motion.moves.get() != 0;
  if (!any(pushed)) return;
  const Spatial wrench = Real(1.0f / solver_counts(f, tile).h) * gather(f.proxy_push, nodes.index);
  const Vec3 may_move = free_axes(motion.flags.get(), BodyFlag::LOCKED_X);
  motion.acceleration.set(pushed, motion.acceleration.get() + (1.0f / motion.mass.get()) * (may_move * wrench.linear));
  motion.torque.set(pushed, motion.torque.get() + wrench.angular), motion.flies.set(pushed, 0);
}
